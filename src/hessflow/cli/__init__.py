"""The command line: parsing and printing. Commands import the rest of hessflow when they run."""

import io
import json
import os
import sys
import traceback
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

import typer

from hessflow.cli.commands import COMMANDS
from hessflow.cli.console import note, report_error, show_log_messages
from hessflow.cli.help import CommandsByTask, CommandWithExamples
from hessflow.cli.options import with_groups_spread
from hessflow.cli.startup import import_sparingly, quick_exit, quick_start
from hessflow.errors import (
    CommandLineWording,
    HessflowError,
    SettingsError,
    refuse_blanks,
    without_password,
    worded_for,
)

# jobflow and FireWorks read these themselves, and do not say what is wrong with a blank one.
SETTINGS_FILES = ("JOBFLOW_CONFIG_FILE", "FW_CONFIG_FILE")
TAKE_A_URI = {"store", "launchpad", "uri", "source", "destination"}
# Other options may be overridden, but a second filter looks as if it chose more results.
FILTERS = {"--formula", "--adsorbate", "--surface", "--site", "--kind", "--method"}
HIDDEN_ARGUMENTS = "HESSFLOW_HIDDEN_ARGUMENTS"


def script() -> None:
    """Run `main` as the ``hessflow`` program, which has its process to itself."""
    with quick_exit(sys.argv[1:]):
        main()


def main() -> None:
    """Run the command in ``sys.argv``, and exit with its status."""
    arguments = _arguments_hidden_from_ps()
    command = next(iter(arguments), "")
    # typer builds the options of every command that it is given.
    chosen = _app_with([command]) if command in COMMANDS else app
    show_log_messages()
    sys.excepthook = _print_traceback
    try:
        with quick_start(command), worded_for(CommandLineWording()):
            sys.exit(chosen(arguments, prog_name="hessflow", standalone_mode=False) or 0)
    except typer.Abort:
        sys.exit(130)
    except (HessflowError, OSError) as error:
        report_error(str(error))
        sys.exit(1)
    except Exception as error:
        if show_usage_error := getattr(error, "show", None):  # it may quote a misplaced URI
            show_usage_error(text := io.StringIO())
            note(text.getvalue().rstrip())
            sys.exit(2)
        # jobflow reads its file while it is imported, and its error may quote the password.
        frames = traceback.extract_tb(error.__traceback__)
        if not any(Path(frame.filename).match("jobflow/__init__.py") for frame in frames):
            raise
        report_error(
            f"jobflow cannot read its settings ({type(error).__name__}); "
            "check ~/.jobflow.yaml, or the file in JOBFLOW_CONFIG_FILE"
        )
        sys.exit(1)


def _print_traceback(_kind: object, error: BaseException, _frames: object) -> None:
    sys.stderr.write(without_password("".join(traceback.format_exception(error))))


class _CheckedCommand(CommandWithExamples):
    """Refuses what an unset shell variable leaves, a URI out of place, and a repeated filter."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:  # the shell completes a line that is half typed
            return super().parse_args(ctx, args)
        refuse_blanks({name: os.environ.get(name) for name in SETTINGS_FILES})
        # The raw text: once converted, a blank path would be the current folder.
        typed, _, in_order = self.make_parser(ctx).parse_args(args=list(args))
        options = {name for each in self.params for name in each.opts if name.startswith("-")}
        for parameter in self.params:
            is_option = parameter.opts[0] in options
            name = parameter.opts[0]
            if not is_option:
                name = (parameter.metavar or name).strip("[].").upper()
            if name in FILTERS and not parameter.multiple and in_order.count(parameter) > 1:
                raise SettingsError(f"{name} is given twice, but takes one value")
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

    def invoke(self, ctx: Any) -> Any:
        import_sparingly(self.name or "")  # only now, so that --help does not wait
        return super().invoke(ctx)


def _is_login(value: str, is_option: bool) -> bool:
    """Whether it has a user and password. ``sevennet:a@b.pth`` and ``12:30.db@Pt`` have none."""
    if without_password(value) == value or Path(value.rpartition("@")[0]).is_file():
        return False
    return not is_option or "mongodb" in value.lower()


def _arguments_hidden_from_ps() -> list[str]:
    """Return the arguments. If one holds a password, first restart the process without it.

    Every user of a machine can read a process's command line, but only its owner its environment.
    """
    if hidden := os.environ.pop(HIDDEN_ARGUMENTS, None):
        return json.loads(hidden)
    shown = [each if without_password(each) == each else "***" for each in sys.orig_argv]
    if shown != sys.orig_argv and sys.orig_argv[-len(sys.argv) + 1 :] == sys.argv[1:]:
        os.execve(sys.executable, shown, os.environ | {HIDDEN_ARGUMENTS: json.dumps(sys.argv[1:])})
    return sys.argv[1:]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"hessflow {version('hessflow')}")
        raise typer.Exit


def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Gibbs free energies, barriers and rates of adsorbates from ML potentials."""


def _app_with(names: Collection[str]) -> typer.Typer:
    app = typer.Typer(
        cls=CommandsByTask,
        epilog="New here? Run `hessflow demo`. `hessflow COMMAND --help` ends with an example.",
        no_args_is_help=True,
        add_completion=len(names) > 1,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    app.callback()(_program)
    for name in names:
        app.command(name, cls=_CheckedCommand)(with_groups_spread(COMMANDS[name].function))
    return app


app = _app_with(COMMANDS)
