"""The hashers: one module for each cache that is made to use fingerprints.

A cache stores a result under a key, which the cache computes from a function and its arguments. The caches here mostly
hash a pickle for that. A pickle makes a poor key: equal objects can pickle differently, some objects don't pickle, and
an imported function pickles as its name alone, so that a change to its code goes unnoticed.

A hasher wraps the few functions in which its library makes keys. `_base.catalog` lists the hashers, and
`_registry.activation` calls a hasher's ``install()`` once its library is imported.

In reading order:

- `_common/`: which objects get a fingerprint, and the keys that are made of those fingerprints.
- `diskcache`: the keys of ``memoize``. This is the smallest hasher.
- `dask`: ``tokenize``, and so the keys of tasks.
- `streamlit`: the keys of ``st.cache_data`` and ``st.cache_resource``.
- `joblib/`: ``joblib.hash`` and ``Memory``.
- `datasets/`: ``map``, ``filter``, ``from_generator`` and ``Hasher``.

diskcache, Dask and Streamlit only get better keys for arguments. ``Memory`` and datasets also keep a record of what
each call read and did, through `_inputs`. With ``SHIMS_STEPS=0`` they keep none, and `_inputs` must not be imported.
Their own work on files runs under ``listeners.unwatched()``, so that no record takes it for the work of a step.

Most wrappers are installed with `_base.replacements.wrap`. Such a wrapper takes the library's own function as its first
argument, ``original``. If the wrapper fails by a bug in shims, the guard warns and calls the function that was given as
``alone=``, or else the original. An ``alone`` function has to make sure that no stale result is served.
"""
