"""What a structure's constraints hold still."""

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms

from hessflow.arrays import Mask


def is_fixed(atoms: Atoms) -> Mask:
    """The atoms that cannot move in any direction."""
    fixed = np.zeros(len(atoms), dtype=bool)
    for constraint in atoms.constraints:
        if isinstance(constraint, FixAtoms):
            fixed[constraint.index] = True
    return fixed
