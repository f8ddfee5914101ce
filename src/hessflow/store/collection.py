"""What the store asks of a database. `MongoCollection` and `SQLiteCollection` provide it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from zlib import crc32

from hessflow.schemas.document import SUMMARY_VERSION
from hessflow.store.rows import (
    ANY_RESULT,
    INDEXED,
    LABELS,
    NO_RESULT,
    OUTPUT_TYPE,
    TYPE,
    Row,
    set_values,
)

OUTDATED = {"summary.version": {"$not": {"$gte": SUMMARY_VERSION}}}
UNINDEXED = NO_RESULT | {INDEXED: {"$exists": False}, OUTPUT_TYPE: {"$gte": ""}}


class Collection(ABC):
    """The rows of a job store, selected by MongoDB queries."""

    name: str

    @abstractmethod
    def find(self, query: Row, fields: list[str] | None = None, limit: int = 0) -> Iterator[Row]:
        """Yield the rows that match, with at least those ``fields``."""

    @abstractmethod
    def count(self, query: Row) -> int: ...

    @abstractmethod
    def replace(self, row: Row, key: list[str]) -> None:
        """Write a row, in place of any with the same values of the ``key`` fields."""

    @abstractmethod
    def delete(self, query: Row) -> None: ...

    @abstractmethod
    def prepare(self) -> None:
        """Create the indexes that our queries and jobflow's use."""

    @abstractmethod
    def close(self) -> None: ...

    def exists(self) -> bool:
        """Whether anything has created it."""
        return True

    def places(self) -> list[str]:
        """Return what tells this store from a copy of it."""
        return [self.name]

    def write_mark(self) -> object:
        """Return, at once, a value that any write by any program changes; None if none is known."""
        return None

    def stamps(self) -> dict[str, int]:
        """Return a checksum of each result, by id, which new labels or a replacement change."""
        rows = self.find(ANY_RESULT, ["_id", "summary", LABELS])
        return {row["_id"]: crc32(repr(row).encode()) for row in rows}

    def transaction(self) -> AbstractContextManager[object]:
        """Keep all changes in the block or none, if the database can promise it."""
        return nullcontext()

    def get(self, id: str) -> Row | None:
        return next(self.find({"_id": id}, limit=1), None)

    def insert(self, rows: list[Row], durable: bool = True) -> set[int]:
        """Write the rows whose ``_id`` is not there yet, and return their places in the list.

        If not ``durable``, they may be safe from a crash only after the next write.
        """
        new = set()
        with self.transaction():
            for index, row in enumerate(rows):
                if not self.count({"_id": row["_id"]}):
                    self.replace(row, ["_id"])
                    new.add(index)
        return new

    def change(self, changes: list[tuple[Row, Row]]) -> int:
        """Set fields, by dotted path, in the row that each query matches. Return how many did."""
        matched = 0
        with self.transaction():
            for query, values in changes:
                for row in list(self.find(query, limit=1)):
                    self.replace(set_values(row, values), ["uuid", "index"])
                    matched += 1
        return matched

    def outdated_ids(self, types: list[str]) -> list[str]:
        """Return the results of these types whose summary is missing or of an earlier version."""
        return [row["_id"] for row in self.find({TYPE: {"$in": types}} | OUTDATED, ["_id"])]

    def unindexed_uuids(self) -> list[str]:
        """Return the jobs whose output is one of our documents, and has not been given a row."""
        return [row["uuid"] for row in self.find(UNINDEXED, ["uuid"])]


class MaggmaCollection(Collection):
    """Any other kind of maggma store, such as jobflow's default in memory."""

    def __init__(self, store: Any) -> None:
        self._store, self.name = store, store.name

    def find(self, query: Row, fields: list[str] | None = None, limit: int = 0) -> Iterator[Row]:
        return iter(self._store.query(query, fields, limit=limit))

    def count(self, query: Row) -> int:
        return self._store.count(query)

    def replace(self, row: Row, key: list[str]) -> None:
        self._store.update(row, key=key)

    def delete(self, query: Row) -> None:
        self._store.remove_docs(query)

    def prepare(self) -> None:
        for field in ("uuid", TYPE):
            self._store.ensure_index(field)

    def close(self) -> None:
        self._store.close()
