"""Time every view of `hessflow dashboard` on 50,000 results and as many jobs in MongoDB.

    python -m benchmarks.dashboard [--store FILE_OR_URI]

Most results are random Hessians of 1 to 11 atoms on 64, by a reference and six potentials, on
alloys of 40 metals. Beside them are 100 energy maps, 100 gases and a real EMT study on Pt(111).
A time runs from the request to the last byte of the page; the browser's drawing is not in it.
"first" is a view's first request, and "again" the median of three more. "changed" is the request
straight after another process has added one result and removed another, which it must notice.
"""

import argparse
import itertools
import re
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode, urlsplit
from urllib.request import urlopen

import numpy as np
import psutil
from ase.data import chemical_symbols

from hessflow import CPESDocument, CPESMaker, copy_results, open_store, run, run_study, submit
from hessflow.dashboard.routes import PAGES
from hessflow.engines.campaign.launchpad import open_launchpad
from hessflow.schemas.study import StudyRecord
from tests.accuracy import REFERENCE, noise, random_hessian, result, template
from tests.analysis.reactions.surfaces import changed, platinum_results
from tests.campaigns import distinct_jobs, kill, start
from tests.mongod import Mongod
from tests.systems import on_platinum

ADSORBATES = ["O", "N", "CO", "CON", *(("CON" * 4)[:size] for size in (4, 5, 5, 6, 7, 8, 9, 11))]
METALS = [*chemical_symbols[21:32], *chemical_symbols[39:51], *chemical_symbols[66:83]]
MODELS = [f"fairchem:{name}" for name in "abcdef"]
PLATINUM = "Pt(111) 2x2x2"
CYCLE = [
    "temperature = 700",
    "O2(g) + 2* -> 2 O*",
    "N2(g) + 2* -> ^0.9eV -> 2 N*",
    "N* + O* -> ^0.5eV -> NO(g) + 2*",
]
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
        ended = {"state": state, "updated_on": "2025-01-01T00:00:00"}
        own = {  # as distinct jobs have
            path: {"$concat": [f"${path}", {"$toString": "$fw_id"}]}
            for path in ("spec._hessflow.key", "spec._hessflow.structures")
        }
        rest = {"$set": ended | own}, {"$unset": "_id"}, {"$merge": "fireworks"}
        launchpad.fireworks.aggregate([*number, *rest])
        failed = {"state": "FIZZLED", "spec._exception_details": {"_stacktrace": "KeyError: 'S'"}}
        launchpad.fireworks.update_many({"fw_id": {"$lte": count // 100}}, {"$set": failed})


def plant(store, count):
    store.save_all(random_results(count // COPIES))
    multiply(store.job_store.docs_store._collection)
    real, mapped = platinum_results(store), run(CPESMaker("emt").make(on_platinum("H")), store)
    for number in range(1, 100):
        store.save(*(changed(each, number / 100) for each in (mapped, real["H2"])))
    run_study(CYCLE, [PLATINUM, "Cu(111) 2x2x2"], "emt", store)


def views_of(store):
    steps = "\n".join([f"surface = {PLATINUM}", "method = emt", *CYCLE[1:]])
    large = next(store.find(method=REFERENCE, adsorbate="C4N3O4")).id
    oxygen = next(store.find(method="emt", adsorbate="O", labels={"surface": PLATINUM})).id
    views = {
        "campaign": "/",
        "failures": "/failures?job=1",
        "results": "/results",
        "results, page 900": "/results?page=900",
        "results, searched": "/results?search=fairchem:c+CO*+Au&flag=none",
        "results by G at 500 K": "/results?sort=gibbs_correction_ev&temperature=500",
        "system": f"/system/{large}",
        "system with a map": f"/system/{store.ids(CPESDocument)[0]}",
        "surfaces": "/surfaces",
        "surface": f"/surface/{oxygen}",
        "studies": "/studies",
        "study": f"/study/{store.ids(StudyRecord)[0]}",
        "accuracy": "/accuracy",
        "accuracy at 500 K": "/accuracy?temperature=500",
        "accuracy of CO": "/accuracy?adsorbate=CO",
        "reactions": f"/reactions?{urlencode({'steps': steps, 'temperature': 500})}",
        "CSV of everything": "/results.csv",
    }
    covered = {urlsplit(path).path.split("/")[1] for path in views.values()}
    assert covered >= {route.path.split("/")[1] for route in PAGES.values()}
    return views


def timed(url):
    started = time.perf_counter()
    with urlopen(url) as response:
        body = response.read()
    seconds = time.perf_counter() - started
    assert b'role="alert"' not in body or "/failures" in url, url  # a file has no launchpad
    return seconds, body


def measure(store):
    views, gas = views_of(store), next(store.find(kind="gas", adsorbate="H2"))
    extras = (changed(gas, 2 + number) for number in itertools.count())
    store.save(extra := next(extras))
    server = start("hessflow", "dashboard", "--store", store.location, "--port", 0, "--no-token")
    try:
        started = time.perf_counter()
        base = server.stdout.readline().split()[1].rstrip("/")
        timed(base)
        print(f"From the command to the first page: {time.perf_counter() - started:.1f} s")
        times = {name: [timed(base + path)[0]] for name, path in views.items()}
        for name, path in views.items():
            times[name].append(statistics.median(timed(base + path)[0] for _ in range(3)))
        print(f"{'seconds':24} first  again  changed")
        for name, path in views.items():
            before, old = timed(f"{base}/revision")[1], extra
            store.remove([old.id])
            store.save(extra := next(extras))
            seconds, body = timed(base + path)
            if shown := re.search(rb'data-revision="(.*?)"', body):
                assert before != shown[1] == timed(f"{base}/revision")[1], name
            else:
                assert (extra.id.encode() in body, old.id.encode() in body) == (True, False)
            print("{:24}{:6.2f}{:7.2f}{:9.2f}".format(name, *times[name], seconds))
        print(f"Memory: {psutil.Process(server.pid).memory_info().rss / 2**30:.2f} GB")
    finally:
        kill(server)
        store.remove([extra.id])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--results", type=int, default=50_000)
    parser.add_argument("--store", help="Measure on this one, which is filled if it is empty.")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        store = arguments.store and stack.enter_context(open_store(arguments.store))
        if not (store and store.count()):
            mongod = Mongod(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            stack.callback(mongod.kill)
            planted = stack.enter_context(open_store(uri := mongod.uri()))
            plant(planted, arguments.results)
            if store:
                copy_results(planted, store)
            else:
                plant_jobs(uri, arguments.results)
                store = planted
        print(f"{store.count()} results")
        measure(store)


if __name__ == "__main__":
    main()
