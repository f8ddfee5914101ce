"""Analytic potentials for an adsorbate over a frozen slab, as ``ase:tests.surfaces.NAME``.

The slab is the gold. The potentials follow it when it is rotated, shifted or wrapped.
"""

import os
from pathlib import Path

import numpy as np
from ase import Atoms, units
from ase.build import add_adsorbate, fcc111
from ase.calculators.calculator import Calculator
from ase.constraints import FixAtoms, FixConstraint
from ase.geometry import find_mic

from hessflow.physics.modes import WAVENUMBER

AREA, MASS, HEIGHT = 6.645, 28.01, 2.0
SPACING = (AREA / np.sin(np.pi / 3)) ** 0.5


class FixCentreInPlane(FixConstraint):
    """ASE's FixSubsetCom holds z as well."""

    def __init__(self, indices):
        self.indices = list(indices)

    def get_removed_dof(self, atoms):
        return 2

    def adjust_positions(self, atoms, new):
        masses = atoms.get_masses()[self.indices]
        new[self.indices, :2] -= masses @ (new - atoms.positions)[self.indices, :2] / masses.sum()

    def adjust_forces(self, atoms, forces):
        masses = atoms.get_masses()[self.indices]
        forces[self.indices, :2] -= np.outer(masses, masses @ forces[self.indices, :2]) / (
            masses @ masses
        )


def adatom(size=1, mass=MASS, molecule=None):
    atoms = fcc111("Au", (size, size, 3), a=SPACING * 2**0.5, vacuum=8)
    atoms = atoms[np.argsort(-atoms.positions[:, 2], kind="stable")]
    atoms.set_constraint(FixAtoms(range(len(atoms))))
    add_adsorbate(atoms, molecule or "N", HEIGHT, (0.2, 0.1))
    atoms.info.clear()
    if molecule is None:
        atoms.set_masses([None] * (len(atoms) - 1) + [mass])
    return atoms


def stiffness(frequency_cm, mass=MASS):
    return mass * (frequency_cm / WAVENUMBER) ** 2


class Analytic(Calculator):
    """Subclasses give the energy by the first adsorbate atom's distance from a top site."""

    implemented_properties = ("energy", "forces")

    def calculate(self, atoms, *args):
        super().calculate(atoms, *args)
        if log := os.environ.get("CALLS"):
            with Path(log).open("a") as file:
                file.write(".")
        mobile = np.flatnonzero(atoms.numbers != 79)
        normal = np.cross(*atoms.cell[:2])
        normal /= np.linalg.norm(normal)
        arms = find_mic(atoms.positions[mobile[0]] - atoms.positions, atoms.cell, atoms.pbc)[0]
        distances = np.where(atoms.numbers == 79, np.linalg.norm(arms, axis=1), np.inf)
        heights = arms @ normal
        lateral = np.linalg.norm(arms - np.outer(heights, normal), axis=1)
        normal *= np.sign(heights[distances.argmin()])
        top = np.isfinite(distances) & (abs(heights - heights[distances.argmin()]) < 0.1)
        arm = arms[np.where(top, lateral, np.inf).argmin()]
        positions = atoms.positions[mobile] - atoms.positions[mobile[0]] + arm

        def energy(shift):
            return self.energy(positions + shift.reshape(-1, 3), normal)

        shifts = 1e-5 * np.eye(positions.size)
        forces = np.zeros((len(atoms), 3))
        forces[mobile] = np.reshape([energy(-s) - energy(s) for s in shifts], (-1, 3)) / 2e-5
        self.results = {"energy": energy(0 * shifts[0]), "forces": forces}

    def energy(self, positions, normal):
        height = positions[0] @ normal
        radius = np.linalg.norm(positions[0] - height * normal)
        return self.lateral(radius) + 4 * (height - self.height(radius)) ** 2

    def height(self, radius):
        return HEIGHT


class Flat(Analytic):
    def lateral(self, radius):
        return 0.0


class Well(Analytic):
    """One harmonic well at each top site, of WELL_CM for the usual mass."""

    def lateral(self, radius):
        return stiffness(float(os.environ["WELL_CM"])) * radius**2 / 2


class Sinkhole(Flat):
    """Over a top site the atom falls into the one below it, as in a model with no short data."""

    def energy(self, positions, normal):
        height = positions[0] @ normal
        if np.linalg.norm(positions[0] - height * normal) < 0.15:
            return 4 * (height - 0.3) ** 2 - 20
        return super().energy(positions, normal)


class Overhang(Flat):
    """Two flat sheets. The lower is deeper, and open from above only at the top sites."""

    def energy(self, positions, normal):
        height = positions[0] @ normal
        is_open = np.linalg.norm(positions[0] - height * normal) < 0.3
        return min(4 * (height - 1.5) ** 2 - 0.5, np.inf if is_open else 4 * (height - 3.8) ** 2)


class TiltingMolecule(Well):
    """A second atom on a stiff bond that leans back softly, so the modes mix."""

    def energy(self, positions, normal):
        bond = positions[1] - positions[0]
        along = bond @ normal
        bend = bond @ bond - along**2
        return super().energy(positions, normal) + 50 * (along - 1.15) ** 2 + 1.0 * bend


class Dimple(Analytic):
    def lateral(self, radius):
        return -0.2 * np.exp(-((radius / 0.45) ** 2))


class Pinhole(Dimple):
    """A fault of the model: one point, far below everything around it."""

    def lateral(self, radius):
        return super().lateral(radius) - 0.8 * (radius < 0.015)


class Repelling(Dimple):
    """Away from the top sites, the adsorbate drifts off."""

    def height(self, radius):
        return HEIGHT + 2.5 / (1 + np.exp(-(radius - 0.9) / 0.1))


class TwoConformers(Analytic):
    """A molecule that leans one way or the other. Which is lower depends on where it stands."""

    def energy(self, positions, normal):
        bond = positions[1] - positions[0]
        x, y, z = positions.mean(axis=0)
        lean = bond[0] / 0.8
        stiff = 20 * (np.linalg.norm(bond) - 1.15) ** 2 + 2 * bond[1] ** 2 + 4 * (z - 2.4) ** 2
        return stiff + 0.5 * (lean**2 - 1) ** 2 + np.tanh(4 * lean) * self.bias(np.hypot(x, y))

    def bias(self, radius):
        return 0.05 - 0.15 * np.exp(-((radius / 0.5) ** 2))

    def lateral(self, radius):
        return -abs(self.bias(radius))


class TwoTilts(TwoConformers):
    """The same, but steep or shallow towards any side, so that it has the surface's symmetry."""

    def energy(self, positions, normal):
        length = np.linalg.norm(bond := positions[1] - positions[0])
        x, y, z = positions.mean(axis=0)
        lean = (np.hypot(*bond[:2]) / length - 0.6) / 0.15
        stiff = 20 * (length - 1.15) ** 2 + 4 * (z - 2.4) ** 2
        return stiff + 0.5 * (lean**2 - 1) ** 2 + np.tanh(4 * lean) * self.bias(np.hypot(x, y))


class Splitting(Dimple):
    """Away from the top sites, the bond is pulled out with a force of PULL eV/Å."""

    def energy(self, positions, normal):
        centre, bond = positions.mean(axis=0), positions[1] - positions[0]
        pull = float(os.environ["PULL"]) / (1 + np.exp(-(np.hypot(*centre[:2]) - 0.9) / 0.1))
        stretch = np.linalg.norm(bond) - 1.15
        return super().energy(centre[None], normal) + 2 * stretch**2 + pull * (1.5 - stretch)


class Weak(Dimple):
    def height(self, radius):
        return float(os.environ["HEIGHT"])


def radial_integrals(calculator, temperature):
    """∫exp(−V/kT) dA and the mean V, for a potential that is constant beyond 1.3 Å."""
    radii = np.linspace(0, 1.3, 20001)
    values = calculator.lateral(radii) - calculator.lateral(radii).min()
    weights = np.exp(-values / (units.kB * temperature))
    outside = (AREA - np.pi * 1.3**2) * weights[-1]
    area = np.trapezoid(2 * np.pi * radii * weights, radii) + outside
    mean = np.trapezoid(2 * np.pi * radii * weights * values, radii) + outside * values[-1]
    return area, mean / area


NITROGEN = Atoms("N2", [(0, 0, 0), (0.8, 0, 0.8)])
CARBON_MONOXIDE = Atoms("CO", [(0, 0, 0), (0, 0, 1.15)])
