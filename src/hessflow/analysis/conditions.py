"""What a Gibbs correction depends on besides the stored result: conditions and a calibration."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field

from hessflow.arrays import Floats, Mask
from hessflow.errors import SettingsError
from hessflow.physics.isotopes import parse_substitution
from hessflow.physics.thermo import ModeRule, Spectra
from hessflow.schemas.calibration import Calibration, group_name
from hessflow.schemas.fields import Record
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.store import ResultStore, accepts_location

COVERAGE = 0.9
FEWEST_APART = 30  # systems; with fewer, minima and saddles share their error bars
REMEMBERED = 1000

_scores: dict[object, tuple[Floats, Mask]] = {}


def _one_or_many(value: Any) -> Any:
    return (value,) if isinstance(value, str) else value or ()


class Conditions(Record):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    temperature: float = Field(default=300.0, gt=0, description="K")
    pressure: float = Field(default=1.0, gt=0, description="bar; for gases")
    rule: ModeRule = ModeRule.FLOOR
    isotopes: Annotated[tuple[str, ...], BeforeValidator(_one_or_many)] = ()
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
        conditions = super().checked(**values)
        hindered = conditions.rule is ModeRule.HINDERED
        if hindered != bool(conditions.barrier):
            raise SettingsError("--rule hindered and --barrier (eV) go together")
        if conditions.site_area and not hindered:
            raise SettingsError("--site-area is for --rule hindered")
        for text in conditions.isotopes:
            parse_substitution(text)
        return conditions


@accepts_location
def load_calibration(store: ResultStore, id: str) -> Calibration:
    """The stored calibration with this id, or the start of it."""
    if not isinstance(found := store.get(id), Calibration):
        raise SettingsError(f"{id} is not a calibration; `hessflow calibrate` prints one's id")
    return found


def calibrated(
    document: VibrationDocument, conditions: Conditions
) -> tuple[VibrationDocument, float | None]:
    """The result with its Hessian adjusted, and the error bar of its Gibbs correction."""
    calibration, hessian = conditions.calibration, document.hessian
    assert calibration is not None
    if not calibration.applies_to(document):
        raise SettingsError(
            f"calibration {calibration.short_id} is for {calibration.method}, and result "
            f"{document.short_id} is from another model, {document.method.name}"
        )
    group = group_name(document.species, document.kind)
    matrix = calibration.adjustment.applied(hessian.matrix, group)
    adjusted = document.model_copy(
        update={"hessian": hessian.model_copy(update={"matrix": matrix})}
    )
    if (document.kind is Kind.TRANSITION_STATE) not in calibration.unseen.is_saddle:
        return adjusted, None  # no reference was of its kind
    return adjusted, error_bar(calibration, group, len(matrix), conditions)


def error_bar(calibration: Calibration, group: str, modes: int, conditions: Conditions) -> float:
    """A conformal 90% bound from the held-out errors, which grow as the root of the size."""
    has_residual = calibration.adjustment.residual_of(group) is not None
    scores, is_saddle = _held_out_errors(calibration, has_residual, conditions)
    alike = is_saddle == group.endswith("‡")
    scores = scores[alike] if alike.sum() >= FEWEST_APART else scores
    return float(scores[int(np.ceil(COVERAGE * (len(scores) + 1) - 1e-9)) - 1] * np.sqrt(modes))


def _held_out_errors(
    calibration: Calibration, seen: bool, conditions: Conditions
) -> tuple[Floats, Mask]:
    """Ascending, and whether each is a saddle's."""
    rule = ModeRule.FLOOR if conditions.rule is ModeRule.HINDERED else conditions.rule
    if (key := (calibration.id, seen, conditions.temperature, rule)) not in _scores:
        held_out = calibration.seen if seen and calibration.seen else calibration.unseen
        sizes, is_saddle = np.array(held_out.sizes), np.array(held_out.is_saddle)
        own, true = (
            Spectra(sizes, is_saddle, frequencies, frequencies).terms(conditions.temperature, rule)[
                3
            ]
            for frequencies in (held_out.predicted, held_out.reference)
        )
        order = np.argsort(scores := abs(own - true) / np.sqrt(sizes))
        if len(_scores) >= REMEMBERED:
            _scores.clear()
        _scores[key] = scores[order], is_saddle[order]
    return _scores[key]
