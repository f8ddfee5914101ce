"""Batches of whole structures through fairchem's own code."""

from typing import Any

import numpy as np
import torch
from ase import Atoms
from fairchem.core.datasets import data_list_collater
from torch import Tensor

from hessflow.arrays import Floats, Ints
from hessflow.potentials.hardware import full_precision, in_batches
from hessflow.potentials.interface import BoundPotential, Evaluation
from hessflow.potentials.ocp.model import Model
from hessflow.potentials.ocp.repeatable import StableSorts

STOCK_BYTES_PER_ATOM = 16e6  # 50 edges, each with a few of EquiformerV2's grids


class BoundStock(BoundPotential):
    # Most of these models predict forces directly, and every one's energy jumps where an atom
    # swaps its last neighbour for another.
    conservative = False
    bytes_per_atom = STOCK_BYTES_PER_ATOM

    def __init__(self, model: Model, atoms: Atoms, moving: Ints) -> None:
        super().__init__(atoms, moving)
        self.model = model

    def _evaluate(self, positions: Floats) -> Evaluation:
        def evaluate(part: Ints) -> Evaluation:
            geometries = np.tile(self.atoms.positions, (len(part), 1, 1))
            geometries[:, self.moving] = positions[part]
            batch = self._batch(geometries).to(self.model.device)
            energies, forces = self.model.in_units(self._outputs(batch), batch)
            return Evaluation(energies.numpy(), forces.numpy()[:, self.moving])

        needed = self.bytes_per_atom * len(self.atoms)
        with full_precision(), torch.no_grad():
            return Evaluation.join(in_batches(evaluate, len(positions), needed, self.model.device))

    def _batch(self, geometries: Floats) -> Any:
        atoms, graphs = self.atoms.copy(), []
        for atoms.positions in geometries:
            graphs.append(self.model.converter.convert(atoms))
        return data_list_collater(graphs, otf_graph=True)

    def _outputs(self, batch: Any) -> dict[str, Tensor]:
        # The trainer's `predict` would search the whole model for scale factors each time.
        with StableSorts():
            return self.model.trainer._forward(batch)
