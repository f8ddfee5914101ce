"""A store's results in memory, to be searched, sorted and paged."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from time import time_ns
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd
from pydantic import Field

from hessflow.analysis.accuracy.pairing import keys_within_rounding, spectra_of, told_apart
from hessflow.analysis.conditions import Conditions
from hessflow.analysis.gibbs import GibbsCorrection, gibbs_correction
from hessflow.physics.thermo import ModeRule
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.fields import Record
from hessflow.schemas.flags import Flag
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.store import ResultStore
from hessflow.store.digests import Digest, Stamp
from hessflow.store.filters import Filters
from hessflow.structures.bonds import parse_elements

CONDITIONS_REMEMBERED = 8
MERITS = ["method", "is_dft", "flags"]
TERMS = ["zpe_ev", "cp_integral_ev", "ts_ev", "gibbs_correction_ev"]
SHORTEST_ID = 4

Sort = Literal[
    "created",
    "species",
    "formula",
    "method",
    "energy_ev",
    "zpe_ev",
    "cp_integral_ev",
    "ts_ev",
    "gibbs_correction_ev",
    "flags",
]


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
        return gibbs_correction(document, temperature=temperature, rule=rule)

    correction(Conditions().temperature, Conditions().rule)  # so that no first page waits for it
    return correction


class Thermal(Record):
    """The conditions that apply to any result alike. Gases are at 1 bar."""

    temperature: float = Field(default=300.0, ge=1, le=10_000, description="K")
    rule: Literal["floor", "paper", "quasi-rrho"] = "floor"


class Listing(Thermal):
    """Each word of ``search`` must start the id, or be in a name, a label or a flag."""

    search: str = Field(default="", max_length=200)
    adsorbate: str = ""
    surface: str = ""
    method: str = ""
    kind: Kind | None = None
    flag: Flag | Literal["any", "none"] | None = None
    sort: Sort = "created"
    descending: bool = True


def listed(
    catalogue: Catalogue, listing: Listing, rows: slice = slice(None)
) -> tuple[pd.DataFrame, int]:
    """Those ``rows`` of the sorted matches with their `TERMS`, and how many match in all."""
    found = _matching(catalogue.frame, listing)
    if listing.flag or listing.sort == "flags":
        found = found.assign(flags=_flags(found, listing))
    if listing.flag in ("any", "none"):
        found = found[(found["flags"] == "") == (listing.flag == "none")]
    elif listing.flag:
        found = found[found["flags"].map(lambda flags: listing.flag in flags.split()).astype(bool)]
    keys = (_terms(found, listing) if listing.sort in TERMS else found)[listing.sort]
    order = keys.sort_values(ascending=not listing.descending, kind="stable").index
    shown = found.loc[order[rows]]
    return shown.assign(flags=_flags(shown, listing), **_terms(shown, listing)), len(found)


def for_export(table: pd.DataFrame, thermal: Thermal) -> pd.DataFrame:
    """With the key names of ``--json``."""
    columns = ["id", "type", "source", "formula", "species", "kind", "method"]
    columns += ["trained_on_surfaces", "flags", "energy_ev", *TERMS]
    return (
        table[columns]
        .rename(columns={"species": "adsorbate"})
        .assign(
            temperature_k=thermal.temperature,
            mode_rule=thermal.rule,
            labels=table["label_pairs"].map("; ".join),
        )
    )


def flag_counts(catalogue: Catalogue) -> list[tuple[Flag, int]]:
    """Under the default conditions, commonest first."""
    counts = Counter[Flag]()
    for flags, count in _flags(catalogue.frame, Thermal()).value_counts().items():
        counts.update(dict.fromkeys(map(Flag, flags.split()), count))
    return counts.most_common()


def method_counts(catalogue: Catalogue) -> pd.DataFrame:
    """How many results each method has of each kind."""
    counts = catalogue.frame.groupby(["method", "kind"]).size().unstack(fill_value=0)
    return counts.reindex(columns=list(Kind), fill_value=0)


def _matching(found: pd.DataFrame, listing: Listing) -> pd.DataFrame:
    equal = {"species": listing.adsorbate, "method": listing.method, "kind": listing.kind}
    for column, value in equal.items():
        found = found[found[column] == value] if value else found
    if elements := frozenset(parse_elements(listing.surface)):
        found = found[found["surface_elements"].map(elements.issubset).astype(bool)]
    for word in listing.search.casefold().split():
        is_id = len(word) >= SHORTEST_ID and found["id"].str.startswith(word)
        found = found[found["text"].str.contains(word, regex=False) | is_id]
    return found


def _terms(found: pd.DataFrame, thermal: Thermal) -> pd.DataFrame:
    rule, is_sum = ModeRule(thermal.rule), found["correction"].isna().to_numpy()
    terms = np.empty((len(found), len(TERMS)))
    if is_sum.any():
        sums = found.loc[is_sum, ["kind", "eigenvalues", "modes"]]
        spectra = spectra_of(sums.rename(columns={"modes": "frequencies"}))
        terms[is_sum] = spectra.terms(thermal.temperature, rule).T
    for row in np.flatnonzero(~is_sum):
        correction = found["correction"].iloc[row](thermal.temperature, rule)
        terms[row] = [getattr(correction, term) for term in TERMS]
    return pd.DataFrame(terms, found.index, TERMS)


def _flags(found: pd.DataFrame, thermal: Thermal) -> pd.Series:
    """Whether a map is fine enough depends on the temperature."""
    flags = found["flags"].copy()
    for row, correction in found["correction"][found["type"] == CPESDocument.TYPE].items():
        flags[row] = " ".join(correction(thermal.temperature, ModeRule(thermal.rule)).flags)
    return flags
