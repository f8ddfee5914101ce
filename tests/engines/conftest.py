import os
from pathlib import Path

import pytest

from hessflow.engines.campaign.launchpad import open_launchpad


@pytest.fixture
def uri(mongod):
    return mongod.uri()


@pytest.fixture
def launchpad(uri):
    with open_launchpad(uri) as opened:
        yield opened


@pytest.fixture
def calculators(monkeypatch, tmp_path):
    """Potentials for workers, as ``ase:scripted.NAME``, that report and obey files here."""
    Path("scripted.py").write_text(f"""
import os, pathlib, time
from ase.calculators.emt import EMT

HERE = pathlib.Path({str(tmp_path)!r})

class Counted(EMT):
    def __init__(self):
        super().__init__()
        with open(HERE / "loads", "a") as file:
            print(os.environ.get("OMP_NUM_THREADS"), file=file)

class Held(EMT):
    calls = 0
    def calculate(self, *args):
        self.calls += 1
        if self.calls > 1:  # the first call comes before the store is searched
            (HERE / "started").touch()
            while not (HERE / "go").exists():
                time.sleep(0.02)
        super().calculate(*args)

class Fatal(EMT):
    def calculate(self, *args):
        os.kill(os.getpid(), 9)

class Failing(EMT):
    def calculate(self, *args):
        raise RuntimeError(os.environ["FAILURE"])

class Leaky(EMT):
    def calculate(self, *args):
        raise RuntimeError("cannot log in to " + os.environ["LEAKED"])
""")
    for folder in (Path(__file__).parents[2], tmp_path):
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
