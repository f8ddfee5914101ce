"""Which way a slab faces."""

from typing import NamedTuple

import numpy as np
from ase import Atoms

from hessflow.arrays import Floats
from hessflow.structures.neighbours import Lattice

THINNEST_VACUUM = 4.0  # Å


class Surface(NamedTuple):
    """The unit ``normal`` (of either sign), each atom's unwrapped height, and the cell's area."""

    normal: Floats
    heights: Floats
    area: float


def find_surface(atoms: Atoms) -> Surface | None:
    """The surface across the widest vacuum, or None for a bulk solid."""
    lattice = Lattice(atoms)
    fractions = atoms.positions @ lattice.inverse
    ordered = np.sort(fractions % 1, axis=0)
    gaps = np.diff(ordered, axis=0, append=ordered[:1] + 1)
    vacuum = np.where(lattice.periodic, gaps.max(axis=0) * lattice.widths, np.inf)
    axis = vacuum.argmax()
    if vacuum[axis] < THINNEST_VACUUM:
        return None
    along = fractions[:, axis]
    if lattice.periodic[axis]:
        widest = gaps[:, axis].argmax()
        along = (along - ordered[widest, axis] - gaps[widest, axis] / 2) % 1
    width = lattice.widths[axis]
    area = abs(np.linalg.det(lattice.vectors)) / width
    return Surface(lattice.inverse[:, axis] * width, along * width, float(area))
