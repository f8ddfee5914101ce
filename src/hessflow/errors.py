"""The one error family. Every message names the cause and, where there is one, the remedy.

A remedy is written with `setting` and `action`, which word it for whoever will read it::

    f"name them with {setting('adsorbate', '36-40')}"
    f"calculate it with {action('vib', 'FILE', relax=True)}"

Python reads ``adsorbate='36-40'`` and ``MLVibrationMaker(relax=True)``. Within `worded_for`, the
command line and the dashboard read their own terms. Both functions return plain text, so call
them when the message is made, never at import. A message that may quote a database's URI goes
through `without_password`.
"""

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from pydantic import ValidationError


class HessflowError(Exception):
    """A failure that the user can act on; the base of all of hessflow's errors."""


class StructureError(HessflowError):
    """A structure cannot be read or makes no physical sense."""


class AdsorbateError(StructureError):
    """The vibrating atoms cannot be told from the slab, or were named wrongly."""


class SettingsError(HessflowError):
    """A setting is out of range or contradicts another."""

    @classmethod
    def from_validation(cls, error: "ValidationError") -> Self:
        """Put the first of pydantic's complaints into one sentence."""
        first = error.errors()[0]
        return cls(f"{first['loc'][0]} is {first['input']!r}: {first['msg'].lower()}")


class NodeError(SettingsError):
    """This machine lacks a program that a job needs. Another machine may have it."""


class PotentialError(HessflowError):
    """A potential cannot be loaded or cannot describe a structure."""


class RunError(HessflowError):
    """A DFT run failed, or its output is cut, unfinished or unconverged."""


class StoreError(HessflowError):
    """A store cannot be opened, read or written."""


class NoStoreError(StoreError):
    """There is no store at that place."""


class StoreUnreachableError(StoreError):
    """The database does not answer; it may come back."""


def reason_for(error: Exception) -> str:
    """Return what to tell the user: our own errors' messages, and others' with their types."""
    return str(error) if isinstance(error, HessflowError) else repr(error)


def missing_extra(purpose: str, extra: str) -> SettingsError:
    """Return the refusal of something whose optional packages are not installed."""
    return SettingsError(f"{purpose} needs {extra_to_install(extra)}")


def extra_to_install(extra: str) -> str:
    """Name some optional packages, and how to get them. hessflow is on no package index."""
    return (
        f"the {extra} extra; install hessflow's wheel or git URL again with [{extra}], "
        f'or in a clone run: pip install ".[{extra}]"'
    )


def refuse_blanks(values: Mapping[str, object]) -> None:
    """Refuse blank text, as an unset shell variable leaves, lest it pass for "not given"."""
    for name, value in values.items():
        if isinstance(value, str) and not value.strip():
            raise SettingsError(f"{name} is blank; give it a value, or leave it out")


# A setting is named by its Python keyword. Its option is the same word, except for these.
OPTIONS = {
    "breaking": "--break",
    "forming": "--form",
    "gas_potential": "--gas-method",
    "labels": "--label",
}

# The option that sets a switch to False
NEGATIONS = {"inherit": "--no-inherit", "negated": "--not-negated"}

# Settings that Python does not have as a plain keyword, and how it has them
UNLIKE_SETTINGS = {
    "incar": "OC20SetGenerator(user_incar_settings=…)",
    "potcar_functional": "OC20SetGenerator(user_potcar_functional=…)",
    "potcar_spec": "write_input_set_kwargs={'potcar_spec': True}",
}

# An action is named by its command. This is what Python calls instead; None if it has nothing.
ACTIONS = {
    "calibrate": "calibrate",
    "confirm": "run_confirmation",
    "cpes": "CPESMaker",
    "demo": None,
    "dft": "DFTVibrationMaker",
    "import": "import_runs",
    "list": "results_table",
    "lookup": None,
    "refine": "SellaRefineMaker",
    "setup": None,
    "status": None,
    "study": "run_study",
    "surfaces": "list_surfaces",
    "vib": "MLVibrationMaker",
    "worker": None,
}

# Actions that the two interfaces reach in unlike ways: (command line, Python). The arguments of
# `action` go in the braces.
UNLIKE_ACTIONS = {
    "add_compute": ("add --compute", "call `compute_missing(…)`"),
    "add_compute_with_slab": ("add --compute --slab FILE", "call `compute_missing(…, slab=…)`"),
    "add_submit": ("add --submit", "use `submit(…)`"),
    "band": ("`refine --band`", "`read_band(…)`"),
    "export_training_set": ("--export", "`export_training_set(…)`"),
    "predict": ("`hessflow predict`", "`at_geometry_of(…)`"),
    "references": ("`hessflow reactions STEP --compute`", "`compute_missing(…)`"),
    "remove": ("`hessflow remove {}`", "`store.remove({!r}.split())`"),
    "show": ("`hessflow show {}`", "`store.get({!r})`"),
    "single_point": ("`hessflow dft FILE --single-point`", "`DFTSinglePointMaker(…)`"),
    "write_only": ("`hessflow dft --write-only`", "`DFTVibrationMaker(…).write_inputs(…)`"),
}


class Wording:
    """How remedies read in Python. Other interfaces override both methods."""

    def setting(self, name: str, value: object) -> str:
        if name in UNLIKE_SETTINGS:
            return UNLIKE_SETTINGS[name]
        if value is ... or _is_placeholder(value):
            return f"{name}=…"
        if isinstance(value, Mapping):
            items = (
                f"{key!r}: {'…' if _is_placeholder(v) else repr(v)}" for key, v in value.items()
            )
            return f"{name}={{{', '.join(items)}}}"
        return f"{name}={value!r}"

    def action(self, name: str, arguments: tuple[str, ...], settings: Mapping[str, object]) -> str:
        if name in UNLIKE_ACTIONS:
            return UNLIKE_ACTIONS[name][1].format(*arguments)
        callable_name = ACTIONS[name]
        if callable_name is None:
            return CommandLineWording().action(name, arguments, settings)
        keywords = [self.setting(*each) for each in settings.items()]
        if not (keywords and callable_name.endswith("Maker")):
            keywords.insert(0, "…")  # for the store, or for all that the message leaves open
        return f"`{callable_name}({', '.join(keywords)})`"


class CommandLineWording(Wording):
    """Options and commands, ready to be pasted into a shell."""

    def setting(self, name: str, value: object) -> str:
        option = OPTIONS.get(name, "--" + name.replace("_", "-"))
        if value is ... or value is True:
            return option
        if value is False:
            return NEGATIONS[name]
        if isinstance(value, Mapping):
            value = [f"{key}={each}" for key, each in value.items()]
        values = value if isinstance(value, list) else [value]
        return " ".join(f"{option} {shlex.quote(str(each))}" for each in values)

    def action(self, name: str, arguments: tuple[str, ...], settings: Mapping[str, object]) -> str:
        if name in UNLIKE_ACTIONS:
            return UNLIKE_ACTIONS[name][0].format(*arguments)
        options = [CommandLineWording.setting(self, *each) for each in settings.items()]
        return f"`{' '.join(['hessflow', name, *arguments, *options])}`"


@dataclass
class PageWording(CommandLineWording):
    """A dashboard page's own controls, and whole commands for all that it cannot do.

    Parameters
    ----------
    command
        The command that does what the page does, such as "reactions".
    controls
        The label of each control, by the setting that it holds.
    """

    command: str
    controls: Mapping[str, str]

    def setting(self, name: str, value: object) -> str:
        if name not in self.controls:
            return super().action(self.command, (), {name: value})
        if isinstance(value, str) and not _is_placeholder(value):
            return f"“{self.controls[name]}” set to {value}"
        return f"“{self.controls[name]}”"

    def action(self, name: str, arguments: tuple[str, ...], settings: Mapping[str, object]) -> str:
        words = super().action(name, arguments, settings)
        if words.startswith("add --"):
            return f"run `hessflow {self.command} {words.removeprefix('add ')}`"
        return words


def _is_placeholder(value: object) -> bool:
    return value in ("EV", "FILE", "ID", "NAME", "POTENTIAL")


_wording: ContextVar[Wording] = ContextVar("wording", default=Wording())  # noqa: B039  (stateless)


@contextmanager
def worded_for(wording: Wording) -> Iterator[None]:
    """Word the remedies that this thread makes within the block for another interface."""
    token = _wording.set(wording)
    try:
        yield
    finally:
        _wording.reset(token)


def setting(name: str, value: object = ...) -> str:
    """Name a setting, by its Python keyword, in the reader's terms.

    Parameters
    ----------
    name
        The keyword, such as "site_area".
    value
        What to set it to, if the message says: True for a switch, a list or a dictionary for an
        option that is repeated, or one of the placeholders EV, FILE, ID, NAME and POTENTIAL.
    """
    return _wording.get().setting(name, value)


def action(name: str, /, *arguments: str, **settings: object) -> str:
    """Name something to do, from `ACTIONS` or `UNLIKE_ACTIONS`, in the reader's terms.

    Parameters
    ----------
    name
        Such as "vib" or "show".
    *arguments
        The command's arguments, such as "FILE" or an id.
    **settings
        As for `setting`.
    """
    return _wording.get().action(name, arguments, settings)


# Each matches a login up to its last @, and keeps the part before the password.
LOGINS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(mongodb(?:\+srv)?[:;]?/+[\w.%+-]*:)(?!\d+\b)(?:[^\s@]* ){1,3}\S*@",  # with spaces
        # With spaces, after digits that might be a port: only if a host follows.
        r"(mongodb(?:\+srv)?[:;]?/+[\w.%+-]*:)\d+ (?:[^\s@]* ){0,2}\S*@(?=[\[a-z]|\d+\.)",
        r"(mongodb(?:\+srv)?[:;]?/+)[^:/\s]+@(?![^\s/]*@)",  # with no colon after the user
        r"(:/+[^:/\s]*:)\S*@",
        # With no scheme, or a garbled one. ASE's FILE@INDEX has no host after the @.
        r"((?<![\w.%+-])[\w.%+-]+:)(?!//|/\S*/|\*\*\*@)\S+@"
        r"(?=\[[\da-f]*:|(?:[a-z]|\d+\.)[\w.-]*(?![\w.=<>\]-]))",
    )
)
NO_HOST = re.compile(r"(?i)(mongodb(?:\+srv)?[:;]?/+[\w.%+-]+:)(?!\d+\b|\*\*\*@)[^\s/]+")
# From the first option that takes free text. A mistyped password may hold "?a=", but not these.
OPTIONS_OF_TEXT = re.compile(
    r"(?i)\?(\w+=[^&@\s]*&)*(appName|replicaSet|readPreferenceTags|auth(Source|MechanismProperties)"
    r"|tls\w+File\w*)=\S*"
)
SECRET_OPTION = re.compile(r"(?i)([?&;]\w*(?:pass|pwd|secret|properties)\w*=)[^&\s]*")


def with_options_escaped(text: str) -> str:
    """Percent-encode each @ in a MongoDB URI's options, so that any other ends a login."""
    return OPTIONS_OF_TEXT.sub(lambda options: options[0].replace("@", "%40"), text)


def without_password(text: str) -> str:
    """Return ``text`` with the secrets in any URI starred out."""
    if "@" in text:
        text = with_options_escaped(text)
        for login in LOGINS:
            text = login.sub(r"\1***@", text)
    return SECRET_OPTION.sub(r"\1***", NO_HOST.sub(r"\1***", text))
