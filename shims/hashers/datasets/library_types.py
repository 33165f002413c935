"""Names for the objects of datasets and pyarrow, for annotations. mypy runs without those libraries, so all are Any."""

from typing import Any, Dict

Dataset = Any  # a `datasets.Dataset`
DatasetClass = Any  # the class `datasets.Dataset` itself

# A `datasets.table.Table`, which wraps an Arrow table as its `.table`. A dataset has one as its `_data`. After a
# filter, a shuffle or the like, it has a second as its `_indices`, with the positions of its rows in `_data`.
DatasetsTable = Any

ArrowTable = Any  # a `pyarrow.Table`
ArrowColumn = Any  # a `pyarrow.ChunkedArray`
ArrowArray = Any  # a `pyarrow.Array`, such as one chunk of a column
NumpyArray = Any

Features = Any  # a `datasets.Features`: the feature of each column, which is its Arrow type and what that stands for
ArrowWriter = Any  # a `datasets.arrow_writer.ArrowWriter`

Arguments = Dict[str, Any]  # the arguments of a call of datasets, by the names of its parameters
