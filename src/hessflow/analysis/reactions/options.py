"""What a set of reactions is evaluated with, and the grid of conditions that it spans."""

import itertools
import math
from collections.abc import Mapping, Sized
from typing import Annotated, Any, Literal, Self

import numpy as np
from pandas import DataFrame
from pydantic import BeforeValidator, ConfigDict, Field

from hessflow import defaults
from hessflow.errors import SettingsError, setting
from hessflow.physics.thermo import ModeRule
from hessflow.readers.reactions import Mechanism, Step
from hessflow.readers.reactions.notation import kind_of_site
from hessflow.readers.reactions.settings import (
    LONGEST_RANGE,
    OTHER_GASES,
    PER_SITE,
    PER_SPECIES,
    keys_by_species,
    setting_key,
)
from hessflow.readers.reactions.steps import Phase, Species, kinds_of_site, species_in, written_in
from hessflow.schemas.fields import Record
from hessflow.schemas.flags import Flag
from hessflow.structures.changes import names_a_site

MOST_ROWS = 1_000_000

OneOrMore = BeforeValidator(lambda values: tuple(dict.fromkeys(np.ravel(values).tolist())))
Positive = Annotated[float, Field(gt=0)]
Numbers = Annotated[tuple[float, ...], OneOrMore, Field(min_length=1)]
Positives = Annotated[tuple[Positive, ...], OneOrMore, Field(min_length=1)]
Pressures = Annotated[tuple[Annotated[float, Field(ge=0)], ...], OneOrMore, Field(min_length=1)]
Name = Annotated[str, Field(pattern=r"\S")]
Names = Annotated[tuple[Name, ...], OneOrMore]
LowerCase = BeforeValidator(lambda word: str(word).lower())


class ReactionOptions(Record):
    """The conditions and choices under which reactions are evaluated.

    Attributes
    ----------
    temperature, pressure
        In K, and in bar as a dictionary by gas. Several values give every combination.
    potential, ph
        The electrode's potential in V, and the pH. These too may have several values.
    scale
        The electrode that potentials are against: "she" or "rhe".
    gases, anchor
        With "experiment", gases are shifted so that all reactions among them are as measured.
        The ``anchor`` gases are the first to keep their calculated energies.
    site
        Which results stand on each kind of site: names of sites, a label, or "any".
    abundance
        For kinetics: how many sites of each kind there are for one plain site.
    route
        Which catalytic cycle the diagram shows, from 1; with 0, the steps as they are written.
    energy, correction
        In eV, by species: an energy that replaces the stored one, and one that is added to it.
    sticking
        Sticking coefficients, by gas.
    surface, method
        Which results to use; several are evaluated side by side.
    energy_method, gas_method
        Another method for all energies, and for the gases that ``method`` has no results for.
    entropy, rule, calibration
        The model of the adsorbates' motion, the treatment of soft modes, and a calibration's id.
    allow
        Flags that do not keep a result out.
    site_area
        In Å², for collision rates. The default is the slab's primitive cell.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    temperature: Positives = (defaults.TEMPERATURE,)
    pressure: dict[str, Pressures] = Field(default_factory=dict)
    potential: Numbers = (0.0,)
    ph: Numbers = (0.0,)
    scale: Annotated[Literal["she", "rhe"], LowerCase] = "she"
    gases: Annotated[Literal["calculated", "experiment"], LowerCase] = "calculated"
    anchor: Names = ()
    site: dict[str, Name] = Field(default_factory=dict)
    abundance: dict[str, Positive] = Field(default_factory=dict)
    route: Annotated[int, Field(ge=0)] | None = None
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
        """Combine the settings in a file of steps with those ``given``, which override them."""
        given = {name: value for name, value in given.items() if value is not None}
        values = mechanism.settings | given
        for name in given.keys() & PER_SPECIES:
            by_key = given[name] if isinstance(given[name], Mapping) else {OTHER_GASES: given[name]}
            named = {setting_key(key): value for key, value in by_key.items()}
            values[name] = mechanism.settings.get(name, {}) | named
        for name in given.keys() & PER_SITE:
            if isinstance(given[name], Mapping):
                named = {kind_of_site(kind): value for kind, value in given[name].items()}
                values[name] = mechanism.settings.get(name, {}) | named
        _check_lengths(values)
        options = cls.checked(**values)
        options._check_against(mechanism)
        return options

    def grid(self, mechanism: Mechanism) -> DataFrame:
        """Return one row for each combination of the conditions that bear on these steps."""
        axes = self._axes(mechanism)
        return DataFrame(itertools.product(*axes.values()), columns=list(axes))

    def by_species(self, name: str, steps: list[Step]) -> dict[Species, float]:
        """Return the ``energy``, ``correction`` or ``sticking`` of each species that has one."""
        values = getattr(self, name)
        return {each: values[key] for each, key in keys_by_species(name, values, steps).items()}

    def pressure_columns(self, steps: list[Step]) -> dict[Species, str]:
        """Return the column in the `grid` of each gas that has a pressure."""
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
        rows = len(mechanism.steps) * conditions
        if rows > MOST_ROWS:
            raise SettingsError(f"that makes {rows} rows; the limit is {MOST_ROWS}, so scan less")
        for name in PER_SPECIES:
            keys_by_species(name, getattr(self, name), mechanism.steps)
        kinds = kinds_of_site(written_in(mechanism.steps))
        for name in PER_SITE:
            if unused := getattr(self, name).keys() - kinds:
                raise SettingsError(
                    f"the {name} of {min(unused) or '*'} names no kind of site in these steps; "
                    f"they have {', '.join(kind or '*' for kind in kinds) or 'none'}"
                )
        if any(self.potential + self.ph) and not _has_ions(mechanism):
            raise SettingsError("a potential or a pH needs a step with H+ + e-")
        if self.anchor and self.gases != "experiment":
            raise SettingsError(f"{setting('anchor')} needs {setting('gases', 'experiment')}")
        if self.rule is ModeRule.HINDERED:
            raise SettingsError(
                f"the hindered rule is for one adsorbate; use {setting('entropy', 'cpes')}"
            )
        if self.entropy == "cpes":
            self._check_cpes(mechanism)

    def _check_cpes(self, mechanism: Mechanism) -> None:
        harmonic = setting("entropy", "harmonic")
        barriers = [step for step in mechanism.steps if step.transition_state]
        if barriers:
            raise SettingsError(
                f"{barriers[0]}: a transition state has no CPES map, and CPES entropy on one side "
                f"of a barrier would falsify it; leave out the TS, or use {harmonic}"
            )
        for each in species_in(mechanism.steps):
            if any(map(names_a_site, map("=".join, each.selectors))):
                raise SettingsError(
                    f"{each} stays at one site, but CPES entropy is that of moving over all; "
                    f"leave out the site, or use {harmonic}"
                )


def _check_lengths(values: Mapping[str, Any]) -> None:
    """Refuse a range that is too long before it is turned into a list."""
    scans = [(name, values.get(name)) for name in ("temperature", "potential", "ph")]
    for name, scan in scans + [("pressure", each) for each in values.get("pressure", {}).values()]:
        is_scalar_array = getattr(scan, "shape", None) == ()  # which has no length
        if isinstance(scan, Sized) and not is_scalar_array and len(scan) > LONGEST_RANGE:
            raise SettingsError(f"the {name} may have up to {LONGEST_RANGE} values")


def _has_ions(mechanism: Mechanism) -> bool:
    return any(each.phase is Phase.ION for each in written_in(mechanism.steps))
