"""A campaign that the first release left half finished; released_queue.py says what is in it."""

import gzip
from pathlib import Path

import pytest
from bson import json_util

from hessflow import open_store
from hessflow.engines.campaign.launchpad import prepare
from hessflow.engines.campaign.status import job_statuses
from hessflow.schemas.document import Stored
from tests.engines.released_queue import DATABASE, FILE
from tests.jobs.vasp.runs import install_stand_in
from tests.methods.saddle.systems import BARRIER


@pytest.fixture
def uri(mongod):
    return mongod.uri(DATABASE)


def test_the_queued_jobs_of_every_maker_run(uri, launchpad, work, monkeypatch, tmp_path):
    install_stand_in(tmp_path, monkeypatch)
    monkeypatch.setenv("CALLS", str(calls := Path("calls").absolute()))
    for name, rows in json_util.loads(gzip.decompress(FILE.read_bytes())).items():
        if rows:
            launchpad.db[name].insert_many(rows)
    prepare(launchpad)
    work(uri)

    (unfinished,) = (job for job in job_statuses(launchpad) if job.state != "done")
    assert unfinished.name == "fine-tuning: tuned.pth"
    assert "no DFT Hessians match" in unfinished.error  # it asks for CO
    with open_store(uri) as store:

        def case(name):
            found = store.find(Stored, labels={"case": name})
            return sorted(found, key=lambda each: each.provenance.created_at)

        (following,) = case("next")
        (relaxed,) = (each for each in store.find(adsorbate="O") if each.relaxation)
        assert following.structure_key == relaxed.structure_key

        (shared,), (point,) = case("shared"), case("point")
        assert len(calls.read_text()) == 4  # the other 3 of the 7 were done
        assert shared.hessian.energy_ev == pytest.approx(point.energy_ev)
        vasp = {each.TYPE: each for each in case("vasp")}
        assert vasp["single_point"].energy_ev == pytest.approx(point.energy_ev, abs=1e-5)
        assert vasp[shared.TYPE].frequencies_cm == pytest.approx(shared.frequencies_cm, abs=0.5)

        for name in ("map", "map with points"):
            plain, checked = case(name)
            assert checked.dft.of == plain.id
            assert checked.dft.energies_ev == pytest.approx(plain.sampling.energies_ev)

        search, checked = case("saddle")
        assert checked.dft.saddle.energy_ev == pytest.approx(search.hessian.energy_ev)
        assert case("again")[0].barriers_ev[0] == pytest.approx(BARRIER, abs=2e-4)
        assert {each.formula for each in case("reference")} == {"Pt8", "N2"}
