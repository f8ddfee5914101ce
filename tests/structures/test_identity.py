import numpy as np
import pytest
from ase.build import molecule
from ase.io import read, write
from hypothesis import given
from hypothesis import strategies as st

from hessflow.structures.identity import structure_key
from tests.systems import methoxy_on_platinum

ADSORBATE = range(12, 17)
KEY = structure_key(methoxy_on_platinum(), ADSORBATE, False)


@given(st.integers(0, 10**6))
def test_order_wrapping_rotation_and_pbc_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(17)
    atoms = methoxy_on_platinum()[order]
    atoms.pbc = True
    atoms.positions += rng.integers(-2, 3, (17, 3)) @ atoms.cell
    atoms.rotate(rng.uniform(0, 360), rng.normal(size=3), rotate_cell=True)
    assert structure_key(atoms, np.flatnonzero(order >= 12), False) == KEY


@pytest.mark.parametrize("file", ["POSCAR", "a.extxyz", "a.cif"])
def test_file_formats_do_not_matter(file):
    atoms = methoxy_on_platinum()
    atoms.info.clear()
    write(file, atoms)
    assert structure_key(read(file), ADSORBATE, False) == KEY


def test_another_geometry_or_adsorbate_has_another_key():
    moved, doped = methoxy_on_platinum(), methoxy_on_platinum()
    moved.positions[-1, 2] += 0.02
    doped.symbols[0] = "Au"
    keys = {structure_key(atoms, ADSORBATE, False) for atoms in (moved, doped)}
    assert len({KEY, structure_key(methoxy_on_platinum(), [12], False), *keys}) == 4


def test_a_gas_keeps_its_key_in_any_box():
    boxed = molecule("CH3OH", cell=[12, 13, 14], pbc=True)[::-1]
    boxed.rotate(40, "y")
    boxed.wrap()
    assert structure_key(boxed, range(6), True) == structure_key(molecule("CH3OH"), range(6), True)
