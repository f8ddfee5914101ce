"""Time every feature through each interface, on a small input and on ten times as much.

    python -m benchmarks.interfaces DATA [--only FEATURE...] [--sizes 1 10] [--cpu]

Each time is a whole process, with its start. Python and the command line use a file as their store.
The launchpad's time is that of submitting to MongoDB and of a worker with two processes; mongod
must be on PATH. The dashboard's is the first request for the page that shows the feature's results
in that database. Features run in order, and the later ones read what the earlier ones stored.

The potential is SevenNet-0, and EMT stands in for DFT. With --cpu the times are processor time,
which other work on the machine disturbs less.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

from ase.build import add_adsorbate, fcc111, molecule
from ase.constraints import FixAtoms
from ase.io import write

from benchmarks.imports import plant
from hessflow import open_store
from hessflow.dashboard.server import create_app
from hessflow.dashboard.source import Source
from tests.mongod import Mongod

HESSFLOW = Path(sys.executable).with_name("hessflow")
P, DFT = "sevennet:7net-0", "ase:ase.calculators.emt.EMT"
METALS = ("Pd", "Pt", "Cu", "Ag", "Au")
SLABS = [f"{metal}({facet}) 2x2x3" for facet in (111, 100) for metal in METALS]
STEPS = """temperature = 600
O2(g) + 2* -> 2 O*
CO(g) + * -> CO*
CO* + O* -> TS -> CO2(g) + 2*
"""
PREAMBLE = f"""
import hessflow as h
from ase.io import read
from pathlib import Path
P, DFT, STEPS, STORE = {P!r}, {DFT!r}, Path("steps.txt"), "hessflow.db"
SLABS = Path("slabs.txt").read_text().splitlines()
def run_each(maker, file):
    h.run([maker.make(atoms) for atoms in read(file, ":")], STORE)
"""


class Feature(NamedTuple):
    """One job as a command and in Python, and the page that shows its results."""

    small_input: str
    command: str
    python: str
    page: str | None = None
    calculates: bool = True


FEATURES = {
    "study": Feature(
        "1 surface",
        f"study steps.txt SLABS -p {P}",
        "h.run_study(STEPS, SLABS, P, STORE)",
        "/studies",
    ),
    "reactions": Feature(
        "1 surface at 41 temperatures",
        "reactions steps.txt -T 400:800:10 --json",
        "h.reaction_energies(STEPS, STORE, temperature=range(400, 801, 10)).steps",
        "/reactions",
        calculates=False,
    ),
    "kinetics": Feature(
        "1 surface at 41 temperatures",
        "kinetics steps.txt -T 400:800:10 --json",
        "h.reaction_kinetics(STEPS, STORE, temperature=range(400, 801, 10)).summary",
        calculates=False,
    ),
    "adsorb": Feature(
        "H and OH on 1 surface",
        f"adsorb H OH SLABS -p {P}",
        "h.run([h.AdsorptionMaker(P).make(n, s) for s in SLABS for n in ('H', 'OH')], STORE)",
        "/surfaces",
    ),
    "vib": Feature(
        "10 relaxations",
        f"vib placed.traj@: -p {P} --relax",
        "run_each(h.MLVibrationMaker(P, relax=True), 'placed.traj')",
        "/system/{id}",
    ),
    "refine": Feature(
        "2 guesses",
        f"refine bridged.traj@: -p {P}",
        "run_each(h.SellaRefineMaker(P), 'bridged.traj')",
        "/system/{id}",
    ),
    "cpes": Feature(
        "1 map",
        f"cpes atoms.traj@: -p {P}",
        "run_each(h.CPESMaker(P), 'atoms.traj')",
        "/system/{id}",
    ),
    "dft": Feature(
        "10 Hessians",
        f"dft placed.traj@: --calculator {DFT}",
        "run_each(h.CalculatorVibrationMaker(DFT), 'placed.traj')",
        "/results",
    ),
    "predict": Feature(
        "10 Hessians",
        f"predict -p {P}",
        "found = h.open_store(STORE).find(method=DFT)\n"
        "h.run([h.at_geometry_of(each, h.MLVibrationMaker(P)) for each in found], STORE)",
    ),
    "compare": Feature(
        "10 systems",
        "compare --flagged",
        "h.compare(STORE, flagged=True).table",
        "/accuracy?flagged=true",
        calculates=False,
    ),
    "finetune": Feature(
        "10 systems, 1 epoch",
        f"finetune -p {P} --output tuned.pth --epochs 1 --flagged",
        "h.run(h.FineTuneMaker(P, epochs=1).make('tuned.pth', flagged=True), STORE)",
    ),
    "dft --guide": Feature(
        "1 relaxation",
        f"dft atoms.traj@: --calculator {DFT} --guide {P} --relax",
        "run_each(h.GuidedDFTMaker(DFT, P, relax=True), 'atoms.traj')",
        "/system/{id}",
    ),
    "import": Feature(
        "20 VASP runs",
        "import runs",
        "h.import_runs(['runs'], STORE)",
        "/results",
        calculates=False,
    ),
    "export": Feature(
        "all of the above",
        "export results.csv -T 500",
        "h.export(STORE, 'results.csv', temperature=500)",
        "/results.csv?temperature=500",
        calculates=False,
    ),
}


def placed(metal, name, site, height):
    slab = fcc111(metal, (2, 2, 3), vacuum=7)
    slab.set_constraint(FixAtoms(range(8)))
    adsorbate = molecule(name)
    anchor = adsorbate.symbols.index(name[0])
    if adsorbate.positions[anchor, 2] > adsorbate.positions[:, 2].mean():
        adsorbate.rotate(180, "x")
    add_adsorbate(slab, adsorbate, height, site, mol_index=anchor)
    slab.info.clear()
    return slab


def write_inputs(size, data):
    def some(count, names, sites, height):
        systems = islice(product(METALS, sites, names), count * size)
        return [placed(metal, name, site, height) for metal, site, name in systems]

    names = ("H", "C", "N", "O", "CO", "NO", "OH", "NH", "CH", "NH2")
    write("placed.traj", some(10, names, ("fcc", "hcp"), 1.4))
    write("bridged.traj", some(2, names[:4], ("bridge",), 1.3))
    write("atoms.traj", some(1, names[2:4], ("fcc",), 1.2))
    Path("steps.txt").write_text(STEPS)
    Path("slabs.txt").write_text("\n".join(SLABS[:size]))
    plant(Path("runs"), data / "vasp", 20 * size)


def measured(*commands):
    """Return the seconds and the processor seconds of some processes, and their peak GB."""
    started, processor, peak = time.perf_counter(), 0, 0
    for command in commands:
        with Path("log.txt").open("w") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            print(f"\n{command[1:3]} failed:", Path("log.txt").read_text()[-600:], file=sys.stderr)
        processor, peak = processor + usage.ru_utime + usage.ru_stime, max(peak, usage.ru_maxrss)
    return time.perf_counter() - started, processor, peak / 2**20


def page_seconds(client, page, uri):
    with open_store(uri) as store:
        newest = max(store.find(), key=lambda each: each.provenance.created_at)
    started, processor = time.perf_counter(), time.process_time()
    if (status := client.get(page.format(id=newest.id)).status_code) != 200:
        print(f"\n{page} failed: {status}", file=sys.stderr)
    return time.perf_counter() - started, time.process_time() - processor


def time_features(names, size, data, uri, cpu):
    for interface in ("python", "command", "launchpad"):
        Path(interface).mkdir()
        with chdir(interface):
            write_inputs(size, data)
    client = create_app(Source(uri), token=None).test_client()
    slabs = shlex.join(word for slab in SLABS[:size] for word in ("--slab", slab))
    for name in names:
        feature, times = FEATURES[name], {}
        command = [HESSFLOW, *shlex.split(feature.command.replace("SLABS", slabs))]
        on_mongodb = [[*command, "--store", uri]]
        if feature.calculates:
            worker = [HESSFLOW, "worker", "--processes", "2", "--store", uri]
            on_mongodb = [[*on_mongodb[0], "--submit"], worker]
        for interface, commands in {
            "python": [[sys.executable, "-c", PREAMBLE + feature.python]],
            "command": [command],
            "launchpad": on_mongodb,
        }.items():
            with chdir(interface):
                times[interface] = measured(*commands)
        cells = [f"{each} {values[cpu]:.1f} s" for each, values in times.items()]
        if feature.page:
            cells.append(f"dashboard {page_seconds(client, feature.page, uri)[cpu]:.2f} s")
        peak = max(values[2] for values in times.values())
        print(f"{name}, {size} × {feature.small_input}:", *cells, f"{peak:.1f} GB", sep="  ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=FEATURES, default=FEATURES)
    parser.add_argument("--sizes", nargs="+", type=int, choices=range(1, 11), default=[1, 10])
    parser.add_argument("--cpu", action="store_true")
    given = parser.parse_args()
    data = given.data.absolute()
    with tempfile.TemporaryDirectory() as database:
        server = Mongod(database)
        try:
            for size in given.sizes:
                with tempfile.TemporaryDirectory() as folder, chdir(folder):
                    time_features(given.only, size, data, server.uri(), given.cpu)
        finally:
            server.kill()
