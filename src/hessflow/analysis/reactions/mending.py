"""Jobs that take stored results further, to the states at rest that a step needs.

The new result has the old one's labels, and one that names it, so that each is tried once.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms
from jobflow import Job

from hessflow.analysis.reactions import references
from hessflow.analysis.reactions.states import (
    CONTINUES,
    can_come_to_rest,
    continued_ids,
    state_flags,
)
from hessflow.analysis.reactions.surfaces import Surface
from hessflow.analysis.reactions.transition_states import (
    descents_of,
    ends_of,
    ends_wanted,
    has_descents,
)
from hessflow.analysis.slabs import optimisation_of, slab_under
from hessflow.jobs.clean_slab import CleanSlabMaker
from hessflow.jobs.saddle import SellaRefineMaker
from hessflow.jobs.vibration import MLVibrationMaker
from hessflow.readers.reactions import Species
from hessflow.readers.reactions.steps import SITE
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.document import Document
from hessflow.schemas.flags import Flag
from hessflow.schemas.labels import values_by_name
from hessflow.schemas.saddle import SaddleDocument
from hessflow.schemas.single_point import SinglePointDocument
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.structures.changes import detached_pieces
from hessflow.structures.slab import Slab


@dataclass
class Mending:
    """For one surface. ``clean`` is its clean slab, if there is one; ``allowed`` flags may stay."""

    surface: Surface
    clean: Slab | None
    allowed: Collection[Flag]

    def jobs(
        self, species: list[Species], gases: Mapping[Species, list[VibrationDocument]]
    ) -> list[Job]:
        """One for each result of these ``species`` that needs it."""
        stored = {each: self.surface.results.get(each.query, []) for each in species} | dict(gases)
        graphs = {each: found[0].species if found else each.name for each, found in stored.items()}
        jobs: dict[str, Job | None] = {}
        for each, documents in stored.items():
            if "id" in dict(each.selectors):  # which no new result would have
                continue
            tried = continued_ids(documents)
            if each.joins:
                wanted, make = self._saddles(each, documents, graphs), self._refined
            else:
                wanted, make = self._minima(each, documents), self._relaxed
            for document in wanted:
                is_new = document.short_id not in tried and CONTINUES not in document.labels
                is_ours = not (document.method.is_dft or isinstance(document, CPESDocument))
                if is_new and is_ours and document.id not in jobs:
                    jobs[document.id] = make(document, each)
        return [job for job in jobs.values() if job]

    def _refused(self, document: VibrationDocument, species: Species) -> set[Flag]:
        return set(state_flags(document, species, self.surface, self.clean)) - set(self.allowed)

    def _minima(
        self, species: Species, documents: list[VibrationDocument]
    ) -> Iterator[VibrationDocument]:
        """Any adsorbate may turn out to be at the lowest site, but one sound gas is enough."""
        refused = [self._refused(each, species) for each in documents]
        for each, flags in zip(documents, refused, strict=True):
            if can_come_to_rest(flags) and (species.has_slab or all(refused)):
                yield each

    def _saddles(
        self, species: Species, documents: list[VibrationDocument], graphs: Mapping[Species, str]
    ) -> Iterator[VibrationDocument]:
        """Those that seem to be this step's, and if none of them is sound, those that may be."""
        wanted = ends_wanted(species, graphs)
        judged = [(d, self._refused(d, species), ends_of(d) == wanted) for d in documents]
        is_served = any(joins and not flags for _, flags, joins in judged)
        for each, flags, joins in judged:
            if has_descents(each):
                is_hopeful = joins and (flags == {Flag.DESORBED} or can_come_to_rest(flags))
            else:
                is_hopeful = not flags or can_come_to_rest(flags)
            is_a_hessian = not isinstance(each, SaddleDocument)  # cheap to verify, unlike a search
            if is_hopeful and (not is_served or (joins and is_a_hessian)):
                yield each

    def _relaxed(self, document: VibrationDocument, species: Species) -> Job | None:
        """A relaxation starts anew, so that a change of site or bonds is judged over all of it."""
        before, settings = document.relaxation, document.settings.relax
        start = before.initial_geometry if before else document.geometry
        if (atoms := self._constrained(start.to_atoms(), document)) is None:
            return None
        maker = MLVibrationMaker(
            document.method.name,
            relax=True,
            max_steps=MLVibrationMaker.max_steps + (before.steps if before else 0),
            freeze_slab=bool(settings and settings.freeze_slab),
        )
        adsorbate = document.adsorbate_indices if species.has_slab else None
        return maker.make(atoms, adsorbate, **_lineage(document, species))

    def _refined(self, document: VibrationDocument, species: Species) -> Job | None:
        """A search that ejected a fragment starts again from its side that is on the surface."""
        atoms, indices = document.geometry.to_atoms(), document.adsorbate_indices
        bonds: dict[str, Any] = {}
        if isinstance(document, SaddleDocument) and Flag.DESORBED in document.flags:
            changes = document.search.broken_bonds, document.search.formed_bonds
            for side, order in zip(descents_of(document), (1, -1), strict=False):
                if not detached_pieces(side, indices):
                    atoms = side
                    bonds = dict(zip(("breaking", "forming"), changes[::order], strict=True))
        if (start := self._constrained(atoms, document)) is None:
            return None
        settings = optimisation_of(document)
        frozen = bool(settings and settings.freeze_slab)
        maker = SellaRefineMaker(document.method.name, freeze_slab=frozen)
        return maker.make(start, indices, **bonds, **_lineage(document, species))

    def _constrained(self, atoms: Atoms, document: VibrationDocument) -> Atoms | None:
        """With the surface's fixed atoms, where the result's are unknown. None if nothing tells."""
        if document.kind is Kind.GAS or (own := slab_under(document)).fixed is not None:
            return atoms
        known = (own.fixed_as(each) for each in (self.surface.slab, self.clean) if each)
        if (fixed := next((each for each in known if each is not None), None)) is None:
            return None
        of_slab = np.delete(np.arange(len(atoms)), document.adsorbate_indices)
        atoms.set_constraint(FixAtoms(of_slab[fixed]))
        return atoms


def clean_slab_jobs(stored: list[SinglePointDocument], surface: Surface) -> list[Job]:
    """One if the best of the ``stored`` clean slabs is not at rest, or keeps a dimple."""
    if not stored or continued_ids(stored) or (surface.slab and surface.slab.is_rigid):
        return []
    best = stored[0]
    flags = references.clean_slab_flags(best, surface)
    if can_come_to_rest(flags) if flags else references.has_dimple(best):
        maker = CleanSlabMaker(surface.method.name)
        return [maker.make(best.geometry.to_atoms(), **_lineage(best, SITE))]
    return []


def _lineage(document: Document, species: Species) -> dict[str, Any]:
    labels = {name: values[-1] for name, values in values_by_name(document.label_pairs).items()}
    labels |= dict(species.selectors) | {CONTINUES: document.short_id}
    return {"source": document.source or str(species), "labels": labels}
