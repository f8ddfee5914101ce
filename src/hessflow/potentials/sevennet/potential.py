"""Load a SevenNet model and choose its path."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from functools import partial
from pathlib import Path

import torch
from ase import Atoms
from filelock import FileLock
from sevenn import util
from sevenn.calculator import SevenNetCalculator

from hessflow.arrays import Ints
from hessflow.errors import PotentialError
from hessflow.potentials.calculators import BoundCalculator
from hessflow.potentials.hardware import best_device, full_precision
from hessflow.potentials.interface import BoundPotential, Potential
from hessflow.potentials.names import SURFACE_TASKS, PotentialName, file_fingerprint
from hessflow.potentials.self_check import Binder, self_checked
from hessflow.potentials.sevennet.frozen_slab import BoundSevenNet
from hessflow.potentials.sevennet.gpu_replay import replays_for
from hessflow.potentials.sevennet.network import Network
from hessflow.potentials.training import RECORD, warn_of_untrained_elements
from hessflow.schemas.method import Method
from hessflow.structures.neighbours import padded_to_periodic


class SevenNetPotential(Potential):
    packages = ("sevenn", "e3nn", "torch")

    def __init__(self, name: PotentialName, tuned: bool) -> None:
        path = name.checkpoint or _published_checkpoint(name)
        self.device = best_device()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # advice on GPU extensions, and torch deprecations
            try:
                saved = util.load_checkpoint(path)
                model = saved.build_model(enable_cueq=False, enable_flash=False, enable_oeq=False)
            except Exception as error:
                raise PotentialError(f"{path} is not a SevenNet checkpoint: {error!r}") from error
            task = name.choose_task(list(model.modal_map or ()))
            self._calculator = SevenNetCalculator(model, "model_instance", self.device, modal=task)
        self._model, self._config = model, saved.config
        self.elements = frozenset(model.type_map)
        self.method = Method(
            name=str(name),
            backend="sevennet",
            task=task,
            fingerprint=file_fingerprint(path),
            trained_on_surfaces=None if name.checkpoint else task in SURFACE_TASKS,
            training=self._config.get(RECORD),
        )

        def build_tuned() -> Binder:
            network = Network(model, task)
            return partial(BoundSevenNet, network, replays_for(network))

        # TorchScript would spend a second optimising the stock model for the check's two calls.
        with full_precision(), torch.jit.optimized_execution(False):
            binder = (
                self_checked(str(name), build_tuned, self._stock, self.elements) if tuned else None
            )
        self.tuned = binder is not None
        self._binder = binder or self._stock

    def _bind(self, atoms: Atoms, moving: Ints) -> BoundPotential:
        warn_of_untrained_elements(self.method, atoms)
        return self._binder(atoms, moving)

    def _stock(self, atoms: Atoms, moving: Ints) -> BoundPotential:
        return BoundCalculator(self._calculator, padded_to_periodic(atoms), moving)


@contextmanager
def _turn_to_download() -> Iterator[None]:
    """Workers that start together would all write to sevenn's one partial file."""
    with ExitStack() as turn:
        with suppress(OSError):  # a read-only home does not stop a model that is there already
            turn.enter_context(FileLock(Path.home() / ".cache" / "sevennet" / "download.lock"))
        yield


def _published_checkpoint(name: PotentialName) -> Path:
    try:
        # sevenn reports a download on standard output, which may be our JSON.
        with _turn_to_download(), redirect_stdout(sys.stderr):
            return Path(util.pretrained_name_to_path(name.model))
    except ValueError:
        known = ", ".join(util.get_available_pretrained_models())
        raise PotentialError(
            f"{name.model!r} is neither a checkpoint file nor a SevenNet model ({known})"
        ) from None
    except OSError as error:
        raise PotentialError(
            f"cannot download {name.model} ({type(error).__name__}); fetch its checkpoint on a "
            "machine with internet access and write sevennet:PATH[:TASK]"
        ) from error
