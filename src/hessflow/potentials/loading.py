"""Load each potential once per process, or a fresh copy for training."""

from collections.abc import Collection
from functools import lru_cache
from importlib.metadata import version
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from hessflow.errors import PotentialError, action, extra_to_install
from hessflow.potentials.interface import Potential
from hessflow.potentials.names import MODEL_BACKENDS, PotentialName

if TYPE_CHECKING:
    from hessflow.potentials.training import TrainablePotential


def load_potential(name: str, tuned: bool = True) -> Potential:
    """Load a potential, or return the one that this process has loaded before.

    Parameters
    ----------
    name
        Such as ``sevennet:7net-0``, ``emt`` or ``ase:package.module.factory(arguments)``.
    tuned
        Use the frozen-slab path. If false, only the code of the model's own package runs.

    Returns
    -------
    Potential
        Jobs load it by its name anyway. Call this first so that a wrong name fails only once.
    """
    parsed = PotentialName.parse(name)
    stats = [file.stat() for file in parsed.files]
    return _load(parsed, tuned, tuple((s.st_ctime_ns, s.st_mtime_ns, s.st_size) for s in stats))


def load_for_training(name: str, numbers: Collection[int]) -> "TrainablePotential":
    """Load a private copy of a model, to be trained on structures with these atomic ``numbers``."""
    parsed = trainable_name(name)
    return _class_of(parsed, MODEL_BACKENDS[parsed.backend].trainable)(parsed, numbers)


def trainable_name(name: str) -> PotentialName:
    """Parse a name, and refuse it if its back end cannot be fine-tuned."""
    parsed = PotentialName.parse(name)
    trainable = [backend for backend, each in MODEL_BACKENDS.items() if each.trainable]
    if parsed.backend not in trainable:
        choices = " or ".join(f"{backend}:" for backend in trainable)
        raise PotentialError(f"{parsed} cannot be fine-tuned; name a {choices} model")
    return parsed


def missing_backends() -> list[str]:
    """List the back ends whose packages are not installed here, without importing any."""
    missing = {
        name for name, each in MODEL_BACKENDS.items() if not all(map(find_spec, each.modules))
    }
    if find_spec("fairchem"):  # one package serves two back ends, by its version
        missing.add("fairchem" if version("fairchem-core").startswith("1.") else "ocp")
    return sorted(missing)


@lru_cache(maxsize=8)
def _load(name: PotentialName, tuned: bool, _file_state: object) -> Potential:
    """``_file_state`` makes an overwritten checkpoint miss the cache."""
    if name.backend in MODEL_BACKENDS:
        return _class_of(name, MODEL_BACKENDS[name.backend].potential)(name, tuned)

    from hessflow.potentials.calculators import CalculatorPotential, EMTPotential

    return EMTPotential() if name.backend == "emt" else CalculatorPotential(name)


def _class_of(name: PotentialName, path: str | None) -> Any:
    if name.backend in (missing := missing_backends()):
        raise PotentialError(f"{name} needs {_remedy(name.backend, missing)}")
    return resolve_name(f"hessflow.potentials.{name.backend}.{path}")


def _remedy(backend: str, missing: list[str]) -> str:
    if backend == "ocp":
        return (
            "fairchem-core 1.10, torch-scatter and torch-sparse, in an environment of their own "
            f"(see docs/ocp.md); run this there, or {action('add_submit')} and start "
            f"{action('worker')} there"
        )
    if "ocp" not in missing:  # the extra would replace the packages that this one is for
        return f"another environment than this one for ocp models, with the {backend} extra"
    return extra_to_install(backend)
