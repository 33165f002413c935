"""The parts of `shims.kit` that solve a problem which unrelated libraries have in common.

Nothing in here declares anything. Most of the other parts are in `_declare`; shims/kit.py says where each is defined.

    open_files.py   an object that has a file open: which file that is, and whether the file has changed since
    secrets.py      a client's URLs, headers and options: finding the credentials in them
    state.py        a recipe that carries an object's attributes
    arrays.py       hashing a large array piece by piece
    callers.py      in a wrapper, finding out who called the library

Pickles and keys hold the module's name of `kit.blank`, `kit.with_attributes` and `kit.Built`. So those three are
defined in `libraries/_handles.py` and `libraries/_clients.py`, which is why this package lies above `libraries`.
A shim still uses this package, but only through the public `shims.kit`.
"""
