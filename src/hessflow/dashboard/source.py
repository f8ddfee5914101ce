"""The store and the launchpad that the pages read, as they are at the moment of each request."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from math import inf
from threading import Lock
from time import monotonic
from typing import Any

import pymongo
from fireworks import LaunchPad
from flask import g, has_request_context

from hessflow.analysis.accuracy.comparison import Comparison, compare_pairs
from hessflow.analysis.accuracy.pairing import pair
from hessflow.analysis.conditions import Conditions
from hessflow.dashboard.catalogue import Catalogue
from hessflow.engines.campaign.launchpad import connect, open_launchpad
from hessflow.engines.campaign.ownership import Owner
from hessflow.engines.campaign.progress import CampaignProgress
from hessflow.errors import CommandLineWording, HessflowError, NoStoreError, action, worded_for
from hessflow.schemas.vibration import VibrationDocument
from hessflow.store import ResultStore, open_store
from hessflow.store.errors import store_errors
from hessflow.store.sqlite import SQLiteCollection

PATIENCE = 3.0  # seconds in which a server must answer a question that takes it no work
ANSWERS_REMEMBERED = 4


class Results:
    """A store's catalogue, which is brought up to date whenever anything has been written."""

    def __init__(self, store: Callable[[], AbstractContextManager[ResultStore]]) -> None:
        self._store, self._catalogue, self._lock = store, Catalogue(), Lock()
        self._mark: object = None
        self._read_at = -inf

    def latest(self) -> Catalogue:
        """Return the results as they were when this request came, or later."""
        if not has_request_context():
            return self._refreshed()
        if "catalogue" not in g:
            g.catalogue = self._refreshed()
        return g.catalogue

    def _refreshed(self) -> Catalogue:
        asked = monotonic()
        with worded_for(CommandLineWording()), self._store() as store:  # any page may show errors
            # Outside the lock, which a reading from a frozen server may hold for minutes
            with pymongo.timeout(PATIENCE), store_errors(store.name):
                mark = store.collection.write_mark()
            with self._lock:
                if self._read_at < asked and (mark is None or mark != self._mark):
                    started = monotonic()
                    self._catalogue = self._catalogue.updated(store)
                    self._mark, self._read_at = mark, started
                return self._catalogue


class NoResultsError(HessflowError):
    """The store works, but has nothing to show."""


class Source:
    """What all pages read from: a store's results and, if there is one, a launchpad's jobs."""

    def __init__(self, store: str | None, launchpad: str | None = None) -> None:
        self._location, self._launchpad_location = store, launchpad
        self._server: ResultStore | None = None
        self._launchpad: LaunchPad | None = None
        self.name = ""
        self.results = Results(self.store)
        # The catalogue or its revision is an argument, so no answer outlives it.
        self.compare = lru_cache(ANSWERS_REMEMBERED)(self._compare)
        self.matching_ids = lru_cache(ANSWERS_REMEMBERED)(self._matching_ids)

    @contextmanager
    def store(self) -> Iterator[ResultStore]:
        """Threads share a server's client. Each opens a file anew, which may have been replaced."""
        with pymongo.timeout(PATIENCE):
            store = self._server or open_store(self._location, create=False)
        self.name = store.name
        if isinstance(store.collection, SQLiteCollection):
            with store:
                yield store
        else:
            self._server = store
            # A store that may not be written keeps a copy of some rows for as long as it is open.
            yield ResultStore(lambda: store.job_store, store.location, store.collection)

    @contextmanager
    def launchpad(self) -> Iterator[tuple[LaunchPad, Owner]]:
        """The launchpad, and the store as its jobs name it. With none, it raises at once."""
        self._launchpad = self._launchpad or connect(self._launchpad_location, self._location)
        with open_launchpad(self._launchpad) as launchpad:
            with pymongo.timeout(PATIENCE):
                launchpad.db.command("ping")
            owner = Owner()
            with suppress(NoStoreError), self.store() as store:
                owner = Owner.as_recorded(store)
            yield launchpad, owner

    def progress(self) -> CampaignProgress:
        with self.launchpad() as (launchpad, owner), self.store() as store:
            return CampaignProgress.read(launchpad, owner, store)

    def catalogue(self) -> Catalogue:
        if (catalogue := self.results.latest()).frame.empty:
            raise NoResultsError(
                f"there are no results in {self.name} yet; {action('demo')}, {action('vib')} and "
                f"{action('import')} add some"
            )
        return catalogue

    def _compare(
        self, catalogue: Catalogue, temperature: float, rule: str, **options: Any
    ) -> Comparison:
        with self.store() as store:
            pairing = pair(store, whole_store=catalogue.frame, **options)
            return compare_pairs(
                store, pairing, Conditions.checked(temperature=temperature, rule=rule)
            )

    def _matching_ids(self, _revision: int, label: str | None = None, **filters: Any) -> set[str]:
        if label:
            name, _, value = label.partition("=")
            filters["labels"] = {name.strip(): value.strip()}
        with self.store() as store:
            return set(store.ids(VibrationDocument, **filters))
