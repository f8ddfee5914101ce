"""Results that were stored before today's checks. tests/states.py made them."""

import shutil
from pathlib import Path

import pytest
from ase.calculators.emt import EMT

from hessflow import MLVibrationMaker, SellaRefineMaker, open_store, run
from hessflow.analysis.saddles import search_statistics
from hessflow.methods import rechecks
from hessflow.store import rechecking
from hessflow.store.digests import Digest
from hessflow.store.embedded import EmbeddedStore
from hessflow.store.rows import CHECKED, MARKER
from hessflow.structures.changes import detached_pieces
from tests import states

FLAGS = {
    "sound": [],
    "moved": [],
    "cut": ["cut_molecule"],
    "reconstructed": ["reconstructed"],
    "ring": ["imaginary_mode", "large_force", "desorbed"],
    "strained": ["large_force", "strained_slab"],
    "ejected": ["desorbed"],
}


@pytest.fixture
def earlier():
    return Path(shutil.copy(Path(__file__).with_name("before_checks.db"), "earlier.db"))


@pytest.fixture
def rows(earlier):
    with EmbeddedStore(str(earlier)) as file:
        return [row for row in file.query() if MARKER in row]


def flags_in(store):
    return {each.source: each.flags for each in store.find()}


def test_documents_digests_and_filters_agree_and_are_derived_once(store, rows, monkeypatch):
    store.add_rows(rows)
    monkeypatch.setattr(rechecking, "KEPT_AT_ONCE", 1)
    for _ in range(2):
        digests = sorted(map(Digest._make, store.digests()))
        found = {each.source: each for each in store.find()}
        assert digests == sorted(map(Digest.of, found.values()))
        assert flags_in(store) == FLAGS
        assert [each.source for each in store.find(adsorbate="{C1CO1}")] == ["ring"]
        assert len(store.digests(adsorbate="{C1CO1}")) == 1
        assert store.digests(adsorbate="CH3CHO") == []
        assert store.entries([found["moved"].id])[0]["flags"] == "left_site"
        assert not found["ejected"].verified
        monkeypatch.setattr(rechecks, "rechecked_fields", None)
    atoms = states.strained()
    atoms.calc = EMT()
    expected = (atoms.get_forces()[4:8] ** 2).sum(axis=1).max() ** 0.5
    assert found["strained"].slab_force == pytest.approx(expected, abs=1e-3)
    for row in rows:
        kept = store.job_store.docs_store.query_one({"_id": row["_id"]})
        assert kept == row | {CHECKED: kept[CHECKED]}


def test_a_result_that_is_removed_while_it_is_read_stays_removed(store, rows, monkeypatch):
    store.add_rows(rows)
    monkeypatch.setattr(rechecking, "KEPT_AT_ONCE", len(rows))
    reading = store.find()
    store.remove([next(reading).id])
    list(reading)
    assert store.count() == len(rows) - 1


def test_a_store_that_cannot_be_written_is_checked_too(earlier, monkeypatch):
    monkeypatch.setattr(rechecking, "KEPT_AT_ONCE", 1)
    before = earlier.read_bytes()
    with open_store(earlier, create=False) as store:
        store.job_store.docs_store._collection.execute("PRAGMA query_only = ON")
        assert flags_in(store) == FLAGS
    assert earlier.read_bytes() == before


def test_a_reused_result_has_the_new_flags(earlier):
    with open_store(earlier) as store:
        job = MLVibrationMaker("emt", relax=True).make(states.carbon_monoxide(), [8])
        reused = run(job, store)
    assert (reused.source, reused.flags) == ("cut", ["cut_molecule"])


def test_an_ejected_atom_is_shown_as_a_gas(earlier, cli):
    (row,) = cli(f"list --kind transition_state --store {earlier} --json").rows
    assert "NH* and N* + H(g)" in cli(f"show {row['id']} --store {earlier}").out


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
