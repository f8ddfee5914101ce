"""Whole commands on a small store, beside an earlier release; and `vib` beside an ASE script.

python -m benchmarks.startup RELEASE/src [--cpu]

With --cpu it reports processor time, which other work on the machine disturbs less.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from ase.io import write

from benchmarks.campaign import structures
from tests.systems import on_platinum

RELEASE = str(Path(sys.argv[1]).absolute())
OURS = sys.executable, "-c", "from hessflow.cli import script; script()"
THEIRS = "env", f"PYTHONPATH={RELEASE}", sys.executable, "-c", "import hessflow.cli as c; c.main()"
STEP = "O2(g) + 2* -> 2 O*"
ASE_SCRIPT = """
import sys, tempfile
from ase.io import read
from ase.vibrations import Vibrations
from sevenn.calculator import SevenNetCalculator

calculator = SevenNetCalculator("7net-0")
for atoms in read(sys.argv[1], ":"):
    atoms.calc = calculator
    vibrations = Vibrations(atoms, range(36, 41), tempfile.mkdtemp(dir="."), delta=0.0075)
    vibrations.run()
    vibrations.summary()
"""


def now():
    times = os.times()
    return times.children_user + times.children_system if "--cpu" in sys.argv else time.time()


def seconds(*command):
    started = now()
    subprocess.run(command, check=True, capture_output=True)
    return now() - started


def compare(title, ours, theirs, repeats=3):
    """Each takes the repeat's number. The first repeat also fills caches and upgrades the store."""
    times = [(seconds(*ours(n)), seconds(*theirs(n))) for n in range(repeats)]
    new, old = map(min, zip(*times, strict=True))
    print(f"{title}: {new:.2f} s against {old:.2f} s, {old / new:.1f}×", flush=True)


def reading():
    write("in.traj", [on_platinum(element, 1.2) for element in "OHNC"])
    seconds(*THEIRS, "vib", "in.traj@:", "--relax", "-p", "emt")
    seconds(*THEIRS, "reactions", STEP, "--compute")
    seconds(*THEIRS, "dft", "in.traj@:", "--calculator", "ase:ase.calculators.emt.EMT")
    seconds(*THEIRS, "vib", "in.traj@:", "-p", "emt")
    Path("ours.db").write_bytes(Path("hessflow.db").read_bytes())
    id = subprocess.check_output([*THEIRS, "list"], text=True).splitlines()[2].split()[0]
    for line in (
        *(["list"], ["show", id], ["gibbs"], ["export", "table.csv", "--overwrite"]),
        *(["compare", "--flagged"], ["reactions", STEP, "--method", "emt"]),
    ):
        ours, theirs = (*OURS, *line, "--store=ours.db"), (*THEIRS, *line)
        compare(line[0], lambda _, ours=ours: ours, lambda _, theirs=theirs: theirs)


def one_hessian():
    write("one.traj", list(structures(1, (3, 3, 4))))
    compare(
        "vib with SevenNet-0, against ASE",
        lambda n: (*OURS, "vib", "one.traj", "-p", "sevennet:7net-0", f"--store={n}.db"),
        lambda _: (sys.executable, "-c", ASE_SCRIPT, "one.traj"),
        repeats=2,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        reading()
        one_hessian()
