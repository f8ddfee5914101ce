"""The commands of release 0.1.0's tutorial still work, with EMT for its potential.

`setup`, several workers and the dashboard have tests of their own. docs/regenerate.py runs
today's tutorial.
"""

import re
from pathlib import Path

import pandas as pd
from ase.build import add_adsorbate, fcc111
from ase.constraints import FixAtoms

from tests.jobs.vasp.runs import finished_run
from tests.systems import emt_relaxed, on_platinum

COMMANDS = """\
vib fcc.traj hcp.traj --potential emt --relax --submit
cpes fcc.traj --potential emt --submit
refine fcc.traj --to hcp.traj --potential emt --submit
worker
status
gibbs --temperature 500
reactions steps.txt --compute -T 500 --pressure O2=0.2 --diagram steps.svg
import dft-runs
predict --potential emt
compare --figure accuracy.png
calibrate
export results.csv --temperature 500
"""


def write_inputs():
    for site in ("fcc", "hcp"):
        slab = fcc111("Pt", (2, 2, 3), a=3.97, vacuum=8)
        slab.set_constraint(FixAtoms(mask=slab.get_tags() > 1))
        add_adsorbate(slab, "O", 1.2, site)
        slab.write(f"{site}.traj")
    Path("steps.txt").write_text("O2(g) + 2* -> 2 O*\nhop: O* -> TS -> O*\n")
    for adatom in "CNH":
        for size in [(2, 2, 1), (2, 2, 2), (2, 3, 2)]:
            atoms = emt_relaxed(on_platinum(adatom, size=size))
            finished_run(f"dft-runs/{adatom}{len(atoms)}", atoms)


def test_the_released_tutorial(cli, mongod, monkeypatch):
    monkeypatch.setenv("HESSFLOW_STORE", mongod.uri())
    write_inputs()
    output = ""
    for line in COMMANDS.splitlines():
        outcome = cli(line)
        assert outcome.status == 0, f"{line}\n{outcome.err}"
        output += outcome.out + outcome.err
    assert "4 of 4 done" in output
    assert re.search(r"hop: O\* -> TS -> O\* .* eyring", output)
    assert "emt: 9 paired" in output
    assert "hessflow gibbs --calibration" in output
    assert "<svg" in Path("steps.svg").read_text()
    assert Path("accuracy.png").read_bytes().startswith(b"\x89PNG")
    results = pd.read_csv("results.csv").set_index("source")
    assert results.loc["fcc.traj → hcp.traj", "verified"]
    assert sorted(results.loc["fcc.traj", "type"]) == ["cpes", "vibration"]
