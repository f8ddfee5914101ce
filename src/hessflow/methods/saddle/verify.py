"""The three tests of a saddle: its forces, its order, and where the descents from it end."""

from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np
from ase.geometry import find_mic

from hessflow.arrays import Floats
from hessflow.methods.hessian import REAL_DROP
from hessflow.methods.saddle.descent import descend
from hessflow.methods.saddle.guides import stretch
from hessflow.methods.saddle.landscape import SAME_PLACE, Curvature, Landscape, reach
from hessflow.methods.saddle.reaction import Changes
from hessflow.schemas.saddle import VERIFIED, EndPoints, Frames, Verdict
from hessflow.structures.bonds import BONDED
from hessflow.structures.changes import MARGIN, has_free_radical, lost_bonds


@dataclass(frozen=True)
class Intent:
    """The relaxed ``ends`` (2, moving atom, 3) or the ``changes`` that a saddle must give.

    An end may react as it relaxes, so the bonds of the ``unrelaxed`` ones count too. With
    ``changes``, one side must have the bonds of the ``reactant``, if there is one.
    """

    ends: Floats | None = None
    unrelaxed: Floats | None = None
    changes: Changes = field(default_factory=dict)
    reactant: Floats | None = None


class Finding(NamedTuple):
    verdict: Verdict
    curvature: Curvature
    minima: Frames | None = None


def examine(landscape: Landscape, positions: Floats, fmax: float) -> Finding:
    """The forces and the order alone."""
    curvature = landscape.curvature(positions)
    force = curvature.hessian.max_force
    assert force is not None
    verdict = Verdict(
        converged=force < fmax, max_force=force, saddle_order=curvature.order, end_points=None
    )
    return Finding(verdict, curvature)


def verify(landscape: Landscape, positions: Floats, fmax: float, intent: Intent) -> Finding:
    verdict, curvature, _ = finding = examine(landscape, positions, fmax)
    if not verdict.converged or verdict.saddle_order != 1:
        return finding
    hessian, minima, end_points = curvature.hessian, None, EndPoints.SAME
    if (ends := descend(landscape, positions, curvature.downhill[0])) is not None:
        energies, order = landscape.evaluate(ends).energies, [0, 1]
        # Judged on unwrapped positions: a hop to the next cell's copy of a site is a real step.
        if reach(ends[1] - ends[0]) > SAME_PLACE and hessian.energy_ev - energies.max() > REAL_DROP:
            end_points, order = _compared(landscape, ends, energies, intent)
        minima = Frames(positions=ends[order], energies_ev=energies[order])
        states = map(landscape.structure, (positions, *ends))
        if end_points in VERIFIED and any(has_free_radical(s, landscape.adsorbate) for s in states):
            end_points = EndPoints.DESORBED
    return Finding(verdict.model_copy(update={"end_points": end_points}), curvature, minima)


def changes_between(landscape: Landscape, initial: Floats, final: Floats) -> Changes:
    before, after, adsorbate = *map(landscape.structure, (initial, final)), landscape.adsorbate
    broken, formed = lost_bonds(before, after, adsorbate), lost_bonds(after, before, adsorbate)
    return dict.fromkeys(sorted(broken), 1) | dict.fromkeys(sorted(formed), -1)


def _compared(
    landscape: Landscape, minima: Floats, energies: Floats, intent: Intent
) -> tuple[EndPoints, list[int]]:
    """The verdict on two different minima, and their order as initial and final."""
    orders = [0, 1], [1, 0]
    if (ends := intent.ends) is not None:
        cell, pbc = landscape.atoms.cell, landscape.atoms.pbc
        gaps = [find_mic((minima[order] - ends).reshape(-1, 3), cell, pbc)[1] for order in orders]
        if gaps[closer := int(np.sum(gaps, axis=1).argmin())].max() < SAME_PLACE:
            return EndPoints.GIVEN, orders[closer]
        for wanted, order in product((ends, intent.unrelaxed), orders):
            if wanted is not None and _is_same_reaction(landscape, minima[order], wanted):
                return EndPoints.GIVEN_BONDS, order
        return EndPoints.OTHER, orders[closer]
    has_reactant = intent.reactant is None or not all(
        changes_between(landscape, intent.reactant, minimum) for minimum in minima
    )
    for order in orders if intent.changes and has_reactant else ():
        if _shows(landscape, minima[order], intent.changes):
            return EndPoints.GIVEN_BONDS, order
    # With nothing to go by, forward is the way that breaks bonds, or else the uphill way.
    forward = sum(changes_between(landscape, *minima).values()) or energies[1] - energies[0]
    return EndPoints.OTHER if intent.changes else EndPoints.DIFFERENT, orders[int(forward < 0)]


def _is_same_reaction(landscape: Landscape, minima: Floats, ends: Floats) -> bool:
    pairs = zip(minima, ends, strict=True)
    is_reaction = bool(changes_between(landscape, *ends))
    return is_reaction and not any(changes_between(landscape, *pair) for pair in pairs)


def _shows(landscape: Landscape, minima: Floats, changes: Changes) -> bool:
    """Unlike `changes_between`, this also sees bonds to metal, since the user may name one."""
    sides = [landscape.structure(minimum) for minimum in minima]
    stretches = ([stretch(side, bond) for side in sides[::sign]] for bond, sign in changes.items())
    return all(whole < BONDED and apart > BONDED + MARGIN for whole, apart in stretches)
