"""All of a store's Hessians in memory, one small row each, for a program that stays open."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from time import time_ns
from typing import Any, Unpack

import numpy as np
import pandas as pd

from hessflow.analysis.conditions import Conditions
from hessflow.analysis.gibbs import GibbsCorrection, correction_under
from hessflow.analysis.pairing import keys_within_rounding, told_apart
from hessflow.physics.thermo import ModeRule
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.store import ResultStore
from hessflow.store.digests import Digest
from hessflow.store.entries import Stamp
from hessflow.store.filters import Filters

CONDITIONS_REMEMBERED = 8
MERITS = ["method", "is_dft", "flags"]


@dataclass(frozen=True, eq=False)
class Catalogue:
    """``frame`` has the store's entries, oldest first, with two more columns: ``modes``, each
    result's own frequencies, and ``correction`` for those whose G is not a sum over them."""

    frame: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=Digest._fields))
    stamps: dict[str, Stamp] = field(default_factory=dict)
    revision: int = field(default_factory=time_ns)

    def updated(self, store: ResultStore) -> "Catalogue":
        """Itself if nothing has changed. Only what has is read."""
        if (stamps := store.stamps()) == self.stamps:
            return self
        changed = [id for id, stamp in stamps.items() if self.stamps.get(id) != stamp]
        parts = [_read(store, changed)]
        if not self.frame.empty:
            parts.append(self.frame[self.frame["id"].isin(stamps.keys() - changed)])
        if not (parts := [part for part in parts if not part.empty]):
            return Catalogue()
        return Catalogue(pd.concat(parts).sort_values("created", ignore_index=True), stamps)

    def distinct(self, column: str) -> list[str]:
        return sorted(self.frame[column].unique())

    def is_dft(self, id: str) -> bool:
        return bool(self.frame["is_dft"][self.frame["id"] == id].any())

    @cached_property
    def methods(self) -> list[str]:
        """DFT first, then by how many unflagged results they have."""
        return _by_merit(self.frame)

    @cached_property
    def references(self) -> list[str]:
        """Those that others can be compared with, and each set-up of a name that has several."""
        found = self.frame.loc[self.frame["kind"] != Kind.GAS, ["model", *MERITS]]
        apart = found.assign(method=told_apart(found))
        return _by_merit(pd.concat([found, apart[apart["method"] != found["method"]]]))

    def on_geometry_of(self, document: VibrationDocument) -> pd.DataFrame:
        """The other results on its structure, as `compare` would pair them."""
        alike = self.frame[self.frame["formula"] == document.formula]
        own = pd.DataFrame([Digest.of(document)])
        is_same = keys_within_rounding(alike, own) == document.structure_key
        return alike[is_same & (alike["id"] != document.id)]


class CataloguedStore(ResultStore):
    """A store that takes the digests of all its results from a catalogue."""

    def __init__(self, store: ResultStore, catalogue: Catalogue) -> None:
        super().__init__(store.job_store)
        self._catalogue = catalogue

    def digests(self, **filters: Unpack[Filters]) -> Any:
        """As a frame, which `digest_frame` takes without building another."""
        if any(value is not None for value in filters.values()):
            return super().digests(**filters)
        return self._catalogue.frame[list(Digest._fields)]


def _by_merit(results: pd.DataFrame) -> list[str]:
    sound = results[MERITS].assign(flags=results["flags"] == "")
    merits = sound.groupby("method").agg({"is_dft": "any", "flags": "sum"})
    return merits.sort_values(["is_dft", "flags"], ascending=False).index.tolist()


def _read(store: ResultStore, ids: list[str]) -> pd.DataFrame:
    entries = {entry["id"]: entry for entry in store.entries(ids)}
    for entry in entries.values():
        named = [entry[name] for name in ("species", "formula", "source", "method", "flags")]
        text = " ".join([*named, *entry["label_pairs"]]).casefold()
        entry |= {"text": text, "modes": entry["frequencies"], "correction": None}
    unusual = [id for id, each in entries.items() if each["has_own_modes"] or _is_no_sum(each)]
    for document in store.get_all(unusual):
        entry = entries[document.id]
        entry["modes"] = np.asarray(document.frequencies_cm, "<f8").tobytes()
        if _is_no_sum(entry):
            entry["correction"] = _remembered(document)
    return pd.DataFrame(entries.values())


def _is_no_sum(entry: dict[str, Any]) -> bool:
    return entry["kind"] == Kind.GAS or entry["type"] == CPESDocument.TYPE


def _remembered(document: VibrationDocument) -> Callable[[float, ModeRule], GibbsCorrection]:
    @lru_cache(CONDITIONS_REMEMBERED)
    def correction(temperature: float, rule: ModeRule) -> GibbsCorrection:
        return correction_under(document, Conditions.checked(temperature=temperature, rule=rule))

    correction(Conditions().temperature, Conditions().rule)  # so that no first page waits for it
    return correction
