"""Messages along the edges between frozen atoms, whose lengths and rotations are constants."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hessflow.arrays import Ints, Mask
from hessflow.potentials.dense import Dense
from hessflow.potentials.fairchem.edges import Edges
from hessflow.potentials.fairchem.frames import IMAGINARY, REAL, Frame
from hessflow.structures.neighbours import Pairs


class ComplexDense:
    """A complex matrix, applied in three real products rather than four (Gauss's trick)."""

    def __init__(self, weight: Tensor) -> None:
        real, imaginary = weight.chunk(2)
        self._real = Dense(real)
        self._into_real, self._into_imaginary = Dense(-real - imaginary), Dense(imaginary - real)

    def product(self, real: Tensor, imaginary: Tensor) -> tuple[Tensor, Tensor]:
        shared = self._real.product(real + imaginary)
        return (
            self._into_real.product(imaginary).add_(shared),
            self._into_imaginary.product(real).add_(shared),
        )

    def transposed(self, real: Tensor, imaginary: Tensor) -> tuple[Tensor, Tensor]:
        shared = self._real.transposed(real + imaginary)
        return (
            self._into_imaginary.transposed(imaginary).add_(shared),
            self._into_real.transposed(real).add_(shared),
        )


class Convolution:
    """Made from fairchem's ``Edgewise`` module, with its experts merged.

    The derivative is written out because autograd would keep and copy several times as much.
    """

    def __init__(self, module: Any, frame: Frame) -> None:
        first, second = module.so2_conv_1, module.so2_conv_2
        self._frame, self._width = frame, module.hidden_channels
        self._first, self._axial = first, first.fc_m0
        self._transverse = [ComplexDense(layer.fc.weight) for layer in first.so2_m_conv]
        self._blocks = [
            (frame.block(m, REAL), frame.block(m, IMAGINARY)) for m in range(1, frame.mmax + 1)
        ]

        weights = [second.fc_m0.weight, *(layer.fc.weight for layer in second.so2_m_conv)]
        channels = module.sphere_channels

        def path_weight(degree: int, m: int, part: int, input_degree: int) -> Tensor:
            degrees = frame.lmax + 1 - m
            blocks = weights[m].view(-1, degrees, channels, degrees, self._width)
            return blocks[part, degree - m, :, input_degree - m]

        self._mixers = [
            Dense(torch.cat([path_weight(degree, *path) for path in frame.paths(degree)], dim=1))
            for degree in range(frame.lmax + 1)
        ]
        self.bias: Tensor = second.fc_m0.bias.view(frame.lmax + 1, channels)

    def radial(self, invariants: Tensor) -> list[Tensor]:
        """For each m, the factors (edge, degree, channel) on the rotated ends."""
        parts = self._first.rad_func(invariants).split(self._first.edge_split_sizes, dim=1)
        return [part.unflatten(1, (-1, self._first.sphere_channels)) for part in parts]

    def hidden(self, ends: Tensor, radial: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """The first SO(2) layer and the gate, and the values that `hidden_gradient` needs.

        ``ends`` and the result are (geometry, edge, component, channel).
        """
        lmax = self._frame.lmax
        hidden = ends.new_empty(*ends.shape[:3], self._width)
        axial = self._axial.product((ends[:, :, : lmax + 1] * radial[0]).flatten(2))
        kept = [axial.unflatten(2, (-1, self._width))]
        gates, scalars, vectors = kept[0].split([lmax, 1, lmax], dim=2)
        gates.sigmoid_()
        hidden[:, :, :1] = functional.silu(scalars)
        torch.mul(vectors, gates, out=hidden[:, :, 1 : lmax + 1])
        for m, (matrix, blocks) in enumerate(zip(self._transverse, self._blocks, strict=True), 1):
            parts = matrix.product(*((ends[:, :, at] * radial[m]).flatten(2) for at in blocks))
            for part, at in zip(parts, blocks, strict=True):
                kept.append(part.unflatten(2, (-1, self._width)))
                torch.mul(kept[-1], gates[:, :, m - 1 :], out=hidden[:, :, at])
        return hidden, kept

    def hidden_gradient(self, gradient: Tensor, radial: list[Tensor], kept: list[Tensor]) -> Tensor:
        """The gradient with respect to the ``ends``, from that with respect to `hidden`."""
        lmax, channels = self._frame.lmax, self._first.sphere_channels
        by_ends = gradient.new_empty(*gradient.shape[:3], channels)
        gates, scalars, vectors = kept[0].split([lmax, 1, lmax], dim=2)
        by_axial = torch.empty_like(kept[0])
        by_gates, by_scalars, by_vectors = by_axial.split([lmax, 1, lmax], dim=2)
        torch.mul(gradient[:, :, 1 : lmax + 1], vectors, out=by_gates)
        torch.mul(gradient[:, :, 1 : lmax + 1], gates, out=by_vectors)
        torch.ops.aten.silu_backward(gradient[:, :, :1], scalars, grad_input=by_scalars)
        for m, (matrix, blocks) in enumerate(zip(self._transverse, self._blocks, strict=True), 1):
            parts = matrix.transposed(
                *((gradient[:, :, at] * gates[:, :, m - 1 :]).flatten(2) for at in blocks)
            )
            for part, at, ungated in zip(parts, blocks, kept[2 * m - 1 : 2 * m + 1], strict=True):
                by_gates[:, :, m - 1 :].addcmul_(gradient[:, :, at], ungated)
                torch.mul(part.unflatten(2, (-1, channels)), radial[m], out=by_ends[:, :, at])
        torch.ops.aten.sigmoid_backward(by_gates, gates, grad_input=by_gates)
        axial = self._axial.transposed(by_axial.flatten(2)).unflatten(2, (-1, channels))
        torch.mul(axial, radial[0], out=by_ends[:, :, : lmax + 1])
        return by_ends

    def mix(self, sums: Tensor, receiver_count: int) -> Tensor:
        """The second SO(2) layer on `Frame.path_sums`: (geometry, receiver, harmonic, channel)."""
        parts = sums.split([count * receiver_count for count in self._frame.sum_counts()], dim=1)
        mixed = [
            mixer(part.reshape(len(sums), receiver_count, -1, mixer.in_features))
            for mixer, part in zip(self._mixers, parts, strict=True)
        ]
        return torch.cat(mixed, dim=2)


class FrozenEdges:
    """A group of frozen edges, small enough to be worked on within the processor's cache."""

    def __init__(self, edges: Edges, frame: Frame, atom_count: int, edges_per_pass: int) -> None:
        self.receivers, slots = edges.receivers.unique(return_inverse=True)
        self.atoms: Ints = torch.cat([edges.receivers, edges.senders]).unique().cpu().numpy()
        self.gather = frame.gather(edges, atom_count)
        self.path_sums = frame.path_sums(edges, slots, len(self.receivers))
        axial = edges.out_of_frame[:, :, : frame.lmax + 1]
        self._bias_weights = axial.new_zeros(len(self.receivers), *axial.shape[1:])
        self._bias_weights.index_add_(0, slots, axial)
        self._invariants = edges.invariants
        self._geometries_per_pass = max(1, edges_per_pass // len(slots))
        self._radial: dict[Convolution, list[Tensor]] = {}
        self._undisturbed: dict[Convolution, Tensor] = {}

    def messages(self, layer: Convolution, features: Tensor, influenced: Mask) -> Tensor:
        """The sum for each receiver, from ``features`` (geometry, atom, harmonic, channel).

        Atoms that are not ``influenced`` have the features that they have in the bare slab.
        """
        if influenced[self.atoms].any():
            if layer not in self._radial:
                self._radial[layer] = layer.radial(self._invariants)
            return self._messages(layer, features, self._radial[layer])
        if layer not in self._undisturbed:
            radial = layer.radial(self._invariants)
            self._undisturbed[layer] = self._messages(layer, features[:1].detach(), radial)
        return self._undisturbed[layer].expand(len(features), -1, -1, -1)

    def _messages(self, layer: Convolution, features: Tensor, radial: list[Tensor]) -> Tensor:
        sums = [
            _PathSums.apply(part, self, layer, radial)
            for part in features.split(self._geometries_per_pass)
        ]
        return layer.mix(torch.cat(sums), len(self.receivers)) + self._bias_weights @ layer.bias


class _PathSums(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, edges: FrozenEdges, layer: Convolution, radial: list[Tensor]
    ) -> Tensor:
        ends = edges.gather.product(features.flatten(1, 2))
        ends = ends.view(len(features), len(radial[0]), -1, 2 * features.shape[3])
        hidden, kept = layer.hidden(ends, radial)
        ctx.save_for_backward(*kept)
        ctx.constants = edges, layer, radial, features.shape, hidden.shape
        return edges.path_sums.product(hidden.flatten(1, 2))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        edges, layer, radial, shape, hidden_shape = ctx.constants
        by_hidden = edges.path_sums.transposed(gradient).view(hidden_shape)
        by_ends = layer.hidden_gradient(by_hidden, radial, ctx.saved_tensors)
        by_features = edges.gather.transposed(by_ends.view(shape[0], -1, shape[3]))
        return by_features.view(shape), None, None, None


def grouped(edges: Pairs, influenced_by_layer: list[Mask], size: int) -> Iterator[Pairs]:
    """Groups of at most ``size`` edges, each first influenced in the same layer."""
    idle_layers = sum(~(mask[edges.first] | mask[edges.second]) for mask in influenced_by_layer)
    for level in np.unique(idle_layers):
        members = np.flatnonzero(idle_layers == level)
        members = members[edges.first[members].argsort(kind="stable")]
        yield from map(edges.select, np.array_split(members, -(-len(members) // size)))
