"""Refuse structures that would give a meaningless number."""

import numpy as np
from ase import Atoms
from ase.data import covalent_radii

from hessflow.errors import StructureError
from hessflow.structures.bonds import SMALLEST_SUBSTRATE, TOUCHING, is_extended, is_metal
from hessflow.structures.neighbours import Lattice

MAX_ATOMS = 5000
THINNEST_CELL = 1.0  # Å
CLOSEST_APPROACH = 0.45  # Å, or half the sum of the covalent radii if that is more


def check_size(atoms: int) -> None:
    """Refuse a structure with more ``atoms`` than `MAX_ATOMS`."""
    if atoms > MAX_ATOMS:
        raise StructureError(f"the structure has {atoms} atoms; the limit is {MAX_ATOMS}")


def check_structure(atoms: Atoms) -> None:
    """Refuse a structure that is empty, too large, not finite, overlapping or lacks its cell.

    Raises
    ------
    StructureError
        With the atom or the cell that is at fault.
    """
    if not len(atoms):
        raise StructureError("the structure has no atoms")
    check_size(len(atoms))
    for problem, wrong in (
        ("a NaN or infinite position", ~np.isfinite(atoms.positions).all(axis=1)),
        ("no element (X)", atoms.numbers == 0),
        ("a mass that is not positive", ~(atoms.get_masses() > 0)),
    ):
        if wrong.any():
            raise StructureError(f"atom {wrong.argmax()} has {problem}")
    _check_cell(atoms)
    _check_overlap(atoms)


def _check_cell(atoms: Atoms) -> None:
    if not np.isfinite(atoms.cell.array).all():
        raise StructureError("the cell has a NaN or infinite vector")
    if not _spans(atoms):
        raise StructureError("the structure is periodic, but its cell is missing or flat")
    metals = int(is_metal(atoms).sum())
    if atoms.pbc.sum() >= 2 or metals < SMALLEST_SUBSTRATE:
        return
    if atoms.cell.rank < 2:
        raise StructureError(
            f"{metals} metal atoms look like a slab, but there is no cell; save it in a format "
            "that keeps the cell (POSCAR, traj, extxyz), or put a cluster in a box"
        )
    tiled = atoms.copy()
    tiled.pbc = ~atoms.pbc & atoms.cell.array.any(axis=1)
    if _spans(tiled) and is_extended(tiled, TOUCHING):
        raise StructureError(
            "the slab fills its cell but is not periodic; set pbc to true in the surface plane"
        )


def _spans(atoms: Atoms) -> bool:
    """Whether the periodic vectors enclose a cell of some thickness."""
    if np.linalg.matrix_rank(atoms.cell.array * atoms.pbc[:, None]) < atoms.pbc.sum():
        return False
    return bool((Lattice(atoms).widths[atoms.pbc] >= THINNEST_CELL).all())


def _check_overlap(atoms: Atoms) -> None:
    radii = covalent_radii[atoms.numbers]
    pairs = Lattice(atoms).pairs_among(atoms.positions, max(radii.max(), CLOSEST_APPROACH))
    limit = np.maximum((radii[pairs.first] + radii[pairs.second]) / 2, CLOSEST_APPROACH)
    overlaps = pairs.select(pairs.distances < limit)
    if len(overlaps.first):
        worst = overlaps.distances.argmin()
        names = [f"{end[worst]} ({atoms.symbols[int(end[worst])]})" for end in overlaps[:2]]
        raise StructureError(
            f"atoms {names[0]} and {names[1]} overlap: they are "
            f"{overlaps.distances[worst]:.2f} Å apart"
        )
