"""Edges as the eSCN backbone sees them, and their messages by the model's own modules."""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class Edges(NamedTuple):
    """Each edge has a frame whose components are ordered by m, then part, then degree.

    Attributes
    ----------
    invariants
        The length and the two elements, embedded, (edge, feature).
    into_frame, out_of_frame
        Rotations, (edge, component, harmonic) and back. The second includes the cutoff envelope.
    """

    receivers: Tensor
    senders: Tensor
    invariants: Tensor
    into_frame: Tensor
    out_of_frame: Tensor

    @classmethod
    def embed(
        cls, backbone: Any, numbers: Tensor, receivers: Tensor, senders: Tensor, vectors: Tensor
    ) -> "Edges":
        lengths = vectors.norm(dim=1)
        invariants = [
            backbone.distance_expansion(lengths),
            backbone.source_embedding(numbers[senders]),
            backbone.target_embedding(numbers[receivers]),
        ]
        into_frame, out_of_frame = backbone.backend.prepare_wigner(
            *backbone._get_rotmat_and_wigner(vectors),
            backbone.mappingReduced,
            backbone.coefficient_index,
        )
        out_of_frame = out_of_frame * backbone.envelope(lengths / backbone.cutoff)[:, None, None]
        return cls(
            receivers, senders, torch.cat(invariants, dim=1), into_frame.contiguous(), out_of_frame
        )

    def split(self, size: int) -> list["Edges"]:
        return [Edges(*part) for part in zip(*(field.split(size) for field in self), strict=True)]

    def add_environment(self, backbone: Any, features: Tensor) -> Tensor:
        """Add these edges' share of the initial ``features`` (node, harmonic, channel)."""
        return backbone.edge_degree_embedding.forward_chunk(
            features, self.invariants, self.receivers, self.out_of_frame
        )

    def messages(self, convolution: Any, features: Tensor) -> Tensor:
        """What each edge adds to its receiver, (edge, harmonic, channel)."""
        ends = [features.index_select(0, nodes) for nodes in (self.senders, self.receivers)]
        rotated = self.into_frame @ torch.cat(ends, dim=2)
        hidden, gates = convolution.so2_conv_1(rotated, self.invariants)
        return self.out_of_frame @ convolution.so2_conv_2(convolution.act(gates, hidden))
