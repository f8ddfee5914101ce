"""Rate constants, per site and second. Temperatures are in K and energies in eV."""

import numpy as np
from ase import units

from hessflow.arrays import Floats

STANDARD_PRESSURE = 1e5  # Pa


def boltzmann(energy: Floats, temperature: Floats) -> Floats:
    """Return exp(−E/kT), for an ``energy`` in eV and a ``temperature`` in K."""
    with np.errstate(over="ignore"):
        return np.exp(-energy / (units.kB * temperature))


def eyring(barrier: Floats, temperature: Floats) -> Floats:
    """Return the rate constant in 1/s over a free-energy ``barrier`` in eV, with no tunnelling."""
    return units._k * temperature / units._hplanck * boltzmann(barrier, temperature)


def barrier_for(rate: Floats, temperature: Floats) -> Floats:
    """Return the free-energy barrier in eV over which `eyring` gives this ``rate`` in 1/s."""
    return units.kB * temperature * np.log(units._k * temperature / units._hplanck / rate)


def collisions(mass: float, area: float, temperature: Floats) -> Floats:
    """Return how often a gas at 1 bar strikes a site, by the Hertz–Knudsen equation.

    Parameters
    ----------
    mass
        Of one molecule, in amu.
    area
        Of the site, in Å².
    temperature
        In K.

    Returns
    -------
    numpy.ndarray
        In 1/s.
    """
    momentum = np.sqrt(2 * np.pi * mass * units._amu * units._k * temperature)
    return STANDARD_PRESSURE * area * 1e-20 / momentum
