"""The clean, symmetric slab that a map is made on."""

from typing import NamedTuple

import numpy as np
from ase import Atoms

from hessflow.methods.clean_slab import relax_clean_slab
from hessflow.methods.cpes import layout
from hessflow.methods.cpes.molecule import Molecule
from hessflow.methods.progress import Progress
from hessflow.methods.system import System
from hessflow.potentials import Potential
from hessflow.schemas.flags import Flag
from hessflow.schemas.vibration import RelaxSettings
from hessflow.structures.changes import has_reconstructed
from hessflow.structures.constraints import is_fixed
from hessflow.structures.plane_group import PlaneGroup, symmetrised
from hessflow.structures.slab import Slab

SLAB_RELAXATION = RelaxSettings(fmax=0.01, max_steps=500, freeze_slab=False)


class CleanSlab(NamedTuple):
    """``atoms`` has the adsorbate on it. ``area`` is the primitive cell's, but for any dimple."""

    atoms: Atoms
    group: PlaneGroup
    area: float
    flags: list[Flag]
    force_calls: int


def clean_slab(
    system: System, given: Atoms | None, potential: Potential, progress: Progress
) -> CleanSlab:
    """The ``given`` one, or else the system's own, relaxed without its adsorbate."""
    atoms, indices = system.atoms.copy(), system.indices
    of_slab, converged, force_calls = np.delete(np.arange(len(atoms)), indices), True, 0
    if given:
        atoms = layout.with_slab(atoms, indices, given)
    elif not is_fixed(atoms)[of_slab].all():
        atoms.positions[of_slab], converged, force_calls = _relaxed(
            atoms[of_slab], potential, progress
        )
    is_reconstructed = not given and has_reconstructed(system.atoms, atoms, indices)
    atoms = layout.upright(atoms, indices)
    cell = layout.surface_cell(atoms)
    site_area = Slab.of(atoms[of_slab], is_fixed(atoms)[of_slab]).site_area
    atoms.positions[of_slab], group = symmetrised(atoms[of_slab], cell)
    # Without its dimple, the molecule may have to stand higher or lower.
    before, molecule = (
        Molecule(layout.upright(system.atoms, indices), indices),
        Molecule(atoms, indices),
    )
    here, closeness = molecule.positions[None], before.closeness(before.positions[None])
    atoms.positions[indices] = molecule.landed(here, molecule.points(here), closeness)[0]
    flags = [] if converged else [Flag.UNCONVERGED]
    flags += [Flag.RECONSTRUCTED] * is_reconstructed
    area = min(site_area or np.inf, group.area)
    if area < 0.9 * group.area:
        flags.append(Flag.DISTORTED_SLAB)
    return CleanSlab(atoms, group, area, flags, force_calls)


def _relaxed(
    slab: Atoms, potential: Potential, progress: Progress
) -> tuple[list[list[float]], bool, int]:
    if "slab" not in progress.load():
        atoms, converged, force_calls = relax_clean_slab(slab, potential, SLAB_RELAXATION)
        progress.add({"slab": [atoms.positions.tolist(), converged, force_calls]})
    # Read back, so that jobs which raced to relax it all go on with the same one.
    return progress.load()["slab"]
