"""Read structure files through ASE, with the checks that its readers leave out."""

import logging
import re
import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import ase.io
from ase import Atoms
from ase.io.formats import (
    UnknownFileTypeError,
    filetype,
    ioformats,
    string2index,
)

from hessflow.errors import StructureError, action
from hessflow.readers import find_file
from hessflow.readers.constraints import constrain_vasp_run, restore_constraints
from hessflow.readers.formats import read_cif, read_outcar, tidied_extxyz, tidied_poscar
from hessflow.readers.sizes import check_atom_count, check_file_size, head_of, text_of
from hessflow.readers.trajectories import frame_of_a_run, is_a_band
from hessflow.structures.checks import check_size

DATABASES = "db", "json"  # their rows are separate structures, which a query may select

logger = logging.getLogger(__name__)


def read_structures(argument: str) -> list[tuple[str, Atoms]]:
    """Read the structures in a file of any of ASE's formats.

    Parameters
    ----------
    argument
        ``FILE`` or ``FILE@INDEX``, as in ASE. Without an index, a relaxation gives its last frame,
        a frequency run its first, and any other file all its frames.

    Returns
    -------
    list of (str, Atoms)
        Each structure, after the argument that would select it again.
    """
    name, index = argument, None
    if "@" in argument and not Path(argument).exists():
        name, _, index = argument.rpartition("@")
    path = Path(name).absolute()  # ASE takes a relative "mysql..." for a server
    _check_file(path)
    kind = _format_of(path)
    try:
        chosen = string2index(index) if index else slice(None)
        if isinstance(chosen, str) and kind not in DATABASES:
            raise ValueError(index)
    except (TypeError, ValueError):
        raise StructureError(f"cannot read the index @{index}; write @0, @-1, @2:5 or @:") from None
    if isinstance(chosen, str):
        frames = _frames(path, kind, chosen)
        return [(f"{argument} #{number}", atoms) for number, atoms in enumerate(frames)]
    frames = _frames(path, kind, _frames_to_read(chosen))
    if not index and kind not in DATABASES:
        one = frame_of_a_run(frames)
        if one != 0 and is_a_band(frames):
            raise StructureError(
                f"this looks like a NEB; use {action('band')}, or choose frames with @INDEX or @:"
            )
        if one is not None:
            count = len(frames)
            logger.warning("%s: taking frame %d of a run of %d; add @: for all", name, one, count)
            chosen = one
    numbers = _selected(chosen, len(frames))
    if len(frames) == 1:
        return [(name, frames[0])]
    return [(f"{name}@{number}", frames[number]) for number in numbers]


def _check_file(path: Path) -> None:
    if not path.exists():
        raise StructureError("no such file")
    if path.is_dir():
        raise StructureError("this is a folder; name the structure files in it")
    if not path.stat().st_size:
        raise StructureError("the file is empty")
    check_file_size(path)


def _frames_to_read(chosen: int | slice) -> slice:
    """The start of the file that holds the ``chosen`` frames; two show that there are several."""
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
            f"cannot read it as {kind}; it may be cut short or damaged, or have a spelling that "
            f"ASE does not know ({error!r})"
        ) from error
    return frames


def _parsed(path: Path, kind: str, query: Any) -> list[Atoms]:
    source: Any = str(path)
    if kind == "cif":
        return read_cif(text_of(path))[query]
    if kind == "vasp-out":
        return read_outcar(path, query.stop)
    if kind == "vasp":
        source = tidied_poscar(path)
    elif kind == "extxyz":
        source = tidied_extxyz(path, query.stop)
    elif kind == "db" and path.suffix == ".db":
        refuse_other_database(path)
        check_size(_query(path, "SELECT min(natoms) FROM systems")[0][0] or 0)
    elif kind == "cp2k-restart" and not re.search(r"(?s)&SUBSYS.*&END SUBSYS", text_of(path)):
        raise StructureError("it has no whole &SUBSYS section")  # ASE would never return
    return ase.io.read(source, query, kind, do_not_split_by_at_sign=True)


def _poscars_beside(output: Path) -> Iterator[Atoms]:
    """The structures beside an OUTCAR or XDATCAR; for OUTCAR_O, CONTCAR_O comes first."""
    own = re.sub(r"\.(gz|bz2|xz)$", "", output.name)
    names = [re.sub("OUTCAR|XDATCAR", name, own) for name in ("CONTCAR", "POSCAR")]
    for name in dict.fromkeys([*names, "CONTCAR", "POSCAR"]):
        if path := find_file(output.parent, name):
            with suppress(StructureError):
                yield from _frames(path, "vasp", slice(None))


def refuse_other_database(path: Path) -> None:
    """Refuse an SQLite file that is not ASE's: by reading it, ASE would add its tables to it."""
    if not _query(path, "SELECT 1 FROM sqlite_master WHERE name = 'systems'"):
        raise StructureError("this is not an ASE database")


def _query(path: Path, query: str) -> list[Any]:
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
        return database.execute(query).fetchall()
