"""For each species on a surface, the results that can give its free energy, or why none can."""

from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property, partial

from hessflow.analysis.reactions import adsorption_scale, references
from hessflow.analysis.reactions.candidates import (
    CONTINUES,
    Candidate,
    PairedEnergies,
    RestsWith,
    can_come_to_rest,
    check_scales,
    check_usable,
    state_flags,
    without_superseded,
)
from hessflow.analysis.reactions.energy_scales import TRAINED_ON, is_training_level, suits_a_gas
from hessflow.analysis.reactions.options import ReactionOptions
from hessflow.analysis.reactions.sites import SiteKinds
from hessflow.analysis.reactions.surfaces import MOST_LISTED, Surface, results_for
from hessflow.analysis.reactions.transition_states import (
    ends_of,
    ends_wanted,
    has_descents,
    joins_the_sites,
    leaves_the_surface,
    lone_gases,
    lower_end,
)
from hessflow.errors import SettingsError, action, setting
from hessflow.potentials.names import ADSORPTION, SURFACE_TASKS
from hessflow.readers.reactions import Phase, Species, Step
from hessflow.readers.reactions.steps import LATTICE, SITE, species_in
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.document import ID_LENGTH, Document
from hessflow.schemas.flags import Flag
from hessflow.schemas.single_point import SinglePointDocument
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.store import ResultStore
from hessflow.structures.slab import Slab
from hessflow.structures.species import formula_named


class Resolver:
    """Finds the results that can stand for each species of the ``steps`` on one surface.

    Attributes
    ----------
    paired
        The second method's energies, if the options name one.
    kinds
        What the steps' kinds of site stand for.
    corrections
        The user's corrections by species, in eV.
    graphs
        Once resolved: the standard name of the molecule that each species stands for.
    barrierless
        Once resolved: the gas of each transition state that a search found to be no saddle.
    clean_slab
        Once resolved: the stored clean slab, if the steps need one.
    """

    def __init__(
        self, steps: list[Step], surface: Surface, store: ResultStore, options: ReactionOptions
    ) -> None:
        self.steps, self.surface, self.store = steps, surface, store
        self.paired = (
            PairedEnergies(options.energy_method, store) if options.energy_method else None
        )
        self.options = options.model_copy(
            update={"energy_method": self.paired and self.paired.name}
        )
        self._on_adsorption_scale = surface.method.task == ADSORPTION and not self.paired
        self.graphs: dict[Species, str] = {}
        self.barrierless: dict[Species, Species] = {}
        self.corrections = options.by_species("correction", steps)
        self.clean_slab: Slab | None = None
        self._typed_energies = options.by_species("energy", steps)
        self._needs_clean_slab = bool(surface.hosts) or any(s.needs_clean_slab for s in steps)
        self._ends: dict[str, list[str]] = {}
        self._maps: dict[Species, list[CPESDocument]] = {}
        self.kinds = SiteKinds(steps, options.site)
        self._on_hosts = {host.clean: copy(self) for host in surface.hosts.values()}
        for host in surface.hosts.values():
            self._on_hosts[host.clean].surface = host

    def on_slab_of(self, species: Species) -> "Resolver":
        """Return the resolver for the slab that a species stands on. All share their ``graphs``."""
        return self._on_hosts.get(self.surface.host_of(species).clean, self)

    def energy_maps(self, species: Species) -> list[CPESDocument]:
        """Return an adsorbate's CPES maps, lowest first. They are kept for other temperatures."""
        if species not in self._maps:
            host = self.surface.host_of(species)
            self._maps[species] = references.energy_maps(self.graphs[species], host, self.store)
        return self._maps[species]

    @cached_property
    def candidates(self) -> dict[Species, list[Candidate]]:
        """The candidates for each species; those for a free site are clean slabs.

        Raises
        ------
        SettingsError
            One error, which names everything that is lacking.
        """
        found, lacking = self.resolved
        if problems := [f"{_described(each, self.steps)}: {why}" for each, why in lacking.items()]:
            where = f"on {self.surface.name} with {self.surface.method.name}:"
            if len(problems) > MOST_LISTED:
                problems[MOST_LISTED:] = [f"and {len(problems) - MOST_LISTED} more"]
            raise SettingsError("\n  ".join([where, *problems]))
        check_scales(found, are_paired=bool(self.paired))
        return found

    @cached_property
    def resolved(self) -> tuple[dict[Species, list[Candidate]], dict[Species, str]]:
        """The candidates that there are, and for each species without a usable one, the reason."""
        found: dict[Species, list[Candidate]] = {}
        lacking = {}
        slabs = [self.surface.clean, *self._on_hosts] if self._needs_clean_slab else []
        for species in slabs + species_in(self.steps):
            own = self.on_slab_of(species)
            if gas := own._gas_without_barrier(species):
                self.barrierless[species], found[species] = gas, found.get(gas, [])
                continue
            try:
                found[species] = own._candidates(species)
                check_usable(found[species], self.options.allow, partial(own._how_to_mend, species))
            except SettingsError as error:
                lacking[species] = str(error)
        return found, lacking

    def _gas_without_barrier(self, species: Species) -> Species | None:
        """Return a transition state's gas, if a search saw it react as it came down."""
        gases = lone_gases(species)
        if not gases or species.selectors or not self._has_graphs(species) or self.paired:
            return None
        wanted = ends_wanted(species, self.graphs)
        for search in references.searches_without_barrier(self.surface, self.store):
            sides = search.reactants, search.products
            if sorted(side.molecules for side in sides) == wanted:
                free = {side.molecules for side in sides if side.is_gas}
                return next((gas for gas in gases if self.graphs[gas] in free), None)
        return None

    def has_lower_minimum(self, species: Species, candidates: list[Candidate]) -> bool:
        """Whether a saddle search found this adsorbate clearly below all its usable results."""
        if species.phase is not Phase.ADSORBED or self.paired or not self.surface.searches:
            return False
        usable = (each for each in candidates if not each.refused_flags(self.options.allow))
        lowest = min(each.energy for each in usable)
        return lower_end(species, self.surface.searches, lowest) is not None

    def _candidates(self, species: Species) -> list[Candidate]:
        if species.phase is Phase.SITE:
            slabs = self._clean_slabs()
            if slabs[0].document:
                self.clean_slab = references.slab_of(slabs[0].document, self.surface)
            return slabs
        documents = self._documents(species)
        if (energy := self._typed_energies.get(species)) is not None:
            if self._on_adsorption_scale:
                adsorption_scale.check_typed_gas(energy, documents[0].formula)
            return [Candidate(each, energy, None, each.flags) for each in documents]
        if self.paired:
            return self._with_paired_energies(self._as_states(species, documents))
        if species.phase is not Phase.GAS:
            return _with_own_energies(self._as_states(species, documents))
        formula = documents[0].formula
        if self._is_tied_to_references(documents[0]):
            as_total = not self._on_adsorption_scale
            return [adsorption_scale.tied_gas(each, as_total) for each in documents]
        found = _with_own_energies(
            self._as_states(species, self._on_this_scale(species, documents))
        )
        if self._on_adsorption_scale:
            return [adsorption_scale.from_total(each, formula) for each in found]
        return found

    def _is_tied_to_references(self, gas: VibrationDocument) -> bool:
        """Whether a gas takes its energy from OC20's references. Fine-tuning may move the scale."""
        method = self.surface.method
        if self._on_adsorption_scale and gas.formula in adsorption_scale.REFERENCE_GASES:
            return True
        is_oc20 = method.task in ("oc20", ADSORPTION) and not method.training
        return is_oc20 and not gas.method.is_dft and gas.method.task not in SURFACE_TASKS

    def _as_states(self, species: Species, documents: list[VibrationDocument]) -> list[Candidate]:
        """Make each result a candidate, with its own energy and its flags as this species."""
        found = []
        for each in documents:
            flags = state_flags(each, species, self.surface, self.clean_slab)
            is_a_saddle = bool(species.joins) and self._has_graphs(species)
            if is_a_saddle and leaves_the_surface(each, species, self.graphs):
                flags = list(dict.fromkeys([*flags, Flag.DESORBED]))
            found.append(Candidate(each, each.energy_ev or 0, each, flags))
        return found

    def _with_paired_energies(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        assert self.paired is not None
        # A slab must be at rest under the method that relaxed the clean one.
        rests_with: RestsWith = "energies" if self._needs_clean_slab else "either"
        if self.surface.has_own_geometries:
            rests_with = "hessians"
        found = [
            each.with_energy_of(other, rests_with)
            for each in candidates
            if each.document
            for other in self.paired.at(each.document)
        ]
        return _or_lacking(
            found,
            f"has no energy from {self.paired.name}; run {action('single_point')} on the geometry "
            f"of {candidates[0].id[:ID_LENGTH]}",
        )

    def _documents(self, species: Species) -> list[VibrationDocument]:
        """Return a species' results, which must all be one molecule, and note its name."""
        if species.phase is Phase.TRANSITION_STATE:
            return self._transition_states(species)
        if species.phase is Phase.GAS:
            documents = references.gases(species, self.surface, self.store, self.options)
            if not documents:
                raise SettingsError(self._how_to_get_gas(species))
        else:
            documents = self.surface.results.get(species, [])
            if not documents:
                raise SettingsError(
                    f"no result on this slab; {self._how_to_get_adsorbate(species)}"
                )
        graphs = sorted({each.species for each in documents})
        if len(graphs) > 1:
            raise SettingsError(f"it may be {' or '.join(graphs)}; write the one that you mean")
        if species.phase is Phase.GAS:
            # Pressures and corrections go by name, and would miss one of two spellings.
            for other, graph in self.graphs.items():
                if other.phase is Phase.GAS and graph == graphs[0] and other.name != species.name:
                    raise SettingsError(f"it is the same gas as {other}; write it one way")
        self.graphs[species] = graphs[0]
        return documents

    def _transition_states(self, species: Species) -> list[VibrationDocument]:
        """Return the saddles of this formula whose two sides are the step's."""
        documents = without_superseded(self.surface.results.get(species.query, []))
        if not documents:
            remedy = self._how_to_get_saddle()
            raise SettingsError(f"no transition state of {species.name} on this slab; {remedy}")
        if "id" in dict(species.selectors) or not self._has_graphs(species):
            return documents
        self._ends |= {each.id: ends_of(each) for each in documents if each.id not in self._ends}
        wanted = ends_wanted(species, self.graphs)
        fitting = [wanted, []] if species.selectors else [wanted]  # a label settles an open case
        joining = [each for each in documents if self._ends[each.id] in fitting]
        sides = " and ".join(wanted)
        is_a_hop = wanted[0] == wanted[1] and species.site != LATTICE
        if joining and is_a_hop and not species.selectors:
            results, sides = self.surface.results, species.between.replace("⇌", "and")
            joining = [each for each in joining if joins_the_sites(each, species, results)]
        if joining:
            return self.kinds.saddles_on_their_site(species, joining)
        remedy = self._how_to_get_saddle()
        if self.surface.is_from_a_potential and not all(map(has_descents, documents)):
            remedy = f"{action('add_compute')} to follow their descents, {remedy}"
        others = [
            f"TS[id={each.short_id}] joins {' and '.join(self._ends[each.id]) or 'unknown ends'}"
            for each in documents[:MOST_LISTED]
        ]
        raise SettingsError(f"none joins {sides}; {remedy}, or name one: {', '.join(others)}")

    def _has_graphs(self, transition_state: Species) -> bool:
        """Whether the molecules on both sides of this transition state are known."""
        return all(each in self.graphs for side in transition_state.joins for each, _ in side)

    def _clean_slabs(self) -> list[Candidate]:
        clean = self.surface.clean
        typed = self._typed_energies.get(clean)
        if self._on_adsorption_scale and (slab := self.surface.slab):
            stored = references.clean_slabs(self.surface, self.store, None)
            return [adsorption_scale.clean_slab(slab, stored, typed)]
        if typed is not None:
            return [Candidate(None, typed, None, [])]
        # DFT finds the potential's geometries strained, which cancels only with its clean slab's.
        uses_own_slab = bool(self.paired) and self.surface.has_own_geometries
        method = None if uses_own_slab else self.options.energy_method
        found = [
            Candidate(each, each.energy_ev, each, references.clean_slab_flags(each, self.surface))
            for each in references.clean_slabs(self.surface, self.store, method)
            if uses_own_slab or not self.paired or self.paired.admits(each)
        ]
        if uses_own_slab:
            return self._with_paired_energies(
                _or_lacking(found, f"is not relaxed; {action('add_compute')}")
            )
        if found:
            return found
        points = list(self.store.find(SinglePointDocument, formula=self.surface.formula))
        why = self._near_miss(points) or self._other_slab(points)
        remedy = f"run {action('single_point')} on the relaxed slab"
        if self.surface.is_from_a_potential and not self.paired:
            remedy = action("add_compute")
        given = setting("energy", {str(clean): "EV"})
        raise SettingsError(f"no energy{why}; {remedy}, or give {given}")

    def _other_slab(self, points: list[SinglePointDocument]) -> str:
        """Say why a stored slab with these atoms is not this one."""
        for each in points:
            if self.surface.slab and not self.surface.conflict(each):
                slab, own = references.slab_of(each, self.surface), self.surface.slab
                why = slab.difference(own) or f"it has {slab.describe()}, not {own.describe()}"
                return f" ({each.short_id} is another slab: {why})"
        return ""

    def _how_to_mend(self, species: Species, best: Candidate) -> str:
        """Give the remedy for a species whose ``best`` result is flagged."""
        refused = best.refused_flags(self.options.allow)
        if Flag.LEFT_SITE in refused:
            shift = getattr(best.document, "adsorbate_shift_a", None)
            moved = "it moved" if shift is None else f"it moved {shift:.1f} Å"
            return f"{moved}, so leave out the label, or start one that stays"
        if Flag.RECONSTRUCTED in refused:
            return "fix more of the slab, or start every state from the reconstructed one"
        if Flag.DESORBED in refused and species.joins:
            return (
                f"write what leaves the surface as a gas, or search again with {action('refine')}"
            )
        if best.document and not best.document.method.is_dft and can_come_to_rest(refused):
            later = self.store.find(Document, labels={CONTINUES: best.document.short_id})
            tried = best.document if CONTINUES in best.document.labels else next(later, None)
            if tried:
                return f"optimising it again did not mend it; see {action('show', tried.short_id)}"
            slab = self.clean_slab or self.surface.slab
            is_known = slab is None or slab.fixed is not None
            if not (self.paired or "id" in dict(species.selectors)):
                compute = action("add_compute") if is_known else action("add_compute_with_slab")
                return f"{compute} to bring it to rest"
        return f"see {action('show', best.id[:ID_LENGTH])} and recalculate it"

    def _how_to_get_adsorbate(self, species: Species) -> str:
        if only := self.kinds.how_to_define(species.site):
            return only
        if self.kinds.is_lattice_atom(species):
            atom = f"vibrate that atom of the clean slab, with {setting('adsorbate', 'INDEX')}"
            return (
                f"{action('add_compute')}, or {atom}" if self.surface.is_from_a_potential else atom
            )
        if species.site == LATTICE:
            return f"calculate it with the slab that has the vacancy as {setting('slab', 'FILE')}"
        if lower_end(species, self.surface.searches):
            return f"{action('add_compute')}, which starts from the minimum beside a saddle"
        if self.surface.is_from_a_potential:
            own = action("vib", "FILE", relax=True, potential=self.surface.method.name)
            return f"run {own}, or let {action('study')} find it"
        return f"run {action('dft', 'FILE')} or {action('import')}"

    def _how_to_get_saddle(self) -> str:
        if self.surface.is_from_a_potential:
            own = action("refine", "FILE", potential=self.surface.method.name)
            return f"run {own}, or let {action('study')} find it"
        return f"run {action('dft', 'FILE', transition_state=True)} or {action('import')}"

    def _how_to_get_gas(self, gas: Species) -> str:
        if self.options.gas_method:
            remedy = f"{action('add_compute')}, or run {action('dft')}"
            return f"no result from {self.options.gas_method}; {remedy}"
        formula = formula_named(gas.name)
        if self._on_adsorption_scale and formula in adsorption_scale.REFERENCE_GASES:
            return (
                "its energy is this model's zero, but its Hessian must come from a method that "
                f"describes molecules; name one with {setting('gas_method')}"
            )
        method = references.gas_task(self.surface) or self.surface.method.name
        for each in self.store.find(formula=formula, kind=Kind.GAS, method=method):
            if each.source == f"{gas.name}(g)" and each.species != gas.name:
                return (
                    f"it became {each.species} as it relaxed ({each.short_id}), so this method "
                    "cannot describe it; choose another potential"
                )
        task = self.surface.method.task
        if task == "oc20" and not self.surface.method.training:
            return (
                f"this model cannot describe free molecules; {action('add_compute')} for their "
                "Hessians from another task, or use DFT's with "
                f"{setting('gas_method', 'vasp:RPBE')}"
            )
        if task in SURFACE_TASKS:
            remedy = (
                f"give each {setting('energy')} on the model's scale and a "
                f"{setting('gas_method')} for the Hessians"
            )
            if task in TRAINED_ON:
                remedy = f"use DFT's with {setting('gas_method', TRAINED_ON[task][0])}, or {remedy}"
            return f"this model cannot describe free molecules; {remedy}"
        why = self._near_miss(results_for(gas, self.store), for_gas=True)
        if self.surface.is_from_a_potential:
            return f"no result{why}; {action('add_compute')}"
        return f"no result{why}; run {action('dft', 'FILE')}"

    def _on_this_scale(
        self, gas: Species, documents: list[VibrationDocument]
    ) -> list[VibrationDocument]:
        """Keep the results of a gas whose energies mix with the surface's."""
        task, why = self.surface.method.task, self._near_miss(documents, for_gas=True)
        if task in TRAINED_ON:
            functional, cutoff = TRAINED_ON[task]
            why = f", which was trained on {functional} with ENCUT = {cutoff} and plain POTCARs"
        # The model's own result on a molecule is no total energy, and no adsorption energy either.
        return _or_lacking(
            [
                each
                for each in documents
                if (task != ADSORPTION and not self.surface.conflict(each, for_gas=True))
                or is_training_level(each.method, task)
            ],
            f"energies from {documents[0].method.name} are not on the scale of "
            f"{self.surface.method.name}{why}; give yours with "
            f"{setting('energy', {gas.name: 'EV'})}",
        )

    def _near_miss(self, documents: Iterable[Document], for_gas: bool = False) -> str:
        """Say why a result that seems to be from this method does not count."""
        for each in documents:
            is_alike = suits_a_gas(each.method, self.surface.method.name)
            if is_alike and (why := self.surface.conflict(each, for_gas)):
                return f" ({each.short_id} does not mix with the adsorbates: {why})"
        return ""


def _with_own_energies(candidates: list[Candidate]) -> list[Candidate]:
    found = [each for each in candidates if each.document and each.document.energy_ev is not None]
    remedy = f"name one with {setting('energy_method')}"
    return _or_lacking(found, f"was imported without an energy; {remedy}")


def _or_lacking(found: list, problem: str) -> list:
    """Return what was ``found``, or refuse with the ``problem`` if that is nothing."""
    if not found:
        raise SettingsError(problem)
    return found


def _described(species: Species, steps: list[Step]) -> str:
    if species.phase is Phase.TRANSITION_STATE:
        return str(next(step for step in steps if step.transition_state == species))
    if species.phase is Phase.SITE and species != SITE:
        return "the slab with a vacancy" if species.site == LATTICE else f"the slab of {species}"
    return "the clean slab" if species == SITE else str(species)
