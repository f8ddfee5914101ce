"""Searches as jobs: the command line, DFT checks, table 2 and a launchpad."""

import runpy
import sys
from pathlib import Path

import pytest
from ase.calculators.emt import EMT
from ase.io import write
from jobflow import Flow

from hessflow import MLVibrationMaker, open_store, run
from hessflow.analysis.saddles import search_statistics
from hessflow.errors import SettingsError
from hessflow.jobs.saddle import SellaRefineMaker
from hessflow.schemas.saddle import DFTCheck, DFTPoint, EndPoints, SaddleDocument
from tests.campaigns import finish, start, states
from tests.methods.saddle.systems import BARRIER, band_over, gold, hop, refine

DFT = "ase:ase.calculators.emt.EMT"


def energy_of(atoms):
    return EMT().get_potential_energy(atoms)


def test_refine_stores_reuses_and_shows(cli):
    write("guess.traj", gold("bridge", (0.1, 0.1, 0.1)))
    first = cli("refine guess.traj absent.traj -p emt --json")
    row, failed = first.rows
    assert (first.status, "no such file" in failed["error"]) == (1, True)
    assert (row["converged"], row["saddle_order"], row["verified"]) == (True, 1, True)
    assert row["barrier_forward_ev"] == pytest.approx(BARRIER, abs=2e-4)
    assert cli("refine guess.traj -p emt --json").rows[0]["reused"]
    assert not cli("refine guess.traj -p emt --preset paper --json").rows[0]["reused"]
    assert "forward 0.4007 eV" in cli(f"show {row['id']}").out
    assert "1/1" in cli("searches").out


def test_bands_and_end_points_from_files(cli):
    write("band.traj", band_over("bridge", count=6))
    (row,) = cli(f"refine --band band.traj -p emt --dft {DFT} --json").rows
    assert (row["start"], row["end_points"]) == ("band", "given")
    assert row["dft_energy_ev"] == pytest.approx(energy_of(gold("bridge")), abs=1e-4)
    assert row["dft_max_force_ev_per_a"] == pytest.approx(row["max_force_ev_per_a"])
    assert "at the band's top" in cli(f"show {row['id']}").out
    assert "0.4007" in cli("refine band.traj@0 --to band.traj@-1 -p emt --images 5").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.traj --band --to a.traj", "--band or --to"),
        ("a.traj --band", "at least 3 images"),
        ("a.traj --to absent.traj", "absent.traj: no such file"),
        ("a.traj --to two.traj", "2 structures for 1"),
        ("a.traj --break 12", "like 36-37"),
    ],
)
def test_bad_command_lines(cli, arguments, message):
    write("a.traj", gold("hollow"))
    write("two.traj", hop())
    result = cli(f"refine {arguments} -p emt")
    assert (result.status, message in result.err) == (1, True)


def test_the_missing_extra_is_named(cli, monkeypatch):
    write("a.traj", gold("bridge"))
    monkeypatch.setattr("hessflow.methods.saddle.attempts.find_spec", lambda _: None)
    assert 'pip install ".[saddle]"' in cli("refine a.traj -p emt").err


def test_end_points_may_be_other_jobs_outputs():
    initial, final = (MLVibrationMaker("emt", relax=True).make(atoms) for atoms in hop())
    saddle = SellaRefineMaker("emt", images=5).make(
        initial.output.geometry, to=final.output.geometry
    )
    assert run(Flow([initial, final, saddle], saddle.output), "results.db").verified


def test_table_2_by_hand():
    template = refine(*band_over("bridge"))
    search = template.search

    def stored(id, band_force, converged, top, saddle):
        verdict = {"converged": converged, "end_points": EndPoints.GIVEN if converged else None}
        changes = {
            "band": search.band.model_copy(update={"max_force": band_force}),
            "verdict": search.verdict.model_copy(update=verdict),
        }
        fields = {"search": search.model_copy(update=changes), "label_pairs": ["reference_ev=-5"]}
        top, saddle = (DFTPoint(energy_ev=e - 5, max_force=f) for e, f in (top, saddle))
        dft = DFTCheck(method=template.method, of=id, saddle=saddle, band_top=top)
        copies = {"id": id}, {"id": f"{id}0", "dft": dft}
        return [template.model_copy(update=fields | copy) for copy in copies]

    with open_store("results.db") as store:
        store.save(
            *stored("a", 0.04, True, top=(0.06, 0.2), saddle=(0.02, 0.1)),
            *stored("b", 0.04, False, top=(-0.2, 0.4), saddle=(9, 9)),
            *stored("c", 0.30, True, top=(9, 9), saddle=(-0.08, 0.4)),
            *stored("d", 0.30, False, top=(9, 9), saddle=(9, 9)),
            refine(gold("hollow"), gold("hollow", (0.6, 0, 0.1))),
        )
        rows = search_statistics(store)
        with pytest.raises(SettingsError, match="stored checks: emt"):
            search_statistics(store, dft="vasp")
        store.save(template.model_copy(update={"id": "a", "label_pairs": ["reference_ev=x"]}))
        with pytest.raises(SettingsError, match="one energy"):
            search_statistics(store)
        store.save(template.model_copy(update={"id": "a", "label_pairs": ["reference_ev=-5.0"]}))
        assert search_statistics(store) == rows
    keys = "mean_fmax_ev_per_a", "energy_mae_ev", "kept_percent", "success_percent", "barrierless"
    assert {row["selection"]: [row[key] for key in keys] for row in rows} == {
        "NEB alone": pytest.approx([0.3, 0.13, 50, 50, 1]),
        "any converged": pytest.approx([0.3, 0.1, 75, 200 / 3, 1]),
        "both converged": pytest.approx([0.1, 0.02, 25, 100, 1]),
        "verified": pytest.approx([0.25, 0.05, 50, 100, 1]),
    }


def test_the_study_on_a_launchpad_gives_what_a_local_run_does(mongod, monkeypatch, capsys):
    write("band.traj", band_over("bridge"))
    Path("bands.csv").write_text(f"band,reference_ev\nband.traj,{energy_of(gold('bridge')) + 0.03}")
    monkeypatch.setenv("HESSFLOW_STORE", uri := mongod.uri())

    def study(*arguments):
        monkeypatch.setattr(sys, "argv", ["script", *arguments])
        runpy.run_path(Path(__file__).parents[3] / "workflows" / "transition_states.py")
        return capsys.readouterr().out

    assert study("submit", "bands.csv", "emt", DFT) == "2 submitted\n"
    assert study("submit", "bands.csv", "emt", DFT) == "0 submitted\n"
    finish(start("hessflow", "worker"))
    assert states(uri) == {"done": 8}
    assert study("report").splitlines()[-1].split()[-3:] == ["0.030", "100.0", "100.0"]
    first, *_, last = band_over("bridge")
    local = run(SellaRefineMaker("emt", dft=DFT).make(first, to=last), "local.db")
    with open_store(uri) as store:
        assert len(list(store.find(SaddleDocument))) == 4
        remote = store.get(local.id)
    assert (remote.search, remote.dft, remote.hessian) == (local.search, local.dft, local.hessian)
