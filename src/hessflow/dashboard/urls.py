"""A view's settings are the query of its URL."""

from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any, TypeVar
from urllib.parse import urlencode

from flask import request, url_for
from pydantic import AfterValidator, Field

from hessflow import defaults
from hessflow.analysis.conditions import Conditions
from hessflow.errors import SettingsError
from hessflow.physics.thermo import ModeRule
from hessflow.schemas.fields import Record

Settings = TypeVar("Settings", bound=Record)


# The hindered rule needs each system's barrier, which no page asks for.
RULES = [rule.value for rule in ModeRule if rule is not ModeRule.HINDERED]


def _offered(rule: str) -> str:
    if rule not in RULES:
        raise ValueError(f"choose among {', '.join(RULES)}")
    return rule


Rule = Annotated[str, AfterValidator(_offered)]


class Thermal(Record):
    """The conditions that apply to any result alike. Gases are at 1 bar."""

    temperature: float = Field(default=defaults.TEMPERATURE, ge=1, le=10_000, description="K")
    rule: Rule = ModeRule.FLOOR.value

    @property
    def conditions(self) -> Conditions:
        return Conditions.checked(temperature=self.temperature, rule=self.rule)


def asked(model: type[Settings], **if_absent: object) -> Settings:
    """Read the model's fields from the request's query; each value arrives as one text."""
    given = {name: request.args.get(name, "").strip() for name in model.model_fields}
    return model.checked(**if_absent | {name: text for name, text in given.items() if text})


def here(path: str | None = None, **changes: object) -> str:
    """Return the URL of this view with some settings changed; None drops one."""
    settings = request.args.to_dict() | changes
    kept = {name: value for name, value in settings.items() if value not in (None, "")}
    return f"{path or request.path}?{urlencode(kept)}".rstrip("?")


def link(page: str, /, **settings: Any) -> str:
    """Return the URL of another page, at this view's temperature and rule unless others are given.

    ``settings`` fill the variables of its path, and the rest go into its query; None drops one.
    """
    return url_for(page, **_carried() | settings)


def system_url(id: str, **settings: object) -> str:
    """As `link` to one result's page, and quick enough for each point of a plot."""
    kept = {name: value for name, value in (_carried() | settings).items() if value is not None}
    return f"/system/{id}?{urlencode(kept)}".rstrip("?")


def _carried() -> dict[str, Any]:
    return _acceptable(*(request.args.get(name, "").strip() for name in Thermal.model_fields))


@lru_cache
def _acceptable(*texts: str) -> dict[str, Any]:
    """Not every page's temperature suits the others: it may be a list."""
    kept = {}
    for name, text in zip(Thermal.model_fields, texts, strict=True):
        with suppress(SettingsError):
            if getattr(Thermal.checked(**{name: text}), name) != getattr(Thermal(), name):
                kept[name] = text
    return kept
