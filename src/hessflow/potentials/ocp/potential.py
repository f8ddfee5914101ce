"""An Open Catalyst Project model behind the force interface, on its stock or tuned path."""

from copy import deepcopy
from functools import partial
from typing import Any

from ase import Atoms
from torch import Tensor

from hessflow.arrays import Floats, Ints
from hessflow.errors import PotentialError
from hessflow.potentials.dense import use_dense_layers
from hessflow.potentials.hardware import best_device
from hessflow.potentials.interface import BoundPotential, Potential
from hessflow.potentials.names import PotentialName, file_fingerprint
from hessflow.potentials.ocp.architectures import Equiformer, GemNet, PaiNN, SchNet
from hessflow.potentials.ocp.checkpoints import energy_convention, find_checkpoint
from hessflow.potentials.ocp.model import Model, published_addresses
from hessflow.potentials.ocp.neighbours import Neighbours
from hessflow.potentials.ocp.stock import BoundStock
from hessflow.potentials.self_check import Binder, self_checked
from hessflow.schemas.method import Method
from hessflow.structures.adsorbate import OC20_TAGS

# By the name of fairchem's class
RUNNERS: dict[str, Any] = {
    "EquiformerV2": Equiformer,
    "PaiNN": PaiNN,
    "SchNetWrap": SchNet,
    "GemNetT": GemNet,
}


def can_be_tuned(model: Model) -> bool:
    network = model.network
    keeps_ties = not getattr(network, "enforce_max_neighbors_strictly", True)
    return type(network).__name__ in RUNNERS and network.use_pbc and not keeps_ties


def tuned_binder(model: Model) -> Binder:
    network = deepcopy(model.network)
    network.otf_graph = False
    use_dense_layers(network)
    return partial(BoundTuned, model, RUNNERS[type(network).__name__](network))


class BoundTuned(BoundStock):
    def __init__(self, model: Model, runner: Any, atoms: Atoms, moving: Ints) -> None:
        super().__init__(model, atoms, moving)
        self._runner = runner
        self.bytes_per_atom = runner.bytes_per_atom
        reach = model.network.cutoff, model.network.max_neighbors
        self._neighbours = Neighbours(atoms, moving, *reach, model.device)

    def _batch(self, geometries: Floats) -> Any:
        return self._neighbours.batch(geometries)

    def _outputs(self, batch: Any) -> dict[str, Tensor]:
        return self._runner(batch)


class OCPPotential(Potential):
    packages = ("fairchem-core", "torch")

    def __init__(self, name: PotentialName, tuned: bool) -> None:
        self.device = best_device()
        path = find_checkpoint(name, published_addresses())
        model = Model(path, self.device)
        self.elements = model.elements
        self.method = Method(
            name=str(name),
            backend="ocp",
            task=energy_convention(name, model.dataset),
            fingerprint=file_fingerprint(path),
            trained_on_surfaces=None if name.checkpoint else True,
        )
        self._binder: Binder = partial(BoundStock, model)
        if tuned and can_be_tuned(model):
            binder = self_checked(
                str(name), partial(tuned_binder, model), self._binder, self.elements
            )
            self._binder, self.tuned = binder or self._binder, binder is not None

    def _bind(self, atoms: Atoms, moving: Ints) -> BoundPotential:
        if len(atoms) == 1:
            raise PotentialError(f"{self.method.name} cannot describe a lone atom")
        # Every calculation's system has them; a bare structure speaks for itself, as in fairchem.
        atoms.set_tags(atoms.arrays.get(OC20_TAGS, atoms.get_tags()))
        return self._binder(atoms, moving)
