"""Rows as today's checks see them.

A Hessian that was stored under earlier checks gets its flags, species and digest derived again as
it is read. What comes out is kept in one more field of its row, if the store can be written, so
that the work is done once. The stored document itself never changes, and any process that derives
that field gets the same value, so neither a kill nor a second reader can do harm.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pydash
from mongomock_ng.filtering import filter_applies
from pymongo import UpdateOne
from pymongo.errors import OperationFailure

from hessflow.schemas.vibration import CHECKS_VERSION, VibrationDocument
from hessflow.store.digests import DIGEST, Digest
from hessflow.store.embedded import EmbeddedStore
from hessflow.store.rows import CHECKED, MARKER, Row, from_row, marked
from hessflow.store.writers import is_mongodb

HESSIANS = marked(VibrationDocument)[MARKER]["$in"]
NOT_CURRENT = {"$not": {"$gte": CHECKS_VERSION}}
KEPT_AT_ONCE = 50  # rows; fewer are checked so quickly that a reader need not write


def current_rows(
    store: Any, matching: Row, fields: list[str] | None = None, limit: int = 0
) -> Iterator[Row]:
    """As ``store.query``. The ``fields`` must include the digest, and a row may have more."""
    if by_species := matching.get("$or"):
        # An earlier name may be wrong, so such rows are judged once they have today's.
        matching = matching | {"$or": [*by_species, {"output.checks_version": NOT_CURRENT}]}
    # Only a server gains by sending less; a file's rows are decoded whole in any case.
    is_partial = bool(fields) and is_mongodb(store)
    sent = [*(fields or ()), MARKER, CHECKED, "output.species", "output.kind"]
    unkept: dict[str, Row] = {}
    for row in store.query(matching, sent if is_partial else None, limit=limit):
        if row.get(MARKER) in HESSIANS and _is_stale(row):
            if (whole := store.query_one({"_id": row["_id"]}) if is_partial else row) is None:
                continue  # removed meanwhile
            row[CHECKED] = unkept[row["_id"]] = _recheck(whole, store)
        if len(unkept) == KEPT_AT_ONCE:
            _keep(store, unkept)
            unkept = {}
        if changes := row.get(CHECKED, {}).get("changes"):
            _apply(changes, row)
            row[DIGEST] = row[CHECKED].get(DIGEST) or row[DIGEST]
        is_judged = CHECKED in row and not changes
        if not by_species or is_judged or filter_applies({"$or": by_species}, row):
            yield row


def _is_stale(row: Row) -> bool:
    return row.get(CHECKED, {}).get("version", 0) < CHECKS_VERSION


def _recheck(row: Row, store: Any) -> Row:
    """Only what differs from the stored row. Paths are in pairs, as a key may not hold a dot."""
    from hessflow.methods.rechecks import rechecked_fields

    document = from_row(row, store.query_one)
    assert isinstance(document, VibrationDocument)
    fields = rechecked_fields(document)
    changes = [
        [path, value] for path, value in fields.items() if value != pydash.get(row["output"], path)
    ]
    checked = {"version": CHECKS_VERSION, "changes": changes}
    if (fields["species"], fields["flags"]) != (document.species, document.flags):
        named = document.model_copy(update={name: fields[name] for name in ("species", "flags")})
        checked[DIGEST] = list(Digest.of(named))
    return checked


def _apply(changes: list[list[Any]], row: Row) -> None:
    for path, value in changes:
        *parents, name = path.split(".")
        part = row["output"]
        for parent in parents:
            part = part.setdefault(parent, {})
        part[name] = value


def _keep(store: Any, checked: dict[str, Row]) -> None:
    """Rows that were removed or calculated again meanwhile are left alone."""
    stale = {f"{CHECKED}.version": NOT_CURRENT}
    # A store that cannot be written is checked again each time that it is read.
    with suppress(OperationFailure, sqlite3.OperationalError):
        if is_mongodb(store):
            store._collection.bulk_write(
                [UpdateOne({"_id": id} | stale, {"$set": {CHECKED: checked[id]}}) for id in checked]
            )
        elif isinstance(store, EmbeddedStore):
            with store.transaction():
                rows = store.query({"_id": {"$in": list(checked)}} | stale)
                store.update([row | {CHECKED: checked[row["_id"]]} for row in rows], key="_id")
