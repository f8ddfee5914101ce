"""The symmetry number and spin of a gas molecule."""

import itertools

import numpy as np
from ase import Atoms
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from hessflow.errors import StructureError
from hessflow.physics.modes import rotation_axes
from hessflow.structures.species import species_of

SYMMETRY_TOLERANCE = 0.08  # Å

# Ground states that the electron count does not give: by Hill formula, or where isomers differ,
# by the name of the bond graph.
HIGH_SPIN = {
    name: multiplicity
    for multiplicity, names in {
        3: "O2 S2 OS OSe Se2 B2 Al2 Si2 HN HP FN ClN FP CH2 C2O C2O2 C2S CN2 CH3N CH3CH "
        "C O S Si Ge Se Sn Ti Ni Pt",
        4: "N P As V Co Rh Ir",
        5: "Fe Ru",
        6: "Mn",
        7: "Cr Mo",
    }.items()
    for name in names.split()
}
WITH_SINGLET_ISOMERS = ("CH3N", "C2H4")  # CH2NH and CH2CH2


def ground_state_multiplicity(molecule: Atoms, charge: int = 0) -> int:
    """2S + 1: from a table of small molecules, else the lowest that the electrons allow."""
    lowest = 1 + int(molecule.numbers.sum() - charge) % 2
    if (name := molecule.get_chemical_formula()) in WITH_SINGLET_ISOMERS:
        name = species_of(molecule)
    return lowest if charge else HIGH_SPIN.get(name, lowest)


def spin_multiplicity(molecule: Atoms) -> int:
    """The one in ``molecule.info``, if it is possible, else the ground state's."""
    charge, given = molecule.info.get("charge", 0), molecule.info.get("spin", 0)
    if not given:  # fairchem writes 0 for "not set"
        return ground_state_multiplicity(molecule, charge)
    if given < 0 or (molecule.numbers.sum() - charge + given) % 2 == 0:
        raise StructureError(
            f"its electrons cannot have spin {given}; give the multiplicity, 2S + 1"
        )
    return given


def symmetry_number(molecule: Atoms) -> int:
    """How many rotations turn ``molecule`` into itself. Isotopes count as different atoms."""
    masses = molecule.get_masses()
    positions = molecule.positions - molecule.get_center_of_mass()
    alike = (molecule.numbers[:, None] == molecule.numbers) & (abs(masses[:, None] - masses) < 0.1)

    def nearest_alike(moved: np.ndarray) -> np.ndarray:
        return np.where(alike, cdist(moved, positions), np.inf).argmin(axis=1)

    def lands_on_itself(moved: np.ndarray, order: np.ndarray) -> bool:
        return bool(np.linalg.norm(moved - positions[order], axis=1).max() < SYMMETRY_TOLERANCE)

    axes = len(rotation_axes(positions))
    if axes < 3:
        return 2 if axes and lands_on_itself(-positions, nearest_alike(-positions)) else 1
    # A rotation is fixed by where it takes two atoms that are not in line with the centre.
    radii = np.linalg.norm(positions, axis=1)
    first = radii.argmax()
    anchors = [first, np.linalg.norm(np.cross(positions, positions[first]), axis=1).argmax()]
    stand_ins = alike & (abs(radii[:, None] - radii) < SYMMETRY_TOLERANCE)
    distances, permutations = cdist(positions, positions), set()
    for i, j in itertools.product(*(np.flatnonzero(stand_ins[anchor]) for anchor in anchors)):
        if abs(distances[i, j] - distances[*anchors]) > 2 * SYMMETRY_TOLERANCE:
            continue
        rough = Rotation.align_vectors(positions[[i, j]], positions[anchors])[0]
        order = nearest_alike(rough.apply(positions))
        if len(set(order)) == len(order):
            best = Rotation.align_vectors(positions[order], positions)[0]
            if lands_on_itself(best.apply(positions), order):
                permutations.add(tuple(order))
    return len(permutations)
