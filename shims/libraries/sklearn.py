"""scikit-learn: a vectorizer stores an address, a neighbours' tree counts its queries, and a search times its fits."""

from __future__ import annotations

import copy
from typing import Any

import sklearn

import shims
from shims import kit

shims.noise("sklearn.feature_extraction.text:_VectorizerMixin", "an address, to check them once", "_stop_words_id")


@shims.identity("sklearn.feature_extraction.text:CountVectorizer")
def _vectorizer(vectorizer: Any) -> Any:
    """One that was given its vocabulary needs no fit, and numbers the words on first use."""
    if getattr(vectorizer, "vocabulary", None) is None or hasattr(vectorizer.vocabulary, "__next__"):
        return NotImplemented
    if not hasattr(vectorizer, "vocabulary_"):
        vectorizer = copy.copy(vectorizer)
        if kit.attempt(vectorizer._validate_vocabulary) is not None:
            return NotImplemented
    return vectorizer.__getstate__()


def _tree(tree: Any) -> Any:
    state = tree.__getstate__()
    if kit.pickles_itself(tree, "sklearn") or len(state) != 13:
        return NotImplemented
    nodes = {name: state[2][name] for name in state[2].dtype.names}  # a copy's dtype spells int64 in another way
    fields = {"tree.state": (*state[:2], nodes, *state[3:7], *state[11:]), "tree.counters": state[7:11]}
    return {**kit.attributes(tree), **fields}


for _name in ("sklearn.neighbors._kd_tree:KDTree", "sklearn.neighbors._ball_tree:BallTree"):
    shims.identity(_name)(_tree)
    shims.noise(_name, "the work of past queries", "tree.counters", unless=["get_tree_stats", "get_n_calls"])

_SEARCH = "sklearn.model_selection._search:BaseSearchCV"


@shims.identity(_SEARCH)
def _search(search: Any) -> Any:
    state = search.__getstate__()
    if type(state) is not dict or type(state.get("cv_results_")) is not dict:
        return NotImplemented
    results = dict(state["cv_results_"])
    names = ("mean_fit_time", "std_fit_time", "mean_score_time", "std_score_time")
    times = {name: results.pop(name, None) for name in names}
    return {**state, "cv_results_": results, "times.cv_results_": times}


shims.noise(_SEARCH, "how long the fits took", "refit_time_", "times.cv_results_")


@shims.settings
def _configuration() -> dict[str, Any]:
    """`set_config(transform_output="pandas")` changes what every transformer returns."""
    defaults = sklearn._config._global_config
    changed = {name: value for name, value in sklearn.get_config().items() if value != defaults.get(name)}
    return {f"sklearn.{name}": value for name, value in changed.items()}
