"""Write and delete rows atomically and durably. In a row that is there, only the labels change."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from maggma.stores import MemoryStore, MongoStore
from pymongo import UpdateOne, WriteConcern

from hessflow.schemas.document import merged
from hessflow.store.embedded import EmbeddedStore
from hessflow.store.rows import MARKER, Row

LABELS = "output.label_pairs"
IDS_AT_ONCE = 500
PART_OF = "hessflow_part_of"  # the field of a long calculation's finished parts
ANY_RESULT = {MARKER: {"$gte": ""}}  # also of types that only a newer hessflow knows
NO_RESULT = {MARKER: {"$exists": False}}


def in_batches(ids: list[str], field: str = "_id") -> Iterator[Row]:
    """Filters that together match these ids."""
    for start in range(0, len(ids), IDS_AT_ONCE):
        yield {field: {"$in": ids[start : start + IDS_AT_ONCE]}}


def is_mongodb(store: Any) -> bool:
    return isinstance(store, MongoStore) and not isinstance(store, MemoryStore)


def journalled(collection: Any) -> Any:
    """By default mongod confirms a write up to 0.1 s before it would survive a crash."""
    concern = collection.write_concern.document | {"j": True}
    return collection.with_options(write_concern=WriteConcern(**concern))


def journal_job_records(job_store: Any) -> None:
    """Make jobflow's own writes to this connected store durable too."""
    if is_mongodb(store := job_store.docs_store):
        store._coll = journalled(store._collection)


def transaction(store: Any) -> AbstractContextManager[object]:
    """All changes in the block or none, on a store that can promise it."""
    return store.transaction() if isinstance(store, EmbeddedStore) else nullcontext()


def add_rows(store: Any, rows: list[Row]) -> int:
    """Returns how many of the rows that hold results were new."""
    with transaction(store):
        new = (_insert_in_mongodb if is_mongodb(store) else _insert_in_other)(store, rows)
        labelled = [row for index, row in enumerate(rows) if index not in new and _labels(row)]
        known = stored_labels(store, [row["_id"] for row in labelled])
        for row in labelled:
            id, given = row["_id"], _labels(row)
            if id in known and (gained := merged(known[id], given)) != known[id]:
                relabel(store, id, partial(_gaining, given))
                known[id] = gained
    return sum(MARKER in rows[index] for index in new)


def stored_labels(store: Any, ids: list[str]) -> dict[str, list[str]]:
    """By id, for those of these results that are there."""
    rows = (row for batch in in_batches(ids) for row in store.query(batch, ["_id", LABELS]))
    return {row["_id"]: row["output"]["label_pairs"] for row in rows}


def relabel(store: Any, id: str, change: Callable[[list[str]], list[str]]) -> None:
    """Change a result's labels, without losing one that another writer adds meanwhile."""
    if not is_mongodb(store):
        with transaction(store):
            if row := store.query_one({"_id": id}):
                row["output"]["label_pairs"] = change(_labels(row))
                store.update(row, key="_id")
        return
    while (labels := stored_labels(store, [id]).get(id)) is not None:
        unchanged, update = {"_id": id, LABELS: labels}, {"$set": {LABELS: change(labels)}}
        if journalled(store._collection).update_one(unchanged, update).matched_count:
            return


def _insert_in_mongodb(store: Any, rows: list[Row]) -> set[int]:
    """Returns the indices of the rows that were not there yet."""
    updates = [UpdateOne({"_id": row["_id"]}, {"$setOnInsert": row}, upsert=True) for row in rows]
    return set(journalled(store._collection).bulk_write(updates).upserted_ids)


def _insert_in_other(store: Any, rows: list[Row]) -> set[int]:
    new = set()
    for index, row in enumerate(rows):
        if store.query_one({"_id": row["_id"]}) is None:
            store.update(row, key="_id")
            new.add(index)
    return new


def _gaining(given: list[str], stored: list[str]) -> list[str]:
    return merged(stored, given)


def _labels(row: Row) -> list[str]:
    return row["output"]["label_pairs"] if MARKER in row else []


def remove_results(store: Any, ids: list[str]) -> None:
    """With their large arrays, their finished parts and the job records that hand them on."""
    with transaction(store):
        arrays: set[str] = set()
        for batch in in_batches(ids):
            arrays.update(*map(_array_parts, store.query(batch | ANY_RESULT)))
            store.remove_docs(batch | ANY_RESULT)
        if arrays:  # a part is named by its content, so another result may share it
            for row in store.query(ANY_RESULT):
                arrays.difference_update(_array_parts(row))
        for matching in (
            *in_batches(list(arrays)),
            *in_batches(ids, PART_OF),
            *in_batches(_job_records(store, set(ids)), "uuid"),
        ):
            store.remove_docs(matching | NO_RESULT)


def _array_parts(value: object) -> Iterator[str]:
    """The ids of the rows that hold the large arrays of a result's row."""
    if isinstance(value, dict):
        if value.get("@class") == "OutputReference":
            yield value["uuid"]
        else:
            for each in value.values():
                yield from _array_parts(each)
    elif isinstance(value, list) and value and not isinstance(value[0], int | float):
        for each in value:
            yield from _array_parts(each)


def _job_records(store: Any, ids: set[str]) -> list[str]:
    """The jobs whose output is one of these results, or a reference to it."""
    records = store.query(NO_RESULT, ["uuid", "output.id", "output.uuid"])
    return [
        record["uuid"]
        for record in records
        if isinstance(output := record.get("output"), dict)
        and str(output.get("id") or output.get("uuid")) in ids
    ]
