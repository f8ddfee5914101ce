"""Each atom's nearest neighbours, searched once among the frozen atoms.

The arithmetic is that of fairchem's ``radius_graph_pbc``, so that both paths keep the same ones.
"""

import numpy as np
import torch
from ase import Atoms
from ase.geometry import wrap_positions
from torch import Tensor
from torch_geometric.data import Data

from hessflow.arrays import Floats, Ints
from hessflow.potentials.ocp.repeatable import shells

SAME_ATOM = 1e-4  # Å²
NONE = torch.iinfo(torch.int64).max
IMAGE_BITS = 32


class Neighbours:
    """A neighbour is one integer, which sorts by distance and then by atom and cell."""

    def __init__(self, atoms: Atoms, moving: Ints, cutoff: float, limit: int, device: str) -> None:
        self._atoms, self._cutoff, self._limit, self._device = atoms, cutoff, limit, device
        self._lattice = atoms.cell.complete()
        self._cell = torch.tensor(self._lattice.array, dtype=torch.float32, device=device)
        repeats = np.ceil(cutoff * self._lattice.reciprocal().lengths()) * atoms.pbc
        self._shifts = torch.cartesian_prod(*(torch.arange(-n, n + 1) for n in repeats))
        self._shifts = self._shifts.to(self._cell)
        self._offsets = torch.bmm(self._cell.T[None], self._shifts.T[None])[0]
        self._is_moving = torch.tensor(np.isin(range(len(atoms)), moving), device=device)
        self._frozen, self._moving = (
            torch.where(~self._is_moving)[0],
            torch.tensor(moving).to(device),
        )
        positions = self._wrapped(atoms.positions[None])
        self._among_frozen = self._nearest(self._candidates(positions, self._frozen, self._frozen))

    def batch(self, geometries: Floats) -> Data:
        """The models' input for ``geometries`` (geometry, atom, 3), with edges by receiver."""
        positions, (count, size, _) = self._wrapped(geometries), geometries.shape
        atoms = torch.arange(size, device=self._device)
        of_frozen = [
            self._among_frozen.expand(count, -1, -1),
            self._candidates(positions, self._frozen, self._moving),
        ]
        nearest = atoms.new_empty(count, size, self._limit)
        nearest[:, self._frozen] = self._nearest(torch.cat(of_frozen, 2))
        nearest[:, self._moving] = self._nearest(self._candidates(positions, self._moving, atoms))
        geometry, receivers, _ = torch.where(exists := nearest != NONE)
        images = nearest[exists] % (1 << IMAGE_BITS)
        return Data(
            pos=positions.view(-1, 3),
            atomic_numbers=atoms.new_tensor(self._atoms.numbers).repeat(count),
            is_moving=self._is_moving.repeat(count),
            batch=torch.arange(count, device=self._device).repeat_interleave(size),
            natoms=atoms.new_full([count], size),
            cell=self._cell.expand(count, 3, 3),
            edge_index=torch.stack([images // len(self._shifts), receivers]) + geometry * size,
            cell_offsets=self._shifts[images % len(self._shifts)],
            neighbors=exists.sum((1, 2)),
        )

    def _wrapped(self, geometries: Floats) -> Tensor:
        wrapped = wrap_positions(geometries.reshape(-1, 3), self._lattice, self._atoms.pbc, eps=0)
        return self._cell.new_tensor(wrapped).reshape(geometries.shape).contiguous()

    def _candidates(self, positions: Tensor, receivers: Tensor, sources: Tensor) -> Tensor:
        """(geometry, receiver, source × cell)"""
        images = positions[:, None, sources, :, None] + self._offsets
        squares = ((positions[:, receivers, None, :, None] - images) ** 2).sum(3).flatten(2)
        cells = torch.arange(len(self._shifts), device=self._device)
        keys = shells(squares).long() << IMAGE_BITS
        keys += (sources[:, None] * len(cells) + cells).ravel()
        return keys.masked_fill_((squares > self._cutoff**2) | (squares <= SAME_ATOM), NONE)

    def _nearest(self, candidates: Tensor) -> Tensor:
        lacking = max(0, self._limit - candidates.shape[2])
        padded = torch.cat(
            [candidates, candidates.new_full((*candidates.shape[:2], lacking), NONE)], 2
        )
        return padded.topk(self._limit, largest=False).values
