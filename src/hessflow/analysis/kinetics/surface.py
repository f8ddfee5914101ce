"""The steady states of one surface, and how its turnovers respond to energies and temperature."""

from functools import cached_property

import numpy as np
from ase import units
from pandas import MultiIndex

from hessflow.analysis.kinetics.model import KineticModel, alone
from hessflow.analysis.reactions.energies import SurfaceEnergies
from hessflow.analysis.reactions.rates import NO_BARRIER, UPPER_LIMIT, given_barrier, rate_constants
from hessflow.arrays import Floats
from hessflow.physics.kinetics.bistability import other_turnovers
from hessflow.physics.kinetics.network import Energies
from hessflow.physics.kinetics.steady_state import steady_states
from hessflow.readers.reactions import Species

NOT_CONVERGED, POISONED, ASSUMED_RATE = "not_converged", "poisoned", "assumed_rate"  # flags
BISTABLE = "bistable"
NOTABLE_CONTROL = 0.1
NEGLIGIBLE_CONTROL = 1e-3
TEMPERATURE_STEP = 1e-5  # relative, for the slopes of the free energies


class SurfaceKinetics:
    """A model's steady states on one surface, at each row of the surface's grid of conditions.

    Attributes
    ----------
    inputs, solution
        The solver's `Energies` and `SteadyStates`.
    states
        The model's species, then its transition states.
    """

    def __init__(self, model: KineticModel, energies: SurfaceEnergies) -> None:
        self.model, self.energies = model, energies
        self.rates = rate_constants(model.steps, energies)
        self.inputs = model.energies(energies, self.rates)
        self.solution = steady_states(model.network, self.inputs)
        colder, warmer = self._nudged(1 - TEMPERATURE_STEP), self._nudged(1 + TEMPERATURE_STEP)
        self._warming = list(map(np.subtract, warmer[:3], colder[:3]))
        saddles = dict.fromkeys(filter(None, (step.transition_state for step in model.steps)))
        self.states: list[Species] = [*model.species, *saddles]

    @property
    def coverages(self) -> Floats:
        """(condition, species): the fraction that each takes of its kind of site."""
        return self.solution.amounts / self.model.network.full

    @cached_property
    def other_turnovers(self) -> Floats:
        """(condition, gas): in a second steady state, which a covered surface stays in; or NaN."""
        return other_turnovers(self.model.network, self.inputs, self.solution)

    def inputs_at(self, temperatures: Floats) -> Energies:
        """Return the solver's energies at other temperatures, and at the first pressures."""
        other = self.energies.at(temperatures.tolist())
        inputs = self.model.energies(other, rate_constants(self.model.steps, other))
        return inputs._replace(log_pressures=self.inputs.log_pressures[[0] * len(temperatures)])

    def _nudged(self, factor: float) -> Energies:
        """Return the solver's energies at each condition, with its temperature times a factor."""
        temperatures = np.array(self.energies.options.temperature)
        other = self.energies.at((temperatures * factor).tolist())
        inputs = self.model.energies(other, rate_constants(self.model.steps, other))
        own = self.energies.grid.assign(temperature_k=self.energies.temperatures * factor)
        rows = MultiIndex.from_frame(own[other.grid.columns])
        return inputs.at(MultiIndex.from_frame(other.grid).get_indexer(rows))

    def apparent_activation(self, gas: int) -> Floats:
        """Return kT² ∂ln(turnover)/∂T at fixed pressures, in eV; (condition,)."""
        found, (tops, surface, gases) = self.solution, self._warming
        change = (found.orders[:, gas] * gases).sum(axis=1)
        change -= (found.step_control[:, gas] * tops).sum(axis=1)
        change -= (found.species_control[:, gas] * surface).sum(axis=1)
        return units.kB * self.energies.temperatures * change / (2 * TEMPERATURE_STEP)

    def control(self, gas: int) -> Floats:
        """Return the degrees of rate control (condition, state or given barrier)."""
        by_step = self.solution.step_control[:, gas]
        tops = by_step @ self._saddles, by_step[:, self.model.given_barriers]
        return np.hstack([self.solution.species_control[:, gas], *tops])

    def effects(self, gas: int) -> Floats:
        """Return −∂ln(turnover)/∂(G/kT) of each stored energy, (condition, state).

        This is the degree of rate control, except that where a step has no barrier of its own,
        the top moves with one of its sides.
        """
        follows = np.array([each.follows for each in self.rates]).transpose(1, 2, 0)
        reactants, saddles, products = follows * self.solution.step_control[:, gas]
        sides = self.model.network.surface
        by_species = reactants @ sides[0] + products @ sides[1]
        by_species += self.solution.species_control[:, gas]
        return np.hstack([by_species, saddles @ self._saddles])

    def barrier_effects(self, gas: int) -> Floats:
        """Return the same (condition, given barrier); it is 0 where a side lies above the top."""
        effects = self.solution.step_control[:, gas, self.model.given_barriers]
        for column, number in zip(effects.T, self.model.given_barriers, strict=True):
            step = self.model.steps[number]
            (standard,) = self.energies.changes([(step.reactants, step.products)]).standard
            column *= given_barrier(step, standard) > standard.clip(0)
        return effects

    def log_errors(self, gas: int, energy_error: float | None) -> Floats:
        """Return the error that each state and given barrier gives ln(turnover), to first order.

        States that stand for one result share its error, which the first of them carries. It is
        NaN without a source of errors, or if the calibration cannot judge a state that matters.
        """
        effects, given = self.effects(gas), self.barrier_effects(gas)
        if not (energy_error or self.energies.calibration):
            return np.nan * np.hstack([effects, given])
        confirmed = self.energies.confirmed
        stored = [alone(s) if s.has_slab and s not in confirmed else {} for s in self.states]
        errors = np.zeros_like(effects)
        if self.energies.calibration:
            errors = self.energies.changes([({}, each) for each in stored]).error.T
        errors = np.hypot(errors, energy_error or 0) * np.array(stored, dtype=bool)
        ids, rows = self.ids, np.arange(len(effects))[:, None]
        first = np.array([(ids == own[:, None]).argmax(axis=1) for own in ids.T]).T
        shared = np.zeros_like(effects)
        np.add.at(shared, (rows, first), effects)
        errors[np.isnan(errors) & (abs(shared) < NEGLIGIBLE_CONTROL)] = 0
        shifts = np.hstack([shared * errors, given * (energy_error or 0)])
        return abs(shifts) / (units.kB * self.energies.temperatures[:, None])

    @cached_property
    def ids(self) -> np.ndarray:
        """(condition, state): the id of the result that is used; empty for a free site."""
        by_state = (self.energies.ids(alone(each)) for each in self.states)
        return np.array([[row[0] if row else "" for row in rows] for rows in by_state]).T

    def flags(self, gas: int) -> list[list[str]]:
        """Return the flags at each condition: those of the results, and the steady state's own."""
        found, steps = self.solution, self.model.steps
        stored = dict.fromkeys(str(flag) for step in steps for flag in self.energies.flags(step))
        is_limit = np.array(
            [[m in (UPPER_LIMIT, NO_BARRIER) for m in each.models] for each in self.rates]
        ).T
        free = self.coverages[:, self.model.network.clean > 0]
        own = {
            NOT_CONVERGED: ~found.converged,
            POISONED: ~found.turnovers.any(axis=1) & (free < 1e-50).any(axis=1),
            BISTABLE: np.isfinite(self.other_turnovers[:, gas]),
            ASSUMED_RATE: (abs(found.step_control[:, gas]) * is_limit > NOTABLE_CONTROL).any(
                axis=1
            ),
        }
        raised = zip(*(each.tolist() for each in own.values()), strict=True)
        return [[*stored, *(f for f, up in zip(own, row, strict=True) if up)] for row in raised]

    @cached_property
    def _saddles(self) -> Floats:
        """(step, transition state): 1 where it is the step's."""
        saddles = self.states[len(self.model.species) :]
        is_own = [[step.transition_state == each for each in saddles] for step in self.model.steps]
        return np.array(is_own, dtype=float)
