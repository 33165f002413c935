"""A lambda that a shimmed object holds shares its data with the rest of the pickle."""

import pytest

SCRIPT = """
    import shims.auto, cloudpickle, copy, dill, json, pickle, sqlite3, sys, threading
    from multiprocessing.reduction import ForkingPickler

    OFFSET = 100

    class Job:
        def __init__(self):
            self.weights = weights = {"a": 1}
            self.scale = 2
            lock, calls = threading.Lock(), 0

            def weight(key):
                nonlocal calls
                with lock:
                    calls += 1
                return weights[key] + OFFSET

            self.connection = connection = sqlite3.connect(":memory:")
            connection.create_function("weight", 1, weight)
            connection.create_function("calls", 0, lambda: calls)
            connection.create_function("scaled", 1, lambda n: n * self.scale)
            if sys.argv[1] == "deepcopy":  # which refuses the other
                connection.create_function("changes", 0, lambda: self.connection.total_changes)
            else:
                connection.create_function("changes", 0, lambda: connection.total_changes)

        def answers(self):
            queries = ["weight('a')", "calls()", "scaled(1)", "changes()"]
            return [self.connection.execute(f"select {query}").fetchone()[0] for query in queries]

    job = Job()
    if sys.argv[1] == "deepcopy":
        twin = copy.deepcopy(job)
    else:
        twin = eval(sys.argv[1]).loads(eval(sys.argv[1]).dumps(job))
    twin.weights["a"], twin.scale = 5, 3
    twin.connection.executescript("create table t(n); insert into t values (1)")
    print(json.dumps([job.answers(), twin.answers()]))
"""


@pytest.mark.parametrize("way", ["pickle", "dill", "cloudpickle", "ForkingPickler", "deepcopy"])
def test_a_copys_callbacks_work_on_the_copys_data(project, way):
    assert project.run(SCRIPT, way) == [[101, 1, 2, 0], [105, 1, 3, 1]]


def test_deepcopy_refuses_a_callback_that_holds_its_own_connection(project):
    script = """
        import shims.auto, copy, sqlite3

        connection = sqlite3.connect(":memory:")
        connection.create_function("changes", 0, lambda: connection.total_changes)
        copy.deepcopy(connection)
    """
    assert (
        "its function <lambda> holds the object itself"
        in project.python(project.write("a.py", script), status=1).stderr
    )


def test_a_callback_loads_in_a_process_without_its_script(project):
    project.run("""
        import shims.auto, pickle, sqlite3, xml.dom.minidom

        PREFIX = "tag "

        def tag(text):
            return xml.dom.minidom.parseString(text).documentElement.tagName

        connection = sqlite3.connect(":memory:")
        connection.create_function("tag", 1, lambda text: PREFIX + tag(text))
        open("connection.pickle", "wb").write(pickle.dumps(connection))
    """)
    load = """
        import pickle

        connection = pickle.load(open("connection.pickle", "rb"))
        print(*connection.execute("select tag(?)", ["<a/>"]).fetchone())
    """
    assert project.run(load) == "tag a"
