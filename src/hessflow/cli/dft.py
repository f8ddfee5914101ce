"""The command that runs DFT."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Exit, Option

from hessflow import defaults
from hessflow.cli import options
from hessflow.cli.console import note, print_json
from hessflow.cli.options import Destination
from hessflow.errors import SettingsError

if TYPE_CHECKING:
    from ase import Atoms
    from jobflow import Flow, Job

    from hessflow.cli.batch import Input

FOR_VASP = (
    *("incar", "kpoints", "potcar", "potcar_functional", "potcar_spec"),
    *("inherit", "inherit_from", "folder", "write_only"),
)
FOR_VIBRATIONS = ("transition_state", "adsorbate", "slab", "step", "jobs", "temperature")
FOR_RELAXING = ("fmax", "max_steps", "freeze_slab")

Incar = Annotated[
    list[str] | None,
    Option(
        metavar="TAG=VALUE",
        help="Like ENCUT=400, or ISPIN=2 and MAGMOM=Ni:1,O:0; may be repeated.",
    ),
]
KPoints = Annotated[
    str | None, Option(metavar="4x4x1", help="A Monkhorst-Pack mesh; G4x4x1 is Γ-centred.")
]
Potcar = Annotated[
    list[str] | None, Option(metavar="NAME", help="A potential, like Ni_pv; may be repeated.")
]
PotcarFunctional = Annotated[
    str, Option(metavar="SET", help="pymatgen's name of the potentials, like PBE_64.")
]
PotcarSpec = Annotated[
    bool, Option("--potcar-spec", help="Write the potentials' names instead of a POTCAR.")
]
Folder = Annotated[str, Option(help="Where each VASP run gets its folder.")]
Calculator = Annotated[
    str | None, Option(metavar="ase:MODULE.FACTORY", help="An ASE calculator instead of VASP.")
]


def dft(
    *,
    context: Context,
    files: options.Files,
    transition_state: options.TransitionState = False,
    adsorbate: options.Adsorbate = None,
    slab: options.Slab = None,
    step: options.Step = defaults.STEP,
    single_point: Annotated[
        bool, Option("--single-point", help="Only the energy and the forces.")
    ] = False,
    guide: Annotated[
        str | None,
        Option(metavar="POTENTIAL", help="Save DFT calls with this, like sevennet:7net-0."),
    ] = None,
    relax: Annotated[
        bool,
        Option(
            "--relax",
            help="With --guide: converge DFT's forces first, at a minimum or a --transition-state. "
            "With --single-point, relax a clean slab.",
        ),
    ] = False,
    fmax: Annotated[
        float, Option(help="With --relax: the force to reach, in eV/Å.")
    ] = defaults.FMAX,
    max_steps: Annotated[
        int, Option(help="With --relax: the limit on its DFT calls.")
    ] = defaults.MAX_DFT_STEPS,
    freeze_slab: Annotated[
        bool, Option("--freeze-slab", help="With --relax: move the adsorbate alone.")
    ] = False,
    incar: Incar = None,
    kpoints: KPoints = None,
    potcar: Potcar = None,
    potcar_functional: PotcarFunctional = defaults.POTCAR_FUNCTIONAL,
    potcar_spec: PotcarSpec = False,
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
    folder: Folder = defaults.VASP_FOLDER,
    write_only: Annotated[
        bool, Option("--write-only", help="Write VASP's inputs, to run yourself and import later.")
    ] = False,
    calculator: Calculator = None,
    jobs: Annotated[int, Option(help="With --calculator: jobs to share the displacements.")] = 1,
    temperature: options.Temperature = defaults.TEMPERATURE,
    labels: options.Labels = None,
    destination: Destination,
) -> None:
    """Calculate DFT Hessians, relaxations or single points, with VASP or an ASE calculator."""
    from hessflow.analysis.conditions import Conditions
    from hessflow.cli import batch
    from hessflow.methods.system import on_slab

    options.refuse_together(context, "calculator", FOR_VASP)
    options.refuse_together(context, "single_point", (*FOR_VIBRATIONS, "freeze_slab"))
    options.refuse_together(context, "guide", ("jobs", "write_only"))
    options.refuse_together(context, "write_only", ("submit",))
    options.refuse_together(context, "inherit", ("inherit_from",))
    if jobs != 1 and not calculator:
        raise SettingsError("--jobs needs --calculator; VASP makes all displacements in one run")
    _check_guidance(context, guide, relax, single_point)
    conditions, named = Conditions.checked(temperature=temperature), options.parse_labels(labels)
    settings: dict[str, Any] = {}
    if not single_point:
        settings = {"transition_state": transition_state, "step": step}
    guided: Callable[[Any], Any] | None = None
    if guide is not None:  # it takes its calls from a Maker of single points
        from hessflow.jobs.guided import GuidedDFTMaker, GuidedSlabMaker

        more = {} if single_point else {"relax": relax, "freeze_slab": freeze_slab, **settings}
        guided_class = GuidedSlabMaker if single_point else GuidedDFTMaker
        guided = partial(guided_class, guide=guide, fmax=fmax, max_steps=max_steps, **more)
        settings = {}
    if calculator:
        from hessflow.jobs.calculator import CalculatorSinglePointMaker, CalculatorVibrationMaker

        maker: Any = (
            CalculatorSinglePointMaker(calculator)
            if single_point or guided
            else CalculatorVibrationMaker(calculator, jobs=jobs, **settings)
        )
    else:
        from hessflow.jobs.vasp import DFTSinglePointMaker, DFTVibrationMaker
        from hessflow.jobs.vasp.inheriting import refuse_other_settings

        maker_class = DFTSinglePointMaker if single_point or guided else DFTVibrationMaker
        maker = maker_class(
            input_set_generator=vasp_settings(incar, kpoints, potcar, potcar_functional),
            write_input_set_kwargs={"potcar_spec": potcar_spec},
            inherit=inherit_from,
            folder=folder,
            **settings,
        )
    if guided:
        guided(maker)  # a wrong setting should fail once, and before any file is read
    inputs = batch.read_inputs(files)
    if guide and not destination.submit:
        batch.announce_potential(guide, True, inputs)
    clean = batch.read_slab(slab) if slab else None

    def maker_for(source: str, atoms: "Atoms") -> Any:
        """The Maker for one file, which may take its settings from the relaxation beside it."""
        beside = Path(source).parent
        if inherit:
            return replace(maker, inherit=str(beside))
        if inherit is None and not (calculator or inherit_from):
            refuse_other_settings(beside, atoms, maker.input_set_generator.user_incar_settings)
        return maker

    def make_job(source: str, atoms: "Atoms") -> "Job | Flow":
        own = maker_for(source, atoms)
        if destination.submit and not calculator:  # wrong settings should not wait for a worker
            own.prepare(atoms, on_slab(adsorbate, clean), source, [])
        own = guided(own) if guided else own
        if single_point:
            return own.make(atoms, source=source, labels=named)
        return own.make(atoms, adsorbate, slab=clean, source=source, labels=named)

    if write_only:
        failed = _write_inputs(inputs, maker_for, adsorbate, clean, named, destination.json)
        raise Exit(1 if failed else 0)
    batch.run_or_submit(
        inputs,
        make_job,
        destination,
        conditions,
        adsorbate=adsorbate,
        slab=clean,
        finds_adsorbate=not single_point,
    )


def _check_guidance(context: Context, guide: str | None, relax: bool, single_point: bool) -> None:
    """Refuse an option that has no effect without --guide or --relax."""
    if relax and guide is None:
        raise SettingsError("--relax needs a potential to steer it, like --guide sevennet:7net-0")
    for name in FOR_RELAXING:
        if options.is_given(context, name) and not relax:
            raise SettingsError(f"--{name.replace('_', '-')} needs --relax")
    if guide is not None and single_point and not relax:
        raise SettingsError("a guide saves nothing on a single point; add --relax or leave it out")


def vasp_settings(
    incar: list[str] | None, kpoints: str | None, potentials: list[str] | None, functional: str
) -> Any:
    """Return the generator of VASP's inputs for these options."""
    from hessflow.jobs.vasp import OC20SetGenerator
    from hessflow.jobs.vasp.tags import checked_tags

    return OC20SetGenerator(
        user_incar_settings=checked_tags(dict(map(_incar_setting, incar or ()))),
        user_kpoints_settings=_mesh(kpoints) if kpoints else {},
        user_potcar_settings=dict(map(_potential, potentials or ())),
        user_potcar_functional=functional.upper(),
    )


def _write_inputs(
    inputs: Sequence["Input"],
    maker_for: Callable[[str, "Atoms"], Any],
    adsorbate: str | None,
    slab: "Atoms | str | None",
    labels: Mapping[str, str],
    json: bool,
) -> int:
    """Write VASP's input files and list their folders. Return how many structures failed."""
    from hessflow.analysis import columns
    from hessflow.cli import tables
    from hessflow.cli.batch import row_for
    from hessflow.jobs.vasp.input_files import has_output

    def write(source: str, atoms: "Atoms") -> dict[str, Any]:
        folder = maker_for(source, atoms).write_inputs(
            atoms, adsorbate, slab=slab, source=source, labels=labels
        )
        has_run = has_output(folder)
        if has_run:
            note(f"{source}: {folder} already has VASP's output, and is left as it is")
        return {"folder": str(folder), "written": not has_run}

    rows = [row_for(source, atoms, write) for source, atoms in inputs]
    written = [row for row in rows if row.get("written")]
    if json:
        print_json(rows)
    elif written:
        tables.print_table(
            written, [columns.STRUCTURE, columns.Column("folder", itemgetter("folder"), wraps=True)]
        )
    failed = sum("folder" not in row for row in rows)
    counts = (
        f"{len(written)} ready, {len(rows) - len(written) - failed} already run, {failed} failed."
    )
    note(f"{counts} Next: run VASP in each, then hessflow import" if written else counts)
    return failed


def _incar_setting(text: str) -> tuple[str, str | None]:
    """Split TAG=VALUE. No value gives None, which removes the tag."""
    tag, equals, value = (part.strip() for part in text.partition("="))
    tag = tag.upper()
    if not (equals and re.fullmatch(r"\w+", tag)) or re.search("[=;\n]", value):
        raise SettingsError(f"cannot read --incar {text!r}; give one tag, like ENCUT=400")
    return tag, value or None


def _potential(text: str) -> tuple[str, str]:
    """Turn ni_pv into ("Ni", "Ni_pv")."""
    from ase.data import chemical_symbols

    element, underscore, variant = text.strip().partition("_")
    element = element.capitalize()
    if element not in chemical_symbols:
        raise SettingsError(f"cannot read the potential {text!r}; write it like Ni_pv")
    return element, element + underscore + variant


def _mesh(text: str) -> Any:
    """Turn 4x4x1, or G4x4x1, into pymatgen's k-points."""
    from pymatgen.io.vasp import Kpoints

    count, times = r"([1-9]\d*)", "[X×, ]+"
    match = re.fullmatch(rf"(G?)\s*{count}{times}{count}{times}{count}", text.upper())
    if not match:
        raise SettingsError(f"cannot read the k-points {text!r}; write them like 4x4x1 or G4x4x1")
    build = Kpoints.gamma_automatic if match[1] else Kpoints.monkhorst_automatic
    return build(tuple(map(int, match.groups()[1:])))
