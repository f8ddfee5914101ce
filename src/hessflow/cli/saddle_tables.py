"""Transition-state searches as tables."""

from hessflow.analysis.details import bond_changes, wavenumber
from hessflow.analysis.saddles import REFERENCE, SUCCESS
from hessflow.analysis.table import Row
from hessflow.cli import tables
from hessflow.cli.console import console
from hessflow.cli.tables import Column, energy


def _reaction_mode(row: Row) -> str:
    return wavenumber(row["frequencies_cm"][0]) if row["saddle_order"] else ""


def _count(title: str, key: str) -> Column:
    return Column(title, lambda row: "" if row[key] is None else f"{row[key]:.4g}", "right")


def _spread(title: str, mean: str, deviation: str) -> Column:
    def text(row: Row) -> str:
        return "" if row[mean] is None else f"{row[mean]:.3f} ({row[deviation]:.3f})"

    return Column(title, text, "right")


REFINE = (
    tables.ID,
    tables.STRUCTURE,
    tables.ADSORBATE,
    tables.HELD,
    Column("verified", lambda row: "yes" if row["verified"] else "no"),
    Column("ends", lambda row: row["end_points"] or ""),
    Column("bonds", bond_changes, wraps=True),
    Column("mode/cm⁻¹", _reaction_mode, "right"),
    energy("forward/eV", "barrier_forward_ev"),
    energy("reverse/eV", "barrier_reverse_ev"),
    tables.CORRECTION,
    energy("DFT E/eV", "dft_energy_ev"),
    energy("DFT fmax", "dft_max_force_ev_per_a"),
    tables.FLAGS,
)
KEPT = (
    tables.METHOD,
    Column("preset", lambda row: row["preset"]),
    Column("selection", lambda row: row["selection"]),
    Column("kept", lambda row: f"{row['kept']}/{row['searches']}", "right"),
    _count("%", "kept_percent"),
)
AGAINST_DFT = (
    _count("with DFT", "with_dft"),
    _spread("fmax/(eV/Å)", "mean_fmax_ev_per_a", "std_fmax_ev_per_a"),
    _count("with reference", "with_reference"),
    _spread("MAE/eV", "energy_mae_ev", "std_energy_error_ev"),
    _count("success/%", "success_percent"),
)
BARRIERLESS = _count("barrierless", "barrierless")


def print_statistics(rows: list[Row]) -> None:
    # Without DFT checks, their columns would only show zeros.
    has_dft = any(row["with_dft"] for row in rows)
    tables.print_table(rows, [*KEPT, *AGAINST_DFT * has_dft, BARRIERLESS])
    console().print(
        f"fmax is DFT's (refine --dft). Success is a DFT energy within {SUCCESS} eV of the label "
        f"{REFERENCE}. Barrierless steps are counted apart."
        if has_dft
        else "Barrierless steps are counted apart. For errors against DFT, use refine --dft."
    )
    if any(row["preset"] == "guided" and row["selection"] == "NEB alone" for row in rows):
        console().print("The guided preset stops a NEB early; --preset paper lets it converge.")
