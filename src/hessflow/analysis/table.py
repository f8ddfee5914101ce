"""A result as one flat row, with units in the key names: what every table and ``--json`` shows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from hessflow.analysis.conditions import Conditions, load_calibration
from hessflow.analysis.cpes import map_summary
from hessflow.analysis.gibbs import corrections_over
from hessflow.analysis.saddles import search_summary
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.document import Document
from hessflow.schemas.saddle import SaddleDocument
from hessflow.schemas.single_point import SinglePointDocument
from hessflow.schemas.vibration import VibrationDocument
from hessflow.store import ResultStore, accepts_location

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]


@accepts_location
def results_table(store: ResultStore, **options: Any) -> "pd.DataFrame":
    """One row per Hessian, oldest first.

    ``options`` are the filters of ``store.find`` and the conditions of `gibbs_correction`.
    """
    conditions, filters = split_options(store, options)
    return as_frame([summarise(each, conditions) for each in matching(store, conditions, filters)])


def split_options(store: ResultStore, options: dict[str, Any]) -> tuple[Conditions, dict[str, Any]]:
    if isinstance(id := options.get("calibration"), str):
        options = options | {"calibration": load_calibration(store, id)}
    filters = {
        name: value for name, value in options.items() if name not in Conditions.model_fields
    }
    return Conditions.checked(**{n: v for n, v in options.items() if n not in filters}), filters


def matching(store: ResultStore, conditions: Conditions, filters: dict[str, Any]) -> Iterator[Any]:
    """With a calibration, only the results of its model."""
    model = conditions.calibration and conditions.calibration.model
    return (each for each in store.find(**filters) if model in (None, each.method.model))


def as_frame(rows: list[Row]) -> "pd.DataFrame":
    """Each label gets a column, ``label:NAME``."""
    import pandas as pd

    for row in rows:
        row |= {f"label:{name}": value for name, value in row.pop("labels").items()}
    return pd.DataFrame(sorted(rows, key=lambda row: row["created_at"]))


def summarise(document: Document, conditions: Conditions) -> Row:
    row: Row = {
        "id": document.id,
        "type": document.TYPE,
        "source": document.source,
        "formula": document.formula,
        "method": document.method.name,
        "trained_on_surfaces": document.method.trained_on_surfaces,
        "flags": document.flags,
    }
    if isinstance(document, SinglePointDocument):
        row |= {"energy_ev": document.energy_ev, "max_force_ev_per_a": document.max_force}
    if isinstance(document, VibrationDocument):
        row |= _vibrations(document, conditions)
    if isinstance(document, SaddleDocument):
        row |= search_summary(document)
    return row | {
        "labels": document.labels,
        "tuned": document.provenance.tuned,
        "force_calls": document.provenance.force_calls,
        "compute_seconds": document.provenance.compute_seconds,
        "created_at": document.provenance.created_at.isoformat(),
    }


def _vibrations(document: VibrationDocument, conditions: Conditions) -> Row:
    correction = dict(vars(corrections_over(document, conditions, [conditions.temperature])[0]))
    if models := correction.pop("models"):
        assert isinstance(document, CPESDocument)
        correction |= map_summary(document, models)
    return {
        "kind": document.kind,
        "adsorbate": document.species,
        "adsorbate_formula": document.adsorbate_formula,
        "adsorbate_indices": document.adsorbate_indices,
        "adsorbate_evidence": document.adsorbate_evidence,
        "relaxed": document.relaxation is not None,
        "adsorbate_shift_a": document.adsorbate_shift_a,
        "left_site": document.left_site,
        "held_atoms": document.held_atoms,
        "energy_ev": document.energy_ev,
        "max_force_ev_per_a": document.hessian.max_force,
        "slab_force_ev_per_a": document.slab_force,
        **correction,
    }
