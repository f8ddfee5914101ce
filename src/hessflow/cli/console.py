"""The two streams: results go to standard output, everything else to standard error."""

import json
import logging
import sys

from rich.console import Console

from hessflow.errors import without_password

PIPE_WIDTH = 200


def console(stderr: bool = False) -> Console:
    """Markup and emoji codes are off, so that file names and labels stay as they are."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else PIPE_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def print_json(rows: object) -> None:
    print(json.dumps(rows, indent=1, allow_nan=False))


def note(message: str, style: str | None = None) -> None:
    console(stderr=True).print(without_password(message), style=style, soft_wrap=True)


def report_error(message: str) -> None:
    note(f"error: {message}", "red")


def show_log_messages() -> None:
    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            note(record.getMessage(), "yellow")

    logger = logging.getLogger("hessflow")
    logger.handlers, logger.propagate = [Handler()], False
