"""The command that takes steps and surfaces to energies, rates and turnovers."""

import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar

from typer import Exit, Option

from hessflow.cli import options
from hessflow.cli.compute import submit_and_tell
from hessflow.cli.console import console, note, print_json, report_error, save_figure
from hessflow.cli.options import Destination
from hessflow.cli.startup import collect_garbage
from hessflow.cli.step_options import StepOptions
from hessflow.errors import SettingsError, without_password
from hessflow.files import FIGURES, check_output

if TYPE_CHECKING:
    from hessflow.analysis.columns import Row
    from hessflow.analysis.reactions.study import Study
    from hessflow.flows.study import Progress


@dataclass
class StudyOptions(StepOptions):
    """As for ``reactions``, but the potential is needed, and the slabs tell the surfaces."""

    surface: ClassVar[None] = None  # type: ignore[misc]
    method: Annotated[
        list[str], Option("--potential", "-p", metavar="NAME", help=options.POTENTIALS)
    ] = field(kw_only=True)


def study(
    *,
    slabs: options.Slabs,
    given: StudyOptions,
    starts: Annotated[
        int | None, Option(help="The most starts of each search. Default: as the system needs.")
    ] = None,
    freeze_slab: Annotated[
        bool, Option("--freeze-slab", help="Hold the relaxed clean slab rigid.")
    ] = False,
    name: Annotated[
        str | None, Option(help="What the dashboard calls it. Default: as the file of steps.")
    ] = None,
    labels: options.Labels = None,
    diagram: Annotated[
        Path | None, Option(metavar="FILE", help="Draw it as .svg, .png or .pdf.")
    ] = None,
    overwrite: options.Overwrite = False,
    destination: Destination,
) -> None:
    """Find every gas, site and saddle that some steps need, and give their energies and rates."""
    from hessflow.flows.study import run_study, study_maker

    settings, named = given.settings(), options.parse_labels(labels)
    potential, *others = settings.pop("method")
    if others:
        raise SettingsError("a study takes one --potential; `reactions` can then compare several")
    if diagram and destination.submit:
        raise SettingsError("--diagram needs the results; leave it out with --submit")
    check_output(diagram, FIGURES, overwrite)
    maker = study_maker(potential, starts, freeze_slab)
    settings |= {"name": name, "labels": named}
    if destination.submit:
        flow = maker.make(given.sources, slabs, destination.store, **settings)
        submit_and_tell([flow], destination, "--submit")
        _point_to_the_dashboard(destination)
        return
    with showing_progress() as report:
        result = run_study(
            given.sources, slabs, maker, destination.store, report=report, **settings
        )
    if destination.json:
        print_json(_rows(result))
    else:
        print_study(result)
    report_problems(result)
    if diagram and result.energies:
        from hessflow.analysis.figures.diagram import free_energy_diagram

        save_figure(free_energy_diagram(result), diagram)
    _point_to_the_dashboard(destination)
    raise Exit(1 if result.problems else 0)


def _point_to_the_dashboard(to: Destination) -> None:
    places = {"--store": to.store, "--launchpad": to.launchpad}
    words = [w for option, at in places.items() if at for w in (option, without_password(str(at)))]
    note(f"To see this study in a browser, run: {shlex.join(['hessflow', 'dashboard', *words])}")


def print_study(result: "Study") -> None:
    """Print what ``reactions`` does, and last the turnovers, if the steps make a cycle."""
    from hessflow.cli.kinetics_tables import explain_flags, print_turnovers
    from hessflow.cli.step_tables import print_reactions

    for energies in result.energies:
        print_reactions(energies, json=False)
    if not any(each.routes for each in result.energies):
        return
    try:
        kinetics = result.kinetics
    except SettingsError as error:
        note(f"There is no turnover: {error}")
        return
    console().print()
    print_turnovers(kinetics)
    explain_flags(kinetics.summary["flags"])


def report_problems(result: "Study") -> None:
    """Say which steps lack something, and why."""
    for each in result.problems:
        report_error(str(each))


def _rows(result: "Study") -> "list[Row]":
    """The rows of ``reactions``. A step that lacks something has an ``error``, or only that."""
    from hessflow.analysis.export import records

    rows = [row for each in result.energies for row in records(each.steps_with_overall())]
    for problem in result.problems:
        own = [row for row in rows if (row["surface"], row["step"]) == problem[:2]]
        for row in own:
            row["error"] = problem.error
        rows += [] if own else [problem._asdict()]
    return rows


@contextmanager
def showing_progress() -> "Iterator[Callable[[Progress], None]]":
    """Yield a function that prints a line for each calculation, with the time that is left."""

    def report(now: "Progress") -> None:
        collect_garbage()
        note(str(now))

    try:
        # Calculators that print must not spoil the JSON on standard output.
        with redirect_stdout(sys.stderr), console(stderr=True).status("Calculating"):
            yield report
    except KeyboardInterrupt:
        report_error("interrupted; finished results are stored, so run this again to go on")
        raise Exit(130) from None
