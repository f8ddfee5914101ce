"""The free energy of an adsorbate that moves over its surface, by four models."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from ase import units

from hessflow.analysis.conditions import Conditions
from hessflow.arrays import Floats
from hessflow.physics import thermo
from hessflow.physics.energy_map import EnergyMap
from hessflow.physics.thermo import Terms
from hessflow.physics.translation import Separation, Translation
from hessflow.schemas.cpes import CPESDocument, Outcome

LARGEST_ERROR = 0.01  # eV


@dataclass(frozen=True)
class SurfaceModels:
    """Whole corrections, each for one adsorbate on ``area`` Å², and the map's classical part.

    ``hindered`` is None where nothing crosses the barrier. ``dft`` is the same with the DFT
    energies, counted from their lowest.
    """

    area: float
    cpes: Terms
    harmonic: Terms
    hindered: Terms | None
    free: Terms
    translation: Translation
    error: float
    dft: "SurfaceModels | None" = None

    @classmethod
    def of(cls, document: CPESDocument, masses: Floats, conditions: Conditions) -> "SurfaceModels":
        sampling, temperature, rule = document.sampling, conditions.temperature, conditions.rule
        held = document.geometry.to_atoms(constrained=False).get_masses()
        plane, indices = np.eye(3)[:2], document.adsorbate_indices
        motion = Separation.of(document.hessian.matrix, masses, plane, held[indices])
        others = thermo.vibrations(motion.others_cm, temperature, rule)
        cell, area = sampling.area_a2, conditions.area or sampling.area_a2
        # The harmonic and hindered models have one site in each primitive cell.
        dilution = Terms(0.0, 0.0, float(units.kB * temperature * np.log(area / cell)))
        barrier = max(sampling.barrier_ev, 1e-6)
        hops = thermo.hindered_translation(motion.mass, barrier, cell, temperature)

        def over(energy_map: EnergyMap, dft: SurfaceModels | None = None) -> SurfaceModels:
            populated, potential, _ = energy_map.occupation(temperature)
            populated *= area / energy_map.group.area
            classical = Translation.over(populated, potential, motion.mass, temperature)
            return cls(
                area=area,
                cpes=others + classical.terms + motion.quantum_correction(temperature),
                harmonic=thermo.vibrations(motion.all_cm, temperature, rule) + dilution,
                hindered=others + hops + dilution if np.isfinite(hops.gibbs) else None,
                free=others + Translation.over(area, 0.0, motion.mass, temperature).terms,
                translation=classical,
                error=energy_map.error(temperature),
                dft=dft,
            )

        with_dft = over(sampling.energy_map(document.dft)) if document.dft else None
        return over(sampling.energy_map(), with_dft)

    @property
    def is_undersampled(self) -> bool:
        return (self.dft or self).error > LARGEST_ERROR


def map_summary(document: CPESDocument, models: SurfaceModels) -> dict[str, Any]:
    sampling, counts = document.sampling, Counter(document.sampling.outcomes)
    row = {
        "area_a2": models.area,
        "partition_function": models.translation.partition_function,
        "u_translation_ev": models.translation.energy,
        "ts_translation_ev": models.translation.ts,
        "f_translation_ev": models.translation.energy - models.translation.ts,
        "sampling_error_ev": models.error,
        "harmonic_gibbs_correction_ev": models.harmonic.gibbs,
        "hindered_gibbs_correction_ev": models.hindered and models.hindered.gibbs,
        "free_gibbs_correction_ev": models.free.gibbs,
        "diffusion_barrier_ev": sampling.barrier_ev,
        "start_energy_ev": sampling.start_energy_ev,
        "symmetry_operations": len(sampling.rotations),
        "samples": {outcome.value: counts[outcome] for outcome in Outcome},
    }
    if not (document.dft and models.dft):
        return row
    ml, dft = parity(document)
    return row | {
        "dft_method": document.dft.method.name,
        "dft_energy_ev": float(document.dft.energies_ev.min()),
        "dft_ts_translation_ev": models.dft.translation.ts,
        "dft_gibbs_correction_ev": models.dft.cpes.gibbs,
        "dft_sampling_error_ev": models.dft.error,
        "dft_mae_ev": float(abs(ml - dft).mean()),
    }


def parity(document: CPESDocument) -> tuple[Floats, Floats]:
    """The ML and the DFT energies of the samples, each above its own lowest."""
    assert document.dft is not None
    ml, dft = document.sampling.energies_ev[document.sampling.relaxed], document.dft.energies_ev
    return ml - ml.min(), dft - dft.min()
