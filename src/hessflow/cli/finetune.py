"""The command that fine-tunes a potential, or exports its training set."""

import logging
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Context, Option

from hessflow.cli import options
from hessflow.cli.accuracy import Flagged, Reference
from hessflow.cli.groups import Destination, Filters
from hessflow.errors import SettingsError
from hessflow.files import FIGURES, check_output

TRAINING_OPTIONS = "loss", "epochs", "learning_rate", "directions", "anchor"


def finetune(
    *,
    context: Context,
    output: Annotated[
        Path, Option("--output", "-o", help="The checkpoint to write; with --export, a new folder.")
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
    ] = "difference",
    epochs: Annotated[int, Option(help="The best of them is kept.")] = 30,
    learning_rate: Annotated[float, Option(help="At its peak, relative to the weights.")] = 0.004,
    directions: Annotated[int, Option(help="Pairs of displacements per system and epoch.")] = 1,
    anchor: Annotated[
        float, Option(help="The weight of energies, bare slabs and gases in the loss.")
    ] = 1.0,
    seed: Annotated[int, Option(min=0, help="Of the split and the displacements.")] = 0,
    flagged: Flagged = False,
    only: Filters,
    figure: Annotated[
        Path | None, Option(help="Draw the errors by epoch: .png, .svg or .pdf.")
    ] = None,
    overwrite: options.Overwrite = False,
    destination: Destination,
) -> None:
    """Train a potential on the stored DFT Hessians. Run it again to resume."""
    from hessflow.cli.console import note, print_json
    from hessflow.cli.finetune_output import counted, print_run
    from hessflow.engines.local import run
    from hessflow.jobs.finetune import FineTuneMaker, export_training_set
    from hessflow.store import open_store

    query: dict[str, Any] = {"hold_out": hold_out or (), "flagged": flagged} | only.given()
    if export:
        for name in ("potential", "figure", "overwrite", "submit", *TRAINING_OPTIONS):
            if options.is_given(context, name):
                raise SettingsError(
                    f"--export trains nothing; leave out --{name.replace('_', '-')}"
                )
        with open_store(destination.store, create=False) as results:
            data = export_training_set(results, output, export, reference, seed=seed, **query)
        note(f"wrote {output}. {data.reference}: {counted(data.counts)}")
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
        from hessflow.cli.submission import route
        from hessflow.engines.campaign.submit import submit as queue

        route(job, destination.category)
        ((fw_id, new),) = queue(job, destination.store, destination.launchpad)
        state = "submitted" if new else "already queued"
        note(f"Job {fw_id} is {state}. Next: hessflow worker, hessflow status, hessflow list")
        if destination.json:
            print_json([{"fw_id": fw_id, "new": new}])
        return
    logging.getLogger("hessflow.methods.finetuning").setLevel(logging.INFO)
    with open_store(destination.store, create=False) as results:
        finished = run(job, results)
    print_run(finished, destination.json)
    if figure:
        from hessflow.analysis.figures.accuracy import finetuning_figure
        from hessflow.cli.figures import save_figure

        save_figure(finetuning_figure(finished), figure)
