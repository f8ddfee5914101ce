"""What a piece of work is about, so that a later attempt at it can be recognised.

Two attempts have one subject if they do the same kind of calculation on the same structures, or
on structures from the same source, such as a file that was corrected in between. The potential,
the settings, the vibrating atoms and the labels may differ.
"""

import inspect
import json
import os
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

from jobflow import Flow, Job, OutputReference
from monty.json import MontyEncoder

from hessflow.schemas.document import Stored, id_of
from hessflow.store import ResultStore
from hessflow.store.errors import store_errors
from hessflow.store.rows import in_batches, plain_row

TASK = "hessflow_task"  # in the metadata of a study's job: which of its calculations it is part of
_MAY_DIFFER = ("source", "labels", "adsorbate")  # among the arguments of hessflow's jobs
_RUN_HERE = "run here "  # starts the id of a row that notes a success without a launchpad


class Subject(NamedTuple):
    """Two hashes of the work: with its ``structures``, and with their ``source`` in their place."""

    structures: str | None = None
    source: str | None = None

    @classmethod
    def of(cls, jobs: list[Job]) -> Self:
        """Call it before the jobs run, which replaces the references among their arguments."""
        own = {job.uuid for job in jobs}
        try:
            described = [_described(job, own) for job in jobs]
        except (TypeError, ValueError):  # such a job cannot be queued either
            return cls()
        structures, sources = (sorted({texts[side] for texts in described}) for side in (0, 1))
        return cls(id_of(structures), None if sources == structures else id_of(sources))


def _described(job: Job, own: Collection[str]) -> tuple[str, str]:
    """A job as JSON: with its structures, and with their source instead."""

    def plain(value: Any) -> Any:
        if isinstance(value, OutputReference) and value.uuid in own:
            return None
        return value.id if isinstance(value, Stored) else MontyEncoder().default(value)

    function: Any = job.function
    given = inspect.signature(function).bind(*job.function_args, **job.function_kwargs).arguments
    source, maker = None, job.maker
    if function.__module__.startswith("hessflow."):
        source, maker = given.get("source"), type(maker).__name__
        given = {name: value for name, value in given.items() if name not in _MAY_DIFFER}
    kind = [function.__module__, function.__qualname__, maker, job.metadata]
    whole = json.dumps([kind, given], default=plain)
    if not isinstance(source, str):
        return whole, whole
    is_file = os.path.exists(source.partition("@")[0])  # noqa: PTH110  (Path refuses long names)

    def in_place_of(value: dict[str, Any]) -> Any:
        if value.keys() != {"json"}:
            return value
        # A name like "clean slab" is given to many structures, which their cells tell apart.
        cell = None if is_file else json.loads(value["json"])["cell"]
        return os.path.abspath(source), cell  # noqa: PTH100

    return whole, json.dumps(json.loads(whole, object_hook=in_place_of))


def hashes_of(work: Job | Flow) -> set[str]:
    """Return all by which a failure may be recognised as an earlier attempt at this work."""
    jobs = [job for job, _ in work.iterflow()] if isinstance(work, Flow) else [work]
    return {*filter(None, [*Subject.of(jobs), *(job.metadata.get(TASK) for job in jobs)])}


def note_success(store: ResultStore, hashes: Iterable[str]) -> None:
    """Record that the work was done here, where no launchpad sees it."""
    for hash in hashes:
        row = plain_row(_RUN_HERE + hash, datetime.now(UTC).isoformat())
        store.collection.replace(row, ["_id"])


def successes(store: ResultStore, hashes: Iterable[str]) -> dict[str, datetime]:
    """Return when work with each of these hashes was last done without a launchpad."""
    with store_errors(store.name):
        return {
            row["_id"].removeprefix(_RUN_HERE): datetime.fromisoformat(row["output"])
            for batch in in_batches([_RUN_HERE + each for each in hashes])
            for row in store.collection.find(batch)
        }
