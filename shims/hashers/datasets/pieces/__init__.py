"""Keeping the finished rows of a ``map`` or ``filter``, so that none is computed twice.

While a shard computes, it stores a *piece* now and then: the rows that it has finished, with a checkpoint of what it
has read and changed so far (see `_inputs.checkpoints`). After a miss, the step looks for pieces that are still valid,
and computes only the rows that they lack. It uses them in one of two ways:

*By shard*
    A shard that has the same rows as before goes on where it broke off. The kept rows are written into datasets' own
    writer, ahead of the new ones. Batches, indices and state are as in an unbroken run, so this suits any function.
*By row*
    Each row of the input is looked up by a *row key*. datasets computes those that aren't found, and the result is put
    together from kept rows and new ones. For `shims.rowwise`, the row key is a digest of the columns that the function
    reads, and the pieces stay. For a plain step that broke off under another ``num_proc``, it is the row's position.

Either way, the result must have the types that datasets would have inferred. Where that is in doubt, `CannotGoOn` is
raised, and all rows are computed.

In reading order, first the driver:

- `plans`: which pieces a step uses, and removing them afterwards.
- `places`: knowing a call again after an edit.
- `store`: the files.
- `selection`: finding rows in pieces. `row_keys` makes and matches the keys.
- `assembly`: putting a result together by row. `tables` takes rows from a large table.
- `column_types`: the types for rows that datasets has typed apart.
- `bars`: starting the progress bar at the kept rows.

Then the process that computes a shard:

- `keeping`: what the driver tells that process.
- `resuming`: running datasets on a shard, from its piece or from the start.
- `keeper`: when a piece is stored. `saving` makes it.
- `outputs`: the finished rows of a ``map`` or ``filter``. `writers` follows datasets' writer for that.
- `columns`: which columns a rowwise function reads.
"""
