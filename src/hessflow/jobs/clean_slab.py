"""Relaxed clean slabs from ML potentials."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jobflow import Maker, job

from hessflow import defaults
from hessflow.jobs.inputs import ResultJob, job_config, named, slab_argument
from hessflow.jobs.results import Output, potential_for_job, result
from hessflow.jobs.settings import RelaxesSlabs
from hessflow.methods.clean_slab import CleanSlabCalculation
from hessflow.methods.lattice import fitted
from hessflow.potentials.names import PotentialName
from hessflow.schemas.document import label_pairs
from hessflow.schemas.geometry import as_atoms
from hessflow.schemas.single_point import SinglePointDocument
from hessflow.structures.facets import Facet


@dataclass
class CleanSlabMaker(RelaxesSlabs, Maker):
    """Make jobs that relax a slab's free atoms and store its energy, as a single point.

    Parameters
    ----------
    potential, fmax, max_steps
        As for `MLVibrationMaker`.
    """

    potential: str
    fmax: float = defaults.FMAX
    max_steps: int = defaults.MAX_STEPS
    name: str = "ML slab relaxation"

    def __post_init__(self) -> None:
        self.potential = str(PotentialName.parse(self.potential))
        self.settings()

    def make(
        self,
        structure: Any,
        *,
        source: str | None = None,
        labels: Mapping[str, object] | None = None,
    ) -> ResultJob[SinglePointDocument]:
        """As `MLVibrationMaker.make`; the output is a `SinglePointDocument`.

        ``structure`` may be a name like ``Pt(111)``, which gets the potential's lattice constant.
        """
        slab = slab_argument(structure)
        if isinstance(slab, str):
            slab = str(Facet.parse(slab))
        made = self.relax(slab, source, label_pairs(labels))
        return named(made, structure, source or (slab if isinstance(slab, str) else None))

    @job(config=job_config("ml"))
    def relax(self, structure: Any, source: str | None, labels: list[str]) -> Output:
        potential = potential_for_job(self.potential)
        if isinstance(structure, str):
            facet = fitted(Facet.parse(structure), potential)
            structure, source = facet.cut(facet.constants), source or str(facet)
        calculation = CleanSlabCalculation(as_atoms(structure), potential, self.settings())
        return result(calculation.id, labels, lambda: calculation.run(source))
