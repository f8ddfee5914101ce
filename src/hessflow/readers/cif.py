"""CIF files. ASE parses them, but its own expansion by symmetry takes minutes for a large slab."""

import io

import numpy as np
from ase import Atoms
from ase.formula import Formula
from ase.io.cif import CIFBlock, parse_cif

from hessflow.errors import StructureError
from hessflow.structures.checks import check_size

SAME_SITE = 1e-3  # in fractional coordinates, as in ASE


def read_cif(text: str) -> list[Atoms]:
    blocks = parse_cif(io.BytesIO(text.encode()))
    return [_structure(block) for block in blocks if block.has_structure()]


def _structure(block: CIFBlock) -> Atoms:
    shares = np.ravel(block.get("_atom_site_occupancy", 1))
    if any(float(share) < 0.99 for share in shares if share not in (".", "?")):
        raise StructureError("some sites are partly occupied; give one ordered structure")
    atoms = block.get_unsymmetrized_structure()
    check_size(len(atoms))
    if atoms.cell.rank == 3:
        atoms = _expanded(atoms, block)
    try:
        stated = Formula(str(block["_chemical_formula_sum"]).replace(" ", ""))
    except (KeyError, ValueError):
        return atoms
    multiple, remainder = divmod(atoms.symbols.formula, stated)
    if remainder or not multiple:
        raise StructureError(
            f"the file states {stated} but lists {atoms.symbols}; it may be cut short"
        )
    return atoms


def _expanded(sites: Atoms, block: CIFBlock) -> Atoms:
    """A site that is listed twice, or as its own image, counts once."""
    group = block.get_spacegroup(subtrans_included=True)
    fractions, origins = np.zeros((0, 3)), np.zeros(0, int)
    for number, site in enumerate(sites.get_scaled_positions()):
        near = np.flatnonzero(_is_whole(fractions[:, 0] - site[0]))
        same = near[_is_whole(fractions[near] - site).all(axis=1)]
        if sites.numbers[number] not in sites.numbers[origins[same]]:
            images, _ = group.equivalent_sites([site])
            fractions = np.vstack([fractions, images])
            origins = np.append(origins, [number] * len(images))
            check_size(len(origins))
    atoms = sites[origins]
    atoms.pbc = True
    atoms.set_scaled_positions(fractions)
    return atoms


def _is_whole(numbers: np.ndarray) -> np.ndarray:
    return abs(numbers - np.rint(numbers)) < SAME_SITE
