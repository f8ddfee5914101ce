"""The results of a study: on each surface, all the steps that its stored results allow."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from pandas import DataFrame, concat

from hessflow.analysis.reactions.candidates import Candidate
from hessflow.analysis.reactions.energies import SurfaceEnergies
from hessflow.analysis.reactions.options import ReactionOptions
from hessflow.analysis.reactions.resolver import Resolver
from hessflow.analysis.reactions.results import ReactionEnergies, reaction_energies
from hessflow.analysis.reactions.sites import SiteKinds
from hessflow.analysis.reactions.surfaces import find_surfaces, results_for
from hessflow.analysis.slabs import slab_given
from hessflow.errors import SettingsError
from hessflow.readers.reactions import Mechanism, Phase, Species, Step
from hessflow.readers.reactions.settings import PER_SITE, PER_SPECIES, keys_by_species
from hessflow.readers.reactions.steps import kinds_of_site, species_in, written_in
from hessflow.schemas.single_point import SinglePointDocument
from hessflow.store import ResultStore
from hessflow.structures.indices import is_fixed
from hessflow.structures.slab import Slab

if TYPE_CHECKING:
    from hessflow.analysis.kinetics.results import ReactionKinetics


class Problem(NamedTuple):
    """Why a step, given by its name and as an equation, has no rate on a surface."""

    surface: str
    step: str
    reaction: str
    error: str

    def __str__(self) -> str:
        return f"on {self.surface}, step {self.step}, {self.reaction}: {self.error}"


@dataclass
class StudiedSurface:
    """One slab of a study, by the user's ``name`` for it.

    Attributes
    ----------
    is_frozen
        Whether it is held rigid under the adsorbates.
    clean
        Its relaxed clean slab, once that is stored.
    failures
        Why the calculation of a species gave nothing. The free site stands for the clean slab.
    doubts
        What the user should know about a species that has a result all the same.
    """

    name: str
    is_frozen: bool = False
    clean: SinglePointDocument | None = None
    failures: dict[Species, str] = field(default_factory=dict)
    doubts: dict[Species, str] = field(default_factory=dict)

    @property
    def slab(self) -> Slab | None:
        """Its clean slab, to compare with others; None until that is stored."""
        if self.clean is None:
            return None
        atoms = self.clean.geometry.to_atoms()
        return Slab.of(atoms, is_fixed(atoms) | self.is_frozen)

    def result_on_it(
        self, steps: list[Step], store: ResultStore, options: ReactionOptions
    ) -> str | None:
        """Return the id of an adsorbate on this slab, by which ``surface`` can name it exactly."""
        if self.clean is None or (slab := self.slab) is None:
            return None
        kinds, method = SiteKinds(steps, options.site), self.clean.method
        for species in species_in(steps):
            if species.phase is Phase.ADSORBED and species.site == kinds.main:
                for each in kinds.on_its_site(species, results_for(species, store, method.name)):
                    own = slab_given(each)
                    is_alike = each.method.model == method.model and own.is_rigid == slab.is_rigid
                    if is_alike and slab.matches(own):
                        return each.id
        return None


@dataclass
class Study:
    """What a study found.

    Attributes
    ----------
    energies
        One `ReactionEnergies` for all surfaces that have every step, then one for each of the
        others. There, a step whose saddle is lacking has no rate, and one that lacks more is left
        out.
    problems
        Each ``surface``, ``step`` and ``reaction`` that lacks something, and the ``error``.
    complete
        The first of ``energies``, or None if no surface has every step.
    by_surface
        The energies behind the tables, by the name of each slab that has any.
    """

    energies: list[ReactionEnergies]
    problems: list[Problem]
    complete: ReactionEnergies | None = field(repr=False)
    by_surface: dict[str, SurfaceEnergies] = field(default_factory=dict, repr=False)

    @property
    def steps(self) -> DataFrame:
        """The table of `ReactionEnergies.steps`, for all surfaces."""
        return _stacked(each.steps for each in self.energies)

    @property
    def states(self) -> DataFrame:
        """Each species' site, formation energy, G and frequencies, on all surfaces."""
        return _stacked(each.states for each in self.energies)

    @property
    def overall(self) -> DataFrame:
        """Each surface's overall reactions, limiting potential, limiting step and overpotential."""
        return _stacked(each.overall for each in self.energies)

    @property
    def notes(self) -> list[str]:
        """The standard states and settings, and what to know about the numbers."""
        return list(dict.fromkeys(note for each in self.energies for note in each.notes))

    def found(self) -> list[ReactionEnergies]:
        """Return ``energies``, or raise a `SettingsError` with the ``problems`` if it is empty."""
        if not self.energies:
            lines = ["no step has all its results:", *map(str, self.problems)]
            raise SettingsError("\n  ".join(lines))
        return self.energies

    @cached_property
    def kinetics(self) -> "ReactionKinetics":
        """The steady state on the surfaces that have every step.

        Raises
        ------
        SettingsError
            If there is none, no cycle closes, or a step has no rate constant.
        """
        from hessflow.analysis.kinetics.model import KineticModel
        from hessflow.analysis.kinetics.results import ReactionKinetics

        if (energies := self.complete) is None:
            raise SettingsError("no surface has all the steps")
        abundance = energies.surfaces[0].options.abundance
        return ReactionKinetics(KineticModel(energies.distinct_steps, abundance), energies)

    def kinetics_at(self, **conditions: Any) -> "ReactionKinetics":
        """Return `kinetics` with other fields of `ReactionOptions`, such as ``temperature``.

        The store is not searched again, and the product stays the same.
        """
        from hessflow.analysis.kinetics.results import ReactionKinetics

        usual, surfaces = self.kinetics, []
        for each in usual.energies.surfaces:
            resolver = copy(each.resolver)
            resolver.options = each.options.model_copy(update=conditions)
            grid = resolver.options.grid(Mechanism(resolver.steps, {}))
            surfaces.append(SurfaceEnergies(resolver, grid, each.calibration))
        energies = ReactionEnergies(resolver.steps, surfaces)
        return ReactionKinetics(usual.model, energies, usual.product)


def _stacked(tables: Iterable[DataFrame]) -> DataFrame:
    return concat([each for each in tables if not each.empty] or [DataFrame()], ignore_index=True)


def evaluate_study(
    steps: list[Step], surfaces: list[StudiedSurface], store: ResultStore, options: ReactionOptions
) -> Study:
    """Evaluate the steps on these surfaces, and set aside those that lack a usable result."""
    ids = [each.result_on_it(steps, store, options) for each in surfaces]
    if all(ids):
        with suppress(SettingsError):  # which the look at each surface explains, or raises again
            energies = _evaluated(steps, ids, store, options)
            return Study([energies], [], energies, _by_surface([energies], surfaces, ids))
    whole, partial, problems = [], [], list[Problem]()
    evaluated: list[str | None] = []
    for surface, id in zip(surfaces, ids, strict=True):
        lacking = resolve_on(surface, steps, store, options)[1]
        if id is None:
            lacking |= surface.failures
        lacking = {each: surface.failures.get(each, why) for each, why in lacking.items()}
        if not lacking:
            whole.append(id)
            evaluated.append(id)
            continue
        problems += dict.fromkeys(_problems(steps, surface.name, lacking))
        kept = _allowed_by(steps, lacking)
        evaluated.append(id := surface.result_on_it(kept, store, options))
        if id:
            partial.append(_evaluated(kept, [id], store, options))
            partial[-1].lacks_steps = len(kept) < len(steps)
    complete = _evaluated(steps, whole, store, options) if whole else None
    found = [*filter(None, [complete]), *partial]
    return Study(found, problems, complete, _by_surface(found, surfaces, evaluated))


def _by_surface(
    found: list[ReactionEnergies], surfaces: list[StudiedSurface], ids: list[str | None]
) -> dict[str, SurfaceEnergies]:
    """Tell each slab's energies by the id of a result on it."""
    by_id = {d.id: own for each in found for own in each.surfaces for d in own.surface.documents}
    return {each.name: by_id[id] for each, id in zip(surfaces, ids, strict=True) if id in by_id}


def resolve_on(
    surface: StudiedSurface, steps: list[Step], store: ResultStore, options: ReactionOptions
) -> tuple[dict[Species, list[Candidate]], dict[Species, str]]:
    """Return the candidates for each species on a surface, and why others have no usable one."""
    if (id := surface.result_on_it(steps, store, options)) is None:
        return {}, {each: "no result on this slab" for each in species_in(steps) if each.has_slab}
    (found,) = find_surfaces(steps, store, options.model_copy(update={"surface": (id,)}))
    return Resolver(steps, found, store, options).resolved


def _causes(step: Step, lacking: Mapping[Species, str]) -> list[Species]:
    """Return what a step lacks, from the ground up: its slab, its molecules, its saddle."""
    slabs = [each for each in lacking if each.phase is Phase.SITE]
    return slabs + [each for each in species_in([step]) if each in lacking]


def _problems(steps: list[Step], surface: str, lacking: Mapping[Species, str]) -> list[Problem]:
    problems = []
    for step in {str(step): step for step in reversed(steps)}.values():
        for cause in _causes(step, lacking)[:1]:
            named = "" if cause.joins or cause.phase is Phase.SITE else f"{cause}: "
            problems.append(Problem(surface, step.name, str(step), named + lacking[cause]))
    return problems[::-1]


def _allowed_by(steps: list[Step], lacking: Mapping[Species, str]) -> list[Step]:
    """Return the steps that have all their molecules, each without a saddle that is lacking."""
    causes = [_causes(step, lacking) for step in steps]
    return [
        replace(step, transition_state=None) if own else step
        for step, own in zip(steps, causes, strict=True)
        if all(each.joins for each in own)
    ]


def _evaluated(
    steps: list[Step], ids: list[Any], store: ResultStore, options: ReactionOptions
) -> ReactionEnergies:
    settings = _bearing_on(steps, options) | {"surface": ids}
    return reaction_energies(Mechanism(steps, settings), store)


def _bearing_on(steps: list[Step], options: ReactionOptions) -> dict[str, Any]:
    """Return the options, without any for species that only the steps left out had."""

    def applies(name: str, key: str) -> bool:
        with suppress(SettingsError):
            return bool(keys_by_species(name, [key], steps))
        return False

    settings, written = dict(options), written_in(steps)
    for name in PER_SPECIES:
        settings[name] = {key: v for key, v in settings[name].items() if applies(name, key)}
    for name in PER_SITE:
        settings[name] = {k: v for k, v in settings[name].items() if k in kinds_of_site(written)}
    if all(each.phase is not Phase.ION for each in written):
        del settings["potential"], settings["ph"]
    return settings
