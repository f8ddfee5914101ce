"""How far a recorded study has come: the state of each species and step on each surface."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hessflow.analysis.reactions.candidates import Candidate
from hessflow.analysis.reactions.energies import SurfaceEnergies
from hessflow.analysis.reactions.study import Study, evaluate_study, resolve_on
from hessflow.analysis.reactions.surfaces import results_for
from hessflow.engines.campaign.ownership import Owner
from hessflow.engines.campaign.status import State, job_statuses
from hessflow.errors import SettingsError
from hessflow.flows.study import StudyMaker
from hessflow.flows.study_plan import TASK, Plan, PlannedSlab, clean_slab_of
from hessflow.jobs.adsorb import AdsorptionMaker
from hessflow.jobs.saddle_search import SaddleSearchMaker
from hessflow.readers.reactions import Mechanism, Phase, Species, Step, read_reactions
from hessflow.readers.reactions.steps import species_in
from hessflow.schemas.document import values_by_name
from hessflow.schemas.study import StudyRecord, StudySlab
from hessflow.store import ResultStore
from hessflow.store.activity import Activity

if TYPE_CHECKING:
    from fireworks import LaunchPad


class Stage(StrEnum):
    """How far one calculation is. A step is as far as the first of these among its parts."""

    FAILED = "failed"
    RUNNING = "running"
    WAITING = "waiting"
    FOUND = "found"


@dataclass(frozen=True)
class Standing:
    """A species or a step on one surface: its ``stage``, any ``result``, and a cause or remark."""

    stage: Stage
    result: Candidate | None = None
    remark: str = ""


def recorded_mechanism(record: StudyRecord) -> Mechanism:
    """Return a study's steps, with its options as their settings."""
    return replace(read_reactions(record.steps), settings=json.loads(record.options))


class RecordedPlan(Plan):
    """The plan of a recorded study, with other ``options``. It can be read, but not run."""

    def __init__(self, record: StudyRecord, store: ResultStore, **options: Any) -> None:
        maker = StudyMaker(
            record.method,
            adsorption_maker=AdsorptionMaker(**record.adsorption),
            saddle_maker=SaddleSearchMaker(**record.saddle_search),
        )
        mechanism = recorded_mechanism(record)
        options["gas_method"] = mechanism.settings.get("gas_method")
        labels = {name: each[-1] for name, each in values_by_name(record.label_pairs).items()}
        super().__init__(maker, mechanism, record.slabs, store, labels, options)

    def _planned(self, slabs: list[StudySlab]) -> list[PlannedSlab]:
        is_frozen = self.maker.adsorption_maker.freeze_slab
        return [PlannedSlab(each.name, is_frozen, given=each, job=each.job) for each in slabs]

    def find_clean_slabs(self) -> None:
        for each in self.slabs:
            each.clean = clean_slab_of(each.given, self.maker.potential, self.store)


def queued_activity(launchpad: "LaunchPad", owner: Owner, keys: list[str]) -> Activity:
    """Return what a launchpad's jobs for a store are doing about these tasks."""
    unfinished = {f"spec.{TASK}": {"$in": keys}, "state": {"$nin": ["COMPLETED", "ARCHIVED"]}}
    found = launchpad.fireworks.find(owner.query | unfinished, ["fw_id", f"spec.{TASK}"])
    tasks = {each["fw_id"]: each["spec"][TASK] for each in found}
    queued, running, failures = set[str](), set[str](), dict[str, str]()
    for job in job_statuses(launchpad, owner=owner, fw_ids=list(tasks)):
        if job.state is State.FAILED:
            failures[tasks[job.fw_id]] = job.error or ""
        elif job.state is not State.DONE:
            (running if job.state is State.RUNNING else queued).add(tasks[job.fw_id])
    queued -= failures.keys()  # what follows a failed job waits for ever
    return Activity(queued, running, failures, bool(queued or running))


class StudyProgress:
    """What the store has of a ``plan``, and what the ``activity`` says of the rest.

    Attributes
    ----------
    study
        The energies that the results allow so far; None if they cannot be evaluated.
    refusal
        Why not, in that case.
    """

    def __init__(self, plan: RecordedPlan, activity: Activity) -> None:
        self.plan, self.activity = plan, activity
        # Planning the searches also notes those that found nothing.
        self._lacking = {task.key for task in (*plan.first_tasks(), *plan.searches())}
        self.study: Study | None = None
        self.refusal: SettingsError | None = None
        try:
            self.study = evaluate_study(plan.steps, plan.surfaces, plan.store, plan.options)
        except SettingsError as error:
            self.refusal = error

    @cached_property
    def species(self) -> dict[str, dict[Species, Standing]]:
        """By surface: its clean slab, then the gases, adsorbates and transition states."""
        return {slab.name: self._species_on(slab) for slab in self.plan.slabs}

    def step(self, surface: str, step: Step) -> Standing:
        """Return a step's standing, which is its saddle's once it has all its molecules."""
        known = self.species[surface]
        parts = {each: known[each] for each in (self.plan.clean, *species_in([step]))}
        stage = least_advanced(each.stage for each in parts.values())
        top = known[step.transition_state] if step.transition_state else Standing(Stage.FOUND)
        if top.stage is stage:
            return top
        late = [
            "the clean slab" if s.phase is Phase.SITE else str(s)
            for s in parts
            if parts[s].stage is stage
        ]
        return Standing(stage, top.result, f"needs {', '.join(late)}")

    def energies_on(self, surface: str) -> SurfaceEnergies | None:
        """Return a surface's energies, if it has any step yet."""
        return self.study.by_surface.get(surface) if self.study else None

    def _species_on(self, slab: PlannedSlab) -> dict[Species, Standing]:
        plan, energies = self.plan, self.energies_on(slab.name)
        if energies and energies.resolver.steps == plan.steps:
            found, reasons = energies.resolver.resolved
        else:
            found, reasons = resolve_on(slab, plan.steps, plan.store, plan.options)
        standings = {}
        for species in plan.species:
            usable = [] if species in reasons else found.get(species) or self._alone(species, slab)
            if species.joins and not all(s in found for side in species.joins for s, _ in side):
                usable = []  # without its molecules, a saddle cannot be told from its isomers
            result = min(usable, key=self._precedence, default=None)
            if energies and (choice := energies.choices.get(species)):
                result = choice.used[0]
            standings[species] = self._standing(species, slab, result, reasons.get(species, ""))
            if energies and species in energies.barrierless:
                standings[species] = replace(standings[species], remark="no barrier")
        return standings

    def _precedence(self, candidate: Candidate) -> tuple[bool, float]:
        return bool(candidate.refused_flags(self.plan.options.allow)), candidate.energy

    def _alone(self, species: Species, slab: PlannedSlab) -> list[Candidate]:
        """Return the clean slab or a gas, which no step has asked for yet."""
        found: list[Any] = [slab.clean] if slab.clean and species.phase is Phase.SITE else []
        if species.phase is Phase.GAS:
            found = results_for(species, self.plan.store, self.plan.gas_maker.potential_of_gases)
        return [Candidate(each, each.energy_ev, each, each.flags) for each in found]

    def _standing(
        self, species: Species, slab: PlannedSlab, result: Candidate | None, reason: str
    ) -> Standing:
        key, activity = self.plan.key_of(species, slab), self.activity
        # A stored clean slab is relaxed again only to be recognised.
        if key in self._lacking or not result:
            if key in activity.running:
                return Standing(Stage.RUNNING, result)
            if key in activity.queued:
                return Standing(Stage.WAITING, result)
        if result:
            return Standing(Stage.FOUND, result, slab.doubts.get(species, ""))
        if key in self._lacking:
            if cause := activity.failures.get(key):
                return Standing(Stage.FAILED, remark=cause)
            if (
                not slab.clean
                and self.plan.key_of(self.plan.clean, slab) in activity.failures
                and species.has_slab
            ):
                return Standing(Stage.FAILED, remark="needs the clean slab")
            return Standing(Stage.WAITING)
        if cause := slab.failures.get(species):
            return Standing(Stage.FAILED, remark=cause)
        if species.joins and self._awaits_molecules(species, slab):
            return Standing(Stage.FOUND)
        return Standing(Stage.FAILED, remark=reason or "no usable result")

    def _awaits_molecules(self, top: Species, slab: PlannedSlab) -> bool:
        """Whether a saddle's search has ended, but not those of the molecules that it joins."""
        molecules = (each for side in top.joins for each, _ in side)
        return any(self.plan.key_of(each, slab) in self._lacking for each in molecules)


def least_advanced(stages: Iterable[Stage]) -> Stage:
    """Return the stage of a whole from those of its parts."""
    return min(stages, key=list(Stage).index)
