"""The directed edges of a system, split into those that can change and those that cannot."""

import numpy as np
from ase import Atoms

from hessflow.arrays import Floats, Ints
from hessflow.structures.neighbours import Lattice, Pairs

GEOMETRIES_PER_SEARCH = 64


class Graph:
    """Edges are `Pairs`: ``first`` receives a message from ``second``."""

    def __init__(self, atoms: Atoms, moving: Ints, cutoff: float) -> None:
        self.atom_count = len(atoms)
        self._moving, self._cutoff, self._lattice = moving, cutoff, Lattice(atoms)
        self._frozen = np.setdiff1d(np.arange(len(atoms)), moving)
        self._frozen_positions = atoms.positions[self._frozen]
        pairs = Pairs(self._frozen, self._frozen, self._frozen_positions)  # empty if all move
        if len(self._frozen):
            pairs = self._lattice.pairs_among(self._frozen_positions, cutoff)
        self.frozen_edges = _both_ways(_renumbered(pairs, self._frozen, self._frozen))
        self._frozen_degrees = np.bincount(self.frozen_edges.first, minlength=len(atoms))

    def moving_edges(self, positions: Floats) -> Pairs:
        """Edges that touch a moving atom; the atoms of all geometries are numbered in turn."""
        starts = np.arange(len(positions))[:, None] * self.atom_count
        nodes = (starts + self._moving).ravel()
        parts = [_renumbered(self._lattice.pairs_among(positions, self._cutoff), nodes, nodes)]
        if len(self._frozen):
            centres = positions.reshape(-1, 3)
            pairs = self._lattice.pairs_between(centres, self._frozen_positions, self._cutoff)
            first, second, vectors = _renumbered(pairs, nodes, self._frozen)
            parts.append(Pairs(first, second + first - first % self.atom_count, vectors))
        return _both_ways(Pairs(*map(np.concatenate, zip(*parts, strict=True))))

    def degrees(self, positions: Floats) -> Ints:
        """How many neighbours each atom has, (geometry, atom)."""
        counts = []
        for start in range(0, len(positions), GEOMETRIES_PER_SEARCH):
            part = positions[start : start + GEOMETRIES_PER_SEARCH]
            receivers = self.moving_edges(part).first
            counts.append(np.bincount(receivers, minlength=len(part) * self.atom_count))
        return np.concatenate(counts).reshape(-1, self.atom_count) + self._frozen_degrees


def _renumbered(pairs: Pairs, first: Ints, second: Ints) -> Pairs:
    return Pairs(first[pairs.first], second[pairs.second], pairs.vectors)


def _both_ways(pairs: Pairs) -> Pairs:
    first, second, vectors = pairs.select(pairs.distances > 0)  # as fairchem does
    return Pairs(np.r_[first, second], np.r_[second, first], np.r_[vectors, -vectors])
