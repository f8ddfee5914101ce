"""Stored results and other tables as files, for other programs and for a paper."""

import re
from collections.abc import Iterable, Iterator
from itertools import repeat
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile
from types import NoneType
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np
import orjson

from hessflow.analysis.columns import FOR_A_PAPER, Columns, Row
from hessflow.analysis.conditions import Conditions
from hessflow.analysis.table import read_rows, split_options, summarise, with_label_columns
from hessflow.analysis.typesetting import Table, latex, markdown
from hessflow.errors import SettingsError
from hessflow.files import TABLES, check_not_the_store, check_output, replacing
from hessflow.schemas.single_point import SinglePointDocument
from hessflow.schemas.vibration import VibrationDocument
from hessflow.store import ResultStore, StoreArgument, accepts_location
from hessflow.store.rows import in_lists

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_ONCE = 500  # a long table is never in memory as one text
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")  # a spreadsheet would run text that starts so
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_NEEDS_CARE = re.compile(r'[,"\r\n]|\0[\s=+\-@]')  # either, in texts that each follow a NUL
BYTE_ORDER_MARK = "\ufeff"  # without it, Excel does not read a CSV file as UTF-8
_SEARCHABLE = (
    *("adsorbate", "kind", "method", "gibbs_correction_ev", "zpe_ev", "cp_integral_ev", "ts_ev"),
    *("error_ev", "calibration", "temperature_k", "mode_rule"),
)


@accepts_location
def export(
    store: StoreArgument, path: str | Path, *, overwrite: bool = False, **options: Any
) -> int:
    """Write results and their Gibbs corrections to a file.

    Parameters
    ----------
    store
        An open store, a file or a URI.
    path
        Ending in .csv or .json (in full), .md or .tex (rounded), or .db (an ASE database).
    overwrite
        Whether an existing file may be replaced.
    **options
        As for `results_table`.

    Returns
    -------
    int
        The number of results.
    """
    path = Path(path)
    conditions, selection, filters = split_options(store, options)
    check_not_the_store(path, store.name)
    check_output(path, (*TABLES, ".db"), overwrite)
    rows = read_rows(store, conditions, selection, filters)
    if not rows:
        raise SettingsError(f"no results in {store.name} match, so nothing was written")
    if path.suffix.lower() == ".db":
        _write_database(path, rows, store)
    elif path.suffix.lower() in (".md", ".tex"):
        write_table(_for_a_paper(with_label_columns(rows)), path, _caption(rows, conditions))
    else:
        write_table(with_label_columns(rows), path)
    return len(rows)


def write_table(
    table: "list[Row] | pd.DataFrame",
    path: str | Path,
    caption: str = "",
    more: Iterable[Table] = (),
) -> None:
    """Write any table, in the format that its name's ending says.

    .csv and .json are in full precision; .md and .tex are typeset for a paper, with the
    ``caption``, and are followed by any ``more`` tables.
    """
    rows = table if isinstance(table, list) else records(table)
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        match draft.suffix.lower():
            case ".csv":
                _write_csv(rows, file)
            case ".json":
                blank = dict.fromkeys(_keys_of(rows))
                file.writelines(json_text(blank | row for row in rows))
            case ".md" | ".tex":
                typeset = markdown if draft.suffix.lower() == ".md" else latex
                file.write("\n".join(map(typeset, [Table(rows, caption), *more])))
            case _:
                raise SettingsError(
                    f"cannot write {path}: its name must end in {', '.join(TABLES)}"
                )


def _write_csv(rows: list[Row], file: TextIO) -> None:
    """Only a file that needs the mark gets it, since Python's csv module takes it for text."""
    is_ascii = True
    with TemporaryFile("w+", encoding="utf-8", newline="") as unmarked:
        for part in csv_text(rows):
            is_ascii &= part.isascii()
            unmarked.write(part)
        unmarked.seek(0)
        file.write("" if is_ascii else BYTE_ORDER_MARK)
        copyfileobj(unmarked, file)


def records(table: "pd.DataFrame") -> list[Row]:
    """Return a DataFrame's rows, with None for what is missing."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def json_text(rows: Iterable[Row]) -> Iterator[str]:
    """Yield the parts of a JSON list that has one row on each line."""
    before = "[\n"
    for row in rows:
        yield before + _json(row)
        before = ",\n"
    yield "[]\n" if before == "[\n" else "\n]\n"


def csv_text(rows: list[Row]) -> Iterator[str]:
    """Yield the parts of a CSV file, in which lists are JSON and no text acts as a formula."""
    keys = _keys_of(rows)
    return csv_of_columns(
        {key: list(map(dict.get, some, repeat(key))) for key in keys}
        for some in in_lists(rows, _ROWS_AT_ONCE)
    )


def csv_of_columns(parts: Iterable[Columns]) -> Iterator[str]:
    """As `csv_text`, for rows that come some at a time, by column, with the same keys."""
    for number, part in enumerate(parts):
        if not number:
            yield ",".join(map(_csv_cell, part)) + "\n"
        cells = map(_csv_column, part.values())
        yield "\n".join(map(",".join, zip(*cells, strict=True))) + "\n"


def _csv_column(values: list[Any]) -> list[str]:
    """Python's csv module takes four times as long, as it formats and scans each cell apart."""
    types = set(map(type, values))
    if types <= {float, int, NoneType}:
        return _json(values)[1:-1].replace("null", "").split(",")
    if all(issubclass(each, str | NoneType) for each in types) or types <= {bool, NoneType}:
        distinct = set(values)
        if types == {str} and not _NEEDS_CARE.search("\0".join(["", *distinct])):
            return values
        cells = {value: _csv_cell(value) for value in distinct}
        return list(map(cells.__getitem__, values))
    if types <= {list, tuple}:
        text = _json(values)
        if text.count("[") == len(values) + 1:  # so no cell has a list, or a text with "[", in it
            return [
                f'"[{cell}]"' if "," in cell or '"' in cell else f"[{cell}]"
                for cell in text[2:-2].replace('"', '""').split("],[")
            ]
    return list(map(_csv_cell, values))


def _csv_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, list | tuple | dict):
        text = _json(value)
    elif isinstance(value, str):
        text = f"'{value}" if _FORMULA.match(value) else str(value)
    else:
        return str(value)
    return _quoted(text)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _json(value: Any) -> str:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _keys_of(rows: list[Row]) -> list[str]:
    """The keys of all rows, in the order in which they appear."""
    layouts = dict.fromkeys(map(tuple, rows))
    return list(dict.fromkeys(key for keys in layouts for key in keys))


def _for_a_paper(rows: list[Row]) -> list[Row]:
    labels = [key for key in _keys_of(rows) if key.startswith("label:")]
    keys = [key for key in (*FOR_A_PAPER, *labels) if any(row.get(key) is not None for row in rows)]
    return [{key: row.get(key) for key in keys} for row in rows]


def _write_database(path: Path, rows: list[Row], store: ResultStore) -> None:
    """Also write the single points that reactions need: clean slabs, and other methods' energies.

    No filter applies to those.
    """
    import ase.db
    from ase.symbols import Symbols

    formulas = set()
    with replacing(path) as draft, ase.db.connect(draft, "db") as database:
        for batch in in_lists(rows, _ROWS_AT_ONCE):
            some = {row["id"]: row for row in batch}
            documents = {each.id: each for each in store.get_all(list(some), VibrationDocument)}
            for document in (documents[id] for id in some if id in documents):
                _write_row(database, document, some[document.id])
                slab = np.delete(document.geometry.numbers, document.adsorbate_indices)
                formulas |= {document.formula, Symbols(slab).get_chemical_formula()}
        for point in store.find(SinglePointDocument):
            if point.formula in formulas:
                _write_row(database, point, summarise(point, Conditions()))


def _write_row(database: Any, document: VibrationDocument | SinglePointDocument, row: Row) -> None:
    from ase.calculators.singlepoint import SinglePointCalculator

    from hessflow.readers.ase_database import SUMMARY, WHOLE

    atoms = document.geometry.to_atoms()
    if document.energy_ev is not None:
        atoms.calc = SinglePointCalculator(atoms, energy=document.energy_ev)
    keys = {key: row[key] for key in _SEARCHABLE if row.get(key) is not None}
    # ASE refuses text that looks like a number, which an id may.
    if "calibration" in keys:
        keys["calibration"] = f"id:{keys['calibration']}"
    if row["flags"]:
        keys["flags"] = ",".join(row["flags"])
    data: dict[str, Any] = {
        "method": document.method.model_dump(),
        SUMMARY: {key: value for key, value in row.items() if value is not None},
        WHOLE: document.model_dump_json(),
    }
    if isinstance(document, VibrationDocument):
        data |= {"hessian": document.hessian.matrix, "indices": document.adsorbate_indices}
        data["units"] = (
            "hessian: eV/Å², over the atoms in indices, as calculated, without calibration"
        )
    keys = {key: str(value) if isinstance(value, str) else value for key, value in keys.items()}
    database.write(atoms, keys, data)


def _caption(rows: list[Row], conditions: Conditions) -> str:
    methods = dict.fromkeys(row["method"] for row in rows)
    parts = [
        f"Gibbs corrections G = ZPE + ∫Cp dT − TS at {conditions.temperature:g} K from "
        f"{', '.join(methods)}, with hessflow's {conditions.rule} rule "
        "for soft modes."
    ]
    if any(row["kind"] == "gas" for row in rows):
        parts.append(f"Gases are ideal, at {conditions.pressure:g} bar.")
    if conditions.isotopes:
        parts.append(f"Isotopes: {', '.join(conditions.isotopes)}.")
    if any("area_a2" in row for row in rows):
        parts.append("Rows with an area include translation over it, by CPES.")
    if calibration := conditions.calibration:
        parts.append(
            f"Hessians on surfaces are calibrated to {calibration.reference} "
            f"({calibration.form}; id {calibration.id}); errors are 90% bounds."
        )
    return " ".join(parts)
