"""The features of a result whose rows datasets has typed apart.

datasets infers each column's type from the first rows that it writes. Kept rows and new ones have been through that
separately. So a column may be null in one part and text in the other, or int here and float there. An unbroken run
would have given it the wider type. Any other difference, such as dicts with other keys, only datasets can settle, from
all the rows as the function returns them. That raises `CannotGoOn`.
"""

from __future__ import annotations

from typing import Any, Sequence

import datasets
import pyarrow as pa
import pyarrow.compute as pc
from datasets.features.features import generate_from_arrow_type, get_nested_type
from datasets.table import cast_array_to_feature

from ...._inputs.checkpoints import CannotGoOn
from ..library_types import ArrowArray, ArrowTable, Features

Feature = Any
ArrowType = Any


def features_of(table: ArrowTable) -> Features:
    return datasets.Features.from_arrow_schema(table.schema)


def widest(parts: Sequence[Features]) -> Features:
    """The features for all rows, if the parts have these."""
    whole = dict(parts[0])
    for part in parts[1:]:
        if list(part) != list(whole):
            raise CannotGoOn("they have other columns than the new rows")
        for name, feature in part.items():
            try:
                whole[name] = _wider_feature(whole[name], feature)
            except TypeError:
                raise CannotGoOn(f"their column {name!r} has another type than in the new rows") from None
    return datasets.Features(whole)


def _wider_feature(a: Feature, b: Feature) -> Feature:
    if a == b and get_nested_type(a) == get_nested_type(b):  # equal dicts may differ in their order
        return a
    wider = _wider_type(get_nested_type(a), get_nested_type(b))
    # A feature such as `Image` says more than its Arrow type. It can only be taken whole, for what was null.
    special = [feature for feature in (a, b) if feature != generate_from_arrow_type(get_nested_type(feature))]
    if not special:
        return generate_from_arrow_type(wider)
    if len(special) > 1 or get_nested_type(a) == get_nested_type(b) or get_nested_type(special[0]) != wider:
        raise TypeError
    return special[0]


def _wider_type(a: ArrowType, b: ArrowType) -> ArrowType:
    if a == b or pa.types.is_null(b):
        return a
    if pa.types.is_null(a):
        return b
    if (a, b) in ((pa.int64(), pa.float64()), (pa.float64(), pa.int64())):
        return pa.float64()
    if pa.types.is_list(a) and pa.types.is_list(b):
        return pa.list_(_wider_type(a.value_type, b.value_type))
    if pa.types.is_struct(a) and pa.types.is_struct(b) and [field.name for field in a] == [field.name for field in b]:
        return pa.struct([(x.name, _wider_type(x.type, y.type)) for x, y in zip(a, b)])
    raise TypeError


def cast(table: ArrowTable, features: Features) -> ArrowTable:
    """Give a table the order and the types of these features."""
    schema = features.arrow_schema
    columns = []
    for field in schema:
        column = table[field.name]
        if column.type == field.type:
            columns.append(column)
        elif column.null_count == len(column):
            columns.append(pa.nulls(len(column), field.type))
        else:
            columns.append(cast_array_to_feature(column, features[field.name]))
    return pa.Table.from_arrays(columns, schema=schema)


def evidence(table: ArrowTable) -> set[tuple[str, ...]]:
    """The reasons that a table's values give for its types to be as wide as they are.

    ``("tags", "[]")`` says that some list in that column has an item, and ``("score", ".")`` that some score is no
    whole number. If rows are dropped and take such a reason with them, datasets might now infer a narrower type.
    """
    found = set()
    for name in table.column_names:
        for chunk in table[name].chunks:
            found |= _evidence(chunk, (name,))
    return found


def _evidence(array: ArrowArray, path: tuple[str, ...]) -> set[tuple[str, ...]]:
    if array.null_count == len(array):
        return set()
    found = {path}
    if pa.types.is_list(array.type):
        found |= _evidence(array.flatten(), (*path, "[]"))
    elif pa.types.is_struct(array.type):
        for field, values in zip(array.type, array.flatten()):
            found |= _evidence(values, (*path, field.name))
    elif array.type == pa.float64() and pc.any(pc.not_equal(array, pc.floor(array))).as_py():
        found.add((*path, "."))
    return found
