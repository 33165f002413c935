"""docs/architecture.md's layers hold, counting the imports inside functions and those for types."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = re.findall(r"(?m)^  (\w+)/ ", (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"))[::-1]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).replace(".__init__", ""): path
    for path in (ROOT / "shims").rglob("*.py")
}


def imports(module):
    package = module if FILES[module].stem == "__init__" else module.rpartition(".")[0]
    found = set()
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package.rsplit(".", node.level - 1)[0] if node.level else None
            source = ".".join(filter(None, [start, node.module]))
            found.update(f"{source}.{a.name}" if f"{source}.{a.name}" in FILES else source for a in node.names)
    return found & FILES.keys() - {module}


IMPORTS = {module: imports(module) for module in FILES}


def layer(module):
    return (*module.split("."), "")[1]


def test_the_manual_lists_every_package():
    assert sorted(LAYERS) == sorted(path.parent.name for path in (ROOT / "shims").glob("*/__init__.py"))


def test_a_package_imports_only_from_those_beneath_it():
    allowed = {name: LAYERS[: index + 1] for index, name in enumerate(LAYERS)}
    allowed["libraries"] = ["libraries", "kit", ""]  # the public API, as for a shim in another package
    allowed["_kit"].append("")  # for `shims.File`, which is loaded on first use
    allowed["hashers"] = [name for name in LAYERS if name not in ("libraries", "_kit", "_cleaning")]
    found = [(module, other) for module in FILES if layer(module) in LAYERS for other in IMPORTS[module]]
    assert len(found) > 300
    assert [(module, other) for module, other in found if layer(other) not in allowed[layer(module)]] == []


def test_no_imports_go_round_in_a_circle():
    left = dict(IMPORTS)
    while leaves := [module for module in left if left.keys().isdisjoint(left[module])]:
        left = {module: left[module] for module in left if module not in leaves}
    while unused := left.keys() - set().union(*left.values()):
        left = {module: left[module] for module in left if module not in unused}
    assert {module: sorted(left[module] & left.keys()) for module in left} == {}
