"""Commands that run a campaign on a launchpad, and watch it."""

import shlex
import sys
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, prompt

from hessflow.cli import options
from hessflow.cli.console import console, note, print_json
from hessflow.errors import SettingsError

if TYPE_CHECKING:
    from hessflow.engines.campaign.progress import CampaignProgress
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
    jobs: Annotated[
        list[int] | None,
        Argument(metavar="[JOB]...", help="Show these jobs in full, with any traceback."),
    ] = None,
    everything: Annotated[
        bool,
        Option("--all", help="List every failure, also those dismissed or since put right."),
    ] = False,
    launchpad: options.Launchpad = None,
    store: options.Store = None,
    json: options.Json = False,
) -> None:
    """Show the progress of the store's jobs, and why each failure failed."""
    from hessflow.engines.campaign.failures import open_campaign
    from hessflow.engines.campaign.launchpad import describe
    from hessflow.engines.campaign.ownership import other_owners
    from hessflow.engines.campaign.progress import CampaignProgress
    from hessflow.engines.campaign.status import job_statuses

    with open_campaign(launchpad, store) as (opened, owner, results):
        progress = CampaignProgress.read(opened, owner, results)
        listed = list(job_statuses(opened, None, owner, jobs or None)) if jobs or json else []
        others = other_owners(opened, owner) if owner and not jobs else []
    if unknown := set(jobs or ()) - {job.fw_id for job in listed}:
        raise SettingsError(f"job {min(unknown)} is not a job of this store")
    settled = {job.fw_id: reason for job, reason in progress.settled.items()}
    if json:
        left_out = set() if jobs or everything else settled.keys() | progress.abandoned
        shown = (job for job in listed if job.fw_id not in left_out)
        print_json([_as_row(job) | {"settled": settled.get(job.fw_id)} for job in shown])
    elif jobs:
        for job in listed:
            _print_job(job, settled.get(job.fw_id))
    elif progress.counts or settled:
        _print_counts(progress)
        _print_failures(progress, everything)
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
        list[int] | None,
        Argument(metavar="[JOB]...", help="Default: all that `status` counts as failed or lost."),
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
        with ownership.configured_owner(store) as (owner, ours):
            requeued = recovery.rerun(opened, jobs or (), owner, ours)
    if json:
        print_json([_as_row(job) for job in requeued])
    note(f"{len(requeued)} queued again")


def dismiss(
    jobs: Annotated[
        list[int] | None, Argument(metavar="[JOB]...", help="Default: all failed jobs.")
    ] = None,
    launchpad: options.Launchpad = None,
    store: options.Store = None,
    json: options.Json = False,
) -> None:
    """Stop counting failed jobs that you will not put right."""
    from hessflow.engines.campaign.failures import dismiss_failures

    dismissed = dismiss_failures(jobs or (), store, launchpad)
    if json:
        print_json([_as_row(job) for job in dismissed])
    note(
        f"{len(dismissed)} dismissed. `hessflow status --all` still lists them, and "
        "`hessflow rerun JOB` queues one again."
    )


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


def _print_counts(progress: "CampaignProgress") -> None:
    from rich.progress_bar import ProgressBar

    from hessflow.analysis.columns import Column
    from hessflow.cli.tables import print_table
    from hessflow.engines.campaign.status import State

    rows = [
        {"category": category} | {state: str(count[state]) for state in State}
        for category, count in progress.counts.items()
    ]
    numbers = [Column(state, itemgetter(state), "right") for state in State]
    print_table(rows, [Column("category", itemgetter("category")), *numbers])
    done, out = progress.totals[State.DONE], console()
    if out.is_terminal:
        out.print(ProgressBar(progress.totals.total(), done, width=40), end=" ")
    out.print(progress.headline)


def _print_failures(progress: "CampaignProgress", everything: bool) -> None:
    out = console()
    for (state, error), affected in progress.causes.items():
        out.print(f"\n{len(affected)} {state}: {error}", style="red", soft_wrap=True)
        shown = affected if everything else affected[:NAMES_PER_CAUSE]
        for job in shown:
            potential = f"  ({job.potential})" if job.potential else ""
            out.print(f"  {job.fw_id}  {job.name}{potential}", soft_wrap=True)
        if more := len(affected) - len(shown):
            out.print(f"  and {more} more; --all lists them")
    if progress.causes:
        out.print(
            "\n`hessflow status JOB` shows a job's folder and traceback. `hessflow rerun` queues "
            "these again, as workers do for lost jobs, and `hessflow dismiss` sets failed ones "
            "aside."
        )
    if progress.settled:
        heading = f"\nNot counted: {len(progress.settled)} that since succeeded or were dismissed"
        out.print(heading + (":" if everything else "; --all lists them."), soft_wrap=True)
    for job, reason in progress.settled.items() if everything else ():
        out.print(f"  {job.fw_id}  {job.name} {reason}: {job.error}", soft_wrap=True)


def _print_job(job: "JobStatus", settled: str | None) -> None:
    state = f"{job.state}, and {settled}" if settled else job.state
    lines = [
        ("job", f"{job.fw_id}  {job.name}"),
        ("state", state),
        ("error", job.error),
        *job.details,
    ]
    text = "".join(f"{name:15} {value}\n" for name, value in lines if value)
    console().print(text + (job.traceback or ""), soft_wrap=True)
