"""Names, downloads and energy conventions, without fairchem-core 1."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from hessflow.errors import PotentialError
from hessflow.potentials.names import PotentialName
from hessflow.potentials.ocp.checkpoints import energy_convention, find_checkpoint

MODEL = "EquiformerV2-31M-S2EF-OC20-All+MD"
NORMALISED = {"transforms": {"normalizer": {"energy": {"mean": -0.7554450631141663}}}}


def named(text):
    return PotentialName.parse(f"ocp:{text}")


@pytest.fixture
def server(monkeypatch, tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(403 if self.path == "/denied" else 200)
            self.send_header("Content-Length", "99" if self.path == "/cut" else "7")
            self.end_headers()
            self.wfile.write(b"weights")

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


def test_a_model_is_downloaded_whole_and_once(server, tmp_path):
    for path, problem in [("denied", "403"), ("cut", "92 bytes did not arrive")]:
        with pytest.raises(PotentialError, match=f"cannot download .*{problem}.*save it as"):
            find_checkpoint(named(MODEL), {MODEL: f"{server}/{path}"})
        assert not list((tmp_path / "hessflow" / "ocp").iterdir())
    for path in "whole", "denied":
        found = find_checkpoint(named(MODEL), {MODEL: f"{server}/{path}"})
        assert found.read_bytes() == b"weights"


def test_only_models_of_energies_and_forces_on_surfaces_are_offered():
    usable = [MODEL, "GemNet-OC-S2EFS-OC20->OC22"]
    others = ["PaiNN-IS2RE-OC20-All", "SchNet-S2EF-force-only-OC20-All", "PaiNN-S2EF-ODAC"]
    for name in [*others, "absent.pt"]:
        with pytest.raises(PotentialError) as refusal:
            find_checkpoint(named(name), dict.fromkeys(usable + others, ""))
        assert str(refusal.value).endswith(f"the models are {', '.join(usable)}")


@pytest.mark.parametrize(
    ("text", "dataset", "expected"),
    [
        (MODEL, {}, "adsorption"),
        ("GemNet-OC-S2EFS-OC20+OC22", {}, "total"),
        ("own.pt", NORMALISED | {"format": "trajectory_lmdb"}, "adsorption"),
        ("own.pt", NORMALISED | {"format": "oc22_lmdb"}, "total"),
        ("own.pt:Total", NORMALISED, "total"),
        ("own.pt:adsorption", {}, "adsorption"),
    ],
)
def test_what_the_energies_count_from(text, dataset, expected):
    Path("own.pt").touch()
    assert energy_convention(named(text), dataset) == expected


@pytest.mark.parametrize(
    ("text", "dataset", "message"),
    [
        ("own.pt", NORMALISED | {"format": "ase_db"}, "own.pt:adsorption or .*own.pt:total"),
        ("own.pt", {"format": "lmdb"}, "does not tell"),
        ("own.pt:oc20", {}, "one of adsorption, total"),
        (f"{MODEL}:total", {}, "has no task 'total'"),
    ],
)
def test_that_is_never_guessed(text, dataset, message):
    Path("own.pt").touch()
    with pytest.raises(PotentialError, match=message):
        energy_convention(named(text), dataset)
