"""Run jobs in this process."""

from pathlib import Path

from jobflow import Job, OutputReference

from hessflow.errors import SettingsError
from hessflow.schemas.vibration import VibrationDocument
from hessflow.store import ResultStore, open_store
from hessflow.store.errors import store_errors


def run(job: Job, store: ResultStore | str | Path | None = None) -> VibrationDocument:
    """Run one hessflow job here and return its document.

    Unlike jobflow's ``run_locally``, this raises the job's error and always stores the result.
    ``store`` is an open store or a location for `open_store`.
    """
    if not isinstance(job, Job):
        raise SettingsError("run takes one job; give a flow to jobflow's run_locally, or submit it")
    if not isinstance(store, ResultStore):
        with open_store(store) as opened:
            return run(job, opened)
    with store_errors(store.name):
        output = job.run(store.job_store).output
        # The job's record only repeats a result that has a row of its own.
        store.job_store.docs_store.remove_docs({"uuid": job.uuid})
    return store.get(output.uuid) if isinstance(output, OutputReference) else output
