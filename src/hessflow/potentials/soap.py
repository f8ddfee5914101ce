"""The optimiser SOAP: Adam in the eigenbases of each weight matrix's gradients.

A few directions in a network's weights shift every atom's energy at once. They limit plain Adam to
steps too short for the rest.
"""

from typing import Any

import torch
from torch import Tensor

MOMENTUM, MEMORY = 0.9, 0.99
REFRESH = 20  # steps between eigendecompositions
DAMPING = 1.5  # of the mean size; directions that the data hardly touch stay nearly as they were


class Soap(torch.optim.Optimizer):
    """Each group is one tensor, whose last two axes are its matrices."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            (weight,) = group["params"]
            if weight.grad is not None:
                gradient = weight.grad if weight.dim() > 1 else weight.grad[:, None, None]
                step = _step(gradient, self.state[weight])
                weight.sub_(step.view_as(weight), alpha=group["lr"])


def _step(gradient: Tensor, state: dict[str, Any]) -> Tensor:
    def average(name: str, value: Tensor, memory: float) -> Tensor:
        if name not in state:
            state[name] = torch.zeros_like(value)
        return state[name].lerp_(value, 1 - memory) / (1 - memory**count)

    count = state["count"] = state.get("count", 0) + 1
    for side, matrix in ("left", gradient), ("right", gradient.mT):
        covariance = average(f"{side} covariance", matrix @ matrix.mT, MEMORY)
        if count % REFRESH == 0 or count in (1, 2, 4, 8):
            state[side] = torch.linalg.eigh(covariance / covariance.max().clamp(1e-30))[1]
    left, right = state["left"], state["right"]
    size = average("squares", (left.mT @ gradient @ right) ** 2, MEMORY).sqrt()
    mean = left.mT @ average("mean", gradient, MOMENTUM) @ right
    return left @ (mean / (size + DAMPING * size.mean() + 1e-30)) @ right.mT
