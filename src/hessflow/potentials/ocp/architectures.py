"""The paper's four architectures, doing once whatever is equal in the geometries of a batch."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from fairchem.core.models.equiformer_v2.so3 import SO3_Embedding
from torch import Tensor
from torch.nn import functional
from torch_geometric.utils import to_dense_batch

from hessflow.potentials.dense import Dense
from hessflow.potentials.ocp.repeatable import edge_frames
from hessflow.potentials.ocp.stock import STOCK_BYTES_PER_ATOM

# On a CPU, so few that their messages stay in the cache.
ATOMS_AT_ONCE = {"cpu": 8, "cuda": 256}
EDGES_AT_ONCE = {"cpu": 128, "cuda": 1 << 16}


class Edges(NamedTuple):
    """``sources``, ``kinds`` and ``exists`` are (atom, neighbour); the rest have a row per kind."""

    sources: Tensor
    kinds: Tensor
    exists: Tensor
    features: Tensor
    elements: Tensor
    to_edge: Tensor
    from_edge: Tensor


class Equiformer:
    """EquiformerV2, which calculates each kind of edge and each state of an atom once.

    Edges are of one *kind* if their vectors and elements are equal, and atoms are in one *state* if
    everything that has reached them so far is. Features are (row, coefficient, channel); on edges
    the coefficients stay in order of m, which is how the convolutions want them.
    """

    bytes_per_atom = 1e6

    def __init__(self, network: Any) -> None:
        self.network = network
        (self.lmax,), (self.mmax,) = network.lmax_list, network.mmax_list
        self.by_m = network.mappingReduced.to_m.argmax(1)
        grid = network.SO3_grid[self.lmax][self.mmax]
        self.to_grid = Dense(grid.to_grid_mat.flatten(0, 1)[:, self.by_m])
        self.from_grid = Dense(grid.from_grid_mat.flatten(0, 1)[:, self.by_m].T)
        self.chunk = ATOMS_AT_ONCE[self.by_m.device.type]

    def __call__(self, batch: Any) -> dict[str, Tensor]:
        network, edges, numbers = self.network, self._edges(batch), batch.atomic_numbers
        atoms, states = _distinct(numbers[:, None], edges.kinds)
        features = self._embedding(edges, atoms)
        features[:, 0] += network.sphere_embedding(numbers[atoms])
        for block in network.blocks:
            atoms, refined = _distinct(states[:, None], states[edges.sources])
            update = self._attention(block.ga, block.norm_1(features), states, edges, atoms)
            features, states = features[states[atoms]] + update, refined
            features += self._on_atoms(block.ffn, block.norm_2(features))
        features = network.norm(features)
        energies = self._on_atoms(network.energy_block, features)[:, 0, 0] / network.avg_num_nodes
        energies = energies[states]
        if network.use_energy_lin_ref:
            energies = energies + network.energy_lin_ref[numbers]
        forces, moving = torch.zeros_like(batch.pos), torch.where(batch.is_moving)[0]
        forces[moving] = self._attention(network.force_block, features, states, edges, moving)[
            :, 1:4, 0
        ]
        return {"energy": energies.view(len(batch.natoms), -1).sum(1), "forces": forces}

    def _edges(self, batch: Any) -> Edges:
        network, graph = self.network, self.network.generate_graph(batch)
        vectors, elements = graph.edge_distance_vec, batch.atomic_numbers[graph.edge_index.T]
        examples, kinds = _distinct(vectors.view(torch.int32).long(), elements)
        sources, receivers = graph.edge_index
        columns = torch.stack([sources, kinds], 1)
        table, exists = to_dense_batch(columns, receivers, -1, batch_size=len(batch.pos))
        (rotation,) = network.SO3_rotation
        rotation.set_wigner(edge_frames(vectors[examples]))
        kept = rotation.mapping.coefficient_idx(self.lmax, self.mmax)[self.by_m]
        scale = rotation.mapping.get_rotate_inv_rescale(self.lmax, self.mmax)[0, :, self.by_m]
        to_edge, elements = rotation.wigner[:, kept], elements[examples]
        features = network.distance_expansion(graph.edge_distance[examples])
        features = _with_elements(network, features, elements)
        sources, kinds = table.unbind(2)
        return Edges(sources, kinds, exists, features, elements, to_edge, to_edge * scale.T)

    def _embedding(self, edges: Edges, atoms: Tensor) -> Tensor:
        layer = self.network.edge_degree_embedding
        radial = layer.rad_func(_with_elements(layer, edges.features, edges.elements))
        messages = edges.from_edge[:, : self.lmax + 1].mT @ radial.unflatten(1, (self.lmax + 1, -1))
        weights = edges.exists[atoms] / layer.rescale_factor
        sums = functional.embedding_bag(
            edges.kinds[atoms].clamp(0), messages.flatten(1), mode="sum", per_sample_weights=weights
        )
        return sums.unflatten(1, messages.shape[1:])

    def _attention(
        self, layer: Any, features: Tensor, states: Tensor, edges: Edges, atoms: Tensor
    ) -> Tensor:
        """The update of these ``atoms``. ``features`` has a row for each state."""
        radial = layer.so2_conv_1.rad_func(_with_elements(layer, edges.features, edges.elements))
        heads, sums = layer.num_heads, []
        for chunk in atoms.split(self.chunk):
            kinds, exists = edges.kinds[chunk], edges.exists[chunk, :, None]
            sources, to_edge = features[states[edges.sources[chunk]]], edges.to_edge[kinds]
            own = (to_edge.flatten(1, 2) @ features[states[chunk]]).unflatten(1, to_edge.shape[1:3])
            inputs = torch.cat([to_edge @ sources, own], 3).flatten(0, 1)
            hidden, scalars = _convolution(layer.so2_conv_1, inputs, radial[kinds.ravel()])
            logits, gates = scalars.tensor_split([heads * layer.attn_alpha_channels], 1)
            hidden = self.from_grid(functional.silu(self.to_grid(hidden.mT), inplace=True)).mT
            hidden[:, 0] = functional.silu(gates)
            values, _ = _convolution(layer.so2_conv_2, hidden)
            logits = layer.alpha_act(layer.alpha_norm(logits.reshape(*kinds.shape, heads, -1)))
            logits = (logits * layer.alpha_dot).sum(3).masked_fill(~exists, -1e30)
            weights = (logits.softmax(1) * exists).view(-1, 1, heads, 1)
            values.unflatten(2, (heads, -1)).mul_(weights)
            from_edge = edges.from_edge[kinds].flatten(1, 2)
            sums.append(from_edge.mT @ values.view(*from_edge.shape[:2], -1))
        return self._on_atoms(layer.proj, torch.cat(sums))

    def _on_atoms(self, layer: Callable[[Any], Any], features: Tensor) -> Tensor:
        outputs = []
        for chunk in features.split(4 * self.chunk):
            wrapped = SO3_Embedding(0, [self.lmax], chunk.shape[2], chunk.device, chunk.dtype)
            wrapped.set_embedding(chunk)
            outputs.append(layer(wrapped).embedding)
        return torch.cat(outputs)


def _distinct(*columns: Tensor) -> tuple[Tensor, Tensor]:
    """One example of each distinct row, and each row's number among those."""
    rows, numbers = torch.cat(columns, 1).unique(dim=0, return_inverse=True)
    order = torch.arange(len(numbers), device=numbers.device)
    return order.new_empty(len(rows)).scatter_(0, numbers, order), numbers


def _with_elements(layer: Any, features: Tensor, elements: Tensor) -> Tensor:
    if layer.source_embedding is None:
        return features
    source, target = elements.T
    return torch.cat([features, layer.source_embedding(source), layer.target_embedding(target)], 1)


def _convolution(layer: Any, inputs: Tensor, radial: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The SO(2) convolution's features, and its extra scalars."""
    maps = [layer.fc_m0, *(each.fc for each in layer.so2_m_conv)]
    widths = [each.in_features for each in maps]
    parts = inputs.flatten(1).split([widths[0], *(2 * width for width in widths[1:])], 1)
    parts = [part.unflatten(1, (-1, width)) for part, width in zip(parts, widths, strict=True)]
    if radial is not None:
        parts = [x * r[:, None] for x, r in zip(parts, radial.split(widths, 1), strict=True)]
    scalars, axial = maps[0](parts[0][:, 0]).tensor_split([layer.extra_m0_output_channels or 0], 1)
    outputs = [axial]
    for linear, part in zip(maps[1:], parts[1:], strict=True):
        real, imaginary = linear(part).chunk(2, 2)
        outputs += [real[:, 0] - imaginary[:, 1], real[:, 1] + imaginary[:, 0]]
    return torch.cat(outputs, 1).unflatten(1, (-1, layer.m_output_channels)), scalars


class PaiNN:
    """Most distances recur in every geometry of a batch, so each filter is calculated once."""

    bytes_per_atom = 5e5

    def __init__(self, network: Any) -> None:
        self.network = network
        network.radial_basis.forward = partial(_on_distinct, network.radial_basis.forward)
        for layer in network.message_layers:
            layer.forward = partial(_painn_messages, layer)

    def __call__(self, batch: Any) -> dict[str, Tensor]:
        return self.network(batch)


def _on_distinct(function: Any, distances: Tensor) -> tuple[Tensor, Tensor]:
    """Return the ``function`` of each distinct distance, and each distance's row in that."""
    distinct, rows = distances.unique(return_inverse=True)
    return function(distinct), rows


def _painn_messages(
    layer: Any,
    scalars: Tensor,
    vectors: Tensor,
    edges: Tensor,
    basis: tuple[Tensor, Tensor],
    directions: Tensor,
) -> tuple[Tensor, Tensor]:
    features, filters = layer.x_proj(layer.x_layernorm(scalars)), layer.rbf_proj(basis[0])
    vectors, size = vectors * layer.inv_sqrt_3, EDGES_AT_ONCE[scalars.device.type]
    new_scalars, new_vectors = torch.zeros_like(scalars), torch.zeros_like(vectors)
    chunks = (column.split(size) for column in (*edges, basis[1], directions[:, :, None]))
    for sources, receivers, rows, direction in zip(*chunks, strict=True):
        messages = features.index_select(0, sources).mul_(filters.index_select(0, rows))
        scalar, gate, along = messages[:, None].chunk(3, 2)
        vector = vectors.index_select(0, sources).mul_(gate).addcmul_(along, direction)
        new_scalars.index_add_(0, receivers, scalar[:, 0])
        new_vectors.index_add_(0, receivers, vector)
    return new_scalars, new_vectors * layer.inv_sqrt_h


class SchNet:
    """As `PaiNN`, it calculates the filter of each distinct distance once."""

    """Only the edges of moving atoms take part in the gradient."""

    bytes_per_atom = 2e6

    def __init__(self, network: Any) -> None:
        self.network = network

    @torch.enable_grad()
    def __call__(self, batch: Any) -> dict[str, Tensor]:
        network, positions = self.network, batch.pos.requires_grad_()
        graph = network.generate_graph(batch)
        moves = batch.is_moving[graph.edge_index].any(0)
        frozen, rows = graph.edge_distance.detach()[~moves].unique(return_inverse=True)
        groups = [
            (edges, distances, network.distance_expansion(distances), which)
            for edges, distances, which in (
                (graph.edge_index[:, ~moves], frozen, rows),
                (graph.edge_index[:, moves], graph.edge_distance[moves], slice(None)),
            )
        ]
        features = network.embedding(batch.atomic_numbers)
        for block in network.interactions:
            inputs = block.conv.lin1(features)
            sums = torch.zeros_like(inputs)
            for (sources, receivers), distances, basis, which in groups:
                envelope = (torch.cos(distances * math.pi / network.cutoff) + 1) / 2
                filters = (block.conv.nn(basis) * envelope[:, None])[which]
                sums = sums.index_add(0, receivers, inputs.index_select(0, sources) * filters)
            features = features + block.lin(block.act(block.conv.lin2(sums)))
        energies = network.lin2(network.act(network.lin1(features)))
        energies = getattr(energies.view(len(batch.natoms), -1), network.reduce)(1)
        return {"energy": energies, "forces": -torch.autograd.grad(energies.sum(), positions)[0]}


class GemNet:
    """GemNet-T, without the forces on frozen atoms: they are a third of its work."""

    bytes_per_atom = STOCK_BYTES_PER_ATOM

    def __init__(self, network: Any) -> None:
        self.network = network
        for block in network.out_blocks if network.direct_forces else ():
            block.direct_forces = False
            block.forward = partial(self._outputs, block, block.forward)

    def __call__(self, batch: Any) -> dict[str, Tensor]:
        self._is_moving = batch.is_moving
        return self.network(batch)

    def _outputs(
        self, block: Any, own: Any, atoms: Tensor, edges: Tensor, basis: Tensor, receivers: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each atom's energy, and the force along each edge."""
        wanted, forces = self._is_moving[receivers], edges.new_zeros(len(edges), 1)
        features = edges[wanted]
        for layer in block.seq_forces:
            features = layer(features)
        features = block.scale_rbf_F(features * block.dense_rbf_F(basis[wanted]))
        forces[wanted] = block.out_forces(features)
        return own(atoms, edges, basis, receivers)[0], forces
