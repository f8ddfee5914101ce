"""A checkpoint as sevenn's own code loads and runs it."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from functools import cached_property
from pathlib import Path

import e3nn
import torch
from ase import Atoms
from filelock import FileLock
from sevenn import util
from sevenn.calculator import SevenNetCalculator

from hessflow.arrays import Ints
from hessflow.errors import PotentialError
from hessflow.potentials.calculators import BoundCalculator
from hessflow.potentials.hardware import full_precision
from hessflow.potentials.interface import BoundPotential
from hessflow.potentials.names import PotentialName
from hessflow.potentials.sevennet.extraction import weights_of, with_tensors_changed
from hessflow.potentials.sevennet.weights import Weights
from hessflow.potentials.training import RECORD
from hessflow.structures.neighbours import padded_to_periodic


@contextmanager
def without_torchscript() -> Iterator[None]:
    """Build models in a third of the time. e3nn's compiled layers would run no faster."""
    before = e3nn.get_optimization_defaults()
    e3nn.set_optimization_defaults(jit_script_fx=False)
    try:
        yield
    finally:
        e3nn.set_optimization_defaults(**before)


class StockModel:
    """The ``model`` stays on the CPU, and its calculator runs on ``device``."""

    def __init__(self, name: PotentialName, path: Path, device: str) -> None:
        with without_torchscript(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # advice on GPU extensions, and torch deprecations
            try:
                saved = util.load_checkpoint(path)
                plain = {"enable_cueq": False, "enable_flash": False, "enable_oeq": False}
                self.model = saved.build_model(**plain)
            except Exception as error:
                raise PotentialError(f"{path} is not a SevenNet checkpoint: {error!r}") from error
            self.task = name.choose_task(list(self.model.modal_map or ()))
            model = self.model if device == "cpu" else saved.build_model(**plain)
            self._calculator = SevenNetCalculator(model, "model_instance", device, modal=self.task)
        self.model.set_is_batch_data(False)
        self.config, self.species_of = saved.config, self.model.type_map
        self.training = self.config.get(RECORD)

    def bind(self, atoms: Atoms, moving: Ints) -> BoundPotential:
        return BoundCalculator(self._calculator, padded_to_periodic(atoms), moving)

    @cached_property
    def weights(self) -> Weights:
        """As NumPy arrays."""
        with torch.no_grad(), self.briefly():
            weights = weights_of(self.model, self.task)
        return with_tensors_changed(weights, lambda each: each.numpy(force=True).copy())

    @contextmanager
    def briefly(self) -> Iterator[None]:
        """TorchScript would spend a second optimising the model for a few calls."""
        with full_precision(), torch.jit.optimized_execution(False):
            yield


def download(name: PotentialName) -> Path:
    """Return the file of a published model, which sevenn fetches if it is not there yet."""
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


@contextmanager
def _turn_to_download() -> Iterator[None]:
    """Workers that start together would all write to sevenn's one partial file."""
    with ExitStack() as turn:
        with suppress(OSError):  # a read-only home does not stop a model that is there already
            turn.enter_context(FileLock(Path.home() / ".cache" / "sevennet" / "download.lock"))
        yield
