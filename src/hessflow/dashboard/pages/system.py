"""One result in full."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from hessflow.analysis.columns import Row, wavenumber
from hessflow.analysis.cpes import parity
from hessflow.analysis.details import provenance_lines, result_lines, view_of
from hessflow.analysis.figures.result import (
    MODELS,
    TEMPERATURES,
    MapPicture,
    entropies,
    over_temperatures,
    search_energies,
)
from hessflow.analysis.gibbs import GibbsCorrection
from hessflow.analysis.table import summarise
from hessflow.arrays import Floats
from hessflow.dashboard.pages import Page
from hessflow.dashboard.plots import GREY, PAPER, Figure, Trace, axis, figure, guide, text
from hessflow.dashboard.source import Source
from hessflow.dashboard.urls import Thermal, asked, system_url
from hessflow.errors import SettingsError
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.document import Document
from hessflow.schemas.saddle import SaddleDocument
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.structures.bonds import isolated
from hessflow.structures.neighbours import Lattice
from hessflow.structures.surface import find_surface

MAP_POINTS = 90
TERMS = {"gibbs_correction_ev": "G", "zpe_ev": "ZPE", "cp_integral_ev": "∫Cp dT", "ts_ev": "TS"}
DASHES = {"harmonic": "dash", "hindered": "dashdot", "free": "dot"}


def fill(page: Page, source: Source, id: str) -> None:
    with source.store() as store:
        document = store.get(id)
    if not isinstance(document, Document):
        raise SettingsError(f"{id} is a {document.hessflow_type} and has no structure")
    page["document"] = document
    thermal = asked(Thermal)
    row, view = summarise(document, thermal.conditions), view_of(document.TYPE)
    page |= {"row": row, "scene": scene(document), "lines": list(result_lines(document, row))}
    page["provenance"] = list(provenance_lines(document))
    page["details"] = {"title": view.title, "lines": list(view.lines(document, row)), "figures": {}}
    if not isinstance(document, VibrationDocument):
        return
    catalogue = source.results.latest()
    others = catalogue.table.rows(thermal.conditions, catalogue.on_geometry_of(document))
    corrections = over_temperatures(document, rule=thermal.rule)
    page["spectrum"] = _spectrum_figure([row, *others], thermal)
    page["terms"] = _gibbs_terms_figure(corrections, thermal.temperature)
    if isinstance(document, CPESDocument):
        page["details"]["figures"] = _energy_map_figures(document, corrections)
    if isinstance(document, SaddleDocument):
        page["details"]["figures"] = _search_figures(document)


def scene(document: Document) -> dict[str, Any]:
    """Return the structure as a viewer should show it: whole, centred and facing +z.

    That is the ``symbols`` and ``positions`` of all atoms, and the ``modes`` of the ``moving``.
    """
    atoms = document.geometry.to_atoms(constrained=False)
    moving, is_gas = list[int](), False
    modes: Floats = np.zeros((0, 0, 3))
    if isinstance(document, VibrationDocument):
        moving, modes = document.adsorbate_indices, document.modes().swings
        is_gas = document.kind is Kind.GAS
    focus = moving or [0]
    molecule = isolated(atoms[focus]).positions
    positions, centre, turn = atoms.positions.copy(), molecule.mean(axis=0), Rotation.identity()
    if is_gas:
        # Its longest axis across and its flat side on, so that no atom hides another.
        axes = np.linalg.svd(molecule - centre)[2]
        turn = Rotation.align_vectors([[1, 0, 0], [0, 0, 1]], axes[:2])[0]
    elif surface := find_surface(atoms):
        heights, lattice = surface.heights, Lattice(atoms)
        rise = heights[focus].mean() - (heights.min() + heights.max()) / 2
        # Wrapped around the slab's middle, under the adsorbate, nothing is cut by a cell face.
        fractions = (positions - centre + rise * surface.normal) @ lattice.inverse
        positions -= (fractions.round() * lattice.periodic) @ lattice.vectors
        upwards = surface.normal if rise >= 0 or not moving else -surface.normal
        turn = Rotation.align_vectors([0, 0, 1], upwards)[0]
    else:  # the pore goes around the molecule
        lattice = Lattice(atoms)
        positions -= ((positions - centre) @ lattice.inverse).round() @ lattice.vectors
    positions[focus] = molecule
    matrix = turn.as_matrix().T
    return {
        "symbols": atoms.get_chemical_symbols(),
        "positions": ((positions - centre) @ matrix).round(3),
        "moving": moving,
        "modes": (modes @ matrix).round(3),
    }


def _spectrum_figure(results: list[Row], thermal: Thermal) -> Figure:
    """Draw a row of lines for each of these results on one structure."""
    rows = [
        (each["id"], each["method"], bool(each["flags"]), each["frequencies_cm"])
        for each in results
    ]
    kept = thermal.model_dump(exclude_defaults=True)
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
            "customdata": [system_url(id, mode=n + 1, **kept) for n in range(len(frequencies))],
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
        _curve(name, [getattr(each, key) for each in corrections], width=3 if name == "G" else 1.5)
        for key, name in TERMS.items()
    ]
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
        _curve(MODELS[name], values, dash=DASHES.get(name, "solid"))
        for name, values in entropies(corrections)
    ]
    entropy = axis("entropy / (meV/K)", hoverformat=".3f")
    figures = {
        "Energy map": _map(MapPicture.of(document, MAP_POINTS)),
        f"Entropy of one adsorbate on {document.sampling.area_a2:.2f} Å²": figure(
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


def _search_figures(document: SaddleDocument) -> dict[str, Figure]:
    """Draw the energies along a saddle search; by title."""
    energies, y = search_energies(document), axis("energy above the result / eV", hoverformat=".4f")

    def path(values: Any, along: str, **options: Any) -> Figure:
        return figure(
            [{"y": values, "mode": "lines+markers", "name": ""} | options], axis(along), y
        )

    figures = {"Sella's steps": path(energies["trajectory"], "step")}
    if "band" in energies:
        figures["The band"] = path(energies["band"], "image")
    if "minima" in energies:
        figures["The descents"] = path(
            np.insert(energies["minima"], 1, 0),
            "",
            x=["initial side", "saddle", "final side"],
            line={"dash": "dot", "width": 1},
            marker={"size": 10},
        )
    return figures


def _curve(name: str, values: Any, **line: Any) -> Trace:
    return {"x": TEMPERATURES, "y": values, "name": name, "mode": "lines", "line": line}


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
    atoms = [
        guide(*points.T.tolist(), mode="markers+text", text=symbol, marker=disc)
        for symbol, points in found.atoms.items()
    ]
    cross = {"symbol": "x-thin-open", "color": "red"}
    lost = guide(*found.lost.T.tolist(), mode="markers", marker=cross)
    cell = guide(*found.cell[[0, 1, 2, 3, 0]].T.tolist(), line={"color": "white", "dash": "dash"})
    return figure(
        [heat, *atoms, lost, cell],
        axis("x / Å", range=found.x[[0, -1]], constrain="domain", constraintoward="right"),
        axis("y / Å", range=found.y[[0, -1]], constrain="domain", scaleanchor="x"),
    )
