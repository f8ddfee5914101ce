"""Isotopes as people read them, and type them: ``D``, ``13C``, ``H=2.014``, ``38=D``."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from ase import Atoms
from ase.data import atomic_masses, atomic_numbers, chemical_symbols

from hessflow.arrays import Floats, Ints, Mask
from hessflow.errors import SettingsError

ALIASES = {"D": "2H", "T": "3H"}
# Codes' mass tables differ by up to 1.4%; an isotope such as 37Cl or 13C differs by more than this.
_DELIBERATE_MASS = 0.02
_MASS_DEFECT = 0.12  # amu; no nuclide is further from its mass number
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def is_isotope(numbers: Sequence[int] | Ints, masses: Sequence[float] | Floats) -> Mask:
    """Return a mask of the atoms whose ``masses`` (amu) are not their elements' standard ones."""
    return abs(np.divide(masses, atomic_masses[numbers]) - 1) > _DELIBERATE_MASS


def isotope_name(symbol: str, mass: float) -> str:
    """Write an atom of this mass in amu like ``D`` or ``¹³C``; if no nuclide has it, with that."""
    number = round(mass)
    if abs(mass - number) > _MASS_DEFECT:
        return f"{symbol}({mass:g} amu)"
    aliases = {name: alias for alias, name in ALIASES.items()}
    return aliases.get(f"{number}{symbol}", str(number).translate(_SUPERSCRIPTS) + symbol)


def isotopologue(name: str, numbers: Ints, masses: Floats) -> str | None:
    """Write a molecule's ``name`` with its isotopes; None if it has none.

    An element that is replaced throughout is so in the name, as in ``CD3``. Other isotopes are
    counted after it, as in ``CH3[D1]``.
    """
    chosen = is_isotope(numbers, masses)
    isotopes = Counter(
        (number, isotope_name(chemical_symbols[number], mass))
        for number, mass in zip(numbers[chosen], masses[chosen], strict=True)
    )
    partial = []
    for (number, isotope), count in isotopes.items():
        if count == (numbers == number).sum() and "{" not in name:  # SMILES leaves out its H
            name = re.sub(rf"{chemical_symbols[number]}(?![a-z])", isotope, name)
        else:
            partial.append(f"{isotope}{count}")
    return name + (f"[{','.join(partial)}]" if partial else "") if isotopes else None


def substituted_masses(atoms: Atoms, substitutions: Sequence[str]) -> Floats:
    """Return the masses of ``atoms`` in amu, after each substitution in turn.

    One that names an element applies to all its atoms, if there are any; one that names an atom
    index, to that atom.
    """
    masses = atoms.get_masses()
    for text in substitutions:
        target, number, mass = parse_substitution(text)
        if target is None:
            masses[atoms.numbers == number] = mass
        elif target >= len(atoms):
            formula = atoms.get_chemical_formula()
            raise SettingsError(f"isotope {text!r}: {formula} has no atom {target}")
        elif number not in (None, atoms.numbers[target]):
            formula = atoms.get_chemical_formula()
            raise SettingsError(
                f"isotope {text!r}: atom {target} of {formula} is {atoms.symbols[target]}"
            )
        else:
            masses[target] = mass
    return masses


def parse_substitution(text: str) -> tuple[int | None, int | None, float]:
    """Return the atom index and the atomic number, each None if not given, and the mass."""
    target, _, value = (part.strip() for part in text.rpartition("="))
    try:
        number, mass = _isotope(value)
        if target.isdigit():
            return int(target), number, mass
        element = atomic_numbers[target.capitalize()] if target else number
        if element is not None and number in (None, element):
            return None, element, mass
    except (KeyError, ValueError):
        pass
    raise SettingsError(f"cannot read the isotope {text!r}; write it like D, 13C, H=2.014 or 38=D")


def _isotope(text: str) -> tuple[int | None, float]:
    """Return the atomic number and mass of ``13C`` or ``D``; for a bare mass, None and that."""
    import periodictable  # it reads its tables as it is imported

    text = ALIASES.get(text.upper(), text)
    if match := re.fullmatch(r"(\d*)-?([A-Za-z]{1,2})-?(\d*)", text):
        element = periodictable.elements[atomic_numbers[match[2].capitalize()]]
        return element.number, element[int(match[1] + match[3])].mass
    if not 0 < float(text) < np.inf:
        raise ValueError(text)
    return None, float(text)
