"""How torch models run: device, precision, batch size, and apart from the caller's global state."""

import logging
import random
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


@contextmanager
def private_torch_generators() -> Iterator[None]:
    """The models roll each edge's frame by a random angle; a fixed seed repeats their round-off."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.default_generator.manual_seed(0)
        if torch.cuda.is_available():
            torch.cuda.manual_seed_all(0)
        yield


@contextmanager
def isolated() -> Iterator[None]:
    """Loading reseeds every global generator, and would configure the root logger."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    handler, level = logging.NullHandler(), logging.root.level
    disabled = logging.root.manager.disable
    logging.root.addHandler(handler)
    logging.disable(max(disabled, logging.INFO))
    try:
        with private_torch_generators():
            yield
    finally:
        logging.root.removeHandler(handler)
        logging.root.setLevel(level)
        logging.disable(disabled)
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
