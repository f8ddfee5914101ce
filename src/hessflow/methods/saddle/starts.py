"""Where a search starts: directions in which a reaction may run, and scans along them.

Stretching a bond that points away from the slab only ejects a fragment. The real path first tilts
the molecule, until the slab can take the atom that leaves.
"""

from collections.abc import Callable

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

SCAN_STEP = 0.11  # Å; stretches a bond by 0.15 Å
SCAN_POINTS = 10  # from a guess; out of a minimum, three times as many
SCAN_CEILING = 4.0  # eV above the first point; the scan is pushing atoms into each other
SCAN_FMAX = 0.15  # eV/Å
STEPS_PER_POINT = 8

Guide = Callable[[Floats], Floats]  # from positions to a unit vector of their shape
POSES = 4000  # judged by their distances
EVALUATED = 24  # of those, judged by their energies
STARTS = 3
SLIDE = 0.4  # Å, the spread of the binding atom's place
DISTINCT = 0.8  # Å
# Å beyond the sum of two covalent radii
CLASH = -0.25
CONTACT = 0.3
STRETCHES = TYPICAL_STRETCH, 1.0  # of the bond: before the usual saddle, and beyond it


def along(direction: Floats) -> Guide:
    return lambda _: direction / np.linalg.norm(direction)


def along_bonds(space: SearchSpace, changes: BondChanges) -> Guide:
    def direction(positions: Floats) -> Floats:
        atoms = space.structure(positions)
        gradient = np.zeros_like(atoms.positions)
        for pair, sign in changes.items():
            vector = atoms.get_distance(*pair, mic=True, vector=True)
            gradient[list(pair)] += np.outer((-sign, sign), vector / np.linalg.norm(vector))
        return gradient[space.indices] / np.linalg.norm(gradient[space.indices])

    return direction


def stretch(atoms: Atoms, bond: Bond) -> float:
    """How much longer it is than the sum of the covalent radii."""
    return atoms.get_distance(*bond, mic=True) - covalent_radii[atoms.numbers[list(bond)]].sum()


def stretched_bonds(atoms: Atoms, adsorbate: list[int]) -> tuple[list[Bond], list[Bond]]:
    """The adsorbate's bonds that clearly look half broken, and the others; likeliest first."""
    ends = np.stack(find_bonds(atoms, LARGEST_STRETCH)[:2], axis=1)
    inside = np.isin(ends, adsorbate)
    counts = inside.all(axis=1) | (inside.any(axis=1) & ~is_metal(atoms)[ends].any(axis=1))
    stretches = {(i, j): stretch(atoms, (i, j)) for i, j in ends[counts].tolist() if i != j}
    bonds = sorted(stretches, key=lambda bond: abs(stretches[bond] - TYPICAL_STRETCH))
    clear = [bond for bond in bonds if CLEAR_STRETCH[0] < stretches[bond] < CLEAR_STRETCH[1]]
    return clear, [bond for bond in bonds if bond not in clear]


def release_strain(space: SearchSpace, positions: Floats) -> Floats:
    """Two steps downhill. A strained bond springs back at once; one at a saddle hardly moves."""
    atoms = space.at(positions)
    with BFGS(atoms, logfile=None, maxstep=0.1) as optimiser:
        optimiser.run(SCAN_FMAX, steps=2)
    return atoms.get_positions()


def scan(space: SearchSpace, positions: Floats, guide: Guide, heading: int = 0) -> Floats | None:
    """Step along the guide, relaxing all else, to where the energy stops rising; None if nowhere.

    ``heading`` is +1 or −1, or 0 for whichever way is uphill. Sella finds a saddle reliably only
    from where the reaction mode's curvature is already negative, and this leads there.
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


def tilted_starts(space: SearchSpace, positions: Floats, bond: Bond) -> list[Floats]:
    """The molecule with its ``bond`` half broken and lying on the slab, in the likeliest ways."""
    if not np.isin(bond, space.adsorbate).all():
        return []
    part, starts = space.of_adsorbate(positions), []
    for extra in STRETCHES:
        poses = _poses(space.structure(positions), np.array(space.adsorbate), bond, extra)
        chosen: list[Floats] = []
        for pose in poses[part.evaluate(poses).energies.argsort()] if len(poses) else ():
            if len(chosen) < STARTS and all(
                largest_norm(pose - other) > DISTINCT for other in chosen
            ):
                chosen.append(pose)
                starts.append(positions.copy())
                starts[-1][space.in_adsorbate] = pose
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
