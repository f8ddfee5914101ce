"""Take VASP's settings from the user's own relaxation, so that the Hessian is at its minimum."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.geometry import get_distances
from pymatgen.io.vasp import Incar, Kpoints
from scipy.optimize import linear_sum_assignment

from hessflow.errors import SettingsError, StructureError, setting
from hessflow.jobs.vasp.defaults import OC20_INCAR, electronic_settings
from hessflow.jobs.vasp.tags import (
    BY_SPECIES,
    FORTRAN_EXPONENT,
    FUNCTIONALS,
    PHYSICS,
    is_noncollinear,
    value_of,
)
from hessflow.readers import find_file, read_text
from hessflow.readers.structures import read_structures
from hessflow.readers.vasp.settings import first_words, incar_in, incar_tags, recorded_tags

# These steer the ions, ask for files that are not copied, fill the disk, or add other properties.
NOT_INHERITED = (
    *("IBRION", "NSW", "POTIM", "NFREE", "EDIFFG", "SMASS", "MDALGO", "PSTRESS"),
    *("IOPT", "ICHAIN", "IMAGES", "SPRING", "LCLIMB", "ISTART", "ICHARG", "ML_LMLFF"),
    *("LWAVE", "LCHARG", "LAECHG", "LVTOT", "LVHAR", "LELF", "NWRITE"),
    *("LEPSILON", "LCALCEPS", "LOPTICS"),
)
SAME_SITE = 1.0  # Å
SAME_MOMENT = 0.5  # μB


@dataclass(frozen=True)
class InheritedSettings:
    """The input files of a finished relaxation.

    ``order`` has the user's index of each of the relaxation's atoms. With the atoms in that order,
    all settings by atom and by species hold unchanged.
    """

    order: list[int]
    incar: dict[str, Any]
    kpoints: Kpoints | None
    potentials: list[str]
    potcar: str | None
    kernel: Path | None

    @classmethod
    def read(cls, folder: Path, boxed: Atoms) -> "InheritedSettings":
        """Read the relaxation in ``folder``, and match its atoms to those of ``boxed``."""
        try:
            return cls._read(folder, boxed)
        except (StructureError, OSError, EOFError, ValueError, LookupError) as error:
            raise SettingsError(f"cannot inherit from {folder}: {error}") from error

    @classmethod
    def _read(cls, folder: Path, boxed: Atoms) -> "InheritedSettings":
        def needed(*names: str) -> Path:
            if not (path := find_file(folder, *names)):
                raise FileNotFoundError(f"it has no {' or '.join(names)}")
            return path

        incar = _incar(read_text(needed("INCAR")))
        ((_, relaxed),) = read_structures(str(needed("CONTCAR", "POSCAR")))
        is_collinear = incar.get("ISPIN") == 2 and not is_noncollinear(incar)
        if is_collinear and (outcar := find_file(folder, "OUTCAR")):
            incar |= _final_moments(read_text(outcar), len(relaxed))
        potcar, kpoints = find_file(folder, "POTCAR"), find_file(folder, "KPOINTS")
        potentials = _potentials(needed("POTCAR", "POTCAR.spec", "OUTCAR"))
        if [re.split("[^A-Za-z]", name)[0] for name in potentials] != poscar_species(relaxed):
            raise ValueError(
                f"its potentials, {' '.join(potentials)}, are not one for each run of an element "
                f"in {relaxed.symbols}"
            )
        return cls(
            order=_matching_order(boxed, relaxed, incar.get("MAGMOM")),
            incar={tag: value for tag, value in incar.items() if tag not in NOT_INHERITED},
            kpoints=Kpoints.from_file(kpoints) if kpoints else None,
            potentials=potentials,
            potcar=read_text(potcar) if potcar else None,
            kernel=find_file(folder, "vdw_kernel.bindat"),
        )


def refuse_other_settings(folder: Path, atoms: Atoms, given_tags: Iterable[str]) -> None:
    """Refuse the default settings if ``folder`` has an INCAR with other physics.

    A Hessian with other settings than the relaxation's is not at a minimum, nor on its energy
    scale. The ``given_tags`` are the user's own choice, and may differ.
    """
    if not (beside := first_words(incar_in(folder))):
        return
    given = set(given_tags)
    if given.intersection(FUNCTIONALS):
        given.update(FUNCTIONALS)
    ours = recorded_tags(OC20_INCAR | electronic_settings(atoms))
    theirs = {"GGA": "PE", "ISPIN": "1", "ENCUT": ours["ENCUT"]} | recorded_tags(beside)
    if tags := [tag for tag in PHYSICS if tag not in given and ours.get(tag) != theirs.get(tag)]:
        raise SettingsError(
            f"{folder / 'INCAR'} differs from the default settings, OC20's, in {', '.join(tags)}; "
            f"give {setting('inherit', True)} to take its settings, or "
            f"{setting('inherit', False)} to keep the defaults"
        )


def poscar_species(atoms: Atoms) -> list[str]:
    """A POSCAR's line of elements: one for each run of like atoms."""
    return [symbol for symbol, _ in groupby(atoms.symbols)]


def _incar(text: str) -> dict[str, Any]:
    """Parse an INCAR. pymatgen alone would read 5d-2 as 5, and only the first of the masses."""
    text = FORTRAN_EXPONENT.sub("e", text)
    incar = dict(Incar.from_str(text))
    for tag, value in incar_tags(text).items():
        if tag in BY_SPECIES:
            # VASP takes whatever follows the numbers for a comment.
            incar[tag] = value_of(tag, re.split(r"\s[^-+.\d\s]", value)[0])
    return incar


def _final_moments(outcar: str, atoms: int) -> dict[str, list[float]]:
    """The last magnetic moments as MAGMOM, if the OUTCAR lists them (LORBIT)."""
    _, found, listing = outcar.rpartition(" magnetization (x)")
    rows = re.findall(r"(?m)^ *\d+ .* (-?\d+\.\d+) *$", listing.partition("\ntot")[0])
    return {"MAGMOM": [*map(float, rows[:atoms])]} if found and len(rows) >= atoms else {}


def _potentials(path: Path) -> list[str]:
    """The names of the potentials, like Ni_pv, in a POTCAR, a POTCAR.spec or an OUTCAR."""
    text = read_text(path)
    if path.name.startswith("POTCAR.spec"):
        return text.split()
    if path.name.startswith("POTCAR"):
        return re.findall(r"TITEL *= *\S+ +(\S+)", text)
    listed_twice = re.findall(r" POTCAR: *\S+ +(\S+)", text)
    return listed_twice[: len(listed_twice) // 2]


def _matching_order(boxed: Atoms, relaxed: Atoms, moments: Any) -> list[int]:
    """For each atom of the relaxation, the nearest one of its element in ``boxed``."""
    if sorted(boxed.numbers) != sorted(relaxed.numbers):
        raise StructureError(
            f"it relaxed {relaxed.get_chemical_formula()}, not {boxed.get_chemical_formula()}; "
            f"for another system, give the settings with {setting('incar')}"
        )
    distances = get_distances(relaxed.positions, boxed.positions, boxed.cell, True)[1]
    alike = relaxed.numbers[:, None] == boxed.numbers
    rows, order = linear_sum_assignment(np.where(alike, distances, np.inf))
    if moments is not None:
        by_atom = np.reshape(np.array(moments, dtype=float), (len(relaxed), -1))
        for number in np.unique(relaxed.numbers[distances[rows, order] > SAME_SITE]):
            if np.ptp(by_atom[relaxed.numbers == number], axis=0).max() > SAME_MOMENT:
                raise StructureError(
                    "its magnetic atoms are elsewhere, so their moments cannot be matched; "
                    "start from its CONTCAR"
                )
    return order.tolist()
