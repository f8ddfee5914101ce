"""Whether an adsorbate is still the same molecule, and still on the surface."""

import re
from collections.abc import Sequence

import numpy as np
from ase import Atoms

from hessflow.structures.bonds import BONDED, TOUCHING, find_bonds, fragments
from hessflow.structures.elements import is_metal

# Å; a bond must cross this margin to count as broken or formed, so a borderline one does neither.
MARGIN = 0.2

SITE_LABELS = {"site", "sites", "position", "place"}
SITES = {"top", "atop", "ontop", "bridge", "shortbridge", "longbridge", "hollow", "fcc", "hcp"}
NO_SITE_LABELS = {"start", "initial", "surface", "slab", "facet", "lattice", "crystal", "phase"}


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


def detached_pieces(atoms: Atoms, adsorbate: Sequence[int]) -> list[list[int]]:
    """The molecules of the adsorbate, as atom indices, that no path of contacts ties to the slab."""
    contact = fragments(len(atoms), find_bonds(atoms, TOUCHING))
    slab, indices = np.delete(contact, adsorbate), np.array(adsorbate)
    adrift = indices[~np.isin(contact[indices], slab)]
    if not len(slab) or not len(adrift):
        return []
    molecule = fragments(len(adrift), find_bonds(atoms[adrift]))
    return [adrift[molecule == number].tolist() for number in range(molecule.max() + 1)]


def has_left_surface(atoms: Atoms, adsorbate: Sequence[int], any_piece: bool) -> bool:
    """Whether the whole adsorbate, or ``any_piece`` of it, has no path of contacts to the slab."""
    adrift = sum(map(len, detached_pieces(atoms, adsorbate)))
    return adrift > 0 if any_piece else adrift == len(adsorbate)


def names_a_site(label: str) -> bool:
    """Whether a label tells where an adsorbate sits, as ``site=2`` and ``name=O_top`` do."""
    name, _, value = (set(re.findall("[a-z]+", part)) for part in label.lower().partition("="))
    return not name & NO_SITE_LABELS and bool(name & SITE_LABELS or value & SITES)
