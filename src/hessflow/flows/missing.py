"""Plan what a store still lacks for some reactions: clean slabs, gases, and states at rest.

A result that continues another has its labels, and one that names it, so that each is tried once.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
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
from hessflow.analysis.reactions.sites import SiteKinds
from hessflow.analysis.reactions.surfaces import Surface, find_surfaces, results_for
from hessflow.analysis.reactions.transition_states import (
    descents_of,
    ends_of,
    ends_wanted,
    has_descents,
    lower_end,
)
from hessflow.analysis.slabs import bare_slab, optimisation_of, slab_given, slab_under
from hessflow.engines.local import run
from hessflow.errors import SettingsError, setting
from hessflow.flows.consent import consented
from hessflow.flows.references import ReferencesMaker
from hessflow.flows.vacancy import vacancy_flow
from hessflow.jobs.clean_slab import CleanSlabMaker
from hessflow.jobs.saddle import SellaRefineMaker
from hessflow.jobs.vibration import MLVibrationMaker
from hessflow.physics.modes import off_the_ridge
from hessflow.potentials.names import SURFACE_TASKS, is_potential_name
from hessflow.readers.reactions import Phase, Reactions, Species, read_reactions
from hessflow.readers.reactions.steps import LATTICE, SITE, species_in
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.document import Document, values_by_name
from hessflow.schemas.flags import Flag
from hessflow.schemas.saddle import SaddleDocument
from hessflow.schemas.single_point import SinglePointDocument
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.store import ResultStore, StoreArgument, accepts_location
from hessflow.structures.changes import detached_pieces
from hessflow.structures.indices import is_fixed
from hessflow.structures.slab import Slab

SAME_START = 1e-3  # eV


@accepts_location
def compute_missing(
    reactions: Reactions,
    store: StoreArgument,
    slab: Atoms | None = None,
    *,
    report: Callable[[str], None] | None = None,
    **options: Any,
) -> None:
    """Calculate and store the clean slabs, gases and relaxations that some reactions lack.

    This runs what `missing_references` plans, and then whatever those results show to be lacking.

    Parameters
    ----------
    reactions, store, slab, **options
        As for `missing_references`.
    report
        Is called with each job's name before the job runs.
    """
    done: set[tuple[str, str]] = set()
    for _ in range(2):  # a saddle that is refined first may give the end states that are missing
        flows = missing_references(reactions, store, slab, **options)
        planned = [((flow.name, job.name), job) for flow in flows for job in flow.jobs]
        if not (jobs := [job for key, job in planned if key not in done]):
            return
        for job in jobs:
            if report:
                report(job.name)
            run(job, store)
        done.update(key for key, _ in planned)


@accepts_location
def missing_references(
    reactions: Reactions, store: StoreArgument, slab: Atoms | None = None, **options: Any
) -> list[Flow]:
    """Plan the calculations that `reaction_energies` lacks for these reactions. None is DFT.

    Parameters
    ----------
    reactions, store, **options
        As for `reaction_energies`.
    slab
        The clean slab with its constraints. It is needed only if the results do not tell which
        slab atoms were relaxed, or if the steps have nothing but a lattice atom and its vacancy.

    Returns
    -------
    list of Flow
        One for each surface and potential that lacks something.
    """
    mechanism = read_reactions(reactions)
    settings, species = ReactionOptions.of(mechanism, options), species_in(mechanism.steps)
    kinds = SiteKinds(mechanism.steps, settings.site)
    first = _first_gases(species, store, settings)
    if first := first or _first_vacancies(species, kinds, store, settings, slab):
        return consented(first, store, options.get("method"))
    typed, flows = settings.by_species("energy", mechanism.steps), []
    for surface in find_surfaces(mechanism.steps, store, settings):
        if not surface.is_from_a_potential:
            continue
        has_hosts = bool(surface.hosts) or LATTICE in kinds.others
        needs_slab = has_hosts or any(step.needs_clean_slab for step in mechanism.steps)
        for host in (surface, *surface.hosts.values()):
            own = [each for each in species if surface.host_of(each) is host]
            is_wanted = needs_slab and host.clean not in typed
            given = slab if host.clean == SITE else None
            flows.append(_flow_for(host, own, store, settings, is_wanted, given))
        is_lacking = LATTICE in kinds.others and LATTICE not in surface.hosts
        if is_lacking and (element := kinds.vacant_element()):
            stored = references.clean_slabs(surface, store, None)
            clean = stored[0].geometry.to_atoms() if stored else _clean_slab_to_relax(surface, slab)
            flows.append(vacancy_flow(clean, element, surface.method.name))
    return consented([flow for flow in flows if flow.jobs], store, options.get("method"))


def gases_without_results(species: list[Species], store: ResultStore, method: str) -> list[Species]:
    """Return the gases among the ``species`` that this method has no result for."""
    gases = (each for each in species if each.phase is Phase.GAS)
    return [each for each in gases if not results_for(each, store, method)]


def _first_gases(
    species: list[Species], store: ResultStore, options: ReactionOptions
) -> list[Flow]:
    """Plan a reaction among gases alone, for each named potential that has none of them yet."""
    if any(each.has_slab for each in species):
        return []
    return [
        ReferencesMaker(method).make_for([each.name for each in species], None)
        for method in options.method
        if is_potential_name(method.lower())
        and not any(results_for(each, store, method) for each in species)
    ]


def _first_vacancies(
    species: list[Species],
    kinds: SiteKinds,
    store: ResultStore,
    options: ReactionOptions,
    slab: Atoms | None,
) -> list[Flow]:
    """Plan a lattice atom and its vacancy, where no adsorbate tells the surface."""
    atom = next(filter(kinds.is_lattice_atom, species), None)
    if kinds.main != LATTICE or atom is None or slab is None:
        return []
    flows, formula = [], slab.get_chemical_formula()
    for method in (each for each in options.method if is_potential_name(each.lower())):
        if not any(each.formula == formula for each in results_for(atom, store, method)):
            lacking = [each.name for each in gases_without_results(species, store, method)]
            flows += [vacancy_flow(slab, atom.name, method)]
            flows += [ReferencesMaker(method).make_for(lacking, None)] if lacking else []
    return flows


def _flow_for(
    surface: Surface,
    species: list[Species],
    store: ResultStore,
    options: ReactionOptions,
    needs_slab: bool,
    slab: Atoms | None,
) -> Flow:
    stored = references.clean_slabs(surface, store, None) if surface.slab else []
    uses_own_slab = needs_slab and (surface.has_own_geometries or not options.energy_method)
    gases = {
        each: references.gases(each, surface, store, options)
        for each in species
        if each.phase is Phase.GAS
    }
    lacking = [each.name for each, found in gases.items() if not found]
    gas_potential = options.gas_method if surface.method.task in SURFACE_TASKS else None
    if gas_potential and not is_potential_name(gas_potential.lower()):
        lacking, gas_potential = [], None  # they are for DFT to calculate
    start = _clean_slab_to_relax(surface, slab) if uses_own_slab and not stored else None
    flow = ReferencesMaker(surface.method.name, gas_potential).make_for(lacking, start)
    if surface.clean != SITE:
        flow.name = f"slab of {surface.clean}"
    if options.energy_method:  # whose energies are for the geometries as they are
        planner = _Planner(surface, None, options.allow)
        flow.add_jobs(planner.end_state_jobs(species, only_if_absent=True))
        return flow
    planner = _Planner(surface, _slab_to_rest_on(surface, stored, slab), options.allow)
    flow.add_jobs(planner.end_state_jobs(species, only_if_absent=False))
    flow.add_jobs(planner.continuing_jobs(species, gases))
    if uses_own_slab:
        flow.add_jobs(_clean_slab_jobs(stored, surface))
    return flow


@dataclass
class _Planner:
    """Plans the jobs that improve one surface's results.

    ``clean`` is its clean slab, if there is one, and the ``allowed`` flags need no mending.
    """

    surface: Surface
    clean: Slab | None
    allowed: Collection[Flag]

    def continuing_jobs(
        self, species: list[Species], gases: Mapping[Species, list[VibrationDocument]]
    ) -> list[Job]:
        """Return a job for each result of these ``species`` that optimising may mend."""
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

    def end_state_jobs(self, species: list[Species], only_if_absent: bool) -> list[Job]:
        """Return a Hessian for each adsorbate whose lowest known minimum is beside a saddle.

        A search finds the minima on its two sides, but takes no Hessians there.
        """
        jobs = []
        for each in species:
            results = self.surface.results.get(each, [])
            if each.phase is not Phase.ADSORBED or (results and only_if_absent):
                continue
            usable = (one.energy_ev for one in results if not self._refused(one, each))
            end = lower_end(each, self.surface.searches, min(filter(None, usable), default=np.inf))
            starts = [one.relaxation.initial_energy_ev for one in results if one.relaxation]
            if end is None or np.isclose(starts, end.energy, rtol=0, atol=SAME_START).any():
                continue
            frozen = end.saddle.search.settings.freeze_slab
            maker = MLVibrationMaker(self.surface.method.name, relax=True, freeze_slab=frozen)
            source = f"{each} beside {end.saddle.source or end.saddle.short_id}"
            indices, slab = end.saddle.adsorbate_indices, end.saddle.slab
            jobs.append(maker.make(end.atoms, indices, slab=slab, source=source))
        return jobs

    def _refused(self, document: VibrationDocument, species: Species) -> set[Flag]:
        return set(state_flags(document, species, self.surface, self.clean)) - set(self.allowed)

    def _minima(
        self, species: Species, documents: list[VibrationDocument]
    ) -> Iterator[VibrationDocument]:
        """Yield the results to relax further.

        Any adsorbate that is not at rest may turn out lowest. A gas, or a state on a ridge, is
        worth it only if the species has no sound result.
        """
        refused = [self._refused(each, species) for each in documents]
        for each, flags in zip(documents, refused, strict=True):
            may_be_lowest = species.has_slab and flags != {Flag.IMAGINARY_MODE}
            if can_come_to_rest(flags) and (may_be_lowest or all(refused)):
                yield each

    def _saddles(
        self, species: Species, documents: list[VibrationDocument], graphs: Mapping[Species, str]
    ) -> Iterator[VibrationDocument]:
        """Yield the saddles that seem to be this step's; if none is sound, all that may be."""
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
        """Relax it from its first geometry, so that any change of site or bonds still shows."""
        before, settings = document.relaxation, document.settings.relax
        start = (before.initial_geometry if before else document.geometry).to_atoms()
        if Flag.IMAGINARY_MODE in document.flags and Flag.UNCONVERGED not in document.flags:
            start = _off_its_ridge(document)
        if (atoms := self._constrained(start, document)) is None:
            return None
        maker = MLVibrationMaker(
            document.method.name,
            relax=True,
            max_steps=MLVibrationMaker.max_steps + (before.steps if before else 0),
            freeze_slab=bool(settings and settings.freeze_slab),
        )
        adsorbate = document.adsorbate_indices if species.has_slab else None
        return maker.make(atoms, adsorbate, slab=document.slab, **_lineage(document, species))

    def _refined(self, document: VibrationDocument, species: Species) -> Job | None:
        """Search again; if a fragment was ejected, from the side that is on the surface."""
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
        return maker.make(
            start, indices, slab=document.slab, **bonds, **_lineage(document, species)
        )

    def _constrained(self, atoms: Atoms, document: VibrationDocument) -> Atoms | None:
        """Fix the surface's fixed atoms, where the result's are unknown. None if nothing tells."""
        if document.kind is Kind.GAS or (own := slab_under(document)).fixed is not None:
            return atoms
        known = (own.fixed_as(each) for each in (self.surface.slab, self.clean) if each)
        fixed = next((each for each in known if each is not None), None)
        if fixed is None:
            return None
        of_slab = np.delete(np.arange(len(atoms)), document.adsorbate_indices)
        atoms.set_constraint(FixAtoms(of_slab[fixed]))
        return atoms


def _clean_slab_jobs(stored: list[SinglePointDocument], surface: Surface) -> list[Job]:
    """Return a job if the best ``stored`` clean slab is not at rest, or keeps a dimple."""
    if not stored or continued_ids(stored) or (surface.slab and surface.slab.is_rigid):
        return []
    best = stored[0]
    flags = references.clean_slab_flags(best, surface)
    is_improvable = can_come_to_rest(flags) if flags else references.has_dimple(best)
    if is_improvable:
        maker = CleanSlabMaker(surface.method.name)
        return [maker.make(best.geometry.to_atoms(), **_lineage(best, SITE))]
    return []


def _lineage(document: Document, species: Species) -> dict[str, Any]:
    """Return the source and the labels of a result that continues ``document``."""
    labels = {name: values[-1] for name, values in values_by_name(document.label_pairs).items()}
    selecting = {
        n: value for n, value in species.selectors if f"{n}={value}" in document.label_pairs
    }
    labels |= selecting | {CONTINUES: document.short_id}
    return {"source": document.source or str(species), "labels": labels}


def _off_its_ridge(document: VibrationDocument) -> Atoms:
    """Return its geometry, pushed along the imaginary modes so that it keeps no symmetry."""
    atoms = document.geometry.to_atoms()
    atoms.positions[document.adsorbate_indices] += off_the_ridge(document.modes())
    return atoms


def _slab_to_rest_on(
    surface: Surface, stored: list[SinglePointDocument], given: Atoms | None
) -> Slab | None:
    """Return the clean slab, which tells the atoms to relax where the results do not."""
    if stored:
        return references.slab_of(stored[0], surface)
    if given is None or surface.slab is None or surface.slab.fixed is not None:
        return None
    atoms = _clean_slab_to_relax(surface, given)
    return Slab.of(atoms, is_fixed(atoms))


def _clean_slab_to_relax(surface: Surface, given: Atoms | None) -> Atoms:
    """Return a result's slab without its adsorbate, or the ``given`` one if that fits."""
    assert surface.slab is not None
    atoms, fixed = bare_slab(surface.first), surface.slab.fixed
    if given is not None and (
        fixed is None or surface.slab.matches(Slab.of(given, is_fixed(given)))
    ):
        atoms, fixed = given.copy(), is_fixed(given)
        if not all(Slab.of(atoms, fixed).matches(slab_given(each)) for each in surface.documents):
            raise SettingsError(
                f"the slab is not the one under {surface.first.short_id}: its atoms, its cell or "
                "the positions of its fixed atoms differ"
            )
    if fixed is None:
        raise SettingsError(
            f"the results on {surface.name} do not tell which slab atoms were relaxed; give the "
            f"clean slab, with the same atoms fixed, as {setting('slab', 'FILE')}"
        )
    atoms.set_constraint(FixAtoms(mask=fixed))
    return atoms
