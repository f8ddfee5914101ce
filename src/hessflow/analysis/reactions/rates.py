"""Each step's energies, equilibrium constant and rate constants, as a table."""

import logging
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from ase import units
from pandas import DataFrame

from hessflow.analysis.reactions.energies import EnergyChanges, SurfaceEnergies
from hessflow.arrays import Floats
from hessflow.errors import SettingsError, setting
from hessflow.physics.rates import barrier_for, boltzmann, collisions, eyring
from hessflow.readers.reactions import Phase, Species, Step
from hessflow.readers.reactions.steps import SITE, Side

NEGATIVE_BARRIER = "negative_barrier"  # a flag
# The rate models that give upper limits
UPPER_LIMIT = "collision_limit"
NO_BARRIER = "no_barrier"

logger = logging.getLogger(__name__)


class _Rates(NamedTuple):
    """One step's rate ``constants`` in 1/s and ``errors`` in eV, each (direction, condition)."""

    constants: Floats
    errors: Floats
    models: list[str | None]  # by condition


class _Adsorption(NamedTuple):
    """The ``gas`` that adsorbs, and in which ``direction`` of its step: 0 forward, 1 reverse."""

    direction: int
    gas: Species


def step_table(steps: list[Step], energies: SurfaceEnergies) -> DataFrame:
    """Return one row for each step and condition; what does not apply is NaN."""
    temperature = energies.temperatures
    change = energies.changes([(step.reactants, step.products) for step in steps])
    # From the reactants and from the products up to the transition state, if there is one
    climbs = [
        energies.changes([(step.states[end], step.states[1]) for step in steps]) for end in (0, -1)
    ]
    nan_without_saddle = np.array([[1 if step.transition_state else np.nan] for step in steps])
    areas = _site_areas(steps, energies)
    rates = _rates(steps, change, climbs, areas, energies)
    columns = {
        "delta_e_ev": change.energy,
        "delta_g_ev": change.gibbs,
        "delta_g_standard_ev": change.standard,
        "delta_g_error_ev": change.error,
        "equilibrium_constant": boltzmann(change.standard, temperature),
        "log10_equilibrium_constant": -change.standard / (units.kB * temperature * np.log(10)),
        "equilibrium_error_factor": boltzmann(-change.error, temperature),
    }
    for way, (name, end) in enumerate([("forward", 0), ("reverse", -1)]):
        constants = np.array([each.constants[way] for each in rates])
        errors = np.array([each.errors[way] for each in rates])
        consumed = energies.changes([({}, _gases(step.states[end])) for step in steps])
        pressures = boltzmann(consumed.standard - consumed.gibbs, temperature)  # their product
        columns |= {
            f"energy_barrier_{name}_ev": nan_without_saddle * climbs[way].energy,
            f"barrier_{name}_ev": nan_without_saddle * climbs[way].standard,
            f"barrier_{name}_error_ev": nan_without_saddle * climbs[way].error,
            f"k_{name}_per_s": constants,
            f"k_{name}_error_factor": boltzmann(-errors, temperature),
            f"rate_{name}_per_s": constants * pressures,
        }
    by_step = {
        "step": [step.name for step in steps],
        "reaction": [str(step) for step in steps],
        "site_area_a2": areas,
    }
    table = DataFrame(by_step).merge(energies.grid, how="cross")
    table.insert(2, "rate_model", [model for each in rates for model in each.models])
    is_negative = np.minimum(columns["barrier_forward_ev"], columns["barrier_reverse_ev"]) < 0
    flags = [
        [*own, NEGATIVE_BARRIER] if negative else [*own]
        for own, by_condition in zip(map(energies.flags, steps), is_negative.tolist(), strict=True)
        for negative in by_condition
    ]
    ids = [row for step in steps for row in energies.ids(*step.states)]
    molecules = [own for own in map(energies.molecules, steps) for _ in temperature]
    numbers = {name: _finite(values) for name, values in columns.items()}
    return table.assign(**numbers, flags=flags, ids=ids, molecules=molecules)


def _site_areas(steps: list[Step], energies: SurfaceEnergies) -> Floats:
    """Return the area of a site in Å² for each step whose rate needs it; else NaN."""
    is_needed = [_has_collisions(step) for step in steps]
    area = energies.site_area() if any(is_needed) else np.nan
    if area is None:
        logger.warning("on a cluster or in a pore, rates with a gas need %s", setting("site_area"))
    return np.where(is_needed, area or np.nan, np.nan)


def _has_collisions(step: Step) -> bool:
    """Whether a step's rate depends on how often a gas strikes a site."""
    if step.transition_state:
        return bool(_gases(step.reactants | step.products))
    return _adsorption_in(step) is not None


def _rates(
    steps: list[Step],
    change: EnergyChanges,
    climbs: list[EnergyChanges],
    areas: Floats,
    energies: SurfaceEnergies,
) -> list[_Rates]:
    """Return the rate constants of each step, by the model that suits it."""
    adsorptions = [_adsorption_in(step) for step in steps]
    sticking = _sticking(steps, energies, [each.gas for each in adsorptions if each])
    unknown = np.full((2, len(energies.temperatures)), np.nan)
    rates = [_Rates(unknown, unknown, [None] * len(energies.temperatures))] * len(steps)
    for number, (step, area) in enumerate(zip(steps, areas, strict=True)):
        if np.isnan(area) and _has_collisions(step):
            continue
        own = change.row(number)
        if step.transition_state:
            own_climbs = [each.row(number) for each in climbs]
            rates[number] = _over_a_saddle(step, own, own_climbs, area, energies)
        elif adsorption := adsorptions[number]:
            coefficient = sticking.get(adsorption.gas)
            rates[number] = _by_collisions(step, own, adsorption, coefficient, area, energies)
    return rates


def _over_a_saddle(
    step: Step,
    change: EnergyChanges,
    climbs: list[EnergyChanges],
    area: float,
    energies: SurfaceEnergies,
) -> _Rates:
    """Return Eyring's rates, but no faster than a gas arrives or than kT/h.

    Both directions are slowed by one factor, so their ratio is still K.
    """
    temperature, sides = energies.temperatures, (step.reactants, step.products)
    barriers, errors = np.array([[each.standard, each.error] for each in climbs]).swapaxes(0, 1)
    lowest = np.zeros_like(barriers)  # the barriers at which each direction reaches its limit
    for row, side in zip(lowest, sides, strict=True):
        for gas in _gases(side):
            row[:] = row.clip(barrier_for(_collisions(gas, area, energies), temperature))
    lift, limiting = (lowest - barriers).max(axis=0).clip(0), (lowest - barriers).argmax(axis=0)
    # At its limit a rate needs no Hessian, and the other direction has the error of K.
    exact = 0 if energies.calibration else np.nan
    at_the_limit = np.where(limiting == [[0], [1]], exact, change.error)
    limits = np.array([UPPER_LIMIT if _gases(side) else NO_BARRIER for side in sides])
    return _Rates(
        eyring(barriers + lift, temperature),
        np.where(lift > 0, at_the_limit, errors),
        np.where(lift > 0, limits[limiting], "eyring").tolist(),
    )


def _by_collisions(
    step: Step,
    change: EnergyChanges,
    adsorption: _Adsorption,
    sticking: float | None,
    area: float,
    energies: SurfaceEnergies,
) -> _Rates:
    """Return the collision rate for adsorption, and desorption from K.

    If adsorption goes uphill, its ΔE is its barrier.
    """
    (direction, gas), temperature = adsorption, energies.temperatures
    sign = 1 if direction == 0 else -1
    barrier, gibbs = (sign * change.energy).clip(0), sign * change.standard
    hits = (sticking or 1) * _collisions(gas, area, energies)
    constants = hits * boltzmann(np.array([barrier, barrier - gibbs]), temperature)
    exact = np.full_like(barrier, 0 if energies.calibration else np.nan)
    errors, models = np.array([exact, change.error]), ["collision"] * len(temperature)
    # Breaking a bond usually has a barrier, which only a sticking coefficient stands in for.
    adsorbed = step.states[1 - direction]
    if not sticking and any(energies.graphs[each] != energies.graphs[gas] for each in adsorbed):
        # Nor can the fragments recombine faster than over no barrier at all.
        fastest = eyring(np.zeros_like(barrier), temperature)
        is_capped = constants[1] > fastest
        capped = np.array([eyring(gibbs.clip(0), temperature), fastest])
        constants = np.where(is_capped, capped, constants)
        errors = np.where(is_capped, errors[::-1], errors)
        models = np.where(is_capped, NO_BARRIER, UPPER_LIMIT).tolist()
    order = [direction, 1 - direction]
    return _Rates(constants[order], errors[order], [*models])


def _adsorption_in(step: Step) -> _Adsorption | None:
    """Return the adsorption, if a step without a transition state is one molecule meeting sites."""
    if step.transition_state:
        return None
    for direction, (start, end) in enumerate([step.states, step.states[::-1]]):
        gas, *others = [each for each in start if each != SITE] or [SITE]
        is_lone = not others and gas.phase is Phase.GAS and start[gas] == 1
        is_whole = all(count.denominator == 1 for count in end.values())
        if is_lone and is_whole and all(each.phase is Phase.ADSORBED for each in end):
            return _Adsorption(direction, gas)
    return None


def _collisions(gas: Species, area: float, energies: SurfaceEnergies) -> Floats:
    """Return how often a gas at 1 bar strikes ``area`` Å², in 1/s."""
    molecule = energies.choices[gas].used[0].document  # which may have isotopes
    assert molecule is not None
    return collisions(molecule.geometry.to_atoms().get_masses().sum(), area, energies.temperatures)


def _gases(side: Side) -> dict[Species, Fraction]:
    return {each: count for each, count in side.items() if each.phase is Phase.GAS}


def _sticking(
    steps: list[Step], energies: SurfaceEnergies, adsorbing: list[Species]
) -> dict[Species, float]:
    """Return the user's sticking coefficients, each of which must be for a gas that adsorbs."""
    sticking = energies.options.by_species("sticking", steps)
    if unused := {gas.name for gas in sticking} - {gas.name for gas in adsorbing}:
        raise SettingsError(
            f"the sticking coefficient of {min(unused)} needs a step in which it alone adsorbs, "
            "without a transition state"
        )
    return sticking


def _finite(values: Floats) -> Floats:
    """Flatten, with NaN for infinity: a cold K can overflow, and JSON has no infinity."""
    return np.where(np.isinf(values), np.nan, values).ravel()
