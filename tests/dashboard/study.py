"""A store with one of everything that the dashboard shows, some of it under awkward names."""

import json

import numpy as np
from lxml import html

from hessflow import CPESMaker, StudyMaker, run
from hessflow.dashboard.server import create_app
from hessflow.dashboard.source import Source
from hessflow.schemas.geometry import Geometry
from tests.accuracy import REFERENCE
from tests.analysis.reactions.surfaces import NITROGEN, OXYGEN, changed, platinum_results
from tests.methods.saddle.systems import hop, refine
from tests.systems import gold_on_aluminium, on_platinum, vibrate

MARKUP = '=1+1 <img src="/planted.png"><a href="/planted">$x$</a>'
STEPS = "\n".join(["surface = Pt", "method = emt", NITROGEN, OXYGEN])
DFT = {"name": REFERENCE, "backend": "vasp", "fingerprint": "rpbe", "is_dft": True}


def with_hessian(document, method=None, **changes):
    copy = changed(document, 0, method, source=repr(list(changes)))
    return copy.model_copy(update={"hessian": document.hessian.model_copy(update=changes)})


def fill(store):
    found = platinum_results(store)
    store.remove([found.pop(name).id for name in ("O bridge", "hop")])
    found["map"] = run(
        CPESMaker("emt", dft="ase:ase.calculators.emt.EMT").make(on_platinum()), store
    )
    added = {"band": refine(*hop(), freeze_slab=True)}
    added["unstable"] = vibrate(gold_on_aluminium("bridge"))
    for name in ("O fcc", "O hcp", "N fcc", "H fcc", "N N"):
        stiffer = 1.2 * found[name].hessian.matrix
        added[f"DFT {name}"] = with_hessian(found[name], DFT, matrix=stiffer)
    heavy = found["H fcc"].geometry.to_atoms()
    heavy.set_masses([*heavy.get_masses()[:-1], 2.014])
    other = {"name": MARKUP, "fingerprint": "other"}
    added["heavy"] = changed(found["H fcc"], 0, other, geometry=Geometry.from_atoms(heavy))
    only_z = np.diag([0, 0, 9.0])
    added["held"] = with_hessian(found["N fcc"], other, matrix=only_z, held=[0, 1])
    added["markup"] = changed(
        found["O fcc"], 0, other, source=MARKUP, label_pairs=[f"@note{MARKUP}"]
    )
    store.save(*added.values())
    StudyMaker("emt").make(OXYGEN, "Pt(111) 2x2x2", store, name=MARKUP)  # which has yet to run
    return found | added


def client_of(location, token=None, **options):
    return create_app(Source(location), token, **options).test_client()


def page_of(client, path, status=200, **query):
    response = client.get(path, query_string=query or None)
    assert response.status_code == status, response.text
    return html.fromstring(response.text)


def words(element):
    return " ".join(element.text_content().replace("−", "-").split())


def rows_of(table):
    titles, *rows = ([words(cell) for cell in row] for row in table.iter("tr"))
    return [dict(zip(titles, row, strict=True)) for row in rows]


def listed_ids(page):
    links = page.xpath("//*[@id='results']//td[1]/a/@href")
    return [link.removeprefix("/system/").partition("?")[0] for link in links]


def figures_of(page):
    return [json.loads(text) for text in page.xpath("//@data-figure")]
