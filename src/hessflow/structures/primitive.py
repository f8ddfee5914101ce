"""The primitive cell of a slab, seen through the dimple that an adsorbate leaves."""

from typing import NamedTuple

import numpy as np
from ase import Atoms
from scipy.sparse import coo_array, csgraph

from hessflow.arrays import Floats, Ints, Mask
from hessflow.structures.neighbours import Lattice
from hessflow.structures.surface import find_surface

DIMPLE = 1.0  # Å that a free atom may give way; less than half of any metal's bond
FIXED_DIMPLE = 0.15  # Å; fixed atoms may have been free in an earlier relaxation
SMALLEST_DIMPLE = 0.03  # Å; a loose relaxation leaves less
OWN_DISTORTION = 0.05  # eV; a distortion that gains more is the slab's own, and no dimple


class Tiling(NamedTuple):
    """How many primitive ``cells`` a slab has, and ``positions`` (atom, 3) alike in all of them."""

    cells: int
    positions: Floats


def tiling(slab: Atoms, fixed: Mask | None) -> Tiling:
    """From the translations in the plane that take every atom close to one of its element.

    The ``fixed`` layers must repeat closely, so an oxide with tilted octahedra keeps its cell.
    """
    if (surface := find_surface(slab)) is None:
        return Tiling(1, slab.get_positions())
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
    return Tiling(int((copy_of == copy_of[anchor]).sum()), positions)


def without_dimple(slab: Atoms, fixed: Mask) -> Atoms | None:
    """A copy whose free atoms are alike in every primitive cell, or None if they already are."""
    shifts = (tiling(slab, fixed).positions - slab.positions) * ~fixed[:, None]
    if np.linalg.norm(shifts, axis=1).max() < SMALLEST_DIMPLE:
        return None
    flat = slab.copy()
    flat.positions += shifts
    return flat


def _partners(
    lattice: Lattice, numbers: Ints, positions: Floats, shift: Floats
) -> tuple[Ints, Floats] | None:
    """The atom that each one lands on, and by what vector it misses; None unless one for one."""
    pairs = lattice.pairs_between(positions + shift, positions, DIMPLE)
    pairs = pairs.select(numbers[pairs.first] == numbers[pairs.second])
    pairs = pairs.select(np.argsort(pairs.distances))
    pairs = pairs.select(np.unique(pairs.first, return_index=True)[1])
    if len(np.unique(pairs.second)) < len(positions):
        return None
    return pairs.second, pairs.vectors - pairs.vectors.mean(axis=0)  # the mean corrects the shift


def _merged(copy_of: Ints, partners: Ints) -> Ints:
    size = copy_of.max() + 1
    links = coo_array((np.ones(len(partners)), (copy_of, copy_of[partners])), shape=(size, size))
    return csgraph.connected_components(links, directed=False)[1][copy_of]


def _mean_over_cycle(partners: Ints, misses: Floats, anchor: int) -> Floats:
    """The way from each atom to the mean of those that the repeated translation takes it to."""
    reached, offsets = partners, [np.zeros_like(misses), misses]
    while reached[anchor] != anchor:
        offsets.append(offsets[-1] + misses[reached])
        reached = partners[reached]
    return np.mean(offsets[:-1], axis=0)
