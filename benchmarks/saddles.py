"""Count and time verified saddles beside plain Sella with the paper's settings.

    OMP_NUM_THREADS=1 python -m benchmarks.saddles DATA/alloy-reactions.db results.jsonl

Each result is appended to the file, so a run can be stopped and resumed. Times are CPU seconds with
a warm model. hessflow's include its verification; the baseline's end geometry is put through the
same verification at no charge.

The baseline runs on the tuned forces, which equal the stock ones, and each force call is then
charged at the stock calculator's time for that structure. `--stock` runs the first few on the stock
calculator itself, to test that estimate.
"""

import argparse
import json
import tempfile
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from ase.geometry import find_mic

from benchmarks.saddle_baseline import baseline, reactions, seconds_per_call, starts
from hessflow import open_store, run
from hessflow.jobs.saddle import SellaRefineMaker
from hessflow.methods.saddle.band import peaks
from hessflow.methods.saddle.calculation import has_collapsed, relaxed_ends
from hessflow.methods.saddle.reaction import Reaction
from hessflow.methods.saddle.space import SearchSpace
from hessflow.methods.saddle.verify import IntendedStep, changes_between, verify
from hessflow.potentials import load_potential
from hessflow.schemas.flags import Flag
from hessflow.schemas.saddle import Frames

POTENTIAL = "sevennet:7net-0"
KEY = ["side", "start", "moving", "name"]


def scores(verdict, barrierless, changed_bonds, rows):
    intended = tuple(sorted(rows["TS"].data.bonds_TS[0][:2]))
    return {
        "stationary": verdict.converged,
        "verified": verdict.verified,
        "barrierless": barrierless,
        "solved": verdict.verified or barrierless,
        "right_bond": verdict.verified and intended in changed_bonds,
        "exact_ends": verdict.end_points == "given",
    }


def ours(images, rows):
    with tempfile.TemporaryDirectory() as folder, open_store(f"{folder}/results.db") as store:
        started = time.process_time()
        document = run(SellaRefineMaker(POTENTIAL).make(images if images[1:] else images[0]), store)
        seconds = time.process_time() - started
    search, calls = document.search, document.provenance.force_calls
    changed = search.broken_bonds + search.formed_bonds
    judged = scores(search.verdict, Flag.BARRIERLESS in document.flags, changed, rows)
    return judged | {"seconds": seconds, "force_calls": calls, "flags": document.flags}


def judged(record, images, rows):
    """hessflow's verdict on where the baseline ended."""
    reaction = Reaction.of(images)
    system, moving = reaction.system, reaction.moving
    space = SearchSpace(load_potential(POTENTIAL), system.atoms, moving, system.indices)
    ends = relaxed_ends(space, reaction.images)[0] if images[1:] else None
    positions = np.array(record["positions"])[moving]
    verdict, _, minima = verify(
        space, positions, 0.01, IntendedStep(ends, reaction.images[[0, -1]])
    )
    barrierless = False
    if ends is not None and not verdict.verified:
        path = np.array(record["band"])[:, moving]
        moves = find_mic(np.diff(path, axis=0).reshape(-1, 3), system.atoms.cell)[0]
        path[1:] = path[0] + moves.reshape(path[1:].shape).cumsum(axis=0)
        band = Frames(positions=path, energies_ev=record["band_energies"])
        flat = next(peaks(space, band), None) is None
        barrierless = flat or has_collapsed(space, reaction.images, ends)
    changed = changes_between(space, *minima.positions) if minima else {}
    stock_forces = record["force_calls"] * record["stock_call_seconds"]
    seconds = record["seconds"] - record["force_seconds"] + stock_forces
    cost = {"seconds": seconds, "force_calls": record["force_calls"]}
    return scores(verdict, barrierless, changed, rows) | cost


def measure(side, images, rows, earlier):
    tuned, stock = load_potential(POTENTIAL), load_potential(POTENTIAL, tuned=False)
    if side == "hessflow":
        return ours(images, rows)
    if side == "plain Sella":
        return judged(earlier, images, rows)
    per_call = {"stock_call_seconds": seconds_per_call(images[0], stock)}
    return baseline(images, stock if side == "stock" else tuned) | per_call


def report(records):
    table = pd.DataFrame(records).set_index(KEY).sort_index()
    counts = ["stationary", "verified", "barrierless", "solved", "right_bond", "exact_ends"]
    sides = [side for side in ("hessflow", "plain Sella") if side in table.index]
    both = table.loc[sides, [*counts, "force_calls", "seconds"]]
    groups = both.astype(float).groupby(["start", "moving", "side"])
    totals = groups.sum().assign(reactions=groups.size())
    totals[["force_calls", "seconds"]] = totals[["force_calls", "seconds"]].div(totals.verified, 0)
    print("Force calls and seconds are per verified saddle.", totals.round(1).to_string(), sep="\n")
    if "stock" in table.index:
        real = table.loc["stock"]
        estimate = table.loc["plain Sella"].reindex(real.index)
        sums = pd.concat({"stock": real, "estimate": estimate}, axis=1).swaplevel(axis=1)
        groups = sums[["force_calls", "seconds"]].groupby(["start", "moving"])
        print(groups.sum().assign(reactions=groups.size()).round(1).to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("database")
    parser.add_argument("results", type=Path)
    parser.add_argument("--guesses", type=int, default=60, help="reactions from a shaken saddle")
    parser.add_argument("--ends", type=int, default=20, help="reactions from their end points")
    parser.add_argument("--stock", type=int, nargs=2, default=(0, 0), help="how many of each")
    parser.add_argument("--tuning", action="store_true", help="use the tuning set")
    parser.add_argument("--alone", action="store_true", help="leave out the baseline")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    arguments.results.touch()
    lines = map(json.loads, arguments.results.read_text().splitlines())
    records = {tuple(record[name] for name in KEY): record for record in lines}
    warm_up = reactions(arguments.database, tuning=True)[1]
    for side in ("hessflow", "baseline"):
        measure(side, starts(warm_up, "guess", "adsorbate"), warm_up, None)
    chosen = reactions(arguments.database, arguments.tuning)
    all_sides = "baseline", "hessflow", "plain Sella", "stock"
    for side in ["hessflow"] if arguments.alone else all_sides:
        counts = arguments.stock if side == "stock" else (arguments.guesses, arguments.ends)
        for start, count in zip(("guess", "ends"), counts, strict=True):
            for rows, moving in product(chosen[:count], ("adsorbate", "surface")):
                if (key := (side, start, moving, rows["TS"].name)) not in records:
                    earlier = records.get(("baseline", *key[1:]))
                    result = measure(side, starts(rows, start, moving), rows, earlier)
                    records[key] = dict(zip(KEY, key, strict=True)) | result
                    with arguments.results.open("a") as file:
                        print(json.dumps(records[key]), file=file)
    report(list(records.values()))


if __name__ == "__main__":
    main()
