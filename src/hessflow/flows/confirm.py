"""Take the states that control a study's rate through guided DFT, in order of their effect."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jobflow import Flow, Job, Maker
from monty.json import jsanitize

from hessflow import defaults
from hessflow.analysis.kinetics.confirmation import Confirmation, check_confirmable
from hessflow.analysis.kinetics.results import reaction_kinetics
from hessflow.analysis.reactions.candidates import Candidate
from hessflow.analysis.reactions.confirmed import DFTResults, confirmed_name_of
from hessflow.analysis.reactions.energies import SurfaceEnergies
from hessflow.analysis.reactions.states import species_name
from hessflow.analysis.slabs import bare_slab
from hessflow.engines.faults import Blame, blame_for
from hessflow.engines.local import run
from hessflow.errors import SettingsError, StoreError, reason_for, setting
from hessflow.flows.confirming_jobs import confirming_job, result_to_confirm
from hessflow.flows.consent import check_consent
from hessflow.flows.lattice import Lattices, scales_of
from hessflow.jobs.calculator import CalculatorSinglePointMaker
from hessflow.jobs.guided import GuidedSlabMaker
from hessflow.jobs.inputs import ALLOWANCE
from hessflow.methods.guided.calls import BUDGET_SPENT
from hessflow.readers.reactions import Phase, Reactions, Species
from hessflow.schemas.confirmation import has_set_up
from hessflow.schemas.document import Document, id_of
from hessflow.schemas.flags import Flag
from hessflow.schemas.method import Method
from hessflow.store import ResultStore
from hessflow.store.opening import StoreOrLocation, using_store
from hessflow.store.rows import PART_OF

logger = logging.getLogger(__name__)

FEWEST_TO_GO_ON = 3  # DFT calls that are expected of a state that has had its usual number


@dataclass
class ConfirmationMaker(Maker):
    """Make flows in which DFT relaxes a study's controlling states and takes their Hessians.

    Parameters
    ----------
    dft, fmax, max_steps
        As for `GuidedDFTMaker`. Gases get one k-point from VASP, whatever the slabs have.
    guide
        The potential that saves calls. The default is the one that made each result.
    lattice
        DFT's own lattice constant a in Å, or one for each element in a dictionary, to which a slab
        that was given by name is scaled. With "keep", it stays the potential's.
    lattice_scale
        DFT's lattice as a multiple of the potential's, for a slab from a file. The default is 1.
    least
        The smallest effect that is worth DFT's time; with 0, every state is confirmed.
    """

    dft: Any = "vasp"
    guide: str | None = None
    lattice: Lattices = None
    lattice_scale: float | None = None
    least: float = defaults.LEAST_EFFECT
    fmax: float = defaults.FMAX
    max_steps: int = defaults.MAX_DFT_STEPS
    name: str = "DFT confirmation"

    def __post_init__(self) -> None:
        checked = GuidedSlabMaker(self.dft, self.guide or "emt", self.fmax, self.max_steps)
        self.dft, self.guide = checked.dft, self.guide and checked.guide
        if not 0 <= self.least < np.inf:
            raise SettingsError(f"{setting('least')} must be 0 or more, not {self.least}")

    @property
    def set_up(self) -> str:
        """A hash of the DFT settings, by which results are known without setting up the code."""
        settings = jsanitize(self.dft, strict=True)
        kept = "calculator", "input_set_generator", "inherit"
        return id_of([_without_versions(settings.get(name)) for name in kept])[:10]

    def make(
        self,
        reactions: Reactions,
        store: StoreOrLocation = None,
        *,
        budget: int | None = None,
        **options: Any,
    ) -> Flow:
        """Make a flow of what DFT has yet to confirm. Its jobs do not depend on each other.

        Parameters
        ----------
        reactions, store, **options
            As for `reaction_kinetics`.
        budget
            The DFT calls to spend. States are taken in order of their effect while the calls that
            they are expected to need, with their gases and clean slab, fit in it. Each job gets
            a share of it, and stops there; a later flow goes on from its last call.

        Returns
        -------
        Flow
            For `run` or `submit`. `confirmed_kinetics` then reads its results.
        """
        with using_store(store, create=False) as results:
            plan = ConfirmationPlan(self, reactions, results, options)
            return Flow([task.job for task in within(plan.due(), budget)], name=self.name)


class Task(NamedTuple):
    """One DFT job, the ``id`` of the result that it confirms, and its expected ``calls``.

    It is for a ``species`` on the ``surface`` of that number. Its calls are stored under its
    ``account``, and some may have been ``paid`` for by an earlier run.
    """

    name: str
    id: str
    job: Job
    calls: int
    species: Species
    surface: int
    account: str
    paid: int

    def allow(self, calls: int | None) -> None:
        """Limit the job to so many more calls."""
        self.job.metadata[ALLOWANCE] = [self.account, None if calls is None else self.paid + calls]


Report = Callable[[Task], None]
Outcomes = list[tuple[Task, str | None]]  # the tasks that have ended, each with any error


class ConfirmationPlan:
    """What DFT has confirmed of a study, and what it has yet to. The parameters are the Maker's.

    Attributes
    ----------
    confirmation
        As the store was at the last `refresh`.
    """

    def __init__(
        self,
        maker: ConfirmationMaker,
        reactions: Reactions,
        store: ResultStore,
        options: Mapping[str, Any],
    ) -> None:
        self._maker, self._store, self._set_up = maker, store, maker.set_up
        self._before, self._typed = reaction_kinetics(reactions, store, **options), options
        self._model: str | None = None
        self._errors: dict[str, str] = {}
        surfaces = self._before.energies.surfaces
        check_confirmable(self._before)
        scales = scales_of(surfaces, store, maker.lattice, maker.lattice_scale)
        self._scales = dict(zip(surfaces, scales, strict=True))
        self.refresh()

    def refresh(self) -> None:
        """Read the store again."""
        self.confirmation = Confirmation(self._before, self._store, self._accepts)
        self.confirmation.errors = self._errors

    def due(self) -> list[list[Task]]:
        """Return the task of each state, largest effect first, after any references it needs."""
        found = self.confirmation
        surfaces = enumerate(zip(found.dft, found.effects, strict=True))
        states = [
            (abs(effect), number, dft, species)
            for number, (dft, effects) in surfaces
            if not any(self._is_given_up(each, dft) for each in dft.references)
            for species, effect in effects.items()
            if abs(effect) >= self._maker.least and self._is_due(species, dft)
        ]
        groups, planned = [], set[str]()
        for _, number, dft, state in sorted(states, key=lambda each: -each[0]):
            group = []
            for species in [*(s for s in dft.references if self._is_due(s, dft)), state]:
                if (id := self._id(species, dft)) not in planned:
                    planned.add(id)
                    group.append(self._task(species, number))
            groups += [group] if group else []
        if not self._maker.guide:
            jobs = (task.job for group in groups for task in group)
            check_consent(jobs, self._store, self._typed.get("method"))
        return groups

    def run(self, budget: int | None, report: Report) -> int:
        """Run the tasks here, and rank the rest again after each. Return the calls spent."""

        def calculate(tasks: list[Task], left: int | None) -> Outcomes:
            report(task := tasks[0])
            task.allow(left)
            try:
                run(task.job, self._store)
            except Exception as error:  # a third-party calculator may raise anything
                if isinstance(error, StoreError) or blame_for(error) is Blame.NODE:
                    raise
                return [(task, reason_for(error))]
            return [(task, None)]

        self._identify_calculator()
        return self._in_rounds(budget, calculate)

    def run_on_workers(
        self, budget: int | None, report: Report, launchpad: Any = None, category: str | None = None
    ) -> int:
        """As `run`, but submit all that the budget allows, wait for it, and then rank again."""
        from hessflow.engines.campaign.launchpad import open_launchpad
        from hessflow.engines.campaign.status import wait_for
        from hessflow.engines.campaign.submit import submit

        def calculate(tasks: list[Task], _: int | None) -> Outcomes:
            submissions = submit([task.job for task in tasks], self._store, opened, category)
            for task in tasks:
                report(task)
            ended = wait_for(opened, [each.fw_id for each in submissions])
            return [(task, job.error) for task, job in zip(tasks, ended, strict=True)]

        with open_launchpad(launchpad, self._store.location) as opened:
            return self._in_rounds(budget, calculate)

    def _in_rounds(
        self, budget: int | None, calculate: Callable[[list[Task], int | None], Outcomes]
    ) -> int:
        left, spent, known = budget, 0, set(self._calls())
        while tasks := within(self.due(), left):
            outcomes = calculate(tasks, left)
            self.refresh()
            spent += sum(calls for id, calls in self._calls().items() if id not in known)
            known |= set(self._calls())
            for task, error in outcomes:
                spent += self._paid(task.account) - task.paid  # a result takes over its calls
                if error and BUDGET_SPENT in error:
                    logger.warning("%s is not finished: %s", task.name, BUDGET_SPENT)
                    continue
                if error:
                    spent += 1  # the call that failed
                elif not self.confirmation.dft[task.surface].found[task.species]:
                    error = "its settings do not mix with those of the other DFT results"
                elif self._is_due(task.species, self.confirmation.dft[task.surface]):
                    error = "it did not converge"
                if error:
                    self._errors[task.id] = error
                    logger.warning("%s failed: %s", task.name, error)
            left = budget and max(budget - spent, 0)
        return spent

    def _calls(self) -> dict[str, int]:
        documents = (each for dft in self.confirmation.dft for each in dft.documents)
        return {each.id: each.provenance.force_calls for each in documents}

    def _identify_calculator(self) -> None:
        """A factory's name stays as it is edited; only here can it be asked for its settings."""
        if isinstance(self._maker.dft, CalculatorSinglePointMaker):
            slab = bare_slab(self._before.energies.surfaces[0].surface.first)
            self._model = self._maker.dft.code_for(slab).method.model
            self.refresh()

    def _accepts(self, result: Document, energies: SurfaceEnergies) -> bool:
        is_current = self._model in (None, result.method.model)
        return is_current and has_set_up(result, self._set_up, self._scales[energies])

    def _id(self, species: Species, dft: DFTResults) -> str:
        own, host = (
            result_to_confirm(species, dft.potential),
            dft.potential.surface.host_of(species),
        )
        return own.id or confirmed_name_of(own, host)

    def _is_due(self, species: Species, dft: DFTResults) -> bool:
        return not (dft.usable(species) or self._is_given_up(species, dft))

    def _is_given_up(self, species: Species, dft: DFTResults) -> bool:
        """Whether DFT has failed on it, or flagged it in a way that more steps would not mend."""
        if dft.usable(species):
            return False
        is_final = (not self._was_cut_short(each) for each in dft.found[species])
        return self._id(species, dft) in self._errors or any(is_final)

    def _was_cut_short(self, result: Candidate) -> bool:
        guidance = result.document.guidance if result.document else None
        if Flag.UNCONVERGED not in result.flags or not (guidance and guidance.steps):
            return False
        return len(guidance.steps.energies_ev) <= self._maker.max_steps

    def _task(self, species: Species, surface: int) -> Task:
        dft, (where, _) = self.confirmation.dft[surface], self._before.energies.names[surface]
        name = species_name(species, dft.potential.resolver.steps)
        if species.phase is not Phase.GAS:
            name = f"{name if species.has_slab else 'the clean slab ' + name} on {where}"
        scale = self._scales[dft.potential]
        job, calls = confirming_job(self._maker, species, dft.potential, scale, name)
        id, maker = self._id(species, dft), self._maker
        settings = self._set_up, scale, maker.guide, maker.fmax, maker.max_steps
        paid = self._paid(account := id_of([id, *settings]))
        calls = max(calls - paid, min(calls, FEWEST_TO_GO_ON))
        return Task(name, id, job, calls, species, surface, account, paid)

    def _paid(self, account: str) -> int:
        """Return the DFT calls that an unfinished calculation has made."""
        query = {PART_OF: {"$gte": ""}, "output.account": account}
        rows = self._store.collection.find(query, ["output.method"])
        methods = (Method.model_validate_json(row["output"]["method"]) for row in rows)
        return sum(self._model in (None, method.model) for method in methods)


def within(groups: list[list[Task]], budget: int | None) -> list[Task]:
    """Return the tasks of the first groups, for as long as their expected calls fit the budget.

    It is shared among their jobs in proportion, so that they keep to it even side by side.
    """
    if budget is not None and budget < 0:
        raise SettingsError(f"{setting('budget')} must be 0 or more DFT calls, not {budget}")
    totals = np.cumsum([sum(task.calls for task in group) for group in groups])
    count = len(groups) if budget is None else int((totals <= budget).sum())
    tasks = [task for group in groups[:count] for task in group]
    for task in tasks:
        task.allow(budget and budget * task.calls // int(totals[count - 1]))
    return tasks


def run_confirmation(
    reactions: Reactions,
    dft: Any,
    store: StoreOrLocation = None,
    *,
    budget: int | None = None,
    on_workers: bool = False,
    launchpad: Any = None,
    report: Report = lambda _: None,
    **options: Any,
) -> Confirmation:
    """Confirm a study's controlling states with DFT, and compare the kinetics.

    The states are ranked again as results come in, so one that DFT makes important is taken too.

    Parameters
    ----------
    reactions, store, budget, **options
        As for `ConfirmationMaker.make`.
    dft
        A `ConfirmationMaker` or, for its default settings, its ``dft``.
    on_workers, launchpad
        Whether to `submit` the jobs and wait for them, and where; otherwise they run here.
    report
        Is called as each calculation starts or is queued.

    Returns
    -------
    Confirmation
        The kinetics before and after. A state whose calculation failed stays the potential's.
    """
    maker = dft if isinstance(dft, ConfirmationMaker) else ConfirmationMaker(dft)
    with using_store(store, create=False) as results:
        plan = ConfirmationPlan(maker, reactions, results, options)
        if on_workers or launchpad:
            plan.run_on_workers(budget, report, launchpad)
        else:
            plan.run(budget, report)
        return plan.confirmation


def _without_versions(data: Any) -> Any:
    if not isinstance(data, dict):
        return data
    return {key: _without_versions(value) for key, value in data.items() if key != "@version"}
