"""Where a search starts: directions in which a reaction may run, and scans along them.

Stretching a bond that points away from the slab only ejects a fragment. The real path first tilts
the molecule, until the slab can take the atom that leaves.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.constraints import FixedMode
from ase.data import covalent_radii
from ase.optimize import BFGS
from scipy.spatial.transform import Rotation

from hessflow.arrays import Floats, Ints
from hessflow.methods.saddle.reaction import BondChanges
from hessflow.methods.saddle.space import SearchSpace, largest_norm
from hessflow.schemas.saddle import Bond
from hessflow.structures.bonds import BONDED, find_bonds, fragments, is_metal, joined_positions
from hessflow.structures.neighbours import Lattice

# Å beyond the sum of two covalent radii
TYPICAL_STRETCH = 0.4  # of a bond at a saddle
CLEAR_STRETCH = (0.2, 0.7)  # more than a whole bond, less than two atoms across an angle
LARGEST_STRETCH = 1.2
CLASH = -0.25  # a pose with a closer contact is dropped
CONTACT = 0.3  # an atom that is closer to the slab touches it

SCAN_STEP = 0.11  # Å; stretches a bond by 0.15 Å
SCAN_POINTS = 10  # from a guess; out of a minimum, three times as many
SCAN_CEILING = 4.0  # eV above the first point; the scan is pushing atoms into each other
SCAN_FMAX = 0.15  # eV/Å
STEPS_PER_POINT = 8

POSES = 4000  # random poses of a tilted molecule, judged by their distances to the slab
EVALUATED_POSES = 24  # of those, judged by their energies
KEPT_POSES = 3  # of those, for each of the POSE_STRETCHES
POSE_STRETCHES = TYPICAL_STRETCH, 1.0  # Å: before the usual saddle, and beyond it
SLIDE = 0.4  # Å, the spread of the binding atom's place
DISTINCT_POSES = 0.8  # Å that some atom must differ by

Guide = Callable[[Floats], Floats]  # gives the reaction's direction, a unit vector, at positions


class Start(NamedTuple):
    """Where Sella starts, and the direction in which it is to climb; both (moving atom, 3)."""

    positions: Floats
    direction: Floats


def along(direction: Floats) -> Guide:
    """Return the guide that always points in one ``direction``."""
    return lambda _: direction / np.linalg.norm(direction)


def along_bonds(space: SearchSpace, changes: BondChanges) -> Guide:
    """Return the guide that stretches the breaking bonds and shortens the forming ones."""

    def direction(positions: Floats) -> Floats:
        atoms = space.structure(positions)
        gradient = np.zeros_like(atoms.positions)
        for pair, sign in changes.items():
            vector = atoms.get_distance(*pair, mic=True, vector=True)
            gradient[list(pair)] += np.outer((-sign, sign), vector / np.linalg.norm(vector))
        return gradient[space.indices] / np.linalg.norm(gradient[space.indices])

    return direction


def stretch(atoms: Atoms, bond: Bond) -> float:
    """Return how much longer a bond is than the sum of the covalent radii, in Å."""
    return atoms.get_distance(*bond, mic=True) - covalent_radii[atoms.numbers[list(bond)]].sum()


def stretched_bonds(atoms: Atoms, adsorbate: list[int]) -> tuple[list[Bond], list[Bond]]:
    """Return the adsorbate's bonds that look half broken, and the others; likeliest first."""
    ends = find_bonds(atoms, LARGEST_STRETCH).ends
    inside = np.isin(ends, adsorbate)
    counts = inside.all(axis=1) | (inside.any(axis=1) & ~is_metal(atoms)[ends].any(axis=1))
    stretches = {(i, j): stretch(atoms, (i, j)) for i, j in ends[counts].tolist() if i != j}
    bonds = sorted(stretches, key=lambda bond: abs(stretches[bond] - TYPICAL_STRETCH))
    clear = [bond for bond in bonds if CLEAR_STRETCH[0] < stretches[bond] < CLEAR_STRETCH[1]]
    return clear, [bond for bond in bonds if bond not in clear]


def release_strain(space: SearchSpace, positions: Floats) -> Floats:
    """Take two steps downhill: a strained bond springs back, one at a saddle hardly moves."""
    atoms = space.at(positions)
    with BFGS(atoms, logfile=None, maxstep=0.1) as optimiser:
        optimiser.run(SCAN_FMAX, steps=2)
    return atoms.get_positions()


def scans(
    space: SearchSpace, positions: Floats, guides: list[Guide], headings: tuple[int, ...] = (0,)
) -> Iterator[Start]:
    """Yield the top of a `_scan` for each guide and heading, where it finds one."""
    for guide in guides:
        for heading in headings:
            if (top := _scan(space, positions, guide, heading)) is not None:
                yield Start(top, guide(top))


def _scan(space: SearchSpace, positions: Floats, guide: Guide, heading: int) -> Floats | None:
    """Step along the guide, relaxing all else, and return where the energy stops rising.

    ``heading`` is +1 or −1, or 0 for whichever way is uphill. Sella finds a saddle reliably only
    from where the reaction mode's curvature is already negative, and this leads there. None means
    that the energy never stopped rising.
    """
    heights: list[float] = []
    rising: Floats | None = None
    for _ in range(SCAN_POINTS * (3 if heading else 1)):
        direction, atoms = guide(positions), space.at(positions)
        atoms.set_constraint(FixedMode(direction))
        # The first point may be strained, so it gets more and shorter steps.
        effort = 1 if heights else 2
        with BFGS(atoms, logfile=None, maxstep=0.15, alpha=20 * effort) as optimiser:
            optimiser.run(SCAN_FMAX, STEPS_PER_POINT * effort)
        slope = -np.vdot(atoms.get_forces(apply_constraint=False), direction)
        heights.append(atoms.get_potential_energy())
        heading = heading or (1 if slope > 0 else -1)
        if heights[-1] > heights[0] + SCAN_CEILING:
            break
        if slope * heading > 0:
            rising = atoms.positions
        elif rising is not None:
            return atoms.positions if heights[-1] > heights[-2] else rising
        positions = atoms.positions + heading * SCAN_STEP * direction
    return None


def tilted_poses(space: SearchSpace, positions: Floats, bond: Bond) -> list[Floats]:
    """Return the likeliest geometries with the molecule's ``bond`` half broken, lying flat."""
    if not np.isin(bond, space.adsorbate).all():
        return []
    adsorbate_space, starts = space.of_adsorbate(positions), []
    for extra in POSE_STRETCHES:
        poses = _poses(space.structure(positions), np.array(space.adsorbate), bond, extra)
        if not len(poses):
            continue
        kept: list[Floats] = []
        for pose in poses[adsorbate_space.evaluate(poses).energies.argsort()]:
            is_new = all(largest_norm(pose - other) > DISTINCT_POSES for other in kept)
            if is_new and len(kept) < KEPT_POSES:
                kept.append(pose)
                starts.append(positions.copy())
                starts[-1][space.in_adsorbate] = pose
    return starts


def _poses(atoms: Atoms, adsorbate: Ints, bond: Bond, extra: float) -> Floats:
    """Return random poses (pose, adsorbate atom, 3) in which both fragments touch the slab.

    The ``bond`` is ``extra`` Å longer than the sum of its covalent radii.
    """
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
    return poses[fits][:EVALUATED_POSES]


def _gaps(atoms: Atoms, others: Ints, points: Floats, radii: Floats) -> tuple[Floats, Floats]:
    """Return each point's gap to the nearest of the ``others``, and the unit vector towards it.

    The points (..., atom, 3) are atoms of these ``radii``. A gap is a distance less two radii, in
    Å.
    """
    flat = points.reshape(-1, 3)
    pairs = Lattice(atoms).pairs_between(flat, atoms.positions[others], 5.0)
    beyond = pairs.distances - covalent_radii[atoms.numbers[others]][pairs.second]
    nearest_last = np.argsort(-beyond)
    pairs = pairs.select(nearest_last)
    gaps, towards = np.full(len(flat), 5.0), np.zeros_like(flat)
    gaps[pairs.first] = beyond[nearest_last]
    towards[pairs.first] = pairs.vectors / pairs.distances[:, None]
    return gaps.reshape(points.shape[:-1]) - radii, towards.reshape(points.shape)
