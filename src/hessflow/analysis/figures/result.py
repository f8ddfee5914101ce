"""Figures of one result: its curves against temperature and, for a map, the energy surface."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from ase.data import atomic_numbers, chemical_symbols, covalent_radii
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon

from hessflow.analysis.conditions import Conditions
from hessflow.analysis.cpes import MapMinimum, minima_of, parity
from hessflow.analysis.gibbs import GibbsCorrection, corrections_over
from hessflow.analysis.reactions.surfaces import bare_slab
from hessflow.arrays import Floats
from hessflow.errors import SettingsError, action
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.document import Stored
from hessflow.schemas.saddle import SaddleDocument
from hessflow.schemas.vibration import VibrationDocument

HIGHEST_SHOWN = 1.0  # eV
TOP_LAYER = 1.5  # Å
USUAL_TEMPERATURES = 100, 1000  # K
MODELS = {
    "cpes": "CPES",
    "dft": "CPES with DFT energies",
    "harmonic": "harmonic",
    "hindered": "hindered translator",
    "free": "free translator",
}
STYLES: dict[str, dict[str, Any]] = {
    "cpes": {"color": "C0", "linewidth": 2.5},
    "dft": {"color": "C3"},
    "harmonic": {"color": "C1", "linestyle": "--"},
    "hindered": {"color": "C2", "linestyle": "-."},
    "free": {"color": "grey", "linestyle": ":"},
}
LABEL: dict[str, Any] = {"ha": "center", "fontsize": 8, "bbox": {"fc": "white", "lw": 0, "pad": 1}}


@dataclass(frozen=True)
class MapPicture:
    """An energy map as it is drawn, around its minimum.

    Attributes
    ----------
    x, y, energies
        The grid in Å, and the energies (y, x) above the minimum in eV.
    highest
        The energy up to which colours are worth telling apart.
    atoms, lost, cell
        Points (n, 2): the top layer's atoms by element, the lost samples, and the cell's corners.
    minima
        Each distinct well, at its image nearest to the middle.
    """

    x: Floats
    y: Floats
    energies: Floats
    highest: float
    atoms: dict[str, Floats]
    lost: Floats
    cell: Floats
    minima: list[MapMinimum]

    @classmethod
    def of(cls, document: CPESDocument, resolution: int) -> "MapPicture":
        sampling, energy_map = document.sampling, document.sampling.energy_map()
        lattice, slab, kept = sampling.lattice, bare_slab(document), sampling.relaxed
        half = max(3.0, 0.55 * abs(lattice).sum(axis=0).max())
        centre = sampling.points[kept][sampling.energies_ev[kept].argmin()]
        x, y = (np.linspace(middle - half, middle + half, resolution) for middle in centre)
        energies = energy_map.at(np.stack(np.meshgrid(x, y), axis=2))
        cells = np.array(list(itertools.product(range(-5, 6), repeat=2))) @ lattice

        def in_view(points: Floats) -> Floats:
            tiled = energy_map.group.wrapped(points - centre) + cells[:, None]
            return (centre + tiled)[(abs(tiled) < half + 1).all(axis=2)]

        def nearest(well: MapMinimum) -> MapMinimum:
            images = in_view(energy_map.group.images(well.point[None])[0])
            return well._replace(point=images[np.linalg.norm(images - centre, axis=1).argmin()])

        top = slab[slab.positions[:, 2] > slab.positions[:, 2].max() - TOP_LAYER]
        atoms = {
            chemical_symbols[number]: in_view(top.positions[top.numbers == number, :2]).round(2)
            for number in np.unique(top.numbers)
        }
        return cls(
            x=x,
            y=y,
            energies=energies.clip(0),
            highest=float(np.clip(energies.max(), 0.01, HIGHEST_SHOWN)),
            atoms={symbol: np.unique(points, axis=0) for symbol, points in atoms.items()},
            lost=in_view(np.delete(sampling.points, kept, axis=0)),
            cell=np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) @ lattice / 2 + centre,
            minima=list(map(nearest, minima_of(document))),
        )


def over_temperatures(document: VibrationDocument, **conditions: Any) -> list[GibbsCorrection]:
    """Return the correction over the usual temperatures, and on to the one that is asked for.

    Keywords are those of `gibbs_correction`.
    """
    checked, (low, high) = Conditions.checked(**conditions), USUAL_TEMPERATURES
    ends = min(low, checked.temperature), max(high, 1.1 * checked.temperature)
    temperatures = np.union1d(np.linspace(*ends, 19), checked.temperature)
    return corrections_over(document, checked, temperatures)


def entropies(corrections: list[GibbsCorrection]) -> Iterator[tuple[str, Floats]]:
    """Yield the entropy in meV/K of these corrections, by each of a map's `MODELS`."""
    for name in MODELS:
        terms = [getattr(each.models, name) for each in corrections]
        terms = [getattr(each, "cpes", each) for each in terms]  # dft has four models of its own
        if any(terms):
            ts = np.array([each.ts if each else np.nan for each in terms])
            yield name, 1000 * ts / [each.temperature_k for each in corrections]


def search_energies(document: SaddleDocument) -> dict[str, Floats]:
    """Return the energies of a search's steps, band and minima above where it ended, in eV."""
    end = document.search.trajectory.energies_ev[-1]
    return {name: frames.energies_ev - end for name, frames in document.paths.items()}


def cpes_figure(document: Stored, **conditions: Any) -> Figure:
    """Draw an energy map, its entropy against temperature and, if it has them, its DFT energies.

    Parameters
    ----------
    document
        A CPES result.
    **conditions
        As for `gibbs_correction`, such as ``area`` in Å².

    Returns
    -------
    matplotlib.figure.Figure
        Its ``savefig`` writes it to a file.
    """
    if not isinstance(document, CPESDocument):
        raise SettingsError(f"{document.id} has no energy map; {action('cpes')} makes one")
    panels = 3 if document.dft else 2
    figure = Figure(figsize=(5 * panels, 4.3), layout="constrained")
    axes = figure.subplots(1, panels)
    _draw_map(axes[0], MapPicture.of(document, resolution=240))
    _draw_entropy(axes[1], document, conditions)
    if document.dft:
        _draw_parity(axes[2], document)
    title = f"{document.species} on {bare_slab(document).symbols.formula:metal}"
    figure.suptitle(", ".join([title, document.method.name, *document.flags]), parse_math=False)
    return figure


def _draw_map(axes: Axes, found: MapPicture) -> None:
    x, y, levels = found.x, found.y, np.linspace(0, found.highest, 25)
    contours = axes.contourf(x, y, found.energies, levels, extend="max")
    axes.figure.colorbar(contours, label="energy above the minimum / eV", format="%.2f")
    for symbol, points in found.atoms.items():
        radius = 0.35 * covalent_radii[atomic_numbers[symbol]]
        for point in points:
            axes.add_patch(Circle(point, radius, color="white", alpha=0.55, linewidth=0))
            axes.annotate(symbol, point, ha="center", va="center", fontsize=7)
    axes.plot(*found.lost.T, "x", color="red", markersize=4)
    for site, point, energy in found.minima:
        axes.plot(*point, "o", color="white", markeredgecolor="black", markersize=5)
        axes.annotate(
            f"{site} {energy:.2f}",
            (point[0], point[1]),
            (0, 7),
            textcoords="offset points",
            **LABEL,
        )
    axes.add_patch(Polygon(found.cell, fill=False, edgecolor="white", linestyle="--"))
    axes.set(xlim=x[[0, -1]], ylim=y[[0, -1]], xlabel="x / Å", ylabel="y / Å", aspect=1)


def _draw_entropy(axes: Axes, document: CPESDocument, conditions: dict[str, Any]) -> None:
    corrections = over_temperatures(document, **conditions)
    temperatures = [each.temperature_k for each in corrections]
    for name, values in entropies(corrections):
        axes.plot(temperatures, values, label=MODELS[name], **STYLES[name])
    models = corrections[0].models
    assert models is not None
    axes.legend(frameon=False, title=f"one adsorbate on {models.area:.2f} Å²")
    axes.set(xlabel="temperature / K", ylabel="entropy / (meV/K)")


def _draw_parity(axes: Axes, document: CPESDocument) -> None:
    ml, dft = parity(document)
    axes.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    axes.plot(dft, ml, "o", markersize=4)
    axes.set(xlabel="DFT energy above its lowest / eV", ylabel="ML energy above its lowest / eV")
