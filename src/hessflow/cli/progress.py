"""A campaign's progress as tables."""

from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from operator import itemgetter

from rich.progress_bar import ProgressBar

from hessflow.analysis.summary import Row
from hessflow.cli.console import console
from hessflow.cli.tables import Column, print_table
from hessflow.engines.campaign.status import JobStatus, State

RECENT = timedelta(minutes=15)
NAMES_PER_CAUSE = 10


def as_row(job: JobStatus) -> Row:
    return vars(job) | {"updated_at": job.updated_at.isoformat()}


def print_progress(jobs: list[JobStatus]) -> None:
    counts: dict[str, Counter[State]] = defaultdict(Counter)
    for job in jobs:
        counts[job.category or "(none)"][job.state] += 1
    rows = [
        {"category": category} | {state: str(count[state]) for state in State}
        for category, count in sorted(counts.items())
    ]
    numbers = [Column(state, itemgetter(state), "right") for state in State]
    print_table(rows, [Column("category", itemgetter("category")), *numbers])
    done, out = sum(job.state is State.DONE for job in jobs), console()
    if out.is_terminal:
        out.print(ProgressBar(len(jobs), done, width=40), end=" ")
    out.print(f"{done} of {len(jobs)} done ({done * 100 // len(jobs)}%){_forecast(jobs)}")
    causes = defaultdict(list)
    for job in jobs:
        if job.error:
            causes[job.state, job.error].append(job)
    for (state, error), affected in sorted(causes.items(), key=lambda item: -len(item[1])):
        out.print(f"\n{len(affected)} {state}: {error}", style="red", soft_wrap=True)
        for job in affected[:NAMES_PER_CAUSE]:
            out.print(f"  {job.fw_id}  {job.name}", soft_wrap=True)
        if more := affected[NAMES_PER_CAUSE:]:
            out.print(f"  and {len(more)} more; --json lists all")
    if causes:
        out.print(
            "\n`hessflow rerun` queues these again. Workers do that for lost jobs by themselves."
        )


def _forecast(jobs: list[JobStatus]) -> str:
    now = datetime.now(UTC)
    recent = [
        job.updated_at for job in jobs if job.state is State.DONE and now - job.updated_at < RECENT
    ]
    left = sum(job.state in (State.WAITING, State.RUNNING, State.LOST) for job in jobs)
    if len(recent) < 2 or not left:
        return ""
    per_minute = len(recent) / max((now - min(recent)) / timedelta(minutes=1), 1e-3)
    return f", {per_minute:.1f} a minute, about {max(1, round(left / per_minute))} min left"
