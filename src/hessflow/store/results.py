"""Results in a job store, and the finished parts of those that are still being calculated."""

import logging
import socket
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Self, Unpack

from jobflow import JobStore
from maggma.stores import MemoryStore, MontyStore
from tenacity import retry, retry_if_exception, stop_after_delay, wait_fixed

from hessflow.errors import StoreError, refuse_blanks, without_password
from hessflow.schemas.document import Stored, news_for
from hessflow.schemas.registry import DOCUMENTS
from hessflow.schemas.vibration import VibrationDocument
from hessflow.store.digests import DIGEST
from hessflow.store.embedded import EmbeddedStore
from hessflow.store.entries import ENTRY_FIELDS, STAMP_FIELDS, Stamp, entry_of, stamp_of
from hessflow.store.errors import is_outage, store_errors
from hessflow.store.filters import INDEXED, Filters, criteria
from hessflow.store.rechecking import current_rows
from hessflow.store.rows import (
    IDENTITY,
    MARKER,
    Row,
    from_row,
    identity_row,
    marked,
    plain_row,
    to_rows,
)
from hessflow.store.writers import (
    ANY_RESULT,
    PART_OF,
    add_rows,
    in_batches,
    is_mongodb,
    relabel,
    remove_results,
    stored_labels,
)

INDEXES = ("_id", "uuid", MARKER, PART_OF, *INDEXED)
LONGEST_OUTAGE = 1800  # seconds that a finished result waits for the database
COPIED_AT_ONCE = 100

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
        return str(self.recorded_identity())

    def recorded_identity(self) -> str | None:
        """The `identity`, if the store has been given one."""
        with store_errors(self.name):
            return (self._rows.query_one({"_id": IDENTITY}) or {}).get("output")

    @cached_property
    def places(self) -> list[str]:
        """Where the store is. A copy made by other tools has its `identity`, but none of these.

        A file keeps its inode under any name or mount, and its path when a backup replaces it.
        """
        if isinstance(self._rows, EmbeddedStore):
            path = Path(self._rows.path).resolve()
            return [f"inode {path.stat().st_ino}", f"{socket.gethostname()} {path}"]
        return [self._rows._collection.full_name if is_mongodb(self._rows) else self.name]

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

    def save_job_record(self, record: Row) -> None:
        """Store a job's record, and the result that is its output, if it is one."""
        output = record["output"]
        named = output.get("@class") if isinstance(output, dict) else None
        kind = next((cls for cls in DOCUMENTS.values() if cls.__name__ == named), None)
        if kind:
            self.save(kind.model_validate(output))
            StoredProgress(self, output["id"]).clear()
        with store_errors(self.name):
            self._rows.update(record, key=["uuid", "index"])

    def save_all(self, documents: Iterable[Stored]) -> int:
        """As `save`, for any number."""
        new, remaining = 0, iter(documents)
        while some := list(islice(remaining, COPIED_AT_ONCE)):
            new += self.save(*some)
        return new

    def save_copies(self, documents: Iterable[Stored]) -> tuple[int, int]:
        """Store another store's results. Returns how many were new, and how many were here.

        Labels from an older copy of a result do not undo the later ones here.
        """
        new, total, remaining = 0, 0, iter(documents)
        while some := list(islice(remaining, COPIED_AT_ONCE)):
            with store_errors(self.name):
                known = stored_labels(self._rows, [each.id for each in some if each.label_pairs])
            for index, each in enumerate(some):
                if each.id in known:
                    news = news_for(known[each.id], each.label_pairs)
                    some[index] = each.model_copy(update={"label_pairs": news})
            new, total = new + self.save(*some), total + len(some)
        return new, total - new

    def lookup(self, content_key: str) -> Any:
        """The result with this id, or None."""
        return next(self._query({"_id": content_key}, limit=1), None)

    def get(self, id: str) -> Any:
        """The result with this id, or the only one whose id starts so."""
        refuse_blanks({"the id": id})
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
        for matching in in_batches(ids):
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
            found = (
                current_rows(self._rows, matching, ENTRY_FIELDS) for matching in in_batches(ids)
            )
            return [entry_of(row) for rows in found for row in rows]

    def remove(self, ids: list[str]) -> None:
        """Delete the results with these whole ids, and all their rows."""
        for id in ids:
            refuse_blanks({"the id": id})
        with store_errors(self.name):
            remove_results(self._rows, ids)

    def remove_labels(self, id: str, pairs: list[str]) -> None:
        """Take these labels, each as ``name=value``, off a result."""
        with store_errors(self.name):
            relabel(self._rows, id, lambda labels: [each for each in labels if each not in pairs])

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


class StoredProgress:
    """The `Checkpoint` of the result with this ``id``, shared by all jobs that work on it."""

    def __init__(self, store: ResultStore, id: str) -> None:
        self._store, self._id = store, id

    def load(self) -> dict[str, Any]:
        with store_errors(self._store.name):
            rows = self._store.job_store.docs_store.query({PART_OF: self._id})
            return {row["name"]: row["output"] for row in rows}

    def add(self, parts: Mapping[str, Any]) -> None:
        self._store.add_rows(
            [
                plain_row(f"part {name} of {self._id}", part) | {PART_OF: self._id, "name": name}
                for name, part in parts.items()
            ]
        )

    def clear(self) -> None:
        with store_errors(self._store.name):
            self._store.job_store.docs_store.remove_docs({PART_OF: self._id})
