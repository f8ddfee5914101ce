"""Time an epoch beside the package's own training on the same displaced geometries.

    python -m benchmarks.finetuning_speed DATA/ru0001-hessians.db sevennet:7net-0 [SYSTEMS]
    python -m benchmarks.finetuning_speed DATA/ru0001-hessians.db fairchem:uma-small [SYSTEMS]

Both take one step for each system, on the energies and forces of as many geometries. The anchors
are further structures that only hessflow trains on. Scoring and loading are not timed. Without a
GPU, the times are CPU seconds.
"""

import sys
import tempfile
import time
import warnings
from functools import partial

import numpy as np
import torch

from benchmarks.models import resolved
from hessflow import FineTuneMaker, import_runs, open_store
from hessflow.methods.finetuning.examples import frames_of, usable_examples
from hessflow.methods.finetuning.scores import energies_of
from hessflow.methods.finetuning.training import Trainer
from hessflow.potentials.hardware import best_device
from hessflow.potentials.loading import load_for_training
from hessflow.potentials.names import PotentialName


def sevennet_epoch(name, batches):
    from sevenn.atom_graph_data import AtomGraphData
    from sevenn.train.dataload import atoms_to_graph
    from sevenn.train.loss import ForceLoss, PerAtomEnergyLoss
    from sevenn.train.trainer import Trainer as SevenNetTrainer
    from sevenn.util import load_checkpoint
    from torch_geometric.data import Batch

    model = load_checkpoint(name.model).build_model()
    losses = [(kind(criterion=torch.nn.HuberLoss()), 1) for kind in (PerAtomEnergyLoss, ForceLoss)]
    trainer = SevenNetTrainer(model, losses, torch.optim.Adam, {"lr": 1e-5}, device=best_device())

    def graph(atoms):
        arrays = atoms_to_graph(atoms, model.cutoff, y_from_calc=True, allow_unlabeled=True)
        return AtomGraphData.from_numpy_dict(arrays)

    loader = [Batch.from_data_list(list(map(graph, frames))) for frames in batches]
    return lambda: trainer.run_one_epoch([each.clone() for each in loader], is_train=True)


def fairchem_epoch(name, batches):
    """What its train unit does in a step, whose configuration files are not in the wheel."""
    from fairchem.core.datasets.atomic_data import AtomicData, atomicdata_list_to_batch
    from fairchem.core.units.mlip_unit.utils import load_inference_model

    model = load_inference_model(name.model, return_checkpoint=False).train().to(best_device())
    model.backbone.regress_config.stress = False
    optimiser = torch.optim.AdamW(model.parameters(), 1e-5)
    loader = [
        atomicdata_list_to_batch([AtomicData.from_ase(a, task_name=name.task) for a in frames])
        for frames in batches
    ]

    def epoch():
        for batch in loader:
            output = model(batch.clone().to(best_device()))
            errors = (output[f"{name.task}_{key}"][key] for key in ("energy", "forces"))
            sum(each.abs().mean() for each in errors).backward()
            optimiser.step()
            optimiser.zero_grad()

    return epoch


def seconds_of(epoch):
    epoch()  # TorchScript and numba compile, and the optimisers take their memory
    started = clock()
    epoch()
    return clock() - started


def clock():
    if best_device() == "cpu":
        return time.process_time()
    torch.cuda.synchronize()
    return time.perf_counter()


def main(file, potential, systems="6"):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, open_store(f"{folder}/results.db") as store:
        import_runs(file, store, method="qe:BEEF-vdW")
        examples = usable_examples(store.find(), named=False, flagged=False)[0][: int(systems)]
        potential = resolved(potential, folder)
        name, settings = PotentialName.parse(potential), FineTuneMaker(potential).settings()
        trainable = load_for_training(
            potential, {z for each in examples for z in each.atoms.numbers}
        )
        ours, rng = {}, np.random.default_rng(0)
        for title, anchor in ("with anchors", settings.anchor), ("without", 0):
            changed = settings.model_copy(update={"anchor": anchor})
            trainer = Trainer(trainable, energies_of(trainable, examples), changed, rng)
            ours[title] = seconds_of(partial(trainer.run_epoch, 1))
        batches = [list(frames_of(each))[: 2 * settings.directions] for each in examples]
        stock = sevennet_epoch if name.backend == "sevennet" else fairchem_epoch
        theirs = seconds_of(stock(name, batches))
    print(f"{name.backend}, {sum(map(len, batches))} geometries: {theirs:.1f} s")
    for title, seconds in ours.items():
        print(f"hessflow {title}: {seconds:.1f} s, {theirs / seconds:.1f}× as fast")


if __name__ == "__main__":
    main(*sys.argv[1:])
