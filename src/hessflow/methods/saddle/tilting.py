"""Starts for a scission in which both fragments stay on the surface.

Stretching a bond that points away from the slab only ejects a fragment. The real path first tilts
the molecule, until the slab can take the atom that leaves.
"""

import numpy as np
from ase import Atoms
from ase.data import covalent_radii
from scipy.spatial.transform import Rotation

from hessflow.arrays import Floats, Ints
from hessflow.methods.saddle.guides import TYPICAL_STRETCH, stretch
from hessflow.methods.saddle.landscape import Landscape, reach
from hessflow.schemas.saddle import Bond
from hessflow.structures.bonds import BONDED, find_bonds, fragments, joined_positions
from hessflow.structures.neighbours import Lattice

POSES = 4000  # judged by their distances
EVALUATED = 24  # of those, judged by their energies
STARTS = 3
SLIDE = 0.4  # Å, the spread of the binding atom's place
DISTINCT = 0.8  # Å
# Å beyond the sum of two covalent radii
CLASH = -0.25
CONTACT = 0.3
STRETCHES = TYPICAL_STRETCH, 1.0  # of the bond: before the usual saddle, and beyond it


def tilted_starts(landscape: Landscape, positions: Floats, bond: Bond) -> list[Floats]:
    """The molecule with its ``bond`` half broken and lying on the slab, in the likeliest ways."""
    if not np.isin(bond, landscape.adsorbate).all():
        return []
    part, starts = landscape.of_adsorbate(positions), []
    for extra in STRETCHES:
        poses = _poses(landscape.structure(positions), np.array(landscape.adsorbate), bond, extra)
        chosen: list[Floats] = []
        for pose in poses[part.evaluate(poses).energies.argsort()] if len(poses) else ():
            if len(chosen) < STARTS and all(reach(pose - other) > DISTINCT for other in chosen):
                chosen.append(pose)
                starts.append(positions.copy())
                starts[-1][landscape.in_adsorbate] = pose
    return starts


def _poses(atoms: Atoms, adsorbate: Ints, bond: Bond, extra: float) -> Floats:
    """Random places (pose, adsorbate atom, 3) in which both fragments touch the slab."""
    bonds = find_bonds(atoms[adsorbate], max(BONDED, stretch(atoms, bond) + 0.01))
    ends = np.searchsorted(adsorbate, bond)
    is_breaking = np.isin(bonds.first, ends) & np.isin(bonds.second, ends)
    radii = covalent_radii[atoms.numbers[adsorbate]]
    is_whole = bonds.distances < radii[bonds.first] + radii[bonds.second] + BONDED
    piece = fragments(len(adsorbate), bonds.select(is_whole & ~is_breaking))
    molecule = np.isin(piece, piece[ends])
    shape = joined_positions(atoms[adsorbate], bonds.select(is_whole | is_breaking))

    # The molecule turns about the atom that binds it, which is H only if there is no other.
    slab = np.delete(np.arange(len(atoms)), adsorbate)
    gaps, towards = _gaps(atoms, slab, shape, radii)
    pivot = np.lexsort((gaps, atoms.numbers[adsorbate] == 1, ~molecule))[0]
    stays, leaves = ends if piece[ends[0]] == piece[pivot] else ends[::-1]
    axis = shape[leaves] - shape[stays]
    moved = piece == piece[leaves] if piece[leaves] != piece[stays] else [leaves]  # or a ring
    shape[moved] += axis * ((radii[ends].sum() + extra) / np.linalg.norm(axis) - 1)

    random = np.random.default_rng(0)
    place = shape[pivot] + towards[pivot] * max(0, gaps[pivot] - CONTACT)
    turns = Rotation.from_quat(random.normal(size=(POSES, 4))).as_matrix()
    poses = np.tile(shape, (POSES, 1, 1))
    poses[:, molecule] = (shape[molecule] - shape[pivot]) @ turns
    poses[:, molecule] += place + random.normal(0, SLIDE, (POSES, 1, 3))
    others = np.r_[slab, adsorbate[~molecule]]
    fits = _gaps(atoms, others, poses[:, molecule], radii[molecule])[0].min(axis=1) > CLASH
    feet = [pivot, leaves]
    fits &= _gaps(atoms, slab, poses[:, feet], radii[feet])[0].max(axis=1) < CONTACT
    return poses[fits][:EVALUATED]


def _gaps(atoms: Atoms, others: Ints, points: Floats, radii: Floats) -> tuple[Floats, Floats]:
    """For atoms of these ``radii`` at ``points`` (..., atom, 3): how far each is from bonding to
    the nearest of the ``others``, and the unit vector towards it."""
    flat = points.reshape(-1, 3)
    pairs = Lattice(atoms).pairs_between(flat, atoms.positions[others], 5.0)
    beyond = pairs.distances - covalent_radii[atoms.numbers[others]][pairs.second]
    nearest_last = np.argsort(-beyond)
    pairs = pairs.select(nearest_last)
    gaps, towards = np.full(len(flat), 5.0), np.zeros_like(flat)
    gaps[pairs.first] = beyond[nearest_last]
    towards[pairs.first] = pairs.vectors / pairs.distances[:, None]
    return gaps.reshape(points.shape[:-1]) - radii, towards.reshape(points.shape)
