"""Read reactions as people type them: on each line a step, or a setting like ``ph = 7``."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from hessflow.errors import SettingsError
from hessflow.readers.reactions.settings import KEYWORDS, add_settings
from hessflow.readers.reactions.steps import (
    ARROW,
    LONGEST_LINE,
    Phase,
    Species,
    Step,
    as_on_keyboard,
    parse_step,
)

__all__ = ["Mechanism", "Phase", "Reactions", "Species", "Step", "read_reactions"]

Reactions = str | Path | Iterable[str | Path]

SETTING = re.compile(rf"(?i)({'|'.join(KEYWORDS)})s?\b(?![*(]|\s*\+)\s*[=:]?(.*)")
COMMENT = re.compile(r"(\{[^{}]*\})|(?:^|(?<=[\s*)}]))#.*")  # not in {CC(C)C#N} or C40H82#1a2b3c
LARGEST_FILE = 1 << 20  # bytes
MOST_STEPS = 2000
MOST_SETTINGS = 2000
MOST_NAME_CHARACTERS = 50_000  # of all different species together
# The name of a species, in group 1; a step's name and a [label] are passed over.
NAME = re.compile(r"^[^:\[{]*:|\[[^\]]*\]|(\{[^{}]*\}|[A-Z(][A-Za-z\d()]*)")


@dataclass(frozen=True)
class Mechanism:
    """The steps of a reactions file, and the values of its settings by keyword."""

    steps: list[Step]
    settings: dict[str, Any]


def read_reactions(reactions: Reactions) -> Mechanism:
    """Read steps and settings, one on each line.

    Parameters
    ----------
    reactions
        Text, the `Path` of a file, or several of these, which are read in turn.
    """
    steps, settings = list[Step](), dict[str, Any]()
    lines = list(islice(_lines(reactions), MOST_STEPS + MOST_SETTINGS + 1))
    _check_size(lines)
    for place, line in lines:
        try:
            if setting := _setting(line):
                add_settings(settings, setting[1].lower(), [setting[2]])
            else:
                steps.append(parse_step(line, str(len(steps) + 1)))
        except SettingsError as error:
            raise SettingsError(f"{place}{line[:80]!r}: {error}") from None
    if not steps:
        raise SettingsError("there are no reactions; write one like CO(g) + * -> CO*")
    return Mechanism(steps, settings)


def _setting(line: str) -> re.Match[str] | None:
    setting = SETTING.fullmatch(line)
    return setting if setting and not ARROW.search(as_on_keyboard(line)) else None


def _check_size(lines: list[tuple[str, str]]) -> None:
    """Refuse oversized input before any species' name is read, which is the slow part."""
    steps = settings = 0
    for place, line in lines:
        if len(line) <= LONGEST_LINE and _setting(line):
            settings += 1
        else:
            steps += 1
        if len(line) > LONGEST_LINE or steps > MOST_STEPS or settings > MOST_SETTINGS:
            raise SettingsError(
                f"{place}{line[:80]!r}: the limits are {MOST_STEPS} steps, {MOST_SETTINGS} "
                f"settings and {LONGEST_LINE} characters on a line"
            )
    names = {name for _, line in lines for name in NAME.findall(line)}
    if sum(map(len, names)) > MOST_NAME_CHARACTERS:
        raise SettingsError(
            f"the names of the {len(names)} species are over the limit of {MOST_NAME_CHARACTERS} "
            "characters in all; split the reactions"
        )


def _lines(reactions: Reactions) -> Iterator[tuple[str, str]]:
    """Each line that is more than a comment, after its place for an error message."""
    for source in [reactions] if isinstance(reactions, str | Path) else reactions:
        text = _read(source) if isinstance(source, Path) else source
        if len(text) > LARGEST_FILE:
            raise SettingsError("the text is over the limit of 1 MB for reactions")
        for number, line in enumerate(text.splitlines(), 1):
            if line := COMMENT.sub(r"\1", line).strip():
                place = f"{source}, line {number}, " if isinstance(source, Path) else ""
                yield place, line


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:  # a pipe tells no size
            content = file.read(LARGEST_FILE + 1)
        if len(content) > LARGEST_FILE:
            raise SettingsError(f"{path} is over the limit of 1 MB for a reactions file")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"cannot read {path}: save it as UTF-8 text") from None
