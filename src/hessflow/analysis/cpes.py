"""The free energy of an adsorbate that moves over its surface, by four models."""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from ase import units

from hessflow.arrays import Floats
from hessflow.physics import thermo
from hessflow.physics.energy_map import EnergyMap
from hessflow.physics.thermo import ModeRule, Terms
from hessflow.physics.translation import Separation, Translation
from hessflow.schemas.cpes import CPESDocument, Outcome
from hessflow.structures.site_names import name_site
from hessflow.structures.surface import PlaneGroup

_LARGEST_ERROR = 0.01  # eV
_MOST_REMEMBERED = 1000  # conditions of one map
_FINE_SPACING = 0.05  # Å
_WELL = 0.5  # Å; a minimum is the lowest point within this distance, and no ripple of the fit


@dataclass(frozen=True)
class SurfaceModels:
    """The whole Gibbs correction of one adsorbate, by each model of its motion over the surface.

    Attributes
    ----------
    area
        That the adsorbate has to itself, in Å².
    cpes, harmonic, hindered, free
        Over the map, in its lowest well, hopping between wells (None if nothing crosses the
        barrier), and as a two-dimensional gas.
    translation, error
        The classical part of ``cpes``, and its sampling error in eV.
    dft
        The same with the map's DFT energies, counted from their lowest.
    """

    area: float
    cpes: Terms
    harmonic: Terms
    hindered: Terms | None
    free: Terms
    translation: Translation
    error: float
    dft: "SurfaceModels | None" = None

    @property
    def is_undersampled(self) -> bool:
        return (self.dft or self).error > _LARGEST_ERROR


class MotionOverMap:
    """An adsorbate with these ``masses`` (amu) on the energy map of a CPES result."""

    def __init__(self, document: CPESDocument, masses: Floats) -> None:
        self.document = document
        mapped_with = document.geometry.to_atoms(constrained=False).get_masses()
        self._motion = Separation.of(
            document.hessian.matrix, masses, np.eye(3)[:2], mapped_with[document.adsorbate_indices]
        )
        self.models = lru_cache(_MOST_REMEMBERED)(self._models)

    def _models(self, temperature: float, rule: ModeRule, area: float | None) -> SurfaceModels:
        """Evaluate the models at a temperature (K), on an area (Å²; None for a primitive cell)."""
        sampling, motion = self.document.sampling, self._motion
        cell = sampling.area_a2
        area = area or cell
        others = thermo.vibrations(motion.others_cm, temperature, rule)
        # The harmonic and hindered models have one site in each primitive cell.
        dilution = Terms(0.0, 0.0, float(units.kB * temperature * np.log(area / cell)))
        barrier = max(sampling.barrier_ev, 1e-6)
        hops = thermo.hindered_translation(motion.mass, barrier, cell, temperature)

        def over(energy_map: EnergyMap, dft: SurfaceModels | None = None) -> SurfaceModels:
            populated, potential, _ = energy_map.occupation(temperature)
            populated *= area / energy_map.group.area
            classical = Translation.over(populated, potential, motion.mass, temperature)
            return SurfaceModels(
                area=area,
                cpes=others + classical.terms + motion.quantum_correction(temperature),
                harmonic=thermo.vibrations(motion.all_cm, temperature, rule) + dilution,
                hindered=others + hops + dilution if np.isfinite(hops.gibbs) else None,
                free=others + Translation.over(area, 0.0, motion.mass, temperature).terms,
                translation=classical,
                error=energy_map.error(temperature),
                dft=dft,
            )

        with_dft = over(sampling.energy_map(self.document.dft)) if self.document.dft else None
        return over(sampling.energy_map(), with_dft)


def map_summary(document: CPESDocument, models: SurfaceModels) -> dict[str, Any]:
    """Return the keys that a map's row has besides those of any Hessian."""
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
    """Return the ML and the DFT energies of the samples, each above its own lowest, in eV."""
    assert document.dft is not None
    ml, dft = document.sampling.energies_ev[document.sampling.relaxed], document.dft.energies_ev
    return ml - ml.min(), dft - dft.min()


class MapMinimum(NamedTuple):
    """A well of a map: its ``site``, its ``point`` (2,) in Å, and its energy above the lowest."""

    site: str
    point: Floats
    energy_ev: float


def minima_of(document: CPESDocument) -> list[MapMinimum]:
    """Return the wells of a map that differ by symmetry, lowest first."""
    from scipy.ndimage import minimum_filter

    sampling, energy_map = document.sampling, document.sampling.energy_map()
    group = energy_map.group
    grid = group.grid(_FINE_SPACING)
    energies = energy_map.at(grid)
    is_lowest = energies == minimum_filter(energies, round(2 * _WELL / _FINE_SPACING), mode="wrap")
    # The samples that were relaxed into a well lie deeper in it than any point of a grid.
    samples = sampling.points[sampling.relaxed]
    near = group.distances(samples, grid[is_lowest]).min(axis=1) < _WELL / 2
    points = np.vstack([grid[is_lowest], samples[near]])
    depths = energy_map.at(points)
    order = depths.argsort()
    chosen = order[group.distinct(points[order], np.full(len(points), _WELL))]
    depths -= depths.min()
    return [MapMinimum(_site_at(points[n], document), points[n], float(depths[n])) for n in chosen]


def _site_at(point: Floats, document: CPESDocument) -> str:
    """Name the site of the nearest sample, moved to this point of the map."""
    sampling, atoms = document.sampling, document.geometry.to_atoms(constrained=False)
    group = PlaneGroup(sampling.lattice, sampling.rotations, sampling.shifts)
    shifts = group.images(point[None]) - sampling.points[sampling.relaxed, None]
    shifts -= (shifts @ np.linalg.inv(group.lattice)).round() @ group.lattice
    sample, image = np.unravel_index(np.linalg.norm(shifts, axis=2).argmin(), shifts.shape[:2])
    moved = sampling.positions[sampling.relaxed[sample]] + [*shifts[sample, image], 0]
    atoms.positions[document.adsorbate_indices] = moved
    return name_site(atoms, document.adsorbate_indices) or ""
