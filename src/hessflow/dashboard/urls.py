"""A view's settings are the query of its URL."""

from typing import Annotated, TypeVar
from urllib.parse import urlencode

from flask import request
from pydantic import AfterValidator, Field

from hessflow import defaults
from hessflow.analysis.conditions import Conditions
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


def system_url(id: str, **settings: object) -> str:
    """Return the URL of one result's page."""
    return f"/system/{id}?{urlencode(settings)}".rstrip("?")
