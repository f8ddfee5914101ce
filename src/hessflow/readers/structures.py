"""Structure files, through ASE, with the checks that its readers leave out."""

import logging
import re
import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import ase.io
import numpy as np
from ase import Atoms
from ase.io.formats import (
    UnknownFileTypeError,
    filetype,
    ioformats,
    open_with_compression,
    string2index,
)

from hessflow.arrays import Floats
from hessflow.errors import StructureError
from hessflow.readers.cif import read_cif
from hessflow.readers.constraints import constrain_vasp_run, restore_constraints
from hessflow.readers.sizes import check_atom_count, check_file_size, head_of, text_of
from hessflow.readers.typed_text import EDITED_FORMATS, respelled
from hessflow.structures.checks import check_size
from hessflow.structures.indices import is_fixed
from hessflow.structures.neighbours import Lattice

FEWEST_IMAGES = 3
LONGEST_STEP = 0.7  # Å; frames that differ by more are separate sites, not steps of a run
BAND_PEAK = 0.1  # eV above both ends
SETTLED = 0.05  # Å; a relaxation's last step is shorter, a band's is not
AT_REST = 0.1  # eV/Å
UNEVEN = 2  # a band's longest step is less than this many times its shortest
logger = logging.getLogger(__name__)


def frame_of_a_run(frames: list[Atoms]) -> int | None:
    """The end of a relaxation, the undisplaced start of a frequency run, or None for a set."""
    if len(frames) == 1 or not is_one_system(frames):
        return None
    steps = _steps(frames)
    if not np.linalg.norm(steps, axis=2).max(initial=0) < LONGEST_STEP:
        return None
    displacements = steps.cumsum(axis=0)
    cancel_out = abs(displacements.sum(axis=0)).max(initial=0) < 0.02 * abs(displacements).max(
        initial=0
    )
    return 0 if cancel_out else len(frames) - 1


def is_one_system(frames: list[Atoms]) -> bool:
    first = frames[0]
    return all(
        np.array_equal(first.numbers, frame.numbers) and np.allclose(first.cell, frame.cell)
        for frame in frames
    )


def is_a_band(frames: list[Atoms]) -> bool:
    """Whether the frames are clearly a NEB's, and neither a relaxation's nor separate minima."""
    if len(frames) < FEWEST_IMAGES or not is_one_system(frames):
        return False
    if 2 * len(last_band(frames)) <= len(frames):
        return True
    lengths = _lengths(frames)
    # A relaxation may overshoot too, but it ends in short steps.
    if lengths[-1] < SETTLED or not len(energies := _energies(frames)):
        return False
    peaks = energies.max() > max(energies[0], energies[-1]) + BAND_PEAK
    if lengths.max() < LONGEST_STEP:
        return bool(peaks or (energies[-1] > energies[0] + BAND_PEAK and _is_a_path(frames)))
    return _is_a_path(frames) and not all(map(_is_at_rest, frames[1:-1]))


def is_a_relaxation(frames: list[Atoms]) -> bool:
    """Whether the frames come to rest: a band's steps stay about as long as they began."""
    if not is_one_system(frames) or len(frames) == 1:
        return False
    lengths = _lengths(frames)
    return bool(lengths[-1] < SETTLED and not (lengths.sum() > 0.3 and _is_a_path(frames)))


def only_descends(frames: list[Atoms]) -> bool:
    energies = _energies(frames)
    return len(energies) == len(frames) and bool(energies.argmax() == 0)


def last_band(frames: list[Atoms]) -> list[Atoms]:
    """An optimiser writes all the images at each step, and the first never moves."""
    first = frames[0].positions
    starts = [number for number, each in enumerate(frames) if np.array_equal(each.positions, first)]
    if len(starts) == 1 or starts[1] < FEWEST_IMAGES:
        return frames
    end = len(frames) - len(frames) % starts[1]  # a killed run may leave part of a band
    return frames[end - starts[1] : end]


def _is_a_path(frames: list[Atoms]) -> bool:
    """Steps of like length, each of which goes on from the one before."""
    steps = _steps(frames).reshape(len(frames) - 1, -1)
    lengths = np.linalg.norm(steps, axis=1)
    onwards = (steps[1:] * steps[:-1]).sum(axis=1) > 0
    return bool(lengths.max() < UNEVEN * lengths.min() and onwards.all())


def _is_at_rest(atoms: Atoms) -> bool:
    forces = getattr(atoms.calc, "results", {}).get("forces")
    return forces is not None and abs(forces[~is_fixed(atoms)]).max(initial=0) < AT_REST


def _energies(frames: list[Atoms]) -> Floats:
    """Of those that have one; a band's end points often do not."""
    stated = (getattr(frame.calc, "results", {}).get("energy") for frame in frames)
    return np.array([energy for energy in stated if energy is not None])


def _lengths(frames: list[Atoms]) -> Floats:
    """Of each step, by the atom that moves farthest."""
    return np.linalg.norm(_steps(frames), axis=2).max(axis=1, initial=0)


def _steps(frames: list[Atoms]) -> Floats:
    lattice = Lattice(frames[0])
    fractions = np.diff([frame.positions for frame in frames], axis=0) @ lattice.inverse
    return (fractions - np.round(fractions) * lattice.periodic) @ lattice.vectors


def read_structures(argument: str) -> list[tuple[str, Atoms]]:
    """The structures in ``FILE`` or ``FILE@INDEX``, each with a name that would select it again.

    Without an index, the run of one system gives one frame; other files give all.
    """
    name, index = argument, None
    if "@" in argument and not Path(argument).exists():
        name, _, index = argument.rpartition("@")
    path = Path(name).absolute()  # ASE takes a relative "mysql..." for a server
    if not path.exists():
        raise StructureError("no such file")
    if path.is_dir():
        raise StructureError("this is a folder; name the structure files in it")
    if not path.stat().st_size:
        raise StructureError("the file is empty")
    check_file_size(path)
    kind = _format_of(path)
    try:
        chosen = string2index(index) if index else slice(None)
        if isinstance(chosen, str) and kind not in ("db", "json"):
            raise ValueError(index)
    except (TypeError, ValueError):
        raise StructureError(f"cannot read the index @{index}; write @0, @-1, @2:5 or @:") from None
    if isinstance(chosen, str):
        frames = _frames(path, kind, chosen)
        return [(f"{argument} #{number}", atoms) for number, atoms in enumerate(frames)]
    frames = _frames(path, kind, _start_that_holds(chosen))
    if not index and kind not in ("db", "json"):
        if (one := frame_of_a_run(frames)) != 0 and is_a_band(frames):
            raise StructureError(
                "this looks like a NEB; use `refine --band`, or choose frames with @INDEX or @:"
            )
        if one is not None:
            count = len(frames)
            logger.warning("%s: taking frame %d of a run of %d; add @: for all", name, one, count)
            chosen = one
    numbers = _selected(chosen, len(frames))
    return [(f"{name}@{number}" if frames[1:] else name, frames[number]) for number in numbers]


def _start_that_holds(chosen: int | slice) -> slice:
    """The rest of a large file need not be read; two frames tell that there are several."""
    if isinstance(chosen, int):
        chosen = slice(chosen, chosen + 1)
    parts = chosen.start or 0, chosen.stop or -1, chosen.step or 1
    return slice(max(chosen.stop, 2) if min(parts) >= 0 else None)


def _selected(chosen: int | slice, count: int) -> range:
    if isinstance(chosen, int):
        chosen = slice(chosen, chosen + 1 or None)
    if chosen.step == 0 or not (numbers := range(count)[chosen]):
        raise StructureError(f"the index selects nothing; the file has frames 0 to {count - 1}")
    return numbers


def _format_of(path: Path) -> str:
    try:
        kind = filetype(str(path))
    except UnknownFileTypeError:
        kind = None
    except Exception as error:  # each kind of compression has errors of its own
        raise StructureError(f"cannot open it; it may be cut short or damaged ({error})") from error
    if kind in ioformats:
        return kind
    if re.search("poscar|contcar", path.name, re.IGNORECASE):
        return "vasp"
    raise StructureError(
        "cannot tell the file's format; name it like POSCAR, or end it in .traj, .extxyz or .cif"
    )


def _frames(path: Path, kind: str, query: str | slice) -> list[Atoms]:
    try:
        head = "" if kind in ("db", "traj") else head_of(path)
        check_atom_count(path, kind, head)
        with warnings.catch_warnings(action="ignore"):
            frames = _parsed(path, kind, query)
        if not frames:
            raise StructureError("found no structure in the file")
        restore_constraints(frames, kind, path, head)
        if kind in ("vasp-out", "vasp-xdatcar"):
            constrain_vasp_run(frames, _poscars_beside(path), head)
    except StructureError:
        raise
    except Exception as error:  # ASE's readers fail in every way on a damaged file
        raise StructureError(
            f"cannot read it as {kind}; it may be cut short or damaged ({error!r})"
        ) from error
    return frames


def _parsed(path: Path, kind: str, query: Any) -> list[Atoms]:
    source: Any = str(path)
    if kind == "cif":
        return read_cif(text_of(path))[query]
    if kind == "vasp-out":
        return _outcar_frames(path, query.stop)
    if kind in EDITED_FORMATS:
        source = respelled(path, kind, query.stop)
    elif kind == "db" and path.suffix == ".db":
        refuse_other_database(path)
        check_size(_ask(path, "SELECT min(natoms) FROM systems")[0][0] or 0)
    elif kind == "cp2k-restart" and not re.search(r"(?s)&SUBSYS.*&END SUBSYS", text_of(path)):
        raise StructureError("it has no whole &SUBSYS section")  # ASE would never return
    return ase.io.read(source, query, kind, do_not_split_by_at_sign=True)


def _outcar_frames(path: Path, count: int | None) -> list[Atoms]:
    """ASE's own reader takes the constraints of any CONTCAR in the folder."""
    from ase.io.vasp_parsers.vasp_outcar_parsers import OutcarHeaderParser, outcarchunks

    with open_with_compression(str(path), "r") as file:
        chunks = outcarchunks(file, header_parser=OutcarHeaderParser())
        return [chunk.build() for chunk in islice(chunks, count)]


def _poscars_beside(output: Path) -> Iterator[Atoms]:
    """First those that are named like it, as CONTCAR_O is like OUTCAR_O."""
    own = re.sub(r"\.(gz|bz2|xz)$", "", output.name)
    names = [re.sub("OUTCAR|XDATCAR", name, own) for name in ("CONTCAR", "POSCAR")]
    for name in dict.fromkeys([*names, "CONTCAR", "POSCAR"]):
        for ending in ("", ".gz", ".bz2", ".xz"):
            if (path := output.with_name(name + ending)).is_file():
                with suppress(StructureError):
                    yield from _frames(path, "vasp", slice(None))


def refuse_other_database(path: Path) -> None:
    """ASE would add its tables to any SQLite file that it is asked to read."""
    if not _ask(path, "SELECT 1 FROM sqlite_master WHERE name = 'systems'"):
        raise StructureError("this is not an ASE database")


def _ask(path: Path, query: str) -> list[Any]:
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
        return database.execute(query).fetchall()
