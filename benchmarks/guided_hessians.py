"""Replay real DFT forces through the guided Hessian, and compare with central differences.

python -m benchmarks.guided_hessians DATA [GUIDE...]

The forces are Quantum ESPRESSO's on Ru(0001), along the axes alone, so symmetry is not used.
Every second system was used for tuning.
"""

import json
import sys
from pathlib import Path

import numpy as np
from ase.db import connect

from hessflow import gibbs_correction, load_potential
from hessflow.methods.guided.hessian import Stencil, guided_hessian
from hessflow.methods.system import System, run_provenance
from hessflow.methods.vibration import vibration_document
from hessflow.potentials.interface import Evaluation, from_differences, stencil
from hessflow.schemas.vibration import Hessian, VibrationSettings
from hessflow.structures.point_group import Operation


def systems(data):
    """Yield each system with its step and its forces (6n + 1, n, 3)."""
    measured = json.loads(Path(data, "ru0001-displaced-forces.json").read_text())
    for row in connect(Path(data, "ru0001-hessians.db")).select():
        if own := measured.get(row.label):
            atoms, indices = row.toatoms(), list(map(int, row.data["indices"]))
            system = System.of(atoms, indices, row.kind == "transition_state")
            yield system, own["step"], np.array(own["forces"])


def replay(system, step, forces, guide):
    """The mean error of the frequencies in cm⁻¹, that of G in meV, and the calls, with 3n + 1."""
    count, called = len(system.indices), set()

    def forces_at(shift):
        (number,) = np.flatnonzero(abs(stencil(count, step) - shift).max(axis=(1, 2)) < 1e-9)
        called.add(number)
        return forces[number]

    axes = Stencil.of(system.atoms[system.indices], [Operation(np.eye(3), np.arange(count))], False)
    matrix = guided_hessian(forces_at, guide, axes, step).matrix
    hessians = (
        Hessian.of(matrix, energy_ev=0, forces=forces[0]),
        from_differences(Evaluation(np.zeros(len(forces)), forces), step),
    )
    fields = {"id": "", "source": None, "settings": VibrationSettings(step=step)}
    method, cost = load_potential("emt").method, run_provenance(None, 0)
    ours, true = (
        gibbs_correction(vibration_document(system, each, method, provenance=cost, **fields))
        for each in hessians
    )
    frequencies = abs(np.subtract(ours.frequencies_cm, true.frequencies_cm)).mean()
    gibbs = 1e3 * abs(ours.gibbs_correction_ev - true.gibbs_correction_ev)
    return frequencies, gibbs, len(called), 3 * count + 1


def report(name, rows):
    frequencies, gibbs, calls, fewest = np.transpose(rows)
    print(
        f"{name}, {len(rows)} systems: {frequencies.mean():.1f} cm⁻¹, {gibbs.mean():.1f} meV "
        f"(worst {gibbs.max():.0f}); {calls.sum():.0f} calls, of which "
        f"{(calls - fewest).sum():.0f} second sides, against {(2 * fewest - 1).sum():.0f}"
    )


def main(data, *guides):
    for name in guides or ["sevennet:7net-0"]:
        guide = load_potential(name)
        rows = [
            replay(system, step, forces, guide.bind(system.atoms, system.indices))
            for system, step, forces in systems(data)
        ]
        report(f"{name}, not tuned on", rows[1::2])
        report(f"{name}, all", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
