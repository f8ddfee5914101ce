"""Whether a saddle search stayed with the step that it started on.

Descents would tell, but each costs as many DFT calls as the search. DFT's reaction mode is paid for
already, and shows which bonds react.
"""

import numpy as np
from ase import Atoms

from hessflow.arrays import Floats, Mask
from hessflow.structures.bonds import WHOLE_BOND, find_bonds, is_metal, slack
from hessflow.structures.neighbours import Pairs

# Å beyond two covalent radii, of a bond that is plainly half broken, and of one that may be
PLAINLY, POSSIBLY = (WHOLE_BOND, 0.75), (0.1, 0.95)
BEGUN = 0.1, 1.3  # likewise, of one that a rough guess may mean to break or form
REACTING = 0.35  # Å that it changes by, along a mode of length 1 Å; at most it is 1.41
SAME_SADDLE = 0.3  # Å, for any atom
NEXT_HOP = 1.0  # Å; the saddles of two hops are further apart

Bonds = set[tuple[int, ...]]


def has_other_bonds(start: Atoms, saddle: Atoms, adsorbate: list[int], mode: Floats) -> bool:
    """Whether other bonds react along a saddle's ``mode`` (adsorbate atom, 3) than at its start."""
    if np.linalg.norm(saddle.positions - start.positions, axis=1)[adsorbate].max() < SAME_SADDLE:
        return False
    motion = np.zeros_like(saddle.positions)
    motion[adsorbate] = mode / np.linalg.norm(mode)

    def reacting(span: tuple[float, float]) -> Bonds:
        pairs = _stretched(saddle, adsorbate, span)
        rates = ((motion[pairs.second] - motion[pairs.first]) * pairs.vectors).sum(axis=1)
        return _bonds(pairs.select(abs(rates) > REACTING * pairs.distances))

    stretched = _stretched(start, adsorbate, PLAINLY)
    meant = _bonds(stretched.select(~_are_hydrogen_bonds(start, stretched)))
    has_dropped = bool(meant) and meant.isdisjoint(reacting(POSSIBLY))
    return has_dropped or not reacting(PLAINLY) <= _bonds(_stretched(start, adsorbate, BEGUN))


def is_another_hop(start: Atoms, saddle: Atoms, adsorbate: list[int]) -> bool:
    """Whether a start with no stretched bond, which only its place identifies, has left that."""
    shift = (saddle.positions - start.positions)[adsorbate]
    moved = np.linalg.norm(np.average(shift, axis=0, weights=start.get_masses()[adsorbate]))
    return bool(moved > NEXT_HOP) and not _bonds(_stretched(start, adsorbate, PLAINLY))


def _stretched(atoms: Atoms, adsorbate: list[int], span: tuple[float, float]) -> Pairs:
    """Return the adsorbate's pairs, but for those with the slab's metal, in a ``span`` of slack."""
    pairs = find_bonds(atoms, span[1])
    inside, metal = np.isin(pairs.ends, adsorbate), is_metal(atoms)[pairs.ends]
    counts = inside.all(axis=1) | (inside.any(axis=1) & ~metal.any(axis=1))
    return pairs.select(counts & (slack(atoms, pairs) > span[0]))


def _are_hydrogen_bonds(atoms: Atoms, pairs: Pairs) -> Mask:
    whole = find_bonds(atoms, POSSIBLY[0]).ends
    bound = whole[~is_metal(atoms)[whole].any(axis=1)]
    return ((atoms.numbers[pairs.ends] == 1) & np.isin(pairs.ends, bound)).any(axis=1)


def _bonds(pairs: Pairs) -> Bonds:
    return set(map(tuple, pairs.ends.tolist()))
