"""Flows for what a store still lacks: clean slabs, gases, end states, and states at rest.

The new result has the old one's labels, and one that names it, so that each is tried once.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms
from jobflow import Flow, Job

from hessflow.analysis.reactions import references
from hessflow.analysis.reactions.candidates import (
    CONTINUES,
    can_come_to_rest,
    continued_ids,
    state_flags,
)
from hessflow.analysis.reactions.options import ReactionOptions
from hessflow.analysis.reactions.surfaces import Surface, find_surfaces
from hessflow.analysis.reactions.transition_states import (
    descents_of,
    ends_of,
    ends_wanted,
    has_descents,
    lowest_end,
)
from hessflow.analysis.slabs import bare_slab, optimisation_of, slab_given, slab_under
from hessflow.errors import SettingsError
from hessflow.flows.references import ReferencesMaker
from hessflow.jobs.clean_slab import CleanSlabMaker
from hessflow.jobs.saddle import SellaRefineMaker
from hessflow.jobs.vibration import MLVibrationMaker
from hessflow.potentials.names import SURFACE_TASKS, is_potential_name
from hessflow.readers.reactions import Phase, Reactions, Species, read_reactions
from hessflow.readers.reactions.settings import CLEAN_SLAB
from hessflow.readers.reactions.steps import SITE, species_in
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.document import Document, values_by_name
from hessflow.schemas.flags import Flag
from hessflow.schemas.saddle import SaddleDocument
from hessflow.schemas.single_point import SinglePointDocument
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.store import ResultStore, accepts_location
from hessflow.structures.changes import detached_pieces
from hessflow.structures.indices import is_fixed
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


@accepts_location
def missing_references(
    reactions: Reactions, store: ResultStore, slab: Atoms | None = None, **options: Any
) -> list[Flow]:
    """By default the clean ``slab`` is a stored structure without its adsorbate.

    Keywords are those of `reaction_energies`. No flow runs DFT.
    """
    mechanism = read_reactions(reactions)
    settings, species = ReactionOptions.of(mechanism, options), species_in(mechanism.steps)
    needs_slab = any(step.needs_clean_slab for step in mechanism.steps)
    needs_slab, flows = needs_slab and CLEAN_SLAB not in settings.energy, []
    for surface in find_surfaces(species, store, settings):
        if not surface.is_from_a_potential:
            continue
        stored = references.clean_slabs(surface, store, None) if surface.slab else []
        uses_own_slab = needs_slab and (surface.has_own_geometries or not settings.energy_method)
        gases = {
            each: references.gases(each, surface, store, settings)
            for each in species
            if each.phase is Phase.GAS
        }
        lacking = [each.name for each, found in gases.items() if not found]
        gas_potential = settings.gas_method if surface.method.task in SURFACE_TASKS else None
        if gas_potential and not is_potential_name(gas_potential.lower()):
            lacking, gas_potential = [], None  # they are for DFT to calculate
        start = _clean(surface, slab) if uses_own_slab and not stored else None
        flow = ReferencesMaker(surface.method.name, gas_potential).make_for(lacking, start)
        flow.add_jobs(_end_states(surface, species))
        if not settings.energy_method:  # whose energies are for the geometries as they are
            clean = _slab_to_rest_on(surface, stored, slab)
            flow.add_jobs(Mending(surface, clean, settings.allow).jobs(species, gases))
            flow.add_jobs(clean_slab_jobs(stored, surface) if uses_own_slab else [])
        flows += [flow] * bool(flow.jobs)
    return flows


def _slab_to_rest_on(
    surface: Surface, stored: list[SinglePointDocument], given: Atoms | None
) -> Slab | None:
    """The clean slab, which tells the atoms to relax where the results do not."""
    if stored:
        return references.slab_of(stored[0], surface)
    if given is None or surface.slab is None or surface.slab.fixed is not None:
        return None
    atoms = _clean(surface, given)
    return Slab.of(atoms, is_fixed(atoms))


def _end_states(surface: Surface, species: list[Species]) -> list[Job]:
    """A search finds the minima beside its saddle, but takes no Hessians there."""
    jobs = []
    for each in species:
        is_missing = each.phase is Phase.ADSORBED and each not in surface.results
        if is_missing and (found := lowest_end(each, surface.documents)):
            saddle, atoms = found
            frozen = saddle.search.settings.freeze_slab
            maker = MLVibrationMaker(surface.method.name, relax=True, freeze_slab=frozen)
            source = f"{each} beside {saddle.source or saddle.short_id}"
            jobs.append(maker.make(atoms, saddle.adsorbate_indices, source=source))
    return jobs


def _clean(surface: Surface, given: Atoms | None) -> Atoms:
    assert surface.slab is not None
    atoms, fixed = bare_slab(surface.first), surface.slab.fixed
    if given is not None and fixed is None:
        atoms, fixed = given.copy(), is_fixed(given)
        if not all(Slab.of(atoms, fixed).matches(slab_given(each)) for each in surface.documents):
            raise SettingsError(
                f"the slab is not the one under {surface.first.short_id}: its atoms, its cell or "
                "the positions of its fixed atoms differ"
            )
    if fixed is None:
        raise SettingsError(
            f"the results on {surface.name} do not tell which slab atoms were relaxed; give the "
            "clean slab, with the same atoms fixed, as --slab FILE"
        )
    atoms.set_constraint(FixAtoms(mask=fixed))
    return atoms
