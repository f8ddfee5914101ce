"""Real worker processes, and a campaign that is run under fire."""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from hessflow import MLVibrationMaker, open_store, submit
from hessflow.engines.campaign.launchpad import open_launchpad
from hessflow.engines.campaign.status import job_statuses
from tests.systems import on_platinum

BIN = Path(sys.executable).parent


def start(program, *arguments, log=subprocess.PIPE, **environment):
    """In a process group of its own, so that it can be killed as a node would be."""
    return subprocess.Popen(
        [BIN / program, *map(str, arguments)],
        env=os.environ | environment,
        stdout=log,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def finish(process, timeout=180):
    """Its output, once it has ended well."""
    try:
        output = process.communicate(timeout=timeout)[0]
    finally:
        kill(process)
    assert process.returncode == 0, output
    return output


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


def states(uri):
    with open_launchpad(uri) as launchpad:
        return Counter(job.state for job in job_statuses(launchpad))


def distinct_jobs(count, potential="emt"):
    maker = MLVibrationMaker(potential)
    for number in range(count):
        atoms = on_platinum(height=1.3 + number * 1e-5, size=(2, 2, 2))
        yield maker.make(atoms, labels={"number": number})


def run_under_fire(mongod, systems, workers, kills, restarts, seed=0):
    """Kill workers and mongod with SIGKILL as results come in, and submit everything twice.

    Returns each system's number once per stored result, the jobs' states, and how many launches
    were cut short.
    """
    uri, rng = mongod.uri(), random.Random(seed)
    faults = ["kill"] * kills + ["restart"] * restarts + ["resubmit"]
    rng.shuffle(faults)
    with Path("workers.log").open("a") as log, open_store(uri) as store:

        def start_worker():
            options = ["worker", "--wait", "--store", uri, "--launchpad", uri]
            return start("hessflow", *options, log=log, HESSFLOW_LOST_AFTER="6")

        submit(distinct_jobs(systems), uri, uri)
        running = [start_worker() for _ in range(workers)]
        try:
            for index, fault in enumerate(faults, start=1):
                due = 0.9 * systems * index / len(faults)
                wait_until(lambda due=due: store.count() >= due)
                time.sleep(rng.uniform(0, 0.05))
                if fault == "kill":
                    victim = running.pop(0)  # the oldest, which is surely at work
                    kill(victim)
                    running.append(start_worker())
                elif fault == "restart":
                    mongod.kill()
                    mongod.start()
                    running = [w if w.poll() is None else start_worker() for w in running]
                else:
                    submit(distinct_jobs(systems), uri, uri)
            wait_until(lambda: set(states(uri)) <= {"done", "failed"}, timeout=600)
        finally:
            for worker in running:
                kill(worker)
        numbers = sorted(int(document.labels["number"]) for document in store.find())
    with open_launchpad(uri) as launchpad:
        return (
            numbers,
            states(uri),
            launchpad.launches.count_documents({"state": {"$ne": "COMPLETED"}}),
        )
