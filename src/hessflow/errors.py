"""The one error family. Every message names the cause and, where there is one, the remedy."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from pydantic import ValidationError


# Each matches a login up to its last @, and keeps the part before the password.
LOGINS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(mongodb(?:\+srv)?[:;]?/+[\w.%+-]*:)(?!\d+\b)(?:[^\s@]* ){1,3}\S*@",  # with spaces
        r"(mongodb(?:\+srv)?[:;]?/+)[^:/\s]+@(?![^\s/]*@)",  # with no colon after the user
        r"(:/+[^:/\s]*:)\S*@",
        # With no scheme, or a garbled one. ASE's FILE@INDEX has no host after the @.
        r"((?<![\w.%+-])[\w.%+-]+:)(?!//|/\S*/|\*\*\*@)\S+@"
        r"(?=\[[\da-f]*:|(?:[a-z]|\d+\.)[\w.-]*(?![\w.=<>\]-]))",
    )
)
NO_HOST = re.compile(r"(?i)(mongodb(?:\+srv)?[:;]?/+[\w.%+-]+:)(?!\d+\b|\*\*\*@)[^\s/]+")
SECRET_OPTION = re.compile(r"(?i)([?&;]\w*(?:pass|pwd|secret|properties)\w*=)[^&\s]*")


def without_password(text: str) -> str:
    """``text`` with the secrets in any URI starred out."""
    if "@" in text:
        for login in LOGINS:
            text = login.sub(r"\1***@", text)
    return SECRET_OPTION.sub(r"\1***", NO_HOST.sub(r"\1***", text))


class HessflowError(Exception):
    """A failure that the user can act on."""


def reason_for(error: Exception) -> str:
    """Our errors explain themselves; others need their type."""
    return str(error) if isinstance(error, HessflowError) else repr(error)


class StructureError(HessflowError):
    """A structure cannot be read or makes no physical sense."""


class AdsorbateError(StructureError):
    """The vibrating atoms cannot be told from the slab, or were named wrongly."""


class SettingsError(HessflowError):
    """A setting is out of range or contradicts another."""

    @classmethod
    def from_validation(cls, error: "ValidationError") -> Self:
        first = error.errors()[0]
        return cls(f"{first['loc'][0]} is {first['input']!r}: {first['msg'].lower()}")


class NodeError(SettingsError):
    """This machine lacks a program that a job needs. Another machine may have it."""


def refuse_blanks(values: Mapping[str, object]) -> None:
    """An unset variable leaves a blank, which must never pass for "not given"."""
    for name, value in values.items():
        if isinstance(value, str) and not value.strip():
            raise SettingsError(f"{name} is blank; give it a value, or leave it out")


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
