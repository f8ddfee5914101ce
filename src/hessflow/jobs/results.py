"""What every job does with its result, and with the finished parts of a long calculation."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Protocol

from jobflow import CURRENT_JOB, Job, OutputReference

from hessflow.errors import SettingsError, StoreError
from hessflow.methods.system import Checkpoint, content_key
from hessflow.schemas.document import Document, merged
from hessflow.schemas.fields import Record
from hessflow.store import ResultStore
from hessflow.store.opening import NO_PERSISTENT_STORE
from hessflow.store.results import StoredProgress
from hessflow.store.rows import is_split

MOST_JOBS = 200  # a launch slows with the size of its workflow


def store_of_this_job() -> ResultStore:
    store = ResultStore(CURRENT_JOB.store)
    if _on_launchpad() and not store.is_persistent:
        raise StoreError(NO_PERSISTENT_STORE)
    return store


def stored_once(
    store: ResultStore, id: str, labels: list[str], calculate: Callable[[], Document]
) -> Document | OutputReference:
    """The job's output: the stored result with this ``id``, calculated first if there is none."""
    stored = store.lookup(id)
    document = stored or calculate()
    document = document.model_copy(update={"label_pairs": merged(document.label_pairs, labels)})
    if stored is None or document.label_pairs != stored.label_pairs:
        store.save(document)
    # jobflow writes the output into the job's own record too. A reference gives later jobs the
    # same document without a second copy, which for a large one would not fit.
    by_reference = _on_launchpad() or is_split(document)
    return OutputReference(document.id) if by_reference else document


def stored_with_dft(
    store: ResultStore, document: Document, single_points: list[str], dft: Record
) -> Document | OutputReference:
    """As `stored_once`, for a copy of ``document`` that has what those single points gave."""
    id = content_key(document.geometry.to_atoms(), document.id, single_points)
    provenance = document.provenance.model_copy(update={"created_at": datetime.now(UTC)})
    checked = document.model_copy(update={"id": id, "dft": dft, "provenance": provenance})
    return stored_once(store, id, document.label_pairs, lambda: checked)


def _on_launchpad() -> bool:
    return "fw_id" in CURRENT_JOB.job.metadata


class SharedCalculation(Protocol):
    id: str

    def advance(self, checkpoint: Checkpoint, share: slice) -> object:
        """Do a share of the parts."""

    def run(self, checkpoint: Checkpoint, source: str | None) -> Document:
        """Do whatever parts are missing, and join them."""


def check_job_count(jobs: int) -> None:
    if jobs not in range(1, MOST_JOBS + 1):
        raise SettingsError(f"jobs is {jobs!r}; it must be from 1 to {MOST_JOBS}")


def in_shares(
    count: int, share: Callable[[int], Job], last: Callable[[list[OutputReference]], Job]
) -> list[Job]:
    """The ``last`` job takes the outputs of the shares, only so that it waits for them."""
    shares = [share(number) for number in range(count)] if count > 1 else []
    return [*shares, last([each.output for each in shares])]


def work_on_share(calculation: SharedCalculation, number: int, jobs: int) -> None:
    store = store_of_this_job()
    if store.lookup(calculation.id) is None:
        calculation.advance(StoredProgress(store, calculation.id), slice(number, None, jobs))


def finish_shared(
    calculation: SharedCalculation, source: str | None, labels: list[str]
) -> Document | OutputReference:
    store = store_of_this_job()
    checkpoint = StoredProgress(store, calculation.id)
    output = stored_once(store, calculation.id, labels, lambda: calculation.run(checkpoint, source))
    checkpoint.clear()
    return output
