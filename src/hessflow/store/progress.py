"""Finished parts of a long calculation, kept until its result is stored."""

from collections.abc import Mapping
from typing import Any

from hessflow.store.errors import store_errors
from hessflow.store.removal import PART_OF
from hessflow.store.results import ResultStore
from hessflow.store.rows import plain_row


class StoredProgress:
    """The `Progress` of the result with this ``id``, shared by all jobs that work on it."""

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
