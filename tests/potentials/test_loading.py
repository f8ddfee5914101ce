import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import pytest

from hessflow.errors import PotentialError
from hessflow.potentials import load_potential, loading
from hessflow.potentials.names import PotentialName
from hessflow.potentials.sevennet.potential import _published_checkpoint
from tests.sevennet_checkpoints import checkpoint
from tests.systems import on_platinum


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("7net-0", "unknown potential.*sevennet:7net-0"),
        ("sevennet:", "unknown potential"),
        ("emt:fast", "unknown potential"),
        ("sevennet:7net-9", "neither a checkpoint file nor a SevenNet model.*7net-l3i5"),
        ("sevennet:/no/such.pth", "neither a checkpoint file"),
        ("sevennet:7net-0:oc20", "has no tasks"),
        ("sevennet:7net-mf-0", "needs a task.*PBE"),
        ("sevennet:7net-mf-0:oc20", "has no task 'oc20'.*R2SCAN"),
        ("ase:no_such_module.make", "cannot import"),
        ("ase:collections.OrderedDict", "not an ASE calculator"),
        ("ase:math.sqrt", r"calling math.sqrt\(\) failed"),
    ],
)
def test_a_wrong_name_is_explained(name, message):
    with pytest.raises(PotentialError, match=message):
        load_potential(name)


def test_a_file_that_is_no_checkpoint():
    Path("notes.pth").write_text("hello")
    with pytest.raises(PotentialError, match="is not a SevenNet checkpoint"):
        load_potential("sevennet:notes.pth")


def test_a_failed_download_is_explained(monkeypatch):
    def offline(name):
        raise ConnectionError

    monkeypatch.setattr("sevenn.util.pretrained_name_to_path", offline)
    with pytest.raises(PotentialError, match="cannot download 7net-omni"):
        load_potential("sevennet:7net-omni:oc20")


def test_workers_that_start_together_download_a_model_once(monkeypatch, tmp_path, capsys):
    content, target = Path(checkpoint("model.pth")).read_bytes(), f"{tmp_path}/omni/model.pth"

    def slowly(_):
        time.sleep(0.2)
        yield content

    get = Mock(return_value=Mock(headers={}, iter_content=slowly))
    monkeypatch.setattr("requests.get", get)
    monkeypatch.setattr("sevenn._const.SEVENNET_omni", target)
    monkeypatch.setattr("sevenn._const.CHECKPOINT_DOWNLOAD_LINKS", {target: "the address"})
    with ThreadPoolExecutor(4) as workers:
        paths = list(
            workers.map(_published_checkpoint, [PotentialName("sevennet", "7net-omni")] * 4)
        )
    assert [each.read_bytes() for each in paths] == [content] * 4
    assert get.call_count == 1
    assert not capsys.readouterr().out


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "fairchem", None)
    loading._load.cache_clear()
    with pytest.raises(PotentialError, match=r'pip install "\.\[fairchem\]"'):
        load_potential("fairchem:uma-s-1p2:oc20")


@pytest.mark.parametrize(("name", "element"), [("emt", "Ru"), ("sevennet:7net-0", "Am")])
def test_an_unknown_element_is_named(name, element):
    with pytest.raises(PotentialError, match=f"no parameters for {element}"):
        load_potential(name).bind(on_platinum(element, 2.0), [12])


def test_checkpoint_paths_are_pinned_and_may_hold_colons(tmp_path):
    Path("run:best").touch()
    assert PotentialName.parse("SevenNet:run:best") == PotentialName(
        "sevennet", f"{tmp_path}/run:best"
    )
    assert PotentialName.parse("fairchem:run:best:oc20").task == "oc20"


def test_a_model_loads_once_unless_its_file_changes():
    name = f"sevennet:{checkpoint('model.pth')}"
    first = load_potential(name)
    assert load_potential(name) is first
    checkpoint("model.pth", seed=1)
    assert load_potential(name).method.fingerprint != first.method.fingerprint


def test_bulk_trained_models_are_labelled():
    assert load_potential("sevennet:7net-0").method.trained_on_surfaces is False


def test_nan_forces_are_an_error(monkeypatch, tmp_path):
    source = """
        from ase.calculators.lj import LennardJones
        def make(): return LennardJones(epsilon=float("nan"))
    """
    Path("broken.py").write_text(textwrap.dedent(source))
    monkeypatch.syspath_prepend(tmp_path)
    bound = load_potential("ase:broken.make").bind(on_platinum(), [12])
    with pytest.raises(PotentialError, match="NaN"):
        bound.evaluate(bound.positions[None])
