"""Delete results with every row that belongs to them."""

from collections.abc import Iterator
from typing import Any

from hessflow.store.rows import MARKER
from hessflow.store.writers import in_batches, transaction

PART_OF = "hessflow_part_of"  # the field of a long calculation's finished parts
ANY_RESULT = {MARKER: {"$gte": ""}}  # also of types that only a newer hessflow knows
NO_RESULT = {MARKER: {"$exists": False}}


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
