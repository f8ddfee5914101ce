"""The conditions of a study's page: the study's own, unless its form gives others."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from hessflow.analysis.figures.diagram import COLOURS
from hessflow.analysis.kinetics.results import gas_name
from hessflow.analysis.reactions.options import ReactionOptions
from hessflow.analysis.typesetting import typeset
from hessflow.dashboard.urls import Rule, asked
from hessflow.errors import SettingsError
from hessflow.flows.study_progress import recorded_mechanism
from hessflow.readers.reactions import Phase
from hessflow.readers.reactions.settings import add_settings, keys_by_species, setting_key
from hessflow.readers.reactions.steps import written_in
from hessflow.schemas.fields import Record
from hessflow.schemas.study import StudyRecord

CONTROLS = {"temperature": "Temperature", "pressure": "Pressure", "rule": "Mode rule"}
POINTS = 21  # of a scan
REACH = 200  # K to either side of the temperature
DECADES = 2  # to either side of a pressure


class Fields(Record):
    """The form as it was sent. The curves go from the ``coldest`` to the ``hottest``, in K."""

    temperature: float = Field(ge=1, le=10_000)
    rule: Rule
    pressure: str = ""
    potential: str = ""
    ph: str = ""
    coldest: float | None = Field(default=None, ge=1, le=10_000)
    hottest: float | None = Field(default=None, ge=1, le=10_000)
    gas: str = ""
    surface: str = ""


class Scan(NamedTuple):
    """What is varied, in words and as a ``column`` of conditions, and the options that do so."""

    title: str
    column: str
    options: dict[str, Any]


def as_typed(options: ReactionOptions, most: int | None = None) -> dict[str, str]:
    """Return the temperature and the pressure as they would be typed, with ``most`` values each."""

    def listed(values: tuple[float, ...]) -> str:
        return " ".join(f"{each:g}" for each in values[:most])

    pressures = (f"{gas}={listed(bar)}" for gas, bar in options.pressure.items())
    return {"temperature": listed(options.temperature), "pressure": ", ".join(pressures)}


class StudyForm:
    """A study's steps and its ``own`` options, which a request may override."""

    def __init__(self, record: StudyRecord) -> None:
        self.record, self.mechanism = record, recorded_mechanism(record)
        self.own = ReactionOptions.of(self.mechanism, {})
        written = written_in(self.mechanism.steps)
        self.is_electrochemical = any(each.phase is Phase.ION for each in written)
        gases = (each for each in written if each.phase is Phase.GAS and not each.is_liquid)
        self.gases = {gas_name(each): each for each in gases}

    @property
    def own_pressures(self) -> str:
        """The study's pressures, as they would be typed."""
        return as_typed(self.own, most=1)["pressure"] or "1"

    @cached_property
    def asked(self) -> Fields:
        return asked(Fields, temperature=self.own.temperature[0], rule=self.own.rule.value)

    @cached_property
    def conditions(self) -> dict[str, Any]:
        """The page's options: the first value of any scan, but all potentials if they fit."""
        options = self._options
        potentials = options.potential
        if not self.asked.potential and len(potentials) * len(self.record.slabs) > len(COLOURS):
            potentials = potentials[:1]
        return {
            "temperature": self.asked.temperature,
            "pressure": {gas: values[:1] for gas, values in options.pressure.items()},
            "potential": potentials,
            "ph": options.ph[:1],
            "scale": options.scale,
            "rule": options.rule,
        }

    def scans(self) -> Iterator[Scan]:
        """Yield the scan of the temperature, and that of one gas's pressure."""
        yield Scan("temperature", "temperature_k", {"temperature": self._temperatures()})
        keys = keys_by_species("pressure", self._options.pressure, self.mechanism.steps)
        given = {
            name: self._options.pressure[keys[gas]] if gas in keys else (1.0,)
            for name, gas in self.gases.items()
        }
        if given:
            gas = max(given, key=lambda each: (each == self.asked.gas, len(given[each])))
            key = setting_key(gas)
            pressures = self.conditions["pressure"] | {key: _pressures_around(given[gas])}
            yield Scan(f"p({typeset(gas)})", f"pressure_{key}_bar", {"pressure": pressures})

    @cached_property
    def _options(self) -> ReactionOptions:
        given: dict[str, Any] = {"rule": self.asked.rule}
        for keyword in ("pressure", "potential", "ph"):
            texts = getattr(self.asked, keyword).split(";")
            add_settings(given, keyword, filter(str.strip, texts))
        return ReactionOptions.of(self.mechanism, given)

    def _temperatures(self) -> tuple[float, ...]:
        """Unless their ends are given, the curves cover the page's and the study's temperatures."""
        form, own, now = self.asked, self.own.temperature, self.asked.temperature
        covered = (*own, now) if len(own) > 1 else (max(now - REACH, now / 2), now + REACH)
        coldest, hottest = form.coldest or min(covered), form.hottest or max(covered)
        if coldest >= hottest and not form.hottest:
            hottest = coldest + REACH
        if coldest >= hottest and not form.coldest:
            coldest = hottest / 2
        if coldest >= hottest:
            raise SettingsError(f"the curves cannot go from {coldest:g} K up to {hottest:g} K")
        marked = [now] if coldest < now < hottest else []
        return tuple(np.unique([*np.linspace(coldest, hottest, POINTS).round(6), *marked]).tolist())


def _pressures_around(given: tuple[float, ...]) -> tuple[float, ...]:
    """Return a scan in bar over the range that is ``given``, or else around its one value."""
    positive = [each for each in given if each]
    if len(positive) > 1:
        return tuple(np.geomspace(min(positive), max(positive), POINTS).tolist())
    middle = positive[0] if positive else 10.0**-DECADES
    return tuple((middle * np.logspace(-DECADES, DECADES, POINTS)).tolist())
