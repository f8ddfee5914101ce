"""From a structure, a DFT code and a guide to a document in which every number is DFT's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
from ase import Atoms
from ase.geometry import get_distances

from hessflow.arrays import Floats, Ints
from hessflow.errors import SettingsError
from hessflow.methods.guided.calls import Allowance, Call, PaidCalls
from hessflow.methods.guided.hessian import Measured, Stencil, guided_hessian
from hessflow.methods.guided.relaxation import GuidedRelaxation
from hessflow.methods.guided.same_step import has_other_bonds, is_another_hop
from hessflow.methods.system import Checkpoint, System, content_key
from hessflow.methods.verdicts import set_up_flags
from hessflow.methods.vibration import vibration_document
from hessflow.physics.modes import Modes, off_the_ridge
from hessflow.potentials import Potential
from hessflow.potentials.dft import DFTCode, ResultLookup
from hessflow.schemas.flags import Flag
from hessflow.schemas.geometry import Geometry
from hessflow.schemas.guidance import Guidance, Steps
from hessflow.schemas.single_point import SinglePointDocument
from hessflow.schemas.vibration import (
    Displacements,
    Hessian,
    Kind,
    Relaxation,
    RelaxSettings,
    VibrationDocument,
    VibrationSettings,
)
from hessflow.structures.adsorbate import with_oc20_tags
from hessflow.structures.changes import has_reconstructed
from hessflow.structures.indices import is_fixed
from hessflow.structures.point_group import point_group

# The calls that a relaxation usually takes from the guide's own result
USUAL_CALLS = {Kind.GAS: 4, Kind.MINIMUM: 7, Kind.TRANSITION_STATE: 9}
USUAL_SLAB_CALLS = 4


class GuidedVibrationCalculation:
    """A DFT Hessian, after an optional DFT relaxation. Its ``id`` is known before it runs.

    Parameters
    ----------
    system, settings
        What vibrates, and the step and relaxation to use.
    code, guide
        DFT, and the potential that saves it calls.
    stored
        Looks a result up by its id.
    leave_ridge
        If the relaxation ends with an imaginary mode too many, go on once from further down it.
    allowance
        What the calls are charged to, and how many may be made.
    """

    def __init__(
        self,
        system: System,
        settings: VibrationSettings,
        code: DFTCode,
        guide: Potential,
        stored: ResultLookup,
        leave_ridge: bool = False,
        allowance: Allowance | None = None,
    ) -> None:
        self.system, self.settings, self.code, self.guide = system, settings, code, guide
        self._allowance = allowance
        self._leave_ridge = leave_ridge and settings.relax is not None
        name = "guided off ridges" if self._leave_ridge else "guided"
        work = name, settings.model_dump(), guide.signature(system.atoms)
        self.id = code.result_id(partial(system.key, *work), stored)

    def run(self, checkpoint: Checkpoint, source: str | None) -> VibrationDocument:
        """Make the calls that the ``checkpoint`` lacks, and assemble the document."""
        atoms, indices = self.system.atoms, self.system.indices
        self.guide.bind(atoms, indices)  # it may refuse an element: before DFT is paid
        with _paying(self.code, checkpoint, self._allowance) as paid:
            document = self._from(atoms, paid, source)
            if off_ridge := self._leave_ridge and _beside_its_ridge(document):
                document = self._from(off_ridge, paid, source)
        if _has_wandered(document, may_move=bool(off_ridge)):
            return document.model_copy(update={"flags": [*document.flags, Flag.OTHER_STEP]})
        return document

    def _from(self, start: Atoms, paid: PaidCalls, source: str | None) -> VibrationDocument:
        system, relax, indices = self.system, self.settings.relax, self.system.indices
        guidance, relaxation = Guidance(guide=self.guide.method, steps=None), None
        if relax:
            moving = np.flatnonzero(~is_fixed(start))
            moving = np.intersect1d(moving, indices) if relax.freeze_slab else moving
            end, relaxation, guidance = _relax(paid, self.guide, start, moving, relax, system.kind)
        else:
            end = paid.at(start.positions)
        system = replace(system, atoms=_moved(start, end))
        before, stencil = len(paid.made), stencil_of(system, end.forces)
        measured = self._measure(paid, system.atoms, end, stencil)
        hessian = Hessian.of(measured.matrix, energy_ev=end.energy, forces=end.forces[indices])

        displaced = _steps(list(paid.made.values())[before:], len(system.atoms))
        counts = {
            "directions": len(stencil.directions),
            "second_sides": measured.second_sides,
            "symmetry_operations": len(stencil.operations),
        }
        displacements = Displacements(
            shifts=(displaced.positions - end.positions)[:, indices],
            forces=displaced.forces,
            energies_ev=displaced.energies_ev,
        )
        document = vibration_document(
            system,
            hessian,
            paid.method,
            relaxation=relaxation,
            forces=end.forces,
            id=self.id,
            settings=self.settings,
            displacements=displacements if len(stencil.directions) else None,
            guidance=guidance.model_copy(update=counts),
            source=source,
            provenance=paid.provenance(),
        )
        flags = document.flags + set_up_flags(paid.method)
        flags += [Flag.ASYMMETRIC_HESSIAN] * measured.is_noisy
        return document.model_copy(update={"flags": list(dict.fromkeys(flags))})

    def _measure(self, paid: PaidCalls, atoms: Atoms, centre: Call, stencil: Stencil) -> Measured:
        indices = self.system.indices
        watched = indices + _distant_atoms(atoms, indices, centre.forces)

        def forces_at(shifts: Floats) -> Floats:
            positions = centre.positions.copy()
            positions[indices] += shifts
            return paid.at(positions).forces[watched]

        assert self.settings.step is not None
        guide = self.guide.bind(atoms, indices)
        return guided_hessian(forces_at, guide, stencil, self.settings.step)


class GuidedSlabCalculation:
    """The DFT relaxation of a clean slab; see `GuidedVibrationCalculation`."""

    def __init__(
        self,
        atoms: Atoms,
        settings: RelaxSettings,
        code: DFTCode,
        guide: Potential,
        stored: ResultLookup,
        allowance: Allowance | None = None,
    ) -> None:
        self.atoms, self.settings = with_oc20_tags(atoms, []), settings
        self.code, self.guide, self._allowance = code, guide, allowance
        work = SinglePointDocument.TYPE, "guided", settings.model_dump(), guide.signature(atoms)
        self.id = code.result_id(partial(content_key, atoms, *work), stored)

    def run(self, checkpoint: Checkpoint, source: str | None) -> SinglePointDocument:
        """Make the calls that the ``checkpoint`` lacks, and assemble the document."""
        moving, flags, guidance = np.flatnonzero(~is_fixed(self.atoms)), [], None
        with _paying(self.code, checkpoint, self._allowance) as paid:
            if len(moving):
                end, relaxation, guidance = _relax(
                    paid, self.guide, self.atoms, moving, self.settings, Kind.MINIMUM
                )
                flags += [Flag.UNCONVERGED] * (not relaxation.converged)
            else:
                end = paid.at(self.atoms.positions)
        atoms = _moved(self.atoms, end)
        flags += [Flag.RECONSTRUCTED] * has_reconstructed(self.atoms, atoms)
        return SinglePointDocument(
            id=self.id,
            formula=atoms.get_chemical_formula(),
            geometry=Geometry.from_atoms(atoms),
            method=paid.method,
            energy_ev=end.energy,
            forces=end.forces,
            guidance=guidance,
            flags=flags + set_up_flags(paid.method),
            source=source,
            provenance=paid.provenance(),
        )


def stencil_of(system: System, forces: Floats | None = None) -> Stencil:
    """Choose a system's displacements, by the symmetry that DFT's ``forces`` (atom, 3) have."""
    is_gas = system.kind is Kind.GAS
    operations = point_group(system.atoms, system.indices, is_gas, forces)
    return Stencil.of(system.atoms[system.indices], operations, is_gas)


def _distant_atoms(atoms: Atoms, vibrating: list[int], forces: Floats) -> list[int]:
    """Return the further half of the other atoms, of those whose ``forces`` the code reports."""
    others = np.setdiff1d(np.flatnonzero(forces.any(axis=1)), vibrating)
    if not len(others):
        return []
    places = atoms.positions[others], atoms.positions[vibrating]
    distances = get_distances(*places, atoms.cell, atoms.pbc)[1].min(axis=1)
    return others[distances >= np.median(distances)].tolist()


def _has_wandered(document: VibrationDocument, may_move: bool) -> bool:
    """Whether a search ended on the saddle of another step than it started on."""
    is_saddle = document.kind is Kind.TRANSITION_STATE and document.frequencies_cm[0] < 0
    if not (is_saddle and document.relaxation):
        return False
    start, saddle = document.relaxation.initial_geometry.to_atoms(), document.geometry.to_atoms()
    indices, mode = document.adsorbate_indices, document.modes().displacements[0]
    has_moved = not may_move and is_another_hop(start, saddle, indices)
    return has_moved or has_other_bonds(start, saddle, indices, mode)


def _beside_its_ridge(document: VibrationDocument) -> Atoms | None:
    """Return a start further down a result's unwanted modes, if it has any and calls are left."""
    relax, flags = document.settings.relax, set(document.flags)
    assert relax is not None
    is_on_ridge = flags & {Flag.IMAGINARY_MODE, Flag.EXTRA_IMAGINARY_MODE}
    if not is_on_ridge or document.provenance.force_calls >= relax.max_steps:
        return None
    wanted = int(document.kind is Kind.TRANSITION_STATE)
    atoms = document.geometry.to_atoms()
    positions = atoms.get_positions()
    unwanted = Modes(*(each[wanted:] for each in document.modes()))
    positions[document.adsorbate_indices] += off_the_ridge(unwanted)
    atoms.set_positions(positions)  # as far as the constraints allow
    return atoms if abs(atoms.positions - document.geometry.positions).max() > 1e-6 else None


@contextmanager
def _paying(
    code: DFTCode, checkpoint: Checkpoint, allowance: Allowance | None
) -> Iterator[PaidCalls]:
    try:
        yield PaidCalls(code, checkpoint, allowance)
    finally:
        code.finish()


def _relax(
    paid: PaidCalls,
    guide: Potential,
    atoms: Atoms,
    moving: Ints,
    settings: RelaxSettings,
    kind: Kind,
) -> tuple[Call, Relaxation, Guidance]:
    """Return the last call of a relaxation, and the records of how it got there."""
    if not len(moving):
        raise SettingsError("nothing can relax: the structure's constraints fix every atom")
    search = GuidedRelaxation(
        paid, guide, atoms, moving, kind is Kind.TRANSITION_STATE, kind is Kind.GAS
    )
    end, calls = search.run(settings), list(paid.made.values())
    relaxation = Relaxation(
        initial_geometry=Geometry.from_atoms(_moved(atoms, calls[0])),
        initial_energy_ev=calls[0].energy,
        steps=len(calls) - 1,
        converged=search.max_force(end) < settings.fmax,
    )
    steps = _steps(calls, len(atoms))
    guidance = Guidance(guide=guide.method, steps=steps, abandoned_after=search.abandoned_after)
    return end, relaxation, guidance


def _steps(calls: list[Call], atoms: int) -> Steps:
    return Steps(
        positions=np.reshape([call.positions for call in calls], (-1, atoms, 3)),
        forces=np.reshape([call.forces for call in calls], (-1, atoms, 3)),
        energies_ev=np.array([call.energy for call in calls]),
    )


def _moved(atoms: Atoms, call: Call) -> Atoms:
    atoms = atoms.copy()
    atoms.positions = call.positions
    return atoms
