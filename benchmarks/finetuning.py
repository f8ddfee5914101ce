"""Fine-tune on real DFT Hessians, and test on adsorbates that played no part in the run.

    python -m benchmarks.finetuning DATA FOLDER [--loss difference force]

Every third adsorbate formula, in alphabetical order, is the test set. The run itself splits the
rest into those that it trains on and those that choose the epoch. FOLDER keeps the store and the
checkpoints, so the script resumes.
"""

import argparse
import logging
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from ase.io import read

from hessflow import FineTuneMaker, MLVibrationMaker, compare, import_runs, open_store, run
from hessflow.flows.paired import at_geometry_of
from hessflow.methods.finetuning.examples import TrainingSet, usable_examples
from hessflow.methods.finetuning.losses import Anchor
from hessflow.methods.finetuning.scores import assess, energies_of, errors_of
from hessflow.potentials import load_potential
from hessflow.structures.indices import is_fixed

REFERENCE = "qe:BEEF-vdW"
COLUMNS = "frequency_mae_cm", "frequency_mae_cm_low", "frequency_mae_cm_high"


def labelled_split(store):
    examples, _ = usable_examples(store.find(), named=False, flagged=False)
    tested = sorted({each.family for each in examples})[2::3]
    parts = {
        name: [each for each in examples if (each.family in tested) == (name == "test")]
        for name in ("fit", "test")
    }
    for name, part in parts.items():
        label = {"label_pairs": [f"split={name}"]}
        store.save(*(each.document.model_copy(update=label) for each in part))
    print(f"test set: {len(parts['test'])} systems of {', '.join(tested)}")
    return TrainingSet(REFERENCE, parts["fit"], parts["test"], {})


def force_error(potential, structures):
    """On the free atoms of other materials, against their own DFT."""
    errors = [
        (Anchor.of(potential, atoms).forces - atoms.get_forces())[~is_fixed(atoms)]
        for atoms in structures
    ]
    return abs(np.concatenate(errors)).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--potential", default="sevennet:7net-0")
    parser.add_argument("--loss", nargs="+", default=["difference", "force"])
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("hessflow.methods.finetuning").setLevel(logging.INFO)
    given.folder.mkdir(exist_ok=True)
    with open_store(given.folder / "results.db") as store:
        import_runs(given.data / "ru0001-hessians.db", store, method=REFERENCE)
        data, names = labelled_split(store), {"base": given.potential}
        for loss in given.loss:
            maker, started = FineTuneMaker(given.potential, loss), time.process_time()
            found = run(maker.make(given.folder / f"{loss}.pt", labels={"split": "fit"}), store)
            names[loss] = found.potential
            shown = {"counts", "held_out_adsorbates", "best_epoch", "before", "after", "drift"}
            print(f"{loss}: {time.process_time() - started:.0f} s of CPU", found.doubts)
            print(found.model_dump(include=shown), flush=True)

        rows, others = {}, read(given.data / "oc20-relaxed.traj", ":")
        for title, name in names.items():
            for each in data.held_out:
                run(at_geometry_of(each.document, MLVibrationMaker(name)), store)
            potential = load_potential(name)
            energies = energies_of(potential, data.training + data.held_out)
            rows[title] = dict(
                assess(potential, data, errors_of(potential, data.held_out), energies)
            )
            rows[title]["oc20_force_mae_ev_per_a"] = force_error(potential, others)
        table = compare(store, labels={"split": "test"}).table
    print(pd.DataFrame(rows).round(3).to_string())
    print(table[["kind", "method", "n", *COLUMNS, "gibbs_mae_ev"]].round(3).to_string())


if __name__ == "__main__":
    main()
