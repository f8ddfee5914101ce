"""EMT's studies, confirmed by another EMT in DFT's place."""

import os
import shutil
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import cantera
import numpy as np
import pytest

from hessflow import (
    ConfirmationMaker,
    MLVibrationMaker,
    ReferencesMaker,
    SellaRefineMaker,
    confirmations,
    confirmed_kinetics,
    export_kinetics,
    open_store,
    reaction_kinetics,
    run,
    run_confirmation,
    run_study,
)
from hessflow.errors import RunError, SettingsError
from hessflow.flows.confirm import ConfirmationPlan
from hessflow.schemas.document import Document
from hessflow.schemas.flags import Flag
from hessflow.schemas.geometry import Geometry
from tests.analysis.reactions.surfaces import changed, covered, nitrogen_saddle, slab
from tests.campaigns import kill, start
from tests.flows import stand_in
from tests.jobs.vasp.runs import install_stand_in

DFT = "ase:tests.flows.stand_in.OtherEMT"
SCALE = 1.01
STEPS = """
temperature = 600, 800
pressure NO = 1e-9
N2(g) + 2* -> TS -> 2 N*
O2(g) + 2* -> 2 O*
N* + O* -> ^0.5eV -> NO(g) + 2*
"""
BARRIERLESS = """
temperature = 700
pressure NO = 1e-12
N2(g) + 2* -> ^0.6eV -> 2 N*
O2(g) + 2* -> 2 O*
N* + O* -> TS -> NO(g) + 2*
"""
EVERYTHING = ConfirmationMaker(DFT, lattice_scale=SCALE, least=0, fmax=1e-3)


def study(potential, location, scale=1.0):
    def scaled(atoms):
        atoms.set_cell(scale * atoms.cell.array, scale_atoms=True)
        return atoms

    relax = MLVibrationMaker(potential, relax=True, fmax=1e-3)
    jobs = [relax.make(scaled(covered(adatom))) for adatom in "NO"]
    # EMT's N2 stays stretched on the surface, so the mode names this saddle, and not its descents.
    search = SellaRefineMaker(potential, fmax=1e-3).make(scaled(nitrogen_saddle()), [8, 9])
    saddle = run(search, Path(location).with_name("searches.db")).geometry
    jobs += [MLVibrationMaker(potential, transition_state=True).make(saddle, [8, 9])]
    run([*jobs, ReferencesMaker(potential, fmax=1e-3).make(STEPS, scaled(slab()))], location)
    return location


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    return study("emt", tmp_path_factory.mktemp("study") / "emt.db")


@pytest.fixture(scope="module")
def confirmed(studied):
    location = shutil.copy(studied, studied.with_name("confirmed.db"))
    assert not run_confirmation(STEPS, EVERYTHING, location).errors
    return location


@pytest.fixture
def before(studied):
    Path("steps.txt").write_text(STEPS)
    return shutil.copy(studied, "hessflow.db")


@pytest.fixture
def after(confirmed):
    Path("steps.txt").write_text(STEPS)
    with open_store(shutil.copy(confirmed, "hessflow.db")) as store:
        yield store


def by_state(confirmation, column):
    return confirmation.states.set_index("state")[column]


def without(store, *states):
    store.remove(by_state(confirmed_kinetics(STEPS, store), "dft_id")[list(states)].tolist())
    return confirmed_kinetics(STEPS, store)


def test_confirming_every_state_gives_the_kinetics_of_dft_alone(confirmed):
    found, alone = confirmed_kinetics(STEPS, confirmed), study(DFT, "alone.db", SCALE)
    assert set(found.states["status"]) == {"confirmed"}
    assert set(found.summary["after_method"]) == {DFT}
    # From the same documents, and from a study that never saw the first potential
    for other, tolerance in (
        (reaction_kinetics(STEPS, confirmed, method=DFT), 1e-8),
        (reaction_kinetics(STEPS, alone), 5e-3),
    ):
        for table, column in [
            ("summary", "turnover_per_s"),
            ("summary", "apparent_activation_ev"),
            ("steps", "rate_forward_per_s"),
        ]:
            ours, theirs = (getattr(each, table)[column] for each in (found.after, other))
            assert list(ours) == pytest.approx(list(theirs), rel=tolerance)
    ratios = found.summary["after_turnover_per_s"] / found.summary["before_turnover_per_s"]
    assert (abs(np.log(ratios)) > 0.1).all()


def test_the_study_itself_reads_as_before(studied, confirmed):
    first, second = (reaction_kinetics(STEPS, each).summary for each in (studied, confirmed))
    assert first.equals(second)


@pytest.mark.parametrize("lacking", [["N*"], ["TS(1)"], ["O*", "TS(1)"], ["N*", "O*", "TS(1)"]])
def test_any_mixture_adds_up_to_dfts_gas_reaction(after, lacking):
    whole = reaction_kinetics(STEPS, after, method=DFT).energies
    mixed = without(after, *lacking).after.energies
    assert f"{len(lacking)} of 3 states shifted from emt" in mixed.names[0][1]
    column = "overall_delta_g_standard_ev"
    cycle = mixed.steps["delta_g_standard_ev"].to_numpy().reshape(3, -1).T @ [1, 1, 2]
    assert cycle == pytest.approx(whole.overall[column].to_numpy(), abs=1e-9)
    assert (abs(mixed.steps["delta_e_ev"]) < 1.5).all()
    ours, theirs = (each.states.set_index("species")["gibbs_ev"] for each in (mixed, whole))
    assert list(ours.drop(lacking)) == pytest.approx(list(theirs.drop(lacking)), abs=1e-9)


def test_an_unconfirmed_saddle_moves_half_way_with_each_side(after):
    found = without(after, "TS(1)")
    old, new = (each.energies.steps.iloc[0] for each in (found.before, found.after))
    step, barrier = (new[key] - old[key] for key in ("delta_e_ev", "energy_barrier_forward_ev"))
    assert abs(step) > 0.01
    assert barrier == pytest.approx(step / 2)


def test_only_unconfirmed_states_have_errors_and_the_mixture_exports(after):
    without(after, "O*")
    mixed = confirmed_kinetics(STEPS, after, energy_error=0.1).after
    assert set(mixed.states.query("error_share > 0")["state"]) == {"O*", "TS(3)"}  # 3 is given
    export_kinetics(mixed, "mixed.yaml")
    surface = cantera.Interface("mixed.yaml", "surface")
    surface.TP = 600, 1e5
    (gas,) = surface.adjacent.values()
    gas.TP = 600, 1e5
    expected = mixed.energies.steps.query("temperature_k == 600")["delta_g_standard_ev"]
    assert surface.delta_standard_gibbs / 96.485e6 == pytest.approx(list(expected), abs=2e-3)


def test_without_every_gas_nothing_mixes(after):
    found = without(after, "O2(g)")
    assert found.after is found.before
    assert "until it has O2(g)" in found.notes[0]


@pytest.mark.parametrize("fault", ["flag", "mode", "settings", "lattice"])
def test_a_result_that_is_not_that_state_stays_out(after, fault):
    saddle = after.get(by_state(confirmed_kinetics(STEPS, after), "dft_id")["TS(1)"])
    other_mode = saddle.hessian.model_copy(update={"matrix": np.diag([3.0, 3, -3, 3, 3, 3])})
    faulty = {
        "flag": changed(saddle, flags=[Flag.EXTRA_IMAGINARY_MODE]),
        "mode": changed(saddle).model_copy(update={"hessian": other_mode}),
        "settings": changed(saddle, method={"parameters": {"ecutwfc": "30"}}),
        "lattice": changed(saddle, label_pairs=[*saddle.label_pairs, "lattice_scale=1.02"]),
    }[fault]
    after.remove([saddle.id])
    oldest = min(each.created_at for each in after.find(Document))
    provenance = faulty.provenance.model_copy(update={"created_at": oldest})
    after.save(faulty.model_copy(update={"provenance": provenance}))
    found = confirmed_kinetics(STEPS, after)
    is_flagged = fault in ("flag", "mode")
    assert by_state(found, "status")["TS(1)"] == ("flagged" if is_flagged else "unconfirmed")
    assert "1 of 3 states" in found.summary["after_method"][0]
    assert len(EVERYTHING.make(STEPS, after).jobs) == (0 if is_flagged else 1)


@pytest.mark.parametrize(
    ("sites", "nitrogen", "status"),
    [
        ("", "N*", "confirmed"),
        ("site t = any", "N_t", "confirmed"),
        ("site t = fcc, hcp", "N_t", "confirmed"),
        ("site t = fcc", "N_t", "flagged"),
        ("", "N*[site=fcc]", "flagged"),
    ],
)
def test_an_adsorbate_may_move_within_its_kind_of_site(after, sites, nitrogen, status):
    old = after.get(by_state(confirmed_kinetics(STEPS, after), "dft_id")["N*"])
    atoms = old.geometry.to_atoms(constrained=False)
    atoms.positions[-1, :2] = SCALE * covered("N", "hcp").positions[-1, :2]
    moved = {"geometry": Geometry.from_atoms(atoms), "left_site": True}
    after.remove([old.id])
    after.save(type(old)(**{name: getattr(old, name) for name in type(old).model_fields} | moved))
    assert (old.site, after.get(old.id).site) == ("fcc", "hcp")
    free = "*_t" if sites else "*"
    steps = f"""{sites}
    N2(g) + 2{free} -> ^0.6eV -> 2 {nitrogen}
    O2(g) + 2* -> 2 O*
    {nitrogen} + O* -> ^0.5eV -> NO(g) + {free} + *
    """
    states = confirmed_kinetics(steps, after).states
    assert list(states[states["dft_id"] == old.id]["status"]) == [status]


def test_a_budget_takes_the_states_in_order_of_their_effect(cli, before):
    command = f"confirm steps.txt --calculator {DFT} --least 0 --budget"
    order = list(reaction_kinetics(STEPS, before).controlling_states(0)["state"])
    listed = cli(f"{command} 0").err.split("Still to confirm: ")[1].split(", ")
    assert [each.split()[0] for each in listed] == order
    first = int(listed[0].rpartition("--budget ")[2].rstrip(")"))
    assert "0 DFT calls spent" in cli(f"{command} {first - 1}").err
    outcome = cli(f"{command} {first} --json")
    states = {each["state"]: each for each in outcome.rows[0]["states"]}
    assert [states[name]["status"] for name in (order[0], order[-1])] == [
        "confirmed",
        "unconfirmed",
    ]
    spent = sum(each["dft_calls"] for each in states.values())
    assert (f"{spent} DFT calls spent" in outcome.err, spent <= first) == (True, True)
    listed = confirmations(before)
    assert set(listed["short_id"]) == {s["id"][:10] for s in states.values() if s["dft_id"]}
    assert listed["dft_calls"].sum() == spent
    shown = cli("kinetics steps.txt --confirmed").out
    assert f"{outcome.rows[0]['after']['turnover_per_s']['NO']:.2e}" in shown
    assert "least squares" in " ".join(shown.split())


def test_nothing_is_calculated_twice_but_other_settings_are_not_reused(after, monkeypatch):
    calculated = []
    run_confirmation(STEPS, EVERYTHING, after, report=calculated.append)
    assert not calculated
    assert len(replace(EVERYTHING, lattice_scale=1.02).make(STEPS, after).jobs) == 4  # no gases
    monkeypatch.setattr(stand_in.OtherEMT, "default_parameters", {"asap_cutoff": True})
    assert set(run_confirmation(STEPS, EVERYTHING, after, budget=0).states["dft_calls"]) == {0}


def test_a_failure_leaves_its_state_to_the_potential(cli, after, monkeypatch):
    without(after, "O*", "N*")
    monkeypatch.setenv("FAIL_ON", "OPt8")
    outcome = cli(f"confirm steps.txt --calculator {DFT} --lattice-scale {SCALE} --least 0")
    assert (outcome.status, "no convergence" in outcome.err) == (1, True)
    assert ("failed" in outcome.out, "1 of 3 states" in outcome.out) == (True, True)


def test_rigid_electrodes_share_their_gases_and_one_budget():
    steps = ["H+ + e- + * -> ^0.4eV -> H*", "2 H* -> ^0.6eV -> H2(g) + 2*"]
    for metal in "Pt", "Cu":
        clean = slab(metal)
        maker = MLVibrationMaker("emt", relax=True, freeze_slab=True, fmax=1e-3)
        run(maker.make(covered("H", "fcc", clean)), "metals.db")
        run(ReferencesMaker("emt").make(steps, slab(metal, free_layers=0)), "metals.db")
    options, names = {"surface": ["Pt", "Cu"], "potential": [-0.1, -0.3]}, []
    maker = replace(EVERYTHING, lattice_scale=None)
    found = run_confirmation(steps, maker, "metals.db", report=names.append, **options)
    assert [task.name for task in names].count("H2(g)") == 1
    assert list(found.states.query("state == '*'")["dft_calls"]) == [1, 1]
    alone = reaction_kinetics(steps, "metals.db", method=DFT, **options).summary["turnover_per_s"]
    assert list(found.summary["after_turnover_per_s"]) == pytest.approx(list(alone))
    assert list(found.summary["before_turnover_per_s"]) != pytest.approx(list(alone), rel=0.01)


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    location = tmp_path_factory.mktemp("named") / "named.db"
    assert not run_study(BARRIERLESS, "Pt(111) 2x2x2 a=3.92", "emt", location).problems
    return location


def test_a_step_without_a_barrier_follows_its_gas(named):
    maker = ConfirmationMaker(DFT, lattice=3.96, least=0)
    found = run_confirmation(BARRIERLESS, maker, shutil.copy(named, "named.db"))
    assert set(found.states["state"]) == {"*", "N2(g)", "O2(g)", "NO(g)", "N*", "O*"}
    assert "has not checked that step 3 has no barrier" in found.notes[-1]
    step = found.after.energies.steps.iloc[2]
    assert step["energy_barrier_forward_ev"] == pytest.approx(step["delta_e_ev"])


def test_a_named_slab_needs_dfts_lattice_constant(named):
    shutil.copy(named, "named.db")
    for lattice, cause in [
        (None, "a = 3.92 Å, at which DFT may find it strained"),
        (2.77, "strain the slab"),
        ("nan", "strain the slab"),
        ("wide", "cannot read"),
        ({"Pd": 3.9}, "no lattice constant is known for Pd"),
    ]:
        with pytest.raises(SettingsError, match=cause):
            ConfirmationMaker(DFT, lattice=lattice).make(BARRIERLESS, "named.db")
    for lattice, constant in ({"pt": 3.96}, 3.96), ("keep", 3.92):
        flow = ConfirmationMaker(DFT, lattice=lattice).make(BARRIERLESS, "named.db")
        assert {job.config.manager_config["_category"] for job in flow.jobs} == {"dft"}
        cell = run(flow.jobs[0], "named.db").geometry.to_atoms().cell
        assert cell.lengths()[0] == pytest.approx(constant * 2**0.5, abs=1e-4)


def test_vasp_gives_gases_one_k_point(before, monkeypatch):
    from pymatgen.io.vasp import Kpoints

    from hessflow.jobs.vasp import DFTSinglePointMaker, OC20SetGenerator

    install_stand_in(Path.cwd(), monkeypatch)
    generator = OC20SetGenerator(user_kpoints_settings=Kpoints.monkhorst_automatic((5, 5, 1)))
    vasp = DFTSinglePointMaker(
        input_set_generator=generator, write_input_set_kwargs={"potcar_spec": True}
    )
    maker = ConfirmationMaker(vasp)
    assert maker.set_up != ConfirmationMaker("vasp").set_up
    assert maker.set_up == ConfirmationMaker(replace(vasp, folder="elsewhere")).set_up
    results = [run(job, before) for job in maker.make(STEPS, before).jobs[:2]]
    meshes = [Kpoints.from_file(Path(each.provenance.folder, "KPOINTS")).kpts for each in results]
    assert meshes == [[(5, 5, 1)], [(1, 1, 1)]]
    assert list(confirmed_kinetics(STEPS, before).states["status"][:2]) == ["confirmed"] * 2


def test_on_the_dft_workers_of_a_launchpad(cli, before, confirmed, mongod):
    uri = mongod.uri()
    cli(f"copy {before} {uri}")
    command = (
        f"confirm steps.txt --calculator {DFT} --lattice-scale {SCALE} --least 0 --fmax 1e-3 "
        f"--submit --store {uri} --launchpad {uri}"
    )
    assert [each["new"] for each in cli(f"{command} --json").rows] == [True] * 7
    assert "0 submitted, 7 already queued" in cli(command).err
    arguments = "worker", "--wait", "--category", "dft", "--store", uri, "--launchpad", uri
    root = Path(__file__).parents[2]
    worker = start("hessflow", *arguments, PYTHONPATH=f"{root}:{os.environ['PYTHONPATH']}")
    try:
        rows = cli(f"{command} --wait --json").rows
    finally:
        kill(worker)
    expected = confirmed_kinetics(STEPS, confirmed).summary["after_turnover_per_s"]
    assert [row["after"]["turnover_per_s"]["NO"] for row in rows] == pytest.approx(
        list(expected), 1e-3
    )


@pytest.mark.parametrize("side_by_side", [False, True])
def test_a_budget_holds_when_states_take_longer_and_nothing_is_lost(
    before, confirmed, monkeypatch, side_by_side
):
    calls, calculate = [], stand_in.OtherEMT.calculate
    monkeypatch.setattr(stand_in.OtherEMT, "calculate", lambda *a: calls.append(calculate(*a)))
    monkeypatch.setattr("hessflow.jobs.guided.USUAL_CALLS", defaultdict(lambda: 1))
    monkeypatch.setattr("hessflow.jobs.guided.USUAL_SLAB_CALLS", 1)
    if side_by_side:  # as workers would, with every job tried twice
        for job in 2 * list(EVERYTHING.make(STEPS, before, budget=15).jobs):
            with pytest.raises(RunError, match="budget is spent"):
                run(job, before)
    else:
        assert not run_confirmation(STEPS, EVERYTHING, before, budget=15).errors
    assert 10 <= len(calls) <= 15
    with open_store(before) as store:
        first, plan = len(calls), ConfirmationPlan(EVERYTHING, STEPS, store, {})
        assert plan.run(None, lambda _: None) == len(calls) - first
    assert len(calls) == confirmations(confirmed)["dft_calls"].sum()
