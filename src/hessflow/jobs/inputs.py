"""What every Maker does: prepare its arguments, and name, route and combine its jobs."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from jobflow import Flow, Job, JobConfig, OutputReference

from hessflow.errors import SettingsError
from hessflow.methods.system import on_slab
from hessflow.schemas.geometry import Geometry, as_atoms
from hessflow.structures.checks import check_structure
from hessflow.structures.facets import Facet, is_facet_name
from hessflow.structures.indices import as_selection

MOST_JOBS = 200  # for one calculation; a launch slows with the size of its workflow
# In a job's metadata: the DFT calls that it may make. It is the same work whatever they are.
ALLOWANCE = "hessflow_allowance"

D = TypeVar("D", covariant=True)


class Gives(Generic[D]):
    """Tells type checkers which document `run` returns. At run time, jobs are jobflow's own."""


class ResultJob(Job, Gives[D]):
    """A job whose output is a ``D``."""


class ResultFlow(Flow, Gives[D]):
    """A flow whose output is a ``D``."""


def job_config(category: str) -> JobConfig:
    """Configure a job for the workers of this ``category``. Jobs that it adds keep their own."""
    routing = {"_category": category}
    return JobConfig(expose_store=True, manager_config=routing, pass_manager_config=False)


def structure_argument(structure: Any) -> Any:
    """Check a structure, and put it in a form that survives a launchpad. `as_atoms` reads it."""
    if isinstance(structure, OutputReference | None):
        return structure
    atoms = as_atoms(structure)
    check_structure(atoms)
    # As one string: a launch copies its job many times, item by item.
    return {"json": Geometry.from_atoms(atoms).model_dump_json()}


def slab_argument(slab: Any) -> Any:
    """As `structure_argument`, for a clean slab, which may also be a name like Pt(111)."""
    if isinstance(slab, str) and is_facet_name(slab):
        Facet.parse(slab)
        return slab
    return structure_argument(slab)


def adsorbate_argument(adsorbate: Any, slab: Any = None) -> Any:
    """Put a selection of atoms, and any clean slab, in a form that survives a launchpad."""
    if not isinstance(adsorbate, OutputReference | None):
        adsorbate = as_selection(adsorbate)
    return on_slab(adsorbate, slab_argument(slab))


def named(job: Job, structure: Any, source: str | None) -> Job:
    """Add the structure's source, or else its formula, to the job's name."""
    if source or not isinstance(structure, OutputReference):
        job.append_name(f": {source or as_atoms(structure).get_chemical_formula()}", dynamic=False)
    return job


def job_or_flow(jobs: list[Job], structure: Any, source: str | None) -> Job | Flow:
    """Name the jobs, and return the only one, or a flow with the output of the last."""
    *others, last = (named(each, structure, source) for each in jobs)
    return Flow([*others, last], last.output, last.name) if others else last


def check_job_count(jobs: int) -> None:
    """Refuse a number of jobs that a calculation cannot be spread over."""
    if jobs not in range(1, MOST_JOBS + 1):
        raise SettingsError(f"jobs is {jobs!r}; it must be from 1 to {MOST_JOBS}")


def spread_over(
    count: int, share: Callable[[int], Job], join: Callable[[list[OutputReference]], Job]
) -> list[Job]:
    """Make ``count`` shares of a calculation and the job that joins them; for 1, that job alone."""
    shares = [share(number) for number in range(count)] if count > 1 else []
    return [*shares, join([each.output for each in shares])]
