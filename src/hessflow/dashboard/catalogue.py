"""A store's results in memory, to be searched, sorted and paged."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import pandas as pd

from hessflow.analysis.accuracy.pairing import (
    FRAME_COLUMNS,
    hessian_frame,
    keys_within_rounding,
    likely_references,
    names_by_set_up,
)
from hessflow.analysis.adsorbates import SlabIndex
from hessflow.analysis.conditions import Conditions
from hessflow.analysis.table import Table
from hessflow.schemas.document import summary_columns
from hessflow.schemas.flags import Flag
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.store import ResultStore


@dataclass(frozen=True, eq=False)
class Catalogue:
    """All Hessians of a store at one moment.

    Attributes
    ----------
    table, frame
        The table of results, and its `hessian_frame`, in the same order.
    stamps
        Those of all the store's results, with or without a Hessian.
    """

    table: Table = field(default_factory=lambda: Table({"id": []}, []))
    frame: pd.DataFrame = field(default_factory=pd.DataFrame)
    stamps: dict[str, int] = field(default_factory=dict)

    def updated(self, store: ResultStore) -> "Catalogue":
        """Read what has changed in the store. If nothing has, return this same catalogue."""
        known, stamps = self.stamps, store.stamps()
        if stamps == known:
            return self
        changed = [id for id, stamp in stamps.items() if known.get(id) != stamp]
        gone = (known.keys() - stamps.keys()).union(changed)
        outdated = [n for n, id in enumerate(self.table.summaries["id"]) if id in gone]
        is_anew = len(outdated) == len(self.table)
        summaries = store.summaries(ids=None if is_anew else changed)
        table = Table.from_summaries(summaries, store.get_all, Conditions())
        frame = hessian_frame(table.summaries, store)
        if not is_anew:
            frames = [self.frame.drop(index=outdated), *([frame] if len(table) else [])]
            table, frame = self.table.updated(outdated, table), pd.concat(frames, ignore_index=True)
        elif not len(table):
            return Catalogue(stamps=stamps)
        else:  # one that came after the stamps were taken may go before they are taken again
            stamps = dict.fromkeys(table.summaries["id"], 0) | stamps
        return Catalogue(table, frame, stamps)

    @cached_property
    def revision(self) -> int:
        """Changes whenever any result does, and not when the dashboard is started again."""
        return sum(self.stamps.values())

    def distinct(self, column: str) -> list[str]:
        """Return the values that a column of ``frame`` has."""
        return sorted(self.frame[column].unique())

    def is_dft(self, id: str) -> bool:
        return bool(self.frame["is_dft"][self.frame["id"] == id].any())

    @cached_property
    def methods(self) -> list[str]:
        """The methods' names: DFT first, then by how many unflagged results they have."""
        return _by_merit(self.frame)

    @cached_property
    def references(self) -> list[str]:
        """The methods that others can be compared with, and each set-up of a name with several.

        The first is the one that `compare` chooses, if it can choose.
        """
        columns = ["model", "origin", "method", "is_dft", "flags", "key"]
        found = self.frame.loc[self.frame["kind"] != Kind.GAS, columns]
        found = found.assign(name=found["method"])
        likely = likely_references(found[found["is_dft"]], found) or likely_references(found, found)
        apart = found.assign(method=names_by_set_up(found))
        names = _by_merit(pd.concat([found, apart[apart["method"] != found["method"]]]))
        return sorted(names, key=lambda name: name not in likely)

    @cached_property
    def slabs(self) -> SlabIndex:
        return SlabIndex(self.table.summaries)

    @cached_property
    def flag_counts(self) -> list[tuple[Flag, int]]:
        """How many results have each flag under the default conditions, commonest first."""
        all_flags = self.table.values("flags", Conditions(), range(len(self.table)))
        return [(Flag(flag), n) for flag, n in Counter(chain(*all_flags)).most_common()]

    @cached_property
    def method_counts(self) -> pd.DataFrame:
        """How many results each method has of each kind."""
        counts = self.frame.groupby(["method", "kind"]).size().unstack(fill_value=0)
        return counts.reindex(columns=list(Kind), fill_value=0)

    def on_geometry_of(self, document: VibrationDocument) -> list[int]:
        """Return the positions of the other results that `compare` would pair with this one."""
        if self.frame.empty:
            return []
        alike = self.frame[self.frame["formula"] == document.formula]
        own = pd.DataFrame(summary_columns([document])).rename(columns=FRAME_COLUMNS)
        is_same = keys_within_rounding(alike, own) == document.structure_key
        return alike[is_same & (alike["id"] != document.id)].sort_values("created").index.tolist()


def _by_merit(results: pd.DataFrame) -> list[str]:
    sound = results[["method", "is_dft"]].assign(unflagged=results["flags"] == "")
    merits = sound.groupby("method").agg({"is_dft": "any", "unflagged": "sum"})
    return merits.sort_values(["is_dft", "unflagged"], ascending=False).index.tolist()
