import pytest

from hessflow import open_store
from tests.methods.finetuning.references import calculate, small_sevennet


@pytest.fixture(scope="session")
def references(tmp_path_factory):
    folder = tmp_path_factory.mktemp("references")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        documents = list(calculate(folder))
    assert not [each.flags for each in documents if each.flags]
    return documents


@pytest.fixture
def stocked(references):
    """The store that commands use by default."""
    with open_store("hessflow.db") as store:
        store.save(*references)
        yield store


@pytest.fixture(scope="session")
def sevennet(tmp_path_factory):
    return small_sevennet(tmp_path_factory.mktemp("models") / "base.pth")
