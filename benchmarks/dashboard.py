"""Time every view of `hessflow dashboard` on 50,000 results and as many jobs in MongoDB.

    python -m benchmarks.dashboard

Most results are random Hessians of 1 to 11 atoms on 64, by a reference and six potentials, on
alloys of 40 metals. Beside them are 100 energy maps, 100 gases and a real EMT mechanism on Pt(111).
A time runs from the request to the last byte of the page; the browser's drawing is not in it.
"first" is a view's first request, "again" the median of five more, and "changed" the first one
after a result has been added and noticed.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import numpy as np
import psutil
from ase.data import chemical_symbols

from hessflow import CPESMaker, open_store, run, submit
from hessflow.engines.campaign.launchpad import open_launchpad
from tests.accuracy import REFERENCE, noise, random_hessian, result, template
from tests.analysis.reactions.surfaces import NITROGEN, OXYGEN, changed, platinum_results
from tests.campaigns import distinct_jobs, kill, start
from tests.mongod import Mongod
from tests.systems import on_platinum

ADSORBATES = ["O", "N", "CO", "CON", *(("CON" * 4)[:size] for size in (4, 5, 5, 6, 7, 8, 9, 11))]
METALS = [*chemical_symbols[21:32], *chemical_symbols[39:51], *chemical_symbols[66:83]]
MODELS = [f"fairchem:{name}" for name in "abcdef"]
COPIES = 10  # made by the server, since storing 50,000 results takes minutes


def random_results(count):
    rng, templates = np.random.default_rng(0), [template(each, (4, 4, 4)) for each in ADSORBATES]
    for number in range(-(-count // (len(MODELS) + 1))):
        document, is_saddle = templates[number % len(templates)], number % 7 == 0
        true = random_hessian(rng, len(document.hessian.matrix), is_saddle)
        alloy = {"surface_elements": sorted(rng.choice(METALS, 2, replace=False).tolist())}
        for method in (REFERENCE, *MODELS):
            matrix = true + noise(rng, len(true), 0.3 * (method != REFERENCE))
            yield result(document, number, method, matrix, is_saddle, **alloy)


def multiply(collection):
    """Each copy is a system of its own."""
    for copy in range(1, COPIES):
        fields = {
            name: {"$concat": [f"f{copy}", f"${name}"]}
            for part in ("output", "summary")
            for name in (f"{part}.id", f"{part}.structure_key", f"{part}.formula")
        }
        fields |= {"_id": fields["output.id"], "uuid": fields["output.id"], "is_copy": True}
        originals = {"hessflow": "vibration", "is_copy": None}
        collection.aggregate([{"$match": originals}, {"$set": fields}, {"$merge": collection.name}])


def plant_jobs(uri, count):
    submit(distinct_jobs(1), uri, uri)
    with open_launchpad(uri) as launchpad:
        number = {"$set": {"fw_id": {"$range": [2, count + 1]}}}, {"$unwind": "$fw_id"}
        state = {"$cond": [{"$lt": ["$fw_id", 0.9 * count]}, "COMPLETED", "READY"]}
        rest = {"$set": {"state": state}}, {"$unset": "_id"}, {"$merge": "fireworks"}
        launchpad.fireworks.aggregate([*number, *rest])


def plant(store, count):
    """The views, by name."""
    store.save_all(random_results(count // COPIES))
    multiply(store.job_store.docs_store._collection)
    real, mapped = platinum_results(store), run(CPESMaker("emt").make(on_platinum("H")), store)
    for number in range(1, 100):
        store.save(*(changed(each, number / 100) for each in (mapped, real["H2"])))
    steps = "\n".join(["surface = Pt", "method = emt", OXYGEN, NITROGEN])
    return {
        "campaign": "/",
        "results": "/results",
        "results, page 900": "/results?page=900",
        "results, searched": "/results?search=fairchem:c+au12&flag=none",
        "results by G at 500 K": "/results?sort=gibbs_correction_ev&temperature=500",
        "system": f"/system/{next(store.find(method=REFERENCE, adsorbate='C4N3O4')).id}",
        "system with a map": f"/system/{mapped.id}",
        "accuracy": "/accuracy",
        "accuracy at 500 K": "/accuracy?temperature=500",
        "accuracy of CO": "/accuracy?adsorbate=CO",
        "reactions": f"/reactions?{urlencode({'steps': steps, 'temperature': 500})}",
        "CSV of everything": "/results.csv",
    }, real["H2"]


def timed(url):
    started = time.perf_counter()
    with urlopen(url) as response:
        body = response.read()
    seconds = time.perf_counter() - started
    assert b'role="alert"' not in body, url
    return seconds


def measure(uri, views, add_a_result):
    server = start("hessflow", "dashboard", "--store", uri, "--port", 0, "--no-token")
    try:
        started = time.perf_counter()
        base = server.stdout.readline().split()[1].rstrip("/")
        timed(base)
        print(f"From the command to the first page: {time.perf_counter() - started:.1f} s")
        times = {name: [timed(base + path)] for name, path in views.items()}
        for name, path in views.items():
            times[name].append(statistics.median(timed(base + path) for _ in range(5)))
        revision, started = urlopen(f"{base}/revision").read(), time.perf_counter()
        add_a_result()
        while urlopen(f"{base}/revision").read() == revision:
            time.sleep(0.2)
        print(f"A new result is noticed after {time.perf_counter() - started:.1f} s")
        print(f"{'seconds':24} first  again  changed")
        for name, path in views.items():
            print("{:24}{:6.2f}{:7.2f}{:9.2f}".format(name, *times[name], timed(base + path)))
        print(f"Memory: {psutil.Process(server.pid).memory_info().rss / 2**30:.2f} GB")
    finally:
        kill(server)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--results", type=int, default=50_000)
    count = parser.parse_args().results
    with tempfile.TemporaryDirectory() as folder:
        mongod = Mongod(Path(folder))
        try:
            with open_store(uri := mongod.uri()) as store:
                views, gas = plant(store, count)
                plant_jobs(uri, count)
                print(f"{store.count()} results, {count} jobs")
                started = time.perf_counter()
                store.summaries(fields=["id", "created_at", "label_pairs"])
                print(f"One check for changes: {time.perf_counter() - started:.2f} s")
                measure(uri, views, lambda: store.save(changed(gas, 2)))
        finally:
            mongod.kill()


if __name__ == "__main__":
    main()
