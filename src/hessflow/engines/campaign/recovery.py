"""Put right what a dead worker or a database outage left half done.

FireWorks changes a job's state in several writes, and can be stopped between any two. Its
``detect_lostruns`` covers one of those gaps, after four hours, and never breaks a lock.
"""

import logging
import time
from collections.abc import Collection

from fireworks import FWAction, LaunchPad

from hessflow.engines.campaign.failures import DISMISSED, settled_failures
from hessflow.engines.campaign.ownership import OURS, Owner
from hessflow.engines.campaign.status import JobStatus, State, job_statuses
from hessflow.engines.campaign.task import GIVEN_BACK, lost_after
from hessflow.errors import SettingsError
from hessflow.store import ResultStore

MOST_LOSSES = 5  # a job that kills its worker, by using all memory, must not go on for ever
LONGEST_LOCK = 5.0  # seconds; a live worker holds a workflow's lock for milliseconds
_UNSETTLED = ["RESERVED", "RUNNING", "FIZZLED"]

logger = logging.getLogger(__name__)


def recover(
    launchpad: LaunchPad, crashed: tuple[str, ...] = (), stopped: tuple[str, ...] = ()
) -> int:
    """Requeue lost jobs, and return their number.

    ``crashed`` and ``stopped`` start the folder names of workers that are known to be gone, so
    their jobs need not wait. Being stopped does not count against a job.
    """
    _break_stale_locks(launchpad)
    requeued = 0
    for job in job_statuses(launchpad, _UNSETTLED):
        folder = (job.launch_dir or "") if job.state is State.RUNNING else ""
        if job.state is not State.LOST and not folder.startswith(crashed + stopped):
            continue
        if _delete_if_orphan(launchpad, job.fw_id):
            continue
        losses = job.losses if folder.startswith(stopped) else job.losses + 1
        if losses >= MOST_LOSSES and job.launch_id and not _has_finished(launchpad, job):
            _give_up(launchpad, job)
        elif _requeue(launchpad, job, losses):
            logger.warning("job %d (%s) was lost and is queued again", job.fw_id, job.name)
            requeued += 1
    return requeued


def rerun(
    launchpad: LaunchPad,
    fw_ids: Collection[int] = (),
    owner: Owner | None = None,
    store: ResultStore | None = None,
) -> list[JobStatus]:
    """Requeue the failed and lost jobs with ``fw_ids``, or else all that are not settled.

    Returns them as they were. ``store`` is as for `settled_failures`.
    """
    _break_stale_locks(launchpad)
    jobs = [job for job in job_statuses(launchpad, _UNSETTLED, owner) if job.error]
    if others := set(fw_ids) - {job.fw_id for job in jobs}:
        raise SettingsError(f"job {min(others)} is not a failed or lost job of this store")
    fw_ids = (
        fw_ids
        or {job.fw_id for job in jobs} - settled_failures(launchpad, jobs, owner, store).keys()
    )
    wanted = [job for job in jobs if job.fw_id in fw_ids]
    return [job for job in wanted if _requeue(launchpad, job)]


def give_back(launchpad: LaunchPad, fw_ids: list[int]) -> None:
    """Requeue jobs that failed because their node is broken. It does not count against them."""
    launchpad.fireworks.update_many(
        {"fw_id": {"$in": fw_ids}}, {"$set": {f"spec.{GIVEN_BACK}": True}}
    )
    jobs = [job for job in job_statuses(launchpad, ["FIZZLED"]) if job.fw_id in fw_ids]
    if held := [job for job in jobs if not _requeue(launchpad, job, job.losses)]:
        _break_stale_locks(launchpad)  # which waits for the live ones
        for job in held:
            _requeue(launchpad, job, job.losses)


def _requeue(launchpad: LaunchPad, job: JobStatus, losses: int = 0) -> bool:
    """Queue the job again, unless someone else is dealing with it. Returns whether it was."""
    if not _is_unchanged(launchpad, job):
        return False
    if _has_finished(launchpad, job):
        launchpad._refresh_wf(job.fw_id)  # only the bookkeeping was cut off; no public call does it
        return True
    stale = {"fw_id": job.fw_id, "state": "RUNNING"}
    launchpad.launches.update_many(stale, {"$set": {"state": "FIZZLED"}})
    launchpad.fireworks.update_one(
        {"fw_id": job.fw_id},
        {"$set": {"spec._hessflow_losses": losses}, "$unset": {f"spec.{DISMISSED}": ""}},
    )
    launchpad.rerun_fw(job.fw_id)
    return True


def _give_up(launchpad: LaunchPad, job: JobStatus) -> None:
    if not _is_unchanged(launchpad, job):
        return
    reason = (
        f"lost {MOST_LOSSES} times; last, {job.error or 'its worker died, perhaps out of memory'}"
    )
    failure = FWAction(stored_data={"_exception": {"_details": {"reason": reason}}})
    launchpad.complete_launch(job.launch_id, failure, "FIZZLED")


def _has_finished(launchpad: LaunchPad, job: JobStatus) -> bool:
    return bool(launchpad.launches.find_one({"launch_id": job.launch_id, "state": "COMPLETED"}))


def _is_unchanged(launchpad: LaunchPad, job: JobStatus) -> bool:
    """False if someone else has acted since ``job`` was read, or still holds its workflow."""
    firework = launchpad.fireworks.find_one({"fw_id": job.fw_id}, ["launches", "state"])
    return (
        firework["state"] in _UNSETTLED
        and max(firework["launches"], default=None) == job.launch_id
        and bool(launchpad.workflows.find_one({"nodes": job.fw_id, "locked": {"$exists": False}}))
    )


def _delete_if_orphan(launchpad: LaunchPad, fw_id: int) -> bool:
    """A job that another was adding when cut off is in no workflow, and will be added anew."""
    if launchpad.workflows.find_one({"nodes": fw_id}, ["_id"]):
        return False
    launchpad.fireworks.delete_one({"fw_id": fw_id})
    return True


def _break_stale_locks(launchpad: LaunchPad) -> None:
    """Unlock the workflows that a dead worker held, and finish the step that it was taking."""
    locked = [
        (workflow, first["spec"]["_hessflow"]["key"])
        for workflow in launchpad.workflows.find({"locked": True})
        if (first := launchpad.fireworks.find_one(OURS | {"fw_id": workflow["nodes"][0]}))
    ]
    if locked:
        time.sleep(min(LONGEST_LOCK, lost_after() / 4))
    for workflow, key in locked:
        unchanged = {"_id": workflow["_id"], "locked": True, "updated_on": workflow["updated_on"]}
        if not launchpad.workflows.update_one(unchanged, {"$unset": {"locked": ""}}).modified_count:
            continue
        for fw_id in launchpad.fireworks.distinct("fw_id", {"spec._hessflow.key": key}):
            _delete_if_orphan(launchpad, fw_id)
        # The workflow is written after its fireworks. Set back any that completed ahead of it,
        # and FireWorks redoes the step: it derives each state from the launches.
        for fw_id in workflow["nodes"]:
            if workflow["fw_states"][str(fw_id)] != "COMPLETED":
                ahead = {"fw_id": fw_id, "state": "COMPLETED"}
                launchpad.fireworks.update_one(ahead, {"$set": {"state": "RUNNING"}})
        for fw_id in workflow["nodes"]:
            launchpad._refresh_wf(fw_id)
