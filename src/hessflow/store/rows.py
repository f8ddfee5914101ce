"""How a result is laid out in a job store.

Each result is one row beside jobflow's own job records and shaped like them, so that a job's output
can refer to it. Its ``_id`` is the content key: however often it is computed, it is there once.
The document is under ``output`` and its summary under ``summary``. A large array goes in further
rows, which the document names by jobflow references.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

from hessflow.errors import StoreError, action
from hessflow.schemas.document import SCHEMA_VERSION, SUMMARY_VERSION, Stored, UnknownDocument

T = TypeVar("T")
Row = dict[str, Any]

TYPE = "hessflow"  # the field that holds a result's type, and that no other row has
LABELS = "output.label_pairs"
PART_OF = "hessflow_part_of"  # in a finished part of a long calculation: the result's id
INDEXED = "hessflow_indexed"  # in a job record: true once its output has a row of its own
OUTPUT_TYPE = "output.hessflow_type"  # in a job record whose output is one of our documents
RESULT_NAMED_BY = ("output.id", "output.uuid")  # in a job record: a document, or a reference

ANY_RESULT = {TYPE: {"$gte": ""}}  # also of types that this program does not know
NO_RESULT = {TYPE: {"$exists": False}}

LONGEST_INLINE_TEXT = 1 << 20  # characters, or 100,000 numbers
_PART_LENGTH = 8 << 20  # MongoDB takes 16 MB in a row
_IDS_AT_ONCE = 500


def of_type(base: type[Stored]) -> Row:
    """Return the query for rows that hold a ``base``."""
    return ANY_RESULT if base is Stored else {TYPE: {"$in": list(base.types())}}


def in_batches(ids: list[str], field: str = "_id") -> Iterator[Row]:
    """Yield queries that together match these ids."""
    return ({field: {"$in": some}} for some in in_lists(ids, _IDS_AT_ONCE))


def in_lists(items: Iterable[T], length: int) -> Iterator[list[T]]:
    """Yield the items in lists of this ``length``; the last may be shorter."""
    remaining = iter(items)
    while some := list(islice(remaining, length)):
        yield some


def plain_row(id: str, output: object) -> Row:
    """Return a row that jobflow can resolve a reference to."""
    return {"_id": id, "uuid": id, "index": 1, "output": output}


def to_rows(document: Stored) -> list[Row]:
    """Return the rows to write, in order: a result is never there before its large arrays."""
    *arrays, row = _without_summary(document)
    # A row with no summary counts as out of date, so it is checked when it is next needed.
    if not document.needs_checking:
        row["summary"] = document.summary().model_dump()
    return [*arrays, row]


def is_split(document: Stored) -> bool:
    """Whether it has an array so large that it needs rows of its own."""
    return len(_without_summary(document)) > 1


def _without_summary(document: Stored) -> list[Row]:
    rows: list[Row] = []

    def split(text: str) -> list[Any]:
        if len(text) <= LONGEST_INLINE_TEXT:
            return [text]
        from jobflow import OutputReference

        parts = [text[start : start + _PART_LENGTH] for start in range(0, len(text), _PART_LENGTH)]
        ids = [hashlib.sha256(part.encode()).hexdigest() for part in parts]
        rows.extend(map(plain_row, ids, parts))
        return [OutputReference(id).as_dict() for id in ids]

    output = document.model_dump(mode="json", context={"split": split})
    # These let jobflow hand a later job the document itself. hessflow never acts on them.
    output = {"@module": type(document).__module__, "@class": type(document).__name__} | output
    return [*rows, plain_row(document.id, output) | {TYPE: document.hessflow_type}]


def from_row(row: Row, get_row: Callable[[str], Row | None]) -> Stored:
    """Read a row into our own schema. jobflow's decoding would import whatever the row names."""
    id = row["_id"]
    too_new = f"result {id} is from a newer hessflow; upgrade to read it"

    def fetch(part: str | Row) -> str:
        if isinstance(part, str):
            return part
        if (found := get_row(str(part["uuid"]))) is None:
            raise StoreError(f"part of result {id} has been deleted")
        return found["output"]

    try:
        if row["output"]["schema_version"] > SCHEMA_VERSION:
            raise StoreError(too_new)
        if (schema := Stored.types().get(row[TYPE])) is None:
            return UnknownDocument.model_validate(row["output"] | {"stored_as": row[TYPE]})
        return schema.model_validate(row["output"], context={"fetch": fetch})
    except (KeyError, TypeError, ValueError) as error:
        if summary_version(row) > SUMMARY_VERSION:  # it may have a flag that we do not know
            raise StoreError(too_new) from None
        cause = " ".join(str(error).splitlines()[:2])
        raise StoreError(
            f"result {id} is damaged ({cause}); delete it with {action('remove', id)}"
        ) from None


def summary_version(row: Row) -> int:
    """Return the version of a result's summary, or 0 if it has none."""
    return value_at(row, "summary.version") or 0


def array_ids(value: object) -> Iterator[str]:
    """Yield the ids of the rows that hold the large arrays of a result's row."""
    if isinstance(value, dict) and value.keys() == {"shape", "parts"}:
        yield from (part["uuid"] for part in value["parts"] if isinstance(part, dict))
    elif isinstance(value, dict):
        for each in value.values():
            yield from array_ids(each)
    elif isinstance(value, list) and value and not isinstance(value[0], int | float):
        for each in value:
            yield from array_ids(each)


def value_at(row: Row, path: str) -> Any:
    """Return the field with this dotted path, or None."""
    value: Any = row
    for name in path.split("."):
        if not isinstance(value, dict):
            return None
        value = value.get(name)
    return value


def set_values(row: Row, values: Row) -> Row:
    """Set fields by their dotted paths, as MongoDB's ``$set`` does, and return the row."""
    for path, value in values.items():
        *parents, name = path.split(".")
        part = row
        for parent in parents:
            part = part.setdefault(parent, {})
        part[name] = value
    return row
