"""Turnovers, coverages, rate control and orders of several surfaces, drawn side by side."""

import re
import textwrap
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame, Series

from hessflow.analysis.figures.diagram import COLOURS, DASHES
from hessflow.analysis.kinetics.results import ReactionKinetics
from hessflow.analysis.reactions.results import condition_title
from hessflow.analysis.typesetting import typeset
from hessflow.errors import SettingsError

PANEL = 4.3, 3.4  # inches
LEAST_COVERAGE = 1e-12  # the foot of the axis
LEAST_CONTROL = 0.02  # a step that never has more is left out
MOST_CURVES = len(COLOURS)
ARROWS = r"->(?: \S+ ->)?"  # with the transition state between them
MOST_MARKERS = 25
LEGEND_WIDTH = 72  # characters
TEXT: dict[str, Any] = {"parse_math": False, "fontsize": 9}


@dataclass(frozen=True)
class Curves:
    """How a result falls into curves, for any plotting library.

    Attributes
    ----------
    axis
        The condition along each curve: the temperature, unless only another is scanned.
    keys
        The other columns that tell the curves apart.
    """

    axis: str
    keys: list[str]

    @classmethod
    def of(cls, result: ReactionKinetics) -> "Curves":
        """Choose the axis, and refuse more curves than can be told apart."""
        summary = result.summary
        scanned = [name for name in result.conditions if summary[name].nunique() > 1]
        methods = ["method"] if summary["method"].nunique() > 1 else []
        curves = cls((scanned or result.conditions)[0], ["surface", *methods, *scanned[1:]])
        count = summary.groupby(curves.keys).ngroups
        if count > MOST_CURVES and scanned:
            raise SettingsError(
                f"a plot holds up to {MOST_CURVES} curves, and these surfaces and conditions make "
                f"{count}; give fewer"
            )
        return curves

    def split(self, table: DataFrame) -> dict[str, DataFrame]:
        """Return each curve's rows of one of the result's tables, by the curve's name."""
        return {
            ", ".join(map(_stated, self.keys, key)): rows.sort_values(self.axis, kind="stable")
            for key, rows in table.groupby(self.keys, sort=False)
        }

    def coverages(self, states: DataFrame) -> dict[str, DataFrame]:
        """Return each curve's largest coverages along its axis, by state."""
        return _notable(states, self, "state", "coverage", LEAST_COVERAGE)

    def rate_control(self, steps: DataFrame) -> dict[str, DataFrame]:
        """Return each curve's largest degrees of rate control along its axis, by `short_step`."""
        steps = steps.assign(reaction=steps["reaction"].map(short_step))
        return _notable(steps, self, "reaction", "rate_control", LEAST_CONTROL)

    def orders(self, gases: DataFrame) -> dict[str, DataFrame]:
        """Return each curve's reaction orders along its axis, by gas."""
        return _notable(gases, self, "gas", "reaction_order", 0)


def short_step(equation: str) -> str:
    """Return a step with one arrow, for a legend."""
    return re.sub(ARROWS, "→", equation)


def kinetics_figure(result: ReactionKinetics, binding: str | None = None) -> Figure:
    """Draw the turnovers of all surfaces, and below them each one's coverages and rate control.

    A scan also has each surface's reaction orders.

    Parameters
    ----------
    result
        From `reaction_kinetics`. A scan of temperatures gives an Arrhenius plot, a scan of another
        condition curves against it, and a single condition points.
    binding
        An adsorbate, like ``O*``: also draw the turnover against its binding energy.

    Returns
    -------
    matplotlib.figure.Figure
    """
    curves = Curves.of(result)
    is_scan = result.summary[curves.axis].nunique() > 1
    count = len(curves.split(result.summary)) if is_scan else 1
    rows = 1 + count + ((count + 1) // 2 if is_scan else 0)  # the orders stand two in a row
    figure = Figure(figsize=(2 * PANEL[0], rows * PANEL[1]), layout="constrained")
    grid = figure.add_gridspec(rows, 2)
    panels = np.reshape([figure.add_subplot(grid[n]) for n in range(2 + 2 * count)], (-1, 2))
    _draw_turnovers(panels[0, 0], result, curves, is_scan)
    if binding:
        _draw_volcano(panels[0, 1], result, binding)
    else:
        _draw_activation(panels[0, 1], result, curves, is_scan)

    coverages, controls = curves.coverages(result.states), curves.rate_control(result.steps)
    _draw_details(panels[1:, 0], coverages, is_scan, "coverage")
    _draw_details(panels[1:, 1], controls, is_scan, "degree of rate control")
    signed = list(panels[1:, 1])
    if is_scan:
        places = [grid[panels.size + n] for n in range(count)] if count > 1 else [grid[-1, :]]
        orders = np.array([figure.add_subplot(each) for each in places])
        _draw_details(orders, curves.orders(result.gases), is_scan, "reaction order")
        signed += list(orders)
    for axes in signed:
        (axes.axhline if is_scan else axes.axvline)(0, color="0.85", linewidth=0.6, zorder=0)
    lowest = min(each.min().min() for each in coverages.values())
    if lowest >= 0:  # not NaN, as when nothing converged
        limits = max(LEAST_COVERAGE, lowest / 3), 2
        panels[1, 0].set(
            **{"yscale": "log", "ylim": limits} if is_scan else {"xscale": "log", "xlim": limits}
        )
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(which="both", labelsize=8)
    figure.suptitle(_title(result), x=0.01, ha="left", **TEXT)
    return figure


def _draw_turnovers(axes: Axes, result: ReactionKinetics, curves: Curves, is_scan: bool) -> None:
    summaries = curves.split(result.summary)
    is_arrhenius = is_scan and curves.axis == "temperature_k"
    for number, ((name, rows), colour) in enumerate(zip(summaries.items(), cycle(COLOURS))):
        along = rows[curves.axis] if is_scan else Series(number, rows.index)
        _plot_turnovers(axes, 1000 / along if is_arrhenius else along, rows, colour, name)
    _label_turnovers(axes, result)
    if not is_scan:
        _name_ticks(axes, list(summaries))
        return
    _legend(axes)
    if is_arrhenius:
        axes.set_xlabel("1000 K / T", **TEXT)
    else:
        _label_condition(axes, curves.axis, result.summary[curves.axis])


def _plot_turnovers(axes: Axes, along: Series, rows: DataFrame, colour: str, name: str) -> None:
    """Draw the size of a turnover with its error, and hollow markers where it is negative."""
    turnover, factor = rows["turnover_per_s"], rows["turnover_error_factor"]
    size = turnover.abs().where(turnover != 0)
    marker = "o" if len(rows) <= MOST_MARKERS else ""
    axes.plot(along, size, marker=marker, markersize=4, color=colour, label=typeset(name))
    axes.plot(along, size.where(turnover < 0), "o", markersize=4, color=colour, mfc="white")
    axes.plot(along, rows["other_turnover_per_s"].abs(), ":x", markersize=4, color=colour)
    if len(rows) > 1:
        axes.fill_between(along, size / factor, size * factor, color=colour, alpha=0.15, lw=0)
    else:
        axes.vlines(along, size / factor, size * factor, colour, linewidth=1)


def _label_turnovers(axes: Axes, result: ReactionKinetics) -> None:
    turnovers = result.summary["turnover_per_s"]
    if (turnovers.abs() > 0).any():
        axes.set_yscale("log")
    axes.set_ylabel(f"turnover of {typeset(result.product)} / s⁻¹", **TEXT)
    axes.set_title(turnover_key(result), loc="left", **TEXT)


def turnover_key(result: ReactionKinetics) -> str:
    """Explain the special markers that a plot of these turnovers has."""
    shown = {
        "hollow: it is used, not made": result.summary["turnover_per_s"] < 0,
        "crosses: if covered first": result.summary["other_turnover_per_s"].notna(),
    }
    return "; ".join(text for text, rows in shown.items() if rows.any())


def _draw_volcano(axes: Axes, result: ReactionKinetics, adsorbate: str) -> None:
    """Draw one point for each surface, at up to four of the conditions."""
    table, source = result.binding_energies(adsorbate)
    scanned = [name for name in result.conditions if table[name].nunique() > 1]
    groups = [rows for _, rows in table.groupby(result.conditions, sort=False)]
    shown = np.unique(np.linspace(0, len(groups) - 1, 4).round().astype(int))
    for number, shade in zip(shown, np.linspace(0, 0.65, len(shown))[::-1], strict=True):
        rows = groups[number].sort_values("binding_energy_ev")
        energy, size = rows["binding_energy_ev"], rows["turnover_per_s"].abs()
        name = ", ".join(_stated(each, rows[each].iloc[0]) for each in scanned)
        axes.plot(energy, size.where(size > 0), color=str(shade), linewidth=0.8)
        axes.annotate(
            typeset(name),
            (energy.iloc[-1], size.iloc[-1]),
            (7, -2),
            textcoords="offset points",
            fontsize=7,
            parse_math=False,
        )
        for point, row in rows.groupby(level=0):
            colour = COLOURS[int(point) // len(groups) % len(COLOURS)]
            _plot_turnovers(axes, row["binding_energy_ev"], row, colour, "")
    for name, place in zip(rows["surface"], zip(energy, size, strict=True), strict=True):
        axes.annotate(typeset(name), place, (-4, 5), textcoords="offset points", ha="right", **TEXT)
    _label_turnovers(axes, result)
    axes.set_xlabel(typeset(f"ΔE of {adsorbate} from {source} / eV").replace("-", "−"), **TEXT)
    axes.locator_params("x", nbins=5)
    axes.margins(x=0.25, y=0.12)


def _draw_activation(axes: Axes, result: ReactionKinetics, curves: Curves, is_scan: bool) -> None:
    """Draw the apparent activation energy of each curve."""
    energies = {
        name: rows.set_index(curves.axis)["apparent_activation_ev"]
        for name, rows in curves.split(result.summary).items()
    }
    label = "apparent activation energy / eV"
    if is_scan:
        _draw_lines(axes, DataFrame(energies), label)
    else:
        values = DataFrame(energies).iloc[0]
        axes.bar(range(len(values)), values, 0.5, color=COLOURS)
        _name_ticks(axes, list(energies))
        axes.set_ylabel(label, **TEXT)


def _draw_details(
    panels: np.ndarray, tables: dict[str, DataFrame], is_scan: bool, label: str
) -> None:
    """Give each curve a panel of lines or, at a single condition, a colour of points in one."""
    if is_scan:
        for axes, (name, values) in zip(panels, tables.items(), strict=True):
            _draw_lines(axes, values, label)
            axes.set_title(typeset(name), loc="left", **TEXT)
            axes.sharey(panels[0])
        return
    (axes,), offsets = panels, np.linspace(-0.25, 0.25, len(tables) + 2)[1:-1]
    for values, offset, colour in zip(tables.values(), offsets, cycle(COLOURS)):
        axes.plot(values.iloc[0], np.arange(values.shape[1]) + offset, "o", color=colour, ms=4)
    axes.set_yticks(range(values.shape[1]), map(typeset, values), **TEXT)
    axes.set_ylim(values.shape[1] - 0.4, -0.6)
    axes.grid(axis="y", color="0.92")
    axes.set_xlabel(label, **TEXT)


def _draw_lines(axes: Axes, values: DataFrame, label: str) -> None:
    for name, colour, dash in zip(values, cycle(COLOURS), cycle(DASHES)):
        axes.plot(values.index, values[name], dash, color=colour, label=typeset(name))
    axes.set_ylabel(label, **TEXT)
    _label_condition(axes, str(values.index.name), values.index.to_series())
    _legend(axes)


def _name_ticks(axes: Axes, names: list[str]) -> None:
    is_crowded = sum(map(len, names)) > 40
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if is_crowded else {}
    axes.set_xticks(range(len(names)), names, **slant, **TEXT)
    axes.set_xlim(-0.6, len(names) - 0.4)


def _label_condition(axes: Axes, column: str, values: Series) -> None:
    axes.set_xlabel(typeset(condition_title(column).replace("/", " / ")), **TEXT)
    if column.startswith("pressure_") and values.max() > 20 * values.min() > 0:
        axes.set_xscale("log")


def _legend(axes: Axes) -> None:
    """Put it under the panel, where it covers no curve."""
    if labels := axes.get_legend_handles_labels()[1]:
        columns = max(1, LEGEND_WIDTH // (max(map(len, labels)) + 9))
        place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.19)}
        for text in axes.legend(frameon=False, fontsize=7, ncols=columns, **place).get_texts():
            text.set_parse_math(False)


def _notable(
    table: DataFrame, curves: Curves, name: str, value: str, least: float
) -> dict[str, DataFrame]:
    """Return each curve's values along its axis, for the names that are largest anywhere.

    All curves have the same names, so that their panels share colours.
    """
    largest = table[value].abs().groupby(table[name], sort=False).max()
    chosen = largest[largest >= least].nlargest(len(COLOURS)).index
    names = [each for each in largest.index if each in chosen]
    return {
        curve: rows.groupby([curves.axis, name])[value].sum(min_count=1).unstack()[names]
        for curve, rows in curves.split(table).items()
    }


def _stated(column: str, value: object) -> str:
    if isinstance(value, str):
        return value
    name, _, unit = condition_title(column).rpartition("/")
    return f"{name} = {value:g} {unit}" if name else f"{unit} {value:g}"


def _title(result: ReactionKinetics) -> str:
    """State what all panels share, and any flags."""
    summary = result.summary
    fixed = [name for name in ["method", *result.conditions] if summary[name].nunique() == 1]
    parts = [typeset(_stated(name, summary[name].iloc[0])) for name in fixed]
    if flags := dict.fromkeys(flag for flags in summary["flags"] for flag in flags):
        parts.append(f"flagged: {' '.join(flags)}")
    return textwrap.fill(", ".join(parts), 120)
