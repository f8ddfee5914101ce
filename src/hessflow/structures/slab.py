"""A slab's primitive cell and site area, and whether two slabs are the same surface.

Both must see through the dimple: the dent that an adsorbate leaves in the free layers under it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.geometry import cell_to_cellpar

from hessflow.arrays import Floats, Ints, Mask
from hessflow.errors import AdsorbateError
from hessflow.structures.bonds import TOUCHING, is_extended
from hessflow.structures.neighbours import Lattice
from hessflow.structures.solvent import find_solvent
from hessflow.structures.superposition import superpose
from hessflow.structures.surface import find_surface, without_vacuum

DIMPLE = 1.0  # Å that a free atom may give way; less than half of any metal's bond
FIXED_DIMPLE = 0.15  # Å; fixed atoms may have been free in an earlier relaxation
SMALLEST_DIMPLE = 0.03  # Å; a loose relaxation leaves less
OWN_DISTORTION = 0.05  # eV; a distortion that gains more is the slab's own, and no dimple
SAME_PLACE = 0.02  # Å, for fixed atoms and the cell
NEXT_SITE = 3.5  # Å that a free atom may move as the slab reconstructs


class _Tiling(NamedTuple):
    """How many primitive ``cells`` a slab has, and ``positions`` (atom, 3) alike in all of them."""

    cells: int
    positions: Floats


def _tiling(slab: Atoms, fixed: Mask | None) -> _Tiling:
    """Find the translations in the plane that take every atom close to one of its element.

    The ``fixed`` layers must repeat closely, so an oxide with tilted octahedra keeps its cell.
    """
    if (surface := find_surface(slab)) is None:
        return _Tiling(1, slab.get_positions())
    if fixed is None or fixed.all():
        fixed = np.zeros(len(slab), dtype=bool)
    lattice, numbers, positions = Lattice(slab), slab.numbers, slab.get_positions()
    # The rarest element has the fewest translations to try; its deepest atom has moved least.
    depth = abs(surface.heights - surface.heights.mean())
    anchor = np.lexsort([depth, ~fixed, np.bincount(numbers)[numbers]])[0]
    is_alike = (numbers == numbers[anchor]) & (
        abs(surface.heights - surface.heights[anchor]) < DIMPLE
    )
    copy_of: Ints = np.arange(len(slab))  # equal for the copies of one atom
    for atom in np.flatnonzero(is_alike):
        if copy_of[atom] == copy_of[anchor]:
            continue
        found = _partners(lattice, numbers, positions, positions[atom] - positions[anchor])
        if found is None:
            continue
        partners, misses = found
        is_sharp = np.linalg.norm(misses[fixed & fixed[partners]], axis=1) < FIXED_DIMPLE
        merged = _merged(copy_of, partners)
        if is_sharp.all() and np.ptp(np.bincount(merged)) == 0:
            copy_of, positions = merged, positions + _mean_over_cycle(partners, misses, anchor)
    return _Tiling(int((copy_of == copy_of[anchor]).sum()), positions)


def have_same_cell(one: Atoms, other: Atoms) -> bool:
    """Whether two structures repeat at the same distances and angles, whatever their vacuum."""
    closed = ~(without_vacuum(one)[1] | without_vacuum(other)[1])
    corners = [np.vstack([(0, 0, 0), each.cell.array[closed]]) for each in (one, other)]
    first, second = (np.linalg.norm(each[:, None] - each, axis=2) for each in corners)
    # A diagonal may differ by as much as its two sides together.
    is_side = np.arange(len(first)) == 0
    return bool((abs(first - second) <= SAME_PLACE * (2 - (is_side[:, None] | is_side))).all())


def without_dimple(slab: Atoms, fixed: Mask) -> Atoms | None:
    """Return a copy whose free atoms are alike in all primitive cells; None if they are."""
    shifts = (_tiling(slab, fixed).positions - slab.positions) * ~fixed[:, None]
    if np.linalg.norm(shifts, axis=1).max() < SMALLEST_DIMPLE:
        return None
    flat = slab.copy()
    flat.positions += shifts
    return flat


def _partners(
    lattice: Lattice, numbers: Ints, positions: Floats, shift: Floats
) -> tuple[Ints, Floats] | None:
    """Return the atom that each lands on after a ``shift``, and by what vector it misses.

    None unless the atoms pair up one for one.
    """
    pairs = lattice.pairs_between(positions + shift, positions, DIMPLE)
    pairs = pairs.select(numbers[pairs.first] == numbers[pairs.second])
    pairs = pairs.select(np.argsort(pairs.distances))
    pairs = pairs.select(np.unique(pairs.first, return_index=True)[1])
    if len(np.unique(pairs.second)) < len(positions):
        return None
    return pairs.second, pairs.vectors - pairs.vectors.mean(axis=0)  # the mean corrects the shift


def _merged(copy_of: Ints, partners: Ints) -> Ints:
    """Join the classes of equivalent atoms that a translation to ``partners`` connects."""
    from scipy.sparse import coo_array, csgraph

    size = copy_of.max() + 1
    links = coo_array((np.ones(len(partners)), (copy_of, copy_of[partners])), shape=(size, size))
    return csgraph.connected_components(links, directed=False)[1][copy_of]


def _mean_over_cycle(partners: Ints, misses: Floats, anchor: int) -> Floats:
    """Return the way from each atom to the mean of its images under a repeated translation."""
    reached, offsets = partners, [np.zeros_like(misses), misses]
    while reached[anchor] != anchor:
        offsets.append(offsets[-1] + misses[reached])
        reached = partners[reached]
    return np.mean(offsets[:-1], axis=0)


@dataclass(frozen=True, eq=False)
class Slab:
    """A clean slab in a standard frame, for comparing it with others.

    Attributes
    ----------
    numbers, positions
        Of its atoms; in Å, with the surface in the xy plane.
    cell
        The in-plane vectors (2, 2), in Å; zero for a cluster or a porous solid.
    fixed
        Which atoms were kept from relaxing, or None if that is not known.
    box
        The periodic vectors (3, 3) of one that has no plane, in Å; zero where it is not periodic.
    """

    numbers: Ints
    cell: Floats
    positions: Floats
    fixed: Mask | None
    box: Floats | None = None

    @classmethod
    def of(cls, atoms: Atoms, fixed: Mask | None) -> "Slab":
        """Turn ``atoms`` into the standard frame. Without a plane, they keep their own."""
        surface = find_surface(atoms)
        plane = atoms.cell.array[atoms.pbc]
        if surface is not None:
            plane = plane[abs(plane @ surface.normal) < 1e-3]
        if surface is None or len(plane) != 2 or without_vacuum(atoms)[1].all():
            box = atoms.cell.array * atoms.pbc[:, None]
            return cls(atoms.numbers, np.zeros((2, 2)), atoms.positions, fixed, box)
        frame, triangle = np.linalg.qr(plane.T)
        frame = frame * np.sign(triangle.diagonal())
        positions = np.column_stack([atoms.positions @ frame, surface.heights])
        return cls(atoms.numbers, plane @ frame, positions, fixed)

    @property
    def is_rigid(self) -> bool:
        """Whether all its atoms are known to be fixed."""
        return self.fixed is not None and bool(self.fixed.all())

    @cached_property
    def _atoms(self) -> Atoms:
        cell = np.pad(self.cell, (0, 1)) if self.box is None else self.box
        return Atoms(self.numbers, self.positions, cell=cell, pbc=cell.any(axis=1))

    @cached_property
    def _solvent(self) -> Mask:
        return find_solvent(self._atoms)

    @cached_property
    def site_area(self) -> float | None:
        """The area of the primitive surface cell in Å², dimple or not. A cluster has none."""
        dry = ~self._solvent
        if not (self.cell.any() and dry.any() and is_extended(atoms := self._atoms[dry], TOUCHING)):
            return None
        fixed = None if self.fixed is None else self.fixed[dry]
        return float(abs(np.linalg.det(self.cell))) / _tiling(atoms, fixed).cells

    def describe(self) -> str:
        """Give its cell and its number of fixed atoms, for a message."""
        a, b, *_, angle = cell_to_cellpar(np.pad(self.cell, (0, 1)))
        fixed = "unknown" if self.fixed is None else self.fixed.sum()
        cell = f"{a:.2f} × {b:.2f} Å at {angle:.0f}°" if self.cell.any() else "no surface plane"
        return f"{cell}, fixed atoms: {fixed}"

    def matches(self, other: "Slab", dimple: float = DIMPLE) -> bool:
        """Whether two slabs are the same, in any atom order, wrapping, shift, vacuum or frame.

        Atoms that are not known to be fixed may be ``dimple`` Å apart, and solvent anywhere.
        """
        return self._matches_in_order(other, dimple) or self._distances(other, dimple) is not None

    def fixed_as(self, other: "Slab") -> Mask | None:
        """Return which of these atoms ``other`` fixes; None if unknown, or another slab."""
        if other.fixed is None or (partners := self.partners_in(other)) is None:
            return None
        return other.fixed[partners]

    def partners_in(self, other: "Slab") -> Ints | None:
        """Return the atom of ``other`` that each of these is; None if it is another slab."""
        distances = self._distances(other, DIMPLE)
        return None if distances is None else distances.argmin(axis=1)

    def difference(self, other: "Slab") -> str | None:
        """Say how two slabs differ where `describe` does not show it; else None."""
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

    def _distances_without_plane(self, other: "Slab", reach: Floats) -> Floats | None:
        """As `_distances`, for particles and porous solids."""
        try:
            partners, shifts = superpose(self._atoms, other._atoms)
        except AdsorbateError:
            return None
        own, distances = np.arange(len(partners)), np.full(reach.shape, np.inf)
        drift = (
            np.median(shifts, axis=0)
            if self.fixed is None or not self.fixed.any()
            else shifts[self.fixed][0]
        )
        distances[own, partners] = np.linalg.norm(shifts - drift, axis=1)
        return distances if (distances <= reach)[own, partners].all() else None

    def _matches_in_order(self, other: "Slab", dimple: float) -> bool:
        """Try the usual case, which needs no search: both were built from one file."""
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
            and (self.box is None or have_same_cell(self._atoms, other._atoms))
        )

    def _distances(self, other: "Slab", dimple: float) -> Floats | None:
        """Superpose two slabs, and return the distances (own atom, other's); None if they differ.

        A distance is infinite where the one atom cannot be the other.
        """
        if not self._has_same_atoms_and_cell(other):
            return None
        if self.fixed is None and other.fixed is not None:
            reverse = other._distances(self, dimple)
            return None if reverse is None else reverse.T
        fixed = np.zeros(len(self.numbers), dtype=bool) if self.fixed is None else self.fixed
        alike = self.numbers[:, None] == other.numbers
        if other.fixed is not None:
            alike &= fixed[:, None] == other.fixed
        roams = self._solvent & (dimple > SAME_PLACE)
        limits = np.select([fixed, roams], [SAME_PLACE, np.inf], dimple)
        reach = np.where(alike, limits[:, None], -1)
        if self.box is not None:
            return self._distances_without_plane(other, reach)
        # With nothing fixed, the middle of the slab moves least.
        depth = abs(self.positions[:, 2] - self.positions[~roams, 2].mean()) + 1e3 * roams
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
