"""Print rows as tables, and one result in full."""

import sys
from collections.abc import Iterator, Sequence
from itertools import chain

from hessflow.analysis.columns import HARMONIC, HELD, METHOD, RULE, Column, Row, method_label, plain
from hessflow.analysis.export import json_text
from hessflow.analysis.table import sorted_rows
from hessflow.cli.console import console, print_json
from hessflow.schemas.document import ID_LENGTH, Document
from hessflow.schemas.flags import Flag

LONGEST_WRAPPED_TABLE = 200  # rows; laying out more takes seconds, so each gets one line


def print_rows(
    rows: list[Row], columns: Sequence[Column] | None, json: bool, sort: str | None = None
) -> None:
    """Print results, with notes on their conditions, methods and flags.

    Without ``columns``, they get those of their kind. Rows of failures appear only in JSON.
    """
    if sort:
        rows = sorted_rows(rows, sort)
    if json:
        if len(rows) > LONGEST_WRAPPED_TABLE:
            sys.stdout.writelines(json_text(rows))
        else:
            print_json(rows)
        return
    rows = [row for row in rows if "error" not in row]
    if not rows:
        return
    if columns is None:
        from hessflow.analysis.details import view_of

        columns = view_of(rows[0]["type"]).columns
    cells = {column: list(map(column.text, rows)) for column in columns}
    for column in METHOD, RULE:  # the notes name these, so they only serve to tell rows apart
        if len(set(cells.get(column, ()))) == 1:
            del cells[column]
    _print_cells({column: texts for column, texts in cells.items() if any(texts)}, len(rows))
    console().print(*_notes(rows, columns), sep="\n")


def print_table(rows: list[Row], columns: Sequence[Column]) -> None:
    """Print any rows under these columns."""
    _print_cells({column: list(map(column.text, rows)) for column in columns}, len(rows))


def print_details(document: Document, row: Row) -> None:
    """Print one result in full."""
    from rich.table import Table

    from hessflow.analysis.details import all_lines

    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for line in all_lines(document, row):
        grid.add_row(*line)
    console().print(grid)


def print_statistics(rows: list[Row]) -> None:
    """Print the rows of `search_statistics`."""
    from hessflow.analysis.saddles import REFERENCE, SUCCESS

    def count(title: str, key: str) -> Column:
        return Column(title, lambda row: "" if row[key] is None else f"{row[key]:.4g}", "right")

    def spread(title: str, mean: str, deviation: str) -> Column:
        def text(row: Row) -> str:
            return "" if row[mean] is None else f"{row[mean]:.3f} ({row[deviation]:.3f})"

        return Column(title, text, "right")

    kept = Column("kept", lambda row: f"{row['kept']}/{row['searches']}", "right")
    columns = [METHOD, plain("preset"), plain("selection"), kept, count("%", "kept_percent")]
    has_dft = any(row["with_dft"] for row in rows)
    if has_dft:
        columns += [
            count("with DFT", "with_dft"),
            spread("fmax/(eV/Å)", "mean_fmax_ev_per_a", "std_fmax_ev_per_a"),
            count("with reference", "with_reference"),
            spread("MAE/eV", "energy_mae_ev", "std_energy_error_ev"),
            count("success/%", "success_percent"),
        ]
    print_table(rows, [*columns, count("barrierless", "barrierless")])
    console().print(
        f"fmax is DFT's (refine --dft). Success is a DFT energy within {SUCCESS} eV of the label "
        f"{REFERENCE}. Barrierless steps are counted apart."
        if has_dft
        else "Barrierless steps are counted apart. For errors against DFT, use refine --dft."
    )
    if any(row["preset"] == "guided" and row["selection"] == "NEB alone" for row in rows):
        console().print("The guided preset stops a NEB early; --preset paper lets it converge.")


def _print_cells(cells: dict[Column, list[str]], rows: int) -> None:
    if rows > LONGEST_WRAPPED_TABLE:
        _print_lines(cells)
    else:
        _print_wrapped(cells)


def _print_wrapped(cells: dict[Column, list[str]]) -> None:
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for title, _, justify, wraps, style, _ in cells:
        table.add_column(title, justify=justify, no_wrap=not wraps, overflow="fold", style=style)
    for row in zip(*cells.values(), strict=True):
        table.add_row(*row)
    console().print(table, "")


def _print_lines(cells: dict[Column, list[str]]) -> None:
    fields = []
    for column, texts in cells.items():
        width = max(len(column.title), max(map(len, texts)))
        fields.append(f"%{width}s" if column.justify == "right" else f"%-{width}s")
    form = "  ".join(fields)
    lines = chain([tuple(column.title for column in cells)], zip(*cells.values(), strict=True))
    sys.stdout.writelines((form % line).rstrip() + "\n" for line in lines)
    print()


def _notes(rows: list[Row], columns: Sequence[Column]) -> Iterator[str]:
    if corrected := [row for row in rows if "mode_rule" in row]:
        yield f"G corr = ZPE + ∫Cp dT − TS, the correction to add to E: {_conditions(corrected)}."
    if HARMONIC in columns:
        yield "± is the sampling error; harmonic, hindered and free are G corr by simpler models."
    for method, trained in {row["method"]: row["trained_on_surfaces"] for row in rows}.items():
        yield f"Method: {method_label(method, trained)}."
    for flag in dict.fromkeys(flag for row in rows for flag in row["flags"]):
        yield f"{flag}: {Flag(flag).meaning}"
    if HELD in columns and (loose := sum(row["held_atoms"] == 0 for row in rows)):
        yield (
            f"No atom is held in {loose} of {len(rows)} structures, so the whole slab moved; "
            "fix its lower layers in the file, or use --freeze-slab."
        )


def _conditions(rows: list[Row]) -> str:
    def distinct(key: str) -> list:
        return sorted({row[key] for row in rows} - {None})

    parts = [f"{rows[0]['temperature_k']:g} K", f"{' and '.join(distinct('mode_rule'))} rule"]
    parts += [f"gases at {bar:g} bar" for bar in distinct("pressure_bar")]
    if areas := dict.fromkeys(f"{area:.2f}" for area in distinct("site_area_a2")):
        parts.append(f"sites of {' or '.join(areas)} Å²")
    parts += [f"isotope {isotope}" for isotope in rows[0]["isotopes"]]
    parts += [f"calibration {id[:ID_LENGTH]} with 90% error bars" for id in distinct("calibration")]
    return ", ".join(parts)
