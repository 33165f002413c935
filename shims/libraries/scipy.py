"""SciPy: its objects pickle with addresses, scratch memory, numpy's global generator, and what use has computed."""

from __future__ import annotations

import copyreg
import functools
import sys
from typing import Any, Callable

import shims
from shims import kit

# Code that names one of these can tell in which order a sparse matrix stores its entries.
_SHOWS_ORDER = (
    "data", "indices", "coords", "row", "col", "nonzero", "tocoo", "todok",
    "has_sorted_indices", "has_canonical_format",
)  # fmt: skip
_MAX_SORTED = 1 << 20  # entries in coordinate format. To sort more would take far longer than to hash them.


def _with_class(module: str, name: str, declare: Callable[[type], object]) -> None:
    """These modules are private, and not every version has each class."""

    def if_there() -> None:
        if hasattr(sys.modules[module], name):
            declare(getattr(sys.modules[module], name))

    kit.when_imported(module, if_there)


def _caches(module: str, name: str, *fields: str) -> None:
    _with_class(module, name, lambda cls: shims.noise(cls, "computed on first use", *fields, unless=()))


_caches("scipy.sparse._compressed", "_cs_matrix", "_has_canonical_format", "_has_sorted_indices")
_caches("scipy.sparse.linalg._interface", "MatrixLinearOperator", "_MatrixLinearOperator__adj")
_caches("scipy.spatial._qhull", "Delaunay", "_transform", "_vertex_to_simplex", "_vertex_neighbor_vertices")
_caches("scipy.spatial._qhull", "Voronoi", "_ridge_dict")
_caches("scipy.interpolate._polyint", "BarycentricInterpolator", "_diff_baryint", "_diff_cij")
_caches("scipy.signal._short_time_fft", "ShortTimeFFT", "_cache_*", "_fac_*", "_lower_border_end", "_pre_padding")
for _name in ("CovViaCholesky", "CovViaEigendecomposition", "CovViaPrecision"):
    _caches("scipy.stats._covariance", _name, "_covariance")
for _name in ("ContinuousDistribution", "DiscreteDistribution", "TransformedDistribution"):
    _caches(
        "scipy.stats._distribution_infrastructure",
        _name,
        *("_constant_cache", "_method_cache", "_support_cache", "_moment_*_cache", "_moment_methods"),
    )


def _compressed(matrix: Any) -> Any:
    """Reading, as by `max`, sorts the entries of each row in place."""
    in_order = kit.blank(type(matrix), kit.attributes(matrix))
    if in_order.has_sorted_indices:
        return {**vars(in_order), "<stored order>": None}
    in_order.data, in_order.indices = matrix.data.copy(), matrix.indices.copy()
    in_order.sort_indices()
    return {**vars(in_order), "<stored order>": (matrix.indices, matrix.data)}


def _coordinates(matrix: Any) -> Any:
    """Reading, as by `sum`, sorts the entries in place. It also adds up those at one position, which does count."""
    if matrix.nnz > _MAX_SORTED:
        return NotImplemented
    in_order = kit.blank(type(matrix), kit.attributes(matrix))
    in_order.sum_duplicates()  # which gives the copy new arrays
    if in_order.nnz != matrix.nnz:
        return NotImplemented
    return {**vars(in_order), "<stored order>": None if matrix.has_canonical_format else vars(matrix).copy()}


def _declare_sparse(identity: Callable[[Any], Any], cls: type) -> None:
    shims.identity(cls, unless_getstate=True)(identity)
    shims.noise(cls, "the same entries in another order", "<stored order>", unless=_SHOWS_ORDER)


_with_class("scipy.sparse._compressed", "_cs_matrix", functools.partial(_declare_sparse, _compressed))
for _name in ("coo_matrix", "_coo_base"):  # the first is the base of `coo_array` in older releases
    _with_class("scipy.sparse._coo", _name, functools.partial(_declare_sparse, _coordinates))


def _short_time_fft(transform: Any) -> Any:
    """It stores the dual window that it works out on first use where it keeps one that it was given."""
    fields = {**vars(transform), "_dual_win": transform._dual_win}
    if transform._dual_win is not None:
        canonical = kit.blank(type(transform), {**fields, "_dual_win": None})
        if canonical.invertible and (canonical.dual_win == transform._dual_win).all():
            fields["_dual_win"] = None
    return fields


_with_class(
    "scipy.signal._short_time_fft",
    "ShortTimeFFT",
    lambda cls: shims.identity(cls, unless_getstate=True)(_short_time_fft),
)


def _tree(tree: Any) -> Any:
    nodes, *rest = sys.modules["scipy.spatial._ckdtree"].cKDTree.__getstate__(tree)
    if nodes.nbytes != 72 * tree.size or kit.pickles_itself(tree, "scipy"):
        return NotImplemented
    # A node is nine words. The sixth and seventh are the addresses of its children, and the last two their numbers.
    # `_tree` is a view of them that KDTree makes on demand.
    words = nodes.view("u8").reshape(-1, 9)
    return {**kit.attributes(tree, ["_tree"]), "tree.nodes": words[:, [0, 1, 2, 3, 4, 7, 8]], "tree.state": rest}


_with_class("scipy.spatial._ckdtree", "cKDTree", lambda cls: shims.identity(cls)(_tree))


def _spline(spline: Any) -> Any:
    data = vars(spline).get("_data", ())
    if len(data) != 14 or kit.pickles_itself(spline, "scipy"):
        return NotImplemented
    return {**vars(spline), "_data": (*data[:11], data[13]), "fitpack.scratch": data[11:13]}


def _declare_spline(cls: type) -> None:
    shims.identity(cls)(_spline)
    shims.noise(cls, "partly uninitialized, and only for fitting again", "fitpack.*", unless=["set_smoothing_factor"])


_with_class("scipy.interpolate._fitpack2", "UnivariateSpline", _declare_spline)


def _distribution(distribution: Any) -> Any:
    """Where nobody seeded its generator, any sample is right. A seeded one counts, as a copy draws from its own."""
    from .numpy.process import is_unseeded_state

    generator = vars(distribution).get("_random_state")
    if type(generator) is not sys.modules["numpy.random"].RandomState or not is_unseeded_state(generator):
        return NotImplemented
    state = distribution.__getstate__() if hasattr(distribution, "__getstate__") else vars(distribution)
    return {**state, "_random_state": None} if type(state) is dict else NotImplemented


_with_class("scipy.stats._distn_infrastructure", "rv_generic", lambda cls: shims.identity(cls)(_distribution))
_with_class("scipy.stats._multivariate", "multi_rv_generic", lambda cls: shims.identity(cls)(_distribution))


def _reduce_normal(normal: Any) -> Any:
    """Pickle calls `Normal.__new__` without arguments, which makes a StandardNormal whatever the state says."""
    if type(normal) is not sys.modules["scipy.stats._new_distributions"].Normal:
        return NotImplemented
    return kit.Direct(copyreg._reconstructor, (type(normal), object, None), vars(normal))  # type: ignore[attr-defined]


_with_class("scipy.stats._new_distributions", "Normal", lambda cls: shims.recipe(cls)(_reduce_normal))
