import copy
import os
from pathlib import Path

import shims
from shims.testing import check

from ..handles import activated, assert_subclass_travels, copied
from . import needs

pytestmark = needs("lark")
active = activated("lark")
STORED = {
    "lalr": ("parser(parser='lalr')", "parse(x)"),
    "earley": ("parser()", "parse(x)"),
    "action": ("interactive().choices()['WORD'][0]", "str(x)"),
}

GRAMMAR = """
    start: (noun | verb)+
    noun.2: WORD
    verb.1: WORD "!"
    WORD: /[a-z]+/is
    %ignore " "
"""
AMBIGUOUS = GRAMMAR.replace(' "!"', "")


def parser(grammar=GRAMMAR, **options):
    import lark

    return lark.Lark(grammar, **options)


def importing(pattern):
    import lark

    Path("words.lark").write_text(f"WORD: /{pattern}/")
    Path("main.lark").write_text('%import .words.WORD\nstart: WORD+\n%ignore " "')
    return lark.Lark.open(os.path.abspath("main.lark"), parser="lalr")


def interactive():
    return parser(parser="lalr").parse_interactive("red Fox")


def parse(parser):
    return repr(parser.parse("red Fox") if parser.options.parser else list(parser.lex("red Fox")))


def test_without_shims_a_parser_does_not_pickle_and_a_token_loses_its_end(project):
    script = """
        import pickle, lark

        parser = lark.Lark("start: A\\nA: /a/")
        token = parser.parse("a").children[0]
        assert (token.end_pos, pickle.loads(pickle.dumps(token)).end_pos) == (1, None)
        pickle.dumps(parser)
    """
    assert "cannot pickle 'module'" in project.python(project.write("main.py", script), status=1).stderr


def test_the_grammar_its_imports_and_the_options_count_and_travel():
    def saved():
        import lark

        with open("saved", "wb") as file:
            parser(parser="lalr", lexer="basic").save(file)
        with open("saved", "rb") as file:
            return lark.Lark.load(file)

    def shorten(terminal):
        terminal.pattern.value = terminal.pattern.value.replace("+", "")

    different = [
        lambda: parser(parser="lalr"),
        lambda: parser(parser="cyk"),
        lambda: parser(parser=None, lexer="basic"),
        lambda: parser(lexer="basic"),
        lambda: parser(GRAMMAR.replace("+/", "/")),
        lambda: parser(AMBIGUOUS, lexer="basic"),
        lambda: parser(AMBIGUOUS, lexer="basic", priority="invert"),
        lambda: parser(parser="lalr", edit_terminals=shorten),
        lambda: parser(parser="lalr", lexer_callbacks={"WORD": lambda token: token.update(value="x")}),
        lambda: parser(parser="lalr", start="start", propagate_positions=True),
        lambda: importing("[a-zF]+"),
        lambda: importing("[a-zF]"),
        saved,
    ]
    check(parser, use=parse, different=different)


def test_a_transformer_counts_and_travels(active):
    import lark

    class Words(lark.Transformer):
        def __init__(self, ending):
            self.ending = ending

        def WORD(self, token):
            return token + self.ending

    first, second = (parser(parser="lalr", transformer=Words(ending)) for ending in "!?")
    assert parse(copy.deepcopy(first)) == parse(first) != parse(second)
    assert shims.fingerprint(first) != shims.fingerprint(second)


def test_a_parser_from_the_cache_of_lark_has_the_same_key(active):
    built, cached = (parser(parser="lalr", cache="cache") for _ in range(2))
    assert cached.source_path != built.source_path
    assert copied(cached).parse("red") == built.parse("red")
    assert shims.fingerprint(cached) == shims.fingerprint(built)


def test_a_token_keeps_its_end(active):
    tree = parser().parse("red")
    assert copied(tree).children[0].children[0].end_pos == 3
    assert shims.fingerprint(copied(tree)) == shims.fingerprint(tree)


def test_a_subclass_travels(active):
    import lark

    class Tagged(lark.Lark):
        def __init__(self, tag):
            super().__init__(GRAMMAR)
            self.tag = tag

    assert_subclass_travels(Tagged, parse)


def test_a_copy_of_an_interactive_parser_goes_on(active):
    import cloudpickle

    assert cloudpickle.loads(cloudpickle.dumps(interactive())).resume_parse() == parser(parser="lalr").parse("red Fox")


def test_reading_a_tree_leaves_its_key_and_its_reconstructors(active):
    from lark.reconstruct import Reconstructor

    made = parser(maybe_placeholders=False)
    tree, writer = made.parse("red Fox"), Reconstructor(made)
    before = shims.fingerprint([tree, writer])
    assert tree.meta.empty and writer.reconstruct(tree) == "red Fox"
    assert shims.fingerprint([tree, writer]) == before
    tree.meta.line = 3
    assert shims.fingerprint([tree, writer]) != before
