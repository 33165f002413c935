import importlib
import importlib.util
import shutil
import sys

import pytest

from shims.testing import check

from ..support import needs

pytestmark = needs("tree_sitter", "tree_sitter_json", "tree_sitter_python")
STORED = {
    "language": ("language()", "x.node_kind_for_id(3)"),
    "parser": ("parser()", "parse(x)"),
}


def language(name="json"):
    import tree_sitter

    return tree_sitter.Language(importlib.import_module(f"tree_sitter_{name}").language())


def parser(name="json", end=None, **options):
    import tree_sitter

    made = tree_sitter.Parser(language(name), **options)
    if end:
        made.included_ranges = [tree_sitter.Range((0, 0), (0, end), 0, end)]
    return made


def parse(parser):
    return str(parser.parse(b'[1, "a"] [2]').root_node), parser.logger is None


def test_without_shims_a_parser_does_not_pickle(project):
    done = project.python("-c", "import tree_sitter, pickle; pickle.dumps(tree_sitter.Parser())", status=1)
    assert "TypeError" in done.stderr


def test_the_grammar_counts_and_travels():
    check(language, use=lambda language: language.node_kind_for_id(3), different=lambda: language("python"))


def test_a_parser_s_language_ranges_and_logger_count_and_travel():
    different = [lambda: parser("python"), lambda: parser(end=8), lambda: parser(logger=lambda kind, text: None)]
    check(parser, use=parse, different=different)


def test_parsers_made_before_activation_are_copied_with_or_without_a_language(project):
    script = """
        import copy, tree_sitter, tree_sitter_json
        parsers = tree_sitter.Parser(tree_sitter.Language(tree_sitter_json.language())), tree_sitter.Parser()
        import shims.auto
        full, empty = copy.deepcopy(parsers)
        print(full.language == parsers[0].language, empty.language)
    """
    assert project.run(script) == "True None"


@pytest.fixture
def own_grammar(project):
    """A copy of the JSON grammar in the project, and a script's lines to import it and to rebuild it."""
    folder = importlib.util.find_spec("tree_sitter_json").submodule_search_locations[0]
    shutil.copytree(folder, project.root / "tree_sitter_json")
    project.write(
        "grammar.py",
        """
        import os, pathlib, tree_sitter, tree_sitter_json

        def load():
            return tree_sitter.Language(tree_sitter_json.language())

        def rebuild():
            binary = pathlib.Path(tree_sitter_json._binding.__file__)
            pathlib.Path("new").write_bytes(binary.read_bytes() + b"rebuilt")
            os.replace("new", binary)
        """,
    )


def test_a_rebuilt_grammar_moves_the_fingerprint_and_fails_the_copy(project, own_grammar):
    show = "import shims.auto, grammar; print(shims.fingerprint(grammar.load()))"
    before = project.run(show)
    script = """
        import shims.auto, grammar, pickle
        language = grammar.load()
        grammar.rebuild()
        open("p", "wb").write(pickle.dumps(language))
        print(shims.fingerprint(language))
    """
    assert project.run(script) == before != project.run(show)
    assert "another build" in project.python("-c", "import pickle; pickle.load(open('p', 'rb'))", status=1).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which file is mapped")
def test_a_grammar_rebuilt_between_import_and_use_is_refused(project, own_grammar):
    script = "import shims.auto, grammar; grammar.rebuild(); shims.fingerprint(grammar.load())"
    assert "replaced after it was imported" in project.python("-c", script, status=1).stderr


def test_a_grammar_of_unknown_origin_works_and_is_refused(project):
    script = """
        import shims.auto, pickle, sys, tree_sitter, tree_sitter_json
        del sys.modules["tree_sitter_json._binding"]
        parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_json.language()))
        print(parser.parse(b"1").root_node)
        pickle.dumps(parser)
    """
    done = project.python(project.write("main.py", script), status=1)
    assert "number" in done.stdout and "tree_sitter.Language: its grammar is not from" in done.stderr
