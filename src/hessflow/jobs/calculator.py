"""Hessians and single points from any ASE DFT calculator."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ase import Atoms
from jobflow import Maker, job

from hessflow import defaults
from hessflow.errors import SettingsError
from hessflow.jobs.inputs import (
    ResultFlow,
    ResultJob,
    adsorbate_argument,
    check_job_count,
    job_config,
    job_or_flow,
    named,
    spread_over,
    structure_argument,
)
from hessflow.jobs.results import Output, Parts, calculate_share, join_shares, result, stored_result
from hessflow.methods.dft import DFTVibrationCalculation, SinglePointCalculation
from hessflow.methods.system import AdsorbateChoice, System
from hessflow.potentials.dft import DFTCalculator, DFTCode
from hessflow.potentials.names import PotentialName
from hessflow.schemas.document import label_pairs
from hessflow.schemas.geometry import as_atoms
from hessflow.schemas.single_point import SinglePointDocument
from hessflow.schemas.vibration import VibrationDocument, VibrationSettings
from hessflow.structures.indices import Selection


@dataclass
class CalculatorVibrationMaker(Maker):
    """Make jobs that store a DFT Hessian and its displaced forces, from any ASE calculator.

    Parameters
    ----------
    calculator
        ``ase:package.module.factory``. The factory takes the structure, or no argument.
    transition_state, step
        As for `MLVibrationMaker`.
    jobs
        Spread the displacements over this many jobs, which a last one joins.
    """

    calculator: str
    transition_state: bool = False
    step: float = defaults.STEP
    jobs: int = 1
    name: str = "DFT vibrations"

    def __post_init__(self) -> None:
        self.calculator = _checked(self.calculator)
        VibrationSettings.checked(step=self.step)
        check_job_count(self.jobs)

    def make(
        self,
        structure: Any,
        adsorbate: Selection | None = None,
        *,
        slab: Any = None,
        source: str | None = None,
        labels: Mapping[str, object] | None = None,
    ) -> ResultJob[VibrationDocument] | ResultFlow[VibrationDocument]:
        """As `MLVibrationMaker.make`; a flow if there are several jobs."""
        arguments = structure_argument(structure), adsorbate_argument(adsorbate, slab)
        jobs = spread_over(
            self.jobs,
            lambda number: self.displace(*arguments, number),
            lambda shares: self.vibrate(*arguments, source, label_pairs(labels), shares),
        )
        return job_or_flow(jobs, structure, source)

    @job(config=job_config("dft"))
    def displace(self, structure: Any, adsorbate: AdsorbateChoice, number: int) -> Parts | None:
        return calculate_share(self._calculation(structure, adsorbate), number, self.jobs)

    @job(config=job_config("dft"))
    def vibrate(
        self,
        structure: Any,
        adsorbate: AdsorbateChoice,
        source: str | None,
        labels: list[str],
        shares: list[Parts | None],
    ) -> Output:
        calculation = self._calculation(structure, adsorbate)
        return join_shares(calculation, shares, source, labels, calculation.system.slab)

    def _calculation(self, structure: Any, adsorbate: AdsorbateChoice) -> DFTVibrationCalculation:
        system = System.of(as_atoms(structure), adsorbate, self.transition_state)
        return DFTVibrationCalculation(system, self.calculator, self.step, stored_result)


@dataclass
class CalculatorSinglePointMaker(Maker):
    """Make jobs that store the energy and forces from any ASE calculator.

    Parameters
    ----------
    calculator
        ``ase:package.module.factory``. The factory takes the structure, or no argument.
    """

    calculator: str
    name: str = "DFT single point"

    def __post_init__(self) -> None:
        self.calculator = _checked(self.calculator)

    def make(
        self,
        structure: Any,
        *,
        source: str | None = None,
        labels: Mapping[str, object] | None = None,
    ) -> ResultJob[SinglePointDocument]:
        """As `MLVibrationMaker.make`; the output is a `SinglePointDocument`."""
        made = self.calculate(structure_argument(structure), source, label_pairs(labels))
        return named(made, structure, source)

    def code_for(self, atoms: Atoms) -> DFTCode:
        """Set the calculator up for a series of calls on these atoms. Nothing runs yet."""
        return DFTCalculator(self.calculator, atoms)

    @job(config=job_config("dft"))
    def calculate(self, structure: Any, source: str | None, labels: list[str]) -> Output:
        calculation = SinglePointCalculation(as_atoms(structure), self.calculator, stored_result)
        return result(calculation.id, labels, lambda: calculation.run(source))


def single_point_maker(code: str) -> Maker:
    """The Maker for ``vasp``, with the paper's settings, or for ``ase:package.module.factory``."""
    if code.strip().lower() != "vasp":
        return CalculatorSinglePointMaker(code)
    from hessflow.jobs.vasp import DFTSinglePointMaker  # slow to import, and optional

    return DFTSinglePointMaker()


def _checked(calculator: str) -> str:
    if not (isinstance(calculator, str) and calculator.strip().lower().startswith("ase:")):
        raise SettingsError(
            f"cannot use the calculator {calculator!r}; name a function that returns it, "
            "like ase:package.module.factory"
        )
    return str(PotentialName.parse(calculator))
