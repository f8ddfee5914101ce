"""The store and the launchpad that the pages read, kept up to date while someone looks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from math import inf
from threading import Lock, Thread
from time import monotonic
from typing import Any, Generic, TypeVar

from hessflow.analysis.accuracy.comparison import Comparison, compare_pairs
from hessflow.analysis.accuracy.pairing import pair
from hessflow.analysis.conditions import Conditions
from hessflow.dashboard.catalogue import Catalogue
from hessflow.engines.campaign.launchpad import open_launchpad
from hessflow.engines.campaign.ownership import Owner
from hessflow.engines.campaign.status import CampaignProgress, job_statuses
from hessflow.errors import CommandLineWording, HessflowError, NoStoreError, action, worded_for
from hessflow.schemas.vibration import VibrationDocument
from hessflow.store import ResultStore, open_store
from hessflow.store.sqlite import SQLiteCollection

T = TypeVar("T")

QUICK = 0.15  # seconds; a reading that takes less is made for every request
REST = 10.0  # seconds between slower readings, which run in the background
ANSWERS_REMEMBERED = 4
OLDEST_RESULTS = 120  # seconds; jobs need no limit, since their page shows their time and redraws


class Watch(Generic[T]):
    """A value that is read again when it is asked for; in the background if that is slow.

    Parameters
    ----------
    read, initial
        ``read`` is given the last value, at first ``initial``, and returns the next.
    oldest
        A request waits for a new value if the last is older than this, in seconds.
    """

    def __init__(self, read: Callable[[T], T], initial: T, oldest: float = inf) -> None:
        self._oldest = oldest
        self._read, self._value, self._lock = read, initial, Lock()
        self._error: HessflowError | None = None
        self._finished, self._duration = -inf, 0.0

    def latest(self) -> T:
        """Return the value, or raise what the last reading raised, lest old data pass for new."""
        age = monotonic() - self._finished
        if self._duration < QUICK or age > self._oldest:
            self._refresh()
        elif age > REST or self._error:
            self.refresh_in_background()
        if error := self._error:
            raise error.with_traceback(None)
        return self._value

    def refresh_in_background(self) -> None:
        if not self._lock.locked():
            Thread(target=self._refresh, daemon=True).start()

    def _refresh(self) -> None:
        asked = monotonic()
        with self._lock:
            if self._finished > asked:  # while this thread waited
                return
            started = monotonic()
            try:
                with worded_for(CommandLineWording()):  # any page may show the error
                    self._value, self._error = self._read(self._value), None
            except HessflowError as error:
                self._error = error
            self._finished = monotonic()
            self._duration = self._finished - started


class NoResultsError(HessflowError):
    """The store works, but has nothing to show."""


class Source:
    """What all pages read from: a store's results and, if there is one, a launchpad's jobs."""

    def __init__(self, store: str | None, launchpad: str | None = None) -> None:
        self._location, self._launchpad = store, launchpad
        self._shared: ResultStore | None = None
        self.name = ""
        self.results = Watch(self._read_results, Catalogue(), OLDEST_RESULTS)
        self.progress = Watch(self._read_progress, CampaignProgress.of([]))
        # The catalogue or its revision is an argument, so no answer outlives it.
        self.compare = lru_cache(ANSWERS_REMEMBERED)(self._compare)
        self.matching_ids = lru_cache(ANSWERS_REMEMBERED)(self._matching_ids)

    @contextmanager
    def store(self) -> Iterator[ResultStore]:
        """Threads share a server's client. Each opens a file anew, which may have been replaced."""
        store = self._shared or open_store(self._location, create=False)
        self.name = store.name
        if isinstance(store.collection, SQLiteCollection):
            with store:
                yield store
        else:
            self._shared = store
            yield store

    def catalogue(self) -> Catalogue:
        if (catalogue := self.results.latest()).frame.empty:
            raise NoResultsError(
                f"there are no results in {self.name} yet; {action('demo')}, {action('vib')} and "
                f"{action('import')} add some"
            )
        return catalogue

    def _read_results(self, last: Catalogue) -> Catalogue:
        with self.store() as store:
            return last.updated(store)

    def _read_progress(self, _last: CampaignProgress) -> CampaignProgress:
        with open_launchpad(self._launchpad, self._location) as launchpad:
            owner = Owner()
            with suppress(NoStoreError), self.store() as store:
                owner = Owner.as_recorded(store)
            return CampaignProgress.of(list(job_statuses(launchpad, owner=owner)))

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
