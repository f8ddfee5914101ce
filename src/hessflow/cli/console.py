"""The two streams: results go to standard output, everything else to standard error."""

import json
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from hessflow.errors import without_password
from hessflow.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PIPE_WIDTH = 200


def console(stderr: bool = False) -> Console:
    """Rich's console for one stream. Markup is off, so file names and labels stay as they are."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else PIPE_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def print_json(rows: object) -> None:
    print(json.dumps(rows, indent=1, allow_nan=False))


def note(message: str, style: str | None = None) -> None:
    """Tell the user something that is not a result."""
    console(stderr=True).print(without_password(message), style=style, soft_wrap=True)


def report_error(message: str) -> None:
    note(f"error: {message}", "red")


def save_figure(figure: "Figure", file: Path) -> None:
    with replacing(file) as draft:
        figure.savefig(draft, dpi=200)
    note(f"wrote {file}")


def show_log_messages() -> None:
    """Print what hessflow logs as notes."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            note(record.getMessage(), "yellow")

    logger = logging.getLogger("hessflow")
    logger.handlers, logger.propagate = [Handler()], False
