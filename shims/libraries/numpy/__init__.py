"""numpy: arrays, .npz files, print options and random generators.

arrays.py     an array counts by its values, wherever they lie in memory
archives.py   an open .npz file
process.py    print options and random generators
"""

from . import archives, arrays, process

__all__ = ["archives", "arrays", "process"]
