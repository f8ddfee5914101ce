"""Each step's energies, equilibrium constant and rate constants, as a table."""

import logging
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from ase import units
from pandas import DataFrame

from hessflow.analysis.reactions.energies import EnergyChanges, SurfaceEnergies
from hessflow.arrays import Floats
from hessflow.errors import SettingsError
from hessflow.physics.rates import barrier_for, boltzmann, collisions, eyring
from hessflow.readers.reactions import Phase, Species, Step
from hessflow.readers.reactions.steps import SITE, Side

NEGATIVE_BARRIER = "negative_barrier"
UPPER_LIMIT = "collision_limit"
NO_BARRIER = "no_barrier"
DIRECTIONS = ("forward", "reverse")

logger = logging.getLogger(__name__)


class Rates(NamedTuple):
    """``constants`` in 1/s and their ``errors`` in eV are (direction, condition)."""

    constants: Floats
    errors: Floats
    models: list[str | None]  # by condition


def step_table(steps: list[Step], energies: SurfaceEnergies) -> DataFrame:
    """One row for each step and condition; what does not apply is NaN."""
    temperature = energies.temperatures
    change = energies.changes([(step.reactants, step.products) for step in steps])
    has_top = np.array([[1 if step.transition_state else np.nan] for step in steps])
    ups = [
        energies.changes([(step.states[end], step.states[1]) for step in steps]) for end in (0, -1)
    ]
    landings = {number: way for number, step in enumerate(steps) if (way := _landing(step))}
    collides = [
        number in landings or bool(step.transition_state and _gases(step.reactants | step.products))
        for number, step in enumerate(steps)
    ]
    area = (energies.site_area() if any(collides) else None) or np.nan
    if any(collides) and np.isnan(area):
        logger.warning("on a cluster or in a pore, rates with a gas need --site-area")
    sticking = _sticking(steps, energies, [gas for _, gas in landings.values()])
    nothing = np.full((2, len(temperature)), np.nan)
    found = [Rates(nothing, nothing, [None] * len(temperature))] * len(steps)
    for number, step in enumerate(steps):
        if collides[number] and np.isnan(area):
            continue
        own, *climbs = (
            EnergyChanges(*(field[number] for field in each)) for each in (change, *ups)
        )
        if step.transition_state:
            found[number] = _over_a_saddle(step, own, climbs, area, energies)
        elif number in landings:
            down, gas = landings[number]
            found[number] = _by_collisions(step, own, down, gas, sticking.get(gas), area, energies)
    rates = np.stack([each.constants for each in found], axis=1)
    errors = np.stack([each.errors for each in found], axis=1)
    columns = {
        "delta_e_ev": change.energy,
        "delta_g_ev": change.gibbs,
        "delta_g_standard_ev": change.standard,
        "delta_g_error_ev": change.error,
        "equilibrium_constant": boltzmann(change.standard, temperature),
        "log10_equilibrium_constant": -change.standard / (units.kB * temperature * np.log(10)),
        "equilibrium_error_factor": boltzmann(-change.error, temperature),
    }
    for end, name, up, rate, error in zip((0, -1), DIRECTIONS, ups, rates, errors, strict=True):
        # kT Σ ln p, of the gases that this direction consumes
        gases = energies.changes([({}, _gases(step.states[end])) for step in steps])
        columns |= {
            f"energy_barrier_{name}_ev": has_top * up.energy,
            f"barrier_{name}_ev": has_top * up.standard,
            f"barrier_{name}_error_ev": has_top * up.error,
            f"k_{name}_per_s": rate,
            f"k_{name}_error_factor": boltzmann(-error, temperature),
            f"rate_{name}_per_s": rate * boltzmann(gases.standard - gases.gibbs, temperature),
        }
    by_step = {
        "step": [step.name for step in steps],
        "reaction": [str(step) for step in steps],
        "site_area_a2": np.where(collides, area, np.nan),
    }
    table = DataFrame(by_step).merge(energies.grid, how="cross")
    table.insert(2, "rate_model", [model for each in found for model in each.models])
    sunken = has_top * np.minimum(ups[0].standard, ups[1].standard) < 0
    flags = [
        [*own, *[NEGATIVE_BARRIER] * low]
        for own, row in zip(map(energies.flags, steps), sunken.tolist(), strict=True)
        for low in row
    ]
    ids = [row for step in steps for row in energies.ids(*step.states)]
    molecules = [own for own in map(energies.molecules, steps) for _ in temperature]
    numbers = {name: _finite(values) for name, values in columns.items()}
    return table.assign(**numbers, flags=flags, ids=ids, molecules=molecules)


def _over_a_saddle(
    step: Step,
    change: EnergyChanges,
    climbs: list[EnergyChanges],
    area: float,
    energies: SurfaceEnergies,
) -> Rates:
    """Eyring's, but no faster than a gas arrives, or than a step with no barrier goes.

    Both directions are slowed by one factor, so their ratio is still K.
    """
    temperature, sides = energies.temperatures, (step.reactants, step.products)
    barriers, errors = np.array([[each.standard, each.error] for each in climbs]).swapaxes(0, 1)
    lowest = np.zeros_like(barriers)
    for row, side in zip(lowest, sides, strict=True):
        for gas in _gases(side):
            row[:] = row.clip(barrier_for(_collisions(gas, area, energies), temperature))
    lift, limiting = (lowest - barriers).max(axis=0).clip(0), (lowest - barriers).argmax(axis=0)
    # At its limit a rate needs no Hessian, and the other direction has the error of K.
    exact = 0 if energies.calibration else np.nan
    at_the_limit = np.where(limiting == [[0], [1]], exact, change.error)
    limits = np.array([UPPER_LIMIT if _gases(side) else NO_BARRIER for side in sides])
    return Rates(
        eyring(barriers + lift, temperature),
        np.where(lift > 0, at_the_limit, errors),
        np.where(lift > 0, limits[limiting], "eyring").tolist(),
    )


def _by_collisions(
    step: Step,
    change: EnergyChanges,
    down: int,
    gas: Species,
    sticking: float | None,
    area: float,
    energies: SurfaceEnergies,
) -> Rates:
    """The direction ``down`` is adsorption. If that goes uphill, its ΔE is its barrier."""
    temperature, order = energies.temperatures, [down, 1 - down]
    climb, standard = ((-1) ** down * change.energy).clip(0), (-1) ** down * change.standard
    hits = (sticking or 1) * _collisions(gas, area, energies)
    constants = hits * boltzmann(np.array([climb, climb - standard]), temperature)
    errors = np.array([np.full_like(climb, 0 if energies.calibration else np.nan), change.error])
    # Breaking a bond usually has a barrier, which only a sticking coefficient stands in for.
    is_intact = all(energies.graphs[each] == energies.graphs[gas] for each in step.states[1 - down])
    model = "collision" if is_intact or sticking else UPPER_LIMIT
    return Rates(constants[order], errors[order], [model] * len(temperature))


def _landing(step: Step) -> tuple[int, Species] | None:
    """If it is one molecule meeting free sites: the direction (0 is forward), and the gas."""
    for direction, (start, end) in enumerate([step.states[:2], step.states[1::-1]]):
        gas, *others = [each for each in start if each != SITE] or [SITE]
        is_lone = not others and gas.phase is Phase.GAS and start[gas] == 1
        is_whole = all(count.denominator == 1 for count in end.values())
        if is_lone and is_whole and all(each.phase is Phase.ADSORBED for each in end):
            return None if step.transition_state else (direction, gas)
    return None


def _collisions(gas: Species, area: float, energies: SurfaceEnergies) -> Floats:
    molecule = energies.choices[gas].used[0].document  # which may have isotopes
    assert molecule is not None
    return collisions(molecule.geometry.to_atoms().get_masses().sum(), area, energies.temperatures)


def _gases(side: Side) -> dict[Species, Fraction]:
    return {each: count for each, count in side.items() if each.phase is Phase.GAS}


def _sticking(
    steps: list[Step], energies: SurfaceEnergies, landing: list[Species]
) -> dict[Species, float]:
    sticking = energies.options.by_species("sticking", steps)
    if unused := {gas.name for gas in sticking} - {gas.name for gas in landing}:
        raise SettingsError(
            f"the sticking coefficient of {min(unused)} needs a step in which it alone adsorbs, "
            "without a transition state"
        )
    return sticking


def _finite(values: Floats) -> Floats:
    """A cold K can pass the largest float, and JSON has no infinity."""
    return np.where(np.isinf(values), np.nan, values).ravel()
