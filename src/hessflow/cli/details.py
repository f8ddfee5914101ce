"""One result in full."""

from rich.table import Table

from hessflow.analysis.details import Lines, map_lines, provenance_lines, result_lines, search_lines
from hessflow.analysis.table import Row
from hessflow.cli.console import console
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.document import Document
from hessflow.schemas.saddle import SaddleDocument


def print_details(document: Document, row: Row) -> None:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for line in _lines(document, row):
        grid.add_row(*line)
    console().print(grid)


def _lines(document: Document, row: Row) -> Lines:
    yield "id", document.id
    yield "structure", ", ".join(filter(None, (document.formula, document.source)))
    for name, value in document.labels.items():
        yield "label", f"{name}={value}"
    for flag in row["flags"]:
        yield "flag", f"{flag}: {flag.meaning}"
    yield from result_lines(document, row)
    if isinstance(document, CPESDocument):
        yield from map_lines(row)
    if isinstance(document, SaddleDocument):
        yield from search_lines(document, row)
    yield from provenance_lines(document)
