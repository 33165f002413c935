"""What the shims have declared, and turning them on and off.

A shim writes to this package through the public functions in `_declare`. The fingerprint, the loader and the hashers
read from it.

    declared    The store of declarations: recipes, identities, noise and the rest, mostly in dicts by type.
    activation  When a shim is imported, when it may change its library, and what happens if it doesn't fit.
    stand_ins   Subclasses that take over the name of a native class, in order to remember how objects were made.

The first two load during ``import shims.auto``, and so keep to the rules for imports that `_base` gives.
"""
