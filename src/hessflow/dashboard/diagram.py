"""The free-energy diagram, as the pages of reactions and of studies draw it."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from pandas import DataFrame

from hessflow.analysis.figures.diagram import COLOURS, HALF_WIDTH, Layout, Row, annotations, links
from hessflow.analysis.reactions.results import ReactionEnergies
from hessflow.analysis.typesetting import typeset
from hessflow.dashboard.plots import INK, Figure, Trace, axis, figure, guide, text
from hessflow.dashboard.urls import system_url

ROW_HEIGHT, LINE_HEIGHT, CHARACTER, AXIS_WIDTH = 260, 15, 6.6, 60  # pixels
DASHES = ("solid", "dash", "dashdot", "dot")
POINTS_IN_A_BAR = 7


class Diagram(NamedTuple):
    """A ``figure``, what all its curves have in common, and the pixels that its labels need."""

    figure: Figure
    conditions: str
    least_width: int

    @classmethod
    def of(cls, *results: ReactionEnergies) -> "Diagram":
        """Draw results for the same steps. A long pathway goes on in more rows."""
        layout, rule = Layout.of(*results), results[0].surfaces[0].options.rule
        lines = max(label.count("\n") + 1 for label in layout.labels.values())
        pitch = ROW_HEIGHT + LINE_HEIGHT * (lines + 2)
        height = pitch * (len(layout.rows) - 1) + ROW_HEIGHT
        traces, axes = list[Trace](), {}
        for number, row in enumerate(layout.rows):
            suffix, top = number + 1 if number else "", 1 - number * pitch / height
            place = {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"}
            traces += [each | place for each in _traces(layout, row, str(rule), not number)]
            axes[f"xaxis{suffix}"] = axis(
                "",
                anchor=place["yaxis"],
                range=row.across,
                showgrid=False,
                showline=True,
                tickangle=0,
                tickfont={"size": 11},
                tickvals=list(row.labels),
                ticktext=list(map(text, row.labels.values())),
            )
            axes[f"yaxis{suffix}"] = axis(
                "free energy / eV",
                anchor=place["xaxis"],
                range=row.up,
                domain=[max(0, top - ROW_HEIGHT / height), top],
                zeroline=not row.values,  # which would strike out their minus signs
            )
        drawn = figure(traces, {}, {}, height=height + pitch - ROW_HEIGHT, **axes)
        width = round(CHARACTER * layout.width + AXIS_WIDTH)
        return cls(drawn, f"{layout.title}, {rule} rule", width)


def target(results: Mapping[str, str], **conditions: object) -> str | dict[str, str] | None:
    """Return what a click opens: the one result among these ids by name, or a menu of them."""
    urls = {typeset(name): system_url(id, **conditions) for name, id in results.items()}
    return urls if len(urls) > 1 else next(iter(urls.values()), None)


def _traces(layout: Layout, row: Row, rule: str, has_legend: bool) -> list[Trace]:
    traces = []
    styles = zip(layout.curves, row.curves, COLOURS, cycle(DASHES), strict=False)
    for number, ((name, _), curve, colour, dash) in enumerate(styles):
        group = {"legendgroup": str(number), "name": text(name)}
        line = {"color": colour, "width": 1.2, "dash": dash if len(row.curves) > 4 else "solid"}
        traces.append(guide(*links(curve).round(3).tolist(), line=line) | group)
        is_named = has_legend and len(row.curves) > 1
        traces.append(_bars(curve, name, colour, rule) | group | {"showlegend": is_named})
    if row.values:
        x, y, words, curves, sides = map(list, zip(*row.values, strict=True))
        colours = [INK if each is None else COLOURS[each] for each in curves]
        style = {"text": words, "textfont": {"size": 11, "color": colours}, "cliponaxis": False}
        mark = {"marker": {"size": 4, "opacity": 0}, "textposition": [f"top {s}" for s in sides]}
        traces.append(guide(x, y, mode="markers+text", **style, **mark))
    return traces


def _bars(curve: DataFrame, name: str, colour: str, rule: str) -> Trace:
    """Plotly's clicks find points, not lines, so each bar is a row of them."""
    points: list[tuple[Any, ...]] = []
    for level, value in zip(curve.itertuples(), annotations(curve), strict=True):
        half = HALF_WIDTH / 4 if level.is_transition_state else HALF_WIDTH
        url = target(level.results, temperature=f"{level.temperature_k:g}", rule=rule)
        flags = f"flagged: {' '.join(level.flags)}" if level.flags else ""
        lines = f"{typeset(level.adsorbates)}: {value} eV", name, flags
        hover = text("\n".join(filter(None, lines)))
        across = np.linspace(-half, half, POINTS_IN_A_BAR) + level.position
        points += [(x, level.gibbs_ev, hover, url) for x in across.round(3).tolist()]
        points.append((None, None, "", None))
    columns = map(list, zip(*points, strict=True))
    return dict(zip(("x", "y", "hovertext", "customdata"), columns, strict=True)) | {
        "mode": "lines",
        "line": {"color": colour, "width": 5},
        "hoverinfo": "text",
    }
