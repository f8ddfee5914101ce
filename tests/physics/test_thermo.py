import numpy as np
import pytest
from ase import Atoms, units
from ase.build import molecule
from ase.thermochemistry import HarmonicThermo, IdealGasThermo, MSRRHOThermo
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import i0, i1

from hessflow.physics import thermo
from hessflow.physics.molecules import electronic_levels, ground_state_multiplicity
from hessflow.physics.thermo import Gas, ModeRule

JOULES_PER_MOLE = units.mol / units.J


def gibbs(frequencies, rule, temperature=300):
    return thermo.vibrations(np.array(frequencies, float), temperature, ModeRule(rule)).gibbs


@pytest.mark.parametrize(
    ("softest", "rule", "expected"),
    [(20, "floor", 0.1164), (-20, "floor", 0.1164), (20, "paper", 0.0927), (-20, "paper", 0.1533)],
)
def test_exact_values_of_the_mode_rules(softest, rule, expected):
    assert gibbs([softest, 60, 350, 360, 450, 2050], rule) == pytest.approx(expected, abs=5e-5)


@given(st.lists(st.floats(50, 4500), min_size=1, max_size=12), st.floats(20, 2000))
def test_the_three_terms_are_ases(frequencies, temperature):
    terms = thermo.vibrations(np.array(frequencies), temperature, ModeRule.FLOOR)
    ase = HarmonicThermo(np.array(frequencies) * units.invcm)
    assert terms.zpe == pytest.approx(ase.get_ZPE_correction())
    assert terms.zpe + terms.cp == pytest.approx(ase.get_internal_energy(temperature, False))
    assert terms.ts == pytest.approx(temperature * ase.get_entropy(temperature, verbose=False))


@given(st.floats(-200, 200))
def test_the_floor_rule_is_continuous(frequency):
    assert gibbs([frequency], "floor") == pytest.approx(gibbs([frequency + 0.1], "floor"), abs=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rule", ["floor", "paper", "quasi-rrho"])
def test_extremes_stay_finite(rule):
    assert gibbs([4000], rule, temperature=0.01) == pytest.approx(2000 * units.invcm)
    assert np.isfinite(gibbs([-500, 0, 1e-9], rule))
    assert gibbs([], rule) == 0


def test_quasi_rrho_is_ases_with_grimmes_parameters():
    frequencies = [15, 60, 350, 2050]
    # Two atoms whose mean moment of inertia is Grimme's 1e-44 kg m², or 602.2 amu Å².
    rotor = Atoms("H2", [(0, 0, 0), (0, 0, 1)], masses=[3 * 602.214] * 2)
    ase = MSRRHOThermo(np.array(frequencies) * units.invcm, rotor, tau=100)
    assert gibbs(frequencies, "quasi-rrho") == pytest.approx(ase.get_helmholtz_energy(300, False))


@pytest.mark.parametrize(
    ("name", "frequencies", "expected"),
    [
        ("O2", [1580], 205.6),
        ("CO", [2170], 197.9),
        ("H2", [4401], 130.2),
        ("CH4", [1306] * 3 + [1534] * 2 + [2917] + [3019] * 3, 186.2),
        ("H", [], 114.7),
    ],
)
def test_standard_entropies_of_gases(name, frequencies, expected):
    gas, temperature = molecule(name), 298.15
    terms = Gas.of(gas, ground_state_multiplicity(gas)).terms(temperature, 1)
    terms += thermo.vibrations(np.array(frequencies), temperature, ModeRule.FLOOR)
    assert terms.ts / temperature * JOULES_PER_MOLE == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize(
    ("formula", "length", "frequency", "expected"),
    [
        ("NO", 1.151, 1876, 210.76),
        ("OH", 0.979, 3570, 183.71),
        ("CH", 1.130, 2733, 183.04),
        ("SH", 1.350, 2599, 195.63),
        ("CF", 1.272, 1286, 213.03),
        ("NS", 1.494, 1204, 222.09),
        ("NH", 1.047, 3126, 181.25),
        ("SO", 1.481, 1138, 221.94),
    ],
)
def test_radicals_have_their_standard_entropy(formula, length, frequency, expected):
    gas = Atoms(formula, [(0, 0, 0), (0, 0, length)])
    terms = Gas.of(gas, ground_state_multiplicity(gas)).terms(298.15, 1)
    terms += thermo.vibrations(np.array([frequency]), 298.15, ModeRule.FLOOR)
    assert terms.ts / 298.15 * JOULES_PER_MOLE == pytest.approx(expected, abs=0.3)


ATOMS = (
    "B 153.44 C 158.10 N 153.30 O 161.06 F 158.75 Al 164.55 Si 167.98 S 167.83 Cl 165.19 Ga 169.04 "
    "Ge 167.90 Se 176.72 Br 175.02 Sn 168.49 I 180.79 Sc 174.79 Ti 180.30 V 182.30 Cr 174.31 "
    "Mn 173.72 Fe 180.49 Co 179.52 Ni 182.19 Cu 166.40 Mo 181.95 Ru 186.51 Rh 185.81 Ir 193.58 "
    "Pt 192.41 Y 179.5 Nb 186.3 In 173.8 Sb 180.3 Te 182.7 La 182.4 Hf 186.9 Ta 185.2 "
    "W 174.0 Re 188.9 Os 192.6 Pb 175.4 Bi 187.0"
)


def test_free_atoms_have_their_standard_entropy():
    expected = dict(zip(ATOMS.split()[::2], map(float, ATOMS.split()[1::2]), strict=True))
    found = {
        symbol: Gas.of(atom, ground_state_multiplicity(atom)).terms(298.15, 1).ts
        * (JOULES_PER_MOLE / 298.15)
        for symbol in expected
        for atom in [Atoms(symbol)]
    }
    assert found == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("name", "shape"), [("Na", "monatomic"), ("CO2", "linear"), ("CH3OH", "nonlinear")]
)
@pytest.mark.parametrize(("temperature", "bar"), [(20, 1e-9), (1500, 200)])
def test_a_gas_is_ases(name, shape, temperature, bar):
    atoms = molecule(name)
    ase = IdealGasThermo([], shape, atoms=atoms, symmetrynumber=3, spin=1, vib_selection="all")
    terms = Gas.of(atoms, 3, symmetry_number=3).terms(temperature, bar)
    assert terms.cp == pytest.approx(ase.get_enthalpy(temperature, False), abs=1e-12)
    assert terms.gibbs == pytest.approx(
        ase.get_gibbs_energy(temperature, bar * 1e5, False), abs=1e-9
    )


def test_the_upper_spin_orbit_level_holds_heat():
    """H(298.15 K) − H(0) of the O atom is 6.725 kJ/mol, against 6.197 for pV and translation."""
    terms = Gas.of(Atoms("O"), 3).terms(298.15, 1)
    assert terms.cp * JOULES_PER_MOLE == pytest.approx(6725, abs=2)


def test_orbital_degeneracy_needs_the_ground_state_and_its_symmetry():
    def states(gas, multiplicity):
        return sum(degeneracy for degeneracy, _ in electronic_levels(gas, multiplicity))

    upright = molecule("CH3Cl")
    upright.symbols[1] = "O"
    assert [states(upright, 2), states(molecule("H2COH"), 2)] == [4, 2]
    assert [states(molecule("NO"), 2), states(molecule("NO"), 1)] == [4, 1]


def test_a_carbene_is_a_triplet_and_its_isomer_a_singlet():
    ethylidene = molecule("C2H6")[:6]
    assert [ground_state_multiplicity(each) for each in (ethylidene, molecule("C2H4"))] == [3, 1]


def test_a_hindered_translator_with_no_barrier_is_a_free_one():
    terms = thermo.hindered_translation(28.01, 1e-9, 6.645, 300)
    assert terms.ts == pytest.approx(0.1606, abs=1e-4)
    assert terms.zpe + terms.cp == pytest.approx(units.kB * 300, abs=1e-4)


def test_a_heavy_hindered_translator_follows_its_classical_integral():
    mass, barrier, area, thermal = 2000, 0.1, 6.645, units.kB * 300
    x, free = barrier / 2 / thermal, 183.2 * mass / 28.01
    terms = thermo.hindered_translation(mass, barrier, area, 300)
    assert terms.gibbs == pytest.approx(
        -thermal * np.log(free * (np.exp(-x) * i0(x)) ** 2), abs=1e-4
    )
    assert terms.zpe + terms.cp == pytest.approx(thermal + barrier * (1 - i1(x) / i0(x)), abs=1e-4)
