import copy

import pytest

import shims
from shims.testing import check

from ..handles import activated, copied
from . import needs

pytestmark = needs("pygments")
active = activated("pygments")
STORED = {
    "lexer": ("lexer('csharp', unicodelevel='none')", "use(x)"),
    "console": ("lexer('pycon')", "use(x)"),
    "inherit": ("__import__('pygments.lexer').lexer.inherit", "x"),
}

TEXT = "HTTP/1.1 200 OK\nContent-Type: text/plain\n\n>>> if é: pass  # TODO\n<b>{{ a }}</b>\tyes\n"


def lexer(name="python", *filters, **options):
    from pygments.lexers import get_lexer_by_name

    made = get_lexer_by_name(name, **options)
    for each, given in filters:
        made.add_filter(each, **given)
    return made


def formatter(name, **options):
    from pygments.formatters import get_formatter_by_name

    return get_formatter_by_name(name, **options)


def own_class(word):
    from pygments.lexer import combined, inherit, words
    from pygments.lexers.configs import IniLexer
    from pygments.token import Keyword, Text

    class Own(IniLexer):
        tokens = {
            "root": [(words((word, "pass", "if")), Keyword.Own), (">", Text, combined("a", "b")), inherit],
            "a": [(">", Text)],
            "b": [(" ", Text, "#pop")],
        }

    return Own


def use(obj):
    import pygments
    from pygments.token import Name

    if hasattr(obj, "get_tokens"):
        return [(str(kind), kind is Name, text) for kind, text in obj.get_tokens(TEXT)]
    return pygments.highlight(TEXT, lexer(), obj)


def test_without_shims_a_lexer_fails_in_a_new_process_and_token_types_are_new(project):
    script = """
        import pickle
        from pygments import lexers, token
        assert pickle.loads(pickle.dumps(token.Name)) is not token.Name
        pickle.dump(lexers.IniLexer(), open("lexer", "wb"))
    """
    project.run(script)
    code = "import pickle; list(pickle.load(open('lexer', 'rb')).get_tokens('a'))"
    assert "_tokens" in project.python("-c", code, status=1).stderr


def test_lexers_and_formatters_count_by_their_options_and_travel():
    different = [
        *(lambda name=name: lexer(name) for name in ("html+jinja", "pycon", "http", "postgresql", "text", "csharp")),
        lambda: lexer("csharp", unicodelevel="none"),
        lambda: lexer(tabsize=2),
        lambda: lexer("python", ("keywordcase", {"case": "upper"})),
        lambda: lexer("python", ("highlight", {"names": ["yes"], "tokentype": "Name.Own"})),
        *(lambda name=name: formatter(name) for name in ("html", "svg", "terminal", "terminal256", "latex")),
        lambda: formatter("html", noclasses=True),
        lambda: formatter("html", noclasses=True, style="monokai"),
    ]
    check(lexer, use=use, different=different)


def test_a_token_type_stays_the_same_object_and_keeps_its_key(active):
    from pygments.token import Name, Token

    key = shims.fingerprint(Name)
    assert copied(Name.Invented) is Name.Invented and copied(Token) is Token
    assert shims.fingerprint(Name) == key != shims.fingerprint(Name.Invented)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_the_rules_of_a_users_class_count_and_travel(active, is_compiled):
    import dill

    cls = own_class("yes")
    if is_compiled:
        cls()
    assert use(dill.loads(dill.dumps(cls))()) == use(cls()) == use(copy.deepcopy(cls()))
    assert shims.fingerprint(own_class("yes")()) == shims.fingerprint(cls()) != shims.fingerprint(own_class("no")())
