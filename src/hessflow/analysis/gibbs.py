"""Gibbs corrections of stored results, under any conditions.

A result is first reduced to its `Motions`, which do not depend on temperature. `gibbs_corrections`
then treats any number of those at once. Every G that hessflow shows for a result comes from it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from ase import Atoms

from hessflow.analysis.conditions import Conditions, error_bar
from hessflow.arrays import Floats
from hessflow.errors import SettingsError, setting
from hessflow.physics.thermo import Gas, ModeRule, Terms, hindered_translation, summed_terms
from hessflow.schemas.calibration import Calibration
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.flags import Flag
from hessflow.schemas.vibration import Kind, VibrationDocument, modes_of

if TYPE_CHECKING:
    from hessflow.analysis.cpes import MotionOverMap, SurfaceModels


@dataclass
class GibbsCorrection:
    """G = ZPE + ∫Cp dT − TS, which is added to a result's energy, and what went into it.

    Attributes
    ----------
    gibbs_correction_ev, zpe_ev, cp_integral_ev, ts_ev
        G and its three terms, in eV.
    temperature_k, mode_rule, isotopes
        The conditions.
    frequencies_cm
        With the isotopes and the calibration; ascending, and negative when imaginary.
    flags
        Reasons to doubt the result at this temperature.
    calibration, error_ev
        The calibration's id, and its 90% bound on the error of G.
    models
        For an energy map: G by each model of the motion over the surface.
    site_area_a2
        For the hindered rule.
    pressure_bar, symmetry_number, spin_multiplicity
        For a gas.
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
    models: "SurfaceModels | None" = None
    site_area_a2: float | None = None
    pressure_bar: float | None = None
    symmetry_number: int | None = None
    spin_multiplicity: int | None = None


class _Hopping(NamedTuple):
    """A centre of ``mass`` (amu) that hops between sites (Å²), and the modes that remain."""

    mass: float
    site_area: float
    other_frequencies_cm: list[float]


@dataclass(slots=True)
class Motions:
    """How a result moves: all that its Gibbs correction needs, but for the temperature.

    Attributes
    ----------
    frequencies_cm, is_saddle
        The vibrations, ascending, and whether the first is a reaction mode.
    flags
        The result's own.
    gas, hopping, over_map
        At most one is set: how it moves as a whole, if it does more than vibrate.
    calibrated_as
        If a calibration was applied: the adsorbate's `group_name`, and the size of its Hessian.
    """

    frequencies_cm: list[float]
    is_saddle: bool
    flags: list[Flag]
    gas: Gas | None = None
    hopping: _Hopping | None = None
    over_map: "MotionOverMap | None" = None
    calibrated_as: tuple[str, int] | None = None

    @classmethod
    def of(cls, document: VibrationDocument, conditions: Conditions) -> "Motions":
        """Work them out from the Hessian, with the conditions' isotopes, calibration and rule."""
        from hessflow.analysis.cpes import MotionOverMap
        from hessflow.physics.isotopes import substituted_masses
        from hessflow.structures.bonds import isolated

        calibrated_as = None
        if conditions.calibration and document.kind is not Kind.GAS:
            group = document.group
            document = _calibrated(document, conditions.calibration, group)
            calibrated_as = group, len(document.hessian.matrix)
        atoms = document.geometry.to_atoms(constrained=False)
        atoms.set_masses(substituted_masses(atoms, conditions.isotopes))
        vibrating = atoms[document.adsorbate_indices]
        motions = cls(
            modes_of(document.hessian, vibrating, document.kind).frequencies_cm.tolist(),
            is_saddle=document.kind is Kind.TRANSITION_STATE,
            flags=document.all_flags,
            calibrated_as=calibrated_as,
        )
        if isinstance(document, CPESDocument):
            motions.over_map = MotionOverMap(document, vibrating.get_masses())
        elif document.kind is Kind.GAS:
            spin = conditions.spin_multiplicity or atoms.info["spin"]
            motions.gas = Gas.of(isolated(vibrating), spin, conditions.symmetry_number)
        elif document.kind is Kind.MINIMUM and conditions.rule is ModeRule.HINDERED:
            motions.hopping = _hopping(document, atoms, conditions.site_area)
        return motions


def gibbs_correction(document: VibrationDocument, **conditions: Any) -> GibbsCorrection:
    """Return the Gibbs correction, ZPE + ∫Cp dT − TS, which is added to a result's energy.

    Parameters
    ----------
    document
        A result with a Hessian.
    **conditions
        Any of those below.

    Other Parameters
    ----------------
    temperature : float
        In K. The default is 300.
    pressure : float
        For a gas, in bar. The default is 1.
    rule : ModeRule or str
        What to do with soft and imaginary modes. The default is "floor".
    isotopes : list of str
        Other masses, such as "D" or "18O" for a whole element, or "38=D" for one atom.
    barrier, site_area : float
        For the hindered rule: the barrier of a hop in eV, and the area of a site in Å².
    area : float
        For an energy map: the area per adsorbate in Å². The default is one primitive cell.
    symmetry_number, spin_multiplicity : int
        For a gas, in place of those that hessflow works out.
    calibration : Calibration
        Adjusts the Hessian and adds an error bar. Functions that take a store also take its id.

    Returns
    -------
    GibbsCorrection
        The correction and its terms, in eV.
    """
    if not isinstance(document, VibrationDocument):
        raise SettingsError(f"a {type(document).__name__} has no Hessian to give a correction")
    checked = Conditions.checked(**conditions)
    return corrections_over(document, checked, [checked.temperature])[0]


def corrections_over(
    document: VibrationDocument, conditions: Conditions, temperatures: Sequence[float] | Floats
) -> list[GibbsCorrection]:
    """Return one result's correction at each of these temperatures (K)."""
    motions = Motions.of(document, conditions)
    return gibbs_corrections([motions] * len(temperatures), conditions, temperatures)


def gibbs_corrections(
    results: Sequence[Motions],
    conditions: Conditions,
    temperatures: Sequence[float] | Floats | None = None,
) -> list[GibbsCorrection]:
    """Return `gibbs_terms` as one record for each result, with what went into them."""
    temperatures = _temperatures(results, conditions, temperatures)
    terms = gibbs_terms(results, conditions, temperatures).tolist()
    rule, isotopes = conditions.rule_without_hopping, conditions.isotopes
    corrections = []
    for motions, temperature, zpe, cp, ts, gibbs in zip(
        results, temperatures.tolist(), *terms, strict=True
    ):
        correction = GibbsCorrection(
            gibbs, zpe, cp, ts, temperature, rule, isotopes, motions.frequencies_cm, motions.flags
        )
        if motions.gas:
            correction.pressure_bar = conditions.pressure
            correction.symmetry_number = motions.gas.symmetry_number
            correction.spin_multiplicity = motions.gas.spin_multiplicity
        elif motions.hopping:
            correction.mode_rule = ModeRule.HINDERED
            correction.site_area_a2 = motions.hopping.site_area
        elif motions.over_map:
            correction.models = motions.over_map.models(temperature, rule, conditions.area)
            if correction.models.is_undersampled:
                correction.flags = [*motions.flags, Flag.UNDERSAMPLED]
        if motions.calibrated_as and (calibration := conditions.calibration):
            correction.calibration = calibration.id
            if motions.is_saddle in calibration.unseen.is_saddle:  # else no reference was its kind
                group, size = motions.calibrated_as
                correction.error_ev = error_bar(calibration, group, size, temperature, rule)
        corrections.append(correction)
    return corrections


def gibbs_terms(
    results: Sequence[Motions],
    conditions: Conditions,
    temperatures: Sequence[float] | Floats | None = None,
) -> Floats:
    """Return the Gibbs corrections of many results at once.

    Parameters
    ----------
    results
        Made with the isotopes, calibration and rule of the ``conditions``.
    conditions
        Shared by all of them.
    temperatures
        One for each result, in K, in place of that of the ``conditions``.

    Returns
    -------
    numpy.ndarray
        ZPE, ∫Cp dT, TS and G as (4, result), in eV.
    """
    temperatures = _temperatures(results, conditions, temperatures)
    spectra = [m.hopping.other_frequencies_cm if m.hopping else m.frequencies_cm for m in results]
    sizes = np.fromiter(map(len, spectra), int, len(spectra))
    frequencies = np.fromiter(chain.from_iterable(spectra), float, sizes.sum())
    is_saddle = np.array([motions.is_saddle for motions in results], bool)
    rule = conditions.rule_without_hopping
    terms = summed_terms(frequencies, sizes, is_saddle, temperatures.repeat(sizes), rule)
    for number, motions in enumerate(results):
        if motions.gas or motions.hopping or motions.over_map:
            vibrations = Terms(*terms[:, number].tolist())
            whole = _with_whole_motion(vibrations, motions, conditions, temperatures.item(number))
            terms[:, number] = whole.zpe, whole.cp, whole.ts
    zpe, cp, ts = terms
    return np.array([zpe, cp, ts, zpe + cp - ts])


def _temperatures(
    results: Sequence[Motions], conditions: Conditions, given: Sequence[float] | Floats | None
) -> Floats:
    if given is None:
        return np.full(len(results), conditions.temperature)
    return np.asarray(given, float)


def _with_whole_motion(
    vibrations: Terms, motions: Motions, conditions: Conditions, temperature: float
) -> Terms:
    if motions.gas:
        return vibrations + motions.gas.terms(temperature, conditions.pressure)
    if motions.over_map:  # which replaces the in-plane vibrations
        rule = conditions.rule_without_hopping
        return motions.over_map.models(temperature, rule, conditions.area).cpes
    assert motions.hopping is not None
    assert conditions.barrier is not None
    mass, site_area, _ = motions.hopping
    hops = hindered_translation(mass, conditions.barrier, site_area, temperature)
    if not np.isfinite(hops.gibbs):
        raise SettingsError(
            f"nothing crosses that barrier at {temperature} K; use {setting('rule', 'floor')}"
        )
    return vibrations + hops


def _calibrated(
    document: VibrationDocument, calibration: Calibration, group: str
) -> VibrationDocument:
    if not calibration.applies_to(document):
        raise SettingsError(
            f"calibration {calibration.short_id} is for {calibration.method}, and result "
            f"{document.short_id} is from another model, {document.method.name}"
        )
    matrix = calibration.adjustment.applied(document.hessian.matrix, group)
    hessian = document.hessian.model_copy(update={"matrix": matrix})
    return document.model_copy(update={"hessian": hessian})


def _hopping(document: VibrationDocument, atoms: Atoms, site_area: float | None) -> _Hopping:
    """Separate the in-plane motion of the centre of mass from the other modes."""
    from scipy.linalg import null_space

    from hessflow.analysis.slabs import slab_given
    from hessflow.physics.translation import Separation
    from hessflow.structures.surface import find_surface

    surface = find_surface(atoms)
    if surface is None or len(document.adsorbate_indices) == len(atoms):
        raise SettingsError(
            f"the hindered rule is for an adsorbate on a surface, which {document.short_id} "
            f"({document.formula}) is not; leave it out with a filter, like {setting('adsorbate')}"
        )
    site_area = site_area or slab_given(document).site_area
    if site_area is None:
        raise SettingsError(
            f"{document.short_id} is not on a periodic surface, so the hindered rule needs "
            f"{setting('site_area')}"
        )
    masses = atoms.get_masses()[document.adsorbate_indices]
    motion = Separation.of(document.hessian.matrix, masses, null_space(surface.normal[None]).T)
    return _Hopping(motion.mass, site_area, motion.others_cm.tolist())
