"""Several stores on one launchpad, copies of a store, and what `status` says of each."""

import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

from jobflow import Flow

from hessflow import open_store, submit
from hessflow.engines.campaign.progress import CampaignProgress
from hessflow.engines.campaign.status import JobStatus, State
from tests.campaigns import distinct_jobs, states
from tests.engines.dynamic import highest_frequency, refine


def flow_that_adds_a_job():
    (first,) = distinct_jobs(1)
    middle = refine(first.output)
    return Flow([first, middle, highest_frequency(middle.output)])


def test_a_copied_file_is_another_store_and_a_renamed_one_is_not(cli, uri, work):
    submit(distinct_jobs(2), "a.db", uri)
    shutil.copy("a.db", "b.db")
    assert work("b.db") == 0
    assert submit(distinct_jobs(1), "b.db", uri)[0].new
    assert work("b.db") == 1
    assert "0 of 2 done (0%), none running" in cli(f"status --store a.db --launchpad '{uri}'").out
    Path("a.db").rename("c.db")
    assert work("c.db") == 2


def test_status_says_how_to_run_the_jobs_of_a_restored_store(cli, mongod, uri, work):
    lost, restored = mongod.uri(), mongod.uri()
    submit(flow_that_adds_a_job(), lost, uri)
    work(lost, most=3)
    cli(f"copy '{lost}' '{restored}'")
    where = f"--store '{restored}' --launchpad '{uri}'"
    before = cli(f"status {where}")
    assert (before.out, work(restored)) == ("", 0)
    assert mongod.secret not in before.err
    assert cli(re.search("`hessflow (rerun .*?)`", before.err)[1] + f" {where}").status == 0
    work(restored)
    after = cli(f"status {where}")
    assert ("4 of 4 done" in after.out, after.err) == (True, "")


def test_status_and_rerun_leave_other_stores_alone_and_create_none(cli, uri, work):
    submit(distinct_jobs(1, "ase:no_such.calculator"), "a.db", uri)
    work("a.db")
    assert cli(f"rerun --store b.db --launchpad '{uri}' --json").rows == []
    assert cli(f"status --store b.db --launchpad '{uri}' --json").rows == []
    assert (states(uri), Path("b.db").exists()) == ({"failed": 1}, False)


def test_a_job_that_is_run_again_does_not_double_the_jobs_it_added(uri, launchpad, work):
    submit(flow := flow_that_adds_a_job(), uri)
    work(uri)
    launchpad.rerun_fw(2)
    assert (work(uri), states(uri)) == (3, {"done": 4})
    assert launchpad.get_wf_by_fw_id(1).state == "COMPLETED"
    assert open_store(uri).job_store.get_output(flow[-1].uuid) > 100


def jobs(count, state, category="ml", seconds=None):
    moment = datetime.now(UTC) - timedelta(seconds=10)
    return [JobStatus(1, "job", category, state, 1, 0, moment, seconds=seconds)] * count


def test_time_left_follows_from_the_jobs_that_are_running():
    # Two workers have just finished a job of an hour each, and have ten more to do.
    queue = jobs(2, State.DONE, seconds=3600) + jobs(8, State.WAITING)
    busy = queue + jobs(2, State.RUNNING)
    assert CampaignProgress.of(busy).headline.endswith("about 300 min left")
    assert CampaignProgress.of(queue).headline == "2 of 10 done (20%), none running"
    assert (
        CampaignProgress.of(busy + jobs(8, State.WAITING, "dft")).headline == "2 of 20 done (10%)"
    )
