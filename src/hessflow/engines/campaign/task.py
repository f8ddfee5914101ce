"""The firetask that runs a job, on a hessflow worker or under plain ``rlaunch``."""

import logging
import os
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import jobflow
from fireworks import FWAction, LaunchPad, Workflow, explicit_serialize
from fireworks.core.launchpad import WFLock
from jobflow.managers.fireworks import JobFiretask
from pymongo.errors import PyMongoError

from hessflow.engines.campaign.launchpad import keep_ids_unique
from hessflow.engines.campaign.ownership import RAN_FOR, Owner
from hessflow.engines.faults import Blame, blame_for
from hessflow.engines.local import IndexingJobStore
from hessflow.errors import (
    CommandLineWording,
    HessflowError,
    SettingsError,
    StoreError,
    reason_for,
    setting,
    without_password,
    worded_for,
)
from hessflow.store import ResultStore
from hessflow.store.errors import is_outage, no_persistent_store
from hessflow.store.mongodb import journal_job_records
from hessflow.store.opening import (
    is_uri,
    named_location,
    open_configured_store,
)

_HEARTBEATS_MISSED = 6
# Fields of a firework's spec:
_ADDED_BY = "_hessflow_added_by"  # the jobs that added this one, directly or through others
GIVEN_BACK = "_hessflow_given_back"  # whether a node has been taken for broken over this job

logger = logging.getLogger(__name__)
stopping = threading.Event()  # set once a worker process has been told to stop


def lost_after() -> float:
    """Seconds without a heartbeat after which a running job counts as lost."""
    text = os.environ.get("HESSFLOW_LOST_AFTER", "120")
    with suppress(ValueError):
        if 1 <= float(text) <= 10**6:
            return float(text)
    raise SettingsError(f"HESSFLOW_LOST_AFTER is {text!r}; it must be 1 or more seconds")


def heartbeat_interval() -> float:
    """Seconds between the heartbeats of a running job."""
    return lost_after() / _HEARTBEATS_MISSED


class JobEnd(NamedTuple):
    """What the end of a job says about its node. There is no ``blame`` if it went well."""

    fw_id: int
    blame: Blame | None = None
    reason: str = ""
    was_given_back: bool = False


def _exit_if_broken(end: JobEnd) -> None:
    """rlaunch would go on to fail every job. Left unfinished, this one is recovered as lost."""
    if end.blame is Blame.NODE:
        logger.warning("this node is broken, so it takes no more jobs")
        os._exit(1)


on_job_end: Callable[[JobEnd], None] = _exit_if_broken  # a hessflow worker puts its own here


class _JobError(HessflowError):
    """A job's failure as the launchpad keeps it: FireWorks stores `to_dict` with the launch."""

    def __init__(self, error: Exception) -> None:
        self.reason = without_password(reason_for(error))
        self.transient = is_outage(error)
        self.traceback = without_password("".join(traceback.format_exception(error)))
        super().__init__(self.reason)

    def to_dict(self) -> dict[str, object]:
        wrote_files = any(file.name != "FW.json" for file in Path().glob("*"))
        return vars(self) | {"wrote_files": wrote_files}


@explicit_serialize
class HessflowTask(JobFiretask):
    """jobflow's task, which also sends a heartbeat, checks the store and indexes the result.

    It never holds a store: that would put the password on the launchpad and in FW.json.
    """

    def run_task(self, fw_spec: dict[str, Any]) -> FWAction:
        name = f"job {self.fw_id} ({self['job'].name})"
        logger.info("%s started", name)
        keep_ids_unique(self.launchpad)
        try:
            # A failure is kept for the command line to show.
            with _heartbeat(self.launchpad, self.fw_id), worded_for(CommandLineWording()):
                _check_store(owner := Owner.in_marker(fw_spec["_hessflow"]))
                if owner.store is None:
                    taken = {"$set": {RAN_FOR: worker_store().identity}}
                    self.launchpad.fireworks.update_one({"fw_id": self.fw_id}, taken)
                if not callable(self["job"].function):  # monty leaves what it cannot import
                    raise SettingsError("the worker cannot import this job's Maker or function")
                action = super().run_task(fw_spec)
        except Exception as error:
            if stopping.is_set():  # the signal hit the job's DFT program too: leave it to recovery
                os._exit(1)
            failure = _JobError(error)
            logger.warning("%s failed: %s", name, failure.reason)
            on_job_end(JobEnd(self.fw_id, blame_for(error), failure.reason, GIVEN_BACK in fw_spec))
            raise failure from None
        on_job_end(JobEnd(self.fw_id))
        if added := action.detours + action.additions:
            self._adopt_added(added, fw_spec)
        logger.info("%s done", name)
        return action

    def _adopt_added(self, workflows: list[Workflow], fw_spec: dict[str, Any]) -> None:
        marker = fw_spec["_hessflow"]
        _remove_jobs_added_by(self.launchpad, self.fw_id, marker["key"])
        for workflow in workflows:
            adopt(workflow, marker)
            for firework in workflow.fws:
                firework.spec[_ADDED_BY] = [*fw_spec.get(_ADDED_BY, ()), self.fw_id]


def adopt(workflow: Workflow, marker: dict[str, Any]) -> None:
    """Give the jobs of a workflow from jobflow our task, a category and the ``marker``.

    The marker holds the submission's key and folder, its `Owner` and its `Subject`.
    """
    for firework in workflow.fws:
        firework.tasks = [HessflowTask(job=task["job"], store=None) for task in firework.tasks]
        firework.spec["_hessflow"] = marker
        firework.spec.setdefault("_category", "ml")  # else no worker with a category would run it
        maker = firework.tasks[0]["job"].maker
        potential = getattr(maker, "potential", getattr(maker, "guide", None))
        if isinstance(potential, str):
            backend = potential.partition(":")[0]
            firework.spec["_hessflow_backend"] = backend
            if (backend, firework.spec["_category"]) == ("ocp", "ml"):
                firework.spec["_category"] = "ocp"


def worker_store(location: str | None = None) -> ResultStore:
    """This process's store, opened on the first call and handed to jobflow."""
    if not _is_store_open():
        if (store := open_configured_store(location)) is None:
            raise no_persistent_store()
        journal_job_records(store.job_store)
        jobflow.SETTINGS.JOB_STORE = IndexingJobStore(store)
    return jobflow.SETTINGS.JOB_STORE.results


def _is_store_open() -> bool:
    return isinstance(jobflow.SETTINGS.JOB_STORE, IndexingJobStore)


def _remove_jobs_added_by(launchpad: LaunchPad, fw_id: int, key: str) -> None:
    """A finished job that is run again adds its jobs anew, and FireWorks would keep both sets."""
    added = {"spec._hessflow.key": key, f"spec.{_ADDED_BY}": fw_id}
    if not (gone := launchpad.fireworks.distinct("fw_id", added)):
        return
    with WFLock(launchpad, fw_id):
        workflow = launchpad.workflows.find_one({"nodes": fw_id})
        links = Workflow.Links(
            {
                parent: [child for child in children if child not in gone]
                for parent, children in workflow["links"].items()
                if int(parent) not in gone
            }
        )
        states = {id: state for id, state in workflow["fw_states"].items() if int(id) not in gone}
        kept = links.to_db_dict() | {"fw_states": states}
        launchpad.workflows.update_one({"nodes": fw_id}, {"$set": kept})
        launchpad.launches.delete_many({"fw_id": {"$in": gone}})
        launchpad.fireworks.delete_many(added)


def _check_store(expected: Owner) -> None:
    # Under rlaunch the store is first opened here, inside one launch's own folder.
    location = None if _is_store_open() else named_location(None)
    if location and not is_uri(location) and not Path(location).expanduser().is_absolute():
        raise StoreError(f"HESSFLOW_STORE is {location}; on a worker it must be an absolute path")
    if not Owner.of(store := worker_store()).takes_jobs_of(expected):
        raise StoreError(
            f"this job was submitted for another store than the worker's, {store.name}; "
            f"give both the same {setting('store')} or jobflow.yaml"
        )


@contextmanager
def _heartbeat(launchpad: LaunchPad, fw_id: int) -> Iterator[None]:
    """Tell the launchpad every few seconds that the job is alive; FireWorks does so hourly."""
    finished, interval = threading.Event(), heartbeat_interval()

    def beat() -> None:
        while not finished.wait(interval):
            with suppress(PyMongoError, ValueError):  # an outage, or a launch that it undid
                for launch in launchpad.launches.find({"fw_id": fw_id, "launch_dir": folder}):
                    launchpad.ping_launch(launch["launch_id"])

    folder = str(Path.cwd())
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
