"""Reaction results as tables and files."""

from collections.abc import Sequence
from pathlib import Path

from hessflow.analysis.export import records, write_table
from hessflow.analysis.reactions.results import (
    EXPLAINED,
    ReactionEnergies,
    condition_title,
    reaction_name,
)
from hessflow.analysis.table import Row
from hessflow.cli import tables
from hessflow.cli.console import console, print_json
from hessflow.cli.tables import Column
from hessflow.schemas.document import ID_LENGTH

NOT_FOR_PRINT = "^(ids|molecules|step|site_area|log10|energy_barrier|rate_(forward|reverse))"


def _energy(title: str, key: str, error: str = "") -> Column:
    def text(row: Row) -> str:
        bar = f"±{row[error]:.3f}" if row.get(error) else ""
        return "" if row[key] is None else f"{row[key]:z.3f}{bar}"

    return Column(title, text, "right")


def _constant(title: str, key: str, factor: str) -> Column:
    def text(row: Row) -> str:
        bar = f" ×÷{row[factor]:.2g}" if (row[factor] or 1) > 1 else ""
        return "" if row[key] is None else f"{row[key]:.2e}{bar}"

    return Column(title, text, "right")


REACTION = Column("reaction", reaction_name, wraps=True)
ENERGIES = (
    _energy("ΔE", "delta_e_ev"),
    _energy("ΔG°", "delta_g_standard_ev", "delta_g_error_ev"),
    _energy("ΔG", "delta_g_ev"),
    _energy("ΔG‡ →", "barrier_forward_ev", "barrier_forward_error_ev"),
    _energy("ΔG‡ ←", "barrier_reverse_ev", "barrier_reverse_error_ev"),
    tables.FLAGS,
)
RATES = (
    _constant("K", "equilibrium_constant", "equilibrium_error_factor"),
    _constant("k → /s", "k_forward_per_s", "k_forward_error_factor"),
    _constant("k ← /s", "k_reverse_per_s", "k_reverse_error_factor"),
    Column("by", lambda row: row["rate_model"] or ""),
    tables.FLAGS,
)
SPECIES = (
    Column("species", lambda row: row["species"], wraps=True),
    Column("molecule", lambda row: row["molecule"] or "", wraps=True),
    tables.ID,
    Column("structure", lambda row: row["structure"], wraps=True),
    Column("choice", lambda row: row["choice"], wraps=True),
    tables.FLAGS,
)


def print_reactions(result: ReactionEnergies, json: bool) -> None:
    if json:
        print_json(records(result.steps))
        return
    out, flags = console(), list[str]()
    varying = [_condition(name) for name in result.conditions if result.steps[name].nunique() > 1]
    for key, steps in result.steps.groupby(["surface", "method"], sort=False):
        rows = records(steps)
        fixed = [name for name in result.conditions if steps[name].nunique() == 1]
        stated = (f"{c.title} = {c.text(rows[0])}" for c in map(_condition, fixed))
        out.print(", ".join([*key, *stated]), style="bold")
        considered = result.species.set_index(["surface", "method"]).loc[[key]]
        _print(_choices(records(considered), steps["temperature_k"].nunique()), SPECIES)
        _print(rows, [REACTION, *varying, *ENERGIES])
        by_temperature = [column for column in varying if not column.title.startswith("p(")]
        _print(rows, [REACTION, *by_temperature, *RATES])
        for area in steps["site_area_a2"].dropna().unique():
            out.print(f"Collisions are with a site of {area:.2f} Å².")
        flags += [flag for row in rows for flag in row["flags"]]
    for line in [*result.notes, *(f"{flag}: {EXPLAINED[flag]}" for flag in dict.fromkeys(flags))]:
        out.print(line)


def write_files(result: ReactionEnergies, table: Path | None, diagrams: list[Path]) -> None:
    if table:
        steps = result.steps
        if table.suffix.lower() in (".md", ".tex"):
            steps = steps.drop(columns=steps.filter(regex=NOT_FOR_PRINT)).dropna(axis=1, how="all")
        write_table(steps, table, " ".join(result.notes))
    if diagrams:
        from hessflow.analysis.figures.diagram import free_energy_diagram
        from hessflow.cli.figures import save_figure

        figure = free_energy_diagram(result)
        for file in diagrams:
            save_figure(figure, file)


def _condition(name: str) -> Column:
    return Column(condition_title(name), lambda row: f"{row[name]:g}", "right")


def _print(rows: list[Row], columns: Sequence[Column]) -> None:
    """Without empty columns, or rows that differ only in what is not shown."""
    distinct = {tuple(column.text(row) for column in columns): row for row in rows}
    shown = [column for column in columns if any(map(column.text, rows))]
    tables.print_table(list(distinct.values()), shown)


def _choices(considered: list[Row], temperatures: int) -> list[Row]:
    rows = []
    for row in (row for row in considered if row["status"] == "used"):
        rivals = [each for each in considered if each["species"] == row["species"]]
        flagged = sum(each["status"] == "flagged" for each in rivals)
        used_at, usable = row["temperatures_k"], len(rivals) - flagged
        facts = [f"lowest of {usable}"] * (usable > 1)
        facts += [f"at {min(used_at):g} to {max(used_at):g} K"] * (len(used_at) < temperatures)
        facts += [f"{flagged} flagged left out"] * bool(flagged)
        if row["energy_id"] != row["id"]:
            facts.append(f"energy from {(row['energy_id'] or 'you')[:ID_LENGTH]}")
        facts += ["left the site where it started"] * row["left_site"]
        facts += [f"map {row['map_id'][:ID_LENGTH]}"] if row["map_id"] else []
        names = [row["source"], *map("=".join, row["labels"].items())]
        rows.append(row | {"structure": " ".join(filter(None, names)), "choice": ", ".join(facts)})
    return rows
