"""Stored results and other tables as files, for other programs and for a paper."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ase.db
import numpy as np
import pandas as pd
from ase.calculators.singlepoint import SinglePointCalculator
from ase.symbols import Symbols
from pandas.api.types import is_numeric_dtype
from tabulate import LATEX_ESCAPE_RULES, tabulate

from hessflow.analysis.conditions import Conditions
from hessflow.analysis.table import as_frame, matching, split_options, summarise
from hessflow.errors import SettingsError
from hessflow.files import TABLES, check_output, replacing
from hessflow.readers.ase_database import SUMMARY, WHOLE
from hessflow.schemas.single_point import SinglePointDocument
from hessflow.schemas.vibration import VibrationDocument
from hessflow.store import ResultStore, accepts_location

FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")  # a spreadsheet would run text that starts so
UNITS = {
    "_ev_per_a2": "eV/Å²",
    "_ev_per_a": "eV/Å",
    "_ev": "eV",
    "_cm": "cm⁻¹",
    "_k": "K",
    "_bar": "bar",
    "_a2": "Å²",
}
WORDS = {"zpe": "ZPE", "ts": "TS", "cp": "Cp", "mae": "MAE", "gibbs": "Gibbs"}
LATEX = LATEX_ESCAPE_RULES | {
    "Å": r"\AA{}",
    "²": "$^2$",
    "⁻¹": "$^{-1}$",
    "‡": r"$\ddagger$",
    "Δ": r"$\Delta$",
    "∫": r"$\int$",
    "±": r"$\pm$",
    "−": "$-$",
    "–": "--",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
}
FOR_A_PAPER = (
    *("formula", "adsorbate", "kind", "method", "energy_ev", "zpe_ev", "cp_integral_ev", "ts_ev"),
    *("gibbs_correction_ev", "error_ev", "area_a2", "frequencies_cm", "flags"),
)
SEARCHABLE = (
    *("adsorbate", "kind", "method", "gibbs_correction_ev", "zpe_ev", "cp_integral_ev", "ts_ev"),
    *("error_ev", "calibration", "temperature_k", "mode_rule"),
)


def write_table(table: pd.DataFrame, path: str | Path, caption: str = "") -> None:
    """By the name's ending: .csv and .json in full; .md and .tex rounded, with the ``caption``."""
    writers = dict(zip(TABLES, (_csv, _json, _markdown, _latex), strict=True))
    with replacing(path) as draft:
        draft.write_text(writers[draft.suffix.lower()](table, caption), encoding="utf-8")


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """With None for what is missing."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _csv(table: pd.DataFrame, _caption: str) -> str:
    def inert(value: Any) -> Any:
        if isinstance(value, str):
            return f"'{value}" if FORMULA.match(value) else value
        if isinstance(value, list | tuple | dict):
            return json.dumps(value, ensure_ascii=False)
        return value

    cells = table.apply(lambda column: column if is_numeric_dtype(column) else column.map(inert))
    return cells.rename(columns=inert).to_csv(index=False, lineterminator="\n")


def _json(table: pd.DataFrame, _caption: str) -> str:
    return json.dumps(records(table), indent=1, allow_nan=False) + "\n"


def _markdown(table: pd.DataFrame, caption: str) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|$&~#]", r"\\\g<0>", text)

    return f"{escaped(caption)}\n\n{_printed(table, escaped, 'github')}\n".lstrip()


def _latex(table: pd.DataFrame, caption: str) -> str:
    def escaped(text: str) -> str:
        return re.sub("|".join(map(re.escape, LATEX)), lambda found: LATEX[found[0]], text)

    body = _printed(table, escaped, "latex_raw").replace("{tabular}", "{longtable}")
    opening, rest = body.split("\n", 1)
    title = rf"\caption{{{escaped(caption)}}} \\"
    return "\n".join([r"% needs \usepackage{longtable}", opening, title, rest, ""])


def _printed(table: pd.DataFrame, escaped: Any, style: str) -> str:
    def cell(value: Any, column: str) -> str:
        if isinstance(value, list | tuple):
            return ", ".join(cell(each, column) for each in value)
        if isinstance(value, float) and column.endswith("_cm"):
            return f"{abs(value):.0f}{'i' * (value < 0)}"
        if isinstance(value, float):
            return f"{value:.3f}" if column.endswith(("_ev", "_a2")) else f"{value:.4g}"
        if column in ("kind", "flags"):
            return str(value).replace("_", " ")
        return "" if value is None else escaped(" ".join(str(value).split()))

    cells = [[cell(value, column) for column, value in row.items()] for row in records(table)]
    return tabulate(cells, [escaped(_title(name)) for name in table], style, disable_numparse=True)


def _title(column: str) -> str:
    ending = next((ending for ending in UNITS if column.endswith(ending)), "")
    name = " ".join(WORDS.get(word, word) for word in column.removesuffix(ending).split("_"))
    return f"{name} ({UNITS[ending]})" if ending else name


@accepts_location
def export(store: ResultStore, path: str | Path, *, overwrite: bool = False, **options: Any) -> int:
    """Write results as .csv, .json, .db (ASE), .md or .tex, and return their number.

    ``options`` are the filters of ``store.find`` and the conditions of `gibbs_correction`.
    """
    path, (conditions, filters) = Path(path), split_options(store, options)
    if path.exists() and Path(store.name).exists() and path.samefile(store.name):
        raise SettingsError(f"{path} is the store itself; choose another name")
    check_output(path, (*TABLES, ".db"), overwrite)
    documents = matching(store, conditions, filters)
    if path.suffix.lower() == ".db":
        return _write_database(path, documents, store, conditions)
    table = as_frame([summarise(document, conditions) for document in documents])
    _require_some(len(table), store)
    if path.suffix.lower() in (".md", ".tex"):
        labels = [column for column in table if column.startswith("label:")]
        shown = table.reindex(columns=[*FOR_A_PAPER, *labels]).dropna(axis=1, how="all")
        write_table(shown, path, _caption(table, conditions))
    else:
        write_table(table, path)
    return len(table)


def _require_some(count: int, store: ResultStore) -> None:
    if not count:
        raise SettingsError(f"no results in {store.name} match, so nothing was written")


def _write_database(
    path: Path, documents: Iterable[VibrationDocument], store: ResultStore, conditions: Conditions
) -> int:
    """With the single points that their reactions need: clean slabs, and other methods' energies.

    Those are not counted, and no filter applies to them.
    """
    count, formulas = 0, set()
    with replacing(path) as draft, ase.db.connect(draft, "db") as database:
        for count, document in enumerate(documents, start=1):  # noqa: B007
            _write_row(database, document, conditions)
            slab = np.delete(document.geometry.numbers, document.adsorbate_indices)
            formulas |= {document.formula, Symbols(slab).get_chemical_formula()}
        _require_some(count, store)
        for point in store.find(SinglePointDocument):
            if point.formula in formulas:
                _write_row(database, point, conditions)
    return count


def _write_row(
    database: Any, document: VibrationDocument | SinglePointDocument, conditions: Conditions
) -> None:
    row, atoms = summarise(document, conditions), document.geometry.to_atoms()
    if document.energy_ev is not None:
        atoms.calc = SinglePointCalculator(atoms, energy=document.energy_ev)
    keys = {key: row[key] for key in SEARCHABLE if row.get(key) is not None}
    # ASE refuses text that looks like a number, which an id may.
    keys |= {"calibration": f"id:{keys['calibration']}"} if "calibration" in keys else {}
    keys |= {"flags": ",".join(row["flags"])} if row["flags"] else {}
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


def _caption(table: pd.DataFrame, conditions: Conditions) -> str:
    parts = [
        f"Gibbs corrections G = ZPE + ∫Cp dT − TS at {conditions.temperature:g} K from "
        f"{', '.join(table['method'].unique())}, with hessflow's {conditions.rule} rule "
        "for soft modes."
    ]
    if (table["kind"] == "gas").any():
        parts.append(f"Gases are ideal, at {conditions.pressure:g} bar.")
    if conditions.isotopes:
        parts.append(f"Isotopes: {', '.join(conditions.isotopes)}.")
    if "area_a2" in table:
        parts.append("Rows with an area include translation over it, by CPES.")
    if calibration := conditions.calibration:
        parts.append(
            f"Hessians on surfaces are calibrated to {calibration.reference} "
            f"({calibration.form}; id {calibration.id}); errors are 90% bounds."
        )
    return " ".join(parts)
