"""A correction to one potential's Hessians, fitted to one DFT method."""

from datetime import UTC, datetime
from typing import Any

import numpy as np
from pydantic import Field, model_validator

from hessflow.arrays import Floats
from hessflow.schemas.document import Document, Instant, Stored
from hessflow.schemas.fields import FloatArray, Record
from hessflow.schemas.vibration import Kind, VibrationDocument

_NAMING_VERSION = 2


class Adjustment(Record):
    """Each eigenvalue λ of a Hessian becomes scale · λ + offset, plus its adsorbate's residual."""

    scale: float = 1.0
    offset: float = Field(default=0.0, description="eV/Å²")
    residuals: list[tuple[str, FloatArray]] = Field(
        default_factory=list, description="By `group_name`; one per eigenvalue, ascending, eV/Å²"
    )

    def residual_of(self, group: str) -> Floats | None:
        """Return the residuals of an adsorbate, by its `group_name`, in eV/Å², if it has any."""
        return next((values for name, values in self.residuals if name == group), None)

    def applied(self, hessian: Floats, group: str) -> Floats:
        """Return the adjusted Hessian of an adsorbate, (3n, 3n) in eV/Å²."""
        adjusted = self.scale * hessian + self.offset * np.eye(len(hessian))
        if (residual := self.residual_of(group)) is None:
            return adjusted
        vectors = np.linalg.eigh(hessian)[1]
        return adjusted + vectors * residual @ vectors.T


class HeldOut(Record):
    """Frequencies (cm⁻¹) of systems end to end, each predicted by a fit that did not see it."""

    sizes: list[int]
    is_saddle: list[bool]
    predicted: FloatArray
    reference: FloatArray


class Calibration(Stored):
    """A fit of one potential's Hessians to DFT's, with its errors on held-out systems.

    Attributes
    ----------
    method, reference
        The names of the potential and of the DFT method.
    form
        Which of the adjustment's parts cross-validation chose.
    scores_ev
        Each form's mean absolute error in G at 300 K, on held-out systems.
    training_ids
        The DFT results that it was fitted to.
    """

    TYPE = "calibration"

    method: str = Field(description="The potential's name")
    model: str = Field(description="Its identity, as `Method.model`")
    reference: str = Field(description="The DFT method's name")
    form: str = Field(description="Which of the adjustment's parts cross-validation chose")
    adjustment: Adjustment
    scores_ev: dict[str, float] = Field(description="Each form's held-out Gibbs MAE at 300 K")
    training_ids: list[str] = Field(description="The DFT results")
    unseen: HeldOut = Field(description="With the whole adsorbate held out")
    seen: HeldOut | None = Field(description="For adsorbates with residuals, one system at a time")
    created_at: Instant = Field(default_factory=lambda: datetime.now(UTC))
    naming_version: int = Field(default=_NAMING_VERSION, description="Of the residuals' groups")

    @model_validator(mode="before")
    @classmethod
    def _with_standard_names(cls, fields: Any) -> Any:
        """One that was stored without a ``naming_version`` has its groups under former names."""
        if "naming_version" in fields or not isinstance(stored := fields.get("adjustment"), dict):
            return fields
        from hessflow.structures.species import renamed

        residuals = [
            (group if group.endswith("‡") else renamed(group), values)
            for group, values in stored.get("residuals", ())
        ]
        return fields | {"adjustment": stored | {"residuals": residuals}}

    def applies_to(self, document: Document) -> bool:
        """Whether it is a Hessian on a surface, from the model that was calibrated."""
        on_a_surface = isinstance(document, VibrationDocument) and document.kind is not Kind.GAS
        return on_a_surface and document.method.model == self.model
