"""EMT with the habits of an OC20 model, for tests that need no fairchem-core 1."""

import numpy as np
from ase.calculators.emt import EMT

from hessflow.potentials import Evaluation
from hessflow.potentials.calculators import BoundCalculator, EMTPotential
from hessflow.structures.adsorbate import OC20_TAGS

METHOD = {"name": "ocp:model", "backend": "ocp", "task": "adsorption", "fingerprint": "model"}


class BoundDirect(BoundCalculator):
    """The energies come from a head of their own, which errs by 30 meV."""

    def _evaluate(self, positions):
        energies, forces = super()._evaluate(positions)
        return Evaluation(energies + 0.03 * np.sin(40 * positions.sum(axis=(1, 2))), forces)


class DirectEMT(EMTPotential):
    def __init__(self):
        super().__init__()
        self.method, self.tags = self.method.model_copy(update=METHOD), []

    def _bind(self, atoms, moving):
        self.tags.append(atoms.arrays[OC20_TAGS].tolist())
        return BoundDirect(EMT(), atoms, moving, conservative=False)
