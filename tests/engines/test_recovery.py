"""Cut a launch off at each of its database writes in turn, as a kill or an outage would."""

import io
import itertools
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import jobflow
import pytest
from fireworks import FWorker
from fireworks.core.rocket import Rocket
from jobflow import Flow
from pymongo.collection import Collection
from pymongo.errors import AutoReconnect

from hessflow import open_store, submit
from hessflow.engines.campaign import recovery, status
from hessflow.engines.campaign.launchpad import claim_turn
from hessflow.engines.campaign.status import job_statuses
from hessflow.errors import SettingsError
from tests.campaigns import distinct_jobs, states
from tests.engines.dynamic import highest_frequency, refine

WRITES = ("find_one_and_update", "find_one_and_replace", "update_one", "bulk_write")


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def _in_process_worker(monkeypatch, uri):
    monkeypatch.setattr(jobflow.SETTINGS, "JOB_STORE", open_store(uri).job_store)
    monkeypatch.setattr(recovery, "LONGEST_LOCK", 0)
    monkeypatch.setattr(status, "lost_after", lambda: 0)
    monkeypatch.setattr("fireworks.core.rocket.start_ping_launch", lambda *_: None)


def launch(launchpad):
    return Rocket(launchpad, FWorker(), None).run(err_file=io.StringIO())


def launch_cut_off(launchpad, write_number):
    """Returns whether the launch got as far as that write."""
    counter, reached = itertools.count(), []

    def failing(write):
        def attempt(*args, **kwargs):
            if next(counter) >= write_number:
                reached.append(True)
                raise Killed
            return write(*args, **kwargs)

        return attempt

    with pytest.MonkeyPatch.context() as patch:
        for name in WRITES:
            patch.setattr(Collection, name, failing(getattr(Collection, name)))
        with suppress(Killed):
            launch(launchpad)
    return bool(reached)


def settle(launchpad):
    recovery.recover(launchpad)
    while launch(launchpad):
        pass


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_a_kill_before_any_write_is_recovered(uri, launchpad, dynamic):
    for write_number, first in enumerate(distinct_jobs(60)):
        middle = [refine(first.output)] if dynamic else []
        last = highest_frequency([first, *middle][-1].output)
        submit(Flow([first, *middle, last]), uri)
        if dynamic:
            launch(launchpad)  # the cut then falls on the job that adds another
        reached = launch_cut_off(launchpad, write_number)
        settle(launchpad)
        assert states(uri) == {"done": (4 if dynamic else 2) * (write_number + 1)}, write_number
        assert set(launchpad.workflows.distinct("state")) == {"COMPLETED"}, write_number
        assert not launchpad.workflows.find_one({"locked": True})
        assert jobflow.SETTINGS.JOB_STORE.get_output(last.uuid) > 100
        if not reached:
            break
    assert 10 < write_number < 59


def test_a_job_that_met_an_outage_is_lost_not_failed(uri, launchpad, monkeypatch):
    def unreachable(*_):
        raise AutoReconnect("connection closed")

    submit(distinct_jobs(1), uri)
    with monkeypatch.context() as patch:
        patch.setattr("hessflow.store.results.ResultStore.lookup", unreachable)
        launch(launchpad)
    assert states(uri) == {"lost": 1}
    settle(launchpad)
    assert states(uri) == {"done": 1}


def test_failures_wait_for_rerun_and_say_why(uri, launchpad):
    submit([*distinct_jobs(2, "ase:no_such.calculator"), *distinct_jobs(1)], uri)
    settle(launchpad)
    assert recovery.recover(launchpad) == 0
    assert ["cannot import no_such" in str(job.error) for job in job_statuses(launchpad)] == [
        1,
        1,
        0,
    ]
    with pytest.raises(SettingsError, match="job 3 is not"):
        recovery.rerun(launchpad, [3])
    assert [job.fw_id for job in recovery.rerun(launchpad, [2])] == [2]
    assert states(uri) == {"failed": 1, "waiting": 1, "done": 1}


@pytest.mark.parametrize(
    ("field", "cause"),
    [("job.function.@module", "No module named 'gone'"), ("_fw_name", "name gone")],
)
def test_a_job_that_a_worker_cannot_load_is_a_failure_with_its_cause(uri, launchpad, field, cause):
    submit(highest_frequency(None), uri)
    launchpad.fireworks.update_one({}, {"$set": {f"spec._tasks.0.{field}": "gone"}})
    settle(launchpad)
    (job,) = job_statuses(launchpad)
    assert job.state == "failed"
    assert cause in job.error


def test_a_job_from_the_submitting_script_is_refused(uri, monkeypatch):
    monkeypatch.setattr(highest_frequency.original, "__module__", "__main__")
    with pytest.raises(SettingsError, match="move it to a module"):
        submit(highest_frequency(None), uri)


def test_ended_work_that_is_submitted_again_is_counted_and_stored_once(uri, launchpad):
    for _ in range(2):
        assert submit(distinct_jobs(1), uri)[0].new
        settle(launchpad)
    assert (states(uri), open_store(uri).count()) == ({"done": 1}, 1)
    assert launchpad.get_wf_by_fw_id(1).state == "ARCHIVED"


def test_only_crashes_count_against_a_job_and_rerun_forgives_them(uri, launchpad):
    def state_after(**gone):
        launchpad.checkout_fw(FWorker(), "/node/launcher_1")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(status, "lost_after", lambda: 100)
            recovery.recover(launchpad, **gone)
        return next(job_statuses(launchpad)).state

    submit(distinct_jobs(1), uri)
    assert [state_after(stopped=("/node/",)) for _ in range(6)] == ["waiting"] * 6
    for _ in range(2):
        assert [state_after(crashed=("/node/",)) for _ in range(5)] == ["waiting"] * 4 + ["failed"]
        recovery.rerun(launchpad)


def test_a_queue_reservation_is_not_lost(uri, launchpad):
    submit(distinct_jobs(1), uri)
    launchpad.reserve_fw(FWorker(), "somewhere")
    assert (recovery.recover(launchpad), states(uri)) == (0, {"waiting": 1})


def test_one_worker_at_a_time_has_the_turn(launchpad):
    assert [claim_turn(launchpad, "recovery", 30) for _ in range(2)] == [True, False]
    earlier = datetime.now(UTC) - timedelta(seconds=31)
    launchpad.db.hessflow_turns.update_one({}, {"$set": {"at": earlier}})
    assert claim_turn(launchpad, "recovery", 30)
