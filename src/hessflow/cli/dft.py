"""The command that runs DFT."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Exit, Option

from hessflow.cli import options
from hessflow.cli.groups import Destination
from hessflow.errors import SettingsError

if TYPE_CHECKING:
    from ase import Atoms
    from jobflow import Flow, Job

FOR_VASP = (
    *("incar", "kpoints", "potcar", "potcar_functional", "potcar_spec"),
    *("inherit", "inherit_from", "folder", "write_only"),
)
FOR_VIBRATIONS = ("transition_state", "adsorbate", "step", "jobs", "temperature")


def dft(
    *,
    context: Context,
    files: options.Files,
    transition_state: options.TransitionState = False,
    adsorbate: options.Adsorbate = None,
    step: options.Step = 0.0075,
    single_point: Annotated[
        bool, Option("--single-point", help="Only the energy and the forces.")
    ] = False,
    incar: Annotated[
        list[str] | None,
        Option(
            metavar="TAG=VALUE",
            help="Like ENCUT=400, or ISPIN=2 and MAGMOM=Ni:1,O:0; may be repeated.",
        ),
    ] = None,
    kpoints: Annotated[
        str | None, Option(metavar="4x4x1", help="A Monkhorst-Pack mesh; G4x4x1 is Γ-centred.")
    ] = None,
    potcar: Annotated[
        list[str] | None, Option(metavar="NAME", help="A potential, like Ni_pv; may be repeated.")
    ] = None,
    potcar_functional: Annotated[
        str, Option(metavar="SET", help="pymatgen's name of the potentials, like PBE_64.")
    ] = "PBE_54",
    potcar_spec: Annotated[
        bool, Option("--potcar-spec", help="Write the potentials' names instead of a POTCAR.")
    ] = False,
    inherit: Annotated[
        bool | None,
        Option(
            "--inherit/--no-inherit",
            help="Use the settings of the relaxation beside each file, or ignore them.",
        ),
    ] = None,
    inherit_from: Annotated[
        str | None, Option(metavar="FOLDER", help="Use the settings of this relaxation.")
    ] = None,
    folder: Annotated[str, Option(help="Where each VASP run gets its folder.")] = "vasp-runs",
    write_only: Annotated[
        bool, Option("--write-only", help="Write VASP's inputs, to run yourself and import later.")
    ] = False,
    calculator: Annotated[
        str | None, Option(metavar="ase:MODULE.FACTORY", help="An ASE calculator instead of VASP.")
    ] = None,
    jobs: Annotated[int, Option(help="With --calculator: jobs to share the displacements.")] = 1,
    temperature: options.Temperature = 300.0,
    labels: options.Labels = None,
    destination: Destination,
) -> None:
    """Calculate and store DFT Hessians or single points, with VASP or an ASE calculator."""
    from hessflow.analysis.conditions import Conditions
    from hessflow.cli import batch, tables
    from hessflow.cli.inputs import read_inputs

    _refuse_together(context, "calculator", FOR_VASP)
    _refuse_together(context, "single_point", FOR_VIBRATIONS)
    _refuse_together(context, "write_only", ("submit",))
    _refuse_together(context, "inherit", ("inherit_from",))
    if jobs != 1 and not calculator:
        raise SettingsError("--jobs needs --calculator; VASP makes all displacements in one run")
    conditions, named = Conditions.checked(temperature=temperature), options.parse_labels(labels)
    settings: dict[str, Any] = {"transition_state": transition_state, "step": step}
    settings, chosen = ({}, ()) if single_point else (settings, (adsorbate,))
    if calculator:
        from hessflow.jobs.calculator import CalculatorSinglePointMaker, CalculatorVibrationMaker

        maker: Any = (
            CalculatorSinglePointMaker(calculator)
            if single_point
            else CalculatorVibrationMaker(calculator, jobs=jobs, **settings)
        )
    else:
        from hessflow.cli import vasp

        maker = vasp.maker_class(single_point)(
            input_set_generator=vasp.generator(incar, kpoints, potcar, potcar_functional),
            write_input_set_kwargs={"potcar_spec": potcar_spec},
            inherit=inherit_from,
            folder=folder,
            **settings,
        )
    inputs = read_inputs(files)

    def maker_for(source: str, atoms: "Atoms") -> Any:
        if inherit is None and not (calculator or inherit_from):
            vasp.refuse_other_settings(source, atoms, maker)
        return vasp.inheriting_beside(source, maker) if inherit else maker

    def make_job(source: str, atoms: "Atoms") -> "Job | Flow":
        if destination.submit and not calculator:  # wrong settings should not wait for a worker
            maker_for(source, atoms).prepare(atoms, adsorbate, source, [])
        return maker_for(source, atoms).make(atoms, *chosen, source=source, labels=named)

    if write_only:
        raise Exit(vasp.write_and_print(inputs, maker_for, adsorbate, named, destination.json))
    columns = tables.SINGLE_POINT if single_point else tables.VIB
    batch.carry_out(
        inputs, make_job, destination, conditions, columns, None, adsorbate, not single_point
    )


def _refuse_together(context: Context, option: str, others: tuple[str, ...]) -> None:
    given = [name for name in (option, *others) if options.is_given(context, name)]
    if option in given and given[1:]:
        first, second = (name.replace("_", "-") for name in given[:2])
        raise SettingsError(f"--{second} does not go with --{first}")
