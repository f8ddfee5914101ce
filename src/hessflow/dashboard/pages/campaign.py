"""The launchpad's jobs, and what has reached the store."""

from hessflow.dashboard.catalogue import Listing, flag_counts, listed, method_counts
from hessflow.dashboard.pages import Page
from hessflow.dashboard.source import Source
from hessflow.engines.campaign.status import State
from hessflow.errors import HessflowError

NEWEST = 8


def fill(page: Page, source: Source) -> None:
    page |= {"states": list(State), "progress": None}
    try:
        page["progress"] = source.progress.latest()
    except HessflowError as error:  # a store is worth showing without a launchpad
        page["launchpad_error"] = error
    catalogue = source.catalogue()
    newest, total = listed(catalogue, Listing(), slice(NEWEST))
    page |= {"newest": newest, "total": total}
    page |= {"flags": flag_counts(catalogue), "methods": method_counts(catalogue)}
