"""Commands that run a campaign on a launchpad, and watch it."""

import shlex
import sys
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, prompt

from hessflow.cli import options
from hessflow.cli.console import console, note, print_json

if TYPE_CHECKING:
    from hessflow.engines.campaign.status import JobStatus

NAMES_PER_CAUSE = 10


def setup(
    uri: Annotated[
        str | None,
        Argument(help="mongodb://USER:PASSWORD@HOST/DATABASE. Default: ask, without showing it."),
    ] = None,
    folder: Annotated[
        Path | None, Option(help="Write the files here. Default: where the tools look for them.")
    ] = None,
    replace: Annotated[
        bool, Option("--replace", help="Replace existing files, keeping a copy of each.")
    ] = False,
    store: Annotated[
        str | None, Option(metavar="URI", help="The same. Default: HESSFLOW_STORE.")
    ] = None,
) -> None:
    """Configure the launchpad and the store from one MongoDB URI."""
    from hessflow.engines.campaign.launchpad import set_up
    from hessflow.store.opening import named_location

    # A pipe shows nothing anyway, and getpass would warn about it or turn to the terminal.
    location = named_location(uri or store) or prompt("MongoDB URI", hide_input=sys.stdin.isatty())
    for path in set_up(str(location), folder, replace):
        note(f"Wrote {path}")
    if folder:
        note("To use them, set:")
        files = {"FW_CONFIG_FILE": "FW_config.yaml", "JOBFLOW_CONFIG_FILE": "jobflow.yaml"}
        for variable, name in files.items():
            print(f"export {variable}={shlex.quote(str(folder.absolute() / name))}")


def worker(
    processes: Annotated[
        int, Option("--processes", "-n", help="Jobs at a time; they share the cores.")
    ] = 1,
    categories: Annotated[
        list[str] | None,
        Option("--category", help="Take only these jobs, such as ml; may be repeated."),
    ] = None,
    wait: Annotated[
        bool, Option("--wait", help="Wait for new jobs instead of stopping when none are left.")
    ] = False,
    grace: Annotated[
        float, Option(min=0, help="Seconds that running jobs get to finish after SIGTERM.")
    ] = 15,
    fworker: Annotated[Path | None, Option(help="Default: the usual my_fworker.yaml.")] = None,
    launchpad: options.Launchpad = None,
    store: Annotated[
        str | None,
        Option(metavar="URI|FILE", help="Default: HESSFLOW_STORE, else jobflow's JOB_STORE."),
    ] = None,
) -> None:
    """Run jobs from the launchpad, and requeue those of dead workers."""
    from hessflow.engines.campaign.supervisor import Supervisor
    from hessflow.engines.campaign.worker import WorkerSettings

    settings = WorkerSettings(store, launchpad, fworker, categories or [])
    Supervisor(settings, processes, wait, grace).run()


def status(
    launchpad: options.Launchpad = None, store: options.Store = None, json: options.Json = False
) -> None:
    """Show the progress of the store's jobs, and why each failure failed."""
    from hessflow.engines.campaign.launchpad import describe, open_launchpad
    from hessflow.engines.campaign.ownership import configured_owner, other_owners
    from hessflow.engines.campaign.status import job_statuses

    with open_launchpad(launchpad, store) as opened:
        owner = configured_owner(store)
        jobs = list(job_statuses(opened, owner=owner))
        others = other_owners(opened, owner) if owner else []
    if json:
        print_json([_as_row(job) for job in jobs])
    elif jobs:
        _print_progress(jobs)
    else:
        whose = " for this store" if owner else ""
        note(f"No jobs{whose} on {describe(opened)}; `hessflow vib --submit` adds some.")
    for other, count in others:
        name = f" ({other.store_name})" if other.store_name else ""
        note(
            f"{count} unfinished jobs are for another store{name}, and only its workers take them. "
            f"If this one replaces it, run `hessflow rerun --take-over {other.handle}` with the "
            "same --store and --launchpad."
        )


def rerun(
    jobs: Annotated[
        list[int] | None, Argument(metavar="[JOB]...", help="Default: all failed and lost jobs.")
    ] = None,
    take_over: Annotated[
        str | None,
        Option(metavar="ID", help="First move here the jobs of a store that `status` names."),
    ] = None,
    launchpad: options.Launchpad = None,
    store: options.Store = None,
    json: options.Json = False,
) -> None:
    """Queue failed and lost jobs again."""
    from hessflow.engines.campaign import ownership, recovery
    from hessflow.engines.campaign.launchpad import open_launchpad
    from hessflow.store import open_store

    with open_launchpad(launchpad, store) as opened:
        if take_over:
            with open_store(store, create=False) as results:
                heir = ownership.Owner.of(results)
            recovery.recover(opened)  # jobs of dead workers would count as running
            taken = ownership.take_over(opened, heir, take_over)
            note(
                f"{len(taken)} jobs are now for {heir.store_name}. Finished ones are not moved: "
                "if their results are missing here, submit them again."
            )
        requeued = recovery.rerun(opened, jobs or (), ownership.configured_owner(store))
    if json:
        print_json([_as_row(job) for job in requeued])
    note(f"{len(requeued)} queued again")


def dashboard(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8050,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    allowed_hosts: Annotated[
        list[str] | None,
        Option("--allow-host", metavar="NAME", help="Answer under this name too; may be repeated."),
    ] = None,
    no_token: Annotated[
        bool, Option("--no-token", help="Let in every user of this machine.")
    ] = False,
    launchpad: options.Launchpad = None,
    store: options.Store = None,
) -> None:
    """Show the campaign, results, accuracy and reactions in a browser."""
    from hessflow.dashboard.server import serve
    from hessflow.dashboard.source import Source

    def announce(url: str) -> None:
        note(f"Open {url} in a browser. Ctrl+C stops the dashboard.")

    serve(Source(store, launchpad), host, port, allowed_hosts or [], not no_token, announce)


def _as_row(job: "JobStatus") -> dict[str, Any]:
    return vars(job) | {"updated_at": job.updated_at.isoformat()}


def _print_progress(jobs: "list[JobStatus]") -> None:
    """Print the jobs' counts by category and state, then the failures by cause."""
    from rich.progress_bar import ProgressBar

    from hessflow.analysis.columns import Column
    from hessflow.cli.tables import print_table
    from hessflow.engines.campaign.status import CampaignProgress, State

    progress = CampaignProgress.of(jobs)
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
        if len(affected) > NAMES_PER_CAUSE:
            out.print(f"  and {len(affected) - NAMES_PER_CAUSE} more; --json lists all")
    if progress.causes:
        out.print(
            "\n`hessflow rerun` queues these again. Workers do that for lost jobs by themselves."
        )
