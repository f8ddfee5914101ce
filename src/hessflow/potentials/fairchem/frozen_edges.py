"""Messages along the edges between frozen atoms, whose lengths and rotations are constants."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hessflow.arrays import Ints, Mask
from hessflow.potentials.fairchem.convolution import Convolution
from hessflow.potentials.fairchem.edges import Edges
from hessflow.potentials.fairchem.frames import Frame
from hessflow.structures.neighbours import Pairs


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
