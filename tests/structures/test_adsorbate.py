import numpy as np
import pytest
from ase import Atom, Atoms
from ase.build import bulk, fcc111, graphene, molecule, mx2, surface
from ase.cluster import Icosahedron
from ase.constraints import FixAtoms
from ase.db import connect
from ase.io import read
from hypothesis import given
from hypothesis import strategies as st

from hessflow.errors import AdsorbateError
from hessflow.structures.adsorbate import find_adsorbate
from hessflow.structures.indices import format_indices, parse_indices
from tests.systems import gold_on_aluminium, methoxy_on_platinum, on_platinum, scrambled

UPRIGHT_CO = Atoms("CO", [(0, 0, 0), (0, 0, 1.14)])
HYDROXYL = Atoms("OH", [(0, 0, 0), (0, 0.3, 0.93)])


def above(slab, symbol, adsorbate, height, nth=0):
    """``adsorbate`` over one of the highest atoms of an element."""
    hosts = slab.positions[slab.symbols == symbol]
    site = hosts[hosts[:, 2] > hosts[:, 2].max() - 0.1][nth]
    adsorbate = Atoms(adsorbate)
    adsorbate.translate(site + np.array([0, 0, height]))
    return slab + adsorbate


def magnesia():
    return surface(bulk("MgO", "rocksalt", a=4.21, cubic=True), (0, 0, 1), 2, vacuum=8) * (2, 2, 1)


def molybdenite():
    return mx2(size=(3, 3, 1), vacuum=8)


def platinum(layers=3):
    return fcc111("Pt", (3, 3, layers), vacuum=8)


def iron_oxide_on_platinum():
    atoms = platinum(4)
    atoms.symbols[27:] = "Fe"
    return atoms + Atoms("O9", atoms.positions[27:] + np.array([1.39, 0.8, 0.9]))


def janus():
    atoms = molybdenite()
    atoms.symbols[atoms.positions[:, 2] < atoms.positions[0, 2] - 1] = "Te"
    return atoms


def test_oc20_structures_however_they_are_written(data):
    for seed, atoms in enumerate(read(data / "oc20-relaxed.traj", ":")):
        # OC20's adsorbates are made of these elements, and none of these slabs has any.
        truth = np.isin(atoms.numbers, [1, 6, 7, 8])
        assert find_adsorbate(atoms) == (np.flatnonzero(truth).tolist(), "geometry", False, ())
        moved, order = scrambled(atoms, seed)
        assert find_adsorbate(moved).indices == np.flatnonzero(truth[order]).tolist()


@pytest.mark.parametrize(
    ("file", "key"), [("ru0001-hessians.db", "indices"), ("alloy-reactions.db", "indices_ads")]
)
def test_databases_that_record_their_adsorbates(data, file, key):
    rows = list(connect(data / file).select())
    assert len(rows) >= 75
    for row in rows:
        found = find_adsorbate(row.toatoms())
        assert (found.indices, found.is_gas) == (sorted(row.data[key]), row.get("kind") == "gas")


def test_oc20_tags_are_followed(data):
    atoms = read(data / "neb-H2-on-CuGe.traj", 5)
    assert find_adsorbate(atoms) == (np.flatnonzero(atoms.numbers == 1).tolist(), "tags", False, ())


def test_oc20_tags_settle_what_geometry_cannot():
    atoms = above(magnesia(), "Mg", "O", 2.0)
    atoms.set_tags(atoms.positions[:, 2] > atoms.positions[:-1, 2].max() - 1)
    atoms[-1].tag = 2
    assert find_adsorbate(atoms) == ([64], "tags", False, ())


@pytest.mark.parametrize("layers", [1, 2, 3, 4])
@pytest.mark.parametrize("adsorbate", ["O", "Au", UPRIGHT_CO])
def test_ases_layer_tags_are_not_mistaken_for_oc20s(layers, adsorbate):
    atoms = on_platinum(adsorbate, 2.0, size=(3, 3, layers))
    assert find_adsorbate(atoms) == (list(range(9 * layers, len(atoms))), "geometry", False, ())


def test_tags_that_number_the_pieces_of_an_adsorbate_are_ignored():
    atoms = above(above(platinum(), "Pt", UPRIGHT_CO, 1.9), "Pt", "H", 1.6, nth=4)
    for tags in ([1, 2, 0], [1, 1, 2]):
        atoms.set_tags([0] * 27 + tags)
        assert find_adsorbate(atoms).indices == [27, 28, 29]


@pytest.mark.parametrize(
    ("atoms", "count"),
    [
        (gold_on_aluminium("hollow"), 1),
        (above(platinum(), "Pt", "S", 2.2), 1),
        (above(magnesia(), "Mg", UPRIGHT_CO, 2.4), 2),
        (above(magnesia(), "O", "Au", 2.3), 1),
        (above(molybdenite(), "S", "H", 1.35), 1),
        (above(molybdenite(), "S", Atoms("SH", [(0, 0, 0), (0, 0, 1.35)]), 2.1), 2),
        (above(magnesia(), "Mg", "O", 2.0), 1),
        (above(magnesia(), "Mg", HYDROXYL, 1.9), 2),
        (above(magnesia(), "O", "H", 0.98), 1),
        (above(molybdenite()[:-1], "S", "H", 1.35), 1),
        (above(graphene(size=(3, 3, 1), vacuum=8), "C", HYDROXYL, 1.5), 2),
        (above(iron_oxide_on_platinum(), "O", "H", 0.98), 1),
        (above(janus(), "S", "H", 1.35), 1),
    ],
    ids=lambda value: str(getattr(value, "symbols", "")),
)
def test_harder_cases_that_have_one_answer(atoms, count):
    assert find_adsorbate(atoms).indices == list(range(len(atoms) - count, len(atoms)))


def carbon_under_the_surface():
    atoms = on_platinum(UPRIGHT_CO, 1.4, size=(3, 3, 4))
    atoms.set_constraint()
    return atoms + Atom("C", atoms.positions[36] - np.array([0, 0, 2.5]))


def fixed_oxygen():
    atoms = on_platinum()
    atoms.set_constraint(FixAtoms(range(13)))
    return atoms


@pytest.mark.parametrize(
    "atoms",
    [
        above(above(magnesia(), "Mg", "O", 2.0, nth=5), "Mg", UPRIGHT_CO, 2.4),
        above(platinum(), "Pt", "Pt", 2.4),
        above(platinum(), "Pt", Atoms("SiH", [(0, 0, 0), (0, 0, 1.5)]), 2.3),
        on_platinum() + Atom("H", (0, 0, 6.5)),
        fixed_oxygen(),
        iron_oxide_on_platinum(),
        carbon_under_the_surface(),
        platinum(),
        bulk("Pd", cubic=True) + Atom("H", (1.95, 0, 0)),
        Icosahedron("Pt", 2),
    ],
    ids=lambda atoms: str(atoms.symbols)[-16:],
)
def test_ambiguous_cases_are_refused_with_the_option(atoms):
    with pytest.raises(AdsorbateError, match="adsorbate="):
        find_adsorbate(atoms)


@given(st.integers(0, 10**6))
def test_the_answer_does_not_depend_on_how_the_slab_is_written(seed):
    atoms, order = scrambled(methoxy_on_platinum(), seed)
    assert find_adsorbate(atoms).indices == np.flatnonzero(order >= 12).tolist()


@pytest.mark.parametrize("name", ["H", "O2", "C6H6", "NaCl", "Si2H6"])
def test_a_molecule_is_a_gas_in_or_out_of_a_box(name):
    boxed = molecule(name, cell=[14, 15, 16], pbc=True)
    boxed.wrap()
    for atoms in (molecule(name), boxed):
        assert find_adsorbate(atoms) == (list(range(len(atoms))), "geometry", True, ())


def test_a_coadsorbate_added_to_a_tagged_structure_is_not_left_out():
    atoms = above(platinum(), "Pt", UPRIGHT_CO, 1.9)
    atoms.set_tags([0] * 18 + [1] * 9 + [2, 2])
    assert find_adsorbate(atoms).evidence == "tags"
    assert find_adsorbate(above(atoms, "Pt", "H", 1.6, nth=4)).indices == [27, 28, 29]


def test_a_gas_is_one_whole_molecule():
    with pytest.raises(AdsorbateError, match="all its atoms vibrate"):
        find_adsorbate(molecule("H2O"), "1-2")
    with pytest.raises(AdsorbateError, match="2 separate molecules"):
        find_adsorbate(UPRIGHT_CO + Atoms("H2", [(6, 0, 0), (6, 0, 0.74)]))


def test_the_users_choice_comes_first():
    assert find_adsorbate(methoxy_on_platinum(), "11-12") == ([11, 12], "user", False, ())
    assert not find_adsorbate(methoxy_on_platinum(), "all").is_gas


@pytest.mark.parametrize(
    "text",
    ["36-38,40", "40 36 37 38", "[36, 37, 38, 40]", "36 - 38; -1", "36-38,40-", "36–38, 37, 40,"],
)
def test_indices_as_people_type_them(text):
    assert parse_indices(text, 41) == [36, 37, 38, 40]


@pytest.mark.parametrize("text", ["", "41", "38-36", "36:40", "O", "1.5", "0-99999999999"])
def test_wrong_indices_are_refused(text):
    with pytest.raises(AdsorbateError):
        parse_indices(text, 41)


@given(st.sets(st.integers(0, 30), min_size=1))
def test_printed_indices_can_be_typed_back(indices):
    assert parse_indices(format_indices(sorted(indices)), 31) == sorted(indices)
