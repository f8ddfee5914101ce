import json
from dataclasses import replace
from pathlib import Path

import pytest
from jobflow import Flow, Job, job, run_locally
from monty.json import MontyDecoder, MontyEncoder

from hessflow import MLVibrationMaker, run
from hessflow.errors import SettingsError, StructureError
from hessflow.potentials import loading
from tests.sevennet_checkpoints import checkpoint
from tests.systems import on_platinum

EMT = MLVibrationMaker("emt", relax=True)


@job
def highest_frequency(document):
    return document.frequencies_cm[-1]


def test_finished_work_is_reused_and_stored_once(store):
    first = run(EMT.make(on_platinum(), source="first"), store)
    assert run(EMT.make(on_platinum(), adsorbate=[-1], source="second"), store) == first
    assert list(store.find()) == [first]
    assert (store.count(), store.job_store.count()) == (1, 3)  # with the two jobs' records


def test_any_changed_setting_or_structure_is_new_work(store):
    changes = [{}, {"step": 0.01}, {"fmax": 0.02}, {"max_steps": 9}, {"freeze_slab": True}]
    changes += [{"relax": False}, {"relax": False, "transition_state": True}]
    jobs = [replace(EMT, **change).make(on_platinum()) for change in changes]
    unconstrained, heavy = on_platinum(), on_platinum()
    unconstrained.set_constraint()
    heavy.set_masses([195] * 12 + [18])
    jobs += [EMT.make(atoms) for atoms in (on_platinum(height=1.3001), unconstrained, heavy)]
    jobs.append(EMT.make(on_platinum(), "11-12"))
    assert len({run(job, store).id for job in jobs}) == len(list(store.find())) == 11


def test_a_checkpoint_is_known_by_its_content(store):
    def result_id(path):
        return run(MLVibrationMaker(f"sevennet:{path}").make(on_platinum()), store).id

    first = result_id(checkpoint("model.pth"))
    Path("copy.pth").write_bytes(Path("model.pth").read_bytes())
    assert result_id("copy.pth") == first
    assert result_id(checkpoint("model.pth", seed=1)) != first


def test_a_calculator_that_reads_changed_parameters_is_not_reused(monkeypatch, tmp_path):
    Path("from_file.py").write_text(
        "from ase.calculators.morse import MorsePotential\n"
        "def make(): return MorsePotential(r0=2.0, epsilon=float(open('depth').read()))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    ids = []
    for depth in ("1", "2", "1"):
        Path("depth").write_text(depth)
        loading._load.cache_clear()
        ids.append(run(MLVibrationMaker("ase:from_file.make").make(on_platinum())).id)
    assert ids[0] == ids[2] != ids[1]


def test_new_labels_join_a_reused_result_and_replace_none(store):
    run(EMT.make(on_platinum(), labels={"study": "A"}), store)
    run(EMT.make(on_platinum(), labels={"study": "B", "batch": 2}), store)
    for study in "AB":
        (document,) = store.find(labels={"study": study})
        assert document.labels == {"study": "A, B", "batch": "2"}


@pytest.mark.parametrize(
    "adsorbate", [12, {12}, [False] * 12 + [True], on_platinum().symbols == "O"]
)
def test_ways_to_name_the_adsorbate(adsorbate):
    assert run(EMT.make(on_platinum(), adsorbate)).adsorbate_indices == [12]


@pytest.mark.parametrize(("name", "given", "expected"), [("O2", None, 3), ("N2", 3, 3)])
def test_a_pymatgen_molecules_spin_counts_only_where_it_was_chosen(name, given, expected):
    from pymatgen.core import Molecule

    gas = Molecule([name[0]] * 2, [(0, 0, 0), (0, 0, 1.1)], spin_multiplicity=given)
    assert run(EMT.make(gas)).geometry.info["spin"] == expected


def test_jobflow_runs_flows_of_these_jobs_and_powerups_apply(store):
    relaxed = EMT.make(on_platinum())
    again = MLVibrationMaker("emt").make(relaxed.output.geometry)
    last = highest_frequency(again.output)
    flow = Flow([relaxed, again, last])
    flow.update_maker_kwargs({"step": 0.01, "fmax": 1e-4}, class_filter=MLVibrationMaker)
    responses = run_locally(flow, store=store.job_store, log=False, raise_immediately=True)
    assert responses[last.uuid][1].output == pytest.approx(446.3, abs=0.1)
    first, second = store.find()
    assert first.structure_key == second.structure_key


def test_a_job_survives_serialisation():
    made = EMT.make(on_platinum(), range(12, 13), labels={"site": "fcc"})
    copy = json.loads(json.dumps(made, cls=MontyEncoder), cls=MontyDecoder)
    assert isinstance(copy, Job)
    assert run(copy, "a.db").hessian == run(made, "b.db").hessian


def test_a_pymatgen_structure_keeps_its_selective_dynamics():
    from pymatgen.io.ase import AseAtomsAdaptor

    atoms = on_platinum()
    atoms.info.clear()
    document = run(EMT.make(AseAtomsAdaptor.get_structure(atoms)))
    assert document.frequencies_cm == pytest.approx(run(EMT.make(atoms)).frequencies_cm, abs=0.01)


def test_mistakes_are_refused_before_any_job_exists():
    with pytest.raises(SettingsError, match="transition state"):
        replace(EMT, transition_state=True)
    with pytest.raises(SettingsError, match="step is 0"):
        replace(EMT, step=0)
    with pytest.raises(StructureError, match=r"ase\.io\.read"):
        EMT.make("POSCAR")
