"""Time and peak memory of a whole process, for methoxy on ever larger Pt(111) slabs.

python -m benchmarks.scaling sevennet:7net-l3i5 3 7 22
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from ase.io import write

from benchmarks.models import resolved
from hessflow import open_store
from tests.systems import methoxy_on_platinum


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("potential")
    parser.add_argument("widths", type=int, nargs="+", help="n of an n × n × 4 slab")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1) as pool:  # children inherit this process's peak, so stay small
            potential = pool.submit(resolved, arguments.potential, Path(folder)).result()
        print("atoms  Hessian/s  peak/GB")
        for width in arguments.widths:
            atoms, store = methoxy_on_platinum((width, width, 4)), f"{folder}/{width}.db"
            write(f"{folder}/POSCAR", atoms)
            command = [Path(sys.executable).with_name("hessflow"), "vib", f"{folder}/POSCAR"]
            command += ["--potential", potential, "--store", store]
            child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            peak = os.wait4(child.pid, 0)[2].ru_maxrss * (1 if sys.platform == "darwin" else 1024)
            with open_store(store) as results:
                (document,) = results.find()
            print(f"{len(atoms):5} {document.provenance.compute_seconds:10.2f} {peak / 1e9:8.2f}")


if __name__ == "__main__":
    main()
