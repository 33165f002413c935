import pickle

import shims

from ..support import needs
from .handles import copied

pytestmark = needs("sklearn")
POINTS = [[n % 7, n * n % 5] for n in range(20)]
LABELS = [n % 2 for n in range(20)]


def test_a_tree_counts_by_its_points_and_metric_but_not_by_its_queries():
    from sklearn.neighbors import BallTree, KDTree, KNeighborsClassifier

    trees = [KDTree(POINTS), KDTree(POINTS[1:]), KDTree(POINTS, 2), BallTree(POINTS), BallTree(POINTS, metric="l1")]
    trees += [KDTree(POINTS, sample_weight=range(1, 21)), KNeighborsClassifier(2).fit(POINTS, LABELS)]
    keys = list(map(shims.fingerprint, trees))
    assert len(set(keys)) == len(trees)
    for tree, key in zip(trees, keys):
        before = pickle.dumps(tree)
        (getattr(tree, "query", None) or tree.predict)(POINTS)
        assert pickle.dumps(tree) != before
        assert shims.fingerprint(tree) == shims.fingerprint(copied(tree)) == key


def test_the_counters_count_for_code_that_reads_them():
    from sklearn.neighbors import KDTree

    tree = KDTree(POINTS)
    before = shims.fingerprint(lambda: tree.get_n_calls())
    tree.query(POINTS)
    assert shims.fingerprint(lambda: tree.get_n_calls()) != before


def test_a_search_is_not_moved_by_how_long_it_took():
    from sklearn.model_selection import GridSearchCV
    from sklearn.naive_bayes import MultinomialNB

    a, b, other = (GridSearchCV(MultinomialNB(), {"alpha": [n]}, cv=2).fit(POINTS, LABELS) for n in (1, 1, 2))
    assert a.refit_time_ != b.refit_time_
    assert shims.fingerprint(a) == shims.fingerprint(b) != shims.fingerprint(other)
    assert shims.fingerprint([a, lambda s: s.cv_results_]) != shims.fingerprint([b, lambda s: s.cv_results_])


def test_a_given_vocabulary_counts_the_same_before_and_after_use():
    from sklearn.feature_extraction.text import CountVectorizer

    vectorizer = CountVectorizer(vocabulary=["aa", "bb"])
    before = shims.fingerprint(vectorizer)
    assert not hasattr(vectorizer, "vocabulary_")
    vectorizer.transform(["aa"])
    assert shims.fingerprint(vectorizer) == before != shims.fingerprint(CountVectorizer(vocabulary=["bb", "aa"]))


def test_a_changed_configuration_is_a_setting():
    import sklearn

    from shims.libraries.sklearn import _configuration

    assert _configuration() == {}
    with sklearn.config_context(transform_output="pandas"):
        assert _configuration() == {"sklearn.transform_output": "pandas"}
