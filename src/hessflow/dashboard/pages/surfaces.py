"""The list of surfaces."""

from pydantic import Field

from hessflow.dashboard.pages import Page
from hessflow.dashboard.paging import paged
from hessflow.dashboard.source import Source
from hessflow.dashboard.urls import asked
from hessflow.schemas.fields import Record

ROWS = 100


class _Listing(Record):
    search: str = Field(default="", max_length=200)


def fill(page: Page, source: Source) -> None:
    rows = source.catalogue().slabs.rows
    page["listing"] = listing = asked(_Listing)
    for word in listing.search.casefold().split():
        rows = [
            row
            for row in rows
            if word in f"{row['surface']} {row['formula']} {row['method']}".casefold()
            or word.removesuffix("*") in map(str.casefold, row["adsorbates"])
        ]
    page["surfaces"] = paged(rows, ROWS)
