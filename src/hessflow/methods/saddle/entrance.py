"""The way of a gas molecule down to the surface, on which it may meet a barrier while still whole.

The paths of a step start where its bond is half broken, so they do not see that barrier. Here the
molecule's height is stepped instead, on the frozen slab, while all else relaxes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from ase import Atoms

from hessflow.arrays import Floats
from hessflow.methods.saddle.climb import Climb
from hessflow.methods.saddle.coordinates import Hop, Restraint
from hessflow.methods.saddle.paths import FREE_STEPS, FROZEN_FMAX, FROZEN_STEPS, HOPELESS, Paths
from hessflow.methods.together import results_of
from hessflow.structures.sites import Substrate

POSES = 6  # in which the molecule comes down
LIFTS = np.linspace(2.5, 4.5, 5)  # Å above a saddle's place, to where the molecule is free
DEEPEST = 0.4  # Å below that place
STRIDE = 0.2  # Å
SCAN_FMAX, STEPS_PER_POINT, STEPS_TO_REST = 0.08, 6, 30  # eV/Å, and steps
HIGHEST = 2.5  # eV above the gas


class Way(NamedTuple):
    """The molecule's ``positions`` (point, atom, 3) and ``energies``, from far to near."""

    positions: Floats
    energies: Floats
    up: Floats

    @property
    def top(self) -> int:
        """The highest point beyond which the energy falls; 0 if it only rises."""
        falls = np.flatnonzero(np.diff(self.energies) < 0)
        return int(falls[self.energies[falls].argmax()]) if len(falls) else 0

    @property
    def height(self) -> float:
        """The energy at the `top`, in eV."""
        return float(self.energies[self.top])

    @property
    def beyond(self) -> Floats:
        """The deepest positions that the molecule reaches without rising above the `top`."""
        return self.positions[np.flatnonzero(self.energies <= self.height)[-1]]

    def down_to(self, positions: Floats) -> "Way":
        """Return the part that ends as near to the surface as these ``positions`` (atom, 3)."""
        above = (self.positions - positions).mean(axis=1) @ self.up > -STRIDE
        count = max(int(above.sum()), 1)
        return Way(self.positions[:count], self.energies[:count], self.up)


class Entrance:
    """The ways between the gas and the surface, near a step's most hopeful ``paths``.

    ``is_whole`` tells whether a structure still has the gas molecule.

    Attributes
    ----------
    gas_energy
        Of the molecule far above the slab, in eV; None if it is not stable there.
    """

    def __init__(
        self, paths: Paths, substrate: Substrate, is_whole: Callable[[Atoms], bool]
    ) -> None:
        self._space, self._frozen = paths.space, paths.frozen
        self._substrate, self._is_whole = substrate, is_whole
        crossings = paths.crossings[:POSES]
        ups = [each.guess.up if substrate.up is None else substrate.up for each in crossings]
        places = [each.descent.positions for each in crossings]
        lifted = [
            self._frozen.descent(place + self._lift(place, up) * up, 0.1)
            for place, up in zip(places, ups, strict=True)
        ]
        self._frozen.advance(lifted, FROZEN_FMAX, STEPS_TO_REST)
        whole = [n for n, each in enumerate(lifted) if is_whole(each.atoms)]
        self._poses = [(lifted[n].positions, places[n], ups[n]) for n in whole]
        self._bonds = crossings[0].guess.coordinate.bonds if crossings else []
        self.gas_energy = min((float(lifted[n].energy) for n in whole), default=None)

    def ways_in(self) -> list[Way]:
        """Lower the molecule in each pose, until it breaks, or is too high or too deep."""
        assert self.gas_energy is not None
        ceiling = self.gas_energy + HIGHEST
        return results_of(
            partial(self._scan, far, -up, (far - place).mean(axis=0) @ up + DEEPEST, ceiling)
            for far, place, up in self._poses
        )

    def way_out(self, minimum: Floats) -> Way:
        """Lift the molecule from a ``minimum`` (moving atom, 3) into the gas."""
        start = minimum[self._space.in_adsorbate]
        far, _, up = min(self._poses, key=lambda pose: np.linalg.norm(pose[1] - start))
        way = self._scan(start, up, (far - start).mean(axis=0) @ up)
        return Way(way.positions[::-1], way.energies[::-1], up)

    def let_go(self, ways: Sequence[Way]) -> list[Atoms]:
        """Return where the molecule comes to rest beyond the top of each way."""
        drops = [self._frozen.descent(way.beyond, 0.1) for way in ways]
        self._frozen.advance(drops, 0.01, 2 * STEPS_TO_REST)
        return [drop.atoms for drop in drops]

    def climb(self, way: Way, fmax: float) -> Climb:
        """Climb from a way's top to its saddle, first on the frozen slab and then on the free."""
        start, positions = way.positions[way.top], self._space.positions.copy()
        coordinate = self._height_above(start, way.up)
        frozen = Climb(self._frozen, start, coordinate)
        frozen.run(FROZEN_FMAX, FROZEN_STEPS, way.height + HOPELESS)
        positions[self._space.in_adsorbate] = frozen.positions
        free = Climb(self._space, positions, coordinate)
        free.run(fmax, FREE_STEPS, way.height + HOPELESS)
        return free

    def _scan(
        self, positions: Floats, heading: Floats, length: float, ceiling: float | None = None
    ) -> Way:
        """Step the height; with a ``ceiling`` in eV, only until the molecule breaks or is there."""
        points, energies = [], []
        for _ in range(max(round(length / STRIDE), 0) + 1):
            held = Restraint(self._height_above(positions, heading), self._frozen.adsorbate)
            descent = self._frozen.descent(positions, 0.15, held)
            self._frozen.advance([descent], SCAN_FMAX, STEPS_PER_POINT)
            is_broken = not self._is_whole(descent.atoms)
            # A weak bond may break as it is lifted; it is then carried on as it was.
            is_carried = is_broken and ceiling is None
            points.append(positions if is_carried else descent.positions)
            energies.append(descent.initial_energy if is_carried else descent.energy)
            if ceiling is not None and (is_broken or descent.energy > ceiling):
                break
            positions = points[-1] + STRIDE * heading
        return Way(np.array(points), np.array(energies), -heading)

    def _height_above(self, positions: Floats, up: Floats) -> Hop:
        return Hop(np.arange(len(positions)), positions.mean(axis=0), up, self._bonds)

    def _lift(self, positions: Floats, up: Floats) -> float:
        """Return the lift that takes a molecule furthest from any atom, in a thin vacuum too."""
        middles = positions.mean(axis=0) + LIFTS[:, None] * up
        reach, clear = 2 * LIFTS[-1], np.full(len(LIFTS), np.inf)
        near = self._substrate.lattice.pairs_between(
            middles, self._substrate.atoms.positions, reach
        )
        np.minimum.at(clear, near.first, near.distances)
        return float(LIFTS[clear.argmax()])
