"""Real worker processes, against a real mongod."""

import json
import os
import signal
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from ase.build import molecule
from ase.constraints import Hookean
from fireworks import Firework, ScriptTask
from jobflow import Flow
from jobflow.managers.fireworks import flow_to_workflow

import hessflow
from hessflow import MLVibrationMaker, open_store, run, submit
from hessflow.engines.campaign.launchpad import prepare
from hessflow.engines.campaign.status import job_statuses
from hessflow.engines.campaign.supervisor import process_environments
from hessflow.errors import SettingsError
from tests.campaigns import distinct_jobs, finish, kill, run_under_fire, start, states, wait_until
from tests.engines.dynamic import highest_frequency, refine
from tests.mongod import serving
from tests.systems import gold_on_aluminium, on_platinum

CALCULATOR = "ase:ase.calculators.emt.EMT"
# These go through a launchpad in their own tests, or only join other Makers' jobs.
TESTED_ELSEWHERE = {
    "AdsorptionMaker",
    "SaddleSearchMaker",
    "StudyMaker",
    "ConfirmationMaker",
    "GuidedDFTMaker",
    "DFTVibrationMaker",
    "DFTSinglePointMaker",
    "FineTuneMaker",
    "PairedVibrationMaker",
    "ReferencesMaker",
    "SellaRefineMaker",
}


@pytest.fixture(scope="module")
def mongod(tmp_path_factory):
    """Some tests restart it, which would reopen the databases of all other files' tests."""
    yield from serving(tmp_path_factory.mktemp("mongod"))


def worker(uri, *options, **environment):
    return start("hessflow", "worker", *options, HESSFLOW_STORE=uri, **environment)


def jobs_of_every_maker():
    tethered = on_platinum()
    tethered.constraints.append(Hookean(12, 8, k=5, rt=1.5))
    # FireWorks turns text like this into dates, and dictionaries with this key into objects.
    labels = {"when": "2026-01-01T10:00:00", "_fw_name": "{{os.system}}", "ünï": "çode"}
    return [
        MLVibrationMaker("emt", relax=True).make(tethered, labels=labels, source="20260101T10"),
        MLVibrationMaker("emt", transition_state=True).make(gold_on_aluminium("bridge"), [-1]),
        MLVibrationMaker("emt").make(molecule("O2")),
        MLVibrationMaker("sevennet:7net-0").make(on_platinum()),
        hessflow.CPESMaker("emt", temperatures=(200, 400)).make(on_platinum()),
        hessflow.CalculatorVibrationMaker(CALCULATOR).make(on_platinum()),
        hessflow.CalculatorSinglePointMaker(CALCULATOR).make(tethered),
        hessflow.CleanSlabMaker("emt").make("Pt(111) 2x2x2"),
        hessflow.GuidedSlabMaker(CALCULATOR, "emt").make(on_platinum()[:-1]),
    ]


def test_every_maker_gives_the_same_document_as_it_does_locally(uri):
    makers = {name for name in hessflow.__all__ if name.endswith("Maker")} - TESTED_ELSEWHERE
    assert {type(job.maker).__name__ for job in jobs_of_every_maker()} == makers
    submit(jobs_of_every_maker(), uri)
    finish(worker(uri))
    varying = {"provenance": {"created_at", "compute_seconds", "folder"}}
    with open_store(uri) as store:
        for local in map(run, jobs_of_every_maker()):
            assert store.get(local.id).model_dump(exclude=varying) == local.model_dump(
                exclude=varying
            )
    assert not list(Path().glob("launcher_*"))


def test_flows_with_references_powerups_and_dynamic_jobs(uri, calculators):
    relaxed = MLVibrationMaker("emt", relax=True).make(on_platinum())
    refined = refine(relaxed.output)
    last = highest_frequency(refined.output)
    flow = Flow([relaxed, refined, last])
    flow.update_maker_kwargs({"fmax": 1e-4}, class_filter=MLVibrationMaker)
    submit(flow, uri)
    log = finish(worker(uri, "--category", "ml"))
    assert states(uri) == {"done": 4}
    assert log.index(") started") < log.index(") done")  # a long job is no silence
    with open_store(uri) as store:
        assert store.job_store.get_output(last.uuid) == pytest.approx(446.3, abs=0.1)


def test_processes_share_the_cores_and_each_loads_its_model_once(uri, calculators):
    processes = min(2, len(os.sched_getaffinity(0)))
    submit(distinct_jobs(30, "ase:scripted.Counted"), uri)
    finish(worker(uri, "--processes", processes, OMP_NUM_THREADS=""))
    assert states(uri) == {"done": 30}
    threads = Path("loads").read_text().split()
    assert 1 <= len(threads) <= processes
    assert set(threads) == {str(len(os.sched_getaffinity(0)) // processes)}


def test_shares_of_cores_and_gpus(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    shares = [(e["OMP_NUM_THREADS"], e["CUDA_VISIBLE_DEVICES"]) for e in process_environments(3)]
    assert shares == [("5", "2"), ("5", "3"), ("5", "2")]
    with pytest.raises(SettingsError, match="from 1 to 16"):
        process_environments(17)


def test_a_worker_takes_only_its_category_and_only_hessflow_jobs(uri, launchpad):
    ml, dft, plain = distinct_jobs(3)
    dft.update_config({"manager_config": {"_category": "dft"}})
    submit([ml, dft], uri)
    launchpad.add_wf(flow_to_workflow(plain))
    launchpad.add_wf(Firework(ScriptTask.from_str("true"), {"_category": "ml"}))
    Path("my_fworker.yaml").write_text("name: node7\ncategory: ml\nquery: '{}'\n")
    finish(worker(uri))
    found = [launchpad.get_fw_by_id(fw_id).state for fw_id in (1, 2, 3, 4)]
    assert found == ["COMPLETED", "READY", "READY", "READY"]
    finish(worker(uri, "--category", "dft"))
    assert states(uri) == {"done": 2}
    assert launchpad.get_fw_by_id(2).launches[0].fworker.name == "node7"


@pytest.mark.parametrize(("grace", "state"), [(60, "done"), (0, "waiting")])
def test_sigterm_finishes_the_job_or_hands_it_back(uri, calculators, grace, state):
    submit(distinct_jobs(2, "ase:scripted.Held"), uri)
    process = worker(uri, "--grace", grace)
    wait_until(Path("started").exists)
    os.killpg(process.pid, signal.SIGTERM)  # as SLURM does, to every process
    if grace:
        Path("go").touch()
    assert "stopped" in finish(process)
    assert sorted(states(uri).elements()) == [state, "waiting"]


def test_a_live_job_is_left_alone_and_a_dead_workers_is_taken_over(uri, launchpad, calculators):
    submit(distinct_jobs(1, "ase:scripted.Held"), uri)
    doomed = worker(uri, HESSFLOW_LOST_AFTER="3")
    wait_until(Path("started").exists)
    time.sleep(5)
    (job,) = job_statuses(launchpad)
    assert (job.state, job.attempts) == ("running", 1)
    kill(doomed)
    Path("go").touch()
    assert "was lost and is queued again" in finish(worker(uri, HESSFLOW_LOST_AFTER="3"))
    assert states(uri) == {"done": 1}


def test_a_live_job_outlasts_a_long_outage(mongod, calculators):
    uri = mongod.uri() + "&serverSelectionTimeoutMS=300"
    submit(distinct_jobs(1, "ase:scripted.Held"), uri)
    process = worker(uri, HESSFLOW_LOST_AFTER="6")
    wait_until(Path("started").exists)
    time.sleep(1)  # the launch reaches mongod's journal
    mongod.kill()
    time.sleep(6)
    mongod.start()
    time.sleep(4)
    Path("go").touch()
    assert "was lost" not in finish(process)
    assert states(uri) == {"done": 1}


def test_a_worker_that_cannot_launch_says_so_and_stops(uri, tmp_path, monkeypatch):
    (tmp_path / "purged").mkdir()
    monkeypatch.chdir(tmp_path / "purged")
    submit(distinct_jobs(1), uri)
    process = worker(uri, "--wait")
    wait_until(lambda: states(uri) == {"done": 1})
    (tmp_path / "purged").rename(tmp_path / "gone")
    assert "cannot launch jobs" in process.communicate(timeout=60)[0]
    assert process.returncode == 1


def test_a_job_that_kills_its_worker_fails_in_the_end(uri, launchpad, calculators):
    submit([*distinct_jobs(1, "ase:scripted.Fatal"), *distinct_jobs(1)], uri)
    finish(worker(uri))
    fatal, harmless = job_statuses(launchpad)
    assert (fatal.state, fatal.attempts, harmless.state) == ("failed", 5, "done")
    assert "lost 5 times" in fatal.error


def test_a_result_finished_during_an_outage_is_written_afterwards(mongod, calculators):
    uri = mongod.uri() + "&serverSelectionTimeoutMS=300"
    submit(distinct_jobs(1, "ase:scripted.Held"), uri)
    with Path("log").open("w") as log:
        process = start("hessflow", "worker", log=log, HESSFLOW_STORE=uri, HESSFLOW_LOST_AFTER="3")
        wait_until(Path("started").exists)
        mongod.kill()
        try:
            Path("go").touch()
            wait_until(lambda: "waiting for the database" in Path("log").read_text())
            still_down = datetime.now(UTC)
        finally:
            mongod.start()
        finish(process)
    with open_store(uri) as store:
        (document,) = store.find()
    assert document.provenance.created_at < still_down
    assert states(uri) == {"done": 1}
    assert mongod.secret not in Path("log").read_text()


def test_without_a_store_a_job_fails_before_it_computes(cli, uri, launchpad, calculators):
    Path("my_launchpad.yaml").write_text(json.dumps(launchpad.to_dict()))
    ours, plain = distinct_jobs(2, "ase:scripted.Counted")
    submit(ours, launchpad=uri)
    launchpad.add_wf(flow_to_workflow(plain))
    refusal = start("hessflow", "worker")
    assert "no persistent store" in refusal.communicate()[0]
    assert (refusal.returncode, states(uri)) == (1, {"waiting": 1})
    assert finish(start("rlaunch", "rapidfire")).count("has no persistent store") >= 2
    assert [launchpad.get_fw_by_id(fw_id).state for fw_id in (1, 2)] == ["FIZZLED"] * 2
    assert not Path("loads").exists()
    assert "1 failed: this worker has no persistent store" in cli(f"status --store '{uri}'").out
    assert [row["fw_id"] for row in cli(f"rerun --store '{uri}' --json").rows] == [1]
    assert "absolute path" in finish(start("rlaunch", "rapidfire", HESSFLOW_STORE="here.db"))
    cli(f"rerun --store '{uri}'")
    finish(start("rlaunch", "rapidfire", HESSFLOW_STORE=uri))
    assert states(uri) == {"done": 1}


def test_a_worker_with_another_store_does_not_scatter_results(mongod, uri, launchpad):
    submit(distinct_jobs(1), uri)
    assert "1 wait for a worker of another" in finish(worker(mongod.uri(), "--launchpad", uri))
    assert states(uri) == {"waiting": 1}
    Path("my_launchpad.yaml").write_text(json.dumps(launchpad.to_dict()))
    finish(start("rlaunch", "singleshot", HESSFLOW_STORE=mongod.uri()))
    (job,) = job_statuses(launchpad)
    assert job.state == "failed"
    assert "submitted for another store" in job.error


def test_no_password_is_kept_or_shown_anywhere(mongod, uri, launchpad, calculators):
    prepare(launchpad)
    Path("config").mkdir()
    Path("config/pad.yaml").write_text(json.dumps(launchpad.to_dict()))
    texts = []
    for command in (["hessflow", "worker"], ["rlaunch", "-l", "config/pad.yaml", "rapidfire"]):
        submit([*distinct_jobs(1), *distinct_jobs(1, "ase:scripted.Leaky")], uri)
        texts.append(finish(start(*command, HESSFLOW_STORE=uri, LEAKED=uri)))
    texts.append(finish(start("hessflow", "status", HESSFLOW_STORE=uri)))
    assert all("cannot log in to mongodb://tester:***@" in text for text in texts)
    launch_files = list(Path().glob("launcher_*/FW.json"))
    assert len(launch_files) == 2
    texts += [file.read_text() for file in launch_files]
    texts += [str(list(launchpad.db[name].find())) for name in launchpad.db.list_collection_names()]
    assert not [text for text in texts if mongod.secret in text]


def test_every_query_has_an_index(cli, uri, launchpad):
    submit(distinct_jobs(2), uri)
    launchpad.db.command("profile", 2)
    submit([*distinct_jobs(3), MLVibrationMaker("emt").make(on_platinum("S"))], uri)
    finish(worker(uri, "--category", "ml"))
    submit(distinct_jobs(1), uri)
    first = cli(f"list --json --store '{uri}'").rows[0]["id"]
    for line in (
        "status",
        "rerun",
        f"show {first[:8]}",
        "list --label number=1",
        "gibbs --kind gas",
    ):
        assert cli(f"{line} --store '{uri}'").status == 0
    queries = list(launchpad.db.system.profile.find({"planSummary": {"$exists": True}}))
    assert len(queries) > 100
    scanned = {
        query["ns"].split(".", 1)[1] for query in queries if "COLLSCAN" in query["planSummary"]
    }
    assert scanned <= {"fw_id_assigner", "system.profile"}  # the first holds one document


def test_a_campaign_under_fire_loses_and_doubles_nothing(mongod):
    numbers, final, _ = run_under_fire(mongod, systems=200, workers=3, kills=4, restarts=1)
    assert (numbers, final) == (list(range(200)), {"done": 200})
