"""What became of each job on the launchpad."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from heapq import nlargest
from typing import Any

from fireworks import LaunchPad

from hessflow.engines.campaign.ownership import OURS, Owner
from hessflow.engines.campaign.task import lost_after
from hessflow.errors import SettingsError, without_password

_Row = dict[str, Any]

_POTENTIAL_FIELDS = ("potential", "guide", "calculator")  # of the Makers
_FIREWORK_FIELDS = [
    *("fw_id", "name", "state", "updated_on", "launches", "archived_launches"),
    *(
        "spec._category",
        "spec._hessflow_backend",
        "spec._hessflow_losses",
        "spec._exception_details",
        "spec._hessflow.submitted_from",
    ),
    *(f"spec._tasks.job.function.@bound.{name}" for name in _POTENTIAL_FIELDS),
]
_LAUNCH_FIELDS = [
    *("launch_id", "state", "state_history", "host", "launch_dir", "runtime_secs"),
    "action.stored_data._exception",
]
_TIMED = 200  # the latest finished jobs, whose launches are read for their duration
_POLL = 2  # seconds


class State(StrEnum):
    """A job's state as users see it; FireWorks has more."""

    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    LOST = "lost"
    PAUSED = "paused"


STATES = {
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
    A failure's ``launch_dir`` is deleted unless it ``wrote_files``, which is None if unknown.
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
    potential: str | None = None
    submitted_from: str | None = None
    traceback: str | None = None
    wrote_files: bool | None = None

    @property
    def details(self) -> list[tuple[str, str]]:
        """With what and where it ran, as names and texts."""
        lines = {
            "potential": self.potential,
            "submitted from": self.submitted_from,
            "host": self.host,
            "folder": self.launch_dir,
        }
        if self.wrote_files is False:
            lines["folder"] = f"{self.launch_dir} (it wrote no files)"
        return [(name, without_password(text)) for name, text in lines.items() if text]


def job_statuses(
    launchpad: LaunchPad,
    states: list[str] | None = None,
    owner: Owner | None = None,
    fw_ids: list[int] | None = None,
) -> Iterator[JobStatus]:
    """Every hessflow job, or those with these FireWorks ``states``, ``owner`` or ids, in order."""
    # Asking for states uses their index, which can miss a job as its state changes. Recovery
    # looks again soon; a full count must not miss any.
    query = (owner.history if owner else OURS) | ({"state": {"$in": states}} if states else {})
    query |= {} if fw_ids is None else {"fw_id": {"$in": fw_ids}}
    everything = launchpad.fireworks.find(query, _FIREWORK_FIELDS)
    fireworks = [firework for firework in everything if firework["state"] in STATES]
    done = [fw for fw in fireworks if fw["state"] == "COMPLETED"]
    latest = nlargest(_TIMED, done, key=lambda firework: moment_of(firework["updated_on"]))
    wanted = [*latest, *(fw for fw in fireworks if fw["state"] != "COMPLETED")]
    ids = [id for firework in wanted for id in firework["launches"]]
    found = launchpad.launches.find({"launch_id": {"$in": ids}}, _LAUNCH_FIELDS)
    launches = {launch["launch_id"]: launch for launch in found}
    deadline = datetime.now(UTC) - timedelta(seconds=lost_after())
    for firework in sorted(fireworks, key=lambda firework: firework["fw_id"]):
        launch_id = max(firework["launches"], default=None)
        launch = launches.get(launch_id, {})
        state, error = _verdict(firework, launch, deadline)
        exception = _exception(firework, launch) if error else {}
        details = exception.get("_details") or {}
        yield JobStatus(
            fw_id=firework["fw_id"],
            name=str(firework["name"]),
            category=firework["spec"].get("_category"),
            state=state,
            attempts=len(firework["launches"]) + len(firework["archived_launches"]),
            losses=firework["spec"].get("_hessflow_losses", 0),
            updated_at=moment_of(firework["updated_on"]),
            error=error,
            launch_id=launch_id,
            host=launch.get("host"),
            launch_dir=launch.get("launch_dir"),
            backend=firework["spec"].get("_hessflow_backend"),
            seconds=launch.get("runtime_secs"),
            potential=_potential(firework),
            submitted_from=firework["spec"].get("_hessflow", {}).get("submitted_from"),
            traceback=without_password(details.get("traceback") or exception.get("_stacktrace", ""))
            or None,
            wrote_files=details.get("wrote_files"),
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
        if max(map(moment_of, [firework["updated_on"], *beats])) < deadline:
            return State.LOST, "its worker died or was stopped"
    return STATES[firework["state"]], None


def _failure(firework: _Row, launch: _Row) -> tuple[State, str]:
    exception = _exception(firework, launch)
    if details := exception.get("_details"):
        return State.LOST if details.get("transient") else State.FAILED, str(details.get("reason"))
    if exception and not launch:
        return State.FAILED, f"the worker cannot load it: {_last_line(exception)}"
    # Our task describes its own failures, so this one happened around it.
    return State.LOST, f"its launch was interrupted: {_last_line(exception) or 'cause unknown'}"


def _exception(firework: _Row, launch: _Row) -> _Row:
    if not launch:
        return firework["spec"].get("_exception_details") or {}
    return (launch.get("action") or {}).get("stored_data", {}).get("_exception", {})


def _potential(firework: _Row) -> str | None:
    task: _Row = next(iter(firework["spec"].get("_tasks", ())), {})
    maker = task.get("job", {}).get("function", {}).get("@bound") or {}
    return next(
        (maker[name] for name in _POTENTIAL_FIELDS if isinstance(maker.get(name), str)), None
    )


def _last_line(exception: _Row) -> str:
    return exception.get("_stacktrace", "").strip().rpartition("\n")[2][:300]


def moment_of(value: datetime | str) -> datetime:
    """FireWorks writes UTC, as dates or as text."""
    moment = datetime.fromisoformat(value) if isinstance(value, str) else value
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
