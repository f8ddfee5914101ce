"""DFT Hessians and relaxations for which a potential saves calls."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jobflow import CURRENT_JOB, Maker, job

from hessflow import defaults
from hessflow.errors import SettingsError
from hessflow.jobs.calculator import single_point_maker
from hessflow.jobs.inputs import (
    ALLOWANCE,
    ResultJob,
    adsorbate_argument,
    job_config,
    named,
    structure_argument,
)
from hessflow.jobs.results import Output, join_shares, potential_for_job, stored_result
from hessflow.jobs.settings import RelaxesSlabs, TakesHessians
from hessflow.methods.guided.calculation import (
    USUAL_CALLS,
    USUAL_SLAB_CALLS,
    GuidedSlabCalculation,
    GuidedVibrationCalculation,
    stencil_of,
)
from hessflow.methods.guided.calls import Allowance
from hessflow.methods.system import AdsorbateChoice, System
from hessflow.potentials.names import PotentialName
from hessflow.schemas.document import label_pairs
from hessflow.schemas.geometry import as_atoms
from hessflow.schemas.single_point import SinglePointDocument
from hessflow.schemas.vibration import VibrationDocument
from hessflow.structures.indices import Selection, is_fixed


@dataclass
class GuidedDFTMaker(TakesHessians, Maker):
    """Make jobs that take a DFT Hessian in fewer calls, with a potential as the guide.

    The structure is an adsorbate, a transition state or a gas. Every number is DFT's.

    Parameters
    ----------
    dft
        ``vasp``, ``ase:package.module.factory``, or a `DFTSinglePointMaker` with your settings.
    guide
        A potential, such as ``sevennet:7net-omni:oc20``.
    relax
        Converge DFT's forces first: at a minimum or, for a ``transition_state``, at a saddle.
    transition_state, step, fmax, freeze_slab
        As for `MLVibrationMaker`.
    max_steps
        The most DFT calls that a relaxation may make after its first.
    leave_ridge
        If it ends with an imaginary mode too many, go on once from further down that mode.
    """

    dft: Any
    guide: str
    relax: bool = False
    transition_state: bool = False
    step: float = defaults.STEP
    fmax: float = defaults.FMAX
    max_steps: int = defaults.MAX_DFT_STEPS
    freeze_slab: bool = False
    leave_ridge: bool = False
    name: str = "Guided DFT vibrations"

    def __post_init__(self) -> None:
        self.dft, self.guide = _checked(self.dft), str(PotentialName.parse(self.guide))
        self.settings()

    def make(
        self,
        structure: Any,
        adsorbate: Selection | None = None,
        *,
        slab: Any = None,
        source: str | None = None,
        labels: Mapping[str, object] | None = None,
    ) -> ResultJob[VibrationDocument]:
        """As `MLVibrationMaker.make`."""
        arguments = structure_argument(structure), adsorbate_argument(adsorbate, slab)
        return named(self.vibrate(*arguments, source, label_pairs(labels)), structure, source)

    def expected_calls(self, structure: Any, adsorbate: Selection | None = None) -> int:
        """Estimate a job's DFT calls, without running DFT or the guide.

        Parameters
        ----------
        structure, adsorbate
            As for `make`.

        Returns
        -------
        int
            Those of the Hessian if the symmetry lasts and no second side is needed, and the usual
            number for a relaxation that starts from the guide's own result.
        """
        system = System.of(as_atoms(structure), adsorbate, self.transition_state)
        return (USUAL_CALLS[system.kind] if self.relax else 1) + len(stencil_of(system).directions)

    @job(config=job_config("dft"))
    def vibrate(
        self, structure: Any, adsorbate: AdsorbateChoice, source: str | None, labels: list[str]
    ) -> Output:
        system = System.of(as_atoms(structure), adsorbate, self.transition_state)
        code, guide = self.dft.code_for(system.atoms), potential_for_job(self.guide)
        calculation = GuidedVibrationCalculation(
            system, self.settings(), code, guide, stored_result, self.leave_ridge, _allowance()
        )
        return join_shares(calculation, [], source, labels, system.slab)


@dataclass
class GuidedSlabMaker(RelaxesSlabs, Maker):
    """Make jobs that relax a clean slab with DFT and store its energy, as a single point.

    Parameters
    ----------
    dft, guide, fmax, max_steps
        As for `GuidedDFTMaker`.
    """

    dft: Any
    guide: str
    fmax: float = defaults.FMAX
    max_steps: int = defaults.MAX_DFT_STEPS
    name: str = "Guided DFT slab relaxation"

    def __post_init__(self) -> None:
        self.dft, self.guide = _checked(self.dft), str(PotentialName.parse(self.guide))
        self.settings()

    def make(
        self,
        structure: Any,
        *,
        source: str | None = None,
        labels: Mapping[str, object] | None = None,
    ) -> ResultJob[SinglePointDocument]:
        """As `MLVibrationMaker.make`; the output is a `SinglePointDocument`."""
        made = self.relax(structure_argument(structure), source, label_pairs(labels))
        return named(made, structure, source)

    def expected_calls(self, structure: Any) -> int:
        """Estimate a job's DFT calls, as `GuidedDFTMaker.expected_calls` does."""
        return 1 if is_fixed(as_atoms(structure)).all() else USUAL_SLAB_CALLS

    @job(config=job_config("dft"))
    def relax(self, structure: Any, source: str | None, labels: list[str]) -> Output:
        atoms = as_atoms(structure)
        code, guide = self.dft.code_for(atoms), potential_for_job(self.guide)
        calculation = GuidedSlabCalculation(
            atoms, self.settings(), code, guide, stored_result, _allowance()
        )
        return join_shares(calculation, [], source, labels)


def _allowance() -> Allowance | None:
    """What `confirm` allows the running job."""
    given = CURRENT_JOB.job.metadata.get(ALLOWANCE)
    return Allowance(*given) if given else None


def _checked(dft: Any) -> Maker:
    maker = single_point_maker(dft) if isinstance(dft, str) else dft
    if not hasattr(maker, "code_for"):
        raise SettingsError(
            f"cannot guide a {type(dft).__name__}; give vasp, ase:package.module.factory or a "
            "DFTSinglePointMaker"
        )
    return maker
