"""Time whole Hessians beside ase.vibrations with the stock calculator, in one process.

    python -m benchmarks.hessians sevennet:7net-0 --oc20 DATA/oc20-relaxed.traj --metals

Both sides use the same step, atoms and threads, and a model that is loaded and warm. hessflow's
time is the whole job: checks, set-up, forces, probes of imaginary modes and the write to a store.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path
from statistics import geometric_mean

from ase.build import fcc111, hcp0001, molecule
from ase.io import read

from benchmarks.models import resolved, stock_calculator
from hessflow import MLVibrationMaker, open_store, run
from tests.systems import ase_frequencies, with_adsorbate


def close_packed_slabs():
    for slab, name, site in [
        (fcc111("Cu", (2, 2, 4), vacuum=10), "NH3", "ontop"),
        (fcc111("Ni", (3, 3, 3), vacuum=10), "CH3", "fcc"),
        (fcc111("Pt", (3, 3, 4), vacuum=10), "CH3O", "ontop"),
        (hcp0001("Ru", (3, 3, 4), vacuum=10), "C2H4", "bridge"),
        (fcc111("Pd", (4, 4, 4), vacuum=10), "HCOOH", "ontop"),
    ]:
        adsorbate = molecule(name)
        height = 2.0 + adsorbate.positions[0, 2] - adsorbate.positions[:, 2].min()
        slab.pbc = True
        slab = with_adsorbate(slab, adsorbate, height, site)
        slab.info.clear()
        yield slab


def compare(atoms, maker, store, calculator):
    """Both times, hessflow's extra force calls, and the largest difference above 50 cm⁻¹."""
    started = time.perf_counter()
    document = run(maker.make(atoms), store)
    frequencies = document.frequencies_cm
    ours = time.perf_counter() - started
    with tempfile.TemporaryDirectory() as cache:
        started = time.perf_counter()
        expected = ase_frequencies(atoms, calculator, document.adsorbate_indices, Path(cache))
        theirs = time.perf_counter() - started
    probes = document.provenance.force_calls - (2 * len(frequencies) + 1)
    return ours, theirs, probes, abs(frequencies - expected)[abs(expected) > 50].max(initial=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("potential")
    parser.add_argument("--oc20", metavar="FILE", help="a file of structures")
    parser.add_argument("--frames", default=":", help="a slice of them, as in ASE")
    parser.add_argument("--metals", action="store_true", help="close-packed metal slabs")
    arguments = parser.parse_args()
    sets = {"OC20": read(arguments.oc20, arguments.frames)} if arguments.oc20 else {}
    sets |= {"close-packed": list(close_packed_slabs())} if arguments.metals else {}
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, open_store(f"{folder}/results.db") as store:
        maker = MLVibrationMaker(resolved(arguments.potential, folder))
        calculator = stock_calculator(maker.potential)
        warm_up = with_adsorbate(fcc111("Ag", (2, 2, 2), vacuum=8, periodic=True), "O", 1.3, "fcc")
        warm_up.info.clear()
        compare(warm_up, maker, store, calculator)
        for title, structures in sets.items():
            print(f"{title:24} atoms  hessflow/s    ASE/s   ratio  error/cm⁻¹  probes")
            ratios, errors = [], []
            for atoms in structures:
                ours, theirs, probes, error = compare(atoms, maker, store, calculator)
                ratios.append(theirs / ours)
                errors.append(error)
                row = f"{len(atoms):5} {ours:11.3f} {theirs:8.2f} {ratios[-1]:7.1f} {error:11.3f}"
                print(f"{atoms.symbols!s:24} {row} {probes:7}", flush=True)
            print(
                f"geometric mean {geometric_mean(ratios):.1f}×, from {min(ratios):.1f}× to "
                f"{max(ratios):.1f}×; largest error {max(errors):.2f} cm⁻¹\n"
            )


if __name__ == "__main__":
    main()
