import pickle
from pathlib import Path

import shims
from shims.testing import check

from ..handles import activated, assert_refused, copied
from . import needs

pytestmark = needs("rdkit")
active = activated("rdkit")
STORED = {
    "molecule": ("molecule()", "x.GetPropsAsDict()"),
    "property_molecule": ("property_molecule()", "x.GetAtomWithIdx(0).GetIntProp('kind')"),
    "function": ("chem().MolFromSmiles", "x('CCO').GetNumAtoms()"),
    "table": ("chem().GetPeriodicTable()", "x.GetAtomicNumber('C')"),
    "generator": ("generator(change=lambda options: setattr(options, 'radius', 1))", "use(x)"),
    "parameters": ("parameters(preferOrganic=True)", "x.preferOrganic"),
    "standardizer": ("standardizer('LargestFragmentChooser', True)", "use(x)"),
}

SMILES = "C[C@H](N)c1ccccc1CC(=O)CC(=O)[O-].[Na+].CN(=O)=O"


def molecule(label="a", atom=1, bond=0.1, pose="x", shift=0.0):
    from rdkit import Chem

    made, conformer = Chem.MolFromSmiles("C[C@H](N)O name"), Chem.Conformer(4)
    conformer.SetAtomPosition(1, (0.1 + shift, 0.2, 0.3))
    conformer.SetProp("pose", pose)
    made.AddConformer(conformer)
    made.SetProp("label", label)
    made.GetAtomWithIdx(0).SetIntProp("kind", atom)
    made.GetBondWithIdx(0).SetDoubleProp("weight", bond)
    return made


def property_molecule():
    from rdkit.Chem.PropertyMol import PropertyMol

    return PropertyMol(molecule())


def then(obj, change):
    change(obj)
    return obj


def chem():
    from rdkit.Chem import AllChem

    return AllChem


def reaction(name="amide", smarts="[C:1](=[O:2])[O-].[N;$(NC):3]>>[C:1](=[O:2])[N:3]"):
    return then(chem().ReactionFromSmarts(smarts), lambda made: made.SetProp("name", name))


def catalog(name):
    from rdkit.Chem import FilterCatalog

    return FilterCatalog.FilterCatalog(getattr(FilterCatalog.FilterCatalogParams.FilterCatalogs, name))


def generator(*args, change=None, **options):
    made = chem().GetMorganGenerator(*args, **options)
    return then(made, lambda made: change and change(made.GetOptions()))


def features(smarts):
    return generator(atomInvariantsGenerator=chem().GetMorganFeatureAtomInvGen([chem().MolFromSmarts(smarts)]))


def standardizer(name, *args):
    from rdkit.Chem.MolStandardize import rdMolStandardize

    return getattr(rdMolStandardize, name)(*args)


def parameters(**fields):
    return then(standardizer("CleanupParameters"), lambda made: [setattr(made, *field) for field in fields.items()])


def remover(smarts):
    Path("fragments.txt").write_text(f"salt\t{smarts}\n")
    return standardizer("FragmentRemover", "fragments.txt")


def use(obj):
    Chem, probe = chem(), chem().MolFromSmiles(SMILES)
    if isinstance(obj, Chem.Mol):
        Chem.GetDistanceMatrix(obj)
        parts = [obj, *obj.GetAtoms(), *obj.GetBonds(), *obj.GetConformers()]
        poses = [each.GetPositions().tolist() for each in obj.GetConformers()]
        known = (
            [sorted(part.GetPropsAsDict(True, False).items()) for part in parts],
            obj.GetAtomWithIdx(0).HasProp("_GasteigerCharge"),
        )
        return Chem.MolToSmiles(obj), probe.GetSubstructMatches(obj), known, poses, vars(obj)
    if isinstance(obj, Chem.ChemicalReaction):
        return obj.GetProp("name"), [Chem.MolToSmiles(each) for (each,) in obj.RunReactants((probe, probe))]
    if hasattr(obj, "GetMatches"):
        return obj.GetNumEntries(), obj.HasMatch(probe)
    if hasattr(obj, "GetFingerprint"):
        return list(obj.GetFingerprint(probe).GetOnBits())
    if isinstance(obj, Chem.SmilesParserParams):
        return Chem.MolFromSmiles("[H]O", obj).GetNumAtoms()
    if hasattr(obj, "Enumerate"):
        return list(obj.Enumerate(probe).smiles)
    methods = ("uncharge", "choose", "normalize", "remove", "reionize", "Disconnect")
    return Chem.MolToSmiles(next(getattr(obj, name) for name in methods if hasattr(obj, name))(probe))


def test_without_shims_properties_are_lost_and_a_generator_does_not_pickle(project):
    script = """
        import pickle
        from rdkit.Chem import AllChem
        assert not pickle.loads(pickle.dumps(AllChem.MolFromSmiles("CCO ethanol"))).HasProp("_Name")
        pickle.dumps(AllChem.GetMorganGenerator())
    """
    assert "Pickling of" in project.python(project.write("main.py", script), status=1).stderr


def test_all_that_sets_one_apart_counts_and_travels():
    changes = [{"label": "b"}, {"atom": 2}, {"bond": 0.2}, {"pose": "y"}, {"shift": 1e-12}]
    different = [
        *(lambda change=change: molecule(**change) for change in changes),
        *(property_molecule, reaction, generator),
        lambda: chem().RWMol(molecule()),
        lambda: then(molecule(), chem().ComputeGasteigerCharges),
        lambda: then(molecule(), lambda made: made.SetProp("DistanceMatrix note", "mine")),
        lambda: then(molecule(), lambda made: setattr(made, "tag", 1)),
        lambda: chem().MolFromSmarts("[$(C=O)]C"),
        lambda: chem().MolFromSmarts("[$(CN)]C"),
        lambda: reaction("other"),
        lambda: catalog("PAINS_A"),
        lambda: catalog("PAINS_B"),
        lambda: generator(2),
        lambda: generator(includeRedundantEnvironments=True),
        lambda: generator(change=lambda options: setattr(options, "fpSize", 64)),
        lambda: generator(countSimulation=True),
        lambda: generator(countSimulation=True, change=lambda options: options.SetCountBounds([1, 3])),
        lambda: generator(bondInvariantsGenerator=chem().GetMorganBondInvGen(False)),
        lambda: features("N"),
        lambda: features("O"),
        lambda: chem().GetRDKitFPGenerator(maxPath=3),
        lambda: chem().GetAtomPairGenerator(),
        lambda: chem().GetTopologicalTorsionGenerator(),
        lambda: chem().SmilesParserParams(),
        lambda: then(chem().SmilesParserParams(), lambda made: setattr(made, "removeHs", False)),
        *(lambda name=name: standardizer(name) for name in ("Uncharger", "Normalizer", "Reionizer", "FragmentRemover")),
        lambda: standardizer("MetalDisconnector"),
        lambda: standardizer("Uncharger", True, True),
        lambda: standardizer("LargestFragmentChooser", parameters(preferOrganic=True)),
        lambda: standardizer("NormalizerFromData", "amine\t[NH2:1]>>[NH3+:1]\n", parameters()),
        lambda: standardizer("TautomerEnumerator"),
        lambda: then(standardizer("TautomerEnumerator"), lambda made: made.SetMaxTautomers(2)),
        lambda: remover("[Na]"),
        lambda: remover("[K]"),
    ]
    check(molecule, use=use, different=different)


def test_descriptors_leave_the_key_alone(active):
    from rdkit.Chem import Descriptors

    used = molecule()
    for name in ("MolLogP", "TPSA", "LabuteASA", "BalabanJ", "Chi2v", "Chi2n", "BertzCT"):
        getattr(Descriptors, name)(used)
    assert used.HasProp("_crippenLogP") and shims.fingerprint(used) == shims.fingerprint(molecule())


def test_the_pickle_of_a_molecule_needs_no_shims(active):
    assert b"shims" not in pickle.dumps([molecule(), reaction()])


def test_functions_and_methods_go_by_name(active):
    Chem = chem()
    functions = [Chem.MolFromSmiles, Chem.MolFromMolFile, Chem.CalcTPSA, Chem.Mol.GetProp, Chem.Atom.GetProp]
    assert copied(functions) == functions and len(set(map(shims.fingerprint, functions))) == len(functions)


def test_bound_methods_travel_in_a_closure(active):
    import dill

    def function(radius):
        encode, uncharge = generator(radius).GetFingerprint, standardizer("Uncharger").uncharge
        return lambda probe: encode(uncharge(probe)).ToBitString()

    assert dill.loads(dill.dumps(function(1)))(molecule()) == function(1)(molecule())
    assert shims.fingerprint(function(1)) == shims.fingerprint(function(1)) != shims.fingerprint(function(2))


def test_parameters_count_as_they_were_when_given(active):
    given = parameters(maxTautomers=2)
    enumerator = standardizer("TautomerEnumerator", given)
    given.maxTautomers = 9
    assert copied(enumerator).GetMaxTautomers() == 2


def test_rules_that_cannot_be_read_are_refused(active):
    updated = parameters()
    standardizer("UpdateParamsFromJSON", updated, '{"fragmentData": [{"name": "salt", "smarts": "[K]"}]}')
    for each in (updated, standardizer("LargestFragmentChooser", updated), parameters(fragmentFile="fragments.txt")):
        assert_refused(each, "rules from JSON or a file")


def test_a_step_follows_a_file_that_native_code_reads(project):
    script = """
        import shims.auto
        import datasets
        from rdkit.Chem import MolFromMolFile, MolFromSmiles, MolToMolFile, SDMolSupplier

        datasets.Dataset.from_dict({"stem": ["a"]}).save_to_disk("rows")
        found = []
        for smiles in ("C", "CC"):
            MolToMolFile(MolFromSmiles(smiles), "a.sdf")
            for read in (MolFromMolFile, lambda path: next(SDMolSupplier(path))):
                rows = datasets.load_from_disk("rows").map(lambda row: {"n": read(row["stem"] + ".sdf").GetNumAtoms()})
                found += rows["n"]
        print(found)
    """
    assert project.run(script) == [1, 1, 2, 2]


def test_descriptors_that_keep_their_results_leave_the_key(active):
    from rdkit.Chem import Descriptors

    made = molecule()
    before = shims.fingerprint(made)
    assert Descriptors.VSA_EState1(made) == Descriptors.VSA_EState1(molecule()) and vars(made)
    assert shims.fingerprint(made) == before


def test_embedding_parameters_and_feature_factories_count_and_travel(active):
    def embedding(seed):
        return then(chem().ETKDGv3(), lambda made: setattr(made, "randomSeed", seed))

    def positions(parameters):
        made = chem().AddHs(chem().MolFromSmiles("CCO"))
        chem().EmbedMolecule(made, parameters)
        return made.GetConformer().GetPositions().tolist()

    def factory(atom):
        Path("a.fdef").write_text(f"DefineFeature One [{atom}]\nFamily Any\nWeights 1.0\nEndFeature\n")
        return chem().BuildFeatureFactory("a.fdef")

    used = embedding(1)
    assert shims.fingerprint(used) == shims.fingerprint(copied(used)) != shims.fingerprint(embedding(2))
    assert positions(copied(used)) == positions(used) != positions(embedding(2))
    used.SetCPCI({(0, 1): 0.5})
    assert_refused(used, "can't be read back")

    key = shims.fingerprint(factory("N"))
    assert len(copied(factory("C")).GetFeaturesForMol(molecule())) == 2
    assert shims.fingerprint(factory("C")) != key
