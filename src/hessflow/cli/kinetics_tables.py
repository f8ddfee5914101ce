"""Print steady states, and what DFT has changed in them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from pandas import DataFrame

from hessflow.analysis.columns import FLAGS, Column, Row
from hessflow.analysis.export import records
from hessflow.analysis.kinetics.results import EXPLAINED, ReactionKinetics
from hessflow.cli.console import console
from hessflow.cli.step_tables import condition_column
from hessflow.cli.tables import print_table
from hessflow.schemas.document import ID_LENGTH

if TYPE_CHECKING:
    from hessflow.analysis.kinetics.confirmation import Confirmation

MOST_DETAILED = 4  # surfaces × conditions whose steps and states are all printed
MOST_TO_CHECK = 5


def print_kinetics(result: ReactionKinetics) -> None:
    """Print the steady state in full if there are few, and then the turnovers side by side."""
    out, summary = console(), result.summary
    if len(summary) <= MOST_DETAILED:
        _print_details(result)
    print_turnovers(result)
    for (surface, method), states in result.controlling_states().groupby(
        ["surface", "method"], sort=False
    ):
        listed = [
            f"{each.state} {each.id[:ID_LENGTH]} ({each.effect:+.2f})"
            for each in states.head(MOST_TO_CHECK).itertuples()
        ]
        name = surface if summary["method"].nunique() == 1 else f"{surface}, {method}"
        out.print(f"On {name} the turnover depends most on {', '.join(listed)}.")
    for line in result.notes:
        out.print(line)
    explain_flags(summary["flags"])


def print_turnovers(result: ReactionKinetics) -> None:
    """Print one line for each surface and condition."""

    def turnover(row: Row) -> str:
        value, factor = row["turnover_per_s"], row["turnover_error_factor"]
        return "" if value is None else f"{value:.2e}" + (f" ×÷{factor:.2g}" if factor else "")

    summary = result.summary
    keys = ["method", *result.conditions]
    varying = [name for name in keys if summary[name].nunique() > 1]
    console().print(_stated(summary.iloc[0], [k for k in keys if k not in varying]), style="bold")
    columns = [
        _text("surface", "surface"),
        *(_text(n, n) if n == "method" else condition_column(n) for n in varying),
        Column(f"turnover of {result.product} /s", turnover, "right"),
        _number("if covered first", "other_turnover_per_s", ".2e"),
        _text("error mostly from", "error_mostly_from"),
        _number("Ea/eV", "apparent_activation_ev", "z.3f"),
        _text("controlling step", "controlling_step"),
        _text("most abundant", "most_abundant"),
        FLAGS,
    ]
    _print(summary, columns)


def print_confirmation(confirmation: "Confirmation") -> None:
    """Print which states DFT has confirmed, and the steady states before and after."""

    def short(title: str, key: str) -> Column:
        return Column(title, lambda row: (row[key] or "")[:ID_LENGTH])

    def both(title: str, key: str, form: str = "") -> Column:
        def text(row: Row) -> str:
            values = row[f"before_{key}"], row[f"after_{key}"]
            if values == (None, None):
                return ""
            shown = ["none" if each is None else format(each, form) for each in values]
            return " → ".join(shown if is_changed else shown[:1])

        return Column(title, text, wraps=not form)

    out, summary, before = console(), confirmation.summary, confirmation.before
    is_changed = confirmation.after is not before
    by_state = [
        _text("state", "state"),
        short("id", "id"),
        _number("effect", "effect", "+z.2f"),
        Column("status", lambda row: "failed" if row["error"] else row["status"]),
        short("DFT id", "dft_id"),
        Column("DFT calls", lambda row: str(row["dft_calls"] or ""), "right"),
        both("formation G°/eV", "formation_gibbs_ev", "z.3f"),
        FLAGS,
    ]
    varying = [name for name in before.conditions if summary[name].nunique() > 1]
    by_condition = [
        *map(condition_column, varying),
        both(f"turnover of {before.product} /s", "turnover_per_s", ".2e"),
        both("Ea/eV", "apparent_activation_ev", "z.3f"),
        both("controlling step", "controlling_step"),
        both("most abundant", "most_abundant"),
        Column("flags", lambda row: " ".join(row["after_flags"]), wraps=True),
    ]
    states = confirmation.states.groupby(["surface", "method"])
    for key, rows in summary.groupby(["surface", "method"], sort=False):
        first, fixed = rows.iloc[0], [name for name in before.conditions if name not in varying]
        out.print(_stated(first, ["surface", "method", *fixed]), style="bold")
        _print(states.get_group(key), by_state)
        if first["after_method"] != first["method"]:
            out.print(f"Before → after, which is {first['after_method']}", style="bold")
        _print(rows, by_condition)
    for line in confirmation.notes:
        out.print(line)
    explain_flags([*confirmation.states["flags"], *summary["after_flags"]])


def explain_flags(flags: Iterable[list[str]]) -> None:
    """Print what each of these rows' flags means, once."""
    for flag in dict.fromkeys(flag for own in flags for flag in own):
        console().print(f"{flag}: {EXPLAINED[flag]}")


def _print_details(result: ReactionKinetics) -> None:
    control = _number("rate control", "rate_control", "z.3f")
    by_gas = [
        _text("gas", "gas"),
        _number("turnover /s", "turnover_per_s", ".2e"),
        _number("selectivity", "selectivity", ".3g"),
        _text("in", "selectivity_basis"),
        _number("order", "reaction_order", "z.3f"),
    ]
    by_step = [
        Column("step", lambda row: f"{row['step']}: {row['reaction']}", wraps=True),
        _number("net rate /s", "net_rate_per_s", ".2e"),
        _number("reversibility", "reversibility", ".4g"),
        control,
    ]
    by_state = [
        _text("state", "state"),
        _number("coverage", "coverage", ".3g"),
        control,
        _number("share of error", "error_share", ".0%"),
    ]
    count = len(result.summary)
    for number, row in result.summary[result.summary["converged"]].iterrows():
        console().print(_stated(row, ["surface", "method", *result.conditions]), style="bold")
        for table, columns in (
            (result.gases, by_gas),
            (result.steps, by_step),
            (result.states, by_state),
        ):
            size = len(table) // count
            _print(table.iloc[number * size : (number + 1) * size], columns)


def _print(table: DataFrame, columns: list[Column]) -> None:
    rows = records(table)
    print_table(rows, [column for column in columns if any(map(column.text, rows))])


def _stated(row: Row, keys: list[str]) -> str:
    conditions = {key: condition_column(key) for key in keys if not isinstance(row[key], str)}
    return ", ".join(
        f"{conditions[key].title} = {conditions[key].text(row)}" if key in conditions else row[key]
        for key in keys
    )


def _text(title: str, key: str) -> Column:
    return Column(title, lambda row: row[key] or "", wraps=True)


def _number(title: str, key: str, form: str) -> Column:
    return Column(title, lambda row: "" if row[key] is None else format(row[key], form), "right")
