"""Relaxation on the force interface."""

from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator
from ase.calculators.singlepoint import SinglePointCalculator
from ase.filters import Filter

from hessflow.arrays import Floats
from hessflow.methods.optimiser import ModelLBFGS
from hessflow.methods.springs import spring_hessian
from hessflow.potentials import BoundPotential
from hessflow.schemas.geometry import Geometry
from hessflow.schemas.vibration import Relaxation, RelaxSettings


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


def relax(bound: BoundPotential, atoms: Atoms, settings: RelaxSettings) -> tuple[Atoms, Relaxation]:
    """Relax the moving atoms of ``bound`` under the constraints of ``atoms``.

    The relaxed structure keeps its last forces, which are zero for the atoms that did not move.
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
