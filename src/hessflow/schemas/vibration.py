"""The document that holds a Hessian, whatever produced it."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Any, ClassVar, Self

import numpy as np
from ase import Atoms
from ase.data import atomic_masses
from pydantic import Field, computed_field

from hessflow.arrays import Floats
from hessflow.physics.isotopes import isotopologue
from hessflow.physics.modes import Modes, frequencies_of, normal_modes, rigid_motions
from hessflow.physics.thermo import Gas
from hessflow.schemas.document import CHECKS_VERSION, Document, DocumentSummary, Summary, taken_from
from hessflow.schemas.fields import FloatArray, FloatList, Packed, Record
from hessflow.schemas.flags import Flag, with_site_flag
from hessflow.schemas.geometry import Geometry
from hessflow.schemas.guidance import Guidance
from hessflow.structures.adsorbate import Evidence
from hessflow.structures.bonds import is_metal, isolated
from hessflow.structures.identity import surroundings
from hessflow.structures.indices import is_fixed
from hessflow.structures.site_names import name_site, site_keys


class Kind(StrEnum):
    """Whether a geometry is a "minimum", a "transition_state" or a "gas".

    That decides which modes count in its free energy.
    """

    MINIMUM = "minimum"
    TRANSITION_STATE = "transition_state"
    GAS = "gas"


class RelaxSettings(Record):
    """How a structure is relaxed before its Hessian is taken."""

    fmax: float = Field(gt=0, allow_inf_nan=False, description="eV/Å")
    max_steps: int = Field(ge=1)
    freeze_slab: bool = Field(description="Whether only the adsorbate may move")


class VibrationSettings(Record):
    """How a Hessian is taken."""

    step: float | None = Field(ge=1e-4, le=0.2, description="Å; None if a file does not say")
    relax: RelaxSettings | None = None

    @property
    def freezes_slab(self) -> bool:
        """Whether a relaxation holds the slab on purpose, so that forces on it mean nothing."""
        return self.relax is not None and self.relax.freeze_slab


class Relaxation(Record):
    """Where a relaxation started, and how it ended."""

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
        """The largest residual force along the displaced directions, in eV/Å."""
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


class VibrationSummary(DocumentSummary):
    """What tables and queries see of a Hessian."""

    kind: str = Field(description="minimum, transition_state or gas")
    adsorbate: str = taken_from("species", "The name of its bond graph, like COOH or CO+O")
    isotopologue: str | None = Field(description="That name with its isotopes, if any, like CD3")
    adsorbate_formula: str
    group: str = Field(description="The adsorbate; for a transition state, its formula and ‡")
    surface_elements: list[str] = Field(description="The slab's; none for a gas")
    adsorbate_indices: list[int] = Field(description="The vibrating atoms, from 0")
    adsorbate_evidence: str = Field(description="How they were told from the slab")
    site: str | None = Field(description="Where it sits, like fcc or bridge Pt–Ni; none for a gas")
    relaxed: bool = Field(description="Whether hessflow relaxed it")
    adsorbate_shift_a: float | None = Field(description="Of its centre, as it relaxed, Å")
    left_site: bool = Field(description="Whether the relaxation took it to another site")
    held_atoms: int | None = Field(description="How many atoms stayed fixed as it relaxed")
    slab_force_ev_per_a: float | None = taken_from("slab_force", "On its free atoms, eV/Å")
    frequencies_cm: FloatList = Field(description="Ascending, negative when imaginary, cm⁻¹")
    gas: dict[str, Any] | None = taken_from("_gas", "A gas's mass, amu, moments, amu Å², and more")
    structure_key: str = Field(description="Shared by results on this geometry and these atoms")
    eigenvalues: Packed = taken_from("_eigenvalues", "The Hessian's, eV/Å²")
    standard_frequencies: Packed = taken_from("_standard_frequencies", "For standard masses, cm⁻¹")
    surroundings: Packed = taken_from("_surroundings", "Pairs geometries whose digits differ")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def site_keys(self) -> list[str]:
        """The descriptions that select its site, for queries."""
        return site_keys(self.site, self.surface_elements) if self.site else []


class VibrationDocument(Document):
    """A Hessian and all that it depends on. Frequencies and free energies are derived on demand.

    Attributes
    ----------
    kind
        The `Kind` of the geometry.
    species
        The name of the adsorbate, like COOH or CO+O.
    adsorbate_indices
        The vibrating atoms, counted from 0.
    hessian
        Its ``matrix`` is 3n × 3n, in eV/Å².
    relaxation
        The record of the relaxation, with the initial geometry; None if there was none.
    structure_key
        Shared by all results on this geometry, whatever their method.
    """

    TYPE = "vibration"
    SUMMARY: ClassVar[type[Summary]] = VibrationSummary

    structure_key: str = Field(description="Shared by results on this geometry and these atoms")
    kind: Kind
    species: str = Field(description="The name of the adsorbate's bond graph, like COOH or CO+O")
    adsorbate_formula: str
    surface_elements: list[str]
    adsorbate_indices: list[int] = Field(description="The vibrating atoms, from 0, ascending")
    adsorbate_evidence: Evidence
    slab: Geometry | None = Field(default=None, description="The clean surface, if it was given")
    settings: VibrationSettings
    relaxation: Relaxation | None
    hessian: Hessian
    displacements: Displacements | None = None
    guidance: Guidance | None = Field(default=None, description="If a potential guided DFT")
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
    def needs_checking(self) -> bool:
        return self.checks_version < CHECKS_VERSION

    @property
    def energy_ev(self) -> float | None:
        """The total energy in eV; None if an imported file lacks it."""
        return self.hessian.energy_ev

    @property
    def max_force(self) -> float | None:
        """The largest residual force on a vibrating atom, in eV/Å."""
        return self.hessian.max_force

    @property
    def group(self) -> str:
        """What counts as one adsorbate in statistics."""
        return group_name(self.species, self.kind)

    @property
    def isotopologue(self) -> str | None:
        """``species`` with the vibrating atoms' isotopes, like ``CD3``; None if there are none."""
        if (masses := self.geometry.arrays.get("masses")) is None:
            return None
        own = self.adsorbate_indices
        return isotopologue(self.species, np.take(self.geometry.numbers, own), np.take(masses, own))

    @property
    def site(self) -> str | None:
        """The name of the site on which the adsorbate ended, like ``fcc``; None for a gas."""
        atoms, indices = self.geometry.to_atoms(constrained=False), self.adsorbate_indices
        if Flag.SLAB_VIBRATES in self.flags and len(indices) < len(atoms):
            metal = is_metal(atoms)  # the slab's own atoms have no site
            indices = [each for each in indices if not metal[each]] or indices
        return name_site(atoms, indices)

    @property
    def relaxed(self) -> bool:
        """Whether hessflow relaxed the structure."""
        return self.relaxation is not None

    @property
    def all_flags(self) -> list[Flag]:
        return self.flags + self.site_flags(self.label_pairs)

    @property
    def frequencies_cm(self) -> Floats:
        """The frequencies in cm⁻¹, ascending, and negative when imaginary.

        A gas's translations and rotations are left out.
        """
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
        is_held = is_fixed(self.geometry.to_atoms())
        if freeze_slab:
            is_held |= ~np.isin(np.arange(len(is_held)), self.adsorbate_indices)
        return int(is_held.sum())

    def on_slab(self, slab: Geometry) -> Self:
        """Return a copy with this clean surface, which settles any doubt about the adsorbate."""
        from hessflow.structures.changes import has_taken_slab_atom

        flags: list[Flag] = [flag for flag in self.flags if flag is not Flag.CUT_MOLECULE]
        if has_taken_slab_atom(self.geometry.to_atoms(), self.adsorbate_indices):
            flags.append(Flag.CUT_MOLECULE)
        return self.model_copy(update={"slab": slab, "adsorbate_evidence": "slab", "flags": flags})

    def site_flags(self, label_pairs: Iterable[str]) -> list[Flag]:
        """``left_site``, if one of these ``name=value`` labels names the site that it left."""
        return list(map(Flag, with_site_flag([], label_pairs))) if self.left_site else []

    def modes(self) -> Modes:
        """Return the frequencies in cm⁻¹, and the atoms' ``displacements`` in each mode."""
        return modes_of(self.hessian, self._vibrating_atoms(), self.kind)

    def _vibrating_atoms(self) -> Atoms:
        return self.geometry.to_atoms(constrained=False)[self.adsorbate_indices]

    # For the summary

    @property
    def _gas(self) -> dict[str, Any] | None:
        if self.kind is not Kind.GAS:
            return None
        return Gas.of(isolated(self._vibrating_atoms()), self.geometry.info["spin"])._asdict()

    @property
    def _eigenvalues(self) -> Floats:
        return np.linalg.eigvalsh(self.hessian.matrix)

    @property
    def _standard_frequencies(self) -> Floats:
        """So that an isotope does not count as an error when methods are compared."""
        numbers = [self.geometry.numbers[index] for index in self.adsorbate_indices]
        return frequencies_of(self.hessian.matrix, atomic_masses[numbers])

    @property
    def _surroundings(self) -> Floats:
        return surroundings(self.geometry.to_atoms(constrained=False), self.adsorbate_indices)


def group_name(species: str, kind: str) -> str:
    """Return what counts as one adsorbate. Saddles, with half-broken bonds, go by formula."""
    from hessflow.structures.species import formula_named

    return f"{formula_named(species)}‡" if kind == Kind.TRANSITION_STATE else species


def modes_of(hessian: Hessian, vibrating: Atoms, kind: Kind) -> Modes:
    """Return the modes of a Hessian, without held directions or a gas's rigid motions."""
    masses = vibrating.get_masses()
    if hessian.held:
        held = np.eye(3 * len(masses))[hessian.held].reshape(-1, len(masses), 3)
        return normal_modes(hessian.matrix, masses, held)
    rigid = rigid_motions(isolated(vibrating).positions) if kind is Kind.GAS else None
    return normal_modes(hessian.matrix, masses, rigid)
