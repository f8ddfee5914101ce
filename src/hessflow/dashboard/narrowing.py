"""A view of a store in which a mechanism's results are found quickly, however large it is."""

from collections.abc import Iterable
from typing import Any, Self, Unpack

from ase.formula import Formula

from hessflow.schemas.document import Stored
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.store import ResultStore
from hessflow.store.filters import Filters
from hessflow.structures.species import formula_named


class NarrowedStore(ResultStore):
    """Finds adsorbates only on certain slabs, and reads each answer once.

    Reading the other slabs takes seconds. It is for one request, since it never sees a change.
    """

    _surfaces: list[str | None]
    _slabs: list[str]
    _answers: dict[str, list[Any]]

    @classmethod
    def of(cls, store: ResultStore) -> Self:
        narrowed = cls(lambda: store.job_store, store.location, store.collection)
        narrowed._surfaces, narrowed._slabs, narrowed._answers = [None], [], {}
        return narrowed

    def keep_to(self, surfaces: Iterable[Iterable[str]]) -> None:
        """Give the elements that each slab of interest has, at least."""
        self._surfaces = list({",".join(sorted(set(each))) or None for each in surfaces})

    def keep_to_slabs(self, formulas: Iterable[str]) -> None:
        """Give the whole formula of each slab of interest, which narrows far more."""
        self._slabs = list(set(formulas))

    def find(self, of: type[Stored] = VibrationDocument, **filters: Unpack[Filters]) -> Any:
        queries = [filters]
        if filters.get("kind") in (Kind.MINIMUM, Kind.TRANSITION_STATE):
            queries = [Filters(surface=each) | filters for each in self._surfaces]
            if self._slabs and (adsorbate := filters.get("adsorbate")):
                whole = (Formula(slab + formula_named(adsorbate)) for slab in self._slabs)
                queries = [Filters(formula=each.format("hill")) | filters for each in whole]
        if (key := repr((of, queries))) not in self._answers:
            found = (each for query in queries for each in ResultStore.find(self, of, **query))
            self._answers[key] = list({each.id: each for each in found}.values())
        return iter(self._answers[key])
