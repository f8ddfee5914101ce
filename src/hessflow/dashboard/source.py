"""The store and the launchpad that the pages read. Either may be absent for a while."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

from hessflow.analysis.campaign import Progress
from hessflow.analysis.catalogue import Catalogue, CataloguedStore
from hessflow.analysis.comparison import Comparison, compare
from hessflow.dashboard.watch import Watch
from hessflow.engines.campaign.launchpad import open_launchpad
from hessflow.engines.campaign.ownership import Owner
from hessflow.engines.campaign.status import job_statuses
from hessflow.errors import HessflowError, NoStoreError
from hessflow.store import ResultStore, open_store
from hessflow.store.embedded import EmbeddedStore

COMPARISONS_REMEMBERED = 4
OLDEST_RESULTS = 120  # seconds; jobs need no limit, since their page shows their time and redraws


class NoResultsError(HessflowError):
    """The store works, but has nothing to show."""


class Source:
    def __init__(self, store: str | None, launchpad: str | None = None) -> None:
        self._location, self._launchpad = store, launchpad
        self._shared: ResultStore | None = None
        self.name = ""
        self.results = Watch(self._read_results, Catalogue(), OLDEST_RESULTS)
        self.progress = Watch(self._read_progress, Progress.of([]))
        self.compare = lru_cache(COMPARISONS_REMEMBERED)(self._compare)

    @contextmanager
    def store(self) -> Iterator[ResultStore]:
        """Threads share a server's client. Each opens a file anew, which may have been replaced."""
        store = self._shared or open_store(self._location, create=False)
        self.name = store.name
        if isinstance(store.job_store.docs_store, EmbeddedStore):
            with store:
                yield store
        else:
            self._shared = store
            yield store

    def catalogue(self) -> Catalogue:
        if (catalogue := self.results.latest()).frame.empty:
            raise NoResultsError(
                f"there are no results in {self.name} yet; `hessflow demo`, `hessflow vib` and "
                "`hessflow import` add some"
            )
        return catalogue

    def _read_results(self, last: Catalogue) -> Catalogue:
        with self.store() as store:
            return last.updated(store)

    def _read_progress(self, _last: Progress) -> Progress:
        with open_launchpad(self._launchpad, self._location) as launchpad:
            owner = Owner()
            with suppress(NoStoreError), self.store() as store:
                owner = Owner.as_recorded(store)
            return Progress.of(list(job_statuses(launchpad, owner=owner)))

    def _compare(self, catalogue: Catalogue, **options: Any) -> Comparison:
        with self.store() as store:
            return compare(CataloguedStore(store, catalogue), **options)
