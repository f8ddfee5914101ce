"""What became of each job, read raw from the launchpad."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from heapq import nlargest
from typing import Any

from fireworks import LaunchPad

from hessflow.engines.campaign.ownership import OURS, Owner
from hessflow.engines.campaign.task import lost_after

Document = dict[str, Any]

FIREWORK_FIELDS = [
    *("fw_id", "name", "state", "updated_on", "launches", "archived_launches"),
    *(
        "spec._category",
        "spec._hessflow_backend",
        "spec._hessflow_losses",
        "spec._exception_details",
    ),
]
LAUNCH_FIELDS = [
    *("launch_id", "state", "state_history", "host", "launch_dir", "runtime_secs"),
    "action.stored_data._exception",
]
TIMED = 200  # the latest finished jobs, whose launches are read for their duration


class State(StrEnum):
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
    """A *lost* job was stopped by its worker or the database, through no fault of its own."""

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
    launchpad: LaunchPad, states: list[str] | None = None, owner: Owner | None = None
) -> Iterator[JobStatus]:
    """Every hessflow job, or those in these FireWorks ``states`` or of this ``owner``, in order."""
    # Asking for states uses their index, which can miss a job as its state changes. Recovery
    # looks again soon; a full count must not miss any.
    query = (owner.query if owner else OURS) | ({"state": {"$in": states}} if states else {})
    everything = launchpad.fireworks.find(query, FIREWORK_FIELDS)
    fireworks = [firework for firework in everything if firework["state"] in STATES]
    done = [fw for fw in fireworks if fw["state"] == "COMPLETED"]
    latest = nlargest(TIMED, done, key=lambda firework: _moment(firework["updated_on"]))
    wanted = [*latest, *(fw for fw in fireworks if fw["state"] != "COMPLETED")]
    ids = [id for firework in wanted for id in firework["launches"]]
    found = launchpad.launches.find({"launch_id": {"$in": ids}}, LAUNCH_FIELDS)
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


def _verdict(firework: Document, launch: Document, deadline: datetime) -> tuple[State, str | None]:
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
    return STATES[firework["state"]], None


def _failure(firework: Document, launch: Document) -> tuple[State, str]:
    stored = (launch.get("action") or {}).get("stored_data", {})
    exception = stored.get("_exception", {})
    if details := exception.get("_details"):
        return State.LOST if details.get("transient") else State.FAILED, str(details.get("reason"))
    if not launch and (unloadable := firework["spec"].get("_exception_details")):
        return State.FAILED, f"the worker cannot load it: {_last_line(unloadable)}"
    # Our task describes its own failures, so this one happened around it.
    return State.LOST, f"its launch was interrupted: {_last_line(exception) or 'cause unknown'}"


def _last_line(exception: Document) -> str:
    return exception.get("_stacktrace", "").strip().rpartition("\n")[2][:300]


def _moment(value: datetime | str) -> datetime:
    """FireWorks writes UTC, as dates or as text."""
    moment = datetime.fromisoformat(value) if isinstance(value, str) else value
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
