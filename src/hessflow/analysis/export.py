"""Stored results as files for other programs, and for a paper."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ase.db
import numpy as np
import pandas as pd
from ase.calculators.singlepoint import SinglePointCalculator
from ase.symbols import Symbols

from hessflow.analysis.conditions import Conditions
from hessflow.analysis.summary import as_frame, matching, split_options, summarise
from hessflow.analysis.tables import write_table
from hessflow.errors import SettingsError
from hessflow.files import TABLES, check_output, replacing
from hessflow.readers.exported import SUMMARY, WHOLE
from hessflow.schemas.single_point import SinglePointDocument
from hessflow.schemas.vibration import VibrationDocument
from hessflow.store import ResultStore, accepts_location

FOR_A_PAPER = (
    *("formula", "adsorbate", "kind", "method", "energy_ev", "zpe_ev", "cp_integral_ev", "ts_ev"),
    *("gibbs_correction_ev", "error_ev", "area_a2", "frequencies_cm", "flags"),
)
SEARCHABLE = (
    *("adsorbate", "kind", "method", "gibbs_correction_ev", "zpe_ev", "cp_integral_ev", "ts_ev"),
    *("error_ev", "calibration", "temperature_k", "mode_rule"),
)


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
