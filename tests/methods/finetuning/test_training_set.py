from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from ase.calculators.emt import EMT

from hessflow import export_training_set, import_runs, open_store
from hessflow.errors import SettingsError
from hessflow.methods.finetuning.examples import Example, frames_of, split, usable_examples
from hessflow.schemas.flags import Flag
from tests.methods.finetuning.references import changed, hessian_only


def test_the_harmonic_expansion_is_what_the_calculator_gives(references):
    for frame in frames_of(Example(hessian_only(references[-1]))):
        true = frame.copy()
        true.calc = EMT()
        forces = frame.get_forces(apply_constraint=False)
        assert np.isnan(forces[:4]).all()
        assert forces[4:] == pytest.approx(true.get_forces()[4:], rel=0.03, abs=5e-4)
        assert frame.get_potential_energy() == pytest.approx(true.get_potential_energy(), abs=1e-5)


def test_zeros_on_fixed_atoms_are_not_taken_for_forces(references):
    known = references[0].displacements
    zeroed = known.model_copy(update={"forces": known.forces * np.c_[[0, 0, 1, 1, 1]]})
    forces = Example(changed(references[0], displacements=zeroed)).displacements.forces
    assert np.isnan(forces[:, :2]).all()
    assert (forces[:, 2:] == known.forces[:, 2:]).all()


def test_what_is_left_out_or_assumed_is_counted(references):
    first, second, *others = references
    potential = first.method.model_copy(update={"name": "emt", "is_dft": False})
    documents = [
        *others,
        changed(others[0], "again"),
        changed(first, flags=[Flag.IMAGINARY_MODE]),
        hessian_only(second, forces=None, energy_ev=None),
        changed(first, "ml", method=potential),
    ]
    examples, counts = usable_examples(documents, named=False, flagged=False)
    assert len(examples) == 4
    assert counts == {"repeated": 1, "flagged left out": 1, "forces taken as zero": 1}
    assert len(usable_examples(documents, named=False, flagged=True)[0]) == 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "vasp:PBE"}, "several functionals"),
        ({"parameters": {"xc": "PBE"}}, "several functionals"),
        ({"fingerprint": "spin"}, "two set-ups"),
    ],
)
def test_rival_references_are_refused(references, change, message):
    rival = changed(references[0], method=references[0].method.model_copy(update=change))
    with pytest.raises(SettingsError, match=message):
        usable_examples([*references, rival], named=False, flagged=False)


def test_real_splits_keep_each_adsorbate_on_one_side_and_each_bond_in_training(data):
    with open_store("ru.db") as store:
        import_runs(data / "ru0001-hessians.db", store, method="qe:BEEF-vdW")
        examples, _ = usable_examples(store.find(), named=False, flagged=False)
    splits = [split(examples, Counter(), (), seed) for seed in range(20)]
    assert len({frozenset(each.held_out) for each in splits}) > 10
    for found in splits:
        assert len(found.training) + len(found.held_out) == 50
        assert 10 <= len(found.held_out) <= 20
        formulas = [
            {e.atoms.get_chemical_formula() for e in x} for x in (found.training, found.held_out)
        ]
        assert not formulas[0] & formulas[1]
        assert any("C" in formula and "O" in formula for formula in formulas[0])
        for part in (found.training, found.held_out):
            assert {each.is_saddle for each in part} == {True, False}


@pytest.fixture
def mixed(references):
    """One system with DFT's displaced forces and one with a bare Hessian; and one to hold out."""
    with open_store("hessflow.db") as store:
        bare = hessian_only(references[2], forces=None, energy_ev=None)
        store.save(references[0], bare, references[-1])
        yield store


def assert_labels(energies, forces, known):
    """Twelve frames, in either order, of which six are the ``known`` ones."""
    complete = np.isfinite(energies)
    assert complete.sum() == 6
    assert energies[complete] == pytest.approx(known.energies_ev, abs=1e-5)
    assert forces[complete] == pytest.approx(known.forces, abs=1e-5)
    assert np.isnan(forces[~complete, :4]).all()
    assert np.isfinite(forces[~complete, 4]).all()


def test_sevennet_reads_the_export_and_its_loss_is_finite(cli, mixed, references):
    from sevenn.train.graph_dataset import SevenNetGraphDataset
    from sevenn.train.loss import ForceLoss
    from torch_geometric.data import Batch

    (row,) = cli("finetune --export sevennet -o set --hold-out OH --json").rows
    assert row["counts"] == {"trained on": 2, "held out": 1, "forces taken as zero": 1}
    read = SevenNetGraphDataset.file_to_graph_list
    assert len(read("set/val.extxyz", 3.0)) == 12
    batch = Batch.from_data_list(read("set/train.extxyz", 3.0, allow_unlabeled=True))
    forces = batch.force_of_atoms.view(12, 5, 3).numpy()
    assert_labels(batch.total_energy.numpy(), forces, references[0].displacements)
    batch["inferred_force"] = torch.zeros(60, 3)
    loss = ForceLoss(criterion=torch.nn.L1Loss()).get_loss(batch)
    assert loss.item() == pytest.approx(np.nanmean(abs(forces)))


def test_fairchem_reads_the_export_and_its_loss_is_finite(mixed, references):
    from fairchem.core.datasets import AseDBDataset
    from fairchem.core.datasets.atomic_data import atomicdata_list_to_batch
    from fairchem.core.modules.loss import DDPMTLoss, L2NormLoss

    export_training_set(mixed, "set", "fairchem", hold_out="OH")
    dataset = AseDBDataset({"src": "set/train", "a2g_args": {"r_energy": True, "r_forces": True}})
    assert list(dataset.get_metadata("natoms", list(range(12)))) == [5] * 12
    batch = atomicdata_list_to_batch([dataset[index] for index in range(12)])
    forces = batch.forces.view(12, 5, 3).numpy()
    assert_labels(batch.energy.numpy(), forces, references[0].displacements)
    loss = DDPMTLoss(L2NormLoss())(torch.zeros(60, 3), batch.forces, batch.fixed == 0, batch.natoms)
    assert loss.item() == pytest.approx(np.nanmean(np.linalg.norm(forces, axis=2)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--export sevennet --hold-out CO", "cannot hold out CO: it has no Hessian"),
        ("--export sevennet --hold-out H --hold-out O --hold-out OH", "nothing is left to train"),
        ("--export sevennet --adsorbate O", "two adsorbates with different formulas"),
        ("--export sevennet --surface Cu", "no DFT Hessians match"),
        ("--export sevennet --epochs 3", "leave out --epochs"),
        ("--export sevennet -o hessflow.db", "hessflow.db exists"),
        ("--export sevennet -o no/set", "cannot write no/set"),
        ("", "name the --potential"),
        ("-p emt", "emt cannot be fine-tuned"),
        ("-p sevennet:7net-0 --epochs 0", "epochs is 0"),
        ("-p sevennet:7net-0 --anchor nan", "anchor is nan"),
        ("-p sevennet:7net-0 -o no/model.pth", "cannot write"),
        ("-p sevennet:7net-0 --figure errors.doc", "must end in"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(cli, stocked, options, message):
    outcome = cli(f"finetune -o out {options}")
    assert (outcome.status, outcome.out) == (1, "")
    assert message in outcome.err
    assert {file.name.partition("-")[0] for file in Path().iterdir()} == {"hessflow.db"}
