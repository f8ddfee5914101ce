"""A campaign's progress as tables."""

from operator import itemgetter

from rich.progress_bar import ProgressBar

from hessflow.analysis.table import Row
from hessflow.cli.console import console
from hessflow.cli.tables import Column, print_table
from hessflow.engines.campaign.status import JobStatus, Progress, State

NAMES_PER_CAUSE = 10


def as_row(job: JobStatus) -> Row:
    return vars(job) | {"updated_at": job.updated_at.isoformat()}


def print_progress(jobs: list[JobStatus]) -> None:
    progress = Progress.of(jobs)
    rows = [
        {"category": category} | {state: str(count[state]) for state in State}
        for category, count in progress.counts.items()
    ]
    numbers = [Column(state, itemgetter(state), "right") for state in State]
    print_table(rows, [Column("category", itemgetter("category")), *numbers])
    done, out = progress.totals[State.DONE], console()
    if out.is_terminal:
        out.print(ProgressBar(len(jobs), done, width=40), end=" ")
    out.print(progress.headline)
    for (state, error), affected in progress.causes.items():
        out.print(f"\n{len(affected)} {state}: {error}", style="red", soft_wrap=True)
        for job in affected[:NAMES_PER_CAUSE]:
            out.print(f"  {job.fw_id}  {job.name}", soft_wrap=True)
        if more := affected[NAMES_PER_CAUSE:]:
            out.print(f"  and {len(more)} more; --json lists all")
    if progress.causes:
        out.print(
            "\n`hessflow rerun` queues these again. Workers do that for lost jobs by themselves."
        )
