"""The paper's table 1: errors of Gibbs corrections at 300 K, from its databases of VASP Hessians.

In the environment of docs/ocp.md, with the databases from github.com/jmusiel/gibby:
    python workflows/table_1.py --minima VALIDATION.db --transition-states NEB.db

The weights are downloaded on first use. If interrupted, run it again and it goes on.
"""

import argparse

import numpy as np
import pandas as pd

import hessflow
from hessflow import at_geometry_of, load_potential

MODELS = [
    "ocp:EquiformerV2-153M-S2EF-OC20-All+MD",
    "ocp:EquiformerV2-31M-S2EF-OC20-All+MD",
    "ocp:GemNet-dT-S2EF-OC20-All",
    "ocp:PaiNN-S2EF-OC20-All",
    "ocp:SchNet-S2EF-OC20-All",
]
TERMS = ["zpe_mae_ev", "ts_mae_ev", "cp_integral_mae_ev", "gibbs_mae_ev"]


def terms(result, offset=0.0):
    matrix = result.hessian.matrix + offset * np.eye(len(result.hessian.matrix))
    hessian = result.hessian.model_copy(update={"matrix": matrix})
    found = hessflow.gibbs_correction(result.model_copy(update={"hessian": hessian}), rule="paper")
    return pd.Series([found.zpe_ev, found.ts_ev, found.cp_integral_ev, found.gibbs_correction_ev])


def corrected_rows(comparison, store, method, offset):
    for kind, pairs in comparison.pairs.query("method == @method").groupby("kind"):
        errors = pd.DataFrame(
            abs(terms(store.get(own), offset) - terms(store.get(true)))
            for own, true in zip(pairs["id"], pairs["reference_id"], strict=True)
        )
        yield [kind, f"{method} corrected", len(pairs), *errors.mean()]


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--minima", required=True)
parser.add_argument("--transition-states")
parser.add_argument("--potentials", nargs="+", default=MODELS)
parser.add_argument("--offset", type=float, default=-0.240, help="eV/Å², for the first potential")
parser.add_argument("--method", default="vasp:RPBE", help="the databases' DFT")
parser.add_argument("--store", default="table_1.db")
given = parser.parse_args()
makers = [hessflow.MLVibrationMaker(name) for name in given.potentials]

with hessflow.open_store(given.store) as store:
    outcomes = hessflow.import_runs(given.minima, store, method=given.method)
    if saddles := given.transition_states:
        outcomes += hessflow.import_runs(saddles, store, method=given.method, transition_state=True)
    for outcome in filter(lambda each: each.reason, outcomes):
        print(f"{outcome.source} is left out: {outcome.reason}")
    references = [store.get(each.id) for each in outcomes if each.id]
    for maker in makers:
        load_potential(maker.potential)  # a model that is missing should fail once
        for reference in filter(lambda each: each.kind != "gas", references):
            try:
                hessflow.run(at_geometry_of(reference, maker), store)
            except hessflow.HessflowError as error:
                print(f"{reference.source} is left out for {maker.potential}: {error}")
    # The paper keeps systems with imaginary modes, and drops those modes.
    names = [maker.potential for maker in makers]
    comparison = hessflow.compare(store, methods=names, rule="paper", flagged=True)
    table = comparison.table[["kind", "method", "n", *TERMS]]
    corrected = corrected_rows(comparison, store, names[0], given.offset)
    table = pd.concat([table, pd.DataFrame(corrected, columns=table.columns)])

print(table.sort_values(["kind", "gibbs_mae_ev"]).round(3).to_string(index=False))
