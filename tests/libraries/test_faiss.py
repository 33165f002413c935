import pickle

import pytest

import shims
from shims.testing import check

from ..support import needs
from .handles import activated, assert_refused, assert_subclass_travels, copied, opened_by

pytestmark = needs("faiss")
active = activated("faiss")
STORED = {
    "index": ("index(nprobe=3, max_codes=10)", "search(x)"),
    "binary": ("index('BFlat')", "search(x)"),
    "transform": ("transform('PCAMatrix', 8, 4)", "x.apply(points()[:2]).tolist()"),
    "kmeans": ("kmeans()", "x.assign(points()[:4])[1].tolist()"),
}


def points(seed=0, binary=False):
    import numpy

    values = numpy.random.RandomState(seed).rand(200, 8).astype("f")
    return (values * 256).astype("uint8") if binary else values


def index(spec="IVF4,Flat", seed=0, **settings):
    import faiss

    binary = spec.startswith("B")
    made = faiss.index_binary_factory(64, spec) if binary else faiss.index_factory(8, spec)
    made.train(points(seed, binary))
    made.add(points(seed, binary))
    for name, value in settings.items():
        setattr(made if binary else faiss.extract_index_ivf(made), name, value)
    return made


def search(index):
    return index.search(points(9, binary="Binary" in type(index).__name__)[:5], 60)


def transform(kind, *args, seed=0, **settings):
    import faiss

    made = getattr(faiss, kind)(*args)
    for name, value in settings.items():
        setattr(made, name, value)
    made.train(points(seed))
    return made


def kmeans(seed=0, **options):
    import faiss

    made = faiss.Kmeans(8, 3, niter=2, **options)
    made.train(points(seed))
    return made


def test_without_shims_settings_are_lost_and_the_rest_does_not_pickle(project):
    script = """
        import faiss, json, pickle
        index = faiss.index_factory(8, "IVF4,Flat")
        index.max_codes, faults = 7, []
        for obj in (faiss.IndexBinaryFlat(8), faiss.PCAMatrix(8, 2), faiss.Kmeans(8, 2), faiss.SearchParametersIVF()):
            try:
                pickle.dumps(obj)
            except TypeError:
                faults.append(True)
        print(json.dumps([pickle.loads(pickle.dumps(index)).max_codes, len(faults)]))
    """
    assert project.run(script) == [0, 4]


def test_vectors_and_search_settings_count_and_travel_at_any_depth():
    different = [
        lambda: index(seed=1),
        lambda: index(nprobe=3),
        lambda: index(nprobe=3, max_codes=10),
        lambda: index("PCA4,IVF4,Flat,RFlat", nprobe=3),
        lambda: index("PCA4,IVF4,Flat,RFlat", nprobe=3, max_codes=10),
        lambda: index("HNSW4"),
    ]
    check(index, use=search, different=different)


def test_binary_indexes_count_and_travel():
    different = [lambda: index("BFlat", 1), lambda: index("BIVF4", nprobe=3), lambda: index("BHNSW4")]
    check(lambda: index("BFlat"), use=search, different=[*different, lambda: index("BIVF4", nprobe=3, max_codes=10)])


def test_transforms_count_and_travel():
    different = [
        lambda: transform("PCAMatrix", 8, 4, seed=1),
        lambda: transform("PCAMatrix", 8, 4, eigen_power=-0.5),
        lambda: transform("ITQTransform", 8, 4, True),
        lambda: transform("RandomRotationMatrix", 8, 8),
        lambda: transform("CenteringTransform", 8),
    ]
    check(lambda: transform("PCAMatrix", 8, 4), use=lambda each: each.apply(points()), different=different)


def test_an_untrained_transform_keeps_its_type_and_options(active):
    import faiss

    untrained = faiss.OPQMatrix(8, 2)
    untrained.niter = 3
    copy = copied(untrained)
    assert (type(copy), copy.M, copy.niter, copy.is_trained) == (faiss.OPQMatrix, 2, 3, False)


def test_a_product_quantizer_travels(active):
    quantizer = transform("ProductQuantizer", 8, 2, 2)
    assert (copied(quantizer).compute_codes(points()) == quantizer.compute_codes(points())).all()


def test_kmeans_counts_by_centroids_and_options_not_by_timings_or_use():
    different = [lambda: kmeans(1), lambda: kmeans(spherical=True)]
    if hasattr(kmeans(progressive_dim_steps=2), "index"):  # older releases can't assign with such a one
        different.append(lambda: kmeans(progressive_dim_steps=2))
    check(kmeans, use=lambda each: (each.assign(points()), each.cp.niter), different=different)


def test_the_index_of_a_kmeans_counts_for_code_that_reads_it(active):
    clusters = kmeans()
    before = shims.fingerprint(lambda x: clusters.index.search(x, 1))
    clusters.index.reset()
    assert shims.fingerprint(lambda x: clusters.index.search(x, 1)) != before


@pytest.mark.parametrize("spec", ["Flat", "IVF4,Flat", "IVF4,PQ2x2", "HNSW4", "PCA4,IVF4,SQ8", "ITQ,LSH", "PQ2x4fs"])
def test_an_ordinary_index_keeps_its_own_pickle_and_prints_nothing(active, capfd, spec):
    ordinary = index(spec)
    capfd.readouterr()
    data = pickle.dumps(ordinary)
    assert b"shims" not in data and shims.fingerprint(pickle.loads(data)) == shims.fingerprint(ordinary)
    assert capfd.readouterr() == ("", "")


def test_training_options_count_and_travel_until_training(active):
    import faiss

    plain, other = faiss.index_factory(8, "IVF4,Flat"), faiss.index_factory(8, "IVF4,Flat")
    other.cp.max_points_per_centroid = 1000
    assert shims.fingerprint(plain) != shims.fingerprint(other) and copied(other).cp.max_points_per_centroid == 1000
    for each in (plain, other):
        each.train(points())
    other.verbose = True
    assert shims.fingerprint(plain) == shims.fingerprint(other)


def test_search_parameters_travel_unless_they_hold_a_selector(active):
    import faiss

    nested = faiss.SearchParametersIVF(max_codes=7, quantizer_params=faiss.SearchParametersHNSW(efSearch=3))
    if hasattr(nested, "_sp_field_refs"):
        copy = copied(nested)
        assert shims.fingerprint(copy) != shims.fingerprint(faiss.SearchParametersIVF(max_codes=7))
        assert (copy.max_codes, copy._sp_field_refs["quantizer_params"].efSearch) == (7, 3)
    else:  # older releases keep only the pointer
        assert_refused(nested, "its quantizer_params")
    assert_refused(faiss.SearchParametersIVF(sel=faiss.IDSelectorRange(0, 5)), "its sel")


def test_lists_on_disk_count_by_content(active):
    import faiss

    def on_disk(shift):
        made = faiss.index_factory(8, "IVF1,Flat")
        made.train(points())
        lists = faiss.OnDiskInvertedLists(1, made.code_size, "lists")
        made.replace_invlists(lists)
        made.add(points() + shift)
        return shims.fingerprint(made)

    assert on_disk(0) == on_disk(0) != on_disk(1)


def test_an_index_that_faiss_cannot_write_is_refused(active):
    import faiss

    assert_refused(faiss.IndexBinaryShards(8), "faiss can't write it")
    with pytest.raises(shims.ShimsError, match="faiss can't write it"):
        shims.fingerprint(faiss.IndexShards(8))


@pytest.mark.parametrize("base", ["IndexFlatL2", "IndexBinaryFlat", "CenteringTransform"])
def test_a_subclass_keeps_its_type_and_attributes(active, base):
    import faiss

    class Tagged(getattr(faiss, base)):
        tag = None

        def __init__(self, tag):
            super().__init__(8)
            self.tag = tag

    assert_subclass_travels(Tagged, lambda each: each.is_trained)


def test_an_index_that_is_mapped_from_a_file_is_refused_rather_than_pickled_to_no_use(active):
    import faiss

    faiss.write_index(index(), "index")
    with pytest.raises(shims.ShimsError, match="IO_FLAG_MMAP"):
        pickle.dumps(faiss.read_index("index", faiss.IO_FLAG_MMAP))


def test_a_step_is_told_of_the_files_of_indexes(active):
    import faiss

    def work():
        faiss.write_index(faiss.IndexFlatL2(3), "a.index")
        assert faiss.read_index("a.index").d == 3

    assert opened_by(work) == [("a.index", True), ("a.index", False)]
