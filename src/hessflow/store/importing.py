"""Bring finished DFT runs into a store."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from hessflow.arrays import Floats
from hessflow.errors import SettingsError, reason_for
from hessflow.readers.ase_results import needs_name
from hessflow.readers.runs import Imported, ImportOptions, NoHessianError
from hessflow.readers.tree import find_runs
from hessflow.schemas.document import Document
from hessflow.schemas.labels import label_pairs, merged
from hessflow.schemas.vibration import VibrationDocument, VibrationSettings
from hessflow.store.opening import open_store
from hessflow.store.reimports import Reimports, is_outdated
from hessflow.store.results import ResultStore

SAME_ENERGY = 1e-6  # eV
SAME_DERIVATIVES = 1e-3  # an OUTCAR and a vasprun.xml of one run agree far better

logger = logging.getLogger(__name__)


class Outcome(NamedTuple):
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
    report: Callable[[Outcome, Imported | None], None] = lambda *_: None,
    **options: Any,
) -> list[Outcome]:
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
    outcomes: list[Outcome] = []
    unknown: Counter[str] = Counter()
    reimports = Reimports(store)

    def documents() -> Iterator[Document]:
        seen: set[str] = set()
        claimed: dict[str, Numbers] = {}
        for source, found in find_runs([paths] if isinstance(paths, str | Path) else paths, chosen):
            if isinstance(found, Exception):
                status: Any = "skipped" if isinstance(found, NoHessianError) else "refused"
                outcomes.append(Outcome(source, status, reason=reason_for(found)))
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
            outcomes.append(Outcome(source, "reused" if stored or id in seen else "imported", id))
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
