import pickle

import shims
from shims.testing import check

from ..handles import copied
from . import needs

pytestmark = needs("scipy")
STORED = {"tree": ("tree()", "x.query([1, 1])[1]")}
POINTS = [[n % 7, n * n % 5 + n / 9] for n in range(20)]


def tree(**options):
    from scipy.spatial import KDTree

    return KDTree(POINTS, **{"leafsize": 2, **options})


def matrix(value=1.0):
    from scipy.sparse import csr_matrix

    return csr_matrix(([value, 2.0], [0, 1], [0, 1, 2]))


def spline(last=9):
    from scipy.interpolate import UnivariateSpline

    return UnivariateSpline(range(6), [1, 3, 2, 5, 4, last])


def surface():
    from scipy.interpolate import LinearNDInterpolator

    return LinearNDInterpolator(POINTS, range(20))


def frozen(name="norm", *args):
    from scipy import stats

    return getattr(stats, name)(*args)


def use(obj):
    if hasattr(obj, "query"):
        return obj.query(POINTS)[1].tolist(), obj.tree.split
    if callable(obj):
        return obj([2, 2]).tolist()
    return float(obj.max() if hasattr(obj, "max") else obj.entropy())


def test_without_shims_equal_objects_have_different_pickles():
    first, second, used = tree(), tree(), matrix()
    use(used)
    assert pickle.dumps(first) != pickle.dumps(second) and pickle.dumps(used) != pickle.dumps(matrix())


def test_objects_count_by_their_data():
    others = [lambda: tree(leafsize=5), lambda: tree(boxsize=9), matrix, lambda: matrix(3), spline, lambda: spline(8)]
    others += [surface, frozen, lambda: frozen("norm", 1), lambda: frozen("poisson", 2)]
    check(tree, use=use, different=[*others, lambda: frozen("multivariate_normal", [0, 1])])


def test_a_distributions_generator_counts_once_it_is_seeded():
    import numpy

    distribution, keys = frozen(), []
    for seed in (numpy.random.RandomState(), numpy.random.RandomState(), 1, 2):
        distribution.random_state = seed
        keys.append(shims.fingerprint(distribution.rvs))
    assert keys[0] == keys[1] and len(set(keys)) == 3


def test_a_copy_of_a_normal_keeps_its_mean():
    from scipy.stats import Normal

    shims.install("scipy")
    assert copied(Normal(mu=1, sigma=2)).cdf(1) == 0.5
