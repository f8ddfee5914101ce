"""Bring finished DFT runs into a store, once each."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from hessflow.arrays import Floats
from hessflow.errors import SettingsError, action, reason_for, refuse_blanks, setting
from hessflow.notices import notice, summed_notices
from hessflow.readers.ase_methods import is_nameless, needs_name
from hessflow.readers.runs import Imported, ImportOptions, NoHessianError
from hessflow.readers.structures import read_slab
from hessflow.readers.tree import find_runs
from hessflow.readers.vasp.clean_slab import import_clean_slab
from hessflow.schemas.document import Document, label_pairs, merged
from hessflow.schemas.flags import Flag
from hessflow.schemas.vibration import Kind, VibrationDocument, VibrationSettings
from hessflow.store.opening import StoreOrLocation, open_store
from hessflow.store.results import ResultStore

SAME_RUN = 1e-6  # between Hessians scaled to norm 1; no two calculations agree so well
SAME_ENERGY = 1e-6  # eV
SAME_DERIVATIVES = 1e-3  # an OUTCAR and a vasprun.xml of one run agree far better
INFERRED = "name", "search", "mode"  # evidence for a saddle that the user did not state

logger = logging.getLogger(__name__)


class ImportOutcome(NamedTuple):
    """What `import_runs` did with one run.

    Attributes
    ----------
    source
        The run's file or folder.
    status
        "imported", "reused", "skipped" or "refused".
    id
        The stored result's id, if there is one.
    reason
        Otherwise, why there is none.
    """

    source: str
    status: Literal["imported", "reused", "skipped", "refused"]
    id: str | None = None
    reason: str | None = None


def import_runs(
    paths: str | Path | Iterable[str | Path],
    store: StoreOrLocation = None,
    *,
    labels: Mapping[str, object] | None = None,
    report: Callable[[ImportOutcome, Imported | None], None] = lambda *_: None,
    **options: Any,
) -> list[ImportOutcome]:
    """Store every Hessian in these files and folder trees. A bad run does not stop the others.

    Parameters
    ----------
    paths
        Outputs of VASP, CP2K or ph.x, caches of ``ase.vibrations``, ASE databases, or folders to
        search for them.
    store
        An open store, or a location for `open_store`.
    labels
        Added to every result.
    report
        Called as each run is read.

    Other Parameters
    ----------------
    transition_state : bool
        All the structures are saddles, or none is. By default, each run shows what it is.
    adsorbate : str or list of int
        Keep only these atoms' part of each Hessian.
    freeze_slab : bool
        The same, for the adsorbate that is found.
    slab : Atoms, str or Path
        The same, for what this clean surface lacks. If its file is VASP's output, or lies beside
        that, its energy is stored too.
    method : str
        Names a method that ASE's files do not state, like "vasp:RPBE".
    step : float
        The displacement in Å, for a cache that has no script, or a database.
    structure : str
        The file that has a cache's structure, relative to the folder that holds the cache.
    hessian_key : str
        The key of the Hessians in a database's ``data``.
    negated : bool
        Whether they have VASP's sign. By default, their traces tell.

    Returns
    -------
    list of ImportOutcome
        One for each run, with its ``source``, ``status``, ``id`` and ``reason``.
    """
    if not isinstance(store, ResultStore):
        with open_store(store) as opened:
            return import_runs(paths, opened, labels=labels, report=report, **options)
    clean_slab = None
    if isinstance(file := options.get("slab"), str | Path):
        refuse_blanks({"slab": file})
        options["slab"] = read_slab(str(file))
        if not isinstance(options["slab"], str):  # as a name like Pt(111) stays
            clean_slab = import_clean_slab(Path(file), options["slab"])
    chosen, pairs = ImportOptions(**options), label_pairs(labels)
    VibrationSettings.checked(step=chosen.step)
    if chosen.method is not None and not chosen.method.strip():
        raise SettingsError("the method's name is empty; write it like vasp:RPBE")
    importer, outcomes = _Importer(store, pairs), list[ImportOutcome]()

    def documents_to_save() -> Iterator[Document]:
        told = 0
        runs = find_runs([paths] if isinstance(paths, str | Path) else paths, chosen)
        for source, found in chain([(str(file), clean_slab)] if clean_slab else [], runs):
            if isinstance(found, Exception):
                status: Any = "skipped" if isinstance(found, NoHessianError) else "refused"
                outcomes.append(ImportOutcome(source, status, reason=reason_for(found)))
                report(outcomes[-1], None)
                told = len(notices)
                continue
            document, is_new, must_save = importer.result_for(found)
            outcomes.append(ImportOutcome(source, "imported" if is_new else "reused", document.id))
            about_it, told = tuple(each.text for each in notices[told:]), len(notices)
            evidence = found.kind_evidence if _is_saddle(document) else None
            shown = found._replace(document=document, notices=about_it, kind_evidence=evidence)
            report(outcomes[-1], shown)
            if must_save:
                yield document

    with summed_notices() as notices:
        store.save_all(documents_to_save())
    importer.finish()
    return outcomes


class _Importer:
    """Decides for each run whether it is new, is stored already, or replaces a stored result.

    Naming a run's unknown method, or a step that was guessed, replaces its result. Any other
    change is a second result.
    """

    def __init__(self, store: ResultStore, labels: list[str]) -> None:
        self._store, self._labels = store, labels
        self._seen: set[str] = set()  # the ids of this import, which may not be saved yet
        self._aliases: dict[str, _Numbers] = {}  # and the aliases that it has taken
        self._replaced: set[str] = set()
        self._rivals: set[str] = set()  # earlier results of the same runs, which stay
        self._unknown_methods: Counter[str] = Counter()

    def result_for(self, found: Imported) -> tuple[Document, bool, bool]:
        """The labelled result of a run, whether it is new, and whether it must be saved."""
        id, read = self._id_for(found), found.document
        document = stored = self._store.lookup(id, Document)
        if stored and id == read.id and (updated := _updated(stored, found)):
            document = updated
            self._store.replace(document)
        if document is None:
            document, is_stored = self._among_earlier_imports(found)
            if is_stored:
                id, stored = document.id, document
        labels = merged(document.label_pairs, read.label_pairs, self._labels)
        is_new = stored is None and id not in self._seen
        self._seen.add(id)
        if needs_name(document.method):
            self._unknown_methods[document.method.name] += 1
        must_save = stored is None or labels != stored.label_pairs
        return document.model_copy(update={"id": id, "label_pairs": labels}), is_new, must_save

    def finish(self) -> None:
        """Remove the replaced results. Call it last, so that an interruption loses nothing."""
        if self._replaced:
            self._store.remove(list(self._replaced))
            logger.warning("%d replace their copies of unknown method or step", len(self._replaced))
        if rivals := sorted(self._rivals - self._replaced):
            logger.warning(
                "%d were imported before with another method, step or kind, and both are kept; "
                "to drop the earlier ones: %s",
                len(rivals),
                action("remove", " ".join(rivals)),
            )
        for name, count in self._unknown_methods.items():
            logger.warning(
                "%d of method %r: the functional is unknown, or the model, so their energies mix "
                "only within one database; import again with %s to name it",
                count,
                name,
                setting("method"),
            )

    def _id_for(self, found: Imported) -> str:
        """The id that hessflow planned or exported the result under, if it may have that one."""
        own, alias = found.document.id, found.alias
        if not alias:
            return own
        numbers, earlier = _Numbers.of(found.document), self._aliases.get(alias)
        if earlier is None and (stored := self._store.lookup(alias, Document)):
            earlier = _Numbers.of(stored)
        if earlier is not None:
            return alias if numbers.agree(earlier) else own
        if not found.as_planned or self._store.lookup(own):
            return own
        self._aliases[alias] = numbers
        return alias

    def _among_earlier_imports(self, found: Imported) -> tuple[Document, bool]:
        """The result to keep for a run whose id is not stored, and whether that one is."""
        if not isinstance(new := found.document, VibrationDocument):
            return new, False
        ids = self._ids_by_structure.get(new.structure_key, [])
        earlier = [old for old in self._store.get_all(ids) if _is_same_run(old, new)]
        for old in earlier:
            is_better = _is_named_copy(old, of=new) or _corrects_step(old, of=new)
            if is_better and Flag.GUESSED_STEP not in old.flags:
                return old, True
            if found.kind_evidence in INFERRED and _is_chosen_minimum(old, of=new):
                remedy = setting("transition_state", True)
                notice(new.source, f"looks like a saddle, but is stored as a minimum; see {remedy}")
                return old, True
        for old in earlier:
            if _is_named_copy(new, of=old) or _corrects_step(new, of=old):
                self._replaced.add(old.id)
                pairs = merged(old.label_pairs, new.label_pairs)
                new = new.model_copy(update={"label_pairs": pairs})
            elif old.method.is_dft:
                self._rivals.add(old.id)
        return new, False

    @cached_property
    def _ids_by_structure(self) -> dict[str, list[str]]:
        ids = defaultdict(list)
        stored = self._store.summaries(fields=["structure_key", "id"])
        for key, id in zip(stored["structure_key"], stored["id"], strict=True):
            ids[key].append(id)
        return ids


class _Numbers(NamedTuple):
    """What tells two results with one alias apart."""

    exact: list[object]
    energy: float
    derivatives: Floats

    @classmethod
    def of(cls, document: Any) -> "_Numbers":
        name, energy = document.method.name, document.energy_ev or 0
        if not isinstance(document, VibrationDocument):
            return cls([name], energy, document.forces)
        masses = document.geometry.to_atoms(constrained=False).get_masses().round(1).tolist()
        exact = [name, document.kind, document.adsorbate_indices, masses]
        return cls(exact, energy, document.hessian.matrix)

    def agree(self, other: "_Numbers") -> bool:
        return (
            (self.exact, self.derivatives.shape) == (other.exact, other.derivatives.shape)
            and abs(self.energy - other.energy) < SAME_ENERGY
            and np.allclose(self.derivatives, other.derivatives, atol=SAME_DERIVATIVES)
        )


def _is_saddle(document: Document) -> bool:
    return isinstance(document, VibrationDocument) and document.kind is Kind.TRANSITION_STATE


def _is_same_run(one: VibrationDocument, other: VibrationDocument) -> bool:
    """Whether the energies agree, and the Hessians but for the factor that another step gives."""
    first, second = one.hessian.matrix, other.hessian.matrix
    norms = np.linalg.norm(first), np.linalg.norm(second)
    return (
        one.energy_ev == other.energy_ev
        and first.shape == second.shape
        and np.linalg.norm(first * norms[1] - second * norms[0]) <= SAME_RUN * norms[0] * norms[1]
    )


def _updated(stored: Document, found: Imported) -> Document | None:
    """The stored result with whatever more the same run tells when it is read again, or None."""
    new, has_displacements = found.document, getattr(stored, "displacements", None) is not None
    if found.is_summary:  # it may add flags, and nothing else
        added = [flag for flag in new.flags if flag not in stored.flags]
        if has_displacements:  # then the store knows the step better than the export does
            added = [flag for flag in added if flag is not Flag.GUESSED_STEP]
        changes: dict[str, Any] = {"flags": stored.flags + added} if added else {}
        if getattr(new, "left_site", False) and not getattr(stored, "left_site", True):
            changes["left_site"] = True
        return stored.model_copy(update=changes) if changes else None
    has_step = Flag.GUESSED_STEP in set(stored.flags) - set(new.flags)
    has_more_flags = set(new.flags) - {Flag.GUESSED_STEP} > set(stored.flags)
    has_more_settings = new.method.parameters.keys() > stored.method.parameters.keys()
    if has_step or has_more_flags or has_more_settings:
        return new.model_copy(update={"label_pairs": stored.label_pairs})
    if isinstance(new, VibrationDocument) and isinstance(stored, VibrationDocument):
        if new.energy_ev is not None and stored.energy_ev is None:  # its pw.x output has come
            return new.model_copy(update={"label_pairs": stored.label_pairs})
        if new.slab and stored.slab != new.slab:
            return stored.on_slab(new.slab)
    return None


def _corrects_step(new: VibrationDocument, of: VibrationDocument) -> bool:
    is_same_method = new.method.model == of.method.model or is_nameless(of.method)
    return Flag.GUESSED_STEP in of.flags and new.kind is of.kind and is_same_method


def _is_chosen_minimum(old: VibrationDocument, of: VibrationDocument) -> bool:
    """Whether the same run is stored as a minimum. The user may have said so, and that stands."""
    is_alike = np.allclose(old.hessian.matrix, of.hessian.matrix, atol=SAME_RUN, rtol=0)
    return old.kind is Kind.MINIMUM and old.method.model == of.method.model and is_alike


def _is_named_copy(named: VibrationDocument, of: VibrationDocument) -> bool:
    """Whether the two differ only in that ``named`` has a name for its method."""
    return (
        is_nameless(of.method)
        and not is_nameless(named.method)
        and (named.kind, named.geometry.model_dump()) == (of.kind, of.geometry.model_dump())
        and np.allclose(named.hessian.matrix, of.hessian.matrix, atol=SAME_RUN, rtol=0)
    )
