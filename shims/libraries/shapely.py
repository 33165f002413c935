"""Shapely: a prepared geometry refuses to pickle, a tree loses its node capacity, and a geometry its precision grid."""

from __future__ import annotations

import contextlib
from typing import Any

import shapely

import shims
from shims import kit

_capacities: kit.Records[int] = kit.Records()


@shims.recipe("shapely.prepared:PreparedGeometry")
def _reduce_prepared(prepared: Any) -> Any:
    return _prepared, (type(prepared), prepared.context), kit.state(prepared, ("context", "prepared", "__geom__"))


def _prepared(cls: type, geometry: Any) -> Any:
    from shapely.prepared import PreparedGeometry

    return kit.construct(cls, PreparedGeometry, geometry)


def _reduce_geometry(geometry: Any) -> Any:
    """The grid decides how the result of an overlay is rounded."""
    grid = shapely.lib.get_precision(geometry)
    if not grid > 0:
        return NotImplemented
    arguments = (*geometry.__reduce__(), float(grid))
    _on_grid(*arguments)  # so that the refusal comes now, and not in a worker
    return _on_grid, arguments


def _on_grid(rebuild: Any, args: Any, grid: float) -> Any:
    """Setting a grid drops the SRID, and may move points or drop their M values. So the result is compared."""
    plain = rebuild(*args)
    for mode in ("pointwise", "keep_collapsed"):
        with contextlib.suppress(shapely.GEOSException):  # the second mode needs a valid geometry
            made = shapely.set_srid(shapely.set_precision(plain, grid, mode=mode), shapely.get_srid(plain))
            if made.__reduce__() == plain.__reduce__():
                return made
    raise shims.ShimsError(
        "it has points off its precision grid, which a copy would move. Hold shapely.set_precision(it, 0) instead."
    )


def _geometry_identity(geometry: Any) -> Any:
    grid = shapely.lib.get_precision(geometry)
    return {"<geometry>": geometry.__reduce__()[1], "<grid>": float(grid)} if grid > 0 else NotImplemented


def _reduce_tree(tree: Any) -> Any:
    """The capacity decides the order of results, and which of two equally near geometries is the nearest."""
    capacity, state = _capacities.get(tree), kit.state(tree, ("_geometries", "_tree"))
    if capacity is None or (capacity == 10 and type(tree) is shapely.STRtree and state is None):
        return NotImplemented
    return _tree, (type(tree), tree.geometries, capacity), state


def _tree(cls: type, geometries: Any, capacity: int) -> Any:
    return kit.construct(cls, shapely.STRtree, geometries, capacity)


def _tree_identity(tree: Any) -> Any:
    capacity = _capacities.get(tree)
    # Of a tree from before activation, the order of its leaves is all that shows.
    layout = capacity or shapely.STRtree.query(tree, shapely.box(-1e300, -1e300, 1e300, 1e300))
    return {**kit.attributes(tree, ["_tree"]), "<layout>": layout}


if hasattr(shapely, "STRtree"):  # from 2.0
    shims.recipe(shapely.geometry.base.BaseGeometry)(_reduce_geometry)
    shims.recipe(shapely.LinearRing)(_reduce_geometry)
    shims.identity(shapely.geometry.base.BaseGeometry)(_geometry_identity)
    shims.recipe(shapely.STRtree)(_reduce_tree)
    shims.identity(shapely.STRtree)(_tree_identity)


def _note_capacity(_: None, tree: Any, /, geoms: Any, node_capacity: Any = 10) -> None:
    _capacities.set(tree, int(node_capacity))


def install() -> None:
    if hasattr(shapely, "STRtree"):
        kit.after(shapely.STRtree, "__init__", _note_capacity)


def sample() -> Any:
    from shapely.geometry import box
    from shapely.prepared import prep

    return prep(box(0, 0, 1, 1))
