"""The paper's figure 3: fine-tune on minima alone, and then with transition states as well.

    python workflows/finetuning.py STORE --potential sevennet:7net-omni:oc20 --hold-out CO OH

The store holds DFT Hessians of both kinds. Each run writes a checkpoint and a figure of its errors
by epoch. If interrupted, run it again and it goes on.
"""

import argparse

import hessflow
from hessflow import at_geometry_of

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("store")
parser.add_argument("--potential", required=True)
parser.add_argument("--hold-out", nargs="+", required=True, help="adsorbates that have minima")
parser.add_argument("--epochs", type=int, default=hessflow.FineTuneMaker.epochs)
given = parser.parse_args()
maker = hessflow.FineTuneMaker(given.potential, epochs=given.epochs)

with hessflow.open_store(given.store, create=False) as store:
    potentials = [maker.potential]
    for name, kind in ("minima", "minimum"), ("both", None):
        tuned = hessflow.run(maker.make(f"{name}.pt", hold_out=given.hold_out, kind=kind), store)
        hessflow.finetuning_figure(tuned).savefig(f"{name}.png", dpi=200)
        potentials.append(tuned.potential)
        for doubt in tuned.doubts:
            print(f"{name}: {doubt}")
    # The last run's held-out systems are of both kinds, and neither model trained on them.
    held_out = {"held_out_of": tuned.id}
    for reference in map(store.get, tuned.held_out_ids):
        for potential in potentials:
            job = at_geometry_of(reference, hessflow.MLVibrationMaker(potential), labels=held_out)
            hessflow.run(job, store)
    table = hessflow.compare(store, methods=potentials, labels=held_out).table

errors = ["frequency_mae_cm", "lowest_frequency_mae_cm", "gibbs_mae_ev"]
print(table[["kind", "method", "n", *errors]].round(3).to_string(index=False))
