"""Read what users bring: structure files, finished DFT runs and reactions."""

from pathlib import Path

from monty.io import zopen

COMPRESSIONS = "", ".gz", ".bz2", ".xz", ".GZ", ".BZ2"


def find_file(folder: Path, *names: str) -> Path | None:
    """The first of these files that is in ``folder``, plain or compressed, and is not empty."""
    paths = (folder / (name + ending) for name in names for ending in COMPRESSIONS)
    return next((path for path in paths if path.is_file() and path.stat().st_size), None)


def read_text(path: Path) -> str:
    """The text of one of VASP's files, plain or compressed, whatever bytes it holds."""
    with zopen(path, "rt", encoding="latin-1") as file:
        return file.read()
