"""The DFT calls of one calculation, each stored as it finishes and never paid for twice."""

from typing import Any, NamedTuple

import numpy as np

from hessflow.arrays import Floats
from hessflow.errors import RunError
from hessflow.methods.system import Checkpoint, run_provenance
from hessflow.potentials.dft import DFTCode
from hessflow.schemas.document import Provenance, id_of
from hessflow.schemas.method import Method

BUDGET_SPENT = "its share of the budget is spent; its DFT calls are kept, so it can go on later"


class Allowance(NamedTuple):
    """The ``account`` that a calculation's calls are stored under, and the ``most`` it may have.

    That counts the calls of earlier runs, so a job that is started again gets no more.
    """

    account: str
    most: int | None


class Call(NamedTuple):
    """Positions (atom, 3) in Å, the energy in eV, and the forces on all atoms in eV/Å."""

    positions: Floats
    energy: float
    forces: Floats


class PaidCalls:
    """A DFT ``code`` whose calls are kept in a ``checkpoint``, and limited by any ``allowance``.

    Attributes
    ----------
    made
        By name and in order, the calls that were asked for, whoever ran them.
    """

    def __init__(
        self, code: DFTCode, checkpoint: Checkpoint, allowance: Allowance | None = None
    ) -> None:
        self._code, self._checkpoint, self._parts = code, checkpoint, checkpoint.load()
        self._account: str | None = allowance.account if allowance else None
        self._most: int | None = allowance.most if allowance else None
        self.made: dict[str, Call] = {}

    def at(self, positions: Floats, name: str | None = None) -> Call:
        """Return DFT's call at ``positions`` (atom, 3; Å).

        A stored call of this ``name`` is returned wherever it was made. So a job resumes even on a
        machine where the guide rounds differently, and proposes other steps.
        """
        for call in self.made.values():
            if abs(call.positions - positions).max() < 1e-9:
                return call
        name = name or id_of((positions.round(6) + 0.0).tolist())
        if name not in self._parts:
            self._parts = self._checkpoint.load()  # the same work may have been submitted twice
        if name not in self._parts:
            if self._most is not None and len(self._parts) >= self._most:
                raise RunError(BUDGET_SPENT)
            self._checkpoint.add({name: self._calculate(positions)})
            self._parts = self._checkpoint.load()
        part = self._parts[name]
        call = Call(np.array(part["positions"]), part["energy"], np.array(part["forces"]))
        return self.made.setdefault(name, call)

    @property
    def method(self) -> Method:
        """The code and its settings."""
        return Method.model_validate_json(self._used[-1]["method"])

    def provenance(self) -> Provenance:
        """Record the number of calls and their time."""
        seconds = sum(part["seconds"] for part in self._used)
        return run_provenance(self._used[-1]["folder"], len(self.made), seconds)

    @property
    def _used(self) -> list[dict[str, Any]]:
        return [self._parts[name] for name in self.made]

    def _calculate(self, positions: Floats) -> dict[str, Any]:
        energy, forces, seconds = self._code.at(positions.copy())
        return {
            "positions": positions.tolist(),
            "energy": energy,
            "forces": forces.tolist(),
            "seconds": seconds,
            "method": self._code.method.model_dump_json(),
            "account": self._account,
            "folder": self._code.folder,
        }
