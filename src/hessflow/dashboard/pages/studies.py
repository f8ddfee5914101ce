"""The studies that a store knows, and whether anything is at work on each."""

from contextlib import suppress
from typing import NamedTuple

from hessflow.dashboard.pages import Page
from hessflow.dashboard.source import Source
from hessflow.errors import HessflowError
from hessflow.flows.study_progress import RecordedPlan, queued_activity
from hessflow.schemas.study import StudyRecord
from hessflow.store import ResultStore
from hessflow.store.activity import Activity, local_activity


class Listed(NamedTuple):
    record: StudyRecord
    activity: Activity


def fill(page: Page, source: Source) -> None:
    page["studies"] = latest_studies(source)


def latest_studies(source: Source, most: int | None = None) -> list[Listed]:
    """Return the studies that were started last, the latest first."""
    with source.store() as store:
        records = sorted(store.find(StudyRecord), key=lambda each: each.updated_at, reverse=True)
        return list(map(Listed, records[:most], activities(records[:most], store, source)))


def activities(records: list[StudyRecord], store: ResultStore, source: Source) -> list[Activity]:
    """Return what local runs, and the launchpad's jobs if it answers, are doing for each study."""
    found = [local_activity(store, each.id) for each in records]
    if any(slab.was_submitted for each in records for slab in each.slabs):
        with suppress(HessflowError), source.launchpad() as (launchpad, owner):
            for number, record in enumerate(records):
                keys = RecordedPlan(record, store).task_keys()
                found[number] |= queued_activity(launchpad, owner, keys)
    return found
