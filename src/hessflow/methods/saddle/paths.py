"""From many guesses at a step's saddle to the lowest saddles, in rounds that drop the hopeless.

Every path crosses the place where the reaction coordinate has its typical value, and no saddle is
lower than that crossing. So the guesses first relax there, on the frozen slab, whose forces are
cheapest. The best then climb to their saddles, and only the lowest of those get a free surface.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from hessflow.arrays import Floats
from hessflow.methods.relax import Descent
from hessflow.methods.saddle.climb import Climb
from hessflow.methods.saddle.coordinates import RESTRAINT, Restraint
from hessflow.methods.saddle.guesses import Guess, keeps_its_bonds
from hessflow.methods.saddle.space import SearchSpace
from hessflow.methods.together import results_of
from hessflow.schemas.saddle import Frames
from hessflow.structures.placement import poses
from hessflow.structures.rearrangement import Rearrangement
from hessflow.structures.sites import Substrate, classes


class Round(NamedTuple):
    """After so many ``steps`` in all, a ``share`` goes on, if within ``margin`` eV."""

    steps: int
    share: float
    margin: float


ROUNDS = Round(4, 0.6, 2.0), Round(8, 0.4, 1.2), Round(13, 0.4, 0.9)
USUAL_MOST_STARTS = 120  # unless the user says
FEWEST = 12  # guesses that go on from a round
RESTRAINED_FMAX = 0.15  # eV/Å
LONGEST_STEP = 0.3  # Å
YET_TO_FALL = 0.2  # Å; times its largest force, this is what a descent may still gain
RIDGE_CURVATURE, YET_TO_CLIMB = (
    5.0,
    0.3,
)  # eV/Å² and eV; with its slope, these tell a saddle's height
SAME_POSE = 0.15  # Å, in any distance of `poses`

CLIMBS, MOST_FREED = 12, 10  # at once on the frozen slab, and in all on the free one
MOST_STRAYED = 3  # that are climbed again
FROZEN_FMAX, NEARLY_THERE = 0.05, 0.3  # eV/Å
FROZEN_STEPS, FIRST_FREE_STEPS, FREE_STEPS = 25, 4, 80
HOPELESS = 1.5  # eV above what was hoped for
MORE_GAIN = 1.5  # times what the surface has given so far, is what it may give under another
MORE_THAN_ONE_GAIN = 2.2  # the same, while it has given under only one; a step's edge gave 1.9
WORTHWHILE = 0.015  # eV; a saddle that would be lower by less is not followed
SAME_SADDLE = 0.001  # eV


def enough_starts(way: Rearrangement, sites: int) -> int:
    """Return the number of guesses that suits these atoms and so many distinct ``sites``."""
    heavy = sum(symbol != "H" for symbol in way.symbols)
    return min(max(2 * sites, 12) * (1 + max(heavy, 1) + len(way.changes)) // 2, USUAL_MOST_STARTS)


class Crossing(NamedTuple):
    """A guess, and its descent with the coordinate restrained."""

    guess: Guess
    descent: Descent

    @property
    def hope(self) -> float:
        """The lowest that the saddle of its path may plausibly be, in eV."""
        slopes = RESTRAINT * self.guess.coordinate.at(self.descent.positions)[0]
        to_typical, beyond = slopes @ slopes / 2 / np.array([RESTRAINT, RIDGE_CURVATURE])
        to_climb = to_typical + min(beyond, YET_TO_CLIMB)
        return self.descent.energy + to_climb - YET_TO_FALL * min(self.descent.max_force, 1.5)


class Paths:
    """The paths of one step on one surface.

    Parameters
    ----------
    space, positions
        The atoms that may move, and where they are with the slab at rest.
    substrate, guesses
        The clean surface, and the starts on it.

    Attributes
    ----------
    frozen
        The space in which only the adsorbate moves.
    crossings
        The guesses that came through all rounds, most hopeful first.
    climbs
        All that were begun.
    """

    def __init__(
        self, space: SearchSpace, positions: Floats, substrate: Substrate, guesses: list[Guess]
    ) -> None:
        self.space, self.frozen = space, space.of_adsorbate(positions)
        self._positions, self._substrate = positions, substrate
        self.climbs: list[Climb] = []
        self.crossings = self._screened(guesses)

    def saddles(self, fmax: float, known: list[float]) -> Iterator[Frames]:
        """Yield the climbs that reach ``fmax`` (eV/Å), lowest first, working only as needed.

        Those with a ``known`` energy are passed over, and the others' are added to it.
        """
        for first in range(0, len(self.crossings), CLIMBS):
            tops = self._tops(self.crossings[first : first + CLIMBS])
            yield from _unknown(self._freed(tops, fmax), known)

    def saddles_that_were_passed(self, fmax: float, known: list[float]) -> Iterator[Frames]:
        """As `saddles`, for when none of those was the step's.

        As the surface gives way, a climb can slip over a low top, on to a fragment's hop. So it is
        taken back to where the coordinate is typical, with the surface as it has become.
        """
        strayed = [c for c in self.climbs if c.space is self.space and c.max_force < fmax]
        strayed = sorted(strayed, key=lambda climb: climb.energy)[:MOST_STRAYED]
        held = [Restraint(each.coordinate, self.space.adsorbate) for each in strayed]
        descents = [
            self.space.descent(climb.positions, LONGEST_STEP / 2, restraint)
            for climb, restraint in zip(strayed, held, strict=True)
        ]
        self.space.advance(descents, FROZEN_FMAX, FROZEN_STEPS)
        climbs = [
            Climb(self.space, descent.positions, restraint.coordinate)
            for descent, restraint in zip(descents, held, strict=True)
        ]
        self.climbs += climbs
        results_of(partial(climb.run, fmax, FREE_STEPS) for climb in climbs)
        finished = [each for each in climbs if each.max_force < fmax and not each.is_lost]
        yield from _unknown(sorted(finished, key=lambda climb: climb.energy), known)

    def _screened(self, guesses: list[Guess]) -> list[Crossing]:
        crossings = []
        for guess in guesses:
            restraint = Restraint(guess.coordinate, self.space.adsorbate)
            descent = self.frozen.descent(guess.positions, LONGEST_STEP, restraint)
            crossings.append(Crossing(guess, descent))
        for each in ROUNDS:
            self.frozen.advance([c.descent for c in crossings], RESTRAINED_FMAX, each.steps)
            crossings.sort(key=lambda crossing: crossing.hope)
            found = [Guess(c.descent.positions, *c.guess[1:]) for c in crossings]
            crossings = [crossings[n] for n in self._sound_and_distinct(found)]
            crossings = [c for c in crossings if c.hope < crossings[0].hope + each.margin]
            del crossings[max(int(each.share * len(guesses)), FEWEST) :]
        return crossings

    def _sound_and_distinct(self, found: list[Guess]) -> list[int]:
        """Return the places of those that have had no side reaction, and copy no earlier one."""
        substrate, numbers = self._substrate, self.frozen.atoms.numbers
        sound = [
            n for n, each in enumerate(found) if keeps_its_bonds(substrate, numbers, *each[:2])
        ]
        if not sound:
            return []
        described = poses(substrate, numbers, np.array([found[n].positions for n in sound]))
        return [sound[n] for n in np.unique(classes(described, SAME_POSE), return_index=True)[1]]

    def _tops(self, crossings: list[Crossing]) -> list[Climb]:
        """Climb on the frozen slab, and return the distinct saddles, lowest first."""
        climbs = [Climb(self.frozen, c.descent.positions, c.guess.coordinate) for c in crossings]
        self.climbs += climbs
        results_of(
            partial(climb.run, FROZEN_FMAX, FROZEN_STEPS, crossing.hope + HOPELESS)
            for climb, crossing in zip(climbs, crossings, strict=True)
        )
        tops = [each for each in climbs if not each.is_lost and each.max_force < NEARLY_THERE]
        tops.sort(key=lambda climb: climb.energy)
        found = [Guess(top.positions, top.coordinate, np.zeros(3)) for top in tops]
        return [tops[n] for n in self._sound_and_distinct(found)]

    def _freed(self, tops: list[Climb], fmax: float) -> Iterator[Climb]:
        """Let the surface give way, always under whichever saddle may turn out lowest."""
        begun, finished = list[Climb](), list[Climb]()
        gains = list[float]()  # what the surface has given under each, in eV
        del tops[MOST_FREED:]
        while tops or begun or finished:
            gain = max([0, *gains]) * (MORE_GAIN if len(gains) > 1 else MORE_THAN_ONE_GAIN)
            hopes = [
                finished[0].energy - WORTHWHILE if finished else np.inf,
                _lowest(begun[0]) if begun else np.inf,
                tops[0].energy - gain - 2 * WORTHWHILE if tops else np.inf,
            ]
            if (stage := np.argmin(hopes)) == 0:
                yield finished.pop(0)
            elif stage == 1:
                climb = begun.pop(0)
                climb.run(fmax, FREE_STEPS, climb.energy + HOPELESS)
                finished += [climb] if climb.max_force < fmax and not climb.is_lost else []
            else:
                top, positions = tops.pop(0), self._positions.copy()
                positions[self.space.in_adsorbate] = top.positions
                begun.append(climb := Climb(self.space, positions, top.coordinate))
                self.climbs.append(climb)
                climb.run(fmax, FIRST_FREE_STEPS)
                gains.append(top.energy - climb.energy)
            begun.sort(key=_lowest)
            finished.sort(key=lambda climb: climb.energy)


def _unknown(climbs: Iterable[Climb], known: list[float]) -> Iterator[Frames]:
    for climb in climbs:
        if all(abs(climb.energy - energy) > SAME_SADDLE for energy in known):
            known.append(climb.energy)
            yield climb.trajectory


def _lowest(climb: Climb) -> float:
    """The lowest energy that a climb near its saddle may plausibly end at, in eV."""
    return climb.energy - YET_TO_FALL * min(climb.max_force, NEARLY_THERE)
