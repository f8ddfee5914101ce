"""What every calculation shares: its checked system, its id, its provenance and checkpoint."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any, Protocol, TypedDict

import numpy as np
from ase import Atoms

from hessflow.errors import AdsorbateError, SettingsError, setting
from hessflow.physics.molecules import spin_multiplicity
from hessflow.potentials import Potential
from hessflow.schemas.document import SCHEMA_VERSION, Provenance, id_of
from hessflow.schemas.geometry import Geometry, as_atoms
from hessflow.schemas.vibration import Kind
from hessflow.structures.adsorbate import (
    Adsorbate,
    adsorbate_on,
    disown_slab,
    find_adsorbate,
    notice_company,
    with_oc20_tags,
)
from hessflow.structures.checks import check_structure
from hessflow.structures.facets import beyond_facet
from hessflow.structures.indices import Selection
from hessflow.structures.slab import SAME_PLACE, Slab

MAX_VIBRATING_ATOMS = 1000


class OnSlab(TypedDict):
    """The adsorbate as what a clean ``slab`` lacks, by name or as `as_atoms` reads it."""

    slab: Any
    adsorbate: Selection | None


AdsorbateChoice = Selection | OnSlab | None  # None leaves it to be found


def on_slab(adsorbate: Selection | None, slab: Any) -> AdsorbateChoice:
    """Join what the user said of the adsorbate and of the clean slab. Either may be None."""
    return adsorbate if slab is None else OnSlab(slab=slab, adsorbate=adsorbate)


def chosen_adsorbate(atoms: Atoms, choice: AdsorbateChoice) -> tuple[Adsorbate, Atoms | None]:
    """Return the adsorbate, and the clean surface if one was given; see `adsorbate_on`."""
    if isinstance(choice, dict) and isinstance(choice["slab"], str):
        indices = beyond_facet(choice["slab"], atoms)
        if choice["adsorbate"] is not None:
            return find_adsorbate(atoms, choice["adsorbate"]), None
        return Adsorbate(indices, "slab", False), None
    if isinstance(choice, dict):
        return adsorbate_on(as_atoms(choice["slab"]), atoms, choice["adsorbate"])
    return find_adsorbate(atoms, choice), None


@dataclass(frozen=True)
class System:
    """A checked structure, the atoms that vibrate in it, and what kind of state it is.

    ``slab`` is its clean surface, if the user gave one. It is no part of a result's id.
    """

    atoms: Atoms
    adsorbate: Adsorbate
    kind: Kind
    slab: Geometry | None = None

    @classmethod
    def of(
        cls, atoms: Atoms, adsorbate: AdsorbateChoice = None, transition_state: bool = False
    ) -> "System":
        """Check ``atoms``, and find their adsorbate unless it is given."""
        check_structure(atoms)
        found, slab = chosen_adsorbate(atoms, adsorbate)
        if len(found.indices) > MAX_VIBRATING_ATOMS:
            raise AdsorbateError(
                f"{len(found.indices)} atoms would vibrate; the limit is "
                f"{MAX_VIBRATING_ATOMS}, so name fewer with {setting('adsorbate')}"
            )
        notice_company(atoms, found, transition_state)
        atoms = with_oc20_tags(atoms, found.indices)
        if not found.is_gas:
            kind = Kind.TRANSITION_STATE if transition_state else Kind.MINIMUM
            return cls(atoms, found, kind, None if slab is None else Geometry.from_atoms(slab))
        if transition_state:
            raise SettingsError(
                f"{setting('transition_state', True)} needs a slab, but this is a gas molecule"
            )
        atoms.info["spin"] = spin_multiplicity(atoms)
        return cls(atoms, found, Kind.GAS)

    @property
    def indices(self) -> list[int]:
        """The indices of the atoms that vibrate."""
        return self.adsorbate.indices

    def notice_rigid_slab(self) -> None:
        """For work that holds the whole slab: say so if the given clean one is not that slab."""
        if self.slab is None:
            return
        own = self.atoms.copy()
        own.set_constraint()
        del own[self.indices]
        held = np.ones(len(own), dtype=bool)
        if not Slab.of(own, held).matches(Slab.of(self.slab.to_atoms(), held), SAME_PLACE):
            disown_slab(self.atoms, "the structure's whole slab is held, in other places")

    def key(self, *work: object) -> str:
        """Return the id of the result of some ``work`` on this system; see `content_key`."""
        return content_key(self.atoms, self.indices, self.kind, *work)


def content_key(atoms: Atoms, *work: object) -> str:
    """Return the id of a result: a hash of its ``atoms`` and of the ``work`` done on them.

    ``work`` is whatever else decides the result, such as settings, as data that JSON can hold.
    """
    # Rounding lets a structure that went through a text file be recognised again.
    rounded = atoms.copy()
    rounded.positions = np.round(rounded.positions, 6) + 0.0
    rounded.cell = np.round(rounded.cell.array, 6) + 0.0
    content = [SCHEMA_VERSION, Geometry.from_atoms(rounded).model_dump(), *work]
    return id_of(content)


def provenance(
    potential: Potential, force_calls: int, seconds: float, *packages: str
) -> Provenance:
    """Record how a potential made a result; ``packages`` are others that took part."""
    return Provenance(
        versions=versions(*potential.packages, *packages),
        device=potential.device,
        tuned=potential.tuned,
        force_calls=force_calls,
        compute_seconds=seconds,
    )


def run_provenance(folder: object, force_calls: int, seconds: float = 0, **code: str) -> Provenance:
    """Record a DFT run, ours or imported; ``code`` gives its program's version by name."""
    return Provenance(
        versions=versions() | code,
        device="cpu",
        tuned=False,
        force_calls=force_calls,
        compute_seconds=seconds,
        folder=None if folder is None else str(folder),
    )


@cache
def versions(*packages: str) -> dict[str, str]:
    """Return the installed versions of hessflow, ASE, NumPy and these ``packages``."""
    return {name: version(name) for name in ("hessflow", "ase", "numpy", *packages)}


class Checkpoint(Protocol):
    """The finished parts of a long calculation, kept so that a killed job can resume."""

    def load(self) -> dict[str, Any]:
        """Return the finished parts by name, each as JSON data."""
        ...

    def add(self, parts: Mapping[str, Any]) -> None:
        """Keep these parts. One whose name is there already stays as it is."""
        ...
