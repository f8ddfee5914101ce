"""Relaxation with ASE's optimisers, on the force interface."""

from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator
from ase.filters import Filter
from ase.optimize import BFGS, LBFGS

from hessflow.potentials import BoundPotential
from hessflow.schemas.geometry import Geometry
from hessflow.schemas.vibration import Relaxation, RelaxSettings

LARGEST_FOR_BFGS = 150  # moving atoms; beyond it, diagonalising costs more than the forces


class BoundAsCalculator(Calculator):
    """Lets ASE's optimisers drive a bound potential. Frozen atoms get zero force."""

    implemented_properties = ("energy", "forces")

    def __init__(self, bound: BoundPotential) -> None:
        super().__init__()
        self.bound = bound

    def calculate(self, atoms: Atoms, *args: Any) -> None:
        super().calculate(atoms, *args)
        energies, moving_forces = self.bound.evaluate(atoms.positions[None, self.bound.moving])
        forces = np.zeros((len(atoms), 3))
        forces[self.bound.moving] = moving_forces[0]
        self.results = {"energy": energies[0], "forces": forces}


def relax(bound: BoundPotential, atoms: Atoms, settings: RelaxSettings) -> tuple[Atoms, Relaxation]:
    """Relax the moving atoms of ``bound`` under the constraints of ``atoms``."""
    relaxed = atoms.copy()
    relaxed.calc = BoundAsCalculator(bound)
    initial_energy = relaxed.get_potential_energy(apply_constraint=False)
    kind = BFGS if len(bound.moving) <= LARGEST_FOR_BFGS else LBFGS
    with kind(Filter(relaxed, indices=bound.moving), logfile=None) as optimiser:
        converged = optimiser.run(fmax=settings.fmax, steps=settings.max_steps)
    return relaxed.copy(), Relaxation(
        initial_geometry=Geometry.from_atoms(atoms),
        initial_energy_ev=initial_energy,
        steps=optimiser.nsteps,
        converged=bool(converged),
    )
