"""A layer's messages, over shared and moving edges.

Features are (atom, geometry, component, channel). *Shared* edges join two frozen atoms: they are
one constant sparse map, kept in factorised form, for every geometry. *Moving* edges belong to one
geometry each and number their ends ``atom * geometries + geometry``.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import torch
from e3nn import o3
from torch import Tensor

from hessflow.potentials.sevennet.kernels import kernels_for

Features = dict[o3.Irrep, Tensor]


class Coupling(NamedTuple):
    """All tensor-product paths from one irrep to another, with the linear layer that follows.

    Shapes: ``radial`` (hidden, path × channel); ``angular`` (harmonic, path × out × in);
    ``mixing`` (path × channel, output channel).
    """

    source: o3.Irrep
    target: o3.Irrep
    paths: int
    channels: int
    radial: Tensor
    angular: Tensor
    mixing: Tensor


class EdgeWeights(NamedTuple):
    """``radial`` (pair, path, channel), ``angular`` (edge, path, out, in), ``edges`` (edge, 3)."""

    radial: Tensor
    angular: Tensor
    edges: Tensor


class Convolution:
    """On a CPU, where one coupling's messages at a time stay in the cache."""

    def __init__(self, couplings: list[Coupling]) -> None:
        self.couplings = couplings

    def weights(self, hidden: Tensor, harmonics: Tensor, ends: Tensor) -> Iterator[EdgeWeights]:
        """What some edges contribute, from the radial network's last ``hidden`` layer."""
        for coupling in self.couplings:
            radial = (hidden @ coupling.radial).view(-1, coupling.paths, coupling.channels)
            angular = (harmonics @ coupling.angular).view(
                -1, coupling.paths, coupling.target.dim, coupling.source.dim
            )
            yield EdgeWeights(radial, angular, ends)

    def add_messages(
        self,
        total: Features,
        x: Features,
        shared: Iterable[EdgeWeights],
        moving: Iterable[EdgeWeights],
    ) -> Features:
        """``total`` plus the mixed messages from ``x``. There may be no ``moving`` weights."""
        targets = len(next(iter(total.values())))
        sums = {ir: part.flatten(0, 2) for ir, part in total.items()}
        for coupling, constant, changing in zip_longest(self.couplings, shared, moving):
            features = x[coupling.source].contiguous()
            messages = _FusedConvolution.apply(features, targets, *constant, *(changing or ()))
            rows = messages.reshape(-1, len(coupling.mixing))
            sums[coupling.target] = sums[coupling.target].addmm(rows, coupling.mixing)
        return {ir: sums[ir].view(part.shape) for ir, part in total.items()}

    def floats_per_target(self) -> int:
        """The messages that are in memory at once."""
        return 0  # too few to count


class _FusedConvolution(torch.autograd.Function):
    """One coupling's messages, (target, geometry, component, path, channel).

    It works on NumPy views: every torch call hands over the GIL, which stalls the other threads.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, targets: int, *weights: Tensor) -> Tensor:
        shared, moving = EdgeWeights(*weights[:3]), weights[3:]
        _, geometries, components, channels = x.shape
        _, paths, outputs, _ = shared.angular.shape
        ctx.kernels = kernels_for(components, channels)
        ctx.x, ctx.shared, ctx.moving = x.data.numpy(), _arrays(shared), _arrays(moving)
        messages = np.zeros((targets, geometries, outputs, paths, channels), np.float32)
        ctx.kernels.send(messages, ctx.x, *ctx.shared)
        if moving:
            ctx.kernels.send(_unbatched(messages), _unbatched(ctx.x), *ctx.moving)
        return torch.from_numpy(messages)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        d_messages = np.ascontiguousarray(gradient.numpy())
        d_rows, d_x, d_shared, d_moving = _unbatched(d_messages), None, None, []
        if ctx.needs_input_grad[0]:
            d_x = np.zeros_like(ctx.x)
            ctx.kernels.feature_gradient(d_x, d_messages, *ctx.shared)
        if ctx.needs_input_grad[2]:
            d_shared = np.zeros_like(ctx.shared[0])
            ctx.kernels.radial_gradient(d_shared, d_messages, ctx.x, *ctx.shared[1:])
        if ctx.moving:
            radial, angular, _ = ctx.moving
            d_moving = [np.zeros_like(radial), np.empty_like(angular), None]
            ctx.kernels.edge_gradient(*d_moving[:2], d_rows, _unbatched(ctx.x), *ctx.moving)
            if d_x is not None:
                ctx.kernels.feature_gradient(_unbatched(d_x), d_rows, *ctx.moving)
        gradients = d_x, None, d_shared, None, None, *d_moving
        return tuple(None if part is None else torch.from_numpy(part) for part in gradients)


def _unbatched(features: Any) -> Any:
    """All geometries as one large system."""
    return features.reshape(-1, 1, *features.shape[2:])


def _arrays(tensors: Sequence[Tensor]) -> list[Any]:
    return [tensor.data.numpy() for tensor in tensors]
