"""The set-up command, FireWorks' own tools, and the SLURM and Docker files."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from jobflow import job, run_locally
from jobflow.settings import JobflowSettings

from hessflow import open_store, submit
from tests.campaigns import BIN, distinct_jobs, finish, start, states, wait_until
from tests.needs import missing

ROOT = Path(__file__).parents[2]


@pytest.fixture
def home(monkeypatch, tmp_path):
    """A new user's account."""
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("JOBFLOW_CONFIG_FILE")
    return tmp_path / "home"


def test_after_setup_the_screening_script_and_fireworks_own_tools_need_no_options(
    home, uri, mongod
):
    assert mongod.secret not in finish(start("hessflow", "setup", uri))
    for file in (home / ".jobflow.yaml", home / ".fireworks" / "my_launchpad.yaml"):
        assert file.stat().st_mode & 0o077 == 0
    script = ROOT / "workflows" / "screening_campaign.py"
    assert "24 submitted" in finish(start("python", script, "submit", "emt"))
    finish(start("rlaunch", "rapidfire", "--nlaunches", 2))
    assert finish(start("lpad", "get_fws", "-s", "COMPLETED", "-d", "count")).strip() == "2"
    finish(start("hessflow", "worker"))
    assert "24 of 24 done" in finish(start("hessflow", "status"))
    assert finish(start("python", script, "report")).count(" eV") == 24


def test_setup_gives_other_packages_jobs_their_data_store(cli, uri):
    cli(f"setup '{uri}' --folder config")
    store = JobflowSettings(CONFIG_FILE="config/jobflow.yaml").JOB_STORE
    large = job(data="big")(lambda: {"big": [1, 2, 3]})()
    run_locally(large, log=False, store=store, raise_immediately=True)
    assert open_store(uri).job_store.get_output(large.uuid, load=True) == {"big": [1, 2, 3]}


def test_setup_stops_if_another_launchpad_would_be_used(home, uri):
    Path("my_launchpad.yaml").write_text("host: elsewhere")
    assert "would go on using" in start("hessflow", "setup", uri).communicate()[0]
    assert not (home / ".jobflow.yaml").exists()


def test_setup_keeps_what_the_user_had(cli, uri, mongod):
    assert cli(f"setup '{uri}' --folder config").status == 0
    submit(distinct_jobs(1), uri)
    assert cli(f"setup '{uri}' --folder config").status == 0
    assert states(uri) == {"waiting": 1}
    before = Path("config/jobflow.yaml").read_text()
    assert "exists with other settings" in cli(f"setup '{mongod.uri()}' --folder config").err
    assert cli(f"setup '{mongod.uri()}' --folder config --replace").status == 0
    assert Path("config/jobflow.yaml.1.bak").read_text() == before


@pytest.mark.parametrize("file", [".jobflow.yaml", ".fireworks/my_launchpad.yaml"])
def test_a_broken_settings_file_is_not_quoted(home, file):
    (home / file).parent.mkdir(exist_ok=True)
    (home / file).write_text('password: "hunter2\n  host: [')
    output = start("hessflow", "status").communicate()[0]
    assert "cannot read" in output
    assert "hunter2" not in output


def test_qlaunch_starts_a_worker_through_the_slurm_adapter(home, uri, monkeypatch):
    exports = finish(start("hessflow", "setup", uri, "--folder", home / "config"))
    for line in exports.splitlines():
        if line.startswith("export "):
            monkeypatch.setenv(*line.removeprefix("export ").split("="))
    # SLURM itself is absent: this sbatch runs the script that it is given.
    sbatch = home / "sbatch"
    sbatch.write_text(
        '#!/bin/sh\nSLURM_CPUS_PER_TASK=1 bash "$1" >&2\necho Submitted batch job 7\n'
    )
    sbatch.chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}{os.pathsep}{os.environ['PATH']}")
    submit(distinct_jobs(2), uri)
    finish(start("qlaunch", "-q", ROOT / "workflows" / "slurm" / "my_qadapter.yaml", "singleshot"))
    assert "#SBATCH --cpus-per-task=16" in Path("FW_submit.script").read_text()
    assert states(uri) == {"done": 2}


def compose_config(*overrides, **environment):
    command = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(command[0]) or subprocess.call([*command, "version"]):
        missing("Docker Compose; `make test` installs it")
    command += [f"--file={ROOT / 'docker' / name}" for name in ("compose.yaml", *overrides)]
    command += ["config", "--format", "json"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_compose_has_no_built_in_password():
    assert "set MONGO_PASSWORD" in compose_config(MONGO_PASSWORD="").stderr


def test_only_a_worker_that_gets_a_gpu_is_built_for_one():
    def with_gpus(*overrides):
        config = compose_config(*overrides, MONGO_PASSWORD="secret123", WORKER_GPU="2")
        services = json.loads(config.stdout)["services"]
        return {
            name: (service["build"]["args"], service["deploy"]["resources"]["reservations"])
            for name, service in services.items()
            if "gpu" in json.dumps([service.get("deploy"), service.get("build", {}).get("args")])
        }

    assert not with_gpus()
    gpu = {"capabilities": ["gpu"], "driver": "nvidia", "device_ids": ["2"]}
    assert with_gpus("compose.gpu.yaml") == {
        "worker": ({"DEVICE": "gpu", "EXTRAS": "sevennet"}, {"devices": [gpu]})
    }


def test_composes_worker_runs_natively_on_a_database_published_on_loopback(mongod, launchpad):
    services = json.loads(compose_config(MONGO_PASSWORD="secret123").stdout)["services"]
    assert [port["host_ip"] for port in services["mongodb"]["ports"]] == ["127.0.0.1"]
    login = services["mongodb"]["environment"]
    launchpad.connection.admin.command(
        "createUser",
        login["MONGO_INITDB_ROOT_USERNAME"],
        pwd=login["MONGO_INITDB_ROOT_PASSWORD"],
        roles=["root"],
    )
    worker = services["worker"]
    uri = worker["environment"]["HESSFLOW_STORE"].replace(
        "mongodb:27017", f"127.0.0.1:{mongod.port}"
    )
    process = start("hessflow", *worker["command"], HESSFLOW_STORE=uri)
    try:
        submit(distinct_jobs(2), uri)
        wait_until(lambda: states(uri) == {"done": 2})
    finally:
        process.terminate()
    assert "stopped" in finish(process)
