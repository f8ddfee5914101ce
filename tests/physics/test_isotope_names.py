import numpy as np
import pytest
from ase import Atoms

from hessflow.physics.isotopes import isotopologue, substituted_masses


@pytest.mark.parametrize(
    ("name", "substitutions", "expected"),
    [
        ("CH3", [], None),
        ("CH3", ["D"], "CD3"),
        ("CH3", ["1=D"], "CH3[D1]"),
        ("CH3", ["1=D", "2=T", "13C"], "¹³CH3[D1,T1]"),
        ("CCl", ["13C"], "¹³CCl"),
        ("H", ["H=1.5"], "H(1.5 amu)"),
    ],
)
def test_a_name_shows_its_isotopes(name, substitutions, expected):
    atoms = Atoms(name)
    masses = np.asarray(substituted_masses(atoms, substitutions))
    assert isotopologue(name, atoms.numbers, masses) == expected
