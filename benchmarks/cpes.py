"""Time CPES beside the paper's protocol, and check it against a dense grid.

    python -m benchmarks.cpes sevennet:7net-0 --oc20 DATA/oc20-relaxed.traj

Both sides get the same relaxed clean slab and the same number of orientations. hessflow's time is
the whole job, with its Hessians and the store. The baseline is a 0.5 Å grid on the primitive cell,
with a cold ASE BFGS to 0.03 eV/Å on the stock calculator from each of hessflow's own cold starts.
It would take hours, so a random sample of its relaxations is run and scaled. Times are CPU time.
"""

import argparse
import tempfile
import time
import warnings
from statistics import geometric_mean

import numpy as np
from ase import Atoms
from ase.build import add_adsorbate, fcc100, fcc111, fcc211, hcp0001
from ase.constraints import FixAtoms, Hookean
from ase.io import read
from ase.optimize import BFGS

from benchmarks.models import stock_calculator
from hessflow import CPESMaker, gibbs_correction, open_store, run
from hessflow.methods.cpes.layout import SLAB_RELAXATION
from hessflow.methods.cpes.molecule import SLACK, SPRING, Molecule
from hessflow.methods.cpes.relaxations import Starts
from hessflow.methods.relax import relax
from hessflow.potentials import load_potential
from hessflow.structures.adsorbate import find_adsorbate
from hessflow.structures.bonds import find_bonds
from hessflow.structures.indices import is_fixed
from tests.surfaces import FixCentreInPlane

ORIENTATIONS = 4
OC20_FRAMES = (0, 11, 21, 14, 3, 18, 5)


def built_systems():
    def upright(symbols, length):
        return Atoms(symbols, [(0, 0, 0), (0, 0, length)])

    amino = Atoms("NH2", [(0, 0, 0), (0.82, 0, 0.6), (-0.82, 0, 0.6)])
    formyl = Atoms("COH", [(0, 0, 0), (1.05, 0, 0.62), (-0.98, 0, 0.52)])
    for name, slab, adsorbate, height in [
        ("H/Pd(111)", fcc111("Pd", (3, 3, 3), a=3.94, vacuum=8), "H", 1.5),
        ("N/Ru(0001)", hcp0001("Ru", (3, 3, 3), vacuum=8), "N", 1.6),
        ("NO/Rh(111)", fcc111("Rh", (3, 3, 3), a=3.84, vacuum=8), upright("NO", 1.18), 1.8),
        ("NH2/Cu(111)", fcc111("Cu", (3, 3, 3), a=3.63, vacuum=8), amino, 1.9),
        ("HCO/Ni(100)", fcc100("Ni", (3, 3, 3), vacuum=8), formyl, 1.8),
        ("O/Pt(211)", fcc211("Pt", (3, 3, 3), a=3.97, vacuum=8), "O", 1.6),
        ("CO/Pd(211)", fcc211("Pd", (3, 3, 3), a=3.94, vacuum=8), upright("CO", 1.17), 1.8),
    ]:
        heights = slab.positions[:, 2]
        slab.set_constraint(FixAtoms(mask=heights < heights.max() - 1.7))
        add_adsorbate(slab, adsorbate, height, slab.positions[heights.argmax(), :2] + (0.4, 0.3))
        yield name, slab


def clean_slab(atoms, potential):
    slab = atoms.copy()
    del slab[find_adsorbate(atoms).indices]
    bound = load_potential(potential).bind(slab, np.flatnonzero(~is_fixed(slab)))
    return relax(bound, slab, SLAB_RELAXATION)[0]


def papers_protocol(document, calculator, sample):
    """Its force calls and seconds."""
    atoms, indices = document.geometry.to_atoms(), document.adsorbate_indices
    atoms.pbc = True
    bonds = find_bonds(atoms[indices])
    springs = [
        Hookean(indices[first], indices[second], SPRING, SLACK * length)
        for first, second, length in zip(*bonds[:2], bonds.distances, strict=True)
    ]
    fixed = FixAtoms(np.delete(np.arange(len(atoms)), indices))
    points = document.sampling.energy_map().group.grid(0.5).reshape(-1, 2)
    trials = Starts(Molecule(atoms, indices), document.hessian.matrix).cold(points, ORIENTATIONS)
    starts = np.concatenate([trial.starts for trial in trials])
    chosen = np.random.default_rng(0).permutation(starts)[:sample]
    started, calls = time.process_time(), 0
    for start in chosen:
        atoms.positions[indices], atoms.calc = start, calculator
        atoms.set_constraint([*springs, fixed, FixCentreInPlane(indices)])
        with BFGS(atoms, logfile=None) as optimiser:
            optimiser.run(fmax=0.03, steps=200)
        calls += optimiser.nsteps + 1
    return np.array([calls, time.process_time() - started]) * len(starts) / len(chosen)


def translation(document, temperature):
    return gibbs_correction(document, temperature=temperature).models


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("potential")
    parser.add_argument("--oc20", metavar="FILE", help="a file of structures")
    parser.add_argument("--sample", type=int, default=10, help="baseline relaxations to run")
    parser.add_argument("--dense", action="store_true", help="check accuracy instead of speed")
    parser.add_argument("--systems", default=":", help="a slice of the systems, like 0:7")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    systems = list(built_systems())
    for frame in OC20_FRAMES if arguments.oc20 else ():
        atoms = read(arguments.oc20, frame)
        systems.append((f"OC20 {frame} {atoms.symbols[find_adsorbate(atoms).indices]}", atoms))
    systems = systems[slice(*(int(end) if end else None for end in arguments.systems.split(":")))]
    maker = CPESMaker(arguments.potential, orientations=ORIENTATIONS)
    dense = CPESMaker(arguments.potential, spacing=0.2, orientations=1, tolerance=3e-4)
    calculator, ratios = stock_calculator(maker.potential), {True: [], False: []}
    with tempfile.TemporaryDirectory() as folder, open_store(f"{folder}/results.db") as store:
        for name, atoms in systems:
            slab = clean_slab(atoms, maker.potential)
            started = time.process_time()
            document = run(maker.make(atoms, slab=slab), store)
            ours = np.array([document.provenance.force_calls, time.process_time() - started])
            operations, area = len(document.sampling.rotations), translation(document, 300).area
            print(f"{name:16} {area:5.1f} Å² {operations:2} operations", end=" | ")
            print(f"{len(document.sampling.points)} samples", *document.flags, end=" | ")
            if arguments.dense:
                reference = run(dense.make(atoms, slab=slab), store)
                for temperature in (300, 800):
                    one, other = (translation(each, temperature) for each in (document, reference))
                    error = 1000 * (one.translation.ts - other.translation.ts)
                    print(f"{temperature} K: {error:+.1f} meV (±{1000 * one.error:.1f})", end=" | ")
                shift = document.energy_ev + translation(document, 300).cpes.gibbs
                shift -= reference.energy_ev + translation(reference, 300).cpes.gibbs
                print(f"E + G at 300 K: {1000 * shift:+.1f} meV", end=" | ")
                print(f"dense: {len(reference.sampling.points)} samples", flush=True)
                continue
            theirs = papers_protocol(document, calculator, arguments.sample)
            ratios[operations > 2].append(theirs / ours)
            print(
                "calls {:.0f}, {:.1f} s; baseline {:.0f}, {:.0f} s".format(*ours, *theirs), end=""
            )
            print(" | {:.1f}× fewer calls, {:.0f}× less time".format(*theirs / ours), flush=True)
    for title, group in ("symmetric", ratios[True]), ("low symmetry", ratios[False]):
        if group:
            means = map(geometric_mean, np.transpose(group))
            print("{}: {:.1f}× fewer calls, {:.0f}× less time".format(title, *means))


if __name__ == "__main__":
    main()
