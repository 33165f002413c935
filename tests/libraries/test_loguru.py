import copy
import sys
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..support import needs
from .handles import activated, copied

pytestmark = needs("loguru")
active = activated("loguru")
STORED = {
    "stream": ("sink(sys.stderr)", "x.tasks_to_complete()"),
    "file": ("sink('/dev/null')", "x.write('a')"),
}


def logger(*sink, **options):
    """One that shares nothing with the global logger."""
    import loguru

    made = loguru.logger.bind()
    made._core = type(made._core)()
    if sink:
        made.add(*sink, format="{extra} {message}", **options)
    return made


def sink(target):
    return logger(target)._core.handlers[0]._sink


def test_without_shims_the_logger_does_not_pickle(project):
    assert "TypeError" in project.python("-c", "import loguru, pickle; pickle.dumps(loguru.logger)", status=1).stderr


def test_the_logger_travels_and_does_not_count():
    def held(size):
        import loguru

        loguru.logger.add("{time}.log", rotation="1 day")
        return size, loguru.logger.bind(size=size).opt(colors=True).info

    check(lambda: held(1), use=lambda pair: pair[1]("hello"), different=lambda: held(2))
    assert shims.fingerprint(logger()) == shims.fingerprint(logger(sys.stderr).bind(run=1))


def test_a_copy_keeps_its_level_options_and_stream(active, capsys):
    sent = copied(logger(sys.stdout, level="INFO").bind(step=1).opt(lazy=True))
    sent.debug("no")
    sent.info("{}", lambda: "yes")
    assert capsys.readouterr().out == "{'step': 1} yes\n"


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_copy_appends_and_leaves_rotation_to_the_original(active):
    import dill

    first = logger("{{a}}.log", mode="w", rotation=lambda message, _: "turn" in message, compression="gz")
    first.info("one")
    second = dill.loads(dill.dumps(first))
    second.info("turn")
    assert Path("{a}.log").read_text() == "{} one\n{} turn\n"
    first.info("turn")
    second.info("after")
    second.remove()
    assert Path("{a}.log").read_text() == "{} turn\n{} after\n"
    first.remove()


def test_a_deep_copy_is_still_independent(active):
    seen = []
    first = logger(lambda message: seen.append(message))
    second = copy.deepcopy(first)
    first.remove()
    second.info("one")
    assert seen == ["{} one\n"]


def test_workers_log_to_files_with_and_without_a_queue(project):
    script = """
        import shims.auto
        import json, multiprocessing, pathlib
        from loguru import logger

        def work(log):
            log.info("working")

        if __name__ == "__main__":
            logger.add("plain.log", format="{extra[by]}", mode="w")
            logger.add("queued.log", format="{extra[by]}", enqueue=True)
            spawn = multiprocessing.get_context("spawn")
            with spawn.Pool(1) as pool:
                pool.map(work, [logger.bind(by="task")])
            child = spawn.Process(target=work, args=(logger.bind(by="child"),))
            child.start()
            child.join()
            logger.bind(by="parent").info("done")
            logger.remove()
            print(json.dumps([pathlib.Path(f"{name}.log").read_text().split() for name in ("plain", "queued")]))
    """
    assert project.run(script) == [["task", "child", "parent"]] * 2
