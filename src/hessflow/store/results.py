"""Results in a job store, and the finished parts of those that are still being calculated."""

import logging
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack, overload

from tenacity import retry, retry_if_exception, stop_after_delay, wait_fixed

from hessflow.errors import SettingsError, StoreError, action, refuse_blanks, without_password
from hessflow.schemas.document import ID_LENGTH, SUMMARY_VERSION, Stored, news_for, summary_fields
from hessflow.schemas.flags import with_site_flag
from hessflow.schemas.vibration import VibrationDocument
from hessflow.store import upgrading, writers
from hessflow.store.collection import Collection, MaggmaCollection
from hessflow.store.errors import is_outage, store_errors
from hessflow.store.filters import Filters, criteria
from hessflow.store.rows import (
    ANY_RESULT,
    LABELS,
    NO_RESULT,
    PART_OF,
    Row,
    array_ids,
    in_batches,
    in_lists,
    of_type,
    plain_row,
    summary_version,
    to_rows,
    value_at,
)

if TYPE_CHECKING:
    from jobflow import JobStore

D = TypeVar("D", bound=Stored)

LONGEST_OUTAGE = 1800  # seconds that a finished result waits for the database
_SAVED_AT_ONCE = 100
_IDENTITY = "hessflow store identity"

logger = logging.getLogger(__name__)

_through_outages = retry(
    retry=retry_if_exception(is_outage),
    stop=stop_after_delay(LONGEST_OUTAGE),
    wait=wait_fixed(1),
    before_sleep=lambda _: logger.warning("waiting for the database to store a result"),
    reraise=True,
)


class ResultStore:
    """An open store, which reads and writes results. `open_store` returns one.

    Parameters
    ----------
    job_store
        jobflow's store, or a function that opens it when it is first needed.
    location
        The file or URI by which the user named it.
    collection
        Its rows, if they are open already.

    Attributes
    ----------
    name
        Its file or URI, without the password.
    """

    def __init__(
        self,
        job_store: "JobStore | Callable[[], JobStore]",
        location: str | Path | None = None,
        collection: Collection | None = None,
    ) -> None:
        self.location = location
        if callable(job_store):
            self._open_job_store = job_store
        else:
            self.job_store = job_store
        if collection is not None:
            self.collection = collection
        self.name = without_password((collection or self.job_store.docs_store).name)

    @cached_property
    def job_store(self) -> "JobStore":
        """Pass it to jobflow to have jobs write here."""
        return self._open_job_store()

    @cached_property
    def collection(self) -> Collection:
        """The rows as they are stored."""
        from maggma.stores import MemoryStore, MongoStore

        from hessflow.store.embedded import EmbeddedStore
        from hessflow.store.mongodb import MongoCollection

        store = self.job_store.docs_store
        if isinstance(store, EmbeddedStore):
            return store.file
        if isinstance(store, MongoStore) and not isinstance(store, MemoryStore):
            return MongoCollection.of(store)
        return MaggmaCollection(store)

    def close(self) -> None:
        """Close its connections."""
        if "job_store" in vars(self):
            self.job_store.close()
        if "collection" in vars(self):
            self.collection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Reading

    @overload
    def get(self, id: str) -> Stored: ...
    @overload
    def get(self, id: str, of: type[D]) -> D: ...
    def get(self, id: str, of: type[Stored] = Stored) -> Stored:
        """Return the result with this id, or the only one whose id starts so.

        Parameters
        ----------
        id
            A result's id, or the start of it.
        of
            The class that it must have, such as `SaddleDocument`.
        """
        return self._document(self._row_starting(id), of)

    @overload
    def lookup(self, id: str) -> Stored | None: ...
    @overload
    def lookup(self, id: str, of: type[D]) -> D | None: ...
    def lookup(self, id: str, of: type[Stored] = Stored) -> Stored | None:
        """Return the result with this whole id, or None. ``of`` is as for `get`."""
        row = next(self._rows({"_id": id} | ANY_RESULT, by_id=True), None)
        return None if row is None else self._document(row, of)

    @overload
    def find(self, **filters: Unpack[Filters]) -> Iterator[VibrationDocument]: ...
    @overload
    def find(self, of: type[D], **filters: Unpack[Filters]) -> Iterator[D]: ...
    def find(
        self, of: type[Stored] = VibrationDocument, **filters: Unpack[Filters]
    ) -> Iterator[Stored]:
        """Yield the results that match all filters, in no set order.

        Parameters
        ----------
        of
            A class of documents, with its subclasses; by default, all Hessians.
        **filters
            ``formula``, ``adsorbate``, ``surface``, ``site``, ``method``, ``kind`` and ``labels``,
            as `Filters` describes them.
        """
        return self._readable(self._rows(criteria(filters) | of_type(of)))

    @overload
    def get_all(self, ids: list[str]) -> Iterator[VibrationDocument]: ...
    @overload
    def get_all(self, ids: list[str], of: type[D]) -> Iterator[D]: ...
    def get_all(self, ids: list[str], of: type[Stored] = VibrationDocument) -> Iterator[Stored]:
        """Yield the results of this class among those with these whole ids, in no set order."""
        for batch in in_batches(ids):
            yield from self._readable(self._rows(batch | of_type(of), by_id=True))

    def summaries(
        self,
        of: type[Stored] = VibrationDocument,
        *,
        ids: list[str] | None = None,
        fields: Iterable[str] | None = None,
        **filters: Unpack[Filters],
    ) -> dict[str, list[Any]]:
        """Return the summaries of the matching results as columns, without reading documents.

        Parameters
        ----------
        of, **filters
            As for `find`.
        ids
            Whole ids to choose among.
        fields
            The columns to return. By default all fields of the summaries, and ``label_pairs``.

        Returns
        -------
        dict
            For each field, one value per result, in no set order; None where a type lacks it.
        """
        names = [*summary_fields(of), "label_pairs"] if fields is None else list(fields)
        paths = {LABELS if name == "label_pairs" else f"summary.{name}" for name in names}
        if "flags" in names:
            paths |= {LABELS, "summary.left_site"}
        query = criteria(filters) | of_type(of)
        columns: dict[str, list[Any]] = {name: [] for name in names}
        for batch in [{}] if ids is None else in_batches(ids):
            rows = self._rows(batch | query, ["summary.id", *paths])
            for some in in_lists((_summary(row) for row in rows if "summary" in row), 100):
                for name, column in columns.items():
                    column += map(dict.get, some, repeat(name))
        return columns

    def summary_of(self, document: Stored) -> dict[str, Any] | None:
        """Return the stored summary of a result; None if it has none, or one that is outdated."""
        rows = self._rows({"_id": document.id} | ANY_RESULT, ["summary", LABELS], by_id=True)
        current = (row for row in rows if summary_version(row) == SUMMARY_VERSION)
        return next(map(_summary, current), None)

    def ids(self, of: type[Stored] = Stored, **filters: Unpack[Filters]) -> list[str]:
        """Return the ids of the matching results; by default, of any type."""
        return [row["_id"] for row in self._rows(criteria(filters) | of_type(of), ["_id"])]

    def has_run(self, method: str) -> bool:
        """Whether a job has given a result of this method here, unlike an import or a copy."""
        with store_errors(self.name):
            batches = in_batches(self.ids(method=method), "output.id")
            return any(any(self.collection.find(each | NO_RESULT, ["uuid"], 1)) for each in batches)

    def result_id_of_job(self, uuid: str) -> str | None:
        """Return the id of the result that a job gave, if its record is here."""
        with store_errors(self.name):
            records = self.collection.find({"uuid": uuid} | NO_RESULT, ["output.id"], 1)
            return next((value_at(each, "output.id") for each in records), None)

    def whole_id(self, id: str) -> str:
        """Return the id that starts so, even if its document cannot be read."""
        return self._row_starting(id)["_id"]

    def labels(self, ids: list[str]) -> dict[str, list[str]]:
        """Return these results' labels, each as ``name=value``, by id."""
        found = (self._rows(batch | ANY_RESULT, [LABELS], by_id=True) for batch in in_batches(ids))
        return {row["_id"]: value_at(row, LABELS) or [] for rows in found for row in rows}

    def count(self) -> int:
        """Return the number of results of any type."""
        with store_errors(self.name):
            self._upgrader.run(old_results=False)
            return len(self.ids()) if self._upgrader.stand_in else self.collection.count(ANY_RESULT)

    def stamps(self) -> dict[str, int]:
        """Return a checksum of each result, by id, which new labels or a replacement change."""
        with store_errors(self.name):
            self._upgrader.run()
            stamps = self.collection.stamps()
            if stand_in := self._upgrader.stand_in:
                stamps = dict.fromkeys(stand_in.stamps(), 1) | stamps
            return stamps

    @cached_property
    def _upgrader(self) -> upgrading.Upgrader:
        return upgrading.Upgrader(self.collection)

    def _rows(
        self, query: Row, fields: list[str] | None = None, by_id: bool = False
    ) -> Iterator[Row]:
        """Every read comes through here. One ``by_id`` does not wait for all old results."""
        with store_errors(self.name):
            self._upgrader.run(old_results=not by_id)
            if (stand_in := self._upgrader.stand_in) is None:
                yield from self.collection.find(query, fields)
                return
            yield from stand_in.find(query, fields)
            for row in self.collection.find(query, fields):
                if not stand_in.count({"_id": row["_id"]}):
                    yield row

    def _row_starting(self, id: str) -> Row:
        refuse_blanks({"the id": id})
        for start in dict.fromkeys([id.strip().lower(), id.strip()]):  # a user's may have capitals
            query = {"_id": {"$gte": start, "$lt": start + "\U0010ffff"}} | ANY_RESULT
            found = list(islice(self._rows(query, by_id=True), 2))
            if len(found) > 1:
                found = list(self._rows({"_id": start} | ANY_RESULT, by_id=True))
                if not found:
                    raise StoreError(
                        f"several results have an id that starts with {id!r}; type more of it"
                    )
            if found:
                return found[0]
        raise StoreError(f"no result {id!r} in {self.name}; {action('list')} shows the ids")

    def _document(self, row: Row, of: type[Stored]) -> Stored:
        with store_errors(self.name):
            document = upgrading.checked_document(row, self._array_row)
        if not isinstance(document, of):
            raise SettingsError(
                f"{document.short_id} is a {document.hessflow_type} result, not a {of.__name__}"
            )
        return document

    def _readable(self, rows: Iterable[Row]) -> Iterator[Stored]:
        """One result that cannot be read must not hide all the others."""
        for row in rows:
            with store_errors(self.name):
                try:
                    document = upgrading.checked_document(row, self._array_row)
                except StoreError as error:
                    self._upgrader.leave_out(row["_id"], error)
                    continue
            yield document

    def _array_row(self, id: str) -> Row | None:
        stand_in = self._upgrader.stand_in
        return self.collection.get(id) or (stand_in.get(id) if stand_in else None)

    # Writing

    def save(self, *documents: Stored) -> int:
        """Store the results, and return how many were new. Those already here only gain labels."""
        return self.add_rows([row for document in documents for row in to_rows(document)])

    def save_all(self, documents: Iterable[Stored]) -> int:
        """As `save`, for any number."""
        return sum(self.save(*some) for some in in_lists(documents, _SAVED_AT_ONCE))

    @_through_outages
    def add_rows(self, rows: list[Row]) -> int:
        """As `save`, for rows that are laid out already."""
        with store_errors(self.name):
            return len(writers.add_rows(self.collection, rows))

    @_through_outages
    def replace(self, document: Stored) -> None:
        """Store a result in place of any with its id, so that one of the two is always there."""
        *arrays, row = to_rows(document)
        with store_errors(self.name), self.collection.transaction():
            writers.add_rows(self.collection, arrays)
            self.collection.replace(row, ["_id"])

    @_through_outages
    def save_job_record(self, record: Row) -> None:
        """Store a job's record, and the result that is its output, if it is one."""
        with store_errors(self.name):
            upgrading.save_job_record(self.collection, record)

    def copy_from(self, source: "ResultStore", ids: Iterable[str]) -> tuple[int, int]:
        """Store another store's results as they are, so that those of any class arrive whole.

        Labels from an older copy of a result do not undo the later ones here.

        Parameters
        ----------
        source
            The store to read.
        ids
            The whole ids of the results to copy.

        Returns
        -------
        tuple of int
            How many were new, and how many were here already.
        """
        new, total = 0, 0
        for some in in_lists(ids, _SAVED_AT_ONCE):
            known, rows = self.labels(some), []
            for row in source._rows({"_id": {"$in": some}} | ANY_RESULT, by_id=True):
                if row["_id"] in known:
                    news = news_for(known[row["_id"]], value_at(row, LABELS) or [])
                    row["output"]["label_pairs"] = news
                rows += [*source._arrays_of(row), row]
                total += 1
            new += self.add_rows(rows)
        return new, total - new

    def _arrays_of(self, row: Row) -> Iterator[Row]:
        with store_errors(self.name):
            for id in array_ids(row["output"]):
                if (array := self._array_row(id)) is None:
                    remedy = f"delete the rest with {action('remove', row['_id'])}"
                    raise StoreError(f"part of result {row['_id']} has been deleted; {remedy}")
                yield array

    def remove(self, ids: list[str]) -> None:
        """Delete the results with these whole ids, and the job records that hold them."""
        if isinstance(ids, str):
            raise SettingsError(f"give a list of ids, like [{ids!r}]")
        for id in ids:
            refuse_blanks({"the id": id})
            if len(id) == ID_LENGTH and (whole := self.whole_id(id)) != id:  # as tables show it
                raise SettingsError(f"to delete {id}, give its whole id, {whole!r}")
        with store_errors(self.name):
            self.collection.prepare()
            writers.remove_results(self.collection, ids)

    def remove_labels(self, id: str, pairs: list[str]) -> None:
        """Take these labels, each as ``name=value``, off a result."""
        with store_errors(self.name):
            self._upgrader.run(old_results=False)  # or a job's record would give them again
            writers.relabel(self.collection, id, lambda old: [p for p in old if p not in pairs])

    # Which store this is

    @property
    def is_persistent(self) -> bool:
        """Whether results are safe here. maggma's JSON store loses writes when killed or shared."""
        from maggma.stores import MemoryStore, MontyStore

        store = self.job_store.docs_store
        return isinstance(store, MontyStore) or not isinstance(store, MemoryStore)

    @cached_property
    def identity(self) -> str:
        """A random name that the store keeps, so it is the same by whichever host or path."""
        with store_errors(self.name):
            self.collection.insert([plain_row(_IDENTITY, secrets.token_hex(8))])
        return str(self.recorded_identity())

    def recorded_identity(self) -> str | None:
        """Return the `identity`, if the store has been given one."""
        with store_errors(self.name):
            return (self.collection.get(_IDENTITY) or {}).get("output")

    @cached_property
    def places(self) -> list[str]:
        """Where the store is. A copy made by other tools has its `identity`, but none of these."""
        return [without_password(place) for place in self.collection.places()]


def _summary(row: Row) -> Row:
    summary = row["summary"]
    summary["label_pairs"] = labels = row["output"].get("label_pairs") if "output" in row else None
    if labels and summary.get("left_site") and "flags" in summary:
        # A worker of the first release adds labels without looking at the summary.
        summary["flags"] = with_site_flag(summary["flags"], labels)
    return summary


class StoredProgress:
    """The `Checkpoint` of the result with this ``id``, shared by all jobs that work on it."""

    def __init__(self, store: ResultStore, id: str) -> None:
        self._store, self._id = store, id

    def load(self) -> dict[str, Any]:
        """Return the finished parts by name."""
        with store_errors(self._store.name):
            rows = self._store.collection.find({PART_OF: self._id})
            return {row["name"]: row["output"] for row in rows}

    def add(self, parts: Mapping[str, Any]) -> None:
        """Store finished parts, given by name."""
        self._store.add_rows(
            [
                plain_row(f"part {name} of {self._id}", part) | {PART_OF: self._id, "name": name}
                for name, part in parts.items()
            ]
        )

    def clear(self) -> None:
        """Delete all parts."""
        with store_errors(self._store.name):
            self._store.collection.delete({PART_OF: self._id})
