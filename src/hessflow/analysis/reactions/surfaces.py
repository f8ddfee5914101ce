"""Find the results for each species, sort them by slab and method, and choose the surfaces."""

import itertools
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from hessflow.analysis.reactions.energy_scales import difference, scale_of, set_up_of
from hessflow.analysis.reactions.options import ReactionOptions
from hessflow.analysis.reactions.sites import SiteKinds, fills_a_vacancy, has_vacancy, is_on_site
from hessflow.analysis.slabs import bare_slab, optimisation_of, slab_given, slab_under
from hessflow.errors import SettingsError, action, setting
from hessflow.physics.isotopes import is_isotope
from hessflow.readers.method_names import method_named
from hessflow.readers.reactions import Phase, Species, Step
from hessflow.readers.reactions.steps import LATTICE, SITE, free_site, species_in
from hessflow.schemas.confirmation import confirms_another
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.document import Document, values_by_name
from hessflow.schemas.flags import Flag
from hessflow.schemas.method import Method
from hessflow.schemas.saddle import SaddleDocument
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.store import ResultStore
from hessflow.structures.bonds import parse_elements
from hessflow.structures.slab import DIMPLE, NEXT_SITE, SAME_PLACE, Slab
from hessflow.structures.species import formula_named

MOST_LISTED = 12


def results_for(
    species: Species, store: ResultStore, method: str | None = None
) -> list[VibrationDocument]:
    """Return the stored results of a species, on any surface.

    A species that is named by an id gets that result whatever its bonds, but not whatever its
    formula.
    """
    labels, kind = dict(species.selectors), Kind(species.phase.value)
    id, site = labels.pop("id", None), labels.pop("site", None)
    if id is None:
        found = store.find(adsorbate=species.name, kind=kind, labels=labels, method=method)
        found = (each for each in found if site is None or is_on_site(each, site))
        return sorted(filter(is_ordinary, found), key=lambda document: document.id)
    document, formula = store.get(id), formula_named(species.name)
    if isinstance(document, VibrationDocument) and (
        (document.kind, document.adsorbate_formula) == (kind, formula)
    ):
        return [document]
    name = "gas" if species.phase is Phase.GAS else kind.replace("_", " ")
    raise SettingsError(f"{species} is no {name} of {formula}; see {action('show', id)}")


def is_ordinary(document: Document) -> bool:
    """Whether it has no heavy isotope or charge, by which it would win on free energy."""
    geometry = document.geometry
    masses = geometry.arrays.get("masses")
    has_isotope = masses is not None and is_isotope(geometry.numbers, masses).any()
    return not (geometry.info.get("charge") or has_isotope)


@dataclass
class Surface:
    """One slab with one method, and the results on it.

    Attributes
    ----------
    first
        The result that defines the surface.
    slab
        None for a reaction among gases alone.
    results
        By species. A transition state is found under its ``query``, which is its formula.
    methods
        The set-ups of these results, by `scale_of`. Their energies are on one scale.
    hosts
        The surfaces of those kinds of site that are on another slab, as a vacancy is.
    clean
        The free site that stands for this slab with nothing on it.
    """

    first: VibrationDocument
    slab: Slab | None
    results: dict[Species, list[VibrationDocument]] = field(default_factory=dict)
    methods: dict[Hashable, Method] = field(default_factory=dict)
    hosts: dict[str, "Surface"] = field(default_factory=dict)
    clean: Species = SITE
    _unmoved_slabs: dict[str, Slab] = field(default_factory=dict)  # by id; slow to work out

    @property
    def method(self) -> Method:
        return self.first.method

    @property
    def is_from_a_potential(self) -> bool:
        return not self.method.is_dft

    @property
    def documents(self) -> list[VibrationDocument]:
        return list(itertools.chain(*self.results.values()))

    @cached_property
    def searches(self) -> list[SaddleDocument]:
        """Those of the results that are saddle searches."""
        return [each for each in self.documents if isinstance(each, SaddleDocument)]

    @property
    def has_own_geometries(self) -> bool:
        """Whether this method relaxed some result, as opposed to only taking Hessians."""
        return any(map(optimisation_of, self.documents))

    @property
    def formula(self) -> str:
        """The Hill formula of the clean slab."""
        return bare_slab(self.first).get_chemical_formula()

    @property
    def name(self) -> str:
        """The commonest ``surface`` label of the results, or else the slab's formula."""
        named = (values_by_name(each.label_pairs).get("surface") for each in self.documents)
        labels = Counter(values[-1] for values in named if values)
        return next((name for name, _ in labels.most_common() if name), self.formula or "gas")

    def host_of(self, species: Species) -> "Surface":
        """Return the surface on whose slab a species stands; for a gas, this one."""
        return self.hosts.get(species.site, self) if species.phase is not Phase.GAS else self

    def add(self, species: Species, document: VibrationDocument, given: Slab | None) -> None:
        """Add a result of a species, with the slab that it was ``given``."""
        self.results.setdefault(species, []).append(document)
        method = set_up_of(document)
        self.methods.setdefault(scale_of(method), method)
        if given and not document.relaxation:
            self._unmoved_slabs[document.id] = given

    def slab_under(self, document: VibrationDocument) -> Slab:
        """Return a result's slab as it is where the energy was taken."""
        return self._unmoved_slabs.get(document.id) or slab_under(document)

    def is_rigid_beside(self, clean: Slab | None) -> bool:
        """Whether the slab is the same in every state, so that any strain in it cancels."""
        for slab in filter(None, (self.slab, clean)):
            if slab.fixed is not None:
                return slab.is_rigid
        return self._slabs_coincide

    @cached_property
    def _slabs_coincide(self) -> bool:
        first = self.slab_under(self.first)
        return all(first.matches(self.slab_under(each), SAME_PLACE) for each in self.documents)

    def lacks(self, species: list[Species]) -> list[str]:
        """Name those of the ``species`` that have no result here."""
        return [str(each) for each in species if each.query not in self.results]

    def conflict(self, document: Document, for_gas: bool = False) -> str | None:
        """Say why a result's energy does not mix with this surface's; None if it does."""
        method = set_up_of(document)
        found = (difference(method, each, for_gas) for each in self.methods.values())
        return next(filter(None, found), None)

    def is_called(self, text: str) -> bool:
        """Whether the user's ``text`` means it: a label, a formula, elements or a result's id."""
        pair = surface_label(text)
        if any(pair in each.label_pairs for each in self.documents):
            return True
        with suppress(SettingsError):
            if any(map(str.isdigit, text)):
                return formula_named(text) == self.formula
            return set(parse_elements(text)) == set(self.first.surface_elements)
        return len(text) >= 4 and any(each.id.startswith(text.lower()) for each in self.documents)


def surface_label(text: str) -> str:
    """Return the ``name=value`` that the user's name of a surface would be, as a label."""
    return "=".join(map(str.strip, text.split("=", 1))) if "=" in text else f"surface={text}"


def find_surfaces(steps: list[Step], store: ResultStore, options: ReactionOptions) -> list[Surface]:
    """Return one surface for each surface and method that the options name.

    Raises
    ------
    SettingsError
        If there are no results, or several surfaces fit equally well.
    """
    species, kinds = species_in(steps), SiteKinds(steps, options.site)
    wanted = [each for each in species if each.has_slab] or species
    chosen: list[Surface] = []
    for method in options.method or [None]:
        # The transition states of one formula are searched for together.
        queries = dict.fromkeys(each.query for each in wanted)
        found = {q: kinds.on_its_site(q, results_for(q, store, method)) for q in queries}
        surfaces = grouped_by_surface([(q, each) for q in queries for each in found[q]])
        if method:  # an id finds its result whatever the method
            surfaces = [each for each in surfaces if each.method.name == method_named(method)]
        rivals = _main_surfaces(surfaces, wanted, kinds)
        if not rivals:
            raise _no_results(store, wanted, method, kinds)
        for name in options.surface or [None]:
            surface = _chosen_surface(rivals, name, _needed_on_it(rivals, wanted, kinds))
            if all(surface is not each for each in chosen):
                _add_hosts(surface, surfaces, wanted, kinds)
                chosen.append(surface)
    return chosen


def _main_surfaces(
    surfaces: list[Surface], wanted: list[Species], kinds: SiteKinds
) -> list[Surface]:
    """Return those that have results on the main kind of site, and are no other's vacancy."""
    if kinds.main == LATTICE:
        surfaces = _with_lattice_atom(surfaces, None, wanted, kinds)
        return [replace(each, clean=free_site(LATTICE)) for each in surfaces]
    found = [each for each in surfaces if any(s.site == kinds.main for s in each.results)]
    if LATTICE in kinds.others:
        found = [each for each in found if not any(_is_vacancy(each, o, kinds) for o in found)]
    return found


def _needed_on_it(rivals: list[Surface], wanted: list[Species], kinds: SiteKinds) -> list[Species]:
    """Return the species by which to choose a surface: of all kinds, if one slab has them all."""
    above = [each for each in wanted if each.site != LATTICE or kinds.main == LATTICE]
    if any(not each.lacks(above) for each in rivals):
        return above
    return [each for each in wanted if each.site == kinds.main]


def _add_hosts(
    surface: Surface, surfaces: list[Surface], wanted: list[Species], kinds: SiteKinds
) -> None:
    """Find the slab of each kind of site that is not on the surface's own."""
    for kind in kinds.others:
        own = [each for each in wanted if each.site == kind]
        if kind == LATTICE:
            surface.results = {s: found for s, found in surface.results.items() if s.site != kind}
            fitting = [each for each in surfaces if _is_vacancy(each, surface, kinds)]
            fitting = _with_lattice_atom(fitting, surface.slab, wanted, kinds)
        elif any(each in surface.results for each in own if not each.joins):
            continue
        else:  # such as a step beside a terrace, whose slab has other k-points
            fitting = [
                each
                for each in surfaces
                if set(each.first.surface_elements) == set(surface.first.surface_elements)
                and not surface.conflict(each.first, for_gas=True)
            ]
        if fitting := [each for each in fitting if any(s in each.results for s in own)]:
            remedy = f"choose the sites {kind} with {setting('site', {kind: 'LABEL'})}:"
            host = _chosen_surface(fitting, None, own, remedy)
            surface.hosts[kind] = replace(host, clean=free_site(kind), hosts={})


def _is_vacancy(surface: Surface, perfect: Surface, kinds: SiteKinds) -> bool:
    assert surface.slab is not None
    assert perfect.slab is not None
    is_one_less = has_vacancy(surface.slab, perfect.slab, kinds.vacant_element())
    return is_one_less and not perfect.conflict(surface.first)


def _with_lattice_atom(
    surfaces: list[Surface], perfect: Slab | None, wanted: list[Species], kinds: SiteKinds
) -> list[Surface]:
    """Keep the surfaces on which O_lat is a lattice atom, and only those of its results."""
    for atom in filter(kinds.is_lattice_atom, wanted):
        kept = []
        for surface in surfaces:
            assert surface.slab is not None
            results = surface.results.get(atom, [])
            if results := [
                each for each in results if fills_a_vacancy(each, surface.slab, perfect)
            ]:
                kept.append(replace(surface, results=surface.results | {atom: results}))
        surfaces = kept
    return surfaces


def _no_results(
    store: ResultStore, wanted: list[Species], method: str | None, kinds: SiteKinds
) -> SettingsError:
    wanted = [each for each in wanted if each.site == kinds.main] or wanted
    lacking = ", ".join(map(str, wanted[:MOST_LISTED]))
    if method:
        lacking += f" from {method}"
    relax = action("vib", "FILE...", relax=True, potential="POTENTIAL")
    remedy = f"add them with {relax} or {action('import')}"
    if not any(each.has_slab for each in wanted):
        remedy += f", or name a potential with {setting('method')} and {action('add_compute')}"
    elif kinds.main == LATTICE:
        remedy += (
            f", or name a potential with {setting('method')} and {action('add_compute_with_slab')}"
        )
    else:
        remedy += f", or let {action('study')} find them from their names"
    if only := kinds.how_to_define(kinds.main):
        remedy += f"; {only}"
    return SettingsError(f"{store.name} has no result for {lacking}; {remedy}")


def grouped_by_surface(found: list[tuple[Species, VibrationDocument]]) -> list[Surface]:
    """Sort results, each with its species, by their slab and the scale of their energies."""
    placed = [(*pair, slab_given(pair[1]) if pair[0].has_slab else None) for pair in found]
    # Results that tell how their slab relaxed define the surfaces; the rest join the first fit.
    placed.sort(key=lambda each: _precedence(*each[1:]))
    by_composition: dict[tuple[int, ...], list[Surface]] = {}
    for species, document, slab in placed:
        composition = tuple(sorted(slab.numbers.tolist())) if slab else ()
        surfaces = by_composition.setdefault(composition, [])
        dimple = NEXT_SITE if _left_its_slab(document) else DIMPLE
        fitting = (
            each
            for each in surfaces
            if not each.conflict(document, for_gas=slab is None)
            and (slab is None or (each.slab and slab.matches(each.slab, dimple)))
        )
        surface = next(fitting, None)
        if surface is None:
            surface = Surface(document, slab)
            surfaces.append(surface)
        surface.add(species, document, slab)
    return list(itertools.chain(*by_composition.values()))


def _left_its_slab(document: VibrationDocument) -> bool:
    """A search that reconstructed its slab keeps no copy of the one that it was given."""
    return Flag.RECONSTRUCTED in document.flags and not document.relaxation


def _precedence(document: VibrationDocument, slab: Slab | None) -> tuple[bool, int]:
    """Sort first the results that say most about their slab."""
    looseness = 2 if slab is None or slab.fixed is None else int(not slab.is_rigid)
    return isinstance(document, CPESDocument) or _left_its_slab(document), looseness


def _chosen_surface(
    surfaces: list[Surface], name: str | None, wanted: list[Species], remedy: str = ""
) -> Surface:
    """Return the surface of that ``name``; among several, the only one with every species."""
    named = [each for each in surfaces if name is None or each.is_called(name)]
    complete = [each for each in named if not each.lacks(wanted)]
    # A map's rigid slab is a surface of its own, but no rival to the relaxed one.
    plain = [each for each in complete or named if not isinstance(each.first, CPESDocument)]
    # Nor is DFT's confirmation a rival to the study that it confirms, unless it is asked for.
    fitting = [each for each in plain if not all(map(confirms_another, each.documents))]
    fitting = fitting or plain or complete or named
    if len(fitting) == 1:
        return fitting[0]
    problem = f"no surface is called {name!r}"
    if named:
        problem = "the results are on several surfaces or from several methods, which never mix"
    listed = (fitting or surfaces)[:MOST_LISTED]
    lines = [_listing_line(each, listed[:number], wanted) for number, each in enumerate(listed)]
    remedy = remedy or f"choose with {setting('method')} or {setting('surface')}:"
    raise SettingsError("\n  ".join([f"{problem}; {remedy}", *lines]))


def _listing_line(surface: Surface, above: list[Surface], wanted: list[Species]) -> str:
    """Describe a surface, with what sets it apart from a look-alike listed ``above`` it."""
    facts = [surface.name, surface.method.name]
    if surface.slab:
        facts.append(surface.slab.describe())
    for other in reversed(above):
        if surface.method.name != other.method.name:
            continue
        methods = difference(set_up_of(surface.first), set_up_of(other.first))
        slabs = surface.slab.difference(other.slab) if surface.slab and other.slab else None
        if apart := [each for each in (methods, slabs) if each]:
            facts.append(f"unlike {other.first.short_id}, {' and '.join(apart)}")
            break
    if lacking := surface.lacks(wanted):
        facts.append(f"lacks {', '.join(lacking[:MOST_LISTED])}")
    return f"{setting('surface', surface.first.short_id)}  {'; '.join(facts)}"
