"""What became of each job on the launchpad, counted and sorted by cause."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from heapq import nlargest
from statistics import fmean
from typing import Any

from fireworks import LaunchPad

from hessflow.engines.campaign.ownership import OURS, Owner
from hessflow.engines.campaign.task import lost_after
from hessflow.errors import SettingsError

_Row = dict[str, Any]

_FIREWORK_FIELDS = [
    *("fw_id", "name", "state", "updated_on", "launches", "archived_launches"),
    *(
        "spec._category",
        "spec._hessflow_backend",
        "spec._hessflow_losses",
        "spec._exception_details",
    ),
]
_LAUNCH_FIELDS = [
    *("launch_id", "state", "state_history", "host", "launch_dir", "runtime_secs"),
    "action.stored_data._exception",
]
_TIMED = 200  # the latest finished jobs, whose launches are read for their duration
_POLL = 2  # seconds
_RECENT = timedelta(minutes=15)


class State(StrEnum):
    """A job's state as users see it; FireWorks has more."""

    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    LOST = "lost"
    PAUSED = "paused"


_STATES = {
    "WAITING": State.WAITING,
    "READY": State.WAITING,
    "RESERVED": State.WAITING,
    "RUNNING": State.RUNNING,
    "COMPLETED": State.DONE,
    "FIZZLED": State.FAILED,
    "PAUSED": State.PAUSED,
    "DEFUSED": State.PAUSED,
}


@dataclass(frozen=True)
class JobStatus:
    """One job on the launchpad. A *lost* job was cut off by its worker's death or an outage.

    ``losses`` counts how often that happened, and ``seconds`` is the duration of its last launch.
    """

    fw_id: int
    name: str
    category: str | None
    state: State
    attempts: int
    losses: int
    updated_at: datetime
    error: str | None = None
    launch_id: int | None = None
    host: str | None = None
    launch_dir: str | None = None
    backend: str | None = None
    seconds: float | None = None


def job_statuses(
    launchpad: LaunchPad,
    states: list[str] | None = None,
    owner: Owner | None = None,
    fw_ids: list[int] | None = None,
) -> Iterator[JobStatus]:
    """Every hessflow job, or those with these FireWorks ``states``, ``owner`` or ids, in order."""
    # Asking for states uses their index, which can miss a job as its state changes. Recovery
    # looks again soon; a full count must not miss any.
    query = (owner.query if owner else OURS) | ({"state": {"$in": states}} if states else {})
    query |= {} if fw_ids is None else {"fw_id": {"$in": fw_ids}}
    everything = launchpad.fireworks.find(query, _FIREWORK_FIELDS)
    fireworks = [firework for firework in everything if firework["state"] in _STATES]
    done = [fw for fw in fireworks if fw["state"] == "COMPLETED"]
    latest = nlargest(_TIMED, done, key=lambda firework: _moment(firework["updated_on"]))
    wanted = [*latest, *(fw for fw in fireworks if fw["state"] != "COMPLETED")]
    ids = [id for firework in wanted for id in firework["launches"]]
    found = launchpad.launches.find({"launch_id": {"$in": ids}}, _LAUNCH_FIELDS)
    launches = {launch["launch_id"]: launch for launch in found}
    deadline = datetime.now(UTC) - timedelta(seconds=lost_after())
    for firework in sorted(fireworks, key=lambda firework: firework["fw_id"]):
        launch_id = max(firework["launches"], default=None)
        launch = launches.get(launch_id, {})
        state, error = _verdict(firework, launch, deadline)
        yield JobStatus(
            fw_id=firework["fw_id"],
            name=str(firework["name"]),
            category=firework["spec"].get("_category"),
            state=state,
            attempts=len(firework["launches"]) + len(firework["archived_launches"]),
            losses=firework["spec"].get("_hessflow_losses", 0),
            updated_at=_moment(firework["updated_on"]),
            error=error,
            launch_id=launch_id,
            host=launch.get("host"),
            launch_dir=launch.get("launch_dir"),
            backend=firework["spec"].get("_hessflow_backend"),
            seconds=launch.get("runtime_secs"),
        )


def wait_for(launchpad: LaunchPad, fw_ids: list[int]) -> list[JobStatus]:
    """Wait until these jobs are done or have failed, and return what became of each."""
    ended = {"fw_id": {"$in": fw_ids}, "state": {"$in": ["COMPLETED", "FIZZLED", "ARCHIVED"]}}
    while True:
        time.sleep(_POLL)
        if launchpad.fireworks.count_documents(ended) < len(set(fw_ids)):
            continue
        jobs = {job.fw_id: job for job in job_statuses(launchpad)}
        if gone := set(fw_ids) - jobs.keys():
            raise SettingsError(f"job {min(gone)} was taken off the launchpad; run this again")
        if all(jobs[id].state in (State.DONE, State.FAILED) for id in fw_ids):  # and none is lost
            return [jobs[id] for id in fw_ids]


def _verdict(firework: _Row, launch: _Row, deadline: datetime) -> tuple[State, str | None]:
    if firework["state"] == "FIZZLED":
        return _failure(firework, launch)
    # A reservation by qlaunch may wait for days; a worker's own lasts milliseconds.
    if firework["state"] in ("RUNNING", "RESERVED") and launch.get("state") != "RESERVED":
        beats = [
            entry["updated_on"]
            for entry in launch.get("state_history", ())
            if "updated_on" in entry
        ]
        if max(map(_moment, [firework["updated_on"], *beats])) < deadline:
            return State.LOST, "its worker died or was stopped"
    return _STATES[firework["state"]], None


def _failure(firework: _Row, launch: _Row) -> tuple[State, str]:
    stored = (launch.get("action") or {}).get("stored_data", {})
    exception = stored.get("_exception", {})
    if details := exception.get("_details"):
        return State.LOST if details.get("transient") else State.FAILED, str(details.get("reason"))
    if not launch and (unloadable := firework["spec"].get("_exception_details")):
        return State.FAILED, f"the worker cannot load it: {_last_line(unloadable)}"
    # Our task describes its own failures, so this one happened around it.
    return State.LOST, f"its launch was interrupted: {_last_line(exception) or 'cause unknown'}"


def _last_line(exception: _Row) -> str:
    return exception.get("_stacktrace", "").strip().rpartition("\n")[2][:300]


def _moment(value: datetime | str) -> datetime:
    """FireWorks writes UTC, as dates or as text."""
    moment = datetime.fromisoformat(value) if isinstance(value, str) else value
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@dataclass(frozen=True)
class CampaignProgress:
    """A campaign's ``counts`` by category, and ``causes`` of failures, commonest first."""

    counts: dict[str, Counter[State]]
    causes: dict[tuple[State, str], list[JobStatus]]
    running: list[JobStatus]
    headline: str
    as_of: datetime = field(default_factory=lambda: datetime.now(UTC))

    @classmethod
    def of(cls, jobs: list[JobStatus]) -> "CampaignProgress":
        counts: dict[str, Counter[State]] = defaultdict(Counter)
        causes = defaultdict(list)
        for job in jobs:
            counts[job.category or "(none)"][job.state] += 1
            if job.error:
                causes[job.state, job.error].append(job)
        done = sum(job.state is State.DONE for job in jobs)
        share = done * 100 // max(len(jobs), 1)
        return cls(
            counts=dict(sorted(counts.items())),
            causes=dict(sorted(causes.items(), key=lambda item: -len(item[1]))),
            running=[job for job in jobs if job.state is State.RUNNING],
            headline=f"{done} of {len(jobs)} done ({share}%){_forecast(jobs)}",
        )

    @property
    def totals(self) -> Counter[State]:
        return sum(self.counts.values(), Counter())


def _forecast(jobs: list[JobStatus]) -> str:
    """The pace and the time left, if every kind of job that remains is running at a known pace."""
    kinds = defaultdict(list)
    for job in jobs:
        kinds[job.category, job.backend].append(job)
    paces = []
    for alike in kinds.values():
        if left := sum(job.state in (State.WAITING, State.RUNNING, State.LOST) for job in alike):
            paces.append((left, _per_minute(alike)))
    if paces and not any(job.state is State.RUNNING for job in jobs):
        return ", none running"
    if not paces or not all(pace for _, pace in paces):
        return ""
    minutes = max(1, round(max(left / pace for left, pace in paces)))
    return f", {sum(pace for _, pace in paces):.1f} a minute, about {minutes} min left"


def _per_minute(jobs: list[JobStatus]) -> float:
    """How many of these jobs finish in a minute, or zero if that cannot be told."""
    now = datetime.now(UTC)
    recent = [job for job in jobs if job.state is State.DONE and now - job.updated_at < _RECENT]
    durations = [job.seconds for job in recent if job.seconds]
    if len(recent) < 2 or not durations:
        return 0
    minutes = (now - min(job.updated_at for job in recent)) / timedelta(minutes=1)
    # Long jobs that end together, and workers that have since stopped, overstate the recent pace.
    running = sum(job.state is State.RUNNING for job in jobs)
    return min(len(recent) / max(minutes, 1e-3), running * 60 / fmean(durations))
