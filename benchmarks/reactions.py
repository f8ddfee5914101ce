"""Time 200 steps at 50 temperatures beside ASE's thermochemistry on the same species.

    python -m benchmarks.reactions

The store holds hydrogenations of chains of C, N and O on a 36-atom Pt(111) slab: each step has its
own transition state, and each adsorbate two sites. The Hessians are random, since only their size
matters here. hessflow's time runs from the text and the closed embedded store to the table, in a
new process. ASE's is for the free energies alone, from frequencies in memory. Both are CPU times,
without loading the packages.
"""

import argparse
import itertools
import tempfile
import time

import numpy as np
from ase import Atoms, units
from ase.build import fcc111
from ase.constraints import FixAtoms
from ase.thermochemistry import HarmonicThermo

from benchmarks.imports import in_new_process
from hessflow import MLVibrationMaker, open_store, run
from hessflow.analysis.reactions.results import reaction_energies
from hessflow.flows.references import ReferencesMaker
from hessflow.methods.system import System
from hessflow.methods.vibration import vibration_document
from hessflow.physics.thermo import FLOOR_CM
from hessflow.schemas.vibration import Hessian
from hessflow.structures.species import species_named, species_of

ADSORPTION = "H2(g) + 2* -> 2 H*"
TEMPERATURES = np.linspace(300, 790, 50)


def chains():
    """Each upright chain, and the same with an H on its top atom, at a bond and half broken."""
    seen = set()
    for length in itertools.count(1):
        for symbols in itertools.product("CNO", repeat=length):
            bare = Atoms(symbols, [(0, 0, 1.35 * n) for n in range(length)])
            states = [bare, *(bare + Atoms("H", [(x, 0, 1.35 * (length - 1))]) for x in (1, 1.5))]
            names = [species_of(each) for each in states[:2]]
            if all(species_named(name) == name for name in names) and names[1] not in seen:
                seen.add(names[1])
                yield names, states


def plant(store, count):
    """The steps, once the store has their results."""
    rng, slab = np.random.default_rng(0), fcc111("Pt", (3, 3, 4), vacuum=12)
    slab.set_constraint(FixAtoms(mask=slab.get_tags() > 2))
    slab = run(ReferencesMaker("emt").make(ADSORPTION, slab), store)["slab"].geometry.to_atoms()
    fcc = slab.positions[-1] + slab.cell[:2].sum(axis=0) / 9
    maker = MLVibrationMaker("emt", relax=True)
    hydrogen = run(maker.make(slab + Atoms("H", [fcc + np.array([0, 0, 1])])), store)
    fields = {key: getattr(hydrogen, key) for key in ("settings", "source", "provenance")}

    def save(adsorbate, is_saddle):
        atoms, size = slab + adsorbate, 3 * len(adsorbate)
        atoms.positions[len(slab) :] += fcc + np.array([0, 0, 1.3])
        atoms.positions[18 : len(slab)] += rng.normal(0, 0.03, (18, 3))
        matrix = np.diag(rng.uniform(2, 30, size))
        matrix[-3, -3] *= -1 if is_saddle else 1
        energy = hydrogen.energy_ev + rng.random() + 2 * is_saddle
        hessian = Hessian(matrix=matrix, asymmetry=0, energy_ev=energy, forces=None)
        system = System.of(atoms, range(len(slab), len(atoms)), is_saddle)
        store.save(vibration_document(system, hessian, hydrogen.method, id=system.key(), **fields))

    steps, stored = [ADSORPTION], set()
    for names, states in itertools.islice(chains(), count - 1):
        steps.append(f"{names[0]}* + H* -> TS -> {names[1]}* + *")
        save(states[2], True)
        for name, state in zip(names, states, strict=False):
            for _ in range(2 * (name not in stored)):
                save(state, False)
            stored.add(name)
    return steps


def timed(work):
    steps, location = work
    started = time.process_time()
    with open_store(location) as store:
        # The H of an upright chain is far from the slab, which no real saddle's would be.
        table = reaction_energies(steps, store, temperature=TEMPERATURES, allow="desorbed").steps
    seconds = time.process_time() - started
    assert table["k_forward_per_s"].notna().sum() == len(steps) * len(TEMPERATURES)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=200)
    with tempfile.TemporaryDirectory() as folder:
        with open_store(location := f"{folder}/results.db") as store:
            steps = plant(store, parser.parse_args().steps)
            modes = [
                each.frequencies_cm[each.kind == "transition_state" :] for each in store.find()
            ]
        times = sorted(in_new_process(timed, (steps, location)) for _ in range(5))
    print(f"hessflow: median {times[2]:.2f} s, from {times[0]:.2f} to {times[-1]:.2f} s")
    started = time.process_time()
    for frequencies in modes:
        thermo = HarmonicThermo(frequencies.clip(FLOOR_CM) * units.invcm)
        for temperature in TEMPERATURES:
            thermo.get_helmholtz_energy(temperature, verbose=False)
    print(f"ASE: {time.process_time() - started:.2f} s")
    print(f"{len(steps)} steps, {len(TEMPERATURES)} temperatures, {len(modes)} results")


if __name__ == "__main__":
    main()
