"""Structure files as people save and edit them, respelled as ASE's readers expect.

Without this, ASE reads some of them wrongly and says nothing.
"""

import io
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from ase.data import atomic_numbers
from ase.io import ParseError
from ase.io.formats import open_with_compression
from ase.io.vasp import atomtypes_outpot

from hessflow.errors import StructureError
from hessflow.readers.constraints import unreadable
from hessflow.readers.sizes import checked_text, text_of
from hessflow.structures.checks import check_size

EDITED_FORMATS = ("vasp", "extxyz")
LONGEST_LINE = 16 << 20  # bytes
EXTXYZ_KEYS = {key.lower(): key for key in ("Lattice", "Properties", "pbc")}
NUMBER_FIRST = re.compile(r"\s*[-+.\d]")
POSCAR_FLAGS = re.compile(" ?".join([r"\.?([TF])(?:RUE|ALSE)?\.?"] * 3) + r"(?!\S)")
LOGICAL = re.compile(r"(?i)(?<=[ \t])\.?(?:(t)(?:rue)?|(f)(?:alse)?)\.?(?=[\s\"])")


def respelled(path: Path, kind: str, frames: int | None) -> IO[str]:
    """Of an extxyz file, only the first ``frames`` are read, if that is given."""
    if kind == "vasp":
        _refuse_cut_line(text := text_of(path))
        return io.StringIO("\n".join([*_poscar(text.split("\n"), path), ""]))
    with open_with_compression(str(path), "rb") as file:
        lines = io.TextIOWrapper(file, "utf-8-sig", errors="replace")
        text = "".join(itertools.islice(_extxyz(_lines_of(lines)), frames))
    return io.StringIO(text)


def _lines_of(file: IO[str]) -> Iterator[str]:
    above = ""
    while line := checked_text(file.readline(LONGEST_LINE)):
        if len(line) == LONGEST_LINE:
            raise StructureError(f"a line is over the limit of {LONGEST_LINE >> 20} MB")
        if not line.endswith("\n"):
            _refuse_cut_line(above + line)
        yield (above := line).removesuffix("\n")


def _refuse_cut_line(text: str) -> None:
    """A file cut inside its last line can still parse, to a wrong position."""
    above, last = (line.split() for line in f"\n{text[-1000:]}".rsplit("\n", 2)[-2:])
    decimals = [len(word.partition(".")[2]) for word in above]
    if not last or max(decimals, default=0) < 6:
        return  # it has its line end, or was typed by hand
    if len(last) < len(above) or len(last[-1].partition(".")[2]) < min(decimals[-1], 4):
        raise StructureError("the last line is cut short; if it is whole, add its line end")


def _with_capital_logicals(line: str) -> str:
    """ASE would free the atoms of an extxyz file whose flags are f or .FALSE."""
    return LOGICAL.sub(lambda found: (found[1] or found[2]).upper(), f"{line} ")


def _poscar(lines: list[str], path: Path) -> list[str]:
    has_title = lines[0].strip() or NUMBER_FIRST.match(next(filter(str.strip, lines)))
    title, *body = lines if has_title else itertools.dropwhile(_is_blank, lines)
    remaining = (re.sub(r"(?<=[\d.])[dD](?=[-+]?\d+\b)", "e", line) for line in body)
    filled = filter(str.strip, remaining)
    cell, words = list(itertools.islice(filled, 4)), _words(next(filled))
    names, words = ([], words) if words[0].isdecimal() else (words, _words(next(filled)))
    counts = [int(word) for word in itertools.takewhile(str.isdecimal, words)]
    check_size(sum(counts))
    names = names or _elements_of_vasp_4(title, len(counts), path)
    modes = [next(filled)]
    modes += [next(filled)] if modes[0].lstrip()[0] in "sS" else []
    if NUMBER_FIRST.match(modes[-1]):
        raise StructureError("the line Direct or Cartesian is missing above the positions")
    # Velocities may follow, after a blank line or a word.
    positions = [next(filled), *itertools.takewhile(NUMBER_FIRST.match, remaining)]
    if len(positions) != sum(counts):
        raise StructureError(f"it counts {sum(counts)} atoms, but has {len(positions)} positions")
    header = " ".join(name.capitalize() for name in names), " ".join(map(str, counts))
    return ["", *cell, *header, *modes, *(_position(line, len(modes) > 1) for line in positions)]


def _position(line: str, is_selective: bool) -> str:
    """With its flags as T and F. ASE takes any other spelling for a free atom."""
    words = re.split("[!#]", line)[0].replace(",", " ").split()
    rest = " ".join(words[3:]).upper()
    flags = POSCAR_FLAGS.match(rest)
    if is_selective and not flags:
        raise StructureError(
            f"cannot read the selective dynamics in {' '.join(words)!r}; "
            "end each position with three flags: F to hold the atom, T to free it"
        )
    if not is_selective and flags and "F" in flags.groups():
        raise StructureError(
            "it has flags F, but no line 'Selective dynamics', so VASP would move those atoms; "
            "add that line above Direct or Cartesian, or remove the flags"
        )
    return " ".join([*words[:3], *(flags.groups() if flags else ())])


def _is_blank(line: str) -> bool:
    return not line.strip()


def _elements_of_vasp_4(title: str, count: int, path: Path) -> list[str]:
    """ASE would take them from any title, in its order, even from "CO on Pt"."""
    with suppress(ParseError):
        return atomtypes_outpot(str(path), count)
    if len(names := title.split()) == count and set(names) <= set(atomic_numbers):
        return names
    raise StructureError("the elements are not named; add their line above the numbers of atoms")


def _words(line: str) -> list[str]:
    return re.split("[!#]", line)[0].split()


def _extxyz(lines: Iterator[str]) -> Iterator[str]:
    """Frame by frame. ASE stops at a blank line between frames, and would drop the rest."""
    for line in lines:
        if line.strip():
            check_size(int(line))
            comment = re.sub(
                rf"(?i)(?<!\S)({'|'.join(EXTXYZ_KEYS)})(?==)",
                lambda found: EXTXYZ_KEYS[found[0].lower()],
                next(lines, ""),
            )
            comment = re.sub(r'(?<=pbc=)"[^"]*"', lambda found: found[0].upper(), comment)
            atoms = list(itertools.islice(lines, int(line)))
            if "Properties=" not in comment:
                _refuse_unnamed_flags(atoms)
            respell = _with_capital_logicals if ":L:" in comment else str
            yield "\n".join([line, comment, *map(respell, atoms), ""])


def _refuse_unnamed_flags(atoms: list[str]) -> None:
    """ASE drops the columns that the second line does not name. Forces have decimals."""
    extras = {" ".join(line.split()[4:]).upper() for line in atoms}
    flags = {each for each in extras if re.fullmatch(r"[TF01]( ?[TF01]){2}|[TF]|FIX(ED)?", each)}
    if len(extras) > 1 and flags and flags >= extras - {""}:
        raise unreadable(min(flags))
