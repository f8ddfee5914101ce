"""The launchpad's jobs, and what has reached the store."""

from hessflow.analysis.conditions import Conditions
from hessflow.analysis.table import Selection
from hessflow.dashboard.pages import Page
from hessflow.dashboard.pages.studies import latest_studies
from hessflow.dashboard.source import Source
from hessflow.engines.campaign.status import State
from hessflow.errors import HessflowError, PageWording, worded_for

NEWEST = 8
LATEST_STUDIES = 3


def fill(page: Page, source: Source) -> None:
    page |= {"states": list(State), "progress": None}
    try:
        with worded_for(PageWording("dashboard", {})):  # which is what names the launchpad
            page["progress"] = source.progress()
    except HessflowError as error:  # a store is worth showing without a launchpad
        page["launchpad_error"] = error
    page["studies"] = latest_studies(source, LATEST_STUDIES)
    catalogue = source.catalogue()
    table, conditions = catalogue.table, Conditions()
    newest = table.select(Selection(sort="-created_at"), conditions)[:NEWEST]
    page |= {"newest": table.rows(conditions, newest), "total": len(table)}
    page |= {"flags": catalogue.flag_counts, "methods": catalogue.method_counts}
