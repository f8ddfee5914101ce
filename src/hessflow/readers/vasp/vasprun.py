"""Parse a vasprun.xml by searching its text.

VASP does not escape what it writes, so a SYSTEM like "Pt <111>" breaks an XML parser, and
searching is faster on large files: see benchmarks/vasprun.py.
"""

import re

import numpy as np
from ase import Atoms, units

from hessflow.arrays import Floats, Ints
from hessflow.physics.modes import WAVENUMBER
from hessflow.readers.runs import CutFileError
from hessflow.readers.vasp import output
from hessflow.readers.vasp.output import IonicStep, VaspOutput, between, parse_table

SIGNATURE = re.compile(r'name="version" type="string"> *(\d+\.\d+(?:\.\d+)?)')
IBRION = re.compile(r'<separator name="ionic"(?s:.*?)name="IBRION"> *(-?\d+)')
SETTING = re.compile(r'name="(\w+)" *>([^<]*)</[iv]>')
TERAHERTZ = WAVENUMBER * units._c / 1e10  # for a mass-weighted curvature of 1 eV/Å²/amu


def parse(text: str) -> VaspOutput:
    """Parse the whole text. A run that is unfinished or unconverged is a `RunError`."""
    if not text[-200:].rstrip().endswith("</modeling>"):
        raise CutFileError(
            "the file ends before </modeling>: the run is unfinished, or the file is cut"
        )
    header, *calculations = text.split("<calculation>")
    incar = dict(SETTING.findall(between(header, "<incar>", "</incar>")))
    settings = _settings(header, incar)
    types = re.findall("<rc>(.*)</rc>", between(header, 'name="atomtypes"', "</array>"))
    counts, _, masses, _, titles = zip(*(re.findall("<c>(.*?)</c>", t) for t in types), strict=True)
    names, weights = [" ".join(title.split()) for title in titles], [*map(float, masses)]
    initial = between(header, 'name="initialpos"', "</structure>")
    cell, fractions = _array(initial, "basis"), _array(initial, "positions")
    atoms = output.atoms_of(names, [*map(int, counts)], weights, cell, fractions)
    steps = [
        _step(calculation, number, settings)
        for number, calculation in enumerate(calculations, start=1)
        if 'name="forces"' in calculation
    ]
    coordinates, matrix = output.NO_HESSIAN
    if output.has_frequencies(int(settings["IBRION"])):
        if "<dynmat>" not in text:
            raise output.no_modes_error()
        coordinates, matrix = _hessian(between(text, "<dynmat>", "</dynmat>"), initial, atoms)
        output.check_step_count(settings, coordinates, len(steps))
    seconds = sum(map(float, re.findall(r'"totalsc"> *\d+\.\d\d *(\d+\.\d\d)', text)))
    version = SIGNATURE.findall(header)[0]
    return VaspOutput(
        version, settings, incar, names, weights, atoms, steps, coordinates, matrix, seconds
    )


def _settings(header: str, incar: dict[str, str]) -> dict[str, str]:
    # NELM and others come again among the settings of GW, so the first counts.
    in_force = dict(reversed(SETTING.findall(between(header, "<parameters>", "</parameters>"))))
    settings = {tag: value.strip() for tag, value in (incar | in_force).items()}
    # Among the values in force, these are cut to one species, or to a logical.
    settings |= {tag: incar[tag] for tag in ("LDAUL", "LDAUU", "LDAUJ", "METAGGA") if tag in incar}
    if mesh := re.search('"divisions">([^<]*)', header):
        settings["KPOINTS"] = mesh[1]
    return settings | {"ENCUT": settings["ENMAX"]}


def _array(text: str, name: str, columns: int = 3) -> Floats:
    rows = between(text, f'<varray name="{name}"', "</varray>").partition(">")[2]
    return parse_table(rows.replace("<v>", " ").replace("</v>", " "), columns)


def _step(calculation: str, number: int, settings: dict[str, str]) -> IonicStep:
    # Iterations after the structure belong to linear response.
    iterations, _, results = calculation.partition("<structure>")
    if iterations.count("<scstep>") >= int(settings["NELM"]):
        energies = [0.0, *map(float, re.findall('"e_fr_energy">([^<]*)', iterations)[-2:])]
        if not abs(energies[-1] - energies[-2]) < float(settings["EDIFF"]):
            raise output.unconverged_error(number, settings)
    # VASP 5 writes a wrong e_0_energy for the step, and its iterations lack the dispersion.
    last = iterations[iterations.rindex("<energy>") :]
    smearing = _energy(last, "e_0_energy") - _energy(last, "e_fr_energy")
    free_energy = _energy(results.rpartition("</scstep>")[2], "e_fr_energy")
    cell = _array(results, "basis")
    positions, forces = _array(results, "positions") @ cell, _array(results, "forces")
    return IonicStep(cell, positions, forces, free_energy + smearing, free_energy)


def _energy(text: str, name: str) -> float:
    return float(between(text, f'"{name}">', "<"))


def _hessian(dynmat: str, initial: str, atoms: Atoms) -> tuple[Ints, Floats]:
    """The displaced coordinates and the Hessian. VASP's is negated and mass-weighted."""
    size = between(dynmat, '"hessian"', "</varray>").count("<v>")
    weighted = -_array(dynmat, "hessian", size) / (TERAHERTZ**2 if "THz^2" in dynmat else 1)
    coordinates = np.arange(3 * len(atoms))
    if size < len(coordinates):  # IBRION=6 ignores selective dynamics
        flags = re.findall(r"\b[TF]\b", between(initial, '"selective"', "</varray>"))
        coordinates = coordinates[np.array(flags) == "T"]
    roots = np.sqrt(atoms.get_masses()[coordinates // 3])
    return coordinates, weighted * np.outer(roots, roots)
