"""The command line: parsing and printing. Commands import the rest of hessflow when they run."""

import sys

import typer

from hessflow.cli import calculate, demo, query
from hessflow.cli.console import report_error, show_log_messages
from hessflow.errors import HessflowError

app = typer.Typer(
    help="Hessians and Gibbs free energy corrections of adsorbates from ML potentials.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(demo.demo)
app.command()(calculate.vib)
app.command("list")(query.list_results)
app.command()(query.show)
app.command()(query.gibbs)


def main() -> None:
    show_log_messages()
    try:
        app(prog_name="hessflow")
    except HessflowError as error:
        report_error(str(error))
        sys.exit(1)
