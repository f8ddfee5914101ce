"""The table of all results."""

from itertools import chain

from flask import Response

from hessflow.analysis.columns import ID, ON_THE_DASHBOARD
from hessflow.analysis.export import BYTE_ORDER_MARK, csv_of_columns
from hessflow.analysis.table import Selection, sort_key
from hessflow.dashboard.catalogue import Catalogue
from hessflow.dashboard.pages import Page
from hessflow.dashboard.paging import paged
from hessflow.dashboard.source import Source
from hessflow.dashboard.urls import Thermal, asked
from hessflow.schemas.flags import Flag
from hessflow.schemas.vibration import Kind

ROWS = 50
_FILTERS = {"formula", "adsorbate", "surface", "site", "method", "kind", "label"}


class _Listing(Thermal):
    """The settings of the table: the store's filters and a `Selection`."""

    formula: str | None = None
    adsorbate: str | None = None
    surface: str | None = None
    site: str | None = None
    method: str | None = None
    kind: str | None = None
    label: str | None = None  # NAME=VALUE
    flag: str | None = None
    search: str | None = None
    sort: str = "created_at"
    descending: bool = True


def fill(page: Page, source: Source) -> None:
    catalogue = source.catalogue()
    page["choices"] = {
        "adsorbate": catalogue.distinct("species"),
        "method": catalogue.distinct("method"),
        "kind": list(Kind),
        "flag": ["any", "none", *sorted(Flag)],
    }
    listing = asked(_Listing)
    positions = paged(_selected(source, catalogue, listing), ROWS)
    page |= {"listing": listing, "sorted_by": sort_key(listing.sort)[0]}
    page |= {"positions": positions, "numbers": ON_THE_DASHBOARD, "short_id": ID.text}
    page["rows"] = catalogue.table.rows(listing.conditions, positions.shown)


def download(source: Source) -> Response:
    """Send every page of the table, as an export to CSV would write it."""
    catalogue, listing = source.catalogue(), asked(_Listing)
    parts = catalogue.table.in_columns(listing.conditions, _selected(source, catalogue, listing))
    headers = {"Content-Disposition": "attachment; filename=hessflow.csv"}
    text = chain([BYTE_ORDER_MARK], csv_of_columns(parts))
    return Response(text, mimetype="text/csv", headers=headers)


def _selected(source: Source, catalogue: Catalogue, listing: _Listing) -> list[int]:
    filters = listing.model_dump(include=_FILTERS, exclude_none=True)
    ids = source.matching_ids(catalogue.revision, **filters) if filters else None
    key, _ = sort_key(listing.sort)
    sort = f"-{key}" if listing.descending else key
    selection = Selection.checked(flag=listing.flag, search=listing.search, sort=sort)
    return catalogue.table.select(selection, listing.conditions, ids)
