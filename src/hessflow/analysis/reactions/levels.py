"""The levels of a free-energy diagram: the states that a pathway passes, and their heights."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise

import numpy as np
from pandas import DataFrame

from hessflow.analysis.reactions.energies import SurfaceEnergies
from hessflow.analysis.reactions.rates import given_barrier
from hessflow.arrays import Floats
from hessflow.readers.reactions.steps import LATTICE, Phase, Side, Species, Step, format_side


def level_table(steps: list[Step], energies: SurfaceEnergies) -> DataFrame:
    """Return a row for each level and condition. ``position`` counts steps; a barrier is half.

    A gas at a pressure of 0 would put its levels infinitely low, so it counts at 1 bar.
    """
    start = state = _starting_state(steps)
    levels: list[tuple[float, Side, Side, list]] = [(0, start, start, [])]
    given: dict[int, Step] = {}
    for number, step in enumerate(steps):
        if step.barrier is not None:
            given[len(levels)] = step
            levels.append((number + 0.5, state, {}, energies.flags(step)))
        offsets = (0.5, 1) if step.transition_state else (1,)
        for position, reached in zip(offsets, step.states[1:], strict=True):
            after = _replaced(state, step.reactants, reached)
            levels.append((number + position, after, reached, energies.flags(step)))
        state = after
    positions, states, new, flags = zip(*levels, strict=True)
    change = energies.changes([(start, each) for each in states])
    gibbs = change.standard + _mixing(states, energies) - _mixing([start], energies)
    energy, error = change.energy.copy(), change.error.copy()
    for level, step in given.items():
        (standard,) = energies.changes([(step.reactants, step.products)]).standard
        gibbs[level] += given_barrier(step, standard) - _mixing([step.reactants], energies)[0]
        energy[level] = error[level] = np.nan
    minima = [states[n - 1] if each % 1 else states[n] for n, each in enumerate(positions)]
    by_level = {
        "position": positions,
        "is_transition_state": [position % 1 > 0 for position in positions],
        "adsorbates": [_spelt(each, on_surface=True) or "*" for each in states],
        "exchanged": ["", *(_exchanged(*pair) for pair in pairwise(minima))],
        "gases": [_spelt(each, on_surface=False) for each in states],
        "flags": flags,
    }
    return (
        DataFrame(by_level)
        .merge(energies.grid, how="cross")
        .assign(
            energy_ev=energy.ravel(),
            gibbs_ev=gibbs.ravel(),
            error_ev=error.ravel(),
            ids=[row for side in new for row in energies.ids(side)],
            results=[row for each in states for row in results_in(each, energies)],
        )
    )


def results_in(state: Side, energies: SurfaceEnergies) -> list[dict[str, str]]:
    """Return the ids, by name, of the results that a state stands for at each condition.

    These are its transition state, or else its adsorbates, or else the clean slab and the gases.
    """
    stored = [each for each in state if each.joins] or [each for each in state if each.has_slab]
    if not stored:
        clean = [energies.surface.clean] if energies.has_clean_slab else []
        stored = clean + [each for each in state if each.phase is Phase.GAS]
    return energies.ids_by_name(stored)


def _mixing(states: Sequence[Side], energies: SurfaceEnergies) -> Floats:
    """Return G − G° (state, condition) in eV, which the partial pressures make."""
    species = list(dict.fromkeys(each for state in states for each in state))
    alone = energies.changes([({}, {each: Fraction(1)}) for each in species])
    counts = np.array([[state.get(each, 0) for each in species] for state in states], dtype=float)
    return counts @ np.nan_to_num(alone.gibbs - alone.standard)


def _starting_state(steps: list[Step]) -> Side:
    """Return the fewest species with which every step can run in turn."""
    start: Side = {}
    state: Side = {}
    for step in steps:
        short = {each: n - state.get(each, 0) for each, n in step.reactants.items()}
        lacking = {each: count for each, count in short.items() if count > 0}
        start = _replaced(start, {}, lacking)
        state = _replaced(_replaced(state, {}, lacking), step.reactants, step.products)
    return start


def _replaced(state: Side, taken: Side, added: Side) -> Side:
    counts = {
        each: state.get(each, Fraction()) - taken.get(each, 0) + added.get(each, 0)
        for each in state | taken | added
    }
    return {each: count for each, count in counts.items() if count}


def _spelt(state: Side, on_surface: bool) -> str:
    """Write what is on the surface, with any vacancy, or else the gases and ions."""

    def is_shown(species: Species) -> bool:
        if species.phase is Phase.SITE:
            return on_surface and species.site == LATTICE
        return species.has_slab == on_surface

    return format_side({each: count for each, count in state.items() if is_shown(each)})


def _exchanged(before: Side, after: Side) -> str:
    """Write what the surface takes up and gives off between two states, like + H2(g) - NH3(g)."""
    taken = _replaced(before, after, {})
    return " ".join(
        f"{'+' if count > 0 else '-'} {format_side({each: abs(count)})}"
        for each, count in sorted(taken.items(), key=lambda item: item[1] < 0)
        if each.phase in (Phase.GAS, Phase.ION)
    )
