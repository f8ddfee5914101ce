"""The tutorial's blocks in bash, as they are written but for the potential and the ports."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pandas as pd
import psutil
import pytest

from tests.campaigns import BIN, kill, wait_until
from tests.jobs.vasp.runs import finished_run
from tests.manual import read
from tests.mongod import free_port
from tests.systems import emt_relaxed, on_platinum

LANGUAGES = {"sh": "{}", "python": "python - <<'PYTHON'\n{}PYTHON\n"}


@pytest.fixture
def shell(tmp_path):
    """Starts a script, in a home of its own so that `setup` writes there."""
    if not shutil.which("mongod"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no mongod; `make test` installs it")
    environment = os.environ | {"HOME": str(tmp_path), "COLUMNS": "200"}
    environment["PATH"] = f"{BIN}{os.pathsep}{environment['PATH']}"
    del environment["JOBFLOW_CONFIG_FILE"]
    started = []

    def start(script):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        command = ["bash", "-e", "-c", script]
        started.append(
            subprocess.Popen(command, env=environment, start_new_session=True, **options)
        )
        return started[-1]

    yield start
    for process in started:
        kill(process)
    lock = tmp_path / "db" / "mongod.lock"  # a forked mongod has left their process groups
    if lock.exists() and (pid := lock.read_text().strip()) and psutil.pid_exists(int(pid)):
        psutil.Process(int(pid)).kill()


def test_the_tutorial(shell):
    for adatom in "CNH":
        for size in [(2, 2, 1), (2, 2, 2), (2, 3, 2)]:
            atoms = emt_relaxed(on_platinum(adatom, size=size))
            finished_run(f"dft-runs/{adatom}{len(atoms)}", atoms)
    *study, last = (
        LANGUAGES[block.language].format(block.text) for block in read("docs/tutorial.md")
    )
    script = "".join(study)
    for old, new in {"sevennet:7net-0": "emt", "27017": free_port(), "8050": 0}.items():
        assert old in script
        script = script.replace(old, str(new))

    running, output = shell(script), ""
    while not (address := re.search(r"(http://127.0.0.1:\d+/)\?token=\w+", output)):
        line = running.stdout.readline()
        assert line, output
        output += line
    assert "4 of 4 done" in output
    assert re.search(r"hop: O\* -> TS -> O\* .* eyring", output)
    assert "emt: 9 paired" in output
    assert "hessflow gibbs --calibration" in output
    assert "<svg" in Path("steps.svg").read_text()
    assert Path("accuracy.png").read_bytes().startswith(b"\x89PNG")
    results = pd.read_csv("results.csv").set_index("source")
    assert results.loc["fcc.traj → hcp.traj", "verified"]
    assert sorted(results.loc["fcc.traj", "type"]) == ["cpes", "vibration"]

    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
    assert "4 of 4 done" in browser.open(address[0]).read().decode()
    assert 'id="steps"' in browser.open(f"{address[1]}reactions").read().decode()

    assert shell(last).wait() == 0
    wait_until(lambda: not Path("db/mongod.lock").read_text())  # as a clean stop leaves it
