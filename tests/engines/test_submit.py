import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from ase.io import write
from fireworks import Firework, ScriptTask
from jobflow import Flow
from pymongo.collection import Collection

from hessflow import MLVibrationMaker, run, submit
from hessflow.errors import SettingsError
from tests.campaigns import distinct_jobs, states
from tests.engines.dynamic import highest_frequency
from tests.systems import on_platinum


def chained(count):
    for first in distinct_jobs(count):
        yield from (first, highest_frequency(first.output))


def test_one_flow_of_many_systems_becomes_one_workflow_each(uri, launchpad):
    submissions = submit(Flow(list(chained(3))), uri)
    workflows = [launchpad.get_wf_by_fw_id(entry.fw_id) for entry in submissions]
    assert [sorted(fw.state for fw in wf.fws) for wf in workflows] == [["READY", "WAITING"]] * 3


def test_a_job_may_use_the_output_of_one_that_has_ended(uri, work):
    (first,) = distinct_jobs(1)
    with pytest.raises(SettingsError, match="run that job first, or submit both in one Flow"):
        submit(highest_frequency(first.output), uri)
    run(first, uri)
    submit(highest_frequency(first.output), uri)
    assert (work(uri), states(uri)) == (1, {"done": 1})


def test_queued_work_is_not_queued_twice(uri):
    first = submit(Flow(list(chained(2))), uri)
    again = submit([Flow(list(chained(3))), Flow(list(chained(3)))], uri)
    assert [entry.new for entry in again] == [False, False, True, False, False, False]
    assert [entry.fw_id for entry in again[:2]] == [entry.fw_id for entry in first]
    assert states(uri) == {"waiting": 6}


def test_simultaneous_submissions_queue_each_system_once(uri):
    batches = [list(distinct_jobs(100)) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda jobs: submit(jobs, uri), batches))
    assert states(uri) == {"waiting": 100}


def test_a_changed_setting_or_label_is_other_work(uri):
    jobs = [MLVibrationMaker("emt", step=step).make(on_platinum()) for step in (0.01, 0.02)]
    jobs.append(MLVibrationMaker("emt", step=0.01).make(on_platinum(), labels={"a": "b"}))
    assert [entry.new for entry in submit(jobs, uri)] == [True] * 3


def test_a_launchpad_in_use_keeps_its_work(uri, launchpad):
    launchpad.reset("", require_password=False)
    launchpad.add_wf(Firework(ScriptTask.from_str("true"), name="theirs"))
    (submission,) = submit(distinct_jobs(1), uri)
    assert (launchpad.get_fw_by_id(1).name, submission.fw_id) == ("theirs", 2)
    assert states(uri) == {"waiting": 1}


def test_without_a_launchpad_the_error_says_what_to_do():
    with pytest.raises(SettingsError, match="hessflow setup"):
        submit(distinct_jobs(1), "results.db")


def test_the_command_line_queues_good_files_and_names_bad_ones(cli, uri, launchpad):
    write("good.traj", on_platinum())
    write("clean.traj", on_platinum()[:12])
    Path("empty.cif").touch()
    line = f"vib empty.cif good.traj clean.traj -p emt --submit --category gpu --store '{uri}'"
    outcome = cli(f"{line} --json")
    assert outcome.status == 1
    assert ["error" in row for row in outcome.rows] == [True, False, True]
    assert launchpad.get_fw_by_id(outcome.rows[1]["fw_id"]).spec["_category"] == "gpu"
    assert "0 submitted" in cli(line).err
    assert re.search(r"gpu +1 +0 +0", cli(f"status --store '{uri}'").out)


@pytest.mark.parametrize("written", [0, 3])
def test_an_interrupted_submission_leaves_nothing_over(uri, launchpad, monkeypatch, written):
    insert = Collection.insert_many

    def cut_off(collection, documents):
        if collection.name != "fireworks":
            return insert(collection, documents)
        for document in list(documents)[:written]:
            collection.insert_one(document)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(Collection, "insert_many", cut_off)
        submit(Flow(list(chained(3))), uri)
    submit(Flow(list(chained(3))), uri)
    assert (states(uri), launchpad.workflows.count_documents({})) == ({"waiting": 6}, 3)
