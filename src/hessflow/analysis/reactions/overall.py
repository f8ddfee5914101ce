"""Each cycle's overall reaction beside experiment, and the potentials that a pathway needs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from ase import units
from pandas import DataFrame, concat

from hessflow.analysis.columns import Row
from hessflow.analysis.reactions.energies import SurfaceEnergies
from hessflow.analysis.reactions.routes import Route, reversed_step
from hessflow.readers.reactions.steps import Step

LARGE_ERROR = 0.1  # eV, in a gas reaction; at 500 K it is a factor of 10 in K


def overall_table(
    steps: Sequence[Step], routes: Sequence[Route], energies: SurfaceEnergies
) -> DataFrame:
    """Return one row for each route and condition.

    Steps that make no cycle still have a limiting potential, as route 0.
    """
    tables = []
    for number, route in enumerate(routes, 1):
        counts = route.multiplicities
        taken = [steps[n] if count > 0 else reversed_step(steps[n]) for n, count in counts.items()]
        named = {steps[n].name: count for n, count in counts.items()}
        table = energies.grid.assign(
            **_beside_experiment(route.overall, energies), **_limits(taken, energies)
        )
        if electrons := float(route.overall.electrons):
            table = _with_equilibrium(table, electrons)
        table.insert(0, "multiplicities", [named] * len(table))
        table.insert(0, "overall_reaction", str(route.overall))
        table.insert(0, "route", number)
        tables.append(table)
    if not routes and (limits := _limits(steps, energies)):
        tables.append(energies.grid.assign(route=0, **limits))
    return concat(tables, ignore_index=True) if tables else DataFrame()


def _beside_experiment(overall: Step, energies: SurfaceEnergies) -> dict[str, Any]:
    change = energies.changes([(overall.reactants, overall.products)]).row(0)
    measured = change.standard + energies.deviation(overall)
    decade = units.kB * energies.temperatures * np.log(10)
    return {
        "overall_delta_g_ev": change.gibbs,
        "overall_delta_g_standard_ev": change.standard,
        "experiment_delta_g_standard_ev": measured,
        "overall_log10_equilibrium_constant": -change.standard / decade,
        "experiment_log10_equilibrium_constant": -measured / decade,
    }


def _limits(steps: Sequence[Step], energies: SurfaceEnergies) -> dict[str, Any]:
    """Return the potential at which the last transfer of charge turns downhill, and that step.

    Steps that both oxidise and reduce have none.
    """
    transfers = [step for step in steps if step.electrons]
    electrons = np.array([float(step.electrons) for step in transfers])
    if len(set(np.sign(electrons))) != 1:
        return {}
    gibbs = energies.changes([(step.reactants, step.products) for step in transfers]).gibbs
    thresholds = energies.grid["potential_v"].to_numpy() + gibbs / electrons[:, None]
    last = (np.sign(electrons[0]) * thresholds).argmax(axis=0)  # NaN wins
    limit = thresholds[last, np.arange(len(last))]
    names = np.array([step.name for step in transfers], dtype=object)
    columns = {
        "potential_scale": energies.options.scale.upper(),
        "limiting_potential_v": limit,
        "limiting_step": np.where(np.isnan(limit), None, names[last]),
    }
    if chemical := [step for step in steps if not step.electrons]:
        gibbs = energies.changes([(step.reactants, step.products) for step in chemical]).gibbs
        columns["largest_chemical_step_ev"] = gibbs.max(axis=0)
    return columns


def _with_equilibrium(table: DataFrame, electrons: float) -> DataFrame:
    """Add the potential at which the cycle costs nothing, and how far the limit is beyond it."""
    equilibrium = table["potential_v"] + table["overall_delta_g_ev"] / electrons
    error = table["overall_delta_g_standard_ev"] - table["experiment_delta_g_standard_ev"]
    limit = table.get("limiting_potential_v", np.nan)
    return table.assign(
        electrons=electrons,
        equilibrium_potential_v=equilibrium,
        experiment_equilibrium_potential_v=equilibrium - error / electrons,
        overpotential_v=np.sign(electrons) * (limit - equilibrium),
    )


def disagreements(overall: DataFrame) -> Iterator[str]:
    """Yield a sentence for each method and gas reaction that is far from experiment."""
    if "experiment_delta_g_standard_ev" not in overall:
        return
    errors = overall["overall_delta_g_standard_ev"] - overall["experiment_delta_g_standard_ev"]
    far = overall.assign(error=errors)[errors.abs() > LARGE_ERROR]
    worst_first = far.sort_values("error", key=abs, ascending=False, kind="stable")
    for row in worst_first.drop_duplicates(["method", "overall_reaction"]).to_dict("records"):
        yield _disagreement(row)


def _disagreement(row: Row) -> str:
    error, temperature = row["error"], row["temperature_k"]
    decades = abs(error) / (units.kB * temperature * np.log(10))
    size = f"K is {decades:.1f} orders of magnitude too {'small' if error > 0 else 'large'}"
    return (
        f"With {row['method']}, ΔG° of {row['overall_reaction']} is {abs(error):.2f} eV "
        f"{'above' if error > 0 else 'below'} experiment at {temperature:g} K, so {size}."
    )
