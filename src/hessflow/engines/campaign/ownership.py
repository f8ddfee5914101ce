"""Which store a job is for. Several stores may share a launchpad."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple, Self

from fireworks import LaunchPad

from hessflow.errors import NoStoreError, SettingsError, action
from hessflow.schemas.document import id_of
from hessflow.store import ResultStore
from hessflow.store.opening import open_configured_store

OURS = {"spec._hessflow.key": {"$exists": True}}
RAN_FOR = "spec._hessflow_ran_for"  # in a job that names no store: the one whose worker took it
_UNFINISHED = ["WAITING", "READY", "RESERVED", "RUNNING", "FIZZLED", "PAUSED", "DEFUSED"]


class Owner(NamedTuple):
    """A store as its jobs name it, in their ``spec._hessflow``.

    A copy of a file or of a database has the same ``store`` identity, but none of the ``places``.
    A job that names no store is for any.
    """

    store: str | None = None
    places: list[str] | None = None
    store_name: str | None = None

    @classmethod
    def of(cls, store: ResultStore) -> Self:
        return cls(store.identity, store.places, store.name)

    @classmethod
    def as_recorded(cls, store: ResultStore) -> Self:
        """As `of`, without writing an identity to a store that has none."""
        return cls(store.recorded_identity(), store.places, store.name)

    @classmethod
    def in_marker(cls, marker: dict[str, Any]) -> Self:
        return cls(*map(marker.get, cls._fields))

    @property
    def handle(self) -> str:
        """A short name for the store, by which a user can take its jobs over."""
        return id_of([self.store, self.places])[:8]

    @property
    def query(self) -> dict[str, Any]:
        """Matches the jobs that this store's workers take."""
        return OURS | {
            "spec._hessflow.store": {"$in": [None, self.store]},
            "spec._hessflow.places": {"$in": [None, *(self.places or ())]},
        }

    @property
    def history(self) -> dict[str, Any]:
        """As `query`, without the jobs that were for any store and have run for another."""
        return self.query | {RAN_FOR: {"$in": [None, self.store]}}

    def takes_jobs_of(self, other: "Owner") -> bool:
        """Whether this store's workers run the jobs that were submitted for ``other``."""
        is_here = not other.places or bool(set(other.places) & set(self.places or ()))
        return other.store in (None, self.store) and is_here


@contextmanager
def configured_owner(
    location: str | Path | None,
) -> Iterator[tuple[Owner | None, ResultStore | None]]:
    """The store that is named or configured, if any is; also open, if it exists."""
    try:
        store, owner = open_configured_store(location, create=False), None
    except NoStoreError:
        store, owner = None, Owner()
    with store or nullcontext():
        yield Owner.as_recorded(store) if store else owner, store


def other_owners(launchpad: LaunchPad, owner: Owner) -> list[tuple[Owner, int]]:
    """The other stores that have unfinished jobs here, and how many."""
    others = OURS | {"state": {"$in": _UNFINISHED}, "$nor": [owner.query]}
    group = {
        "_id": {field: f"$spec._hessflow.{field}" for field in ("store", "places")},
        "store_name": {"$first": "$spec._hessflow.store_name"},
        "jobs": {"$sum": 1},
    }
    found = launchpad.fireworks.aggregate(
        [{"$match": others}, {"$group": group}, {"$sort": {"jobs": -1}}]
    )
    return [(Owner.in_marker(each | each["_id"]), each["jobs"]) for each in found]


def take_over(launchpad: LaunchPad, owner: Owner, handle: str) -> list[int]:
    """Make another store's unfinished workflows those of ``owner``. Returns their jobs.

    A workflow with a running job stays with its worker.
    """
    former = {other.handle: other for other, _ in other_owners(launchpad, owner)}.get(handle)
    if former is None:
        raise SettingsError(
            f"no other store {handle!r} has unfinished jobs; {action('status')} names those that do"
        )
    theirs = {"spec._hessflow.store": former.store, "spec._hessflow.places": former.places}

    def keys(*states: str) -> set[str]:
        matching = theirs | {"state": {"$in": states}}
        return set(launchpad.fireworks.distinct("spec._hessflow.key", matching))

    movable = list(keys(*_UNFINISHED) - keys("RUNNING"))
    jobs = theirs | {"spec._hessflow.key": {"$in": movable}, "state": {"$ne": "ARCHIVED"}}
    # Later jobs read the records of earlier ones, which are in the other store.
    while done := launchpad.fireworks.find_one(jobs | {"state": "COMPLETED"}, ["fw_id"]):
        launchpad.rerun_fw(done["fw_id"])
    fw_ids = launchpad.fireworks.distinct("fw_id", jobs)
    marker = {f"spec._hessflow.{field}": value for field, value in owner._asdict().items()}
    launchpad.fireworks.update_many(jobs, {"$set": marker})
    return fw_ids
