"""A checkpoint, loaded by fairchem's own calculator."""

import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hessflow.errors import PotentialError
from hessflow.potentials.hardware import isolated
from hessflow.potentials.ocp.repeatable import fix_edge_frames

# torch.load warns for each table that these imports read.
with isolated(), warnings.catch_warnings(action="ignore"):
    from fairchem.core import OCPCalculator
    from fairchem.core.common.utils import setup_imports
    from fairchem.core.models.model_registry import MODEL_REGISTRY
    from fairchem.core.modules.scaling import ScaleFactor
    from fairchem.core.modules.scaling.util import ensure_fitted

    setup_imports()

OUTPUTS = ["energy", "forces"]

logger = logging.getLogger(__name__)


def published_addresses() -> dict[str, str]:
    return {name: each.url for name, each in MODEL_REGISTRY.models.items() if each.type == "url"}


class Model:
    """The network of a checkpoint, with its converter and its normalisation."""

    def __init__(self, path: Path, device: str) -> None:
        try:
            with isolated(), warnings.catch_warnings(action="ignore"):
                calculator = OCPCalculator(
                    checkpoint_path=path, cpu=device == "cpu", seed=0, only_output=OUTPUTS
                )
        except Exception as error:  # unpickling a foreign file can fail in any way
            raise PotentialError(
                f"cannot load {path} as a fairchem-core 1 checkpoint with energies and forces "
                f"({type(error).__name__}: {error})"
            ) from error
        self.device, self.trainer, self.converter = device, calculator.trainer, calculator.a2g
        self.dataset: dict[str, Any] = calculator.config["dataset"]
        self.network = self.trainer.model.eval().requires_grad_(False)
        fix_edge_frames(self.network)
        for module in self.network.modules():
            if isinstance(module, ScaleFactor):  # each call would log, and so configure logging
                module._observe = lambda *_, **__: None
        try:
            ensure_fitted(self.network)
        except ValueError as unfitted:
            logger.warning("%s: %s", path, unfitted)

    @property
    def elements(self) -> range:
        """Those that have a row in every embedding. GemNet and PaiNN keep none for number 0."""
        ends = [
            each.num_embeddings + name.endswith("atom_emb.embeddings")
            for name, each in self.network.named_modules()
            if isinstance(each, torch.nn.Embedding)
        ]
        return range(1, min(ends, default=119))

    def in_units(self, outputs: dict[str, Tensor], batch: Any) -> tuple[Tensor, Tensor]:
        """Energies (geometry,) in eV and forces (geometry, atom, 3) in eV/Å."""
        count = len(batch.natoms)
        energies = self.trainer._denorm_preds("energy", outputs["energy"].view(count, 1), batch)
        forces = self.trainer._denorm_preds("forces", outputs["forces"], batch)
        return energies.detach().view(count).cpu(), forces.detach().view(count, -1, 3).cpu()
