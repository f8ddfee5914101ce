"""Whether an adsorbate is still the same molecule, and still on the surface."""

from collections.abc import Sequence

import numpy as np
from ase import Atoms

from hessflow.structures.bonds import BONDED, TOUCHING, find_bonds, fragments
from hessflow.structures.elements import is_metal

# Å; a bond must cross this margin to count as broken or formed, so a borderline one does neither.
MARGIN = 0.2


def lost_bonds(before: Atoms, after: Atoms, adsorbate: Sequence[int]) -> set[tuple[int, int]]:
    """The adsorbate's bonds that are in ``before`` and not in ``after``; swap them for new ones.

    Bonds to the slab's non-metal atoms count, as they make another molecule; those to metal do not.
    """
    inside, nonmetal = np.isin(np.arange(len(before)), adsorbate), ~is_metal(before)

    def bonded(atoms: Atoms, tolerance: float) -> set[tuple[int, int]]:
        ends = np.stack(find_bonds(atoms, tolerance)[:2], axis=1)
        counts = inside[ends].all(axis=1) | (inside[ends].any(axis=1) & nonmetal[ends].all(axis=1))
        return set(map(tuple, ends[counts].tolist()))

    return bonded(before, BONDED) - bonded(after, BONDED + MARGIN)


def has_left_surface(atoms: Atoms, adsorbate: Sequence[int], any_piece: bool) -> bool:
    """Whether the whole adsorbate, or ``any_piece`` of it, has no path of contacts to the slab."""
    piece = fragments(len(atoms), find_bonds(atoms, TOUCHING))
    slab = np.delete(piece, adsorbate)
    adrift = ~np.isin(piece[list(adsorbate)], slab)
    return bool(len(slab)) and bool(adrift.any() if any_piece else adrift.all())
