"""The adsorbate as a body: its bonds and springs, its contacts, and coordinates in which it turns.

Geometries come in batches, as (geometry, atom, 3).
"""

from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.data import covalent_radii
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from hessflow.arrays import Floats, Ints, Mask
from hessflow.structures.bonds import BONDED, TOUCHING
from hessflow.structures.changes import MARGIN
from hessflow.structures.neighbours import Lattice

SPRING = 10.0  # eV/Å², beyond SLACK times a bond's length, as in the paper
SLACK = 1.3
REACH = 6.0  # Å; further slab atoms play no part in placing a molecule
PHYSISORBED = 2.7  # Å beyond the sum of two covalent radii; further out, it has desorbed
LOOSE_CONTACT = 1.3  # times the sum of two covalent radii
OVERLAP = 0.6  # likewise; the shortest real bonds, as in uranyl, have 0.67
AXIAL_INERTIA = 0.01  # Å², per unit mass; keeps the axis of a linear molecule, or an atom, finite


class Molecule:
    """The adsorbate above a rigid slab.

    ``atoms[adsorbate]`` sets its bonds, their lengths, and how closely it binds. Springs keep a
    bond from breaking at a place where the molecule would dissociate.
    """

    def __init__(self, atoms: Atoms, adsorbate: list[int]) -> None:
        self.numbers, self.positions = atoms.numbers[adsorbate], atoms.positions[adsorbate]
        self.weights = atoms.get_masses()[adsorbate] / atoms.get_masses()[adsorbate].sum()
        self._lattice, self._radii = Lattice(atoms), covalent_radii[self.numbers]
        self._slab = np.delete(atoms.positions, adsorbate, axis=0)
        self._slab_radii = covalent_radii[np.delete(atoms.numbers, adsorbate)]
        first, second = np.eye(len(adsorbate))[np.array(np.triu_indices(len(adsorbate), 1))]
        self._ends = second - first  # (pair, atom): from positions to the vectors of all pairs
        self._covalent = (first + second) @ self._radii
        stretch = self._pairs(self.positions[None])[1][0] - self._covalent
        self._bonded, self._apart = stretch < BONDED, stretch > BONDED + MARGIN
        self.settle_at(self.positions)

    def settle_at(self, positions: Floats) -> None:
        """Measure the springs and the distance to the slab from here. The bonds stay as given."""
        self.positions = positions
        self._limits = np.where(self._bonded, SLACK * self._pairs(positions[None])[1][0], np.inf)
        # A physisorbed molecule sits further out, and has left only when it goes further still.
        self._widest_gap = np.clip(self._gaps(positions[None])[0] + 0.5, TOUCHING, PHYSISORBED)

    def can_settle_at(self, positions: Floats) -> bool:
        """Whether it is still the same molecule at ``positions``, and on the surface."""
        is_changed = self.is_held(positions) or self.has_reacted(positions[None])[0]
        return not is_changed and self._gaps(positions[None])[0] < PHYSISORBED - 0.5

    def is_held(self, positions: Floats) -> bool:
        """Whether only a spring keeps it together."""
        return self.springs(positions[None])[0][0] > 0

    def centres(self, geometries: Floats) -> Floats:
        """Return the centres of mass (..., 3)."""
        return self.weights @ geometries

    def points(self, geometries: Floats) -> Floats:
        """Return the centres of mass in the surface's plane (..., 2)."""
        return self.centres(geometries)[..., :2]

    def springs(self, geometries: Floats) -> tuple[Floats, Floats]:
        """Return the energies (eV) and gradients (eV/Å) of the springs on overstretched bonds."""
        vectors, lengths = self._pairs(geometries)
        stretch = (lengths - self._limits).clip(0)
        gradients = self._ends.T @ ((SPRING * stretch / lengths)[..., None] * vectors)
        return SPRING / 2 * (stretch**2).sum(axis=1), gradients

    def has_reacted(self, geometries: Floats) -> Mask:
        """Whether a bond has broken or formed in each geometry."""
        stretch = self._pairs(geometries)[1] - self._covalent
        broken = self._bonded & (stretch > BONDED + MARGIN)
        return (broken | (self._apart & (stretch < BONDED))).any(axis=1)

    def has_collapsed(self, geometries: Floats) -> Mask:
        """Whether two atoms overlap, where a model may have a bottomless well."""
        own = self._pairs(geometries)[1] / self._covalent
        return np.hstack([own, self.closeness(geometries)]).min(axis=1) < OVERLAP

    def has_left(self, geometries: Floats) -> Mask:
        """Whether each geometry is off the surface."""
        return self._gaps(geometries) > self._widest_gap

    def closeness(self, geometries: Floats) -> Floats:
        """Return each atom's distance to the slab (geometry, atom), in sums of two radii."""
        atoms, vectors, covalent = self._contacts(geometries)
        ratios = np.full(geometries.shape[:2], np.inf)
        np.minimum.at(ratios.reshape(-1), atoms, np.linalg.norm(vectors, axis=1) / covalent)
        loosest = ratios.min(axis=1, keepdims=True).clip(LOOSE_CONTACT, 3)
        return np.minimum(ratios, loosest)

    def landed(self, geometries: Floats, points: Floats, closeness: Floats) -> Floats:
        """Centre geometries over ``points``, and lower them until an atom has its ``closeness``."""
        moved = geometries.copy()
        moved[..., :2] += (points - self.points(geometries))[:, None]
        moved[..., 2] += self._slab[:, 2].max() - moved[..., 2].min(axis=1, keepdims=True)
        atoms, vectors, covalent = self._contacts(moved)
        room = (closeness.ravel()[atoms] * covalent) ** 2 - (vectors[:, :2] ** 2).sum(axis=1)
        # An atom that fits a hollow stops level with its rim, instead of falling through.
        hits = room > -(covalent**2) / 2
        lifts = np.full(len(moved), -np.inf)
        np.maximum.at(
            lifts, atoms[hits] // len(self.numbers), (vectors[:, 2] + room.clip(0.25) ** 0.5)[hits]
        )
        moved[..., 2] += np.where(np.isfinite(lifts), lifts, 0)[:, None]
        return moved

    def contact_stiffness(self, geometries: Floats) -> Floats:
        """Guess each atom's curvature (geometry, atom, 3, 3) from its bonds to the slab."""
        atoms, vectors, covalent = self._contacts(geometries)
        lengths = np.linalg.norm(vectors, axis=1)
        springs = 4 * covalent * np.exp(-6 * (lengths / covalent - 1).clip(-0.15)) / lengths**2
        stiffness = np.zeros((*geometries.shape, 3))
        blocks = springs[:, None, None] * vectors[:, :, None] * vectors[:, None]
        np.add.at(stiffness.reshape(-1, 3, 3), atoms, blocks)
        return stiffness

    def difference(self, first: Floats, second: Floats) -> float:
        """Return how far apart two conformers' atoms lie, in Å, if like atoms may swap."""
        distances = cdist(first - self.centres(first), second - self.centres(second))
        return np.where(self.numbers[:, None] == self.numbers, distances, np.inf).min(axis=1).max()

    def blended(self, arms: Floats) -> Floats:
        """Return the mean (1, atom, 3) of centred geometries, with bond lengths restored."""
        mean, wanted = arms.mean(axis=0)[None], self._pairs(arms)[1].mean(axis=0)
        for _ in range(5):
            vectors, lengths = self._pairs(mean)
            errors = ~self._apart * (1 - wanted / lengths)
            mean -= self._ends.T @ (0.3 * errors[..., None] * vectors)
        return mean

    def _pairs(self, geometries: Floats) -> tuple[Floats, Floats]:
        vectors = self._ends @ geometries
        return vectors, np.linalg.norm(vectors, axis=2)

    def _contacts(self, geometries: Floats) -> tuple[Ints, Floats, Floats]:
        """List the pairs of an adsorbate atom and a slab atom that are within reach.

        For each: the adsorbate's atom, counted through the batch, the vector, and the sum of their
        radii.
        """
        pairs = self._lattice.pairs_between(geometries.reshape(-1, 3), self._slab, REACH)
        covalent = self._radii[pairs.first % len(self._radii)] + self._slab_radii[pairs.second]
        return pairs.first, pairs.vectors, covalent

    def _gaps(self, geometries: Floats) -> Floats:
        atoms, vectors, covalent = self._contacts(geometries)
        gaps = np.full(len(geometries), REACH)
        np.minimum.at(gaps, atoms // len(self._radii), np.linalg.norm(vectors, axis=1) - covalent)
        return gaps


class BodyCoordinates(NamedTuple):
    """Coordinates (geometry, 3n) around a batch of geometries, in which a molecule can turn.

    To first order they are Cartesian shifts, but their rigid part is applied as a true rotation. On
    straight lines, an optimiser would fight the stiff bonds at every step of a soft tilt.
    """

    centres: Floats
    arms: Floats
    to_shift: Floats  # these three map coordinates to (3,), (3,) and (3n,)
    to_turn: Floats
    to_strain: Floats

    @classmethod
    def around(cls, geometries: Floats, weights: Floats) -> "BodyCoordinates":
        """Set them up at ``geometries``; ``weights`` are the atoms' shares of the mass."""
        count, size = len(geometries), geometries[0].size
        centres = weights @ geometries
        arms = geometries - centres[:, None]
        shifts = np.tile(np.eye(3), len(weights))
        turns = np.cross(np.eye(3)[:, None], arms[:, None]).reshape(count, 3, size)
        masses = np.repeat(weights, 3)
        inertia = turns * masses @ turns.transpose(0, 2, 1) + AXIAL_INERTIA * np.eye(3)
        to_shift, to_turn = shifts * masses, np.linalg.solve(inertia, turns * masses)
        to_strain = np.eye(size) - shifts.T @ to_shift - turns.transpose(0, 2, 1) @ to_turn
        return cls(centres, arms, np.tile(to_shift, (count, 1, 1)), to_turn, to_strain)

    def select(self, rows: object) -> "BodyCoordinates":
        """Keep only these ``rows`` of the batch."""
        return BodyCoordinates(*(part[rows] for part in self))  # type: ignore[call-overload]

    def rotations(self, coordinates: Floats) -> Floats:
        """Return the rotation matrices (geometry, 3, 3) that the coordinates stand for."""
        return Rotation.from_rotvec(matrix_times(self.to_turn, coordinates)).as_matrix()

    def geometries(self, coordinates: Floats) -> Floats:
        """Return the Cartesian positions (geometry, atom, 3) that they stand for."""
        arms = self.arms + matrix_times(self.to_strain, coordinates).reshape(self.arms.shape)
        centres = self.centres + matrix_times(self.to_shift, coordinates)
        return centres[:, None] + arms @ self.rotations(coordinates).transpose(0, 2, 1)

    def gradients(self, coordinates: Floats, geometries: Floats, cartesian: Floats) -> Floats:
        """Convert ``cartesian`` gradients at ``geometries`` into these coordinates."""
        centres = self.centres + matrix_times(self.to_shift, coordinates)
        torque = np.cross(geometries - centres[:, None], cartesian).sum(axis=1)
        turn = matrix_times(self.to_turn, coordinates)
        angle = np.linalg.norm(turn, axis=1, keepdims=True).clip(1e-4)
        once = np.cross(turn, torque)  # the derivative of a rotation by its vector
        torque += (np.cos(angle) - 1) / angle**2 * once
        torque += (angle - np.sin(angle)) / angle**3 * np.cross(turn, once)
        in_body = (cartesian @ self.rotations(coordinates)).reshape(coordinates.shape)
        parts = (
            (self.to_shift, cartesian.sum(axis=1)),
            (self.to_turn, torque),
            (self.to_strain, in_body),
        )
        return np.sum(
            [matrix_times(matrix.transpose(0, 2, 1), part) for matrix, part in parts], axis=0
        )


def matrix_times(matrices: Floats, vectors: Floats) -> Floats:
    """Multiply each vector by its own matrix."""
    return (matrices @ vectors[..., None])[..., 0]


def turned_hessians(hessians: Floats, rotations: Floats) -> Floats:
    """Return Hessians (geometry, 3n, 3n) after ``rotations``, which may be reflections."""
    atoms = hessians.shape[-1] // 3
    blocks = hessians.reshape(-1, atoms, 3, atoms, 3)
    blocks = np.einsum("gac,gicjd->giajd", rotations, blocks)
    return np.einsum("giajd,gbd->giajb", blocks, rotations).reshape(-1, 3 * atoms, 3 * atoms)
