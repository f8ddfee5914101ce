"""Options of the commands that take a mechanism's steps."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from typer import Argument, Option

from hessflow.cli import options
from hessflow.errors import SettingsError
from hessflow.physics.mode_rules import ModeRule


def repeated(name: str, metavar: str, help: str, *others: str) -> Any:
    """Return an option that may be given several times."""
    return Option(name, *others, metavar=metavar, help=f"{help}. May be repeated.")


Texts = list[str] | None
Abundance = Annotated[
    list[str] | None,
    Option(metavar="KIND=N", help="Sites of a kind for one plain site, like t=0.05."),
]
Product = Annotated[
    str | None, Option(metavar="GAS", help="Whose turnover to analyse. Default: the main one.")
]


@dataclass
class StepOptions:
    """Some steps, and the conditions and choices under which they are evaluated."""

    HEADING: ClassVar = "Conditions, corrections and the choice of results"

    steps: Annotated[
        list[str],
        Argument(metavar="FILE|STEP...", help="Files of steps, or steps like 'CO(g) + * -> CO*'."),
    ]
    temperature: Annotated[
        Texts, repeated("--temperature", "K", "Like 500 or 300:800:50. Default: 300", "-T")
    ] = None
    pressure: Annotated[
        Texts, repeated("--pressure", "[GAS=]BAR", "Of one gas, or of all others. Default: 1")
    ] = None
    potential: Annotated[
        Texts, repeated("--electrode-potential", "V", "For H+, OH- and e-. Default: 0", "-U")
    ] = None
    ph: Annotated[Texts, repeated("--ph", "PH", "For H+ and OH-. Default: 0")] = None
    scale: Annotated[
        Literal["she", "rhe"] | None,
        Option(case_sensitive=False, help="What potentials are against. Default: she."),
    ] = None
    surface: Annotated[
        Texts, repeated("--surface", "NAME", "Elements, formula, label, or a result's id")
    ] = None
    site: Annotated[
        Texts, repeated("--site", "KIND=NAME", "Where CO_t stands, like t=top or t=any")
    ] = None
    method: Annotated[
        Texts, repeated("--method", "NAME", "Of the adsorbates' results", "--potential", "-p")
    ] = None
    correction: Annotated[
        Texts, repeated("--correction", "NAME=EV", "Added to the energy of O2, OH* or TS")
    ] = None
    gases: Annotated[
        Literal["calculated", "experiment"] | None,
        Option(case_sensitive=False, help="With experiment, gas reactions are made as measured."),
    ] = None
    anchor: Annotated[
        Texts, repeated("--anchor", "GAS", "With --gases experiment: leave this gas as it is")
    ] = None
    energy: Annotated[
        Texts, repeated("--energy", "GAS=EV", "Replaces a gas's energy, or with *, the slab's")
    ] = None
    sticking: Annotated[Texts, repeated("--sticking", "GAS=S", "From 0 to 1. Default: 1")] = None
    energy_method: Annotated[
        str | None, Option(metavar="NAME|ID", help="Take energies from DFT at the same geometries.")
    ] = None
    gas_method: Annotated[
        str | None, Option(metavar="NAME", help="For gases that the method has no results for.")
    ] = None
    entropy: Annotated[
        Literal["harmonic", "cpes"], Option(case_sensitive=False, help="Of the adsorbates.")
    ] = "harmonic"
    rule: options.Rule = ModeRule.FLOOR
    calibration: options.Calibration = None
    allow: Annotated[Texts, repeated("--allow", "FLAG", "Use results with this flag")] = None
    site_area: Annotated[
        float | None, Option(help="For adsorption rates, in Å². Default: the primitive cell's.")
    ] = None

    @property
    def sources(self) -> list[str | Path]:
        """The steps that were typed, and the files that were named."""
        from hessflow.readers.reactions.notation import looks_like_a_step

        return [text if looks_like_a_step(text) else Path(text) for text in self.steps]

    def settings(self) -> dict[str, Any]:
        """Return the options as keywords for `reaction_energies`."""
        from hessflow.readers.reactions.settings import KEYWORDS, add_settings

        if any(re.match(r"\s*[-+−.\d]", name) for name in self.method or ()):
            raise SettingsError(
                "--potential and -p name a model here; for an electrode's, give -U, and for a "
                "gas's pressure, --pressure"
            )
        settings: dict[str, Any] = {}
        for name, value in vars(self).items():
            if name in KEYWORDS:
                add_settings(settings, name, [value] if isinstance(value, str) else value or ())
            elif name != "steps":
                settings[name] = value
        return settings
