"""Load each potential once per process."""

from functools import lru_cache
from importlib.util import find_spec

from hessflow.errors import PotentialError
from hessflow.potentials.interface import Potential
from hessflow.potentials.names import PotentialName

MODULES_OF_EXTRA = {"sevennet": ("sevenn", "numba"), "fairchem": ("fairchem",)}


def load_potential(name: str, tuned: bool = True) -> Potential:
    """The potential called ``name``; with ``tuned=False``, on its package's own code alone."""
    parsed = PotentialName.parse(name)
    stat = parsed.checkpoint.stat() if parsed.checkpoint else None
    return _load(parsed, tuned, stat and (stat.st_ctime_ns, stat.st_mtime_ns, stat.st_size))


@lru_cache(maxsize=8)
def _load(name: PotentialName, tuned: bool, _file_state: object) -> Potential:
    """``_file_state`` makes an overwritten checkpoint miss the cache."""
    if not all(map(find_spec, MODULES_OF_EXTRA.get(name.backend, ()))):
        raise PotentialError(
            f"{name} needs the {name.backend} extra; "
            f'in the hessflow folder, run: pip install ".[{name.backend}]"'
        )
    if name.backend == "sevennet":
        from hessflow.potentials.sevennet import SevenNetPotential

        return SevenNetPotential(name, tuned)
    if name.backend == "fairchem":
        from hessflow.potentials.fairchem import FairchemPotential

        return FairchemPotential(name, tuned)

    from hessflow.potentials.calculators import CalculatorPotential, EMTPotential

    return EMTPotential() if name.backend == "emt" else CalculatorPotential(name)
