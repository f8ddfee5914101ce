"""A node's worker: keep some worker processes running, and recover lost jobs meanwhile."""

import itertools
import logging
import math
import multiprocessing
import os
import re
import secrets
import signal
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import psutil
from fireworks import LaunchPad

from hessflow.engines.campaign import recovery
from hessflow.engines.campaign.launchpad import (
    claim_turn,
    describe,
    open_launchpad,
    prepare,
)
from hessflow.engines.campaign.ownership import OURS
from hessflow.engines.campaign.task import JobEnd, lost_after, stopping, worker_store
from hessflow.engines.campaign.worker import (
    GAVE_UP,
    POLL_SECONDS,
    WorkerSettings,
    log_one_line_per_event,
    stop_on,
    work,
)
from hessflow.engines.faults import SUSPECTS_IN_A_ROW, Blame
from hessflow.errors import NodeError, SettingsError, action, setting
from hessflow.potentials.loading import missing_backends
from hessflow.store.errors import briefly
from hessflow.store.results import LONGEST_OUTAGE

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_READY = {"state": "READY"}
_BUSY = {"$or": [{"state": {"$in": ["READY", "RUNNING"]}}, {"state": "RESERVED", "launches": []}]}

logger = logging.getLogger(__name__)


def process_environments(processes: int) -> list[dict[str, str]]:
    """Each process's share of the cores that this one may use, and of the GPUs that it is given."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    if not 1 <= processes <= cores:
        raise SettingsError(
            f"{setting('processes')} must be from 1 to {cores}, the cores available here"
        )
    limit = os.environ.get("OMP_NUM_THREADS", "")
    threads = min(cores // processes, int(limit) if limit.isdigit() and int(limit) else cores)
    environments = [dict.fromkeys(_THREAD_VARIABLES, str(threads)) for _ in range(processes)]
    if gpus := os.environ.get("CUDA_VISIBLE_DEVICES"):
        for environment, gpu in zip(environments, itertools.cycle(gpus.split(","))):
            environment["CUDA_VISIBLE_DEVICES"] = gpu
    return environments


class WorkerProcess:
    """One share of the node, such as a GPU, and the process that works on it.

    ``suspects`` are the jobs that have failed, in ways that may be the node's, since one went well.
    """

    def __init__(self, settings: WorkerSettings, environment: dict[str, str]) -> None:
        self.settings, self.environment = settings, environment
        self.suspects: list[JobEnd] = []
        self.has_succeeded = False
        self.start()

    def start(self) -> None:
        name = f"launcher_{datetime.now():%Y-%m-%d-%H-%M}_{secrets.token_hex(4)}_"
        self.folder_prefix = Path.cwd() / name
        # A spawned process reads these as it starts, and gets the URI by pipe, not as an argument.
        os.environ.update(self.environment)
        context = multiprocessing.get_context("spawn")
        self._pipe, child_pipe = context.Pipe(duplex=False)
        arguments = self.settings, self.folder_prefix, child_pipe
        self.process = context.Process(target=work, args=arguments)
        self.process.start()

    def is_broken(self, has_jobs_to_try: bool) -> bool:
        """Whether the suspects failed through the node's fault, by the process's reports."""
        with suppress(EOFError):
            while self._pipe.poll():
                self._note(self._pipe.recv())
        return bool(self.suspects) and (
            self.suspects[-1].blame is Blame.NODE
            or len(self.suspects) >= SUSPECTS_IN_A_ROW
            or not (has_jobs_to_try or self.has_succeeded)
        )

    def _note(self, end: JobEnd) -> None:
        if end.blame is None:
            self.suspects, self.has_succeeded = [], True
        # A job that fails on a second node, where others went well, has itself to blame.
        elif end.blame is Blame.NODE or not (end.was_given_back and self.has_succeeded):
            self.suspects.append(end)

    def kill(self) -> None:
        """Kill the process, and the programs that its job started."""
        if not self.process.is_alive():
            return
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(self.process.pid).children(recursive=True):
                child.kill()
        self.process.kill()
        self.process.join()


class Supervisor:
    """Runs until SIGTERM or Ctrl-C or, unless told to ``wait``, until its queue is empty.

    A process on a broken node is not replaced. Its jobs go back, and the run ends in an error.
    """

    def __init__(self, settings: WorkerSettings, processes: int, wait: bool, grace: float) -> None:
        self.settings, self.wait, self.grace = settings, wait, grace
        self.environments = process_environments(processes)
        self.query = settings.load_fworker().query
        self.lost_after = lost_after()
        self._workers: list[WorkerProcess] = []
        self._faults: list[JobEnd] = []
        self._crashed: tuple[str, ...] = ()
        self._last_busy = self._last_answer = time.monotonic()
        self._last_outage = -math.inf

    def run(self) -> None:
        """Work until there is a reason to stop. Raises `NodeError` if the node is broken."""
        log_one_line_per_event()
        with open_launchpad(self.settings.launchpad, self.settings.store) as launchpad:
            prepare(launchpad)
            store = worker_store(self.settings.store)
            logger.info("taking jobs from %s; results go to %s", describe(launchpad), store.name)
            stop_on(signal.SIGTERM, signal.SIGINT)
            self._workers = [WorkerProcess(self.settings, share) for share in self.environments]
            try:
                while not stopping.is_set() and self._tend(launchpad):
                    time.sleep(POLL_SECONDS)
            finally:
                stopped = self._stop_workers()
            if stopped or self._crashed:
                recovery.recover(launchpad, self._crashed, stopped)
            self._retire_broken(launchpad, has_jobs_to_try=stopping.is_set())
            if self._faults:
                raise NodeError(
                    f"this node cannot run jobs: {self._faults[-1].reason}; the "
                    f"{len(self._faults)} that it tried are queued again, so mend it or use another"
                )
            logger.info("stopped" if stopping.is_set() else _why_idle(launchpad))

    def _tend(self, launchpad: LaunchPad) -> bool:
        """Replace ended processes and recover lost jobs. Returns whether to go on."""
        if any(worker.process.exitcode == GAVE_UP for worker in self._workers):
            raise SettingsError("this worker cannot launch jobs; the lines above say why")
        try:
            self._replace_ended(launchpad)
            if not self._workers:
                return False
            # After an outage every heartbeat is old, so give the living time to send another.
            if time.monotonic() - self._last_outage < self.lost_after / 2:
                launchpad.db.command("ping")
                go_on = True
            else:
                self._recover(launchpad)
                go_on = self.wait or not self._is_finished(launchpad)
        except Exception as error:  # FireWorks wraps an outage in errors of its own
            self._last_outage = time.monotonic()
            if not self.wait and self._last_outage - self._last_answer > LONGEST_OUTAGE:
                raise
            logger.warning("waiting for the launchpad: %s", briefly(error))
            return True
        self._last_answer = time.monotonic()
        return go_on

    def _replace_ended(self, launchpad: LaunchPad) -> None:
        ended = [worker for worker in self._workers if worker.process.exitcode is not None]
        has_suspects = any(worker.suspects for worker in self._workers)
        self._retire_broken(launchpad, not has_suspects or self._has_work(launchpad))
        for worker in ended:
            if status := worker.process.exitcode:
                logger.warning("a worker process ended with status %s", status)
                self._crashed += (str(worker.folder_prefix),)
            if worker in self._workers:
                worker.start()

    def _retire_broken(self, launchpad: LaunchPad, has_jobs_to_try: bool) -> None:
        for worker in [each for each in self._workers if each.is_broken(has_jobs_to_try)]:
            worker.process.terminate()
            worker.process.join(self.grace)  # it may still be writing down its last failure
            worker.kill()
            recovery.recover(launchpad, stopped=(str(worker.folder_prefix),))
            recovery.give_back(launchpad, [end.fw_id for end in worker.suspects])
            logger.warning("a worker process stops, and gives its jobs back")
            self._faults += worker.suspects
            self._workers.remove(worker)

    def _recover(self, launchpad: LaunchPad) -> None:
        if self._crashed or claim_turn(launchpad, "recovery", self.lost_after / 4):
            recovery.recover(launchpad, self._crashed)
            self._crashed = ()

    def _any_job(self, launchpad: LaunchPad, state: object) -> bool:
        return launchpad.fireworks.find_one({"$and": [self.query, state]}, ["_id"]) is not None

    def _has_work(self, launchpad: LaunchPad) -> bool:
        """Whether a job is ready for this worker, or running on it."""
        folders = "|".join(re.escape(str(worker.folder_prefix)) for worker in self._workers)
        mine = {"state": "RUNNING", "launch_dir": {"$regex": f"^({folders})"}}
        held = {
            "state": "RUNNING",
            "launches": {"$in": launchpad.launches.distinct("launch_id", mine)},
        }
        return self._any_job(launchpad, _READY) or self._any_job(launchpad, held)

    def _is_finished(self, launchpad: LaunchPad) -> bool:
        if self._has_work(launchpad):
            self._last_busy = time.monotonic()
            return False
        # Stay long enough to see whether the jobs that others hold are still alive.
        if (
            self._any_job(launchpad, _BUSY)
            and time.monotonic() - self._last_busy < 2 * self.lost_after
        ):
            return False
        return not recovery.recover(launchpad) and not self._any_job(launchpad, _READY)

    def _stop_workers(self) -> tuple[str, ...]:
        """Give jobs ``grace`` seconds to finish. Returns the folders of those that did not."""
        for worker in self._workers:
            worker.process.terminate()
        deadline = time.monotonic() + self.grace
        for worker in self._workers:
            worker.process.join(max(0, deadline - time.monotonic()))
        late = [worker for worker in self._workers if worker.process.exitcode != 0]
        for worker in late:
            worker.kill()
        return tuple(str(worker.folder_prefix) for worker in late)


def _why_idle(launchpad: LaunchPad) -> str:
    """Say that no jobs are left, and what the jobs that this worker cannot take wait for."""
    ready, message = OURS | _READY, "no jobs are left for this worker"
    if others := launchpad.fireworks.count_documents(ready):
        message += f"; {others} wait for a worker of another category or store"
    backends = launchpad.fireworks.distinct("spec._hessflow_backend", ready)
    if extras := [name for name in missing_backends() if name in backends]:
        message += f", or with the {' or the '.join(extras)} extra"
    return f"{message} (see {action('status')})" if others else message
