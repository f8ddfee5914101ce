"""Whether a structure's tags follow OC20: 0 for the bulk, 1 the surface and 2 the adsorbate."""

import numpy as np
from ase import Atoms

from hessflow.structures.bonds import TOUCHING, is_extended
from hessflow.structures.constraints import is_fixed
from hessflow.structures.elements import is_metal
from hessflow.structures.surface import find_surface


def follows_oc20(atoms: Atoms) -> bool:
    """ASE's builders use the same numbers for layers, and tag whatever is added later 0."""
    tags, metal = atoms.get_tags(), is_metal(atoms)
    bulk, top, adsorbate = tags == 0, tags == 1, tags == 2
    if not ((bulk | top | adsorbate).all() and top.any() and adsorbate.any()):
        return False
    if (surface := find_surface(atoms)) is None or not is_extended(atoms[~adsorbate], TOUCHING):
        return False
    in_bulk, in_top = (np.isin(atoms.numbers, atoms.numbers[part]) for part in (bulk, top))
    if metal.any() and not (metal | in_bulk)[top].any():
        return False  # the tags number the pieces of an adsorbate
    heights = surface.heights - surface.heights[top].mean()
    heights *= np.sign(heights[adsorbate].mean())
    perched = heights > heights[top].max() + 0.3
    foreign = ~metal & ~in_top & ~is_fixed(atoms) & (heights > heights[top].min())
    if (bulk & (perched | foreign)).any():
        return False  # a coadsorbate was added afterwards
    if not metal[adsorbate].any():
        return not is_extended(atoms[adsorbate])
    return adsorbate.sum() < top.sum() and not is_extended(atoms[adsorbate], TOUCHING)
