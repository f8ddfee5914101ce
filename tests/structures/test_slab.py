import numpy as np
import pytest
from ase import Atoms
from ase.build import bcc110, fcc111, fcc211, graphene, hcp0001, surface
from ase.cluster import Octahedron
from ase.constraints import FixAtoms
from ase.db import connect
from ase.spacegroup import crystal

from hessflow.structures.indices import is_fixed
from hessflow.structures.slab import Slab, without_dimple
from tests.systems import scrambled


def with_fixed_base(slab):
    slab.set_constraint(FixAtoms(mask=slab.positions[:, 2] < slab.positions[:, 2].mean() + 0.1))
    return slab


def dimpled(slab, seed, depth=0.35):
    """Its highest atom is pulled out, and the other free ones are shaken."""
    slab, free = slab.copy(), ~is_fixed(slab)
    slab.positions[slab.positions[:, 2].argmax(), 2] += depth
    slab.positions[free] += np.random.default_rng(seed).uniform(-0.1, 0.1, (free.sum(), 3))
    return slab


def alloyed(size, *gold):
    slab = fcc111("Pt", size, vacuum=8)
    slab.symbols[list(gold)] = "Au"
    return slab


def rutile():
    basis, cell = [(0, 0, 0), (0.305, 0.305, 0)], [4.59, 4.59, 2.96, 90, 90, 90]
    bulk = crystal("TiO", basis, spacegroup=136, cellpar=cell)
    return surface(bulk, (1, 1, 0), 2, 8).repeat((1, 3, 1))


SLABS = {  # with the number of primitive cells in each
    "close-packed": (fcc111("Pt", (3, 3, 3), vacuum=8), 9),
    "hexagonal": (hcp0001("Ru", (2, 2, 3), vacuum=8), 4),
    "centred": (bcc110("Fe", (2, 4, 3), vacuum=8, orthogonal=True), 8),
    "stepped": (fcc211("Ni", (6, 3, 3), vacuum=8), 6),
    "ordered alloy": (alloyed((4, 4, 2), 16, 18, 24, 26), 4),
    "single-atom alloy": (alloyed((3, 3, 3), 22), 1),
    "vacancy": (fcc111("Pt", (3, 3, 3), vacuum=8)[:-1], 1),
    "oxide": (rutile(), 3),
    "sheet": (graphene(size=(3, 3, 1), vacuum=8), 9),
}


@pytest.mark.parametrize("name", SLABS)
@pytest.mark.parametrize("is_held", [True, False])
def test_a_dimple_does_not_hide_the_primitive_cell(name, is_held):
    flat, cells = SLABS[name]
    flat = with_fixed_base(flat.copy()) if is_held and name != "sheet" else flat
    for seed in range(3):
        atoms = scrambled(dimpled(flat, seed), seed)[0]
        area = Slab.of(atoms, is_fixed(atoms)).site_area
        assert area == pytest.approx(flat.cell.area(2) / cells)


def test_a_distortion_of_the_fixed_layers_is_the_crystals_own():
    slab = with_fixed_base(fcc111("Pt", (2, 2, 3), vacuum=8))
    slab.positions[::2, 0] += 0.3
    assert Slab.of(slab, is_fixed(slab)).site_area == pytest.approx(slab.cell.area(2) / 2)


def test_a_cluster_in_a_box_has_no_site_area():
    cluster = Atoms(Octahedron("Pt", 3), pbc=True)
    cluster.center(vacuum=8)
    assert Slab.of(cluster, None).site_area is None


def test_real_slabs_under_adsorbates_have_one_site_area(data):
    rows = [row for row in connect(data / "ru0001-hessians.db").select() if "Ru" in row.symbols]
    for atoms in (row.toatoms() for row in rows):
        area = Slab.of(atoms[atoms.symbols == "Ru"], None).site_area
        assert area == pytest.approx(atoms.cell.area(2) / 9)


def test_a_dimple_is_averaged_away():
    flat = with_fixed_base(fcc111("Pt", (3, 3, 3), vacuum=8))
    fixed, dented = is_fixed(flat), dimpled(flat, 0)
    shifts = without_dimple(dented, fixed).positions - flat.positions
    assert not shifts[fixed].any()
    assert np.allclose(shifts[~fixed], (dented.positions - flat.positions)[~fixed].mean(axis=0))
    assert without_dimple(flat, fixed) is None


def test_look_alike_slabs_are_told_apart():
    def slab(*gold, lift=0.0):
        atoms = with_fixed_base(alloyed((3, 3, 3), *gold))
        atoms.positions[-1, 2] += lift
        return Slab.of(atoms, is_fixed(atoms))

    assert slab(18, 19).difference(slab(18, 19, lift=0.4)) is None
    assert "arranged differently" in slab(18, 19).difference(slab(18, 22))
    assert "reconstructed: a free atom is 1.5 Å" in slab(18).difference(slab(18, lift=1.5))
