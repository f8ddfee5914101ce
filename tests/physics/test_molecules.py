import numpy as np
import pytest
from ase.build import molecule
from ase.collections import g2
from ase.db import connect

from hessflow.errors import SettingsError
from hessflow.physics.isotopes import substituted_masses
from hessflow.physics.modes import normal_modes, rigid_motions
from hessflow.physics.molecules import ground_state_multiplicity, symmetry_number

SYMMETRY_NUMBERS = {
    **{"H": 1, "CO": 1, "N2O": 1, "CH3OH": 1, "H2": 2, "CO2": 2, "C2H2": 2, "H2O": 2, "H2O2": 2},
    **{"NH3": 3, "C2H4": 4, "C2H6": 6, "BF3": 6, "CH4": 12, "C6H6": 12, "C60": 60},
}


@pytest.mark.parametrize(("name", "expected"), SYMMETRY_NUMBERS.items())
def test_symmetry_numbers_survive_noise_and_rotation(name, expected):
    gas = molecule(name)
    gas.rattle(0.004, seed=2)
    gas.rotate(50, (1, 2, 3))
    assert symmetry_number(gas) == expected


@pytest.mark.parametrize(
    ("name", "isotopes", "expected"), [("H2", ["0=D"], 1), ("CH4", ["1=D"], 3), ("H2O", ["D"], 2)]
)
def test_isotopes_break_symmetry(name, isotopes, expected):
    gas = molecule(name)
    gas.set_masses(substituted_masses(gas, isotopes))
    assert symmetry_number(gas) == expected


def test_multiplicities_are_those_of_the_g2_set():
    excited = {"CH2_s1A1d", "SiH2_s3B1d"}
    for name in set(g2.names) - excited:
        unpaired = round(g2[name].get_initial_magnetic_moments().sum())
        assert ground_state_multiplicity(g2[name]) == unpaired + 1, name


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("D", [15.999, 2.014, 2.014]),
        ("h=t", [15.999, 3.016, 3.016]),
        ("18O", [17.999, 1.008, 1.008]),
        ("O-18", [17.999, 1.008, 1.008]),
        ("2 = 2.5", [15.999, 1.008, 2.5]),
        ("13C", [15.999, 1.008, 1.008]),
    ],
)
def test_isotopes_as_people_type_them(text, expected):
    assert substituted_masses(molecule("H2O"), [text]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("text", ["", "O", "2", "99O", "O=D", "0=D", "7=D", "H=-1", "H=nan", "Q=2"])
def test_wrong_isotopes_are_refused(text):
    with pytest.raises(SettingsError, match="isotope"):
        substituted_masses(molecule("H2O"), [text])


def test_modes_of_real_dft_hessians(data):
    for row in connect(data / "ru0001-hessians.db").select():
        masses = row.toatoms().get_masses()[row.data["indices"]]
        found = normal_modes(row.data["hessian"], masses).frequencies_cm
        assert found == pytest.approx(row.data["frequencies_cm"], abs=0.1)


def test_projection_keeps_an_imaginary_vibration_that_sorting_would_cut():
    hydrogen = molecule("H2")
    stretch = np.array([0, 0, 1, 0, 0, -1])
    rigid = rigid_motions(hydrogen.positions)
    noise = 0.05 * np.outer(rigid[3].ravel(), rigid[3].ravel())
    modes = normal_modes(noise - np.outer(stretch, stretch), hydrogen.get_masses(), rigid)
    assert modes.frequencies_cm == pytest.approx([-521.47 * (2 / 1.008) ** 0.5], abs=0.01)
