"""Tell a failure of the machine from a failure of one input.

The errors come from torch, drivers and users' calculators, often wrapped or quoted in others, so
they are recognised by their words.
"""

import re
import traceback
from collections.abc import Iterator
from enum import Enum, auto
from subprocess import CalledProcessError

from hessflow.errors import NodeError, PotentialError

SUSPECTS_IN_A_ROW = 3  # after so many, it is the machine

# One structure that is too large, or that a model cannot index, gives these on a sound GPU too.
_MAY_BE_THE_INPUT = re.compile(
    r"out of memory|MemoryError|_STATUS_ALLOC_FAILED|RESOURCE_EXHAUSTED|[Cc]annot allocate memory"
    r"|can't allocate memory|device-side assert|illegal memory access|invalid configuration arg"
    r"|cannot download|is neither a checkpoint file nor"
)
_BROKEN_NODE = re.compile(
    r"AcceleratorError|(?:CUDA|HIP|NCCL|cuDNN)(?: driver| runtime| unknown)? error|CUDA_ERROR_"
    r"|\bCU[A-Z]+_STATUS_|No CUDA GPUs|no NVIDIA driver|NVIDIA driver on your system"
    r"|CUDA driver (?:initialization|version)|not compiled with CUDA"
    r"|cuda\.is_available\(\) is False"
    r"|No space left on device|Dis[kc] quota exceeded|database or disk is full|disk I/O error"
    r"|Read-only file system|Input/output error|Stale file handle"
    r"|cannot open shared object|undefined symbol|GLIBC\w*_[\d.]+' not found"
    r"|command not found|(?:error|return) code:? 127\b|execve\(\): .*No such file"
)
_NOT_EXECUTABLE = (126, 127)  # a shell's exit statuses


class Blame(Enum):
    """What a job's failure is put down to."""

    INPUT = auto()
    NODE = auto()
    EITHER = auto()  # the next inputs will tell


def blame_for(error: BaseException) -> Blame:
    """Judge an error by its own words and those of its causes."""
    causes = list(_chain(error))
    text = "\n".join(f"{type(cause).__name__}: {cause}" for cause in causes)
    if _MAY_BE_THE_INPUT.search(text):
        return Blame.EITHER
    if _BROKEN_NODE.search(text) or any(_lacks_a_program(cause) for cause in causes):
        return Blame.NODE
    return Blame.EITHER if any(_lacks_a_package(cause, error) for cause in causes) else Blame.INPUT


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _lacks_a_program(error: BaseException) -> bool:
    if isinstance(error, FileNotFoundError | PermissionError):
        frames = traceback.walk_tb(error.__traceback__)
        return any(frame.f_globals.get("__name__") == "subprocess" for frame, _ in frames)
    if isinstance(error, CalledProcessError):
        return error.returncode in _NOT_EXECUTABLE
    return isinstance(error, NodeError)


def _lacks_a_package(cause: BaseException, error: BaseException) -> bool:
    """Whether an import failed, other than of the job's own module, which may be mistyped."""
    if not isinstance(cause, ImportError):
        return False
    return not (isinstance(error, PotentialError) and f"import {cause.name}." in str(error))
