"""Commands that judge potentials against DFT, and improve them."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Context, Option

from hessflow import defaults
from hessflow.cli import options
from hessflow.cli.console import console, note, print_json, save_figure
from hessflow.cli.options import Destination, FilterOptions
from hessflow.errors import SettingsError
from hessflow.files import FIGURES, TABLES, check_output
from hessflow.physics.mode_rules import ModeRule

if TYPE_CHECKING:
    from hessflow.analysis.accuracy.comparison import Comparison
    from hessflow.schemas.finetuning import FineTuning

Reference = Annotated[
    str | None, Option(help="The method to take as true. Default: the DFT method with predictions.")
]
Flagged = Annotated[bool, Option("--flagged", help="Keep flagged references too.")]
COMPARISON_HEADINGS = "λ/(eV/Å²)", "ν/cm⁻¹", "LI/SR/cm⁻¹", "ZPE/eV", "∫Cp/eV", "TS/eV", "G/eV"
# The heading and the digits of each error of a fine-tuning run
FINETUNING_ERRORS = {
    "frequency_mae_cm": ("ν/cm⁻¹", 0),
    "lowest_frequency_mae_cm": ("LI/SR/cm⁻¹", 0),
    "reaction_mode_mae_cm": ("LI/SR‡/cm⁻¹", 0),
    "gibbs_mae_ev": ("G/eV", 3),
    "force_mae_ev_per_a": ("F/(eV/Å)", 3),
    "energy_mae_ev": ("E/eV", 3),
    "geometry_error_a": ("geometry/Å", 3),
}
TRAINING_OPTIONS = (
    *("potential", "figure", "overwrite", "submit"),
    *("loss", "epochs", "learning_rate", "directions", "anchor"),
)


def predict(
    *,
    potential: options.Potential,
    reference: Reference = None,
    only: FilterOptions,
    destination: Destination,
) -> None:
    """Run a potential at the geometries of the stored DFT Hessians, to compare or calibrate it."""
    from hessflow.analysis.accuracy.pairing import pair
    from hessflow.analysis.conditions import Conditions
    from hessflow.cli import batch
    from hessflow.flows.paired import at_geometry_of
    from hessflow.jobs.vibration import MLVibrationMaker
    from hessflow.store import open_store

    maker = MLVibrationMaker(potential)
    with open_store(destination.store, create=False) as results:
        ids = pair(results, reference, flagged=True, **only.given()).truths["id"].tolist()
        known = {}
        for each in results.get_all(ids):
            name = f"{each.source or each.formula} ({each.short_id})"
            known[name] = each.model_copy(update={"displacements": None})  # they fill memory
    inputs: list[Any] = [(name, each.geometry.to_atoms()) for name, each in known.items()]

    def make_job(name: str, _: object) -> Any:
        return at_geometry_of(known[name], maker)

    batch.run_or_submit(
        inputs,
        make_job,
        destination,
        Conditions(),
        ml_maker=maker,
        finds_adsorbate=False,
        next_command="hessflow compare",
    )


def compare(
    *,
    reference: Reference = None,
    methods: Annotated[
        list[str] | None, Option("--method", help="Only this method; may be repeated.")
    ] = None,
    temperature: options.Temperature = defaults.TEMPERATURE,
    rule: options.Rule = ModeRule.FLOOR,
    calibrated: Annotated[
        bool, Option("--calibrated", help="Add each method as calibrated, by cross-validation.")
    ] = False,
    flagged: Flagged = False,
    trained: Annotated[
        bool, Option("--trained", help="Add each fine-tuned model on its training systems.")
    ] = False,
    only: FilterOptions,
    output: Annotated[
        Path | None, Option(help="Write the table: .csv, .json, .md or .tex.")
    ] = None,
    figure: Annotated[Path | None, Option(help="Draw the plots: .png, .svg or .pdf.")] = None,
    overwrite: options.Overwrite = False,
    store: options.Store = None,
    json: options.Json = False,
) -> None:
    """Give each method's errors against a reference, on the same structures."""
    from hessflow.analysis import columns
    from hessflow.analysis.accuracy import comparison
    from hessflow.analysis.export import records, write_table
    from hessflow.cli import tables
    from hessflow.store import open_store

    filters = only.given()
    check_output(output, TABLES, overwrite)
    check_output(figure, FIGURES, overwrite)
    with open_store(store, create=False) as results:
        found = comparison.compare(
            results,
            reference,
            methods or (),
            temperature=temperature,
            rule=rule,
            calibrated=calibrated,
            flagged=flagged,
            trained=trained,
            **filters,
        )
    caption = (
        f"Mean absolute errors against {found.reference}, at {temperature:g} K with the {rule} "
        "rule. Intervals are 95%, by bootstrap over systems."
    )
    rows = records(found.table)
    if json:
        for line in found.notes:
            note(line)
        print_json(
            [
                row | {"reference": found.reference, "counts": found.counts.get(row["method"])}
                for row in rows
            ]
        )
    else:
        shown = [
            *(columns.plain(name) for name in ("kind", "method", "n")),
            *map(columns.number, COMPARISON_HEADINGS, comparison.METRICS, (2, 0, 0, 3, 3, 3, 3)),
            columns.Column("G interval", _interval),
        ]
        tables.print_table(rows, shown)
        console().print(caption, *found.notes, sep="\n")
    _note_coverage(found)
    if output:
        for_a_paper = output.suffix.lower() in (".md", ".tex")
        brief = found.table[["kind", "method", "n", *comparison.METRICS]]
        brief = brief.assign(gibbs_interval_ev=list(map(_interval, rows)))
        write_table(
            brief if for_a_paper else found.table, output, " ".join([caption, *found.notes])
        )
    if figure:
        from hessflow.analysis.figures.accuracy import comparison_figure

        save_figure(comparison_figure(found), figure)


def _note_coverage(found: "Comparison") -> None:
    """Say how many systems each method covers, and why others were left out."""
    from hessflow.analysis.accuracy.pairing import TRAINED_ON

    for method, counts in found.counts.items():
        present = {what: number for what, number in counts.items() if number}
        note(f"{method}: {_counted(present) or 'none'}")
    is_tuned = any(each.get(TRAINED_ON) for each in found.counts.values())
    if not found.predictions and not is_tuned:
        note("No potential has Hessians at these geometries; `hessflow predict` calculates them.")


def _interval(row: dict[str, Any]) -> str:
    """The 95% interval of a row's error in G."""
    from hessflow.analysis.accuracy.comparison import interval_text

    return interval_text(row["gibbs_mae_ev_low"], row["gibbs_mae_ev_high"])


def searches(
    *,
    dft: Annotated[
        str | None, Option(metavar="METHOD", help="Whose DFT checks to use, if there are several.")
    ] = None,
    only: FilterOptions,
    method: options.Method = None,
    store: options.Store = None,
    json: options.Json = False,
) -> None:
    """Tabulate how many transition-state searches converged, were verified and agree with DFT."""
    from hessflow.analysis.saddles import search_statistics
    from hessflow.cli.tables import print_statistics
    from hessflow.store import open_store

    filters = only.given(method=method)
    with open_store(store, create=False) as results:
        rows = search_statistics(results, dft, **filters)
    if not rows:
        note(f"No such searches in {results.name}; `hessflow refine` adds some.")
    if json:
        print_json(rows)
    elif rows:
        print_statistics(rows)


def calibrate(
    *,
    method: Annotated[str | None, Option(help="The potential. Default: the only one.")] = None,
    reference: Reference = None,
    only: FilterOptions,
    suggest: Annotated[int, Option(min=0, help="How many systems to suggest for DFT.")] = 10,
    store: options.Store = None,
    json: options.Json = False,
) -> None:
    """Fit a potential's Hessians to DFT's, for corrected values with error bars."""
    from hessflow.analysis import columns
    from hessflow.analysis.accuracy import calibration
    from hessflow.analysis.export import records
    from hessflow.cli import tables
    from hessflow.flows.calibration import calibrate as calibrate_and_store
    from hessflow.store import open_store

    filters = only.given()
    with open_store(store, create=False) as results:
        fit = calibrate_and_store(results, method, reference, **filters)
        wanted = records(calibration.next_hessians(results, fit).head(suggest))
    scale, offset = fit.adjustment.scale, fit.adjustment.offset
    residuals = [group for group, _ in fit.adjustment.residuals]
    if json:
        fields = fit.model_dump(include={"id", "method", "reference", "form", "scores_ev"})
        fields |= {"scale": scale, "offset_ev_per_a2": offset, "systems": len(fit.training_ids)}
        print_json([fields | {"residuals_for": residuals, "next": wanted}])
        return
    scores = [{"form": form, "score": score} for form, score in fit.scores_ev.items()]
    tables.print_table(
        scores, [columns.plain("form"), columns.number("held-out G MAE/eV", "score", 3)]
    )
    console().print(
        f"{fit.method} to {fit.reference}, on {len(fit.training_ids)} systems: {fit.form}.\n"
        f"Scale {scale:.3f}, offset {offset:+.3f} eV/Å², {len(residuals)} adsorbate residuals.\n"
        f"Use it with: hessflow gibbs --calibration {fit.short_id}"
    )
    if wanted:
        console().print("\nOne more DFT Hessian would help most at:")
        names = "formula", "adsorbate", "kind", "results", "references"
        bars = columns.number("±/eV", "error_ev", 3), columns.number("gain/eV", "gain_ev", 3)
        tables.print_table(wanted, [columns.ID, *map(columns.plain, names), *bars])


def finetune(
    *,
    context: Context,
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="PATH",
            help="The checkpoint to write; with --export, a new folder.",
        ),
    ],
    potential: Annotated[
        str | None,
        Option("--potential", "-p", metavar="NAME", help="The sevennet: or fairchem: model."),
    ] = None,
    export: Annotated[
        Literal["sevennet", "fairchem"] | None,
        Option(help="Only write the training set, for that package's own trainer."),
    ] = None,
    reference: Reference = None,
    hold_out: Annotated[
        list[str] | None,
        Option(metavar="ADSORBATE", help="May be repeated. Default: a fifth of the systems."),
    ] = None,
    loss: Annotated[
        Literal["difference", "force"], Option(help="Fit differences of forces, or the forces.")
    ] = defaults.LOSS,
    epochs: Annotated[int, Option(help="The best of them is kept.")] = defaults.EPOCHS,
    learning_rate: Annotated[
        float, Option(help="At its peak, relative to the weights.")
    ] = defaults.LEARNING_RATE,
    directions: Annotated[
        int, Option(help="Pairs of displacements per system and epoch.")
    ] = defaults.DIRECTIONS,
    anchor: Annotated[
        float, Option(help="The weight of energies, bare slabs and gases in the loss.")
    ] = defaults.ANCHOR,
    seed: Annotated[int, Option(min=0, help="Of the split and the displacements.")] = defaults.SEED,
    flagged: Flagged = False,
    only: FilterOptions,
    figure: Annotated[
        Path | None, Option(help="Draw the errors by epoch: .png, .svg or .pdf.")
    ] = None,
    overwrite: options.Overwrite = False,
    destination: Destination,
) -> None:
    """Train a potential on the stored DFT Hessians. Run it again to resume."""
    from hessflow.engines.local import run
    from hessflow.jobs.finetune import FineTuneMaker, export_training_set
    from hessflow.store import open_store

    query: dict[str, Any] = {"hold_out": hold_out or (), "flagged": flagged} | only.given()
    if export:
        options.refuse_together(context, "export", TRAINING_OPTIONS)
        with open_store(destination.store, create=False) as results:
            data = export_training_set(results, output, export, reference, seed=seed, **query)
        note(f"wrote {output}. {data.reference}: {_counted(data.counts)}")
        if destination.json:
            print_json(
                [{"folder": str(output), "reference": data.reference, "counts": data.counts}]
            )
        return
    if not potential:
        raise SettingsError("name the --potential to start from, or a format to --export")
    if figure and destination.submit:
        raise SettingsError("when the job is done, `hessflow plot ID FILE` draws it")
    check_output(figure, FIGURES, overwrite)
    maker = FineTuneMaker(potential, loss, epochs, learning_rate, directions, anchor, seed)
    job = maker.make(output, reference, overwrite=overwrite, **query)
    if destination.submit:
        from hessflow.engines.campaign.submit import submit

        ((fw_id, new),) = submit(
            job, destination.store, destination.launchpad, destination.category
        )
        state = "submitted" if new else "already queued"
        note(f"Job {fw_id} is {state}. Next: hessflow worker, hessflow status, hessflow list")
        if destination.json:
            print_json([{"fw_id": fw_id, "new": new}])
        return
    logging.getLogger("hessflow.methods.finetuning").setLevel(logging.INFO)
    with open_store(destination.store, create=False) as results:
        finished = run(job, results)
    print_finetuning(finished, destination.json)
    if figure:
        from hessflow.analysis.figures.accuracy import finetuning_figure

        save_figure(finetuning_figure(finished), figure)


def print_finetuning(run: "FineTuning", json: bool) -> None:
    """Print a run's held-out errors, before and after, and how far the model drifted."""
    from hessflow.analysis import columns
    from hessflow.cli import tables

    if json:
        cost = run.provenance.model_dump(include={"force_calls", "compute_seconds"})
        headline = {"potential": run.potential, "doubts": run.doubts}
        print_json([headline | cost | run.model_dump(mode="json")])
    else:
        rows = [
            {"model": "base"} | dict(run.before),
            {"model": f"epoch {run.best_epoch} of {run.settings.epochs}"} | dict(run.after),
        ]
        errors = (
            columns.number(title, key, digits) for key, (title, digits) in FINETUNING_ERRORS.items()
        )
        tables.print_table(rows, [columns.plain("model"), *errors])
        drift = run.drift
        gases = "" if drift.gas_energy_ev is None else f", gases by {drift.gas_energy_ev:.3f} eV"
        console().print(
            f"Mean absolute errors on the held-out {', '.join(run.held_out_adsorbates)}.\n"
            f"{run.reference}: {_counted(run.counts)}.\n"
            "Against the base model, held-out energies moved by "
            f"{drift.adsorbed_energy_ev:.3f} eV{gases},\n"
            f"bare slabs by {drift.slab_energy_ev:.3f} eV and {drift.slab_force_ev_per_a:.3f} eV/Å."
            f"\nRun {run.short_id}. Use it with: --potential {run.potential}",
            soft_wrap=True,
        )
    for doubt in run.doubts:
        note(f"warning: {doubt}", "yellow")


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{n} {what}" for what, n in counts.items())
