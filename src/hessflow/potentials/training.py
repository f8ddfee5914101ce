"""A potential whose weights can be trained, and its optimiser.

A few directions in a network's weights shift every atom's energy at once. They limit plain Adam to
steps too short for the rest.

A loss on forces needs ∂F/∂θ, for which the packages differentiate twice. For conservative forces,
v·F is minus the slope of the energy along v, so its gradient by the weights is a difference of two
*energy* gradients. Those are first derivatives, which the frozen-slab paths already give.
"""

import logging
import os
from abc import abstractmethod
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ase import Atoms
from torch import Tensor

from hessflow.arrays import Floats
from hessflow.errors import PotentialError, SettingsError
from hessflow.potentials.interface import BoundPotential, Potential
from hessflow.schemas.method import Method, Training

MOMENTUM, MEMORY = 0.9, 0.99
REFRESH = 20  # steps between eigendecompositions
DAMPING = 1.5  # of the mean size; directions that the data hardly touch stay nearly as they were
RECORD = "_hessflow_training"  # where a checkpoint keeps its `Training`
NUDGE = 0.005  # Å; the difference's error is about a thousandth, from round-off and anharmonicity
SMALLEST_SCALE = 1e-2  # so that weights that start at zero can move

logger = logging.getLogger(__name__)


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


class BoundStudent(BoundPotential):
    """Valid until the weights next change."""

    _weights: list[Tensor]

    def learn(self, positions: Floats, by_energies: Floats, by_forces: Floats) -> None:
        """Add to the weights' gradient, given a loss's derivatives by an `Evaluation` there."""
        sizes = np.linalg.norm(by_forces, axis=2).max(axis=1).clip(1e-12) / NUDGE
        nudges = by_forces / sizes[:, None, None]
        self._learn_energies(
            np.concatenate([positions + nudges, positions - nudges]),
            np.concatenate([by_energies - sizes, by_energies + sizes]) / 2,
        )

    @abstractmethod
    def _learn_energies(self, positions: Floats, factors: Floats) -> None:
        """Add the gradient of the sum of the energies, each times its factor."""

    def _add_gradients(self, batches: Iterable[Iterable[Tensor | None]]) -> None:
        """Each batch has a part for every weight, or None for one that it does not use."""
        for parts in batches:
            for weight, part in zip(self._weights, parts, strict=True):
                if part is not None:
                    weight.grad = part if weight.grad is None else weight.grad + part


class Student(Potential):
    """A private copy of a model, with its optimiser and its best weights so far."""

    def _require_tuned(self) -> None:
        if not self.tuned:
            raise PotentialError(
                f"{self.method.name} cannot be trained here, since the tuned path cannot reproduce "
                "it; --export writes the training set for its package's own trainer"
            )

    def _start_training(self, weights: Iterable[Tensor]) -> None:
        self.weights = [each.requires_grad_() for each in weights]
        # The layers' weights differ in size a thousandfold, so each moves in proportion to its own.
        scales = [each.detach().square().mean().sqrt().item() for each in self.weights]
        floor = SMALLEST_SCALE * float(np.median(scales))
        self._optimiser = Soap(
            [
                {"params": [each], "scale": max(scale, floor)}
                for each, scale in zip(self.weights, scales, strict=True)
            ],
            {},
        )
        self.keep_as_best()

    def update(self, rate: float) -> None:
        """Step along the gradient that was learnt since the last update."""
        for group in self._optimiser.param_groups:
            group["lr"] = rate * group["scale"]
        try:
            self._optimiser.step()
        except torch.linalg.LinAlgError as error:
            raise PotentialError("the gradient overflowed") from error
        self._optimiser.zero_grad()

    def keep_as_best(self) -> None:
        self._best = [each.detach().clone() for each in self.weights]

    def return_to_best(self) -> None:
        self._set_weights(self._best)

    def save_state(self, file: Path, notes: str) -> None:
        """All that `load_state` needs to carry on as if nothing had happened."""
        weights = [each.detach() for each in self.weights]
        _save([weights, self._best, self._optimiser.state_dict(), notes], file)

    def load_state(self, file: Path) -> str:
        """Returns the notes."""
        weights, self._best, optimiser, notes = torch.load(file, self.device, weights_only=True)
        self._set_weights(weights)
        self._optimiser.load_state_dict(optimiser)
        return notes

    def save_checkpoint(self, file: Path, training: Training) -> None:
        _save(self._checkpoint(training.model_dump()), file)

    @abstractmethod
    def _checkpoint(self, record: dict[str, Any]) -> object:
        """What the model's own package loads, with the present weights and the ``record``."""

    @torch.no_grad()
    def _set_weights(self, values: list[Tensor]) -> None:
        for weight, value in zip(self.weights, values, strict=True):
            weight.copy_(value)


def warn_of_untrained_elements(method: Method, atoms: Atoms) -> None:
    if method.training and not set(atoms.symbols) <= set(method.training.elements):
        _warn_once(method.name, ", ".join(method.training.elements))


@cache
def _warn_once(name: str, elements: str) -> None:
    logger.warning(
        "%s was fine-tuned on %s only; with other elements it may be worse than its base model",
        name,
        elements,
    )


def _save(content: object, file: Path) -> None:
    """The file is whole or as it was, whenever the process is killed."""
    partial = file.with_name(f"{file.name}.partial")
    try:
        with partial.open("wb") as stream:
            torch.save(content, stream)
            stream.flush()
            os.fsync(stream.fileno())
    except (OSError, RuntimeError) as error:  # the second is torch's, for a full disk
        partial.unlink(missing_ok=True)
        raise SettingsError(f"cannot write {file} ({error}); the run can be resumed") from error
    partial.replace(file)
