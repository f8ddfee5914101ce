"""Print the species, energies and rates of a mechanism's steps."""

from collections.abc import Sequence

from hessflow.analysis.columns import FLAGS, ID, SITE, Column, Row, number
from hessflow.analysis.export import records
from hessflow.analysis.reactions.candidates import CONTINUES, USER
from hessflow.analysis.reactions.results import (
    EXPLAINED,
    ReactionEnergies,
    condition_title,
    reaction_name,
)
from hessflow.cli.console import console, print_json
from hessflow.cli.tables import print_table
from hessflow.schemas.document import ID_LENGTH


def print_reactions(result: ReactionEnergies, json: bool) -> None:
    """Print the species, energies and rates on each surface, then the notes."""
    if json:
        print_json(records(result.steps_with_overall()))
        return
    out, flags = console(), list[str]()
    reaction = Column("reaction", reaction_name, wraps=True)
    varying = [
        condition_column(name) for name in result.conditions if result.steps[name].nunique() > 1
    ]
    for key, steps in result.steps.groupby(["surface", "method"], sort=False):
        rows = records(steps)
        fixed = [name for name in result.conditions if steps[name].nunique() == 1]
        stated = [f"{each.title} = {each.text(rows[0])}" for each in map(condition_column, fixed)]
        out.print(", ".join([*key, *stated]), style="bold")
        considered = result.species.set_index(["surface", "method"]).loc[[key]].reset_index()
        _print_distinct(
            _choices(records(considered), steps["temperature_k"].nunique()), _species_columns()
        )
        _print_distinct(rows, [reaction, *varying, *_energy_columns()])
        by_temperature = [column for column in varying if not column.title.startswith("p(")]
        _print_distinct(rows, [reaction, *by_temperature, *_rate_columns()])
        for area in steps["site_area_a2"].dropna().unique():
            out.print(f"Collisions are with a site of {area:.2f} Å².")
        overall = [row for row in records(result.overall) if (row["surface"], row["method"]) == key]
        _print_overall(overall, varying)
        flags += [flag for row in rows for flag in row["flags"]]
    for line in result.notes:
        out.print(line)
    for flag in dict.fromkeys(flags):
        out.print(f"{flag}: {EXPLAINED[flag]}")


def _print_overall(rows: list[Row], varying: list[Column]) -> None:
    """Print each cycle, its gas reaction beside experiment, and the potentials that it needs."""
    cycles = {row["route"]: row for row in rows if row["route"]}
    for route, row in cycles.items():
        counts = ", ".join(
            name if count == 1 else f"{name} (×{count})"
            for name, count in row["multiplicities"].items()
        )
        console().print(f"Route {route} is {row['overall_reaction']}, by the steps {counts}.")
    named = [Column("route", lambda row: str(row["route"] or ""))]
    if cycles:
        by_state = [column for column in varying if not column.title.startswith("p(")]
        compared = (
            number("ΔG°", "overall_delta_g_standard_ev", 3),
            number("measured ΔG°", "experiment_delta_g_standard_ev", 3),
            number("log K", "overall_log10_equilibrium_constant", 2),
            number("measured log K", "experiment_log10_equilibrium_constant", 2),
        )
        _print_distinct(rows, [*named, *by_state, *compared])
    if limited := [row for row in rows if row.get("limiting_step")]:
        scale = limited[0]["potential_scale"]
        limits = (
            number(f"limiting U/V vs {scale}", "limiting_potential_v", 3),
            Column("limiting step", lambda row: row["limiting_step"]),
            number("overpotential/V", "overpotential_v", 3),
            number("equilibrium U/V", "equilibrium_potential_v", 3),
            number("measured", "experiment_equilibrium_potential_v", 3),
            number("largest chemical ΔG", "largest_chemical_step_ev", 3),
        )
        others = [column for column in varying if column.title != "U/V"]
        _print_distinct(limited, [*named, *others, *limits])


def _print_distinct(rows: list[Row], columns: Sequence[Column]) -> None:
    """Print a table without empty columns, or rows that differ only in what is not shown."""
    distinct = {tuple(column.text(row) for column in columns): row for row in rows}
    shown = [column for column in columns if any(map(column.text, rows))]
    print_table(list(distinct.values()), shown)


def _choices(considered: list[Row], temperatures: int) -> list[Row]:
    """The results that were used, each with a few words on why and how."""
    rows = []
    for row in considered:
        if row["status"] != "used":
            continue
        rivals = [each for each in considered if each["species"] == row["species"]]
        flagged = sum(each["status"] == "flagged" for each in rivals)
        used_at, usable = row["temperatures_k"], len(rivals) - flagged
        facts = []
        if usable > 1:
            facts.append(f"lowest of {usable}")
        if len(used_at) < temperatures:
            facts.append(f"at {min(used_at):g} to {max(used_at):g} K")
        if flagged:
            facts.append(f"{flagged} flagged left out")
        if row["energy_id"] != row["id"]:
            giver = "you" if row["given_by"] == USER else row["given_by"]
            facts.append(f"energy from {giver or row['energy_id'][:ID_LENGTH]}")
        if row["left_site"]:
            facts.append("left the site where it started")
        if row["map_id"]:
            facts.append(f"map {row['map_id'][:ID_LENGTH]}")
        labels = [
            f"{name}={value}"
            for name, value in row["labels"].items()
            if name != CONTINUES and (name, value) != ("surface", row["surface"])
        ]
        names = [row["source"], *labels]
        rows.append(row | {"structure": " ".join(filter(None, names)), "choice": ", ".join(facts)})
    return rows


def condition_column(name: str) -> Column:
    return Column(condition_title(name), lambda row: f"{row[name]:g}", "right")


def _species_columns() -> Sequence[Column]:
    return (
        Column("species", lambda row: row["species"], wraps=True),
        Column("molecule", lambda row: row["molecule"] or "", wraps=True),
        ID,
        Column("structure", lambda row: row["structure"], wraps=True),
        SITE,
        Column("choice", lambda row: row["choice"], wraps=True),
        FLAGS,
    )


def _energy_columns() -> Sequence[Column]:
    def energy(title: str, key: str, error: str = "") -> Column:
        def text(row: Row) -> str:
            bar = f"±{row[error]:.3f}" if row.get(error) else ""
            return "" if row[key] is None else f"{row[key]:z.3f}{bar}"

        return Column(title, text, "right")

    return (
        energy("ΔE", "delta_e_ev"),
        energy("ΔG°", "delta_g_standard_ev", "delta_g_error_ev"),
        energy("ΔG", "delta_g_ev"),
        energy("ΔG‡ →", "barrier_forward_ev", "barrier_forward_error_ev"),
        energy("ΔG‡ ←", "barrier_reverse_ev", "barrier_reverse_error_ev"),
        FLAGS,
    )


def _rate_columns() -> Sequence[Column]:
    def constant(title: str, key: str, factor: str) -> Column:
        def text(row: Row) -> str:
            bar = f" ×÷{row[factor]:.2g}" if (row[factor] or 1) > 1 else ""
            return "" if row[key] is None else f"{row[key]:.2e}{bar}"

        return Column(title, text, "right")

    return (
        constant("K", "equilibrium_constant", "equilibrium_error_factor"),
        constant("k → /s", "k_forward_per_s", "k_forward_error_factor"),
        constant("k ← /s", "k_reverse_per_s", "k_reverse_error_factor"),
        Column("by", lambda row: row["rate_model"] or ""),
        FLAGS,
    )
