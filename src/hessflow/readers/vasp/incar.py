"""An INCAR as text."""

import re
from pathlib import Path

from monty.io import zopen
from monty.os.path import zpath

# The result does not depend on these.
NOT_PHYSICS = ("NCORE", "NPAR", "KPAR", "NSIM", "LPLANE", "LWAVE", "LCHARG", "NELM", "SYSTEM")


def incar_tags(text: str) -> dict[str, str]:
    statements = re.sub("[#!].*", "", text)
    pairs = re.findall(r"(?m)(?:^|;)[ \t]*(\w+)[ \t]*=([^;\n]*)", statements)
    return {tag.upper(): value.strip() for tag, value in pairs}


def incar_in(folder: Path) -> dict[str, str]:
    """The tags of the folder's INCAR; none if it has no INCAR."""
    if not (path := Path(zpath(folder / "INCAR"))).is_file():
        return {}
    with zopen(path, "rt", encoding="latin-1") as file:
        return incar_tags(file.read())


def first_words(incar: dict[str, str]) -> dict[str, str]:
    """For tags of one value: VASP takes whatever follows it for a comment."""
    return {tag: value.split()[0] for tag, value in incar.items() if value.strip()}
