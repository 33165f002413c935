"""Jinja: a template is compiled code, which doesn't pickle, and a loader pickles as the names of its folders.

An environment stops pickling once it has loaded a template, which it keeps.
"""

from __future__ import annotations

import dis
import inspect
import os
import weakref
from types import CodeType, FunctionType
from typing import Any, Iterable, Iterator

import jinja2

import shims
from shims import kit

_COMPILED = {"blocks", "environment", "filename", "globals", "name", "root_render_func"}
_COMPILED |= {"_debug_info", "_module", "_uptodate"}
_LOADS = ("get_or_select_template", "get_template", "select_template")

_sources: kit.Records[str] = kit.Records()  # the Python that Jinja wrote, by the code of its root function
_module_globals: kit.Records[dict[str, Any]] = kit.Records()  # the globals that a template's module was made with


def _content(path: str) -> shims.File | None:
    return shims.File(path or ".") if os.path.exists(path or ".") else None


@shims.identity(jinja2.FileSystemLoader)
def _folders(loader: Any) -> dict[str, Any]:
    return {**vars(loader), "<templates>": list(map(_content, loader.searchpath))}


@shims.identity(jinja2.PackageLoader)
def _package(loader: Any) -> dict[str, Any]:
    return {**vars(loader), "<templates>": _content(loader._archive or loader._template_root)}


class _Folder:
    """A relative folder in a pickle. It loads as the folder that it names now, wherever the copy's process works.

    Only on a host without that folder does it stay relative. Loading calls builtins alone, so it needs no shims.
    """

    def __init__(self, path: str) -> None:
        self.path = path

    def __deepcopy__(self, memo: object) -> str:
        return self.path

    def __reduce__(self) -> Any:
        full = os.path.join(kit.working_folder(), self.path)
        return next, (filter(os.path.isdir, [full]), self.path if os.path.isdir(full) else full)


@shims.recipe(jinja2.FileSystemLoader, unless_getstate=True)
def _reduce_loader(loader: Any) -> Any:
    if all(map(os.path.isabs, loader.searchpath)):
        return NotImplemented
    folders = [path if os.path.isabs(path) else _Folder(path) for path in loader.searchpath]
    state, slots = {**vars(loader), "searchpath": folders}, kit.slots(loader)
    return kit.Direct(*object.__reduce_ex__(loader, 2)[:2], (state, slots) if slots else state)


shims.noise(jinja2.FileSystemLoader, "where the templates lie", "searchpath")
shims.noise(jinja2.FileSystemBytecodeCache, "where compiled templates are kept", "directory")
shims.noise(jinja2.PackageLoader, "where the templates lie", "_archive", "_loader", "_template_root")


@shims.recipe(jinja2.ModuleLoader)
def _reduce_modules(loader: Any) -> Any:
    paths = list(filter(None, map(_content, loader.module.__path__)))
    return _modules, (type(loader), paths), kit.state(loader, ("module", "package_name"))


def _modules(cls: type, paths: list[shims.File]) -> Any:
    return kit.construct(cls, jinja2.ModuleLoader, paths)


def _code(template: Any) -> dict[str, Any]:
    """What its module defines and imports. This is all that the settings and the source did to it."""
    namespace = template.root_render_func.__globals__
    hidden = {"__builtins__", "__file__", "__jinja_template__", "blocks", "environment"}
    hidden |= {"__cached__", "__doc__", "__loader__", "__name__", "__package__", "__spec__"}  # which an import sets
    found = {name: value for name, value in namespace.items() if name not in hidden}
    found.update({"root": template.root_render_func, **{f"block {n}": block for n, block in template.blocks.items()}})
    return {
        name: value.__code__ if type(value) is FunctionType and value.__globals__ is namespace else value
        for name, value in found.items()
    }


def _fresh(environment: Any, name: str) -> Any:
    """The template as the loader gives it now, or None."""
    try:
        return environment.loader.load(environment, name, environment.make_globals(None))
    except Exception:  # a loader may raise anything, and does so again when the template is used
        return None


def _held_over(environment: Any) -> dict[str, Any]:
    """The cached templates that loading them again wouldn't give, as they have other files, settings or globals."""
    if not environment.cache:
        return {}
    found = {}
    for (loader, name), template in list(environment.cache.items()):
        if loader() is environment.loader and (not environment.auto_reload or template.is_up_to_date):
            fresh = _fresh(environment, name)
            is_plain = fresh is not None and vars(fresh).keys() == vars(template).keys()
            is_plain = is_plain and not _outdated_globals(template)
            if not is_plain or getattr(template.globals, "maps", [True])[0] or _code(fresh) != _code(template):
                found[name] = template
    return dict(sorted(found.items()))


def _settings(environment: Any) -> dict[str, Any]:
    size = getattr(environment.cache, "capacity", environment.cache is not None)
    return {**vars(environment), **kit.slots(environment), "cache": (size, kit.once(_held_over, environment))}


@shims.identity(jinja2.Environment, unless_getstate=True)
def _environment_identity(environment: Any) -> Any:
    return _settings(environment)


class _Reference(weakref.ref):  # type: ignore[type-arg]
    """The cache's keys have a weak reference to the loader. This one pickles."""

    def __reduce__(self) -> Any:
        return _reference, (self(),)


def _reference(loader: Any) -> Any:
    return weakref.ref(loader)


@shims.recipe(jinja2.Environment, unless_getstate=True)
def _reduce_environment(environment: Any) -> Any:
    is_selected = getattr(environment.autoescape, "__code__", None) in jinja2.select_autoescape.__code__.co_consts[1:]
    is_selected = is_selected and type(environment.autoescape) is FunctionType
    if not (environment.cache or is_selected):
        return NotImplemented
    state, escaping = dict(vars(environment)), None
    state["cache"] = jinja2.environment.copy_cache(environment.cache)
    for name, template in _held_over(environment).items():
        state["cache"][_Reference(environment.loader), name] = template
    if is_selected:  # a closure
        given = inspect.getclosurevars(state.pop("autoescape")).nonlocals
        escaping = [given[name] for name in ("enabled_patterns", "disabled_patterns", "default_for_string", "default")]
    slots = kit.slots(environment)
    return _environment, (type(environment), escaping), (state, slots) if slots else state


def _environment(cls: type, escaping: list[Any] | None) -> Any:
    return kit.blank(cls, escaping and {"autoescape": jinja2.select_autoescape(*escaping)})  # type: ignore[arg-type]


def _names(code: CodeType) -> Iterator[str | None]:
    """The templates that it extends, includes or imports. None stands for a name that is computed."""
    steps = [step for step in dis.get_instructions(code) if step.opname not in ("EXTENDED_ARG", "PUSH_NULL")]
    for index, step in enumerate(steps):
        if type(step.argval) is CodeType:
            yield from _names(step.argval)
        elif step.opcode in dis.hasname and step.argval in _LOADS:
            name, parent, call = steps[index + 1 : index + 4]
            is_plain = name.opname == parent.opname == "LOAD_CONST" and "CALL" in call.opname
            yield name.argval if is_plain and type(name.argval) is str else None


def _reached(template: Any) -> tuple[dict[str, Any], bool]:
    """The code of each template that it names or leads to, and whether those are all that it can load."""
    found: dict[str, Any] = {}
    is_complete = True
    waiting = [template]
    for each in waiting:
        for name in (name for code in _code(each).values() if type(code) is CodeType for name in _names(code)):
            if name is None:
                is_complete = False
                continue
            name = template.environment.join_path(name, each.name) if each.name else name
            if name not in found:
                fresh = _fresh(template.environment, name)
                found[name] = fresh and _code(fresh)
                waiting += [fresh] if fresh else []
    return found, is_complete


def _checksums(environment: Any, names: Iterable[str]) -> dict[str, str | None]:
    """Of the source that the loader has under each name, or None if it has none.

    A name is left out if the loader can't say. While a pickle is loaded, that is so of one that holds the template.
    """
    found: dict[str, str | None] = {}
    for name in names:
        try:
            found[name] = shims.fingerprint(environment.loader.get_source(environment, name)[0])
        except jinja2.TemplateNotFound:
            found[name] = None
        except Exception:
            continue
    return found


def _outdated_globals(template: Any) -> dict[str, Any]:
    """A template that was imported keeps its module, whose macros go on seeing the globals of that moment.

    These are the old values of those that its code spells, and that have been assigned since.
    """
    then = _module_globals.get(template._module) if template._module is not None else None
    if then is None:
        return {}
    codes = [code for code in _code(template).values() if type(code) is CodeType]
    for code in codes:  # grows as it is read
        codes += [inner for inner in code.co_consts if type(inner) is CodeType]
    names = sorted({name for code in codes for name in code.co_consts if type(name) is str})
    return {name: then.get(name) for name in names if then.get(name) is not template.globals.get(name)}


@shims.identity(jinja2.Template)
def _template_identity(template: Any) -> Any:
    environment, (reached, is_complete) = template.environment, _reached(template)
    fields = {**vars(template), "<code>": _code(template), "<reached>": reached if is_complete else None}
    fields.update({f"<imported with>.{name}": value for name, value in _outdated_globals(template).items()})
    del fields["root_render_func"], fields["blocks"]
    if is_complete and not kit.pickles_itself(environment, "jinja2"):
        fields.update({f"environment.{name}": value for name, value in _settings(environment).items()})
        fields["environment"] = type(environment)
    return fields


# A loader's folder may be a whole project, with its data and logs.
shims.noise(jinja2.Template, "it counts by what it loads", "environment.loader", unless=("environment", *_LOADS))
shims.noise(jinja2.Template, "where its source lies", "filename")
shims.noise(jinja2.Template, "whether its file changed since", "_uptodate", unless=("is_up_to_date",))
shims.noise(jinja2.Template, "filled by use", "_module", unless=())


@shims.recipe(jinja2.Template, unless_getstate=True)
def _reduce_template(template: Any) -> Any:
    environment, root = template.environment, template.root_render_func
    source = _sources.get(getattr(root, "__code__", None))
    if source is None and environment.loader and template.name:  # it may have come from a bytecode cache
        source = _compiled_again(template)
    blocks = {name[len("block_") :]: value for name, value in root.__globals__.items() if name.startswith("block_")}
    if source is not None and blocks != template.blocks:
        raise shims.ShimsError("its blocks were replaced by hand, which a copy would lose. Use {% extends %} instead.")
    if outdated := _outdated_globals(template):
        raise shims.ShimsError(
            f"its macros still see an older value of the global {min(outdated)}. Set globals before you render."
        )
    checksums = _checksums(environment, _reached(template)[0])
    arguments = type(template), environment, kit.require(source), template.filename, template.globals, checksums
    return _template, arguments, kit.state(template, _COMPILED)


def _compiled_again(template: Any) -> str | None:
    environment = template.environment
    if isinstance(environment.loader, jinja2.ModuleLoader):
        with open(template.filename, encoding="utf-8") as file:
            source = file.read()
    else:
        text = environment.loader.get_source(environment, template.name)[0]
        source = environment.compile(text, template.name, template.filename, raw=True)
    is_same = _code(_template(type(template), environment, source, template.filename, {})) == _code(template)
    return source if is_same else None


def _template(
    cls: Any,
    environment: Any,
    source: str,
    filename: str,
    variables: Any,
    checksums: dict[str, str | None] | None = None,
) -> Any:
    """``checksums`` are of the templates that it loads."""
    for name, checksum in _checksums(environment, checksums or ()).items():
        if checksums and checksum != checksums[name]:
            raise shims.ShimsError(f"{name}, which it loads, is not as it was when pickled. Put that template back.")
    return cls.from_code(environment, _noted(source, compile(source, filename, "exec", dont_inherit=True)), variables)


def _noted(source: str, code: CodeType) -> CodeType:
    for constant in code.co_consts:
        if type(constant) is CodeType and constant.co_name == "root":
            _sources.set(constant, source)
    return code


def install() -> None:
    @kit.around(jinja2.Environment, "_compile")
    def _compile(original: Any, environment: Any, source: str, filename: str) -> CodeType:
        return _noted(source, original(environment, source, filename))

    def note_globals(module: Any, template: Any, /, *args: Any, **kwargs: Any) -> None:
        if module is template._module and _module_globals.get(module) is None:
            _module_globals.set(module, dict(template.globals))

    kit.after(jinja2.Template, "_get_default_module", note_globals)


def sample() -> Any:
    return jinja2.Template("Hello, {{ name }}")
