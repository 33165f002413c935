"""The lowest layer: the means to change a running program safely, and small helpers that every other layer needs.

Most of this package loads during ``import shims.auto``, which has to take only a few milliseconds. Those modules import
nothing that Python hasn't already loaded when it starts. That is why they use `_thread` in place of `threading`, small
classes in place of named tuples, imports inside functions, and ``TYPE_CHECKING = False`` in place of `typing`. The
modules marked (late) below load only when needed, and may import what they like.

Messages and settings:
    errors        `ShimsError`, `ShimsWarning`, and warning only once.
    refusal       The error that takes the place of a pickle that could be wrong. (late)
    printing      Makes the user's names safe to print. (late)
    switches      Reads the ``SHIMS_*`` environment variables.

Which shims there are:
    catalog       The list of all shims, ours and those of other packages.
    releases      Whether the installed release of a library is new enough for its shim.

Changing the program without harming it:
    definitions   Looks into modules, classes and functions without running their code.
    ledger        The list of all changes to the process, each with its undo.
    guard         Turns a bug in shims into one warning.
    replacements  Puts a guarded function of ours in the place of a library's.
    frames        Lets a wrapped native function see the variables of its caller. (late)
    aliases       Carries a replacement over to the modules that imported the original by name.
    import_hook   Runs a callback when a module has been imported.
    forks         Makes a fork wait for threads that are inside shims.
    lazy          Imports a public name when it is first used.

Code, files and data:
    sites         Whether a path lies in site-packages.
    origins       Which installed package some code belongs to, if any. (late)
    file_times    When a file last changed.
    rowwise       `shims.rowwise`, which only marks a function. (late)
    stamps        Whether a file has changed, judged by `os.stat`. (late)
    hashing       Hashes large data on several threads. (late)
"""
