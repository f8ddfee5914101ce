"""Every address that the dashboard answers at. A new page is one line here."""

from collections.abc import Callable
from typing import NamedTuple

from flask import Response

from hessflow.dashboard.pages import (
    accuracy,
    campaign,
    failures,
    reactions,
    results,
    studies,
    study,
    surface,
    surfaces,
    system,
)


class Route(NamedTuple):
    """A page, which is drawn by the template of its name.

    Attributes
    ----------
    path
        As Flask writes it. Its variables go to ``fill``, after the page and the source.
    command
        The command that does the same, for advice that no control of the page can follow.
    under
        The page whose entry in the navigation is lit. Without one, it has an entry of its own.
    """

    path: str
    fill: Callable[..., None]
    command: str
    under: str | None = None


# In the order of the navigation
PAGES = {
    "campaign": Route("/", campaign.fill, "status"),
    "failures": Route("/failures", failures.fill, "status", under="campaign"),
    "studies": Route("/studies", studies.fill, "study"),
    "study": Route("/study/<id>", study.fill, "study", under="studies"),
    "results": Route("/results", results.fill, "gibbs"),
    "system": Route("/system/<id>", system.fill, "gibbs", under="results"),
    "surfaces": Route("/surfaces", surfaces.fill, "surfaces"),
    "surface": Route("/surface/<id>", surface.fill, "surfaces", under="surfaces"),
    "accuracy": Route("/accuracy", accuracy.fill, "compare"),
    "reactions": Route("/reactions", reactions.fill, "reactions"),
}
# Each file's path, and what makes it from the source and the path's variables
DOWNLOADS: dict[str, tuple[str, Callable[..., Response]]] = {
    "download": ("/results.csv", results.download),
    "structure": ("/system/<id>/<format>", system.download),
}
# The labels of the pages' controls, by the setting that each holds
CONTROLS = {
    "temperature": "Temperature",
    "rule": "Mode rule",
    "reference": "Reference",
    "flagged": "Use flagged results",
    "reference_gases": "Reference gases",
    "surface": "Surface",
    "method": "Method",
}
