"""A structure and its motions, as viewer.js draws them."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from hessflow.analysis.paths import ReactionPath
from hessflow.arrays import Floats
from hessflow.dashboard.wording import number
from hessflow.schemas.document import Document
from hessflow.schemas.saddle import SaddleDocument
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.structures.bonds import isolated
from hessflow.structures.neighbours import Lattice
from hessflow.structures.surface import find_surface


def scene(document: Document, path: ReactionPath | None = None) -> dict[str, Any]:
    """Return the structure as a viewer should show it: whole, centred and facing +z.

    That is the ``symbols`` and ``positions`` of all atoms, and the ``modes`` of the ``moving``.
    A saddle's ``path`` has the ``shifts`` of its ``atoms`` in each frame, and names the
    frames that were ``calculated``.
    """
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
    else:  # the pore goes around the molecule
        lattice = Lattice(atoms)
        positions -= ((positions - centre) @ lattice.inverse).round() @ lattice.vectors
    positions[focus] = molecule
    matrix = turn.as_matrix().T
    shown: dict[str, Any] = {
        "symbols": atoms.get_chemical_symbols(),
        "positions": ((positions - centre) @ matrix).round(3),
        "moving": moving,
        "modes": (modes @ matrix).round(3),
    }
    if path and isinstance(document, SaddleDocument):
        travelling = document.search.moving_indices
        shifts = (path.positions - atoms.positions[travelling]) @ matrix
        names = {n: f"{name}, {number(ev, '.2f')} eV" for n, (name, ev) in path.calculated.items()}
        calculated = list(map(names.get, range(len(shifts))))
        shown["path"] = {"atoms": travelling, "shifts": shifts.round(3), "calculated": calculated}
    return shown
