"""How a result is laid out in a job store.

Each result is one row beside jobflow's own job records and shaped like them, so that a job's output
can refer to it. Its ``_id`` is the content key: however often it is computed, it is there once.
A large array goes in further rows, which the result names by jobflow references.
"""

import hashlib
import secrets
from collections.abc import Callable
from typing import Any

from jobflow import OutputReference

from hessflow.errors import StoreError
from hessflow.schemas.document import SCHEMA_VERSION, Stored
from hessflow.schemas.registry import DOCUMENTS
from hessflow.schemas.vibration import VibrationDocument
from hessflow.store.digests import DIGEST, Digest

Row = dict[str, Any]

MARKER = "hessflow"  # the field that holds a result's type
CHECKED = "checked"  # the field that tells which checks a Hessian has had
IDENTITY = "hessflow store identity"
LONGEST_INLINE_TEXT = 1 << 20  # characters, or 100,000 numbers
PART_LENGTH = 8 << 20  # MongoDB takes 16 MB in a row


def marked(base: type[Stored]) -> Row:
    """The filter for rows that hold a ``base``."""
    return {MARKER: {"$in": [name for name, cls in DOCUMENTS.items() if issubclass(cls, base)]}}


def to_rows(document: Stored, digest: bool = True) -> list[Row]:
    """The rows to write, in order: a result is never there before its parts."""
    rows: list[Row] = []

    def split(text: str) -> list[Any]:
        if len(text) <= LONGEST_INLINE_TEXT:
            return [text]
        parts = [text[start : start + PART_LENGTH] for start in range(0, len(text), PART_LENGTH)]
        ids = [hashlib.sha256(part.encode()).hexdigest() for part in parts]
        rows.extend(map(plain_row, ids, parts))
        return [OutputReference(id).as_dict() for id in ids]

    output = document.model_dump(mode="json", context={"split": split})
    # These let jobflow hand a later job the document itself. hessflow never acts on them.
    output |= {"@module": type(document).__module__, "@class": type(document).__name__}
    row = plain_row(document.id, output) | {MARKER: document.TYPE}
    if digest and isinstance(document, VibrationDocument):
        row[DIGEST] = list(Digest.of(document))
        row[CHECKED] = {"version": document.checks_version}
    return [*rows, row]


def is_split(document: Stored) -> bool:
    return len(to_rows(document, digest=False)) > 1


def from_row(row: Row, query_one: Callable[[Row], Row | None]) -> Stored:
    """Read a row raw into our own schema: jobflow's decoding imports whatever a row names."""

    def fetch(part: str | Row) -> str:
        if isinstance(part, str):
            return part
        if (found := query_one({"_id": str(part["uuid"])})) is None:
            raise StoreError(f"part of result {row['_id']} has been deleted")
        return found["output"]

    if row["output"]["schema_version"] > SCHEMA_VERSION or row[MARKER] not in DOCUMENTS:
        raise StoreError(f"result {row['_id']} is from a newer hessflow; upgrade to read it")
    return DOCUMENTS[row[MARKER]].model_validate(row["output"], context={"fetch": fetch})


def identity_row() -> Row:
    return plain_row(IDENTITY, secrets.token_hex(8))


def plain_row(id: str, output: object) -> Row:
    return {"_id": id, "uuid": id, "index": 1, "output": output}
