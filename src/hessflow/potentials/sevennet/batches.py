"""Spread geometries over batches, and batches over cores.

On a CPU each core takes whole batches. Sharing every small operation among the cores is slower,
and many times slower when another program uses one of them.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from math import ceil
from typing import TypeVar

import numpy as np
import torch

from hessflow.arrays import Ints
from hessflow.potentials.hardware import batch_size, in_batches

CACHE_BYTES = 48 << 20  # a CPU batch with more intermediates than this runs no faster

Result = TypeVar("Result")


@contextmanager
def one_thread_per_operation() -> Iterator[int]:
    """Yields the number of threads that torch was allowed."""
    cores = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield cores
    finally:
        torch.set_num_threads(cores)


def map_batches(
    function: Callable[[Ints], Result], count: int, bytes_each: float, device: str, cores: int
) -> list[Result]:
    """Apply ``function`` to consecutive batches of ``range(count)``."""
    if device != "cpu":
        return in_batches(function, count, bytes_each, device)
    size = batch_size(bytes_each, device)
    workers = min(cores, size, count)
    size = max(1, min(size // workers, int(CACHE_BYTES / bytes_each)))
    batches = np.array_split(np.arange(count), min(count, workers * ceil(count / size / workers)))
    if workers == 1:
        return [function(batch) for batch in batches]
    return list(_pool(workers, os.getpid()).map(function, batches))


@lru_cache(maxsize=4)
def _pool(workers: int, _process: int) -> ThreadPoolExecutor:
    """Lasting threads keep their buffers. A forked process inherits none, so it gets its own."""
    return ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,))
