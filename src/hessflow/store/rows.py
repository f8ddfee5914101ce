"""How a result is laid out in a job store.

Each result is one row beside jobflow's own job records and shaped like them, so that a job's output
can refer to it. Its ``_id`` is the content key: however often it is computed, it is there once.
A large Hessian goes in further rows, which the result names by jobflow references.
"""

import hashlib
import secrets
from collections.abc import Callable
from typing import Any

from jobflow import OutputReference

from hessflow.errors import StoreError
from hessflow.schemas.fields import packed
from hessflow.schemas.vibration import SCHEMA_VERSION, VibrationDocument

Row = dict[str, Any]

MARKER = {"hessflow": "vibration"}
IDENTITY = "hessflow store identity"
LARGEST_INLINE_ARRAY = 100_000  # numbers
PART_LENGTH = 8 << 20  # characters; MongoDB takes 16 MB in a row
# Lets jobflow hand a later job the document itself. hessflow never acts on these keys.
CLASS = {"@module": VibrationDocument.__module__, "@class": VibrationDocument.__name__}


def is_large(document: VibrationDocument) -> bool:
    return document.hessian.matrix.size > LARGEST_INLINE_ARRAY


def to_rows(document: VibrationDocument) -> list[Row]:
    """The rows to write, in order: a result is never there before its parts."""
    large = is_large(document)
    output = document.model_dump(mode="json", exclude={"hessian": {"matrix"}} if large else None)
    parts = []
    if large:
        array = packed(document.hessian.matrix, PART_LENGTH)
        parts = [_row(hashlib.sha256(text.encode()).hexdigest(), text) for text in array["parts"]]
        references = [OutputReference(part["uuid"]).as_dict() for part in parts]
        output["hessian"]["matrix"] = array | {"parts": references}
    return [*parts, _row(document.id, output | CLASS) | MARKER]


def from_row(row: Row, fetch: Callable[[Row], Row | None]) -> VibrationDocument:
    """Read a row raw into our own schema: jobflow's decoding imports whatever a row names."""
    output = row["output"]
    if output["schema_version"] > SCHEMA_VERSION:
        raise StoreError(f"result {row['_id']} is from a newer hessflow; upgrade to read it")
    if isinstance(array := output["hessian"]["matrix"], dict):
        parts = [fetch({"_id": str(reference["uuid"])}) for reference in array["parts"]]
        if not all(parts):
            raise StoreError(f"part of the Hessian of result {row['_id']} has been deleted")
        array["parts"] = [part["output"] for part in parts if part]
    return VibrationDocument.model_validate(output)


def identity_row() -> Row:
    return _row(IDENTITY, secrets.token_hex(8))


def _row(id: str, output: object) -> Row:
    return {"_id": id, "uuid": id, "index": 1, "output": output}
