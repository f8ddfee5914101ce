"""Hessians by central differences, and a test of their imaginary modes."""

import numpy as np

from hessflow.arrays import Floats
from hessflow.physics.modes import Modes
from hessflow.potentials import BoundPotential
from hessflow.schemas.vibration import Hessian

REAL_DROP = 1e-3  # eV; an imaginary mode along which the energy falls less is numerical noise
PROBE_DISTANCES = (0.1, 0.25)  # Å, of the atom that moves most
STIFF = 3.0  # eV/Å²; bonds and angles


def central_differences(bound: BoundPotential, positions: Floats, step: float) -> Hessian:
    """The Hessian over the moving atoms at ``positions``, from one batch of 6n + 1 geometries."""
    size = positions.size
    shifts = step * np.eye(size).reshape(size, -1, 3)
    energies, forces = bound.evaluate(
        np.concatenate([positions[None], positions + shifts, positions - shifts])
    )
    forward, backward = forces[1:].reshape(2, size, size)
    matrix = (backward - forward) / (2 * step)
    return Hessian(
        matrix=(matrix + matrix.T) / 2,
        asymmetry=abs(matrix - matrix.T).max(),
        energy_ev=energies[0],
        forces=forces[0],
    )


def probe_imaginary_modes(
    bound: BoundPotential, positions: Floats, hessian: Hessian, modes: Modes
) -> Floats:
    """How far the energy falls along each imaginary mode, beyond the slope of the residual force.

    A frequency's size cannot tell a real instability from noise: a heavy atom hops over a true
    barrier at 27i cm⁻¹. Probing stops for a mode once its drop exceeds `REAL_DROP`.
    """
    directions = modes.displacements[modes.frequencies_cm < 0]
    directions = directions / np.linalg.norm(directions, axis=2).max(axis=1)[:, None, None]
    curvatures, vectors = np.linalg.eigh(hessian.matrix)
    stiff = vectors[:, curvatures > STIFF]
    compliance = stiff / curvatures[curvatures > STIFF] @ stiff.T
    drops = np.zeros(len(directions))

    def probe(modes: np.ndarray, shifts: Floats) -> Floats:
        energies, forces = bound.evaluate(positions + shifts)
        slope = (shifts * hessian.forces).sum(axis=(1, 2))
        np.maximum.at(drops, modes, hessian.energy_ev - energies - slope)
        return forces

    for distance in PROBE_DISTANCES:
        if not len(undecided := np.flatnonzero(drops <= REAL_DROP)):
            break
        shifts = distance * np.concatenate([directions[undecided], -directions[undecided]])
        undecided = np.tile(undecided, 2)
        strain = probe(undecided, shifts) - hessian.forces
        # A straight line stretches the bonds of a turning group. One Newton step lets them go.
        if stiff.size and (again := drops[undecided] <= REAL_DROP).any():
            relief = (strain.reshape(len(strain), -1) @ compliance).reshape(strain.shape)
            probe(undecided[again], (shifts + relief)[again])
    return drops
