"""DFT single points on a search's result, and on the highest image of its band."""

from jobflow import Job, Maker, OutputReference, job

from hessflow.jobs.inputs import job_config
from hessflow.jobs.results import Output, as_document, result_with_dft
from hessflow.schemas.saddle import DFTCheck, DFTPoint, SaddleDocument
from hessflow.schemas.single_point import CHECKS, SinglePointDocument


def dft_check_jobs(search: OutputReference, has_band: bool, maker: Maker) -> list[Job]:
    """Make the single points that check a ``search``, and the job that joins them to it."""
    geometries = [search.geometry, search.band_top] if has_band else [search.geometry]
    points = [maker.make(geometry, labels={CHECKS: SaddleDocument.TYPE}) for geometry in geometries]
    return [*points, join_dft_check(search, [point.output for point in points])]


@job(name="Saddle with DFT check", config=job_config("dft"))
def join_dft_check(search: SaddleDocument, single_points: list[SinglePointDocument]) -> Output:
    """Return a copy of the search with DFT's energies and forces."""
    search, points = as_document(search), [as_document(each) for each in single_points]
    saddle, *top = (DFTPoint(energy_ev=each.energy_ev, max_force=each.max_force) for each in points)
    band_top = top[0] if search.search.band else None
    dft = DFTCheck(method=points[0].method, of=search.id, saddle=saddle, band_top=band_top)
    return result_with_dft(search, points, dft)
