"""The command for reaction free energies."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hessflow.cli import options
from hessflow.cli.compute import ComputeOptions
from hessflow.cli.console import save_figure
from hessflow.cli.options import Destination
from hessflow.cli.step_options import StepOptions, repeated
from hessflow.files import FIGURES, TABLES, check_output

if TYPE_CHECKING:
    from pandas import DataFrame

    from hessflow.analysis.columns import Row
    from hessflow.analysis.reactions.results import ReactionEnergies

# The columns that tables for a paper leave out
NOT_FOR_PRINT = (
    "^(ids|molecules|stoichiometry|site_area|energy_barrier|rate_(forward|reverse)|gibbs_ev|"
    "overall_delta_g_ev|electrons)|log10"
)


def reactions(
    *,
    given: StepOptions,
    route: Annotated[
        int | None,
        Option(metavar="N", help="The cycle to draw; 0 takes the steps as written. Default: 1."),
    ] = None,
    diagram: Annotated[
        list[Path] | None, repeated("--diagram", "FILE", "Draw it as .svg, .png or .pdf")
    ] = None,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Write the table as .csv, .json, .md or .tex.")
    ] = None,
    species: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write each species' formation energy, G and frequencies."),
    ] = None,
    overwrite: options.Overwrite = False,
    missing: ComputeOptions,
    destination: Destination,
) -> None:
    """Give reaction free energies, barriers, rates and diagrams from stored results."""
    from hessflow.analysis.reactions.results import reaction_energies
    from hessflow.cli.step_tables import print_reactions

    for table in (output, species):
        check_output(table, TABLES, overwrite)
    for file in diagram or ():
        check_output(file, FIGURES, overwrite)
    sources, settings = given.sources, given.settings() | {"route": route}
    with missing.completed_store(sources, settings, destination) as results:
        result = reaction_energies(sources, results, **settings)
    _write_files(result, output, species, diagram or [])
    print_reactions(result, destination.json)


def _write_files(
    result: "ReactionEnergies", steps: Path | None, species: Path | None, diagrams: list[Path]
) -> None:
    from hessflow.analysis.export import records, write_table
    from hessflow.analysis.typesetting import Table

    def for_print(table: "DataFrame") -> "list[Row]":
        return records(table.drop(columns=table.filter(regex=NOT_FOR_PRINT)))

    def states() -> Table:
        return Table(for_print(result.states), f"Species. {result.formation_note}")

    if steps and steps.suffix.lower() in (".md", ".tex"):
        more = [] if species else [states()]
        if not result.overall.empty:
            more.append(Table(for_print(result.overall), "Overall reactions."))
        write_table(
            for_print(result.steps), steps, " ".join(["Steps.", *result.caption_notes]), more
        )
    elif steps:
        write_table(result.steps_with_overall(), steps)
    if species and species.suffix.lower() in (".md", ".tex"):
        rows, caption = states()
        write_table(rows, species, caption)
    elif species:
        write_table(result.states, species)
    if diagrams:
        from hessflow.analysis.figures.diagram import free_energy_diagram

        figure = free_energy_diagram(result)
        for file in diagrams:
            save_figure(figure, file)
