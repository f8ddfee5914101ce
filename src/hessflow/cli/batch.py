"""Take many structures from their files to rows of results, or to jobs on the launchpad.

A file that cannot be read or used does not stop the others. Only a broken machine or store does.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, redirect_stdout
from datetime import UTC, datetime
from functools import partial
from typing import Any, NoReturn

from ase import Atoms
from jobflow import Flow, Job
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from typer import Exit

from hessflow.analysis import columns
from hessflow.analysis.columns import Row
from hessflow.analysis.conditions import Conditions
from hessflow.analysis.table import sort_key, summarise
from hessflow.cli import tables
from hessflow.cli.console import console, note, print_json, report_error
from hessflow.cli.options import Destination
from hessflow.cli.startup import collect_garbage
from hessflow.engines.faults import SUSPECTS_IN_A_ROW, Blame, blame_for
from hessflow.engines.local import run_each
from hessflow.errors import NodeError, StoreError, StructureError, reason_for
from hessflow.methods.system import AdsorbateChoice, chosen_adsorbate, on_slab
from hessflow.notices import name_subject, summed_notices
from hessflow.potentials import load_potential
from hessflow.readers.structures import read_slab as read_slab
from hessflow.readers.structures import read_structures
from hessflow.store import ResultStore, open_store
from hessflow.structures.indices import format_indices
from hessflow.structures.species import species_of

# Where a structure came from, and its atoms or why they cannot be read
Input = tuple[str, Atoms | StructureError]
MakeJob = Callable[[str, Atoms], Job | Flow]

JOB = columns.Column("job", lambda row: str(row["fw_id"]), "right")
ADSORBATE = columns.Column(
    "adsorbate", lambda row: f"{row['adsorbate']} {format_indices(row['adsorbate_indices'])}"
)


def read_inputs(files: Sequence[str]) -> list[Input]:
    """Every structure in ``files``, and the error of each file that cannot be read."""
    inputs: list[Input] = []
    for file in files:
        try:
            inputs += read_structures(file)
        except StructureError as error:
            inputs.append((file, error))
    return inputs


def run_or_submit(
    inputs: Sequence[Input],
    make_job: MakeJob,
    to: Destination,
    conditions: Conditions,
    *,
    sort: str | None = None,
    ml_maker: Any = None,
    adsorbate: str | None = None,
    slab: Atoms | str | None = None,
    finds_adsorbate: bool = True,
    shown: Sequence[columns.Column] | None = None,
    next_command: str | None = None,
) -> NoReturn:
    """Run the jobs and print their results, or queue them; then exit.

    Parameters
    ----------
    inputs, make_job
        The structures, and what makes the job of each.
    to
        Where the jobs run, and where their results go.
    conditions, sort
        Of the table of results.
    ml_maker
        A Maker whose potential is loaded before the first job runs here.
    adsorbate, slab, finds_adsorbate
        Before a job is queued, its adsorbate is found from these, and shown.
    shown
        The table's columns, if not those of the results' kind.
    next_command
        For results that only feed another command: it is named in place of their table.
    """
    if sort:
        sort_key(sort)  # a wrong name fails before any work
    if to.submit:
        collect_garbage()
        failed = _submit_batch(inputs, make_job, to, on_slab(adsorbate, slab), finds_adsorbate)
        raise Exit(1 if failed else 0)
    if ml_maker:
        announce_potential(ml_maker.potential, ml_maker.tuned, inputs)
    with open_store(to.store) as results:
        collect_garbage()
        rows = run_batch(inputs, make_job, results, conditions)
    if to.json or not next_command:
        tables.print_rows(rows, shown, to.json, sort)
    failed = sum("error" in row for row in rows)
    reused = sum(row.get("reused", False) for row in rows)
    calculated = len(rows) - failed - reused
    note(f"{calculated} calculated, {reused} reused, {failed} failed; store: {results.name}")
    if next_command and failed < len(rows):
        note(f"Next: {next_command}")
    raise Exit(1 if failed else 0)


def announce_potential(name: str, tuned: bool, inputs: Sequence[Input]) -> None:
    """Load the potential now, so that a wrong name fails once and before any work."""
    if all(isinstance(atoms, StructureError) for _, atoms in inputs):
        return
    with redirect_stdout(sys.stderr), console(stderr=True).status("Loading the potential"):
        potential = load_potential(name, tuned)
    note(f"{name} on {potential.device}, {'tuned' if potential.tuned else 'stock'} path")


def run_batch(
    inputs: Sequence[Input],
    make_job: MakeJob,
    store: ResultStore,
    conditions: Conditions,
) -> list[Row]:
    """Run the job of each input here. Return a row for each result or failure, in order."""
    started, calculated_here = datetime.now(UTC), set[str]()
    faults: list[Blame] = []  # since the last input that went well
    rows: dict[int, Row] = {}

    def job_of(given: Input) -> Job | Flow:
        source, atoms = given
        if isinstance(atoms, StructureError):
            raise atoms
        progress.update(task, description=source)
        name_subject(source)
        return make_job(source, atoms)

    def summary(outcome: Future[Any], _source: str, _atoms: Atoms) -> Row:
        if (error := outcome.exception()) and (blame := blame_for(error)) is not Blame.INPUT:
            faults.append(blame)
        found = outcome.result()
        faults.clear()
        if not isinstance(found, list):
            return row_of(found)
        lowest = found[0].energy_ev  # of a search, which gives its minima in order
        return {"rows": [row_of(d) | {"relative_energy_ev": d.energy_ev - lowest} for d in found]}

    def row_of(document: Any) -> Row:
        reused = document.provenance.created_at < started or document.id in calculated_here
        calculated_here.add(document.id)
        return summarise(document, conditions) | {"reused": reused}

    # Calculators that print must not spoil the JSON on standard output.
    with summed_notices(), redirect_stdout(sys.stderr), _progress_bar() as progress:
        task = progress.add_task("", total=len(inputs))
        try:
            with closing(run_each(job_of, inputs, store)) as outcomes:
                for number, outcome in outcomes:
                    row = rows[number] = row_for(*inputs[number], partial(summary, outcome))
                    progress.advance(task)
                    if "error" not in row and progress.disable:  # a log file gets lines instead
                        note(f"[{len(rows)}/{len(inputs)}] {row['source']}")
                    left = len(inputs) - len(rows)
                    if left and (Blame.NODE in faults or len(faults) == SUSPECTS_IN_A_ROW):
                        raise NodeError(f"the fault is this machine's, so {left} were not tried")
        except (NodeError, StoreError, KeyboardInterrupt) as error:
            reason = str(error) or "interrupted"
            report_error(f"{reason}; finished results are stored, so run this again to go on")
            for number, (source, _) in enumerate(inputs):
                rows.setdefault(number, {"source": source, "error": reason})
    in_order = (rows[number] for number in range(len(inputs)))
    return [each | {"source": row["source"]} for row in in_order for each in row.get("rows", [row])]


def _submit_batch(
    inputs: Sequence[Input],
    make_job: MakeJob,
    to: Destination,
    adsorbate: AdsorbateChoice,
    finds_adsorbate: bool,
) -> int:
    """Check each structure, then queue its job. Return how many failed the check."""
    from hessflow.engines.campaign.launchpad import describe, open_launchpad
    from hessflow.engines.campaign.submit import submit

    rows: list[Row] = []

    def checked(source: str, atoms: Atoms) -> Row:
        row: Row = {"job": make_job(source, atoms), "formula": atoms.get_chemical_formula()}
        if finds_adsorbate:
            name_subject(source)
            indices = chosen_adsorbate(atoms, adsorbate)[0].indices
            row |= {"adsorbate": species_of(atoms[indices]), "adsorbate_indices": indices}
        return row

    def jobs() -> Iterator[Job | Flow]:
        for source, atoms in progress.track(inputs, description="Submitting"):
            rows.append(row_for(source, atoms, checked))
            if "job" in rows[-1]:
                yield rows[-1].pop("job")

    with (
        summed_notices(),
        open_launchpad(to.launchpad, to.store) as opened,
        _progress_bar() as progress,
    ):
        submissions = submit(jobs(), to.store, opened, to.category)
    queued = [row for row in rows if "error" not in row]
    for row, submission in zip(queued, submissions, strict=True):
        row.update(submission._asdict())
    if to.json:
        print_json(rows)
    elif queued:
        tables.print_table(
            queued,
            [JOB, columns.STRUCTURE, ADSORBATE] if finds_adsorbate else [JOB, columns.STRUCTURE],
        )
    new, failed = sum(submission.new for submission in submissions), len(rows) - len(queued)
    note(
        f"{new} submitted to {describe(opened)}, {len(queued) - new} already queued, "
        f"{failed} failed. Next: hessflow worker, hessflow status"
    )
    return failed


def row_for(source: str, given: Any, work: Callable[[str, Any], Row]) -> Row:
    """The row that ``work`` makes of one input. A failure's has only ``source`` and ``error``."""
    try:
        if isinstance(given, StructureError):
            raise given
        return work(source, given) | {"source": source}
    except StoreError:
        raise
    except Exception as error:  # a third-party calculator may raise anything
        message = f"{source}: {reason_for(error)}"
        report_error(message)
        return {"source": source, "error": message}


def _progress_bar() -> Progress:
    stream = console(stderr=True)
    parts = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    name = TextColumn("{task.description}", markup=False)
    return Progress(*parts, name, console=stream, transient=True, disable=not stream.is_terminal)
