"""One input irrep's messages to one output irrep, over shared and moving edges.

Features are (atom, geometry, component, channel). *Shared* edges join two frozen atoms: they are
one constant sparse map, kept in factorised form, for every geometry. *Moving* edges belong to one
geometry each and number their ends ``atom * geometries + geometry``.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from hessflow.potentials.sevennet.kernels import kernels_for


class EdgeWeights(NamedTuple):
    """``radial`` (pair, path, channel), ``angular`` (edge, path, out, in), ``edges`` (edge, 3)."""

    radial: Tensor
    angular: Tensor
    edges: Tensor


def convolve_with_kernels(
    x: Tensor, targets: int, shared: EdgeWeights, moving: EdgeWeights | None
) -> Tensor:
    """Messages (target, geometry, component, path, channel), on a CPU."""
    return _FusedConvolution.apply(x.contiguous(), targets, shared, *(moving or ()))


def convolve_with_torch(
    x: Tensor, targets: int, shared: EdgeWeights, moving: EdgeWeights | None
) -> Tensor:
    """As `convolve_with_kernels`, on any device."""

    def send(x: Tensor, targets: int, weights: EdgeWeights) -> Tensor:
        target, source, pair = weights.edges.T
        coupled = torch.einsum("epma,egac->egmpc", weights.angular, x[source])
        per_edge = coupled * weights.radial[pair, None, None]
        return x.new_zeros(targets, *per_edge.shape[1:]).index_add_(0, target, per_edge)

    messages = send(x, targets, shared)
    if moving is None:
        return messages
    return messages + send(_unbatched(x), targets * x.shape[1], moving).view(messages.shape)


class _FusedConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, targets: int, shared: EdgeWeights, *moving: Tensor) -> Tensor:
        _, geometries, components, channels = x.shape
        _, paths, outputs, _ = shared.angular.shape
        ctx.kernels, ctx.shared = kernels_for(components, channels), shared
        ctx.save_for_backward(x, *moving)
        messages = x.new_zeros(targets, geometries, outputs, paths, channels)
        ctx.kernels.send(*_arrays(messages, x, *shared))
        if moving:
            ctx.kernels.send(*_arrays(_unbatched(messages), _unbatched(x), *moving))
        return messages

    @staticmethod
    def backward(ctx: Any, d_messages: Tensor) -> tuple[Tensor | None, ...]:
        x, radial, angular, edges = ctx.saved_tensors
        d_messages = d_messages.contiguous()
        d_x, d_radial, d_angular = None, torch.zeros_like(radial), torch.empty_like(angular)
        d_rows, moving = _unbatched(d_messages), (radial, angular, edges)
        ctx.kernels.edge_gradient(*_arrays(d_radial, d_angular, d_rows, _unbatched(x), *moving))
        if ctx.needs_input_grad[0]:
            d_x = torch.zeros_like(x)
            ctx.kernels.feature_gradient(*_arrays(d_x, d_messages, *ctx.shared))
            ctx.kernels.feature_gradient(*_arrays(_unbatched(d_x), d_rows, *moving))
        return d_x, None, None, d_radial, d_angular, None


def _unbatched(tensor: Tensor) -> Tensor:
    """All geometries as one large system."""
    return tensor.flatten(0, 1).unsqueeze(1)


def _arrays(*tensors: Tensor) -> list[Any]:
    return [tensor.numpy(force=True) for tensor in tensors]
