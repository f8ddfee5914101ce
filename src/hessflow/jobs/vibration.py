"""Hessians from ML potentials."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jobflow import Maker, job

from hessflow import defaults
from hessflow.errors import SettingsError
from hessflow.jobs.inputs import (
    ResultJob,
    adsorbate_argument,
    job_config,
    named,
    structure_argument,
)
from hessflow.jobs.results import Output, potential_for_job, result
from hessflow.jobs.settings import TakesHessians
from hessflow.methods.system import AdsorbateChoice
from hessflow.methods.vibration import VibrationCalculation
from hessflow.potentials.names import PotentialName
from hessflow.schemas.document import label_pairs
from hessflow.schemas.geometry import as_atoms
from hessflow.schemas.vibration import (
    VibrationDocument,
    VibrationSettings,
)
from hessflow.structures.indices import Selection


@dataclass
class MLVibrationMaker(TakesHessians, Maker):
    """Make jobs that store the Hessian of an adsorbate, a transition state or a gas.

    Parameters
    ----------
    potential
        The model's name, such as ``sevennet:7net-omni:oc20`` or ``fairchem:uma-s-1p2:oc20``.
    relax
        Relax the atoms that the structure's constraints leave free first.
    transition_state
        The structure is a saddle point, whose reaction mode is left out of the free energy.
    step
        The finite-difference displacement, in Å.
    fmax, max_steps
        When the relaxation stops; ``fmax`` is in eV/Å.
    freeze_slab
        Relax the adsorbate alone.
    tuned
        Use hessflow's faster code for the model, which gives the same forces.
    """

    potential: str
    relax: bool = False
    transition_state: bool = False
    step: float = defaults.STEP
    fmax: float = defaults.FMAX
    max_steps: int = defaults.MAX_STEPS
    freeze_slab: bool = False
    tuned: bool = True
    name: str = "ML vibrations"

    def __post_init__(self) -> None:
        self.potential = str(PotentialName.parse(self.potential))
        self.settings()

    def settings(self) -> VibrationSettings:
        """The Maker's fields, checked. Only `refine` optimises a transition state."""
        if self.relax and self.transition_state:
            raise SettingsError("relaxing would slide a transition state downhill; choose one")
        return super().settings()

    def make(
        self,
        structure: Any,
        adsorbate: Selection | None = None,
        *,
        slab: Any = None,
        source: str | None = None,
        labels: Mapping[str, object] | None = None,
    ) -> ResultJob[VibrationDocument]:
        """Make a job whose output is a `VibrationDocument`.

        Parameters
        ----------
        structure
            ``ase.Atoms``, a pymatgen ``Structure``, or another job's output that is one.
        adsorbate
            The vibrating atoms, as indices, a mask or like ``"36-40"``; by default they are found.
        slab
            The clean surface, with any solvent and spectators. The adsorbate is what it lacks.
        source, labels
            Where the structure came from, and names to find the result by.
        """
        arguments = structure_argument(structure), adsorbate_argument(adsorbate, slab)
        return named(self.vibrate(*arguments, source, label_pairs(labels)), structure, source)

    @job(config=job_config("ml"))
    def vibrate(
        self,
        structure: Any,
        adsorbate: AdsorbateChoice,
        source: str | None,
        labels: list[str],
    ) -> Output:
        potential = potential_for_job(self.potential, self.tuned)
        calculation = VibrationCalculation(
            as_atoms(structure), potential, self.settings(), adsorbate, self.transition_state
        )
        return result(
            calculation.id, labels, lambda: calculation.run(source), calculation.system.slab
        )
