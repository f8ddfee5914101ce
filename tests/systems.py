"""Small systems that several test modules share."""

import numpy as np
from ase.build import add_adsorbate, fcc100, fcc111, molecule
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from ase.optimize import BFGS
from ase.vibrations import Vibrations
from scipy.spatial.transform import Rotation

from hessflow.methods.vibration import VibrationCalculation
from hessflow.potentials import load_potential
from hessflow.schemas.vibration import VibrationSettings


def with_adsorbate(slab, adsorbate, height, site):
    slab.set_constraint(FixAtoms(range(len(slab))))
    add_adsorbate(slab, adsorbate, height, site)
    return slab


def on_platinum(adsorbate="O", height=1.3, site="fcc", size=(2, 2, 3)):
    return with_adsorbate(fcc111("Pt", size, vacuum=8), adsorbate, height, site)


def methoxy_on_platinum(size=(2, 2, 3)):
    methoxy = molecule("CH3O")
    methoxy.rotate(-80, "x")
    methoxy.positions -= methoxy.positions[1]
    methoxy.rattle(0.02, seed=1)
    return on_platinum(methoxy, 3.0, "fcc", size)


def gold_on_aluminium(site):
    return emt_relaxed(with_adsorbate(fcc100("Al", (2, 2, 3), vacuum=6), "Au", 2.0, site))


def emt_relaxed(atoms):
    atoms.calc = EMT()
    BFGS(atoms, logfile=None).run(fmax=1e-4)
    return atoms.copy()


def scrambled(atoms, seed):
    """The same system shifted, wrapped, rotated and reordered, and each new atom's old index."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(atoms))
    moved = atoms[order]
    moved.pbc[2] = rng.random() < 0.5
    moved.translate(rng.uniform(-20, 20, 3))
    moved.wrap()
    rotation = Rotation.random(random_state=seed)
    moved.positions, moved.cell = rotation.apply(moved.positions), rotation.apply(moved.cell.array)
    return moved, order


def vibrate(atoms, potential="emt", step=0.0075, relax=None, **options):
    settings = VibrationSettings(step=step, relax=relax)
    return VibrationCalculation(atoms, load_potential(potential), settings, **options).run()


def ase_frequencies(atoms, calculator, indices, folder, step=0.0075):
    atoms = atoms.copy()
    atoms.set_constraint()
    atoms.calc = calculator
    vibrations = Vibrations(atoms, indices, name=str(folder / "vib"), delta=step)
    vibrations.run()
    frequencies = vibrations.get_frequencies()
    return np.sort(frequencies.real - frequencies.imag)
