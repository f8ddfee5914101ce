from itertools import combinations

import networkx
import numpy as np
import pytest
from ase.build import molecule
from ase.cluster import Icosahedron
from ase.collections import g2
from ase.neighborlist import natural_cutoffs, neighbor_list
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem

from hessflow import HessflowError
from hessflow.flows.references import gas_molecule
from hessflow.schemas.calibration import Calibration
from hessflow.structures.skeleton import write_smiles
from hessflow.structures.species import (
    CUSTOMARY,
    IDIOMS,
    formula_named,
    name_of_bonds,
    renamed,
    skeleton_named,
    species_named,
    species_of,
)
from tests.structures.spellings import AMBIGUOUS, MEANT, SUM_FORMULAS

ORGANIC = [name for name in g2.names if set(g2[name].symbols) <= set("CHON")]


def rows(text):
    return [line.split() for line in text.strip().splitlines()]


def rdkit_key(symbols, bonds):
    """RDKit's canonical text for a graph, with no bond orders or charges."""
    plain = Chem.RWMol()
    for symbol in symbols:
        atom = Chem.Atom(symbol)
        atom.SetNoImplicit(True)
        plain.AddAtom(atom)
    for first, second in bonds:
        plain.AddBond(first, second, Chem.BondType.SINGLE)
    plain.UpdatePropertyCache(strict=False)
    return Chem.MolToSmiles(plain)


def key_of_smiles(smiles):
    read = Chem.AddHs(Chem.MolFromSmiles(smiles))
    bonds = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in read.GetBonds()]
    return rdkit_key([atom.GetSymbol() for atom in read.GetAtoms()], bonds)


def key_of_name(name):
    groups, bonds = skeleton_named(species_named(name))
    hosts = [atom for atom, group in enumerate(groups) for _ in range(group.hydrogens)]
    to_hydrogens = [(atom, hydrogen) for hydrogen, atom in enumerate(hosts, len(groups))]
    return rdkit_key(
        [group.symbol for group in groups] + ["H"] * len(hosts), [*bonds, *to_hydrogens]
    )


def test_spellings_mean_what_they_do_to_a_chemist():
    labelled = {
        each: smiles for smiles, *texts in rows(MEANT) for each in (*texts, f"{{{smiles}}}")
    }
    misread = [text for text in labelled if key_of_name(text) != key_of_smiles(labelled[text])]
    assert misread == []


@pytest.mark.parametrize("row", rows(AMBIGUOUS), ids=lambda row: row[0])
def test_an_ambiguous_spelling_is_refused_with_its_meanings(row):
    text, *meanings = row
    with pytest.raises(HessflowError, match="write the one that you mean") as error:
        species_named(text)
    offered = [word.strip(",;") for word in str(error.value).split() if word.startswith("{")]
    assert set(map(key_of_name, offered)) == set(map(key_of_smiles, meanings))


def test_a_sum_formula_of_several_isomers_names_none():
    assert set(map(species_named, SUM_FORMULAS.split())) == {None}
    assert formula_named("*OC2H4 + {C[N+](=O)[O-]}") == "C3H7NO3"


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("H3CO*", "CH3O"),
        ("{*OC}", "CH3O"),
        ("{CO}", "CH3OH"),
        ("{[C-]#[O+]}", "CO"),
        ("O+OC", "CO+O"),
        ("{[O].[C]=O}", "CO+O"),
        ("C2H5OH", "CH3CH2OH"),
        ("HCOOCH3", "CH3OCHO"),
        ("{ClC(Cl)(Cl)Cl}", "CCl4"),
        ("{FB(F)F}", "BF3"),
        ("{O1CC1}", "{C1CO1}"),
        ("{c1ccccc1}", "C6H6"),
        ("C6H6#f3ae05", "C6H6"),
    ],
)
def test_standard_names(text, name):
    assert species_named(text) == name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CC=O", "SMILES in braces"),
        ("CO)(", "not a chemical formula"),
        ("CH0", "not a chemical formula"),
        ("C4H9OH", "does not tell how"),
        ("(CH2)2O", "does not tell how"),
        ("CH3CH3CH3", "does not tell how"),
        ("C2H4O+H", "sum formula"),
        ("{C1CC}", "not valid SMILES"),
        ("{CC O}", "not valid SMILES"),
        ("{[OH-]}", "neutral"),
        ("{[2H]O}", "isotopes"),
        ("{C/C=C/C}", "stereoisomers"),
        ("{*}", "no atoms"),
        ("(" * 30 + "CH2" + ")9" * 30, "million atoms"),
        ("{" + "C" * 5000 + "}", "2000 characters"),
        ("CH3" + "CHO" * 14 + "CH3", "does not tell how"),
    ],
    ids=lambda text: text[:20],
)
def test_what_names_no_molecule_is_refused(text, message):
    with pytest.raises(HessflowError, match=message):
        species_named(text)


def random_graph(random):
    """Of up to eight atoms other than H, often with rings, within their valences."""
    symbols = list(random.choice(list("CCCOON"), random.integers(1, 9)))
    room = [{"C": 4, "N": 3, "O": 2}[each] for each in symbols]
    pairs = [(int(random.integers(max(0, n - 3), n)), n) for n in range(1, len(symbols))]
    pairs += [sorted(random.integers(len(symbols), size=2).tolist()) for _ in range(2)]
    bonds = set()
    for first, second in pairs[: len(symbols) - 1 + random.choice([0, 0, 1, 2])]:
        if first != second and room[first] and room[second] and (first, second) not in bonds:
            bonds.add((first, second))
            room[first], room[second] = room[first] - 1, room[second] - 1
    for atom, free in enumerate(room):
        for _ in range(random.integers(free + 1)):
            bonds.add((atom, len(symbols)))
            symbols.append("H")
    return list(map(str, symbols)), bonds


def test_each_graph_has_a_name_of_its_own_that_reads_back():
    random, keys = np.random.default_rng(0), {}
    for _ in range(600):
        symbols, bonds = random_graph(random)
        name, key = name_of_bonds(tuple(symbols), frozenset(bonds)), rdkit_key(symbols, bonds)
        assert keys.setdefault(name, key) == key
        assert species_named(name) == name
        assert sorted(map(key_of_name, name.split("+"))) == sorted(key.split("."))
        order = random.permutation(len(symbols)).tolist()
        moved = frozenset((order.index(first), order.index(second)) for first, second in bonds)
        assert name_of_bonds(tuple(symbols[atom] for atom in order), moved) == name


def test_rings_that_look_alike_from_each_atom_are_told_apart():
    decalin, bicyclopentyl = "C1CCC2CCCCC2C1", "C1CCC(C1)C1CCCC1"
    cubane, cuneane = "C12C3C4C1C5C2C3C45", "C12C3C1C4C5C2C3C45"
    for smiles in (decalin, bicyclopentyl, cubane, cuneane):
        written = write_smiles(skeleton_named(species_named(f"{{{smiles}}}")))
        assert Chem.CanonSmiles(written) == Chem.CanonSmiles(smiles)


def test_a_collapsed_molecule_has_a_name_that_reads_back():
    name = name_of_bonds(("C",) * 9, frozenset(combinations(range(9), 2)))
    assert (species_named(name), formula_named(name)) == (name, "C9")


def test_a_cluster_of_metal_has_a_name_that_reads_back():
    name = species_of(Icosahedron("Pt", 2))
    assert (species_named(name), formula_named(name), species_named("Pt13")) == (name, "Pt13", None)


@pytest.mark.parametrize(
    ("former", "smiles"),
    [
        ("CH3CH2O", "CC[O]"),
        ("CH2OCO", "[O]C[C]=O"),
        ("CH3COOCH3", "CC([O])([O])C"),
        ("CH3N(CH3)NH2", "CN(C)N"),
        ("NOOOH", "O[N+]([O-])=O"),
        ("HCOO", "[O]C=O"),
    ],
)
def test_former_names_keep_their_molecule(former, smiles):
    assert key_of_name(renamed(former)) == key_of_smiles(smiles)


def test_a_stored_calibration_is_renamed_once():
    residuals = [(group, [1.0]) for group in ("CH3COOCH3", "CH2OCO+H", "C6H6#f3ae05", "CHO2‡")]
    unseen = {"sizes": [], "is_saddle": [], "predicted": [], "reference": []}
    stored = dict.fromkeys(("id", "method", "model", "reference", "form"), "")
    stored |= {"scores_ev": {}, "training_ids": [], "unseen": unseen, "seen": None}
    stored["adjustment"] = {"residuals": residuals}

    def groups(fields):
        return [group for group, _ in Calibration.model_validate(fields).adjustment.residuals]

    assert groups(stored) == ["CH3C(O)2CH3", "COCH2O+H", "C6H6", "CHO2‡"]
    assert groups(stored | {"naming_version": 2}) == [group for group, _ in residuals]


@pytest.mark.parametrize(
    ("name", "smiles"),
    [
        ("C2H5CHO", "CCC=O"),
        ("CH3COCH3", "CC(C)=O"),
        ("C2H5OH", "CCO"),
        ("CH2OCH3", "[CH2]OC"),
        ("HNO3", "O[N+]([O-])=O"),
        ("{Cc1ccccc1}", "Cc1ccccc1"),
    ],
)
def test_the_gas_that_is_calculated_is_the_one_named(name, smiles):
    atoms = gas_molecule(name)
    assert rdkit_key(atoms.symbols, [map(int, b) for b in graph(atoms).edges]) == key_of_smiles(
        smiles
    )


def test_no_gas_is_chosen_among_isomers():
    with pytest.raises(HessflowError, match=r"C3H6O is a sum formula.*CH3COCH3.*CH3CH2CHO"):
        gas_molecule("C3H6O")


def graph(atoms):
    bonds = networkx.Graph(
        zip(*neighbor_list("ij", atoms, natural_cutoffs(atoms, 1.2)), strict=True)
    )
    bonds.add_nodes_from((n, {"symbol": symbol}) for n, symbol in enumerate(atoms.symbols))
    return bonds


def test_two_molecules_share_a_name_only_if_they_are_isomorphic():
    for first in ORGANIC:
        for second in (n for n in ORGANIC if g2[n].symbols.formula == g2[first].symbols.formula):
            alike = networkx.is_isomorphic(graph(g2[first]), graph(g2[second]), dict.__eq__)
            assert alike == (species_of(g2[first]) == species_of(g2[second])), (first, second)


@given(st.sampled_from(ORGANIC), st.integers(0, 10**6))
def test_a_name_survives_reordering_wrapping_and_being_typed(name, seed):
    atoms = molecule(name, cell=[9, 9, 9], pbc=True)
    expected = species_of(atoms)
    atoms = atoms[np.random.default_rng(seed).permutation(len(atoms))]
    atoms.wrap()
    assert species_of(atoms) == species_named(expected) == expected
    assert formula_named(expected) == atoms.get_chemical_formula()


def test_idioms_have_the_atoms_of_their_meanings():
    for text, meanings in IDIOMS.items():
        found = {skeleton_named(species_named(each)).formula for each in meanings.split()}
        assert found == {formula_named(text)}


def test_customary_names_read_back():
    assert list(map(species_named, CUSTOMARY.split())) == CUSTOMARY.split()
