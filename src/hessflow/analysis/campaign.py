"""A launchpad's jobs, counted and sorted by cause."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from statistics import fmean

from hessflow.engines.campaign.status import JobStatus, State

RECENT = timedelta(minutes=15)


@dataclass(frozen=True)
class Progress:
    """``counts`` are by category, and the ``causes`` of failures come commonest first."""

    counts: dict[str, Counter[State]]
    causes: dict[tuple[State, str], list[JobStatus]]
    running: list[JobStatus]
    headline: str
    as_of: datetime = field(default_factory=lambda: datetime.now(UTC))

    @classmethod
    def of(cls, jobs: list[JobStatus]) -> "Progress":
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
    """A time only if every kind of job that is left is being worked on, at a pace that is known."""
    kinds = defaultdict(list)
    for job in jobs:
        kinds[job.category, job.backend].append(job)
    paces = [
        (left, _per_minute(alike))
        for alike in kinds.values()
        if (left := sum(job.state in (State.WAITING, State.RUNNING, State.LOST) for job in alike))
    ]
    if paces and not any(job.state is State.RUNNING for job in jobs):
        return ", none running"
    if not paces or not all(pace for _, pace in paces):
        return ""
    minutes = max(1, round(max(left / pace for left, pace in paces)))
    return f", {sum(pace for _, pace in paces):.1f} a minute, about {minutes} min left"


def _per_minute(jobs: list[JobStatus]) -> float:
    """Zero if it cannot be told."""
    now = datetime.now(UTC)
    recent = [job for job in jobs if job.state is State.DONE and now - job.updated_at < RECENT]
    durations = [job.seconds for job in recent if job.seconds]
    if len(recent) < 2 or not durations:
        return 0
    minutes = (now - min(job.updated_at for job in recent)) / timedelta(minutes=1)
    # Long jobs that end together, and workers that have since stopped, overstate the recent pace.
    running = sum(job.state is State.RUNNING for job in jobs)
    return min(len(recent) / max(minutes, 1e-3), running * 60 / fmean(durations))
