"""A user's own kinds of result, and whatever else shares the collection, harm no other result."""

import logging

import jobflow
import numpy as np
import pytest
from pydantic import Field

from hessflow import open_store
from hessflow.errors import SettingsError, StoreError
from hessflow.schemas import document, fields
from hessflow.schemas.document import Document, Stored, Summary
from hessflow.schemas.fields import FloatArray
from hessflow.schemas.saddle import SaddleDocument
from hessflow.schemas.vibration import VibrationDocument
from hessflow.store import rows
from tests.systems import on_platinum, vibrate

DOCUMENT = vibrate(on_platinum())


class Annotated(VibrationDocument):
    note: str


@pytest.fixture
def charges(monkeypatch):
    """A result of a class that only this test knows, with an array in rows of its own."""
    monkeypatch.setattr(document, "_types", Stored.types())
    monkeypatch.setattr(fields, "LARGEST_LIST", 100)
    monkeypatch.setattr(rows, "LONGEST_INLINE_TEXT", 1000)

    class ChargeSummary(Summary):
        total_e: float = Field(description="Elementary charges")

    class Charges(Stored):
        TYPE = "charges"
        SUMMARY = ChargeSummary
        total_e: float
        by_atom: FloatArray

    return Charges(id="Charges-1", total_e=0.5, by_atom=np.arange(200), label_pairs=["by=me"])


def forget(result):
    """As in a program that has not imported its class."""
    del document._types[result.TYPE]


def test_defining_a_class_registers_it(store, charges):
    store.save(DOCUMENT, charges)
    assert (
        list(store.find(type(charges), labels={"by": "me"})) == [store.get("Charges")] == [charges]
    )
    assert store.summaries(type(charges))["total_e"] == [0.5]
    assert list(store.find()) == [DOCUMENT]


def test_a_result_of_another_class_than_the_one_asked_for_is_refused(store):
    store.save(DOCUMENT)
    assert store.get(DOCUMENT.id, Document) == DOCUMENT
    with pytest.raises(SettingsError, match="a vibration result, not a SaddleDocument"):
        store.get(DOCUMENT.id, SaddleDocument)


def test_commands_copy_and_remove_results_whose_classes_they_lack(cli, store, location, charges):
    noted = Annotated(**dict(DOCUMENT) | {"id": "a" * 20, "note": "mine"})
    store.save(DOCUMENT, noted, charges.model_copy(update={"id": "b" * 20}))
    forget(charges)
    unknown = store.get("bbbb")
    assert (unknown.hessflow_type, unknown.total_e, unknown.labels) == (
        "charges",
        0.5,
        {"by": "me"},
    )
    assert len(list(store.find(Stored))) == 3
    assert len(cli(f"list --store '{location}' --json").rows) == 2
    assert "3 copied" in cli(f"copy '{location}' copy.db").err
    assert "1 removed" in cli(f"remove {unknown.id} --store '{location}'").err
    assert store.collection.count({}) == 2
    document._types[charges.TYPE] = type(charges)
    with open_store("copy.db") as copy:
        assert copy.get("bbbb").by_atom.tolist() == list(range(200))
        assert jobflow.OutputReference(noted.id).resolve(copy.job_store).note == "mine"


def test_the_output_of_a_users_job_is_kept_until_its_class_is_known(store, charges):
    job = jobflow.Job(lambda: charges)
    job.run(store.job_store)
    forget(charges)
    assert store.ids() == [charges.id]
    document._types[charges.TYPE] = type(charges)
    assert store.summaries(type(charges))["total_e"] == [0.5]


@pytest.mark.parametrize(
    "output",
    [
        None,
        3,
        [DOCUMENT.id],
        {"id": [1], "hessflow_type": "vibration"},
        {"label_pairs": 1, "uuid": {}},
    ],
    ids=str,
)
def test_other_jobs_outputs_are_left_alone(store, output):
    store.job_store.docs_store.update({"uuid": "theirs", "index": 1, "output": output}, key="uuid")
    store.save(DOCUMENT)
    assert list(store.find(Stored)) == [DOCUMENT]
    store.remove([DOCUMENT.id])
    assert [row["output"] for row in store.collection.find({})] == [output]


def test_a_damaged_result_is_named_and_can_be_removed(cli, store, location, caplog):
    (row,) = rows.to_rows(DOCUMENT.model_copy(update={"id": "d" * 20}))
    del row["summary"], row["output"]["hessian"]
    store.add_rows([row])
    store.save(DOCUMENT)
    with caplog.at_level(logging.WARNING):
        assert list(store.find()) == [DOCUMENT]
        assert store.summaries()["id"] == [DOCUMENT.id]
    assert caplog.text.count(f"result {'d' * 20} is damaged") == 1
    with pytest.raises(StoreError, match=r"damaged .*hessian"):
        store.get("dddd")
    assert "1 removed" in cli(f"remove {'d' * 20} --store '{location}'").err
