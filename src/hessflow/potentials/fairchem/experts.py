"""Mix UMA's experts once per system, rather than in every force call."""

from copy import deepcopy
from functools import lru_cache
from typing import Any

import torch
from fairchem.core.models.uma.nn.mole import MOLE
from torch import Tensor

from hessflow.potentials.dense import Dense


def merged_blocks(backbone: Any, numbers: Tensor, state: Tensor) -> Any:
    """A copy of the layers, for these atomic ``numbers`` and embedded charge, spin and task."""
    return _merged(backbone, tuple(sorted(numbers.tolist())), tuple(state[0].tolist()))


@lru_cache(maxsize=1)  # a job binds one system several times
def _merged(backbone: Any, composition: tuple[int, ...], embedding: tuple[float, ...]) -> Any:
    device = backbone.sphere_embedding.weight.device
    numbers, state = (torch.tensor(each, device=device) for each in (composition, [embedding]))
    backbone.set_MOLE_coefficients(numbers, torch.zeros_like(numbers), state)
    # deepcopy takes whatever its memo holds for an object in place of a copy.
    memo: dict[int, Any] = {id(weight): weight for weight in backbone.blocks.parameters()}
    for layer in backbone.blocks.modules():
        if isinstance(layer, MOLE):
            shares = layer.global_mole_tensors.expert_mixing_coefficients
            weight = (shares @ layer.weights.flatten(1)).view(layer.weights.shape[1:])
            memo[id(layer)] = Dense(weight, layer.bias)
        elif isinstance(layer, torch.nn.Linear) and not layer.weight.requires_grad:
            memo[id(layer)] = Dense(layer.weight, layer.bias)
    return deepcopy(backbone.blocks, memo)
