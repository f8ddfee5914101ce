"""The command for reaction free energies."""

from pathlib import Path
from typing import Annotated

from typer import Option

from hessflow.cli import options
from hessflow.cli.compute import ComputeOptions
from hessflow.cli.console import save_figure
from hessflow.cli.options import Destination
from hessflow.cli.step_options import StepOptions, repeated
from hessflow.files import FIGURES, TABLES, check_output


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
    if output or species:
        from hessflow.analysis.reactions.export import export_reactions

        export_reactions(result, output, species=species, overwrite=overwrite)
    if diagram:
        from hessflow.analysis.figures.diagram import free_energy_diagram

        figure = free_energy_diagram(result)
        for file in diagram:
            save_figure(figure, file)
    print_reactions(result, destination.json)
