"""The job store that hessflow's engines hand to jobs."""

from typing import Any

from jobflow import JobStore
from jobflow.core.schemas import JobStoreDocument
from monty.json import jsanitize

from hessflow.store import ResultStore


class IndexingJobStore(JobStore):
    """A job store that also stores the result in each job's record, as the job ends.

    Other engines write only the record, and the store indexes it when it is next read.
    """

    def __init__(self, results: ResultStore) -> None:
        plain = results.job_store
        super().__init__(plain.docs_store, plain.additional_stores, plain.save, plain.load)
        self.results = results

    def update(self, docs: Any, key: Any = None, save: Any = None) -> None:
        """jobflow calls this with the record of a job that has ended."""
        if save or not isinstance(docs, JobStoreDocument):  # such as atomate2's, with their blobs
            super().update(docs, key, save)
            return
        # jobflow has made the output plain already, and to go through it again is slow.
        record = jsanitize(docs.model_copy(update={"output": None}), strict=True, allow_bson=True)
        self.results.save_job_record(record | {"output": docs.output})
