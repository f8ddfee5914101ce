"""A result's structure as a viewer should show it: whole, centred and facing +z."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from hessflow.arrays import Floats
from hessflow.schemas.document import Document
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.structures.bonds import isolated
from hessflow.structures.neighbours import Lattice
from hessflow.structures.surface import find_surface


def scene(document: Document) -> dict[str, Any]:
    """``symbols`` and ``positions`` of all atoms, and the ``modes`` of the ``moving`` ones."""
    atoms = document.geometry.to_atoms(constrained=False)
    moving, is_gas = list[int](), False
    modes: Floats = np.zeros((0, 0, 3))
    if isinstance(document, VibrationDocument):
        moving, modes = document.adsorbate_indices, document.modes().swings
        is_gas = document.kind is Kind.GAS
    focus = moving or [0]
    molecule = isolated(atoms[focus]).positions
    positions, centre, turn = atoms.positions.copy(), molecule.mean(axis=0), Rotation.identity()
    if is_gas:
        # Its longest axis across and its flat side on, so that no atom hides another.
        axes = np.linalg.svd(molecule - centre)[2]
        turn = Rotation.align_vectors([[1, 0, 0], [0, 0, 1]], axes[:2])[0]
    elif surface := find_surface(atoms):
        heights, lattice = surface.heights, Lattice(atoms)
        rise = heights[focus].mean() - (heights.min() + heights.max()) / 2
        # Wrapped around the slab's middle, under the adsorbate, nothing is cut by a cell face.
        fractions = (positions - centre + rise * surface.normal) @ lattice.inverse
        positions -= (fractions.round() * lattice.periodic) @ lattice.vectors
        upwards = surface.normal if rise >= 0 or not moving else -surface.normal
        turn = Rotation.align_vectors([0, 0, 1], upwards)[0]
    positions[focus] = molecule
    matrix = turn.as_matrix().T
    return {
        "symbols": atoms.get_chemical_symbols(),
        "positions": ((positions - centre) @ matrix).round(3),
        "moving": moving,
        "modes": (modes @ matrix).round(3),
    }
