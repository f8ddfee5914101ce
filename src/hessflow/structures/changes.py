"""Whether an adsorbate is still the same molecule, and still on the surface."""

from collections.abc import Sequence

import numpy as np
from ase import Atoms

from hessflow.structures.bonds import BONDED, TOUCHING, find_bonds, fragments

# Å; a bond must cross this margin to count as broken or formed, so a borderline one does neither.
MARGIN = 0.2


def lost_bonds(before: Atoms, after: Atoms) -> set[tuple[int, int]]:
    """Bonds that are in ``before`` and not in ``after``. Swap the two for new bonds."""

    def bonded(atoms: Atoms, tolerance: float) -> set[tuple[int, int]]:
        bonds = find_bonds(atoms, tolerance)
        return set(zip(bonds.first.tolist(), bonds.second.tolist(), strict=True))

    return bonded(before, BONDED) - bonded(after, BONDED + MARGIN)


def has_left_surface(atoms: Atoms, adsorbate: Sequence[int], any_piece: bool) -> bool:
    """Whether the whole adsorbate, or ``any_piece`` of it, has no path of contacts to the slab."""
    piece = fragments(len(atoms), find_bonds(atoms, TOUCHING))
    slab = np.delete(piece, adsorbate)
    adrift = ~np.isin(piece[list(adsorbate)], slab)
    return bool(len(slab)) and bool(adrift.any() if any_piece else adrift.all())
