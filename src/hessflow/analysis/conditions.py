"""What a Gibbs correction depends on besides the stored result."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field

from hessflow.errors import SettingsError
from hessflow.physics.isotopes import parse_substitution
from hessflow.physics.thermo import ModeRule
from hessflow.schemas.calibration import Calibration
from hessflow.schemas.fields import Record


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
