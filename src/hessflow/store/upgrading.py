"""Bring a store's rows up to date, before they are read.

Two things can be behind: a result that an earlier hessflow stored, which lacks today's checks or
summary, and a document that is only the output in a job's record, as jobflow and jobflow-remote
leave it. Both are found through an index. Each row is finished by one atomic write of values that
any process would derive alike, so neither a kill nor a second process can do harm.
"""

import logging
import random
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from pydantic import ValidationError

from hessflow.errors import StoreError, reason_for
from hessflow.schemas.document import SUMMARY_VERSION, Stored, UnknownDocument
from hessflow.schemas.vibration import VibrationDocument
from hessflow.store.collection import OUTDATED, UNINDEXED, Collection
from hessflow.store.errors import is_database_error, is_outage
from hessflow.store.rows import (
    INDEXED,
    LABELS,
    PART_OF,
    TYPE,
    Row,
    array_ids,
    from_row,
    in_batches,
    in_lists,
    plain_row,
    set_values,
    summary_version,
    to_rows,
    value_at,
)
from hessflow.store.sqlite import SQLiteCollection
from hessflow.store.writers import add_rows, remove_results

_AT_ONCE = 100  # rows in one write
_WORTH_A_NOTICE = 1000  # rows, which take some seconds

logger = logging.getLogger(__name__)

# The latest stand-in, by its store and rows. The dashboard opens its store for every page.
_stand_ins: dict[tuple[str, ...], Collection] = {}


class Upgrader:
    """Keeps one open store up to date.

    If the store cannot be written, the rows that are behind are copied to a temporary file and
    brought up to date there. That ``stand_in`` then counts for them.
    """

    def __init__(self, collection: Collection) -> None:
        self.stand_in: Collection | None = None
        self._collection = collection
        self._unreadable: set[str] = set()

    def run(self, old_results: bool = True) -> None:
        """Index the job records. Reading by id can do without the ``old_results``."""
        if self.stand_in is not None:
            return
        try:
            self._index_job_records()
            if old_results:
                self._upgrade_results()
        except Exception as error:
            if not is_database_error(error) or is_outage(error):
                raise
            self.stand_in = self._upgraded_copy()

    def leave_out(self, id: str, error: StoreError) -> None:
        """Say, once, that a result cannot be read."""
        if id not in self._unreadable:
            logger.warning("left out: %s", error)
            self._unreadable.add(id)

    def _index_job_records(self) -> None:
        if not (uuids := self._collection.unindexed_uuids()):
            return
        self._collection.prepare()
        for some in in_lists(uuids, _AT_ONCE):
            these = {"uuid": {"$in": some}}
            records = list(self._collection.find(these | UNINDEXED))
            rows = [row for record in records for row in _rows_of(record)]
            with self._collection.transaction():
                new = _add_outputs(self._collection, rows)
                keys = [{"uuid": each["uuid"], "index": each["index"]} for each in records]
                if self._collection.change([(key, {INDEXED: True}) for key in keys]) < len(keys):
                    # Another process has indexed and then removed some since we read them.
                    left = self._collection.find(these, ["output.id"])
                    kept = [value_at(record, "output.id") for record in left]
                    remove_results(self._collection, [id for id in new if id not in kept])

    def _upgrade_results(self) -> None:
        outdated = self._collection.outdated_ids(list(Stored.types()))
        if not (ids := [id for id in outdated if id not in self._unreadable]):
            return
        self._collection.prepare()
        if len(ids) >= _WORTH_A_NOTICE:
            logger.warning("checking and indexing %d results of an earlier hessflow", len(ids))
        batches = list(in_lists(ids, _AT_ONCE))
        random.Random().shuffle(batches)  # so that processes which start together share the work
        for some in batches:
            changes = []
            for row in list(self._collection.find({"_id": {"$in": some}})):
                if summary_version(row) >= SUMMARY_VERSION:
                    continue  # another process has done it
                try:
                    values = _upgrade(row, self._collection.get)
                    changes.append(({"_id": row["_id"]} | OUTDATED, values))
                except StoreError as error:
                    self.leave_out(row["_id"], error)
            self._collection.change(changes)

    def _upgraded_copy(self) -> Collection:
        source = self._collection
        ids, uuids = source.outdated_ids(list(Stored.types())), source.unindexed_uuids()
        key = (source.name, *ids, *uuids)
        if (copy := _stand_ins.get(key)) is None:
            copy = SQLiteCollection("")
            for batch in in_batches(uuids, "uuid"):
                for record in source.find(batch | UNINDEXED):
                    copy.replace(record, ["uuid", "index"])
                    ids.append(str(record["output"].get("id")))  # it may only add labels to one
            for batch in in_batches(ids):
                for row in source.find(batch):
                    arrays = filter(None, map(source.get, array_ids(row["output"])))
                    copy.insert([*arrays, row])
            Upgrader(copy).run()
            _stand_ins.clear()
            _stand_ins[key] = copy
        return copy


def save_job_record(collection: Collection, record: Row) -> None:
    """Store any job's record and, if its output is one of our documents, that result."""
    rows = _rows_of(record)
    with collection.transaction():
        if rows:
            _add_outputs(collection, rows)
            record = record | {INDEXED: True}
        collection.replace(record, ["uuid", "index"])


def checked_document(row: Row, get_row: Callable[[str], Row | None]) -> Stored:
    """Read a result as today's checks see it, whether or not its row has been upgraded."""
    document = from_row(row, get_row)
    if not document.needs_checking:
        return document
    return from_row(set_values(row, _corrections(document, row)), get_row)


def _upgrade(row: Row, get_row: Callable[[str], Row | None]) -> Row:
    """The values to set in a result's row, by dotted path. What they replace is kept beside."""
    document, values = from_row(row, get_row), {}
    if document.needs_checking:
        values = _corrections(document, row)
        replaced = [{"field": path, "value": value_at(row, path)} for path in values]
        replaced = [each for each in replaced if each["value"] is not None]
        document = from_row(set_values(row, values), get_row)
        if replaced:
            values["replaced"] = row.get("replaced", []) + replaced
    try:
        return values | {"summary": document.summary().model_dump()}
    except ValidationError as error:
        raise StoreError(
            f"result {document.id} has no summary: {error.errors()[0]['msg']}"
        ) from None


def _corrections(document: Stored, row: Row) -> Row:
    from hessflow.methods.rechecks import rechecked_fields

    assert isinstance(document, VibrationDocument)  # the only type that has checks
    try:
        fields = {f"output.{path}": value for path, value in rechecked_fields(document).items()}
    except Exception as error:  # whatever is wrong with one result, the others must open
        raise StoreError(f"result {document.id} cannot be checked: {reason_for(error)}") from error
    return {path: value for path, value in fields.items() if value != value_at(row, path)}


def _rows_of(record: Row) -> list[Row]:
    """The rows of the result that is a job's output; none if its output is something else."""
    output = record.get("output")
    names = ("id", "hessflow_type")
    if not isinstance(output, dict) or not all(isinstance(output.get(n), str) for n in names):
        return []
    raw = plain_row(output["id"], output) | {TYPE: output["hessflow_type"]}
    # One that we cannot read is kept as it is, and reported to whoever asks for it.
    with suppress(StoreError, ValidationError):
        if not isinstance(document := from_row(raw, lambda _: None), UnknownDocument):
            *arrays, row = to_rows(document)
            # A user's subclass keeps its name and its own fields.
            ours = {name: value for name, value in row["output"].items() if name[0] != "@"}
            return [*arrays, row | {"output": output | ours}]
    return [raw]


def _add_outputs(collection: Collection, rows: list[Row]) -> list[str]:
    """The write to the jobs' records that must follow makes these durable too."""
    new = add_rows(collection, rows, durable=False, is_echo=partial(_is_passed_on, collection))
    collection.delete({PART_OF: {"$in": [row["_id"] for row in rows if TYPE in row]}})
    return new


def _is_passed_on(collection: Collection, row: Row) -> bool:
    """Whether a job only returned an earlier job's output, as one that picks the lowest does.

    Its labels are then those of that time, and must not undo what was given or removed since.
    """
    marks = ["output.provenance.created_at", LABELS]
    own = [value_at(row, path) for path in marks]
    records = list(collection.find({"output.id": row["_id"], INDEXED: True}, marks))
    return all(own) and own in ([value_at(each, path) for path in marks] for each in records)
