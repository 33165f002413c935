"""The fingerprint's rules for functions, classes and modules, and for the variables that code names.

One line divides everything here. The user's code counts by value: its bytecode, and the live values that it can reach.
Installed code counts by its name and its package's version, plus whatever the user has patched into it.

A rule takes the walk and one object, and returns the object's `Parts`, mostly a dict from labels such as
"<globals>.size" to values. The walk then visits those values. The labels and their order are part of every key.

In reading order:

- `functions`: the rules for functions and methods. Start here.
- `variables`: the globals and closure variables that a function names.
- `narrowing`: counting only the fields of an object that the code reads.
- `reads`: which fields those are, found by following the object through helpers, methods and properties.
- `scopes`: which live function a call will reach, and what that function does with an argument.
- `installed`: when narrowing may follow an object into installed code, and what must then count of that code.
- `inspecting`: a function's closure variables, and whether it is published under its name.
- `classes`: the rule for classes that count whole.
- `modules`: the rule for modules that count whole.
- `patches`: what the user has changed in an installed package at run time.
- `imports`: the modules that a function imports in its own body.
- `unloaded`: which parts count of a module that hasn't been imported yet.
- `source`: reading and compiling a module's source without running it.
- `ignoring`: leaving out the fields that `shims.ignore` names by a path.
"""
