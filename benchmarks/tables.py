"""Time `list`, `gibbs` and `export` as whole commands, beside an earlier hessflow, on both stores.

    python -m benchmarks.tables PATH/TO/EARLIER/CHECKOUT
    python -m benchmarks.tables --results 200000

The earlier version writes the store and is timed on it. This one then brings it up to date, and is
timed on the same store. Without a checkout, this one writes the store and is timed alone.

The results are EMT relaxations of 1 to 9 atoms on slabs of 36 (85%), saddle searches (10%) and
gases (5%), each copied with its Hessian and energy perturbed. They have labels and four methods.
Each time is the best of ``--repeats``; "CPU" leaves out waiting, and the database server's share.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from tests.mongod import Mongod

HERE = Path(__file__).parents[1]
COMMANDS = ["list", "gibbs", "gibbs --json", "export results.csv --overwrite"]
HESSFLOW = ["-c", "from hessflow.cli import main; main()"]


def originals(folder):
    """Real results of each kind. This runs under either version, so it uses public names only."""
    from ase import Atoms
    from ase.build import add_adsorbate, fcc111, molecule
    from ase.constraints import FixAtoms

    from hessflow import MLVibrationMaker, SellaRefineMaker, open_store, run

    def on_slab(metal, name, site, height):
        slab = fcc111(metal, (3, 3, 4), vacuum=8)
        slab.set_constraint(FixAtoms(range(27)))
        adsorbate = Atoms(name) if len(name) == 1 else molecule(name)
        adsorbate.positions -= adsorbate.positions[adsorbate.positions[:, 2].argmin()]
        add_adsorbate(slab, adsorbate, height, site, mol_index=adsorbate.positions[:, 2].argmin())
        return slab

    names = "H", "O", "CO", "OH", "NH3", "CH3", "CH3O", "CH3CH2OH"
    metals = ("Pt", "Cu", "Pd", "Ni") * 2
    maker, search = MLVibrationMaker("emt", relax=True, max_steps=30), SellaRefineMaker("emt")
    with open_store(f"{folder}/originals.db") as store:
        minima = [on_slab(*each, "fcc", 1.6) for each in zip(metals, names, strict=True)]
        saddles = [on_slab(metal, "O", "bridge", 1.3) for metal in ("Pt", "Cu")]
        return (
            [run(maker.make(atoms), store) for atoms in minima],
            [run(search.make(atoms), store) for atoms in saddles],
            [run(maker.make(molecule(name)), store) for name in ("H2", "CO", "H2O", "NH3")],
        )


def varied(count, folder):
    import numpy as np

    rng, kinds = np.random.default_rng(0), originals(folder)
    for number in range(count):
        alike = kinds[rng.choice(3, p=[0.85, 0.1, 0.05])]
        document = alike[rng.integers(len(alike))]
        changes = {"matrix": document.hessian.matrix * rng.uniform(0.9, 1.1)}
        changes["energy_ev"] = document.energy_ev + rng.normal()
        method = {"name": f"sevennet:model-{number % 4}", "fingerprint": f"{number % 4:064}"}
        created = {"created_at": document.provenance.created_at.replace(microsecond=number + 1)}
        yield document.model_copy(
            update={
                "id": rng.bytes(10).hex(),
                "structure_key": rng.bytes(10).hex(),
                "source": f"screening/batch-{number // 500}/{document.formula}-{number}.traj",
                "label_pairs": [f"batch={number // 500}", "project=screening"],
                "hessian": document.hessian.model_copy(update=changes),
                "method": document.method.model_copy(update=method),
                "provenance": document.provenance.model_copy(update=created),
            }
        )


def plant(count):
    from hessflow import open_store

    with tempfile.TemporaryDirectory() as folder, open_store() as store:
        store.save_all(varied(count, folder))


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float


def measure(checkout, arguments, location, output):
    """Run Python with this checkout's hessflow."""
    environment = {"PYTHONPATH": f"{checkout / 'src'}:{HERE}", "HESSFLOW_STORE": location}
    with output.open("w") as file:
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *arguments],
            stdout=file,
            stderr=subprocess.PIPE,
            cwd=output.parent,
            env=os.environ | environment,
        )
        errors = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, errors.decode()
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - started, cpu_seconds, usage.ru_maxrss / 2**20)


def time_commands(checkout, location, folder, repeats):
    folder.mkdir()
    return {
        command: min(
            measure(checkout, HESSFLOW + command.split(), location, folder / command)
            for _ in range(repeats)
        )
        for command in COMMANDS
    }


def agreement(earlier, later):
    """How the two versions' rows of `gibbs --json` differ."""
    old, new = (
        {row["id"]: row for row in json.loads(file.read_text())} for file in (earlier, later)
    )
    assert old.keys() == new.keys()
    lost = {key for id in old for key in old[id].keys() - new[id].keys()}
    gap = max(abs(old[id]["gibbs_correction_ev"] - new[id]["gibbs_correction_ev"]) for id in old)
    return f"largest difference in G: {gap:.0e} eV; keys lost: {', '.join(lost) or 'none'}"


def report(location, folder, options):
    planting = [
        "-c",
        f"from benchmarks.tables import plant; plant({options.results})",
    ]
    measure(options.earlier or HERE, planting, location, folder / "planting")
    before = {}
    if options.earlier:
        before = time_commands(options.earlier, location, folder / "earlier", options.repeats)
        first = measure(HERE, [*HESSFLOW, "list"], location, folder / "first")
        print("The first `list`, which brings the store up to date: ", end="")
        print("{:.1f} s, CPU {:.1f} s, {:.2f} GB".format(*first))
    print(f"{'':32}seconds   CPU    GB | earlier   CPU    GB | ratio   CPU")
    for command, cost in time_commands(HERE, location, folder / "this", options.repeats).items():
        line = "{:32}{:7.2f}{:6.2f}{:6.2f}".format(command, *cost)
        if old := before.get(command):
            line += " | {:7.2f}{:6.2f}{:6.2f}".format(*old)
            line += (
                f" | {old.seconds / cost.seconds:4.1f}× {old.cpu_seconds / cost.cpu_seconds:4.1f}×"
            )
        print(line, flush=True)
    if options.earlier:
        print(agreement(folder / "earlier/gibbs --json", folder / "this/gibbs --json"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("earlier", type=lambda path: Path(path).resolve(), nargs="?")
    parser.add_argument("--results", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--stores", nargs="+", choices=["file", "mongodb"], default=["file", "mongodb"]
    )
    options = parser.parse_args()
    for name in options.stores:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            location = str(folder / "results.db")
            if name == "mongodb":
                server = Mongod(folder)
                stack.callback(server.kill)
                location = server.uri()
            print(f"\n{options.results} results, {name}", flush=True)
            report(location, folder, options)


if __name__ == "__main__":
    main()
