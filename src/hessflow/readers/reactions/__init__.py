"""Read reactions as people type them: on each line a step, or a setting like ``ph = 7``."""

import ast
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from hessflow.errors import SettingsError
from hessflow.readers.reactions.notation import ARROW, LONGEST_LINE, as_on_keyboard, parse_step
from hessflow.readers.reactions.settings import KEYWORDS, add_settings
from hessflow.readers.reactions.steps import Phase, Species, Step

__all__ = ["Mechanism", "Phase", "Reactions", "Species", "Step", "read_reactions"]

SETTING = re.compile(rf"(?i)({'|'.join(KEYWORDS)})s?\b(?![*(]|\s*\+)\s*[=:]?(.*)")
COMMENT = re.compile(r"(\{[^{}]*\})|(?:^|(?<=[\s*)},]))#.*")  # not in {CC(C)C#N} or C40H82#1a2b3c
QUOTED = re.compile(r"""(['"])(.*)\1,?""")  # a line of a Python list, or a spreadsheet's cell
CATMAP_STEPS = "rxn_expressions"
LARGEST_FILE = 1 << 20  # bytes
MOST_STEPS = 2000
MOST_SETTINGS = 2000
MOST_NAME_CHARACTERS = 50_000  # of all different species together
# The name of a species, in group 1; a step's name and a [label] are passed over.
NAME = re.compile(r"^[^:\[{]*:|\[[^\]]*\]|(\{[^{}]*\}|[A-Z(][A-Za-z\d()]*)")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Mechanism:
    """The steps of a reactions file, and the values of its settings by keyword.

    If it was read, it also has each step's line, and the ``files`` that those came from.
    """

    steps: list[Step]
    settings: dict[str, Any]
    lines: list[str] = field(default_factory=list, compare=False)
    files: list[Path] = field(default_factory=list, compare=False)

    @property
    def written(self) -> list[str]:
        """The steps as text that gives them again."""
        return self.lines or [f"{step.name}: {step}" for step in self.steps]


Reactions = str | Path | Iterable[str | Path] | Mechanism


def read_reactions(reactions: Reactions) -> Mechanism:
    """Read steps and settings, one on each line.

    Parameters
    ----------
    reactions
        Text, the `Path` of a file, or several of these, which are read in turn.
    """
    if isinstance(reactions, Mechanism):
        return reactions
    sources = [reactions] if isinstance(reactions, str | Path) else list(reactions)
    steps, written, settings = list[Step](), list[str](), dict[str, Any]()
    lines = list(islice(_lines(sources), MOST_STEPS + MOST_SETTINGS + 1))
    _check_size(lines)
    has_catmap_ions = any("ele_g" in line for _, line in lines)
    for place, line in lines:
        try:
            if setting := _setting(line):
                add_settings(settings, setting[1].lower(), [setting[2]])
            else:
                steps.append(parse_step(line, str(len(steps) + 1), has_catmap_ions))
                written.append(line)
        except SettingsError as error:
            raise SettingsError(f"{place}{line[:80]!r}: {error}") from None
    if not steps:
        raise SettingsError("there are no reactions; write one like CO(g) + * -> CO*")
    sides = (side for step in steps for side in (step.reactants, step.products))
    if len(vacant := {each.lacks for side in sides for each in side} - {""}) > 1:
        raise SettingsError(
            f"the steps have vacancies of {' and '.join(sorted(vacant))}; keep to one element"
        )
    if any("pe_g" in line for _, line in lines):  # which CatMAP counts from the RHE
        settings.setdefault("scale", "rhe")
    return Mechanism(steps, settings, written, [s for s in sources if isinstance(s, Path)])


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


def _lines(sources: list[str | Path]) -> Iterator[tuple[str, str]]:
    """Each line that is more than a comment, after its place for an error message."""
    for source in sources:
        text = _read(source) if isinstance(source, Path) else source
        if len(text) > LARGEST_FILE:
            raise SettingsError("the text is over the limit of 1 MB for reactions")
        if re.search(rf"(?m)^{CATMAP_STEPS} *=", text):
            numbered: Iterable[tuple[int, str]] = _catmap_steps(text)
        else:
            numbered = enumerate(text.splitlines(), 1)
        for number, line in numbered:
            line = COMMENT.sub(r"\1", line).strip()
            if line := quoted[2].strip() if (quoted := QUOTED.fullmatch(line)) else line:
                place = f"{source}, line {number}, " if isinstance(source, Path) else ""
                yield place, line


def _catmap_steps(text: str) -> list[tuple[int, str]]:
    """Return the steps of a CatMAP model with their line numbers, without running the file."""
    try:
        lists = [
            each.value
            for each in ast.parse(text).body
            if isinstance(each, ast.Assign) and ast.unparse(each.targets[0]) == CATMAP_STEPS
        ]
        steps = [(each.lineno, each.value.strip()) for each in lists[-1].elts]  # type: ignore[attr-defined]
    except (SyntaxError, ValueError, RecursionError, AttributeError, IndexError):
        raise SettingsError(
            f"cannot read the CatMAP model: it must be Python, with {CATMAP_STEPS} as a list of "
            "steps in quotes"
        ) from None
    logger.warning("only the steps of a CatMAP model are read, not its conditions or energies")
    return steps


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
