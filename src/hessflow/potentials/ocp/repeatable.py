"""Make a model a function of the geometry alone, since a Hessian divides any noise by its step.

EquiformerV2, eSCN and SCN roll each edge's frame by a random angle, and are only nearly blind to
it. A fixed seed would not do: the angles go by the edges' order, which changes with the batch and
whenever an atom gains a neighbour.

Every model keeps only an atom's nearest neighbours, which may be part of a crystal's shell or of
its own images. Round-off and an unstable sort choose that part anew when any atom moves.
"""

from typing import Any

import torch
from torch import Tensor

SHELL_WIDTH = 2e-3  # Å²; a hundred times the round-off, and 0.0002 Å at a distance of 5 Å

# The roll of a frame must jump somewhere on the sphere: here, opposite the middle row, which is far
# from the axes and diagonals that crystals are built along.
_REFERENCE = torch.linalg.matrix_exp(
    torch.tensor([[0, 0.43, -0.29], [-0.43, 0, -0.97], [0.29, 0.97, 0]], dtype=torch.float64)
)


def edge_frames(vectors: Tensor) -> Tensor:
    """Rotations (edge, 3, 3), in float64, whose middle row is the edge's direction."""
    reference = _REFERENCE.to(vectors.device)
    directions = torch.nn.functional.normalize(vectors.detach().double())
    # Two reflections make the shortest turn from the middle row to the edge.
    mirror = torch.nn.functional.normalize(directions + reference[1])[:, None]
    flipped = reference * reference.new_tensor([[1], [-1], [1]])
    return flipped - 2 * (flipped * mirror).sum(2, keepdim=True) * mirror


def shells(squared_distances: Tensor) -> Tensor:
    """Whole numbers, equal for distances that differ only by round-off."""
    return (squared_distances / SHELL_WIDTH).round()


class StableSorts(torch.overrides.TorchFunctionMode):
    """Makes fairchem sort each atom's neighbours by `shells`, and within those by their order."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.sort and args[0].is_floating_point():
            order = shells(args[0]).argsort(stable=True, **kwargs)
            return args[0].gather(kwargs["dim"], order), order
        return func(*args, **kwargs or {})


def fix_edge_frames(model: torch.nn.Module) -> None:
    for module in model.modules():
        if hasattr(module, "_init_edge_rot_mat"):
            vars(module)["_init_edge_rot_mat"] = lambda *given: edge_frames(given[-1]).float()
