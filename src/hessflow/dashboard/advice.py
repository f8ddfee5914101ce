"""Remedies as the pages of reactions and of studies word them: a control, a line or a command."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from hessflow.errors import CommandLineWording, PageWording
from hessflow.readers.reactions.settings import KEYWORDS

# Steps make a command too long to stand in a sentence, so the page prints it under the message.
COMPUTE = "run the reactions command below"
COMPUTE_WITH_SLAB = "run the command below with your slab's file"
STUDY = "the study command below"


@dataclass
class _ForStore(PageWording):
    """Commands name the ``store``, since a terminal may have another by default."""

    store: str

    def action(self, name: str, arguments: tuple[str, ...], settings: Mapping[str, object]) -> str:
        words = super().action(name, arguments, settings)
        if words.startswith("`hessflow"):
            return f"{words[:-1]} {self.option('store', self.store)}`"
        return words

    def option(self, name: str, value: object) -> str:
        return CommandLineWording().setting(name, value)


class ReactionsWording(_ForStore):
    """The form's controls, lines for its box, and whole commands."""

    def setting(self, name: str, value: object) -> str:
        if name in self.controls:
            return super().setting(name, value)
        if name in KEYWORDS and value is ...:
            return f"`{name}` line in the box"
        if name in KEYWORDS:
            return f"`{setting_lines(name, value)[0]}` as a line in the box"
        if name in ("adsorbate", "slab"):
            return self.action("vib", ("FILE",), {name: value})
        return f"`{self.option(name, value)}` when you {COMPUTE}"

    def action(self, name: str, arguments: tuple[str, ...], settings: Mapping[str, object]) -> str:
        below = {"add_compute": COMPUTE, "add_compute_with_slab": COMPUTE_WITH_SLAB, "study": STUDY}
        return below.get(name) or super().action(name, arguments, settings)


class StudyWording(_ForStore):
    """A study's settings are changed by running it again."""

    def setting(self, name: str, value: object) -> str:
        if name in self.controls:
            return super().setting(name, value)
        return f"`{self.option(name, value)}` added to the study's command"

    def action(self, name: str, arguments: tuple[str, ...], settings: Mapping[str, object]) -> str:
        if name.startswith("add_compute"):
            return "run the study again"
        return super().action(name, arguments, settings)


def setting_lines(name: str, value: object) -> list[str]:
    """Write one of the settings that a file of steps may have, as its lines."""

    def words(given: object) -> str:
        several = given if isinstance(given, list | tuple) else [given]
        return " ".join(
            f"{each:.12g}" if isinstance(each, float) else str(each) for each in several
        )

    if isinstance(value, Mapping):
        return [f"{name} {key or '*'} = {words(each)}" for key, each in value.items()]
    if isinstance(value, list | tuple) and all(isinstance(each, str) for each in value):
        return [f"{name} = {each}" for each in value]
    return [f"{name} = {words(value)}"]


def command(name: str, steps: str, settings: Mapping[str, object]) -> str:
    """Return a command for these steps that a shell reads as it is meant, whatever they hold."""
    options = [CommandLineWording().setting(*each) for each in settings.items() if each[1]]
    lines = "\n".join(filter(None, map(str.strip, steps.splitlines())))
    whole = " ".join(["hessflow", name, *options, "--", shlex.quote(lines)])
    # A terminal acts on control characters that are pasted into it, quoted or not.
    return "".join(each if each.isprintable() or each == "\n" else " " for each in whole)
