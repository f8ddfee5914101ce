"""The file store as a maggma ``Store``, which is how jobflow and its configuration files see it."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import pydash
from maggma.core import Sort, Store
from mongomock_ng.filtering import resolve_sort_key
from monty.json import jsanitize

from hessflow.errors import StoreError
from hessflow.store.rows import Row
from hessflow.store.sqlite import SQLiteCollection


class EmbeddedStore(Store):
    """One collection in the file at ``path``, which is created if it does not exist."""

    def __init__(self, path: str, **kwargs: Any) -> None:
        self.path = str(Path(path).expanduser().absolute())
        self.kwargs = kwargs
        self._file: SQLiteCollection | None = None
        super().__init__(**kwargs)

    @property
    def name(self) -> str:
        return self.path

    @property
    def file(self) -> SQLiteCollection:
        """The open file."""
        if self._file is None:
            raise StoreError(f"{self.path} is not connected")
        return self._file

    _collection = file  # every maggma store must have one

    def connect(self, force_reset: bool = False) -> None:
        if self._file is None or force_reset:
            self.close()
            self._file = SQLiteCollection(self.path)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    def count(self, criteria: Row | None = None) -> int:
        return self.file.count(criteria or {})

    def query(
        self,
        criteria: Row | None = None,
        properties: Row | list[str] | None = None,
        sort: dict[str, Sort | int] | None = None,
        skip: int = 0,
        limit: int = 0,
    ) -> Iterator[Row]:
        rows: Any = self.file.find(criteria or {})
        for field, direction in reversed((sort or {}).items()):
            descending = Sort(direction) is Sort.Descending
            rows = sorted(rows, key=partial(resolve_sort_key, field), reverse=descending)
        for row in islice(rows, skip, skip + limit if limit else None):
            yield _project(row, properties)

    def groupby(
        self, keys: list[str] | str, criteria: Row | None = None, **options: Any
    ) -> Iterator[tuple[Row, list[Row]]]:
        fields = [keys] if isinstance(keys, str) else keys
        options["sort"] = dict.fromkeys(fields, 1) | (options.get("sort") or {})
        properties = options.pop("properties", None)
        rows = self.query(criteria, **options)
        for values, group in groupby(rows, key=lambda row: pydash.pick(row, *fields)):
            yield values, [_project(row, properties) for row in group]

    def update(self, docs: list[Row] | Row, key: list[str] | str | None = None) -> None:
        fields = key if isinstance(key, list) else [key or self.key]
        rows = jsanitize(docs if isinstance(docs, list) else [docs], allow_bson=True)
        with self.file.transaction():
            for row in rows:
                self.file.replace(row, fields)

    def remove_docs(self, criteria: Row) -> None:
        self.file.delete(criteria)

    def ensure_index(self, key: str, unique: bool = False) -> bool:
        """Index a field. ``unique`` is not enforced, but `update` is atomic on its key."""
        self.file.add_index(key)
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EmbeddedStore) and self.path == other.path

    def __hash__(self) -> int:
        return hash(self.path)


def _project(row: Row, properties: Row | list[str] | None) -> Row:
    if not properties:
        return row
    shown = properties if isinstance(properties, dict) else dict.fromkeys(properties, 1)
    if wanted := [field for field, show in shown.items() if show]:
        return pydash.pick(row, *wanted)
    for field in shown:
        pydash.unset(row, field)
    return row
