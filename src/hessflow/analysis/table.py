"""The one table of results, which Python, the command line, exports and the dashboard all show.

A row is a result's stored summary and its Gibbs correction, with units in the key names.
"""

import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import ConfigDict, Field

from hessflow.analysis import columns
from hessflow.analysis.columns import DERIVED, Columns, Row
from hessflow.analysis.conditions import Conditions, load_calibration
from hessflow.analysis.cpes import map_summary
from hessflow.analysis.gibbs import GibbsCorrection, Motions, gibbs_corrections, gibbs_terms
from hessflow.analysis.search import Search
from hessflow.errors import SettingsError, setting
from hessflow.physics.thermo import Gas, ModeRule
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.document import Document, Stored, by_name, summary_columns, summary_fields
from hessflow.schemas.fields import Record
from hessflow.schemas.flags import Flag
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.store import ResultStore, StoreArgument, accepts_location

if TYPE_CHECKING:
    import pandas as pd

# Fields of a summary that serve filters, `compare` or the Gibbs correction, and are in no row
_NEVER_READ = {"version", "group", "is_dft", "structure_key", "surface_elements", "model"}
_NEVER_READ |= {"eigenvalues", "standard_frequencies", "surroundings"}
_NOT_IN_ROWS = _NEVER_READ | {"gas", "label_pairs"}
_GIBBS_KEYS = [each.name for each in dataclasses.fields(GibbsCorrection) if each.name != "models"]
_TERM_KEYS = ["zpe_ev", "cp_integral_ev", "ts_ev", "gibbs_correction_ev"]  # as `gibbs_terms`
_LAST_KEYS = ["labels", "tuned", "force_calls", "compute_seconds", "created_at"]
_SORT_ALIASES = {
    "correction": "gibbs_correction_ev",
    "created": "created_at",
    "species": "adsorbate",
}
_UNIT = re.compile(r"_(ev_per_a|ev|cm|k|bar|a2|a)$")
_ROWS_AT_ONCE = 500  # so that their values stay in the processor's cache


class Selection(Record):
    """Which of the results that pass the store's filters a table shows, and in what order."""

    model_config = ConfigDict(extra="forbid")

    flag: Flag | Literal["any", "none"] | None = Field(
        default=None, description="At the table's temperature, which may leave a map undersampled"
    )
    search: str | None = Field(
        default=None,
        max_length=200,
        description="Words that must all fit, such as CO*, H2O(g), Pt, a label or an id's start",
    )
    sort: str | None = Field(default=None, description="As for `sort_key`; oldest first by default")


@dataclass(frozen=True, eq=False)
class Table:
    """Results, ready to be shown at any temperature.

    Attributes
    ----------
    summaries
        Each field's values, one for each result.
    motions
        One for each result; None if it has no Hessian.
    """

    summaries: dict[str, list[Any]]
    motions: list[Motions | None]

    @classmethod
    def read(
        cls,
        store: ResultStore,
        conditions: Conditions,
        selection: Selection,
        of: type[Document] = VibrationDocument,
        **filters: Any,
    ) -> Self:
        """Read the results that match the filters; with a calibration, only those of its model.

        Those that the ``selection`` rules out stay unread, as the conditions need not suit them.
        """
        fields = {*summary_fields(of), *summary_fields(VibrationDocument), "label_pairs"}
        fields -= _NEVER_READ
        if conditions.calibration:
            fields.add("model")
        if selection.search:
            fields.add("surface_elements")
        summaries = store.summaries(of, fields=sorted(fields), **filters)
        if calibration := conditions.calibration:
            models = summaries["model"]
            summaries = _take(
                summaries, [n for n, m in enumerate(models) if m == calibration.model]
            )
        if selection.search or selection.flag:
            unread = cls(summaries, [None] * len(summaries["id"]))
            found = unread.select(Selection(search=selection.search), conditions)
            by_flag = set(unread.select(Selection(flag=selection.flag), conditions))
            types, maps = summaries["type"], CPESDocument.types()  # a map may yet gain a flag
            summaries = _take(summaries, [n for n in found if n in by_flag or types[n] in maps])
        return cls.from_summaries(summaries, store.get_all, conditions)

    @classmethod
    def from_summaries(
        cls,
        summaries: dict[str, list[Any]],
        documents: Callable[[list[str]], Iterable[Any]],
        conditions: Conditions,
    ) -> Self:
        """Make the table. It asks, by id, only for ``documents`` whose summaries do not give G."""
        motions: list[Motions | None] = []
        to_read: dict[str, int] = {}
        changed_kinds = _kinds_changed_by(conditions)
        maps = CPESDocument.types()
        saddle = Kind.TRANSITION_STATE.value
        names = "id", "type", "kind", "frequencies_cm", "flags", "gas"
        for id, type, kind, frequencies, flags, gas in zip(
            *map(summaries.__getitem__, names), strict=True
        ):
            if kind is None:
                motions.append(None)
            elif kind in changed_kinds or type in maps:
                to_read[id] = len(motions)
                motions.append(None)
            else:
                motions.append(Motions(frequencies, kind == saddle, flags, gas and Gas(**gas)))
        for document in documents(list(to_read)):
            motions[to_read.pop(document.id)] = Motions.of(document, conditions)
        table, removed_meanwhile = cls(summaries, motions), set(to_read.values())
        if removed_meanwhile:
            return table.take([n for n in range(len(motions)) if n not in removed_meanwhile])
        return table

    def __len__(self) -> int:
        return len(self.motions)

    def updated(self, dropped: list[int], added: "Table") -> "Table":
        """Return the table without the results at some ascending positions, and with others."""
        kept = list(map(slice, [0, *(n + 1 for n in dropped)], [*dropped, None]))

        def joined(old: list[Any], new: list[Any]) -> list[Any]:
            values = old[kept[0]]
            for part in kept[1:]:
                values += old[part]
            values += new
            return values

        summaries = {
            name: joined(old, added.summaries[name]) for name, old in self.summaries.items()
        }
        return Table(summaries, joined(self.motions, added.motions))

    def take(self, positions: Sequence[int]) -> Self:
        """Return the table of the results at these positions."""
        return type(self)(_take(self.summaries, positions), [self.motions[n] for n in positions])

    def select(
        self, selection: Selection, conditions: Conditions, ids: set[str] | None = None
    ) -> list[int]:
        """Return the positions of the selected results in order; only of ``ids``, if given."""
        positions, own_ids = self._oldest_first, self.summaries["id"]
        if ids is not None:
            positions = [n for n in positions if own_ids[n] in ids]
        if selection.search:
            positions = self._search.narrowed(positions, selection.search)
        if wanted := selection.flag:
            flagged = zip(positions, self.values("flags", conditions, positions), strict=True)
            if wanted in ("any", "none"):
                positions = [n for n, flags in flagged if bool(flags) == (wanted == "any")]
            else:
                positions = [n for n, flags in flagged if wanted in flags]
        if not selection.sort:
            return positions
        key, descending = sort_key(selection.sort)
        if key == "created_at":
            return positions[::-1] if descending else positions
        return _in_order(positions, self.values(key, conditions, positions), descending)

    def rows(self, conditions: Conditions, positions: Sequence[int] | None = None) -> list[Row]:
        """Return the rows at these positions; by default, all."""
        positions = range(len(self)) if positions is None else positions
        rows = []
        for start in range(0, len(positions), _ROWS_AT_ONCE):
            rows += self._rows(conditions, positions[start : start + _ROWS_AT_ONCE])
        return rows

    def values(self, key: str, conditions: Conditions, positions: Sequence[int]) -> list[Any]:
        """Return one key of `rows`, without making the rows where that can be avoided."""
        if key == "flags" or key in columns.OF_A_MAP:
            stored = list(self.summaries.get(key, [None] * len(self)))
            for n, row in zip(self._maps, self.rows(conditions, self._maps), strict=True):
                stored[n] = row.get(key)
            return [stored[n] for n in positions]
        if key in self.summaries and key not in _GIBBS_KEYS:
            return [self.summaries[key][n] for n in positions]
        if key in _TERM_KEYS:
            motions = [self.motions[n] for n in positions]
            terms = gibbs_terms([each for each in motions if each], conditions)
            values = iter(terms[_TERM_KEYS.index(key)].tolist())
            return [next(values) if each else None for each in motions]
        return [_value(row, key) for row in self.rows(conditions, positions)]

    def in_columns(self, conditions: Conditions, positions: Sequence[int]) -> Iterator[Columns]:
        """Yield what `with_label_columns` makes of the `rows`, some at a time and by column.

        Every part has the same keys. All the results must have a Hessian.
        """
        types, pairs = self.summaries["type"], self.summaries["label_pairs"]
        maps, layouts = set(self._maps), dict[object, int]()
        for n in positions:
            layouts.setdefault(n if n in maps else (types[n], *by_name(pairs[n] or ())), n)
        examples = with_label_columns(self.rows(conditions, list(layouts.values())))
        keys = list(dict.fromkeys(chain.from_iterable(examples)))
        for start in range(0, len(positions), _ROWS_AT_ONCE):
            some = positions[start : start + _ROWS_AT_ONCE]
            found = self._columns(conditions, some)
            labels = found.pop("labels")
            for name in set().union(*labels):
                found[f"label:{name}"] = [each.get(name) for each in labels]
            for place, n in enumerate(some):
                for key, value in self._of_map(n, conditions).items() if n in maps else ():
                    found.setdefault(key, [None] * len(some))[place] = value
            yield {key: found.get(key) or [None] * len(some) for key in keys}

    def _rows(self, conditions: Conditions, positions: Sequence[int]) -> list[Row]:
        # Results of one type have the same keys, so each type's rows are made column by column.
        by_type: dict[str, list[int]] = {}
        for n in positions:
            by_type.setdefault(self.summaries["type"][n], []).append(n)
        rows: dict[int, Row] = {}
        maps = CPESDocument.types()
        for type, alike in by_type.items():
            keys, found = _keys_of(type), self._columns(conditions, alike)
            for n, values in zip(
                alike, zip(*map(found.__getitem__, keys), strict=True), strict=True
            ):
                rows[n] = dict(zip(keys, values, strict=True))
                if type in maps:
                    rows[n] |= self._of_map(n, conditions)
        return [rows[n] for n in positions]

    def _columns(self, conditions: Conditions, positions: Sequence[int]) -> Columns:
        """The keys that these results' types have, but for those of a map."""
        types = {self.summaries["type"][n] for n in positions}
        keys = set().union(*map(_keys_of, types))
        found = _take({key: self.summaries[key] for key in keys & self.summaries.keys()}, positions)
        pairs = map(self.summaries["label_pairs"].__getitem__, positions)
        found["labels"] = [by_name(each) if each else {} for each in pairs]
        motions = [each for n in positions if (each := self.motions[n])]
        if corrections := gibbs_corrections(motions, conditions):
            found |= {key: list(map(attrgetter(key), corrections)) for key in _GIBBS_KEYS}
            for key, (derive, needed) in DERIVED.items():
                found[key] = list(map(derive, *map(found.__getitem__, needed)))
        return found

    def _of_map(self, position: int, conditions: Conditions) -> Row:
        motions = self.motions[position]
        if not (motions and motions.over_map):
            return {}
        rule = conditions.rule_without_hopping
        models = motions.over_map.models(conditions.temperature, rule, conditions.area)
        return map_summary(motions.over_map.document, models)

    @cached_property
    def _oldest_first(self) -> list[int]:
        return sorted(range(len(self)), key=self.summaries["created_at"].__getitem__)

    @cached_property
    def _maps(self) -> list[int]:
        return [n for n, motions in enumerate(self.motions) if motions and motions.over_map]

    @cached_property
    def _search(self) -> Search:
        return Search(self.summaries)


@accepts_location
def results_table(store: StoreArgument, **options: Any) -> "pd.DataFrame":
    """Return one row for each stored Hessian, with its Gibbs correction.

    Parameters
    ----------
    store
        An open store, a file or a URI.
    **options
        The filters of ``store.find``; ``flag`` (a flag's name, "any" or "none") and ``search``
        (words); the conditions of `gibbs_correction`; and ``sort``, such as "energy" or "-ts_ev".

    Returns
    -------
    pandas.DataFrame
        Oldest first, unless sorted. Column names end in their unit; each label is ``label:NAME``.
    """
    import pandas as pd

    return pd.DataFrame(with_label_columns(read_rows(store, *split_options(store, options))))


def split_options(
    store: ResultStore, options: dict[str, Any]
) -> tuple[Conditions, Selection, dict[str, Any]]:
    """Sort the options of `results_table` into conditions, a selection and the store's filters."""
    filters = dict(options)
    if isinstance(filters.get("calibration"), str):
        filters["calibration"] = load_calibration(store, filters["calibration"])
    conditions = {name: filters.pop(name) for name in Conditions.model_fields if name in filters}
    selection = {name: filters.pop(name) for name in Selection.model_fields if name in filters}
    return Conditions.checked(**conditions), Selection.checked(**selection), filters


def read_rows(
    store: ResultStore,
    conditions: Conditions,
    selection: Selection,
    filters: dict[str, Any],
    of: type[Document] = VibrationDocument,
) -> list[Row]:
    """Return the rows of the stored results that match, in the selection's order."""
    table = Table.read(store, conditions, selection, of, **filters)
    rows = table.rows(conditions, table.select(selection, conditions))
    check_one_gas(rows, conditions)
    return rows


def check_one_gas(rows: list[Row], conditions: Conditions) -> None:
    """Refuse a symmetry number or a multiplicity unless the rows have just one gas to give it."""
    if not (conditions.symmetry_number or conditions.spin_multiplicity):
        return
    gases = {row["adsorbate"] for row in rows if row.get("kind") == Kind.GAS}
    if len(gases) != 1:
        raise SettingsError(
            f"{setting('symmetry_number')} and {setting('spin_multiplicity')} are for one gas; "
            f"select it with {setting('adsorbate')}"
        )


def summarise(document: Document, conditions: Conditions, summary: Row | None = None) -> Row:
    """Return the row of a result that is in hand. Its stored ``summary`` saves working that out."""
    if summary is None:
        summaries = summary_columns([document])
    else:
        summaries = {name: [summary.get(name)] for name in (*summary_fields(Stored), "label_pairs")}
    return Table.from_summaries(summaries, lambda ids: [document] * len(ids), conditions).rows(
        conditions
    )[0]


def with_label_columns(rows: list[Row]) -> list[Row]:
    """Replace each row's ``labels`` by one key for each, ``label:NAME``."""
    for row in rows:
        for name, value in row.pop("labels").items():
            row[f"label:{name}"] = value
    return rows


def sort_key(sort: str) -> tuple[str, bool]:
    """Return the key that the user's ``sort`` names, and whether the highest comes first.

    It may be a row's key, with or without its unit, a column's heading, or ``label:NAME``. A minus
    sign before it reverses the order.
    """
    name, descending = sort.strip().removeprefix("-"), sort.strip().startswith("-")
    if name.startswith("label:"):
        return name, descending
    keys = {key for type in Document.types() for key in _keys_of(type)} - {"labels"}
    shown = *columns.LIST, *columns.GIBBS, *columns.ON_THE_DASHBOARD, *columns.VIB, *columns.CPES
    keys.update(columns.OF_A_MAP, (column.key for column in shown))
    names = _SORT_ALIASES | {_UNIT.sub("", key): key for key in keys} | {key: key for key in keys}
    for column in shown:
        names.setdefault(column.title.lower(), column.key)
        names.setdefault(column.title.lower().partition("/")[0], column.key)
    if name.lower() not in names:
        raise SettingsError(
            f"there is no column {name!r} to sort by; "
            f"there are label:NAME, {', '.join(sorted(keys))}"
        )
    return names[name.lower()], descending


def sorted_rows(rows: list[Row], sort: str) -> list[Row]:
    """Return the rows in the order that ``sort`` names, as for `sort_key`."""
    key, descending = sort_key(sort)
    return _in_order(rows, [_value(row, key) for row in rows], descending)


def _in_order(items: Sequence[Any], values: list[Any], descending: bool) -> list[Any]:
    """Items without a value come last either way."""
    known = [n for n, value in enumerate(values) if value is not None]
    known.sort(key=values.__getitem__, reverse=descending)
    unknown = [item for item, value in zip(items, values, strict=True) if value is None]
    return [items[n] for n in known] + unknown


def _value(row: Row, key: str) -> Any:
    """What a row is sorted by. Labels that are numbers come first, in the order of their values."""
    if not key.startswith("label:"):
        return row.get(key)
    text = row.get("labels", {}).get(key.removeprefix("label:"))
    if text is None:
        return None
    return (0, float(text)) if re.fullmatch(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", text) else (1, text)


def _kinds_changed_by(conditions: Conditions) -> set[str]:
    """The kinds of result whose `Motions` under these conditions are not the stored ones."""
    kinds: set[str] = set()
    if conditions.isotopes:
        kinds.update(Kind)
    if conditions.calibration:
        kinds.update((Kind.MINIMUM, Kind.TRANSITION_STATE))
    if conditions.rule is ModeRule.HINDERED:
        kinds.add(Kind.MINIMUM)
    if conditions.symmetry_number or conditions.spin_multiplicity:
        kinds.add(Kind.GAS)
    return kinds


@cache
def _keys_of(type: str) -> tuple[str, ...]:
    """The keys of the rows of one type of document, in order."""
    document = Document.types()[type]
    keys = [key for key in document.SUMMARY.model_fields if key not in _NOT_IN_ROWS]
    if issubclass(document, VibrationDocument):
        keys += [*_GIBBS_KEYS, *DERIVED]
    return (*dict.fromkeys(key for key in keys if key not in _LAST_KEYS), *_LAST_KEYS)


def _take(summaries: dict[str, list[Any]], positions: Iterable[int]) -> dict[str, list[Any]]:
    return {name: list(map(values.__getitem__, positions)) for name, values in summaries.items()}
