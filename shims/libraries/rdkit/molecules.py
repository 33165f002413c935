"""A molecule's pickle drops the properties of it, its atoms, bonds and conformers, and rounds its coordinates."""

from __future__ import annotations

import re
import sys
from typing import Any

import rdkit

import shims
from shims import kit

# What writing a SMILES or taking a descriptor leaves on a molecule, and the list of which properties were computed.
_CACHES = re.compile(
    r"__computedProps$|_smiles(Atom|Bond)OutputOrder$|(Balaban|_)?(3D)?(Distance|Adjacency)Matrix"
    r"|_crippen(LogP|MR)|_tpsa(AtomContribs)?-[01]$|_labute(ASA|Atom)|_connectivity(HKDeltas|NVals)$"
)
_MOLECULE, _REACTION = "rdkit.Chem.rdchem:Mol", "rdkit.Chem.rdChemReactions:ChemicalReaction"


def _chem() -> Any:
    return sys.modules["rdkit.Chem.rdchem"]


def _everything() -> int:
    options = _chem().PropertyPickleOptions
    return int(options.AllProps) | int(getattr(options, "CoordsAsDouble", 0))


def _pickles_itself(obj: Any) -> bool:
    outside = [cls for cls in type(obj).__mro__ if not cls.__module__.startswith(("rdkit.", "Boost."))]
    return any({"__getstate__", "__getinitargs__"} & vars(cls).keys() for cls in outside[:-1])


@shims.recipe(_MOLECULE)
@shims.recipe(_REACTION)
def _reduce(obj: Any) -> Any:
    if _pickles_itself(obj):
        return NotImplemented
    binary = obj.ToBinary(_everything() | _chem().GetDefaultPickleProperties())  # the user may have set NoConformers
    if any(cls.__module__ == "rdkit.Chem.PropertyMol" for cls in type(obj).__mro__):  # its state holds a lesser copy
        return _property_molecule, (type(obj), binary, kit.attributes(obj))
    return kit.Direct(type(obj), (binary,), *([obj.__getstate__()] if kit.attributes(obj) else []))


def _property_molecule(cls: type, binary: bytes, attributes: dict[str, Any]) -> Any:
    molecule = kit.construct(cls, _chem().Mol, binary)
    vars(molecule).update(attributes)
    return molecule


def _own_fields(obj: Any) -> dict[str, Any]:
    return {"<state>": obj.__getstate__()} if _pickles_itself(obj) else kit.attributes(obj)


def _clear_caches(molecule: Any) -> None:
    users = set(molecule.GetPropNames(True, False))
    for name in filter(_CACHES.match, list(molecule.GetPropNames(True, True))):
        if name not in users:
            molecule.ClearProp(name)


# These are read from a copy, which can be changed, and which writes a recursive query the way its own copies do.
@shims.identity(_MOLECULE)
def _molecule(molecule: Any) -> dict[str, Any]:
    copy = _chem().Mol(molecule.ToBinary(_everything()))
    _clear_caches(copy)
    return {**_own_fields(molecule), "<molecule>": copy.ToBinary(_everything())}


shims.noise(
    _MOLECULE,
    "descriptors keep their results there",
    *("__BCUT2D", "_chargeDescriptors", "_crippenContribs", "_eStateIndices", "_eStateVSA", "_labuteContribs"),
    *("_peoeVSA", "_slogpVSA", "_smrVSA", "_vsaEState"),
    unless=(),
)


@shims.identity(_REACTION)
def _reaction(reaction: Any) -> dict[str, Any]:
    cls = sys.modules["rdkit.Chem.rdChemReactions"].ChemicalReaction
    copy = cls(reaction.ToBinary(_everything()))
    if not copy.IsInitialized():
        quiet = rdkit.rdBase.BlockLogs()
        copy.Initialize()  # as its first run does
        del quiet
    copy = cls(copy.ToBinary(_everything()))
    for template in (*copy.GetReactants(), *copy.GetProducts(), *copy.GetAgents()):
        _clear_caches(template)
    return {**_own_fields(reaction), "<reaction>": copy.ToBinary(_everything())}


@shims.identity("rdkit.Chem.rdfiltercatalog:FilterCatalog")
def _catalog(catalog: Any) -> dict[str, Any]:
    copy = sys.modules["rdkit.Chem.rdfiltercatalog"].FilterCatalog(catalog.Serialize())
    return {**_own_fields(catalog), "<catalog>": copy.Serialize()}
