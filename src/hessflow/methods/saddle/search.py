"""The course of a search, for each kind of start."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from hessflow.arrays import Floats
from hessflow.methods.saddle.attempts import Attempt, Attempts, Start, scans, starts_from_guess
from hessflow.methods.saddle.band import interpolated, peaks, relaxed_band
from hessflow.methods.saddle.descent import settle
from hessflow.methods.saddle.guides import changing
from hessflow.methods.saddle.landscape import SAME_PLACE, Landscape, pushed, reach
from hessflow.methods.saddle.reaction import Reaction
from hessflow.methods.saddle.verify import Intent, changes_between, examine
from hessflow.schemas.saddle import Band, Frames, SearchSettings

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
