"""A map of the energy over the surface, with the Hessian at its lowest point."""

from enum import StrEnum

import numpy as np
from pydantic import Field

from hessflow.physics.energy_map import EnergyMap
from hessflow.schemas.fields import FloatArray, Record
from hessflow.schemas.method import Method
from hessflow.schemas.vibration import VibrationDocument
from hessflow.structures.surface import PlaneGroup


class Outcome(StrEnum):
    """How the relaxation at one point ended. Only relaxed samples are in the fit."""

    RELAXED = "relaxed"
    UNCONVERGED = "unconverged"
    DESORBED = "desorbed"
    DISSOCIATED = "dissociated"
    SPURIOUS = "spurious"


class SamplingSettings(Record):
    """Where a map is sampled, and how finely."""

    adaptive: bool = Field(description="Or else a plain grid, without symmetry or refinement")
    spacing: float = Field(ge=0.05, le=3, description="Of the first grid, Å")
    orientations: int = Field(ge=1, le=64, description="Starts at each point of that grid")
    lowest_temperature: float = Field(ge=10, le=5000, description="K")
    highest_temperature: float = Field(ge=10, le=5000, description="K")
    tolerance: float = Field(ge=1e-4, le=0.1, description="Of F and TS between those, eV")


class DFTEnergies(Record):
    """DFT single points on a map's relaxed samples."""

    method: Method
    of: str = Field(description="The id of the result without them")
    energies_ev: FloatArray = Field(description="(relaxed sample,)")


class Sampling(Record):
    """The samples of a map. The surface faces +z, and the centre of mass was held at ``points``."""

    settings: SamplingSettings
    lattice: FloatArray = Field(description="(2, 2), the cell that the map repeats, Å")
    area_a2: float = Field(description="Of the primitive cell; smaller if the slab has a dimple")
    rotations: FloatArray = Field(description="(operation, 2, 2), of the symmetry that was used")
    shifts: FloatArray = Field(description="(operation, 2), Å")
    points: FloatArray = Field(description="(sample, 2), Å")
    positions: FloatArray = Field(description="(sample, n, 3), of the adsorbate, Å")
    energies_ev: FloatArray = Field(description="(sample,), without the springs")
    gradients: FloatArray = Field(description="(sample, 2), the force that held it, eV/Å")
    outcomes: list[Outcome]
    barrier_ev: float = Field(description="For diffusion across the cell, from the fit")
    start_energy_ev: float = Field(description="Of the minimum nearest to the input")

    @property
    def relaxed(self) -> list[int]:
        """The indices of the samples that count."""
        return [n for n, outcome in enumerate(self.outcomes) if outcome is Outcome.RELAXED]

    def energy_map(self, dft: DFTEnergies | None = None) -> EnergyMap:
        """Return the fit to the samples, corrected by the ``dft`` energies if they are given."""
        group, kept = PlaneGroup(self.lattice, self.rotations, self.shifts), np.array(self.relaxed)
        energies = self.energies_ev[kept]
        corrections = dft.energies_ev - energies if dft else None
        return EnergyMap(group, self.points[kept], energies, self.gradients[kept], corrections)


class CPESDocument(VibrationDocument):
    """An adsorbate's energy map, with the Hessian at its lowest point.

    Attributes
    ----------
    sampling
        The points of the map and their energies.
    dft
        DFT's energies at those points, if they were asked for.
    """

    TYPE = "cpes"

    sampling: Sampling
    dft: DFTEnergies | None = None
