"""Parse an OUTCAR. Searching for its few blocks is far faster than going through its lines."""

import re
from collections.abc import Iterator

import numpy as np

from hessflow.arrays import Floats, Ints
from hessflow.physics.modes import WAVENUMBER
from hessflow.readers.runs import CutFileError
from hessflow.readers.vasp import output
from hessflow.readers.vasp.output import IonicStep, VaspOutput, between, parse_table
from hessflow.readers.vasp.settings import incar_tags

SIGNATURE = re.compile(r"\bvasp\.(\d[\d.]*\d)")
IBRION = re.compile(r"IBRION = +(-?\d+) +ionic relax")
ITERATION = re.compile(r"Iteration +(\d+)\( *(\d+)\)")
ENERGY_CHANGE = re.compile(r"energy-change \(2\. order\) :(.*)\((.*)\)")
FORCES = re.compile(r"TOTAL-FORCE \(eV/Angst\) *\n -+ *\n")
ENERGIES = re.compile(r"free  energy   TOTEN  = *(\S+) eV\s+.*sigma->0\) = *(\S+)")
MODE = re.compile(r" f(/i|  )=.* (\S+) cm-1.*\n.*dz *\n")
LATTICE = "      direct lattice vectors"
GGA_OF_LEXCH = {"2": "CA", "7": "91", "8": "PE"}


def parse(text: str) -> VaspOutput:
    """Parse the whole text. A run that is unfinished or unconverged is a `RunError`."""
    if (end := text.rfind("General timing and accounting")) < 0:
        raise CutFileError(
            "the file ends before VASP's closing timings: the run is unfinished, or the file is cut"
        )
    settings = _settings(text)
    loops = _check_convergence(text, settings)
    header = text[: text.index("Startparameter")]
    counts = [int(count) for count in between(header, "ions per type =", "\n").split()]
    titles = [" ".join(line.split()) for line in re.findall(" POTCAR:(.*)", header)[: len(counts)]]
    masses = _masses(header, between(text, "Mass of Ions in am", "Ionic Valenz"))
    # Before the settings, VASP 6 lists the primitive cell in the same words.
    fractions = between(text, "(direct lattice)", "position of ions", len(header))
    cell = _cell(text, text.index(LATTICE, len(header)))
    steps = list(_steps(text, cell))
    atoms = output.atoms_of(titles, counts, masses, cell, parse_table(fractions, 3))
    coordinates, matrix = output.NO_HESSIAN
    if output.has_frequencies(int(settings["IBRION"])):
        coordinates, matrix = _second_derivatives(text) or _from_modes(text, atoms.get_masses())
        output.check_step_count(settings, coordinates, loops)
    seconds = float(between(text, "Elapsed time (sec):", "\n", end))
    version = SIGNATURE.findall(header)[0]
    incar = incar_tags(between(text, " INCAR:", " POTCAR:"))
    return VaspOutput(
        version, settings, incar, titles, masses, atoms, steps, coordinates, matrix, seconds
    )


def _settings(text: str) -> dict[str, str]:
    """The tags in force, and those that only VASP 6's copy of the INCAR states."""
    echoed = between(text, " INCAR:", " POTCAR:")
    in_force = between(text, "Startparameter", "energy-cutoff")
    lines = re.sub(r"(?m)[#!|].*|^ *SYSTEM.*", "", echoed.upper()) + re.sub(r"\|.*", "", in_force)
    settings: dict[str, str] = {}
    for tag, value in re.findall(r"\b([A-Z_]+) *= *([^\s;]+)", lines):
        if tag != "METAGGA" or value not in ("T", "F") or tag not in settings:
            settings[tag] = value
    if hubbard := re.findall(r"each species (LDAU[LUJ]) =(.*)", in_force):
        settings |= dict(hubbard, LDAU="T")
    if settings["GGA"] == "--":
        settings["GGA"] = GGA_OF_LEXCH.get(settings["LEXCH"], "--")
    first_step = text[: text.find("TOTAL-FORCE")]
    for tag, pattern in ("IVDW", r"IVDW += *(\d+)"), ("KPOINTS", "generate k-points for:(.*)"):
        if found := re.findall(pattern, first_step):
            settings[tag] = found[-1]
    if "Ediel_sol" in first_step:  # VASPsol's term in the energy
        settings["LSOL"] = "T"
    return settings


def _check_convergence(text: str, settings: dict[str, str]) -> int:
    """Returns the number of steps. VASP 5 says that EDIFF is reached even when it gives up."""
    steps, limit = set(), int(settings["NELM"])
    for iteration in ITERATION.finditer(text):
        step = int(iteration[1])
        steps.add(step)
        if int(iteration[2]) < limit:
            continue
        change = ENERGY_CHANGE.search(text, iteration.end())
        if change and not max(map(abs, map(float, change.groups()))) < float(settings["EDIFF"]):
            raise output.unconverged_error(step, settings)
    if (failure := text.find("EDIFF was not reached")) >= 0:
        raise output.unconverged_error(int(ITERATION.findall(text, 0, failure)[-1][0]), settings)
    return len(steps)


def _masses(header: str, in_force: str) -> list[float]:
    """Each species' mass. Those in force have two decimals, and the POTCAR's have three."""
    masses = [float(mass) for mass in re.findall(r"\d+\.\d\d", in_force)]
    precise = [float(mass) for mass in re.findall(r"POMASS = *([\d.]+); ZVAL", header)]
    if len(precise) != len(masses):
        return masses
    return [
        potcar if abs(potcar - used) < 0.006 else used
        for potcar, used in zip(precise, masses, strict=True)
    ]


def _cell(text: str, start: int) -> Floats:
    numbers = re.findall(r"-?\d+\.\d{9}", text[start : start + 600])  # these too may run together
    return np.array(numbers[:18], dtype=float).reshape(3, 6)[:, :3]


def _steps(text: str, cell: Floats) -> Iterator[IonicStep]:
    blocks, searched = list(FORCES.finditer(text)), 0
    ends = [block.start() for block in blocks[1:]] + [len(text)]
    for block, end in zip(blocks, ends, strict=True):
        if (lattice := text.rfind(LATTICE, searched, block.start())) >= 0:
            cell = _cell(text, lattice)
        searched = block.end()
        # Linear response prints blocks of derivatives, which have no energy.
        if energies := ENERGIES.search(text, searched, end):
            rows = parse_table(text[searched : text.index(" ---", searched)], 6)
            yield IonicStep(cell, rows[:, :3], rows[:, 3:], float(energies[2]), float(energies[1]))


def _second_derivatives(text: str) -> tuple[Ints, Floats] | None:
    """The displaced coordinates and the Hessian, if VASP lists it."""
    if (start := text.rfind("SECOND DERIVATIVES (NOT SYMMETRIZED)")) < 0:
        return None
    _, _, header, rest = text[start:].split("\n", 3)
    labels = re.findall(r"(\d+)([XYZ])", header)
    rows = [line.split()[1:] for line in rest.split("\n", len(labels))[: len(labels)]]
    coordinates = np.array([3 * (int(atom) - 1) + "XYZ".index(axis) for atom, axis in labels])
    return coordinates, -np.array(rows, dtype=float).reshape(len(labels), len(labels))


def _from_modes(text: str, masses: Floats) -> tuple[Ints, Floats]:
    """The same, rebuilt from the modes: with symmetry (IBRION=6 or 8), VASP prints only those."""
    if (start := text.find("Eigenvectors and eigenvalues of the dynamical matrix")) < 0:
        raise output.no_modes_error()
    listing = text[start:].partition("Eigenvectors after division")[0]
    curvatures, vectors = [], []
    for mode in MODE.finditer(listing):
        lines = listing[mode.end() : mode.end() + 100 * len(masses)].split("\n")[: len(masses)]
        vectors.append(np.loadtxt(lines, usecols=(-3, -2, -1)).ravel())
        curvatures.append((float(mode[2]) / WAVENUMBER) ** 2 * (-1 if mode[1] == "/i" else 1))
    coordinates = np.flatnonzero(np.any(vectors, axis=0))
    if len(coordinates) != len(vectors):
        raise CutFileError(f"the file lists only {len(vectors)} of its {len(coordinates)} modes")
    # Made orthonormal again after their rounding, the vectors keep each frequency as printed.
    left, _, right = np.linalg.svd(np.array(vectors)[:, coordinates])
    weighted = left @ right * np.sqrt(masses[coordinates // 3])
    return coordinates, weighted.T * curvatures @ weighted
