"""From a reaction and a potential to a saddle document."""

import time
from dataclasses import replace

import numpy as np

from hessflow.methods.documents import vibration_document
from hessflow.methods.saddle.climb import sella_class
from hessflow.methods.saddle.landscape import Curvature, Landscape
from hessflow.methods.saddle.reaction import Reaction
from hessflow.methods.saddle.search import Outcome, search
from hessflow.methods.saddle.verify import changes_between
from hessflow.methods.system import System, provenance
from hessflow.methods.verdicts import path_flags
from hessflow.potentials import Potential
from hessflow.schemas.flags import Flag
from hessflow.schemas.saddle import (
    EndPoints,
    SaddleDocument,
    Search,
    SearchSettings,
    Verdict,
    second_search_id,
)
from hessflow.schemas.vibration import DEFAULT_STEP, Kind, VibrationSettings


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
