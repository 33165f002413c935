"""Fingerprint generators, standardizers and their parameters can't be pickled, and forget how they were made."""

from __future__ import annotations

import copy
import functools
import importlib
import json
import sys
from typing import Any, Callable

import shims
from shims import kit

_EMBEDDING = "rdkit.Chem.rdDistGeom"
_FEATURES = "rdkit.Chem.rdMolChemicalFeatures"
_GENERATORS = "rdkit.Chem.rdFingerprintGenerator"
_STANDARDIZERS = "rdkit.Chem.MolStandardize.rdMolStandardize"
_PARAMETERS = {
    "rdkit.Chem.rdmolfiles": ("SmilesParserParams", "SmilesWriteParams"),
    "rdkit.Chem.rdmolops": ("RemoveHsParameters",),
    _STANDARDIZERS: ("MetalDisconnectorOptions",),
}

_updated: kit.Records[bool] = kit.Records()  # CleanupParameters that were given JSON, which may hold unreadable rules


def _once_imported(name: str) -> Callable[[Callable[[Any], None]], None]:
    return lambda declare: kit.when_imported(name, lambda: declare(sys.modules[name]))


def _fields(obj: Any) -> dict[str, Any]:
    members = {name: getattr(type(obj), name) for name in dir(type(obj))}
    return {name: getattr(obj, name) for name, each in members.items() if isinstance(each, property) and each.fset}


def _reduce_parameters(parameters: Any) -> Any:
    return _parameters, (type(parameters), _fields(parameters)), kit.state(parameters)


def _parameters(cls: Any, fields: dict[str, Any]) -> Any:
    parameters = kit.construct(cls, next(base for base in cls.__mro__ if base.__module__.startswith("rdkit.")))
    for name, value in fields.items():
        setattr(parameters, name, value)
    return parameters


def _declare_parameters(name: str) -> None:
    for cls in filter(None, (getattr(sys.modules[name], each, None) for each in _PARAMETERS[name])):
        shims.recipe(cls)(_reduce_parameters)


for _name in _PARAMETERS:
    kit.when_imported(_name, functools.partial(_declare_parameters, _name))


@shims.recipe("rdkit.Chem.rdchem:PeriodicTable")
def _reduce_table(table: Any) -> Any:
    return _periodic_table, ()


def _periodic_table() -> Any:
    return importlib.import_module("rdkit.Chem").GetPeriodicTable()


def _copy_arguments(_: Any, arguments: dict[str, Any]) -> None:
    """The library has taken their values, and the caller may go on to change them."""

    def copied(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(copied, value))
        return copy.copy(value) if type(value).__module__.startswith("rdkit.") else value

    arguments.update({name: copied(value) for name, value in arguments.items()})


def _generator(factory: str, arguments: dict[str, Any], options: dict[str, Any], count_bounds: Any) -> Any:
    """An argument that was given by position is under its number."""
    keywords = {name: value for name, value in arguments.items() if not name.isdigit()}
    positional = [arguments[str(number)] for number in range(len(arguments) - len(keywords))]
    generator = getattr(importlib.import_module(_GENERATORS), factory)(*positional, **keywords)
    for name, value in options.items():
        setattr(generator.GetOptions(), name, value)
    if count_bounds:
        generator.GetOptions().SetCountBounds(count_bounds)
    return generator


@_once_imported(_GENERATORS)
def _declare_generators(module: Any) -> None:
    atoms = [f"Get{kind}AtomInvGen" for kind in ("AtomPair", "Morgan", "MorganFeature", "RDKit")]
    for cls, names in (("AtomInvariantsGenerator", atoms), ("BondInvariantsGenerator", ["GetMorganBondInvGen"])):
        if hasattr(module, cls):
            invariants = shims.recorded(getattr(module, cls), stand_in=False)
            invariants.starts(*(f"{_GENERATORS}:{name}" for name in names), after=_copy_arguments)
    found = getattr(module, "FingerprintGenerator64", None) or getattr(module, "FingeprintGenerator64", None)
    if found is None:  # the second is how older versions spell it
        return
    generators = shims.recorded(found, stand_in=False)
    factories = [f"Get{kind}Generator" for kind in ("AtomPair", "Morgan", "RDKitFP", "TopologicalTorsion")]
    generators.starts(*(f"{_GENERATORS}:{name}" for name in (*factories, "FingerprintGeneratorFromJSON")))
    for kind in ("", "Count", "Sparse", "SparseCount"):
        generators.reads(*(f"Get{kind}Fingerprint{form}" for form in ("", "s", "AsNumPy")))
    generators.reads("GetInfoString", "GetOptions", "ToJSON")
    # The JSON leaves out some options and all patterns, but is the only way to read the bounds.
    has_json = hasattr(generators.cls, "ToJSON")
    if not has_json:
        generators.refuses("its options may have changed. Pass them when you create it.", "GetOptions")

    @shims.recipe(generators.cls)
    def reduce(generator: Any) -> Any:
        factory, arguments = generators.calls(generator)[0]
        options = _fields(generator.GetOptions()) if has_json else {}
        bounds = json.loads(generator.ToJSON())["fingerprintArguments"].get("countBounds", ()) if has_json else ()
        return _generator, (factory.partition(":")[2], arguments, options, [*map(int, bounds)]), kit.state(generator)

    shims.identity(generators.cls)(lambda generator: reduce(generator)[1:])


@_once_imported(_EMBEDDING)
def _declare_embedding(module: Any) -> None:
    names = ("DG", "KDG", "ETDG", "ETDGv2", "ETKDG", "ETKDGv2", "ETKDGv3", "ETKDGv4", "srETKDGv3")
    parameters = shims.recorded(module.EmbedParameters, stand_in=False)
    parameters.starts("__init__", *(f"{_EMBEDDING}:{name}" for name in names))
    parameters.fields(*_fields(module.ETKDG()))
    parameters.reads("GetFailureCounts")
    parameters.refuses(
        "it was given a table that can't be read back. Create it inside the function.",
        *("SetAdditionalChiralSets", "SetBoundsMat", "SetCoordMap", "SetCPCI"),
    )


@_once_imported(_FEATURES)
def _declare_features(module: Any) -> None:
    factories = shims.recorded(module.MolChemicalFeatureFactory, stand_in=False)
    factories.starts(f"{_FEATURES}:BuildFeatureFactory(fileName)", files="fileName")
    factories.starts(f"{_FEATURES}:BuildFeatureFactoryFromString")
    factories.reads("GetFeatureDefs", "GetFeatureFamilies", "GetNumFeatureDefs")
    factories.reads("GetFeaturesForMol", "GetMolFeature", "GetNumMolFeatures")


@_once_imported(_STANDARDIZERS)
def _declare_standardizers(module: Any) -> None:
    def declare(name: str, method: str, *factories: str, start: str = "__init__", files: Any = ()) -> Any:
        tools = shims.recorded(getattr(module, name), stand_in=False)
        tools.starts(start, *(f"{_STANDARDIZERS}:{each}" for each in factories), files=files, after=_copy_arguments)
        tools.reads(method, f"{method}InPlace")
        return tools

    declare("Uncharger", "uncharge")
    declare("LargestFragmentChooser", "choose")
    for name, method, path, *factories in (
        ("Normalizer", "normalize", "normalizeFilename", "NormalizerFromData", "NormalizerFromParams"),
        ("FragmentRemover", "remove", "fragmentFilename", "FragmentRemoverFromData"),
        ("Reionizer", "reionize", "acidbaseFile", "ReionizerFromData"),
    ):
        declare(name, method, *factories, start=f"__init__({path})", files=path)
    declare("MetalDisconnector", "Disconnect").sets("SetMetalNon", "SetMetalNof", after=_copy_arguments)

    enumerators = declare("TautomerEnumerator", "Canonicalize", "GetV1TautomerEnumerator")
    options = ("MaxTautomers", "MaxTransforms", "RemoveSp3Stereo", "RemoveBondStereo", "ReassignStereo")
    enumerators.sets(*(f"Set{name}" for name in options), atomic=True)
    enumerators.reads("Enumerate", "PickCanonical", "GetCallback", *(f"Get{name}" for name in options))
    enumerators.refuses("it has a callback, which can't be copied. Set that inside the function.", "SetCallback")

    cleanup = shims.recorded(module.CleanupParameters, stand_in=False)
    cleanup.fields(*_fields(module.CleanupParameters()))
    cleanup.starts(
        f"{_STANDARDIZERS}:UpdateParamsFromJSON(params, json)",
        prepare=lambda _, given: _updated.set(given["params"], True),
    )

    @shims.recipe(cleanup.cls)
    def reduce(parameters: Any) -> Any:
        cleanup.calls(parameters)  # one from before activation may have been given JSON
        if _updated.get(parameters) or any(path for name, path in _fields(parameters).items() if name.endswith("File")):
            raise shims.ShimsError(
                "it has rules from JSON or a file, which can't be followed. Create it in the function."
            )
        return _reduce_parameters(parameters)

    shims.identity(cleanup.cls)(lambda parameters: reduce(parameters)[1:])
