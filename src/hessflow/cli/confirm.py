"""The command that confirms a study with DFT."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Exit, Option

from hessflow import defaults
from hessflow.cli import dft, options
from hessflow.cli.console import note, print_json
from hessflow.cli.options import Destination
from hessflow.cli.startup import collect_garbage
from hessflow.cli.step_options import Abundance, Product, StepOptions
from hessflow.errors import SettingsError

if TYPE_CHECKING:
    from hessflow.flows.confirm import Task


def confirm(
    *,
    context: Context,
    given: StepOptions,
    budget: Annotated[
        int | None,
        Option(metavar="CALLS", help="The DFT calls to spend; 0 shows the plan. Default: any."),
    ] = None,
    least: Annotated[
        float, Option(metavar="EFFECT", help="The smallest effect to confirm; 0 takes every state.")
    ] = defaults.LEAST_EFFECT,
    lattice: Annotated[
        list[str] | None,
        Option(metavar="[ELEMENT=]A|keep", help="DFT's lattice constant in Å, for a named slab."),
    ] = None,
    lattice_scale: Annotated[
        float | None,
        Option(metavar="RATIO", help="DFT's lattice over the potential's, for a slab from a file."),
    ] = None,
    guide: Annotated[
        str | None, Option(metavar="POTENTIAL", help="Saves DFT calls. Default: the study's own.")
    ] = None,
    fmax: Annotated[float, Option(help="The force for DFT to reach, in eV/Å.")] = defaults.FMAX,
    max_steps: Annotated[
        int, Option(help="The limit on the DFT calls of one relaxation.")
    ] = defaults.MAX_DFT_STEPS,
    calculator: dft.Calculator = None,
    incar: dft.Incar = None,
    kpoints: dft.KPoints = None,
    potcar: dft.Potcar = None,
    potcar_functional: dft.PotcarFunctional = defaults.POTCAR_FUNCTIONAL,
    potcar_spec: dft.PotcarSpec = False,
    folder: dft.Folder = defaults.VASP_FOLDER,
    abundance: Abundance = None,
    product: Product = None,
    wait: Annotated[
        bool, Option("--wait", help="With --submit: wait for the workers, and show the result.")
    ] = False,
    destination: Destination,
) -> None:
    """Take the states that control the rate through DFT, and show the kinetics before and after."""
    from hessflow.cli.kinetics_tables import print_confirmation
    from hessflow.flows.confirm import ConfirmationMaker, ConfirmationPlan, within
    from hessflow.readers.reactions.settings import add_settings
    from hessflow.store import open_store

    options.refuse_together(context, "calculator", dft.FOR_VASP)
    if wait and not destination.submit:
        raise SettingsError("--wait needs --submit")
    code: Any = calculator
    if not calculator:
        from hessflow.jobs.vasp import DFTSinglePointMaker

        code = DFTSinglePointMaker(
            input_set_generator=dft.vasp_settings(incar, kpoints, potcar, potcar_functional),
            write_input_set_kwargs={"potcar_spec": potcar_spec},
            folder=folder,
        )
    maker = ConfirmationMaker(
        code, guide, _lattices(lattice), lattice_scale, least, fmax, max_steps
    )
    settings = given.settings() | {"product": product}
    add_settings(settings, "abundance", abundance or ())
    with open_store(destination.store, create=False) as results:
        collect_garbage()
        plan = ConfirmationPlan(maker, given.sources, results, settings)
        tasks = within(plan.due(), budget)
        if destination.submit and not wait:
            _submit(tasks, destination)
            _note_the_rest(plan.due(), tasks)
            return
        if wait:
            spent = plan.run_on_workers(
                budget, _queued, destination.launchpad, destination.category
            )
            note(f"{spent} DFT calls spent; store: {results.name}")
        elif budget != 0:
            with redirect_stdout(sys.stderr):  # calculators that print must not spoil the JSON
                note(f"{plan.run(budget, _announce)} DFT calls spent; store: {results.name}")
        if destination.json:
            print_json(plan.confirmation.records())
        else:
            print_confirmation(plan.confirmation)
        _note_the_rest(plan.due(), [])
    raise Exit(1 if plan.confirmation.errors else 0)


def _lattices(given: list[str] | None) -> dict[str, str] | str | None:
    """Turn 3.99 or keep into itself, and each Pt=3.99 into an item."""
    if not given or (len(given) == 1 and "=" not in given[0]):
        return given[0] if given else None
    pairs = [text.partition("=") for each in given for text in each.split(",")]
    if not all(name and value for name, _, value in pairs):
        raise SettingsError("write each --lattice like Pt=3.99")
    return {name: value for name, _, value in pairs}


def _announce(task: "Task") -> None:
    note(f"calculating {task.name}, in about {task.calls} DFT calls")


def _queued(task: "Task") -> None:
    note(f"waiting for a worker to calculate {task.name}, in about {task.calls} DFT calls")


def _submit(tasks: "list[Task]", to: Destination) -> None:
    from hessflow.engines.campaign.submit import submit

    submissions = submit([task.job for task in tasks], to.store, to.launchpad, to.category)
    if to.json:
        print_json(
            [
                {"state": task.name, "id": task.id, "expected_calls": task.calls} | each._asdict()
                for task, each in zip(tasks, submissions, strict=True)
            ]
        )
    new = sum(each.new for each in submissions)
    note(
        f"{new} submitted, {len(tasks) - new} already queued, for about "
        f"{sum(task.calls for task in tasks)} DFT calls. Next: hessflow worker --category "
        f"{to.category or 'dft'}, then hessflow kinetics --confirmed"
    )


def _note_the_rest(due: "list[list[Task]]", taken: "list[Task]") -> None:
    """Say what is still to be confirmed, and the budget that would reach each state."""
    ids, total, listed = {task.id for task in taken}, 0, []
    for group in (each for each in due if each[-1].id not in ids):
        total += sum(task.calls for task in group)
        listed.append(f"{group[-1].name} (with --budget {total})")
    if listed:
        note(f"Still to confirm: {', '.join(listed)}.", "yellow")
