"""Find a checkpoint, load it by fairchem's own calculator, and make its forces repeatable.

EquiformerV2, eSCN and SCN roll each edge's frame by a random angle, and are only nearly blind to
it. A fixed seed would not do: the angles go by the edges' order, which changes with the batch and
whenever an atom gains a neighbour.

Every model keeps only an atom's nearest neighbours, which may be part of a crystal's shell or of
its own images. Round-off and an unstable sort choose that part anew when any atom moves.
"""

import logging
import os
import re
import shutil
import warnings
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import torch
from torch import Tensor

from hessflow.errors import PotentialError, SettingsError
from hessflow.files import replacing
from hessflow.potentials.hardware import isolated
from hessflow.potentials.names import ADSORPTION, TOTAL, PotentialName

# The others predict no forces, or no energies, or know no surfaces.
FOR_SURFACES = re.compile(r"(?!.*force-only).*-S2EFS?-.*OC2[02].*")
OC20_MEAN_ENERGY = -0.755  # eV; the training configurations normalise adsorption energies by it
TIMEOUT = 60  # seconds

logger = logging.getLogger(__name__)
SHELL_WIDTH = 2e-3  # Å²; a hundred times the round-off, and 0.0002 Å at a distance of 5 Å

# The roll of a frame must jump somewhere on the sphere: here, opposite the middle row, which is far
# from the axes and diagonals that crystals are built along.
_REFERENCE = torch.linalg.matrix_exp(
    torch.tensor([[0, 0.43, -0.29], [-0.43, 0, -0.97], [0.29, 0.97, 0]], dtype=torch.float64)
)


def find_checkpoint(name: PotentialName, addresses: dict[str, str]) -> Path:
    """``addresses`` are those of fairchem's published models, by name."""
    if name.checkpoint:
        return name.checkpoint
    models = list(filter(FOR_SURFACES.fullmatch, addresses))
    if name.model not in models:
        raise PotentialError(
            f"{name.model!r} is neither a checkpoint file nor a published model of energies and "
            f"forces on surfaces; the models are {', '.join(models)}"
        )
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    # By name: fairchem gives two different models one file name.
    path = cache / "hessflow" / "ocp" / f"{name.model}.pt"
    if not path.is_file():
        _download(addresses[name.model], path)
    return path


def _download(address: str, path: Path) -> None:
    """fairchem's own would keep an error page as the model, and lets workers share a file."""
    logger.warning("downloading %s", address)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with urlopen(address, timeout=TIMEOUT) as response, replacing(path) as draft:
            with draft.open("wb") as file:
                shutil.copyfileobj(response, file)
            if response.length:
                raise ConnectionError(f"the last {response.length} bytes did not arrive")
    except (OSError, SettingsError) as error:
        raise PotentialError(
            f"cannot download {address} ({error}); check the network and the disk, or fetch it on "
            f"another machine and save it as {path}"
        ) from error


def energy_convention(name: PotentialName, dataset: dict[str, Any]) -> str:
    """`ADSORPTION` or `TOTAL`. ``dataset`` describes the training data in the checkpoint."""
    if name.checkpoint is None:
        return name.choose_task([TOTAL if "OC22" in name.model else ADSORPTION]) or ""
    if name.task is None:
        if dataset.get("format") == "oc22_lmdb":
            return TOTAL
        normaliser = dataset.get("transforms", {}).get("normalizer", {}).get("energy", {})
        is_oc20 = abs(normaliser.get("mean", 0) - OC20_MEAN_ENERGY) < 1e-3
        # Fine-tuning keeps the normaliser whatever its own energies are, but reads ASE files.
        if is_oc20 and "lmdb" in dataset.get("format", "lmdb"):
            return ADSORPTION
        raise PotentialError(
            f"{name.model} does not tell whether it predicts OC20's adsorption energies or total "
            f"energies; write {name}:{ADSORPTION} or {name}:{TOTAL}"
        )
    return name.choose_task([ADSORPTION, TOTAL]) or ""


def edge_frames(vectors: Tensor) -> Tensor:
    """Rotations (edge, 3, 3), in float64, whose middle row is the edge's direction."""
    reference = _REFERENCE.to(vectors.device)
    directions = torch.nn.functional.normalize(vectors.detach().double())
    # Two reflections make the shortest turn from the middle row to the edge.
    mirror = torch.nn.functional.normalize(directions + reference[1])[:, None]
    flipped = reference * reference.new_tensor([[1], [-1], [1]])
    return flipped - 2 * (flipped * mirror).sum(2, keepdim=True) * mirror


def shells(squared_distances: Tensor) -> Tensor:
    """Whole numbers, equal for distances that differ only by round-off."""
    return (squared_distances / SHELL_WIDTH).round()


class StableSorts(torch.overrides.TorchFunctionMode):
    """Makes fairchem sort each atom's neighbours by `shells`, and within those by their order."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.sort and args[0].is_floating_point():
            order = shells(args[0]).argsort(stable=True, **kwargs)
            return args[0].gather(kwargs["dim"], order), order
        return func(*args, **kwargs or {})


def fix_edge_frames(model: torch.nn.Module) -> None:
    for module in model.modules():
        if hasattr(module, "_init_edge_rot_mat"):
            vars(module)["_init_edge_rot_mat"] = lambda *given: edge_frames(given[-1]).float()


with (
    isolated(),
    warnings.catch_warnings(action="ignore"),
):  # of torch.load, for each table that it reads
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
