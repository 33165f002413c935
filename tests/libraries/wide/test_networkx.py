import pickle

import shims
from shims.testing import check

from . import needs

pytestmark = needs("networkx")


def graph(kind="Graph", edges=("ab", "bc"), **attributes):
    import networkx

    made = getattr(networkx, kind)()
    made.add_edges_from(edges, **attributes)
    return made


def look(graph):
    names = ("nodes", "edges", "adj", "degree", "succ", "pred", "in_edges", "out_degree")
    return [list(getattr(graph, name, ())) for name in names]


def test_without_shims_looking_at_a_graph_changes_its_pickle():
    used = graph()
    look(used)
    assert pickle.dumps(used) != pickle.dumps(graph())


def test_a_graph_counts_by_its_nodes_and_edges_in_their_order():
    kinds = [lambda kind=kind: graph(kind) for kind in ("DiGraph", "MultiGraph", "MultiDiGraph")]
    others = [lambda: graph(edges=["bc", "ab"]), lambda: graph(weight=2), lambda: graph().subgraph("ab")]
    check(graph, use=look, different=kinds + others)


def test_stored_views_do_not_count_for_code_that_reads_them_but_edits_and_attributes_do():
    held = graph()

    def key():
        return shims.fingerprint(lambda: (held.nodes, held.edges))

    keys = [key()]
    look(held)
    assert key() == keys[0]
    held.nodes["a"]["color"] = "red"
    keys.append(key())
    held.degree = {"a": 9}
    assert len({*keys, key()}) == 3
