"""The in-plane motion of an adsorbate's centre of mass, as terms of a Gibbs correction."""

from typing import NamedTuple

import numpy as np
from ase import units

from hessflow.arrays import Floats
from hessflow.physics import thermo
from hessflow.physics.modes import normal_modes
from hessflow.physics.thermo import PLANCK, Terms


class Translation(NamedTuple):
    """The classical motion over a surface, as in the paper's equations 5 and 6; in eV."""

    partition_function: float
    energy: float
    ts: float

    @classmethod
    def over(cls, area: float, potential: float, mass: float, temperature: float) -> "Translation":
        """Evaluate it on an energy map V(x, y).

        Parameters
        ----------
        area
            ∫exp(−V/kT) dA over one site, in Å².
        potential
            The thermal mean of V, in eV.
        mass, temperature
            In amu and K.
        """
        thermal = units.kB * temperature
        z = 2 * np.pi * mass * thermal / PLANCK**2 * area
        return cls(float(z), thermal + potential, float(thermal * (np.log(z) + 1) + potential))

    @property
    def terms(self) -> Terms:
        """The same as terms of a Gibbs correction, with no zero-point energy."""
        return Terms(0.0, self.energy, self.ts)


class Separation(NamedTuple):
    """An adsorbate's modes, with its motion along the surface separated from the others.

    Attributes
    ----------
    mass
        That moves along the surface, in amu.
    all_cm, others_cm
        The frequencies with and without that motion, in cm⁻¹.
    """

    mass: float
    all_cm: Floats
    others_cm: Floats

    @classmethod
    def of(
        cls, hessian: Floats, masses: Floats, plane: Floats, weights: Floats | None = None
    ) -> "Separation":
        """Separate a ``hessian`` (eV/Å²) with these ``masses`` (amu).

        ``plane`` (2, 3) spans the surface. ``weights`` define the centre, if the masses do not: a
        map that was made for one isotope then serves another.
        """
        weights = masses if weights is None else weights
        mobility = weights / weights.sum() / masses
        held = plane[:, None] * mobility[:, None]
        return cls(
            float(1 / (mobility**2 * masses).sum()),
            normal_modes(hessian, masses).frequencies_cm,
            normal_modes(hessian, masses, held).frequencies_cm,
        )

    def quantum_correction(self, temperature: float) -> Terms:
        """Return Pitzer and Gwinn's correction: quantum less classical, in the deepest well.

        With it, one harmonic well gives exactly the harmonic result, and a flat surface is free.
        """
        return _quantum_excess(self.all_cm, temperature) - _quantum_excess(
            self.others_cm, temperature
        )


def _quantum_excess(frequencies_cm: Floats, temperature: float) -> Terms:
    real, thermal = frequencies_cm[frequencies_cm > 0], units.kB * temperature
    ts = thermal * (1 - np.log(real * units.invcm / thermal)).sum()
    quantum = thermo.vibrations(real, temperature, thermo.ModeRule.PAPER)
    return quantum - Terms(0.0, thermal * len(real), float(ts))
