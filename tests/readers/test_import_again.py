"""Importing a run again with the option that was forgotten."""

import ase.db
import pytest
from ase.calculators.emt import EMT
from ase.io import write
from ase.vibrations import Vibrations

import hessflow
from hessflow.readers.ase_database import WHOLE
from hessflow.schemas.flags import Flag
from tests.systems import on_platinum


@pytest.fixture(autouse=True)
def _cache(_own_folder):
    atoms = on_platinum(size=(2, 2, 2))
    write("relaxed.traj", atoms)
    atoms.calc = EMT()
    Vibrations(atoms, [len(atoms) - 1]).run()


def import_runs(*arguments, **options):
    return hessflow.import_runs(*arguments, **{"step": 0.01} | options)


def test_naming_the_unknown_method_leaves_one_result(store):
    import_runs("vib", store, labels={"site": "fcc"})
    assert [each.method.name for each in store.find()] == ["unknown"]
    (named,) = import_runs("vib", store, method="qe:PBE")
    (result,) = store.find()
    assert (result.id, result.method.name, result.labels) == (named.id, "qe:PBE", {"site": "fcc"})
    (again,) = import_runs("vib", store)
    assert (again.status, again.id, store.count()) == ("reused", named.id, 1)


@pytest.mark.parametrize("step", [0.01, 0.02])
def test_a_step_that_may_have_been_guessed_is_flagged_until_it_is_given(step):
    (first,) = import_runs("vib", "first.db", labels={"site": "fcc"})
    with hessflow.open_store("first.db") as source, hessflow.open_store("old.db") as store:
        document = source.get(first.id)
        store.save(document.model_copy(update={"checks_version": 0}))
        assert Flag.GUESSED_STEP in store.get(first.id).flags
        import_runs("vib", store, step=step)
        (result,) = store.find()
    assert (result.flags, result.labels) == (document.flags, {"site": "fcc"})
    assert result.hessian.matrix == pytest.approx(document.hessian.matrix * 0.01 / step)


@pytest.mark.parametrize(
    "change", [{"step": 0.02}, {"transition_state": True}, {"method": "qe:RPBE"}]
)
def test_any_other_change_keeps_both_and_names_the_earlier(change, cli, caplog):
    (first,) = import_runs("vib", "hessflow.db", method="qe:PBE")
    (second,) = import_runs("vib", "hessflow.db", **{"method": "qe:PBE"} | change)
    assert f"store.remove({first.id!r}.split())" in caplog.text
    assert len(cli("list --json").rows) == 2
    cli(f"remove {first.id}")
    assert [row["id"] for row in cli("list --json").rows] == [second.id]


def test_an_export_of_summaries_neither_clears_a_guessed_step_nor_hides_it(store):
    (first,) = import_runs("vib", "first.db")
    hessflow.export("first.db", "out.db")
    ase.db.connect("summaries.db").write(
        row := ase.db.connect("out.db").get(1),
        data={key: value for key, value in row.data.items() if key != WHOLE},
    )
    import_runs("summaries.db", "first.db")
    with hessflow.open_store("first.db") as source:
        document = source.get(first.id)
    assert Flag.GUESSED_STEP not in document.flags
    store.save(document.model_copy(update={"checks_version": 0}))
    import_runs("summaries.db", store)
    (kept,) = store.find()
    assert Flag.GUESSED_STEP in kept.flags
    assert kept.displacements == document.displacements

    with hessflow.open_store("fresh.db") as fresh:
        import_runs("summaries.db", fresh)
        assert [Flag.GUESSED_STEP in each.flags for each in fresh.find()] == [True]
        (right,) = import_runs("vib", fresh, step=0.02)
        import_runs("summaries.db", fresh)
        assert [each.id for each in fresh.find()] == [right.id]
