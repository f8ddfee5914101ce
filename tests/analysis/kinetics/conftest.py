import pytest

from hessflow import ReferencesMaker, open_store, run
from tests.analysis.kinetics.peers import unpack_catmap
from tests.analysis.kinetics.steps import FIXATION
from tests.analysis.reactions.surfaces import covered, platinum_results, relaxed, slab
from tests.needs import missing


@pytest.fixture(scope="session")
def platinum(tmp_path_factory):
    """Read-only: N and O on Pt(111) with their saddles, and the gases, by EMT."""
    with open_store(tmp_path_factory.mktemp("kinetics") / "platinum.db") as store:
        platinum_results(store)
        run(ReferencesMaker("emt").make("2 NO(g) + 2 H2(g) -> N2(g) + 2 H2O(g)"), store)
        yield store


@pytest.fixture(scope="session")
def metals(tmp_path_factory):
    """Read-only: N and O on three rigid surfaces, and the gases, by EMT."""
    with open_store(tmp_path_factory.mktemp("kinetics") / "metals.db") as store:
        for metal in "Cu", "Pt", "Au":
            clean = slab(metal, free_layers=0)
            for adatom in "NO":
                relaxed(covered(adatom, "fcc", clean), store, {"surface": metal})
            run(ReferencesMaker("emt").make(FIXATION, clean), store)
        yield store


@pytest.fixture(scope="session")
def catmap(data, tmp_path_factory):
    """CatMAP's source, whose licence keeps it out of this repository."""
    if not (archive := data.parent / "peers" / "catmap.tar.gz").exists():
        missing(f"CatMAP at {archive}")
    return unpack_catmap(archive, tmp_path_factory.mktemp("catmap"))
