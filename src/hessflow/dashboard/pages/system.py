"""One result in full."""

from hessflow.analysis.conditions import Conditions
from hessflow.analysis.details import map_lines, provenance_lines, result_lines, search_lines
from hessflow.analysis.figures.result import over_temperatures
from hessflow.analysis.table import summarise
from hessflow.dashboard.catalogue import Thermal
from hessflow.dashboard.figures import system as figures
from hessflow.dashboard.figures.scene import scene
from hessflow.dashboard.pages import Page
from hessflow.dashboard.source import Source
from hessflow.dashboard.urls import asked
from hessflow.errors import SettingsError
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.document import Document
from hessflow.schemas.saddle import SaddleDocument
from hessflow.schemas.vibration import VibrationDocument


def fill(page: Page, source: Source, id: str) -> None:
    with source.store() as store:
        document = store.get(id)
    if not isinstance(document, Document):
        raise SettingsError(f"{id} is a calibration; use it with `hessflow gibbs --calibration`")
    page["document"] = document
    thermal = asked(Thermal)
    row = summarise(document, Conditions.checked(**thermal.model_dump()))
    page |= {"row": row, "scene": scene(document), "lines": list(result_lines(document, row))}
    page["provenance"] = list(provenance_lines(document))
    if not isinstance(document, VibrationDocument):
        return
    others = source.results.latest().on_geometry_of(document)
    corrections = over_temperatures(document, rule=thermal.rule)
    page["spectrum"] = figures.spectrum(document, others, thermal)
    page["terms"] = figures.gibbs_terms(corrections, thermal.temperature)
    if isinstance(document, CPESDocument):
        page["map"] = figures.energy_map(document, corrections)
        page["translation"] = list(map_lines(row))
    if isinstance(document, SaddleDocument):
        page["search"] = figures.search(document)
        page["verdicts"] = list(search_lines(document, row))
