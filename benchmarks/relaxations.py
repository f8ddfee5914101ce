"""Time relaxations beside ASE's BFGS with the package's own calculator.

python -m benchmarks.relaxations sevennet:7net-0 DATA/oc20-relaxed.traj@1::3
"""

import sys
import time
import warnings
from statistics import geometric_mean

import numpy as np
from ase.io import read
from ase.optimize import BFGS

from benchmarks.models import stock_calculator
from hessflow import MLVibrationMaker
from hessflow.methods.relax import relax
from hessflow.potentials import load_potential
from hessflow.structures.indices import is_fixed


def compare(atoms, potential, calculator, settings):
    """The ratios of the force calls and of the times, and a line that describes both runs."""
    atoms, started = atoms.copy(), time.perf_counter()
    bound = potential.bind(atoms, np.flatnonzero(~is_fixed(atoms)))
    relaxed, ours = relax(bound, atoms, settings)
    between = time.perf_counter()
    atoms.calc = relaxed.calc = calculator
    with BFGS(atoms, logfile=None) as theirs:
        converged = theirs.run(settings.fmax, settings.max_steps)
    seconds = between - started, time.perf_counter() - between
    gap = relaxed.get_potential_energy() - atoms.get_potential_energy()
    line = (
        f"{atoms.get_chemical_formula():20} {ours.steps:3} steps in {seconds[0]:.2f} s "
        f"({ours.converged}), BFGS {theirs.nsteps:3} in {seconds[1]:.2f} s ({converged}); "
        f"ends {1000 * gap:+.0f} meV from it"
    )
    return (theirs.nsteps + 1) / (ours.steps + 1), seconds[1] / seconds[0], line


def main(name, file):
    warnings.simplefilter("ignore")
    settings, ratios = MLVibrationMaker(name, relax=True).settings().relax, []
    sides = load_potential(name), stock_calculator(name)
    structures = read(file, ":" if "@" not in file else None)
    compare(structures[0], *sides, settings.model_copy(update={"max_steps": 3}))  # to warm up
    for atoms in structures:
        *both, line = compare(atoms, *sides, settings)
        ratios.append(both)
        print(line, flush=True)
    for gain, each in zip(("fewer calls", "less time"), np.transpose(ratios), strict=True):
        print(f"{geometric_mean(each):.1f}× {gain}, from {min(each):.1f} to {max(each):.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
