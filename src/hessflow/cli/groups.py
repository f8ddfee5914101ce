"""Options that come in groups. A command takes a group as one parameter, and `spread` gives typer
its fields."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from typing import Annotated, Any, Literal

from typer import Option

from hessflow.cli import options
from hessflow.errors import SettingsError


@dataclass
class Destination:
    """Where calculations run, and where their results go."""

    submit: options.Submit = False
    category: Annotated[
        str | None,
        Option(help="With --submit: the workers that may take the jobs. Default: ml, ocp or dft."),
    ] = None
    launchpad: options.Launchpad = None
    store: options.Store = None
    json: options.Json = False

    def __post_init__(self) -> None:
        if (self.category or self.launchpad) and not self.submit:
            raise SettingsError("--category and --launchpad need --submit")


@dataclass
class Filters:
    formula: Annotated[str | None, Option(help="Only structures with this formula.")] = None
    adsorbate: Annotated[
        str | None, Option(help="Only this adsorbate, like COOH or CH3O, or SMILES in braces.")
    ] = None
    surface: options.Surface = None
    kind: options.Kind = None
    labels: options.Labels = None

    def given(self, **others: str | None) -> dict[str, Any]:
        values = vars(self) | others | {"labels": options.parse_labels(self.labels)}
        return {name: value for name, value in values.items() if value}


@dataclass
class GibbsOptions:
    temperature: options.Temperature = 300.0
    pressure: options.Pressure = 1.0
    rule: Annotated[Literal["floor", "paper", "quasi-rrho", "hindered"], options.RULE] = "floor"
    isotopes: options.Isotopes = None
    barrier: Annotated[
        float | None, Option(help="With --rule hindered: the diffusion barrier, in eV.")
    ] = None
    site_area: Annotated[
        float | None,
        Option(help="With --rule hindered: one site's area, in Å². Default: the primitive cell's."),
    ] = None
    area: options.Area = None
    calibration: options.Calibration = None


def spread(command: Callable[..., None]) -> Callable[..., None]:
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {n: p.annotation for n, p in own.items() if is_dataclass(p.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    parameters = [
        each.replace(kind=each.KEYWORD_ONLY)
        for name in own
        for each in (fields[name].values() if name in groups else [own[name]])
    ]

    @wraps(command)
    def gathering(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields[name]})
        command(**values)

    gathering.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathering.__annotations__ = {each.name: each.annotation for each in parameters}
    return gathering
