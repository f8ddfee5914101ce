"""From a Hessian, whatever produced it, to its document."""

from typing import Any

import numpy as np

from hessflow.arrays import Floats
from hessflow.methods.hessian import harmonic_drops
from hessflow.methods.system import System
from hessflow.methods.verdicts import (
    geometry_flags,
    hessian_flags,
    largest_slab_force,
    strain_flags,
)
from hessflow.potentials.names import SURFACE_TASKS
from hessflow.schemas.flags import Flag
from hessflow.schemas.geometry import Geometry
from hessflow.schemas.method import Method
from hessflow.schemas.vibration import (
    CHECKS_VERSION,
    Hessian,
    Kind,
    Relaxation,
    VibrationDocument,
    modes_of,
)
from hessflow.structures.changes import has_left_site
from hessflow.structures.identity import structure_key
from hessflow.structures.species import species_of


def vibration_document(
    system: System,
    hessian: Hessian,
    method: Method,
    drops: list[float] | None = None,
    relaxation: Relaxation | None = None,
    forces: Floats | None = None,
    **fields: Any,
) -> VibrationDocument:
    """``fields`` are ``id``, ``settings``, ``source``, ``provenance`` and any optional ones.

    Without probed ``drops``, as for DFT, they are estimated from the curvature. ``forces``
    (atom, 3) are on all atoms at the undisplaced geometry, if they are known.
    """
    atoms, indices, kind = system.atoms, system.indices, system.kind
    if drops is None:
        drops = harmonic_drops(modes_of(hessian, atoms[indices], kind))
    flags = hessian_flags(kind, hessian, drops) + geometry_flags(kind, atoms, indices, relaxation)
    slab_force = largest_slab_force(atoms, indices, forces, fields.get("displacements"))
    flags += strain_flags(slab_force)
    initial = relaxation and relaxation.initial_geometry.to_atoms(constrained=False)
    if kind is Kind.GAS and method.task in SURFACE_TASKS:
        flags.append(Flag.GAS_WITH_SLAB_MODEL)
    return VibrationDocument(
        structure_key=structure_key(atoms, indices, kind is Kind.GAS, hessian.held),
        kind=kind,
        formula=atoms.get_chemical_formula(),
        adsorbate_formula=atoms.symbols[indices].get_chemical_formula(),
        species=species_of(atoms[indices]),
        surface_elements=sorted(set(np.delete(atoms.get_chemical_symbols(), indices).tolist())),
        adsorbate_indices=indices,
        adsorbate_evidence=system.adsorbate.evidence,
        geometry=Geometry.from_atoms(atoms),
        method=method,
        relaxation=relaxation,
        hessian=hessian,
        imaginary_mode_drops_ev=drops,
        slab_force=slab_force,
        left_site=initial is not None and has_left_site(initial, atoms, indices),
        flags=flags,
        checks_version=CHECKS_VERSION,
        **fields,
    )
