"""Accuracy against real DFT Hessians, raw and calibrated, and the coverage of the error bars.

    python -m benchmarks.calibration DATA/ru0001-hessians.db sevennet:7net-0 sevennet:7net-l3i5

For the coverage, each adsorbate in turn is taken out of the store before calibrating.
"""

import sys
import tempfile
import warnings

import numpy as np

from hessflow import (
    MLVibrationMaker,
    calibrate,
    compare,
    gibbs_correction,
    import_runs,
    open_store,
    run,
)
from hessflow.analysis.accuracy.comparison import METRICS
from hessflow.flows.paired import at_geometry_of

REFERENCE = "qe:BEEF-vdW"


def coverage(pairs, folder):
    covered = []
    for formula in {true.adsorbate_formula for _, true in pairs}:
        with open_store(tempfile.mkdtemp(dir=folder) + "/without.db") as store:
            store.save(*(one for pair in pairs for one in pair if one.adsorbate_formula != formula))
            fit = calibrate(store)
        for own, true in (pair for pair in pairs if pair[1].adsorbate_formula == formula):
            corrected = gibbs_correction(own, calibration=fit)
            error = corrected.gibbs_correction_ev - gibbs_correction(true).gibbs_correction_ev
            covered.append(abs(error) <= corrected.error_ev)
    return np.mean(covered)


def main(file, *potentials):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, open_store(f"{folder}/results.db") as store:
        import_runs(file, store, method=REFERENCE)
        truths = [one for one in store.find() if one.kind != "gas" and not one.flags]
        for maker in map(MLVibrationMaker, potentials):
            pairs = [(run(at_geometry_of(true, maker), store), true) for true in truths]
            print(f"{maker.potential}: 90% bars cover {coverage(pairs, folder):.0%}")
        table = compare(store, calibrated=True).table
    print(
        table[["kind", "method", "n", *METRICS, "gibbs_mae_ev_low", "gibbs_mae_ev_high"]]
        .round(3)
        .to_csv()
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
