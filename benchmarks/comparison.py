"""Time the accuracy table on MongoDB beside a loop over the documents through ASE.

    python -m benchmarks.comparison --times 10

The store has the paper's size: 4,599 systems by a reference and six potentials. The Hessians are
random, of 1 to 11 atoms on 64. The loop reads only the fields that it needs, and gives no intervals
or baselines. ``--times`` then multiplies the store, for hessflow alone.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from hessflow import compare, open_store
from hessflow.analysis.accuracy.comparison import METRICS
from tests.accuracy import (
    REFERENCE,
    mean_errors,
    noise,
    random_hessian,
    result,
    template,
    through_ase,
)
from tests.mongod import Mongod

SYSTEMS, SADDLES = 4599, 636
MODELS = [f"fairchem:{name}" for name in "abcdef"]


def documents():
    rng = np.random.default_rng(0)
    templates = [
        template(("CON" * 4)[:size], (4, 4, 4)) for size in (1, 2, 3, 4, 5, 5, 6, 6, 7, 8, 9, 11)
    ]
    for number in range(SYSTEMS):
        document, is_saddle = templates[number % len(templates)], number < SADDLES
        true = random_hessian(rng, len(document.hessian.matrix), is_saddle)
        yield result(document, number, REFERENCE, true, is_saddle)
        for model in MODELS:
            yield result(document, number, model, true + noise(rng, len(true), 0.3), is_saddle)


def loop_through_ase(collection):
    fields = "structure_key kind method.name adsorbate_indices geometry.numbers hessian.matrix"
    found = defaultdict(dict)
    for row in collection.find({"hessflow": "vibration"}, [f"output.{f}" for f in fields.split()]):
        one = row["output"]
        numbers = np.take(one["geometry"]["numbers"], one["adsorbate_indices"])
        values = through_ase(numbers, np.array(one["hessian"]["matrix"]), one["kind"] != "minimum")
        found[one["kind"], one["method"]["name"]][one["structure_key"]] = values
    return {
        (kind, method): mean_errors([(own[key], found[kind, REFERENCE][key]) for key in own])
        for (kind, method), own in found.items()
        if method != REFERENCE
    }


def timed_table(uri):
    """In a process of its own, for its peak memory in GB."""
    with open_store(uri, create=False) as store:
        started, cpu = time.perf_counter(), time.process_time()
        table = compare(store, rule="paper").table
        seconds = time.perf_counter() - started
        print(f"hessflow's own CPU time: {time.process_time() - cpu:.2f} s", flush=True)
    return table, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def multiply(collection, times):
    for copy in range(1, times):
        names = "_id", "uuid", "output.id", "summary.id", "summary.structure_key"
        fields = {name: {"$concat": [f"copy{copy}", f"${name}"]} for name in names}
        originals = {"$match": {"hessflow": "vibration", "_id": {"$lt": "copy"}}}
        collection.aggregate([originals, {"$set": fields}, {"$merge": collection.name}])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--times", type=int, default=1)
    times = parser.parse_args().times
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1) as pool,
    ):
        server = Mongod(Path(folder))
        try:
            with open_store(uri := server.uri()) as store:
                count, collection = (
                    store.save_all(documents()),
                    store.job_store.docs_store._collection,
                )
                table, ours, memory = pool.apply(timed_table, [uri])
                started = time.perf_counter()
                expected = loop_through_ase(collection)
                theirs, table = time.perf_counter() - started, table.set_index(["kind", "method"])
                error = max(
                    abs(table.loc[key, list(METRICS)] / row - 1).max()
                    for key, row in expected.items()
                )
                print(
                    f"{count} results: {ours:.2f} s, {memory:.2f} GB; loop {theirs:.1f} s", end=", "
                )
                print(f"{theirs / ours:.0f}×; largest relative difference {error:.0e}", flush=True)
                if times > 1:
                    multiply(collection, times)
                    _, ours, memory = pool.apply(timed_table, [uri])
                    print(f"{store.count()} results: {ours:.1f} s, {memory:.2f} GB")
        finally:
            server.kill()


if __name__ == "__main__":
    main()
