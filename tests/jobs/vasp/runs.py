"""Runs of the stand-in, as a user would have made them without hessflow."""

import os
import sys
from pathlib import Path

import numpy as np
from ase.constraints import FixAtoms

from tests.jobs.vasp import stand_in

FREQUENCIES = {"IBRION": 5, "NSW": 1, "NFREE": 2, "POTIM": 0.0075, "EDIFF": 1e-6, "GGA": "RP"}


def finished_run(folder, atoms, free=None, **incar):
    """``free`` are the atoms that move; by default the structure's constraints say."""
    folder, atoms = Path(folder), atoms.copy()
    folder.mkdir(parents=True)
    if free is not None:
        atoms.set_constraint(FixAtoms(np.setdiff1d(range(len(atoms)), free)))
    atoms.pbc = True
    atoms.write(folder / "POSCAR", format="vasp", direct=True)
    (folder / "POTCAR.spec").write_text((folder / "POSCAR").read_text().split("\n")[5])
    (folder / "KPOINTS").write_text("mesh\n0\nGamma\n3 3 1\n")
    tags = FREQUENCIES | incar
    (folder / "INCAR").write_text("".join(f"{tag} = {value}\n" for tag, value in tags.items()))
    stand_in.run(folder)
    return folder


def install_stand_in(folder, monkeypatch):
    """As ``vasp_std``, which atomate2 runs by default, for this process and for workers."""
    program = Path(folder) / "bin" / "vasp_std"
    program.parent.mkdir()
    root = Path(__file__).parents[3]
    program.write_text(
        f'#!/bin/sh\nexport PYTHONPATH="{root}:$PYTHONPATH"\n'
        f'exec "{sys.executable}" -m {stand_in.__name__}'
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
