import copy
import os
import pickle
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_subclass_travels, copied
from . import needs

pytestmark = needs("jinja2")
active = activated("jinja2")
STORED = {
    "template": ("inline()", "render(x)"),
    "environment": ("with_globals()", "render(x)"),
    "modules": ("precompiled()", "render(x)"),
}

PAGE = "{% extends 'base.html' %}{% block body %}{{ text }}{{ mark }}{% endblock %}"


def write(name, text):
    path = Path("templates", name)
    path.parent.mkdir(exist_ok=True)
    later = path.stat().st_mtime + 5 if path.exists() else None
    path.write_text(text)
    if later:
        os.utime(path, (later, later))


def environment(base="A", page=PAGE, **options):
    import jinja2

    write("base.html", base + "{% block body %}{% endblock %}")
    write("page.html", page)
    return jinja2.Environment(loader=jinja2.FileSystemLoader(os.path.abspath("templates")), **options)


def template(*args, **options):
    return environment(*args, **options).get_template("page.html")


def inline(source="{{ text }}\n", **options):
    import jinja2

    return jinja2.Template(source, **options)


def with_globals(mark="!"):
    import jinja2

    loader = jinja2.DictLoader({"page.html": "{{ text }}{{ mark }}"})
    made = jinja2.Environment(loader=loader, autoescape=jinja2.select_autoescape())
    made.get_template("page.html", globals={"mark": mark})
    return made


def precompiled(base="A"):
    import jinja2

    environment(base).compile_templates("compiled", zip=None)
    return jinja2.Environment(loader=jinja2.ModuleLoader(os.path.abspath("compiled")))


def render(obj):
    obj = obj.get_template("page.html") if hasattr(obj, "get_template") else obj
    return getattr(obj, "render", obj)(text="<b>", other="base.html")


def test_without_shims_a_template_does_not_pickle(project):
    done = project.python("-c", "import jinja2, pickle; pickle.dumps(jinja2.Template('a'))", status=1)
    assert "Can't pickle" in done.stderr


def test_templates_and_environments_count_by_their_code_files_and_settings():
    def filtered(function):
        made = environment()
        made.filters["clean"] = function
        return made.from_string("{{ text | clean }}")

    def of_kind(module, name, **options):
        import importlib

        return getattr(importlib.import_module(f"jinja2.{module}"), name)(**options).from_string("{{ 1 }}")

    def escaping(*endings):
        import jinja2

        return environment(autoescape=jinja2.select_autoescape(endings))

    def changed_later():
        made = template()
        made.environment.autoescape = True
        return made

    def from_bytecode():
        import jinja2

        os.mkdir("cache")
        return [template("C", bytecode_cache=jinja2.FileSystemBytecodeCache(os.path.abspath("cache"))) for _ in "ab"][1]

    different = [
        lambda: template("B"),
        lambda: template(autoescape=True),
        changed_later,
        lambda: template(page="{% include other %}"),
        lambda: template("B", page="{% include other %}"),
        from_bytecode,
        environment,
        lambda: environment("B"),
        lambda: escaping("html"),
        lambda: escaping("xml"),
        with_globals,
        lambda: with_globals("?"),
        precompiled,
        lambda: precompiled("B"),
        lambda: precompiled().get_template("page.html"),
        inline,
        lambda: inline("{{ text }}."),
        lambda: inline(keep_trailing_newline=True),
        lambda: inline("{% macro m() %}a{% endmacro %}{% do m() %}", extensions=["jinja2.ext.do"]),
        lambda: inline("{% macro m() %}b{% endmacro %}{% do m() %}", extensions=["jinja2.ext.do"]),
        lambda: inline(enable_async=True),
        lambda: filtered(str.upper),
        lambda: filtered(str.title),
        lambda: environment().compile_expression("text * 2"),
        lambda: environment().compile_expression("text * 3"),
        lambda: of_kind("sandbox", "ImmutableSandboxedEnvironment"),
        lambda: of_kind("nativetypes", "NativeEnvironment"),
    ]
    check(template, use=render, different=different)


@pytest.mark.parametrize(
    "page", [PAGE, "{% include ['none', 'base.html'] %}", "{% include 'base' ~ text[:0] ~ '.html' %}"]
)
def test_a_template_follows_the_files_that_it_loads(active, page):
    made = template(page=page)
    render(made)
    before = shims.fingerprint(made)
    write("base.html", "B")
    assert shims.fingerprint(made) != before


def test_other_files_count_only_for_code_that_can_load_them(active):
    made = template()
    functions = [lambda: made.render(), lambda: made.environment.get_template("notes.txt")]
    before = list(map(shims.fingerprint, functions))
    write("notes.txt", "new")
    assert [shims.fingerprint(each) == key for each, key in zip(functions, before)] == [True, False]


def test_a_template_that_is_not_reloaded_counts_and_travels_as_it_was(active):
    used = environment(auto_reload=False)
    render(used)
    fresh = environment("B", auto_reload=False)
    assert render(used) == render(copied(used)) == render(copy.deepcopy(used)) == render(copy.copy(used)) == "A<b>"
    assert shims.fingerprint(copied(used)) == shims.fingerprint(used) != shims.fingerprint(fresh)


def test_a_package_loader_follows_its_files(active, monkeypatch):
    import jinja2

    os.mkdir("prompts")
    monkeypatch.syspath_prepend(os.getcwd())
    monkeypatch.chdir("prompts")
    Path("__init__.py").touch()
    write("page.html", "a")
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader("prompts")])
    before = shims.fingerprint(loader)
    write("page.html", "b")
    assert shims.fingerprint(copied(loader)) == shims.fingerprint(loader) != before


def test_a_template_may_be_a_global_of_its_environment(active):
    made = template()
    made.environment.globals["page"] = made
    twin = copied(made)
    assert twin.environment.globals["page"] is twin
    assert (render(twin), shims.fingerprint(twin)) == (render(made), shims.fingerprint(made))


def test_an_unused_environment_keeps_its_own_pickle(active):
    assert b"shims" not in pickle.dumps(environment()).replace(os.getcwd().encode(), b"")


def test_a_macro_counts_by_its_code(active):
    keys = [shims.fingerprint(inline("{% macro m() %}" + text + "{% endmacro %}").module.m) for text in "aab"]
    assert keys[0] == keys[1] != keys[2]


def test_a_subclass_travels(active):
    import jinja2

    class Tagged(jinja2.Template):
        pass

    def make(tag):
        made = Tagged("{{ text }}")
        made.tag = tag
        return made

    assert_subclass_travels(make, render)


def relative():
    made = environment()
    made.loader.searchpath[:] = ["overrides", "templates"]
    return made


def test_a_copy_in_another_folder_loads_from_the_originals(active, monkeypatch):
    import jinja2

    os.mkdir("driver")
    os.mkdir("worker")
    monkeypatch.chdir("driver")
    unused, used = pickle.dumps(relative()), pickle.dumps(relative().get_template("page.html"))
    assert copy.deepcopy(relative()).loader.searchpath == ["overrides", "templates"]
    assert b"shims" not in unused.replace(os.getcwd().encode(), b"")
    monkeypatch.chdir("../worker")
    environment("B")
    os.rename("templates", "overrides")
    environment("C")
    assert render(pickle.loads(unused)) == render(pickle.loads(used)) == "A<b>"

    os.rename("../driver", "../gone")  # as on another host
    with pytest.raises(shims.ShimsError, match=r"base\.html, which it loads"):
        pickle.loads(used)
    write("base.html", "A{% block body %}{% endblock %}")
    assert render(pickle.loads(used)) == "A<b>"
    assert type(pickle.loads(unused).loader) is jinja2.FileSystemLoader


class Prompts:
    def __init__(self):
        import jinja2

        self.sources = {"page.html": "{% include 'part' %}", "part": "{{ text }}"}
        self.page = jinja2.Environment(loader=jinja2.FunctionLoader(self.source)).get_template("page.html")

    def source(self, name):
        return self.sources[name]


def test_a_loader_may_hold_its_template(active):
    assert render(copied(Prompts()).page) == "<b>"


def test_globals_that_an_imported_macro_still_sees_count(active):
    def rendered_with(mark):
        made = environment().from_string("{% import 'macros' as m %}{{ m.sign() }}")
        made.environment.globals["mark"] = mark
        render(made)
        made.environment.globals.update(mark="!", unread=1)
        return made

    write("macros", "{% macro sign() %}{{ mark }}{% endmacro %}")
    outdated, current = rendered_with("?"), rendered_with("!")
    assert (render(outdated), render(copied(current))) == ("?", "!")
    assert shims.fingerprint(outdated) != shims.fingerprint(current)
    with pytest.raises(shims.ShimsError, match="older value of the global mark"):
        pickle.dumps(outdated)
