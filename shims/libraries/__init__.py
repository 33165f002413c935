"""One shim for each library. Names in here are part of the stored format, not of the API.

A shim uses only `shims` and `shims.kit`, as one in another package would. A module whose name starts with "_" is no
shim. Most of those serve one family of libraries:

    _archives.py    zipfile and tarfile
    _hdf5.py        h5py's links to other files
    _httpx.py       httpx and httpx2
    _sdk.py         openai and anthropic
    _japanese.py    spaCy's and transformers' Japanese tokenizers
    _mecab.py       fugashi and mecab-python3
    _sqlite.py      sqlite3 and SQLAlchemy

`_handles.py` and `_clients.py` hold the few parts of the kit that pickles and keys know under those names.
"""
