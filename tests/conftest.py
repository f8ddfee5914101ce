import atexit
import gc
import logging
import os
import shutil
import tempfile
from pathlib import Path

# Set before jobflow and torch are imported: the tests must never see the developer's own store or
# launchpad, and two test processes share the cores.
os.environ["JOBFLOW_CONFIG_FILE"] = str(Path(__file__).with_name("absent.yaml"))
os.environ.pop("JOBFLOW_JOB_STORE", None)
os.environ.pop("HESSFLOW_STORE", None)
os.environ.pop("FW_CONFIG_FILE", None)
if "PYTEST_XDIST_WORKER" not in os.environ:  # workers inherit the folder, and share its caches
    _scratch = tempfile.mkdtemp(prefix="hessflow-")
    atexit.register(shutil.rmtree, _scratch, ignore_errors=True)
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = _scratch
    _paths = [os.environ.get("PYTHONPATH"), str(Path(__file__).with_name("subprocesses"))]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _paths))
os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"  # as the command line does, to start sooner
os.environ.setdefault("OMP_NUM_THREADS", "1")
if not shutil.which("nvidia-smi"):
    os.environ["TRITON_INTERPRET"] = "1"

import jobflow
import pytest
from hypothesis import settings

from hessflow import open_store
from hessflow.potentials import cache
from tests.command_line import cli  # noqa: F401
from tests.mongod import serving
from tests.needs import missing

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

DATA = Path(os.environ.get("HESSFLOW_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))

cache.MOST_ENTRIES = 1000  # or the tests' own checkpoints would push the published models out

collect_ignore = ["potentials/ocp/test_models.py"]  # `make test-ocp` names it


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the test files import stays for good, so no time goes on searching it for garbage."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


def pytest_collection_modifyitems(items):
    """The long tests of this folder go first, so that the processes end together on short ones."""
    items.sort(key=lambda item: item.path.parent != Path(__file__).parent)


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _own_job_store(monkeypatch):
    """`hessflow worker`, when run in this process, leaves its store in jobflow's settings."""
    monkeypatch.setattr(jobflow.SETTINGS, "JOB_STORE", jobflow.SETTINGS.JOB_STORE)


@pytest.fixture(autouse=True)
def _own_log_level():
    """A worker that is run in this process lowers our level, and jobflow's runner its own."""
    yield
    for name in "hessflow", "jobflow":
        logging.getLogger(name).setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def data():
    """Real DFT outputs, whose licences keep them out of this repository."""
    if not DATA.is_dir():
        missing(f"reference data at {DATA}; set HESSFLOW_TEST_DATA")
    return DATA.resolve()


@pytest.fixture(scope="session")
def mongod(tmp_path_factory):
    yield from serving(tmp_path_factory.mktemp("mongod"))


@pytest.fixture(params=["embedded", "mongodb"])
def location(request, tmp_path):
    """An empty store of each kind."""
    if request.param == "embedded":
        return str(tmp_path / "results.db")
    return request.getfixturevalue("mongod").uri()


@pytest.fixture
def store(location):
    with open_store(location) as opened:
        yield opened
