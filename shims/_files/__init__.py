"""`shims.File`: a path that stands for the content that the file had when it was loaded.

A model that was loaded from a file should get a new key when the file's content changes, and keep its key when the file
only moves. A copy of the model in a worker must be built from the same content, wherever that worker has it.

- file.py: `File`, for one file or a whole folder.
- versions.py: the content that a single file had at one moment. A `File` has one `Version` for each file in it.
- checksums.py: computing a file's checksum, and remembering it on disk.
- locate.py: what a pickle holds of a `File`, and finding the same content again on any host.
- embedding.py: carrying a file's bytes inside a pickle, and unpacking them.
- opened.py: open files and memory maps, as a `File` and a position.
- own_cache.py: the folder `SHIMS_CACHE`, and writing there.
- small_files.py: writing a file whole or not at all.
- locks.py: showing other processes that a file is in use.
- progress.py: the progress bar for slow work on files.

`File` gets its ``__reduce__`` from `_loader`, the layer above this one.
"""

from .file import _itself as _itself  # stored pickles name this function as `shims._files._itself`
