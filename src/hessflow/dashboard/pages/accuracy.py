"""Each method's errors against a reference."""

from typing import Any

import numpy as np

from hessflow.analysis.accuracy.comparison import FEWEST, METRICS, Comparison, interval_text
from hessflow.analysis.figures.accuracy import Parity, parities
from hessflow.dashboard.pages import Page
from hessflow.dashboard.plots import Figure, Trace, axis, figure, guide, text
from hessflow.dashboard.source import Source
from hessflow.dashboard.urls import Thermal, asked, system_url

HEADINGS = (
    "λ / (eV/Å²)",
    "ν / cm⁻¹",
    "lowest ν / cm⁻¹",
    "ZPE / eV",
    "∫Cp dT / eV",
    "TS / eV",
    "G / eV",
)
FORMS = ".2f", ".0f", ".0f", ".3f", ".3f", ".3f", ".3f"
MOST_POINTS = 200  # of one method in one plot; a browser draws a few thousand quickly
PLOTS = {
    "frequencies": ("All frequencies", "cm⁻¹", 0),
    "lowest": ("Lowest frequency", "cm⁻¹", 0),
    "gibbs": ("Gibbs correction", "eV", 4),
}


class _Compared(Thermal):
    reference: str | None = None
    adsorbate: str | None = None
    surface: str | None = None
    flagged: bool = False


def fill(page: Page, source: Source) -> None:
    catalogue = source.catalogue()
    page["choices"] = {
        "reference": catalogue.references,
        "adsorbate": catalogue.distinct("species"),
    }
    options = asked(_Compared).model_dump()
    options["reference"] = options["reference"] or next(iter(catalogue.references), None)
    comparison = source.compare(catalogue, **options)
    page |= {
        "comparison": comparison,
        "is_dft": catalogue.is_dft(comparison.references["id"].iloc[0]),
        "metrics": list(zip(METRICS, HEADINGS, FORMS, strict=True)),
        "figures": _parity_figures(comparison),
        "most_points": MOST_POINTS,
        "fewest": FEWEST,
        "interval": interval_text,
        "caption": _caption(comparison, options),
    }


def _caption(comparison: Comparison, options: dict[str, Any]) -> str:
    parts = (
        f"against {comparison.reference}",
        "{temperature:g} K, {rule} rule".format(**options),
        options["adsorbate"] and f"only {options['adsorbate']}",
        options["surface"] and f"on slabs with {options['surface']}",
        options["flagged"] and "with flagged references",
    )
    return ", ".join(filter(None, parts))


def _parity_figures(comparison: Comparison) -> dict[str, dict[str, Figure]]:
    """Draw each method's values against the reference's; by kind of result, then by title."""
    figures: dict[str, dict[str, Figure]] = {}
    for kind in comparison.pairs["kind"].unique() if comparison.predictions else ():
        by_method = dict(parities(comparison, kind))
        for name, (title, unit, digits) in PLOTS.items():
            traces = [
                _points(comparison, method, getattr(each, name).thinned(MOST_POINTS), digits)
                for method, each in by_method.items()
            ]
            shown = np.concatenate([trace[side] for trace in traces for side in "xy"])
            ends = [shown.min(), shown.max()]
            figures.setdefault(kind, {})[title] = figure(
                [*traces, guide(ends, ends)],
                axis(f"{comparison.reference} / {unit}"),
                axis(f"predicted / {unit}"),
                showlegend=True,
            )
    return figures


def _points(comparison: Comparison, method: str, parity: Parity, digits: int) -> Trace:
    ids, names, formulas = (
        comparison.pairs[name].take(parity.rows).tolist() for name in ("id", "species", "formula")
    )
    modes = parity.modes.tolist()
    # One address for each mode, since making one for each point would take too long.
    urls = {mode: system_url("{}", mode=mode or None) for mode in set(modes)}
    return {
        "x": parity.true.round(digits),
        "y": parity.own.round(digits),
        "name": text(method),
        "mode": "markers",
        "marker": {"size": 8 if len(ids) < MOST_POINTS else 4, "opacity": 0.7},
        "hovertext": [
            text(f"{name} in {formula}" + (f", mode {mode}" if mode else ""))
            for name, formula, mode in zip(names, formulas, modes, strict=True)
        ],
        "customdata": [urls[mode].format(id) for id, mode in zip(ids, modes, strict=True)],
    }
