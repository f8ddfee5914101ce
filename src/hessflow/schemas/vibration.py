"""The document that holds a Hessian, whatever produced it."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Any, Self

import numpy as np
from ase import Atoms
from pydantic import Field

from hessflow.arrays import Floats
from hessflow.physics.modes import Modes, normal_modes, rigid_motions
from hessflow.schemas.document import Document
from hessflow.schemas.fields import FloatArray, Record
from hessflow.schemas.flags import Flag
from hessflow.schemas.geometry import Geometry
from hessflow.structures.adsorbate import Evidence
from hessflow.structures.bonds import isolated
from hessflow.structures.changes import names_a_site

# Raise it when a check or a name changes: stored results are then checked again as they are read.
CHECKS_VERSION = 1


class Kind(StrEnum):
    MINIMUM = "minimum"
    TRANSITION_STATE = "transition_state"
    GAS = "gas"


class RelaxSettings(Record):
    fmax: float = Field(gt=0, allow_inf_nan=False, description="eV/Å")
    max_steps: int = Field(ge=1)
    freeze_slab: bool = Field(description="Whether only the adsorbate may move")


class VibrationSettings(Record):
    step: float | None = Field(ge=1e-4, le=0.2, description="Å; None if a file does not say")
    relax: RelaxSettings | None = None


class Relaxation(Record):
    initial_geometry: Geometry
    initial_energy_ev: float
    steps: int
    converged: bool


class Hessian(Record):
    """What the finite differences measured, over the vibrating atoms."""

    matrix: FloatArray = Field(description="(3n, 3n), symmetrised, eV/Å²")
    asymmetry: float = Field(description="Largest |H − Hᵀ| before symmetrising, eV/Å²")
    energy_ev: float | None = Field(description="Of the undisplaced geometry, if a file has it")
    forces: FloatArray | None = Field(description="(n, 3), there, in eV/Å, if a file has them")
    held: list[int] = Field(
        default_factory=list, description="Rows of directions that were not displaced; all zero"
    )

    @classmethod
    def of(cls, measured: Floats, **fields: Any) -> Self:
        """From a matrix that is not yet symmetric."""
        asymmetry = abs(measured - measured.T).max()
        return cls(matrix=(measured + measured.T) / 2, asymmetry=asymmetry, **fields)

    @property
    def max_force(self) -> float | None:
        if self.forces is None:
            return None
        free = self.forces.copy()
        free.flat[self.held] = 0
        return float((free**2).sum(axis=1).max() ** 0.5)


class Displacements(Record):
    """The displaced geometries that gave a DFT Hessian, kept as training data."""

    shifts: FloatArray = Field(description="(geometry, n, 3), of the vibrating atoms, Å")
    forces: FloatArray = Field(description="(geometry, atom, 3), on all atoms, eV/Å")
    energies_ev: FloatArray | None = Field(description="(geometry,), if the code kept them")


class VibrationDocument(Document):
    """A Hessian and all that it depends on. Frequencies and free energies are derived on demand."""

    TYPE = "vibration"

    structure_key: str = Field(description="Shared by results on this geometry and these atoms")
    kind: Kind
    species: str = Field(description="The name of the adsorbate's bond graph, like COOH or CO+O")
    adsorbate_formula: str
    surface_elements: list[str]
    adsorbate_indices: list[int] = Field(description="The vibrating atoms, from 0, ascending")
    adsorbate_evidence: Evidence
    settings: VibrationSettings
    relaxation: Relaxation | None
    hessian: Hessian
    displacements: Displacements | None = None
    imaginary_mode_drops_ev: list[float] = Field(
        description="Energy drops along imaginary modes, lowest first, until the flags were sure"
    )
    slab_force: float | None = Field(
        default=None,
        description="The largest on the slab's free atoms, eV/Å; None if unknown or none is free",
    )
    left_site: bool = Field(
        default=False, description="Whether the relaxation took the adsorbate to another site"
    )
    checks_version: int = Field(default=0, description="Of the checks that gave flags and species")

    @property
    def energy_ev(self) -> float | None:
        return self.hessian.energy_ev

    @property
    def frequencies_cm(self) -> Floats:
        """Ascending, negative when imaginary; for a gas, without translation and rotation."""
        return self.modes().frequencies_cm

    @property
    def adsorbate_shift_a(self) -> float | None:
        """How far the relaxation moved the adsorbate's centre, which tells if it left its site."""
        if self.relaxation is None:
            return None
        shifts = np.subtract(self.geometry.positions, self.relaxation.initial_geometry.positions)
        return float(np.linalg.norm(shifts[self.adsorbate_indices].mean(axis=0)))

    @property
    def held_atoms(self) -> int | None:
        """How many atoms stayed fixed as it relaxed; None for a gas, or if it did not relax."""
        if self.settings.relax is None or self.kind is Kind.GAS:
            return None
        return self._count_held(self.settings.relax.freeze_slab)

    def _count_held(self, freeze_slab: bool) -> int:
        # From the stored constraints: building Atoms for each row would slow a long list.
        size, held = len(self.geometry.numbers), set[int]()
        for constraint in self.geometry.constraints:
            name, given = constraint["name"], constraint["kwargs"]
            if name == "FixAtoms" or (name in ("FixCartesian", "FixScaled") and all(given["mask"])):
                held.update(index % size for index in given.get("indices", given.get("a")))
        if freeze_slab:
            held |= set(range(size)).difference(self.adsorbate_indices)
        return len(held)

    def site_flags(self, label_pairs: Iterable[str]) -> list[Flag]:
        """``left_site``, if one of these ``name=value`` labels names the site that it left."""
        return [Flag.LEFT_SITE] if self.left_site and any(map(names_a_site, label_pairs)) else []

    def modes(self) -> Modes:
        vibrating = self.geometry.to_atoms(constrained=False)[self.adsorbate_indices]
        return modes_of(self.hessian, vibrating, self.kind)


def modes_of(hessian: Hessian, vibrating: Atoms, kind: Kind) -> Modes:
    """The vibrations that a result of this ``kind`` has."""
    masses = vibrating.get_masses()
    if hessian.held:
        held = np.eye(3 * len(masses))[hessian.held].reshape(-1, len(masses), 3)
        return normal_modes(hessian.matrix, masses, held)
    rigid = rigid_motions(isolated(vibrating).positions) if kind is Kind.GAS else None
    return normal_modes(hessian.matrix, masses, rigid)
