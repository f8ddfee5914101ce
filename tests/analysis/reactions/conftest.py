import pytest

from hessflow import open_store
from hessflow.errors import CommandLineWording, worded_for
from tests.analysis.reactions.surfaces import platinum_results


@pytest.fixture(autouse=True)
def _remedies_as_options():
    with worded_for(CommandLineWording()):
        yield


@pytest.fixture(scope="session")
def results(tmp_path_factory):
    with open_store(tmp_path_factory.mktemp("reactions") / "results.db") as store:
        yield platinum_results(store), store


@pytest.fixture(scope="session")
def documents(results):
    return results[0]


@pytest.fixture(scope="session")
def platinum(results):
    """Read-only: O, N and H on Pt(111) with their saddles, gases and clean slab, by EMT."""
    return results[1]


@pytest.fixture
def scratch(tmp_path):
    with open_store(tmp_path / "hessflow.db") as store:
        yield store
