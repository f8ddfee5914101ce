"""One result in full."""

from hessflow.analysis.details import provenance_lines, result_lines, view_of
from hessflow.analysis.figures.result import over_temperatures
from hessflow.analysis.table import summarise
from hessflow.dashboard.figures import system as figures
from hessflow.dashboard.figures.scene import scene
from hessflow.dashboard.pages import Page
from hessflow.dashboard.source import Source
from hessflow.dashboard.urls import Thermal, asked
from hessflow.errors import SettingsError
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.document import Document
from hessflow.schemas.saddle import SaddleDocument
from hessflow.schemas.vibration import VibrationDocument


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
    page["spectrum"] = figures.spectrum([row, *others], thermal)
    page["terms"] = figures.gibbs_terms(corrections, thermal.temperature)
    if isinstance(document, CPESDocument):
        page["details"]["figures"] = figures.energy_map(document, corrections)
    if isinstance(document, SaddleDocument):
        page["details"]["figures"] = figures.search(document)
