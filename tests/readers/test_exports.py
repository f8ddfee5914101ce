"""An exported database gives another store the same results."""

import ase.db
import pytest

from hessflow import MLVibrationMaker, export, import_runs, open_store, run
from hessflow.flows.references import ReferencesMaker
from hessflow.readers.ase_database import SUMMARY, WHOLE
from hessflow.schemas.document import Stored
from hessflow.schemas.flags import Flag
from tests.analysis.reactions.surfaces import OXYGEN, covered, first_row, relaxed, slab


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    with open_store(tmp_path_factory.mktemp("study") / "results.db") as store:
        relaxed(covered(), store, {"study": "a"})
        relaxed(covered(), store, {"study": "b"})
        unfinished = MLVibrationMaker("emt", relax=True, max_steps=1)
        run(unfinished.make(covered(site="hcp"), labels={"site": "hcp"}), store)
        run(ReferencesMaker("emt").make([OXYGEN], slab()), store)
        yield store


def contents(store):
    return {document.id: document for document in store.find(Stored)}


def test_results_flags_labels_and_clean_slabs_come_back_whole(study):
    assert export(study, "out.db") == 3
    assert "unconverged" in ase.db.connect("out.db").get("flags").flags
    with open_store("other.db") as other:
        assert {outcome.status for outcome in import_runs("out.db", other)} == {"imported"}
        assert contents(other) == contents(study)
        assert first_row(OXYGEN, other).equals(first_row(OXYGEN, study))


def test_a_filter_keeps_the_clean_slab(study):
    export(study, "out.db", labels={"study": "a"})
    assert [row.formula for row in ase.db.connect("out.db").select()] == ["Pt8O", "Pt8"]


@pytest.mark.parametrize("change", ["only the summary", "another energy", "another kind"])
def test_flags_survive_when_the_document_is_made_anew(study, change):
    export(study, "out.db", labels={"site": "hcp"})
    row = ase.db.connect("out.db").get(1)
    atoms, data = row.toatoms(), dict(row.data)
    atoms.calc.results["energy"] += change == "another energy"
    if change == "only the summary":
        del data[WHOLE]
    ase.db.connect("edited.db").write(atoms, data=data, note="mine", blank=" ")
    with open_store("other.db") as other:
        import_runs("edited.db", other, transition_state=change == "another kind")
        (document,) = other.find()
    assert Flag.UNCONVERGED in document.flags
    assert document.energy_ev == atoms.get_potential_energy()
    assert (document.kind == "minimum") == (change != "another kind")
    assert document.labels == {"site": "hcp", "note": "mine"}


@pytest.mark.parametrize(("shift", "has_left"), [(0.3, False), (1.6, True)])
def test_a_summary_that_has_only_the_shift_tells_a_left_site(cli, study, shift, has_left):
    export(study, "out.db", labels={"site": "hcp"})
    row = ase.db.connect("out.db").get(1)
    data = {key: value for key, value in row.data.items() if key != WHOLE}
    data[SUMMARY]["adsorbate_shift_a"] = shift
    del data[SUMMARY]["left_site"]
    ase.db.connect("summaries.db").write(row.toatoms(), data=data)
    with open_store("other.db") as other:
        import_runs("summaries.db", other)
        assert [document.left_site for document in other.find()] == [has_left]
    assert ("moved" in cli("list --store other.db").out) == has_left
