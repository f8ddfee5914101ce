"""Time the import of a tree of VASP runs beside reading it with pymatgen.

    python -m benchmarks.imports DATA/vasp --runs 500

The tree repeats the real frequency runs in DATA, gzipped, each copy with its own last digits of one
energy so that it is a new result. hessflow's time is the whole import: the walk, checks, flags and
the write to an embedded store. pymatgen only parses, with Outcar or Vasprun. Both are CPU times of
one process, without loading the packages. "reading" is the part of the import that pymatgen does.
"""

import argparse
import gzip
import json
import re
import resource
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import chain, cycle
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from hessflow.importing import import_runs
from hessflow.readers.vasp import read_output

ENERGY = re.compile(
    rb'((?:free  energy   TOTEN  =|\n   <i name="e_fr_energy">) *-?\d+\.\d{4})\d{4}'
)


def plant(tree, data, runs):
    """The files of each format, under ``tree / format``."""
    expected = json.loads((data / "expected.json").read_text())
    originals = [data / name for name, run in expected.items() if run["frequencies_cm"]]
    texts = [(path.name, gzip.decompress(path.read_bytes())) for path in originals]
    files = {}
    for number, (name, text) in zip(range(runs), cycle(texts)):
        path = tree / name / f"{number:05}" / name
        path.parent.mkdir(parents=True)
        path.write_bytes(gzip.compress(ENERGY.sub(rb"\g<1>%04d" % number, text, 1), 1))
        files.setdefault(name, []).append(path)
    return files


def imported(paths):
    """The CPU time, and the peak memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        outcomes = import_runs(paths, f"{folder}/results.db")
        seconds = time.process_time() - started
    assert {outcome.status for outcome in outcomes} == {"imported"}
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def read(files):
    started = time.process_time()
    for path in files:
        read_output(path, single_point=False)
    return time.process_time() - started


def parsed(files):
    from pymatgen.io.vasp import Outcar, Vasprun

    warnings.simplefilter("ignore")
    started = time.process_time()
    for path in files:
        Outcar(path) if "OUTCAR" in path.name else Vasprun(path, parse_potcar_file=False)
    return time.process_time() - started


def in_new_process(function, argument):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, argument).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of real runs, with its expected.json")
    parser.add_argument("--runs", type=int, default=500)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder)
        files = plant(tree, arguments.data, arguments.runs)
        files[""] = sorted(chain(*files.values()), key=lambda path: path.parent.name)
        print(f"{'files':15}  runs  import/s  reading/s  pymatgen/s  ratio  peak/MB")
        times = {name: np.zeros(2) for name in files}
        for name, paths in files.items():
            if name:
                times[name] += [in_new_process(reader, paths) for reader in (read, parsed)]
                times[""] += times[name]
            (ours, peak), (reading, theirs) = in_new_process(imported, tree / name), times[name]
            figures = f"{ours:9.2f} {reading:10.2f} {theirs:11.2f} {theirs / ours:6.1f} {peak:8.0f}"
            print(f"{name or 'whole tree':15} {len(paths):5} {figures}", flush=True)
        peak = in_new_process(imported, files[""][: arguments.runs // 2])[1]
        print(f"peak for half of the tree: {peak:.0f} MB")


if __name__ == "__main__":
    main()
