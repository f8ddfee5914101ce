"""Gibbs corrections, G = ZPE + ∫Cp dT − TS, as sums over independent motions."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
from ase import Atoms, units
from ase.thermochemistry import HinderedThermo, IdealGasThermo, RRHOMode

from hessflow.arrays import Floats, Ints, Mask
from hessflow.physics import thermo
from hessflow.physics.modes import rotation_axes
from hessflow.physics.molecules import Levels, electronic_levels

FLOOR_CM = 50.0

# Grimme, Chem. Eur. J. 18, 9955 (2012): the crossover, and the limit on a rotor's inertia.
QUASI_RRHO_CM = 100.0
QUASI_RRHO_INERTIA = 1e-44 * units.kg * units.m**2


class ModeRule(StrEnum):
    """What to do with soft and imaginary modes."""

    FLOOR = "floor"
    PAPER = "paper"
    QUASI_RRHO = "quasi-rrho"
    HINDERED = "hindered"


@dataclass(frozen=True)
class Terms:
    """The three terms, in eV."""

    zpe: float
    cp: float
    ts: float

    @property
    def gibbs(self) -> float:
        return self.zpe + self.cp - self.ts

    def __add__(self, other: "Terms") -> "Terms":
        return Terms(self.zpe + other.zpe, self.cp + other.cp, self.ts + other.ts)

    def __sub__(self, other: "Terms") -> "Terms":
        return Terms(self.zpe - other.zpe, self.cp - other.cp, self.ts - other.ts)


def vibrations(frequencies_cm: Floats, temperature: float, rule: ModeRule) -> Terms:
    """The terms of all these modes. A reaction mode must be taken out beforehand."""
    return Terms(*mode_terms(frequencies_cm, temperature, rule).sum(axis=1).tolist())


def mode_terms(frequencies_cm: Floats, temperature: float, rule: ModeRule) -> Floats:
    """ZPE, ∫Cp dT and TS, as (3, mode)."""
    if rule is ModeRule.PAPER:
        return _harmonic(abs(frequencies_cm).clip(1e-9), temperature) * (frequencies_cm > 0)
    if rule is ModeRule.QUASI_RRHO:
        return _quasi_rrho(abs(frequencies_cm).clip(1e-3), temperature)
    return _harmonic(frequencies_cm.clip(FLOOR_CM), temperature)


def ideal_gas(
    molecule: Atoms,
    temperature: float,
    pressure_bar: float,
    symmetry_number: int,
    spin_multiplicity: int,
) -> Terms:
    """Translation, rotation, the electronic states and pV."""
    shape = {0: "monatomic", 2: "linear", 3: "nonlinear"}[len(rotation_axes(molecule.positions))]
    thermo = IdealGasThermo(
        [], shape, atoms=molecule, symmetrynumber=symmetry_number, spin=0, vib_selection="all"
    )
    entropy = thermo.get_entropy(temperature, pressure_bar * 1e5, verbose=False)
    motion = Terms(0.0, thermo.get_enthalpy(temperature, verbose=False), temperature * entropy)
    return motion + _electronic(electronic_levels(molecule, spin_multiplicity), temperature)


def hindered_translation(mass: float, barrier: float, area: float, temperature: float) -> Terms:
    """Both in-plane translations over a sinusoidal ``barrier``, for one site of ``area`` Å²."""
    # ASE always adds a rotor, which has the same form as one translation. Give it the inertia
    # that makes it a third one, and keep two thirds.
    inertia = mass * area / (2 * np.pi) ** 2
    thermo = HinderedThermo([], barrier, barrier, 1e16 / area, 1, mass=mass, inertia=inertia)
    zpe = thermo.get_zero_point_energy()
    with np.errstate(over="ignore", invalid="ignore"):
        energy = thermo.get_internal_energy(temperature, verbose=False)
        entropy = thermo.get_entropy(temperature, verbose=False)
    # ASE also refers the entropy to a standard coverage; the harmonic rules refer it to one site.
    standard_density = np.exp(1 / 3) * (1e5 / (units._k * temperature)) ** (2 / 3)
    entropy -= units.kB * (1 - np.log(standard_density * thermo.area))
    return Terms(*(2 / 3 * float(term) for term in (zpe, energy - zpe, temperature * entropy)))


def _electronic(levels: Levels, temperature: float) -> Terms:
    """Counted from the lowest level."""
    degeneracies, wavenumbers = np.transpose(levels)
    energies, thermal = wavenumbers * units.invcm, units.kB * temperature
    weights = degeneracies * np.exp(-energies / thermal)
    energy = float(weights @ energies / weights.sum())
    return Terms(0.0, energy, energy + float(thermal * np.log(weights.sum())))


def _harmonic(frequencies_cm: Floats, temperature: float) -> Floats:
    """As ASE's ``HarmonicThermo``, for all modes at once and without overflow when cold."""
    quanta, thermal = frequencies_cm * units.invcm, units.kB * temperature
    ground_share = -np.expm1(-quanta / thermal)
    cp = quanta * np.exp(-quanta / thermal) / ground_share
    return np.array([quanta / 2, cp, cp - thermal * np.log(ground_share)])


def _quasi_rrho(frequencies_cm: Floats, temperature: float) -> Floats:
    modes = (RRHOMode(f * units.invcm, QUASI_RRHO_INERTIA, QUASI_RRHO_CM) for f in frequencies_cm)
    terms = _harmonic(frequencies_cm, temperature)
    with np.errstate(over="ignore"):
        terms[2] = [temperature * m.get_entropy(temperature, contributions=False) for m in modes]
    return terms


@dataclass(frozen=True)
class Spectra:
    """``sizes`` and ``is_saddle`` are (system,). Within a system, the Hessian's ``eigenvalues``
    (eV/Å²) and the ``frequencies`` (cm⁻¹) each ascend."""

    sizes: Ints
    is_saddle: Mask
    eigenvalues: Floats
    frequencies: Floats

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    def modes_of(self, systems: Ints) -> Ints:
        """Where the modes of these systems are."""
        sizes = self.sizes[systems]
        return np.repeat(self.starts[systems] - np.cumsum(sizes) + sizes, sizes) + np.arange(
            sizes.sum()
        )

    def take(self, systems: Ints) -> "Spectra":
        modes = self.modes_of(systems)
        return Spectra(
            self.sizes[systems],
            self.is_saddle[systems],
            self.eigenvalues[modes],
            self.frequencies[modes],
        )

    def sums(self, of_modes: Floats) -> Floats:
        return np.add.reduceat(of_modes, self.starts, axis=-1)

    def terms(self, temperature: float, rule: thermo.ModeRule) -> Floats:
        """ZPE, ∫Cp dT, TS and G, as (4, system). A saddle loses its lowest mode."""
        terms = thermo.mode_terms(self.frequencies, temperature, rule)
        terms[:, self.starts[self.is_saddle]] = 0
        zpe, cp, ts = self.sums(terms)
        return np.array([zpe, cp, ts, zpe + cp - ts])
