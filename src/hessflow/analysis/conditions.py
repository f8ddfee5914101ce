"""What a Gibbs correction depends on besides the stored result: conditions and a calibration."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field

from hessflow import defaults
from hessflow.arrays import Floats, Mask
from hessflow.errors import SettingsError, action, setting
from hessflow.physics.thermo import ModeRule, summed_terms
from hessflow.schemas.calibration import Calibration
from hessflow.schemas.fields import Record
from hessflow.store import StoreArgument, accepts_location

_COVERAGE = 0.9
_FEWEST_APART = 30  # systems; with fewer, minima and saddles share their error bars
_MOST_REMEMBERED = 1000

_remembered_errors: dict[object, tuple[Floats, Mask]] = {}


def _as_tuple(value: Any) -> Any:
    return (value,) if isinstance(value, str) else value or ()


class Conditions(Record):
    """The settings of a Gibbs correction. Make one with `checked`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    temperature: float = Field(default=defaults.TEMPERATURE, gt=0, description="K")
    pressure: float = Field(default=1.0, gt=0, description="bar; for gases")
    rule: ModeRule = ModeRule.FLOOR
    isotopes: Annotated[tuple[str, ...], BeforeValidator(_as_tuple)] = ()
    barrier: float | None = Field(default=None, gt=0, description="eV; for the hindered rule")
    site_area: float | None = Field(
        default=None, gt=0, description="Å²; for the hindered rule, if not the primitive cell's"
    )
    area: float | None = Field(default=None, gt=0, description="Å² per adsorbate; for CPES")
    symmetry_number: int | None = Field(default=None, ge=1, description="Overrides a gas's own")
    spin_multiplicity: int | None = Field(default=None, ge=1, description="Overrides a gas's own")
    calibration: Calibration | None = None

    @classmethod
    def checked(cls, **values: Any) -> Self:
        """Make conditions from the user's settings, refusing those that contradict each other."""
        if isinstance(id := values.get("calibration"), str):
            raise SettingsError(f"give the calibration itself: load_calibration(store, {id!r})")
        conditions = super().checked(**values)
        is_hindered = conditions.rule is ModeRule.HINDERED
        hindered = setting("rule", "hindered")
        if is_hindered != bool(conditions.barrier):
            raise SettingsError(f"{hindered} and {setting('barrier')} (eV) go together")
        if conditions.site_area and not is_hindered:
            raise SettingsError(f"{setting('site_area')} is for {hindered}")
        for text in conditions.isotopes:
            from hessflow.physics.isotopes import parse_substitution

            parse_substitution(text)
        return conditions

    @property
    def rule_without_hopping(self) -> ModeRule:
        """The rule for a result that does not hop between sites, such as a gas or a saddle."""
        return ModeRule.FLOOR if self.rule is ModeRule.HINDERED else self.rule


@accepts_location
def load_calibration(store: StoreArgument, id: str) -> Calibration:
    """Read a stored calibration.

    Parameters
    ----------
    store
        An open store, a file or a URI.
    id
        The calibration's id, or the start of it.

    Returns
    -------
    Calibration
        For ``gibbs_correction(document, calibration=…)``.
    """
    found = store.get(id)
    if not isinstance(found, Calibration):
        raise SettingsError(f"{id} is not a calibration; {action('calibrate')} makes one")
    return found


def error_bar(
    calibration: Calibration, group: str, modes: int, temperature: float, rule: ModeRule
) -> float:
    """Return a conformal 90% bound on the error of a calibrated Gibbs correction, in eV.

    Parameters
    ----------
    calibration
        Its held-out errors give the bound, scaled by the root of the number of modes.
    group, modes
        The adsorbate's `group_name`, and the size of its Hessian.
    temperature, rule
        Those of the correction; in K.
    """
    has_residual = calibration.adjustment.residual_of(group) is not None
    errors, is_saddle = _held_out_errors(calibration, has_residual, temperature, rule)
    alike = is_saddle == group.endswith("‡")
    if alike.sum() >= _FEWEST_APART:
        errors = errors[alike]
    rank = int(np.ceil(_COVERAGE * (len(errors) + 1) - 1e-9))
    return float(errors[rank - 1] * np.sqrt(modes))


def _held_out_errors(
    calibration: Calibration, has_residual: bool, temperature: float, rule: ModeRule
) -> tuple[Floats, Mask]:
    """Each held-out system's |ΔG| / √modes in ascending order, and which of them are saddles."""
    key = calibration.id, has_residual, temperature, rule
    if key not in _remembered_errors:
        held_out = calibration.seen if has_residual and calibration.seen else calibration.unseen
        sizes, is_saddle = np.array(held_out.sizes), np.array(held_out.is_saddle)
        predicted = summed_terms(held_out.predicted, sizes, is_saddle, temperature, rule)
        zpe, cp, ts = predicted - summed_terms(
            held_out.reference, sizes, is_saddle, temperature, rule
        )
        errors = abs(zpe + cp - ts) / np.sqrt(sizes)
        order = np.argsort(errors)
        if len(_remembered_errors) >= _MOST_REMEMBERED:
            _remembered_errors.clear()
        _remembered_errors[key] = errors[order], is_saddle[order]
    return _remembered_errors[key]
