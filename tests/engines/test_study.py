"""A study on a launchpad."""

from pathlib import Path

import pytest
from fireworks import FWorker

from hessflow import StudyMaker, open_store, run_study, submit
from hessflow.engines.campaign.launchpad import open_launchpad
from tests.campaigns import kill, start, states, wait_until

SLAB = "Pt(111) 2x2x2"
STEPS = ["O2(g) + 2* -> 2 O*", "O* -> TS -> O*"]


def test_it_fans_out_survives_a_kill_and_queues_an_added_step_alone(
    uri, cli, calculators, monkeypatch
):
    potential = "ase:scripted.Held"
    Path("steps.txt").write_text("\n".join(STEPS))
    line = f"study steps.txt --slab '{SLAB} a=3.92' -p {potential} --store {uri} --submit"
    assert "4 submitted, 0 already" in cli(line).err  # the slab, the gas, the sites and the saddle
    assert "2 submitted, 4 already" in cli(f"{line} 'N2(g) + 2* -> 2 N*'").err
    victim = start("hessflow", "worker", "--store", uri, HESSFLOW_LOST_AFTER="2")
    try:
        wait_until(Path("started").exists)
    finally:
        kill(victim)
    assert states(uri)["running"] == 1
    Path("go").touch()
    worker = start("hessflow", "worker", "--wait", "--store", uri, HESSFLOW_LOST_AFTER="2")
    try:
        wait_until(lambda: set(states(uri)) <= {"done", "failed"})
    finally:
        kill(worker)
    assert set(states(uri)) == {"done"}
    assert "0 submitted, 0 already" in cli(line).err
    monkeypatch.syspath_prepend(Path.cwd())
    with open_store(uri) as store:
        count, reports = store.count(), []
        queued = run_study(STEPS, f"{SLAB} a=3.92", potential, store, report=reports.append)
        assert (store.count(), len(reports)) == (count, 1)  # the slab checks a user's calculator
    local = run_study(STEPS, f"{SLAB} a=3.92", "emt", "local.db")
    for column in ("delta_g_ev", "k_forward_per_s"):
        assert queued.steps[column].tolist() == pytest.approx(
            local.steps[column].tolist(), 1e-3, 1e-4
        )


def test_workers_get_the_slab_and_the_gases_before_any_search(uri):
    """Until those are stored, the study's page has no result, and resubmitting repeats all."""
    maker = StudyMaker("emt")
    submit(maker.make(STEPS, SLAB, uri), uri, uri, category="gpu")
    submit(maker.make("N2(g) + 2* -> 2 N*", SLAB, uri), uri, uri, category="gpu")
    with open_launchpad(uri, uri) as launchpad:
        taken = [launchpad.checkout_fw(FWorker(category="gpu"), ".")[0] for _ in range(6)]
        has_search = [bool(launchpad.get_wf_by_fw_id(fw.fw_id).links[fw.fw_id]) for fw in taken]
    assert has_search == [False] * 3 + [True] * 3
