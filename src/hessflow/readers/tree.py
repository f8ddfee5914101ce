"""Find the runs in a tree of folders."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from hessflow.errors import RunError, refuse_blanks
from hessflow.readers.ase_cache import ENTRY, import_cache
from hessflow.readers.ase_database import database_rows
from hessflow.readers.runs import CutFileError, Imported, ImportOptions, NoHessianError
from hessflow.readers.vasp import NotVaspError, import_vasp
from hessflow.readers.vasp.plans import PLAN_FILE

VASP_FILE = re.compile("outcar|vasprun", re.IGNORECASE)
NOT_THE_RUNS_NAME = re.compile(r"outcar|vasprun|\.(xml|gz|bz2|xz)\b", re.IGNORECASE)
CACHE_FILE = re.compile(rf"cache\.{ENTRY}\.json|combined\.json")

_Found = tuple[str, Imported | Exception]  # a run's name, and its result or why there is none


def find_runs(paths: Iterable[str | Path], options: ImportOptions) -> Iterator[_Found]:
    """Read the runs in these files and folder trees, holding only one in memory at a time."""
    visited: set[tuple[int, int]] = set()
    for given in paths:
        refuse_blanks({"the path": given})
        path = Path(given).expanduser()
        if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises if it may not look
            yield from _in_tree(path, options, visited)
        elif not os.path.lexists(path):
            yield str(path), RunError("no such file or folder")
        elif path.suffix.lower() == ".db":
            yield from _in_database(path, options)
        elif CACHE_FILE.fullmatch(path.name):
            yield _attempt(path.parent, partial(import_cache, path.parent, options))
        else:
            yield _attempt(path, partial(import_vasp, path, options))


def _in_tree(root: Path, options: ImportOptions, visited: set[tuple[int, int]]) -> Iterator[_Found]:
    unreadable: list[OSError] = []
    for top, folders, files in os.walk(root, onerror=unreadable.append, followlinks=True):
        folder = Path(top)
        status = folder.stat()
        if (status.st_dev, status.st_ino) in visited:  # by a link, or named twice
            folders.clear()
            continue
        visited.add((status.st_dev, status.st_ino))
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from _in_folder(folder, sorted(n for n in files if not n.startswith(".")), options)
    for error in unreadable:
        yield error.filename, RunError(f"cannot read the folder: {error.strerror}")


def _in_folder(folder: Path, names: list[str], options: ImportOptions) -> Iterator[_Found]:
    vasp_runs = defaultdict(list)
    for name in sorted(names, key=lambda name: "outcar" not in name.lower()):
        if name.lower().endswith(".db"):
            yield from _in_database(folder / name, options)
        elif VASP_FILE.search(name):
            vasp_runs[NOT_THE_RUNS_NAME.sub("", name).strip("._-")].append(folder / name)
        elif name.endswith(".eq.pckl"):
            reason = "pickles can run code; if you trust these, convert them with "
            yield str(folder / name), RunError(f"{reason}python -m ase.vibrations.pickle2json")
    for files in vasp_runs.values():
        yield _in_vasp_files(files, options)
    if PLAN_FILE in names and not vasp_runs:
        yield str(folder), NoHessianError("VASP has left no output here")
    if any(map(CACHE_FILE.fullmatch, names)):
        yield _attempt(folder, partial(import_cache, folder, options))


def _in_vasp_files(files: list[Path], options: ImportOptions) -> _Found:
    """Read the first whole file of one run. Only the OUTCAR shows the asymmetry, so it leads."""
    failures: list[_Found] = []
    for file in files:
        found = _attempt(file, partial(import_vasp, file, options))
        if isinstance(found[1], NotVaspError) and not VASP_FILE.match(file.name):
            found = found[0], NoHessianError(found[1])  # such as parse_outcar.py
        if not isinstance(found[1], CutFileError | NoHessianError):
            return found
        failures.append(found)
    return min(failures, key=lambda found: isinstance(found[1], NoHessianError))


def _in_database(path: Path, options: ImportOptions) -> Iterator[_Found]:
    try:
        for name, read in database_rows(path, options):
            yield _attempt(name, read)
    except Exception as error:  # ASE fails in every way on a damaged database
        yield str(path), error


def _attempt(name: object, read: Callable[[], Imported]) -> _Found:
    try:
        return str(name), read()
    except OSError as error:
        return str(name), CutFileError(f"cannot read it: {error.strerror or error}")
    except Exception as error:  # one bad run must not stop the others
        return str(name), error
