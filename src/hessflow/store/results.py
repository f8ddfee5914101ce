"""Results in a job store."""

import logging
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Self, Unpack

from jobflow import JobStore
from maggma.stores import MemoryStore, MontyStore
from tenacity import retry, retry_if_exception, stop_after_delay, wait_fixed

from hessflow.errors import StoreError, without_password
from hessflow.schemas.document import Stored
from hessflow.schemas.vibration import VibrationDocument
from hessflow.store.digests import DIGEST
from hessflow.store.entries import ENTRY_FIELDS, STAMP_FIELDS, Stamp, entry_of, stamp_of
from hessflow.store.errors import is_outage, store_errors
from hessflow.store.filters import INDEXED, Filters, criteria
from hessflow.store.rechecking import current_rows
from hessflow.store.rows import IDENTITY, MARKER, Row, from_row, identity_row, marked, to_rows
from hessflow.store.writers import add_rows

PART_OF = "hessflow_part_of"
INDEXES = ("_id", "uuid", MARKER, PART_OF, *INDEXED)
ANY_RESULT = {MARKER: {"$gte": ""}}  # also of types that only a newer hessflow knows
LONGEST_OUTAGE = 1800  # seconds that a finished result waits for the database
COPIED_AT_ONCE = 100
FETCHED_AT_ONCE = 500

logger = logging.getLogger(__name__)


class ResultStore:
    """Reads and writes results. Pass ``job_store`` to jobflow to have jobs write here."""

    def __init__(self, job_store: JobStore, location: str | Path | None = None) -> None:
        self.job_store, self.location = job_store, location
        self._rows = job_store.docs_store
        self.name = without_password(self._rows.name)

    @property
    def is_persistent(self) -> bool:
        """maggma's JSON store is not: it loses writes when killed or shared."""
        return isinstance(self._rows, MontyStore) or not isinstance(self._rows, MemoryStore)

    @cached_property
    def identity(self) -> str:
        """A random name that the store keeps, so it is the same by whichever host or path."""
        with store_errors(self.name):
            add_rows(self._rows, [identity_row()])
            return self._rows.query_one({"_id": IDENTITY})["output"]

    def prepare_for_writing(self) -> None:
        """Create the indexes that our queries and jobflow's use."""
        with store_errors(self.name):
            for field in INDEXES:
                self._rows.ensure_index(field)

    def save(self, *documents: Stored) -> int:
        """Store the results, and return how many were new. Those already here only gain labels."""
        return self.add_rows([row for document in documents for row in to_rows(document)])

    @retry(
        retry=retry_if_exception(is_outage),
        stop=stop_after_delay(LONGEST_OUTAGE),
        wait=wait_fixed(1),
        before_sleep=lambda _: logger.warning("waiting for the database to store a result"),
        reraise=True,
    )
    def add_rows(self, rows: list[Row]) -> int:
        with store_errors(self.name):
            return add_rows(self._rows, rows) if rows else 0

    def save_all(self, documents: Iterable[Stored]) -> int:
        """As `save`, for any number."""
        new, remaining = 0, iter(documents)
        while some := list(islice(remaining, COPIED_AT_ONCE)):
            new += self.save(*some)
        return new

    def lookup(self, content_key: str) -> Any:
        """The result with this id, or None."""
        return next(self._query({"_id": content_key}, limit=1), None)

    def get(self, id: str) -> Any:
        """The result with this id, or the only one whose id starts so."""
        start = id.strip().lower()
        found = list(
            self._query({"_id": {"$gte": start, "$lt": start + "g"}} | ANY_RESULT, limit=2)
        )
        if not found:
            raise StoreError(f"no result {id!r} in {self.name}; `hessflow list` shows the ids")
        if len(found) > 1:
            raise StoreError(f"several results have an id that starts with {id!r}; type more of it")
        return found[0]

    def find(
        self, of: type[Stored] = VibrationDocument, **filters: Unpack[Filters]
    ) -> Iterator[Any]:
        """The results that match all filters, in no set order; by default, all Hessians."""
        return self._query(criteria(filters) | (ANY_RESULT if of is Stored else marked(of)))

    def get_all(self, ids: list[str]) -> Iterator[Any]:
        """In no set order."""
        for matching in _batches(ids):
            yield from self._query(matching)

    def digests(self, **filters: Unpack[Filters]) -> list[list[Any]]:
        """The fields of the `Digest` of each matching Hessian."""
        with store_errors(self.name):
            rows = current_rows(self._rows, criteria(filters) | marked(VibrationDocument), [DIGEST])
            return [row[DIGEST] for row in rows]

    def stamps(self) -> dict[str, Stamp]:
        """By id, for every Hessian."""
        with store_errors(self.name):
            return dict(map(stamp_of, self._rows.query(marked(VibrationDocument), STAMP_FIELDS)))

    def entries(self, ids: list[str]) -> list[Row]:
        """What a list needs of these Hessians, in no set order."""
        with store_errors(self.name):
            found = (current_rows(self._rows, matching, ENTRY_FIELDS) for matching in _batches(ids))
            return [entry_of(row) for rows in found for row in rows]

    def remove(self, ids: list[str]) -> None:
        with store_errors(self.name):
            self._rows.remove_docs({"_id": {"$in": ids}} | ANY_RESULT)

    def count(self) -> int:
        with store_errors(self.name):
            return self._rows.count(ANY_RESULT)

    def close(self) -> None:
        self.job_store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _query(self, matching: Row, limit: int = 0) -> Iterator[Any]:
        with store_errors(self.name):
            for row in current_rows(self._rows, matching, limit=limit):
                yield from_row(row, self._rows.query_one)


def _batches(ids: list[str]) -> Iterator[Row]:
    for start in range(0, len(ids), FETCHED_AT_ONCE):
        yield {"_id": {"$in": ids[start : start + FETCHED_AT_ONCE]}}
