"""DFT single points on the samples of a map. Their number is known only once it is made."""

from jobflow import Flow, JobConfig, Maker, Response, job

from hessflow.jobs.inputs import job_config
from hessflow.jobs.results import Output, as_document, result_with_dft
from hessflow.schemas.cpes import CPESDocument, DFTEnergies
from hessflow.schemas.single_point import CHECKS, SinglePointDocument


# Unlike `job_config`, this passes its category on to the jobs that it adds.
@job(
    name="DFT on a CPES map",
    config=JobConfig(expose_store=True, manager_config={"_category": "dft"}),
)
def add_dft_energies(cpes: CPESDocument, maker: Maker) -> Response:
    """Replace this job by a single point on each relaxed sample, and a job that joins them."""
    cpes = as_document(cpes)
    atoms, points = cpes.geometry.to_atoms(), []
    for number in cpes.sampling.relaxed:
        atoms.positions[cpes.adsorbate_indices] = cpes.sampling.positions[number]
        source = f"sample {number} of {cpes.id}"
        points.append(maker.make(atoms, source=source, labels={CHECKS: cpes.id}))
    joined = join_dft_energies(cpes, [point.output for point in points])
    return Response(replace=Flow([*points, joined], joined.output))


@job(name="CPES with DFT energies", config=job_config("dft"))
def join_dft_energies(cpes: CPESDocument, single_points: list[SinglePointDocument]) -> Output:
    """Return a copy of the map with DFT's energies."""
    cpes, points = as_document(cpes), [as_document(each) for each in single_points]
    energies = [point.energy_ev for point in points]
    dft = DFTEnergies(method=points[0].method, of=cpes.id, energies_ev=energies)
    return result_with_dft(cpes, points, dft)
