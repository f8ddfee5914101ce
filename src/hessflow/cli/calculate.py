"""Commands that calculate."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option

from hessflow.cli import options
from hessflow.errors import SettingsError

if TYPE_CHECKING:
    from ase import Atoms
    from jobflow import Job


def vib(
    context: Context,
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="Anything that ASE reads, with its @index.")
    ],
    potential: options.Potential,
    relax: Annotated[
        bool, Option("--relax", help="First relax the atoms that the file leaves free.")
    ] = False,
    transition_state: Annotated[
        bool, Option("--transition-state", help="The structures are saddle points.")
    ] = False,
    adsorbate: Annotated[
        str | None,
        Option(metavar="36-40,42", help="The vibrating atoms, counted from 0. Default: find them."),
    ] = None,
    step: Annotated[float, Option(help="Finite-difference step, in Å.")] = 0.0075,
    fmax: Annotated[float, Option(help="With --relax: the force to reach, in eV/Å.")] = 0.01,
    max_steps: Annotated[int, Option(help="With --relax: the step limit.")] = 500,
    freeze_slab: Annotated[
        bool, Option("--freeze-slab", help="With --relax: move only the adsorbate.")
    ] = False,
    stock: Annotated[
        bool, Option("--stock", help="Use the model's own code instead of the tuned path.")
    ] = False,
    temperature: options.Temperature = 300.0,
    labels: options.Labels = None,
    submit: Annotated[
        bool, Option("--submit", help="Put the jobs on the launchpad instead of running them.")
    ] = False,
    category: Annotated[
        str, Option(help="With --submit: the workers that may take the jobs.")
    ] = "ml",
    launchpad: options.Launchpad = None,
    store: options.Store = None,
    json: options.Json = False,
) -> None:
    """Calculate and store Hessians, frequencies and Gibbs corrections."""
    from hessflow.analysis.gibbs import Conditions
    from hessflow.cli import batch, tables
    from hessflow.cli.console import note
    from hessflow.jobs.vibration import MLVibrationMaker
    from hessflow.store import open_store

    relax_options = ("fmax", "max_steps", "freeze_slab")
    if not relax and any(options.is_given(context, name) for name in relax_options):
        raise SettingsError("--fmax, --max-steps and --freeze-slab need --relax")
    conditions = Conditions.checked(temperature=temperature)
    named = options.parse_labels(labels)
    maker = MLVibrationMaker(
        potential,
        relax=relax,
        transition_state=transition_state,
        step=step,
        fmax=fmax,
        max_steps=max_steps,
        freeze_slab=freeze_slab,
        tuned=not stock,
    )
    inputs = batch.read_inputs(files)

    def make_job(source: str, atoms: "Atoms") -> "Job":
        return maker.make(atoms, adsorbate, source=source, labels=named)

    if submit:
        from hessflow.cli.submission import submit_batch

        raise Exit(submit_batch(inputs, make_job, adsorbate, category, store, launchpad, json))
    if not all(isinstance(atoms, Exception) for _, atoms in inputs):
        batch.announce_potential(maker.potential, maker.tuned)
    with open_store(store) as results:
        rows = batch.run_batch(inputs, make_job, results, conditions)
    tables.print_rows(rows, tables.VIB, json)
    failed, reused = (sum(bool(row.get(key)) for row in rows) for key in ("error", "reused"))
    calculated = len(rows) - failed - reused
    note(f"{calculated} calculated, {reused} reused, {failed} failed; store: {results.name}")
    if failed:
        raise Exit(1)
