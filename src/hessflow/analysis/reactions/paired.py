"""DFT energies for the geometries of ML results."""

import re

import numpy as np

from hessflow.analysis.reactions.methods import difference, set_up_of, suits_a_gas
from hessflow.errors import SettingsError
from hessflow.schemas.document import Document
from hessflow.schemas.single_point import SinglePointDocument
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.store import ResultStore
from hessflow.store.filters import method_named
from hessflow.structures.identity import structure_key

WithEnergy = VibrationDocument | SinglePointDocument


class PairedEnergies:
    """``method`` is a name, or the id of a result, which also fixes the settings."""

    def __init__(self, method: str, store: ResultStore) -> None:
        self._store = store
        self._example = store.get(method) if re.fullmatch(r"[0-9a-f]{4,}", method) else None
        if not isinstance(self._example, Document | None):
            raise SettingsError(f"{method} has no energy; give --energy-method a DFT result's id")
        self.name = self._example.method.name if self._example else method_named(method)

    def admits(self, document: Document, for_gas: bool = False) -> bool:
        example = self._example
        return not (example and difference(set_up_of(document), set_up_of(example), for_gas))

    def at(self, document: WithEnergy) -> list[WithEnergy]:
        """The single points and Hessians at its geometry, in any atom order."""
        is_gas, elements = False, np.array(document.geometry.numbers)  # a clean slab: every atom
        if isinstance(document, VibrationDocument):
            is_gas, elements = document.kind is Kind.GAS, elements[document.adsorbate_indices]

        def key(result: Document) -> str:
            atoms = result.geometry.to_atoms(constrained=False)
            return structure_key(
                atoms, np.flatnonzero(np.isin(atoms.numbers, elements)).tolist(), is_gas
            )

        own = key(document)
        return [
            each
            for each in self._store.find(Document, formula=document.formula)
            if (suits_a_gas(each.method, self.name) if is_gas else each.method.name == self.name)
            if each.energy_ev is not None and self.admits(each, is_gas) and key(each) == own
        ]
