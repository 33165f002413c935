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


@needs("structlog")
def test_a_logger_that_returns_its_messages_counts_whole():
    import structlog

    def returning(run):
        return structlog.wrap_logger(structlog.ReturnLogger(), [structlog.processors.JSONRenderer()]).bind(run=run)

    assert returning(1).info("row") != returning(2).info("row")
    assert differs(returning, lambda log: log.info("row"))


@needs("loguru")
def test_logurus_levels_count_for_code_that_reads_them(project):
    script = """
        import json, shims
        from loguru import logger

        uses = [lambda: logger.level("INFO").icon, lambda: logger.info("row")]
        before = list(map(shims.fingerprint, uses))
        logger.level("INFO", icon="!")
        print(json.dumps([shims.fingerprint(use) == key for use, key in zip(uses, before)]))
    """
    assert project.run(script) == [False, True]


@needs("omegaconf")
def test_the_config_around_a_nested_one_counts_for_code_that_reaches_out():
    from omegaconf import OmegaConf

    def inner(size):
        return OmegaConf.create({"size": size, "inner": {"name": "a"}}).inner

    assert differs(inner, lambda config: OmegaConf.select(config, "..size"))
    assert not differs(inner, lambda config: dict(config))


@needs("pydantic_settings")
def test_a_settings_class_counts_by_its_files_and_by_the_variables_under_a_calls_prefix(module, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    made = module("""if True:
        from pydantic_settings import BaseSettings

        class Settings(BaseSettings):
            model_config = {"env_file": ".env", "extra": "ignore"}
            width: int = 0

        uses = [lambda: Settings().width, lambda: Settings(_env_prefix="job_").width]
    """)

    def keys(lines, job_width):
        (tmp_path / ".env").write_text(lines)
        monkeypatch.setenv("JOB_WIDTH", job_width)
        return list(map(fingerprint, made.uses))

    first = keys("WIDTH=1", "1")
    for change, are_same in [
        (("WIDTH=1\nOTHER=2", "1"), [True, True]),
        (("WIDTH=2", "1"), [False, False]),
        (("WIDTH=1", "2"), [True, False]),
    ]:
        assert [a == b for a, b in zip(first, keys(*change))] == are_same


@needs("pydantic_settings")  # and so pydantic 2
def test_a_model_that_is_built_on_first_use_keeps_its_key(module):
    made = module("import pydantic\nclass Row(pydantic.BaseModel, defer_build=True):\n n: int")
    before = fingerprint(made.Row)
    made.Row(n=1)
    assert fingerprint(made.Row) == before
