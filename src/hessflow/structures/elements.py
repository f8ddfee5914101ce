"""The chemistry that tells slabs from adsorbates."""

import numpy as np
from ase import Atoms
from ase.formula import Formula
from ase.symbols import symbols2numbers

from hessflow.arrays import Mask
from hessflow.errors import SettingsError

ORGANIC = symbols2numbers("HCNO")
NONMETALS = symbols2numbers("HHeCNOFNePSClArSeBrKrIXeRn")

# With fewer metal atoms than this, a finite structure is a molecule (NaCl, Si2H6).
SMALLEST_SUBSTRATE = 3


def is_metal(atoms: Atoms) -> Mask:
    """Metalloids count as metals: they build slabs."""
    return ~np.isin(atoms.numbers, NONMETALS)


def hill_formula(text: str) -> str:
    """``OH``, ``*OH`` and ``HO`` as results spell them."""
    try:
        return Formula(text.strip("* "), strict=True).format("hill")
    except ValueError:
        raise SettingsError(f"{text!r} is not a formula; write it like CH3O") from None
