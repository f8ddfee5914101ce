"""A broken machine stops and gives its jobs back; a bad input only fails itself."""

import errno
import os
import subprocess
from pathlib import Path

import psutil
import pytest
from ase.io import write

from hessflow import MLVibrationMaker, run, submit
from hessflow.engines.campaign import supervisor
from hessflow.engines.campaign.status import job_statuses
from hessflow.engines.campaign.task import JobEnd
from hessflow.engines.faults import Blame, blame_for
from hessflow.errors import RunError
from tests.campaigns import distinct_jobs, kill, start, states, wait_until
from tests.systems import on_platinum


def raised_by(function, *arguments, **options):
    with pytest.raises(Exception) as caught:  # noqa: PT011
        function(*arguments, **options)
    return caught.value


def test_who_is_to_blame(calculators, monkeypatch):
    def of_job(potential):
        return raised_by(run, MLVibrationMaker(potential).make(on_platinum()))

    monkeypatch.syspath_prepend(".")
    Path("incomplete.py").write_text("import no_such_dependency")
    errors = {
        Blame.NODE: [
            RuntimeError("CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate`"),
            RunError("VASP failed: libmkl_rt.so.2: cannot open shared object file"),
            OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
            raised_by(subprocess.run, ["no_such_program"]),
            raised_by(subprocess.run, "no_such_program 2>&-", shell=True, check=True),
        ],
        Blame.EITHER: [
            RuntimeError("CUDA out of memory. Tried to allocate 20.00 GiB"),
            RuntimeError("CUDA error: device-side assert triggered"),
            of_job("ase:incomplete.calculator"),
        ],
        Blame.INPUT: [
            RunError("the electrons did not converge"),
            raised_by(Path("OUTCAR").read_text),
            raised_by(subprocess.run, ["false"], check=True),
            of_job("ase:no_such.calculator"),
        ],
    }
    for blame, examples in errors.items():
        assert [blame_for(error) for error in examples] == [blame] * len(examples)


@pytest.mark.parametrize(
    ("message", "tried"), [("CUDA error: unknown", 1), ("CUDA out of memory", 3), ("no d band", 5)]
)
def test_a_local_batch_stops_on_a_broken_machine(cli, calculators, monkeypatch, message, tried):
    monkeypatch.syspath_prepend(".")
    monkeypatch.setenv("FAILURE", message)
    write("O.traj", on_platinum())
    outcome = cli(f"vib {'O.traj ' * 5} -p ase:scripted.Failing --json")
    assert (outcome.status, len(outcome.rows)) == (1, 5)
    assert sum(message in row["error"] for row in outcome.rows) == tried


def test_suspicion_falls_on_the_node_only_while_no_job_goes_well(monkeypatch):
    def verdicts(*ends, has_jobs_to_try=True):
        worker = supervisor.WorkerProcess(None, {})
        worker._pipe, reports = supervisor.multiprocessing.Pipe(duplex=False)
        return [reports.send(end) or worker.is_broken(has_jobs_to_try) for end in ends]

    monkeypatch.setattr(supervisor.WorkerProcess, "start", lambda _: None)
    good, full = JobEnd(1), JobEnd(2, Blame.EITHER)
    assert verdicts(good, full, full, good, full, full, full) == [False] * 6 + [True]
    assert verdicts(full, has_jobs_to_try=False) == [True]
    assert not any(verdicts(good, *[full._replace(was_given_back=True)] * 4))


def test_a_broken_worker_gives_its_job_back_and_never_shows_its_password(
    mongod, uri, launchpad, calculators
):
    (first,) = distinct_jobs(1, "ase:scripted.Held")
    first.update_config({"manager_config": {"_priority": 1}})
    submit([first, *distinct_jobs(4, "ase:scripted.Failing")], uri)
    process = start("hessflow", "worker", "--wait", "--store", uri, FAILURE="CUDA error: unknown")
    try:
        wait_until(Path("started").exists)
        parent = psutil.Process(process.pid)
        lines = [" ".join(each.cmdline()) for each in (parent, *parent.children(recursive=True))]
        Path("go").touch()
        output = process.communicate(timeout=120)[0]
    finally:
        kill(process)
    assert "worker --wait --store" in lines[0]
    assert mongod.secret not in " ".join([*lines, output])
    assert (process.returncode, states(uri)) == (1, {"done": 1, "waiting": 4})
    assert "this node cannot run jobs: RuntimeError('CUDA error" in output
    assert [job.losses for job in job_statuses(launchpad)] == [0] * 5
