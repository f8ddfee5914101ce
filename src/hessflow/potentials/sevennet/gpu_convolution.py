"""A layer's messages on a GPU, where a launch costs more than its arithmetic."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from hessflow.potentials.sevennet.convolution import Convolution, Coupling, EdgeWeights, Features
from hessflow.potentials.sevennet.gpu_kernels import CHANNELS_PER_TASK, Task, send, send_back


class GpuConvolution(Convolution):
    """All couplings side by side, so that a set of edges has one `EdgeWeights`."""

    def __init__(self, couplings: list[Coupling]) -> None:
        super().__init__(couplings)
        self._sources = {each.source: each.channels for each in couplings}
        self._targets: Counter[Any] = Counter()  # their paths × channels
        for each in couplings:
            self._targets[each.target] += len(each.mixing)
        self._angular = torch.cat([each.angular for each in couplings], dim=1)
        self._tasks = torch.tensor(list(self._task_rows()), device=self._angular.device).int()
        self.messages_per_row = sum(ir.dim * width for ir, width in self._targets.items())
        self._components = 2 ** max(ir.dim for ir in self._targets).bit_length()  # as Triton needs

    def weights(self, hidden: Tensor, harmonics: Tensor, ends: Tensor) -> Iterator[EdgeWeights]:
        radial = torch.cat([each.radial for each in self.couplings], dim=1)
        yield EdgeWeights(hidden @ radial, harmonics @ self._angular, ends)

    def add_messages(
        self,
        total: Features,
        x: Features,
        shared: Iterable[EdgeWeights],
        moving: Iterable[EdgeWeights],
    ) -> Features:
        targets, geometries = next(iter(total.values())).shape[:2]
        features = torch.cat([x[ir].flatten(2) for ir in self._sources], dim=2)
        weights = [part for each in (*shared, *moving) for part in each]
        messages = _Messages.apply(self, targets, features, *weights)
        sizes = [targets * geometries * ir.dim * width for ir, width in self._targets.items()]
        summed = dict(total)
        for ir, block in zip(self._targets, messages.split(sizes), strict=True):
            mixing = torch.cat([each.mixing for each in self.couplings if each.target == ir])
            rows = total[ir].flatten(0, 2).addmm(block.view(-1, len(mixing)), mixing)
            summed[ir] = rows.view(total[ir].shape)
        return summed

    def floats_per_target(self) -> int:
        return 3 * self.messages_per_row  # with their gradient, in blocks and whole

    def launch(
        self, kernel: Any, rows: int, copies: int, edges: list[Tensor], *arrays: Tensor | None
    ) -> None:
        """Over the ``edges`` that ``copies`` geometries share; ``arrays`` start with x."""
        radial, angular, ends, _ = edges
        if len(ends):
            assert arrays[0] is not None
            widths = arrays[0].shape[2], radial.shape[1], angular.shape[1]
            kernel[rows, len(self._tasks)](
                *(self._tasks, *edges, *arrays, rows, copies, *widths),
                COMPONENTS=self._components,
                CHANNELS=CHANNELS_PER_TASK,
                num_warps=1,
            )

    def _task_rows(self) -> Iterator[Task]:
        source_at, target_at = _starts(self._sources), _starts(self._targets)
        radial_at = angular_at = 0
        filled: Counter[Any] = Counter()
        for source, target, paths, channels, *_ in self.couplings:
            for _ in range(paths):
                for first in range(0, channels, CHANNELS_PER_TASK):
                    yield Task(
                        channels=channels - first,
                        components_in=source.dim,
                        components_out=target.dim,
                        x=source_at[source] + first,
                        x_stride=channels,
                        radial=radial_at + first,
                        angular=angular_at,
                        messages_block=target_at[target],
                        messages_stride=self._targets[target],
                        messages=filled[target] + first,
                    )
                filled[target] += channels
                radial_at += channels
                angular_at += source.dim * target.dim


def _starts(widths: dict[Any, int]) -> dict[Any, int]:
    """Where each irrep starts, when each has a row of its width for every component."""
    starts, start = {}, 0
    for ir, width in widths.items():
        starts[ir], start = start, start + ir.dim * width
    return starts


class _Messages(torch.autograd.Function):
    """For each target irrep in turn, a block (target, geometry, component, path × channel)."""

    @staticmethod
    def forward(
        ctx: Any, layer: GpuConvolution, targets: int, x: Tensor, *weights: Tensor
    ) -> Tensor:
        geometries = x.shape[1]
        rows = targets * geometries
        messages = x.new_zeros(rows * layer.messages_per_row)
        ctx.layer, ctx.rows, ctx.x, ctx.edge_sets = layer, rows, x, []
        for start, copies in zip(range(0, len(weights), 3), (geometries, 1), strict=False):
            radial, angular, ends = weights[start : start + 3]
            # The edges are sorted by target, so each target's are one range.
            bounds = torch.arange(rows // copies + 1, device=x.device)
            edges = [radial, angular, ends, torch.searchsorted(ends[:, 0].contiguous(), bounds)]
            layer.launch(send, rows, copies, edges, x, messages)
            ctx.edge_sets.append((copies, edges))
        return messages

    @staticmethod
    def backward(ctx: Any, d_messages: Tensor) -> tuple[Tensor | None, ...]:
        wanted = iter(ctx.needs_input_grad[2:])
        d_x = torch.zeros_like(ctx.x) if next(wanted) else None
        gradients: list[Tensor | None] = [None, None, d_x]
        for copies, edges in ctx.edge_sets:
            d_edges = [torch.zeros_like(part) if next(wanted) else None for part in edges[:3]]
            arrays = ctx.x, d_messages.contiguous(), d_x, *d_edges[:2]
            ctx.layer.launch(send_back, ctx.rows, copies, edges, *arrays)
            gradients += d_edges
        return tuple(gradients)
