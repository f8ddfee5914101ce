"""Where torch models run, at what precision, and how much goes into one batch."""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

# On a CPU larger batches are no faster, and several workers may share the node.
CPU_BATCH_BYTES = 1 << 30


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


@contextmanager
def full_precision() -> Iterator[None]:
    """Turn TF32 off: its three digits are too few for differences of forces."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)
