"""Relaxation by L-BFGS, preconditioned with springs for the bonds and angles.

ASE's own preconditioned optimiser needs a line search on energies, which float32 round-off defeats
near a minimum, and its preconditioners know neither bond strengths nor angles.
"""

from collections import defaultdict, deque
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator
from ase.calculators.singlepoint import SinglePointCalculator
from ase.data import covalent_radii
from ase.filters import Filter
from ase.optimize.optimize import Optimizer
from scipy import sparse
from scipy.sparse.linalg import spsolve

from hessflow.arrays import Floats, Ints
from hessflow.potentials import BoundPotential
from hessflow.schemas.geometry import Geometry
from hessflow.schemas.vibration import Relaxation, RelaxSettings
from hessflow.structures.bonds import is_metal
from hessflow.structures.neighbours import Lattice, Pairs

# The springs
STRETCH = 60.0  # eV Å; over a bond's length cubed, as in Badger's rule
BEND = 3.0  # eV/rad²
TO_METAL = 0.1  # of that, if the angle ends at a metal atom
DECAY = 8  # the power with which a bond's strength falls with its length
REACH = 1.6  # times the sum of two covalent radii
STRONGEST = 4.0  # a triple bond
BONDED = 0.2  # the strength from which a bond has angles
SOFTEST = 0.3  # eV/Å²; for torsions and all else that has no spring

# The optimiser
MEMORY = 30  # steps
LONGEST_STEP = 0.2  # Å, of any atom


def relax(bound: BoundPotential, atoms: Atoms, settings: RelaxSettings) -> tuple[Atoms, Relaxation]:
    """Relax the moving atoms of a bound potential, under the constraints of ``atoms``.

    Parameters
    ----------
    bound
        The potential, bound to the atoms that may move.
    atoms
        The start, which is not changed.
    settings
        The force to reach in eV/Å, and the limit on steps.

    Returns
    -------
    Atoms
        The relaxed structure with its last forces, which are zero on atoms that did not move.
    Relaxation
        The record of the start and the steps.
    """
    relaxed = atoms.copy()
    relaxed.calc = BoundAsCalculator(bound)
    initial_energy = relaxed.get_potential_energy(apply_constraint=False)
    moving = Filter(relaxed, indices=bound.moving)
    with ModelLBFGS(moving, lambda: spring_hessian(relaxed, bound.moving)) as optimiser:
        converged = optimiser.run(fmax=settings.fmax, steps=settings.max_steps)
    forces = relaxed.get_forces(apply_constraint=False)
    relaxed.calc = SinglePointCalculator(relaxed, forces=forces)
    return relaxed, Relaxation(
        initial_geometry=Geometry.from_atoms(atoms),
        initial_energy_ev=initial_energy,
        steps=optimiser.nsteps,
        converged=bool(converged),
    )


class BoundAsCalculator(Calculator):
    """Lets ASE's optimisers drive a bound potential. Frozen atoms get zero force."""

    implemented_properties = ("energy", "forces")

    def __init__(self, bound: BoundPotential) -> None:
        super().__init__()
        self.bound = bound
        self._last: tuple[Floats, Floats, float] | None = None

    def calculate(self, atoms: Atoms, *args: Any) -> None:
        super().calculate(atoms, *args)
        energies, moving_forces = self.bound.evaluate(atoms.positions[None, self.bound.moving])
        forces = np.zeros((len(atoms), 3))
        forces[self.bound.moving] = moving_forces[0]
        energy = energies[0]
        if self._last and not self.bound.conservative:  # Sella holds the energy to the forces
            positions, before, energy = self._last
            energy -= ((forces + before) * (atoms.positions - positions)).sum() / 2
        self._last = atoms.get_positions(), forces.copy(), energy
        self.results = {"energy": energy, "forces": forces}


class ModelLBFGS(Optimizer):
    """L-BFGS that starts each step from a model Hessian, and needs no line search.

    ``model`` returns that Hessian, sparse and positive definite, at the atoms' current positions.
    No atom moves further than ``longest`` Å in one step.
    """

    def __init__(self, atoms: Any, model: Callable[[], Any], longest: float = LONGEST_STEP) -> None:
        super().__init__(atoms, logfile=None)
        self._model = model
        self._longest = self._trusted = longest
        self._history = deque[tuple[Floats, Floats]](maxlen=MEMORY)
        self._before: tuple[Floats, Floats] | None = None

    def step(self) -> None:
        positions, gradient = self.optimizable.get_x(), self.optimizable.get_gradient()
        if self._before:
            self._learn(positions - self._before[0], self._before[1], gradient)
        self._before = positions, gradient
        shift = -self._inverse_hessian_times(gradient)
        shift *= self._trusted / max(self.optimizable.gradient_norm(shift), self._trusted)
        self.optimizable.set_x(positions + shift)

    def _learn(self, shift: Floats, before: Floats, after: Floats) -> None:
        """Remember a step and its gradients, and shorten the next one if this went uphill."""
        if shift @ (after - before) > 0:
            self._history.append((shift, after - before))
        if shift @ (after + before) > 0:  # it went uphill
            self._trusted = self.optimizable.gradient_norm(shift) / 2
        else:
            self._trusted = min(2 * self._trusted, self._longest)

    def _inverse_hessian_times(self, vector: Floats) -> Floats:
        weights = []
        for shift, change in reversed(self._history):
            weights.append(shift @ vector / (shift @ change))
            vector = vector - weights[-1] * change
        vector = spsolve(self._model(), vector)
        for shift, change in self._history:
            vector += (weights.pop() - change @ vector / (shift @ change)) * shift
        return np.asarray(vector)


def spring_hessian(atoms: Atoms, moving: Ints) -> sparse.csr_array:
    """Return a positive definite model Hessian of the ``moving`` atoms, in eV/Å²."""
    radii = covalent_radii[atoms.numbers]
    pairs = Lattice(atoms).pairs_among(atoms.positions, 2 * REACH * radii.max())
    closeness = (radii[pairs.first] + radii[pairs.second]) / pairs.distances
    near = closeness > 1 / REACH
    pairs, strengths = pairs.select(near), np.minimum(closeness[near] ** DECAY, STRONGEST)
    springs = [kind(atoms, pairs, strengths) for kind in (_stretches, _bends)]
    free = sparse.vstack(springs).tocsc()[:, (3 * moving[:, None] + np.arange(3)).ravel()]
    return free.T @ free + SOFTEST * sparse.eye_array(free.shape[1])


def _stretches(atoms: Atoms, pairs: Pairs, strengths: Floats) -> sparse.coo_array:
    """Return the `_rows` of a spring along each bond."""
    along = pairs.vectors / pairs.distances[:, None]
    along *= np.sqrt(STRETCH * strengths / pairs.distances**3)[:, None]
    return _rows(len(atoms), [pairs.first, pairs.second], [-along, along])


def _bends(atoms: Atoms, pairs: Pairs, strengths: Floats) -> sparse.coo_array:
    """Return the `_rows` of the angles at non-metals; a metal's many neighbours hold its own."""
    centres, ends = np.r_[pairs.first, pairs.second], np.r_[pairs.second, pairs.first]
    arms, strengths = np.r_[pairs.vectors, -pairs.vectors], np.tile(strengths.clip(max=1), 2)
    metal, by_centre = is_metal(atoms), defaultdict(list)
    for arm in np.flatnonzero((strengths > BONDED) & ~metal[centres]):
        by_centre[centres[arm]].append(arm)
    angles = [angle for own in by_centre.values() for angle in combinations(own, 2)]
    sides = np.array(angles, dtype=int).reshape(-1, 2).T
    stiffness = BEND * strengths[sides].prod(0) * np.where(metal[ends[sides]].any(0), TO_METAL, 1)
    normals = np.cross(*arms[sides])
    # A straight angle has no plane, so its spring fades out.
    normals *= (np.sqrt(stiffness) / (np.linalg.norm(normals, axis=1) + 0.1))[:, None]
    one, other = np.cross(arms[sides], normals) / (arms[sides] ** 2).sum(2, keepdims=True)
    return _rows(len(atoms), [*ends[sides], centres[sides[0]]], [one, -other, other - one])


def _rows(size: int, atoms: list[Ints], gradients: list[Floats]) -> sparse.coo_array:
    """Return a row for each spring: the gradient of its stretch, times its stiffness's root."""
    columns = 3 * np.array(atoms)[..., None] + np.arange(3)
    rows = np.broadcast_to(np.arange(columns.shape[1])[:, None], columns.shape)
    entries = np.ravel(gradients), (rows.ravel(), columns.ravel())
    return sparse.coo_array(entries, shape=(columns.shape[1], 3 * size))
