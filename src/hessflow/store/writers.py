"""Add, label and delete results, safely beside other writers and against kills."""

from collections.abc import Callable
from functools import partial

from hessflow.schemas.document import merged
from hessflow.schemas.flags import with_site_flag
from hessflow.store.collection import Collection
from hessflow.store.rows import (
    ANY_RESULT,
    LABELS,
    NO_RESULT,
    PART_OF,
    TYPE,
    Row,
    array_ids,
    in_batches,
    value_at,
)


def add_rows(
    collection: Collection,
    rows: list[Row],
    durable: bool = True,
    is_echo: Callable[[Row], bool] | None = None,
) -> list[str]:
    """Write rows, and return the ids of the new results.

    A result that is there gains a row's labels, unless ``is_echo`` says that they are old news.
    """
    if not rows:
        return []
    with collection.transaction():
        new = collection.insert(rows, durable)
        given = [
            (row, labels)
            for index, row in enumerate(rows)
            if index not in new and (labels := value_at(row, LABELS))
        ]
        known = _stored_labels(collection, [row["_id"] for row, _ in given])
        for row, labels in given:
            id = row["_id"]
            if id not in known or (gained := merged(known[id], labels)) == known[id]:
                continue
            if not (is_echo and is_echo(row)):
                relabel(collection, id, partial(_gaining, labels))
                known[id] = gained
    return [rows[index]["_id"] for index in new if TYPE in rows[index]]


def _gaining(given: list[str], stored: list[str]) -> list[str]:
    return merged(stored, given)


def _stored_labels(collection: Collection, ids: list[str]) -> dict[str, list[str]]:
    """Return the labels of those of these results that are there, by id."""
    return {
        row["_id"]: value_at(row, LABELS) or []
        for batch in in_batches(ids)
        for row in collection.find(batch | ANY_RESULT, ["_id", LABELS])
    }


def relabel(collection: Collection, id: str, change: Callable[[list[str]], list[str]]) -> None:
    """Change a result's labels, without losing one that another writer adds meanwhile."""
    fields = [LABELS, "summary.left_site", "summary.flags"]
    for_this = {"_id": id} | ANY_RESULT
    while row := next(collection.find(for_this, fields), None):
        labels = value_at(row, LABELS)
        values: Row = {LABELS: change(labels or [])}
        if value_at(row, "summary.left_site"):
            values["summary.flags"] = with_site_flag(row["summary"]["flags"], values[LABELS])
        if collection.change([(for_this | {LABELS: labels}, values)]):
            return


def remove_results(collection: Collection, ids: list[str]) -> None:
    """Delete results, with their large arrays, their finished parts and their jobs' records."""
    with collection.transaction():
        # The records go first: one that outlived its result could bring it back.
        for batch in in_batches(ids, "output.id"):
            collection.delete(batch | NO_RESULT | {"output.schema_version": {"$exists": True}})
        for batch in in_batches(ids, "output.uuid"):
            collection.delete(batch | NO_RESULT | {"output.@class": "OutputReference"})
        arrays: set[str] = set()
        for batch in in_batches(ids):
            for row in collection.find(batch | ANY_RESULT):
                arrays.update(array_ids(row["output"]))
            collection.delete(batch | ANY_RESULT)
        if arrays:  # a part is named by its content, so another result may share it
            for row in collection.find(ANY_RESULT):
                arrays.difference_update(array_ids(row["output"]))
        for batch in (*in_batches(list(arrays)), *in_batches(ids, PART_OF)):
            collection.delete(batch | NO_RESULT)
