"""One study: how far it is, its diagram, and its kinetics on each surface."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from flask import request

from hessflow.analysis.figures.diagram import COLOURS
from hessflow.analysis.figures.kinetics import turnover_key
from hessflow.analysis.kinetics.confirmation import Confirmation
from hessflow.analysis.kinetics.results import ReactionKinetics
from hessflow.analysis.reactions.candidates import Candidate
from hessflow.analysis.reactions.confirmed import DFTResults
from hessflow.analysis.reactions.results import ReactionEnergies, condition_title
from hessflow.analysis.reactions.study import Study
from hessflow.analysis.typesetting import typeset
from hessflow.dashboard.advice import StudyWording, setting_lines
from hessflow.dashboard.diagram import Diagram
from hessflow.dashboard.kinetics_plots import KineticsPlots
from hessflow.dashboard.narrowing import NarrowedStore
from hessflow.dashboard.pages import Page
from hessflow.dashboard.pages.studies import activities
from hessflow.dashboard.source import Source
from hessflow.dashboard.study_form import CONTROLS, StudyForm, as_typed
from hessflow.errors import SettingsError, worded_for
from hessflow.flows.study_progress import RecordedPlan, Stage, StudyProgress
from hessflow.readers.reactions import Mechanism, Species
from hessflow.readers.reactions.settings import KEYWORDS
from hessflow.readers.reactions.steps import kinds_of_site, written_in
from hessflow.schemas.study import StudyRecord
from hessflow.store.activity import Activity
from hessflow.store.rows import in_lists

VIEWS_REMEMBERED = 4


@dataclass(frozen=True)
class _View:
    """What a page's content is made from; its ``stamp`` changes whenever that does."""

    source: Source
    stamp: str
    form: StudyForm = field(compare=False)
    activity: Activity = field(compare=False)


def fill(page: Page, source: Source, id: str) -> None:
    revision = source.results.latest().revision
    with source.store() as store:
        record = store.get(id, StudyRecord)
        (activity,) = activities([record], store, source)
    page["form"] = form = StudyForm(record)
    page |= {"record": record, "text": _as_text(form.mechanism)}
    wording = StudyWording("study", CONTROLS, source.name)
    page["removal"] = wording.action("remove", (record.short_id,), {})
    stamp = repr([revision, record, request.query_string, activity])
    page |= _content(_View(source, stamp, form, activity))


@lru_cache(VIEWS_REMEMBERED)  # an open page asks again every few seconds
def _content(view: _View) -> Page:
    form, wording = view.form, StudyWording("study", CONTROLS, view.source.name)
    with view.source.store() as whole, worded_for(wording):
        store = NarrowedStore.of(whole)
        plan = RecordedPlan(form.record, store, **form.conditions)
        clean = [each.clean for each in plan.slabs if each.clean]
        store.keep_to(each.geometry.to_atoms().symbols for each in clean)
        if kinds_of_site(written_in(plan.steps)) == [""]:  # other kinds may be on other slabs
            store.keep_to_slabs(each.formula for each in clean)
        progress = StudyProgress(plan, view.activity)
        page = _standings(progress) | {
            "conditions": {"temperature": f"{form.asked.temperature:g}", "rule": form.asked.rule},
            "remarks": [progress.refusal] if progress.refusal else [],
            **{name: [] for name in ("results", "complete", "diagrams", "notes", "scans")},
            **dict.fromkeys(("kinetics", "confirmation")),
        }
        if study := progress.study:
            _add_energies(page, study)
        if study and study.complete:
            page["in_reactions"] = _for_reactions_page(study.complete)
            if not form.is_electrochemical:
                with _remarking(page, "There is no turnover"):
                    _add_kinetics(page, study, form, store)
    return page


def _standings(progress: StudyProgress) -> Page:
    """Return each species and step with its standing on each surface, and any result of DFT's."""
    plan, species = progress.plan, progress.species
    confirmed = {
        name: DFTResults.of(energies, plan.store, lambda *_: True)
        for name in species
        if (energies := progress.energies_on(name))
    }

    def by_dft(surface: str, state: Species | None) -> Candidate | None:
        return confirmed[surface].best(state) if state and surface in confirmed else None

    molecules = sorted((s for s in plan.species if not s.joins), key=lambda each: each.has_slab)
    steps = list({str(step): step for step in reversed(plan.steps)}.values())[::-1]
    calculations = {  # a gas serves all surfaces, and counts once
        plan.key_of(each, slab): standing.stage
        for slab in plan.slabs
        for each, standing in species[slab.name].items()
    }
    return {
        "surfaces": list(species),
        "species_rows": [
            (each, [(own[each], by_dft(name, each)) for name, own in species.items()])
            for each in molecules
        ],
        "step_rows": [
            (s, [(progress.step(name, s), by_dft(name, s.transition_state)) for name in species])
            for s in steps
        ],
        "stages": [Stage.WAITING, Stage.RUNNING, Stage.FOUND, Stage.FAILED],
        "counts": Counter(calculations.values()),
        "is_alive": progress.activity.is_alive,
        "has_dft": any(each.documents for each in confirmed.values()),
    }


def _add_energies(page: Page, study: Study) -> None:
    """Surfaces that have the same levels share a diagram, even if some lack a saddle."""
    page |= {"results": study.energies, "complete": list(filter(None, [study.complete]))}
    page["notes"] = study.notes
    alike = defaultdict[str, list[ReactionEnergies]](list)
    for result in study.energies:
        sides = repr([(step.reactants, step.products) for step in result.pathway])
        alike[sides].append(result)
    for results in alike.values():
        with _remarking(page, "There is no diagram"):
            page["diagrams"] += (Diagram.of(*some) for some in _in_diagrams(results))


def _in_diagrams(results: list[ReactionEnergies]) -> Iterable[list[ReactionEnergies]]:
    """Part more curves than one diagram holds."""
    surfaces = [each for result in results for each in result.surfaces]
    at_once = max(1, len(COLOURS) // len(surfaces[0].grid))
    if len(surfaces) <= at_once:
        return [results]
    return in_lists((ReactionEnergies(each.resolver.steps, [each]) for each in surfaces), at_once)


def _add_kinetics(page: Page, study: Study, form: StudyForm, store: NarrowedStore) -> None:
    kinetics, settings = study.kinetics, page["conditions"]
    names = kinetics.summary["surface"].tolist()
    fastest = names[int(kinetics.summary["turnover_per_s"].fillna(0).argmax())]
    detailed = form.asked.surface if form.asked.surface in names else fastest
    bars = KineticsPlots(kinetics, "temperature_k", **settings)
    page |= {
        "kinetics": kinetics,
        "caption": _caption(kinetics),
        "unfinished": [
            name
            for name in page["surfaces"]
            if study.by_surface.get(name) not in kinetics.energies.surfaces
        ],
        "detailed": detailed,
        "bars": {
            "coverages": bars.coverage_bars(),
            "rate_control": bars.control_bars(),
            "flags": bars.flags(),
        },
        "notes": list(dict.fromkeys(kinetics.notes + page["notes"])),
    }
    if page["has_dft"]:
        page["confirmation"] = confirmation = Confirmation(kinetics, store, lambda *_: True)
        page["notes"] += confirmation.notes
    for title, column, conditions in form.scans():
        with _remarking(page, f"There are no curves against {title}"):
            plots = KineticsPlots(study.kinetics_at(**conditions), column, **settings)
            scan = {
                "title": title,
                "caption": _caption(kinetics, without=column),
                "turnovers": plots.turnovers(),
                "key": turnover_key(plots.kinetics),
                "flags": plots.flags(),
                "coverages": plots.coverages(detailed),
                "rate_control": plots.rate_control(detailed),
                "orders": plots.orders(detailed),
                "own_flags": plots.flags(detailed),
            }
            page["scans"].append(scan)


@contextmanager
def _remarking(page: Page, lead: str) -> Iterator[None]:
    """One part that cannot be shown must not take the rest of the page with it."""
    try:
        yield
    except SettingsError as error:
        page["remarks"].append(f"{lead}: {error}")


def _caption(kinetics: ReactionKinetics, without: str = "") -> str:
    first = kinetics.summary.iloc[0]
    parts = [first["method"]]
    for column in (each for each in kinetics.conditions if each != without):
        name, _, unit = condition_title(column).partition("/")
        parts.append(f"{typeset(name)} = {first[column]:g} {unit}")
    return ", ".join([*parts, f"{kinetics.energies.surfaces[0].options.rule} rule"])


def _as_text(mechanism: Mechanism) -> str:
    """Return the study as a file of steps, with those of its settings that a file can hold."""
    settings = {name: value for name, value in mechanism.settings.items() if name in KEYWORDS}
    lines = [line for each in settings.items() for line in setting_lines(*each)]
    return "\n".join([*lines, *mechanism.written])


def _for_reactions_page(result: ReactionEnergies) -> dict[str, Any]:
    """Return the fields with which that page shows the same energies."""
    options = result.surfaces[0].options
    return {
        "surface": "; ".join(each.surface.first.short_id for each in result.surfaces),
        **as_typed(options),
        "flagged": "true" if options.allow else None,
        **options.model_dump(include={"rule", "entropy", "energy_method", "gas_method"}),
    }
