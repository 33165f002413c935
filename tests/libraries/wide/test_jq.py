import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_refused, copied
from . import needs

pytestmark = needs("jq")
active = activated("jq")
STORED = {"program": ("program('.a + $n', n=2)", "run(x)")}


def program(text=".a", **args):
    import jq

    return jq.compile(text, args=args) if args else jq.compile(text)


def run(program):
    return program.input({"a": 1, "b": 2, "env": 3}).all()


def test_without_shims_a_program_does_not_pickle(project):
    assert "TypeError" in project.python("-c", "import jq, pickle; pickle.dumps(jq.compile('.'))", status=1).stderr


def test_the_text_and_the_arguments_count_and_travel():
    def by_the_older_name():
        import jq

        return jq.jq(".a, .b")

    different = [lambda: program(".b"), lambda: program("$n", n=1), lambda: program("$n", n=[1]), by_the_older_name]
    check(program, use=run, different=[*different, lambda: program('{env: .env, "env": .["env"]}')])


def test_arguments_count_as_they_were_when_it_was_compiled(active):
    words = ["a"]
    made = program("$words", words=words)
    words.append("b")
    assert run(copied(made)) == run(made) == [["a"]]
    assert shims.fingerprint(made) == shims.fingerprint(program("$words", words=["a"]))


@pytest.mark.parametrize("text", ["$ENV.LANG", ".a, env.LANG", r'"\(env.LANG)"'])
def test_a_program_that_reads_the_environment_is_refused(active, text):
    assert run(program(text))
    assert_refused(program(text), "reads the environment")


def test_a_program_with_its_input_is_refused(active):
    assert_refused(program().input(1), "Keep the program")


@pytest.mark.parametrize("text", ["{env}", '"my env is \\(.a)"', ".a # not $ENV\n", "def env: 1; env", "$env, .import"])
def test_a_program_that_only_spells_those_words_travels(active, text):
    made = program(text, env=5)
    assert run(copied(made)) == run(made)
