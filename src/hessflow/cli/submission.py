"""``--submit``: check each structure, then queue it."""

from collections.abc import Iterator, Sequence

from ase import Atoms
from jobflow import Flow, Job

from hessflow.analysis.table import Row
from hessflow.cli import tables
from hessflow.cli.batch import MakeJob, progress_bar
from hessflow.cli.console import note, print_json
from hessflow.cli.groups import Destination
from hessflow.cli.inputs import Input, row_for
from hessflow.engines.campaign.launchpad import describe, open_launchpad
from hessflow.engines.campaign.submit import submit
from hessflow.structures.adsorbate import find_adsorbate
from hessflow.structures.indices import format_indices
from hessflow.structures.species import species_of

COLUMNS = (
    tables.Column("job", lambda row: str(row["fw_id"]), "right"),
    tables.STRUCTURE,
    tables.Column(
        "adsorbate", lambda row: f"{row['adsorbate']} {format_indices(row['adsorbate_indices'])}"
    ),
)


def submit_batch(
    inputs: Sequence[Input],
    make_job: MakeJob,
    adsorbate: str | None,
    to: Destination,
    has_adsorbate: bool,
) -> int:
    """Returns the exit status."""
    rows: list[Row] = []

    def checked(source: str, atoms: Atoms) -> Row:
        row: Row = {"job": make_job(source, atoms), "formula": atoms.get_chemical_formula()}
        if has_adsorbate:
            indices = find_adsorbate(atoms, adsorbate).indices
            row |= {"adsorbate": species_of(atoms[indices]), "adsorbate_indices": indices}
        return row

    def jobs() -> Iterator[Job | Flow]:
        for source, atoms in progress.track(inputs, description="Submitting"):
            rows.append(row_for(source, atoms, checked))
            if "job" in rows[-1]:
                route(job := rows[-1].pop("job"), to.category)
                yield job

    with open_launchpad(to.launchpad, to.store) as opened, progress_bar() as progress:
        submissions = submit(jobs(), to.store, opened)
    queued = [row for row in rows if "error" not in row]
    for row, submission in zip(queued, submissions, strict=True):
        row.update(submission._asdict())
    if to.json:
        print_json(rows)
    elif queued:
        tables.print_table(queued, COLUMNS if has_adsorbate else COLUMNS[:-1])
    new, failed = sum(submission.new for submission in submissions), len(rows) - len(queued)
    note(
        f"{new} submitted to {describe(opened)}, {len(queued) - new} already queued, "
        f"{failed} failed. Next: hessflow worker, hessflow status"
    )
    return int(failed > 0)


def route(work: Job | Flow, category: str | None) -> None:
    """The DFT jobs that check an ML calculation keep their own category."""
    jobs = [job for job, _ in work.iterflow()] if isinstance(work, Flow) else [work]
    usual = jobs[0].config.manager_config["_category"]
    for job in jobs:
        if job.config.manager_config["_category"] == usual:
            job.config.manager_config["_category"] = category or usual
