"""Commands that judge and calibrate potentials against DFT."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from hessflow.cli import options
from hessflow.cli.groups import Destination, Filters
from hessflow.files import FIGURES, TABLES, check_output

Reference = Annotated[
    str | None, Option(help="The method to take as true. Default: the DFT method with predictions.")
]
Flagged = Annotated[bool, Option("--flagged", help="Keep flagged references too.")]
HEADINGS = "λ/(eV/Å²)", "ν/cm⁻¹", "LI/SR/cm⁻¹", "ZPE/eV", "∫Cp/eV", "TS/eV", "G/eV"


def predict(
    *,
    potential: options.Potential,
    reference: Reference = None,
    only: Filters,
    destination: Destination,
) -> None:
    """Run a potential at the geometries of the stored DFT Hessians, to compare or calibrate it."""
    from hessflow.analysis.accuracy.pairing import pair
    from hessflow.analysis.conditions import Conditions
    from hessflow.cli import batch, tables
    from hessflow.flows.paired import at_geometry_of
    from hessflow.jobs.vibration import MLVibrationMaker
    from hessflow.store import open_store

    maker = MLVibrationMaker(potential)
    with open_store(destination.store, create=False) as results:
        ids = pair(results, reference, flagged=True, **only.given()).truths["id"].tolist()
        known = {
            f"{each.source or each.formula} ({each.short_id})": each.model_copy(
                update={"displacements": None}
            )
            for each in results.get_all(ids)
        }
    inputs: list[Any] = [(name, each.geometry.to_atoms()) for name, each in known.items()]

    def make_job(name: str, _: object) -> Any:
        return at_geometry_of(known[name], maker)

    batch.carry_out(
        inputs, make_job, destination, Conditions(), tables.VIB, maker, has_adsorbate=False
    )


def compare(
    *,
    reference: Reference = None,
    methods: Annotated[
        list[str] | None, Option("--method", help="Only this method; may be repeated.")
    ] = None,
    temperature: options.Temperature = 300.0,
    rule: options.Rule = "floor",
    calibrated: Annotated[
        bool, Option("--calibrated", help="Add each method as calibrated, by cross-validation.")
    ] = False,
    flagged: Flagged = False,
    trained: Annotated[
        bool, Option("--trained", help="Add each fine-tuned model on its training systems.")
    ] = False,
    only: Filters,
    output: Annotated[
        Path | None, Option(help="Write the table: .csv, .json, .md or .tex.")
    ] = None,
    figure: Annotated[Path | None, Option(help="Draw the plots: .png, .svg or .pdf.")] = None,
    overwrite: options.Overwrite = False,
    store: options.Store = None,
    json: options.Json = False,
) -> None:
    """Give each method's errors against a reference, on the same structures."""
    from hessflow.analysis.accuracy import comparison
    from hessflow.analysis.accuracy.pairing import TRAINED_ON
    from hessflow.analysis.export import records, write_table
    from hessflow.cli import tables
    from hessflow.cli.console import console, note, print_json
    from hessflow.store import open_store

    filters = only.given()
    check_output(output, TABLES, overwrite)
    check_output(figure, FIGURES, overwrite)
    filters |= {
        "temperature": temperature,
        "rule": rule,
        "calibrated": calibrated,
        "flagged": flagged,
        "trained": trained,
    }
    with open_store(store, create=False) as results:
        found = comparison.compare(results, reference, methods or (), **filters)
    caption = (
        f"Mean absolute errors against {found.reference}, at {temperature:g} K with the {rule} "
        "rule. Intervals are 95%, by bootstrap over systems."
    )
    rows = records(found.table)
    if json:
        print_json(
            [
                row | {"reference": found.reference, "counts": found.counts.get(row["method"])}
                for row in rows
            ]
        )
    else:
        columns = [
            *(tables.plain(name) for name in ("kind", "method", "n")),
            *map(tables.number, HEADINGS, comparison.METRICS, (2, 0, 0, 3, 3, 3, 3)),
            tables.Column("G interval", _interval),
        ]
        tables.print_table(rows, columns)
        console().print(caption)
    for method, counts in found.counts.items():
        note(f"{method}: {', '.join(f'{n} {what}' for what, n in counts.items() if n) or 'none'}")
    is_tuned = any(each.get(TRAINED_ON) for each in found.counts.values())
    if is_tuned and len(found.predictions) > 1:
        note("The rows cover different systems; to rank them, select the held-out ones.", "yellow")
    if not found.predictions and not is_tuned:
        note("No potential has Hessians at these geometries; `hessflow predict` calculates them.")
    if output:
        for_a_paper = output.suffix.lower() in (".md", ".tex")
        brief = found.table[["kind", "method", "n", *comparison.METRICS]]
        brief = brief.assign(gibbs_interval_ev=list(map(_interval, rows)))
        write_table(brief if for_a_paper else found.table, output, caption)
    if figure:
        from hessflow.analysis.figures.accuracy import comparison_figure
        from hessflow.cli.figures import save_figure

        save_figure(comparison_figure(found), figure)


def calibrate(
    *,
    method: Annotated[str | None, Option(help="The potential. Default: the only one.")] = None,
    reference: Reference = None,
    only: Filters,
    suggest: Annotated[int, Option(min=0, help="How many systems to suggest for DFT.")] = 10,
    store: options.Store = None,
    json: options.Json = False,
) -> None:
    """Fit a potential's Hessians to DFT's, for corrected values with error bars."""
    from hessflow.analysis.accuracy import calibration as calibrating
    from hessflow.analysis.export import records
    from hessflow.cli import tables
    from hessflow.cli.console import console, print_json
    from hessflow.store import open_store

    filters = only.given()
    with open_store(store, create=False) as results:
        fit = calibrating.calibrate(results, method, reference, **filters)
        wanted = records(calibrating.next_hessians(results, fit).head(suggest))
    scale, offset, residuals = dict(fit.adjustment).values()
    if json:
        fields = fit.model_dump(include={"id", "method", "reference", "form", "scores_ev"})
        fields |= {"scale": scale, "offset_ev_per_a2": offset, "systems": len(fit.training_ids)}
        print_json([fields | {"residuals_for": list(dict(residuals)), "next": wanted}])
        return
    scores = [{"form": form, "score": score} for form, score in fit.scores_ev.items()]
    tables.print_table(
        scores, [tables.plain("form"), tables.number("held-out G MAE/eV", "score", 3)]
    )
    console().print(
        f"{fit.method} to {fit.reference}, on {len(fit.training_ids)} systems: {fit.form}.\n"
        f"Scale {scale:.3f}, offset {offset:+.3f} eV/Å², {len(residuals)} adsorbate residuals.\n"
        f"Use it with: hessflow gibbs --calibration {fit.short_id}"
    )
    if wanted:
        console().print("\nOne more DFT Hessian would help most at:")
        names = "formula", "adsorbate", "kind", "results", "references"
        bars = tables.number("±/eV", "error_ev", 3), tables.number("gain/eV", "gain_ev", 3)
        tables.print_table(wanted, [tables.ID, *map(tables.plain, names), *bars])


def _interval(row: dict[str, Any]) -> str:
    low, high = row["gibbs_mae_ev_low"], row["gibbs_mae_ev_high"]
    return "" if low is None else f"{low:.3f}–{high:.3f}"
