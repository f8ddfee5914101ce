"""The command for turnover frequencies, coverages and rate control."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hessflow.cli import options
from hessflow.cli.compute import ComputeOptions
from hessflow.cli.console import console, note, print_json, save_figure
from hessflow.cli.options import Destination
from hessflow.cli.step_options import Abundance, Product, StepOptions
from hessflow.errors import SettingsError
from hessflow.files import FIGURES, MECHANISMS, TABLES, check_output

if TYPE_CHECKING:
    from hessflow.analysis.kinetics.results import ReactionKinetics

NOT_FOR_PRINT = "^(converged|rate_(forward|reverse)|effect)"


def kinetics(
    *,
    given: StepOptions,
    abundance: Abundance = None,
    product: Product = None,
    confirmed: Annotated[
        bool, Option("--confirmed", help="Use the DFT results of hessflow confirm.")
    ] = False,
    dft: Annotated[
        str | None,
        Option(metavar="NAME|ID", help="With --confirmed: which DFT. Default: the last one used."),
    ] = None,
    energy_error: Annotated[
        float | None,
        Option(metavar="EV", help="The error of each adsorbate's and saddle's energy."),
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw it as .svg, .png or .pdf.")
    ] = None,
    binding: Annotated[
        str | None,
        Option(metavar="NAME", help="Also plot the turnover against this binding energy, like O*."),
    ] = None,
    export: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Write the model: .yaml for Cantera, .mkm for CatMAP."),
    ] = None,
    fit_range: Annotated[
        tuple[float, float] | None,
        Option(metavar="K K", help="Of the exported fits. Default: 10% beyond the temperatures."),
    ] = None,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Write the table as .csv, .json, .md or .tex.")
    ] = None,
    overwrite: options.Overwrite = False,
    missing: ComputeOptions,
    destination: Destination,
) -> None:
    """Give turnover frequencies, coverages and rate control at the steady state."""
    from hessflow.analysis.kinetics.results import reaction_kinetics
    from hessflow.cli.kinetics_tables import print_confirmation, print_kinetics
    from hessflow.readers.reactions.settings import add_settings

    if dft and not confirmed:
        raise SettingsError("--dft needs --confirmed")
    if binding and not plot:
        raise SettingsError("--binding needs --plot")
    if fit_range and not export:
        raise SettingsError("--fit-range needs --export")
    check_output(output, TABLES, overwrite)
    check_output(plot, FIGURES, overwrite)
    for file in export or ():
        check_output(file, MECHANISMS, overwrite)
    settings = given.settings()
    add_settings(settings, "abundance", abundance or ())
    with missing.completed_store(given.sources, settings, destination) as results:
        settings |= {"product": product, "energy_error": energy_error}
        confirmation = None
        if confirmed:
            from hessflow.analysis.kinetics.confirmation import confirmed_kinetics

            confirmation = confirmed_kinetics(given.sources, results, dft, **settings)
            if not any(each.documents for each in confirmation.dft):
                raise SettingsError("DFT has confirmed none of these states; run hessflow confirm")
            result = confirmation.after
        else:
            result = reaction_kinetics(given.sources, results, **settings)
        for file in export or ():
            from hessflow.analysis.kinetics.export import export_kinetics

            for written in export_kinetics(result, file, fit_range=fit_range, overwrite=overwrite):
                note(f"wrote {written}")
    if plot:
        from hessflow.analysis.figures.kinetics import kinetics_figure

        save_figure(kinetics_figure(result, binding), plot)
    if output:
        _write_table(result, output)
    if destination.json:
        print_json(result.records())
    else:
        if confirmation:
            print_confirmation(confirmation)
            console().print()
        print_kinetics(result)


def _write_table(result: "ReactionKinetics", file: Path) -> None:
    """Write everything for a program to read, or for a paper what is printed."""
    from pandas import json_normalize

    from hessflow.analysis.export import records, write_table
    from hessflow.analysis.typesetting import Table
    from hessflow.cli.kinetics_tables import MOST_DETAILED

    match file.suffix.lower():
        case ".json":
            write_table(result.records(), file)
        case ".csv":
            flat = json_normalize(result.records(), sep=":")
            write_table(flat.drop(columns=flat.filter(regex="^(steps|selectivity_basis):")), file)
        case _:
            summary, *more = (
                records(table.drop(columns=table.filter(regex=NOT_FOR_PRINT)))
                for table in (result.summary, result.gases, result.steps, result.states)
            )
            captions = "Gases.", "Steps.", "States."
            details = map(Table, more, captions) if len(summary) <= MOST_DETAILED else ()
            write_table(summary, file, " ".join(result.caption_notes), details)
    note(f"wrote {file}")
