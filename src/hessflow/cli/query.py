"""Commands that read the store."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hessflow.cli import options
from hessflow.cli.console import note, print_json, save_figure
from hessflow.cli.options import FilterOptions, GibbsOptions
from hessflow.errors import SettingsError
from hessflow.files import FIGURES, check_output

if TYPE_CHECKING:
    from hessflow.analysis.conditions import Conditions
    from hessflow.analysis.table import Row
    from hessflow.store import ResultStore


def list_results(
    *,
    only: FilterOptions,
    method: options.Method = None,
    store: options.Store = None,
    json: options.Json = False,
) -> None:
    """List stored results, oldest first."""
    from hessflow.analysis.conditions import Conditions
    from hessflow.cli import tables
    from hessflow.schemas.calibration import Calibration
    from hessflow.schemas.document import Document
    from hessflow.schemas.finetuning import FineTuning
    from hessflow.schemas.single_point import CHECKS
    from hessflow.store import open_store

    filters = only.given(method=method)
    with open_store(store, create=False) as results:
        # A map's DFT energies are hundreds of single points.
        found = (
            d for d in results.find(Document, **filters) if only.labels or CHECKS not in d.labels
        )
        tables.print_rows(_rows(found, Conditions(), results, filters), tables.LIST, json)
        for each in () if filters else results.find(Calibration):
            id = each.short_id
            note(f"Calibration {id}: {each.method} to {each.reference}, {each.form}.")
        for run in () if filters else results.find(FineTuning):
            id = run.short_id
            note(f"Fine-tuning {id}: {run.base.name} on {run.reference}, as {run.potential}")


def show(
    id: Annotated[str, Argument(help="A result's id, or the start of it.")],
    temperature: options.Temperature = 300.0,
    store: options.Store = None,
    json: options.Json = False,
) -> None:
    """Show one result in full."""
    from hessflow.analysis.conditions import Conditions
    from hessflow.analysis.table import summarise
    from hessflow.cli import details
    from hessflow.cli.accuracy import print_finetuning
    from hessflow.store import open_store

    conditions = Conditions.checked(temperature=temperature)
    with open_store(store, create=False) as results:
        document = results.get(id)
    if document.TYPE == "finetuning":
        print_finetuning(document, json)
        return
    document = _calculation(document)
    row = summarise(document, conditions)
    if json:
        print_json([row | {"document": document.model_dump(mode="json")}])
    else:
        details.print_details(document, row)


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
    store: options.Store = None,
    json: options.Json = False,
) -> None:
    """Give Gibbs corrections from stored Hessians."""
    from hessflow.analysis.table import matching, split_options, summarise
    from hessflow.cli import tables
    from hessflow.store import open_store

    filters = only.given(method=method)
    if ids and filters:
        raise SettingsError("give either ids or filters")
    with open_store(store, create=False) as results:
        of_gas = {"symmetry_number": symmetry_number, "spin_multiplicity": spin_multiplicity}
        conditions, _ = split_options(results, vars(asked) | of_gas)
        if ids:
            rows = [summarise(_calculation(results.get(id)), conditions) for id in ids]
        else:
            rows = _rows(matching(results, conditions, filters), conditions, results, filters)
    if lacking := [row["id"] for row in rows if "kind" not in row]:
        raise SettingsError(f"{lacking[0]} is a single point, which has no Hessian")
    gases = {row["formula"] for row in rows if row["kind"] == "gas"}
    if (symmetry_number or spin_multiplicity) and len(gases) != 1:
        raise SettingsError("--symmetry-number and --spin-multiplicity are for one gas; select it")
    tables.print_rows(rows, tables.GIBBS, json)


def export(
    *,
    file: Annotated[Path, Argument(help="Ending in .csv, .json, .db (ASE), .md or .tex.")],
    asked: GibbsOptions,
    only: FilterOptions,
    method: options.Method = None,
    overwrite: options.Overwrite = False,
    store: options.Store = None,
) -> None:
    """Write results and their Gibbs corrections to a file."""
    from hessflow.analysis import export
    from hessflow.store import open_store

    with open_store(store, create=False) as results:
        chosen = only.given(method=method) | vars(asked)
        count = export.export(results, file, overwrite=overwrite, **chosen)
    note(f"wrote {count} results to {file}")


def plot(
    id: Annotated[str, Argument(help="Of a CPES result or a fine-tuning run, or the start of it.")],
    file: Annotated[Path, Argument(help="Ending in .png, .svg or .pdf.")],
    area: options.Area = None,
    overwrite: options.Overwrite = False,
    store: options.Store = None,
) -> None:
    """Draw an energy map and its entropy, or a fine-tuning run's errors by epoch."""
    from hessflow.analysis.figures.accuracy import finetuning_figure
    from hessflow.analysis.figures.result import cpes_figure
    from hessflow.store import open_store

    check_output(file, FIGURES, overwrite)
    with open_store(store, create=False) as results:
        found = results.get(id)
    is_run = found.TYPE == "finetuning"
    save_figure(finetuning_figure(found) if is_run else cpes_figure(found, area=area), file)


def _calculation(found: Any) -> Any:
    id = found.short_id
    if found.TYPE == "calibration":
        raise SettingsError(f"{id} is a calibration; use it with `hessflow gibbs --calibration`")
    if found.TYPE == "finetuning":
        raise SettingsError(f"{id} is a fine-tuning run; use --potential {found.potential}")
    return found


def _rows(
    documents: Iterable[Any], conditions: "Conditions", store: "ResultStore", filters: object
) -> "list[Row]":
    from hessflow.analysis.table import summarise

    rows = [summarise(document, conditions) for document in documents]
    if not rows:
        advice = "match those filters" if filters else "yet; `hessflow vib` adds some"
        note(f"No results in {store.name} {advice}.")
    return sorted(rows, key=lambda row: row["created_at"])
