"""Rows of results as tables."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from rich import box
from rich.table import Table

from hessflow.analysis.details import method_label, wavenumber
from hessflow.analysis.table import Row
from hessflow.cli.console import console, print_json
from hessflow.schemas.document import ID_LENGTH
from hessflow.schemas.flags import Flag
from hessflow.structures.indices import format_indices

LONGEST_WRAPPED_TABLE = 200  # rows; laying out more takes seconds, so they get plain lines


class Column(NamedTuple):
    title: str
    text: Callable[[Row], str]
    justify: Literal["left", "right"] = "left"
    wraps: bool = False
    style: str | None = None


def plain(key: str) -> Column:
    return Column(
        key, lambda row: str(row[key]).replace("_", " ") if key == "kind" else str(row[key])
    )


def number(title: str, key: str, digits: int) -> Column:
    return Column(
        title, lambda row: "" if row.get(key) is None else f"{row[key]:.{digits}f}", "right"
    )


def energy(title: str, key: str) -> Column:
    return number(title, key, 4)


def _adsorbate(row: Row) -> str:
    if row.get("type") == "single_point":
        return "(single point)"
    if row["kind"] == "gas":
        return f"{row['adsorbate']}(g) σ={row['symmetry_number']} 2S+1={row['spin_multiplicity']}"
    mark = "‡" if row["kind"] == "transition_state" else ""
    model = " CPES" * ("area_a2" in row) + "+DFT" * ("dft_ts_translation_ev" in row)
    return f"{row['adsorbate']}{mark} {format_indices(row['adsorbate_indices'])}{model}"


ID = Column("id", lambda row: row["id"][:ID_LENGTH], style="dim")
STRUCTURE = Column("structure", lambda row: row["source"] or row["formula"], wraps=True)
ADSORBATE = Column("adsorbate", _adsorbate, wraps=True)
METHOD = Column("method", lambda row: row["method"], wraps=True)
RULE = Column("rule", lambda row: row["mode_rule"])
FREQUENCIES = Column(
    "frequencies/cm⁻¹", lambda row: " ".join(map(wavenumber, row["frequencies_cm"])), wraps=True
)
ENERGY = energy("E/eV", "energy_ev")
CORRECTION = energy("G/eV", "gibbs_correction_ev")
TERMS = energy("ZPE", "zpe_ev"), energy("∫Cp", "cp_integral_ev"), energy("TS", "ts_ev")
FLAGS = Column("flags", lambda row: " ".join(row["flags"]), wraps=True, style="yellow")
HELD = number("held", "held_atoms", 0)
MOVED = Column(
    "left site",
    lambda row: f"moved {row['adsorbate_shift_a']:.1f} Å" if row.get("left_site") else "",
    wraps=True,
)

VIB = ID, STRUCTURE, ADSORBATE, HELD, MOVED, FREQUENCIES, CORRECTION, FLAGS
LIST = ID, STRUCTURE, ADSORBATE, MOVED, METHOD, ENERGY, CORRECTION, FLAGS
CPES = (
    ID,
    STRUCTURE,
    ADSORBATE,
    Column("area/Å²", lambda row: f"{row['area_a2']:.2f}", "right"),
    energy("TS trans", "ts_translation_ev"),
    CORRECTION,
    energy("±", "sampling_error_ev"),
    *(energy(name, f"{name}_gibbs_correction_ev") for name in ("harmonic", "hindered", "free")),
    energy("with DFT", "dft_gibbs_correction_ev"),
    FLAGS,
)
SINGLE_POINT = ID, STRUCTURE, METHOD, ENERGY, energy("max force/(eV/Å)", "max_force_ev_per_a")
GIBBS = ID, STRUCTURE, ADSORBATE, METHOD, RULE, *TERMS, CORRECTION, energy("±", "error_ev"), FLAGS


def print_rows(rows: list[Row], columns: Sequence[Column], json: bool) -> None:
    if json:
        print_json(rows)
        return
    if not (rows := [row for row in rows if "error" not in row]):
        return
    # The notes name the method and the rule, so their columns are needed only to tell rows apart.
    shown = [
        column
        for column in columns
        if any(map(column.text, rows))
        and (column not in (METHOD, RULE) or len(set(map(column.text, rows))) > 1)
    ]
    print_table(rows, shown)
    for line in _notes(rows):
        console().print(line)
    if HELD in columns and (loose := sum(row["held_atoms"] == 0 for row in rows)):
        console().print(
            f"No atom is held in {loose} of {len(rows)} structures, so the whole slab moved; "
            "fix its lower layers in the file, or use --freeze-slab."
        )


def print_table(rows: list[Row], columns: Sequence[Column]) -> None:
    cells = [[column.text(row) for column in columns] for row in rows]
    (_print_lines if len(rows) > LONGEST_WRAPPED_TABLE else _print_wrapped)(columns, cells)


def _print_wrapped(columns: Sequence[Column], cells: list[list[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for title, _, justify, wraps, style in columns:
        table.add_column(title, justify=justify, no_wrap=not wraps, overflow="fold", style=style)
    for row in cells:
        table.add_row(*row)
    console().print(table, "")


def _print_lines(columns: Sequence[Column], cells: list[list[str]]) -> None:
    lines = [[column.title for column in columns], *cells]
    widths = [max(map(len, texts)) for texts in zip(*lines, strict=True)]
    pads = [str.rjust if column.justify == "right" else str.ljust for column in columns]
    for line in lines:
        padded = (pad(text, width) for pad, text, width in zip(pads, line, widths, strict=True))
        print("  ".join(padded).rstrip())
    print()


def _conditions(rows: list[Row]) -> str:
    first = rows[0]
    rules = " and ".join(dict.fromkeys(row["mode_rule"] for row in rows))
    conditions = [f"{first['temperature_k']:g} K", f"{rules} rule"]
    conditions += {f"gases at {row['pressure_bar']:g} bar" for row in rows if row["pressure_bar"]}
    areas = sorted({f"{row['site_area_a2']:.2f}" for row in rows if row.get("site_area_a2")})
    conditions += [f"sites of {' or '.join(areas)} Å²"] * bool(areas)
    conditions += [f"isotope {isotope}" for isotope in first["isotopes"]]
    conditions += {
        f"calibration {row['calibration'][:ID_LENGTH]} with 90% error bars"
        for row in rows
        if row["calibration"]
    }
    return f"G = ZPE + ∫Cp dT − TS, in eV: {', '.join(conditions)}."


def _notes(rows: list[Row]) -> Iterable[str]:
    if corrected := [row for row in rows if "mode_rule" in row]:
        yield _conditions(corrected)
    for method, trained in {row["method"]: row["trained_on_surfaces"] for row in rows}.items():
        yield f"Method: {method_label(method, trained)}."
    for flag in dict.fromkeys(flag for row in rows for flag in row["flags"]):
        yield f"{flag}: {Flag(flag).meaning}"
