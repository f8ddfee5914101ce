"""ML and DFT Hessians of one geometry."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from jobflow import Flow, Maker

from hessflow.errors import SettingsError
from hessflow.jobs.inputs import ResultJob
from hessflow.jobs.vibration import MLVibrationMaker
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.structures.indices import Selection


@dataclass
class PairedVibrationMaker(Maker):
    """Make flows that take a Hessian with DFT and with potentials for `compare`.

    The jobs do not wait for each other.

    Parameters
    ----------
    ml
        One Maker for each potential.
    dft
        A `DFTVibrationMaker` or a `CalculatorVibrationMaker`.
    """

    ml: list[MLVibrationMaker]
    dft: Maker
    name: str = "ML and DFT vibrations"

    def __post_init__(self) -> None:
        self.ml = [self.ml] if isinstance(self.ml, Maker) else list(self.ml)
        if any(maker.relax for maker in self.ml):
            raise SettingsError(
                "a relaxed ML geometry would not pair with DFT's; relax in a job of its own, and "
                "give its output.geometry to this flow"
            )
        if any(maker.transition_state != self.dft.transition_state for maker in self.ml):
            raise SettingsError("set transition_state on all the Makers, or on none")

    def make(
        self,
        structure: Any,
        adsorbate: Selection | None = None,
        *,
        slab: Any = None,
        source: str | None = None,
        labels: Mapping[str, object] | None = None,
    ) -> Flow:
        """As `MLVibrationMaker.make`. The output is ``{"dft": document, "ml": [documents]}``."""
        # ML first: run locally, a wrong potential then fails before hours of DFT.
        *ml, dft = (
            maker.make(structure, adsorbate, slab=slab, source=source, labels=labels)
            for maker in (*self.ml, self.dft)
        )
        return Flow([*ml, dft], {"dft": dft.output, "ml": [job.output for job in ml]}, self.name)


def at_geometry_of(
    reference: VibrationDocument,
    maker: MLVibrationMaker,
    labels: Mapping[str, object] | None = None,
) -> ResultJob[VibrationDocument]:
    """Make a job for a potential's Hessian at a stored result's geometry, for `compare`.

    Parameters
    ----------
    reference
        The result, usually from DFT, whose geometry and vibrating atoms are used.
    maker
        Gives the potential and the step. It does not relax.
    labels
        Names to find the result by.

    Returns
    -------
    Job
        Its output is a `VibrationDocument`.
    """
    alike = replace(maker, relax=False, transition_state=reference.kind is Kind.TRANSITION_STATE)
    given = reference.geometry, reference.adsorbate_indices
    made = alike.make(*given, slab=reference.slab, source=reference.source, labels=labels)
    made.metadata["predicted_by"] = maker.potential  # so another's success makes up for no failure
    return made
