"""The flags that a Hessian and its geometry deserve."""

from collections.abc import Sequence

import numpy as np
from ase import Atoms

from hessflow.arrays import Floats
from hessflow.methods.hessian import count_real
from hessflow.schemas.flags import Flag
from hessflow.schemas.vibration import Displacements, Hessian, Kind, Relaxation
from hessflow.structures.adsorbate import OC20_TAGS, cuts_molecule, includes_slab, with_oc20_tags
from hessflow.structures.changes import (
    displaced_atoms,
    has_free_radical,
    has_left_surface,
    has_reconstructed,
    lost_bonds,
)
from hessflow.structures.indices import is_fixed

LARGE_FORCE = 0.1  # eV/Å, twice the usual DFT criterion
LARGE_ASYMMETRY = 1.0  # eV/Å²; conservative float32 models stay below 0.1


def hessian_flags(kind: Kind, hessian: Hessian, drops: Sequence[float]) -> list[Flag]:
    unstable, is_saddle = count_real(drops), kind is Kind.TRANSITION_STATE
    return _raised(
        (Flag.IMAGINARY_MODE, not is_saddle and unstable > 0),
        (Flag.NO_REACTION_MODE, is_saddle and unstable == 0),
        (Flag.EXTRA_IMAGINARY_MODE, is_saddle and unstable > 1),
        (Flag.LARGE_FORCE, (hessian.max_force or 0) > LARGE_FORCE),
        (Flag.ASYMMETRIC_HESSIAN, hessian.asymmetry > LARGE_ASYMMETRY),
        (Flag.PARTIAL_HESSIAN, bool(hessian.held)),
    )


def geometry_flags(
    kind: Kind, atoms: Atoms, adsorbate: list[int], relaxation: Relaxation | None
) -> list[Flag]:
    # One reactant of a transition state may come from the gas, if it is a stable molecule.
    desorbed = has_left_surface(atoms, adsorbate, any_piece=kind is Kind.MINIMUM) or (
        kind is Kind.TRANSITION_STATE and has_free_radical(atoms, adsorbate)
    )
    flags = _raised(
        (Flag.DESORBED, desorbed),
        (Flag.SLAB_VIBRATES, kind is not Kind.GAS and includes_slab(atoms, adsorbate)),
        (Flag.CUT_MOLECULE, cuts_molecule(atoms, adsorbate)),
    )
    if relaxation is None:
        return flags
    initial = relaxation.initial_geometry.to_atoms()
    return flags + _raised(
        (Flag.UNCONVERGED, not relaxation.converged),
        (Flag.DISSOCIATED, bool(lost_bonds(initial, atoms, adsorbate))),
        (Flag.BOND_FORMED, bool(lost_bonds(atoms, initial, adsorbate))),
        (Flag.RECONSTRUCTED, has_reconstructed(initial, atoms, adsorbate)),
    )


def path_flags(given: list[Atoms], reached: list[Atoms], adsorbate: list[int]) -> list[Flag]:
    """For a saddle search that began at the ``given`` guess or ends, and ``reached`` these states.

    A slab atom may move far if the ends ask for it, or if it reacts, like the O of an oxide.
    """
    first, reacting = given[0], set[int]()
    for state in reached:
        reacting.update(*lost_bonds(first, state, adsorbate), *lost_bonds(state, first, adsorbate))
    ignored = sorted({*adsorbate, *reacting, *displaced_atoms(first, given[-1], adsorbate)})
    return _raised(
        (Flag.DESORBED, any(has_free_radical(state, adsorbate) for state in reached)),
        (Flag.CUT_MOLECULE, any(cuts_molecule(state, adsorbate) for state in reached)),
        (Flag.RECONSTRUCTED, any(has_reconstructed(first, state, ignored) for state in reached)),
    )


def strain_flags(slab_force: float | None) -> list[Flag]:
    return _raised((Flag.STRAINED_SLAB, (slab_force or 0) > LARGE_FORCE))


def free_slab_atoms(atoms: Atoms, adsorbate: list[int]) -> list[int]:
    """The slab atoms that must be at rest.

    A file that holds none has often lost its constraints, so there only the top layer counts.
    """
    if len(adsorbate) == len(atoms):
        return []
    fixed = is_fixed(atoms)
    free = ~fixed if fixed.any() else with_oc20_tags(atoms, adsorbate).arrays[OC20_TAGS] == 1
    return np.setdiff1d(np.flatnonzero(free), adsorbate).tolist()


def largest_slab_force(
    atoms: Atoms, adsorbate: list[int], forces: Floats | None, displaced: Displacements | None
) -> float | None:
    """From the ``forces`` on all atoms, or else the mean over displacements that cancel."""
    if forces is None and displaced and np.allclose(displaced.shifts.mean(axis=0), 0, atol=1e-4):
        forces = displaced.forces.mean(axis=0)
    if forces is None or not (free := free_slab_atoms(atoms, adsorbate)):
        return None
    forces = forces.copy()
    for constraint in atoms.constraints:
        constraint.adjust_forces(atoms, forces)
    return float(np.linalg.norm(forces[free], axis=1).max())


def _raised(*checks: tuple[Flag, bool]) -> list[Flag]:
    return [flag for flag, raised in checks if raised]
