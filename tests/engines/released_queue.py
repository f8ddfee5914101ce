"""Make released_queue.json.gz: a launchpad and its store, with a half-finished campaign.

The file was written by commit d1b2d99. To write it again, put that commit's ``src`` first on
PYTHONPATH and run ``python -m tests.engines.released_queue``.
"""

import gzip
import io
import os
import tempfile
from contextlib import chdir
from pathlib import Path

import jobflow
from ase.build import fcc111
from ase.constraints import FixAtoms
from bson import json_util
from fireworks import FWorker
from fireworks.core.rocket import Rocket
from jobflow import Flow

import hessflow
from hessflow.engines.campaign.launchpad import open_launchpad
from tests.mongod import Mongod
from tests.systems import gold_on_aluminium, on_platinum

FILE = Path(__file__).absolute().with_suffix(".json.gz")
DATABASE = "released_queue"
EMT = "ase:ase.calculators.emt.EMT"


def campaign():
    """Each job or flow, and how many of its jobs have run."""

    def oxygen(height):
        return on_platinum(height=height, size=(2, 2, 2))

    def case(name):
        return {"labels": {"case": name}}

    first = hessflow.MLVibrationMaker("emt", relax=True).make(oxygen(1.3))
    second = hessflow.MLVibrationMaker("emt", step=0.01).make(first.output.geometry, **case("next"))
    yield Flow([first, second]), 1
    shared = hessflow.CalculatorVibrationMaker("ase:tests.dft_codes.Logged", jobs=2)
    yield shared.make(oxygen(1.3), **case("shared")), 1
    yield hessflow.CalculatorSinglePointMaker(EMT).make(oxygen(1.3), **case("point")), 0
    cpes = hessflow.CPESMaker("emt", grid=True, spacing=1.4, jobs=2, dft=EMT)
    yield cpes.make(oxygen(1.3), **case("map")), 1
    yield cpes.make(on_platinum("N", size=(2, 2, 2)), **case("map with points")), 5
    saddle = hessflow.SellaRefineMaker("emt", dft=EMT)
    yield saddle.make(gold_on_aluminium("bridge"), **case("saddle")), 1
    yield hessflow.SellaRefineMaker("emt").make(gold_on_aluminium("bridge"), **case("again")), 0
    slab = fcc111("Pt", (2, 2, 2), vacuum=8)
    slab.set_constraint(FixAtoms(range(4)))
    yield hessflow.ReferencesMaker("emt").make_for(["N2"], slab, **case("reference")), 0
    for maker in (hessflow.DFTVibrationMaker, hessflow.DFTSinglePointMaker):
        vasp = maker(write_input_set_kwargs={"potcar_spec": True})
        yield vasp.make(oxygen(1.3), **case("vasp")), 0
    yield hessflow.FineTuneMaker("sevennet:7net-0").make("/tmp/tuned.pth", adsorbate="CO"), 0


def write(uri):
    with open_launchpad(uri) as launchpad:
        jobflow.SETTINGS.JOB_STORE = hessflow.open_store(uri).job_store
        for work, finished in campaign():
            first = hessflow.submit(work, uri, uri)[0].fw_id
            for _ in range(finished):
                newest = FWorker(query={"fw_id": {"$gte": first}})
                assert Rocket(launchpad, newest, None).run(err_file=io.StringIO())
        where = {"host": "node", "ip": "127.0.0.1", "launch_dir": "/scratch"}
        launchpad.launches.update_many({}, {"$set": where})
        names = launchpad.db.list_collection_names()
        collections = {name: list(launchpad.db[name].find()) for name in sorted(names)}
    text = json_util.dumps(collections).replace(str(Path.cwd()), "/scratch")
    FILE.write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        server = Mongod(folder)
        try:
            os.environ["CALLS"] = str(Path("calls").absolute())
            write(server.uri(DATABASE))
        finally:
            server.kill()
