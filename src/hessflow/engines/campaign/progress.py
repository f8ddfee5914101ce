"""A campaign's jobs counted, its failures sorted by cause, and the time that is left."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from statistics import fmean
from typing import Self

import networkx
from fireworks import LaunchPad

from hessflow.engines.campaign.failures import settled_failures
from hessflow.engines.campaign.ownership import OURS, Owner
from hessflow.engines.campaign.status import STATES, JobStatus, State, job_statuses
from hessflow.store import ResultStore

# Numbers of jobs, by category, back end and state
Tally = Counter[tuple[str | None, str | None, State]]

_RECENT = timedelta(minutes=15)


@dataclass(frozen=True)
class CampaignProgress:
    """A campaign's ``counts`` by category, and ``causes`` of failures, commonest first.

    The ``settled`` failures, each with its reason, count in neither. Nor do the jobs that wait
    for them, whose ids are ``abandoned``.
    """

    counts: dict[str, Counter[State]]
    causes: dict[tuple[State, str], list[JobStatus]]
    running: list[JobStatus]
    headline: str
    settled: dict[JobStatus, str] = field(default_factory=dict)
    abandoned: set[int] = field(default_factory=set)

    @classmethod
    def read(cls, launchpad: LaunchPad, owner: Owner | None, store: ResultStore | None) -> Self:
        """Read the jobs of this ``owner``, or all. ``store`` is as for `settled_failures`."""
        others, fw_ids = _counted(launchpad, owner)
        jobs = list(job_statuses(launchpad, fw_ids=fw_ids))
        reasons = settled_failures(launchpad, jobs, owner, store)
        abandoned = _waiting_for(launchpad, set(reasons))
        others -= Counter((job.category, job.backend, job.state) for job in abandoned)
        return replace(
            cls.of([job for job in jobs if job.fw_id not in reasons], others),
            settled={job: reasons[job.fw_id] for job in jobs if job.fw_id in reasons},
            abandoned={job.fw_id for job in abandoned},
        )

    @classmethod
    def of(cls, jobs: list[JobStatus], others: Tally | None = None) -> Self:
        """Count these jobs, and ``others`` that are waiting or were done long ago."""
        tally = Counter((job.category, job.backend, job.state) for job in jobs)
        tally.update(others)
        counts: dict[str, Counter[State]] = defaultdict(Counter)
        for (category, _, state), count in tally.items():
            counts[category or "(none)"][state] += count
        causes = defaultdict(list)
        for job in jobs:
            if job.error:
                causes[job.state, job.error].append(job)
        done, total = sum(each[State.DONE] for each in counts.values()), tally.total()
        share = done * 100 // max(total, 1)
        return cls(
            counts=dict(sorted(counts.items())),
            causes=dict(sorted(causes.items(), key=lambda item: -len(item[1]))),
            running=[job for job in jobs if job.state is State.RUNNING],
            headline=f"{done} of {total} done ({share}%){_forecast(jobs, tally)}",
        )

    @property
    def totals(self) -> Counter[State]:
        return sum(self.counts.values(), Counter())


def _counted(launchpad: LaunchPad, owner: Owner | None) -> tuple[Tally, list[int]]:
    """Have the server count the jobs that have nothing more to tell, and name the rest."""
    since = datetime.now(UTC) - _RECENT
    as_stored = {"$cond": [{"$eq": [{"$type": "$updated_on"}, "string"]}, since.isoformat(), since]}
    is_old = {"$and": [{"$eq": ["$state", "COMPLETED"]}, {"$lt": ["$updated_on", as_stored]}]}
    has_nothing_to_tell = {"$or": [{"$in": ["$state", ["READY", "WAITING"]]}, is_old]}
    kind = {
        "category": "$spec._category",
        "backend": "$spec._hessflow_backend",
        "state": "$state",
        "fw_id": {"$cond": [has_nothing_to_tell, None, "$fw_id"]},
    }
    groups = launchpad.fireworks.aggregate(
        [
            {"$match": owner.history if owner else OURS},
            {"$group": {"_id": kind, "count": {"$sum": 1}}},
        ]
    )
    tally, fw_ids = Tally(), []
    for group in groups:
        found = group["_id"]
        if found["fw_id"] is not None:
            fw_ids.append(found["fw_id"])
        elif state := STATES.get(found["state"]):
            tally[found.get("category"), found.get("backend"), state] += group["count"]
    return tally, fw_ids


def _waiting_for(launchpad: LaunchPad, settled: set[int]) -> list[JobStatus]:
    """The jobs that can never start, since they need the output of one of these."""
    behind = set[int]()
    for workflow in launchpad.workflows.find({"nodes": {"$in": list(settled)}}, ["links"]):
        links = networkx.DiGraph({int(id): later for id, later in workflow["links"].items()})
        behind.update(*(networkx.descendants(links, id) for id in settled.intersection(links)))
    return list(job_statuses(launchpad, ["WAITING"], fw_ids=list(behind))) if behind else []


def _forecast(jobs: list[JobStatus], tally: Tally) -> str:
    """The pace and the time left, if every kind of job that remains is running at a known pace."""
    paces = []
    for kind in {key[:2] for key in tally}:
        if left := sum(tally[*kind, state] for state in (State.WAITING, State.RUNNING, State.LOST)):
            paces.append(
                (left, _per_minute([job for job in jobs if (job.category, job.backend) == kind]))
            )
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
