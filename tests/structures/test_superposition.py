import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.io import read
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from hessflow.errors import AdsorbateError
from hessflow.structures.adsorbate import adsorbate_on
from hessflow.structures.indices import is_fixed
from tests.catalysts import (
    ADSORBATES,
    SURFACES,
    highest,
    particle,
    put,
    rocksalt,
    sheet,
    wet_copper,
)
from tests.systems import scrambled


@settings(max_examples=40)
@given(st.sampled_from(list(SURFACES)), st.sampled_from(list(ADSORBATES)), st.integers(0, 10**6))
def test_the_adsorbate_is_what_the_slab_lacks(kind, name, seed):
    slab, site = SURFACES[kind]()
    atoms = put(slab, name, site)
    atoms.rattle(0.1, seed=seed)
    if not atoms.pbc.any():
        atoms.center(vacuum=8)
    atoms, order = scrambled(atoms, seed)
    found, clean = adsorbate_on(slab, atoms)
    assert found == (np.flatnonzero(order >= len(slab)).tolist(), "slab", False, ())
    assert np.array_equal(clean.positions, slab.positions)


def test_real_slabs_are_found_again(data):
    for seed, atoms in enumerate(read(data / "oc20-relaxed.traj", ":")):
        truth = np.isin(atoms.numbers, [1, 6, 7, 8])
        moved, order = scrambled(atoms, seed)
        found, clean = adsorbate_on(atoms[~truth], moved)
        assert found.indices == np.flatnonzero(truth[order]).tolist()
        assert is_fixed(clean).sum() == is_fixed(atoms).sum()


def test_another_vacuum_does_not_matter():
    slab, site = rocksalt()
    atoms = put(slab, "O", site)
    atoms.center(vacuum=4, axis=2)
    slab.translate((0, 0, 13))
    slab.wrap()
    assert adsorbate_on(slab, atoms)[0].indices == [64]


def test_an_adatom_of_a_turned_particles_own_metal():
    slab, site = particle()
    atoms = put(slab, Atoms("Pt"), site, 2.5)
    atoms.positions = Rotation.random(random_state=1).apply(atoms.positions) + 5
    assert adsorbate_on(slab, atoms[::-1])[0].indices == [0]


def test_water_that_made_way_for_the_adsorbate_stays_solvent():
    wet, _ = wet_copper()
    atoms = wet.copy()
    atoms.positions[27:30, 2] += 3
    atoms = put(atoms, "OH", 18, 2.4)
    assert adsorbate_on(wet, atoms)[0].indices == [51, 52]


def test_a_lattice_oxygen_that_took_a_proton_stays_the_slabs():
    slab, site = rocksalt()
    atoms = put(put(slab, "O", site), "H", highest(slab, "O"), 1.28)
    assert adsorbate_on(slab, atoms)[0].indices == [64, 65]


def test_an_axial_ligand_is_told_from_the_same_adsorbate_on_a_flat_sheet():
    flat, iron = sheet("Fe", 0)
    slab = put(flat, "OH", iron, -1.85)
    assert adsorbate_on(slab, put(slab, "OH", iron))[0].indices == [33, 34]


def test_a_slab_whose_fixed_layers_differ_names_the_adsorbate_but_is_no_reference():
    slab, site = rocksalt()
    atoms = put(slab, "O", site)
    slab.positions[slab.positions[:, 2] < 10, 2] -= 0.2
    assert adsorbate_on(slab, atoms) == (([64], "slab", False, ()), None)


def test_another_surface_is_refused():
    slab, site = rocksalt()
    with pytest.raises(AdsorbateError, match="lacks 1 O"):
        adsorbate_on(slab, put(slab[:-1], molecule("N2"), site, 2.5))
    molten = put(slab, "O", site)
    molten.set_constraint()
    molten.rattle(1.0)
    with pytest.raises(AdsorbateError, match="another surface"):
        adsorbate_on(slab, molten)


@pytest.mark.parametrize("seed", range(4))
def test_a_filled_vacancy_is_found_from_any_origin(seed):
    perfect, _ = rocksalt()
    vacant = highest(perfect, "O")
    atoms, order = scrambled(put(perfect, "H", vacant, 1.28), seed)
    del perfect[vacant]
    assert sorted(order[adsorbate_on(perfect, atoms)[0].indices]) == [vacant, 64]


@pytest.mark.parametrize("seed", range(4))
def test_one_more_water_is_found_from_any_origin(seed):
    wet, site = wet_copper()
    del wet[39:]
    atoms = put(wet, molecule("H2O"), site, 2.8)
    atoms.positions[27:39] += (
        np.random.default_rng(seed).uniform(-0.6, 0.6, (4, 3)).repeat(3, axis=0)
    )
    atoms, order = scrambled(atoms, seed)
    assert sorted(order[adsorbate_on(wet, atoms)[0].indices]) == [39, 40, 41]


def test_a_slab_with_another_angle_is_no_reference(caplog):
    slab, site = rocksalt()
    atoms = put(slab, "O", site)
    slab.set_cell([*slab.cell.lengths(), 90, 90, 92], scale_atoms=True)
    assert adsorbate_on(slab, atoms) == (([64], "slab", False, ()), None)
    assert "its cell is not quite the structure's" in caplog.text
