"""Flags, configs, models, loggers and progress bars: what code can read from one counts, and the rest doesn't."""

import inspect
import io
import sys
import types

import pytest

from shims import fingerprint

from ..support import needs


@pytest.fixture
def module(monkeypatch):
    """Runs a text as a module of the user's."""

    def run(text):
        made = types.ModuleType("made")
        monkeypatch.setitem(sys.modules, "made", made)
        exec(text, vars(made))
        return made

    return run


def differs(make, use, values=(1, 2)):
    """Whether the code ``use`` gets another key with the object that is made of the other value."""
    one, other = (fingerprint(lambda held=held: use(held)) for held in map(make, values))
    return one != other


@needs("tqdm")
def test_a_bar_counts_by_its_items_and_by_the_fields_that_are_read():
    import tqdm

    class Scaled(tqdm.tqdm):
        def __init__(self, factor):
            super().__init__(total=factor, file=io.StringIO())
            self.factor = factor

        def scale(self, number):
            return number * self.factor

    def bar(total):
        return tqdm.tqdm(total=total, file=io.StringIO())

    assert differs(lambda n: tqdm.tqdm({n: 0}, disable=True), list)
    assert differs(lambda n: tqdm.tqdm(enumerate([n]), disable=True), list)
    assert differs(bar, lambda bar: bar.total) and not differs(bar, lambda bar: bar.update())
    assert differs(Scaled, lambda bar: bar.scale(1)) and not differs(Scaled, lambda bar: bar.scale(1), (1, 1))


@needs("structlog")
def test_a_logger_counts_by_the_fields_that_are_read():
    import structlog

    class Scaled(structlog.BoundLoggerBase):
        def __init__(self, factor):
            super().__init__(None, [], {})
            self.factor = factor

    def bound(run):
        return structlog.get_logger().bind(run=run)

    assert differs(Scaled, lambda log: log.factor) and differs(bound, lambda log: structlog.get_context(log))
    assert not differs(bound, lambda log: log.info("row"))


@needs("absl")
def test_how_a_flag_got_its_value_counts_for_code_that_asks():
    from absl import flags

    def holder(arguments):
        values = flags.FlagValues()
        made = flags.DEFINE_integer("size", 1, "", flag_values=values)
        values(["job", *arguments])
        return made

    def keys(arguments):
        size = holder(arguments)
        values = size._flagvalues
        uses = [lambda: size.present, lambda: values["size"].present, lambda: size.value, lambda: values.size]
        return list(map(fingerprint, uses))

    assert [a == b for a, b in zip(keys([]), keys(["--size=1"]))] == [False, False, True, True]


@needs("attr")
def test_turning_validators_off_is_a_setting():
    import attr

    from shims.libraries.attr import _settings

    with attr.validators.disabled():
        assert _settings() == {"attrs.validators": "disabled"}
    assert _settings() == {}


@needs("omegaconf")
def test_what_a_config_does_with_a_new_value_counts():
    from omegaconf import ListConfig

    configs = [ListConfig([]), ListConfig([], element_type=int), ListConfig([], flags={"readonly": True})]
    assert len(set(map(fingerprint, configs))) == 3


@needs("pydantic")
def test_the_signature_of_a_class_that_is_not_pydantics_counts():
    import pydantic  # noqa: F401

    def with_signature(name):
        class Tool:
            __signature__ = inspect.Signature([inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY)])

        return Tool

    assert fingerprint(with_signature("a")) != fingerprint(with_signature("b"))


@needs("pydantic")
@pytest.mark.parametrize(
    "text",
    [
        "class Held(BaseModel):\n    item: 'Item'\nclass Item(BaseModel):\n    size: {}",
        "Item = {}\nHeld = TypeAdapter(typing.List['Item'])",
        "Item = {}\n@validate_call\ndef Held(item: 'Item'): pass",
    ],
)
def test_a_type_that_is_named_in_quotes_counts_and_the_rest_of_its_module_does_not(module, text):
    def key(kind, unrelated):
        start = f"import typing\nfrom pydantic import BaseModel, TypeAdapter, validate_call\nRUN = {unrelated}\n"
        return fingerprint(module(start + text.format(kind)).Held)

    assert key("int", 1) == key("int", 2) != key("float", 1)


@needs("pydantic_settings")
def test_the_command_line_counts_for_settings_that_parse_it(monkeypatch):
    import pydantic_settings

    class Settings(pydantic_settings.BaseSettings, cli_parse_args=True):
        size: int

    keys = set()
    for size in (1, 2):
        monkeypatch.setattr(sys, "argv", ["job", f"--size={size}"])
        keys.add(fingerprint(Settings))
    assert len(keys) == 2 and Settings().size == 2
