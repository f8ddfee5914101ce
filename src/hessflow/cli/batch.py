"""Run many structures with a progress bar. Only a broken machine or store stops the others."""

import gc
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from datetime import UTC, datetime
from typing import Any, NoReturn

from ase import Atoms
from jobflow import Flow, Job
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from typer import Exit

from hessflow.analysis.conditions import Conditions
from hessflow.analysis.table import Row, summarise
from hessflow.cli import tables
from hessflow.cli.console import console, note, report_error
from hessflow.cli.groups import Destination
from hessflow.cli.inputs import Input, row_for
from hessflow.engines.faults import SUSPECTS_IN_A_ROW, Blame, blame_for
from hessflow.engines.local import run
from hessflow.errors import NodeError, StoreError, StructureError
from hessflow.potentials import load_potential
from hessflow.store import ResultStore, open_store

MakeJob = Callable[[str, Atoms], Job | Flow]


def announce_potential(name: str, tuned: bool, inputs: Sequence[Input]) -> None:
    """Load it now, so that a wrong name fails once and before any work."""
    if all(isinstance(atoms, StructureError) for _, atoms in inputs):
        return
    with redirect_stdout(sys.stderr), console(stderr=True).status("Loading the potential"):
        # What is loaded here stays, so searching it for garbage only costs time.
        gc.disable()
        try:
            potential = load_potential(name, tuned)
        finally:
            gc.freeze()
            gc.enable()
    note(f"{name} on {potential.device}, {'tuned' if potential.tuned else 'stock'} path")


def carry_out(
    inputs: Sequence[Input],
    make_job: MakeJob,
    to: Destination,
    conditions: Conditions,
    columns: Sequence[tables.Column],
    ml_maker: Any,
    adsorbate: str | None = None,
    has_adsorbate: bool = True,
) -> NoReturn:
    """Queue the jobs, or run them and print their results; then exit."""
    if to.submit:
        from hessflow.cli.submission import submit_batch

        raise Exit(submit_batch(inputs, make_job, adsorbate, to, has_adsorbate))
    if ml_maker:
        announce_potential(ml_maker.potential, ml_maker.tuned, inputs)
    with open_store(to.store) as results:
        rows = run_batch(inputs, make_job, results, conditions)
    tables.print_rows(rows, columns, to.json)
    failed, reused = (sum(bool(row.get(key)) for row in rows) for key in ("error", "reused"))
    calculated = len(rows) - failed - reused
    note(f"{calculated} calculated, {reused} reused, {failed} failed; store: {results.name}")
    raise Exit(int(failed > 0))


def run_batch(
    inputs: Sequence[Input],
    make_job: MakeJob,
    store: ResultStore,
    conditions: Conditions,
) -> list[Row]:
    """One row per input, in order."""
    faults: list[Blame] = []  # since the last input that went well

    def calculated(source: str, atoms: Atoms) -> Row:
        started = datetime.now(UTC)
        try:
            document = run(make_job(source, atoms), store)
        except Exception as error:
            if (blame := blame_for(error)) is not Blame.INPUT:
                faults.append(blame)
            raise
        faults.clear()
        reused = document.provenance.created_at < started
        return summarise(document, conditions) | {"reused": reused}

    rows: list[Row] = []
    # Calculators that print must not spoil the JSON on standard output.
    with redirect_stdout(sys.stderr), progress_bar() as progress:
        task = progress.add_task("", total=len(inputs))
        try:
            for source, atoms in inputs:
                if Blame.NODE in faults or len(faults) == SUSPECTS_IN_A_ROW:
                    left_out = len(inputs) - len(rows)
                    raise NodeError(f"the fault is this machine's, so {left_out} were not tried")
                progress.update(task, description=source, completed=len(rows))
                rows.append(row_for(source, atoms, calculated))
                if "error" not in rows[-1] and progress.disable:  # a log file gets lines instead
                    note(f"[{len(rows)}/{len(inputs)}] {source}")
        except (NodeError, StoreError, KeyboardInterrupt) as error:
            reason = str(error) or "interrupted"
            report_error(f"{reason}; finished results are stored, so run this again to go on")
            rows += [{"source": left, "error": reason} for left, _ in inputs[len(rows) :]]
    return rows


def progress_bar() -> Progress:
    stream = console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    name = TextColumn("{task.description}", markup=False)
    return Progress(*columns, name, console=stream, transient=True, disable=not stream.is_terminal)
