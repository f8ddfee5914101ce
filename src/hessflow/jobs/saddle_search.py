"""A step's lowest saddle on a surface, from the names of its molecules."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypedDict

from jobflow import Flow, JobConfig, Maker, OutputReference, Response, job

from hessflow import defaults
from hessflow.errors import SettingsError, action
from hessflow.jobs.clean_slab import CleanSlabMaker
from hessflow.jobs.inputs import ResultFlow, ResultJob, job_config
from hessflow.jobs.results import Output, potential_for_job, result, stored_result
from hessflow.methods.saddle.step import Found, StepCalculation, is_hop
from hessflow.potentials.names import PotentialName
from hessflow.readers.reactions import Phase, Step, read_reactions
from hessflow.readers.reactions.steps import LATTICE, Side
from hessflow.schemas.document import label_pairs
from hessflow.schemas.saddle import SaddleDocument, SearchSettings
from hessflow.schemas.saddle_search import SaddleSearch, SaddleSearchSettings, StepSide
from hessflow.schemas.single_point import SinglePointDocument
from hessflow.structures.placement import MOST_ATOMS, adsorbate_name
from hessflow.structures.rearrangement import rearrangements
from hessflow.structures.site_names import site_key


class SearchOutput(TypedDict):
    """The record of a ``search``, and its ``saddles``: lowest first, and none if it found none."""

    search: SaddleSearch
    saddles: list[SaddleDocument]


@dataclass
class SaddleSearchMaker(Maker):
    """Make flows that find a step's lowest saddle, verify it, and store it with its Hessian.

    Parameters
    ----------
    potential, tuned
        As for `MLVibrationMaker`.
    starts
        The most guesses to try. By default, as many as suit the sites and the molecules.
    keep
        How many distinct saddles to store.
    fmax
        The force to reach, in eV/Å.
    freeze_slab
        Hold the relaxed clean slab rigid.
    """

    potential: str
    starts: int | None = None
    keep: int = 1
    fmax: float = defaults.FMAX
    freeze_slab: bool = False
    tuned: bool = True
    name: str = "saddle search"

    def __post_init__(self) -> None:
        self.potential = str(PotentialName.parse(self.potential))
        self.settings()

    def settings(self) -> SaddleSearchSettings:
        """The Maker's fields, checked, as the search records them."""
        saddle = SearchSettings.checked(
            preset="guided",
            fmax=self.fmax,
            max_steps=defaults.MAX_STEPS,
            images=defaults.IMAGES,
            freeze_slab=self.freeze_slab,
        )
        return SaddleSearchSettings.checked(starts=self.starts, keep=self.keep, saddle=saddle)

    def make(
        self,
        step: Step | str,
        slab: Any,
        *,
        source: str | None = None,
        labels: Mapping[str, object] | None = None,
    ) -> ResultFlow[SearchOutput]:
        """Make a flow that relaxes the clean slab and searches on it.

        Parameters
        ----------
        step
            Such as ``NH2* + H* -> NH3* + *``, in either direction.
        slab
            The clean surface: a name such as ``Pt(111)``, or a structure as for `MLVibrationMaker`.
        source, labels
            Where the slab came from, and names to find the results by.

        Returns
        -------
        Flow
            Its output has the record, as ``"search"``, and the ``"saddles"``, lowest first.

        Raises
        ------
        SettingsError
            If no saddle can be built for such a step.
        """
        clean = CleanSlabMaker(self.potential, self.fmax).make(slab, source=source, labels=labels)
        search = self.make_on(step, clean.output, labels=labels)
        return Flow([clean, search], search.output, search.name)

    def make_on(
        self,
        step: Step | str,
        clean_slab: SinglePointDocument | OutputReference,
        *,
        sites: Mapping[str, str] | None = None,
        labels: Mapping[str, object] | None = None,
    ) -> ResultJob[SearchOutput]:
        """As `make`, on the output of a `CleanSlabMaker` that several searches share.

        ``sites`` says what the step's kinds of site stand for, like ``{"t": "bridge"}``.
        """
        sides = sides_of(step, sites or {})
        texts = [side.model_dump_json() for side in sides]
        made = self.search(texts, clean_slab, label_pairs(labels))
        made.append_name(f": {sides[0]} -> {sides[1]}", dynamic=False)
        return made

    # Unlike `job_config`, this passes its category on to the jobs that it adds.
    @job(config=JobConfig(expose_store=True, manager_config={"_category": "ml"}))
    def search(self, sides: list[str], slab: SinglePointDocument, labels: list[str]) -> Response:
        """A job has one result, so this is replaced by a small job for each."""
        potential = potential_for_job(self.potential, self.tuned)
        reactants, products = map(StepSide.model_validate_json, sides)
        calculation = StepCalculation(reactants, products, slab, potential, self.settings())
        search, saddles = _stored(calculation.id) or calculation.run()
        jobs = [store_saddle(each.model_dump_json(), labels) for each in saddles]
        outputs = [each.output for each in jobs]
        record = store_search(search.model_dump_json(), [each.id for each in outputs])
        return Response(
            replace=Flow([*jobs, record], {"search": record.output, "saddles": outputs})
        )


def sides_of(step: Step | str, sites: Mapping[str, str]) -> tuple[StepSide, StepSide]:
    """Return a step's reactants and products, or refuse a step whose saddle cannot be built."""
    if isinstance(step, str):
        step, *others = read_reactions(step).steps
        if others:
            raise SettingsError(f"a saddle search takes one step, not {1 + len(others)}")
    for species, count in (*step.reactants.items(), *step.products.items()):
        for is_unfit, why in [
            (species.phase is Phase.ION, "it transfers a charge"),
            (species.site == LATTICE, "an atom of the lattice takes part"),
            (count.denominator > 1 or count > MOST_ATOMS, f"no single step has {count} {species}"),
        ]:
            if is_unfit:
                raise SettingsError(
                    f"cannot build the saddle of {step}: {why}; give a guess to {action('refine')}"
                )
    reactants, products = _side(step.reactants, sites), _side(step.products, sites)
    if not is_hop(reactants, products):
        rearrangements(reactants.molecules, products.molecules)
    elif reactants.is_gas or products.is_gas:
        raise SettingsError(
            f"{step} changes no bond, so it has no saddle to build; without a transition state, "
            "its rate is that of collisions"
        )
    return reactants, products


def _side(side: Side, sites: Mapping[str, str]) -> StepSide:
    molecules = [s for s, n in side.items() if s.phase is not Phase.SITE for _ in range(int(n))]
    if not molecules:
        raise SettingsError("a step needs a molecule on each side")
    name, only, site = "+".join(each.name for each in molecules), molecules[0], None
    is_one = "+" not in name
    if is_one and only.phase is Phase.ADSORBED:
        described = dict(only.selectors).get("site") or sites.get(only.site, only.site)
        with suppress(SettingsError):  # a name of the user's own tells no place
            site = site_key(described)
    is_gas = is_one and only.phase is Phase.GAS
    return StepSide(molecules=adsorbate_name(name), is_gas=is_gas, site=site)


def _stored(id: str) -> Found | None:
    """Return a finished search, unless some of its saddles have been removed since."""
    if (search := stored_result(id)) is None:
        return None
    saddles = [stored_result(each) for each in search.saddle_ids]
    return Found(search, saddles) if all(saddles) else None


@job(name="store a saddle", config=job_config("ml"))
def store_saddle(text: str, labels: list[str]) -> Output:
    """Return a document. It comes as JSON text, which a launchpad leaves unchanged."""
    document = SaddleDocument.model_validate_json(text)
    return result(document.id, labels, lambda: document)


@job(name="record a search", config=job_config("ml"))
def store_search(text: str, _after: list[str]) -> SaddleSearch:
    """Return the record of a search, once its saddles are stored."""
    return SaddleSearch.model_validate_json(text)
