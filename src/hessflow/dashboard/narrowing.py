"""A view of a store in which a mechanism's results are found quickly, however large it is."""

from collections.abc import Iterable
from typing import Any, Self, Unpack

from hessflow.schemas.document import Stored
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.store import ResultStore
from hessflow.store.filters import Filters


class NarrowedStore(ResultStore):
    """Finds adsorbates only on slabs with certain elements, and reads each answer once.

    Reading the other slabs takes seconds. It is for one request, since it never sees a change.
    """

    _surfaces: list[str | None]
    _answers: dict[str, list[Any]]

    @classmethod
    def of(cls, store: ResultStore) -> Self:
        narrowed = cls(lambda: store.job_store, store.location, store.collection)
        narrowed._surfaces, narrowed._answers = [None], {}
        return narrowed

    def keep_to(self, surfaces: Iterable[Iterable[str]]) -> None:
        """Give the elements that each slab of interest has, at least."""
        self._surfaces = list({",".join(sorted(set(each))) or None for each in surfaces})

    def find(self, of: type[Stored] = VibrationDocument, **filters: Unpack[Filters]) -> Any:
        queries = [filters]
        if filters.get("kind") in (Kind.MINIMUM, Kind.TRANSITION_STATE):
            queries = [Filters(surface=each) | filters for each in self._surfaces]
        if (key := repr((of, queries))) not in self._answers:
            found = (each for query in queries for each in ResultStore.find(self, of, **query))
            self._answers[key] = list({each.id: each for each in found}.values())
        return iter(self._answers[key])
