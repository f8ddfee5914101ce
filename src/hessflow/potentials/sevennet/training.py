"""Train SevenNet on the frozen-slab path, and write the result as a stock checkpoint."""

from collections.abc import Collection
from typing import Any

import numpy as np
import sevenn
import sevenn._keys as keys
import torch
from ase import Atoms
from torch import Tensor

from hessflow.arrays import Floats, Ints
from hessflow.potentials.hardware import (
    full_precision,
    in_parallel_batches,
    one_thread_per_operation,
)
from hessflow.potentials.names import PotentialName
from hessflow.potentials.sevennet.frozen_slab import BoundSevenNet, FrozenSlab
from hessflow.potentials.sevennet.gpu_replay import Replays, replays_for
from hessflow.potentials.sevennet.network import Network
from hessflow.potentials.sevennet.potential import SevenNetPotential
from hessflow.potentials.training import RECORD, BoundTrainable, TrainablePotential

NO_ACCELERATORS = {
    keys.CUEQUIVARIANCE_CONFIG: {"use": False},
    keys.USE_FLASH_TP: False,
    keys.USE_OEQ: False,
}


class TrainableSevenNet(TrainablePotential, SevenNetPotential):
    """Every weight is trained; biases, task embeddings, the radial basis and the scales are not."""

    def __init__(self, name: PotentialName, numbers: Collection[int]) -> None:
        super().__init__(name, tuned=True)
        self._require_tuned()
        self._network = network = Network(self._model, self.method.task)
        self._replays = replays_for(network)
        self._species = [network.species_of[z] for z in sorted({*numbers} & {*network.species_of})]
        stock = [network.modules["onehot_to_feature_x"], *network.readout]
        stock += [layer.radial_hidden for layer in network.layers]
        shared = [weight for module in stock for weight in _weights_of(module).values()]
        self._start_training([*self._matrices(network), *shared])

    def _bind(self, atoms: Atoms, moving: Ints) -> BoundTrainable:
        return _BoundTrainable(self._network, self._replays, atoms, moving, self.weights)

    def _matrices(self, network: Network) -> list[Tensor]:
        return [matrix for layer in network.layers for matrix in layer.matrices(self._species)]

    def _checkpoint(self, record: dict[str, Any]) -> object:
        config = self._config | NO_ACCELERATORS | {"version": sevenn.__version__, RECORD: record}
        state = self._model.state_dict() | self._stock_weights()
        return {"config": config, "model_state_dict": {k: v.cpu() for k, v in state.items()}}

    @torch.enable_grad()
    @full_precision()
    def _stock_weights(self) -> dict[str, Tensor]:
        """Each entry of a matrix is one stock weight times a factor; autograd knows which."""
        trainable = [(weight, weight.requires_grad) for weight in self._model.parameters()]
        before = self._matrices(Network(self._model, self.method.task, differentiable=True))
        changes = [new - old for new, old in zip(self.weights, before, strict=False)]
        stock = _weights_of(self._model)
        factors, pulls = (
            torch.autograd.grad(before, [*stock.values()], of, retain_graph=True, allow_unused=True)
            for of in ([torch.ones_like(each) for each in before], changes)
        )
        for weight, was in trainable:
            weight.requires_grad_(was)
        return {
            # A task's embedding cancels out of the matrices, but for round-off.
            name: (weight + (pull / factor**2).where(factor > 1e-3 * factor.max(), 0)).detach()
            for (name, weight), factor, pull in zip(stock.items(), factors, pulls, strict=True)
            if factor is not None and factor.any()
        }


class _BoundTrainable(BoundTrainable, BoundSevenNet):
    def __init__(
        self,
        network: Network,
        replays: Replays | None,
        atoms: Atoms,
        moving: Ints,
        weights: list[Tensor],
    ) -> None:
        super().__init__(network, replays, atoms, moving)
        self._weights = weights

    def _add_energy_gradient(self, positions: Floats, factors: Floats) -> None:
        pairs, geometry = self._neighbours.moving_pairs(positions)
        device, shell = self._network.device, np.union1d(self.moving, pairs.second)

        @torch.enable_grad()
        def gradient(batch: Ints) -> tuple[Tensor, ...]:
            rows = slice(*np.searchsorted(geometry, [batch[0], batch[-1] + 1]))
            own = pairs.select(rows)
            vectors = torch.as_tensor(own.vectors, device=device).float()
            energies = slab.energies(own, geometry[rows] - batch[0], len(batch), vectors)
            total = energies @ torch.as_tensor(factors[batch], device=device)
            return torch.autograd.grad(
                total, self._weights, retain_graph=True, materialize_grads=True
            )

        with torch.enable_grad(), full_precision(), one_thread_per_operation() as cores:
            frozen = self._neighbours.frozen_pairs
            slab = FrozenSlab(self._network, self.atoms.numbers, frozen, shell)
            # Each batch goes back through the slab too, so on a CPU there is only one per core.
            cost = slab.bytes_per_geometry(len(geometry) / len(positions))
            cost = 1 if device.type == "cpu" else 2 * cost
            self._accumulate(
                in_parallel_batches(gradient, len(positions), cost, device.type, cores)
            )


def _weights_of(module: torch.nn.Module) -> dict[str, Tensor]:
    return {name: each for name, each in module.named_parameters() if name.endswith("weight")}
