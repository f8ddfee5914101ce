import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sevenn._keys as keys
import torch
from ase import Atoms
from ase.build import molecule
from ase.io import read
from hypothesis import given, settings
from hypothesis import strategies as st
from sevenn.atom_graph_data import AtomGraphData
from sevenn.calculator import SevenNetCalculator
from sevenn.nn.node_embedding import OnehotEmbedding
from sevenn.train.dataload import unlabeled_atoms_to_graph

from hessflow.potentials import BoundPotential, cores, load_potential, loading
from hessflow.potentials.sevennet import frozen_slab
from hessflow.potentials.sevennet.network import Layer
from hessflow.schemas.vibration import modes_of
from hessflow.structures.neighbours import padded_to_periodic
from tests.sevennet_checkpoints import checkpoint, stock_calculator
from tests.systems import ase_frequencies, methoxy_on_platinum, on_platinum, scrambled, vibrate

SOFTPLUS = {"e": "ssp", "o": "tanh"}


def assert_same_frequencies(found, expected):
    above = abs(expected) > 50
    assert above.sum() >= 1
    assert found[above] == pytest.approx(expected[above], abs=1)


def evaluate(bind, atoms, moving, count=3):
    noise = np.random.default_rng(0).normal(0, 0.05, (count, len(moving), 3))
    return bind(atoms, np.array(moving)).evaluate(atoms.positions[moving] + noise)


def assert_same(found, expected):
    assert found.forces == pytest.approx(expected.forces, abs=2e-5 * abs(expected.forces).max())
    assert found.energies == pytest.approx(expected.energies, rel=1e-5)


@pytest.mark.parametrize(("model", "frame"), [("7net-0", 18), ("7net-0", 3), ("7net-l3i5", 0)])
def test_frequencies_agree_with_ase_on_oc20_structures(data, tmp_path, model, frame):
    atoms = read(data / "oc20-relaxed.traj", frame)
    document = vibrate(atoms, f"sevennet:{model}")
    assert document.provenance.tuned
    calculator = stock_calculator(model)
    expected = ase_frequencies(atoms, calculator, document.adsorbate_indices, tmp_path)
    assert_same_frequencies(document.frequencies_cm, expected)


@pytest.mark.parametrize("seed", range(4))
def test_frequencies_do_not_depend_on_how_the_slab_is_written(seed):
    atoms = methoxy_on_platinum()
    found = vibrate(scrambled(atoms, seed)[0], "sevennet:7net-0").frequencies_cm
    assert_same_frequencies(found, vibrate(atoms, "sevennet:7net-0").frequencies_cm)


@pytest.mark.parametrize(
    "architecture",
    [
        {"is_parity": True, "lmax": 2},
        {"is_parity": False, "lmax": 1, "num_convolution_layer": 1},
        {"use_bias_in_linear": True, "self_connection_type": "linear"},
        {"readout_as_fcn": True, "_normalize_sph": False}
        | {"readout_fcn_activation": "silu", "readout_fcn_hidden_neurons": [6]},
        {"act_radial": "ssp", "act_scalar": SOFTPLUS, "act_gate": SOFTPLUS},
        {"lmax": 2, "lmax_edge": 2, "lmax_node": 1},
    ],
    ids=str,
)
def test_other_architectures_are_reproduced(architecture):
    name = f"sevennet:{checkpoint('model.pth', **architecture)}"
    tuned, stock = load_potential(name), load_potential(name, tuned=False)
    assert tuned.tuned
    atoms = on_platinum("O", size=(1, 1, 14))  # deeper than the last layer can see
    assert_same(evaluate(tuned.bind, atoms, [14]), evaluate(stock.bind, atoms, [14]))
    found, expected = (
        each.bind(atoms, [14]).hessian(atoms.positions[14:]) for each in (tuned, stock)
    )
    assert found.matrix == pytest.approx(expected.matrix, abs=2e-3 * abs(expected.matrix).max())


def test_batch_sizes_and_threads_do_not_change_the_result(monkeypatch):
    bind, atoms = load_potential("sevennet:7net-0").bind, methoxy_on_platinum()
    expected = evaluate(bind, atoms, [12, 13], count=7)
    hessian = bind(atoms, [12, 13]).hessian(atoms.positions[12:14]).matrix
    monkeypatch.setattr(cores.one_thread_per_operation(), "cores", 3)
    assert_same(evaluate(bind, atoms, [12, 13], count=7), expected)
    monkeypatch.setattr(cores, "CACHE_BYTES", 1)
    monkeypatch.setattr(frozen_slab, "EDGES_AT_ONCE", 50)
    assert_same(evaluate(bind, atoms, [12, 13], count=7), expected)
    found = bind(atoms, [12, 13]).hessian(atoms.positions[12:14]).matrix
    assert found == pytest.approx(hessian, abs=2e-3)


def test_a_model_that_is_not_reproduced_takes_the_stock_path(monkeypatch, caplog):
    prepare = Layer.prepare
    monkeypatch.setattr(Layer, "prepare", lambda *args, **how: 1.01 * prepare(*args, **how))
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path.cwd()))
    potential = load_potential(f"sevennet:{checkpoint('model.pth')}")
    assert not potential.tuned
    assert "stock path" in caplog.text
    atoms = on_platinum()
    forces = potential.bind(atoms, [12]).evaluate(atoms.positions[None, 12:]).forces
    atoms.calc = SevenNetCalculator("model.pth")
    assert forces[0] == pytest.approx(atoms.get_forces()[12:], abs=1e-4)


def exact_hessian(model, atoms, moving):
    """By autograd through the stock model, in float64."""
    calculator = stock_calculator(model)
    graph = AtomGraphData.from_numpy_dict(unlabeled_atoms_to_graph(atoms, calculator.cutoff))
    graph[keys.NODE_FEATURE] = torch.tensor([calculator.type_map[z] for z in atoms.numbers])
    first, second = graph[keys.EDGE_IDX]
    *modules, _ = calculator.model.double().children()  # the last would take the forces

    def energy(shifts):
        shifts = torch.zeros(len(atoms), 3).double().index_copy(0, torch.tensor(moving), shifts)
        data = graph.to_dict()
        data[keys.EDGE_VEC] = data[keys.EDGE_VEC].double() + shifts[second] - shifts[first]
        for module in modules:
            data = module(data)
            if isinstance(module, OnehotEmbedding):  # which always gives float32
                data[keys.NODE_FEATURE] = data[keys.NODE_FEATURE].double()
        return data[keys.PRED_TOTAL_ENERGY]

    with torch.jit.optimized_execution(False):
        matrix = torch.autograd.functional.hessian(energy, torch.zeros(len(moving), 3).double())
    return matrix.reshape(3 * len(moving), -1).numpy()


def test_a_short_step_gives_the_exact_derivative():
    atoms, moving = padded_to_periodic(on_platinum(molecule("OH"), 2.0, size=(2, 1, 2))), [4, 5]
    atoms.rattle(0.05, seed=0)
    bound = load_potential("sevennet:7net-0").bind(atoms, moving)
    found = bound.hessian(bound.positions, 0.002)
    assert found.matrix == pytest.approx(exact_hessian("7net-0", atoms, moving), abs=0.01)
    assert bound.force_calls <= 3


def test_an_oh_stretch_agrees_with_differences_too(data):
    atoms = read(data / "oc20-relaxed.traj", 16)  # by tangents alone it is 1.4 cm⁻¹ lower
    tuned = vibrate(atoms, "sevennet:7net-0")
    bound = load_potential("sevennet:7net-0").bind(atoms, tuned.adsorbate_indices)
    expected = BoundPotential._hessian(bound, bound.positions, 0.0075)
    modes = modes_of(expected, atoms[tuned.adsorbate_indices], tuned.kind)
    assert_same_frequencies(tuned.frequencies_cm, modes.frequencies_cm)


@pytest.mark.parametrize("distance", [4.497, 4.5, 4.996, 5.003])
def test_an_edge_at_an_end_of_the_envelope_counts_as_in_differences(distance):
    atoms = Atoms("PtPtO", [(0, 0, 0), (0, 1.7, 2.1), (0.01, 0, distance)])
    bound = load_potential("sevennet:7net-0").bind(atoms, [2])
    expected = BoundPotential._hessian(bound, bound.positions, 0.0075).matrix
    assert bound.hessian(bound.positions).matrix == pytest.approx(expected, abs=5e-3)


@settings(max_examples=8)
@given(
    st.integers(0, 999), st.sets(st.integers(0, 7), min_size=1, max_size=7), st.sampled_from([1, 2])
)
def test_tangents_agree_with_differences_for_any_moving_atoms(seed, moving, width):
    atoms, moving = on_platinum(molecule("OH"), 2.0, size=(width, 1, 6 // width)), [*moving]
    atoms.rattle(0.1, seed=seed)
    potential = load_potential("sevennet:7net-0")
    bound, whole = potential.bind(atoms, moving), potential.bind(atoms, range(8))
    step = 0.002  # such odd systems are far from harmonic within the usual one
    expected = BoundPotential._hessian(bound, bound.positions, step)
    with_forces, forces = bound.hessian_with_all_forces(bound.positions, step)
    for found in with_forces, bound.hessian(bound.positions, step):
        assert found.matrix == pytest.approx(expected.matrix, rel=2e-3, abs=0.03)
        assert found.forces == pytest.approx(expected.forces, abs=1e-4)
        assert found.energy_ev == pytest.approx(expected.energy_ev, abs=1e-5)
    assert forces == pytest.approx(whole.evaluate(atoms.positions[None]).forces[0], abs=1e-4)


@pytest.mark.parametrize(("step", "budget"), [(0.05, 1 << 30), (0.0075, 1)])
def test_differences_serve_a_long_step_and_a_full_memory(monkeypatch, step, budget):
    monkeypatch.setattr(cores, "BATCH_BYTES", budget)
    bound = load_potential("sevennet:7net-0").bind(on_platinum(), [12])
    assert bound.hessian_with_all_forces(bound.positions, step)[1] is None
    assert bound.force_calls == 7


def test_an_atom_beyond_the_cutoff_has_no_curvature():
    bound = load_potential("sevennet:7net-0").bind(on_platinum("O", 6.0), [12])
    assert not bound.hessian(bound.positions).matrix.any()
    assert not bound.hessian_with_all_forces(bound.positions, 0.0075)[0].matrix.any()


NEXT_PROCESS = """
import sys, ase
from hessflow.potentials import load_potential
bound = load_potential(sys.argv[1]).bind(ase.Atoms("CO", [(0, 0, 0), (0, 0, 1.2)]), [1])
print(bound.evaluate(bound.positions[None]).energies[0], "sevenn" in sys.modules)
"""


def test_checked_weights_are_kept_for_the_next_process(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    name = f"sevennet:{checkpoint('model.pth')}"

    def energy():
        loading._load.cache_clear()
        bound = load_potential(name).bind(Atoms("CO", [(0, 0, 0), (0, 0, 1.2)]), [1])
        return bound.evaluate(bound.positions[None]).energies[0]

    first = energy()
    printed = subprocess.check_output([sys.executable, "-c", NEXT_PROCESS, name], text=True)
    assert printed.split() == [str(first), "False"]
    (kept,) = tmp_path.glob("hessflow/derived/*")
    kept.write_bytes(kept.read_bytes()[:-100])
    assert energy() == first
    checkpoint("model.pth", seed=1)
    assert energy() != pytest.approx(first)
    monkeypatch.setenv("XDG_CACHE_HOME", str(kept))  # where no folder can be made
    assert load_potential(name).tuned
    assert energy() != pytest.approx(first)
