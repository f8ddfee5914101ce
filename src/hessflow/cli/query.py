"""Commands that read the store."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar

from typer import Argument, Option

from hessflow import defaults
from hessflow.cli import options
from hessflow.cli.console import note, print_json, save_figure
from hessflow.cli.options import FilterOptions, GibbsOptions
from hessflow.errors import HessflowError, SettingsError
from hessflow.files import FIGURES, check_output

if TYPE_CHECKING:
    from hessflow.schemas.document import Document, Stored
    from hessflow.schemas.saddle import LatentPaths, SaddleDocument
    from hessflow.store import ResultStore


@dataclass
class SelectionOptions:
    """Which rows of the table of results to show, and in what order."""

    HEADING: ClassVar = FilterOptions.HEADING

    flag: Annotated[str | None, Option(help="Only results with this flag; or any, or none.")] = None
    search: Annotated[
        str | None,
        Option(metavar="WORDS", help="Only results with these in a name, file, label or flag."),
    ] = None
    sort: options.Sort = None


def list_results(
    *,
    only: FilterOptions,
    method: options.Method = None,
    shown: SelectionOptions,
    store: options.Store = None,
    json: options.Json = False,
) -> None:
    """List stored results, oldest first."""
    from hessflow.analysis import columns
    from hessflow.analysis.table import read_rows, split_options
    from hessflow.cli.tables import print_rows
    from hessflow.schemas.calibration import Calibration
    from hessflow.schemas.document import Document
    from hessflow.schemas.finetuning import FineTuning
    from hessflow.schemas.single_point import CHECKS
    from hessflow.store import open_store

    filters = only.given(method=method)
    is_filtered = bool(filters or shown.flag or shown.search)
    with open_store(store, create=False) as results:
        rows = read_rows(results, *split_options(results, filters | vars(shown)), Document)
        if not only.labels:  # a map's DFT energies are hundreds of single points
            rows = [row for row in rows if CHECKS not in row["labels"]]
        if not rows:
            _note_no_results(results, is_filtered)
        print_rows(rows, columns.LIST, json)
        if is_filtered:
            return
        for fit in results.find(Calibration):
            note(f"Calibration {fit.short_id}: {fit.method} to {fit.reference}, {fit.form}.")
        for run in results.find(FineTuning):
            id = run.short_id
            note(f"Fine-tuning {id}: {run.base.name} on {run.reference}, as {run.potential}")


def show(
    id: Annotated[str, Argument(help="A result's id, or the start of it.")],
    temperature: options.Temperature = defaults.TEMPERATURE,
    store: options.Store = None,
    json: options.Json = False,
) -> None:
    """Show one result in full."""
    from hessflow.analysis.conditions import Conditions
    from hessflow.analysis.table import summarise
    from hessflow.cli.accuracy import print_finetuning
    from hessflow.cli.tables import print_details
    from hessflow.schemas.document import Document
    from hessflow.schemas.finetuning import FineTuning
    from hessflow.store import open_store

    conditions = Conditions.checked(temperature=temperature)
    with open_store(store, create=False) as results:
        document = results.get(id)
        summary = results.summary_of(document)
    if isinstance(document, FineTuning):
        print_finetuning(document, json)
        return
    if json and not isinstance(document, Document):
        fields = document.model_dump(mode="json")
        print_json([{"id": document.id, "type": document.hessflow_type, "document": fields}])
        return
    document = _calculation(document)
    row = summarise(document, conditions, summary)
    if json:
        print_json([row | {"document": document.model_dump(mode="json")}])
    else:
        print_details(document, row)


def gibbs(
    *,
    ids: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="Default: all that match the filters.")
    ] = None,
    asked: GibbsOptions,
    symmetry_number: Annotated[int | None, Option(help="Of a gas. Default: find it.")] = None,
    spin_multiplicity: Annotated[
        int | None, Option(help="2S + 1 of a gas. Default: its ground state's.")
    ] = None,
    only: FilterOptions,
    method: options.Method = None,
    shown: SelectionOptions,
    store: options.Store = None,
    json: options.Json = False,
) -> None:
    """Give Gibbs corrections from stored Hessians."""
    from hessflow.analysis import columns
    from hessflow.analysis.table import (
        check_one_gas,
        read_rows,
        sorted_rows,
        split_options,
        summarise,
    )
    from hessflow.cli.tables import print_rows
    from hessflow.store import open_store

    filters = only.given(method=method)
    is_filtered = bool(filters or shown.flag or shown.search)
    if ids and is_filtered:
        raise SettingsError("give either ids or filters")
    of_gas = {"symmetry_number": symmetry_number, "spin_multiplicity": spin_multiplicity}
    with open_store(store, create=False) as results:
        conditions, selection, _ = split_options(results, vars(asked) | vars(shown) | of_gas)
        if ids:
            documents = (_calculation(results.get(id)) for id in ids)
            rows = [summarise(each, conditions, results.summary_of(each)) for each in documents]
            check_one_gas(rows, conditions)
            rows = sorted_rows(rows, shown.sort) if shown.sort else rows
        else:
            rows = read_rows(results, conditions, selection, filters)
    if not rows:
        _note_no_results(results, is_filtered)
    if lacking := [row["id"] for row in rows if "kind" not in row]:
        raise SettingsError(f"{lacking[0]} is a single point, which has no Hessian")
    print_rows(rows, columns.GIBBS, json)


def export(
    *,
    file: Annotated[Path, Argument(help="Ending in .csv, .json, .db (ASE), .md or .tex.")],
    asked: GibbsOptions,
    only: FilterOptions,
    method: options.Method = None,
    shown: SelectionOptions,
    overwrite: options.Overwrite = False,
    store: options.Store = None,
) -> None:
    """Write results and their Gibbs corrections to a file."""
    from hessflow.analysis import export
    from hessflow.store import open_store

    with open_store(store, create=False) as results:
        chosen = only.given(method=method) | vars(asked) | vars(shown)
        count = export.export(results, file, overwrite=overwrite, **chosen)
    note(f"wrote {count} results to {file}")


def plot(
    id: Annotated[str, Argument(help="Of a CPES result, a saddle or a fine-tuning run.")],
    file: Annotated[Path, Argument(help="Ending in .png, .svg or .pdf.")],
    area: options.Area = None,
    potential: Annotated[
        str | None,
        Option("--potential", "-p", help="For a saddle: whose latent space to show it in."),
    ] = None,
    overwrite: options.Overwrite = False,
    store: options.Store = None,
) -> None:
    """Draw an energy map and its entropy, a saddle's path, or a fine-tuning run's errors."""
    from hessflow.analysis.figures.accuracy import finetuning_figure
    from hessflow.analysis.figures.result import cpes_figure
    from hessflow.analysis.figures.saddle import saddle_figure
    from hessflow.schemas.finetuning import FineTuning
    from hessflow.schemas.saddle import SaddleDocument
    from hessflow.store import open_store

    check_output(file, FIGURES, overwrite)
    with open_store(store, create=False) as results:
        found = results.get(id)
        if isinstance(found, SaddleDocument):
            save_figure(saddle_figure(found, _latent_paths(found, potential, results)), file)
        elif potential:
            raise SettingsError(f"--potential is for a saddle search, and {found.short_id} is none")
        elif isinstance(found, FineTuning):
            save_figure(finetuning_figure(found), file)
        else:
            save_figure(cpes_figure(found, area=area), file)


def _latent_paths(
    saddle: "SaddleDocument", potential: str | None, store: "ResultStore"
) -> "LatentPaths | None":
    """Run the potential along a search. If its own cannot be had, say why and do without."""
    from hessflow.methods.saddle.latent import latent_paths
    from hessflow.potentials.names import PotentialName

    if potential:
        return latent_paths(saddle, potential)
    name = saddle.method.name
    try:
        # Loading a checkpoint runs code, which a result that somebody sent must not bring about.
        if PotentialName.parse(name).checkpoint and not store.has_run(name):
            raise SettingsError(f"{name} has never run for this store; name it with --potential")
        return latent_paths(saddle)
    except HessflowError as error:
        note(f"The figure shows the atoms' positions instead of a latent space: {error}")
        return None


def _calculation(found: "Stored") -> "Document":
    """Refuse what is stored but is no calculation on a structure, and say how to use it."""
    from hessflow.schemas.calibration import Calibration
    from hessflow.schemas.document import Document
    from hessflow.schemas.finetuning import FineTuning

    if isinstance(found, Document):
        return found
    id = found.short_id
    if isinstance(found, Calibration):
        raise SettingsError(f"{id} is a calibration; use it with `hessflow gibbs --calibration`")
    if found.hessflow_type == "study":
        raise SettingsError(f"{id} is the record of a study; `hessflow dashboard` shows it")
    if isinstance(found, FineTuning):
        raise SettingsError(f"{id} is a fine-tuning run; use --potential {found.potential}")
    raise SettingsError(
        f"{id} is a {found.hessflow_type}, which hessflow does not know; "
        f"`hessflow show {id} --json` prints it"
    )


def _note_no_results(store: "ResultStore", is_filtered: bool) -> None:
    advice = "match those filters" if is_filtered else "yet; `hessflow vib` adds some"
    note(f"No results in {store.name} {advice}.")
