"""An adsorbate's distinct minima on a surface, from its name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jobflow import Flow, JobConfig, Maker, OutputReference, Response, job

from hessflow import defaults
from hessflow.errors import SettingsError
from hessflow.jobs.clean_slab import CleanSlabMaker
from hessflow.jobs.inputs import ResultFlow, ResultJob, job_config
from hessflow.jobs.results import Output, database, potential_for_job, result, stored_result
from hessflow.methods.adsorption.calculation import AdsorptionCalculation, Found
from hessflow.potentials.names import PotentialName
from hessflow.schemas.adsorption import AdsorptionSearch, AdsorptionSettings
from hessflow.schemas.document import label_pairs
from hessflow.schemas.single_point import SinglePointDocument
from hessflow.schemas.vibration import RelaxSettings, VibrationDocument, VibrationSettings
from hessflow.structures.facets import Facet, is_facet_name
from hessflow.structures.placement import adsorbate_name


@dataclass
class AdsorptionMaker(Maker):
    """Make flows that find an adsorbate's distinct minima, and store them with their Hessians.

    Parameters
    ----------
    potential, step, fmax, max_steps, tuned
        As for `MLVibrationMaker`.
    keep, window
        Store at most ``keep`` minima, within ``window`` eV of the lowest.
    starts
        The most placements to try. By default, as many as suit the sites and the molecule.
    freeze_slab
        Hold the relaxed clean slab rigid.
    """

    potential: str
    keep: int = defaults.KEEP
    window: float = defaults.WINDOW
    starts: int | None = None
    step: float = defaults.STEP
    fmax: float = defaults.FMAX
    max_steps: int = defaults.MAX_STEPS
    freeze_slab: bool = False
    tuned: bool = True
    name: str = "adsorption sites"

    def __post_init__(self) -> None:
        self.potential = str(PotentialName.parse(self.potential))
        self.settings()

    def settings(self) -> AdsorptionSettings:
        """The Maker's fields, checked, as the search records them."""
        relax = RelaxSettings.checked(
            fmax=self.fmax, max_steps=self.max_steps, freeze_slab=self.freeze_slab
        )
        return AdsorptionSettings.checked(
            starts=self.starts,
            keep=self.keep,
            window=self.window,
            vibrations=VibrationSettings.checked(step=self.step, relax=relax),
        )

    def make(
        self,
        adsorbate: str,
        slab: Any,
        *,
        source: str | None = None,
        labels: Mapping[str, object] | None = None,
    ) -> ResultFlow[list[VibrationDocument]]:
        """Make a flow whose output is the minima, lowest first. It also stores the clean slab.

        Parameters
        ----------
        adsorbate
            A formula such as ``CH3O``, SMILES in braces, or several together, as ``CO+O``.
        slab
            The clean surface: a name such as ``Pt(111)``, or a structure as for `MLVibrationMaker`.
        source, labels
            Where the slab came from, and names to find the results by. A facet's name is the label
            ``surface``, unless you give one.
        """
        if isinstance(slab, str) and is_facet_name(slab):
            labels = {"surface": str(Facet.parse(slab)), **(labels or {})}
        relaxing = CleanSlabMaker(self.potential, self.fmax, self.max_steps)
        clean = relaxing.make(slab, source=source, labels=labels)
        search = self.make_on(adsorbate, clean.output, labels=labels)
        return Flow([clean, search], search.output, search.name)

    def make_on(
        self,
        adsorbate: str,
        clean_slab: SinglePointDocument | OutputReference,
        *,
        labels: Mapping[str, object] | None = None,
    ) -> ResultJob[list[VibrationDocument]]:
        """As `make`, on the output of a `CleanSlabMaker` that several searches share."""
        made = self.search(adsorbate_name(adsorbate), clean_slab, label_pairs(labels))
        made.append_name(f": {adsorbate_name(adsorbate)}", dynamic=False)
        return made

    # Unlike `job_config`, this passes its category on to the jobs that it adds.
    @job(config=JobConfig(expose_store=True, manager_config={"_category": "ml"}))
    def search(self, name: str, slab: SinglePointDocument, labels: list[str]) -> Response:
        """A job has one result, so this is replaced by a small job for each."""
        potential = potential_for_job(self.potential, self.tuned)
        calculation = AdsorptionCalculation(name, slab, potential, self.settings())
        search, minima = _stored(calculation.id) or calculation.run()
        if not minima:
            if store := database():  # a failed job has no output, and the search would be repeated
                store.save(search)
            raise SettingsError(search.why_empty)
        jobs = [store_minimum(each.model_dump_json(), labels) for each in minima]
        outputs = [each.output for each in jobs]
        record = store_search(search.model_dump_json(), [each.id for each in outputs])
        return Response(replace=Flow([*jobs, record], outputs))


def _stored(id: str) -> Found | None:
    """Return a finished search, unless some of its minima have been removed since."""
    if (search := stored_result(id)) is None:
        return None
    minima = [stored_result(each) for each in search.minimum_ids]
    return Found(search, minima) if all(minima) else None


@job(name="store a minimum", config=job_config("ml"))
def store_minimum(text: str, labels: list[str]) -> Output:
    """Return a document. It comes as JSON text, which a launchpad leaves unchanged."""
    document = VibrationDocument.model_validate_json(text)
    return result(document.id, labels, lambda: document)


@job(name="record a search", config=job_config("ml"))
def store_search(text: str, _after: list[str]) -> AdsorptionSearch:
    """Return the record of a search, once its minima are stored."""
    return AdsorptionSearch.model_validate_json(text)
