from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from hessflow import SellaRefineMaker, latent_paths, open_store, run, saddle_figure
from hessflow.analysis.figures.saddle import distances_along, principal_components
from hessflow.structures.neighbours import padded_to_periodic
from tests import fairchem_checkpoints
from tests.sevennet_checkpoints import stock_calculator
from tests.systems import gold_on_aluminium


@pytest.fixture(scope="module")
def hop(tmp_path_factory):
    start, end = gold_on_aluminium("hollow"), gold_on_aluminium("hollow")
    end.positions[-1, 0] += end.cell[0, 0] / 2
    maker = SellaRefineMaker("emt", images=5)
    return run(maker.make([start, end]), tmp_path_factory.mktemp("hop") / "hop.db")


@pytest.mark.parametrize("seed", range(3))
def test_points_in_a_plane_keep_their_distances(seed):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(9, 2)) @ rng.normal(size=(2, 30)) + rng.normal(size=30)
    points, shares = principal_components({"band": vectors[:5], "trajectory": vectors[5:]})
    assert pdist(np.vstack(list(points.values()))) == pytest.approx(pdist(vectors))
    variances = np.linalg.eigvalsh(np.cov(vectors.T))[::-1]
    assert shares == pytest.approx(variances[:2] / variances.sum())


def test_a_step_lies_where_it_is_nearest_to_the_band():
    band, steps = np.array([(0, 0), (3, 0), (3, 4.0)]), np.array([(1, -1), (3.5, 2)])
    found = distances_along({"band": band, "trajectory": steps})
    assert [*found["band"], *found["trajectory"]] == pytest.approx([0, 3, 7, 1, 5])


def test_without_a_latent_space_the_figure_says_so(cli, hop):
    with open_store() as store:
        store.save(hop)
    outcome = cli(f"plot {hop.id} hop.svg")
    assert (outcome.status, "emt shows no latent space" in outcome.err) == (0, True)
    assert "not a latent space" in Path("hop.svg").read_text()
    band, *_, saddle = saddle_figure(hop).axes[2].lines
    assert band.get_xdata()[-1] == pytest.approx(2.86, abs=0.15)
    assert saddle.get_ydata() == pytest.approx([0.4007], abs=0.002)
    assert cli(f"plot {hop.id} other.svg -p emt").status == 1


@pytest.mark.parametrize("lacking", [["band"], ["band", "minima"]])
def test_a_search_of_one_frame_is_drawn(hop, lacking):
    frames = hop.search.trajectory
    last = frames.model_copy(update={name: values[-1:] for name, values in frames})
    search = hop.search.model_copy(update=dict.fromkeys(lacking) | {"trajectory": last})
    figure = saddle_figure(hop.model_copy(update={"search": search}))
    assert all(np.isfinite(line.get_xydata()).all() for axes in figure.axes for line in axes.lines)


def test_a_foreign_checkpoint_is_not_loaded_unasked(cli, hop):
    Path("sent.pth").touch()
    name = f"sevennet:{Path('sent.pth').absolute()}"
    method = hop.method.model_copy(update={"name": name, "backend": "sevennet"})
    with open_store() as store:
        store.save(hop.model_copy(update={"method": method}))
    assert "has never run for this store" in cli(f"plot {hop.id} hop.png").err


def test_sevennets_vectors_are_those_of_its_own_code(hop):
    calculator, expected = stock_calculator("7net-0"), []
    gate = getattr(calculator.model, "4_equivariant_gate")
    gate.register_forward_hook(lambda _, __, data: expected.append(data["x"].sum(0).tolist()))
    for atoms in hop.structures(hop.search.band)[:3]:
        calculator.get_potential_energy(padded_to_periodic(atoms))
    latent = latent_paths(hop, "sevennet:7net-0")
    changes = np.diff(latent.vectors["band"][:3], axis=0)
    assert abs(changes).max() > 0.01
    assert changes == pytest.approx(np.diff(expected, axis=0), abs=1e-3 * abs(changes).max())
    assert saddle_figure(hop, latent).axes[0].get_title() == "latent space of sevennet:7net-0"


def test_fairchems_vectors_are_equal_at_the_two_ends_of_a_hop(hop):
    name = f"fairchem:{fairchem_checkpoints.tiny_checkpoint(Path('tiny.pt').absolute())}:oc20"
    first, _, top, _, last = latent_paths(hop, name).vectors["band"]
    assert np.linalg.norm(last - first) < 0.1 * np.linalg.norm(top - first)
