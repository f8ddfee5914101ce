import numpy as np
import pytest
from ase import units
from ase.build import molecule
from numpy.testing import assert_allclose

from hessflow import (
    Flag,
    ReferencesMaker,
    SettingsError,
    VibrationDocument,
    compute_missing,
    copy_results,
    gibbs_correction,
    kinetics_figure,
    open_store,
    reaction_energies,
    reaction_kinetics,
    run,
)
from hessflow.physics.kinetics import steady_state
from hessflow.schemas.calibration import Adjustment, Calibration, HeldOut
from tests.analysis.kinetics.steps import FIXATION, NITRIC_OXIDE, TWO_KINDS
from tests.analysis.reactions.surfaces import covered, relaxed, slab

METALS = ["Cu", "Pt", "Au"]


def log_turnover(steps, store, **options):
    return np.log(reaction_kinetics(steps, store, **options).summary["turnover_per_s"].to_numpy())


def test_the_rates_are_mass_action_with_the_constants_of_the_reactions(platinum):
    result = reaction_kinetics(NITRIC_OXIDE, platinum, temperature=700, pressure={"O2": 0.2})
    table = reaction_energies(NITRIC_OXIDE, platinum, temperature=700, pressure={"O2": 0.2}).steps
    free, n, fcc, hcp = result.states["coverage"].dropna()
    forward = table["rate_forward_per_s"] * [free**2, free**2, fcc, n * hcp]
    reverse = table["rate_reverse_per_s"] * [n**2, fcc**2, hcp, free**2]
    turnover = result.summary["turnover_per_s"][0]
    assert free + n + fcc + hcp == pytest.approx(1, abs=1e-12)
    assert_allclose(forward - reverse, turnover * np.array([0.5, 0.5, 1, 1]), rtol=1e-6)
    assert_allclose(result.steps["net_rate_per_s"], forward - reverse, rtol=1e-6)
    assert_allclose(result.steps["reversibility"], reverse / forward, rtol=1e-7)
    assert result.gases.set_index("gas")["selectivity"].to_dict() == {"N2": 1, "O2": 1, "NO": 1}


def test_orders_and_the_activation_energy_are_slopes_of_the_turnover(platinum):
    pressures, temperatures = 0.2 * np.exp([0, -1e-4, 1e-4]), np.array([600, 599.9, 600.1])
    result = reaction_kinetics(
        NITRIC_OXIDE, platinum, temperature=temperatures, pressure={"O2": pressures}
    )
    logs = np.log(result.summary["turnover_per_s"].to_numpy()).reshape(3, 3)
    first = result.records()[0]
    assert first["reaction_orders"]["O2"] == pytest.approx((logs[0, 2] - logs[0, 1]) / 2e-4, 1e-5)
    slopes = units.kB * 600**2 * (logs[2] - logs[1]) / 0.2
    assert_allclose(result.summary["apparent_activation_ev"][:3], slopes, rtol=1e-6)


@pytest.mark.parametrize("temperature", [300, 900])
def test_effects_and_errors_are_those_of_shifting_each_energy(platinum, temperature):
    result = reaction_kinetics(NITRIC_OXIDE, platinum, temperature=temperature, energy_error=0.1)
    states = result.states.dropna(subset="id")
    slopes = []
    for name in states["state"]:
        low, high = (
            log_turnover(NITRIC_OXIDE, platinum, temperature=temperature, correction={name: shift})
            for shift in (-1e-5, 1e-5)
        )
        slopes.append((high - low)[0] / 2e-5)
    barriers = (NITRIC_OXIDE.replace("0.8eV", f"{0.8 + shift}eV") for shift in (-1e-5, 1e-5))
    low, high = (log_turnover(steps, platinum, temperature=temperature) for steps in barriers)
    slopes.append((high - low)[0] / 2e-5)
    states = result.states.query("id.notna() or state == 'TS(4)'")
    assert_allclose(-states["effect"], np.array(slopes) * units.kB * temperature, atol=1e-5)
    assert np.log(result.summary["turnover_error_factor"][0]) == pytest.approx(
        0.1 * np.linalg.norm(slopes), rel=1e-4
    )
    assert_allclose(states["error_share"], np.square(slopes) / np.square(slopes).sum(), atol=1e-4)
    ranked = states["id"].to_numpy()[np.argsort(-np.abs(slopes[:-1]))]
    assert result.controlling_states()["id"].tolist()[:2] == ranked[:2].tolist()


@pytest.mark.parametrize("knows_saddles", [True, False])
def test_a_calibration_gives_the_error_bars_of_the_states(platinum, tmp_path, knows_saddles):
    true = np.random.default_rng(0).uniform(100, 600, 120)
    unseen = HeldOut(
        sizes=[3] * 40, is_saddle=[False, knows_saddles] * 20, predicted=true + 20, reference=true
    )
    calibration = Calibration(
        id="ca11b",
        method="emt",
        model=next(platinum.find(VibrationDocument)).method.model,
        reference="vasp:RPBE",
        form="scale",
        adjustment=Adjustment(scale=1.2),
        scores_ev={},
        training_ids=[],
        unseen=unseen,
        seen=None,
    )
    copy_results(platinum, tmp_path / "copy.db")
    with open_store(tmp_path / "copy.db") as store:
        store.save(calibration)
        options = {"temperature": 600, "correction": {"TS(1)": 1}, "calibration": "ca11b"}
        result = reaction_kinetics(NITRIC_OXIDE, store, **options)
        states = result.states.query("abs(effect) > 1e-3").dropna(subset="id")
        errors = [
            gibbs_correction(store.get(id), temperature=600, calibration=calibration).error_ev
            for id in states["id"]
        ]
    assert "TS(1)" in set(states["state"])
    factor = result.summary["turnover_error_factor"][0]
    if knows_saddles:
        expected = np.linalg.norm(states["effect"] * errors) / (units.kB * 600)
        assert np.log(factor) == pytest.approx(expected, rel=1e-4)
    else:
        assert np.isnan(factor)


def test_at_the_equilibrium_pressure_nothing_turns_over(platinum):
    constant = reaction_energies(
        "N2(g) + O2(g) -> 2 NO(g)", platinum, temperature=900, method="emt"
    )
    balanced = np.sqrt(constant.steps["equilibrium_constant"][0])
    pressures = {"NO": balanced * np.array([0.99, 1, 1.01])}
    result = reaction_kinetics(NITRIC_OXIDE, platinum, temperature=900, pressure=pressures)
    ahead, nothing, back = result.summary["turnover_per_s"]
    assert result.product == "NO"
    assert ahead > 0 > back
    assert abs(nothing) < 1e-9 * ahead


def test_a_repeated_or_reversed_step_counts_once(platinum):
    again = NITRIC_OXIDE + "2 *N -> TS -> N2_g + 2*\nO2(g) + 2* -> 2 O*[site=fcc]"
    assert log_turnover(again, platinum) == log_turnover(NITRIC_OXIDE, platinum)


def test_a_rare_kind_of_site_turns_over_in_proportion(platinum):
    common, rare = (
        reaction_kinetics(TWO_KINDS, platinum, temperature=700, abundance={"t": share})
        for share in (1, 0.01)
    )
    assert_allclose(rare.states["coverage"].dropna().sum(), 2)
    net = rare.steps["net_rate_per_s"].to_numpy()
    k = rare.energies.steps["rate_forward_per_s"].to_numpy()
    coverage = rare.records()[0]["coverages"]
    assert net[-1] == pytest.approx(0.01 * k[-1] * coverage["N*"] * coverage["O_t"], rel=1e-9)
    assert net[-1] < common.steps["net_rate_per_s"].iloc[-1] / 10


def test_each_kind_of_site_has_its_most_abundant_state(platinum):
    steps = FIXATION + "site t = any\nH2(g) + 2*_t -> 2 H_t\npressure H2 = 1e-30"
    (row,) = reaction_kinetics(steps, platinum).records()
    assert row["coverages"]["*_t"] > row["coverages"]["N*"] > 0.5
    assert row["most_abundant"] == "N*, *_t"


def test_selectivity_counts_atoms_so_that_water_does_not_dilute_it(platinum):
    steps = FIXATION + "O* + H2(g) -> ^0.5eV -> H2O(g) + *\npressure H2O = 0"
    pressures = {"NO": 1, "N2": 0, "O2": 0}
    (row,) = reaction_kinetics(steps, platinum, temperature=900, pressure=pressures).records()
    made = row["turnover_per_s"]
    assert made["H2O"] > made["N2"] > 0
    assert row["selectivity"]["N2"] == 1
    assert row["selectivity"]["H2O"] == pytest.approx(made["H2O"] / (made["H2O"] + 2 * made["O2"]))
    assert row["selectivity_basis"] == {"N2": "N", "O2": "O", "NO": "N", "H2": "H", "H2O": "O"}


def test_water_is_the_product_where_it_is_no_by_product(platinum):
    steps = "O2(g) + 2* -> 2 O*\nO* + H2(g) -> ^0.5eV -> H2O(g) + *\nO* -> O(g) + *"
    with open_store("copy.db") as store:
        copy_results(platinum, store)
        compute_missing(steps, store)
        result = reaction_kinetics(steps, store, pressure={"H2O": 0, "O": 0})
    assert result.product == "H2O"


def test_a_transfer_of_charge_follows_the_potential(platinum):
    steps = "H+ + e- + * -> ^0.9eV -> H*\n2 H* -> ^0.1eV -> H2(g) + 2*\npressure H2 = 0"
    result = reaction_kinetics(steps, platinum, potential=[-0.1, -0.2], correction={"H*": 0.5})
    first, second = result.records()
    assert first["turnover_per_s"]["e-"] == pytest.approx(-2 * first["turnover_per_s"]["H2"])
    assert first["reaction_orders"]["e-"] is None
    gain = second["turnover_per_s"]["H2"] / first["turnover_per_s"]["H2"]
    assert np.log(gain) == pytest.approx(0.05 / (units.kB * 300), rel=1e-3)


def test_a_surface_is_poisoned_without_the_gas_that_cleans_it(platinum):
    steps = [
        "NO(g) + 2* -> ^0.5eV -> N* + O*",
        "2 N* -> TS -> N2(g) + 2*",
        "O* + H2(g) -> ^1eV -> H2O(g) + *",
    ]
    pressures = {"N2": 0, "H2O": 0, "H2": [0, 1]}
    dead, alive = reaction_kinetics(steps, platinum, temperature=600, pressure=pressures).records()
    assert (dead["flags"], alive["flags"]) == (["poisoned"], [])
    assert dead["coverages"]["O*"] == pytest.approx(1)
    assert dead["turnover_per_s"]["N2"] == 0 < alive["turnover_per_s"]["N2"]


def test_a_spectator_is_named_and_only_blocks_sites(platinum):
    result = reaction_kinetics(NITRIC_OXIDE + "H2(g) + 2* -> 2 H*", platinum, temperature=600)
    (row,) = result.records()
    assert "Steps in no cycle, which only come to equilibrium: 5." in result.notes
    assert row["turnover_per_s"]["H2"] == row["rate_control"]["5"] == 0
    assert row["reaction_orders"]["H2"] == pytest.approx(-row["coverages"]["H*"], rel=1e-2)


def test_a_condition_that_does_not_converge_has_no_numbers(platinum, monkeypatch):
    monkeypatch.setattr(steady_state, "PASSES", ((0.1, 2),))
    result = reaction_kinetics(NITRIC_OXIDE, platinum)
    (row,) = result.records()
    assert row["flags"] == ["not_converged"]
    assert row["apparent_activation_ev"] is row["controlling_step"] is None
    assert set(row["turnover_per_s"].values()) == set(row["coverages"].values()) == {None}
    assert kinetics_figure(result).axes


@pytest.mark.parametrize(
    ("steps", "options", "message"),
    [
        (NITRIC_OXIDE.replace("TS -> O", "O"), {}, r"no rate constant for step hop \(O\*"),
        (
            "H2O(g) + * -> O* + 2 H+ + 2 e-\n2 O* -> O2(g) + 2*",
            {},
            r"for step 1 \(.*\)\. A transfer of charge needs a barrier of your own, like [^;]*$",
        ),
        ("N2(g) + 2* -> 2 N*\nO2(g) + 2* -> 2 O*", {}, r"cannot close: N\* is only in step 1"),
        (NITRIC_OXIDE + "N2(g) + O2(g) -> 2 NO(g)", {}, "step 5 .* does not touch the surface"),
        (NITRIC_OXIDE + "1/2 H2(g) + * -> H*", {}, "step 5 .* whole numbers"),
        (NITRIC_OXIDE + "N2(g) + 4* -> 2 N**", {}, "different numbers of sites"),
        ("CO(g) + O* -> CO2*\nCO2* -> O* + CO(g)", {}, "no step has a free site"),
        (NITRIC_OXIDE, {"product": "CO"}, "the product CO is none of N2, O2, NO"),
        (NITRIC_OXIDE, {"energy_error": -1}, "must be above 0 eV"),
        (NITRIC_OXIDE, {"temperature": 2}, "too small for a number at 2 K"),
    ],
)
def test_faults_are_named(platinum, steps, options, message):
    with pytest.raises(SettingsError, match=message):
        reaction_kinetics(steps, platinum, **options)


def test_surfaces_stand_side_by_side(metals):
    result = reaction_kinetics(FIXATION, metals, surface=METALS, temperature=[500, 700])
    alone = reaction_kinetics(FIXATION, metals, surface="Au", temperature=700)
    assert result.summary["turnover_per_s"].iloc[-1] == alone.summary["turnover_per_s"][0]
    table, source = result.binding_energies("O*")
    adsorption = result.energies.steps.query("step == '2'")["delta_e_ev"].to_numpy()
    assert source == "0.5 O2"
    assert_allclose(table["binding_energy_ev"], adsorption / 2)

    arrhenius, volcano, coverages, control, *others = kinetics_figure(result, "O*").axes
    copper = result.summary.query("surface == 'Cu'")["turnover_per_s"]
    assert_allclose(arrhenius.lines[0].get_xydata(), np.c_[[2, 1 / 0.7], copper])
    assert_allclose(volcano.lines[0].get_xdata(), np.sort(adsorption[::2] / 2))
    assert [line.get_label() for line in coverages.lines] == ["*", "N*", "O*"]
    assert control.lines[-2].get_label() == "N* + O* → NO(g) + 2*"
    assert len(kinetics_figure(alone).axes) == 4
    orders = others[-len(METALS)]
    assert (orders.get_title("left"), orders.lines[0].get_label()) == ("Cu", "N₂")
    nitrogen = result.gases.query("surface == 'Cu' and gas == 'N2'")["reaction_order"]
    assert_allclose(orders.lines[0].get_xydata(), np.c_[[500, 700], nitrogen])


def test_the_command_computes_the_gases_and_the_slab(cli, tmp_path):
    with open_store(tmp_path / "hessflow.db") as store:
        for adatom in "NO":
            relaxed(covered(adatom, "fcc", slab(free_layers=0)), store, freeze_slab=True)
    (tmp_path / "steps.txt").write_text(FIXATION)
    assert "--compute" in cli("kinetics steps.txt").err
    assert cli("kinetics steps.txt --compute --json").rows[0]["turnover_per_s"]["NO"] > 0


def test_the_command(metals, cli, tmp_path):
    (tmp_path / "steps.txt").write_text(FIXATION)
    line = f"kinetics steps.txt --store {metals.name} --surface Pt"
    rows = cli(f"{line} --surface Au -T 500:600:100 --json --output all.csv --plot all.svg").rows
    assert [(row["surface"], row["temperature_k"]) for row in rows[1:3]] == [
        ("Pt", 600),
        ("Au", 500),
    ]
    assert sum(rows[0]["rate_control"].values()) == pytest.approx(1)
    assert sum(rows[0]["coverages"].values()) == pytest.approx(1)
    assert "turnover_per_s:NO" in (tmp_path / "all.csv").read_text()
    printed = cli(f"{line} -T 500 --energy-error 0.1 --output t.tex --export m.yaml --export m.mkm")
    assert f"{rows[0]['turnover_per_s']['NO']:.2e} ×÷" in printed.out
    assert "On Pt the turnover depends most on N* " in printed.out
    assert all(word in (tmp_path / "t.tex").read_text() for word in ("coverage", "reversibility"))
    assert "wrote m-energies.txt" in printed.err
    assert "m.yaml exists" in cli(f"{line} --export m.yaml").err


def test_a_second_steady_state_is_flagged_and_continues_the_poisoned_branch(tmp_path):
    steps = ["N2(g) + * -> N2*", "O2(g) + 2* -> 2 O*", "N2* + O* -> ^0.3eV -> N2O(g) + 2*"]
    with open_store(tmp_path / "oxidation.db") as store:
        clean = slab("Pt", free_layers=0)
        relaxed(covered("O", "fcc", clean), store)
        relaxed(covered(molecule("N2")[::-1], "ontop", clean), store)
        run(ReferencesMaker("emt").make(steps, clean), store)
        options = {"temperature": 500, "allow": list(Flag)}
        first, second, third = reaction_energies(steps, store, **options).steps["delta_g_ev"]
        # The energies of CO oxidation on a platinum metal
        shifts = {"N2*": -0.8 - first, "O*": (-1.2 - second) / 2}
        options["correction"] = shifts | {"N2O": -1.5 - third + sum(shifts.values())}
        pressures = {"N2": [1e-7, 0.1, 100], "O2": 1}
        summary = reaction_kinetics(steps, store, pressure=pressures, **options).summary
    assert ["bistable" in flags for flags in summary["flags"]] == [False, True, False]
    _, burning, poisoned = summary["turnover_per_s"]
    # While it poisons the surface, the order in that gas is −2.
    assert summary["other_turnover_per_s"][1] == pytest.approx(poisoned * 1e6, rel=0.01)
    assert burning > 1e6 * summary["other_turnover_per_s"][1]
