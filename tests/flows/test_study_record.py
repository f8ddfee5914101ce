"""What a store knows of its studies."""

from pathlib import Path

import pytest

from hessflow import HessflowError, StudyMaker, open_store, run_study
from hessflow.flows.study_progress import RecordedPlan, Stage, StudyProgress
from hessflow.housekeeping import copy_results, remove_results
from hessflow.readers.reactions import Mechanism, read_reactions
from hessflow.schemas.study import StudyRecord
from hessflow.store.activity import local_activity

PLATINUM, COPPER = "Pt(111) 2x2x2", "Cu(111) 2x2x2"
OXYGEN, NITROGEN = "O2(g) + 2* -> 2 O*", "N2(g) + 2* -> 2 N*"


def plan(steps, slabs=PLATINUM, potential="emt", **options):
    StudyMaker(potential).make(steps, slabs, "a.db", **options)


def records(location="a.db"):
    with open_store(location) as store:
        return sorted(store.find(StudyRecord), key=lambda each: each.created_at)


def listed(location="a.db"):
    return [(r.name, len(r.steps), [each.name for each in r.slabs]) for r in records(location)]


def test_a_study_that_is_repeated_or_extended_stays_one():
    plan(OXYGEN)
    (first,) = records()
    plan("2 O* -> O2 + 2*", temperature=500)
    plan([OXYGEN, NITROGEN], COPPER)
    plan([OXYGEN, NITROGEN], name="air")
    plan(Mechanism(read_reactions([OXYGEN, NITROGEN]).steps, {}))
    assert listed() == [("air", 2, [PLATINUM, COPPER])]
    assert records()[0].id == first.id


def test_other_steps_names_and_potentials_are_other_studies():
    for folder, step in (("one", OXYGEN), ("two", NITROGEN)):
        Path(folder).mkdir()
        Path(folder, "steps.txt").write_text(
            f"{step}\nH2 + 2* -> 2 H*" if folder == "one" else step
        )
        plan(Path(folder, "steps.txt"))
    Path("one/steps.txt").write_text(OXYGEN)
    plan(Path("one/steps.txt"))
    plan(Path("one/steps.txt"), potential="sevennet:7net-0")
    plan("CO + * -> CO*", name="a")
    plan("CO + * -> CO*", labels={"study": "b"})
    assert listed() == [(name, 1, [PLATINUM]) for name in ("steps", "steps", "steps", "a", "b")]


def test_refused_input_leaves_no_record():
    for options in ({"name": " "}, {"pressure": {"CO": 1}}):
        with pytest.raises(HessflowError):
            plan(OXYGEN, **options)
    with pytest.raises(HessflowError):
        run_study(OXYGEN, PLATINUM, "ase:no.such", "a.db")
    assert not records()


def test_a_study_is_copied_and_removed_with_its_results():
    labels = {"study": "paper"}
    run_study(OXYGEN, ["Fe(111) 2x2x2"], "emt", "a.db", labels=labels)
    copy_results("a.db", "b.db", labels=labels)
    run_study(OXYGEN, PLATINUM, "emt", "a.db", labels=labels)
    copy_results("a.db", "b.db", labels=labels)
    assert listed("b.db") == [("paper", 1, [PLATINUM])]  # iron came to nothing
    (record,) = records("b.db")
    with open_store("b.db") as store:
        progress = StudyProgress(RecordedPlan(record, store), local_activity(store, record.id))
        assert {each.stage for each in progress.species[PLATINUM].values()} == {Stage.FOUND}
    remove_results("b.db", labels=labels)
    assert not records("b.db")
