"""A fine-tuning run: its data, its errors epoch by epoch, and what else it changed."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from hessflow.schemas.document import Provenance, Stored
from hessflow.schemas.fields import Record
from hessflow.schemas.method import Method

Loss = Literal["difference", "force"]

# A held-out error may grow by this factor, plus the amount below, before it is called worse.
_WORSE = 1.2
_SLACKS = {
    "lowest_frequency_mae_cm": ("the lowest frequency of minima", "cm⁻¹", 5),
    "reaction_mode_mae_cm": ("the reaction mode", "cm⁻¹", 5),
    "gibbs_mae_ev": ("the Gibbs correction", "eV", 0.002),
    "force_mae_ev_per_a": ("the forces", "eV/Å", 0.01),
    "energy_mae_ev": ("the energies", "eV", 0.02),
    "geometry_error_a": ("relaxed geometries", "Å", 0.02),
}
_LARGEST_DRIFTS = {
    "adsorbed_energy_ev": ("the energies with an adsorbate", "eV", 0.1),
    "slab_energy_ev": ("the energies of bare slabs", "eV", 0.1),
    "slab_force_ev_per_a": ("the forces in bare slabs", "eV/Å", 0.05),
    "gas_energy_ev": ("the energies of gases", "eV", 0.1),
}


class FineTuningSettings(Record):
    """How a model is trained; see `FineTuneMaker`."""

    loss: Loss
    epochs: int = Field(ge=1)
    learning_rate: float = Field(gt=0, lt=1, description="At its peak, relative to each weight")
    directions: int = Field(ge=1, description="Pairs of displacements per system and epoch")
    anchor: float = Field(ge=0, allow_inf_nan=False, description="Weight of what must not change")
    seed: int = Field(ge=0)


class Errors(Record):
    """Mean absolute errors on the held-out systems; None where there is none of that kind."""

    frequency_mae_cm: float
    lowest_frequency_mae_cm: float | None = Field(description="LI/SR, of minima")
    reaction_mode_mae_cm: float | None = Field(description="LI/SR, of transition states")
    gibbs_mae_ev: float = Field(description="At 300 K, with the floor rule")
    force_mae_ev_per_a: float = Field(description="On the vibrating atoms, at DFT's geometry")


class Epoch(Errors):
    """The errors after one pass over the training systems."""

    epoch: int = Field(description="0 is the model before training")
    loss: float | None = Field(description="The mean over the training systems, without anchors")
    seconds: float


class Assessment(Errors):
    """All errors, including those that are measured only before and after training."""

    energy_mae_ev: float | None = Field(description="After one offset per element is fitted")
    geometry_error_a: float | None = Field(description="A minimum's largest shift as it relaxes")


class Drift(Record):
    """Mean absolute changes from the base model, on the held-out systems and the anchored gases."""

    adsorbed_energy_ev: float
    slab_energy_ev: float
    slab_force_ev_per_a: float
    gas_energy_ev: float | None


class FineTuning(Stored):
    """A training run, and the model that it gave.

    Attributes
    ----------
    before, after
        The errors of the base model and of the new one, such as ``frequency_mae_cm``.
    epochs, best_epoch
        The record of each epoch, and the number of the one that was kept.
    training_ids, held_out_ids
        The DFT results that it learnt from, and those that chose the epoch.
    """

    TYPE = "finetuning"

    base: Method
    method: Method = Field(description="The result; its name loads it as a potential")
    reference: str = Field(description="The name of the method that it learnt from")
    settings: FineTuningSettings
    training_ids: list[str]
    held_out_ids: list[str]
    held_out_adsorbates: list[str] = Field(description="As formulas")
    counts: dict[str, int] = Field(description="What became of the results that the query found")
    epochs: list[Epoch]
    best_epoch: int = Field(description="By the held-out frequency error; it is the one kept")
    before: Assessment
    after: Assessment
    drift: Drift
    provenance: Provenance

    @property
    def created_at(self) -> datetime:
        """When the training ended."""
        return self.provenance.created_at

    @property
    def potential(self) -> str:
        """The name by which to calculate with the new model."""
        return self.method.name

    @property
    def doubts(self) -> list[str]:
        """What the training made worse, or moved too far."""
        doubts = (
            [] if self.best_epoch else ["No epoch beat the base model, which was kept as it is."]
        )
        for field, (what, unit, slack) in _SLACKS.items():
            before, after = getattr(self.before, field), getattr(self.after, field)
            if before is not None and after > _WORSE * before + slack:
                doubts.append(f"The error of {what} rose from {before:.3g} to {after:.3g} {unit}.")
        for field, (what, unit, largest) in _LARGEST_DRIFTS.items():
            # Where DFT's energies are known, a move towards them is no fault.
            is_judged = field == "adsorbed_energy_ev" and self.after.energy_mae_ev is not None
            if (drift := getattr(self.drift, field) or 0) > largest and not is_judged:
                doubts.append(f"Training moved {what} by {drift:.2f} {unit}.")
        return doubts
