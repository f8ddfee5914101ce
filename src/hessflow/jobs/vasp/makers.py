"""The VASP Makers. They are atomate2's, so its powerups and settings apply."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ase import Atoms
from atomate2.vasp.jobs.base import BaseVaspMaker
from atomate2.vasp.sets.base import VaspInputGenerator
from jobflow import job
from monty.os.path import zpath
from monty.serialization import dumpfn

from hessflow import defaults
from hessflow.errors import SettingsError
from hessflow.jobs.inputs import (
    ResultJob,
    adsorbate_argument,
    job_config,
    named,
    structure_argument,
)
from hessflow.jobs.results import Output, result
from hessflow.jobs.vasp.defaults import OC20SetGenerator
from hessflow.jobs.vasp.input_files import InputFiles, folders_for, has_output
from hessflow.jobs.vasp.running import check_command, run_planned
from hessflow.jobs.vasp.series import RESTART_TAGS, VaspSeries
from hessflow.methods.system import AdsorbateChoice, System, content_key
from hessflow.potentials.dft import DFTCode
from hessflow.readers.vasp.plans import PLAN_FILE, Plan
from hessflow.readers.vasp.settings import incar_tags
from hessflow.schemas.document import Document, label_pairs
from hessflow.schemas.geometry import Geometry, as_atoms
from hessflow.schemas.single_point import SinglePointDocument
from hessflow.schemas.vibration import VibrationDocument, VibrationSettings
from hessflow.structures.indices import Selection

Labels = Mapping[str, object] | None


@dataclass
class VaspMaker(BaseVaspMaker):
    """The job that the VASP Makers share. `DFTVibrationMaker` describes its settings."""

    input_set_generator: VaspInputGenerator = field(default_factory=OC20SetGenerator)
    inherit: str | None = None
    folder: str = defaults.VASP_FOLDER

    def __post_init__(self) -> None:
        self.inherit = str(Path(self.inherit).expanduser().absolute()) if self.inherit else None
        self.folder = str(self.folder)
        if self.run_vasp_kwargs.get("handlers"):
            raise SettingsError("custodian's handlers can change the physics; leave them out")

    def prepare(
        self, atoms: Atoms, adsorbate: AdsorbateChoice, source: str | None, labels: list[str]
    ) -> tuple[Plan, InputFiles]:
        """Check the structure and the settings. Nothing is written."""
        return self._prepare(atoms, *self._task(atoms, adsorbate), source, labels)

    def _prepare(
        self,
        atoms: Atoms,
        system: System | None,
        task: dict[str, Any],
        source: str | None,
        labels: list[str],
    ) -> tuple[Plan, InputFiles]:
        atoms = system.atoms if system else atoms
        inputs = InputFiles(
            atoms,
            system.indices if system else [],
            task,
            self.input_set_generator,
            self.inherit,
            self.write_input_set_kwargs.get("apply_incar_updates", True),
        )
        for tag in task.keys() & {"IBRION", "NSW"}:
            if inputs.incar.get(tag) != task[tag]:
                raise SettingsError(f"{self.name} need {tag}={task[tag]}; do not override it")
        plan = Plan(
            id=system.key(inputs.physics) if system else content_key(atoms, inputs.physics),
            geometry=Geometry.from_atoms(atoms),
            poscar=Geometry.from_atoms(inputs.atoms),
            order=inputs.order,
            adsorbate=system and system.adsorbate,
            kind=system and system.kind,
            slab=system and system.slab,
            settings=inputs.settings,
            incar=incar_tags(str(inputs.incar)),
            source=source,
            label_pairs=labels,
        )
        return plan, inputs

    def write_inputs(
        self,
        structure: Any,
        adsorbate: Selection | None = None,
        *,
        slab: Any = None,
        source: str | None = None,
        labels: Labels = None,
    ) -> Path:
        """Write VASP's inputs, and return the folder, to run by hand and import later.

        A folder with output is never written to; it is returned if it has these same inputs.
        """
        atoms = as_atoms(structure_argument(structure))
        plan, inputs = self.prepare(
            atoms, adsorbate_argument(adsorbate, slab), source, label_pairs(labels)
        )
        for folder in folders_for(plan, self.folder):
            if not has_output(folder):
                self._write(plan, self._completed(inputs), folder)
                break
            if self._was_written_for(plan, folder):
                break
        return folder

    @job(config=job_config("dft"))
    def calculate(
        self, structure: Any, adsorbate: AdsorbateChoice, source: str | None, labels: list[str]
    ) -> Output:
        plan, inputs = self.prepare(as_atoms(structure), adsorbate, source, labels)
        return result(plan.id, labels, lambda: self._run(plan, inputs), plan.slab)

    def _task(self, atoms: Atoms, adsorbate: Any) -> tuple[System | None, dict[str, Any]]:
        """What vibrates, if anything, and the INCAR tags of this kind of run."""
        return None, {"NSW": 0}

    def _run(self, plan: Plan, inputs: InputFiles) -> Document:
        return run_planned(plan, self._new_folder(plan, inputs), self.run_vasp_kwargs)

    def _new_folder(self, plan: Plan, inputs: InputFiles) -> Path:
        """Write the inputs in a folder that no other run has, if this node can run VASP."""
        check_command(self.run_vasp_kwargs)
        inputs = self._completed(inputs)
        for folder in folders_for(plan, self.folder):
            with suppress(FileExistsError):
                folder.mkdir(parents=True)
                break
        self._write(plan, inputs, folder)
        return folder

    def _was_written_for(self, plan: Plan, folder: Path) -> bool:
        """Whether the inputs there are these, also in what the id omits: NELM, the POTCAR."""
        earlier, has_potcar = Plan.in_folder(folder), Path(zpath(folder / "POTCAR")).exists()
        is_complete = has_potcar or bool(self.write_input_set_kwargs.get("potcar_spec"))
        return earlier is not None and earlier.incar == plan.incar and is_complete

    def _completed(self, inputs: InputFiles) -> InputFiles:
        if not self.write_input_set_kwargs.get("potcar_spec"):
            inputs.with_potcar()
        return inputs

    def _write(self, plan: Plan, inputs: InputFiles, folder: Path) -> None:
        inputs.write(folder)
        for name, data in self.write_additional_data.items():
            dumpfn(data, folder / name.replace(":", "."))
        (folder / PLAN_FILE).write_text(plan.model_dump_json(), "utf-8")


@dataclass
class DFTVibrationMaker(VaspMaker):
    """Make jobs that store a VASP Hessian, and the displaced forces.

    Give the fields by keyword. Those of atomate2's ``BaseVaspMaker`` work too.

    Parameters
    ----------
    input_set_generator
        atomate2's input generator. The default is `OC20SetGenerator`, with the paper's settings.
    inherit
        The folder of a relaxation of the same atoms, whose settings replace the paper's.
    folder
        Where each run gets a folder of its own; if relative, from where the job runs.
    transition_state, step
        As for `MLVibrationMaker`.
    """

    name: str = "VASP vibrations"
    transition_state: bool = False
    step: float = defaults.STEP

    def __post_init__(self) -> None:
        super().__post_init__()
        VibrationSettings.checked(step=self.step)

    def make(
        self,
        structure: Any,
        adsorbate: Selection | None = None,
        *,
        slab: Any = None,
        source: str | None = None,
        labels: Labels = None,
    ) -> ResultJob[VibrationDocument]:
        """As `MLVibrationMaker.make`."""
        arguments = structure_argument(structure), adsorbate_argument(adsorbate, slab)
        return named(self.calculate(*arguments, source, label_pairs(labels)), structure, source)

    def _task(self, atoms: Atoms, adsorbate: Any) -> tuple[System | None, dict[str, Any]]:
        system = System.of(atoms, adsorbate, self.transition_state)
        return system, {"IBRION": 5, "NSW": 1, "NFREE": 2, "POTIM": self.step}


@dataclass
class DFTSinglePointMaker(VaspMaker):
    """Make jobs that store VASP's energy and forces.

    Give the fields by keyword. Those of atomate2's ``BaseVaspMaker`` work too.

    Parameters
    ----------
    input_set_generator, inherit, folder
        As for `DFTVibrationMaker`.
    """

    name: str = "VASP single points"

    def make(
        self, structure: Any, *, source: str | None = None, labels: Labels = None
    ) -> ResultJob[SinglePointDocument]:
        """As `MLVibrationMaker.make`; the output is a `SinglePointDocument`."""
        made = self.calculate(structure_argument(structure), None, source, label_pairs(labels))
        return named(made, structure, source)

    def code_for(self, atoms: Atoms) -> DFTCode:
        """Set VASP up for a series of calls on these atoms. Nothing is written yet."""
        plan, inputs = self._prepare(atoms, None, {"NSW": 0} | RESTART_TAGS, None, [])

        def start() -> Path:
            folder = self._new_folder(plan, inputs)
            (folder / PLAN_FILE).unlink()  # it describes the first geometry alone
            return folder

        return VaspSeries(plan, inputs, start, self.run_vasp_kwargs)
