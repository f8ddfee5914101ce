"""Labelling, removing and copying, on MongoDB and on the embedded store."""

from pathlib import Path

import jobflow
import pytest

from hessflow import MLVibrationMaker, open_store, remove_results, run
from hessflow.errors import SettingsError
from hessflow.schemas import fields
from hessflow.store import ResultStore, rows
from hessflow.store.results import StoredProgress
from tests.systems import on_platinum, vibrate

DOCUMENT = vibrate(on_platinum())


def result(letter, *labels):
    return DOCUMENT.model_copy(update={"id": letter * 20, "label_pairs": list(labels)})


def labels_in(store):
    return {each.id[0]: each.label_pairs for each in store.find()}


@jobflow.job
def pass_on(document):
    return document


def test_a_job_that_passes_a_result_on_leaves_its_labels_alone(store):
    def give(energy):
        job = MLVibrationMaker("emt").make(on_platinum(), labels={"reference_ev": energy})
        run(job, store)
        return job

    first, _ = give(-1), give(-2)
    id = run(pass_on(first.output), store).id
    assert store.get(id).label_pairs == ["reference_ev=-1", "reference_ev=-2"]
    remove_results(store, labels={"reference_ev": -1})
    run(pass_on(first.output), store)
    assert store.get(id).label_pairs == ["reference_ev=-2"]
    for energy in (-1, -2):  # the last record repeats an earlier one
        give(energy)
    assert store.get(id).label_pairs == ["reference_ev=-1", "reference_ev=-2"]


def test_removing_by_a_shown_id_or_a_bare_one_is_not_ignored(store):
    store.save(DOCUMENT)
    for ids in [DOCUMENT.short_id], DOCUMENT.id:
        with pytest.raises(SettingsError, match=DOCUMENT.id):
            store.remove(ids)


def test_the_value_given_last_comes_last(store):
    for energy in (-1, -2, -1):
        labels = {"reference_ev": energy, "site": "fcc"}
        id = run(MLVibrationMaker("emt").make(on_platinum(), labels=labels), store).id
    assert store.get(id).label_pairs == ["reference_ev=-2", "reference_ev=-1", "site=fcc"]


def test_copying_an_older_backup_undoes_no_later_label(cli, store, location):
    with open_store("backup.db") as backup:
        backup.save(result("a", "e=1", "by=me"), result("b", "e=2", "e=1"))
    store.save(result("a", "e=1", "e=2"), result("b", "e=1", "e=2"))
    assert "0 copied, 2 already" in cli(f"copy backup.db '{location}'").err
    assert labels_in(store) == {"a": ["e=1", "e=2", "by=me"], "b": ["e=2", "e=1"]}


def test_removing_one_study_leaves_what_another_uses(cli, store, location):
    store.save(result("a", "study=scratch", "by=me"), result("b", "study=paper", "study=scratch"))
    line = f"remove --store '{location}' --label study="
    assert "1 results match" in cli(f"{line}scratch").err
    assert store.count() == 2
    assert "1 removed" in cli(f"{line}scratch --yes").err
    assert labels_in(store) == {"b": ["study=paper"]}
    assert "1 removed" in cli(f"{line}paper --yes").err


def test_all_rows_of_a_result_go_except_those_that_another_shares(store, monkeypatch):
    monkeypatch.setattr(fields, "LARGEST_LIST", 8)
    monkeypatch.setattr(rows, "LONGEST_INLINE_TEXT", 8)
    first = MLVibrationMaker("emt").make(on_platinum())
    theirs = jobflow.job(len)([1, 2])
    jobflow.run_locally([first, theirs], False, store.job_store, raise_immediately=True)
    (document,) = store.find()
    StoredProgress(store, document.id).add({"left over": 1})
    twin = document.model_copy(update={"id": "a" * 20})
    store.save(twin)
    store.remove([document.id])
    assert list(store.find()) == [twin]
    store.remove([twin.id])
    assert [row["uuid"] for row in store.job_store.docs_store.query()] == [theirs.uuid]


@pytest.mark.parametrize("line", ["copy {} new.db", "list --store {}", "export a.csv --store {}"])
def test_reading_from_nowhere_fails_and_creates_nothing(cli, location, line):
    for _ in range(2):
        outcome = cli(line.format(f"'{location}'"))
        assert (outcome.status, "there is no store at" in outcome.err) == (1, True)
    assert not list(Path().iterdir())


def test_an_empty_file_is_no_store_and_an_empty_store_nothing_to_copy(cli):
    Path("a.db").touch()
    assert "there is no store at" in cli("list --store a.db").err
    assert not Path("a.db").read_bytes()
    open_store("a.db").close()
    assert "no results in" in cli("copy a.db b.db").err
    assert not Path("b.db").exists()


def test_results_that_arrive_during_a_copy_do_not_upset_its_counts(
    cli, store, location, monkeypatch
):
    def list_and_go_on(self):
        store.save(result("b"), result("c"))
        return ["a" * 20]

    store.save(result("a"))
    monkeypatch.setattr(ResultStore, "ids", list_and_go_on)
    assert "1 copied, 0 already" in cli(f"copy '{location}' new.db").err
