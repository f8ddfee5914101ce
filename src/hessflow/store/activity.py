"""What a study's runs outside a launchpad are doing, so that another process can follow them.

The rows belong to the study's record: they are removed with it, but not copied or counted.
"""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import NamedTuple

from hessflow.errors import StoreError, without_password
from hessflow.store.collection import Collection
from hessflow.store.errors import store_errors
from hessflow.store.results import ResultStore
from hessflow.store.rows import PART_OF, Row, in_batches, plain_row
from hessflow.store.sqlite import SQLiteCollection

HEARTBEAT = 15  # seconds
LOST_AFTER = 90  # seconds without one, after which a run counts as killed


class Activity(NamedTuple):
    """The tasks, by their keys, that are under way, and the causes of those that have failed."""

    queued: set[str]
    running: set[str]
    failures: dict[str, str]
    is_alive: bool  # whether anything is at work on the study, or has it in a queue

    def __or__(self, other: "Activity") -> "Activity":
        return Activity(*(ours | theirs for ours, theirs in zip(self, other, strict=True)))  # type: ignore[operator]


def local_activity(store: ResultStore, study_id: str) -> Activity:
    """Return what the runs of a study have noted. A killed run has no running tasks."""
    with store_errors(store.name):
        notes = [row["output"] for row in store.collection.find({PART_OF: study_id})]
    alive = {each["run"] for each in notes if time.time() - each.get("beat", 0) < LOST_AFTER}
    running = {each["task"] for each in notes if "task" in each and each["run"] in alive}
    failures = {each["task"]: each["error"] for each in notes if "error" in each}
    return Activity(set(), running - failures.keys(), failures, bool(alive))


class RunLog:
    """The notes of one run of a study."""

    def __init__(self, store: ResultStore, study_id: str) -> None:
        self._store, self._study_id, self._run = store, study_id, secrets.token_hex(8)

    def begin(self, task: str) -> None:
        self._write(self._store.collection, task, {"task": task})

    def fail(self, task: str, cause: str) -> None:
        self._write(self._store.collection, task, {"task": task, "error": without_password(cause)})

    def forget(self, *tasks: str) -> None:
        """Drop what is noted of tasks that have succeeded, or are to be tried again."""
        with suppress(StoreError), store_errors(self._store.name):
            for batch in in_batches(list(map(self._row_id, tasks))):
                self._store.collection.delete(batch)

    @contextmanager
    def alive(self) -> Iterator[None]:
        """Send a heartbeat for as long as the block runs."""
        ended, collection = threading.Event(), self._store.collection

        def beat() -> None:
            while not ended.wait(HEARTBEAT):
                with suppress(StoreError), store_errors(self._store.name), ExitStack() as stack:
                    own = collection
                    if isinstance(own, SQLiteCollection):  # threads cannot share its transactions
                        own = stack.enter_context(closing(SQLiteCollection(own.name)))
                    self._write(own, self._run, {"beat": time.time()})

        self._write(collection, self._run, {"beat": time.time()})
        heart = threading.Thread(target=beat, daemon=True)
        heart.start()
        try:
            yield
        finally:
            ended.set()
            heart.join()
            self.forget(self._run)

    def _row_id(self, name: str) -> str:
        return f"activity {name} of {self._study_id}"

    def _write(self, collection: Collection, name: str, note: Row) -> None:
        """A note that cannot be written must not stop the work, which waits out an outage."""
        row = plain_row(self._row_id(name), note | {"run": self._run})
        with suppress(StoreError), store_errors(self._store.name):
            collection.replace(row | {PART_OF: self._study_id}, ["_id"])
