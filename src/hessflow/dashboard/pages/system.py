"""One result in full, and its structure as a file."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from flask import Response, abort
from werkzeug.utils import secure_filename

from hessflow.analysis.columns import Row, wavenumber
from hessflow.analysis.cpes import MapMinimum, parity
from hessflow.analysis.details import provenance_lines, result_lines, view_of
from hessflow.analysis.figures.result import (
    MODELS,
    MapPicture,
    entropies,
    over_temperatures,
    search_energies,
)
from hessflow.analysis.geometry import write_geometry
from hessflow.analysis.gibbs import GibbsCorrection
from hessflow.analysis.paths import Side, path_of, sides_of
from hessflow.analysis.stored_sides import results_on_side
from hessflow.analysis.table import summarise
from hessflow.analysis.typesetting import typeset
from hessflow.dashboard.pages import Page
from hessflow.dashboard.plots import GREY, INK, PAPER, Figure, Trace, axis, figure, guide, text
from hessflow.dashboard.scene import scene
from hessflow.dashboard.source import Source
from hessflow.dashboard.urls import Thermal, asked, system_url
from hessflow.dashboard.wording import MARKS
from hessflow.errors import SettingsError
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.document import Document
from hessflow.schemas.fields import Record
from hessflow.schemas.saddle import SaddleDocument
from hessflow.schemas.vibration import VibrationDocument

MAP_POINTS = 90
TERMS = {"gibbs_correction_ev": "G", "zpe_ev": "ZPE", "cp_integral_ev": "∫Cp dT", "ts_ev": "TS"}
DASHES = {"harmonic": "dash", "hindered": "dashdot", "free": "dot"}
# The files on offer, by the name of ASE's format. Those of crystals need a cell.
FILES = {"vasp": "POSCAR_{}", "extxyz": "{}.extxyz", "traj": "{}.traj", "cif": "{}.cif"}
OF_CRYSTALS = ("vasp", "cif")


class _Frames(Record):
    """Which geometries a file holds, as for `write_geometry`."""

    mode: int | None = None
    side: str | None = None


def fill(page: Page, source: Source, id: str) -> None:
    document = _document(source, id)
    page |= {"document": document, "name": _name(document)}
    thermal = asked(Thermal)
    row, view = summarise(document, thermal.conditions), view_of(document.TYPE)
    path = path_of(document) if isinstance(document, SaddleDocument) else None
    has_cell = np.linalg.matrix_rank(document.geometry.cell) == 3
    page |= {
        "row": row,
        "scene": scene(document, path),
        "path": path,
        "formats": [each for each in FILES if has_cell or each not in OF_CRYSTALS],
        "lines": list(result_lines(document, row)),
        "provenance": list(provenance_lines(document)),
        "details": {"title": view.title, "lines": list(view.lines(document, row)), "figures": {}},
        "subject": _subject(document),
        "sides": [],
    }
    if not isinstance(document, VibrationDocument):
        return
    with source.store() as store:
        page["sides"] = [(s, results_on_side(s, document, store)) for s in sides_of(document)]
    catalogue = source.results.latest()
    others = catalogue.table.rows(thermal.conditions, catalogue.on_geometry_of(document))
    corrections = over_temperatures(document, **thermal.model_dump())
    page["spectrum"] = _spectrum_figure([row, *others])
    page["terms"] = _gibbs_terms_figure(corrections, thermal.temperature)
    if isinstance(document, CPESDocument):
        page["details"]["figures"] = _energy_map_figures(document, corrections)
    if isinstance(document, SaddleDocument):
        page["details"]["figures"] = _search_figures(document, [s for s, _ in page["sides"]])


def download(source: Source, id: str, format: str) -> Response:
    """Send the file that `write_geometry` writes."""
    if format not in FILES:
        abort(404, f"there is no format {format!r}; there are {', '.join(FILES)}")
    document, frames = _document(source, id), asked(_Frames)
    species = getattr(document, "species", document.formula).replace("+", "-")
    part = f"mode{frames.mode}" if frames.mode else frames.side
    stem = "_".join(filter(None, (species, document.short_id, part)))
    name = secure_filename(FILES[format].format(stem))
    with TemporaryDirectory() as folder:
        file = Path(folder, name)
        write_geometry(document, file, format=format, **frames.model_dump())
        headers = {"Content-Disposition": f"attachment; filename={name}"}
        return Response(file.read_bytes(), mimetype="application/octet-stream", headers=headers)


def _document(source: Source, id: str) -> Document:
    with source.store() as store:
        document = store.get(id)
    if not isinstance(document, Document):
        raise SettingsError(f"{id} is a {document.hessflow_type} and has no structure")
    return document


def _name(document: Document) -> str:
    if not isinstance(document, VibrationDocument):
        return typeset(document.formula)
    return typeset(document.isotopologue or document.species) + MARKS[document.kind]


def _subject(document: Document) -> str:
    """Say what a saved picture is of."""
    flags = f"flagged: {' '.join(document.all_flags)}" if document.all_flags else ""
    parts = _name(document), document.source or document.formula, document.method.name, flags
    return ", ".join(dict.fromkeys(filter(None, parts)))


def _spectrum_figure(results: list[Row]) -> Figure:
    """Draw a row of lines for each of these results on one structure."""
    rows = [
        (each["id"], each["method"], bool(each["flags"]), each["frequencies_cm"])
        for each in results
    ]
    traces: list[Trace] = [
        {
            "x": frequencies,
            "y": [row] * len(frequencies),
            "mode": "markers",
            "marker": {
                "symbol": "line-ns-open",
                "size": min(44, 75 / len(rows)),
                "line": {"width": 2},
            },
            "hovertext": [f"{wavenumber(each)} cm⁻¹" for each in frequencies],
            "hoverinfo": "text",
            "customdata": [system_url(id, mode=n + 1) for n in range(len(frequencies))],
        }
        for row, (id, _, _, frequencies) in enumerate(rows)
    ]
    style = {"xref": "paper", "x": 0, "xanchor": "left", "showarrow": False, "bgcolor": PAPER}
    names = [
        style | {"y": row - 0.38, "text": text(f"{name} (flagged)" if is_flagged else name)}
        for row, (_, name, is_flagged, _) in enumerate(rows)
    ]
    return figure(
        traces,
        axis("frequency / cm⁻¹ (negative if imaginary)", rangemode="tozero"),
        axis("", range=[len(rows) - 0.6, -0.6], fixedrange=True, visible=False),
        showlegend=False,
        annotations=names,
    )


def _gibbs_terms_figure(corrections: list[GibbsCorrection], temperature: float) -> Figure:
    traces = [
        _curve(name, corrections, [getattr(each, key) for each in corrections], width=1.5)
        for key, name in TERMS.items()
    ]
    traces[0]["line"]["width"] = 3
    mark = {"type": "line", "x0": temperature, "x1": temperature, "yref": "paper", "y0": 0, "y1": 1}
    return figure(
        traces,
        axis("temperature / K"),
        axis("energy / eV", hoverformat=".4f"),
        hovermode="x unified",
        shapes=[mark | {"line": {"color": GREY, "width": 1, "dash": "dot"}}],
    )


def _energy_map_figures(
    document: CPESDocument, corrections: list[GibbsCorrection]
) -> dict[str, Figure]:
    """Draw the map, its entropy and any DFT energies; by title."""
    curves = [
        _curve(MODELS[name], corrections, values, dash=DASHES.get(name, "solid"))
        for name, values in entropies(corrections)
    ]
    entropy = axis("entropy / (meV/K)", hoverformat=".3f")
    figures = {
        "Energy map": _map(MapPicture.of(document, MAP_POINTS)),
        f"Entropy on {document.sampling.area_a2:.2f} Å²": figure(
            curves, axis("temperature / K"), entropy, hovermode="x unified"
        ),
    }
    if document.dft:
        ml, dft = parity(document)
        ends = [0, max(ml.max(), dft.max())]
        figures["The samples by DFT"] = figure(
            [{"x": dft, "y": ml, "mode": "markers", "showlegend": False}, guide(ends, ends)],
            axis("DFT energy above its lowest / eV"),
            axis("ML energy above its lowest / eV"),
        )
    return figures


def _search_figures(document: SaddleDocument, sides: list[Side]) -> dict[str, Figure]:
    """Draw the energies along a saddle search; by title."""
    energies, y = search_energies(document), axis("energy above the result / eV", hoverformat=".4f")

    def path(values: Any, along: str, **options: Any) -> Figure:
        return figure(
            [{"y": values, "mode": "lines+markers", "name": ""} | options], axis(along), y
        )

    figures = {"The search": path(energies["trajectory"], "step")}
    if "band" in energies:
        figures["The band"] = path(energies["band"], "image")
    if "minima" in energies:
        initial, final = (text(typeset(str(side))) for side in sides)
        labels = {"tickvals": [0, 1, 2], "ticktext": [initial, "saddle", final]}
        figures["The descents"] = path(
            np.insert(energies["minima"], 1, 0),
            "",
            line={"dash": "dot", "width": 1},
            marker={"size": 10},
        )
        figures["The descents"]["layout"]["xaxis"] |= labels | {"range": [-0.5, 2.5]}
    return figures


def _curve(name: str, corrections: list[GibbsCorrection], values: Any, **line: Any) -> Trace:
    temperatures = [each.temperature_k for each in corrections]
    return {"x": temperatures, "y": values, "name": name, "mode": "lines", "line": line}


def _map(found: MapPicture) -> Figure:
    heat = {
        "type": "contour",
        **{"x": found.x, "y": found.y, "z": found.energies.round(4)},
        "contours": {"start": 0, "end": found.highest, "size": found.highest / 24},
        "line": {"width": 0},
        "colorscale": "Viridis",
        "colorbar": {
            "title": {"text": "above the minimum / eV", "side": "right"},
            "thickness": 12,
            "tickformat": ".2f",
        },
        "hovertemplate": "%{z:.3f} eV<extra></extra>",
    }
    disc = {"size": 22, "color": "rgba(255,255,255,0.6)"}
    style = {"mode": "markers+text", "marker": disc, "textfont": {"color": "black"}}
    atoms = [
        guide(*points.T.tolist(), text=symbol, **style) for symbol, points in found.atoms.items()
    ]
    cross = {"symbol": "x-thin-open", "color": "red"}
    lost = guide(*found.lost.T.tolist(), mode="markers", marker=cross)
    cell = guide(*found.cell[[0, 1, 2, 3, 0]].T.tolist(), line={"color": "white", "dash": "dash"})
    wells = guide(
        *np.transpose([each.point for each in found.minima]).tolist(),
        mode="markers",
        marker={"size": 8, "color": "white", "line": {"color": "black", "width": 1}},
    )
    return figure(
        [heat, *atoms, lost, cell, wells],
        axis("x / Å", range=found.x[[0, -1]], constrain="domain", constraintoward="right"),
        axis("y / Å", range=found.y[[0, -1]], constrain="domain", scaleanchor="x"),
        annotations=[_named(each, found) for each in found.minima],
    )


def _named(well: MapMinimum, found: MapPicture) -> dict[str, Any]:
    """A label for a well, above or below it, away from the others."""
    is_upper = well.point[1] >= np.mean([each.point[1] for each in found.minima])
    place = {"x": well.point[0], "y": well.point[1], "ax": 0, "ay": -24 if is_upper else 24}
    style = {"bgcolor": PAPER, "font": {"color": INK}, "arrowcolor": "white", "arrowwidth": 1}
    return place | style | {"standoff": 4, "text": f"{well.site} {well.energy_ev:.2f}"}
