"""Seeded, untrained fairchem checkpoints that go through fairchem's real loader."""

from pathlib import Path

import hydra
import torch
from fairchem.core.units.mlip_unit.api.inference import MLIPInferenceCheckpoint

UMA = "fairchem.core.models.uma"

# The hyperparameters of uma-s-1p2, from configs/uma/training_release in facebookresearch/fairchem:
# backbone/K4L2_1p2.yaml and uma_sm_full_conserve_1p2.yaml.
UMA_SMALL = {
    "num_experts": 64,
    "use_composition_embedding": True,
    "num_layers": 4,
    "lmax": 2,
    "mmax": 2,
    "sphere_channels": 128,
    "hidden_channels": 128,
    "edge_channels": 128,
    "num_distance_basis": 32,
    "cutoff": 6.0,
    "max_neighbors": 300,
    "norm_type": "rms_norm_sh",
    "act_type": "gate",
    "ff_type": "spectral",
    "chg_spin_emb_type": "rand_emb",
    "charge_balanced_channels": [0, 1, 2],
    "direct_forces": False,
    "regress_stress": True,
}
UMA_SMALL_TASKS = ("oc20", "oc22", "oc25", "omol", "omat", "odac", "omc")

# Unequal widths, so that mixing up two of them is an error.
TINY = UMA_SMALL | {
    "num_experts": 4,
    "num_layers": 3,
    "sphere_channels": 8,
    "hidden_channels": 12,
    "edge_channels": 6,
    "num_distance_basis": 10,
    "cutoff": 5.0,
}


def tiny_checkpoint(path, tasks=("oc20", "omol"), **backbone) -> Path:
    """A miniature UMA. ``backbone`` overrides its hyperparameters."""
    return _save(Path(path), TINY | backbone, tasks)


def uma_small_checkpoint(path) -> Path:
    """The architecture and size of uma-s-1p2: 290 million parameters, 1.2 GB."""
    return _save(Path(path), UMA_SMALL, UMA_SMALL_TASKS)


def _save(path, backbone, tasks):
    datasets = {task: task for task in tasks}
    if backbone["direct_forces"]:
        backbone = backbone | {"regress_stress": False}
        heads = {"energy": "MLP_Energy_Head", "forces": "Linear_Force_Head"}
    else:
        heads = {"energy_and_forces": "MLP_EFS_Head"}
    config = {
        "_target_": "fairchem.core.models.base.HydraModel",
        "model_id": "UMA-S-1.2",
        "pass_through_head_outputs": True,
        "backbone": {
            "model": f"{UMA}.escn_moe.eSCNMDMoeBackbone",
            "dataset_mapping": datasets,
            **backbone,
        },
        "heads": {
            name: {
                "module": f"{UMA}.escn_moe.DatasetSpecificMoEWrapper",
                "head_cls": f"{UMA}.escn_md.{head}",
                "head_kwargs": {} if name == "forces" else {"wrap_property": False},
                "dataset_mapping": datasets,
            }
            for name, head in heads.items()
        },
    }
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model = hydra.utils.instantiate(config)
        _make_every_weight_matter(model)
    weights = model.state_dict()
    averaged = {f"module.{key}": value for key, value in weights.items()}
    averaged["n_averaged"] = torch.tensor(1)
    targets = [_target(task, kind) for task in tasks for kind in ("energy", "forces")]
    torch.save(MLIPInferenceCheckpoint(config, weights, averaged, targets), path)
    return path


@torch.no_grad()
def _make_every_weight_matter(model):
    """As initialised, messages are faint, experts are mixed evenly and norms are plain."""
    for name, weight in model.named_parameters():
        if "source_embedding" in name or "target_embedding" in name:
            weight.normal_(0, 0.3)
        elif "affine" in name:
            weight.add_(torch.randn_like(weight), alpha=0.2)
        elif "routing_mlp" in name:
            weight.mul_(3)
        elif "so2_conv" in name and name.endswith(".weights"):
            weight.mul_(len(weight) ** 0.5)  # mixing averages the experts towards zero


def _target(task, kind):
    core = "fairchem.core"
    target = {
        "_target_": f"{core}.units.mlip_unit.mlip_unit.Task",
        "name": f"{task}_{kind}",
        "property": kind,
        "level": "system" if kind == "energy" else "atom",
        "datasets": [task],
        "out_spec": {"dim": [1 if kind == "energy" else 3], "dtype": "float32"},
        "normalizer": {
            "_target_": f"{core}.modules.normalization.normalizer.Normalizer",
            "mean": 0.0,
            "rmsd": 20.0,  # brings the forces to about 1 eV/Å
        },
    }
    if kind == "energy":
        # Molecular references are all-electron energies, too large for float32.
        per_proton = -255.1 if task == "omol" else -0.1
        target["element_references"] = {
            "_target_": f"{core}.modules.normalization.element_references.ElementReferences",
            "element_references": {
                "_target_": "torch.DoubleTensor",
                "_args_": [[per_proton * number for number in range(100)]],
            },
        }
    return target
