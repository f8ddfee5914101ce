"""Untrained fairchem-core 1 checkpoints, laid out as the published ones of 2020 to 2023 are."""

import warnings

import torch

from hessflow.potentials.hardware import isolated

GEMNET_LAYERS = {"num_before_skip": 1, "num_after_skip": 2, "num_concat": 1, "direct_forces": True}

# From fairchem's configs/s2ef/all
PUBLISHED = {
    "equiformer_v2": {
        **{"max_neighbors": 20, "max_radius": 12.0, "num_layers": 8, "sphere_channels": 128},
        **{"attn_hidden_channels": 64, "num_heads": 8, "attn_alpha_channels": 64},
        **{"attn_value_channels": 16, "ffn_hidden_channels": 128, "edge_channels": 128},
        **{"lmax_list": [4], "mmax_list": [2], "grid_resolution": 18, "use_grid_mlp": True},
        **{"norm_type": "layer_norm_sh", "weight_init": "uniform"},
    },
    "gemnet_t": {
        **{"num_spherical": 7, "num_radial": 128, "num_blocks": 3, "num_atom": 3},
        **{"emb_size_atom": 512, "emb_size_edge": 512, "emb_size_trip": 64, "emb_size_rbf": 16},
        **{"emb_size_cbf": 16, "emb_size_bil_trip": 64, "activation": "silu", **GEMNET_LAYERS},
    },
    "painn": {"hidden_channels": 512, "num_layers": 6, "num_rbf": 128, "cutoff": 12.0},
    "schnet": {
        **{"hidden_channels": 1024, "num_filters": 256, "num_interactions": 5},
        **{"num_gaussians": 200, "cutoff": 6.0},
    },
}
SHRUNK = {
    "equiformer_v2": {
        **{"num_layers": 2, "sphere_channels": 8, "attn_hidden_channels": 4, "num_heads": 2},
        **{"attn_alpha_channels": 4, "attn_value_channels": 4, "ffn_hidden_channels": 8},
        **{"edge_channels": 8, "lmax_list": [3], "weight_init": "normal"},
    },
    "gemnet_t": {
        **{"num_spherical": 3, "num_radial": 16, "num_blocks": 1, "num_atom": 1},
        **{f"emb_size_{part}": 8 for part in ("atom", "edge", "trip", "rbf", "cbf", "bil_trip")},
        "max_neighbors": 20,
    },
    "painn": {"hidden_channels": 16, "num_layers": 2, "num_rbf": 32},
    "schnet": {"hidden_channels": 16, "num_filters": 8, "num_interactions": 2, "num_gaussians": 20},
}
TINY = {name: PUBLISHED[name] | SHRUNK[name] for name in PUBLISHED}

# These have no tuned path. GemNet-OC is the one architecture that reads tags.
_GEMNET_OC_PARTS = "atom edge trip_in trip_out quad_in quad_out aint_in aint_out rbf cbf sbf"
OTHERS = {
    "gemnet_oc": {
        **{f"emb_size_{part}": 8 for part in _GEMNET_OC_PARTS.split()},
        **{"num_spherical": 3, "num_radial": 16, "num_blocks": 1, "num_atom": 1, **GEMNET_LAYERS},
        **{"num_output_afteratom": 1, "max_neighbors": 12, "max_neighbors_qint": 4},
        **{"quad_interaction": True, "qint_tags": [1, 2]},
    },
    "escn": {
        **{"max_neighbors": 20, "num_layers": 2, "lmax_list": [3], "mmax_list": [2]},
        **{"sphere_channels": 8, "hidden_channels": 8, "edge_channels": 8},
    },
}
OC20 = {"src": "", "normalize_labels": True, "target_mean": -0.7554, "target_std": 2.8873}


def checkpoint(path, name, sizes=TINY | OTHERS, data="trajectory_lmdb", **changes):
    with isolated(), warnings.catch_warnings(action="ignore"):
        from fairchem.core.common.registry import registry
        from fairchem.core.common.utils import setup_imports
        from fairchem.core.modules.scaling import ScaleFactor

        setup_imports()
        attributes = sizes[name] | changes
        model = registry.get_model_class(name)(**attributes | {"otf_graph": True})
        for module in model.modules():
            if isinstance(module, ScaleFactor):
                module.set_(0.3)
        for label, values in model.named_parameters():
            if "bias" in label or "embedding" in label:  # they start too small to matter
                values.data += 0.1 * torch.randn_like(values)
            if "quad_interaction" in label and values.ndim:  # as does the part that reads tags
                values.data *= 5
    spread = torch.tensor(OC20["target_std"])
    saved = {
        "config": {
            **{"model": name, "model_attributes": attributes, "trainer": "forces"},
            **{"task": {"dataset": data}, "dataset": dict(OC20), "optim": {}},
        },
        "state_dict": {f"module.module.{key}": each for key, each in model.state_dict().items()},
        "normalizers": {
            "target": {"mean": torch.tensor(OC20["target_mean"]), "std": spread},
            "grad_target": {"mean": torch.tensor(0.0), "std": spread},
        },
    }
    torch.save(saved, path)
    return path


def stock_calculator(path):
    from fairchem.core import OCPCalculator

    with isolated(), warnings.catch_warnings(action="ignore"):
        return OCPCalculator(checkpoint_path=path, cpu=not torch.cuda.is_available(), seed=0)
