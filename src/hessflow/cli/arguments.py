"""Checks on the command line as it was typed, which every command gets."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

from hessflow.errors import SettingsError, refuse_blanks, without_password

# jobflow and FireWorks read these themselves, and do not say what is wrong with a blank one.
SETTINGS_FILES = ("JOBFLOW_CONFIG_FILE", "FW_CONFIG_FILE")
TAKE_A_URI = {"store", "launchpad", "uri", "source", "destination"}
HIDDEN_ARGUMENTS = "HESSFLOW_HIDDEN_ARGUMENTS"


class CheckedCommand(TyperCommand):
    """Refuses what an unset shell variable leaves behind, and a database's URI out of place."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        refuse_blanks({name: os.environ.get(name) for name in SETTINGS_FILES})
        # The raw text: once converted, a blank path would be the current folder.
        typed, _, _ = self.make_parser(ctx).parse_args(args=list(args))
        options = {name for each in self.params for name in each.opts if name.startswith("-")}
        for parameter in self.params:
            is_option = parameter.opts[0] in options
            name = parameter.opts[0]
            if not is_option:
                name = (parameter.metavar or name).strip("[].").upper()
            given = typed.get(parameter.name or "")
            for value in given if isinstance(given, list | tuple) else [given]:
                if not isinstance(value, str):
                    continue
                refuse_blanks({name: value})
                if is_option and value.partition("=")[0] in options:
                    raise SettingsError(f"{name} has no value: {value} comes right after it")
                if parameter.name not in TAKE_A_URI and _is_login(value, is_option):
                    raise SettingsError(f"{name} is a database's URI; give that as --store")
        return super().parse_args(ctx, args)


def _is_login(value: str, is_option: bool) -> bool:
    """``sevennet:a@b.pth`` and ``12:30.db@Pt`` only look like one."""
    if without_password(value) == value or Path(value.rpartition("@")[0]).is_file():
        return False
    return not is_option or "mongodb" in value.lower()


def arguments_hidden_from_ps() -> list[str]:
    """The arguments. If one holds a password, the process first starts over without it.

    Every user of a machine can read a process's command line, but only its owner its environment.
    """
    if hidden := os.environ.pop(HIDDEN_ARGUMENTS, None):
        return json.loads(hidden)
    shown = [each if without_password(each) == each else "***" for each in sys.orig_argv]
    if shown != sys.orig_argv and sys.orig_argv[-len(sys.argv) + 1 :] == sys.argv[1:]:
        os.execve(sys.executable, shown, os.environ | {HIDDEN_ARGUMENTS: json.dumps(sys.argv[1:])})
    return sys.argv[1:]
