"""What every job does with its result."""

from collections.abc import Callable
from datetime import UTC, datetime

from jobflow import CURRENT_JOB, OutputReference

from hessflow.errors import StoreError
from hessflow.methods.system import content_key
from hessflow.schemas.document import Document
from hessflow.schemas.fields import Record
from hessflow.schemas.labels import merged
from hessflow.store import ResultStore
from hessflow.store.opening import NO_PERSISTENT_STORE
from hessflow.store.rows import is_split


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
