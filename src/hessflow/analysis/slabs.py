"""The slab that a stored result stands on, and which of its atoms were free to relax."""

import numpy as np
from ase import Atoms

from hessflow.arrays import Mask
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.geometry import Geometry
from hessflow.schemas.saddle import SaddleDocument, SearchSettings
from hessflow.schemas.vibration import RelaxSettings, VibrationDocument
from hessflow.structures.constraints import is_fixed
from hessflow.structures.slab import Slab


def bare_slab(document: VibrationDocument) -> Atoms:
    """As it was before any relaxation, which may have dimpled or reconstructed it."""
    start = document.relaxation.initial_geometry if document.relaxation else document.geometry
    return _without_adsorbate(start, document)


def _without_adsorbate(geometry: Geometry, document: VibrationDocument) -> Atoms:
    atoms = geometry.to_atoms(constrained=False)
    del atoms[document.adsorbate_indices]
    return atoms


def optimisation_of(document: VibrationDocument) -> SearchSettings | RelaxSettings | None:
    """None if the Hessian was taken where the atoms were given."""
    if isinstance(document, SaddleDocument):
        return document.search.settings
    return document.settings.relax


def slab_under(document: VibrationDocument) -> Slab:
    """As it is where the energy was taken."""
    return Slab.of(_without_adsorbate(document.geometry, document), _fixed_under(document))


def slab_given(document: VibrationDocument) -> Slab:
    """As it was before any relaxation: the surface that the result is meant to be on."""
    return Slab.of(bare_slab(document), _fixed_under(document))


def _fixed_under(document: VibrationDocument) -> Mask | None:
    fixed = np.delete(is_fixed(document.geometry.to_atoms()), document.adsorbate_indices)
    moved = optimisation_of(document)
    if isinstance(document, CPESDocument) or (moved and moved.freeze_slab):
        return np.ones_like(fixed)
    # A frequency run often fixes the whole slab, or nothing, however it was relaxed.
    return fixed if moved or fixed.any() != fixed.all() else None
