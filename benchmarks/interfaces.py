"""Whole commands, start-up included: beside an ASE script, and on small and large stores.

python -m benchmarks.interfaces   (mongod must be on PATH)
"""

import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from ase.io import write

from benchmarks.campaign import structures
from hessflow import open_store
from tests.mongod import Mongod
from tests.systems import methoxy_on_platinum, vibrate

HESSFLOW = Path(sys.executable).with_name("hessflow")
ASE_SCRIPT = """
import sys, tempfile
from ase.io import read
from ase.optimize import BFGS
from ase.vibrations import Vibrations
from sevenn.calculator import SevenNetCalculator

calculator = SevenNetCalculator("7net-0")
for atoms in read(sys.argv[1], ":"):
    atoms.calc = calculator
    if "--relax" in sys.argv:
        BFGS(atoms, logfile=None).run(fmax=0.01, steps=500)
    vibrations = Vibrations(atoms, range(36, 41), tempfile.mkdtemp(dir="."), delta=0.0075)
    vibrations.run()
    vibrations.summary()
"""


def seconds(*command):
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started


def calculations():
    print(f"--help: {min(seconds(HESSFLOW, '--help') for _ in range(5)):.2f} s")
    print(f"demo: {seconds(HESSFLOW, 'demo', '--store', 'demo.db'):.1f} s")
    for count, options in [(1, []), (20, []), (1, ["--relax"])]:
        write("in.traj", list(structures(count, (3, 3, 4))))
        store = f"--store={count}{len(options)}.db"
        ours = seconds(HESSFLOW, "vib", "in.traj@:", "-p", "sevennet:7net-0", store, *options)
        theirs = seconds(sys.executable, "-c", ASE_SCRIPT, "in.traj", *options)
        print(f"vib {options}, {count}: {ours:.1f} s, ASE {theirs:.1f} s, {theirs / ours:.1f}×")


def queries(name, location):
    document, stored = vibrate(methoxy_on_platinum((4, 4, 4))), 0
    for size in (2000, 20_000):
        with open_store(location) as store:
            ids = (f"{number:020x}" for number in range(stored, size))
            store.save_all(document.model_copy(update={"id": id}) for id in ids)
        stored = size
        commands = {"show": [f"{7:020x}"], "list": [], "gibbs": ["--json"]}
        times = {
            c: seconds(HESSFLOW, c, *rest, "--store", location) for c, rest in commands.items()
        }
        print(f"{name}, {size} results:", *(f"{c} {t:.1f} s" for c, t in times.items()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        calculations()
        queries("embedded", "results.db")
        Path("database").mkdir()
        server = Mongod(Path("database").absolute())
        try:
            queries("MongoDB", server.uri())
        finally:
            server.kill()
