import shutil
from pathlib import Path

import numpy as np
import pytest
from ase.io import write
from scipy import constants

from hessflow import (
    AdsorptionMaker,
    HessflowError,
    SaddleSearchMaker,
    StudyMaker,
    open_store,
    reaction_energies,
    reaction_kinetics,
    run,
    run_study,
)
from hessflow.schemas.flags import Flag
from hessflow.schemas.saddle_search import SaddleSearch
from tests.analysis.reactions.surfaces import slab

PLATINUM, COPPER = "Pt(111) 2x2x2", "Cu(111) 2x2x2"
OXYGEN = "O2(g) + 2* -> TS -> 2 O*"
CYCLE = ["temperature = 700", OXYGEN, "N2(g) + 2* -> 2 N*", "N* + O* -> ^0.5eV -> NO(g) + 2*"]
HOP, UNBUILT = "O* -> TS -> O*", "CO(g) + * -> TS -> CO*"


def studied(steps, slabs, store="study.db", maker="emt", **options):
    """The study, and the names of what it calculated."""
    reports = []
    result = run_study(steps, slabs, maker, store, report=reports.append, **options)
    assert [each.done for each in reports] == list(range(1, len(reports) + 1))
    return result, [each.name for each in reports if not each.name.startswith("the clean")]


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    path, reports = tmp_path_factory.mktemp("study") / "study.db", []
    return path, run_study(CYCLE, [PLATINUM, COPPER], "emt", path, report=reports.append), reports


@pytest.fixture
def study(first_run):
    """The cycle on two metals, with a copy of its store."""
    shutil.copy(first_run[0], "study.db")
    return first_run[1]


def test_it_gives_what_reactions_and_kinetics_give_from_its_store(study):
    assert not study.problems
    assert list(study.steps["surface"].unique()) == [PLATINUM, COPPER]
    kinetics = reaction_kinetics(CYCLE, "study.db", surface=[PLATINUM, COPPER])
    assert study.steps.equals(kinetics.energies.steps)
    assert study.kinetics.summary.equals(kinetics.summary)
    assert study.kinetics.summary["converged"].all()


def test_it_counts_its_work_and_forecasts_the_searches(first_run):
    *others, last = first_run[2]
    assert (last.done, last.total, last.seconds_left) == (11, 11, 0)
    assert [bool(each.seconds_left) for each in others] == [False] * 5 + [True] * 5


def test_a_second_run_needs_no_job_and_no_potential(study, monkeypatch):
    monkeypatch.setattr("hessflow.potentials.loading._load", None)
    backwards = [*CYCLE[:1], "2 O* -> TS -> O2(g) + 2*"]
    assert (
        not StudyMaker("emt")
        .make(backwards, ["pt(111) 2×2×2"], "study.db", labels={"surface": PLATINUM})
        .jobs
    )
    again = run_study(CYCLE, [PLATINUM, COPPER], "emt", "study.db", report=pytest.fail)
    assert again.steps.equals(study.steps)


def test_only_what_is_lacking_is_calculated(study):
    assert studied([*CYCLE, HOP], PLATINUM)[1] == [f"{HOP} on {PLATINUM}"]
    with open_store("study.db") as store:
        store.remove(store.ids(adsorbate="N", surface="Cu")[:1])
    again, names = studied(CYCLE, [PLATINUM, COPPER])
    assert names == [f"N* on {COPPER}"]
    assert again.steps.equals(study.steps)


def test_a_gas_that_meets_no_barrier_reacts_as_often_as_it_strikes(study):
    temperatures = np.array([300, 700])
    result = reaction_energies(OXYGEN, "study.db", surface="Pt", temperature=temperatures)
    mass, area = 31.998 * constants.atomic_mass, 3**0.5 / 4 * 3.922e-10**2
    strikes = 1e5 * area / np.sqrt(2 * np.pi * mass * constants.k * temperatures)
    steps = result.steps
    assert steps["k_forward_per_s"].tolist() == pytest.approx(strikes, rel=1e-3)
    ratio = steps["k_forward_per_s"] / steps["k_reverse_per_s"]
    assert ratio.tolist() == pytest.approx(steps["equilibrium_constant"].tolist())
    assert steps["energy_barrier_forward_ev"].tolist() == pytest.approx([0, 0], abs=1e-9)
    notes = [note for note in study.energies[0].notes if "has no barrier" in note]
    assert [note.split(",")[0] for note in notes] == [f"On {PLATINUM}"]  # copper has a saddle


def test_steps_that_lack_something_are_reported_and_the_rest_finish(study):
    not_found, unknown = "N2(g) + 2* -> TS -> 2 N*", "H2(g) + 2* -> 2 H*[mine=1]"
    steps = [OXYGEN, not_found, UNBUILT, unknown, "pressure H2 = 2", "correction TS(2) = 0.1"]
    result, _ = studied(steps, PLATINUM)
    errors = {each.reaction: each.error for each in result.problems}
    assert list(errors) == [not_found, UNBUILT, unknown]
    assert "No saddle of N2(g) -> N+N was found" in errors[not_found]
    assert "no saddle to build" in errors[UNBUILT]
    assert errors[unknown].startswith("H*[mine=1]: no result")
    table = result.steps
    assert table["flags"].tolist() == [[], ["no_saddle"], ["no_saddle"]]
    assert table["delta_g_ev"].notna().all()
    assert table["k_forward_per_s"].notna().tolist() == [True, False, False]
    again, names = studied(steps, PLATINUM)
    assert (again.problems, names) == (result.problems, [])


def test_a_saddle_whose_slab_vibrates_is_pointed_out(study, caplog):
    with open_store("study.db") as store:
        (search,) = (each for each in store.find(SaddleSearch) if each.saddle_ids)
        saddle = store.get(search.saddle_ids[0])
        hessian = saddle.hessian.model_copy(update={"energy_ev": saddle.energy_ev - 0.3})
        changes = {"id": "f" * len(saddle.id), "flags": [Flag.SLAB_VIBRATES], "hessian": hessian}
        store.save(lower := saddle.model_copy(update=changes))
        store.replace(search.model_copy(update={"saddle_ids": [saddle.id, lower.id]}))
        assert not studied(OXYGEN, COPPER)[0].problems
        assert "a saddle that is 0.30 eV lower, but the surface's own atoms" in caplog.text
        store.replace(search.model_copy(update={"saddle_ids": [lower.id]}))
        store.remove([saddle.id])
    (problem,) = studied(OXYGEN, COPPER)[0].problems
    assert problem.error.startswith("a saddle was found, but the surface's own atoms")
    assert lower.short_id in problem.error


def test_a_surface_that_the_potential_cannot_describe_leaves_the_others(study):
    result, names = studied(CYCLE, ["Fe(110) 2x2x2", PLATINUM])
    assert {each.surface for each in result.problems} == {"Fe(110) 2x2x2"}
    assert all("Fe" in each.error for each in result.problems)
    assert (names, result.kinetics.summary["surface"].tolist()) == ([], [PLATINUM])


def test_a_file_that_has_changed_is_another_surface():
    energies = []
    for constant in (3.92, 4.2):
        write("POSCAR", slab(a=constant))
        result, names = studied("H2(g) + 2* -> 2 H*", "POSCAR")
        assert "H* on POSCAR" in names
        energies.append(result.steps["delta_e_ev"][0])
    assert abs(energies[0] - energies[1]) > 1e-3


def test_slabs_that_count_as_one_are_named(caplog):
    slabs = [f"{PLATINUM} a={constant}" for constant in (3.92, 3.921, 3.96)]
    result, _ = studied("H2(g) + 2* -> 2 H*", slabs)
    assert len(result.steps) == 2
    assert caplog.messages == [
        f"{slabs[0]} and {slabs[1]} count as one surface, which is shown once"
    ]


def test_a_frozen_slab_is_a_surface_of_its_own(study, cli):
    step = "N2(g) + 2* -> 2 N*"
    line = f"study '{step}' --slab '{PLATINUM}' -p emt --store study.db --json"
    (relaxed,), (frozen,), (again,) = (cli(f"{line} {x}").rows for x in ("", "--freeze-slab", ""))
    assert frozen["delta_e_ev"] > relaxed["delta_e_ev"]
    assert again == relaxed


def test_an_electrode_s_potential_reaches_the_steps(cli):
    line = f"study 'H+ + e- + * -> H*' -U '0 -0.2' --slab '{PLATINUM}' -p emt --json"
    at_zero, lowered = (row["delta_g_ev"] for row in cli(line).rows)
    assert lowered == pytest.approx(at_zero - 0.2)


def test_a_named_site_that_is_no_minimum_is_explained(cli):
    steps = "'O2(g) + 2* -> 2 O*[site=fcc]' 'O*[site=fcc] -> O*[site=top]'"
    done = cli(f"study {steps} --slab '{PLATINUM}' -p emt")
    assert "O*[site=top]: the search found no minimum there, only on " in done.err
    (row,) = (line for line in done.out.splitlines() if "O on Pt" in line)
    assert row.split()[-1] == "fcc"  # the table of species names the site


def test_a_named_site_is_kept_even_if_it_is_not_among_the_lowest():
    maker = StudyMaker("emt", adsorption_maker=AdsorptionMaker("emt", keep=1))
    run(maker.make("O*[site=fcc] -> O*[site=hcp]", PLATINUM, "study.db"), "study.db")
    result, names = studied("O*[site=fcc] -> O*[site=hcp]", PLATINUM, maker=maker)
    assert (result.problems, names) == ([], [])
    assert result.energies[0].states["site"].tolist() == ["fcc", "hcp"]


def test_an_oc20_task_takes_its_gases_from_the_task_for_molecules():
    model = "sevennet:7net-omni"
    flow = StudyMaker(f"{model}:oc20").make("H2(g) + 2* -> 2 H*", PLATINUM, "study.db")
    potentials = {
        job.name.partition(":")[0]: job.maker.potential for _, job in flow.graph.nodes.data("job")
    }
    assert potentials.pop("ML vibrations") == f"{model}:mpa"
    assert set(potentials.values()) == {f"{model}:oc20"}


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((OXYGEN, [], "emt"), {}, "there is no surface"),
        ((OXYGEN, "Pt(000)", "emt"), {}, "Miller"),
        ((OXYGEN, [slab(), slab(a=4)], "emt"), {}, "two slabs are Pt8"),
        (("2 H2(g) + O2(g) -> 2 H2O(g)", PLATINUM, "emt"), {}, "no step has an adsorbate"),
        ((OXYGEN, PLATINUM, "emt"), {"pressure": {"CO": 1}}, "names no gas"),
        ((OXYGEN, PLATINUM, "emt"), {"gas_method": "vasp:RPBE"}, "describes molecules itself"),
        ((OXYGEN, PLATINUM, "ocp:PaiNN-S2EF-OC20-All"), {}, "trained on slabs alone"),
    ],
)
def test_bad_input_is_refused_before_any_work(arguments, options, message):
    with pytest.raises(HessflowError, match=message):
        run_study(*arguments, "study.db", report=pytest.fail, **options)


def test_the_child_makers_must_agree():
    with pytest.raises(HessflowError, match="do not mix"):
        StudyMaker("emt", saddle_maker=SaddleSearchMaker("sevennet:7net-0"))
    with pytest.raises(HessflowError, match="freeze the slab under both"):
        StudyMaker("emt", saddle_maker=SaddleSearchMaker("emt", freeze_slab=True))


def test_the_command_ends_with_the_turnovers(study, cli):
    Path("steps.txt").write_text("\n".join(["method = ase:os.abort()", "surface = Au", *CYCLE]))
    line = f"study steps.txt --slab '{PLATINUM}' --slab '{COPPER}' -p emt --store study.db"
    outcome = cli(f"{line} --diagram cycle.svg")
    last_table = outcome.out.partition("turnover of ")[2].splitlines()[2:4]
    assert (outcome.status, [row[:13] for row in last_table]) == (0, [PLATINUM, COPPER])
    assert Path("cycle.svg").exists()
    Path("steps.txt").write_text("\n".join(CYCLE))
    same = f"reactions steps.txt --surface '{PLATINUM}' --surface '{COPPER}' --store study.db"
    assert cli(f"{line} --json").rows == cli(f"{same} --json").rows
    failing = cli(f"{line} 'O(g) + * -> TS -> O*' 'O*[mine=1] -> O*' --json")
    assert failing.status == 1
    assert [row["step"] for row in failing.rows if "error" in row] == ["4", "4", "5", "5"]
