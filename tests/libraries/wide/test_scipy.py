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


def test_reading_leaves_the_key_alone():
    import numpy
    from scipy import interpolate, signal, sparse, stats

    def make(number):
        window = numpy.hanning(8)
        return [
            (sparse.csr_matrix(([1.0, 2, number], [2, 0, 1], [0, 2, 3])), lambda x: x.max()),
            (sparse.coo_array(([1.0, number], ([1, 0], [0, 1]))), lambda x: x.sum()),
            (stats.truncate(2 * stats.Normal(mu=number, sigma=2), 0, 9), lambda x: (x.cdf(1), x.support())),
            (stats.Binomial(n=number, p=0.5), lambda x: (x.mean(), x.variance())),
            (stats.Covariance.from_cholesky(numpy.eye(2) * number), lambda x: x.covariance),
            (interpolate.BarycentricInterpolator([0, 1], [0, number], rng=1), lambda x: x.derivative(0.5)),
            (signal.ShortTimeFFT(window, 4, number), lambda x: (x.istft(x.stft(numpy.ones(32))), x.f, x.fac_psd)),
            (signal.ShortTimeFFT(window, 4, 1, dual_win=window * number), lambda x: x.stft(numpy.ones(32))),
        ]

    for (obj, read), (other, _) in zip(make(3), make(4)):
        before, data = shims.fingerprint(obj), pickle.dumps(obj)
        read(obj)
        assert pickle.dumps(obj) != data and shims.fingerprint(obj) == before != shims.fingerprint(other)


def test_the_order_of_a_matrixs_entries_counts_for_code_that_sees_it_and_duplicates_always():
    from scipy.sparse import coo_matrix, csr_matrix

    held, twice = csr_matrix(([1.0, 2], [1, 0], [0, 2])), coo_matrix(([1.0, 2], ([0, 0], [0, 0])))

    def keys():
        return shims.fingerprint(lambda: held.copy().indices), shims.fingerprint(twice)

    before = keys()
    assert held.indices.tolist() == [1, 0] and twice.nnz == 2
    held.sort_indices(), twice.sum_duplicates()
    assert not set(keys()) & set(before)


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
