"""What a command's process leaves out, so that it starts and ends sooner.

These are settings of the whole process, so they are for the command line and never the library.
"""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

_RUN_JOBS = {"study", "adsorb", "vib", "cpes", "refine", "dft", "confirm", "predict"}
# These make many objects and little garbage, as they import or read a store. Searching it for
# garbage would take a third of their time. One that goes on to run jobs must `collect_garbage`.
_MOSTLY_LOADING = _RUN_JOBS | {
    *("list", "show", "gibbs", "export", "compare", "reactions", "searches", "geometry", "plot"),
    "surfaces",
}


@contextmanager
def quick_start(command: str) -> Iterator[None]:
    """Set the process up for this command, within the block."""
    # pydantic would read the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    if command in _MOSTLY_LOADING:
        gc.disable()
    try:
        yield
    finally:
        collect_garbage()  # or Python would search all objects as it exits


def collect_garbage() -> None:
    """Collect garbage from now on, among new objects only: what has been loaded so far stays."""
    if not gc.isenabled():
        gc.freeze()
        gc.enable()


@contextmanager
def quick_exit(arguments: list[str]) -> Iterator[None]:
    """Have the process end without unloading its modules, which takes torch a fifth of a second.

    Not after a calculator of the user's, which may have files open.
    """
    status: list[int] = []

    @atexit.register  # before the libraries do, so that it runs after their own handlers
    def leave() -> None:
        if status:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(*status)

    try:
        yield
    except SystemExit as stop:
        may_leave = _RUN_JOBS & set(arguments[:1]) and "ase:" not in " ".join(arguments).lower()
        if may_leave and isinstance(stop.code, int):
            status.append(stop.code)
        raise


def import_sparingly(command: str) -> None:
    """Import the libraries that this command needs, without their needless imports."""
    if command in _RUN_JOBS | {"worker"}:
        # maggma's S3 store and SSH tunnel
        _import_postponing("maggma.stores", "boto3", "boto3.session", "paramiko")
    if command in _MOSTLY_LOADING:
        # SciPy's integrators bring most of SciPy along. ase.io and ase.constraints lead to ase.dft.
        _import_postponing("ase.dft", "scipy.integrate")
        _import_postponing("ase.thermochemistry", "scipy.integrate")


def _import_postponing(name: str, *needless: str) -> None:
    """Import a module. What it takes from the ``needless`` ones is imported if it is ever used."""
    stand_ins = {each: _Postponed(each) for each in needless if each not in sys.modules}
    sys.modules.update(stand_ins)
    try:
        import_module(name)
    finally:
        for each in stand_ins:
            del sys.modules[each]


class _Postponed(ModuleType):
    """Stands in for a module. While it does, its attributes are functions that import it first."""

    def __getattr__(self, name: str) -> Any:
        def real() -> Any:
            return getattr(import_module(self.__name__), name)

        if sys.modules.get(self.__name__) is not self:
            return real()
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda *arguments, **keywords: real()(*arguments, **keywords)
