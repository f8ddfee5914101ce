"""A result's geometry, or the motion of one of its modes, as a file for other programs."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

import ase.io
import numpy as np
from ase import Atoms
from ase.constraints import FixCartesian, FixScaled
from ase.io.formats import IOFormat, UnknownFileTypeError, filetype, ioformats

from hessflow.errors import SettingsError, setting
from hessflow.files import check_destination, replacing
from hessflow.schemas.document import Document, Stored
from hessflow.schemas.saddle import SaddleDocument
from hessflow.schemas.vibration import VibrationDocument

Side = Literal["initial", "final", "both"]

FRAMES = 30  # in one period of a mode
EXACT_FORMATS = ("traj", "json", "db")  # these hold any constraint as it is
SERVERS = ("mysql", "postgresql")  # ASE's formats that are not files
_LEAST_ISOTOPE_SHIFT = 0.5  # amu

logger = logging.getLogger(__name__)


def write_geometry(
    document: Stored,
    path: str | Path,
    *,
    mode: int | None = None,
    side: Side | None = None,
    format: str | None = None,
    overwrite: bool = False,
) -> list[Atoms]:
    """Write a result's geometry, or an animation of one mode, in any format that ASE writes.

    The atoms keep their order. They keep their constraints too, or a warning says that the format
    cannot hold them.

    Parameters
    ----------
    document
        A Hessian, saddle, energy map or single point.
    path
        The file, such as ``POSCAR`` or ``mode.traj``.
    mode
        Write one period of this mode. Modes count from 1, in the order of ``frequencies_cm``, so a
        saddle's reaction mode is 1. The atom that moves most swings by 0.35 Å.
    side
        For a saddle: write the minimum that it descends to on the "initial" or the "final" side.
        "both" writes three frames, with the saddle between its minima.
    format
        ASE's name of the format, if the file's name does not tell.
    overwrite
        Replace a file that exists.

    Returns
    -------
    list of ase.Atoms
        The frames that were written.
    """
    if not isinstance(document, Document):
        raise SettingsError(f"{document.short_id} is a {document.TYPE}, which has no geometry")
    if mode is not None and side is not None:
        raise SettingsError(f"give either {setting('mode')} or {setting('side')}")
    if mode is not None:
        frames = _animation(document, mode)
    elif side is not None:
        frames = _minima(document, side)
    else:
        frames = [document.geometry.to_atoms()]
    _write(frames, Path(path), format, overwrite)
    for flag in document.flags:
        logger.warning("%s: %s", flag, flag.meaning)
    return frames


def _animation(document: Document, mode: int) -> list[Atoms]:
    if not isinstance(document, VibrationDocument):
        raise SettingsError(f"{document.short_id} is a single point, which has no modes")
    swings = document.modes().swings
    if mode not in range(1, len(swings) + 1):
        raise SettingsError(
            f"{document.short_id} has {len(swings)} modes, counted from 1, so no mode {mode!r}"
        )
    frames = []
    for phase in np.linspace(0, 2 * np.pi, FRAMES, endpoint=False):
        atoms = document.geometry.to_atoms()
        atoms.positions[document.adsorbate_indices] += np.sin(phase) * swings[mode - 1]
        frames.append(atoms)
    return frames


def _minima(document: Document, side: Side) -> list[Atoms]:
    if side not in get_args(Side):
        raise SettingsError(f"there is no side {side!r}; there are {', '.join(get_args(Side))}")
    if not isinstance(document, SaddleDocument) or document.search.minima is None:
        raise SettingsError(
            f"{document.short_id} has no sides; only a search that found a saddle descends from it"
        )
    initial, final = document.structures(document.search.minima)
    if side == "both":
        return [initial, document.geometry.to_atoms(), final]
    return [initial if side == "initial" else final]


def _write(frames: list[Atoms], path: Path, format_name: str | None, overwrite: bool) -> None:
    check_destination(path, overwrite)
    format = _format_of(path, format_name)
    if len(frames) > 1 and format.single:
        raise SettingsError(
            f"cannot write {path}: the {format.name} format holds one structure, not "
            f"{len(frames)}; name a file like frames.traj or frames.xyz"
        )
    with replacing(path) as draft:
        try:
            images = [_copy_for(format, atoms) for atoms in frames]
            ase.io.write(draft, images if len(images) > 1 else images[0], format.name)
        except OSError:
            raise
        except Exception as error:  # each of ASE's writers has its own demands and errors
            raise SettingsError(f"ASE cannot write {path} as {format.name}: {error!r}") from None
        if not draft.is_file():
            raise SettingsError(f"cannot write {path}: the {format.name} format is not one file")
        # Some formats come with a second file, such as POV-Ray's .ini.
        others = [each for each in draft.parent.iterdir() if each != draft]
        for other in others:
            check_destination(path.with_name(other.name), overwrite)
        if lost := _lost(frames[0], draft, format):
            logger.warning("%s lacks %s; a .traj file keeps all", path, " and ".join(lost))
        for other in others:
            other.replace(path.with_name(other.name))


def _format_of(path: Path, name: str | None) -> IOFormat:
    if name is None:
        with suppress(UnknownFileTypeError):
            name = filetype(f"./{path.name}", read=False)  # or "mysql.xyz" would name a server
    format = ioformats.get(name)
    if format is None or not format.can_write or name in SERVERS:
        raise SettingsError(
            f"cannot write {path}: ASE writes no such files; name one like POSCAR, out.traj or "
            f"out.xyz, or give one of ASE's formats as {setting('format', 'NAME')}"
        )
    return format


def _copy_for(format: IOFormat, atoms: Atoms) -> Atoms:
    """A copy whose partly fixed atoms are in the format's terms, where those mean the same.

    VASP fixes coordinates along the cell vectors, and other codes along x, y and z.
    """
    atoms = atoms.copy()
    if format.name in EXACT_FORMATS:
        return atoms
    in_its_terms = FixScaled if format.name == "vasp" else FixCartesian
    for number, constraint in enumerate(atoms.constraints):
        if isinstance(constraint, FixCartesian | FixScaled):
            held = constraint.mask
            free_vectors = atoms.cell.array[~held]
            if np.allclose(free_vectors[:, held], 0):
                atoms.constraints[number] = in_its_terms(constraint.index, held)
    return atoms


def _lost(atoms: Atoms, file: Path, format: IOFormat) -> list[str]:
    """What ASE does not read back from ``file``, and a result depends on. Pictures are not read."""
    if not format.can_read:
        return []
    try:
        written = ase.io.read(file, 0, format.name, do_not_split_by_at_sign=True)
    except Exception:  # ASE cannot read all that it writes, so there is no telling
        return []
    lost = []
    if written.get_number_of_degrees_of_freedom() > atoms.get_number_of_degrees_of_freedom():
        lost.append("some of the constraints")
    if abs(written.get_masses().sum() - atoms.get_masses().sum()) > _LEAST_ISOTOPE_SHIFT:
        lost.append("the isotopes' masses")
    return lost
