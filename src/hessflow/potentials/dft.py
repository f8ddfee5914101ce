"""A DFT code behind an ASE calculator, set up for one structure."""

import hashlib
import re
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms

from hessflow.arrays import Floats
from hessflow.errors import RunError, SettingsError
from hessflow.potentials.calculators import CalculatorFactory
from hessflow.potentials.names import PotentialName, file_fingerprint
from hessflow.schemas.method import Method, flattened

# These differ between the structures of one study, which is still one method.
PER_STRUCTURE = re.compile(
    r"(.*\.)?(kpts|koffset|gamma|nbands|nbnd|label|txt|prefix|outdir|pseudopotentials"
    r"|magmoms?|spinpol|hund|[in]spin|nupdown|(tot|starting)_magnetization(\(\d+\))?"
    r"|occupations|smearing|degauss|ismear|sigma)(\..*)?",
    re.IGNORECASE,
)
CHARGE = re.compile(r"(?i).*(charge|nelect|excess_electrons).*")


class SinglePoint(NamedTuple):
    """``forces`` (atom, 3) on all atoms, whatever the constraints."""

    energy: float
    forces: Floats
    seconds: float


class DFTCalculator:
    """Unlike a `Potential`, it is identified without a force call, and keeps its files apart."""

    def __init__(self, name: str, atoms: Atoms) -> None:
        factory = CalculatorFactory(PotentialName.parse(name))
        self._atoms = atoms.copy()
        self._atoms.set_constraint()
        self._atoms.calc = factory(self._atoms)  # which may set magnetic moments
        self._folder: Path | None = None
        parameters = flattened(getattr(self._atoms.calc, "parameters", {}))
        is_told = any(map(CHARGE.fullmatch, parameters)) or self._atoms.get_initial_charges().any()
        if atoms.info.get("charge") and not is_told:
            raise SettingsError(
                f"the structure is charged, but {name} gives its calculator no charge; "
                "set it there from atoms.info['charge']"
            )
        self._parameters = parameters
        shared = {key: text for key, text in parameters.items() if not PER_STRUCTURE.fullmatch(key)}
        identity = f"{factory.fingerprint} {shared}"
        self.method = Method(
            name=name,
            backend="ase",
            fingerprint=hashlib.sha256(identity.encode()).hexdigest(),
            trained_on_surfaces=None,
            is_dft=True,
            parameters=parameters | _pseudopotential_digests(self._atoms.calc),
        )

    @property
    def signature(self) -> tuple[object, ...]:
        """What must be equal for a stored result to stand in for a new one."""
        return self.method.name, self.method.fingerprint, self._parameters

    @property
    def folder(self) -> str | None:
        return str(self._folder) if self._folder and self._folder.exists() else None

    def at(self, positions: Floats) -> SinglePoint:
        started, calculator = time.perf_counter(), self._atoms.calc
        folder = self._enter_folder()
        self._atoms.positions = positions
        try:
            forces, energy = self._atoms.get_forces(), self._atoms.get_potential_energy()
            # ASE's VASP calculator returns forces even then.
            if getattr(calculator, "converged", None) is False:
                raise RunError("the electrons did not converge")
            if not np.isfinite([energy, *forces.flat]).all():
                raise RunError("its forces are NaN or infinite")
        except Exception as error:
            where = f"; its files are in {folder}" if any(folder.iterdir()) else ""
            reason = error if isinstance(error, RunError) else repr(error)
            raise RunError(f"{self.method.name} failed: {reason}{where}") from error
        finally:
            with suppress(OSError):  # unless the code wrote something
                folder.rmdir()
        return SinglePoint(float(energy), forces, time.perf_counter() - started)

    def _enter_folder(self) -> Path:
        if self._folder is None:
            parent = Path(getattr(self._atoms.calc, "directory", ".")).absolute()
            parent.mkdir(parents=True, exist_ok=True)
            prefix = f"dft_{self._atoms.get_chemical_formula()}_"
            self._atoms.calc.directory = self._folder = Path(tempfile.mkdtemp("", prefix, parent))
        self._folder.mkdir(exist_ok=True)
        return self._folder


def _pseudopotential_digests(calculator: Any) -> dict[str, str]:
    """Of Quantum ESPRESSO's files, by element: two libraries may use one name."""
    folder = getattr(getattr(calculator, "profile", None), "pseudo_dir", None)
    names = getattr(calculator, "parameters", {}).get("pseudopotentials") if folder else None
    files = {element: Path(str(folder), name) for element, name in (names or {}).items()}
    return {
        f"pseudopotential_sha256.{element}": file_fingerprint(file)[:16]
        for element, file in files.items()
        if file.is_file()
    }
