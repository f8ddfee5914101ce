"""From the names of a step's molecules and a clean slab to the step's lowest verified saddle."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from ase import Atoms

from hessflow.methods.adsorption.screening import Screening
from hessflow.methods.saddle.attempts import Attempt
from hessflow.methods.saddle.calculation import SaddleCalculation, SearchResult
from hessflow.methods.saddle.entrance import Entrance
from hessflow.methods.saddle.from_gas import FromGas, Top
from hessflow.methods.saddle.guesses import Guess, hopping_guesses, reacting_guesses
from hessflow.methods.saddle.paths import Paths, enough_starts
from hessflow.methods.saddle.reaction import Reaction, moving_atoms
from hessflow.methods.saddle.space import SearchSpace
from hessflow.methods.saddle.verify import IntendedStep, verify
from hessflow.methods.system import System, provenance
from hessflow.methods.together import clock
from hessflow.potentials import Potential
from hessflow.schemas.document import id_of
from hessflow.schemas.flags import Flag
from hessflow.schemas.saddle import EndPoints, Frames, SaddleDocument
from hessflow.schemas.saddle_search import SaddleSearch, SaddleSearchSettings, StepSide
from hessflow.schemas.single_point import SinglePointDocument
from hessflow.schemas.vibration import Kind, RelaxSettings
from hessflow.structures.adsorbate import Adsorbate
from hessflow.structures.changes import has_left_site, has_reconstructed
from hessflow.structures.placement import bond_graph, molecules_named, placements
from hessflow.structures.rearrangement import rearrangements
from hessflow.structures.site_names import name_site, site_key, site_keys
from hessflow.structures.sites import Substrate
from hessflow.structures.species import species_of

MOST_REJECTED = 10  # saddles, before a search gives up
CLEARLY_LOWER = 0.1  # eV
MINIMA, MINIMA_WINDOW = 12, 2.0  # among which a hop's start is looked for, and their span in eV

REJECTIONS = {
    None: "had a second unstable mode, or none",
    EndPoints.SAME: "joined no two minima",
    EndPoints.OTHER: "joined other states",
    EndPoints.DESORBED: "ejected a fragment",
}


class Found(NamedTuple):
    """The record of a search, and its ``saddles``, lowest first."""

    search: SaddleSearch
    saddles: list[SaddleDocument]


def is_hop(reactants: StepSide, products: StepSide) -> bool:
    """Whether one molecule only changes its place."""
    return reactants.molecules == products.molecules and "+" not in reactants.molecules


class StepCalculation:
    """The search for one step's saddle. Its ``id`` is known before it runs.

    Parameters
    ----------
    reactants, products
        The step's two sides.
    slab
        The clean slab, relaxed by the same ``potential``.
    potential, settings
        What gives the forces, and what to try and keep.
    """

    def __init__(
        self,
        reactants: StepSide,
        products: StepSide,
        slab: SinglePointDocument,
        potential: Potential,
        settings: SaddleSearchSettings,
    ) -> None:
        self.sides, self.slab = (reactants, products), slab
        self.potential, self.settings = potential, settings
        work = [each.model_dump() for each in (*self.sides, settings)]
        self.id = id_of(
            [SaddleSearch.TYPE, slab.id, *work, potential.method.model, potential.tuned]
        )

    def run(self) -> Found:
        """Build guesses, follow the best to their saddles, and verify those from the lowest up."""
        started, (reactants, products) = clock(), self.sides
        self._substrate = Substrate(self.slab.geometry.to_atoms())
        saddle = self.settings.saddle
        relax = RelaxSettings(fmax=0.03, max_steps=saddle.max_steps, freeze_slab=saddle.freeze_slab)
        numbers = Atoms(bond_graph(reactants.molecules)[0]).numbers
        self._screening = Screening(self._substrate, numbers, self.potential, relax)
        self._home: str | None = None  # the site that a hop leaves
        self._rejected, self._known = Counter[str](), list[float]()
        self._starts, self._paths, self._doubtful = 0, list[Paths](), list[Attempt]()
        self._top = Top(None)
        found, free = self._search()
        saddles = [self._document(attempt) for attempt in found]
        calls = self._paths[0].space.force_calls if self._paths else 0
        calls += self._screening.force_calls
        cost = provenance(self.potential, calls, clock() - started, "rdkit")
        # Each saddle bears an equal part, so that the costs of all results add up.
        count = len(saddles) or 1
        part = {"force_calls": calls // count, "compute_seconds": cost.compute_seconds / count}
        shared = {"provenance": cost.model_copy(update=part)}
        saddles = [
            each.model_copy(update=shared | {"id": id_of([self.id, rank])})
            for rank, each in enumerate(saddles)
        ]
        search = SaddleSearch(
            id=self.id,
            reactants=reactants,
            products=products,
            slab_id=self.slab.id,
            settings=self.settings,
            outcome="found" if saddles else "not_found" if free is None else "barrierless",
            saddle_ids=[each.id for each in saddles],
            top_energy_ev=saddles[0].energy_ev if saddles else free,
            starts=self._starts,
            rejected=dict(self._rejected),
            provenance=cost,
        )
        return Found(search, saddles)

    def _search(self) -> tuple[list[Attempt], float | None]:
        """Return the saddles, or else the energy of a gas that meets no barrier."""
        if is_hop(*self.sides):
            return self._with_doubtful(self._follow(self._hopping())), None
        found = self._follow(self._reacting(0))
        if entrance := self._entrance():
            return self._from_the_gas(found, entrance)
        return self._with_doubtful(found or self._follow(self._reacting(1))), None

    def _with_doubtful(self, found: list[Attempt]) -> list[Attempt]:
        """Add the lowest saddle that will be flagged, unless a sound one is nearly as low."""
        ceiling = found[0].energy - CLEARLY_LOWER if found else np.inf
        lower = [attempt for attempt in self._doubtful if attempt.energy < ceiling]
        return found + sorted(lower, key=lambda attempt: attempt.energy)[:1]

    def _reacting(self, retry: int) -> list[Guess]:
        """Guess for each way in which the bonds may change; on a ``retry``, twice as often."""
        if retry and self.settings.starts:
            return []
        ways = rearrangements(*(side.molecules for side in self.sides))
        sites = self._substrate.distinct_sites
        starts = self.settings.starts or enough_starts(ways[0], len(sites)) * (1 + retry)
        count = max(starts // len(ways), 1)
        guesses = (reacting_guesses(self._substrate, way, sites, count, seed=retry) for way in ways)
        return list(chain.from_iterable(guesses))

    def _hopping(self) -> list[Guess]:
        """Find the lowest minimum on the site that the step names, and the ways out of it."""
        side = self.sides[0] if self.sides[0].site else self.sides[1]
        count = len(self._substrate.distinct_sites) * min(len(self._screening.numbers), 4)
        starts = placements(self._substrate, molecules_named(side.molecules), count)
        wanted = (MINIMA, MINIMA_WINDOW) if side.site else (1, 0)
        for each in self._screening.minima(starts, *wanted) if len(starts) else ():
            if self._is(side, each.atoms):
                self._home = name_site(each.atoms, self._screening.indices)
                guesses = hopping_guesses(self._substrate, each.atoms, self._screening.indices)
                return guesses[: self.settings.starts]
        return []

    def _follow(self, guesses: list[Guess]) -> list[Attempt]:
        """Return the lowest sound saddles that these guesses lead to."""
        if not guesses or self._rejected.total() >= MOST_REJECTED:
            return []
        self._starts += len(guesses)
        space = self._paths[0].space if self._paths else self._space_for(guesses[0])
        self._paths.append(Paths(space, space.positions, self._substrate, guesses))
        paths, fmax = self._paths[-1], self.settings.saddle.fmax
        for search in paths.saddles, paths.saddles_that_were_passed:
            saddles = self._verified(paths, search(fmax, self._known))
            if found := list(islice(saddles, self.settings.keep)):
                break
        return sorted(found, key=lambda attempt: attempt.energy)

    def _space_for(self, guess: Guess) -> SearchSpace:
        atoms, indices = self._screening.structure(guess.positions), self._screening.indices
        adsorbate = Adsorbate(indices, "slab", False)
        self._system = System(atoms, adsorbate, Kind.TRANSITION_STATE, self.slab.geometry)
        moving = moving_atoms(self._system, self.settings.saddle.freeze_slab)
        return SearchSpace(self.potential, atoms, moving, indices)

    def _verified(self, paths: Paths, climbs: Iterator[Frames]) -> Iterator[Attempt]:
        fmax, intended = self.settings.saddle.fmax, IntendedStep(joins=self._joins)
        for trajectory in climbs:
            checked = verify(paths.space, trajectory.positions[-1], fmax, intended)
            attempt = Attempt(trajectory, checked)
            if not checked.verdict.verified:
                self._rejected[REJECTIONS[checked.verdict.end_points]] += 1
            elif _is_of_the_slab(paths.space, attempt):
                self._rejected["moved the surface's own atoms"] += 1
                self._doubtful.append(attempt)
            else:
                yield attempt
            if self._rejected.total() >= MOST_REJECTED:
                break

    def _document(self, attempt: Attempt) -> SaddleDocument:
        space, climbs = self._paths[0].space, [c for each in self._paths for c in each.climbs]
        reaction = Reaction(self._system, space.indices, space.positions[None], {})
        result = SearchResult(attempt, None, len(climbs), sum(climb.steps for climb in climbs))
        source = f"{self.sides[0]} -> {self.sides[1]} on {self.slab.source or self.slab.formula}"
        calculation = SaddleCalculation(reaction, self.potential, self.settings.saddle)
        made = calculation.document(space, result, source)
        is_entrance = self._top.is_entrance and attempt is self._top.saddle
        flags = [flag for flag in made.flags if not (is_entrance and flag is Flag.DESORBED)]
        flags += [Flag.ENTRANCE_BARRIER] * self._top.is_too_low
        search = made.search.model_copy(update={"start": "names", "is_entrance": is_entrance})
        return made.model_copy(update={"search": search, "flags": flags})

    def _joins(self, initial: Atoms, final: Atoms) -> bool:
        """Whether these two minima are the step's reactants and its products."""
        ends, indices = (initial, final), self._screening.indices
        if not all(map(self._is, self.sides, ends)):
            return False
        if not is_hop(*self.sides):
            return True
        is_from_home = self._home in (name_site(end, indices) for end in ends)
        return is_from_home and (
            has_left_site(initial, final, indices)
            or name_site(initial, indices) != name_site(final, indices)
        )

    def _is(self, side: StepSide, atoms: Atoms) -> bool:
        indices = self._screening.indices
        if species_of(atoms[indices]) != side.molecules:
            return False
        elements = sorted(set(self._substrate.atoms.symbols))
        return side.site is None or site_key(side.site) in site_keys(
            name_site(atoms, indices) or "", elements
        )

    def _from_the_gas(
        self, found: list[Attempt], entrance: Entrance
    ) -> tuple[list[Attempt], float | None]:
        """As `_search`, given the saddles that were ``found`` where a gas's bond breaks."""
        tests = [partial(self._is, side) for side in sorted(self.sides, key=lambda s: not s.is_gas)]
        gas = FromGas(self._paths[0], entrance, tests[0], tests[1], self.sides[0].is_gas)
        fmax, free = self.settings.saddle.fmax, (list[Attempt](), entrance.gas_energy)
        easy = [each for each in [*found, *self._doubtful] if each.energy < gas.level]
        if not easy and gas.falls_apart():
            return free
        top = gas.top(next(iter(easy or found), None), fmax)
        if not top.saddle and (found := self._follow(self._reacting(1))):
            top = gas.top(found[0], fmax)
        self._top = top
        if top.is_entrance and top.saddle:
            return free if top.saddle.energy < gas.level else ([top.saddle], None)
        if easy and not top.is_too_low:
            return (found, None) if found and found[0] is easy[0] else free
        return self._with_doubtful(found), None

    def _entrance(self) -> Entrance | None:
        """Lift the best guesses off the slab, if the step adsorbs a molecule from the gas."""
        gases = [side for side in self.sides if side.is_gas]
        if len(gases) != 1 or not self._paths:
            return None
        entrance = Entrance(self._paths[0], self._substrate, partial(self._is, gases[0]))
        return None if entrance.gas_energy is None else entrance


def _is_of_the_slab(space: SearchSpace, attempt: Attempt) -> bool:
    """Whether the surface is rebuilt on the way, or its own atoms carry the reaction mode."""
    saddle, minima = attempt.trajectory.positions[-1], attempt.verification.minima
    assert minima is not None
    clean, *states = map(space.structure, (space.positions, saddle, *minima.positions))
    if any(has_reconstructed(clean, state, space.adsorbate) for state in states):
        return True
    return not space.of_adsorbate(saddle).curvature(saddle[space.in_adsorbate]).order
