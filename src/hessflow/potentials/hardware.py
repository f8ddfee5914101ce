"""Where torch models run, at what precision, and how much goes into one batch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import psutil
import torch

from hessflow.arrays import Ints

# On a CPU larger batches are no faster, and several workers may share the node.
CPU_BATCH_BYTES = 1 << 30

Result = TypeVar("Result")


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def batch_size(bytes_per_geometry: float, device: str) -> int:
    """How many geometries fit in memory at once; at least one."""
    if device == "cuda":
        cached = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        budget = (torch.cuda.mem_get_info()[0] + cached) // 2
    else:
        budget = min(CPU_BATCH_BYTES, psutil.virtual_memory().available // 4)
    return max(1, int(budget / bytes_per_geometry))


def in_batches(
    work: Callable[[Ints], Result], count: int, bytes_each: float, device: str
) -> list[Result]:
    """Apply ``work`` to consecutive batches of ``range(count)``.

    Another process may fill the GPU at any moment, so a batch that does not fit is halved.
    """
    size = batch_size(bytes_each, device) if count > 1 else 1
    results, done = [], 0
    while done < count:
        batch = np.array_split(np.arange(done, count), -((done - count) // size))[0]
        try:
            results.append(work(batch))
            done += len(batch)
        except torch.cuda.OutOfMemoryError:
            if len(batch) == 1:
                raise
            size = len(batch) // 2
    return results


@contextmanager
def full_precision() -> Iterator[None]:
    """Turn TF32 and bfloat16 off: their digits are too few for differences of forces."""
    try:
        before = torch.get_float32_matmul_precision()
    except RuntimeError:  # it was set by torch's other switch, `fp32_precision`
        before = "high"
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)
