import importlib
import importlib.util
import shutil
import sys

import pytest

import shims
from shims.testing import check

from ..support import needs
from .handles import activated, assert_refused, copied

pytestmark = needs("tree_sitter", "tree_sitter_json", "tree_sitter_python")
active = activated("tree_sitter")
STORED = {
    "language": ("language()", "x.node_kind_for_id(3)"),
    "parser": ("parser()", "parse(x)"),
    "tree": ("tree()", "nodes(x)"),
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
    return str(parser.parse(b'[1, "a"] [2]').root_node), getattr(parser, "logger", None) is None


def tree(source=b'\n [1, "a"] [2]\n', name="json", end=None, encoding="utf8"):
    return parser(name, end).parse(source, encoding=encoding)


def nodes(tree):
    def below(node):
        return node.type, node.text, node.byte_range, tuple(node.start_point), list(map(below, node.children))

    return below(tree.root_node)


def test_without_shims_a_parser_does_not_pickle(project):
    done = project.python("-c", "import tree_sitter, pickle; pickle.dumps(tree_sitter.Parser())", status=1)
    assert "TypeError" in done.stderr


def test_the_grammar_counts_and_travels():
    check(language, use=lambda language: language.node_kind_for_id(3), different=lambda: language("python"))


def test_a_parser_s_language_ranges_and_logger_count_and_travel():
    different = [lambda: parser("python"), lambda: parser(end=8), lambda: parser(logger=lambda kind, text: None)]
    check(parser, use=parse, different=different if hasattr(parser(), "logger") else different[:2])


def test_a_tree_counts_by_its_text_and_how_that_was_parsed_and_travels():
    different = [
        lambda: tree(b'\n [1, "b"] [2]\n'),
        lambda: tree(name="python"),
        lambda: tree(end=10),
        lambda: tree(b"[1, {"),
        lambda: tree(b""),
        lambda: tree(b" \r\n  "),
        lambda: tree(b"\xef\xbb\xbf\r\n\n\t  1"),
        lambda: tree(b"\tx = 1\n\ty = 2", "python"),
        lambda: tree('\n ["é"]'.encode("utf-16-le"), encoding="utf16"),
        lambda: tree(b"if a:\n\tb(1)\n", "python"),
    ]
    check(tree, use=nodes, different=different)


def test_an_edited_tree_is_refused_and_the_one_parsed_from_it_travels(active):
    old = tree(b"[1, 2]")
    old.edit(1, 2, 3, (0, 1), (0, 2), (0, 3))
    assert_refused(old, "was edited")
    new = parser().parse(b"[10, 2]", old)
    assert nodes(copied(new)) == nodes(new) and shims.fingerprint(new) == shims.fingerprint(tree(b"[10, 2]"))


def test_a_tree_that_its_text_does_not_give_again_is_refused(active):
    misled = parser().parse(b"[[1]]", tree(b"[1,2]"))
    assert nodes(misled) != nodes(tree(b"[[1]]"))
    assert_refused(misled, "gives another tree")


def test_points_and_ranges_travel_and_nodes_and_queries_are_refused(active):
    import tree_sitter

    node = tree().root_node
    assert copied([node.start_point, node.range]) == [(1, 1), node.range]
    assert_refused(node, "Hold the tree")
    assert_refused(tree_sitter.Query(language(), "(number) @n"), "its patterns")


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
