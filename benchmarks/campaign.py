"""Submission, overhead, scaling and faults, on a mongod of its own (which must be on PATH).

python -m benchmarks.campaign [submit] [overhead] [workers] [faults]
"""

import os
import sys
import tempfile
import time
from contextlib import chdir
from datetime import datetime
from pathlib import Path
from statistics import mean

import psutil
from ase.io import write
from jobflow import job
from jobflow.managers.fireworks import flow_to_workflow

from hessflow import MLVibrationMaker, open_store, submit
from hessflow.engines.campaign.launchpad import open_launchpad, prepare, set_up
from tests.campaigns import distinct_jobs, finish, run_under_fire, start
from tests.mongod import Mongod
from tests.systems import methoxy_on_platinum


def structures(count, size):
    slab = methoxy_on_platinum(size)
    slab.info.clear()
    for number in range(count):
        atoms = slab.copy()
        atoms.positions[-5:, 2] += number * 1e-5
        yield atoms


def run(uri, *command):
    """Run a program to its end, with the configuration that `hessflow setup` writes."""
    folder = Path(tempfile.mkdtemp(dir=".")).absolute()
    set_up(uri, folder)
    files = {"FW_CONFIG_FILE": "FW_config.yaml", "JOBFLOW_CONFIG_FILE": "jobflow.yaml"}
    environment = {name: str(folder / file) for name, file in files.items()}
    with chdir(folder):
        finish(start(*command, OMP_NUM_THREADS="1", **environment), timeout=3000)


def seconds_per_job(uri, warm_up=5):
    """From the launchpad's own time stamps, so without the start of the worker."""
    with open_launchpad(uri) as launchpad:
        launches = list(launchpad.launches.find({}, ["state", "time_end"]))
    assert all(launch["state"] == "COMPLETED" for launch in launches)
    ends = sorted(datetime.fromisoformat(launch["time_end"]) for launch in launches)[warm_up:]
    return (ends[-1] - ends[0]).total_seconds() / (len(ends) - 1)


def submission(mongod, count=5000):
    write("systems.traj", list(structures(count, (4, 4, 4))))
    started = time.perf_counter()
    run(mongod.uri(), "hessflow", "vib", Path("systems.traj@:").absolute(), "-p", "emt", "--submit")
    print(
        f"submit {count} systems of 69 atoms, command line: {time.perf_counter() - started:.1f} s"
    )
    maker, systems = MLVibrationMaker("emt"), list(structures(count, (4, 4, 4)))
    started = time.perf_counter()
    submit(map(maker.make, systems), uri := mongod.uri(), uri)
    print(f"the same from Python: {time.perf_counter() - started:.1f} s")
    started = time.perf_counter()
    run(uri, "hessflow", "status")
    print(f"hessflow status: {time.perf_counter() - started:.1f} s")


def overhead(mongod):
    """Time per job, less the job's own calculation."""
    with open_launchpad(uri := mongod.uri()) as launchpad:
        prepare(launchpad)
        launchpad.bulk_add_wfs([flow_to_workflow(job(os.getpid)()) for _ in range(500)])
    run(uri, "rlaunch", "rapidfire")
    bare = seconds_per_job(uri)
    print(f"bare jobflow job, rlaunch, 500 jobs: {bare * 1000:.1f} ms a job")
    rlaunch, worker = ("rlaunch", "rapidfire"), ("hessflow", "worker")
    for command, count in [(rlaunch, 500), (worker, 500), (worker, 5000)]:
        submit(distinct_jobs(count), uri := mongod.uri(), uri)
        before = sum(psutil.Process(mongod.process.pid).cpu_times()[:2])
        run(uri, *command)
        load = (sum(psutil.Process(mongod.process.pid).cpu_times()[:2]) - before) / count
        with open_store(uri) as store:
            ours = seconds_per_job(uri) - mean(d.provenance.compute_seconds for d in store.find())
        print(
            f"hessflow job, {' '.join(command)}, {count} jobs: {ours * 1000:.1f} ms a job, "
            f"{ours / bare:.2f}× the bare job; mongod used {load * 1000:.1f} ms of CPU a job"
        )


def workers(mongod, count=100):
    maker, times = MLVibrationMaker("sevennet:7net-0"), []
    for processes in (1, 2):
        submit(map(maker.make, structures(count, (3, 3, 4))), uri := mongod.uri(), uri)
        run(uri, "hessflow", "worker", "--processes", processes)
        times.append(seconds_per_job(uri))
        print(f"{processes} single-threaded, 7net-0, 41 atoms: {60 / times[-1]:.0f} jobs a minute")
    print(f"two over one: {times[0] / times[1]:.2f}×")


def faults(mongod, systems=1000, kills=20, restarts=2):
    started = time.perf_counter()
    numbers, states, cut = run_under_fire(mongod, systems, 3, kills, restarts)
    print(
        f"{systems} systems, {kills} kills, {restarts} restarts, submitted twice: "
        f"{len(numbers)} results, {len(set(range(systems)) - set(numbers))} lost, "
        f"{len(numbers) - len(set(numbers))} doubled; "
        f"{cut} launches cut short; jobs {states}; {time.perf_counter() - started:.0f} s"
    )


if __name__ == "__main__":
    parts = {"submit": submission, "overhead": overhead, "workers": workers, "faults": faults}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("database").mkdir()
        server = Mongod(Path("database").absolute())
        os.environ["HOME"] = folder  # the programs must not find the user's own launchpad
        try:
            for name in sys.argv[1:] or parts:
                parts[name](server)
        finally:
            server.kill()
