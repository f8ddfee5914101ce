"""The gradient that training takes must predict how the package's own calculator changes."""

from pathlib import Path

import numpy as np
import pytest
import torch

from hessflow.methods.finetuning.examples import Example
from hessflow.methods.finetuning.losses import add_example_gradient
from hessflow.potentials.loading import load_for_training
from hessflow.potentials.names import PotentialName
from hessflow.schemas.finetuning import FineTuningSettings
from hessflow.schemas.method import Training
from tests.methods.finetuning.references import small_fairchem, small_sevennet
from tests.sevennet_checkpoints import OMNI_LIKE, stock_calculator
from tests.systems import on_platinum

TASKS = {name: value for name, value in OMNI_LIKE.items() if "modal" in name or name == "shift"}
MODELS = {
    "sevennet": lambda: small_sevennet("base", self_connection_type="linear"),
    "sevennet with tasks": lambda: (
        small_sevennet("base", use_bias_in_linear=True, **TASKS) + ":oc20"
    ),
    "uma": lambda: small_fairchem("base", num_layers=2, charge_balanced_channels=[], num_experts=2),
    "direct forces": lambda: small_fairchem("base", direct_forces=True),
    "few neighbours": lambda: small_fairchem("base", max_neighbors=7),
}


def own_calculator(name, file):
    name = PotentialName.parse(name)
    if name.backend == "sevennet":
        return stock_calculator(file, name.task)
    from fairchem.core import FAIRChemCalculator
    from fairchem.core.units.mlip_unit import load_predict_unit

    return FAIRChemCalculator(load_predict_unit(file, "batch", device="cpu"), name.task)


def step_along_gradient(trainable, size):
    """Every tensor adds the same to the loss, so none can hide. Returns the expected change."""
    used = [each for each in trainable.weights if each.grad is not None and each.grad.norm() > 0]
    typical = np.median([(each.grad.norm() * each.norm()).item() for each in used])
    used = [each for each in used if each.grad.norm() * each.norm() > typical / 30]
    with torch.no_grad():
        for each in used:
            each += size * typical * each.grad / each.grad.norm() ** 2
    return size * typical * len(used)


@pytest.mark.parametrize("model", MODELS)
def test_the_checkpoint_changes_as_the_gradient_says(model):
    name, atoms = MODELS[model](), on_platinum("O", size=(2, 1, 5))
    atoms.set_constraint()
    atoms.rattle(0.1)
    atoms.pbc, atoms.info = True, {}
    trainable, by_forces = load_for_training(name, atoms.numbers), np.array([[[1.0, -2, 3]]])

    def loss_of(energy, forces):
        return 0.2 * energy + (by_forces * forces).sum()

    bound = trainable.bind(atoms, [10])
    before = loss_of(*bound.evaluate(bound.positions[None]))[0]
    bound.add_gradient(bound.positions[None], np.array([0.2]), by_forces)
    expected = step_along_gradient(trainable, 2e-4)
    trainable.save_checkpoint(Path("new.pt"), Training())
    atoms.calc = own_calculator(name, "new.pt")
    after = loss_of(atoms.get_potential_energy(), atoms.get_forces()[10])
    assert after - before == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("loss", ["difference", "force"])
def test_each_loss_has_the_gradient_that_it_reports(references, sevennet, loss):
    trainable, example = load_for_training(sevennet, [1, 8, 78]), Example(references[-1])
    settings = FineTuningSettings(
        loss=loss, epochs=1, learning_rate=0.1, directions=2, anchor=0, seed=0
    )

    def value():
        return add_example_gradient(trainable, example, 0.0, settings, np.random.default_rng(0))

    before = value()
    expected = step_along_gradient(trainable, 2e-4)
    assert value() - before == pytest.approx(expected, rel=0.03)


def test_threads_give_the_same_gradient(sevennet):
    trainable, atoms = load_for_training(sevennet, [8, 78]), on_platinum("O", size=(2, 1, 5))
    shifts, by_forces = np.random.default_rng(0).normal(0, 0.1, (2, 3, 1, 3))

    def gradient():
        bound = trainable.bind(atoms, [10])
        bound.add_gradient(bound.positions + shifts, np.ones(3), by_forces)
        found = torch.cat([each.grad.ravel() for each in trainable.weights]).numpy(force=True)
        trainable.update(0)
        return found

    expected, threads = gradient().astype(float), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert gradient() == pytest.approx(expected, abs=1e-3 * abs(expected).max())
    finally:
        torch.set_num_threads(threads)
