"""What a set of reactions is evaluated with, and the grid of conditions that it spans."""

import itertools
import math
from collections.abc import Mapping, Sized
from typing import Annotated, Any, Literal, Self

import numpy as np
from pandas import DataFrame
from pydantic import BeforeValidator, ConfigDict, Field

from hessflow.errors import SettingsError
from hessflow.physics.thermo import ModeRule
from hessflow.readers.reactions import Mechanism, Step
from hessflow.readers.reactions.settings import (
    LONGEST_RANGE,
    OTHER_GASES,
    keys_by_species,
    setting_key,
)
from hessflow.readers.reactions.steps import ELECTRON, PROTON, Species, species_in
from hessflow.schemas.fields import Record
from hessflow.schemas.flags import Flag
from hessflow.structures.changes import names_a_site

MOST_ROWS = 1_000_000
PER_SPECIES = ("pressure", "energy", "correction", "sticking")

OneOrMore = BeforeValidator(lambda values: tuple(dict.fromkeys(np.ravel(values).tolist())))
Positive = Annotated[float, Field(gt=0)]
Numbers = Annotated[tuple[float, ...], OneOrMore, Field(min_length=1)]
Positives = Annotated[tuple[Positive, ...], OneOrMore, Field(min_length=1)]
Names = Annotated[tuple[Annotated[str, Field(pattern=r"\S")], ...], OneOrMore]


class ReactionOptions(Record):
    """docs/reactions.md describes each. The dictionaries are by species, as in the file."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    temperature: Positives = (300.0,)
    pressure: dict[str, Positives] = Field(default_factory=dict)
    potential: Numbers = (0.0,)
    ph: Numbers = (0.0,)
    energy: dict[str, float] = Field(default_factory=dict)
    correction: dict[str, float] = Field(default_factory=dict)
    sticking: dict[str, Annotated[float, Field(gt=0, le=1)]] = Field(default_factory=dict)
    surface: Names = ()
    method: Names = ()
    energy_method: str | None = None
    gas_method: str | None = None
    entropy: Literal["harmonic", "cpes"] = "harmonic"
    rule: ModeRule = ModeRule.FLOOR
    calibration: str | None = None
    allow: Annotated[tuple[Flag, ...], OneOrMore] = ()
    site_area: Positive | None = None

    @classmethod
    def of(cls, mechanism: Mechanism, given: Mapping[str, Any]) -> Self:
        """What is ``given`` overrides the file, species by species."""
        given = {name: value for name, value in given.items() if value is not None}
        values = mechanism.settings | given
        for name in given.keys() & PER_SPECIES:
            by_key = given[name] if isinstance(given[name], Mapping) else {OTHER_GASES: given[name]}
            named = {setting_key(key): value for key, value in by_key.items()}
            values[name] = mechanism.settings.get(name, {}) | named
        _check_lengths(values)
        options = cls.checked(**values)
        options._check_against(mechanism)
        return options

    def grid(self, mechanism: Mechanism) -> DataFrame:
        """One row for each combination of the conditions that bear on these steps."""
        axes = self._axes(mechanism)
        return DataFrame(itertools.product(*axes.values()), columns=list(axes))

    def by_species(self, setting: str, steps: list[Step]) -> dict[Species, float]:
        """The ``energy``, ``correction`` or ``sticking`` of each species that has one."""
        values = getattr(self, setting)
        return {each: values[key] for each, key in keys_by_species(setting, values, steps).items()}

    def pressure_columns(self, steps: list[Step]) -> dict[Species, str]:
        """For each gas that has a pressure, its column in the `grid`."""
        keys = keys_by_species("pressure", self.pressure, steps)
        return {gas: f"pressure_{key}_bar" for gas, key in keys.items()}

    def _axes(self, mechanism: Mechanism) -> dict[str, tuple[float, ...]]:
        axes = {"temperature_k": self.temperature}
        axes |= {f"pressure_{gas}_bar": values for gas, values in self.pressure.items()}
        if _has_ions(mechanism):
            axes |= {"potential_v": self.potential, "ph": self.ph}
        return axes

    def _check_against(self, mechanism: Mechanism) -> None:
        conditions = math.prod(map(len, self._axes(mechanism).values()))
        if (rows := len(mechanism.steps) * conditions) > MOST_ROWS:
            raise SettingsError(f"that makes {rows} rows; the limit is {MOST_ROWS}, so scan less")
        for name in PER_SPECIES:
            keys_by_species(name, getattr(self, name), mechanism.steps)
        if any(self.potential + self.ph) and not _has_ions(mechanism):
            raise SettingsError("a potential or a pH needs a step with H+ + e-")
        if self.rule is ModeRule.HINDERED:
            raise SettingsError("the hindered rule is for one adsorbate; use --entropy cpes")
        barriers = [step for step in mechanism.steps if step.transition_state]
        if self.entropy == "cpes" and barriers:
            raise SettingsError(
                f"{barriers[0]}: a transition state has no CPES map, and CPES entropy on one side "
                "of a barrier would falsify it; leave out the TS, or use --entropy harmonic"
            )
        for each in species_in(mechanism.steps) if self.entropy == "cpes" else ():
            if any(map(names_a_site, map("=".join, each.selectors))):
                raise SettingsError(
                    f"{each} stays at one site, but CPES entropy is that of moving over all; "
                    "leave out the site, or use --entropy harmonic"
                )


def _check_lengths(values: Mapping[str, Any]) -> None:
    """Before a long range is turned into a list."""
    scans = [(name, values.get(name)) for name in ("temperature", "potential", "ph")]
    for name, scan in scans + [("pressure", each) for each in values.get("pressure", {}).values()]:
        if (
            isinstance(scan, Sized)
            and getattr(scan, "shape", None) != ()
            and len(scan) > LONGEST_RANGE
        ):
            raise SettingsError(f"the {name} may have up to {LONGEST_RANGE} values")


def _has_ions(mechanism: Mechanism) -> bool:
    states = (state for step in mechanism.steps for state in step.states)
    return any(PROTON in state or ELECTRON in state for state in states)
