"""A SevenNet model's layers, with features held per irrep as (atom, geometry, component, channel).

In that layout each equivariant linear layer is one matrix product and nothing is transposed. The
matrices are read off the stock modules by feeding them unit vectors, which takes care of their
normalisation, biases and task embeddings.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import sevenn._keys as keys
import torch
from e3nn import o3
from sevenn.nn.self_connection import SelfConnectionIntro
from torch import Tensor, nn

from hessflow.arrays import Ints
from hessflow.potentials.sevennet.convolution import Convolution, Coupling, EdgeWeights, Features


class Edges(NamedTuple):
    """Directed edges. The two directions of a pair share its radial basis.

    Shapes: ``ends`` (edge, 3) with the columns target, source and pair; ``harmonics``
    (edge, component); ``basis`` (pair, function).
    """

    ends: Tensor
    harmonics: Tensor
    basis: Tensor

    def select(self, keep: Tensor | slice) -> "Edges":
        ends = self.ends[keep]
        pairs, renumbered = ends[:, 2].unique(return_inverse=True)
        ends = torch.column_stack([ends[:, :2], renumbered])
        return Edges(ends, self.harmonics[keep], self.basis[pairs])


class Species(NamedTuple):
    """What a system's elements decide.

    ``indices`` are the model's number for each atom's element. ``is_kind`` (atom, kind) tells which
    block of each layer's ``skips`` is that atom's; it has no kinds if all elements skip alike.
    """

    indices: Tensor
    is_kind: Tensor
    skips: dict["Layer", Features]

    def tensors(self) -> list[Tensor]:
        matrices = (matrix for skip in self.skips.values() for matrix in skip.values())
        return [self.indices, self.is_kind, *matrices]


class Linear:
    """An equivariant affine map, copied from a ``function`` of e3nn's flat layout."""

    def __init__(
        self,
        function: Callable[[Tensor], Tensor],
        inputs: o3.Irreps,
        outputs: o3.Irreps,
        like: Tensor,
    ) -> None:
        columns_in, columns_out = _first_components(inputs), _first_components(outputs)
        constant = function(like.new_zeros(1, inputs.dim))[0]
        self.bias = {ir: constant[columns] for ir, columns in columns_out.items()}
        self.matrices: Features = {}
        for ir in columns_in.keys() & columns_out.keys():
            units = like.new_zeros(len(columns_in[ir]), inputs.dim)
            units[:, columns_in[ir]] = torch.eye(len(units), device=like.device)
            self.matrices[ir] = (function(units) - constant)[:, columns_out[ir]].contiguous()
        self._biased = {ir for ir, bias in self.bias.items() if bias.any()}

    def __call__(self, x: Features) -> Features:
        y = {ir: x[ir] @ self.matrices[ir] for ir in x if ir in self.matrices}
        return {ir: part + self.bias[ir] if ir in self._biased else part for ir, part in y.items()}


class Layer:
    """One interaction block."""

    def __init__(self, network: "Network", index: int) -> None:
        def module(name: str) -> Any:
            return network.modules[f"{index}_{name}"]

        def linear(name: str, inputs: o3.Irreps, outputs: o3.Irreps, **given: Any) -> Linear:
            like = convolution.denominator
            return Linear(lambda x: network.call([module(name)], x, **given), inputs, outputs, like)

        convolution, self._gate = module("convolution"), module("equivariant_gate").gate
        product = convolution.convolution
        inputs, outputs = product.irreps_in1, self._gate.irreps_in
        self.radial_hidden = nn.Sequential(*list(convolution.weight_nn)[:-1])
        self.prepare = linear("self_interaction_1", inputs, inputs)
        mixing = linear("self_interaction_2", product.irreps_out, outputs)
        self.bias = mixing.bias
        self.convolution = network.convolution_type(list(_couplings(convolution, mixing)))
        self.skips_by_species = isinstance(module("self_connection_intro"), SelfConnectionIntro)
        self._skip = cache(
            lambda species: linear(
                "self_connection_intro",
                inputs,
                outputs,
                species=species,
                output=keys.SELF_CONNECTION_TEMP,
            )
        )

    def matrices(self, species: Iterable[int]) -> Iterator[Tensor]:
        """All that was copied from the stock weights, for these ``species``, in a fixed order."""
        for linear in (self.prepare, *map(self._skip, species if self.skips_by_species else [0])):
            yield from (linear.matrices[ir] for ir in sorted(linear.matrices))
        for coupling in self.convolution.couplings:
            yield from (coupling.radial, coupling.mixing)

    def weights(self, edges: Edges) -> Iterator[EdgeWeights]:
        return self.convolution.weights(
            self.radial_hidden(edges.basis), edges.harmonics, edges.ends
        )

    def add_messages(
        self,
        total: Features,
        x: Features,
        shared: Iterable[EdgeWeights],
        moving: Edges | None = None,
    ) -> Features:
        """``total`` plus the messages from atoms with the `prepare`-d features ``x``."""
        return self.convolution.add_messages(
            total, x, shared, self.weights(moving) if moving else ()
        )

    def skip_matrices(self, kinds: list[int]) -> Features:
        """One product for all elements costs less than picking out the rows of each."""
        by_kind = [self._skip(kind).matrices for kind in kinds]
        return {ir: torch.cat([each[ir] for each in by_kind]) for ir in sorted(by_kind[0])}

    def skip(self, x: Features, species: Species) -> Features:
        """The self-connection, which bypasses the convolution."""
        if not self.skips_by_species:
            return self._skip(0)(x)
        is_kind = species.is_kind[: len(next(iter(x.values()))), None, None, :, None]
        return {
            ir: (x[ir].unsqueeze(3) * is_kind).flatten(3) @ matrix
            for ir, matrix in species.skips[self].items()
        }

    def without_messages(self, x: Features, species: Species, skip_from: int = 0) -> Features:
        """Each atom's biases and, from atom ``skip_from`` on, its self-connection."""
        atoms = len(species.indices)
        total = {ir: bias.repeat(atoms, 1, ir.dim, 1) for ir, bias in self.bias.items()}
        for ir, part in self.skip(x, species).items():
            total[ir][skip_from:] += part[skip_from:]
        return total

    def activate(self, total: Features) -> Features:
        """The gate. The even scalars end with one gate per channel of the higher irreps."""
        gate, even = self._gate, o3.Irrep("0e")
        sizes = [gate.irreps_scalars.count(even), *(mul for mul, _ in gate.irreps_gated)]
        even_scalars, *gates = total[even].split(sizes, dim=3)
        x = {
            ir: activation(even_scalars if ir == even else total[ir])
            for (_, ir), activation in zip(gate.irreps_scalars, gate.act_scalars.acts, strict=True)
        }
        for (_, ir), activation, values in zip(
            gate.irreps_gated, gate.act_gates.acts, gates, strict=True
        ):
            x[ir] = total[ir] * activation(values)
        return x


class Network:
    """A stock ``model`` for one ``task``. Only the interaction blocks are restated."""

    def __init__(self, model: Any, task: str | None, differentiable: bool = False) -> None:
        self.modules = dict(model.requires_grad_(differentiable).named_children())
        self.cutoff: float = model.cutoff
        self.species_of: dict[int, int] = model.type_map
        self.device: torch.device = next(model.parameters()).device
        self.convolution_type = _convolution_for(self.device)
        self._task: dict[str, Tensor] = {}
        if task is not None:
            self._task[keys.MODAL_TYPE] = torch.tensor(model.modal_map[task], device=self.device)
            self._task = self.modules["one_hot_modality"](self._task)
            # An index without dimensions would be fetched from the GPU in every call.
            self._task[keys.MODAL_TYPE] = self._task[keys.MODAL_TYPE].view(1)
        names = list(self.modules)
        depth = sum(name.endswith("_convolution") for name in names)
        last_gate = names.index(f"{depth - 1}_equivariant_gate")
        self.readout = [self.modules[name] for name in names[last_gate + 1 : -2]]
        harmonics = self.modules["edge_embedding"].spherical.irreps_out
        self._reversal = torch.tensor(
            [(-1.0) ** ir.l for _, ir in harmonics for _ in range(ir.dim)], device=self.device
        )
        self.layers = [Layer(self, index) for index in range(depth)]
        # Estimates of the intermediates that the gradient needs.
        couplings = [each for layer in self.layers for each in layer.convolution.couplings]
        self.floats_per_pair = sum(c.radial.shape[1] + 2 * c.angular.shape[1] for c in couplings)
        self.floats_per_target = max(layer.convolution.floats_per_target() for layer in self.layers)

    def species(self, numbers: Ints, kinds_at_once: int = 1) -> Species:
        """From atomic ``numbers``, with spare kinds up to a multiple of ``kinds_at_once``."""
        elements, kind_of = np.unique(numbers, return_inverse=True)
        kinds = np.array([self.species_of[number] for number in elements])
        indices = torch.as_tensor(kinds[kind_of], device=self.device)
        layers = [layer for layer in self.layers if layer.skips_by_species]
        count = len(kinds) + -len(kinds) % kinds_at_once if layers else 0
        is_kind = torch.as_tensor(kind_of[:, None] == np.arange(count), device=self.device)
        skips = {layer: layer.skip_matrices(np.resize(kinds, count).tolist()) for layer in layers}
        return Species(indices, is_kind.float(), skips)

    def call(
        self,
        modules: list[nn.Module],
        x: Tensor,
        species: Tensor | int = 0,
        output: str = keys.NODE_FEATURE,
    ) -> Tensor:
        """Run stock ``modules`` on the flat features ``x`` (atom, feature)."""
        species = torch.as_tensor(species, device=self.device).expand(len(x))
        data = {
            **self._task,
            keys.NODE_FEATURE: x,
            keys.ATOM_TYPE: species,
            keys.NODE_ATTR: self._one_hot(species),
        }
        for module in modules:
            data = module(data)
        return data[output]

    def embed(self, species: Tensor) -> Features:
        x = self.call([self.modules["onehot_to_feature_x"]], self._one_hot(species), species)
        return {o3.Irrep("0e"): x[:, None, None]}

    def edges(self, first: Tensor, second: Tensor, vectors: Tensor) -> Edges:
        """Both directions of each pair; ``vectors`` point from ``first`` to ``second``."""
        data = self.modules["edge_embedding"]({keys.EDGE_VEC: vectors})
        pair = torch.arange(len(first), device=self.device)
        ends = torch.cat(
            [torch.stack([first, second, pair]), torch.stack([second, first, pair])], 1
        )
        harmonics = torch.cat([data[keys.EDGE_ATTR], data[keys.EDGE_ATTR] * self._reversal])
        by_target = ends[0].argsort(stable=True)  # keeps the sums being written in cache
        return Edges(
            ends.T[by_target].contiguous(), harmonics[by_target], data[keys.EDGE_EMBEDDING]
        )

    def atomic_energies(self, x: Features, species: Tensor) -> Tensor:
        """(atom, geometry), from the last layer's features."""
        (scalars,) = x.values()
        atoms, geometries = scalars.shape[:2]
        species = species.repeat_interleave(geometries)
        energies = self.call(self.readout, scalars.flatten(0, 2), species, keys.ATOMIC_ENERGY)
        return energies.view(atoms, geometries)

    def _one_hot(self, species: Tensor) -> Tensor:
        classes = self.modules["onehot_idx_to_onehot"].num_classes
        return nn.functional.one_hot(species, classes).float()


def _convolution_for(device: torch.device) -> type[Convolution]:
    if device.type == "cpu":
        return Convolution
    from hessflow.potentials.sevennet.gpu_convolution import GpuConvolution  # needs Triton

    return GpuConvolution


def _first_components(irreps: o3.Irreps) -> dict[o3.Irrep, list[int]]:
    """Per irrep, the flat column of each channel's first component."""
    columns: dict[o3.Irrep, list[int]] = defaultdict(list)
    for (_, ir), block in zip(irreps, irreps.slices(), strict=True):
        columns[ir] += range(block.start, block.stop, ir.dim)
    return columns


def _couplings(convolution: Any, mixing: Linear) -> Iterator[Coupling]:
    product, like = convolution.convolution, convolution.denominator
    last_layer = list(convolution.weight_nn)[-1]
    radial = last_layer(torch.eye(last_layer.h_in, device=like.device))
    widths = [product.irreps_in1[path.i_in1].mul for path in product.instructions]
    paths = defaultdict(list)
    for path, path_radial in zip(product.instructions, radial.split(widths, dim=1), strict=True):
        source, edge = product.irreps_in1[path.i_in1].ir, product.irreps_in2[path.i_in2].ir
        channels, target = product.irreps_out[path.i_out]
        if target not in mixing.matrices:
            continue  # the stock layer computes these messages and then drops them
        angular = like.new_zeros(product.irreps_in2.dim, target.dim, source.dim)
        wigner = o3.wigner_3j(source.l, edge.l, target.l, device=like.device)
        angular[product.irreps_in2.slices()[path.i_in2]] = (
            wigner.permute(1, 2, 0) * path.path_weight
        )
        start = product.irreps_out[: path.i_out].count(target)
        path_mixing = mixing.matrices[target][start : start + channels] / convolution.denominator
        paths[source, target].append((path_radial, angular.flatten(1), path_mixing))
    for (source, target), parts in paths.items():
        radials, angulars, mixings = zip(*parts, strict=True)
        matrices = torch.cat(radials, 1), torch.cat(angulars, 1), torch.cat(mixings)
        yield Coupling(source, target, len(parts), len(mixings[0]), *matrices)
