"""Rate constants, per site and second. Temperatures are in K and energies in eV."""

import numpy as np
from ase import units

from hessflow.arrays import Floats

STANDARD_PRESSURE = 1e5  # Pa


def boltzmann(energy: Floats, temperature: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp(-energy / (units.kB * temperature))


def eyring(barrier: Floats, temperature: Floats) -> Floats:
    """Over a free-energy ``barrier``, with no recrossing or tunnelling."""
    return units._k * temperature / units._hplanck * boltzmann(barrier, temperature)


def barrier_for(rate: Floats, temperature: Floats) -> Floats:
    """The free-energy barrier over which `eyring` gives this ``rate``."""
    return units.kB * temperature * np.log(units._k * temperature / units._hplanck / rate)


def collisions(mass: float, area: float, temperature: Floats) -> Floats:
    """How often a gas of ``mass`` amu at 1 bar strikes ``area`` Å² (Hertz and Knudsen)."""
    momentum = np.sqrt(2 * np.pi * mass * units._amu * units._k * temperature)
    return STANDARD_PRESSURE * area * 1e-20 / momentum
