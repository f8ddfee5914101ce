"""Bring finished DFT runs into a store, once each."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from hessflow.arrays import Floats
from hessflow.errors import SettingsError, reason_for
from hessflow.readers.ase_methods import is_unknown, needs_name
from hessflow.readers.runs import Imported, ImportOptions, NoHessianError
from hessflow.readers.tree import find_runs
from hessflow.schemas.document import Document, label_pairs, merged
from hessflow.schemas.flags import Flag
from hessflow.schemas.method import Method
from hessflow.schemas.vibration import VibrationDocument, VibrationSettings
from hessflow.store.digests import Digest
from hessflow.store.opening import open_store
from hessflow.store.results import ResultStore

SAME_RUN = 1e-6  # between Hessians scaled to norm 1; no two calculations agree so well

logger = logging.getLogger(__name__)
SAME_ENERGY = 1e-6  # eV
SAME_DERIVATIVES = 1e-3  # an OUTCAR and a vasprun.xml of one run agree far better


class Reimports:
    """Naming a run's unknown method, or a step that was guessed, replaces its result.

    Any other change is a second result.
    """

    def __init__(self, store: ResultStore) -> None:
        self._store = store
        self._renamed: set[str] = set()
        self._rivals: set[str] = set()

    def resolve(self, new: Document) -> tuple[Document, bool]:
        """The result to keep for a run whose id is not stored, and whether that one is."""
        if not isinstance(new, VibrationDocument):
            return new, False
        ids = self._ids_by_structure.get(new.structure_key, [])
        earlier = [old for old in self._store.get_all(ids) if _is_same_run(old, new)]
        for old in earlier:
            if _is_named_copy(old, of=new) and Flag.GUESSED_STEP not in old.flags:
                return old, True
        for old in earlier:
            if _is_named_copy(new, of=old) or _corrects_step(new, of=old):
                self._renamed.add(old.id)
                pairs = merged(old.label_pairs, new.label_pairs)
                new = new.model_copy(update={"label_pairs": pairs})
            elif old.method.is_dft:
                self._rivals.add(old.id)
        return new, False

    def finish(self) -> None:
        """Once the new results are saved, so that an interruption loses nothing."""
        if self._renamed:
            self._store.remove(list(self._renamed))
            logger.warning("%d replace their copies of unknown method or step", len(self._renamed))
        if rivals := sorted(self._rivals - self._renamed):
            logger.warning(
                "%d were imported before with another method, step or kind, and both are kept; "
                "to drop the earlier ones: hessflow remove %s",
                len(rivals),
                " ".join(rivals),
            )

    @cached_property
    def _ids_by_structure(self) -> dict[str, list[str]]:
        ids = defaultdict(list)
        for digest in map(Digest._make, self._store.digests()):
            ids[digest.key].append(digest.id)
        return ids


def _is_same_run(one: VibrationDocument, other: VibrationDocument) -> bool:
    """Another step only scales the Hessian."""
    first, second = one.hessian.matrix, other.hessian.matrix
    norms = np.linalg.norm(first), np.linalg.norm(second)
    return (
        one.energy_ev == other.energy_ev
        and first.shape == second.shape
        and np.linalg.norm(first * norms[1] - second * norms[0]) <= SAME_RUN * norms[0] * norms[1]
    )


def is_outdated(stored: Document, new: Document) -> bool:
    """Whether the same run, read again, tells more than its stored result does."""
    has_step = Flag.GUESSED_STEP in set(stored.flags) - set(new.flags)
    has_more_flags = set(new.flags) - {Flag.GUESSED_STEP} > set(stored.flags)
    has_more_settings = new.method.parameters.keys() > stored.method.parameters.keys()
    return has_step or has_more_flags or has_more_settings


def _corrects_step(new: VibrationDocument, of: VibrationDocument) -> bool:
    is_same_method = new.method.model == of.method.model or _is_nameless(of.method)
    return Flag.GUESSED_STEP in of.flags and new.kind is of.kind and is_same_method


def _is_nameless(method: Method) -> bool:
    return is_unknown(method) or needs_name(method)


def _is_named_copy(named: VibrationDocument, of: VibrationDocument) -> bool:
    return (
        _is_nameless(of.method)
        and not _is_nameless(named.method)
        and (named.kind, named.geometry.model_dump()) == (of.kind, of.geometry.model_dump())
        and np.allclose(named.hessian.matrix, of.hessian.matrix, atol=SAME_RUN, rtol=0)
    )


class ImportOutcome(NamedTuple):
    """What became of a run: it has the result's ``id``, or a ``reason`` why there is none."""

    source: str
    status: Literal["imported", "reused", "skipped", "refused"]
    id: str | None = None
    reason: str | None = None


class Numbers(NamedTuple):
    """What tells two results of one plan apart."""

    exact: list[object]
    energy: float
    derivatives: Floats

    @classmethod
    def of(cls, document: Any) -> "Numbers":
        name, energy = document.method.name, document.energy_ev or 0
        if not isinstance(document, VibrationDocument):
            return cls([name], energy, document.forces)
        masses = document.geometry.to_atoms(constrained=False).get_masses().round(1).tolist()
        exact = [name, document.kind, document.adsorbate_indices, masses]
        return cls(exact, energy, document.hessian.matrix)

    def agree(self, other: "Numbers") -> bool:
        return (
            (self.exact, self.derivatives.shape) == (other.exact, other.derivatives.shape)
            and abs(self.energy - other.energy) < SAME_ENERGY
            and np.allclose(self.derivatives, other.derivatives, atol=SAME_DERIVATIVES)
        )


def import_runs(
    paths: str | Path | Iterable[str | Path],
    store: ResultStore | str | Path | None = None,
    *,
    labels: Mapping[str, object] | None = None,
    report: Callable[[ImportOutcome, Imported | None], None] = lambda *_: None,
    **options: Any,
) -> list[ImportOutcome]:
    """Store every Hessian in these files and folder trees. A bad run does not stop the others.

    Parameters
    ----------
    store
        An open store, or a location for `open_store`.
    report
        Called as each run is read.
    options
        The fields of `ImportOptions`, which are those of ``hessflow import``.
    """
    if not isinstance(store, ResultStore):
        with open_store(store) as opened:
            return import_runs(paths, opened, labels=labels, report=report, **options)
    chosen, pairs = ImportOptions(**options), label_pairs(labels)
    VibrationSettings.checked(step=chosen.step)
    if chosen.method is not None and not chosen.method.strip():
        raise SettingsError("the method's name is empty; write it like vasp:RPBE")
    outcomes: list[ImportOutcome] = []
    unknown: Counter[str] = Counter()
    reimports = Reimports(store)

    def documents() -> Iterator[Document]:
        seen: set[str] = set()
        claimed: dict[str, Numbers] = {}
        for source, found in find_runs([paths] if isinstance(paths, str | Path) else paths, chosen):
            if isinstance(found, Exception):
                status: Any = "skipped" if isinstance(found, NoHessianError) else "refused"
                outcomes.append(ImportOutcome(source, status, reason=reason_for(found)))
                report(outcomes[-1], None)
                continue
            id, own = _id_for(found, store, claimed), found.document.label_pairs
            document = stored = store.lookup(id)
            if stored and id == found.document.id and is_outdated(stored, found.document):
                document = found.document.model_copy(update={"label_pairs": stored.label_pairs})
                store.remove([id])
                store.save(document)
            if stored is None:
                document, is_stored = reimports.resolve(found.document)
                if is_stored:
                    id, stored = document.id, document
            labelled = {"id": id, "label_pairs": merged(document.label_pairs, own, pairs)}
            document = document.model_copy(update=labelled)
            outcomes.append(
                ImportOutcome(source, "reused" if stored or id in seen else "imported", id)
            )
            seen.add(id)
            unknown[document.method.name] += needs_name(document.method)
            report(outcomes[-1], found._replace(document=document))
            if stored is None or document.label_pairs != stored.label_pairs:
                yield document

    store.save_all(documents())
    reimports.finish()
    for name, count in (+unknown).items():
        logger.warning(
            "%d of method %r: the functional is unknown, or the model, so their energies mix only "
            "within one database; import again with --method to name it",
            count,
            name,
        )
    return outcomes


def _id_for(found: Imported, store: ResultStore, claimed: dict[str, Numbers]) -> str:
    """``claimed`` has the aliases taken in this import, whose results may not be saved yet."""
    own, alias = found.document.id, found.alias
    if not alias:
        return own
    numbers, earlier = Numbers.of(found.document), claimed.get(alias)
    if earlier is None and (stored := store.lookup(alias)):
        earlier = Numbers.of(stored)
    if earlier is not None:
        return alias if numbers.agree(earlier) else own
    if not found.as_planned or store.lookup(own):
        return own
    claimed[alias] = numbers
    return alias
