"""From a structure and a potential to a vibration document."""

import hashlib
import json
import time
from functools import cache
from importlib.metadata import version

import numpy as np
from ase import Atoms

from hessflow.errors import AdsorbateError, SettingsError
from hessflow.methods.hessian import central_differences, probe_imaginary_modes
from hessflow.methods.relax import relax
from hessflow.methods.verdicts import geometry_flags, hessian_flags
from hessflow.physics.molecules import spin_multiplicity
from hessflow.potentials import Potential
from hessflow.potentials.names import SURFACE_TASKS
from hessflow.schemas.flags import Flag
from hessflow.schemas.geometry import Geometry
from hessflow.schemas.vibration import (
    SCHEMA_VERSION,
    Kind,
    Provenance,
    Relaxation,
    VibrationDocument,
    VibrationSettings,
    modes_of,
)
from hessflow.structures.adsorbate import find_adsorbate
from hessflow.structures.checks import check_structure
from hessflow.structures.constraints import is_fixed
from hessflow.structures.identity import structure_key
from hessflow.structures.indices import Selection

MAX_VIBRATING_ATOMS = 1000


class VibrationCalculation:
    """One calculation, checked and identified on creation, so that it can be looked up first."""

    def __init__(
        self,
        atoms: Atoms,
        potential: Potential,
        settings: VibrationSettings,
        adsorbate: Selection | None = None,
        transition_state: bool = False,
    ) -> None:
        started = time.perf_counter()
        check_structure(atoms)
        self.potential, self.settings = potential, settings
        self.adsorbate = find_adsorbate(atoms, adsorbate)
        if len(self.adsorbate.indices) > MAX_VIBRATING_ATOMS:
            raise AdsorbateError(
                f"{len(self.adsorbate.indices)} atoms would vibrate; the limit is "
                f"{MAX_VIBRATING_ATOMS}, so name fewer with --adsorbate"
            )
        self.atoms, self.kind = atoms.copy(), Kind.MINIMUM
        if self.adsorbate.is_gas:
            if transition_state:
                raise SettingsError("--transition-state needs a slab, but this is a gas molecule")
            self.kind = Kind.GAS
            self.atoms.info["spin"] = spin_multiplicity(atoms)
        elif transition_state:
            self.kind = Kind.TRANSITION_STATE
        self.id = self._content_key()
        self._setup_seconds = time.perf_counter() - started

    def run(self, source: str | None = None) -> VibrationDocument:
        started, indices = time.perf_counter(), self.adsorbate.indices
        atoms, relaxation, relax_calls = self._relaxed()
        bound = self.potential.bind(atoms, indices)
        hessian = central_differences(bound, bound.positions, self.settings.step)
        modes = modes_of(hessian.matrix, bound.atoms[indices], self.kind)
        too_many = 2 if self.kind is Kind.TRANSITION_STATE else 1
        drops = probe_imaginary_modes(bound, bound.positions, hessian, modes, enough=too_many)
        flags = hessian_flags(self.kind, hessian, drops)
        flags += geometry_flags(self.kind, atoms, indices, relaxation)
        if self.kind is Kind.GAS and self.potential.method.task in SURFACE_TASKS:
            flags.append(Flag.GAS_WITH_SLAB_MODEL)
        return VibrationDocument(
            id=self.id,
            structure_key=structure_key(atoms, indices, self.adsorbate.is_gas),
            kind=self.kind,
            formula=atoms.get_chemical_formula(),
            adsorbate_formula=atoms.symbols[indices].get_chemical_formula(),
            adsorbate_indices=indices,
            adsorbate_evidence=self.adsorbate.evidence,
            geometry=Geometry.from_atoms(atoms),
            method=self.potential.method,
            settings=self.settings,
            relaxation=relaxation,
            hessian=hessian,
            imaginary_mode_drops_ev=drops,
            flags=flags,
            source=source,
            provenance=Provenance(
                versions=_versions(self.potential.packages),
                device=self.potential.device,
                tuned=self.potential.tuned,
                force_calls=relax_calls + bound.force_calls,
                compute_seconds=self._setup_seconds + time.perf_counter() - started,
            ),
        )

    def _relaxed(self) -> tuple[Atoms, Relaxation | None, int]:
        if (settings := self.settings.relax) is None:
            return self.atoms, None, 0
        free = np.flatnonzero(~is_fixed(self.atoms))
        if settings.freeze_slab:
            free = np.intersect1d(free, self.adsorbate.indices)
        if not len(free):
            raise SettingsError("nothing can relax: the structure's constraints fix every atom")
        bound = self.potential.bind(self.atoms, free)
        return *relax(bound, self.atoms, settings), bound.force_calls

    def _content_key(self) -> str:
        # Rounding lets a structure that went through a text file be recognised again.
        rounded = self.atoms.copy()
        rounded.positions = np.round(rounded.positions, 6) + 0.0
        rounded.cell = np.round(rounded.cell.array, 6) + 0.0
        content = [
            SCHEMA_VERSION,
            Geometry.from_atoms(rounded).model_dump(),
            self.adsorbate.indices,
            self.kind,
            self.settings.model_dump(),
            self.potential.signature(self.atoms),
            self.potential.tuned,
        ]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]


@cache
def _versions(packages: tuple[str, ...]) -> dict[str, str]:
    return {name: version(name) for name in ("hessflow", "ase", "numpy", *packages)}
