"""The slab that a stored result stands on, and which of its atoms were free to relax."""

import numpy as np
from ase import Atoms

from hessflow.analysis.remembering import once_per_document
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.geometry import Geometry
from hessflow.schemas.saddle import SaddleDocument, SearchSettings
from hessflow.schemas.vibration import RelaxSettings, VibrationDocument
from hessflow.structures.indices import is_fixed
from hessflow.structures.slab import Slab


def bare_slab(document: VibrationDocument) -> Atoms:
    """Return the slab's atoms before any relaxation, which may have dented or rebuilt it."""
    if clean := _clean_surface(document):
        return clean.to_atoms(constrained=False)
    atoms = _start_of(document).to_atoms(constrained=False)
    del atoms[document.adsorbate_indices]
    return atoms


def _clean_surface(document: VibrationDocument) -> Geometry | None:
    """Return the slab that the user gave, unless the result's own was held rigid, or vibrates."""
    own = len(document.geometry.numbers) - len(document.adsorbate_indices)
    if document.slab is None or len(document.slab.numbers) != own:
        return None
    return None if optimisation_of(document) and slab_under(document).is_rigid else document.slab


def _start_of(document: VibrationDocument) -> Geometry:
    return document.relaxation.initial_geometry if document.relaxation else document.geometry


def optimisation_of(document: VibrationDocument) -> SearchSettings | RelaxSettings | None:
    """Return the settings of its relaxation or search; None if its atoms stayed as given."""
    if isinstance(document, SaddleDocument):
        return document.search.settings
    return document.settings.relax


@once_per_document
def slab_under(document: VibrationDocument) -> Slab:
    """Return the slab as it is where the energy was taken."""
    return _slab_in(document.geometry, document)


@once_per_document
def slab_given(document: VibrationDocument) -> Slab:
    """Return the slab before any relaxation: the surface that the result is meant to be on."""
    if clean := _clean_surface(document):
        atoms = clean.to_atoms()
        fixed = is_fixed(atoms)
        if not optimisation_of(document):
            return Slab.of(atoms, fixed if fixed.any() != fixed.all() else None)
        return Slab.of(atoms, fixed & (document.held_atoms != 0))
    return _slab_in(_start_of(document), document)


def _slab_in(geometry: Geometry, document: VibrationDocument) -> Slab:
    atoms, moved = geometry.to_atoms(), optimisation_of(document)
    fixed = np.delete(is_fixed(atoms), document.adsorbate_indices)
    atoms.set_constraint()
    del atoms[document.adsorbate_indices]
    if isinstance(document, CPESDocument) or (moved and moved.freeze_slab):
        return Slab.of(atoms, np.ones_like(fixed))
    # A frequency run often fixes the whole slab, or nothing, however it was relaxed.
    return Slab.of(atoms, fixed if moved or fixed.any() != fixed.all() else None)
