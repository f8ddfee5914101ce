import cantera
import numpy as np
import pytest
from ase import units
from hypothesis import given, settings
from hypothesis import strategies as st

from hessflow import HessflowError, ReferencesMaker, open_store, reaction_energies, run
from hessflow.analysis.reactions.experiment import measured_gibbs, vapour_pressure
from hessflow.readers.reactions.steps import standard_name

NASA_NAMES = {
    name: name
    for name in [
        "H2",
        "O2",
        "N2",
        "H2O",
        "CO",
        "CO2",
        "CH4",
        "NH3",
        "NO",
        "NO2",
        "N2O",
        "H2S",
        "SO2",
    ]
} | {
    "C2H4": "C2H4",
    "CH3OH": "CH3OH",
    "HCOOH": "HCOOH",
    "HOOH": "H2O2",
    "CH3OCH3": "CH3OCH3",
    "CH3CH2OH": "C2H5OH",
    "CH3CHO": "CH3CHO,ethanal",
    "{C1CO1}": "C2H4O,ethylen",
    "C6H6": "C6H6",
}
GAS_REACTIONS = ["2 H2 + O2 -> 2 H2O", "N2 + O2 -> 2 NO", "2 NO + 2 H2 -> N2 + 2 H2O"]


@pytest.fixture(scope="module")
def gases(tmp_path_factory):
    with open_store(tmp_path_factory.mktemp("gases") / "results.db") as store:
        run(ReferencesMaker("emt").make(GAS_REACTIONS), store)
        yield store


def test_measured_free_energies_agree_with_nasas_polynomials():
    nasa = {each.name: each.thermo for each in cantera.Species.list_from_file("nasa_gas.yaml")}
    temperatures = np.array([298.15, 600, 1000])
    for name, theirs in NASA_NAMES.items():
        expected = [nasa[theirs].h(t) - t * nasa[theirs].s(t) for t in temperatures]
        found = measured_gibbs(standard_name(name), temperatures)
        assert found == pytest.approx(np.array(expected) / 1000 * units.J / units.mol, abs=0.03), (
            name
        )


def test_vapour_pressures():
    assert vapour_pressure("H2O", np.array([298.15, 373.124])) == pytest.approx(
        [0.03170, 1.01325], rel=2e-3
    )
    with pytest.raises(HessflowError, match="a liquid from 273 to 647 K"):
        vapour_pressure("H2O", np.array([700.0]))


def test_a_wrong_gas_reaction_is_said_to_be_so(gases):
    result = reaction_energies(GAS_REACTIONS[0], gases, temperature=298.15)
    (row,) = result.overall.to_dict("records")
    assert row["experiment_delta_g_standard_ev"] == pytest.approx(-4.738, abs=2e-3)  # JANAF
    assert "above experiment" in result.caption_notes[-1]
    assert "--gases experiment" in result.notes[-1]
    assert "--gases" not in " ".join(result.caption_notes)


@settings(max_examples=8)
@given(st.floats(200, 1500), st.sampled_from([(), ("O2",), ("O2", "NO")]))
def test_corrected_gases_react_as_measured(gases, temperature, anchor):
    plain = reaction_energies(GAS_REACTIONS, gases, temperature=temperature)
    corrected = reaction_energies(
        GAS_REACTIONS, gases, temperature=temperature, gases="experiment", anchor=anchor
    )
    assert corrected.steps["delta_g_standard_ev"].tolist() == pytest.approx(
        plain.overall["experiment_delta_g_standard_ev"].tolist()
    )
    shifted = {gas.name for gas in corrected.surfaces[0].gas_shifts}
    assert len(shifted) == 2
    assert shifted.isdisjoint(anchor or ["H2", "H2O"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"correction": {"O2": 0.4}}, "would undo your correction"),
        ({"anchor": ["H2", "O2", "H2O"]}, "cannot be an anchor"),
        ({"temperature": 9000}, "no measured free energy of H2"),
    ],
)
def test_what_experiment_cannot_give_is_refused(gases, options, message):
    with pytest.raises(HessflowError, match=message):
        reaction_energies(GAS_REACTIONS[0], gases, gases="experiment", **options)
