"""Failures that need no more attention: their input has since succeeded, or they were dismissed.

Nothing is deleted. Such a job stays on the launchpad as it was, and can still be run again.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from fireworks import LaunchPad
from pymongo import UpdateOne

from hessflow.engines.campaign.launchpad import open_launchpad
from hessflow.engines.campaign.ownership import OURS, Owner, configured_owner
from hessflow.engines.campaign.status import JobStatus, State, job_statuses, moment_of
from hessflow.engines.subjects import TASK, successes
from hessflow.errors import SettingsError, action
from hessflow.store import ResultStore
from hessflow.store.opening import StoreOrLocation
from hessflow.store.rows import value_at

DISMISSED = "_hessflow_dismissed"  # in a firework's spec: how many attempts had been made by then
_KEY, _STRUCTURES, _SOURCE = (f"spec._hessflow.{each}" for each in ("key", "structures", "source"))
_HASHES = (_STRUCTURES, _SOURCE, f"spec.{TASK}")


@dataclass
class _Attempt:
    """The jobs of one submission that have a hash in common."""

    first_job: int
    submitted_at: datetime
    structures: str | None
    has_succeeded: bool = True
    has_failed: bool = False


def settled_failures(
    launchpad: LaunchPad, jobs: list[JobStatus], owner: Owner | None, store: ResultStore | None
) -> dict[int, str]:
    """Return the ids of those failed jobs that need no more attention, each with the reason.

    Only work that began after a failure makes up for it: with several potentials side by side,
    or several structures under one name, the others' success says nothing about it.
    The ``store`` knows of work that was done without the launchpad.
    """
    failed = {job.fw_id: job for job in jobs if job.state is State.FAILED}
    if not failed:
        return {}
    fields = ["fw_id", f"spec.{DISMISSED}", *_HASHES]
    fireworks = list(launchpad.fireworks.find({"fw_id": {"$in": list(failed)}}, fields))
    wanted = {path: {value_at(each, path) for each in fireworks} - {None} for path in _HASHES}
    attempts = _attempts(launchpad, wanted, owner)
    run_here = successes(store, set().union(*wanted.values())) if store else {}

    def made_up_for(firework: dict[str, Any], failed_at: datetime) -> Iterator[str]:
        for path in _HASHES:
            if (hash := value_at(firework, path)) is None:
                continue
            others = attempts[hash].values()
            if path == _SOURCE and any(
                each.submitted_at < failed_at
                and not each.has_failed
                and each.structures != value_at(firework, _STRUCTURES)
                for each in others
            ):
                continue  # a name, such as a scratch file's, that stands for many structures
            for each in others:
                if each.has_succeeded and each.submitted_at > failed_at:
                    yield f"has since succeeded as job {each.first_job}"
            if run_here.get(hash, failed_at) > failed_at:
                yield "has since succeeded without the launchpad"

    settled = {}
    for firework in fireworks:
        job = failed[firework["fw_id"]]
        if reason := next(made_up_for(firework, job.updated_at), None):
            settled[job.fw_id] = reason
        elif firework["spec"].get(DISMISSED) == job.attempts:
            settled[job.fw_id] = "was dismissed"
    return settled


def _attempts(
    launchpad: LaunchPad, wanted: dict[str, set[str]], owner: Owner | None
) -> dict[str, dict[str, _Attempt]]:
    """The attempts at each hash, by their submission's key."""
    alike = [{path: {"$in": list(hashes)}} for path, hashes in wanted.items()]
    query = (owner.history if owner else OURS) | {"$or": alike, "state": {"$ne": "ARCHIVED"}}
    fields = ["fw_id", "state", "created_on", _KEY, *_HASHES]
    attempts: dict[str, dict[str, _Attempt]] = defaultdict(dict)
    for each in sorted(launchpad.fireworks.find(query, fields), key=lambda each: each["fw_id"]):
        for hash in filter(None, (value_at(each, path) for path in _HASHES)):
            first = _Attempt(
                each["fw_id"], moment_of(each["created_on"]), value_at(each, _STRUCTURES)
            )
            attempt = attempts[hash].setdefault(value_at(each, _KEY), first)
            attempt.has_succeeded &= each["state"] == "COMPLETED"
            attempt.has_failed |= each["state"] == "FIZZLED"
    return attempts


@contextmanager
def open_campaign(
    launchpad: LaunchPad | str | Path | None, store: StoreOrLocation
) -> Iterator[tuple[LaunchPad, Owner | None, ResultStore | None]]:
    """Open the launchpad, with the store that is named or configured. Nothing is written."""
    location = store.location if isinstance(store, ResultStore) else store
    with (
        open_launchpad(launchpad, location) as opened,
        configured_owner(location) as (owner, results),
    ):
        yield opened, owner, results


def dismiss_failures(
    jobs: Collection[int] = (),
    store: StoreOrLocation = None,
    launchpad: LaunchPad | str | Path | None = None,
) -> list[JobStatus]:
    """Take failed jobs out of the campaign's status and its dashboard. Nothing is deleted.

    ``hessflow status --all`` still lists them, and ``hessflow rerun JOB`` queues one again.

    Parameters
    ----------
    jobs
        Their numbers. By default, all of the store's jobs that have failed so far.
    store, launchpad
        As for `submit`.

    Returns
    -------
    list of JobStatus
        Those that were dismissed, each with its ``fw_id``, ``name`` and ``error``.
    """
    with open_campaign(launchpad, store) as (opened, owner, results):
        failed = [
            job for job in job_statuses(opened, ["FIZZLED"], owner) if job.state is State.FAILED
        ]
        if others := set(jobs) - {job.fw_id for job in failed}:
            raise SettingsError(
                f"job {min(others)} is no failed job of this store; see {action('status')}"
            )
        chosen = set(jobs) or {job.fw_id for job in failed}
        chosen -= settled_failures(opened, failed, owner, results).keys()
        if dismissed := [job for job in failed if job.fw_id in chosen]:
            opened.fireworks.bulk_write(
                [
                    UpdateOne({"fw_id": job.fw_id}, {"$set": {f"spec.{DISMISSED}": job.attempts}})
                    for job in dismissed
                ]
            )
        return dismissed
