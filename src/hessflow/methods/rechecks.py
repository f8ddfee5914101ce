"""Today's checks on a result that was stored under earlier ones, as far as its document allows."""

from typing import Any

import numpy as np

from hessflow.methods.verdicts import (
    geometry_flags,
    largest_slab_force,
    model_flags,
    path_flags,
    set_up_flags,
    strain_flags,
)
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.document import CHECKS_VERSION
from hessflow.schemas.flags import Flag
from hessflow.schemas.saddle import EndPoints, SaddleDocument
from hessflow.schemas.vibration import VibrationDocument
from hessflow.structures.changes import has_left_site
from hessflow.structures.indices import is_fixed
from hessflow.structures.slab import Slab
from hessflow.structures.species import species_of


def rechecked_fields(document: VibrationDocument) -> dict[str, Any]:
    """Return the values that its flags and names should have, by dotted path. No flag is lost."""
    atoms, indices = document.geometry.to_atoms(), document.adsorbate_indices
    fields: dict[str, Any] = {"species": species_of(atoms[indices])}
    flags = document.flags + geometry_flags(
        document.kind, atoms, indices, document.relaxation, document.adsorbate_evidence
    )
    if document.slab_force is None and not document.settings.freezes_slab:
        fields["slab_force"] = largest_slab_force(atoms, indices, None, document.displacements)
        flags += strain_flags(fields["slab_force"])
    flags += set_up_flags(document.method)
    flags += model_flags(document.method, document.kind, atoms, indices)
    if document.relaxation:
        initial = document.relaxation.initial_geometry.to_atoms(constrained=False)
        fields["left_site"] = has_left_site(initial, atoms, indices)
    if _may_have_guessed_step(document):
        flags.append(Flag.GUESSED_STEP)
    if isinstance(document, SaddleDocument):
        if document.search.is_entrance:  # where the gas need not touch the surface yet
            flags = [flag for flag in flags if flag is not Flag.DESORBED]
        flags += (on_path := _search_flags(document))
        if document.verified and Flag.DESORBED in on_path:
            fields["search.verdict.end_points"] = EndPoints.DESORBED.value
    if isinstance(document, CPESDocument):
        slab = np.delete(np.arange(len(atoms)), indices)
        area = Slab.of(atoms[slab], is_fixed(atoms)[slab]).site_area
        if area and area < 0.9 * document.sampling.area_a2:  # a dimple hid the primitive cell
            fields["sampling.area_a2"] = area
            flags.append(Flag.DISTORTED_SLAB)
    names = [flag.value for flag in dict.fromkeys(flags)]
    return fields | {"flags": names, "checks_version": CHECKS_VERSION}


def _may_have_guessed_step(document: VibrationDocument) -> bool:
    """Before any checks, a cache of ``ase.vibrations`` with no script got ASE's default step."""
    is_cache = document.displacements is not None and document.displacements.energies_ev is None
    return document.checks_version == 0 and is_cache and document.settings.step == 0.01


def _search_flags(document: SaddleDocument) -> list[Flag]:
    """Check a search's path. The band's ends, or Sella's first step, stand for its input."""
    search = document.search
    steps = document.structures(search.trajectory.ends)
    given = document.structures(search.band.ends) if search.band else []
    minima = document.structures(search.minima) if search.minima else []
    reached = [steps[-1], *minima, *given]
    return path_flags(given or steps[:1], reached, document.adsorbate_indices)
