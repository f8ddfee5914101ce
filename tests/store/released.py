"""Run by the first release, as ``python -m tests.store.released FILE``, this wrote released.db.

It has every type of document, and the other rows that a store may hold.
"""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import bson
import jobflow
from ase.build import molecule

import hessflow as hf
from tests import states

FILE = Path(__file__).with_name("released.db")
MORE = {"labels": {"study": "more"}}


def released_rows():
    """As that release also wrote them to MongoDB."""
    with closing(sqlite3.connect(f"file:{FILE}?mode=ro", uri=True)) as file:
        return [bson.decode(body) for (body,) in file.execute("SELECT body FROM documents")]


def references(store):
    """Nine minima with a "DFT" Hessian each."""
    dft = hf.CalculatorVibrationMaker(states.EMT, step=0.05)
    for metal in ("Pt", "Pd", "Ni"):
        for atom in "OCN":
            relaxing = hf.MLVibrationMaker("emt", relax=True)
            minimum = hf.run(relaxing.make(states.covered(atom, metal=metal), **MORE), store)
            hf.run(dft.make(minimum.geometry, **MORE), store)


def write_store(path):
    states.write_store(path)
    with hf.open_store(path) as store, TemporaryDirectory() as folder:
        references(store)
        hf.calibrate(store, "emt", labels=MORE["labels"])
        hf.run(hf.FineTuneMaker(states.SEVENNET, epochs=1).make(f"{folder}/a.pth", **MORE), store)
        oxygen, on_bridge = states.covered(), states.covered(site="bridge", height=1.4)
        for job in (
            hf.MLVibrationMaker("emt", relax=True).make(molecule("O2"), **MORE),
            hf.CalculatorSinglePointMaker(states.EMT).make(oxygen[:-1], **MORE),
            hf.CPESMaker("emt", grid=True, spacing=1.5, dft=states.EMT).make(oxygen, **MORE),
            hf.SellaRefineMaker("emt", dft=states.EMT).make(on_bridge, **MORE),
        ):
            hf.run(job, store)
        # jobflow keeps these jobs' records. The second result is then deleted without its record.
        kept, deleted = (
            hf.MLVibrationMaker("emt").make(states.covered(height=height), source=name, **MORE)
            for name, height in (("recorded", 1.2), ("deleted", 1.25))
        )
        jobflow.run_locally([kept, deleted], False, store.job_store, raise_immediately=True)
        store.job_store.docs_store.remove_docs(
            {"hessflow": "vibration", "output.source": "deleted"}
        )
        # What that release makes of its results, as the output of somebody's own job.
        table = hf.results_table(store).set_index("id")
        numbers = table[["energy_ev", "gibbs_correction_ev", "frequencies_cm"]].to_dict("index")
        theirs = jobflow.Job(dict, function_args=[numbers], name="numbers")
        jobflow.run_locally(theirs, False, store.job_store, raise_immediately=True)


if __name__ == "__main__":
    write_store(sys.argv[1])
