"""The free-energy diagram."""

import numpy as np
from pandas import DataFrame

from hessflow.analysis.figures.diagram import COLOURS, HALF_WIDTH, Layout, annotations, links
from hessflow.analysis.reactions.results import ReactionEnergies
from hessflow.dashboard.figures import Figure, Trace, axis, figure, guide, text
from hessflow.dashboard.urls import system_url


def diagram(result: ReactionEnergies, rule: str) -> Figure:
    layout, traces = Layout.of(result), list[Trace]()
    is_alone = len(layout.curves) == 1
    for (name, curve), colour in zip(layout.curves, COLOURS, strict=False):
        group = {"legendgroup": colour, "name": text(name)}
        line = guide(*links(curve).round(4).tolist(), line={"color": colour, "width": 1.2})
        traces += [line | group, _bars(curve, colour, rule) | group | {"showlegend": not is_alone}]
    if is_alone:
        traces.append(
            guide(
                curve["position"].tolist(),
                curve["gibbs_ev"].tolist(),
                mode="markers+text",
                marker={"size": 10, "opacity": 0},
                text=annotations(curve),
                textposition="top center",
                cliponaxis=False,
            )
        )
    ticks = {"tickvals": list(layout.labels), "ticktext": list(map(text, layout.labels.values()))}
    return figure(
        traces, axis("", showgrid=False, **ticks), axis("free energy / eV", zeroline=True)
    ) | {"title": layout.title}


def _bars(curve: DataFrame, colour: str, rule: str) -> Trace:
    """Plotly's clicks find points, not lines, so each bar is a row of them."""
    points = []
    for level, note in zip(curve.itertuples(), annotations(curve), strict=True):
        half = HALF_WIDTH / 4 if level.is_transition_state else HALF_WIDTH
        conditions = {"temperature": f"{level.temperature_k:g}", "rule": rule}
        url = system_url(level.ids[0], **conditions) if level.ids else None
        name = text(f"{level.adsorbates}: {note} eV")
        points += [
            (level.position + x, level.gibbs_ev, name, url) for x in np.linspace(-half, half, 9)
        ]
        points.append((None, None, "", None))
    columns = map(list, zip(*points, strict=True))
    return dict(zip(("x", "y", "hovertext", "customdata"), columns, strict=True)) | {
        "mode": "lines",
        "line": {"color": colour, "width": 5},
        "hoverinfo": "text",
    }
