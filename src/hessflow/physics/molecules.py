"""The symmetry number, spin and low electronic states of a gas molecule."""

import itertools

import numpy as np
from ase import Atoms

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
        "C O S Si Ge Se Sn Te Pb Ti Zr Hf Ni Pt",
        4: "N P As Sb Bi V Ta Co Rh Ir",
        5: "Fe Ru Os W",
        6: "Mn Nb Re",
        7: "Cr Mo",
    }.items()
    for name in names.split()
}
WITH_SINGLET_ISOMERS = ("CH3N", "C2H4")  # CH2NH and CH2CH2
Levels = tuple[tuple[int, float], ...]  # each a degeneracy, and an energy in cm⁻¹


def _doublet(splitting: float) -> Levels:
    """Return a ²Π or ²E state, which spin–orbit coupling splits by ``splitting`` cm⁻¹."""
    return (2, 0), (2, splitting)


# By Hill formula, where the ground state has orbital degeneracy or a close neighbour
LEVELS: dict[str, Levels] = {
    "NO": _doublet(121.1),
    "HO": _doublet(139.2),
    "CH": _doublet(28.0),
    "HS": _doublet(377.0),
    "HSi": _doublet(142.8),
    "HSe": _doublet(1764),
    "FO": _doublet(196.1),
    "ClO": _doublet(320.3),
    "BrO": _doublet(975.4),
    "IO": _doublet(2091),
    "CF": _doublet(77.1),
    "CCl": _doublet(134.9),
    "NS": _doublet(222.9),
    "OP": _doublet(224.0),
    "FS": _doublet(398),
    "FSi": _doublet(161.9),
    "CNO": _doublet(95.6),
    "CNS": _doublet(325.3),
    "N3": _doublet(71.3),
    "BO2": _doublet(148.6),
    "CH3O": _doublet(61.5),
    "CH3S": _doublet(255.5),
    "C2": ((1, 0), (6, 610)),
    "B": ((2, 0), (4, 15.3)),
    "C": ((1, 0), (3, 16.4), (5, 43.4)),
    "O": ((5, 0), (3, 158.3), (1, 227.0)),
    "F": ((4, 0), (2, 404.1)),
    "Al": ((2, 0), (4, 112.1)),
    "Si": ((1, 0), (3, 77.1), (5, 223.2)),
    "S": ((5, 0), (3, 396.1), (1, 573.6)),
    "Cl": ((4, 0), (2, 882.4)),
    "Ga": ((2, 0), (4, 826.2)),
    "Ge": ((1, 0), (3, 557.1), (5, 1410.0)),
    "Se": ((5, 0), (3, 1989.5), (1, 2534.4)),
    "Br": ((4, 0), (2, 3685.2)),
    "Sn": ((1, 0), (3, 1691.8), (5, 3427.7)),
    "I": ((4, 0), (2, 7603.0)),
    "Sc": ((4, 0), (6, 168.3)),
    "Ti": ((5, 0), (7, 170.1), (9, 386.9)),
    "V": ((4, 0), (6, 137.4), (8, 323.5), (10, 553.0)),
    "Fe": ((9, 0), (7, 415.9), (5, 704.0), (3, 888.1), (1, 978.1)),
    "Co": ((10, 0), (8, 816.0), (6, 1406.9), (4, 1809.3)),
    "Ni": ((9, 0), (7, 204.8), (5, 879.8), (7, 1332.2), (3, 1713.1), (5, 2216.6)),
    "Y": ((4, 0), (6, 530.4)),
    "Zr": ((5, 0), (7, 570.4), (9, 1240.8)),
    "Nb": ((2, 0), (4, 154.2), (6, 392.0), (8, 695.3), (10, 1050.3), (4, 1142.8), (6, 1586.9)),
    "Ru": ((11, 0), (9, 1190.6), (7, 2091.5), (5, 2713.2), (3, 3105.5)),
    "Rh": ((10, 0), (8, 1530.0), (6, 2598.0), (6, 3309.9), (4, 3472.7)),
    "In": ((2, 0), (4, 2212.6)),
    "Te": ((5, 0),),
    "La": ((4, 0), (6, 1053.2)),
    "Hf": ((5, 0), (7, 2356.7)),
    "Ta": ((4, 0), (6, 2010.1)),
    "W": ((1, 0), (3, 1670.3), (5, 3325.5), (7, 2951.3)),
    "Os": ((9, 0), (5, 2740.5)),
    "Ir": ((10, 0), (10, 2835.0)),
    "Pt": ((7, 0), (5, 775.9), (9, 823.7)),
    "Pb": ((1, 0),),
}


def ground_state_multiplicity(molecule: Atoms, charge: int = 0) -> int:
    """Return 2S + 1, from a table of small molecules or else the lowest that is possible."""
    lowest = 1 + int(molecule.numbers.sum() - charge) % 2
    name = molecule.get_chemical_formula()
    if name in WITH_SINGLET_ISOMERS:
        name = species_of(molecule)
    return lowest if charge else HIGH_SPIN.get(name, lowest)


def spin_multiplicity(molecule: Atoms) -> int:
    """Return the 2S + 1 in ``molecule.info["spin"]``, or else that of the ground state."""
    charge, given = molecule.info.get("charge", 0), molecule.info.get("spin", 0)
    if not given:  # fairchem writes 0 for "not set"
        return ground_state_multiplicity(molecule, charge)
    if given < 0 or (molecule.numbers.sum() - charge + given) % 2 == 0:
        raise StructureError(
            f"its electrons cannot have spin {given}; give the multiplicity, 2S + 1"
        )
    return given


def electronic_levels(molecule: Atoms, multiplicity: int) -> Levels:
    """Return the low electronic levels, each as its degeneracy and its energy in cm⁻¹.

    They are the table's for a molecule in its ground state, and otherwise 2S + 1 states at zero.
    """
    levels = LEVELS.get(molecule.get_chemical_formula())
    if levels and multiplicity == ground_state_multiplicity(molecule) and _has_axis(molecule):
        return levels
    return ((multiplicity, 0),)


def _has_axis(molecule: Atoms) -> bool:
    """Whether it has the threefold or higher axis that degenerate orbitals need, as CH3O may."""
    if len(rotation_axes(molecule.positions)) < 3:
        return True
    return symmetry_number(Atoms(molecule.numbers, molecule.positions)) >= 3  # without isotopes


def symmetry_number(molecule: Atoms) -> int:
    """Count the rotations that turn ``molecule`` into itself. Isotopes are different atoms."""
    from scipy.spatial.distance import cdist
    from scipy.spatial.transform import Rotation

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
