import numpy as np
import pytest
from ase import units
from ase.build import molecule
from ase.thermochemistry import HarmonicThermo, IdealGasThermo

from hessflow import gibbs_correction
from hessflow.errors import SettingsError
from hessflow.physics.thermo import hindered_translation
from tests.systems import emt_relaxed, gold_on_aluminium, on_platinum, scrambled, vibrate


def harmonic(frequencies, temperature=300):
    return HarmonicThermo(np.array(frequencies) * units.invcm).get_helmholtz_energy(
        temperature, False
    )


@pytest.fixture(scope="module")
def hydrogen():
    return vibrate(emt_relaxed(on_platinum("H")), step=0.01)


@pytest.mark.parametrize("temperature", [77, 300, 900])
def test_any_temperature(hydrogen, temperature):
    found = gibbs_correction(hydrogen, temperature=temperature)
    expected = harmonic([183.7, 183.7, 1948.6], temperature)
    assert found.gibbs_correction_ev == pytest.approx(expected, abs=1e-4)
    assert found.zpe_ev + found.cp_integral_ev - found.ts_ev == found.gibbs_correction_ev


def test_deuterium_scales_an_adatoms_frequencies(hydrogen):
    heavy = hydrogen.frequencies_cm * (1.008 / 2.0141018) ** 0.5
    for isotope in ("D", "12=D"):
        found = gibbs_correction(hydrogen, isotopes=[isotope])
        assert found.frequencies_cm == pytest.approx(heavy)
        assert found.gibbs_correction_ev == pytest.approx(harmonic(heavy))


def test_a_transition_state_loses_exactly_its_reaction_mode():
    def found(site, rule, transition_state=True):
        document = vibrate(gold_on_aluminium(site), step=0.01, transition_state=transition_state)
        return pytest.approx(gibbs_correction(document, rule=rule).gibbs_correction_ev, abs=1e-4)

    assert found("bridge", "floor") == harmonic([50, 99.7])
    assert found("bridge", "paper") == harmonic([48.5, 99.7])
    assert found("ontop", "floor") == harmonic([50, 110.7])
    assert found("bridge", "floor", transition_state=False) == harmonic([50, 50, 99.7])


def test_a_gas_is_ases_ideal_gas_with_its_symmetry_and_spin_found():
    oxygen = emt_relaxed(molecule("O2"))
    document = vibrate(oxygen)
    found = gibbs_correction(document, temperature=500, pressure=0.1)
    assert (found.symmetry_number, found.spin_multiplicity) == (2, 3)
    energies = document.frequencies_cm * units.invcm
    ase = IdealGasThermo(energies, "linear", atoms=oxygen, symmetrynumber=2, spin=1)
    assert found.gibbs_correction_ev == pytest.approx(ase.get_gibbs_energy(500, 1e4, False))
    told = gibbs_correction(
        document, temperature=500, pressure=0.1, symmetry_number=1, spin_multiplicity=1
    )
    assert found.ts_ev - told.ts_ev == pytest.approx(units.kB * 500 * np.log(3 / 2))


def test_the_hindered_rule_replaces_the_in_plane_modes_of_a_rotated_slab():
    document = vibrate(scrambled(gold_on_aluminium("hollow"), seed=1)[0], step=0.01)
    found = gibbs_correction(document, rule="hindered", barrier=0.4, site_area=8.2)
    expected = hindered_translation(196.967, 0.4, 8.2, 300).gibbs + harmonic([84.8])
    assert found.gibbs_correction_ev == pytest.approx(expected, abs=1e-4)
    assert found.mode_rule == "hindered"
    by_default = gibbs_correction(document, rule="hindered", barrier=0.4)
    assert by_default.site_area_a2 == pytest.approx(4.05**2 / 2)
    assert by_default.gibbs_correction_ev == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"temperature": -5}, "temperature is -5"),
        ({"temperature": float("nan")}, "temperature"),
        ({"pressure": 0}, "pressure"),
        ({"rule": "best"}, "'floor'"),
        ({"rule": "hindered"}, "barrier="),
        ({"barrier": 0.1}, "rule='hindered'"),
        ({"temprature": 400}, "temprature"),
        ({"rule": "hindered", "barrier": 2, "site_area": 7, "temperature": 5}, "rule='floor'"),
    ],
)
def test_wrong_conditions_are_refused(hydrogen, conditions, message):
    with pytest.raises(SettingsError, match=message):
        gibbs_correction(hydrogen, **conditions)
