"""Steady states with rate control, beside Cantera and CatMAP on the same exported model.

python -m benchmarks.kinetics [catmap.tar.gz]

The job is 1,000 conditions of a 20-step mechanism. Cantera solves once more for each step's rate
control. It runs in its fastest way, from the last condition's coverages, and then every fifth
condition from a clean surface, as hessflow does. CatMAP runs a few neighbouring conditions. Times
are scaled to 1,000.
"""

import sys
import tempfile
import time
from pathlib import Path

import cantera
import numpy as np

from hessflow.analysis.kinetics.cantera import cantera_mechanism
from hessflow.analysis.kinetics.catmap import catmap_model
from hessflow.physics.kinetics.bistability import other_turnovers
from hessflow.physics.kinetics.steady_state import steady_states
from tests.analysis.kinetics.methanol import methanol_energies, methanol_model
from tests.analysis.kinetics.peers import catmap_steady_state, unpack_catmap
from tests.physics.kinetics.mechanisms import random_energies, random_network

NUDGE = 1e-2  # of a rate constant, for Cantera's rate control
CATMAP_POINTS = 4


def timed(function, *arguments):
    """Return its result, and the best processor time of three."""
    times = []
    for _ in range(3):
        start = time.process_time()
        result = function(*arguments)
        times.append(time.process_time() - start)
    return result, min(times)


def by_cantera(file, temperatures, pressures, from_clean):
    """Return the turnover of methanol and its rate control; NaN where Cantera gives up."""
    surface = cantera.Interface(str(file), "surface")
    gas = surface.adjacent["gas"]
    methanol = surface.kinetics_species_index("CH3OH")
    rates = np.full((len(temperatures), 1 + surface.n_reactions), np.nan)
    surface.advance_coverages(1e3)
    for row, temperature, own in zip(rates, temperatures, pressures, strict=True):
        gas.TPX = temperature, own.sum() * 1e5, own
        surface.TP = gas.TP
        if from_clean:
            surface.coverages = {"*": 1}
            surface.advance_coverages(1e6, rtol=1e-3, atol=1e-12)
        for number in range(len(row)):
            surface.set_multiplier(1)
            if number:
                surface.set_multiplier(1 + NUDGE, number - 1)
            try:
                surface.advance_coverages_to_steady_state()
            except cantera.CanteraError:
                continue
            row[number] = surface.net_production_rates[methanol] / surface.site_density
    return rates[:, 0], (rates[:, 1:] / rates[:, :1] - 1) / NUDGE


def main(catmap=None):
    model, folder = methanol_model(), Path(tempfile.mkdtemp())
    methanol = list(map(str, model.gases)).index("CH3OH(g)")
    temperatures, hydrogen = np.meshgrid(np.linspace(450, 650, 40), np.geomspace(1, 100, 25))
    temperatures[1::2] = temperatures[1::2, ::-1]  # so that each condition is beside the last
    temperatures = temperatures.ravel()
    energies = methanol_energies(model, temperatures, hydrogen.ravel())
    found, ours = timed(steady_states, model.network, energies)
    print(f"hessflow {ours:8.2f} s   {found.converged.sum()} of {len(temperatures)} converged")
    _, search = timed(other_turnovers, model.network, energies, found)
    print(f"and      {search:8.2f} s   to look for second steady states, which the others do not")

    fitted = np.linspace(450, 650, 21)
    text, _ = cantera_mechanism(
        model, fitted, methanol_energies(model, fitted), np.ones(21), 6.0, ""
    )
    (file := folder / "methanol.yaml").write_text(text)
    for start, every in ("the last condition", 1), ("a clean surface", 5):
        some = slice(None, None, every)
        pressures = np.exp(energies.log_pressures[some])
        (turnovers, control), seconds = timed(
            by_cantera, file, temperatures[some], pressures, every > 1
        )
        agree = abs(turnovers / found.turnovers[some, methanol] - 1) < 0.01
        control_agrees = (abs(control - found.step_control[some, methanol]) < 0.01).all(axis=1)
        print(
            f"Cantera  {every * seconds:8.2f} s   {every * seconds / ours:.1f}×, from {start}; "
            f"{agree.mean():.0%} of turnovers and {control_agrees.mean():.0%} of rate control agree"
        )

    if catmap:
        fitted = np.array([550.0, 500, 600])
        energies = methanol_energies(model, fitted)
        setup, table, _ = catmap_model(
            model, fitted, energies, np.ones(3), "Cu", "energies.txt", ""
        )
        (folder / "methanol.mkm").write_text(setup)
        (folder / "energies.txt").write_text(table)
        total = np.exp(energies.log_pressures[0]).sum()
        theirs = catmap_steady_state(
            folder / "methanol.mkm",
            unpack_catmap(catmap, folder / "peer"),
            descriptor_ranges=[[550, 550], [total, 1.2 * total]],
            resolution=[1, CATMAP_POINTS],
            output_variables=["coverage", "turnover_frequency", "rate_control"],
        )
        seconds = theirs["seconds"] / theirs["points"] * len(temperatures)
        print(
            f"CatMAP   {seconds:8.0f} s   {seconds / ours:.0f}×, from {theirs['points']} conditions"
        )

    rng = np.random.default_rng(0)
    network = random_network(rng, 200)
    for count in 1, 20:
        found, seconds = timed(steady_states, network, random_energies(rng, network, count, 15))
        print(
            f"200 random steps, {len(network.clean)} species, {count} conditions: {seconds:.2f} s, "
            f"{found.converged.sum()} converged"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
