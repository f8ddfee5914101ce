"""A cache of ``ase.vibrations``. It holds forces alone: no structure, step or energy."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from ase.utils.filecache import get_json_cache

from hessflow.arrays import Floats
from hessflow.errors import RunError
from hessflow.methods.system import run_provenance
from hessflow.readers.ase_geometry import structure_of
from hessflow.readers.ase_results import renamed, stated_method
from hessflow.readers.ase_scripts import step_of
from hessflow.readers.runs import (
    Imported,
    ImportOptions,
    NoHessianError,
    Run,
    coordinates_of,
)
from hessflow.readers.vasp.settings import UNKNOWN
from hessflow.schemas.vibration import Displacements

ENTRY = r"(eq|-?\d+[xyz][+-]+)"
# By signs, the weights of the forces in -dF/dx.
CENTRAL = {"-": 1 / 2, "+": -1 / 2}
FOUR_POINT = {"--": -1 / 12, "-": 8 / 12, "+": -8 / 12, "++": 1 / 12}


def import_cache(folder: Path, options: ImportOptions) -> Imported:
    forces = _forces(folder)
    moved = sorted({int(name.rstrip("+-")[:-1]) for name in forces if name != "eq"})
    weights = FOUR_POINT if any(name.endswith(("++", "--")) for name in forces) else CENTRAL
    names = [f"{atom}{axis}{signs}" for atom in moved for axis in "xyz" for signs in weights]
    if missing := [name for name in names or ["every displacement"] if name not in forces]:
        raise _unfinished(missing)
    atoms, has_own_forces = structure_of(folder, forces["eq"], options.structure)
    step = step_of(folder, options.step)
    coordinates = coordinates_of(np.mod(moved, len(atoms)))
    displaced = np.array([forces[name] for name in names])
    by_row = displaced.reshape(len(coordinates), len(weights), -1)[:, :, coordinates]
    multiples = [len(signs) * int(f"{signs[0]}1") for signs in weights]
    shifts = step * np.kron(np.eye(3 * len(atoms))[coordinates], np.c_[multiples])
    calculator = atoms.calc if has_own_forces else None
    stated = getattr(calculator, "name", UNKNOWN), getattr(calculator, "parameters", {})
    run = Run(
        source=str(folder),
        atoms=atoms,
        coordinates=coordinates,
        matrix=np.einsum("s,rsc->rc", list(weights.values()), by_row) / step,
        method=renamed(stated_method(*stated), options.method),
        provenance=run_provenance(folder.absolute(), len(forces)),
        energy=calculator.results.get("energy") if calculator else None,
        forces=forces["eq"],
        step=step,
        displacements=Displacements(
            shifts=shifts.reshape(displaced.shape), forces=displaced, energies_ev=None
        ),
    )
    return run.imported(run.system(options))


def _forces(folder: Path) -> Mapping[str, Floats]:
    entries = dict(get_json_cache(folder))
    if not any(re.fullmatch(ENTRY, name) for name in entries):
        raise NoHessianError("its combined.json is not from ase.vibrations")
    # ASE creates each file empty, and reads one that is empty or cut as None.
    if missing := [name for name in sorted({"eq", *entries}) if entries.get(name) is None]:
        raise _unfinished(missing)
    return {name: np.array(entry["forces"]) for name, entry in entries.items()}


def _unfinished(names: list[str]) -> RunError:
    return RunError(
        f"the cache is unfinished or cut: it lacks {', '.join(names)}; "
        "call Vibrations.clean(empty_files=True) and run it again"
    )
