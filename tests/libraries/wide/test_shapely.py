import copy
import pickle

import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_subclass_travels, copied
from . import needs

pytestmark = needs("shapely")
active = activated("shapely")
STORED = {"prepared": ("prepared()", "use(x)"), "tree": ("tree(2)", "use(x)"), "grid": ("on_grid()", "use(x)")}


def prepared(width=1):
    from shapely import box
    from shapely.prepared import prep

    return prep(box(0, 0, width, 1))


def tree(capacity=10):
    import shapely

    return shapely.STRtree(shapely.points([[n * 7 % 11, n % 4] for n in range(11)]), node_capacity=capacity)


def on_grid(size=1.0, is_ring=False):
    import shapely

    square = shapely.box(0, 0, 4, 4)
    return shapely.set_precision(square.exterior if is_ring else square, size)


def use(obj):
    import shapely

    if isinstance(obj, shapely.STRtree):
        return obj.query(shapely.box(0, 0, 20, 20)).tolist()
    if isinstance(obj, shapely.Geometry):
        return obj.intersection(shapely.box(-1, -1, 1.3, 1.3)).length
    return obj.contains(shapely.Point(1.5, 0.5))


def test_without_shims_copies_differ_and_an_older_tree_still_counts_by_its_layout(project):
    script = """
        import pickle, shapely
        points = shapely.points([[n * 7 % 31, n * n % 13] for n in range(31)])
        narrow, wide = shapely.STRtree(points, 2), shapely.STRtree(points)
        assert pickle.dumps(narrow) == pickle.dumps(wide)
        assert shapely.get_precision(pickle.loads(pickle.dumps(shapely.set_precision(points[0], 1)))) == 0
        import shims.auto
        assert shims.fingerprint(narrow) != shims.fingerprint(wide)
    """
    project.run(script)


def test_geometry_capacity_and_grid_count_and_travel():
    grids = [on_grid, lambda: on_grid(0.5), lambda: on_grid(0), lambda: on_grid(is_ring=True)]
    check(prepared, use=use, different=[lambda: prepared(2), tree, lambda: tree(2), *grids])


def test_what_pickled_rightly_still_loads_without_shims(active):
    assert b"shims" not in pickle.dumps([tree(), on_grid(0)])


def test_a_copy_is_prepared_and_a_subclass_travels(active):
    import shapely

    class Tagged(shapely.STRtree):
        def __init__(self, tag):
            super().__init__(tree().geometries, 3)
            self.tag = tag

    assert shapely.is_prepared(copied(prepared()).context)
    assert shims.fingerprint(copied(prepared().contains)) == shims.fingerprint(prepared().contains)
    assert_subclass_travels(Tagged, use)


@pytest.mark.parametrize("text", ["POINT (1 2)", "POINT Z (1 2 3)", "LINEARRING (0 0, 2 2, 2 0, 0 0)", "POLYGON EMPTY"])
def test_a_geometry_on_a_grid_keeps_its_srid(active, text):
    import shapely

    made, other = (shapely.set_srid(shapely.set_precision(shapely.from_wkt(text), 0.5), srid) for srid in (4326, 3857))
    for twin in (copied(made), copy.deepcopy(made)):
        assert (twin.wkt, shapely.get_srid(twin)) == (made.wkt, 4326)
        assert shims.fingerprint(twin) == shims.fingerprint(made) != shims.fingerprint(other)


def test_a_copy_never_moves_a_point(active):
    import shapely

    triangle = shapely.set_precision(shapely.Polygon([(0, 0), (7, 1), (3, 5)]), 1)
    rectangle = triangle.minimum_rotated_rectangle
    if not shapely.get_precision(rectangle):
        pytest.skip("this release computes the rectangle without the grid")
    free = shapely.set_precision(rectangle, 0)
    assert copied(free).wkb == rectangle.wkb and shims.fingerprint(free) != shims.fingerprint(rectangle)
    with pytest.raises(shims.ShimsError, match="off its precision grid"):
        pickle.dumps(rectangle)
