"""The images of a NEB: from one file, from one file for each, or from VASP's numbered folders."""

import re
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
from ase import Atoms
from monty.os.path import zpath

from hessflow.errors import StructureError, refuse_blanks
from hessflow.readers.structures import (
    FEWEST_IMAGES,
    is_a_band,
    is_a_relaxation,
    is_one_system,
    last_band,
    only_descends,
    read_structures,
)

Read = list[Atoms] | StructureError


def read_bands(arguments: Sequence[str]) -> list[tuple[str, Read]]:
    """Each band's name with its images, or with the reason why it has none.

    Each argument is a band, unless all are single images or their relaxation histories.
    """
    found = [(argument, _attempt(argument)) for argument in arguments]
    files = [frames for _, frames in found if not isinstance(frames, StructureError)]
    if len(files) < FEWEST_IMAGES or not _are_images(files):
        return [(argument, _as_band(frames)) for argument, frames in found]
    if list(arguments) == sorted(arguments):  # a shell puts neb10 before neb2
        found.sort(key=lambda each: re.sub(r"\d+", lambda number: number[0].zfill(9), each[0]))
    name, images = f"{found[0][0]} … {found[-1][0]}", []
    for argument, frames in found:
        if isinstance(frames, StructureError):
            return [(name, StructureError(f"{argument}: {frames}"))]
        images.append(frames[-1])
    return [(name, images)]


def read_band(argument: str | Path) -> list[Atoms]:
    """``FILE``, ``FILE@SLICE`` or a folder. Of an optimiser's trajectory, the last band."""
    if isinstance(images := _as_band(_attempt(str(argument))), StructureError):
        raise images
    return images


def _attempt(argument: str) -> Read:
    refuse_blanks({"the band's file": argument})
    try:
        if Path(argument).is_dir():
            return _from_folders(Path(argument))
        has_index = "@" in argument and not Path(argument).exists()
        return last_band(_read(argument if has_index else f"{argument}@:"))
    except StructureError as error:
        return error


def _as_band(frames: Read) -> Read:
    if isinstance(frames, StructureError):
        return frames
    if len(frames) < FEWEST_IMAGES:
        return StructureError(
            f"a band needs at least {FEWEST_IMAGES} images, and this has {len(frames)}; "
            "for end points, use --to"
        )
    if is_a_relaxation(frames):
        return StructureError(
            "this is the relaxation of one structure, not a band; give the files of all the "
            "images together, or leave out --band to start from its last frame"
        )
    return frames


def _are_images(files: list[list[Atoms]]) -> bool:
    """A NEB that was stopped early leaves histories that still descend, and share no frame."""
    if not is_one_system([frames[-1] for frames in files]):
        return False
    are_settled = [len(frames) < FEWEST_IMAGES or is_a_relaxation(frames) for frames in files]
    if any(are_settled):
        moving = [frames for frames, settled in zip(files, are_settled, strict=True) if not settled]
        return all(frames[0].calc and not is_a_band(frames) for frames in moving)
    ends = [frames[end].positions for frames in files for end in (0, -1)]
    return all(map(only_descends, files)) and not any(
        np.allclose(*pair, atol=0.01) for pair in combinations(ends, 2)
    )


def _read(argument: str) -> list[Atoms]:
    return [atoms for _, atoms in read_structures(argument)]


def _from_folders(root: Path) -> list[Atoms]:
    numbered = (path for path in root.iterdir() if path.name.isdecimal() and len(path.name) < 4)
    folders = {int(path.name): path for path in numbered}
    images = []
    for number in range(max(folders, default=0) + 1):
        if number not in folders:
            raise StructureError(f"no folder {number:02}; a VASP band has folders 00, 01, 02, …")
        last, first = (Path(zpath(folders[number] / name)) for name in ("CONTCAR", "POSCAR"))
        # VASP leaves CONTCAR empty until an image has taken a step.
        path = last if last.exists() and last.stat().st_size else first
        try:
            images += _read(str(path))
        except StructureError as error:
            raise StructureError(f"{path.relative_to(root)}: {error}") from None
    return images
