"""Runs that are imported again with other options, and so under another id."""

import logging
from collections import defaultdict
from functools import cached_property

import numpy as np

from hessflow.readers.ase_results import is_unknown, needs_name
from hessflow.schemas.document import Document
from hessflow.schemas.flags import Flag
from hessflow.schemas.labels import merged
from hessflow.schemas.method import Method
from hessflow.schemas.vibration import VibrationDocument
from hessflow.store.digests import Digest
from hessflow.store.results import ResultStore

SAME_RUN = 1e-6  # between Hessians scaled to norm 1; no two calculations agree so well

logger = logging.getLogger(__name__)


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
