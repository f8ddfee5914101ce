"""Copy results to another store, or delete them, by the filters that every query takes."""

from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple, Unpack

from ase.formula import Formula

from hessflow.errors import SettingsError
from hessflow.schemas.document import Document, values_by_name
from hessflow.schemas.single_point import CHECKS, SinglePointDocument
from hessflow.schemas.study import StudyRecord
from hessflow.store import ResultStore
from hessflow.store.filters import Filters
from hessflow.store.opening import StoreOrLocation, using_store


class Copied(NamedTuple):
    """How many results were ``new`` to the ``destination``, and how many were ``known`` to it.

    Of all those, ``single_points`` matched no filter, but came with results that did.
    """

    new: int
    known: int
    single_points: int
    destination: str


class Removed(NamedTuple):
    """How many results were ``deleted``, and how many only lost a label (``unlabelled``)."""

    deleted: int
    unlabelled: int


def copy_results(
    source: ResultStore | str | Path,
    destination: StoreOrLocation = None,
    *,
    track: Callable[[list[str]], Iterable[str]] = iter,
    **filters: Unpack[Filters],
) -> Copied:
    """Copy results to another store. Those already there are kept, and gain the labels.

    Hessians bring the single points that their reactions need: those with the formula of their
    clean slab, or with their own. Of the filters, only ``method`` applies to these.

    Parameters
    ----------
    source, destination
        Each an open store, a file or a URI. The destination is by default the configured store.
    track
        Passes the ids through as they are copied, as a progress bar does.
    **filters
        See `Filters`. Without any, everything is copied.

    Returns
    -------
    Copied
        The counts ``new``, ``known`` and ``single_points``, and the ``destination``'s name.
    """
    with using_store(source, create=False) as origin:
        ids = origin.ids(**filters)
        if not ids:
            raise SettingsError(
                f"no results in {origin.name} match, so nothing was copied"
                if filters
                else f"there are no results in {origin.name} to copy; check the name"
            )
        points = sorted(_single_points_for(origin, filters).difference(ids)) if filters else []
        with using_store(destination, create=True) as target:
            if target.name == origin.name:
                raise SettingsError(f"cannot copy {origin.name} to itself; name another store")
            new, known = target.copy_from(origin, track(points + ids))
            _update_studies(origin, target, filters)
    return Copied(new, known, len(points), target.name)


def remove_results(
    store: StoreOrLocation = None, *, dry_run: bool = False, **filters: Unpack[Filters]
) -> Removed:
    """Delete the results that match all filters, for good.

    A result that was reused under another value of a label still belongs to that one. It only
    loses the value in ``labels``. The record of a study goes by its labels and its method.

    Parameters
    ----------
    store
        An open store, a file or a URI.
    dry_run
        Only count.
    **filters
        As for ``store.find``; at least one.

    Returns
    -------
    Removed
        The counts ``deleted`` and ``unlabelled``.
    """
    if not any(filters.values()):
        raise SettingsError("give a filter; without one, every result would be deleted")
    asked = filters.get("labels") or {}
    with using_store(store, create=False) as results:
        to_delete, to_unlabel = [], {}
        ids = [*results.ids(Document, **filters), *results.ids(StudyRecord, **filters)]
        for id, pairs in results.labels(ids).items():
            values = values_by_name(pairs)
            shared = [f"{name}={asked[name]}" for name in asked if len(values[name]) > 1]
            if shared:
                to_unlabel[id] = shared
            else:
                to_delete.append(id)
        if not dry_run:
            results.remove(to_delete)
            for id, pairs in to_unlabel.items():
                results.remove_labels(id, pairs)
    return Removed(len(to_delete), len(to_unlabel))


def _update_studies(origin: ResultStore, target: ResultStore, filters: Filters) -> None:
    """Unlike a result, a study may have grown since it was last copied."""
    for study in list(origin.find(StudyRecord, **filters)):
        known = target.lookup(study.id, StudyRecord)
        if known and known.updated_at < study.updated_at:
            target.replace(study)


def _single_points_for(store: ResultStore, filters: Filters) -> set[str]:
    """The ids of the clean slabs of the matching Hessians, and of other energies for them."""
    hessians = store.summaries(fields=["formula", "adsorbate_formula"], **filters)
    formulas = set()
    for whole, adsorbate in set(zip(*hessians.values(), strict=True)):
        slab = Counter(Formula(whole)) - Counter(Formula(adsorbate))
        formulas |= {whole, Formula.from_dict(slab).format("hill")}
    fields = ["id", "formula", "label_pairs"]
    points = store.summaries(SinglePointDocument, fields=fields, method=filters.get("method"))
    return {
        id
        for id, formula, labels in zip(*points.values(), strict=True)
        # A map or a saddle holds the energies of its own checks.
        if formula in formulas and CHECKS not in values_by_name(labels)
    }
