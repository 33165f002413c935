import pickle

import pytest

import shims

from ..libraries.handles import assert_refused, copied


def test_only_a_declared_field_is_unordered():
    class Table:
        def __init__(self, stops, rules):
            self.stops, self.rules = dict.fromkeys(stops), dict.fromkeys(rules)

    shims.unordered(Table, "stops")
    key = shims.fingerprint(Table("ab", "xy"))
    assert shims.fingerprint(Table("ba", "xy")) == key
    assert key not in (shims.fingerprint(Table("ac", "xy")), shims.fingerprint(Table("ab", "yx")))


class Writer:
    is_open = False


shims.refuse(Writer, "it is open. Close it first.", when=lambda writer: writer.is_open)


def test_a_refusal_holds_only_when_its_condition_does():
    writer = Writer()
    assert type(copied(writer)) is Writer
    writer.is_open = True
    assert_refused(writer, "Close it first")
    with pytest.raises(pickle.PicklingError):
        pickle.dumps(writer)


def test_noise_on_all_functions_classes_or_modules_leaves_the_keys_of_the_others(project):
    script = """
        import json, pathlib, types, shims
        pathlib.Path("a").touch()
        a, file = [], shims.File("a")
        class Twice:
            pair = [a, a]
        module = types.ModuleType("m")
        module.pair = [a, a]
        def keys():
            return list(map(shims.fingerprint, [lambda: Twice, Twice, module, lambda: module.pair, lambda: file.stem]))
        before = keys()
        for cls in (types.FunctionType, type, types.ModuleType):
            shims.noise(cls, "a mark", "_mark")
        print(json.dumps(before == keys()))
    """
    assert project.run(script) is True


def test_a_files_name_counts_in_the_users_subclass_of_a_shimmed_class(project):
    script = """
        import json, pathlib, string, shims
        shims.noise(string.Formatter, "a cache", "_cache")
        class Named(string.Formatter):
            def __init__(self, name):
                pathlib.Path(name).touch()
                self.file = shims.File(name)
            def __call__(self):
                return self.file.stem
        print(json.dumps(shims.fingerprint(Named("a")) != shims.fingerprint(Named("b"))))
    """
    assert project.run(script) is True
