"""Periodic neighbour searches, for a whole structure or around a few atoms in many geometries."""

import itertools
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.cell import Cell
from scipy.spatial import KDTree

from hessflow.arrays import Floats, Ints, Mask


class Pairs(NamedTuple):
    """Pairs of atoms; ``vectors`` (pair, 3) point from ``first`` to an image of ``second``."""

    first: Ints
    second: Ints
    vectors: Floats

    @property
    def distances(self) -> Floats:
        return np.linalg.norm(self.vectors, axis=1)

    def select(self, keep: Mask | Ints | slice) -> "Pairs":
        return Pairs(self.first[keep], self.second[keep], self.vectors[keep])


class Lattice:
    """The periodic directions of a structure. The other cell vectors play no part."""

    def __init__(self, atoms: Atoms) -> None:
        self.periodic: Mask = atoms.pbc.copy()
        self.vectors: Floats = Cell(atoms.cell.array * self.periodic[:, None]).complete().array
        self.inverse: Floats = np.linalg.inv(self.vectors)
        self.widths: Floats = 1 / np.linalg.norm(self.inverse, axis=0)  # between opposite faces

    def pairs_between(self, centres: Floats, others: Floats, cutoff: float) -> Pairs:
        """Every image of ``others`` (atom, 3) within ``cutoff`` of ``centres`` (atom, 3)."""
        return self._search(centres[None], others[None], cutoff)

    def pairs_among(self, positions: Floats, cutoff: float) -> Pairs:
        """Every pair within ``cutoff``, once.

        ``positions`` is (atom, 3), or (geometry, atom, 3) for independent geometries, whose atoms
        are then numbered consecutively.
        """
        geometries = positions if positions.ndim == 3 else positions[None]
        pairs = self._search(geometries, geometries, cutoff)
        # An atom meets its own images in opposite pairs: keep those on one side of a plane
        # that no short lattice vector lies in.
        forward = pairs.vectors @ self.inverse @ (1.0, np.e, np.pi**2) > 1e-6
        return pairs.select(
            (pairs.first < pairs.second) | ((pairs.first == pairs.second) & forward)
        )

    def _search(self, centres: Floats, others: Floats, cutoff: float) -> Pairs:
        reach = cutoff / self.widths  # in cell fractions
        repeats = np.where(self.periodic, np.ceil(reach), 0).astype(int)
        shifts = np.array(list(itertools.product(*(range(-n, n + 1) for n in repeats))))
        images = self._wrapped(others)[:, None] + shifts
        near_cell = ((images > -reach) & (images < 1 + reach)) | ~self.periodic
        owner, shift = near_cell.all(axis=2).nonzero()
        images = images[owner, shift] @ self.vectors
        points = self._wrapped(centres) @ self.vectors

        def tree(positions: Floats, geometry: Ints) -> KDTree:
            # A fourth coordinate keeps the geometries out of each other's reach.
            return KDTree(np.column_stack([positions, geometry * 2 * cutoff]), balanced_tree=False)

        found = tree(points, np.arange(len(points)) // centres.shape[1]).sparse_distance_matrix(
            tree(images, owner // others.shape[1]), cutoff, output_type="ndarray"
        )
        return Pairs(found["i"], owner[found["j"]], images[found["j"]] - points[found["i"]])

    def _wrapped(self, positions: Floats) -> Floats:
        fractions = positions.reshape(-1, 3) @ self.inverse
        return fractions - np.floor(fractions) * self.periodic


def padded_to_periodic(atoms: Atoms, vacuum: float = 30.0) -> Atoms:
    """A bare copy, periodic in all directions, with ``vacuum`` along those that were open.

    Model packages treat open directions in their own ways, some wrong for a rotated slab.
    """
    lattice = Lattice(atoms)
    extent = np.ptp(atoms.positions @ lattice.inverse, axis=0)
    lengths = np.where(lattice.periodic, 1.0, extent + vacuum)
    return Atoms(atoms.numbers, atoms.positions, cell=lattice.vectors * lengths[:, None], pbc=True)
