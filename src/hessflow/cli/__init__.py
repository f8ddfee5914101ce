"""The command line: parsing and printing. Commands import the rest of hessflow when they run."""

import io
import sys
import traceback
from pathlib import Path

import typer

from hessflow.cli import (
    accuracy,
    calculate,
    campaign,
    cpes,
    dashboard,
    demo,
    dft,
    finetune,
    housekeeping,
    importing,
    lookup,
    query,
    reactions,
    refine,
)
from hessflow.cli.arguments import CheckedCommand, arguments_hidden_from_ps
from hessflow.cli.console import note, report_error, show_log_messages
from hessflow.cli.groups import spread
from hessflow.errors import CommandLineWording, HessflowError, without_password, worded_for

app = typer.Typer(
    help="Gibbs free energies and barriers of adsorbates from ML potentials.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
NAMES = {"import_runs": "import", "list_results": "list"}
for command in (
    demo.demo,
    calculate.vib,
    dft.dft,
    cpes.cpes,
    refine.refine,
    importing.import_runs,
    query.list_results,
    query.show,
    query.gibbs,
    lookup.lookup,
    accuracy.predict,
    accuracy.compare,
    accuracy.calibrate,
    finetune.finetune,
    query.export,
    query.plot,
    refine.searches,
    reactions.reactions,
    dashboard.dashboard,
    housekeeping.copy,
    housekeeping.remove,
    campaign.setup,
    campaign.worker,
    campaign.status,
    campaign.rerun,
):
    app.command(NAMES.get(command.__name__), cls=CheckedCommand)(spread(command))


def main() -> None:
    arguments = arguments_hidden_from_ps()
    show_log_messages()
    sys.excepthook = _print_traceback
    try:
        with worded_for(CommandLineWording()):
            sys.exit(app(arguments, prog_name="hessflow", standalone_mode=False) or 0)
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
