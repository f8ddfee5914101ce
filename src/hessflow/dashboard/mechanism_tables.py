"""Rows and columns for the tables that the pages of reactions and of studies share."""

from collections.abc import Iterable

from hessflow.analysis.columns import Row
from hessflow.analysis.export import records
from hessflow.analysis.reactions.results import ReactionEnergies


def varying(rows: list[Row], columns: Iterable[str]) -> list[str]:
    """Return those of the columns in which the rows differ."""
    return [name for name in columns if len({row.get(name) for row in rows}) > 1]


def filled(rows: list[Row]) -> set[str]:
    """Return the columns in which some row has a value."""
    return {name for row in rows for name, value in row.items() if value is not None}


def limits(results: Iterable[ReactionEnergies]) -> list[Row]:
    """Return each limiting potential once, with its step's equation and its route's flags."""
    rows = {}
    for result in results:
        steps = records(result.steps)
        apart = ["surface", "method", *(c for c in result.conditions if c != "potential_v")]
        for row in (row for row in records(result.overall) if row.get("limiting_step")):
            own = {s["step"]: s for s in steps if all(s[name] == row[name] for name in apart)}
            taken = row.get("multiplicities") or own
            rows[row["route"], *map(row.get, apart)] = row | {
                "limiting_reaction": own[row["limiting_step"]]["reaction"],
                "flags": list(dict.fromkeys(flag for name in taken for flag in own[name]["flags"])),
            }
    return list(rows.values())
