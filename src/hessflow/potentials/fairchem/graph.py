"""The directed edges of a system, split into those that can change and those that cannot."""

import numpy as np
from ase import Atoms

from hessflow.arrays import Floats, Ints
from hessflow.structures.neighbours import Pairs, SplitNeighbours

GEOMETRIES_PER_SEARCH = 64


class Graph:
    """Edges are `Pairs`: ``first`` receives a message from ``second``."""

    def __init__(self, atoms: Atoms, moving: Ints, cutoff: float) -> None:
        self.atom_count = len(atoms)
        self._neighbours = SplitNeighbours(atoms, moving, cutoff)
        self.frozen_edges = _both_ways(self._neighbours.frozen_pairs)
        self._frozen_degrees = np.bincount(self.frozen_edges.first, minlength=len(atoms))

    def moving_edges(self, positions: Floats) -> Pairs:
        """Edges that touch a moving atom; the atoms of all geometries are numbered in turn."""
        (first, second, vectors), geometry = self._neighbours.moving_pairs(positions)
        starts = geometry * self.atom_count
        return _both_ways(Pairs(starts + first, starts + second, vectors))

    def degrees(self, positions: Floats) -> Ints:
        """How many neighbours each atom has, (geometry, atom)."""
        counts = []
        for start in range(0, len(positions), GEOMETRIES_PER_SEARCH):
            part = positions[start : start + GEOMETRIES_PER_SEARCH]
            receivers = self.moving_edges(part).first
            counts.append(np.bincount(receivers, minlength=len(part) * self.atom_count))
        return np.concatenate(counts).reshape(-1, self.atom_count) + self._frozen_degrees


def _both_ways(pairs: Pairs) -> Pairs:
    first, second, vectors = pairs.select(pairs.distances > 0)  # as fairchem does
    return Pairs(np.r_[first, second], np.r_[second, first], np.r_[vectors, -vectors])
