"""The free-energy diagram: its layout, for any plotting library, and its drawing."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from pandas import DataFrame, concat

from hessflow.analysis.reactions.results import ReactionEnergies
from hessflow.analysis.reactions.study import Study
from hessflow.analysis.typesetting import typeset
from hessflow.arrays import Floats
from hessflow.errors import SettingsError

# Okabe and Ito's colours, which stay apart for colour-blind readers
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
HALF_WIDTH = 0.22  # of a level, in steps
MOST_STEPS = 60
MOST_IN_A_ROW = 8  # steps, which fit the width of a page
MOST_LINES = 4  # under a level
LINE_LENGTH = 13  # characters under a level
CONDITIONS = {"temperature_k": "{:g} K", "potential_v": "U = {:g} V vs {}", "ph": "pH {:g}"}
DASHES = ("-", "--", "-.", ":")
CHARACTER = 0.07  # inches
ROW_HEIGHT = 3.0  # inches
VALUE_HEIGHT = 0.052  # of a row
MOST_WITH_VALUES = 4  # curves; the values of more would bury their levels


class Value(NamedTuple):
    """A level's height as text, above (``x``, ``y``); its ``curve`` is None if several share it.

    It is on the "left" or "right" ``side`` where the line climbs on the other, or in the "center".
    """

    x: float
    y: float
    text: str
    curve: int | None
    side: str


class Row(NamedTuple):
    """One stretch of a pathway: each curve's levels, the axes' limits, and what is written."""

    curves: list[DataFrame]
    across: tuple[float, float]
    up: tuple[float, float]
    labels: dict[float, str]
    values: list[Value]


@dataclass(frozen=True)
class Layout:
    """What a free-energy diagram shows.

    Attributes
    ----------
    title
        What all curves have in common.
    curves
        Each curve's name, and its rows of `ReactionEnergies.levels`.
    labels
        The species under each position. If the gases are too many to list, each level has those
        that its step takes up (+) or gives off (−).
    """

    title: str
    curves: list[tuple[str, DataFrame]]
    labels: dict[float, str]

    @classmethod
    def of(cls, *results: ReactionEnergies) -> "Layout":
        """Lay out one curve for each surface, method and condition of the ``results``."""
        check_size(steps=max((each.levels["position"].max() for each in results), default=0))
        curves = []
        for result in results:
            keys = ["surface", "method", *result.conditions]
            for _, curve in result.levels.groupby(keys, sort=False):
                curves.append((_description(curve, keys, result), curve))
        check_size(curves=len(curves))
        minima = concat(curve for _, curve in curves).query("not is_transition_state")
        states = minima.drop_duplicates(["position", "adsorbates", "gases"])
        if not states["position"].is_unique:
            raise SettingsError("only results for the same steps can share a diagram")
        shared = [part for part in curves[0][0] if all(part in parts for parts, _ in curves)]
        labels = {
            each.position: _label(each.adsorbates, each.gases) for each in states.itertuples()
        }
        if any(label.count("\n") >= MOST_LINES for label in labels.values()):
            labels = {
                each.position: _label(each.adsorbates, "") + _exchange(each.exchanged)
                for each in states.itertuples()
            }
        return cls(
            ", ".join(shared),
            [(", ".join(p for p in parts if p not in shared), curve) for parts, curve in curves],
            labels,
        )

    @cached_property
    def rows(self) -> list[Row]:
        """The pathway in stretches that fit a page. An eV has the same height in each."""
        steps = int(max(self.labels))
        in_a_row = math.ceil(steps / math.ceil(steps / MOST_IN_A_ROW))
        stretches = {
            first: [c[c["position"].between(first, first + in_a_row)] for _, c in self.curves]
            for first in range(0, steps, in_a_row)
        }
        limits = {first: _limits(curves) for first, curves in stretches.items()}
        stacked = len(self.curves) if len(self.curves) <= MOST_WITH_VALUES else 0
        filled = 1 - VALUE_HEIGHT * (stacked + 2)  # which leaves room for the values on top
        span = max(0.1, *(high - low for low, high in limits.values())) / filled
        rows = []
        for first, curves in stretches.items():
            bottom = sum(limits[first]) / 2 - span * (filled / 2 + VALUE_HEIGHT)
            last = first + in_a_row
            rows.append(
                Row(
                    curves,
                    (first - 0.45, last + 0.45),
                    (bottom, bottom + span),
                    {x: label for x, label in self.labels.items() if first <= x <= last},
                    list(_values(curves, VALUE_HEIGHT * span)) if stacked else [],
                )
            )
        return rows

    @property
    def width(self) -> float:
        """How many characters of the labels a row must hold."""
        lengths = (len(line) for label in self.labels.values() for line in label.splitlines())
        return max(LINE_LENGTH, *lengths) * len(self.rows[0].labels)


def check_size(steps: float = 1, curves: int = 1) -> None:
    """Refuse more steps or curves than a diagram can show."""
    if steps > MOST_STEPS:
        raise SettingsError(f"a diagram holds up to {MOST_STEPS} steps; draw one pathway at a time")
    if not 0 < curves <= len(COLOURS):
        raise SettingsError(
            f"a diagram holds 1 to {len(COLOURS)} curves, and these surfaces, methods and "
            f"conditions make {curves}; give fewer"
        )


def links(curve: DataFrame) -> Floats:
    """Return the line (2, point) from level to level, with an arc over each barrier."""
    x, y = curve["position"].to_numpy(), curve["gibbs_ev"].to_numpy()
    is_top = curve["is_transition_state"].to_numpy()
    half, along = np.where(is_top, 0, HALF_WIDTH), np.linspace(0, 1, 30)
    pieces = []
    for n in range(len(x) - 1):
        rise = (1 - np.cos(np.pi * along)) / 2 if is_top[n : n + 2].any() else along
        across = np.linspace(x[n] + half[n], x[n + 1] - half[n + 1], len(along))
        pieces.append((across, y[n] + (y[n + 1] - y[n]) * rise))
    return np.hstack(pieces)


def annotations(curve: DataFrame) -> list[str]:
    """Return each level's height in eV as text; for a barrier, above the level before it."""
    heights, rises = curve["gibbs_ev"], curve["gibbs_ev"].diff()
    return [
        (f"‡ {rise:+z.2f}" if is_top else f"{height:z.2f}").replace("-", "−")
        for height, rise, is_top in zip(heights, rises, curve["is_transition_state"], strict=True)
    ]


def _limits(curves: Sequence[DataFrame]) -> tuple[float, float]:
    """Return the lowest and the highest free energy in eV, with the error bars."""
    levels = concat(curves)
    heights, errors = levels["gibbs_ev"], levels["error_ev"].fillna(0)
    return (heights - errors).min(), (heights + errors).max()


def _values(curves: Sequence[DataFrame], room: float) -> Iterator[Value]:
    """Put each level's value above it, and above any other level or value that is in the way."""
    by_position = defaultdict[float, list[tuple[float, str, int, str]]](list)
    for number, curve in enumerate(curves):
        tops = curve["gibbs_ev"] + curve["error_ev"].fillna(0)
        is_top = curve["is_transition_state"]
        climbs = [is_top & (curve["gibbs_ev"].diff(by) < -room) for by in (1, -1)]
        sides = np.select(climbs, ["right", "left"], "center").tolist()
        columns = curve["position"], tops, annotations(curve), sides
        for position, top, text, side in zip(*columns, strict=True):
            by_position[position].append((top, text, number, side))
    for position, levels in by_position.items():
        heights, texts, *_ = zip(*sorted(levels), strict=True)
        free = heights[-1] if position % 1 else -np.inf  # under a barrier's arc there is no room
        for place, (top, text, number, side) in enumerate(sorted(levels)):
            if text in texts[:place]:
                continue
            y = max(top, free)
            for other in heights:
                y = other if y < other < y + 1.3 * room else y
            free = y + room
            is_own = len(curves) > 1 and texts.count(text) == 1
            yield Value(
                position, y, text, number if is_own else None, side if y == top else "center"
            )


def _description(curve: DataFrame, keys: list[str], result: ReactionEnergies) -> list[str]:
    """List what names a curve: its route, surface, method, conditions and flags."""
    first, parts = curve.iloc[0], []
    if route := result.drawn_route:
        among = f" (route {route} of {len(result.routes)})" if len(result.routes) > 1 else ""
        parts.append(typeset(str(result.routes[route - 1].overall)) + among)
    for key in keys:
        gas = typeset(key.removeprefix("pressure_").removesuffix("_bar"))
        form = (
            f"p({gas}) = {{:g}} bar" if key.startswith("pressure_") else CONDITIONS.get(key, "{}")
        )
        text = form.format(first[key], result.surfaces[0].options.scale.upper())
        if key.startswith("pressure_") and not first[key]:
            text += " (drawn at 1 bar)"
        parts.append(text.replace("-", "−") if key in CONDITIONS else text)
    flags = dict.fromkeys(flag for flags in curve["flags"] for flag in flags)
    if flags:
        parts.append(f"flagged: {' '.join(flags)}")
    return parts


def _label(adsorbates: str, gases: str) -> str:
    """Write the adsorbates, and the gases below them, in lines that break between species."""
    lines: list[str] = []
    for text, sign in ((adsorbates, ""), (gases, "+ ")):
        for number, term in enumerate(filter(None, typeset(text).split(" + "))):
            if number and len(f"{lines[-1]} + {term}") <= LINE_LENGTH:
                lines[-1] += f" + {term}"
            else:
                lines.append(f"{'+ ' if number else sign}{term}")
    return "\n".join(lines)


def _exchange(text: str) -> str:
    """Write each gas that is taken up or given off on a line of its own."""
    return f" {typeset(text)}".rstrip().replace(" + ", "\n+ ").replace(" - ", "\n− ")


def free_energy_diagram(*results: ReactionEnergies | Study) -> Figure:
    """Draw the free energy along a pathway.

    Parameters
    ----------
    *results
        From `run_study` or `reaction_energies`, all for the same steps. Each surface, method and
        condition is one curve. A study's incomplete surfaces are left out if another is complete.

    Returns
    -------
    matplotlib.figure.Figure
        With free energies in eV, at the partial pressures. A long pathway goes on in more rows.
    """
    layout = Layout.of(*(each.found()[0] if isinstance(each, Study) else each for each in results))
    names, rows = [name for name, _ in layout.curves], layout.rows
    width = max(4.5, CHARACTER * layout.width + 0.8)
    figure = Figure(figsize=(width, 1.2 + ROW_HEIGHT * len(rows)), layout="constrained")
    for row, axes in zip(rows, figure.subplots(len(rows), squeeze=False)[:, 0], strict=True):
        lines = _draw_row(axes, row)
    if len(names) > 1:
        columns = max(1, int(width / CHARACTER / (max(map(len, names)) + 8)))
        legend = figure.legend(
            lines, names, loc="outside lower center", ncols=columns, frameon=False, fontsize=8
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    unbroken = layout.title.replace(" = ", "\xa0=\xa0").replace(" bar", "\xa0bar")
    title = textwrap.fill(unbroken, int((width - 0.8) / CHARACTER)).replace("\xa0", " ")
    figure.axes[0].set_title(title, fontsize=9, loc="left", parse_math=False)
    return figure


def _draw_row(axes: Axes, row: Row) -> list[Line2D]:
    """Draw one stretch of the pathway, and return a line of each curve."""
    lines = [_draw(axes, *each) for each in zip(row.curves, COLOURS, cycle(DASHES), strict=False)]
    axes.axhline(0, color="0.8", linewidth=0.6, zorder=0)
    axes.set(xlim=row.across, ylim=row.up, ylabel="free energy / eV")
    axes.set_xticks(list(row.labels), list(row.labels.values()), fontsize=8, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    for x, y, text, curve, side in row.values:
        axes.annotate(
            text,
            (x, y),
            xytext=(0, 3),
            textcoords="offset points",
            ha={"left": "right", "right": "left"}.get(side, side),
            fontsize=7.5,
            color="black" if curve is None else COLOURS[curve],
            annotation_clip=False,
        )
    return lines


def _draw(axes: Axes, curve: DataFrame, colour: str, dash: str) -> Line2D:
    x, y = curve["position"].to_numpy(), curve["gibbs_ev"].to_numpy()
    is_top = curve["is_transition_state"].to_numpy()
    (line,) = axes.plot(*links(curve), dash, color=colour, linewidth=1)
    axes.hlines(y[~is_top], x[~is_top] - HALF_WIDTH, x[~is_top] + HALF_WIDTH, colour, linewidth=2.8)
    axes.plot(x[is_top], y[is_top], "o", color=colour, markersize=3.5)
    if (errors := curve["error_ev"]).notna().any():
        axes.errorbar(x, y, errors, fmt="none", color=colour, linewidth=0.8, capsize=2)
    return line
