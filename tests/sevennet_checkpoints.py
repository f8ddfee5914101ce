"""Small untrained SevenNet checkpoints, saved as sevenn's trainer saves them."""

import re
from copy import deepcopy

import sevenn
import torch
from sevenn import _const, util
from sevenn.calculator import SevenNetCalculator
from sevenn.model_build import build_E3_equivariant_model

from hessflow.potentials.sevennet.stock import without_torchscript

# The architecture of SevenNet-Omni and MF-ompa, with fewer channels: both parities up to l = 3,
# a self-connection per element, and several tasks.
OMNI_LIKE = {
    "cutoff": 6.0,
    "lmax": 3,
    "is_parity": True,
    "num_convolution_layer": 5,
    "irreps_manual": [
        "8x0e",
        "8x0e+4x1o+4x2e+4x3o",
        "8x0e+4x1o+4x1e+4x2o+4x2e+4x3o+4x3e",
        "8x0o+8x0e+4x1o+4x1e+4x2o+4x2e+4x3o+4x3e",
        "8x0e+4x1o+4x2e+4x3o",
        "8x0e",
    ],
    "self_connection_type": "nequip",
    "use_modality": True,
    "_modal_map": {"mpa": 0, "oc20": 1, "omol25_low": 2},
    "_number_of_modalities": 3,
    "use_modal_node_embedding": True,
    "use_modal_self_inter_intro": True,
    "use_modal_self_inter_outro": True,
    "use_modal_output_block": True,
    "use_modal_wise_shift": True,
    "shift": [-1.0, -2.0, -3.0],
    "use_modal_wise_scale": False,
}


def stock_calculator(model, task=None):
    with without_torchscript():
        return SevenNetCalculator(model, modal=task)


def omni_sized_checkpoint(path):
    """With all the channels and elements, as in sevenn's preset mf_ompa_fine_tune.yaml."""
    widths = {"8x0": "128x0", "4x1": "64x1", "4x2": "32x2", "4x3": "32x3"}
    irreps = [re.sub(r"\dx\d", lambda x: widths[x[0]], each) for each in OMNI_LIKE["irreps_manual"]]
    sizes = {"irreps_manual": irreps, "channel": 128, "conv_denominator": 40.0}
    smooth = {"cutoff_function": {"cutoff_function_name": "XPLOR", "cutoff_on": 5.5}}
    elements = util.chemical_species_preprocess([], universal=True)
    return checkpoint(path, **OMNI_LIKE | sizes | smooth | elements)


def checkpoint(path, seed=0, **changes):
    config = deepcopy(_const.DEFAULT_E3_EQUIVARIANT_MODEL_CONFIG)
    config |= util.chemical_species_preprocess(["H", "C", "N", "O", "Cu", "Pt"])
    config |= {"channel": 4, "shift": -1.0, "scale": 20.0, "conv_denominator": 4.0}
    config |= {"version": sevenn.__version__, **changes}
    with torch.random.fork_rng(), without_torchscript():
        torch.manual_seed(seed)
        model = build_E3_equivariant_model(config)
        for name, parameter in model.named_parameters():
            if name.endswith("bias"):
                torch.nn.init.normal_(parameter)
    torch.save({"model_state_dict": model.state_dict(), "config": config}, path)
    return path
