"""Fine-tune with SOAP or with torch's Adam, and print the error on the held-out systems.

    python -m benchmarks.optimisers DATA soap 0.004
    python -m benchmarks.optimisers DATA adam 0.001

All else is equal: the split, the loss, the schedule, and each layer's rate in proportion to its
weights. The test set of benchmarks.finetuning plays no part.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import torch

from benchmarks.finetuning import REFERENCE, labelled_split
from hessflow import FineTuneMaker, import_runs, open_store, run
from hessflow.potentials import training


def main(data, optimiser, rate):
    warnings.simplefilter("ignore")
    if optimiser == "adam":
        training.Soap = lambda groups, _: torch.optim.Adam(groups)
    with tempfile.TemporaryDirectory() as folder, open_store(f"{folder}/results.db") as store:
        import_runs(Path(data, "ru0001-hessians.db"), store, method=REFERENCE)
        labelled_split(store)
        maker = FineTuneMaker("sevennet:7net-0", learning_rate=float(rate))
        found = run(maker.make(f"{folder}/model.pt", labels={"split": "fit"}), store)
    first, last = found.epochs[1], found.epochs[-1]
    print(
        f"{optimiser} at {rate}: frequency MAE {found.before.frequency_mae_cm:.0f} to "
        f"{found.after.frequency_mae_cm:.0f} cm⁻¹ in epoch {found.best_epoch}; Gibbs MAE "
        f"{1000 * found.after.gibbs_mae_ev:.0f} meV; loss {first.loss:.2f} to {last.loss:.2f}; "
        f"slab forces moved {found.drift.slab_force_ev_per_a:.3f} eV/Å; "
        f"{found.provenance.compute_seconds:.0f} s"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
