"""One surface: its adsorbates by free energy, and their sites on the slab."""

from itertools import cycle
from typing import Any

import numpy as np
from ase.data import chemical_symbols, covalent_radii
from ase.data.colors import jmol_colors
from matplotlib.colors import to_hex

from hessflow.analysis.adsorbates import AdsorbateRanking, ranking_of
from hessflow.analysis.columns import Row
from hessflow.analysis.export import records
from hessflow.analysis.figures.diagram import COLOURS
from hessflow.analysis.figures.sites import SitePicture
from hessflow.analysis.typesetting import typeset
from hessflow.dashboard.pages import Page
from hessflow.dashboard.plots import GREY, PAPER, Figure, Trace, axis, figure, guide, text
from hessflow.dashboard.source import Source
from hessflow.dashboard.urls import Thermal, asked, system_url
from hessflow.dashboard.wording import number

MOST_READ = 40  # results, unless all are asked for; each takes some milliseconds
MOST_MARKS = 24
ROW_HEIGHT = 24  # pixels
ON_THE_SLAB = "#333333"  # whose atoms are light on a dark page too


class _Ranked(Thermal):
    reference_gases: str = ""
    flagged: bool = False
    all: bool = False


def fill(page: Page, source: Source, id: str) -> None:
    asking, index = asked(_Ranked), source.catalogue().slabs
    most = None if asking.all else MOST_READ
    with source.store() as store:
        ranking = ranking_of(
            id, store, index, asking.conditions, asking.reference_gases, asking.flagged, most
        )
    rows = records(ranking.table)
    adsorbates = dict.fromkeys(row["adsorbate"] for row in rows)
    colours = dict(zip(adsorbates, cycle(COLOURS)))
    rows = [
        row | {"number": n, "colour": colours[row["adsorbate"]]} for n, row in enumerate(rows, 1)
    ]
    gases = [name for name in ranking.references if name.endswith("(g)")]
    page |= {
        "ranking": ranking,
        "rows": rows,
        "caption": ranking.caption + (", with flagged results" if asking.flagged else ""),
        "gases": ", ".join(gases),
        "ladder": _ladder(rows),
        "sites": _sites_figure(ranking, rows[:MOST_MARKS]),
        "most_marks": MOST_MARKS,
    }


def _by_adsorbate(rows: list[Row]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row["adsorbate"], []).append(row)
    return groups


def _marks(rows: list[Row], x: Any, y: Any, **marker: Any) -> Trace:
    """One adsorbate's results as points that open them."""
    return {
        "x": x,
        "y": y,
        "name": text(typeset(rows[0]["adsorbate"])),
        "mode": "markers",
        "marker": {"color": rows[0]["colour"], "line": {"color": PAPER, "width": 1}} | marker,
        "hovertext": list(map(_described, rows)),
        "hoverinfo": "text",
        "customdata": [system_url(row["id"]) for row in rows],
    }


def _described(row: Row) -> str:
    energy = f"{number(row['relative_gibbs_ev'], '.2f')} eV above its lowest"
    if row["rank"]:
        energy = f"ΔG° = {number(row['delta_g_ev'], '.2f')} eV"
    parts = row["site"], None if row["relative_gibbs_ev"] is None else energy, *row["flags"]
    return text(f"{row['number']}. {typeset(row['adsorbate'])}: {', '.join(filter(None, parts))}")


def _ladder(rows: list[Row]) -> Figure | None:
    """A line of points for each adsorbate, on the scale that they share if there is one."""
    key, title = "delta_g_ev", "ΔG° of formation / eV"
    if not any(row["rank"] for row in rows):
        key, title = "relative_gibbs_ev", "G above each adsorbate's lowest site / eV"
    if not (groups := _by_adsorbate([row for row in rows if row[key] is not None])):
        return None
    traces = [
        _marks(own, [row[key] for row in own], [n] * len(own), size=12)
        for n, own in enumerate(groups.values())
    ]
    names = [text(typeset(name)) for name in groups]
    ticks = {"tickvals": list(range(len(names))), "ticktext": names}
    return figure(
        traces,
        axis(title, zeroline=True),
        axis("", range=[len(names) - 0.4, -0.6], fixedrange=True, **ticks),
        showlegend=False,
        height=max(340, ROW_HEIGHT * len(names)),
    )


def _sites_figure(ranking: AdsorbateRanking, rows: list[Row]) -> Figure | None:
    documents, slab = {each.id: each for each in ranking.surface.documents}, ranking.surface.slab
    if not (found := slab and SitePicture.of(slab, [documents[row["id"]] for row in rows])):
        return None
    thin = {"color": ON_THE_SLAB, "width": 1}
    to_marks = [
        np.array([found.sites[id], mark, (np.nan, np.nan)]) for id, mark in found.marks.items()
    ]
    traces = [
        guide(*found.cell[[0, 1, 2, 3, 0]].T.tolist(), line=thin | {"dash": "dash"}),
        guide(*np.reshape(to_marks, (-1, 2)).T.round(3).tolist(), line=thin),
    ]
    for own in _by_adsorbate([row for row in rows if row["id"] in found.marks]).values():
        x, y = np.transpose([found.marks[row["id"]] for row in own]).round(3).tolist()
        numbers = {"text": [row["number"] for row in own], "textfont": {"color": PAPER, "size": 11}}
        traces.append(_marks(own, x, y, size=20) | numbers | {"mode": "markers+text"})
    hidden = {"visible": False, "constrain": "domain"}
    return figure(
        traces,
        axis("", range=found.view[:, 0], **hidden),
        axis("", range=found.view[:, 1], scaleanchor="x", **hidden),
        shapes=list(map(_atom, found.numbers, found.positions)),
        annotations=_symbols(found),
        showlegend=True,
        height=320,
    )


def _atom(element: int, position: Any) -> dict[str, Any]:
    """A disc, darker the deeper it lies."""
    (x, y, height), radius = position.round(2).tolist(), round(0.88 * covalent_radii[element], 2)
    colour = to_hex((0.55 * jmol_colors[element] + 0.45) * (1 + 0.13 * height))
    box = {"x0": x - radius, "x1": x + radius, "y0": y - radius, "y1": y + radius}
    style = {"fillcolor": colour, "line": {"color": GREY, "width": 1}, "opacity": 1}
    return {"type": "circle", "layer": "below"} | box | style


def _symbols(found: SitePicture) -> list[dict[str, Any]]:
    """Name the top atoms, if they are not all of one element."""
    if np.ptp(found.numbers) == 0:
        return []
    style = {"showarrow": False, "font": {"color": ON_THE_SLAB, "size": 10}, "yshift": -17}
    return [
        style | {"x": x, "y": y, "text": chemical_symbols[element]}
        for element, (x, y, height) in zip(found.numbers, found.positions, strict=True)
        if height > -1
    ]
