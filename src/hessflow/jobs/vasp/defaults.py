"""The paper's VASP settings, which are OC20's, and the cell that VASP is given."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.vasp.setups import setups_defaults
from atomate2.vasp.sets.base import VaspInputGenerator
from pymatgen.io.vasp import Kpoints

from hessflow.defaults import POTCAR_FUNCTIONAL
from hessflow.physics.molecules import spin_multiplicity
from hessflow.structures.bonds import TOUCHING, is_extended, is_metal
from hessflow.structures.surface import find_surface

OC20_INCAR = {"GGA": "RP", "ENCUT": 350, "ISPIN": 1, "LREAL": "Auto", "ISMEAR": 1, "SIGMA": 0.2}
# What any run starts from. Without an LMAXMIX, pymatgen would add the Materials Project's.
BASIC_INCAR = {"NELM": 200, "LMAXMIX": 2, "LWAVE": False, "LCHARG": False}
NO_SYMMETRY = {"ISYM": 0, "SYMPREC": 1e-10, "ISIF": 0}
EDIFF = 1e-6  # eV
K_POINT_LENGTH = 40  # Å
LEAST_VACUUM, ADDED_VACUUM = 8.0, 15.0  # Å, along a direction that is not periodic


def _oc20_config() -> dict[str, Any]:
    potentials = {name: name + suffix for name, suffix in setups_defaults["minimal"].items()}
    return {"INCAR": dict(OC20_INCAR), "POTCAR": potentials, "POTCAR_FUNCTIONAL": POTCAR_FUNCTIONAL}


@dataclass
class OC20SetGenerator(VaspInputGenerator):
    """atomate2's input generator with OC20's settings in place of the Materials Project's.

    Change them with ``user_incar_settings``, ``user_kpoints_settings``, ``user_potcar_settings``
    and ``user_potcar_functional``.
    """

    config_dict: dict[str, Any] = field(default_factory=_oc20_config)
    force_gamma: bool = False
    auto_ismear: bool = False
    auto_metal_kpoints: bool = False
    validate_magmom: bool = False

    def __post_init__(self) -> None:
        with warnings.catch_warnings():  # about matching the Materials Project's energies
            warnings.filterwarnings("ignore", "Overriding")
            super().__post_init__()


def in_periodic_box(atoms: Atoms) -> Atoms:
    """The same system in a right-handed cell that repeats in all directions."""
    boxed = Atoms(atoms.numbers, atoms.positions, cell=atoms.cell.complete(), pbc=True)
    for axis in np.flatnonzero(~atoms.pbc):
        width = 1 / np.linalg.norm(boxed.cell.reciprocal()[axis])
        extent = np.ptp(boxed.get_scaled_positions(wrap=False)[:, axis]) * width
        if width - extent < LEAST_VACUUM:
            boxed.cell[axis] *= (extent + ADDED_VACUUM) / width
    boxed.cell[2] *= boxed.cell.handedness
    return boxed


def k_points(boxed: Atoms) -> Kpoints:
    """OC20's mesh in the surface plane, and one point across any vacuum."""
    mesh = np.round(K_POINT_LENGTH / abs(boxed.cell.array).max(axis=1)).clip(1).astype(int)
    if not is_extended(boxed, TOUCHING):
        mesh[:] = 1
    elif surface := find_surface(boxed):
        mesh[abs(boxed.cell @ surface.normal).argmax()] = 1
    return Kpoints.monkhorst_automatic(tuple(mesh.tolist()))


def electronic_settings(atoms: Atoms) -> dict[str, Any]:
    """The tags for spin and smearing that this structure needs in place of OC20's.

    OC20's would smear a molecule's levels, pair O2's spins and ignore a metal's moments. An
    adsorbate's moments do not count: ASE's molecules bring those of the free radical.
    """
    if is_metal(atoms).any() or is_extended(atoms, TOUCHING):
        return {"ISPIN": 2} if atoms.get_initial_magnetic_moments()[is_metal(atoms)].any() else {}
    tags: dict[str, Any] = {"ISMEAR": 0, "SIGMA": 0.05}
    if unpaired := spin_multiplicity(atoms) - 1:
        tags |= {"ISPIN": 2, "NUPDOWN": unpaired}
    return tags
