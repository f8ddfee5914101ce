"""One failed job in full, with all that failed for the same cause; and the settled failures."""

from hessflow.dashboard.pages import Page
from hessflow.dashboard.paging import paged
from hessflow.dashboard.source import NoResultsError, Source
from hessflow.dashboard.urls import asked
from hessflow.errors import SettingsError
from hessflow.schemas.fields import Record

ROWS = 200


class _Asked(Record):
    job: int | None = None  # without one, the settled failures are listed


def fill(page: Page, source: Source) -> None:
    wanted = asked(_Asked)
    try:
        progress = source.progress()
    except SettingsError as error:  # a store is worth showing without a launchpad
        raise NoResultsError(f"No jobs to show: {error}") from None
    groups = [*progress.causes.values(), list(progress.settled)]
    found = ((job, group) for group in groups for job in group if job.fw_id == wanted.job)
    job, alike = next(found, (None, groups[-1]))
    if wanted.job is not None and job is None:
        raise NoResultsError(f"Job {wanted.job} is not a failed job of this store, or no longer.")
    page |= {"job": job, "settled": progress.settled, "alike": paged(alike, ROWS)}
