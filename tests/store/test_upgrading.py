"""A store that the first release wrote (see released.py), and results that are only job records."""

import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import bson
import pytest
from ase.calculators.emt import EMT
from monty.json import jsanitize
from pymongo import MongoClient

from hessflow import MLVibrationMaker, SellaRefineMaker, open_store, results_table, run
from hessflow.analysis.saddles import search_statistics
from hessflow.errors import StoreError
from hessflow.methods import rechecks
from hessflow.schemas.document import Stored, summary_columns
from hessflow.schemas.method import Method
from hessflow.store import upgrading
from hessflow.store.results import StoredProgress
from hessflow.store.rows import set_values
from hessflow.structures.changes import detached_pieces
from tests import states
from tests.store.released import FILE, released_rows
from tests.systems import on_platinum, vibrate

DOCUMENT = vibrate(on_platinum())
TYPES = {
    "vibration": 25,
    "single_point": 9,
    "saddle": 3,
    "cpes": 2,
    "calibration": 1,
    "finetuning": 1,
}
FLAGS = {
    "sound": [],
    "moved": [],
    "cut": ["cut_molecule"],
    "reconstructed": ["reconstructed"],
    "ring": ["imaginary_mode", "large_force", "desorbed"],
    "strained": ["large_force", "strained_slab"],
    "ejected": ["desorbed"],
    "recorded": ["large_force"],
}
# It upgrades in small batches, and may die just before the third is complete.
UPGRADER = """
import os, sys
from hessflow.store import open_store, sqlite, upgrading

upgrading._AT_ONCE = 4
with open_store(sys.argv[1], create=False) as store:
    change, calls = store.collection.change, []
    def dying(changes):
        calls.append(changes)
        with store.collection.transaction():
            change(changes[:-1])
            if len(calls) == 3:
                os.kill(os.getpid(), 9)
            change(changes[-1:])
    if sys.argv[2:]:
        store.collection.change = dying
    print(len(store.summaries()["id"]))
"""


@pytest.fixture
def earlier():
    return Path(shutil.copy(FILE, "earlier.db"))


@pytest.fixture
def released(location):
    """The place of that store, as a file and on MongoDB."""
    if "://" in location:
        with MongoClient(location) as client:
            client.get_database().outputs.insert_many(released_rows())
            client.get_database().outputs.create_index("output.formula")
    else:
        shutil.copy(FILE, location)
    return location


@pytest.fixture
def read_only(mongod, monkeypatch):
    """Returns the location as it is for somebody who may only read."""

    def restricted(location):
        if "://" not in location:  # root may write to any file
            connect = partial(sqlite3.connect, uri=True)
            monkeypatch.setattr(
                sqlite3,
                "connect",
                lambda path, **more: connect(
                    f"file:{path}?mode=ro" if path == location else path, **more
                ),
            )
            return location
        with MongoClient(location) as client:
            database = client.get_database()
            database.command("createUser", "reader", pwd="reader", roles=["read"])
        return f"mongodb://reader:reader@127.0.0.1:{mongod.port}/{database.name}"

    return restricted


def flags_in(store):
    return {each.source: each.flags for each in store.find() if each.source}


def by_id(columns):
    return {id: {name: columns[name][n] for name in columns} for n, id in enumerate(columns["id"])}


def record_of(document, uuid="job", **labels):
    """As jobflow-remote sends it."""
    pairs = [f"{name}={value}" for name, value in labels.items()]
    output = jsanitize(
        document.model_copy(update={"label_pairs": pairs}), strict=True, enum_values=True
    )
    return {"uuid": uuid, "index": 1, "name": "a job", "output": output}


def add_record(store, record):
    store.job_store.docs_store.update(record, key=["uuid", "index"])


def assert_whole_and_checked(store):
    documents = list(store.find(Stored))
    assert Counter(each.TYPE for each in documents) == TYPES
    assert store.count() == len(documents)
    assert by_id(store.summaries(Stored)) == by_id(summary_columns(documents))
    assert flags_in(store) == FLAGS
    assert [each.source for each in store.find(adsorbate="{C1CO1}")] == ["ring"]
    assert store.ids(adsorbate="CH3CHO") == []
    assert store.summaries(labels={"site": "top"}, fields=["flags"]) == {"flags": [["left_site"]]}
    assert not next(store.find(adsorbate="NH")).verified


def test_every_type_opens_with_the_numbers_that_the_release_gave(released, monkeypatch):
    with open_store(released, create=False) as store:
        assert_whole_and_checked(store)
        table = results_table(store).set_index("id")
    (numbers,) = (row["output"] for row in released_rows() if row.get("name") == "numbers")
    assert set(table.index) == set(numbers)
    for id, expected in numbers.items():
        for name, value in expected.items():
            assert table.loc[id, name] == pytest.approx(value, abs=1e-6)
    atoms = states.strained()
    atoms.calc = EMT()
    force = (atoms.get_forces()[4:8] ** 2).sum(axis=1).max() ** 0.5
    on_slab = table.set_index("source").loc["strained", "slab_force_ev_per_a"]
    assert on_slab == pytest.approx(force, abs=1e-3)
    monkeypatch.setattr(rechecks, "rechecked_fields", None)  # the work is done once
    with open_store(released, create=False) as store:
        assert store.collection.outdated_ids(list(TYPES)) == []
        assert_whole_and_checked(store)


def test_plain_queries_see_the_new_flags_and_names_and_nothing_is_lost(released):
    with open_store(released) as store:
        store.ids()
        rows = store.job_store.docs_store
        for part, name in (("summary", "adsorbate"), ("output", "species")):
            assert rows.query_one({f"{part}.flags": "cut_molecule"})["output"]["source"] == "cut"
            assert rows.query_one({f"{part}.{name}": "{C1CO1}"})["output"]["source"] == "ring"
        assert rows.query_one({"summary.flags": "left_site"})["output"]["source"] == "moved"
        for before in released_rows():
            row = rows.query_one({"uuid": before["uuid"]})
            set_values(row, {each["field"]: each["value"] for each in row.get("replaced", ())})
            assert row["output"] | before["output"] == row["output"]
            assert row | before | {"output": row["output"]} == row


def test_a_result_of_a_model_that_mixes_hubbard_u_gets_that_flag(store):
    sevennet = next(row for row in released_rows() if row["output"]["source"] == "ejected")
    method = Method(**sevennet["output"]["method"])
    on_nickel = vibrate(states.covered(metal="Ni"))
    store.save(on_nickel.model_copy(update={"method": method, "checks_version": 0}))
    assert store.summaries()["flags"] == [[*on_nickel.flags, "mixed_hubbard_u"]]


def test_a_kill_and_two_processes_at_once_do_no_harm(released):
    command = [sys.executable, "-c", UPGRADER, released]
    assert subprocess.run([*command, "die"], check=False).returncode == -9
    with open_store(released, create=False) as store:
        assert 0 < len(store.collection.outdated_ids(list(TYPES))) < sum(TYPES.values())
    both = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    assert [int(process.communicate()[0]) for process in both] == [30, 30]
    with open_store(released, create=False) as store:
        assert_whole_and_checked(store)
        (cut,) = store.collection.find({"summary.source": "cut"})
        assert cut["replaced"] == [{"field": "output.flags", "value": []}]


def test_a_store_that_cannot_be_written_is_read_and_copied_as_if_upgraded(
    released, read_only, tmp_path
):
    with open_store("copy.db") as copy, open_store(read_only(released), create=False) as store:
        assert store.get(next(iter(released_rows()))["_id"][:8]).source == "sound"
        assert_whole_and_checked(store)
        assert not any("summary" in row for row in store.collection.find({}))
        assert copy.copy_from(store, store.ids()) == (sum(TYPES.values()), 0)
        assert_whole_and_checked(copy)
        with pytest.raises(StoreError, match=r"readonly|not authorized"):
            store.remove(store.ids())
    assert "://" in released or Path(released).read_bytes() == FILE.read_bytes()


def test_a_result_that_is_removed_while_it_is_upgraded_stays_removed(released, monkeypatch):
    def upgrade_and_remove(row, get_row):
        other.remove([row["_id"]])
        return upgrade(row, get_row)

    upgrade = upgrading._upgrade
    monkeypatch.setattr(upgrading, "_upgrade", upgrade_and_remove)
    with open_store(released) as store, open_store(released) as other:
        assert store.ids() == []
        assert [row["name"] for row in store.collection.find({})] == [
            "ML vibrations: deleted",
            "numbers",
        ]


def test_a_worker_of_the_release_may_go_on_writing_to_a_file(earlier):
    """It knows nothing of summaries: it deletes a row, inserts one and indexes its text."""
    with open_store(earlier) as store, sqlite3.connect(earlier, isolation_level=None) as old:
        (moved,) = store.collection.find({"_id": store.ids(labels={"site": "top"})[0]})
        (number,) = old.execute("SELECT id FROM field_values WHERE value = 'site=top'").fetchone()
        old.execute("DELETE FROM documents WHERE id = ?", (number,))
        moved["output"]["label_pairs"].append("by=old")
        old.execute("INSERT INTO documents VALUES (?, ?)", (number, bson.encode(moved)))
        cut = next(row for row in released_rows() if row["output"]["source"] == "cut")
        cut["_id"] = cut["uuid"] = cut["output"]["id"] = "c" * 20
        number = old.execute(
            "INSERT INTO documents VALUES (NULL, ?)", (bson.encode(cut),)
        ).lastrowid
        for entry in (("_id", cut["_id"]), ("hessflow", "vibration")):
            old.execute("INSERT INTO field_values VALUES (?, ?, ?)", (*entry, number))
        found = by_id(store.summaries())
    assert found[moved["_id"]]["label_pairs"] == ["site=top", "by=old"]
    assert found["c" * 20]["flags"] == ["cut_molecule"]


def test_a_job_record_becomes_a_result_once_and_stays_as_it_was(store):
    assert store.count() == 0
    StoredProgress(store, DOCUMENT.id).add({"a part": 1})
    records = [record_of(DOCUMENT, "one", by="me"), record_of(DOCUMENT, "two", by="you")]
    for record in records:
        add_record(store, record)
    assert store.lookup(DOCUMENT.id).hessian == DOCUMENT.hessian
    assert store.summaries(adsorbate="O")["label_pairs"] == [["by=me", "by=you"]]
    assert StoredProgress(store, DOCUMENT.id).load() == {}
    store.remove_labels(DOCUMENT.id, ["by=me"])
    assert store.get(DOCUMENT.id).labels == {"by": "you"}
    assert store.job_store.get_output("one") == records[0]["output"]


def test_job_records_in_a_store_that_cannot_be_written_are_results_too(store, location, read_only):
    store.save(DOCUMENT)
    other = DOCUMENT.model_copy(update={"id": "a" * 20})
    add_record(store, record_of(DOCUMENT, "one", by="me"))
    add_record(store, record_of(other, "two"))
    with open_store(read_only(location), create=False) as reader:
        assert reader.get("aaaa") == other
        assert reader.labels(reader.ids()) == {DOCUMENT.id: ["by=me"], other.id: []}
        assert (reader.count(), len(reader.summaries()["id"])) == (2, 2)


def test_a_removed_result_does_not_come_back_from_its_record(store):
    store.save(DOCUMENT)
    add_record(store, record_of(DOCUMENT))
    add_record(store, {"uuid": "theirs", "index": 1, "output": {"id": DOCUMENT.id, "note": "good"}})
    store.remove([DOCUMENT.id])
    assert store.ids() == []
    assert [row["uuid"] for row in store.collection.find({})] == ["theirs"]


def test_nor_if_it_is_removed_while_another_process_indexes_the_record(
    store, location, monkeypatch
):
    def remove_meanwhile(record):
        with open_store(location) as other:
            other.remove([DOCUMENT.id])
        return rows_of(record)

    rows_of = upgrading._rows_of
    monkeypatch.setattr(upgrading, "_rows_of", remove_meanwhile)
    add_record(store, record_of(DOCUMENT))
    assert store.ids() == []


def test_a_reused_result_has_the_new_flags(earlier):
    with open_store(earlier) as store:
        job = MLVibrationMaker("emt", relax=True).make(states.carbon_monoxide(), [8])
        reused = run(job, store)
    assert (reused.source, reused.flags) == ("cut", ["cut_molecule"])


def test_an_ejected_atom_is_shown_as_a_gas(earlier, cli):
    (row,) = cli(f"list --adsorbate NH --store {earlier} --json").rows
    assert "NH* (fcc) and N* (fcc) + H(g)" in cli(f"show {row['id']} --store {earlier}").out


def test_a_search_that_ejected_hydrogen_gives_way_to_the_surface_path(earlier):
    def search():
        maker = SellaRefineMaker(states.SEVENNET)
        return run(maker.make(states.imide(), breaking=[(12, 13)], source="again"), store)

    with open_store(earlier) as store:
        found = search()
        assert (found.verified, found.flags) == (True, [])
        assert found.barriers_ev[0] == pytest.approx(1.23, abs=0.02)
        ends = found.structures(found.search.minima)
        assert [detached_pieces(atoms, [12, 13]) for atoms in ends] == [[], []]
        assert search().provenance == found.provenance
        assert flags_in(store) == FLAGS | {"again": []}
        assert search_statistics(store)[-1]["searches"] == 1
