"""UMA and eSEN, through fairchem-core 2."""

from hessflow.potentials.fairchem.potential import FairchemPotential

__all__ = ["FairchemPotential"]
