"""Load each potential once per process, or a fresh copy for training."""

from collections.abc import Collection
from functools import lru_cache
from importlib.metadata import version
from importlib.util import find_spec
from typing import TYPE_CHECKING

from hessflow.errors import PotentialError
from hessflow.potentials.interface import Potential
from hessflow.potentials.names import PotentialName

if TYPE_CHECKING:
    from hessflow.potentials.training import Student

MODULES_OF_EXTRA = {
    "sevennet": ("sevenn", "numba"),
    "fairchem": ("fairchem",),
    "ocp": ("fairchem", "torch_scatter", "torch_sparse"),
}


def missing_backends() -> list[str]:
    """Those whose packages are not installed here. Nothing is imported."""
    missing = {name for name, needs in MODULES_OF_EXTRA.items() if not all(map(find_spec, needs))}
    if find_spec("fairchem"):  # one package serves two back ends, by its version
        missing.add("fairchem" if version("fairchem-core").startswith("1.") else "ocp")
    return sorted(missing)


def load_potential(name: str, tuned: bool = True) -> Potential:
    """The potential called ``name``; with ``tuned=False``, on its package's own code alone."""
    parsed = PotentialName.parse(name)
    stat = parsed.checkpoint.stat() if parsed.checkpoint else None
    return _load(parsed, tuned, stat and (stat.st_ctime_ns, stat.st_mtime_ns, stat.st_size))


@lru_cache(maxsize=8)
def _load(name: PotentialName, tuned: bool, _file_state: object) -> Potential:
    """``_file_state`` makes an overwritten checkpoint miss the cache."""
    if name.backend in MODULES_OF_EXTRA and name.backend in (missing := missing_backends()):
        raise PotentialError(f"{name} needs {_remedy(name.backend, missing)}")
    if name.backend == "ocp":
        from hessflow.potentials.ocp.potential import OCPPotential

        return OCPPotential(name, tuned)
    if name.backend == "sevennet":
        from hessflow.potentials.sevennet import SevenNetPotential

        return SevenNetPotential(name, tuned)
    if name.backend == "fairchem":
        from hessflow.potentials.fairchem import FairchemPotential

        return FairchemPotential(name, tuned)

    from hessflow.potentials.calculators import CalculatorPotential, EMTPotential

    return EMTPotential() if name.backend == "emt" else CalculatorPotential(name)


def _remedy(backend: str, missing: list[str]) -> str:
    if backend == "ocp":
        return (
            "fairchem-core 1.10, torch-scatter and torch-sparse, in an environment of their own "
            "(see docs/ocp.md); run this there, or add --submit and start `hessflow worker` there"
        )
    if "ocp" not in missing:  # the extra would replace the packages that this one is for
        return f"another environment than this one for ocp models, with the {backend} extra"
    return f'the {backend} extra; in the hessflow folder, run: pip install ".[{backend}]"'


def trainable_name(name: str) -> PotentialName:
    if (parsed := PotentialName.parse(name)).backend not in ("sevennet", "fairchem"):
        raise PotentialError(f"{parsed} cannot be fine-tuned; name a sevennet: or fairchem: model")
    return parsed


def load_student(name: str, numbers: Collection[int]) -> "Student":
    """A fresh copy, to be trained on structures with these atomic ``numbers``."""
    parsed = trainable_name(name)
    try:
        if parsed.backend == "sevennet":
            from hessflow.potentials.sevennet.training import SevenNetStudent

            student: Student = SevenNetStudent(parsed, numbers)
        else:
            from hessflow.potentials.fairchem.training import FairchemStudent

            student = FairchemStudent(parsed)
    except ImportError:
        load_potential(name)  # its error says which extra to install
        raise
    return student
