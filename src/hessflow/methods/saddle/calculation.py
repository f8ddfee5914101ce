"""From a reaction and a potential to a saddle document, for each kind of start."""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from hessflow.arrays import Floats
from hessflow.methods.saddle.attempts import (
    Attempt,
    Attempts,
    Start,
    scans,
    sella_class,
    starts_from_guess,
)
from hessflow.methods.saddle.band import interpolated, peaks, relaxed_band
from hessflow.methods.saddle.landscape import SAME_PLACE, Curvature, Landscape, pushed, reach
from hessflow.methods.saddle.reaction import Reaction
from hessflow.methods.saddle.starts import changing
from hessflow.methods.saddle.verify import Intent, changes_between, examine, settle
from hessflow.methods.system import System, provenance
from hessflow.methods.verdicts import path_flags
from hessflow.methods.vibration import vibration_document
from hessflow.potentials import Potential
from hessflow.schemas.flags import Flag
from hessflow.schemas.saddle import (
    Band,
    EndPoints,
    Frames,
    SaddleDocument,
    Search,
    SearchSettings,
    Verdict,
    second_search_id,
)
from hessflow.schemas.vibration import DEFAULT_STEP, Kind, VibrationSettings

NUDGE = 0.05  # Å
# A band's steps without climbing and in all, and how many starts to try from it then.
AS_GIVEN = (0, 0), 1
BRIEFLY = (30, 40), 4
THOROUGHLY = (50, 150), 4
AS_IN_THE_PAPER = (200, 500), 1


class Outcome(NamedTuple):
    best: Attempt
    band: Band | None = None
    attempts: int = 0
    steps: int = 0
    diverted: bool = False
    barrierless: bool = False
    ends: Floats | None = None
    ends_are_minima: bool = True


def search(landscape: Landscape, reaction: Reaction, settings: SearchSettings) -> Outcome:
    if reaction.start != "guess":
        ends, settled = relaxed_ends(landscape, reaction.images)
        outcome = _between(landscape, reaction.images, ends, settings)
        return outcome._replace(ends=ends, ends_are_minima=settled)
    guess = reaction.images[0]
    attempts = Attempts(landscape, settings, Intent(changes=reaction.changes))
    if attempts.guided:
        attempts.run(starts_from_guess(attempts, guess, reaction.is_scission))
    else:
        attempts.run([Start(guess, np.zeros_like(guess))])
    return Outcome(attempts.best(), None, attempts.count, attempts.steps, attempts.diverted)


def relaxed_ends(landscape: Landscape, images: Floats) -> tuple[Floats, bool]:
    """And whether both are minima. One that sits on a ridge rolls off towards the other."""
    way = images[-1] - images[0]
    nudged = pushed(images[0], way, NUDGE), pushed(images[-1], -way, NUDGE)
    return settle(landscape, np.array(nudged))


def has_collapsed(landscape: Landscape, images: Floats, ends: Floats) -> bool:
    """Whether one of the given end points slid, as it relaxed, to the other's place or bonds."""
    if changes_between(landscape, images[0], images[-1]):
        return not changes_between(landscape, *ends)
    return reach(ends[1] - ends[0]) < SAME_PLACE


def _between(
    landscape: Landscape, given: Floats, ends: Floats, settings: SearchSettings
) -> Outcome:
    if has_collapsed(landscape, given, ends):
        return Outcome(_higher_end(landscape, ends, settings), barrierless=True)
    attempts = Attempts(landscape, settings, Intent(ends, given[[0, -1]]))
    if len(given) == 2:
        images = interpolated(landscape, ends, settings.images)
        rounds = [BRIEFLY, THOROUGHLY] if attempts.guided else [AS_IN_THE_PAPER]
    else:
        images = np.array([ends[0], *given[1:-1], ends[1]])
        rounds = [AS_GIVEN, BRIEFLY, THOROUGHLY] if attempts.guided else [AS_GIVEN]
    band_steps = 0
    for steps, most_starts in rounds:
        band = relaxed_band(landscape, images, steps)
        images, band_steps = band.positions, band_steps + band.steps
        band = band.model_copy(update={"steps": band_steps})
        if not (tops := [Start(*peak) for peak in peaks(landscape, band)]):
            best = _higher_end(landscape, ends, settings)
            return Outcome(
                best, band, attempts.count, attempts.steps, attempts.diverted, barrierless=True
            )
        attempts.run(islice(_starts_on_band(landscape, given, images, tops), most_starts))
        if attempts.verified:
            break
    attempts.run(_starts_from_conformers(landscape, attempts.minima, ends, settings))
    return Outcome(attempts.best(), band, attempts.count, attempts.steps, attempts.diverted)


def _starts_on_band(
    landscape: Landscape, given: Floats, images: Floats, tops: list[Start]
) -> Iterator[Start]:
    """The highest peak may be a turn or a hop, while the bonds change between two other images."""
    yield tops[0]
    changes = changes_between(landscape, images[0], images[-1])
    if (meant := changes_between(landscape, given[0], given[-1])) and meant != changes:
        yield from scans(landscape, given[0], [changing(landscape, meant)], headings=(1,))
        yield from scans(landscape, given[-1], [changing(landscape, meant)], headings=(-1,))
    guides = [changing(landscape, changes)] if changes else []
    changed = [bool(changes_between(landscape, images[0], image)) for image in images]
    after = int(np.argmax(changed))
    yield from scans(landscape, images[after], guides)
    yield from scans(landscape, images[0], guides, headings=(1,))
    yield from scans(landscape, images[-1], guides, headings=(-1,))
    yield from tops[1:]
    yield from scans(landscape, images[after - 1], guides)


def _starts_from_conformers(
    landscape: Landscape, minima: list[Floats], ends: Floats, settings: SearchSettings
) -> Iterator[Start]:
    """A molecule may have to turn first. If a descent found it turned, a band starts there."""
    for own, other in (ends, ends[::-1]) if changes_between(landscape, *ends) else ():
        alike = [each for each in minima if not changes_between(landscape, own, each)]
        nearest = min([own, *alike], key=lambda each: np.linalg.norm(each - other))
        if reach(nearest - own) > SAME_PLACE:
            images = interpolated(landscape, np.array([nearest, other]), settings.images)
            for peak in islice(peaks(landscape, relaxed_band(landscape, images, BRIEFLY[0])), 1):
                yield Start(*peak)


def _higher_end(landscape: Landscape, ends: Floats, settings: SearchSettings) -> Attempt:
    energies = landscape.evaluate(ends).energies
    higher = [energies.argmax()]
    trajectory = Frames(positions=ends[higher], energies_ev=energies[higher])
    return Attempt(trajectory, examine(landscape, ends[higher[0]], settings.fmax))


class SaddleCalculation:
    """One search, identified on creation, so that it can be looked up first.

    Its result has ``id`` if the direct course sufficed, and otherwise ``second_id``.
    """

    def __init__(self, reaction: Reaction, potential: Potential, settings: SearchSettings) -> None:
        self.reaction, self.potential, self.settings = reaction, potential, settings
        self.id = reaction.system.key(
            SaddleDocument.TYPE,
            (np.round(reaction.images, 6) + 0.0).tolist(),
            sorted(reaction.changes.items()),
            settings.model_dump(),
            potential.signature(reaction.system.atoms),
            potential.tuned,
        )
        self.second_id = second_search_id(self.id)

    def falls_short(self, verdict: Verdict) -> bool:
        """Whether the direct course, having ended so, is no answer to this search."""
        can_tilt = self.settings.preset == "guided" and self.reaction.is_scission
        return verdict.end_points is EndPoints.DESORBED or (can_tilt and not verdict.verified)

    def run(self, source: str | None = None) -> SaddleDocument:
        sella_class()  # like a model's loading, its import is no part of the cost
        started, system = time.perf_counter(), self.reaction.system
        landscape = Landscape(self.potential, system.atoms, self.reaction.moving, system.indices)
        outcome = search(landscape, self.reaction, self.settings)
        record, flags = self._record(landscape, outcome), self._flags(landscape, outcome)
        system, curvature = self._vibrating(landscape, outcome)
        forces = np.zeros((len(system.atoms), 3))
        forces[landscape.indices] = outcome.best.finding.curvature.hessian.forces
        seconds = time.perf_counter() - started
        vibrations = vibration_document(
            system,
            curvature.hessian,
            self.potential.method,
            curvature.drops,
            forces=None if self.settings.freeze_slab else forces,
            id=self.second_id if outcome.diverted or self.falls_short(record.verdict) else self.id,
            settings=VibrationSettings(step=DEFAULT_STEP),
            source=source,
            provenance=provenance(self.potential, landscape.force_calls, seconds, "sella"),
        )
        flags += vibrations.flags + self._path_flags(landscape, outcome, system.indices)
        return SaddleDocument(
            **dict(vibrations) | {"flags": list(dict.fromkeys(flags))}, search=record
        )

    def _vibrating(self, landscape: Landscape, outcome: Outcome) -> tuple[System, Curvature]:
        """The adsorbate, as for any Gibbs correction, unless the slab carries an unstable mode."""
        positions, whole = outcome.best.trajectory.positions[-1], outcome.best.finding.curvature
        kind = Kind.MINIMUM if outcome.barrierless else Kind.TRANSITION_STATE
        system = replace(self.reaction.system, atoms=landscape.structure(positions), kind=kind)
        if landscape.in_adsorbate.all():
            return system, whole
        part = landscape.of_adsorbate(positions).curvature(positions[landscape.in_adsorbate])
        if part.order == whole.order:
            return system, part
        widened = system.adsorbate._replace(indices=landscape.indices.tolist())
        return replace(system, adsorbate=widened), whole

    def _record(self, landscape: Landscape, outcome: Outcome) -> Search:
        trajectory, (verdict, _, minima) = outcome.best
        changes = changes_between(landscape, *minima.positions) if minima else {}
        return Search(
            settings=self.settings,
            start=self.reaction.start,
            moving_indices=landscape.indices.tolist(),
            attempts=outcome.attempts,
            steps=outcome.steps,
            verdict=verdict,
            trajectory=trajectory,
            minima=minima,
            broken_bonds=[bond for bond, sign in changes.items() if sign > 0],
            formed_bonds=[bond for bond, sign in changes.items() if sign < 0],
            band=outcome.band,
        )

    def _path_flags(self, landscape: Landscape, outcome: Outcome, indices: list[int]) -> list[Flag]:
        trajectory, (_, _, minima) = outcome.best
        reached = [trajectory.positions[-1], *(minima.positions if minima else ())]
        reached += [] if outcome.ends is None else list(outcome.ends)
        given = [landscape.structure(each) for each in self.reaction.images[[0, -1]]]
        return path_flags(given, [landscape.structure(each) for each in reached], indices)

    def _flags(self, landscape: Landscape, outcome: Outcome) -> list[Flag]:
        """Those for a wrong saddle order come with the Hessian."""
        verdict, on_relaxing = outcome.best.finding.verdict, set()
        if outcome.ends is not None:
            for given, relaxed in zip(self.reaction.images[[0, -1]], outcome.ends, strict=True):
                on_relaxing |= set(changes_between(landscape, given, relaxed).values())
        checks = {
            Flag.BARRIERLESS: outcome.barrierless,
            Flag.UNCONVERGED: not (verdict.converged and outcome.ends_are_minima),
            Flag.SAME_END_POINTS: verdict.end_points is EndPoints.SAME,
            Flag.OTHER_END_POINTS: verdict.end_points is EndPoints.OTHER,
            Flag.DISSOCIATED: 1 in on_relaxing,
            Flag.BOND_FORMED: -1 in on_relaxing,
        }
        return [flag for flag, raised in checks.items() if raised]
