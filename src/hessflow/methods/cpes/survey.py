"""Sample a surface: a first grid, and then wherever the free energy is in doubt."""

from collections.abc import Iterator, Sequence

import numpy as np
from ase import units

from hessflow.arrays import Floats
from hessflow.methods.cpes.relaxations import (
    LEVEL_GROUND,
    SAME_CONFORMER,
    Conformer,
    Sample,
    Starts,
    Trial,
    TrialRunner,
    rank,
)
from hessflow.physics.energy_map import NEXT, EnergyMap, Triangulation
from hessflow.schemas.cpes import Outcome, SamplingSettings
from hessflow.structures.surface import SAME_POINT, PlaneGroup

SHORTEST_EDGE = 0.08  # Å; shorter ones are not split
SPLIT_AT_ONCE = 0.6  # of the doubt
SUDDEN_DROP = 0.1  # eV
MOST_ROUNDS = 60
MOST_ADDED = 3000  # samples
RING = 0.06 * np.array([(1, 0), (-0.5, 0.866), (-0.5, -0.866)])  # Å


class MapFit:
    """The energy map through some ``samples``, and where more samples would improve it."""

    def __init__(
        self,
        samples: Sequence[Sample],
        group: PlaneGroup,
        starts: Starts,
        settings: SamplingSettings,
    ) -> None:
        self._samples, self._group, self._starts, self._settings = samples, group, starts, settings
        positions = np.array([sample.positions for sample in samples])
        energies = np.array([sample.energy for sample in samples])
        gradients = np.array([sample.gradient for sample in samples])
        self.energy_map = EnergyMap(group, starts.molecule.points(positions), energies, gradients)
        self._thermal = units.kB * settings.highest_temperature

    def beside_deepest_point(self) -> Sample:
        """Return the sample nearest to the map's minimum, which may lie below all samples."""
        triangle = self.energy_map.deepest_triangle()
        return self._samples[
            self.energy_map.owners[triangle, self.energy_map.values[triangle].argmin()]
        ]

    def sudden_drops(self) -> Iterator[Sample]:
        """Yield the well-populated samples that lie far below what every neighbour predicts."""
        energy_map = self.energy_map
        drops = np.full(len(self._samples), np.inf)
        np.minimum.at(drops, energy_map.owners, energy_map.predicted - energy_map.values)
        ceiling = min(sample.energy for sample in self._samples) + 3 * self._thermal
        for sample, drop in zip(self._samples, drops, strict=True):
            if drop > SUDDEN_DROP and sample.energy < ceiling:
                yield sample

    def challenges(self, settled: set[tuple[bytes, bytes]]) -> Iterator[Trial]:
        """Where a sample lies above what its neighbour predicts, try the neighbour's conformer.

        ``settled`` gains each such pair.
        """
        energy_map, tolerance = self.energy_map, self._settings.tolerance
        excess, rises = abs(energy_map.excess), energy_map.excess > 0
        hoped = np.where(rises, energy_map.values[:, NEXT], energy_map.values) - excess
        populated = energy_map.occupation(self._settings.highest_temperature).area
        shares = len(self._group.rotations) * energy_map.areas[:, None] / populated
        gains = shares * np.exp(-hoped.clip(0) / self._thermal) * excess.clip(0, self._thermal)
        gains[excess < tolerance] = 0
        challenged = set()
        for index in np.argsort(-gains, axis=None)[: (gains > tolerance / 20).sum()]:
            triangle, edge = divmod(int(index), 3)
            lower, upper = self._ends(triangle, edge)
            if not rises[triangle, edge]:
                lower, upper = upper, lower
            if upper.key in challenged or (lower.key, upper.key) in settled:
                continue
            settled.add((lower.key, upper.key))
            difference = self._starts.molecule.difference(lower.positions, upper.positions)
            length = energy_map.lengths[triangle, edge]
            # A longer move could pass through a wall, into a cavity of the slab.
            can_go_under = length < LEVEL_GROUND and self._starts.across_a_cliff(lower, upper)
            if can_go_under or difference > SAME_CONFORMER + length / 2:
                challenged.add(upper.key)
                yield self._starts.warm(upper.point, [lower])

    def splits(self, failed: Floats) -> Iterator[Trial]:
        """Halve the longest edges of the triangles in most doubt, unless that ``failed`` before."""
        energy_map, settings = self.energy_map, self._settings
        longest = np.arange(len(energy_map.areas)), energy_map.lengths.argmax(axis=1)
        lengths = energy_map.lengths[longest]
        middles = energy_map.corners[longest] + energy_map.edges[longest] / 2
        untried = (self._group.distances(middles, failed) > SAME_POINT).all(axis=1)
        temperatures = np.geomspace(settings.lowest_temperature, settings.highest_temperature, 3)
        doubts = np.array([energy_map.doubts(temperature) for temperature in temperatures])
        doubts *= untried & (lengths > SHORTEST_EDGE)
        doubt = doubts[doubts.sum(axis=1) > settings.tolerance].max(axis=0, initial=0)
        order = np.argsort(-doubt)
        worst = order[np.cumsum(doubt[order]) - doubt[order] < SPLIT_AT_ONCE * doubt.sum()]
        for triangle in worst[self._group.distinct(middles[worst], lengths[worst] / 5)]:
            yield self._starts.warm(middles[triangle], self._ends(triangle, longest[1][triangle]))

    def _ends(self, triangle: int, edge: int) -> list[Conformer]:
        """Return the conformers at the two ends of a triangle's edge."""
        energy_map = self.energy_map
        return [
            self._starts.carried(
                self._samples[energy_map.owners[triangle, corner]],
                self._group.rotations[energy_map.operations[triangle, edge, end]],
                energy_map.corners[triangle, corner],
            )
            for end, corner in enumerate((edge, NEXT[edge]))
        ]


class Survey:
    """The growing set of samples of one map. It begins from ``start``, a free minimum."""

    def __init__(
        self,
        group: PlaneGroup,
        starts: Starts,
        runner: TrialRunner,
        settings: SamplingSettings,
        start: Sample,
    ) -> None:
        self.group, self.runner, self._starts, self._settings = group, runner, starts, settings
        self.start, self.samples = start, [start]
        self._released, self._rechecked = {start.key}, set[bytes]()
        self._settled: set[tuple[bytes, bytes]] = set()

    @property
    def points(self) -> Floats:
        """Each sample's centre of mass in the plane, (sample, 2) in Å."""
        return self._starts.molecule.points(np.array([each.positions for each in self.samples]))

    @property
    def minimum(self) -> Sample:
        """The lowest sound sample."""
        return min(self.samples, key=rank)

    def first_grid(self) -> list[Trial]:
        """Return the trials of the regular grid; if adaptive, only those distinct by symmetry."""
        spacing = self._settings.spacing
        points = self.group.grid(spacing).reshape(-1, 2) + self._point_of(self.start)
        if self._settings.adaptive:
            points = points[self.group.distinct(points, np.full(len(points), spacing / 2))]
        return self._starts.cold(points, self._settings.orientations)

    def complete(self) -> None:
        """Run the first grid, and then add samples until the map is good enough."""
        self._add(self.runner.run(self.first_grid()))
        limit = len(self.samples) + MOST_ADDED
        for _ in range(MOST_ROUNDS):
            fit = self.fit()
            if not (self._recheck(fit) or self._descend(fit) or self._refine(fit, limit)):
                return

    def fit(self) -> MapFit:
        """Fit a map through the sound samples."""
        kept = [sample for sample in self.samples if sample.outcome is Outcome.RELAXED]
        return MapFit(kept or [self.minimum], self.group, self._starts, self._settings)

    def lost_share(self) -> float:
        """Return the share of the surface that lies around samples which failed."""
        images, owners, _ = self.group.orbits(self.points)
        mesh = Triangulation(images, self.group.lattice)
        is_lost = np.array([each.outcome is not Outcome.RELAXED for each in self.samples])
        return float(mesh.areas @ is_lost[owners[mesh.nodes]].mean(axis=1) / self.group.area)

    # Each of these three returns whether it did anything.

    def _recheck(self, fit: MapFit) -> bool:
        """Sample right beside each sudden drop, and reject it unless it is a smooth well."""
        suspects = [each for each in fit.sudden_drops() if each.key not in self._rechecked]
        for sample in suspects:
            here = self._starts.carried(sample, np.eye(2), self._point_of(sample))
            offsets = RING[self.group.distinct(here.point + RING, np.full(3, SAME_POINT))]
            around = self.runner.run([self._starts.warm(here.point + to, [here]) for to in offsets])
            self._rechecked.update(each.key for each in (sample, *around))
            surprises = (
                other.energy - sample.energy - (other.gradient + sample.gradient) @ offset / 2
                for other, offset in zip(around, offsets, strict=True)
            )
            if min(surprises) > SUDDEN_DROP / 2:
                spurious = sample._replace(outcome=Outcome.SPURIOUS)
                self.samples = [spurious if each is sample else each for each in self.samples]
            self._add(around)
        return bool(suspects)

    def _descend(self, fit: MapFit) -> bool:
        """Let the lowest samples move freely, to find the bottom of their wells."""
        lowest = {each.key: each for each in (self.minimum, fit.beside_deepest_point())}
        trials = [
            Trial(sample.positions[None], sample.hessian[None])
            for key, sample in lowest.items()
            if key not in self._released
        ]
        ends = self.runner.run(trials, pinned=False)
        self._released.update(lowest, (each.key for each in ends))
        self._add(ends)
        return bool(trials)

    def _refine(self, fit: MapFit, limit: int) -> bool:
        """Add samples where the free energy is most in doubt."""
        if not self._settings.adaptive or len(self.samples) > limit:
            return False
        failed = self.points[[each.outcome is not Outcome.RELAXED for each in self.samples]]
        trials = [*fit.challenges(self._settled), *fit.splits(failed)]
        trials = list(filter(self.runner.is_new, trials))
        self._add(self.runner.run(trials))
        return bool(trials)

    def _add(self, samples: Sequence[Sample]) -> None:
        """Add samples. Of two at one point the better stays, and a spurious point stays so."""
        points = self.points
        for sample in samples:
            point = self._point_of(sample)
            distances = self.group.distances(points, point[None])
            nearest = distances.argmin()
            rival = self.samples[nearest]
            if distances.min() > SAME_POINT:
                self.samples.append(sample)
                points = np.vstack([points, point])
            elif rank(sample) < rank(rival) and rival.outcome is not Outcome.SPURIOUS:
                self.samples[nearest] = sample
        self.runner.lowest = self.minimum.energy

    def _point_of(self, sample: Sample) -> Floats:
        return self._starts.molecule.points(sample.positions)
