"""Each method's errors against a reference."""

from hessflow.analysis.accuracy.comparison import METRICS
from hessflow.dashboard.figures.accuracy import MOST_POINTS, parity_figures
from hessflow.dashboard.pages import Page
from hessflow.dashboard.source import Source
from hessflow.dashboard.urls import Thermal, asked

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
        "figures": parity_figures(comparison),
        "most_points": MOST_POINTS,
    }
