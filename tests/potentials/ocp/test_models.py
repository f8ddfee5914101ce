"""Untrained checkpoints against the real OCPCalculator. `make test-ocp` runs this file."""

import json
import logging
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import molecule
from ase.io import write

from hessflow import MLVibrationMaker, open_store, run
from hessflow.errors import PotentialError
from hessflow.potentials import load_potential
from hessflow.potentials.loading import missing_backends
from hessflow.potentials.ocp.repeatable import StableSorts
from tests.campaigns import finish, start, states
from tests.potentials.ocp.checkpoints import OTHERS, TINY, checkpoint, stock_calculator
from tests.systems import ase_frequencies, methoxy_on_platinum, on_platinum, scrambled, vibrate

ORDINARY = Path(__file__).parents[3] / ".venv" / "bin" / "hessflow"

if "ocp" in missing_backends():
    pytest.fail("needs fairchem-core 1.10: run `make test-ocp`", pytrace=False)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    return {name: checkpoint(folder / f"{name}.pt", name) for name in TINY | OTHERS}


@pytest.fixture(
    scope="module",
    params=[f"{name} tuned" for name in TINY] + [f"{name} stock" for name in TINY | OTHERS],
)
def back_end(request, paths):
    name, path = request.param.split()
    potential = load_potential(f"ocp:{paths[name]}", path == "tuned")
    assert potential.tuned == (path == "tuned")
    return potential, stock_calculator(paths[name])


def carbon_monoxide(size=(2, 2, 2)):
    """Rattled, so that few neighbours are equally near."""
    atoms = on_platinum(molecule("CO"), 3.0, size=size)
    atoms.positions = shaken(atoms, range(len(atoms)), 1)[0]
    return atoms


def shaken(atoms, moving, count=2):
    noise = np.random.default_rng(0).normal(0, 0.05, (count, len(moving), 3))
    return atoms.positions[moving] + noise


def assert_matches(back_end, atoms, moving, geometries):
    potential, calculator = back_end
    atoms.set_tags(1)
    found = potential.bind(atoms, moving).evaluate(geometries)
    for positions, energy, forces in zip(geometries, *found, strict=True):
        reference = atoms.copy()
        reference.positions[moving] = positions
        reference.calc = calculator
        with StableSorts():
            expected = reference.get_forces(apply_constraint=False)
        assert forces == pytest.approx(expected[moving], abs=3e-4 * abs(expected).max())
        assert energy == pytest.approx(reference.get_potential_energy(), rel=1e-5, abs=1e-4)


def test_a_crystal_with_ties_among_neighbours_and_moving_atoms_that_were_fixed(back_end):
    atoms, moving = methoxy_on_platinum(), [16, 0, 11, 12]
    geometries = shaken(atoms, moving, 3)
    geometries[1, 1:] = geometries[0, 1:]  # as in a Hessian, most is the same
    assert_matches(back_end, atoms, moving, geometries)


def test_a_scrambled_slab_whose_atom_goes_anywhere(back_end):
    atoms, order = scrambled(on_platinum(size=(3, 1, 2)), seed=3)
    shifts = np.array([[0, 0, 0], [-40.5, 11, 0.5], [0, 0, 8]])[:, None]
    assert_matches(back_end, atoms, [order.argmax()], atoms.positions[order.argmax()] + shifts)


def test_a_molecule_with_few_neighbours_and_nothing_frozen(back_end):
    atoms = molecule("CH3OH")
    assert_matches(back_end, atoms, range(6), shaken(atoms, range(6)))


@pytest.mark.parametrize("name", [*TINY, "gemnet_oc"])
def test_frequencies_are_those_of_ase_vibrations(name, paths, tmp_path):
    atoms = carbon_monoxide((4, 4, 2))  # in a small cell, an atom's own images are equally near
    found = vibrate(atoms, f"ocp:{paths[name]}").frequencies_cm
    atoms.set_tags([0] * 16 + [1] * 16 + [2] * 2)
    calculator = stock_calculator(paths[name])
    # Left to itself, fairchem keeps another of two neighbours that are all but equally near.
    for number, (ties, tolerance) in enumerate([(StableSorts(), 1e-3), (nullcontext(), 2e-2)]):
        with ties:
            expected = ase_frequencies(atoms, calculator, [32, 33], tmp_path / str(number))
        assert abs(found * abs(found) - expected * abs(expected)).max() < tolerance * max(
            expected**2
        )


def test_gemnet_oc_would_notice_other_tags(paths):
    atoms, calculator = carbon_monoxide((2, 1, 3)), stock_calculator(paths["gemnet_oc"])
    with StableSorts():
        as_built = calculator.get_forces(atoms)[6:].copy()
    found = vibrate(atoms, f"ocp:{paths['gemnet_oc']}").hessian.forces
    assert abs(found - as_built).max() > 1e-3 * abs(found).max()


@pytest.mark.parametrize("tuned", [True, False])
def test_neither_random_frames_nor_ties_reach_the_forces(tuned, tmp_path):
    path = checkpoint(tmp_path / "coarse.pt", "equiformer_v2", grid_resolution=None)
    atoms, calculator, stock = carbon_monoxide(), stock_calculator(path), []
    for _ in range(2):
        calculator.reset()
        stock.append(calculator.get_forces(atoms)[8:].copy())
    noise = np.ptp(stock, axis=0).max()
    assert noise > 1e-3
    bound, state = load_potential(f"ocp:{path}", tuned).bind(atoms, [8, 9]), torch.get_rng_state()
    alone = bound.evaluate(bound.positions[None]).forces
    assert np.array_equal(bound.evaluate(bound.positions[None]).forces, alone)
    shifts = np.array([0.5, *np.linspace(0, 1e-4, 8)])
    in_a_batch = bound.evaluate(bound.positions + shifts[:, None, None]).forces
    assert abs(in_a_batch[1:] - alone).max() < noise / 20
    assert torch.equal(state, torch.get_rng_state())


def test_loading_and_running_leave_logging_alone(paths, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    level = logging.root.level
    vibrate(on_platinum(size=(1, 1, 2)), f"ocp:{paths['painn']}:total")
    assert (logging.root.handlers, logging.root.level) == ([], level)


def test_a_published_name_is_taken_from_the_cache(paths, monkeypatch, tmp_path):
    from hessflow.potentials.ocp.checkpoints import FOR_SURFACES
    from hessflow.potentials.ocp.model import published_addresses

    script = (Path(__file__).parents[3] / "workflows" / "table_1.py").read_text()
    offered = filter(FOR_SURFACES.fullmatch, published_addresses())
    assert sum(f'"ocp:{name}"' in script for name in offered) == 5
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (folder := tmp_path / "hessflow" / "ocp").mkdir(parents=True)
    (folder / "SchNet-S2EF-OC20-All.pt").symlink_to(paths["schnet"])
    method = load_potential("ocp:SchNet-S2EF-OC20-All").method
    assert (method.task, method.trained_on_surfaces) == ("adsorption", True)


def test_bad_input_is_named(paths):
    Path("notes.pt").write_text("no checkpoint")
    potential = load_potential(f"ocp:{paths['painn']}")
    potential.bind(on_platinum("Bi", 2.5), [12])
    for attempt, message in [
        (lambda: load_potential("ocp:notes.pt"), "cannot load .*notes.pt"),
        (lambda: load_potential("ocp:PaiNN"), "the models are .*PaiNN-S2EF-OC20-All"),
        (lambda: load_potential("fairchem:uma-s-1p2:oc20"), "another environment"),
        (lambda: potential.bind(on_platinum("Po", 2.5), [12]), "no parameters for Po"),
        (lambda: potential.bind(Atoms("O"), [0]), "lone atom"),
    ]:
        with pytest.raises(PotentialError, match=message):
            attempt()


def test_a_job_from_the_ordinary_environment_runs_here(paths, mongod):
    uri, name = mongod.uri(), f"ocp:{paths['equiformer_v2']}"
    write("CO.traj", carbon_monoxide())
    for potential in name, "fairchem:uma-s-1p2:oc20":
        finish(start(ORDINARY, "vib", "CO.traj", "-p", potential, "--submit", "--store", uri))
    assert "with the fairchem extra" in finish(start("hessflow", "worker", "--store", uri))
    assert states(uri) == {"done": 1, "waiting": 1}
    (row,) = json.loads(finish(start(ORDINARY, "gibbs", "--json", "--store", uri)))
    with open_store("here.db") as store:
        here = run(MLVibrationMaker(name).make(carbon_monoxide()), store)
    assert (row["id"], row["frequencies_cm"]) == (here.id, here.frequencies_cm.tolist())
