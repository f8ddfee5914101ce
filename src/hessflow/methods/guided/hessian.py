"""A DFT Hessian from one-sided differences, less the error that the guide makes with the same."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from ase import Atoms, units
from ase.data import atomic_masses
from scipy.linalg import orth

from hessflow import defaults
from hessflow.arrays import Floats, Ints, Mask
from hessflow.methods.verdicts import LARGE_ASYMMETRY
from hessflow.physics.modes import WAVENUMBER, rigid_motions
from hessflow.potentials import BoundPotential
from hessflow.structures.bonds import isolated
from hessflow.structures.point_group import Operation

TOLERANCE = 0.003  # eV; the error in G that the asymmetry may suggest before a second side is added
SOFTEST = 50.0  # cm⁻¹, as in the floor rule
INDEPENDENT = 0.3  # how much of a direction must be new, for it to tell something above the noise
SLIGHT = 0.05  # less than this of a direction is left over from an inexact symmetry
CERTAIN = 0.3  # eV/Å²; an asymmetry well above this shows how much of the correction is right
# Of one atom. The axes come first; between them lie directions whose images span more.
TRIED = np.array([*np.eye(3), (2, 0, 1), (0, 2, 1), (1, 1, 0), (2, 2, 1), (2, -2, 1), (1, 2, 2)])
LONG_STEP = 0.04  # Å; both ways, it has a tenth of the noise of one usual step
NOISE_TOLERANCE = 0.0015  # eV in G; a standard deviation, so half of TOLERANCE
MEDIAN_LENGTH = 1.54  # of a vector whose three components have a standard deviation of 1
TOO_NOISY = 0.005  # eV in G, if long steps leave this much
FAR_RESPONSE = 0.04  # eV/Å²; distant atoms may truly respond by this much
MIXTURES = 60  # random directions of all atoms, among which the most telling are taken


class Stencil(NamedTuple):
    """The fewest displacements that give a Hessian.

    Attributes
    ----------
    directions
        (direction, atom, 3), each of length 1 on the atom that moves most.
    operations
        The symmetry that supplies the others.
    rigid
        Orthonormal rows (motion, coordinate) that are not measured: a gas's rigid motions.
    """

    directions: Floats
    operations: list[Operation]
    rigid: Floats

    @classmethod
    def of(cls, vibrating: Atoms, operations: list[Operation], is_gas: bool) -> "Stencil":
        """Choose directions for the ``vibrating`` atoms.

        The fewest move each atom obliquely. But a bond that stretches while it bends puts its
        anharmonicity into the soft modes. So if a third of the usual calls allows it, directions
        that keep the symmetry are measured apart from those that break it.
        """
        count, size = len(vibrating), 3 * len(vibrating)
        rigid = np.zeros((0, size))
        if is_gas:
            rigid = orth(rigid_motions(isolated(vibrating).positions).reshape(-1, size).T).T
        by_atom = np.kron(np.eye(count), TRIED).reshape(count, -1, size)
        if len(operations) > 2:
            symmetric = _images(operations, np.eye(size)).reshape(-1, size, size).mean(axis=0)
            mixtures = np.random.default_rng(0).normal(size=(MIXTURES, size))
            apart = _spanning([symmetric, mixtures - mixtures @ symmetric], operations, rigid)
            if 1 + len(apart) <= (2 * (size - len(rigid)) + 1) / 3:
                return cls(apart, operations, rigid)
        return cls(_spanning(list(by_atom), operations, rigid), operations, rigid)

    def solve(self, responses: Floats) -> Floats:
        """Return the matrix that takes each direction, and each image of it, to its response."""
        given, found = (_images(self.operations, each) for each in (self.directions, responses))
        return np.linalg.lstsq(given, _without(self.rigid, found), rcond=1e-4)[0].T

    def forbidden(self, responses: Floats) -> Floats:
        """Return, as a matrix, the part of the ``responses`` that the symmetry does not allow.

        It is noise or anharmonicity, which `solve` averages out of the matrix's asymmetry.
        """
        given, found = (each.reshape(len(each), -1) for each in (self.directions, responses))
        misfits = _without(self.rigid, found) - given @ self.solve(responses).T
        return misfits.T @ (given / (given**2).sum(axis=1, keepdims=True))

    def leverage(self, weights: Floats) -> Floats:
        """Return the variance of Σ ``weights`` × matrix, from unit noise on each response."""
        size = len(weights)
        given = _images(self.operations, self.directions)
        by_image = np.linalg.pinv(given, rcond=1e-4).T @ _without(self.rigid, weights)
        turns = _images(self.operations, np.eye(size)).reshape(-1, size, size)
        slopes = np.einsum("odj,oij->di", by_image.reshape(len(turns), -1, size), turns)
        return (slopes**2).sum(axis=1)

    def spanned_by(self, chosen: Mask) -> Floats:
        """Return the projector on the ``chosen`` directions and their images."""
        images = _images(self.operations, self.directions[chosen])
        _, rows = _new_rows(self.rigid, images, INDEPENDENT)
        return rows.T @ rows


class Measured(NamedTuple):
    """A guided Hessian.

    Attributes
    ----------
    matrix
        (3n, 3n) in eV/Å², not symmetrised.
    second_sides
        How many directions were displaced both ways.
    is_noisy
        Whether the noise in DFT's forces spoils it all the same.
    """

    matrix: Floats
    second_sides: int = 0
    is_noisy: bool = False


class _Differences:
    """DFT's responses along a stencil's directions, less the guide's error in the same.

    Attributes
    ----------
    responses, errors
        DFT's, and the guide's error, (direction, atom, 3) in eV/Å².
    own
        The guide's one-sided responses.
    is_central
        For each direction, whether it has been displaced both ways.
    """

    def __init__(
        self,
        forces_at: Callable[[Floats], Floats],
        guide: BoundPotential,
        directions: Floats,
        step: float,
    ) -> None:
        self._forces_at, self._guide = forces_at, guide
        self._directions, self._step = directions, step
        shifts = step * np.concatenate([np.zeros_like(directions[:1]), directions, -directions])
        predicted = guide.evaluate(guide.positions + shifts).forces
        forwards, backwards = np.split(predicted[1:], 2)
        self.own = (predicted[0] - forwards) / step
        self._central = (backwards - forwards) / (2 * step)
        self.errors = self.own - self._central
        self._centre = forces_at(shifts[0])
        self._all = np.array([self._centre - forces_at(step * each) for each in directions]) / step
        self.is_central = np.zeros(len(directions), dtype=bool)
        self._spans = np.full(len(directions), step)  # Å between the two ends of each difference
        # Symmetry leaves a lone atom no spare number, but distant atoms should hardly respond.
        self._noise = max(self._scatter(self._all) ** 2 - FAR_RESPONSE**2, 0) ** 0.5 * step

    @property
    def responses(self) -> Floats:
        return self._all[:, : self._directions.shape[1]]

    @property
    def noise(self) -> Floats:
        """In each direction's response, in eV/Å²."""
        return self._noise / self._spans

    @property
    def can_lengthen(self) -> Mask:
        return self._spans <= 2 * self._step

    def add_second_side(self, number: int) -> None:
        shift = self._step * self._directions[number]
        self._all[number] += (self._forces_at(-shift) - self._centre) / self._step
        self._all[number] /= 2
        self.errors[number], self.is_central[number] = 0, True
        self._spans[number] = 2 * self._step

    def lengthen(self, number: int, excess: float) -> None:
        """Measure a direction again, both ways by a long step; that also shows the true noise.

        The noise seemed ``excess`` times what is tolerable. If it is not, the short step stands,
        since a long one is less harmonic.
        """
        step, tolerable = max(LONG_STEP, 2 * self._step), self._noise / excess
        shifts = np.multiply.outer([step, -step], self._directions[number])
        forwards, backwards = map(self._forces_at, shifts)
        response = (backwards - forwards) / (2 * step)
        self._noise = self._scatter(response - self._all[number]) * self._spans[number]
        if self._noise < tolerable:
            return
        forwards, backwards = self._guide.evaluate(self._guide.positions + shifts).forces
        self.errors[number] = (backwards - forwards) / (2 * step) - self._central[number]
        self._all[number], self.is_central[number] = response, True
        self._spans[number] = 2 * step

    def _scatter(self, responses: Floats) -> float:
        """The standard deviation of a component on the distant atoms; a few large ones aside."""
        sizes = np.linalg.norm(responses[..., self._directions.shape[1] :, :], axis=-1)
        return float(np.median(sizes)) / MEDIAN_LENGTH if sizes.size else 0.0


def guided_hessian(
    forces_at: Callable[[Floats], Floats], guide: BoundPotential, stencil: Stencil, step: float
) -> Measured:
    """Measure a Hessian with as few calls as its accuracy allows.

    Parameters
    ----------
    forces_at
        DFT's forces in eV/Å when the vibrating atoms are shifted by (n, 3) Å: on those, and then on
        any distant atoms, which show the noise.
    guide
        Bound to the vibrating atoms, where the Hessian is taken.
    stencil, step
        The directions, and the displacement along each in Å.
    """
    directions, size = stencil.directions, guide.positions.size
    if not len(directions):  # a free atom
        return Measured(np.zeros((size, size)))
    found = _Differences(forces_at, guide, directions, step)
    # A guide that is too soft is as much too harmonic, and an unrelated one counts for little.
    trust = np.vdot(found.responses, found.own) / (np.vdot(found.own, found.own) + CERTAIN**2)
    trust = _trust(stencil.solve(found.responses), stencil.solve(found.errors), trust)

    # Only DFT's difference from the guide is made symmetric, since a structure is only nearly so.
    model = trust * guide.hessian(guide.positions, step).matrix
    model = _without(stencil.rigid, _without(stencil.rigid, model).T)
    expected = (directions.reshape(-1, size) @ model).reshape(directions.shape)
    while True:
        differences = found.responses - trust * found.errors - expected
        matrix, forbidden = model + stencil.solve(differences), stencil.forbidden(differences)
        sure = stencil.spanned_by(found.is_central)
        unsure = np.eye(size) - sure
        asymmetry = (matrix.T - matrix) @ unsure
        matrix += sure @ asymmetry
        asymmetry += forbidden @ unsure
        slopes = _gibbs_slopes(matrix, guide.atoms.numbers[guide.moving], len(stencil.rigid))
        by_noise = stencil.leverage(slopes) * found.noise**2
        doubts = ((slopes * asymmetry) ** 2).sum(axis=0)
        # Among stiff modes it would not matter to G, but it would flag the result as noisy.
        doubts += TOLERANCE**2 * (abs(unsure @ asymmetry) > LARGE_ASYMMETRY).sum(axis=0)
        curable = by_noise * found.can_lengthen
        if (excess := curable.sum() ** 0.5 / NOISE_TOLERANCE) > 1:
            found.lengthen(int(curable.argmax()), excess)
        elif not found.is_central.all() and doubts.sum() ** 0.5 >= TOLERANCE:
            blame = np.where(found.is_central, -1, directions.reshape(-1, size) ** 2 @ doubts)
            found.add_second_side(int(blame.argmax()))
        else:
            matrix += (forbidden - forbidden.T) / 2  # so that noise is still flagged
            is_noisy = bool(by_noise.sum() ** 0.5 > TOO_NOISY)
            return Measured(matrix, int(found.is_central.sum()), is_noisy)


def _trust(one_sided: Floats, errors: Floats, expected: float) -> float:
    """Return the share of the guide's ``errors`` that best explains the matrix's asymmetry."""
    found, predicted = one_sided - one_sided.T, errors - errors.T
    weight = CERTAIN**2 * len(found)
    fitted = (np.vdot(found, predicted) + weight * expected) / (
        np.vdot(predicted, predicted) + weight
    )
    return float(np.clip(fitted, 0, 1.5))


def _gibbs_slopes(matrix: Floats, numbers: Ints, rigid_motions: int) -> Floats:
    """Return how G changes with each element of the matrix, in Å²."""
    weights = np.repeat(atomic_masses[numbers] ** -0.5, 3)
    squares, modes = np.linalg.eigh((matrix + matrix.T) / 2 * np.outer(weights, weights))
    internal = np.argsort(abs(squares))[rigid_motions:]
    modes = weights[:, None] * modes[:, internal]
    energies = np.hypot(WAVENUMBER * abs(squares[internal]) ** 0.5, SOFTEST) * units.invcm
    by_energy = 0.5 / np.tanh(energies / (2 * units.kB * defaults.TEMPERATURE))
    by_square = by_energy * (WAVENUMBER * units.invcm) ** 2 / (2 * energies)
    return modes * by_square @ modes.T


def _spanning(groups: list[Floats], operations: list[Operation], rigid: Floats) -> Floats:
    """Choose directions from one group (direction, coordinate) after another, until they span."""
    known, chosen, size = rigid, [], rigid.shape[1]
    for least, group in product((INDEPENDENT, INDEPENDENT / 100), groups):
        group = _without(rigid, group).reshape(len(group), -1, 3)
        lengths = np.linalg.norm(group, axis=2).max(axis=1)
        group = group[lengths > SLIGHT] / lengths[lengths > SLIGHT, None, None]
        while len(known) < size and len(group):
            news = [_new_rows(known, _images(operations, each), least) for each in group]
            merits = [(len(sizes), sizes.min(initial=9).round(1)) for sizes, _ in news]
            sizes, rows = news[best := merits.index(max(merits))]
            if not len(sizes):
                break
            known = np.vstack([known, rows])
            chosen.append(group[best])
    return np.reshape(chosen, (-1, size // 3, 3))


def _images(operations: list[Operation], vectors: Floats) -> Floats:
    """Return all images of the ``vectors`` as rows (image, coordinate)."""
    count = len(operations[0].order)
    images = [each.moved(vectors.reshape(-1, count, 3)) for each in operations]
    return np.reshape(images, (-1, 3 * count))


def _without(rows: Floats, vectors: Floats) -> Floats:
    return vectors - vectors @ rows.T @ rows


def _new_rows(known: Floats, vectors: Floats, least: float) -> tuple[Floats, Floats]:
    """Return the sizes above ``least``, and orthonormal rows, of what is new in ``vectors``."""
    _, sizes, rows = np.linalg.svd(_without(known, vectors), full_matrices=False)
    return sizes[sizes > least], rows[sizes > least]
