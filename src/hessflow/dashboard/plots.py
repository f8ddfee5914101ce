"""Figures as the dictionaries that Plotly draws. A click on a point opens its ``customdata``."""

import html
from typing import Any

from hessflow.analysis.figures.diagram import COLOURS

Trace = dict[str, Any]
Figure = dict[str, Any]

# Figures are written for a light page; plots.js has the dark counterparts of these colours.
INK, GREY, GRID, PAPER = "#1f2933", "#8a94a0", "#eceff3", "#ffffff"


def text(words: str) -> str:
    """Plotly reads tags in every text, and users name methods and labels."""
    return html.escape(words, quote=False).replace("\n", "<br>")


def axis(title: str, **options: Any) -> dict[str, Any]:
    style = {
        "automargin": True,
        "zeroline": False,
        "zerolinecolor": GREY,
        "gridcolor": GRID,
        "linecolor": GREY,
    }
    return {"title": {"text": text(title), "standoff": 8}} | style | options


def figure(traces: list[Trace], x: dict[str, Any], y: dict[str, Any], **layout: Any) -> Figure:
    style = {
        "colorway": COLOURS,
        "font": {"family": "Arial, Helvetica, sans-serif", "size": 12, "color": INK},
        "paper_bgcolor": PAPER,
        "plot_bgcolor": PAPER,
        "margin": {"l": 10, "r": 10, "t": 8, "b": 10},
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom"},
        "hovermode": "closest",
        "hoverlabel": {"namelength": -1},
    }
    return {"data": traces, "layout": style | {"xaxis": x, "yaxis": y} | layout}


def guide(x: Any, y: Any, **options: Any) -> Trace:
    """A line that only leads the eye."""
    line = {"mode": "lines", "line": {"color": GREY, "width": 1}}
    return {"x": x, "y": y, "hoverinfo": "skip", "showlegend": False} | line | options
