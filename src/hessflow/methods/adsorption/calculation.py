"""From an adsorbate's name and a clean slab to its distinct minima, with their Hessians."""

from typing import NamedTuple

import numpy as np

from hessflow.errors import SettingsError
from hessflow.methods.adsorption.screening import Screening
from hessflow.methods.hessian import probe_imaginary_modes
from hessflow.methods.relax import Descent
from hessflow.methods.system import System, provenance
from hessflow.methods.together import Gathered, clock
from hessflow.methods.vibration import vibration_document
from hessflow.physics.modes import off_the_ridge
from hessflow.potentials import Potential
from hessflow.schemas.adsorption import AdsorptionSearch, AdsorptionSettings
from hessflow.schemas.document import id_of
from hessflow.schemas.flags import HARMLESS_TO_MODES, Flag
from hessflow.schemas.single_point import SinglePointDocument
from hessflow.schemas.vibration import Kind, VibrationDocument, modes_of
from hessflow.structures.adsorbate import Adsorbate
from hessflow.structures.placement import Molecule, adsorbate_name, molecules_named, placements
from hessflow.structures.sites import Substrate

USUAL_MOST_STARTS = 200  # of a molecule, unless the user says
PUSHES = 2  # off a ridge, before a state is given up


class Found(NamedTuple):
    """The record of a search, and its ``minima``, lowest first; none if every start reacted."""

    search: AdsorptionSearch
    minima: list[VibrationDocument]


class AdsorptionCalculation:
    """The search for one adsorbate's minima. Its ``id`` is known before it runs.

    Parameters
    ----------
    name
        The adsorbate's formula or {SMILES}.
    slab
        The clean slab, relaxed by the same ``potential``.
    potential, settings
        What gives the forces, and what to try and keep.
    """

    def __init__(
        self,
        name: str,
        slab: SinglePointDocument,
        potential: Potential,
        settings: AdsorptionSettings,
    ) -> None:
        self.name, self.slab = adsorbate_name(name), slab
        self.potential, self.settings = potential, settings
        work = [settings.model_dump(), potential.method.model, potential.tuned]
        self.id = id_of([AdsorptionSearch.TYPE, self.name, slab.id, *work])

    def run(self) -> Found:
        """Place the adsorbate, relax the placements, and take the Hessians of the best."""
        started, settings = clock(), self.settings
        substrate, molecules = Substrate(self.slab.geometry.to_atoms()), molecules_named(self.name)
        starts = placements(substrate, molecules, settings.starts or _enough(substrate, molecules))
        if not len(starts):
            raise SettingsError(
                f"{self.name} has no room on {self.slab.source or self.slab.formula}: it would "
                "touch the surface or its own periodic image; use a larger cell"
            )
        numbers = np.concatenate([each.numbers for each in molecules])
        assert settings.vibrations.relax
        screening = Screening(substrate, numbers, self.potential, settings.vibrations.relax)
        minima = self._verified(screening, screening.minima(starts, settings.keep, settings.window))
        calls = screening.force_calls + sum(each.provenance.force_calls for each in minima)
        cost = provenance(self.potential, calls, clock() - started, "rdkit")
        # Each minimum bears an equal part, so that the costs of all results add up.
        parts = len(minima) or 1
        calls, seconds = calls // parts, cost.compute_seconds / parts
        part = cost.model_copy(update={"force_calls": calls, "compute_seconds": seconds})
        # Nobody chose its start, so it has left no site.
        shared = {"provenance": part, "left_site": False}
        minima = [
            each.model_copy(update=shared | {"id": id_of([self.id, rank])})
            for rank, each in enumerate(minima)
        ]
        search = AdsorptionSearch(
            id=self.id,
            species=self.name,
            slab_id=self.slab.id,
            settings=settings,
            minimum_ids=[each.id for each in minima],
            starts=len(starts),
            dropped={flag.value: count for flag, count in screening.dropped.items()},
            products=dict(screening.products),
            provenance=cost,
        )
        return Found(search, minima)

    def _verified(self, screening: Screening, descents: list[Descent]) -> list[VibrationDocument]:
        """Take the Hessians, and send what rests on a ridge further down.

        A flagged result is returned only if all are flagged, and then only the lowest.
        """
        documents: dict[Descent, VibrationDocument] = {}
        for pushes in range(PUSHES + 1):
            documents = {d: documents.get(d) or self._document(screening, d) for d in descents}
            on_ridge = [d for d in descents if Flag.IMAGINARY_MODE in documents[d].flags]
            if not on_ridge or pushes == PUSHES:
                break
            pushed = [screening.pushed(d, off_the_ridge(documents[d].modes())) for d in on_ridge]
            others = [each for each in descents if each not in on_ridge]
            descents = screening.finished(others + pushed, self.settings.window) or descents
        found = list(documents.values())
        return [each for each in found if set(each.flags) <= HARMLESS_TO_MODES] or found[:1]

    def _document(self, screening: Screening, descent: Descent) -> VibrationDocument:
        atoms, indices, settings = descent.structure(), screening.indices, self.settings.vibrations
        assert settings.step
        assert settings.relax
        bound = Gathered(self.potential.bind(atoms, indices))
        hessian = bound.hessian(bound.positions, settings.step)
        modes = modes_of(hessian, atoms[indices], Kind.MINIMUM)
        return vibration_document(
            System(atoms, Adsorbate(indices, "slab", False), Kind.MINIMUM, self.slab.geometry),
            hessian,
            self.potential.method,
            probe_imaginary_modes(bound, bound.positions, hessian, modes, enough=1),
            descent.record(),
            None if settings.relax.freeze_slab else atoms.get_forces(apply_constraint=False),
            id=self.id,
            settings=settings,
            source=f"{self.name} on {self.slab.source or self.slab.formula}",
            provenance=provenance(self.potential, bound.force_calls, 0),
        )


def _enough(substrate: Substrate, molecules: list[Molecule]) -> int:
    """Return the number of starts that suits these sites and this adsorbate."""
    sites = len(substrate.distinct_sites)
    numbers = np.concatenate([each.numbers for each in molecules])
    if len(numbers) == 1:
        return sites
    heavy = max(int((numbers > 1).sum()), 1)
    # Even where the sites are few, a large molecule has many shapes and directions.
    return min(max(sites * (4 * heavy - 2), 32 * heavy - 16), USUAL_MOST_STARTS)
