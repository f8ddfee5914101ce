"""What every importer shares: a Hessian as another program left it, and its document."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms

from hessflow.arrays import Floats, Ints
from hessflow.errors import AdsorbateError, HessflowError, RunError, setting
from hessflow.methods.system import System, content_key, on_slab
from hessflow.methods.verdicts import set_up_flags
from hessflow.methods.vibration import vibration_document
from hessflow.notices import name_subject, notice
from hessflow.physics.isotopes import is_isotope
from hessflow.physics.modes import frequencies_of
from hessflow.potentials.names import is_potential_name
from hessflow.readers.saddles import saddle_evidence
from hessflow.schemas.document import Document, Provenance
from hessflow.schemas.flags import Flag
from hessflow.schemas.method import Method
from hessflow.schemas.vibration import Displacements, Hessian, Kind, VibrationSettings, modes_of
from hessflow.structures.adsorbate import is_gas
from hessflow.structures.indices import Selection, format_indices

UNKNOWN = "unknown"  # in place of a code or a functional that the file does not state


class NoHessianError(HessflowError):
    """The file is sound, but holds something else, such as a relaxation."""


class CutFileError(RunError):
    """The file ends early or is damaged; another file of the same run may be whole."""


@dataclass(frozen=True)
class ImportOptions:
    """What the user adds to the files; see `import_runs`."""

    transition_state: bool | None = None
    adsorbate: Selection | None = None
    freeze_slab: bool = False
    method: str | None = None
    step: float | None = None
    structure: str | None = None
    hessian_key: str | None = None
    negated: bool | None = None
    slab: Any = None

    @property
    def choose_atoms(self) -> bool:
        """Whether they ask for the adsorbate's part of a Hessian, and not for all of it."""
        return self.adsorbate is not None or self.freeze_slab or self.slab is not None


class Imported(NamedTuple):
    """A result that was read from a file, before it is stored.

    Attributes
    ----------
    file_frequencies_cm
        All modes with the file's masses, as its code lists them.
    alias
        The id under which hessflow planned or exported the result. The result takes it if the store
        has the same numbers there, or has nothing there and the run was made ``as_planned``.
    is_summary
        The document was made anew from an export's summary, and so lacks parts of the original.
    kind_evidence
        Why it is a saddle: "option", "file", "name", "search" or "mode". None for other kinds.
    notices
        What the user was told about the run.
    """

    document: Document
    file_frequencies_cm: list[float] | None = None
    alias: str | None = None
    as_planned: bool = False
    is_summary: bool = False
    kind_evidence: str | None = None
    notices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Run:
    """What was read of one frequency run or single point, in eV and Å.

    Attributes
    ----------
    atoms
        The undisplaced structure, with the file's masses.
    coordinates
        Those that were displaced, each numbered 3·atom + axis.
    matrix
        The Hessian over ``coordinates``, not symmetrised.
    forces, displacements
        On all atoms, where the file has them.
    transition_state
        What the file says, if anything.
    lost_energy
        The undisplaced step failed, and the others did not.
    """

    source: str | None
    atoms: Atoms
    coordinates: Ints
    matrix: Floats
    method: Method
    provenance: Provenance
    energy: float | None = None
    forces: Floats | None = None
    step: float | None = None
    displacements: Displacements | None = None
    transition_state: bool | None = None
    lost_energy: bool = False
    labels: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        displaced = self.displacements.forces if self.displacements else None
        measured = self.matrix, self.energy, self.forces, displaced
        if not all(np.isfinite(values).all() for values in measured if values is not None):
            raise RunError("some energies, forces or second derivatives are NaN or infinite")

    @property
    def moved(self) -> list[int]:
        """The atoms that were displaced."""
        return np.unique(self.coordinates // 3).tolist()

    def result(
        self, options: ImportOptions, id_of: Callable[[System], str] | None = None
    ) -> Imported:
        """Make the document. The run shows if it is a saddle, unless the options or file say."""
        system, evidence = self.system(options), None
        is_unsaid = options.transition_state is None and self.transition_state is None
        if system.kind is Kind.TRANSITION_STATE:
            evidence = "file" if self.transition_state else "option"
        elif system.kind is Kind.MINIMUM and is_unsaid:
            vibrating = system.atoms[system.indices]
            modes = modes_of(self._hessian(system.indices), vibrating, system.kind)
            if evidence := saddle_evidence(modes, vibrating, Path(self.source or "")):
                system = replace(system, kind=Kind.TRANSITION_STATE)
        return self.imported(system, id_of and id_of(system))._replace(kind_evidence=evidence)

    def system(self, options: ImportOptions) -> System:
        """The structure with its kind and vibrating atoms: those displaced, or the chosen ones."""
        atoms = self.atoms.copy()
        atoms.set_masses(None)
        atoms = with_isotopes(atoms, self.atoms.get_masses())
        saddle = bool(self.transition_state or options.transition_state)
        if options.slab is not None and is_gas(atoms):  # a tree has its gases too
            options = replace(options, slab=None)
        if options.choose_atoms:
            name_subject(self.source)
            system = System.of(atoms, on_slab(options.adsorbate, options.slab), saddle)
            if still := sorted(set(system.indices) - set(self.moved)):
                raise AdsorbateError(
                    f"the run did not displace atoms {format_indices(still)} of the adsorbate; "
                    f"choose among {format_indices(self.moved)} with {setting('adsorbate')}"
                )
            return system
        try:
            system = System.of(atoms, self.moved, saddle)
        except AdsorbateError:  # a gas with some atoms held
            system = System.of(atoms, "all", saddle)
        return replace(system, adsorbate=system.adsorbate._replace(evidence="file"))

    def imported(self, system: System, id: str | None = None) -> Imported:
        """Make the document, from the part of the run that moves the atoms of ``system``."""
        hessian = self._hessian(system.indices)
        # Some files pad the forces on the vibrating atoms with zeros.
        on_slab = self.forces is not None and np.delete(self.forces, system.indices, 0).any()
        document = vibration_document(
            system,
            hessian,
            self.method,
            id=id or system.key(hessian.matrix.round(6).tolist(), self.method.fingerprint),
            forces=self.forces if on_slab else None,
            settings=VibrationSettings.checked(step=self.step),
            displacements=self.displacements and _moving_only(self.displacements, system.indices),
            source=self.source,
            label_pairs=self.labels,
            provenance=self.provenance,
        )
        if self.lost_energy:
            notice(self.source, "the undisplaced step failed, so the Hessian has no energy")
        if flags := set_up_flags(self.method) + [Flag.NO_ENERGY] * self.lost_energy:
            document = document.model_copy(update={"flags": document.flags + flags})
        return Imported(document, self._listed_frequencies().tolist())

    def _listed_frequencies(self) -> Floats:
        masses = self.atoms.get_masses()[self.coordinates // 3]
        return frequencies_of((self.matrix + self.matrix.T) / 2, masses)

    def _hessian(self, indices: list[int]) -> Hessian:
        wanted = coordinates_of(indices)
        kept = np.isin(self.coordinates, wanted)
        rows = np.searchsorted(wanted, self.coordinates[kept])
        matrix = np.zeros((len(wanted), len(wanted)))
        matrix[np.ix_(rows, rows)] = self.matrix[np.ix_(kept, kept)]
        return Hessian.of(
            matrix,
            energy_ev=self.energy,
            forces=None if self.forces is None else self.forces[indices],
            held=np.setdiff1d(range(len(wanted)), rows).tolist(),
        )


def imported_method(name: str, set_up: list[object], parameters: dict[str, str]) -> Method:
    """A method whose fingerprint covers its ``name`` and ``set_up``, but no other parameters."""
    return Method(
        name=name,
        backend=name.partition(":")[0],
        fingerprint=hashlib.sha256(json.dumps([name, *set_up]).encode()).hexdigest(),
        trained_on_surfaces=None,
        is_dft=not is_potential_name(name),
        parameters=parameters,
    )


def output_key(system: System, *work: object) -> str:
    """An id without the positions, which two files of one run round differently."""
    composition = Atoms(system.atoms.numbers, masses=system.atoms.get_masses().round(2))
    return content_key(composition, system.indices, system.kind, *work)


def coordinates_of(indices: Sequence[int] | Ints) -> Ints:
    """The three coordinates of each of these atoms, numbered 3·atom + axis."""
    return (3 * np.asarray(indices)[:, None] + range(3)).ravel()


def with_isotopes(atoms: Atoms, file_masses: Floats) -> Atoms:
    """Give ``atoms`` only the masses that name an isotope, so that all methods compare."""
    deliberate = is_isotope(atoms.numbers, file_masses)
    if deliberate.any():
        atoms.set_masses(np.where(deliberate, file_masses, atoms.get_masses()))
    return atoms


def _moving_only(displacements: Displacements, indices: list[int]) -> Displacements:
    kept = displacements.shifts[:, indices].any(axis=(1, 2))
    energies = displacements.energies_ev
    return Displacements(
        shifts=displacements.shifts[kept][:, indices],
        forces=displacements.forces[kept],
        energies_ev=None if energies is None else energies[kept],
    )
