"""Run jobs and flows in this process, and store each result as its job ends."""

import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar, overload

from jobflow import CURRENT_JOB, Flow, Job, JobStore, OutputReference, run_locally
from jobflow.core.reference import find_and_resolve_references
from jobflow.core.schemas import JobStoreDocument
from monty.json import jsanitize

from hessflow.engines.subjects import hashes_of, note_success
from hessflow.errors import StoreError
from hessflow.methods.together import together
from hessflow.store import ResultStore
from hessflow.store.errors import store_errors
from hessflow.store.opening import StoreOrLocation, using_store

if TYPE_CHECKING:
    from hessflow.jobs.inputs import Gives

JOBS_AT_ONCE = 32  # also the most that an interruption can lose

D = TypeVar("D")


class IndexingJobStore(JobStore):
    """A job store that also stores the result in each job's record, as the job ends.

    Other engines write only the record, and the store indexes it when it is next read.
    """

    def __init__(self, results: ResultStore) -> None:
        plain = results.job_store
        super().__init__(plain.docs_store, plain.additional_stores, plain.save, plain.load)
        self.results = results

    @cached_property
    def has_had_a_campaign(self) -> bool:
        return self.results.recorded_identity() is not None

    def update(self, docs: Any, key: Any = None, save: Any = None) -> None:
        """jobflow calls this with the record of a job that has ended."""
        if save or not isinstance(docs, JobStoreDocument):  # such as atomate2's, with their blobs
            super().update(docs, key, save)
            return
        # jobflow has made the output plain already, and to go through it again is slow.
        record = jsanitize(docs.model_copy(update={"output": None}), strict=True, allow_bson=True)
        self.results.save_job_record(record | {"output": docs.output})


@overload
def run(work: "Gives[D]", store: StoreOrLocation = None) -> D: ...
@overload
def run(work: "Sequence[Gives[D]]", store: StoreOrLocation = None) -> list[D]: ...
@overload
def run(work: Job | Flow | Sequence[Job | Flow], store: StoreOrLocation = None) -> Any: ...
def run(work: Any, store: StoreOrLocation = None) -> Any:
    """Run a job or a flow here, with any jobs that it adds, and store the results.

    Unlike jobflow's ``run_locally``, this raises a job's error and never keeps results in memory
    alone. Each job's record stays in the store, so that later jobs can use its ``output``.

    Parameters
    ----------
    work
        A job or a flow, from hessflow's Makers or any others. A list of them that do not depend on
        each other advances together, which is faster. If one of a list fails, the others still run
        and are stored before its error is raised.
    store
        An open store, or a location for `open_store`.

    Returns
    -------
    Any
        The output of ``work``, or a list of outputs: for hessflow's Makers, documents.
    """
    if isinstance(work, Job | Flow):
        with _job_store(store) as job_store:
            return _output_of(work, job_store)
    outcomes = dict(run_each(lambda each: each, work, store))
    return [outcomes[number].result() for number in range(len(outcomes))]


def run_each(
    make_job: Callable[[D], Job | Flow], inputs: Iterable[D], store: StoreOrLocation
) -> Generator[tuple[int, Future[Any]], None, None]:
    """Run the job or flow of each input, several `together` where their potential gains by it.

    Yields each one's number and outcome as it ends. A failure of the store ends them all.
    """

    def output(given: D) -> Any:
        return _output_of(make_job(given), job_store)

    works = (partial(output, given) for given in inputs)
    with (
        _job_store(store) as job_store,
        closing(together(works, JOBS_AT_ONCE, sparing=True, private=CURRENT_JOB)) as outcomes,
    ):
        for number, outcome in outcomes:
            if isinstance(error := outcome.exception(), StoreError):
                raise error
            yield number, outcome


@contextmanager
def _job_store(store: StoreOrLocation) -> Iterator[IndexingJobStore]:
    with (
        using_store(store, create=True) as results,
        store_errors(results.name),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "cd is deprecated|Some jobs are not connected")
        yield IndexingJobStore(results)


def _output_of(work: Job | Flow, store: IndexingJobStore) -> Any:
    with store_errors(store.results.name):
        # If jobs were ever queued for this store, the work may put right one that failed.
        hashes = hashes_of(work) if store.has_had_a_campaign else set()
        if isinstance(work, Job):
            output = _run_job(work, store)
        else:
            _run_flow(work, store)
            output = find_and_resolve_references(work.output, store)
        note_success(store.results, hashes)
        return output


def _run_job(job: Job, store: JobStore) -> Any:
    """``run_locally`` would put the job in a flow, after which it could join no other."""
    response = job.run(store)
    if not response.stop_jobflow:
        for added in filter(None, (response.replace, response.detour, response.addition)):
            _run_flow(added, store)
    if response.replace or isinstance(response.output, OutputReference):
        return job.output.resolve(store)
    return response.output


def _run_flow(flow: Flow, store: JobStore) -> None:
    run_locally(
        flow, log=False, store=store, raise_immediately=True, allow_external_references=True
    )
