"""Results in a job store.

Each result is one row of the store's documents collection, beside jobflow's own job records and
shaped like them. Its ``_id`` is the content key, so however often it is computed, it is there once.
"""

import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from jobflow import JobStore
from pymongo.errors import PyMongoError

from hessflow.errors import StoreError
from hessflow.schemas.labels import checked_labels
from hessflow.schemas.vibration import SCHEMA_VERSION, VibrationDocument
from hessflow.structures.elements import hill_formula

MARKER = {"hessflow": "vibration"}
FILTERS = {
    "formula": "output.formula",
    "adsorbate": "output.adsorbate_formula",
    "method": "output.method.name",
    "kind": "output.kind",
}
INDEXES = ("_id", "uuid", *MARKER, *FILTERS.values())


def without_password(text: str) -> str:
    return re.sub(r"(://[^:/@\s]*):\S*@", r"\1:***@", text)


@contextmanager
def store_errors(name: str) -> Iterator[None]:
    """Turn a driver's error into ours, with no password in it or in its traceback."""
    try:
        yield
    except (PyMongoError, sqlite3.Error) as error:
        cause = re.split(r", (?:Timeout|full error):| \(configured timeouts", str(error))[0]
        raise StoreError(without_password(f"cannot use the store {name}: {cause}")) from None


class ResultStore:
    """Reads and writes results. Pass ``job_store`` to jobflow to have jobs write here.

    Rows are read raw into our own schemas: jobflow's decoding imports whatever a document names.
    """

    def __init__(self, job_store: JobStore) -> None:
        self.job_store = job_store
        self._rows = job_store.docs_store
        self.name = without_password(self._rows.name)

    def prepare_for_writing(self) -> None:
        """Create the indexes that our queries and jobflow's use."""
        with store_errors(self.name):
            for field in INDEXES:
                self._rows.ensure_index(field)

    def save(self, document: VibrationDocument) -> None:
        row = {"_id": document.id, "uuid": document.id, "index": 1, **MARKER}
        with store_errors(self.name):
            self._rows.update(row | {"output": document.model_dump(mode="json")}, key="_id")

    def lookup(self, content_key: str) -> VibrationDocument | None:
        return next(self._query({"_id": content_key}, limit=1), None)

    def get(self, id: str) -> VibrationDocument:
        """The result with this id, or the only one whose id starts so."""
        start = id.strip().lower()
        found = list(self._query({"_id": {"$gte": start, "$lt": start + "g"}, **MARKER}, limit=2))
        if not found:
            raise StoreError(f"no result {id!r} in {self.name}; `hessflow list` shows the ids")
        if len(found) > 1:
            raise StoreError(f"several results have an id that starts with {id!r}; type more of it")
        return found[0]

    def find(
        self,
        *,
        formula: str | None = None,
        adsorbate: str | None = None,
        method: str | None = None,
        kind: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Iterator[VibrationDocument]:
        """The results that match all given filters, in no set order."""
        given = {
            "formula": formula and hill_formula(formula),
            "adsorbate": adsorbate and hill_formula(adsorbate),
            "method": method,
            "kind": kind,
        }
        criteria = {FILTERS[name]: str(value) for name, value in given.items() if value}
        criteria |= {f"output.labels.{k}": v for k, v in checked_labels(labels).items()}
        return self._query(criteria | MARKER)

    def close(self) -> None:
        self.job_store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _query(self, criteria: dict[str, Any], limit: int = 0) -> Iterator[VibrationDocument]:
        with store_errors(self.name):
            for row in self._rows.query(criteria, limit=limit):
                if row["output"]["schema_version"] > SCHEMA_VERSION:
                    raise StoreError(
                        f"result {row['_id']} was written by a newer hessflow; upgrade to read it"
                    )
                yield VibrationDocument.model_validate(row["output"])
