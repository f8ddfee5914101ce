"""Which atoms are bonded or touch, and the molecules and networks that they form."""

import numpy as np
from ase import Atoms
from ase.data import covalent_radii
from scipy.sparse import coo_array, csgraph

from hessflow.arrays import Floats, Ints
from hessflow.structures.neighbours import Lattice, Pairs

# Å beyond the sum of two covalent radii
BONDED = 0.4
TOUCHING = 1.0


def find_bonds(atoms: Atoms, tolerance: float = BONDED) -> Pairs:
    radii = covalent_radii[atoms.numbers]
    pairs = Lattice(atoms).pairs_among(atoms.positions, 2 * radii.max() + tolerance)
    return pairs.select(pairs.distances < radii[pairs.first] + radii[pairs.second] + tolerance)


def fragments(size: int, bonds: Pairs) -> Ints:
    """For each of ``size`` atoms, the number of the connected piece that it is in."""
    return csgraph.connected_components(_graph(size, bonds), directed=False)[1]


def joined_positions(atoms: Atoms, bonds: Pairs) -> Floats:
    """Positions with each fragment in one piece, wherever the cell faces cut it."""
    size = len(atoms)
    roots = np.unique(fragments(size, bonds), return_index=True)[1]
    graph = _graph(size, bonds)
    parents = csgraph.dijkstra(graph, False, roots, True, unweighted=True, min_only=True)[1]
    parents[roots] = roots
    offsets = np.zeros((size, 3))  # from each atom's parent in a spanning tree
    forward, backward = parents[bonds.second] == bonds.first, parents[bonds.first] == bonds.second
    offsets[bonds.second[forward]] = bonds.vectors[forward]
    offsets[bonds.first[backward]] = -bonds.vectors[backward]
    offsets[roots] = 0
    while (parents != parents[parents]).any():  # each pass doubles the step towards the root
        offsets, parents = offsets + offsets[parents], parents[parents]
    return atoms.positions[parents] + offsets


def is_extended(atoms: Atoms, tolerance: float = BONDED) -> bool:
    """Whether bonds lead from some atom to its own periodic image."""
    bonds = find_bonds(atoms, tolerance)
    positions = joined_positions(atoms, bonds)
    return not np.allclose(
        positions[bonds.second] - positions[bonds.first], bonds.vectors, atol=0.1
    )


def isolated(atoms: Atoms) -> Atoms:
    """A molecule in one piece, out of its box."""
    positions = joined_positions(atoms, find_bonds(atoms, TOUCHING))
    return Atoms(atoms.numbers, positions, masses=atoms.get_masses())


def _graph(size: int, bonds: Pairs) -> object:
    return coo_array((np.ones(len(bonds.first)), bonds[:2]), shape=(size, size)).tocsr()
