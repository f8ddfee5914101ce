"""A store in one SQLite file: no server, and safe against kills and other writers.

Each row is one BSON blob in ``documents``. Two tables spare a reader from decoding them:
``field_values`` has the text values of indexed fields, which answer all of hessflow's filters, and
``summaries`` has a copy of each result's summary. Other queries go through mongomock's matching.
"""

import socket
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from zlib import crc32

import bson

from hessflow.errors import StoreError
from hessflow.schemas.document import SUMMARY_VERSION
from hessflow.store.collection import Collection
from hessflow.store.filters import FILTERED_FIELDS
from hessflow.store.rows import (
    INDEXED,
    LABELS,
    OUTPUT_TYPE,
    PART_OF,
    RESULT_NAMED_BY,
    TYPE,
    Row,
    summary_version,
    value_at,
)

_APPLICATION_ID = int.from_bytes(b"hess")
_FORMAT_VERSION = 1
_LOCK_WAIT_SECONDS = 120
_COARSEST_CLOCK = 2  # seconds by which a file system may round a file's times
_TABLES = (
    "CREATE TABLE documents (id INTEGER PRIMARY KEY AUTOINCREMENT, body BLOB NOT NULL)",
    "CREATE TABLE indexed_fields (field TEXT PRIMARY KEY)",
    """CREATE TABLE field_values (
        field TEXT, value TEXT, id INTEGER, PRIMARY KEY (field, value, id)) WITHOUT ROWID""",
    "CREATE INDEX values_of_document ON field_values (id)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {_FORMAT_VERSION}",
)
# Files of the first release lack these. Its workers may go on writing after they are added, so
# triggers note each new row, with no version until we have looked at it.
_SUMMARY_TABLES = (
    "CREATE TABLE summaries (id INTEGER PRIMARY KEY, version INTEGER, body BLOB)",
    "CREATE INDEX summary_versions ON summaries (version)",
    """CREATE TRIGGER note_new_row AFTER INSERT ON documents
        BEGIN INSERT INTO summaries (id) VALUES (new.id); END""",
    """CREATE TRIGGER drop_summary AFTER DELETE ON documents
        BEGIN DELETE FROM summaries WHERE id = old.id; END""",
    "INSERT INTO summaries (id) SELECT id FROM documents",
)
_UNINDEXED_RECORD = -1  # in place of a version
_INDEXES = ("_id", "uuid", TYPE, PART_OF, *RESULT_NAMED_BY, *FILTERED_FIELDS)
_INDEXES += ("blob_uuid", "job_uuid")  # jobflow keeps the large outputs of other jobs here too
_COMPARISONS = {"$eq": "=", "$gte": ">=", "$lt": "<"}

_ID_AT = 13  # in a summary's BSON, where the text of its first field starts

_UNSEEN = "SELECT id FROM summaries WHERE version IS NULL"
_WHOLE = "SELECT id, body FROM documents WHERE id IN ({})"
_BRIEF = """SELECT id, coalesce(body, (SELECT body FROM documents WHERE id = summaries.id))
    FROM summaries WHERE id IN ({})"""


class SQLiteCollection(Collection):
    """The file at ``path``, which is created if it does not exist; with "", a temporary one."""

    def __init__(self, path: str) -> None:
        self.name = path
        # SQLite's default rollback journal is kept: its WAL mode fails on network file systems.
        self._database = sqlite3.connect(
            path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            self._check_or_create()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    def places(self) -> list[str]:
        """A file keeps its inode under any name or mount, and its path when it is restored."""
        path = Path(self.name).resolve()
        return [f"inode {path.stat().st_ino}", f"{socket.gethostname()} {path}"]

    # Reading

    def find(self, query: Row, fields: list[str] | None = None, limit: int = 0) -> Iterator[Row]:
        return islice((row for _, row in self._matching(query, fields)), limit or None)

    def count(self, query: Row) -> int:
        numbers, is_exact = self._candidates(query)
        return len(numbers) if is_exact else sum(1 for _ in self._matching(query))

    def write_mark(self) -> object:
        """A write can leave the file's times as they are only if it closely follows another."""
        file = Path(self.name).stat()
        if time.time() - file.st_mtime < _COARSEST_CLOCK:
            return None
        return file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns

    def stamps(self) -> dict[str, int]:
        if not self._has_summaries() or self._column(_UNSEEN):
            return super().stamps()
        found = self._database.execute("SELECT body FROM summaries WHERE +version >= 0")
        # Decoding would take ten times as long.
        return {body[_ID_AT : body.index(0, _ID_AT)].decode(): crc32(body) for (body,) in found}

    def outdated_ids(self, types: list[str]) -> list[str]:
        if not self._has_summaries():
            return super().outdated_ids(types)
        try:
            self.prepare()
        except sqlite3.OperationalError:  # it has rows that we have not seen, and is read-only
            return super().outdated_ids(types)
        outdated = self._column(
            "SELECT id FROM summaries WHERE version >= 0 AND version < ?", SUMMARY_VERSION
        )
        return [row["_id"] for _, row in self._read(outdated, _BRIEF) if row[TYPE] in types]

    def unindexed_uuids(self) -> list[str]:
        if not self._has_summaries():
            return []
        numbers = self._column("SELECT id FROM summaries WHERE version = ?", _UNINDEXED_RECORD)
        return [row["uuid"] for _, row in self._read(numbers, _BRIEF)]

    def _matching(self, query: Row, fields: list[str] | None = None) -> Iterator[tuple[int, Row]]:
        numbers, is_exact = self._candidates(query)
        if not is_exact:
            from mongomock_ng.filtering import filter_applies

            return (each for each in self._read(numbers, _WHOLE) if filter_applies(query, each[1]))
        is_brief = fields and all(f in ("_id", LABELS) or f.startswith("summary") for f in fields)
        use_summaries = is_brief and TYPE in query and self._has_summaries()
        return self._read(numbers, _BRIEF if use_summaries else _WHOLE)

    def _candidates(self, query: Row) -> tuple[list[int], bool]:
        """The rows that may match, by the index, and whether it answered the whole query."""
        # No row had a summary before its fields were indexed.
        indexed = {*self._indexed_fields(), *(f for f in _INDEXES if f.startswith("summary."))}
        tests, is_exact = [], True
        for field, condition in query.items():
            operators = (
                condition if isinstance(condition, dict) and condition else {"$eq": condition}
            )
            for operator, value in operators.items():
                found = _index_tests(field, operator, value) if field in indexed else []
                tests += found
                is_exact = is_exact and bool(found)
        if not tests:
            return self._column("SELECT id FROM documents"), is_exact
        # The first test picks the rows, so a query should start with its rarest value.
        (first, _), *others = tests
        select = f"SELECT id FROM field_values AS picked WHERE {first}"
        for test, _ in others:
            select += f" AND EXISTS (SELECT 1 FROM field_values WHERE id = picked.id AND {test})"
        values = [value for _, of_test in tests for value in of_test]
        return sorted(set(self._column(select, *values))), is_exact

    def _read(self, numbers: list[int], select: str) -> Iterator[tuple[int, Row]]:
        """A few rows are fetched at a time, so a slow reader holds no lock that blocks writers."""
        at_once = 500 if select is _BRIEF else 16
        for start in range(0, len(numbers), at_once):
            some = numbers[start : start + at_once]
            for number, body in self._database.execute(
                select.format(_marks(some)), some
            ).fetchall():
                yield number, bson.decode(body)

    def _column(self, select: str, *values: object) -> list[Any]:
        return [value for (value,) in self._database.execute(select, values)]

    def _indexed_fields(self) -> list[str]:
        return self._column("SELECT field FROM indexed_fields")

    def _has_summaries(self) -> bool:
        return bool(self._column("SELECT 1 FROM sqlite_master WHERE name = 'summaries'"))

    # Writing

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Shut other writers out, and keep all changes in the block or none. It may be nested."""
        if self._database.in_transaction:
            yield
            return
        with self._locked():
            if not self._has_summaries():
                self._add_summaries()
            yield

    def replace(self, row: Row, key: list[str]) -> None:
        with self.transaction():
            # A replacement keeps its number, so a reader that has listed the rows still finds it.
            replaced = self._delete({field: row[field] for field in key})
            cursor = self._database.execute(
                "INSERT INTO documents VALUES (?, ?)",
                (min(replaced, default=None), bson.encode(row)),
            )
            self._index(cursor.lastrowid, row, self._indexed_fields())

    def delete(self, query: Row) -> None:
        with self.transaction():
            self._delete(query)

    def prepare(self) -> None:
        if not self._has_summaries() or self._column(_UNSEEN):
            with self.transaction():
                self._index_rows(self._column(_UNSEEN))

    def add_index(self, field: str) -> None:
        """Index the text values of one more field."""
        if field not in self._indexed_fields():
            with self.transaction():
                self._database.execute("INSERT OR IGNORE INTO indexed_fields VALUES (?)", (field,))
                self._index_rows(self._column("SELECT id FROM documents"))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    def _check_or_create(self) -> None:
        def header(name: str) -> int:
            return self._column(f"PRAGMA {name}")[0]

        if not header("schema_version"):
            with self._locked():
                if not header("schema_version"):  # unless another process got here first
                    for statement in _TABLES:
                        self._database.execute(statement)
                    self._add_summaries()
        if header("application_id") != _APPLICATION_ID:
            raise StoreError(f"{self.name} is another program's database; choose another store")
        if header("user_version") > _FORMAT_VERSION:
            raise StoreError(f"{self.name} was written by a newer hessflow; upgrade to open it")

    def _add_summaries(self) -> None:
        for statement in _SUMMARY_TABLES:
            self._database.execute(statement)
        fields = [(field,) for field in _INDEXES]
        self._database.executemany("INSERT OR IGNORE INTO indexed_fields VALUES (?)", fields)
        self._index_rows(self._column("SELECT id FROM documents"))

    def _index_rows(self, numbers: list[int]) -> None:
        fields = self._indexed_fields()
        for number, row in self._read(numbers, _WHOLE):
            self._index(number, row, fields)

    def _index(self, number: int | None, row: Row, fields: list[str]) -> None:
        entries = []
        for field in fields:
            found = value_at(row, field)
            values = found if isinstance(found, list) else [found]
            entries += [(field, value, number) for value in values if isinstance(value, str)]
        self._database.executemany("INSERT OR IGNORE INTO field_values VALUES (?, ?, ?)", entries)
        if TYPE in row:
            version = summary_version(row)
            brief = {name: row[name] for name in ("_id", TYPE, "summary") if name in row}
            brief["output"] = {"label_pairs": value_at(row, LABELS)}
            brief["written"] = time.time_ns()  # so that any replacement changes its stamp
        elif INDEXED not in row and isinstance(value_at(row, OUTPUT_TYPE), str):
            version, brief = _UNINDEXED_RECORD, {"uuid": row["uuid"]}
        else:
            self._database.execute("DELETE FROM summaries WHERE id = ?", (number,))
            return
        self._database.execute(
            "REPLACE INTO summaries VALUES (?, ?, ?)", (number, version, bson.encode(brief))
        )

    def _delete(self, query: Row) -> list[int]:
        numbers = [(number,) for number, _ in self._matching(query, ["_id"])]
        self._database.executemany("DELETE FROM documents WHERE id = ?", numbers)
        self._database.executemany("DELETE FROM field_values WHERE id = ?", numbers)
        return [number for (number,) in numbers]


def _index_tests(field: str, operator: str, value: Any) -> list[tuple[str, list[str]]]:
    """A query's condition as tests on ``field_values``; none if the index cannot answer it."""
    if operator in _COMPARISONS and isinstance(value, str):
        return [(f"field = ? AND value {_COMPARISONS[operator]} ?", [field, value])]
    if operator not in ("$in", "$all") or not all(isinstance(each, str) for each in value):
        return []
    if operator == "$in":
        return [(f"field = ? AND value IN ({_marks(value)})", [field, *value])]
    return [("field = ? AND value = ?", [field, each]) for each in value]


def _marks(values: list[Any]) -> str:
    return ", ".join("?" * len(values))
