"""Fingerprints of a geometry, which pair results on it whatever their atom order or frame."""

import hashlib
from collections.abc import Sequence

import numpy as np
from ase import Atoms

from hessflow.structures.bonds import isolated
from hessflow.structures.neighbours import Lattice

# Grid spacings in Å. Coarse grids make it rare that a file's rounding moves an atom to the next
# grid point, and the offset keeps symmetric positions away from the boundaries.
ADSORBATE_GRID = 0.01
SLAB_GRID = 0.1
OFFSET = 0.3819660113

REACH = 6.0  # Å
WAVES = (2, 3, 5, 7, 11, 13)  # per Å
SAME_SURROUNDINGS = 2e-4  # what rounding positions to 10⁻⁴ Å can do


def structure_key(
    atoms: Atoms, adsorbate: Sequence[int], is_gas: bool, held: Sequence[int] = ()
) -> str:
    """Return a hash that is equal for results on the same geometry.

    It is the same for any atom order, wrapping, rotation with the cell, or choice of ``pbc``. It
    differs if other atoms are the ``adsorbate``, or if some of their coordinates are ``held``.
    """
    table = _molecule_table(atoms) if is_gas else _slab_table(atoms, adsorbate)
    table = np.append(table, np.sort(np.mod(held, 3)))
    return hashlib.sha256(table.astype("<i8").tobytes()).hexdigest()[:20]


def surroundings(atoms: Atoms, adsorbate: Sequence[int]) -> np.ndarray:
    """Describe the adsorbate's neighbourhood in a few numbers.

    They have the invariances of `structure_key`, but change smoothly with the geometry.
    """
    centres = list(adsorbate)
    pairs = Lattice(atoms).pairs_between(atoms.positions[centres], atoms.positions, REACH)
    distances, sizes = pairs.distances, np.log(atoms.numbers + 2)
    weights = sizes[centres][pairs.first] * sizes[pairs.second] * (1 - distances / REACH) ** 2
    return np.cos(np.outer(WAVES, distances)) @ weights / weights.sum()


def _molecule_table(atoms: Atoms) -> np.ndarray:
    distances = np.floor(isolated(atoms).get_all_distances() / ADSORBATE_GRID + OFFSET)
    first, second = np.meshgrid(atoms.numbers, atoms.numbers)
    return _sorted_rows(np.column_stack([first.ravel(), second.ravel(), distances.ravel()]))


def _slab_table(atoms: Atoms, adsorbate: Sequence[int]) -> np.ndarray:
    boxed = atoms.copy()
    boxed.pbc = atoms.cell.array.any(axis=1)
    lattice = Lattice(boxed)
    vibrates = np.isin(np.arange(len(atoms)), adsorbate)
    shape = np.floor(lattice.vectors @ lattice.vectors.T / SLAB_GRID + OFFSET)
    lengths = np.floor(np.linalg.norm(lattice.vectors, axis=1) + OFFSET).clip(1)
    points = lengths * np.where(vibrates, 1 / ADSORBATE_GRID, 1 / SLAB_GRID)[:, None]
    grid = np.floor(atoms.positions @ lattice.inverse * points + OFFSET)
    grid = np.where(lattice.periodic, grid % points, grid)
    rows = _sorted_rows(np.column_stack([atoms.numbers, vibrates, grid]))
    return np.concatenate([shape.ravel(), rows.ravel()])


def _sorted_rows(table: np.ndarray) -> np.ndarray:
    return table[np.lexsort(table.T)]
