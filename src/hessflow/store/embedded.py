"""A maggma store in one SQLite file: no server, and safe against kills and other writers.

Each document is one BSON blob, matched by mongomock's implementation of MongoDB filters. The text
values of indexed fields also go in a side table, which narrows a query before any blob is decoded.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import bson
import pydash
from maggma.core import Sort, Store
from mongomock_ng.filtering import filter_applies, resolve_sort_key
from monty.json import jsanitize

from hessflow.errors import StoreError

Document = dict[str, Any]

APPLICATION_ID = int.from_bytes(b"hess")
FORMAT_VERSION = 1
LOCK_WAIT_SECONDS = 120
TABLES = (
    "CREATE TABLE documents (id INTEGER PRIMARY KEY AUTOINCREMENT, body BLOB NOT NULL)",
    "CREATE TABLE indexed_fields (field TEXT PRIMARY KEY)",
    """CREATE TABLE field_values (
        field TEXT, value TEXT, id INTEGER, PRIMARY KEY (field, value, id)) WITHOUT ROWID""",
    "CREATE INDEX values_of_document ON field_values (id)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
COMPARISONS = {"$eq": "=", "$gte": ">=", "$lt": "<"}


class EmbeddedStore(Store):
    """One collection in the file at ``path``, which is created if it does not exist."""

    def __init__(self, path: str, **kwargs: Any) -> None:
        self.path = str(Path(path).expanduser().absolute())
        self.kwargs = kwargs
        self._connection: sqlite3.Connection | None = None
        super().__init__(**kwargs)

    @property
    def name(self) -> str:
        return self.path

    @property
    def _collection(self) -> sqlite3.Connection:
        if self._connection is None:
            raise StoreError(f"{self.path} is not connected")
        return self._connection

    def connect(self, force_reset: bool = False) -> None:
        if self._connection is not None and not force_reset:
            return
        self.close()
        # SQLite's default rollback journal is kept: its WAL mode fails on network file systems.
        self._connection = sqlite3.connect(
            self.path, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            self._check_or_create()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def count(self, criteria: Document | None = None) -> int:
        return sum(1 for _ in self._matching(criteria))

    def query(
        self,
        criteria: Document | None = None,
        properties: Document | list[str] | None = None,
        sort: dict[str, Sort | int] | None = None,
        skip: int = 0,
        limit: int = 0,
    ) -> Iterator[Document]:
        documents: Any = (document for _, document in self._matching(criteria))
        for field, direction in reversed((sort or {}).items()):
            descending = Sort(direction) is Sort.Descending
            documents = sorted(documents, key=partial(resolve_sort_key, field), reverse=descending)
        for document in islice(documents, skip, skip + limit if limit else None):
            yield _project(document, properties)

    def groupby(
        self, keys: list[str] | str, criteria: Document | None = None, **options: Any
    ) -> Iterator[tuple[Document, list[Document]]]:
        fields = [keys] if isinstance(keys, str) else keys
        options["sort"] = dict.fromkeys(fields, 1) | (options.get("sort") or {})
        properties = options.pop("properties", None)
        documents = self.query(criteria, **options)
        for values, group in groupby(
            documents, key=lambda document: pydash.pick(document, *fields)
        ):
            yield values, [_project(document, properties) for document in group]

    def update(self, docs: list[Document] | Document, key: list[str] | str | None = None) -> None:
        fields = key if isinstance(key, list) else [key or self.key]
        documents = jsanitize(docs if isinstance(docs, list) else [docs], allow_bson=True)
        with self.transaction() as database:
            for document in documents:
                # A replacement keeps its row, so a reader that has listed the rows still finds it.
                replaced = self._delete({field: document[field] for field in fields})
                cursor = database.execute(
                    "INSERT INTO documents VALUES (?, ?)",
                    (min(replaced, default=None), bson.encode(document)),
                )
                self._index(cursor.lastrowid, document, self._indexed_fields())

    def remove_docs(self, criteria: Document) -> None:
        with self.transaction():
            self._delete(criteria)

    def ensure_index(self, key: str, unique: bool = False) -> bool:
        """Index a field. ``unique`` is not enforced, but `update` is atomic on its key."""
        if key not in self._indexed_fields():
            with self.transaction() as database:
                database.execute("INSERT OR IGNORE INTO indexed_fields VALUES (?)", (key,))
                for row, document in self._matching(None):
                    self._index(row, document, [key])
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EmbeddedStore) and self.path == other.path

    def __hash__(self) -> int:
        return hash(self.path)

    def _check_or_create(self) -> None:
        def header(name: str) -> int:
            return self._collection.execute(f"PRAGMA {name}").fetchone()[0]

        if not header("schema_version"):
            with self.transaction() as database:
                if not header("schema_version"):  # unless another process got here first
                    for statement in TABLES:
                        database.execute(statement)
        if header("application_id") != APPLICATION_ID:
            raise StoreError(f"{self.path} is another program's database; choose another store")
        if header("user_version") > FORMAT_VERSION:
            raise StoreError(f"{self.path} was written by a newer hessflow; upgrade to open it")

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Shut other writers out, and keep all changes in the block or none. It may be nested."""
        if self._collection.in_transaction:
            yield self._collection
            return
        with self._collection as database:
            database.execute("BEGIN IMMEDIATE")
            yield database

    def _indexed_fields(self) -> list[str]:
        return [field for (field,) in self._collection.execute("SELECT field FROM indexed_fields")]

    def _index(self, row: int | None, document: Document, fields: list[str]) -> None:
        for field in fields:
            found = pydash.get(document, field)
            values = found if isinstance(found, list) else [found]
            self._collection.executemany(
                "INSERT OR IGNORE INTO field_values VALUES (?, ?, ?)",
                [(field, value, row) for value in values if isinstance(value, str)],
            )

    def _delete(self, criteria: Document) -> list[int]:
        rows = [(row,) for row, _ in self._matching(criteria)]
        self._collection.executemany("DELETE FROM documents WHERE id = ?", rows)
        self._collection.executemany("DELETE FROM field_values WHERE id = ?", rows)
        return [row for (row,) in rows]

    def _matching(self, criteria: Document | None) -> Iterator[tuple[int, Document]]:
        """Rows are fetched one by one, so a slow reader holds no lock that would block writers."""
        selects, parameters = [], []
        for field in self._indexed_fields():
            condition = (criteria or {}).get(field)
            tests: Document = condition if isinstance(condition, dict) else {"$eq": condition}
            for operator, value in tests.items():
                if operator in COMPARISONS and isinstance(value, str):
                    test = f"field = ? AND value {COMPARISONS[operator]} ?"
                    selects.append(f"SELECT id FROM field_values WHERE {test}")
                    parameters += [field, value]
                elif operator == "$in" and all(isinstance(item, str) for item in value):
                    test = f"field = ? AND value IN ({', '.join('?' * len(value))})"
                    selects.append(f"SELECT id FROM field_values WHERE {test}")
                    parameters += [field, *value]
                elif operator == "$exists" and not value:
                    having = "SELECT id FROM field_values WHERE field = ?"
                    selects.append(f"SELECT id FROM documents WHERE id NOT IN ({having})")
                    parameters.append(field)
        candidates = " INTERSECT ".join(selects) or "SELECT id FROM documents"
        for row in sorted(set(self._collection.execute(candidates, parameters))):
            found = self._collection.execute("SELECT body FROM documents WHERE id = ?", row)
            for (body,) in found.fetchall():
                document = bson.decode(body)
                if not criteria or filter_applies(criteria, document):
                    yield row[0], document


def _project(document: Document, properties: Document | list[str] | None) -> Document:
    if not properties:
        return document
    shown = properties if isinstance(properties, dict) else dict.fromkeys(properties, 1)
    if wanted := [field for field, show in shown.items() if show]:
        return pydash.pick(document, *wanted)
    for field in shown:
        pydash.unset(document, field)
    return document
