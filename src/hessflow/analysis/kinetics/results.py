"""Turnovers, coverages and rate control of a set of steps, from a store."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from ase import units
from pandas import DataFrame, concat
from scipy.optimize import linprog

from hessflow import defaults
from hessflow.analysis.columns import Row
from hessflow.analysis.export import records
from hessflow.analysis.kinetics.model import KineticModel, alone, element_counts
from hessflow.analysis.kinetics.surface import (
    ASSUMED_RATE,
    BISTABLE,
    NOT_CONVERGED,
    POISONED,
    SurfaceKinetics,
)
from hessflow.analysis.reactions import results
from hessflow.analysis.reactions.results import (
    ABOUT_THE_COLUMNS,
    ReactionEnergies,
    reaction_energies,
)
from hessflow.analysis.reactions.states import species_name
from hessflow.arrays import Floats
from hessflow.errors import SettingsError, setting
from hessflow.readers.reactions import Phase, Reactions, Species, read_reactions
from hessflow.readers.reactions.notation import parse_species
from hessflow.readers.reactions.steps import atoms_in
from hessflow.store import StoreArgument, accepts_location

EXPLAINED = results.EXPLAINED | {
    NOT_CONVERGED: "The surface never settled; it may oscillate.",
    POISONED: "An adsorbate that cannot leave at these pressures has filled the sites.",
    BISTABLE: "There is a second steady state, in which a surface stays if it starts covered.",
    ASSUMED_RATE: "A step that controls the rate has no barrier of its own, only an upper limit.",
}


class ReactionKinetics:
    """The mean-field steady state of some steps, on each surface and at each condition.

    Every table starts with ``surface``, ``method`` and the `conditions`. docs/kinetics.md lists
    the other columns. What does not apply or did not converge is NaN.

    Attributes
    ----------
    product : str
        The gas whose turnover the rate control, orders, activation energy and error bar are of.
    conditions : list of str
        The columns that hold the conditions, such as ``temperature_k``.
    energies : ReactionEnergies
        The free energies and rate constants behind it.
    """

    def __init__(
        self,
        model: KineticModel,
        energies: ReactionEnergies,
        product: str | None = None,
        energy_error: float | None = None,
    ) -> None:
        self.model, self.energies, self.conditions = model, energies, energies.conditions
        self.energy_error = energy_error
        named = _find(product, model.gases, "product") if product else None
        if named is not None and not model.is_converted[named]:
            raise SettingsError(f"no cycle of these steps makes or uses {product}")
        self.surfaces = [SurfaceKinetics(model, each) for each in energies.surfaces]
        self._state_names = [species_name(each, model.steps) for each in self.surfaces[0].states]
        self._state_names += [f"TS({model.steps[n].name})" for n in model.given_barriers]
        self.product_index = self._main_product() if named is None else named
        self.product = gas_name(model.gases[self.product_index])

    @cached_property
    def summary(self) -> DataFrame:
        """One row for each surface and condition: the product's turnover, and what sets it."""
        steps = np.array([step.name for step in self.model.steps], dtype=object)

        def columns(surface: SurfaceKinetics) -> dict[str, Any]:
            states = np.array(self._state_names, dtype=object)
            errors = surface.log_errors(self.product_index, self.energy_error)
            with np.errstate(over="ignore"):
                factor = np.exp(np.linalg.norm(errors, axis=1))
            return {
                "product": self.product,
                "turnover_per_s": surface.solution.turnovers[:, self.product_index],
                "other_turnover_per_s": surface.other_turnovers[:, self.product_index],
                "turnover_error_factor": factor,
                "error_mostly_from": _largest(errors, states),
                "apparent_activation_ev": surface.apparent_activation(self.product_index),
                "controlling_step": _largest(
                    surface.solution.step_control[:, self.product_index], steps
                ),
                "most_abundant": self._most_abundant(surface.coverages),
                "converged": surface.solution.converged,
                "flags": surface.flags(self.product_index),
            }

        return self._table(columns)

    @cached_property
    def gases(self) -> DataFrame:
        """Each gas's turnover, selectivity and reaction order, by surface and condition."""
        is_neutral = np.array([each.phase is Phase.GAS for each in self.model.gases])
        has_pressure = is_neutral & [not each.is_liquid for each in self.model.gases]
        atoms = [element_counts(alone(each)) for each in self.model.gases]
        traced = [min(own, key=_as_a_tracer, default=None) for own in atoms]
        counts = np.array([[own.get(symbol or "", 0) for own in atoms] for symbol in traced])

        def columns(surface: SurfaceKinetics) -> dict[str, Any]:
            turnovers, orders = surface.solution.turnovers, surface.solution.orders
            shares = [_shares(turnovers * own)[:, gas] for gas, own in enumerate(counts)]
            return {
                "turnover_per_s": turnovers,
                "selectivity": np.where(is_neutral, np.transpose(shares), np.nan),
                "selectivity_basis": _blanked(
                    np.tile(np.array(traced), (len(turnovers), 1)), ~is_neutral
                ),
                "reaction_order": np.where(has_pressure, orders[:, self.product_index], np.nan),
            }

        return self._table(columns, gas=list(map(gas_name, self.model.gases)))

    @cached_property
    def steps(self) -> DataFrame:
        """Each step's rates, reversibility and degree of rate control, by surface and condition."""

        def columns(surface: SurfaceKinetics) -> dict[str, Any]:
            found, thermal = surface.solution, units.kB * surface.energies.temperatures[:, None]
            with np.errstate(over="ignore"):
                reversibility = np.exp(-found.affinities)
            runs_both_ways = found.one_way_rates.all(axis=1)
            return {
                "net_rate_per_s": found.net_rates,
                "rate_forward_per_s": found.one_way_rates[:, 0],
                "rate_reverse_per_s": found.one_way_rates[:, 1],
                "reversibility": np.where(found.one_way_rates[:, 0] > 0, reversibility, np.nan),
                "delta_g_ev": np.where(runs_both_ways, -thermal * found.affinities, np.nan),
                "rate_control": found.step_control[:, self.product_index],
            }

        steps = self.model.steps
        return self._table(columns, step=[s.name for s in steps], reaction=list(map(str, steps)))

    @cached_property
    def states(self) -> DataFrame:
        """The coverage and rate control of each free site, adsorbate and transition state."""

        def columns(surface: SurfaceKinetics) -> dict[str, Any]:
            saddles = len(self._state_names) - len(self.model.species)
            ids = np.pad(
                surface.ids, [(0, 0), (0, len(self.model.given_barriers))], constant_values=""
            )
            errors = surface.log_errors(self.product_index, self.energy_error)
            return {
                "coverage": np.pad(
                    surface.coverages, [(0, 0), (0, saddles)], constant_values=np.nan
                ),
                "rate_control": surface.control(self.product_index),
                "effect": np.hstack(
                    [
                        surface.effects(self.product_index),
                        surface.barrier_effects(self.product_index),
                    ]
                ),
                "error_share": _shares(errors**2),
                "id": _blanked(ids, ids == ""),
            }

        return self._table(columns, state=self._state_names)

    def controlling_states(self, least: float = defaults.LEAST_EFFECT) -> DataFrame:
        """Return the stored results that the turnover depends on, most important first.

        These are the ones to check with DFT.

        Parameters
        ----------
        least
            The smallest ``effect`` to list. An effect of 1 means a factor of e for an error of kT.

        Returns
        -------
        pandas.DataFrame
            For each surface and result, its row of `states` at the condition where it matters
            most.
        """
        stored = self.states[self.states["id"].notna() & (self.states["effect"].abs() >= least)]
        ranked = stored.sort_values("effect", key=abs, ascending=False, kind="stable")
        return ranked.drop_duplicates(["surface", "method", "id"]).reset_index(drop=True)

    def binding_energies(self, adsorbate: str) -> tuple[DataFrame, str]:
        """Return an adsorbate's ΔE from the smallest gases that make it, and those gases.

        Parameters
        ----------
        adsorbate
            As in the steps, like ``O*``.

        Returns
        -------
        tuple
            `summary` with a column ``binding_energy_ev``, and a text like "0.5 O2".
        """
        adsorbates = [each for each in self.model.species if each.phase is Phase.ADSORBED]
        species = adsorbates[_find(adsorbate, adsorbates, "adsorbate")]
        source = _smallest_source(species, [g for g in self.model.gases if g.phase is Phase.GAS])
        energies = [
            each.changes([(source, alone(species))]).energy for each in self.energies.surfaces
        ]
        terms = (f"{count:+.3g} {gas_name(gas)}" for gas, count in source.items())
        text = " ".join(terms).replace("+1 ", "+").replace("-1 ", "-").removeprefix("+")
        return self.summary.assign(binding_energy_ev=np.ravel(energies)), text

    def records(self) -> list[Row]:
        """Return one object for each surface and condition, with all tables nested in it."""
        rows = records(self.summary)
        nested = {
            "turnover_per_s": (self.gases, "gas", "turnover_per_s"),
            "selectivity": (self.gases, "gas", "selectivity"),
            "reaction_orders": (self.gases, "gas", "reaction_order"),
            "coverages": (self.states, "state", "coverage"),
            "net_rate_per_s": (self.steps, "step", "net_rate_per_s"),
            "reversibility": (self.steps, "step", "reversibility"),
            "rate_control": (self.steps, "step", "rate_control"),
            "state_rate_control": (self.states, "state", "rate_control"),
            "error_shares": (self.states, "state", "error_share"),
        }
        for key, (table, by, column) in nested.items():
            values = table[column].to_numpy().reshape(len(rows), -1)
            count = len(self.model.species) if key == "coverages" else values.shape[1]
            names = table[by].iloc[:count].tolist()
            for row, own in zip(rows, _blanked(values, np.isnan(values)).tolist(), strict=True):
                row[key] = dict(zip(names, own, strict=False))
        reactions = {step.name: str(step) for step in self.model.steps}
        bases = self.gases.iloc[: len(self.model.gases)].dropna(subset="selectivity_basis")
        basis = dict(zip(bases["gas"], bases["selectivity_basis"], strict=True))
        return [row | {"selectivity_basis": basis, "steps": reactions} for row in rows]

    @property
    def notes(self) -> list[str]:
        """The `caption_notes`, and then advice on the doubts among them."""
        return self.caption_notes + self.energies.advice

    @property
    def caption_notes(self) -> list[str]:
        """The definitions and settings."""
        notes = [
            "Mean-field steady states, as reached from the clean surface. Rates are per site and "
            f"second. Rate control, orders and the activation energy are of {self.product}."
        ]
        if dead_ends := self.model.dead_ends:
            names = ", ".join(step.name for step in dead_ends)
            notes.append(f"Steps in no cycle, which only come to equilibrium: {names}.")
        if self.energy_error:
            notes.append(
                f"The error factor is to first order, for independent errors of "
                f"{self.energy_error:g} eV in each adsorbate, transition state and given barrier."
            )
        grid = self.energies.surfaces[0].options.pressure_columns(self.model.steps)
        unset = [g for g in self.model.gases if g.phase is Phase.GAS and not g.is_liquid]
        if unset := [each for each in unset if each not in grid]:
            notes.append(f"At 1 bar, as no pressure is given: {', '.join(map(gas_name, unset))}.")
        return notes + [each for each in self.energies.caption_notes if each != ABOUT_THE_COLUMNS]

    def _most_abundant(self, coverages: Floats) -> list[str | None]:
        """Name what covers most of each kind of site, at each condition."""
        names = np.array(list(map(str, self.model.species)), dtype=object)
        sites = np.array([each.site for each in self.model.species])
        kinds = (sites == kind for kind in self.model.abundance)
        by_kind = [_largest(coverages[:, own], names[own]) for own in kinds]
        return [own[0] and ", ".join(own) for own in zip(*by_kind, strict=True)]

    def _main_product(self) -> int:
        """Choose the gas that is made most, of those that the steps are written to make."""
        is_made = self.model.network.gas_change.sum(axis=1) > 0
        turnovers = np.vstack([each.solution.turnovers for each in self.surfaces])
        elements = {symbol for each in self.model.gases for symbol in atoms_in(alone(each))}
        by_product = None if elements <= {"H", "O"} else "H2O"
        shares = np.nansum(_shares(turnovers) * (turnovers > 0), axis=0).round(6)

        def rank(number: int) -> tuple[float, ...]:
            gas = self.model.gases[number]
            is_of_interest = gas.phase is Phase.GAS and gas.name != by_product
            return is_made[number], is_of_interest, gas.phase is Phase.GAS, shares[number]

        return max(np.flatnonzero(self.model.is_converted).tolist(), key=rank)

    def _table(
        self, columns: Callable[[SurfaceKinetics], dict[str, Any]], **labels: list[str]
    ) -> DataFrame:
        """Stack the surfaces' ``columns``, each by condition and then by the ``labels``."""
        tables = []
        for (name, method), surface in zip(self.energies.names, self.surfaces, strict=True):
            table = DataFrame({"surface": [name], "method": [method]})
            table = table.merge(surface.energies.grid, how="cross")
            if labels:
                table = table.merge(DataFrame(labels), how="cross")
            tables.append(table.assign(**{k: _cells(v) for k, v in columns(surface).items()}))
        return concat(tables, ignore_index=True)


@accepts_location
def reaction_kinetics(
    reactions: Reactions,
    store: StoreArgument,
    *,
    product: str | None = None,
    energy_error: float | None = None,
    **options: Any,
) -> ReactionKinetics:
    """Find the mean-field steady state of a mechanism from stored results.

    Parameters
    ----------
    reactions
        Steps as text, the `Path` of a file of steps, or a list of these.
    store
        An open store, or its location.
    product
        The gas whose turnover is analysed. The default is the main product.
    energy_error
        In eV: the error of each adsorbate's and transition state's energy, for error bars.
    **options
        As for `reaction_energies`, such as ``temperature`` in K and ``pressure`` in bar.

    Returns
    -------
    ReactionKinetics
        Turnovers, coverages and rate control, on each surface and at each condition.

    Raises
    ------
    SettingsError
        If no cycle closes, a step has no rate constant, or a species has no usable result.
    """
    if energy_error is not None and not 0 < energy_error < math.inf:
        raise SettingsError(f"{setting('energy_error')} must be above 0 eV, not {energy_error}")
    mechanism = read_reactions(reactions)
    steps = mechanism.steps
    KineticModel(steps, {})  # a fault of the steps is told before any result is looked for
    energies = reaction_energies(mechanism, store, **options)
    model = KineticModel(steps, energies.surfaces[0].options.abundance)
    return ReactionKinetics(model, energies, product, energy_error)


def gas_name(gas: Species) -> str:
    """Return it as it was written, without ``(g)``."""
    return str(gas).replace("(g)", "")


def _as_a_tracer(symbol: str) -> tuple[int, str]:
    """Order elements as selectivities are counted in them: C, then any other, O, and H."""
    return {"C": 0, "O": 2, "H": 3}.get(symbol, 1), symbol


def _find(name: str, among: Sequence[Species], role: str) -> int:
    """Return the place of the species with this name, in any spelling."""
    written = [gas_name(each) for each in among]
    if name in written:
        return written.index(name)
    if (wanted := parse_species(name)) in among:
        return among.index(wanted)
    raise SettingsError(f"the {role} {name} is none of {', '.join(written)}")


def _smallest_source(adsorbate: Species, gases: list[Species]) -> dict[Species, Any]:
    """Return the sum of gases with the adsorbate's atoms that moves the fewest atoms about."""
    atoms = DataFrame([atoms_in(alone(each)) for each in [adsorbate, *gases]]).fillna(0)
    wanted, made_of = atoms.iloc[0].to_numpy(float), atoms.iloc[1:].to_numpy(float).T
    cost = made_of.sum(axis=0) + 1e-3 * made_of.sum(axis=0) ** 2
    best = linprog(np.r_[cost, cost], A_eq=np.hstack([made_of, -made_of]), b_eq=wanted)
    if not best.success:
        raise SettingsError(f"no sum of the gases in these steps has the atoms of {adsorbate}")
    counts = np.subtract(*best.x.reshape(2, -1))
    return {gases[n]: counts[n] for n in np.argsort(-counts) if abs(counts[n]) > 1e-9}


def _shares(values: Floats) -> Floats:
    """Return each value's share among those of its sign in its row."""
    made, used = (np.maximum(sign * values, 0).sum(axis=1, keepdims=True) for sign in (1, -1))
    with np.errstate(invalid="ignore"):
        return abs(values) / np.where(values >= 0, made, used)


def _largest(values: Floats, names: np.ndarray) -> np.ndarray:
    """Return the name of each row's largest value; None if any is unknown."""
    return _blanked(names[values.argmax(axis=1)], np.isnan(values).any(axis=1))


def _blanked(values: np.ndarray, is_missing: Any) -> np.ndarray:
    """Return the values as objects, with None for the missing."""
    return np.where(is_missing, np.array(None), values)


def _cells(values: Any) -> Any:
    """Flatten an array, with NaN for the infinity that JSON lacks."""
    if not isinstance(values, np.ndarray):
        return values
    return (np.where(np.isinf(values), np.nan, values) if values.dtype == float else values).ravel()
