"""Failures that go once their input has succeeded, those that must stay, and dismissed ones."""

import io
import logging
from contextlib import chdir
from pathlib import Path

import jobflow
import pytest
from fireworks import FWorker
from fireworks.core.rocket import Rocket

from hessflow import (
    AdsorptionMaker,
    MLVibrationMaker,
    SettingsError,
    dismiss_failures,
    open_store,
    run,
    submit,
)
from hessflow.engines.campaign.failures import open_campaign
from hessflow.engines.campaign.progress import CampaignProgress
from hessflow.engines.campaign.worker import CHATTY_LOGGERS
from hessflow.engines.subjects import TASK, Subject
from hessflow.flows.paired import at_geometry_of
from tests.systems import on_platinum, vibrate

EMT, MISTYPED = MLVibrationMaker("emt"), MLVibrationMaker("ase:ase.calculators.emt.EMTT")
GOOD, BAD = on_platinum("O", size=(2, 2, 2)), on_platinum("S", 1.8, size=(2, 2, 2))


@pytest.fixture
def attempt(uri, launchpad, monkeypatch):
    """Submits some work, and runs whatever is ready in this process."""
    monkeypatch.setattr(jobflow.SETTINGS, "JOB_STORE", open_store(uri).job_store)
    monkeypatch.setattr("fireworks.core.rocket.start_ping_launch", lambda *_: None)
    for name in CHATTY_LOGGERS:
        monkeypatch.setattr(logging.getLogger(name), "disabled", True)

    def attempted(*work):
        submit(work, uri, launchpad)
        Path("launch").mkdir(exist_ok=True)
        with chdir("launch"):
            while Rocket(launchpad, FWorker(), None).run(err_file=io.StringIO()):
                pass

    return attempted


def progress(uri):
    with open_campaign(uri, uri) as campaign:
        return CampaignProgress.read(*campaign)


def failed(uri):
    return sorted(job.fw_id for jobs in progress(uri).causes.values() for job in jobs)


def test_a_corrected_file_ends_its_failure_whether_queued_or_run_here(cli, uri, attempt):
    for name in ("a.traj", "b.traj", "other/a.traj"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    attempt(EMT.make(BAD, source="a.traj"), EMT.make(BAD, source="b.traj"))
    with chdir("other"):  # a file of the same name
        attempt(EMT.make(GOOD, source="a.traj"))
    assert failed(uri) == [1, 2]
    attempt(EMT.make(GOOD, source=str(Path("a.traj").absolute())))
    assert failed(uri) == [2]
    assert "2 of 3 done" in cli(f"status --store '{uri}'").out
    assert [row["fw_id"] for row in cli(f"rerun --store '{uri}' --json").rows] == [2]
    attempt()
    GOOD.write("b.traj")
    assert cli(f"vib b.traj -p emt --store '{uri}'").status == 0
    assert {job.fw_id: why for job, why in progress(uri).settled.items()} == {
        1: "has since succeeded as job 4",
        2: "has since succeeded without the launchpad",
    }
    assert [row["state"] for row in cli(f"status --json --store '{uri}'").rows] == ["done"] * 2


def test_another_potential_ends_a_failure_only_as_an_answer_to_it(uri, attempt):
    reference = vibrate(on_platinum("N", size=(2, 2, 2)))
    attempt(MISTYPED.make(GOOD), EMT.make(GOOD), at_geometry_of(reference, MISTYPED))
    assert failed(uri) == [1, 3]
    attempt(EMT.make(GOOD, labels={"try": 2}), at_geometry_of(reference, EMT))
    assert failed(uri) == [3]  # that potential's prediction is still missing


def test_a_name_for_many_structures_ends_no_failure(uri, attempt):
    for atoms in (GOOD, BAD, on_platinum("N", size=(2, 2, 2))):
        attempt(EMT.make(atoms, source="screening"))
    assert failed(uri) == [2]


def test_a_studys_task_is_known_whatever_its_jobs(uri, attempt):
    first, second = EMT.make(BAD), EMT.make(GOOD)
    first.metadata[TASK] = second.metadata[TASK] = "0123"
    attempt(first)
    assert failed(uri) == [1]
    run(second, uri)
    assert not failed(uri)


def test_other_work_on_the_same_source_has_another_subject():
    def adsorbed(name, potential="emt"):
        return Subject.of(AdsorptionMaker(potential).make(name, GOOD[:-1], source="slab").jobs)

    def named(atoms):
        return Subject.of([EMT.make(atoms, source="clean slab")])

    assert adsorbed("O") == adsorbed("O", MISTYPED.potential)
    assert not {*adsorbed("O")} & {*adsorbed("N")}
    assert named(GOOD).source == named(BAD).source != named(on_platinum(size=(3, 3, 2))).source
    assert Subject.of([jobflow.Job(abs, (1,))]) != Subject.of([jobflow.Job(abs, (2,))])


def test_dismissed_failures_are_kept_and_can_be_run_again(cli, uri, attempt):
    attempt(AdsorptionMaker(MISTYPED.potential).make("O", GOOD[:-1]), EMT.make(BAD))
    slab, other = failed(uri)
    with pytest.raises(SettingsError, match="job 9 is no failed job"):
        dismiss_failures([other, 9], uri)
    assert [job.fw_id for job in dismiss_failures([slab], uri)] == [slab]
    assert progress(uri).totals == {"failed": 1}  # nor does the search wait for its slab
    assert "1 dismissed" in cli(f"dismiss --store '{uri}'").err
    assert "Not counted: 2" in cli(f"status --store '{uri}'").out
    assert cli(f"status --json --store '{uri}'").rows == []
    assert "was dismissed: " in cli(f"status --all --store '{uri}'").out
    assert len(cli(f"status --all --json --store '{uri}'").rows) == 3
    assert "0 queued" in cli(f"rerun --store '{uri}'").err
    assert "1 queued" in cli(f"rerun {other} --store '{uri}'").err
    attempt()
    assert failed(uri) == [other]
    shown = cli(f"status {other} --store '{uri}'").out
    assert all(part in shown for part in ("emt", str(Path("launch").absolute()), "Traceback"))


def test_jobs_for_any_store_count_for_the_one_that_ran_them(
    cli, uri, launchpad, attempt, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr("hessflow.engines.campaign.submit.open_configured_store", lambda _: None)
        submit(EMT.make(GOOD), launchpad=launchpad)
    open_store("other.db").close()
    elsewhere = f"status --json --store other.db --launchpad '{uri}'"
    assert len(cli(elsewhere).rows) == 1
    attempt()
    assert cli(elsewhere).rows == []
    assert progress(uri).totals == {"done": 1}
