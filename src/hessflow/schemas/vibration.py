"""The document that holds a Hessian, whatever produced it."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Literal

from ase import Atoms
from pydantic import Field

from hessflow.arrays import Floats
from hessflow.physics.modes import Modes, normal_modes, rigid_motions
from hessflow.schemas.fields import FloatArray, Record
from hessflow.schemas.flags import Flag
from hessflow.schemas.geometry import Geometry
from hessflow.schemas.labels import by_name
from hessflow.schemas.method import Method
from hessflow.structures.adsorbate import Evidence
from hessflow.structures.bonds import isolated

SCHEMA_VERSION = 1


class Kind(StrEnum):
    MINIMUM = "minimum"
    TRANSITION_STATE = "transition_state"
    GAS = "gas"


class RelaxSettings(Record):
    fmax: float = Field(gt=0, allow_inf_nan=False, description="eV/Å")
    max_steps: int = Field(ge=1)
    freeze_slab: bool = Field(description="Whether only the adsorbate may move")


class VibrationSettings(Record):
    step: float = Field(ge=1e-4, le=0.2, description="Central-difference displacement, Å")
    relax: RelaxSettings | None


class Relaxation(Record):
    initial_geometry: Geometry
    initial_energy_ev: float
    steps: int
    converged: bool


class Hessian(Record):
    """What the finite differences measured, over the vibrating atoms."""

    matrix: FloatArray = Field(description="(3n, 3n), symmetrised, eV/Å²")
    asymmetry: float = Field(description="Largest |H − Hᵀ| before symmetrising, eV/Å²")
    energy_ev: float = Field(description="Of the undisplaced geometry")
    forces: FloatArray = Field(description="(n, 3), at the undisplaced geometry, eV/Å")

    @property
    def max_force(self) -> float:
        return float((self.forces**2).sum(axis=1).max() ** 0.5)


class Provenance(Record):
    created_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    versions: dict[str, str]
    device: str
    tuned: bool = Field(description="Whether the frozen-slab path gave the forces")
    force_calls: int = Field(description="Geometries evaluated")
    compute_seconds: float = Field(description="With the structure's set-up, without model loading")


class VibrationDocument(Record):
    """A Hessian and all that it depends on. Frequencies and free energies are derived on demand."""

    schema_version: Literal[1] = 1
    id: str = Field(description="Content key: a hash of the input structure, method and settings")
    structure_key: str = Field(description="Shared by all results on this geometry")
    kind: Kind
    formula: str
    adsorbate_formula: str
    adsorbate_indices: list[int] = Field(description="The vibrating atoms, from 0, ascending")
    adsorbate_evidence: Evidence
    geometry: Geometry = Field(description="Where the Hessian was taken")
    method: Method
    settings: VibrationSettings
    relaxation: Relaxation | None
    hessian: Hessian
    imaginary_mode_drops_ev: list[float] = Field(
        description="Energy drops along imaginary modes, lowest first, until the flags were sure"
    )
    flags: list[Flag]
    source: str | None = Field(description="The file and frame that the structure first came from")
    label_pairs: list[str] = Field(default_factory=list, description="Each as name=value")
    provenance: Provenance

    @property
    def labels(self) -> dict[str, str]:
        return by_name(self.label_pairs)

    @property
    def energy_ev(self) -> float:
        return self.hessian.energy_ev

    @property
    def frequencies_cm(self) -> Floats:
        """Ascending, negative when imaginary; for a gas, without translation and rotation."""
        return self.modes().frequencies_cm

    def modes(self) -> Modes:
        vibrating = self.geometry.to_atoms(constrained=False)[self.adsorbate_indices]
        return modes_of(self.hessian.matrix, vibrating, self.kind)


def modes_of(hessian: Floats, vibrating: Atoms, kind: Kind) -> Modes:
    """The vibrations that a result of this ``kind`` has."""
    rigid = rigid_motions(isolated(vibrating).positions) if kind is Kind.GAS else None
    return normal_modes(hessian, vibrating.get_masses(), rigid)
