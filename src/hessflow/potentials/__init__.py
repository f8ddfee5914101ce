"""The force interface and its back ends."""

from hessflow.potentials.interface import BoundPotential, Evaluation, Potential
from hessflow.potentials.loading import load_potential

__all__ = ["BoundPotential", "Evaluation", "Potential", "load_potential"]
