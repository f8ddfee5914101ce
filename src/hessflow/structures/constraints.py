"""What a structure's constraints hold still."""

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms, FixCartesian, FixScaled

from hessflow.arrays import Mask


def is_fixed(atoms: Atoms) -> Mask:
    """The atoms that cannot move in any direction."""
    fixed = np.zeros(len(atoms), dtype=bool)
    for constraint in atoms.constraints:
        by_axis = isinstance(constraint, FixCartesian | FixScaled)
        if isinstance(constraint, FixAtoms) or (by_axis and constraint.mask.all()):
            fixed[constraint.index] = True
    return fixed
