"""Run Sella from one start after another, until a saddle is verified."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms

from hessflow.arrays import Floats
from hessflow.errors import SettingsError
from hessflow.methods.saddle.reaction import BondChanges
from hessflow.methods.saddle.space import SearchSpace, largest_norm, moved_along
from hessflow.methods.saddle.starts import (
    Guide,
    along,
    along_bonds,
    release_strain,
    scan,
    stretch,
    stretched_bonds,
    tilted_starts,
)
from hessflow.methods.saddle.verify import IntendedStep, Verification, changes_between, verify
from hessflow.schemas.saddle import EndPoints, Frames, SearchSettings

# Table 3 of the paper
PAPER = {
    "gamma": 0,
    "eta": 7e-4,
    "delta0": 4.8e-2,
    "rho_inc": 1.035,
    "rho_dec": 5.0,
    "sigma_inc": 1.15,
    "sigma_dec": 0.65,
    "method": "prfo",
}
# With a Hessian of ours, eta is only the smallest trust radius. Without a floor, the round-off
# in a float32 model's energies shrinks the radius to nothing.
GUIDED = {"delta0": 0.05, "eta": 0.01, "diag_every_n": 10}
LONGEST_STEP = 0.1  # Å; a longer one can cross the whole ridge
SOFTEST = 0.1  # eV/Å²
STABLE_MODE_WEIGHT = 0.1  # a mode that is already unstable wins, unless it is far off the guide
MOST_ATTEMPTS = 10
STEPS_PER_ATTEMPT = 80  # a guided run that takes longer has lost its way
NEARLY_STATIONARY = 0.3  # eV/Å
CANDIDATES = 3  # of each kind of guide
OFF_THE_RIDGE = 0.25  # Å
SAME_SADDLE = 0.05  # Å


def sella_class() -> Any:
    if not find_spec("sella"):
        raise SettingsError(
            "a saddle search needs the saddle extra; "
            'in the hessflow folder, run: pip install ".[saddle]"'
        )
    from sella import Sella

    return Sella


class SteeredHessian:
    """Sella climbs along the lowest mode, so this makes the wanted one the only negative one."""

    def __init__(self, space: SearchSpace, direction: Floats) -> None:
        self._space, self._direction = space, direction.ravel()

    def __call__(self, atoms: Atoms) -> Floats:
        curvatures, vectors = np.linalg.eigh(self._space.rough_hessian(atoms.positions))
        overlaps = (self._direction @ vectors) ** 2
        followed = np.argmax(overlaps * np.where(curvatures < 0, 1, STABLE_MODE_WEIGHT))
        self._direction = vectors[:, followed]
        curvatures = np.maximum(abs(curvatures), SOFTEST)
        curvatures[followed] *= -1
        return vectors * curvatures @ vectors.T


def climb(
    space: SearchSpace, positions: Floats, direction: Floats | None, fmax: float, steps: int
) -> Frames:
    """Sella's steps, following ``direction``; without one, with the paper's settings."""
    atoms = space.at(positions)
    options: dict[str, Any] = PAPER
    if direction is not None:
        options = GUIDED | {"hessian_function": SteeredHessian(space, direction)}
    # These atoms sit on a slab that Sella does not see, so they may shift and turn together.
    optimiser = sella_class()(atoms, logfile=None, proj_trans=False, proj_rot=False, **options)
    frames = []
    try:
        for _ in optimiser.irun(fmax, steps):
            frames.append((atoms.get_positions(), optimiser.pes.get_f()))
            if direction is not None:
                optimiser.delta = min(optimiser.delta, LONGEST_STEP)
    except RuntimeError as error:  # finding no next step is a way of not converging
        if "Restricted step" not in str(error):
            raise
    visited, energies = zip(*frames, strict=True)
    return Frames(positions=np.array(visited), energies_ev=np.array(energies))


class Start(NamedTuple):
    positions: Floats
    direction: Floats


class Attempt(NamedTuple):
    trajectory: Frames
    verification: Verification


class Attempts:
    """The paper's preset gets one attempt, with no guidance."""

    def __init__(
        self, space: SearchSpace, settings: SearchSettings, intended: IntendedStep
    ) -> None:
        self.space, self.settings, self.intended = space, settings, intended
        self.guided = settings.preset == "guided"
        self.count = self.steps = 0
        self.diverted = False  # whether it turned from a path that leaves the surface
        self._has_tilted = False
        self._converged: list[Attempt] = []
        self._last: Frames | None = None

    @property
    def verified(self) -> bool:
        return any(attempt.verification.verdict.verified for attempt in self._converged)

    @property
    def minima(self) -> list[Floats]:
        """Where the descents so far have ended."""
        found = (attempt.verification.minima for attempt in self._converged)
        return [positions for minima in found if minima for positions in minima.positions]

    @property
    def finished(self) -> bool:
        return (
            self.verified
            or self.count == (MOST_ATTEMPTS if self.guided else 1)
            or self.steps >= self.settings.max_steps
        )

    def run(self, starts: Iterable[Start]) -> None:
        remaining = iter(starts)
        while not self.finished and (start := next(remaining, None)):
            if (attempt := self._attempt(start)) is None:
                continue
            if attempt.verification.verdict.saddle_order > 1:
                remaining = chain([_off_the_ridge(attempt, start.direction)], remaining)
            elif attempt.verification.verdict.end_points is EndPoints.DESORBED:
                self.diverted = True
                remaining = chain(self._after_ejection(attempt), remaining)

    def on_surface(self, positions: Floats, changes: BondChanges) -> Iterator[Start]:
        """Starts with the molecule at ``positions`` tilted onto the slab. They are tried once."""
        if self._has_tilted or not changes:
            return
        self.diverted = self._has_tilted = True
        atoms, guide = self.space.structure(positions), along_bonds(self.space, changes)
        bond = min(changes, key=lambda bond: stretch(atoms, bond))
        tilted = tilted_starts(self.space, positions, bond)
        if tops := [top for each in tilted for top in scans(self.space, each, [guide])]:
            # The first saddle that is verified ends the search, so the lowest goes first.
            energies = self.space.evaluate(np.array([top.positions for top in tops])).energies
            # Other bonds of a molecule that lies on the slab may break first: another step.
            self.intended = replace(self.intended, reactant=positions)
            yield from (tops[number] for number in energies.argsort()[:CANDIDATES])
            self.intended = replace(self.intended, reactant=None)

    def best(self) -> Attempt:
        """The first of those that passed the most tests."""

        def merit(attempt: Attempt) -> tuple[bool, ...]:
            verdict, _, minima = attempt.verification
            return (
                verdict.verified,
                verdict.end_points is EndPoints.OTHER,
                # One step of a reaction that takes two says more than a hop does.
                bool(minima and changes_between(self.space, *minima.positions)),
                verdict.saddle_order == 1,
            )

        if self._converged:
            return max(self._converged, key=merit)
        assert self._last is not None
        end = self._last.positions[-1]
        return Attempt(self._last, verify(self.space, end, self.settings.fmax, self.intended))

    def _after_ejection(self, attempt: Attempt) -> Iterator[Start]:
        assert attempt.verification.minima is not None
        minima, energies = (
            attempt.verification.minima.positions,
            attempt.verification.minima.energies_ev,
        )
        changes = self.intended.changes or changes_between(self.space, *minima)
        return self.on_surface(minima[energies.argmin()], changes)

    def _attempt(self, start: Start) -> Attempt | None:
        steps, fmax = self.settings.max_steps - self.steps, self.settings.fmax
        if self.guided:
            self._last = climb(self.space, *start, fmax, min(steps, STEPS_PER_ATTEMPT))
        else:
            self._last = climb(self.space, start.positions, None, fmax, steps)
        self.count += 1
        self.steps += len(self._last.positions) - 1
        end = self._last.positions[-1]
        if largest_norm(self.space.at(end).get_forces()) >= fmax:
            return None
        if any(
            largest_norm(end - old.trajectory.positions[-1]) < SAME_SADDLE
            for old in self._converged
        ):
            return None
        self._converged.append(Attempt(self._last, verify(self.space, end, fmax, self.intended)))
        return self._converged[-1]


def starts_from_guess(attempts: Attempts, guess: Floats, is_scission: bool) -> Iterator[Start]:
    """Likeliest first. Each costs force calls, so it is worked out only when it is needed."""
    space, changes = attempts.space, attempts.intended.changes
    if largest_norm(space.at(guess).get_forces()) < NEARLY_STATIONARY:
        named = changes and along_bonds(space, changes)
        yield Start(guess, named(guess) if named else _soft_modes(space, guess)[0])
    guess = release_strain(space, guess)
    if changes:
        likely, unlikely = [along_bonds(space, changes)], []
    else:
        likely, unlikely = (
            [along_bonds(space, {bond: 1}) for bond in bonds[:CANDIDATES]]
            for bonds in stretched_bonds(space.structure(guess), space.adsorbate)
        )
    yield from scans(space, guess, likely)
    if is_scission:
        yield from attempts.on_surface(guess, changes)
    modes = [along(mode) for mode in _soft_modes(space, guess)]
    yield from scans(space, guess, unlikely[:1] + modes[:1])
    yield from scans(space, guess, likely + modes + unlikely, headings=(1, -1))
    yield Start(guess, modes[0](guess))


def scans(
    space: SearchSpace, positions: Floats, guides: list[Guide], headings: tuple[int, ...] = (0,)
) -> Iterator[Start]:
    for guide in guides:
        for heading in headings:
            if (top := scan(space, positions, guide, heading)) is not None:
                yield Start(top, guide(top))


def _soft_modes(space: SearchSpace, positions: Floats) -> Floats:
    vectors = np.linalg.eigh(space.rough_hessian(positions))[1]
    return vectors.T[:CANDIDATES].reshape(-1, *positions.shape)


def _off_the_ridge(attempt: Attempt, direction: Floats) -> Start:
    """Keep the unstable mode that is most like ``direction``, and step down along the others."""
    modes = attempt.verification.curvature.downhill
    modes = modes / np.linalg.norm(modes, axis=(1, 2), keepdims=True)
    kept = abs((modes * direction).sum(axis=(1, 2))).argmax()
    aside = np.delete(modes, kept, axis=0).sum(axis=0)
    return Start(moved_along(attempt.trajectory.positions[-1], aside, OFF_THE_RIDGE), modes[kept])
