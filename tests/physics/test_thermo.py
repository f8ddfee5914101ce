import numpy as np
import pytest
from ase import Atoms, units
from ase.build import molecule
from ase.thermochemistry import HarmonicThermo, MSRRHOThermo
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import i0, i1

from hessflow.physics import thermo
from hessflow.physics.molecules import ground_state_multiplicity, symmetry_number
from hessflow.physics.thermo import ModeRule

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
    terms = thermo.ideal_gas(
        gas, temperature, 1, symmetry_number(gas), ground_state_multiplicity(gas)
    )
    terms += thermo.vibrations(np.array(frequencies), temperature, ModeRule.FLOOR)
    assert terms.ts / temperature * JOULES_PER_MOLE == pytest.approx(expected, abs=0.06)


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
