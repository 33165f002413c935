"""RDKit: a molecule's pickle loses its properties, and most tools have none. Its readers open files in native code."""

from __future__ import annotations

import importlib
from typing import Any

import shims

from . import functions, molecules, tools  # noqa: F401  # they declare


def _opens(module: str, parameter: str, *names: str) -> None:
    for name in names:
        is_class = name.endswith("Supplier")
        shims.opens(f"rdkit.Chem.{module}:{name}{'.__init__' * is_class}", parameter, position=int(is_class))


_opens("rdmolfiles", "molFileName", "MolFromMolFile", "MolFromMrvFile")
_opens("rdmolfiles", "mol2FileName", "MolFromMol2File")
_opens("rdmolfiles", "pdbFileName", "MolFromPDBFile")
_opens("rdmolfiles", "xyzFileName", "MolFromXYZFile")
_opens("rdmolfiles", "fileName", "MolFromTPLFile", "SDMolSupplier", "TDTMolSupplier")
_opens("rdmolfiles", "fileName", "MultithreadedSDMolSupplier", "MultithreadedSmilesMolSupplier")
_opens("rdmolfiles", "filename", "MolFromPNGFile", "MolsFromPNGFile", "MetadataFromPNGFile")
_opens("rdmolfiles", "filename", "MolFromSCSRFile", "MolsFromCDXMLFile", "ForwardSDMolSupplier", "MaeMolSupplier")
_opens("rdmolfiles", "data", "SmilesMolSupplier")
_opens("rdChemReactions", "filename", "ReactionFromRxnFile", "ReactionFromMrvFile", "ReactionsFromCDXMLFile")
_opens("rdChemReactions", "fname", "ReactionFromPNGFile")
_opens("rdMolChemicalFeatures", "fileName", "BuildFeatureFactory")


def sample() -> Any:
    molecule = importlib.import_module("rdkit.Chem").MolFromSmiles("CCO ethanol")
    molecule.SetIntProp("carbons", 2)
    return molecule
