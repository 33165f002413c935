"""What a shim calls: the functions with which it says how objects are rebuilt, and when two behave alike.

A declaration is stored in `_registry.declared` at once, but a change to the library waits until the shim is activated.
Beside the functions that declare are helpers for the shim's own wrappers and recipes. `shims` and `shims.kit` export
both sorts, and docs/shims.md is their manual. In reading order:

- `recipes`: `shims.recipe` and `refuse`, and how pickle comes to ask them.
- `views`: `shims.identity`, `noise` and the others that say what counts in a fingerprint.
- `per_fingerprint`: `kit.once`, for work that the identities of many objects share.
- `patching`: `kit.after`, `around` and the other ways to change a library.
- `records`: `kit.Records` and its helpers, which keep what a wrapper has seen until the object is pickled.
- `instances`: reading and setting the attributes of an object, and of the user's subclass.
- `extras`: carrying attributes along, without failing on one that can't be pickled.
- `keeping`: `shims.keeps`, for a pickle that drops attributes.
- `openers`: `shims.opens`, for native functions that open files.
- `entropy`: random generators, and telling whether one was seeded.
- `standard`: the shim for those types of the standard library that pickle refuses.

`shims.recorded`, for an object that forgets how it was made, is built on those:

- `recorded`: the declaration, its wrappers, and the recipe and identity that it gives.
- `members`: which methods and fields a class has.
- `calls`: one call, with its arguments as they were.
- `call_log`: which calls are kept.
- `replay`: making the calls again.
"""
