import copy
import pickle
import warnings

import shims
from shims.testing import check

from ..handles import activated, copied
from . import needs

pytestmark = needs("jsonschema")
active = activated("jsonschema")
STORED = {
    "validator": ("validator()", "errors(x)"),
    "extended": ("extended('maximum')", "errors(x)"),
    "resolver": ("with_resolver('string')", "errors(x)"),
}

SCHEMA = {"properties": {"a": {"$ref": "#/$defs/a"}, "b": {"format": "ipv4"}}, "$defs": {"a": {"type": "integer"}}}


def validator(schema=SCHEMA, draft="202012", **options):
    import jsonschema

    return getattr(jsonschema, f"Draft{draft}Validator")(schema, **options)


def extended(keyword="minimum", **options):
    from jsonschema import Draft7Validator, validators

    cls = validators.extend(Draft7Validator, {"bound": Draft7Validator.VALIDATORS[keyword]}, **options)
    return cls({"properties": {"a": {"bound": 0}, "b": {"type": "number"}}})


def with_resolver(kind):
    import jsonschema

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        resolver = jsonschema.RefResolver("", {}, store={"urn:a": {"type": kind}})
    return validator({"$ref": "urn:a"}, "7", resolver=resolver)


def errors(validator):
    return sorted(error.message for error in validator.iter_errors({"a": 1.0, "b": "x"}))


def test_without_shims_a_validator_does_not_pickle(project):
    script = "import jsonschema, pickle; pickle.dumps(jsonschema.Draft7Validator({}))"
    assert "Can't pickle local object" in project.python("-c", script, status=1).stderr


def test_the_schema_the_draft_and_each_extension_count_and_travel():
    def formats(*names):
        import jsonschema

        return validator(format_checker=jsonschema.FormatChecker(names or None))

    def with_registry(kind):
        from referencing import Registry
        from referencing.jsonschema import DRAFT7

        resources = [(f"urn:{name}", DRAFT7.create_resource({"type": kind})) for name in "abc"]
        return validator({"$ref": "urn:a"}, registry=Registry().with_resources(resources))

    def numbers(kind):
        from jsonschema import Draft7Validator

        return extended(type_checker=Draft7Validator.TYPE_CHECKER.redefine("number", lambda _, x: x.__class__ is kind))

    different = [
        lambda: validator({"type": "string"}),
        lambda: validator(True),
        lambda: validator(draft="4"),
        lambda: validator(draft="7"),
        formats,
        lambda: formats("email"),
        lambda: with_registry("string"),
        lambda: with_registry("object"),
        lambda: with_resolver("string"),
        lambda: with_resolver("object"),
        extended,
        lambda: extended("maximum"),
        lambda: numbers(float),
        lambda: numbers(int),
    ]
    check(validator, use=errors, different=different)


def test_a_copy_in_the_same_process_keeps_an_extended_class(active):
    made = extended()
    assert type(copy.copy(made)) is type(copy.deepcopy(made)) is type(made)


def test_a_method_that_was_put_on_an_extended_class_counts_and_travels(active):
    import cloudpickle

    made = extended()
    before = shims.fingerprint(made)
    type(made).is_valid = lambda self, instance: "patched"
    assert cloudpickle.loads(cloudpickle.dumps(made)).is_valid(1) == "patched"
    assert shims.fingerprint(made) != before


def test_an_error_travels(active):
    error = next(validator({"type": "string"}).iter_errors(1))
    assert copied(error).message == error.message


def test_a_keyword_that_is_added_to_a_draft_counts_and_travels(active, monkeypatch):
    from jsonschema import Draft7Validator

    from shims.libraries.jsonschema import _changed_rules

    made = validator({"properties": {"a": {"bound": 0}}}, "7")
    before, rules = shims.fingerprint(made), Draft7Validator.VALIDATORS
    assert errors(made) == [] and _changed_rules() == {}
    with monkeypatch.context() as patch:
        patch.setitem(rules, "bound", rules["maximum"])
        assert shims.fingerprint(made) != before
        assert list(_changed_rules().values()) == [rules["maximum"]]
        data = pickle.dumps(made)
    assert errors(pickle.loads(data)) == ["1.0 is greater than the maximum of 0"]
