"""Gibbs corrections, G = ZPE + ∫Cp dT − TS, as sums over independent motions.

The formulas for vibrations and gases are those of ``ase.thermochemistry``, against which they are
tested. ASE takes one mode or molecule at a time, which is too slow for a table of results.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from ase import Atoms, units

from hessflow.arrays import Floats, Ints, Mask
from hessflow.physics.mode_rules import ModeRule as ModeRule

FLOOR_CM = 50.0
PLANCK = units._hplanck * units.J * units.s  # in eV and ASE's unit of time

# Grimme, Chem. Eur. J. 18, 9955 (2012): the crossover, and the limit on a rotor's inertia.
_QUASI_RRHO_CM = 100.0
_QUASI_RRHO_INERTIA = 1e-44 * units.kg * units.m**2


@dataclass(frozen=True)
class Terms:
    """The zero-point energy, ∫Cp dT and TS, in eV."""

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
    """Sum `mode_terms` over one system's modes. A reaction mode must be taken out beforehand."""
    return Terms(*mode_terms(frequencies_cm, temperature, rule).sum(axis=1).tolist())


def mode_terms(frequencies_cm: Floats, temperature: float | Floats, rule: ModeRule) -> Floats:
    """Return each mode's ZPE, ∫Cp dT and TS.

    Parameters
    ----------
    frequencies_cm
        (mode,), in cm⁻¹; negative when imaginary.
    temperature
        In K: one for all modes, or one for each.
    rule
        What to do with soft and imaginary modes.

    Returns
    -------
    numpy.ndarray
        (3, mode), in eV.
    """
    return _RULES[rule](frequencies_cm, units.kB * temperature)


def _harmonic(frequencies_cm: Floats, kt: float | Floats) -> Floats:
    """Written so that it does not overflow when cold."""
    quanta = frequencies_cm * units.invcm
    ground_share = -np.expm1(-quanta / kt)
    cp = quanta * np.exp(-quanta / kt) / ground_share
    return np.array([quanta / 2, cp, cp - kt * np.log(ground_share)])


def _raised_to_floor(frequencies_cm: Floats, kt: float | Floats) -> Floats:
    return _harmonic(frequencies_cm.clip(FLOOR_CM), kt)


def _without_imaginary(frequencies_cm: Floats, kt: float | Floats) -> Floats:
    return np.where(frequencies_cm > 0, _harmonic(abs(frequencies_cm).clip(1e-9), kt), 0.0)


def _quasi_rrho(frequencies_cm: Floats, kt: float | Floats) -> Floats:
    """A soft mode's entropy tends to that of a free rotor with the same frequency."""
    frequencies_cm = abs(frequencies_cm).clip(1e-3)
    zpe, cp, vibrator_ts = _harmonic(frequencies_cm, kt)
    inertia = PLANCK**2 / (8 * np.pi**2 * frequencies_cm * units.invcm)
    inertia = inertia * _QUASI_RRHO_INERTIA / (inertia + _QUASI_RRHO_INERTIA)
    rotor_ts = kt * (1 + np.log(8 * np.pi**3 * inertia * kt / PLANCK**2)) / 2
    weight = 1 / (1 + (_QUASI_RRHO_CM / frequencies_cm) ** 4)
    return np.array([zpe, cp, weight * vibrator_ts + (1 - weight) * rotor_ts])


_RULES: dict[ModeRule, Callable[[Floats, float | Floats], Floats]] = {
    ModeRule.FLOOR: _raised_to_floor,
    ModeRule.PAPER: _without_imaginary,
    ModeRule.QUASI_RRHO: _quasi_rrho,
    ModeRule.HINDERED: _raised_to_floor,  # for the modes that `hindered_translation` leaves
}


def hindered_translation(mass: float, barrier: float, area: float, temperature: float) -> Terms:
    """Return the terms of both in-plane translations over a sinusoidal barrier.

    Parameters
    ----------
    mass, barrier, area, temperature
        In amu, eV, Å² (of one site) and K.
    """
    from ase.thermochemistry import HinderedThermo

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


class Gas(NamedTuple):
    """What an ideal gas's free energy depends on, besides its vibrations.

    Attributes
    ----------
    mass
        In amu.
    moments
        Of inertia, in amu Å²: none for an atom, two for a linear molecule, else three.
    symmetry_number, spin_multiplicity
        σ and 2S + 1.
    levels
        The low electronic states, each as its degeneracy and its energy in cm⁻¹.
    """

    mass: float
    moments: list[float]
    symmetry_number: int
    spin_multiplicity: int
    levels: list[list[float]]

    @classmethod
    def of(
        cls, molecule: Atoms, spin_multiplicity: int, symmetry_number: int | None = None
    ) -> "Gas":
        """Describe a molecule that is in one piece. By default its symmetry number is found."""
        from hessflow.physics import modes, molecules

        moments = sorted(molecule.get_moments_of_inertia().tolist())
        axes = len(modes.rotation_axes(molecule.positions))
        return cls(
            mass=float(molecule.get_masses().sum()),
            moments=moments if axes == 3 else [moments[-1]] * axes,
            symmetry_number=symmetry_number or molecules.symmetry_number(molecule),
            spin_multiplicity=spin_multiplicity,
            levels=[
                list(each) for each in molecules.electronic_levels(molecule, spin_multiplicity)
            ],
        )

    def terms(self, temperature: float, pressure_bar: float) -> Terms:
        """Return translation, rotation, the electronic states and pV, at a temperature in K."""
        kt = units.kB * temperature
        volume = kt / (pressure_bar * units.bar)
        translations = (2 * math.pi * self.mass * kt / PLANCK**2) ** 1.5 * volume
        rotations = 1.0
        if self.moments:
            by_axis = [8 * math.pi**2 * moment * kt / PLANCK**2 for moment in self.moments]
            nonlinear = math.pi if len(self.moments) == 3 else 1.0
            rotations = math.sqrt(nonlinear * math.prod(by_axis)) / self.symmetry_number
        states, excitation = 0.0, 0.0
        for degeneracy, wavenumber in self.levels:
            weight = degeneracy * math.exp(-wavenumber * units.invcm / kt)
            states += weight
            excitation += weight * wavenumber * units.invcm
        enthalpy = (5 + len(self.moments)) / 2 * kt + excitation / states
        return Terms(0.0, enthalpy, enthalpy + kt * math.log(translations * rotations * states))


@dataclass(frozen=True)
class Spectra:
    """The modes of many systems, end to end.

    Attributes
    ----------
    sizes, is_saddle
        (system,): how many modes each has, and whether its lowest is a reaction mode.
    eigenvalues, frequencies
        (mode,): of the Hessian in eV/Å², and in cm⁻¹. Both ascend within a system.
    """

    sizes: Ints
    is_saddle: Mask
    eigenvalues: Floats
    frequencies: Floats

    @cached_property
    def starts(self) -> Ints:
        """The index of each system's first mode."""
        return np.cumsum(self.sizes) - self.sizes

    def modes_of(self, systems: Ints) -> Ints:
        """Return the indices of all modes of these systems."""
        sizes = self.sizes[systems]
        new_starts = np.cumsum(sizes) - sizes
        return np.arange(sizes.sum()) + np.repeat(self.starts[systems] - new_starts, sizes)

    def take(self, systems: Ints) -> "Spectra":
        """Return the spectra of these systems alone."""
        modes = self.modes_of(systems)
        return Spectra(
            self.sizes[systems],
            self.is_saddle[systems],
            self.eigenvalues[modes],
            self.frequencies[modes],
        )

    def sums(self, of_modes: Floats) -> Floats:
        """Add up values (…, mode) within each system."""
        return np.add.reduceat(of_modes, self.starts, axis=-1)

    def terms(self, temperature: float, rule: ModeRule) -> Floats:
        """Return ZPE, ∫Cp dT, TS and G in eV, as (4, system), at a temperature in K."""
        zpe, cp, ts = summed_terms(self.frequencies, self.sizes, self.is_saddle, temperature, rule)
        return np.array([zpe, cp, ts, zpe + cp - ts])


def summed_terms(
    frequencies_cm: Floats,
    sizes: Ints,
    is_saddle: Mask,
    temperature: float | Floats,
    rule: ModeRule,
) -> Floats:
    """Sum `mode_terms` within each of many systems.

    Parameters
    ----------
    frequencies_cm
        (mode,): those of all systems end to end, ascending within each.
    sizes, is_saddle
        (system,). A saddle loses its lowest mode, and a free atom has none.
    temperature, rule
        As for `mode_terms`.

    Returns
    -------
    numpy.ndarray
        ZPE, ∫Cp dT and TS as (3, system), in eV.
    """
    starts, has_modes = np.cumsum(sizes) - sizes, sizes > 0
    terms = mode_terms(frequencies_cm, temperature, rule)
    terms[:, starts[is_saddle & has_modes]] = 0
    sums = np.zeros((3, len(sizes)))
    sums[:, has_modes] = np.add.reduceat(terms, starts[has_modes], axis=1)
    return sums
