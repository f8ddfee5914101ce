"""The rows of an ASE database that ``hessflow export`` wrote."""

from typing import Any

import numpy as np

from hessflow.schemas.document import Document
from hessflow.schemas.flags import Flag
from hessflow.schemas.labels import label_pairs, merged
from hessflow.schemas.registry import DOCUMENTS
from hessflow.schemas.vibration import VibrationDocument

SUMMARY = "hessflow"  # the key, in a row's data, of what `--json` shows
WHOLE = "hessflow_document"  # and of the stored document, as JSON text
# These follow from the temperature or the labels that they were exported with.
NOT_STORED = {Flag.UNDERSAMPLED, Flag.LEFT_SITE}
# These are judged anew if the import chooses another kind or other vibrating atoms.
OF_THE_CHOICE = {
    *(Flag.IMAGINARY_MODE, Flag.NO_REACTION_MODE, Flag.EXTRA_IMAGINARY_MODE),
    *(Flag.SLAB_VIBRATES, Flag.PARTIAL_HESSIAN, Flag.CUT_MOLECULE),
}


def summary_of(row: Any) -> dict[str, Any]:
    """Empty for a row that hessflow did not write."""
    summary = row.data.get(SUMMARY)
    return summary if isinstance(summary, dict) else {}


def whole_document(row: Any) -> Document | None:
    """The result just as it was stored, unless the row's numbers were changed afterwards."""
    if WHOLE not in row.data:
        return None
    document: Any = DOCUMENTS[summary_of(row)["type"]].model_validate_json(row.data[WHOLE])
    stated = [(row.positions, document.geometry.positions), (row.get("energy"), document.energy_ev)]
    if isinstance(document, VibrationDocument):
        stated.append((row.data.get("hessian"), document.hessian.matrix))
    if not all(np.array_equal(*pair) for pair in stated):
        return None
    return document.model_copy(update={"label_pairs": merged(document.label_pairs, own_keys(row))})


def own_keys(row: Any) -> list[str]:
    """The row's key-value pairs as labels, less the results that an export lists among them."""
    summary, pairs = summary_of(row), row.key_value_pairs.items()
    return label_pairs({k: value for k, value in pairs if k not in summary and str(value).strip()})


def with_exported_flags(document: VibrationDocument, row: Any) -> VibrationDocument:
    """For a document made anew from the row: a Hessian alone does not show a failed relaxation."""
    summary = summary_of(row)
    choice = summary.get("kind"), list(summary.get("adsorbate_indices", ()))
    is_same_choice = choice == (document.kind, document.adsorbate_indices)
    dropped = NOT_STORED if is_same_choice else NOT_STORED | OF_THE_CHOICE
    carried = [flag for flag in map(Flag, summary.get("flags", ())) if flag not in dropped]
    return document.model_copy(
        update={
            "flags": list(dict.fromkeys(document.flags + carried)),
            "left_site": summary.get("left_site", False),
            "slab_force": summary.get("slab_force_ev_per_a", document.slab_force),
        }
    )
