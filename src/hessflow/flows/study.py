"""From steps and surfaces to every gas, site and saddle that they need."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

from jobflow import Flow, Job, Maker

from hessflow.analysis.reactions.study import Study, evaluate_study
from hessflow.engines.faults import Blame, blame_for
from hessflow.engines.local import run_each
from hessflow.errors import PotentialError, SettingsError, StructureError, reason_for, setting
from hessflow.flows.missing import compute_missing
from hessflow.flows.references import ReferencesMaker
from hessflow.flows.study_plan import Plan, Task
from hessflow.flows.study_record import record_study
from hessflow.jobs.adsorb import AdsorptionMaker
from hessflow.jobs.clean_slab import CleanSlabMaker
from hessflow.jobs.saddle_search import SaddleSearchMaker
from hessflow.potentials import load_potential
from hessflow.potentials.names import PotentialName
from hessflow.readers.reactions import Reactions
from hessflow.store import ResultStore
from hessflow.store.activity import RunLog
from hessflow.store.opening import StoreOrLocation, using_store

logger = logging.getLogger(__name__)


@dataclass
class StudyMaker(Maker):
    """Make flows that find the gases, the sites and the saddles of some steps on some surfaces.

    Parameters
    ----------
    potential
        As for `MLVibrationMaker`.
    slab_maker, adsorption_maker, saddle_maker, gas_maker
        For other settings than the defaults. All must have this ``potential``.
    """

    potential: str
    slab_maker: CleanSlabMaker = None  # type: ignore[assignment]
    adsorption_maker: AdsorptionMaker = None  # type: ignore[assignment]
    saddle_maker: SaddleSearchMaker = None  # type: ignore[assignment]
    gas_maker: ReferencesMaker = None  # type: ignore[assignment]
    name: str = "study"

    def __post_init__(self) -> None:
        self.potential = str(PotentialName.parse(self.potential))
        self.slab_maker = self.slab_maker or CleanSlabMaker(self.potential)
        self.adsorption_maker = self.adsorption_maker or AdsorptionMaker(self.potential)
        self.saddle_maker = self.saddle_maker or SaddleSearchMaker(self.potential)
        self.gas_maker = self.gas_maker or ReferencesMaker(self.potential)
        children = self.slab_maker, self.adsorption_maker, self.saddle_maker, self.gas_maker
        if others := {each.potential for each in children} - {self.potential}:
            raise SettingsError(f"energies from {min(others)} do not mix with {self.potential}'s")
        if self.adsorption_maker.freeze_slab != self.saddle_maker.freeze_slab:
            raise SettingsError(
                "freeze the slab under both the adsorbates and the saddles, or neither"
            )

    def make(
        self,
        reactions: Reactions,
        slabs: Any,
        store: StoreOrLocation = None,
        *,
        name: str | None = None,
        labels: Mapping[str, object] | None = None,
        **options: Any,
    ) -> Flow:
        """Make a flow of all that the store lacks. Its parts do not depend on each other.

        The store knows the study from now on, and the dashboard shows it.

        Parameters
        ----------
        reactions, **options
            As for `reaction_energies`.
        slabs
            A clean surface, a list of them, or a dictionary of them by name. Each is a name such as
            ``Pt(111)``, a file or a structure.
        store
            Where the results will go.
        name
            What the dashboard calls the study. By default its label ``study``, the name of the
            file of steps, or the overall reaction.
        labels
            Names to find the results by.

        Returns
        -------
        Flow
            For `run` or `submit`. `run_study` then evaluates its results.
        """
        with using_store(store, create=True) as results:
            plan = Plan(self, reactions, slabs, results, labels, options)
            work = plan.work()
            record = record_study(plan, name, is_submitted=True)
            RunLog(results, record.id).forget(*plan.task_keys())
            return Flow(work, name=self.name)


def study_maker(potential: str, starts: int | None, freeze_slab: bool) -> StudyMaker:
    """Return a Maker whose searches for sites and for saddles share these settings."""
    return StudyMaker(
        potential,
        adsorption_maker=AdsorptionMaker(potential, starts=starts, freeze_slab=freeze_slab),
        saddle_maker=SaddleSearchMaker(potential, starts=starts, freeze_slab=freeze_slab),
    )


class Progress(NamedTuple):
    """The calculation that has just ended, how many are ``done`` of how many, and a forecast."""

    name: str
    done: int
    total: int
    seconds_left: float | None

    def __str__(self) -> str:
        left = f"; about {_duration(self.seconds_left)} left" if self.seconds_left else ""
        return f"[{self.done}/{self.total}] {self.name}{left}"


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def run_study(
    reactions: Reactions,
    slabs: Any,
    method: str | StudyMaker,
    store: StoreOrLocation = None,
    *,
    name: str | None = None,
    labels: Mapping[str, object] | None = None,
    starts: int | None = None,
    freeze_slab: bool = False,
    report: Callable[[Progress], None] | None = None,
    **options: Any,
) -> Study:
    """Calculate all that a mechanism lacks on some surfaces, and return its energies and rates.

    Parameters
    ----------
    reactions, slabs, store, name, labels, **options
        As for `StudyMaker.make`.
    method
        The potential's name or, for other settings, a `StudyMaker`.
    starts, freeze_slab
        The most starts of each search, and whether the relaxed clean slab is held rigid.
    report
        Is called as each calculation ends. Without it, a line for each goes to standard error, and
        steps that lack something and states on unexpected sites are logged as warnings.

    Returns
    -------
    Study
        The energies and rates, and the steps for which something was not found.
    """
    if not isinstance(method, str) and (starts is not None or freeze_slab):
        raise SettingsError("set starts and freeze_slab in the StudyMaker's own Makers")
    maker = study_maker(method, starts, freeze_slab) if isinstance(method, str) else method
    with using_store(store, create=True) as results:
        plan = Plan(maker, reactions, slabs, results, labels, options)
        first = _first_tasks(plan)  # bad input is refused before the study is recorded
        log = RunLog(results, record_study(plan, name, is_submitted=False).id)
        with log.alive():
            _calculate(plan, first, log, report or (lambda now: print(now, file=sys.stderr)))
            _mend(plan)
        _warn_of_twins(plan)
        for surface in plan.surfaces:
            for doubt in surface.doubts.values():
                logger.warning("on %s, %s", surface.name, doubt)
        study = evaluate_study(plan.steps, plan.surfaces, results, plan.options)
    if report is None:
        sites = [note for each in study.energies for note in each.site_notes]
        for line in [*sites, *study.problems]:
            logger.warning("%s", line)
    return study


def _first_tasks(plan: Plan) -> list[Task]:
    """If anything is lacking, load the potentials and return the clean slabs and the gases."""
    may_have_changed = PotentialName.parse(plan.maker.potential).backend == "ase"  # a user's code
    if not (plan.searches() or plan.first_tasks() or may_have_changed):
        return []
    # Stored slabs run again, since their ids tell whether the potential is still the same.
    first = plan.first_tasks(all_slabs=True)
    _load_potentials(plan, for_gases=len(first) > len(plan.surfaces))
    return first


def _calculate(
    plan: Plan, first: list[Task], log: RunLog, report: Callable[[Progress], None]
) -> None:
    """Run the ``first`` tasks, and then the searches."""
    if not first:
        return
    log.forget(*plan.task_keys())
    searches = plan.searches()
    for done, task in enumerate(_finished(first, plan.store, log), 1):
        report(Progress(task.name, done, len(first) + len(searches), None))
    plan.find_clean_slabs()
    searches = [task for task in plan.searches() if task.surfaces[0].clean]
    forecast = _Forecast(sum(task.cost for task in searches))
    finished = _finished(searches, plan.store, log, forecast.begin)
    for done, task in enumerate(finished, len(first) + 1):
        report(Progress(task.name, done, len(first) + len(searches), forecast.end(task.cost)))
    plan.searches()  # which notes those that found nothing


def _load_potentials(plan: Plan, for_gases: bool) -> None:
    """Load them now, so that a wrong name fails once and before any work."""
    load_potential(plan.maker.potential)
    try:
        if for_gases:
            load_potential(plan.gas_maker.potential_of_gases)
    except PotentialError as error:
        remedy = f"name a potential for the gases' Hessians with {setting('gas_method')}"
        raise PotentialError(f"{error}; {remedy}") from None


def _finished(
    tasks: list[Task],
    store: ResultStore,
    log: RunLog,
    begin: Callable[[float], None] = lambda _: None,
) -> Iterator[Task]:
    """Run tasks together, and yield each as it ends. Only a broken machine stops the rest."""

    def job_of(task: Task) -> Job | Flow:
        begin(task.cost)
        log.begin(task.key)
        return task.make()

    with closing(run_each(job_of, tasks, store)) as outcomes:
        for number, outcome in outcomes:
            task = tasks[number]
            if isinstance(error := outcome.exception(), Exception):
                if blame_for(error) is Blame.NODE:
                    raise error
                for surface in task.surfaces:
                    surface.failures[task.species] = reason_for(error)
                log.fail(task.key, reason_for(error))
            else:
                log.forget(task.key)
            yield task


def _mend(plan: Plan) -> None:
    """Bring flagged results to rest, and add any lower minimum that lies beside a saddle."""
    for mechanism in plan.to_mend():
        try:
            compute_missing(mechanism, plan.store, method=plan.maker.potential)
        except (PotentialError, SettingsError, StructureError) as error:
            logger.warning("a doubtful result stays as it is: %s", error)


def _warn_of_twins(plan: Plan) -> None:
    """Say which slabs are too alike to be told apart, since one of them gets no table."""
    slabs = {each.name: slab for each in plan.surfaces if (slab := each.slab)}
    for one, other in combinations(slabs, 2):
        if slabs[one].matches(slabs[other]):
            logger.warning("%s and %s count as one surface, which is shown once", one, other)


class _Forecast:
    """The time that the searches still need, from the ``total`` of their costs and their pace."""

    def __init__(self, total: float) -> None:
        self._total, self._started = total, time.monotonic()
        self._under_way, self._done = list[float](), 0.0

    def begin(self, cost: float) -> None:
        self._under_way.append(cost)

    def end(self, cost: float) -> float:
        """Note that a search has ended, and return the seconds left."""
        self._under_way.remove(cost)
        self._done += cost
        spent = self._done + sum(self._under_way) / 2
        return (time.monotonic() - self._started) * (self._total - spent) / spent
