"""The table of all results."""

from pathlib import Path
from tempfile import TemporaryDirectory

from flask import Response
from pydantic import Field

from hessflow.analysis.export import write_table
from hessflow.dashboard.catalogue import Listing, for_export, listed
from hessflow.dashboard.pages import Page
from hessflow.dashboard.source import Source
from hessflow.dashboard.urls import asked
from hessflow.schemas.flags import Flag
from hessflow.schemas.vibration import Kind

ROWS = 50


class PagedListing(Listing):
    page: int = Field(default=1, ge=1, le=10**9)


def fill(page: Page, source: Source) -> None:
    catalogue = source.catalogue()
    page["choices"] = {
        "adsorbate": catalogue.distinct("species"),
        "method": catalogue.distinct("method"),
        "kind": list(Kind),
        "flag": ["any", "none", *sorted(Flag)],
    }
    listing = asked(PagedListing)
    first = (listing.page - 1) * ROWS
    table, total = listed(catalogue, listing, slice(first, first + ROWS))
    page |= {"listing": listing, "table": table, "total": total, "first": first}


def download(source: Source) -> Response:
    """Every page of the table, in full precision."""
    listing = asked(Listing)
    table = for_export(listed(source.catalogue(), listing)[0], listing)
    with TemporaryDirectory() as folder:
        write_table(table, file := Path(folder) / "hessflow.csv")
        headers = {"Content-Disposition": f"attachment; filename={file.name}"}
        return Response(file.read_bytes(), mimetype="text/csv", headers=headers)
