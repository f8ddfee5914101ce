"""Tell what a store lacks for a study: clean slabs, gases, and searches for sites and saddles."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ase.formula import Formula
from jobflow import Flow, Job

from hessflow.analysis.reactions.options import ReactionOptions
from hessflow.analysis.reactions.sites import ANY, SiteKinds
from hessflow.analysis.reactions.study import StudiedSurface
from hessflow.analysis.reactions.surfaces import results_for
from hessflow.engines.subjects import TASK
from hessflow.errors import SettingsError, action, setting
from hessflow.flows.missing import gases_without_results, missing_references
from hessflow.jobs.adsorb import AdsorptionMaker
from hessflow.jobs.inputs import slab_argument
from hessflow.jobs.saddle_search import sides_of
from hessflow.potentials.names import PotentialName, is_potential_name
from hessflow.readers.reactions import Mechanism, Phase, Reactions, Species, Step, read_reactions
from hessflow.readers.reactions.steps import LATTICE, free_site, species_in
from hessflow.readers.structures import read_slab
from hessflow.schemas.adsorption import AdsorptionSearch
from hessflow.schemas.document import Document, id_of, label_pairs
from hessflow.schemas.flags import Flag
from hessflow.schemas.geometry import as_atoms
from hessflow.schemas.saddle import SaddleDocument
from hessflow.schemas.saddle_search import SaddleSearch
from hessflow.schemas.single_point import SinglePointDocument
from hessflow.schemas.study import StudySlab
from hessflow.schemas.vibration import VibrationDocument
from hessflow.store import ResultStore
from hessflow.structures.facets import Facet
from hessflow.structures.placement import adsorbate_name
from hessflow.structures.species import formula_named

if TYPE_CHECKING:
    from hessflow.flows.study import StudyMaker

# A site that a step names need not be among the lowest, so its search keeps more.
KEEP_FOR_SITES, WINDOW_FOR_SITES = 12, 2.0
# A search's usual cost for each atom that moves, as a multiple of a clean slab's
SITES_COST, SADDLE_COST = 2.0, 5.0


class Task(NamedTuple):
    """One calculation for a ``species`` on some ``surfaces``, and its rough relative ``cost``.

    Its ``key`` is the same in every study that needs it.
    """

    key: str
    name: str
    build: Callable[[], Job | Flow]
    species: Species
    surfaces: list[StudiedSurface]
    cost: float

    def make(self) -> Job | Flow:
        """Return its jobs, marked so that a launchpad can tell how far the task is."""
        work = self.build()
        work.update_metadata({TASK: self.key})
        return work


@dataclass
class PlannedSlab(StudiedSurface):
    """A surface with its clean slab as it was ``given``, and the uuid of the ``job`` for that."""

    given: Any = None
    job: str = ""
    labels: dict[str, object] = field(default_factory=dict)


class Plan:
    """What a store lacks for a study. It is told without loading the potential.

    The parameters are as for `StudyMaker.make`.
    """

    def __init__(
        self,
        maker: "StudyMaker",
        reactions: Reactions,
        slabs: Any,
        store: ResultStore,
        labels: Mapping[str, object] | None,
        options: Mapping[str, Any],
    ) -> None:
        self.mechanism = read_reactions(reactions)
        self.maker, self.steps, self.store = maker, self.mechanism.steps, store
        self._species, self.labels = species_in(self.steps), dict(labels or {})
        if not any(each.has_slab for each in self._species):
            raise SettingsError("no step has an adsorbate; write one like CO(g) + * -> CO*")
        self.options = _options(maker, self.mechanism, options)
        self.gas_maker = replace(maker.gas_maker, gas_potential=self.options.gas_method)
        self._kinds = SiteKinds(self.steps, self.options.site)
        self.slabs = self._planned(slabs)
        self.surfaces: list[StudiedSurface] = list(self.slabs)
        self.find_clean_slabs()

    def _planned(self, slabs: Any) -> list[PlannedSlab]:
        planned = (
            PlannedSlab(
                name,
                self.maker.adsorption_maker.freeze_slab,
                given=slab,
                job=self._uuid(slab),
                labels={"surface": name} | self.labels,
            )
            for name, slab in _named(slabs).items()
        )
        return list({each.job: each for each in planned}.values())  # each once

    @property
    def species(self) -> list[Species]:
        """All that a surface needs. The free site stands for its clean slab."""
        return [self.clean, *self._species]

    def key_of(self, species: Species, slab: PlannedSlab) -> str:
        """Return the key of the task that gives a species on a slab."""
        if species.phase is Phase.GAS:
            return id_of([self.gas_maker.potential_of_gases, species.name])
        if species.phase is Phase.SITE:
            return slab.job
        sides = (
            sorted((each.name, each.site, each.selectors, str(count)) for each, count in side)
            for side in species.joins
        )
        return id_of([slab.job, slab.is_frozen, species.name, sorted(sides)])

    def task_keys(self) -> list[str]:
        """Return the keys of all the study's tasks, done or not."""
        return list({self.key_of(each, slab) for each in self.species for slab in self.slabs})

    def work(self) -> list[Job | Flow]:
        """Return what is lacking or, once nothing is, the jobs that may mend doubtful results."""
        first = [_ahead_in_the_queue(task.make()) for task in self.first_tasks()]
        if work := [*first, *(task.make() for task in self.searches())]:
            return work
        return [
            flow
            for each in self.to_mend()
            for flow in missing_references(each, self.store, method=self.maker.potential)
        ]

    def to_mend(self) -> Iterator[Mechanism]:
        """Yield the steps on each surface that has results, as `missing_references` takes them."""
        for each in self.surfaces:
            if id := each.result_on_it(self.steps, self.store, self.options):
                yield Mechanism(self.steps, dict(self.options) | {"surface": id})

    # Clean slabs and gases

    @property
    def clean(self) -> Species:
        """The free site that stands for the clean slab."""
        return free_site(self._kinds.main)

    def first_tasks(self, all_slabs: bool = False) -> list[Task]:
        """Return the clean slabs and the gases that are lacking; with ``all_slabs``, every slab."""
        slabs = (each for each in self.slabs if all_slabs or not self._has_labelled_slab(each))
        return [*map(self._slab_task, slabs), *self._gas_tasks()]

    def find_clean_slabs(self) -> None:
        """Give each surface its stored clean slab, unless the job for that has just failed."""
        for each in self.slabs:
            id = self.clean not in each.failures and self.store.result_id_of_job(each.job)
            each.clean = self.store.lookup(id, SinglePointDocument) if id else None

    def _has_labelled_slab(self, slab: PlannedSlab) -> bool:
        return bool(slab.clean and {*label_pairs(slab.labels)} <= {*slab.clean.label_pairs})

    def _slab_task(self, slab: PlannedSlab) -> Task:
        def make() -> Job:
            relaxation = self._relaxation(slab)
            relaxation.set_uuid(slab.job)
            return relaxation

        return Task(slab.job, f"the clean {slab.name}", make, self.clean, [slab], 1)

    def _relaxation(self, slab: PlannedSlab) -> Job:
        source = None if isinstance(slab.given, str) else slab.name
        return self.maker.slab_maker.make(slab.given, source=source, labels=slab.labels)

    def _uuid(self, slab: Any) -> str:
        """Name a clean slab's job by its input, so that its record leads to its result.

        The result's own id cannot be known without the potential, and its lattice constant.
        """
        files = [each.stat() for each in PotentialName.parse(self.maker.potential).files]
        given = str(Facet.parse(slab)) if isinstance(slab, str) else None
        settings = self.maker.slab_maker.settings().model_dump()
        work = [
            self.maker.potential,
            [(each.st_size, each.st_mtime_ns) for each in files],
            settings,
        ]
        return f"study-{id_of([given or slab_argument(slab), *work])}"

    def _gas_tasks(self) -> list[Task]:
        method = self.gas_maker.potential_of_gases
        if not is_potential_name(method.lower()):  # they are for DFT to calculate
            return []
        tasks = []
        for gas in gases_without_results(self._species, self.store, method):
            make = partial(self.gas_maker.make_for, [gas.name], None, labels=self.labels)
            make()  # a gas that cannot be built is refused before any work
            key = self.key_of(gas, self.slabs[0])
            tasks.append(Task(key, str(gas), make, gas, self.surfaces, 0))
        return tasks

    # Sites and saddles

    def searches(self) -> list[Task]:
        """Return the searches that are lacking, the longest first so that cores end together."""
        adsorbates, saddles = self._adsorbates(), self._saddles()
        records = defaultdict[str, list[Any]](list)
        stored: list[Any] = [*self.store.find(AdsorptionSearch), *self.store.find(SaddleSearch)]
        for record in stored:
            records[record.slab_id].append(record)
        tasks = []
        for slab in self.slabs:
            own = records[slab.clean.id] if slab.clean else []
            tasks += [self._site_search(slab, *each, own) for each in adsorbates.items()]
            tasks += [self._saddle_search(slab, *each, own) for each in saddles.items()]
        return sorted(filter(None, tasks), key=lambda task: -task.cost)

    def _is_ours(self, species: Species) -> bool:
        """Whether a search can give it. An id or another label names a result of the user's."""
        labels = {"=".join(each) for each in species.selectors if each[0] != "site"}
        return species.site != LATTICE and labels <= {*label_pairs(self.labels)}

    def _adsorbates(self) -> dict[Species, AdsorptionMaker]:
        """Return one species for each molecule on the surface, with the Maker of its search."""
        by_name = defaultdict[str, list[Species]](list)
        for each in filter(self._is_ours, self._species):
            if each.phase is Phase.ADSORBED:
                by_name[adsorbate_name(each.name)].append(each)
        usual = self.maker.adsorption_maker
        return {
            species[0]: _widened(usual) if any(map(self._names_a_site, species)) else usual
            for species in by_name.values()
        }

    def _names_a_site(self, species: Species) -> bool:
        return "site" in dict(species.selectors) or self._kinds.definitions[species.site] != ANY

    def _saddles(self) -> dict[Species, Step]:
        """Return each transition state with its step, and note those that cannot be built."""
        steps: dict[Species, Step] = {}
        for step in self.steps:
            if (top := step.transition_state) and self._is_ours(top):
                try:
                    sides_of(step, self._kinds.definitions)
                    steps.setdefault(top, step)
                except SettingsError as error:
                    for surface in self.surfaces:
                        surface.failures[top] = str(error)
        return steps

    def _site_search(
        self, slab: PlannedSlab, species: Species, maker: AdsorptionMaker, records: list[Any]
    ) -> Task | None:
        name = adsorbate_name(species.name)
        suffices = maker.settings(), _widened(maker).settings()
        for each in records:
            is_alike = isinstance(each, AdsorptionSearch) and each.species == name
            if is_alike and each.settings in suffices and self._has_all(each.minimum_ids, slab):
                if each.minimum_ids:
                    self._note_empty_sites(slab, each)
                else:
                    alike = (s for s in self._species if s.phase is Phase.ADSORBED)
                    for own in (s for s in alike if adsorbate_name(s.name) == name):
                        slab.failures[own] = each.why_empty
                return None
        search = partial(maker.make_on, name, labels=slab.labels)
        make, cost = partial(self._on_slab, slab, search), SITES_COST * _atoms_in(name)
        return Task(
            self.key_of(species, slab), f"{name}* on {slab.name}", make, species, [slab], cost
        )

    def _note_empty_sites(self, slab: PlannedSlab, search: AdsorptionSearch) -> None:
        """Explain each site that a step names, but on which the search found no minimum."""
        adsorbed = (each for each in self._species if each.phase is Phase.ADSORBED)
        for species in filter(self._names_a_site, filter(self._is_ours, adsorbed)):
            if adsorbate_name(species.name) != search.species:
                continue
            minima = self._stored(search.minimum_ids, VibrationDocument)
            named = results_for(species, self.store, minima[0].method.name)
            if all(e.id not in search.minimum_ids for e in self._kinds.on_its_site(species, named)):
                sites = ", ".join(dict.fromkeys(str(each.site) for each in minima))
                slab.failures[species] = f"the search found no minimum there, only on {sites}"

    def _saddle_search(
        self, slab: PlannedSlab, top: Species, step: Step, records: list[Any]
    ) -> Task | None:
        maker, sites = self.maker.saddle_maker, self._kinds.definitions
        sides = sides_of(step, sites)
        for each in (each for each in records if isinstance(each, SaddleSearch)):
            is_alike = (each.reactants, each.products) in (sides, sides[::-1])
            if (
                is_alike
                and each.settings == maker.settings()
                and self._has_all(each.saddle_ids, slab)
            ):
                if each.outcome == "not_found":
                    slab.failures[top] = each.explanation
                self._note_saddles_of_the_slab(slab, top, step, each)
                return None
        search = partial(maker.make_on, step, sites=sites, labels=slab.labels)
        make, cost = (
            partial(self._on_slab, slab, search),
            SADDLE_COST * _atoms_in(sides[0].molecules),
        )
        return Task(self.key_of(top, slab), f"{step} on {slab.name}", make, top, [slab], cost)

    def _note_saddles_of_the_slab(
        self, slab: PlannedSlab, top: Species, step: Step, search: SaddleSearch
    ) -> None:
        """Explain a saddle whose slab vibrates too, which no step would take for its own."""
        saddles = self._stored(search.saddle_ids, SaddleDocument)
        for each in (each for each in saddles if Flag.SLAB_VIBRATES in each.flags):
            why = (
                "the surface's own atoms carry its reaction mode, so its free energy is not "
                f"comparable; take a barrier of your own from {action('show', each.short_id)}, or "
                f"use {setting('freeze_slab', True)}"
            )
            slab.failures[top] = f"a saddle was found, but {why}"
            if (gap := saddles[0].energy_ev - each.energy_ev) > 0:
                slab.doubts[top] = f"{step} has a saddle that is {gap:.2f} eV lower, but {why}"

    def _stored(self, ids: list[str], kind: type[Document]) -> list[Any]:
        return [self.store.lookup(id, kind) for id in ids]

    def _has_all(self, ids: list[str], slab: PlannedSlab) -> bool:
        """Whether a search's results are still stored, and have this study's labels."""
        stored, wanted = self.store.labels(ids), {*label_pairs(slab.labels)}
        return all(wanted <= {*stored.get(id, ())} for id in ids)

    def _on_slab(self, slab: PlannedSlab, search: Callable[[Any], Job]) -> Flow:
        """Give a search its own job for the clean slab, which reuses a stored one.

        So each search is a small workflow, which a launchpad knows again when it is resubmitted.
        """
        clean = self._relaxation(slab)
        job = search(clean.output)
        job.append_name(f" on {slab.name}", dynamic=False)
        return Flow([clean, job], name=job.name)


def clean_slab_of(slab: StudySlab, method: str, store: ResultStore) -> SinglePointDocument | None:
    """Return a recorded surface's clean slab, if it is stored.

    Job records are not copied, so in another store the slab goes by its label.
    """
    if id := store.result_id_of_job(slab.job):
        return store.lookup(id, SinglePointDocument)
    if slab.store == store.recorded_identity():
        return None
    labelled = store.find(SinglePointDocument, labels={"surface": slab.name}, method=method)
    return max(labelled, key=lambda each: each.created_at, default=None)


def _options(
    maker: "StudyMaker", mechanism: Mechanism, given: Mapping[str, Any]
) -> ReactionOptions:
    """Return the options of the analysis. A file's method and surface give way to the study's."""
    if given.get("surface") or given.get("method"):
        both = f"{setting('surface')} and {setting('method')}"
        raise SettingsError(f"a study has its own slabs and potential; leave out {both}")
    gas_method = given.get("gas_method") or maker.gas_maker.gas_potential
    if gas_method and is_potential_name(gas_method.lower()):
        gas_method = str(PotentialName.parse(gas_method))
    if gas_method and not PotentialName.parse(maker.potential).knows_only_slabs:
        raise SettingsError(
            f"{maker.potential} describes molecules itself; leave out {setting('gas_method')}"
        )
    own = {"method": maker.potential, "surface": (), "gas_method": gas_method}
    return ReactionOptions.of(mechanism, {**given, **own})


def _named(slabs: Any) -> dict[str, Any]:
    """Return each clean slab, as a facet's name or as atoms, by the name that tables give it."""
    if isinstance(slabs, Mapping):
        pairs = list(slabs.items())
    else:
        pairs = [(None, each) for each in (slabs if isinstance(slabs, list | tuple) else [slabs])]
    named: dict[str, Any] = {}
    for name, given in pairs:
        if isinstance(given, str | Path):
            text = str(given).strip()
            named[name or text] = read_slab(text)
        else:
            atoms = as_atoms(given)
            if (name := name or atoms.get_chemical_formula()) in named:
                raise SettingsError(f"two slabs are {name}; give them in a dictionary, by name")
            named[name] = atoms
    if not named:
        raise SettingsError("there is no surface; name one, like Pt(111)")
    return named


def _ahead_in_the_queue(work: Job | Flow) -> Job | Flow:
    """A launchpad takes its newest job first, but no search counts as done without its slab."""
    for job in (each for each, _ in work.iterflow()) if isinstance(work, Flow) else [work]:
        job.config.manager_config = job.config.manager_config | {"_priority": 1}
    return work


def _widened(maker: AdsorptionMaker) -> AdsorptionMaker:
    keep, window = max(maker.keep, KEEP_FOR_SITES), max(maker.window, WINDOW_FOR_SITES)
    return replace(maker, keep=keep, window=window)


def _atoms_in(molecules: str) -> int:
    return len(Formula(formula_named(molecules)))
