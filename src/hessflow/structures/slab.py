"""A slab's site area, and whether two are the same, whatever their adsorbates did to them."""

from dataclasses import dataclass, replace

import numpy as np
from ase import Atoms
from ase.geometry import cell_to_cellpar

from hessflow.arrays import Floats, Ints, Mask
from hessflow.structures.bonds import TOUCHING, is_extended
from hessflow.structures.primitive import DIMPLE, tiling
from hessflow.structures.surface import find_surface

SAME_PLACE = 0.02  # Å, for fixed atoms and the cell
NEXT_SITE = 3.5  # Å that a free atom may move as the slab reconstructs


@dataclass(frozen=True, eq=False)
class Slab:
    """In the frame of its in-plane ``cell`` (2, 2). ``fixed`` is None where it is not known."""

    numbers: Ints
    cell: Floats
    positions: Floats
    fixed: Mask | None

    @classmethod
    def of(cls, atoms: Atoms, fixed: Mask | None) -> "Slab":
        """A cluster or a porous solid has no plane, and keeps its own frame."""
        surface = find_surface(atoms)
        plane = atoms.cell.array[atoms.pbc]
        if surface is not None:
            plane = plane[abs(plane @ surface.normal) < 1e-3]
        if surface is None or len(plane) != 2:
            return cls(atoms.numbers, np.zeros((2, 2)), atoms.positions, fixed)
        frame, triangle = np.linalg.qr(plane.T)
        frame = frame * np.sign(triangle.diagonal())
        positions = np.column_stack([atoms.positions @ frame, surface.heights])
        return cls(atoms.numbers, plane @ frame, positions, fixed)

    @property
    def is_rigid(self) -> bool:
        return self.fixed is not None and bool(self.fixed.all())

    @property
    def site_area(self) -> float | None:
        """Of the primitive surface cell, in Å², with or without a dimple. A cluster has none."""
        atoms = Atoms(self.numbers, self.positions, cell=np.pad(self.cell, (0, 1)), pbc=(1, 1, 0))
        if not (self.cell.any() and is_extended(atoms, TOUCHING)):
            return None
        return float(abs(np.linalg.det(self.cell))) / tiling(atoms, self.fixed).cells

    def describe(self) -> str:
        a, b, *_, angle = cell_to_cellpar(np.pad(self.cell, (0, 1)))
        fixed = "unknown" if self.fixed is None else self.fixed.sum()
        return f"{a:.2f} × {b:.2f} Å at {angle:.0f}°, fixed atoms: {fixed}"

    def matches(self, other: "Slab", dimple: float = DIMPLE) -> bool:
        """For any atom order, wrapping, shift, vacuum or rotation with the cell.

        Atoms that are not known to be fixed may be ``dimple`` Å apart.
        """
        return self._matches_in_order(other, dimple) or self._distances(other, dimple) is not None

    def fixed_as(self, other: "Slab") -> Mask | None:
        """Which of these atoms ``other`` fixes, if it tells and is the same slab."""
        if other.fixed is None or (distances := self._distances(other, DIMPLE)) is None:
            return None
        return other.fixed[distances.argmin(axis=1)]

    def difference(self, other: "Slab") -> str | None:
        """In words, what `describe` does not show of how two slabs with the same atoms differ."""
        if not self._has_same_atoms_and_cell(other) or self.matches(other):
            return None
        if len({each.fixed.sum() for each in (self, other) if each.fixed is not None}) > 1:
            return None
        unnamed = [replace(each, numbers=np.ones_like(each.numbers)) for each in (self, other)]
        if unnamed[0].matches(unnamed[1]):
            return "the elements are arranged differently"
        if (distances := self._distances(other, NEXT_SITE)) is None:
            return "the atoms are in other places"
        furthest = max(distances.min(axis=axis).max() for axis in (0, 1))
        return f"one slab has reconstructed: a free atom is {furthest:.1f} Å from its place"

    def _matches_in_order(self, other: "Slab", dimple: float) -> bool:
        """The usual case, which needs no search: both were built from one file."""
        if self.fixed is None or other.fixed is None or not self.fixed.any():
            return False
        if not (np.array_equal(self.numbers, other.numbers) and (self.fixed == other.fixed).all()):
            return False
        shifts = self.positions - other.positions
        distances = np.linalg.norm(shifts - shifts[self.fixed.argmax()], axis=1)
        is_near = distances <= np.where(self.fixed, SAME_PLACE, dimple)
        return bool(is_near.all() and abs(self.cell - other.cell).max() <= SAME_PLACE)

    def _has_same_atoms_and_cell(self, other: "Slab") -> bool:
        return (
            np.array_equal(np.sort(self.numbers), np.sort(other.numbers))
            and abs(self.cell - other.cell).max() <= SAME_PLACE
        )

    def _distances(self, other: "Slab", dimple: float) -> Floats | None:
        """(own atom, other's) once they are superposed; infinite where one cannot be the other."""
        if not self._has_same_atoms_and_cell(other):
            return None
        if self.fixed is None and other.fixed is not None:
            reverse = other._distances(self, dimple)
            return None if reverse is None else reverse.T
        fixed = np.zeros(len(self.numbers), dtype=bool) if self.fixed is None else self.fixed
        alike = self.numbers[:, None] == other.numbers
        if other.fixed is not None:
            alike &= fixed[:, None] == other.fixed
        reach = np.where(alike, np.where(fixed, SAME_PLACE, dimple)[:, None], -1)
        # With nothing fixed, the middle of the slab moves least.
        depth = abs(self.positions[:, 2] - self.positions[:, 2].mean())
        anchor = fixed.argmax() if fixed.any() else depth.argmin()
        partners = sorted(np.flatnonzero(alike[anchor]), key=lambda atom: atom != anchor)
        inverse = np.linalg.pinv(self.cell)
        for side in (1, -1):
            vectors = self.positions[:, None] - other.positions * (1, 1, side)
            for partner in partners:
                shifted = vectors - vectors[anchor, partner]
                shifted[..., :2] -= np.round(shifted[..., :2] @ inverse) @ self.cell
                distances = np.linalg.norm(shifted, axis=2)
                near = distances <= reach
                if near.any(axis=0).all() and near.any(axis=1).all():
                    return np.where(near, distances, np.inf)
        return None
