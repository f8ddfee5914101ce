"""The top of a gas's whole path: where its bond breaks, or before that, on its way down."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from ase import Atoms

from hessflow.arrays import Floats
from hessflow.methods.saddle.attempts import Attempt
from hessflow.methods.saddle.entrance import Entrance, Way
from hessflow.methods.saddle.paths import Paths
from hessflow.methods.saddle.space import SAME_PLACE
from hessflow.methods.saddle.verify import IntendedStep, relax_to_minima, verify
from hessflow.methods.together import results_of
from hessflow.physics.mode_rules import ModeRule
from hessflow.physics.thermo import vibrations
from hessflow.schemas.saddle import Frames
from hessflow.schemas.vibration import Kind, modes_of

NO_BARRIER = 0.03  # eV above the free molecule
SAME_WELL = 0.1  # eV; a molecule that comes this near to a minimum's energy has reached it
MOST_CLIMBS = 3
USUAL_TEMPERATURE = 600.0  # K, of a reaction that needs a gas to break

Test = Callable[[Atoms], bool]


class Top(NamedTuple):
    """The highest point of a step's lowest path.

    Attributes
    ----------
    saddle
        None if the gas meets no barrier, or if no path is known.
    is_entrance
        Whether the molecule is still whole there, on its way down.
    is_too_low
        Whether the way down rises higher, over a saddle that could not be converged.
    """

    saddle: Attempt | None
    is_entrance: bool = False
    is_too_low: bool = False


class _Route(NamedTuple):
    """A ``way`` down, and the positions (moving atom, 3) of the ``pieces`` that it leads to."""

    way: Way
    pieces: Floats


class FromGas:
    """The paths of a molecule that adsorbs in pieces.

    Parameters
    ----------
    paths, entrance
        Those on which its bond breaks, and its ways down to them.
    is_whole, is_broken
        Whether a structure has the molecule, and whether it has the step's pieces.
    is_reactant
        Whether the step is written with the gas on its left.

    Attributes
    ----------
    level
        The energy in eV up to which a rise is no barrier.
    """

    def __init__(
        self, paths: Paths, entrance: Entrance, is_whole: Test, is_broken: Test, is_reactant: bool
    ) -> None:
        assert entrance.gas_energy is not None
        self._paths, self._space, self._entrance = paths, paths.space, entrance
        self._is_whole, self._is_broken = is_whole, is_broken
        self._gas_first = slice(None, None, 1 if is_reactant else -1)
        self.level = entrance.gas_energy + NO_BARRIER

    def falls_apart(self) -> bool:
        """Whether the molecule breaks as it comes down, with no barrier."""
        return any(route.way.height < self.level for route in self._direct)

    def top(self, breaking: Attempt | None, fmax: float) -> Top:
        """Return the lowest path's top, given the lowest saddle that is ``breaking`` the bond."""
        if breaking is None:
            return Top(self._lowest_saddle(self._direct, fmax), is_entrance=True)
        height = max(self.level, breaking.energy)
        if barred := self._routes_over(breaking, height):
            early = self._lowest_saddle(barred + self._direct, fmax)
            # Of two saddles in a row, a tight one may limit the rate though a loose one is higher.
            if early and early.energy > height and self._gibbs(early) > self._gibbs(breaking):
                return Top(early, is_entrance=True)
            return Top(breaking, is_too_low=early is None)
        if breaking.energy > self.level:  # it is a true saddle, but the gas may get round it
            early = self._lowest_saddle([r for r in self._direct if r.way.height < height], fmax)
            if early and early.energy < breaking.energy:
                return Top(early, is_entrance=True)
        return Top(breaking)

    @cached_property
    def _ways_in(self) -> list[Way]:
        return self._entrance.ways_in()

    @cached_property
    def _direct(self) -> list[_Route]:
        """The ways down at whose end the molecule breaks by itself."""
        ends = zip(self._ways_in, self._entrance.let_go(self._ways_in), strict=True)
        moving = self._space.indices
        return [_Route(way, end.positions[moving]) for way, end in ends if self._is_broken(end)]

    def _routes_over(self, breaking: Attempt, height: float) -> list[_Route]:
        """Return the ways to a saddle's near side, unless one stays below this ``height``."""
        assert breaking.verification.minima is not None
        whole, pieces = breaking.verification.minima.positions[self._gas_first]
        if (own := self._entrance.way_out(whole)).height <= height:
            return []
        others = [way.down_to(own.positions[-1]) for way in self._ways_in]
        ways = [own, *(way for way in others if way.energies[-1] < own.energies[-1] + SAME_WELL)]
        is_open = any(way.height <= height for way in ways)
        return [] if is_open else [_Route(way, pieces) for way in ways]

    def _lowest_saddle(self, routes: list[_Route], fmax: float) -> Attempt | None:
        """Climb from the tops of the lowest ``routes``, and return the lowest saddle that holds.

        If the molecule lands whole, to break over a lower barrier, the saddle's far side is still
        the pieces, since it is the top of the whole step.
        """
        routes = sorted(routes, key=lambda route: route.way.height)[:MOST_CLIMBS]
        climbs = results_of(partial(self._entrance.climb, route.way, fmax) for route in routes)
        self._paths.climbs += climbs
        for number in np.argsort([climb.energy for climb in climbs]):
            climb, (way, pieces) = climbs[number], routes[number]
            intended = IntendedStep(joins=partial(self._lands, way.up))
            checked = verify(self._space, climb.positions, fmax, intended)
            if checked.verdict.verified and checked.minima:
                ends = checked.minima.positions.copy()
                if not self._is_broken(self._space.structure(ends[1])):
                    ends[1] = relax_to_minima(self._space, pieces[None])[0][0]
                ends = ends[self._gas_first]
                minima = Frames(positions=ends, energies_ev=self._space.evaluate(ends).energies)
                return Attempt(climb.trajectory, checked._replace(minima=minima))
        return None

    def _gibbs(self, saddle: Attempt) -> float:
        """Return a saddle's harmonic free energy at a usual temperature, in eV."""
        positions = saddle.trajectory.positions[-1]
        own = self._space.of_adsorbate(positions)
        hessian = own.hessian(positions[self._space.in_adsorbate])
        frequencies = modes_of(hessian, own.atoms, Kind.TRANSITION_STATE).frequencies_cm
        return saddle.energy + vibrations(frequencies[1:], USUAL_TEMPERATURE, ModeRule.FLOOR).gibbs

    def _lands(self, up: Floats, outer: Atoms, inner: Atoms) -> bool:
        """Whether the molecule comes down from one minimum to the other, whole or in its pieces."""
        fall = (outer.positions - inner.positions)[self._space.adsorbate].mean(axis=0) @ up
        has_arrived = self._is_whole(inner) or self._is_broken(inner)
        return bool(fall > SAME_PLACE) and self._is_whole(outer) and has_arrived
