"""From a structure and a potential to a vibration document."""

import time
from dataclasses import replace

import numpy as np
from ase import Atoms

from hessflow.arrays import Floats
from hessflow.errors import SettingsError
from hessflow.methods.documents import vibration_document
from hessflow.methods.hessian import central_differences, probe_imaginary_modes
from hessflow.methods.relax import relax
from hessflow.methods.system import System, provenance
from hessflow.methods.verdicts import free_slab_atoms
from hessflow.potentials import Potential
from hessflow.schemas.vibration import (
    Kind,
    Relaxation,
    VibrationDocument,
    VibrationSettings,
    modes_of,
)
from hessflow.structures.constraints import is_fixed
from hessflow.structures.indices import Selection


class VibrationCalculation:
    """One calculation, checked and identified on creation, so that it can be looked up first.

    A ``rigid_slab`` is not meant to be at rest, whatever its constraints say.
    """

    def __init__(
        self,
        atoms: Atoms,
        potential: Potential,
        settings: VibrationSettings,
        adsorbate: Selection | None = None,
        transition_state: bool = False,
        rigid_slab: bool = False,
    ) -> None:
        started = time.perf_counter()
        self.potential, self.settings = potential, settings
        self._rigid_slab = settings.relax.freeze_slab if settings.relax else rigid_slab
        self.system = System.of(atoms, adsorbate, transition_state)
        signature = potential.signature(self.system.atoms)
        self.id = self.system.key(settings.model_dump(), signature, potential.tuned)
        self._setup_seconds = time.perf_counter() - started

    def run(self, source: str | None = None) -> VibrationDocument:
        started, indices, kind = time.perf_counter(), self.system.indices, self.system.kind
        atoms, relaxation, relax_calls = self._relaxed()
        forces, slab_calls = self._forces_on_slab(atoms)
        bound = self.potential.bind(atoms, indices)
        assert self.settings.step is not None
        hessian = central_differences(bound, bound.positions, self.settings.step)
        modes = modes_of(hessian, bound.atoms[indices], kind)
        too_many = 2 if kind is Kind.TRANSITION_STATE else 1
        drops = probe_imaginary_modes(bound, bound.positions, hessian, modes, enough=too_many)
        seconds = self._setup_seconds + time.perf_counter() - started
        calls = relax_calls + slab_calls + bound.force_calls
        return vibration_document(
            replace(self.system, atoms=atoms),
            hessian,
            self.potential.method,
            drops,
            relaxation,
            forces,
            id=self.id,
            settings=self.settings,
            source=source,
            provenance=provenance(self.potential, calls, seconds),
        )

    def _forces_on_slab(self, atoms: Atoms) -> tuple[Floats | None, int]:
        """Forces (atom, 3) that are right for the slab's free atoms, and the calls they took."""
        if self._rigid_slab or not (free := free_slab_atoms(atoms, self.system.indices)):
            return None, 0
        if self.settings.relax:
            return atoms.get_forces(apply_constraint=False), 0
        bound, forces = self.potential.bind(atoms, free), np.zeros((len(atoms), 3))
        forces[free] = bound.evaluate(bound.positions[None]).forces[0]
        return forces, 1

    def _relaxed(self) -> tuple[Atoms, Relaxation | None, int]:
        atoms = self.system.atoms
        if (settings := self.settings.relax) is None:
            return atoms, None, 0
        free = np.flatnonzero(~is_fixed(atoms))
        if settings.freeze_slab:
            free = np.intersect1d(free, self.system.indices)
        if not len(free):
            raise SettingsError("nothing can relax: the structure's constraints fix every atom")
        bound = self.potential.bind(atoms, free)
        return *relax(bound, atoms, settings), bound.force_calls
