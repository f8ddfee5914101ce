"""Gibbs corrections from stored Hessians, under any conditions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from ase import Atoms
from scipy.linalg import null_space

from hessflow.analysis.conditions import Conditions, calibrated
from hessflow.analysis.cpes import SurfaceModels
from hessflow.analysis.slabs import slab_given
from hessflow.arrays import Floats
from hessflow.errors import SettingsError
from hessflow.physics import thermo
from hessflow.physics.isotopes import substituted_masses
from hessflow.physics.molecules import symmetry_number
from hessflow.physics.thermo import ModeRule
from hessflow.physics.translation import Separation
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.flags import Flag
from hessflow.schemas.vibration import Kind, VibrationDocument, modes_of
from hessflow.structures.bonds import isolated
from hessflow.structures.surface import find_surface


@dataclass(frozen=True)
class GibbsCorrection:
    """G = ZPE + ∫Cp dT − TS, and what went into it.

    ``error_ev`` is a 90% bound from the ``calibration``, ``models`` is for CPES,
    ``site_area_a2`` is for the hindered rule, and the last three fields are for gases.
    """

    gibbs_correction_ev: float
    zpe_ev: float
    cp_integral_ev: float
    ts_ev: float
    temperature_k: float
    mode_rule: ModeRule
    isotopes: tuple[str, ...]
    frequencies_cm: list[float]
    flags: list[Flag]
    calibration: str | None = None
    error_ev: float | None = None
    models: SurfaceModels | None = None
    site_area_a2: float | None = None
    pressure_bar: float | None = None
    symmetry_number: int | None = None
    spin_multiplicity: int | None = None


def gibbs_correction(document: VibrationDocument, **conditions: Any) -> GibbsCorrection:
    """The correction to add to ``document.energy_ev``. Keywords are the fields of `Conditions`."""
    return correction_under(document, Conditions.checked(**conditions))


def correction_under(document: VibrationDocument, conditions: Conditions) -> GibbsCorrection:
    calibration, error = None, None
    if conditions.calibration and document.kind is not Kind.GAS:
        calibration, (document, error) = conditions.calibration.id, calibrated(document, conditions)
    atoms = document.geometry.to_atoms(constrained=False)
    atoms.set_masses(substituted_masses(atoms, conditions.isotopes))
    vibrating = atoms[document.adsorbate_indices]
    frequencies = modes_of(document.hessian, vibrating, document.kind).frequencies_cm
    temperature, rule = conditions.temperature, conditions.rule
    # Gases and transition states do not hop between sites, and a map has its own barrier.
    hops = document.kind is Kind.MINIMUM and not isinstance(document, CPESDocument)
    if rule is ModeRule.HINDERED and not hops:
        rule = ModeRule.FLOOR
    models, area, flags = None, None, document.flags
    if rule is ModeRule.HINDERED:
        area = conditions.site_area or _site_area(document)
        terms = _hindered(document.hessian.matrix, atoms, vibrating.get_masses(), area, conditions)
    elif isinstance(document, CPESDocument):
        models = SurfaceModels.of(
            document, vibrating.get_masses(), conditions.model_copy(update={"rule": rule})
        )
        terms, flags = models.cpes, [*flags, Flag.UNDERSAMPLED] if models.is_undersampled else flags
    else:
        reaction_modes = int(document.kind is Kind.TRANSITION_STATE)
        terms = thermo.vibrations(frequencies[reaction_modes:], temperature, rule)
    gas: dict[str, Any] = {}
    if document.kind is Kind.GAS:
        molecule = isolated(vibrating)
        gas = {
            "pressure_bar": conditions.pressure,
            "symmetry_number": conditions.symmetry_number or symmetry_number(molecule),
            "spin_multiplicity": conditions.spin_multiplicity or atoms.info["spin"],
        }
        terms += thermo.ideal_gas(molecule, temperature, **gas)
    return GibbsCorrection(
        gibbs_correction_ev=float(terms.gibbs),
        zpe_ev=float(terms.zpe),
        cp_integral_ev=float(terms.cp),
        ts_ev=float(terms.ts),
        temperature_k=temperature,
        mode_rule=rule,
        isotopes=conditions.isotopes,
        frequencies_cm=frequencies.tolist(),
        flags=flags,
        calibration=calibration,
        error_ev=error,
        models=models,
        site_area_a2=area,
        **gas,
    )


def _site_area(document: VibrationDocument) -> float:
    if (area := slab_given(document).site_area) is None:
        raise SettingsError(
            f"{document.short_id} is not on a periodic surface, so the hindered rule needs "
            "--site-area"
        )
    return area


def _hindered(
    hessian: Floats, atoms: Atoms, masses: Floats, area: float, conditions: Conditions
) -> thermo.Terms:
    """The in-plane motion of the centre of mass hops between sites; the rest vibrates."""
    assert conditions.barrier is not None
    if (surface := find_surface(atoms)) is None:
        raise SettingsError("the hindered rule needs a surface, but the cell has no vacuum")
    motion = Separation.of(hessian, masses, null_space(surface.normal[None]).T)
    temperature = conditions.temperature
    hops = thermo.hindered_translation(motion.mass, conditions.barrier, area, temperature)
    if not np.isfinite(hops.gibbs):
        raise SettingsError(f"nothing crosses that barrier at {temperature} K; use --rule floor")
    return hops + thermo.vibrations(motion.others_cm, temperature, ModeRule.FLOOR)
