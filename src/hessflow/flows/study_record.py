"""Make a study known to its store, once however often it is run or extended."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from hessflow.analysis.reactions.routes import routes
from hessflow.errors import refuse_blanks
from hessflow.flows.study_plan import Plan, clean_slab_of
from hessflow.jobs.adsorb import AdsorptionMaker
from hessflow.jobs.saddle_search import SaddleSearchMaker
from hessflow.readers.reactions import Step, read_reactions
from hessflow.schemas.document import id_of, label_pairs, merged
from hessflow.schemas.study import StudyRecord, StudySlab
from hessflow.store import ResultStore
from hessflow.store.activity import local_activity
from hessflow.store.errors import store_errors


def record_study(plan: Plan, name: str | None, is_submitted: bool) -> StudyRecord:
    """Store what a plan asks for, in place of any earlier study that it continues.

    Parameters
    ----------
    plan
        The study. Its label ``study`` stands in for a ``name``.
    name
        By default that of the file of steps, or else the overall reaction.
    is_submitted
        Whether its jobs are handed over, to run later.
    """
    refuse_blanks({"the study's name": name})
    chosen, store, maker = name or plan.labels.get("study"), plan.store, plan.maker
    files = plan.mechanism.files
    title = str(chosen or (files[0].stem if files else _overall_reaction(plan.steps))).strip()
    steps = plan.mechanism.written
    record = StudyRecord(
        id=id_of([title, steps, maker.potential, maker.adsorption_maker.freeze_slab]),
        label_pairs=label_pairs(plan.labels),
        name=title,
        is_named=bool(chosen),
        file=files[0].name if files else None,
        steps=steps,
        options=plan.options.model_dump_json(exclude_defaults=True),
        method=maker.potential,
        slabs=[
            StudySlab(
                name=each.name, job=each.job, store=store.identity, was_submitted=is_submitted
            )
            for each in plan.slabs
        ],
        adsorption=_fields(maker.adsorption_maker, AdsorptionMaker),
        saddle_search=_fields(maker.saddle_maker, SaddleSearchMaker),
    )
    with store_errors(store.name), store.collection.transaction():
        if earlier := _continued_by(record, store.find(StudyRecord, method=record.method)):
            record = _continuing(earlier, record, store)
        store.replace(record)
    return record


def _continued_by(new: StudyRecord, stored: Iterable[StudyRecord]) -> StudyRecord | None:
    """Return the study of the same name or, failing that, the one that the steps grew from."""
    alike = [each for each in stored if each.is_frozen == new.is_frozen]
    if new.is_named:
        if namesakes := [each for each in alike if each.name == new.name]:
            return max(namesakes, key=lambda each: (each.is_named, each.updated_at))
        alike = [each for each in alike if not each.is_named]
    ours, fitting = _equations(new), []
    for each in alike:
        theirs = _equations(each)
        # A file may be edited in any way, but two folders may each have a steps.txt.
        is_edited = each.file == new.file and bool(theirs & ours)
        if is_edited if each.file and new.file else theirs <= ours:
            fitting.append((len(theirs & ours), each.updated_at, each))
    return max(fitting, key=lambda each: each[:2])[2] if fitting else None


def _continuing(earlier: StudyRecord, new: StudyRecord, store: ResultStore) -> StudyRecord:
    """Keep the earlier id, name and surfaces, but no surface that came to nothing."""
    slabs = {
        each.name: each
        for each in earlier.slabs
        if all(each.job != own.job or each.name == own.name for own in new.slabs)
        if each.was_submitted
        or clean_slab_of(each, earlier.method, store)
        or _is_at_work(earlier, store)
    }
    changes: dict[str, Any] = {
        "id": earlier.id,
        "created_at": earlier.created_at,
        "label_pairs": merged(earlier.label_pairs, new.label_pairs),
        "slabs": list((slabs | {each.name: each for each in new.slabs}).values()),
    }
    if not new.is_named and (earlier.is_named or (earlier.file and not new.file)):
        changes |= {"name": earlier.name, "is_named": earlier.is_named}
    return new.model_copy(update=changes | {"file": new.file or earlier.file})


def _is_at_work(record: StudyRecord, store: ResultStore) -> bool:
    """Another run may not have relaxed its slab yet."""
    return local_activity(store, record.id).is_alive


def _equations(record: StudyRecord) -> set[frozenset[frozenset]]:
    """Return its steps as their two sides, whatever the spelling, direction and barrier."""
    return {
        frozenset(frozenset(side.items()) for side in (step.reactants, step.products))
        for step in read_reactions(record.steps).steps
    }


def _overall_reaction(steps: list[Step]) -> str:
    route = next(routes(steps), None)
    return str(route.overall if route else steps[0])


def _fields(maker: object, kind: Any) -> dict[str, Any]:
    """A user's subclass may have further fields, which only it could read."""
    return {each.name: getattr(maker, each.name) for each in fields(kind)}
