"""Every Maker under jobflow-remote, whose jobs run on a machine with no database."""

import tempfile
from pathlib import Path

import pytest
from jobflow import JobStore
from jobflow.core.flow import get_flow
from jobflow.core.reference import find_and_resolve_references
from jobflow_remote.jobs.data import IN_FILENAME, OUT_FILENAME, get_initial_job_doc_dict
from jobflow_remote.jobs.run import run_remote_job
from jobflow_remote.remote.data import (
    get_remote_in_file,
    get_remote_store,
    resolve_job_dict_args,
    update_store,
)
from monty.serialization import loadfn

from hessflow import (
    CalculatorSinglePointMaker,
    CalculatorVibrationMaker,
    CPESMaker,
    DFTSinglePointMaker,
    DFTVibrationMaker,
    FineTuneMaker,
    MLVibrationMaker,
    PairedVibrationMaker,
    ReferencesMaker,
    SellaRefineMaker,
    open_store,
    run,
)
from hessflow.store.embedded import EmbeddedStore
from hessflow.store.mongodb import job_store_settings
from tests.dashboard.study import client_of
from tests.jobs.vasp.runs import install_stand_in
from tests.methods.saddle.systems import BARRIER, gold
from tests.systems import on_platinum

EMT = "ase:ase.calculators.emt.EMT"
SMALL = (2, 2, 2)


def run_remotely(work, location, remote_jobstore=None):
    """Upload, run and download each job as jobflow-remote's runner does. Returns the output."""
    if "://" in location:
        store = JobStore.from_dict_spec(job_store_settings(location))
    else:
        store = JobStore(EmbeddedStore(location))
    store.connect()
    for job, parents in get_flow(work, allow_external_references=True).iterflow():
        folder = Path(tempfile.mkdtemp(dir=".")).absolute()
        queued = get_initial_job_doc_dict(job, parents, "1", "cluster", None, None, 0)
        resolve_job_dict_args(queued["job"], store)
        remote_store = get_remote_store(store, folder, remote_jobstore)
        uploaded = get_remote_in_file(queued["job"], remote_store, queued)
        (folder / IN_FILENAME).write_bytes(uploaded.read())
        run_remote_job(folder)
        downloaded = loadfn(folder / OUT_FILENAME)
        if downloaded["error"]:
            raise RuntimeError(downloaded["error"])
        update_store(store, get_remote_store(store, folder, remote_jobstore), queued["db_id"])
        if replacement := downloaded["response"].replace:
            run_remotely(replacement, location, remote_jobstore)
        store = JobStore.from_dict(store.as_dict())  # update_store has closed it
        store.connect()
    return find_and_resolve_references(work.output, store)


@pytest.fixture(autouse=True)
def _quiet(monkeypatch):
    """Each job would add its log handlers to this process for good."""
    for name in ("initialize_logger", "initialize_remote_run_log"):
        monkeypatch.setattr(f"jobflow_remote.jobs.run.{name}", lambda: None)


@pytest.mark.parametrize("remote_jobstore", [None, {"store": "maggma_json"}])
def test_shares_of_a_dft_hessian_are_passed_on_and_not_repeated(monkeypatch, remote_jobstore):
    monkeypatch.setenv("CALLS", str(calls := Path("calls").absolute()))
    maker = CalculatorVibrationMaker("ase:tests.dft_codes.Logged", jobs=3)
    remote = run_remotely(maker.make(on_platinum(size=SMALL)), "remote.db", remote_jobstore)
    assert len(calls.read_text()) == 7
    local = run(maker.make(on_platinum(size=SMALL)), "local.db")
    assert (remote.id, remote.hessian) == (local.id, local.hessian)


def test_a_map_with_shares_and_dft_energies():
    maker = CPESMaker("emt", grid=True, spacing=1.4, jobs=2, dft=EMT)
    remote = run_remotely(maker.make(on_platinum(size=SMALL)), "remote.db")
    local = run(maker.make(on_platinum(size=SMALL)), "local.db")
    assert (remote.id, remote.sampling) == (local.id, local.sampling)
    assert remote.dft.energies_ev == pytest.approx(remote.sampling.energies_ev)
    assert open_store("remote.db").count() == open_store("local.db").count()


def test_a_saddle_with_its_dft_check():
    flow = SellaRefineMaker("emt", dft=EMT).make(gold("bridge", (0.05, 0, 0)))
    remote = run_remotely(flow, "remote.db")
    assert remote.barriers_ev[0] == pytest.approx(BARRIER, abs=2e-4)
    assert remote.dft.saddle.energy_ev == pytest.approx(remote.hessian.energy_ev)
    assert open_store("remote.db").get(remote.id) == remote


def test_single_points_and_vasp(monkeypatch, tmp_path):
    install_stand_in(tmp_path, monkeypatch)
    atoms, no_potcar = on_platinum(size=SMALL), {"write_input_set_kwargs": {"potcar_spec": True}}
    paired = PairedVibrationMaker([MLVibrationMaker("emt")], DFTVibrationMaker(**no_potcar))
    output = run_remotely(paired.make(atoms), "remote.db")
    (ml,), dft = output["ml"], output["dft"]
    assert open_store("remote.db").get(dft.id) == dft
    assert dft.structure_key == ml.structure_key
    assert dft.frequencies_cm == pytest.approx(ml.frequencies_cm, abs=0.5)
    for maker in (DFTSinglePointMaker(**no_potcar), CalculatorSinglePointMaker(EMT)):
        point = run_remotely(maker.make(atoms), "remote.db")
        assert point.energy_ev == pytest.approx(ml.hessian.energy_ev, abs=1e-5)


def test_fine_tuning_says_that_it_needs_a_store():
    with pytest.raises(RuntimeError, match="fine-tuning reads its Hessians from the store"):
        run_remotely(FineTuneMaker("sevennet:7net-0").make("tuned.pth"), "remote.db")


def test_the_results_reach_commands_filters_and_the_dashboard(cli, location):
    slab = on_platinum(size=SMALL)[:-1]
    Path("steps.txt").write_text("0.5 O2(g) + * -> O*\n")

    def study():
        relaxed = MLVibrationMaker("emt", relax=True).make(on_platinum(size=SMALL), labels={"a": 1})
        return relaxed, ReferencesMaker("emt").make(Path("steps.txt"), slab)

    for work in study():
        run_remotely(work, location)
    oxygen, _ = (run(work, "local.db") for work in study())

    def both(command):
        return [cli(f"{command} --store '{each}' --json").rows for each in (location, "local.db")]

    (remote,), (local,) = both("list --adsorbate O --label a=1")
    assert (remote["id"], remote["frequencies_cm"]) == (local["id"], local["frequencies_cm"])
    (remote,), (local,) = both("reactions steps.txt")
    assert remote == local
    assert remote["delta_g_ev"] is not None
    shown = cli(f"show {oxygen.short_id} --store '{location}'").out
    assert f"{oxygen.frequencies_cm[-1]:.0f}" in shown
    assert oxygen.short_id in client_of(location).get("/").text
