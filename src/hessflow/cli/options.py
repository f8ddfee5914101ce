"""Options that several commands share, singly and in groups.

A command takes a group as one parameter, and `with_groups_spread` gives typer its fields.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from typing import Annotated, Any, ClassVar, Literal

from typer import Argument, Context, Option

from hessflow import defaults
from hessflow.errors import SettingsError
from hessflow.physics.mode_rules import ModeRule

Store = Annotated[
    str | None,
    Option(
        metavar="URI|FILE",
        help="A mongodb:// URI or a file. "
        "Default: HESSFLOW_STORE, else jobflow's JOB_STORE, else ./hessflow.db.",
    ),
]
Launchpad = Annotated[
    str | None,
    Option(
        metavar="FILE|URI",
        help="Default: the usual my_launchpad.yaml, else the database of the store's URI.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print one JSON list instead of a table.")]
POTENTIALS = (
    "Such as sevennet:7net-omni:oc20, fairchem:uma-s-1p2:oc20, sevennet:7net-0, "
    "sevennet:PATH, emt or 'ase:package.module.factory(arguments)'."
)
Potential = Annotated[str, Option("--potential", "-p", metavar="NAME", help=POTENTIALS)]
Files = Annotated[
    list[str], Argument(metavar="FILE...", help="Anything that ASE reads, with its @index.")
]
Adsorbate = Annotated[
    str | None,
    Option(
        metavar="36-40,42|OH",
        help="The vibrating atoms, counted from 0, or their formula. Default: find them.",
    ),
]
Slab = Annotated[
    str | None,
    Option(
        metavar="FILE|NAME",
        help="The clean surface, with any solvent and spectators, or a name like 'Pt(111)'. "
        "The adsorbate is what it lacks.",
    ),
]
Slabs = Annotated[
    list[str],
    Option(
        "--slab",
        metavar="NAME|FILE",
        help="The clean surface, like 'Pt(111)' or 'Ru(0001) 3x3x4'; may be repeated.",
    ),
]
TransitionState = Annotated[
    bool, Option("--transition-state", help="The structures are saddle points.")
]
Step = Annotated[float, Option(help="Finite-difference step, in Å.")]
Stock = Annotated[
    bool, Option("--stock", help="Use the model's own code instead of the tuned path.")
]
DFTCheck = Annotated[
    str | None,
    Option(
        "--dft", metavar="CODE", help="Add DFT single points: vasp, or ase:package.module.factory."
    ),
]
Sort = Annotated[
    str | None,
    Option(
        metavar="COLUMN",
        help="Order by this column or JSON key, like energy or gibbs_correction_ev; "
        "-energy for the highest first.",
    ),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a file that exists.")]
Submit = Annotated[
    bool, Option("--submit", help="Put the jobs on the launchpad instead of running them.")
]
Labels = Annotated[
    list[str] | None,
    Option("--label", metavar="NAME=VALUE", help="One of your own labels; may be repeated."),
]

Temperature = Annotated[float, Option("--temperature", "-T", metavar="K", help="In kelvin.")]
Pressure = Annotated[float, Option(metavar="BAR", help="Of gases, in bar.")]
Area = Annotated[
    float | None, Option(help="For CPES: Å² per adsorbate. Default: one primitive surface cell.")
]
Rule = Annotated[
    ModeRule, Option(case_sensitive=False, help="What to do with soft and imaginary modes.")
]
Isotopes = Annotated[
    list[str] | None,
    Option("--isotope", metavar="ISOTOPE", help="Like D, 13C, H=2.014 or 38=D; may be repeated."),
]

Surface = Annotated[str | None, Option(metavar="Pt,Ni", help="Only slabs with all these elements.")]
Calibration = Annotated[
    str | None, Option(metavar="ID", help="Correct one potential's Hessians, and add error bars.")
]
Method = Annotated[str | None, Option(help="Only results of this potential or DFT method.")]
Kind = Annotated[
    Literal["minimum", "transition_state", "gas"] | None,
    Option(case_sensitive=False, help="Only results of this kind."),
]


@dataclass
class Destination:
    """Where calculations run, and where their results go."""

    HEADING: ClassVar = "Where it runs, and where the results go"

    submit: Submit = False
    category: Annotated[
        str | None,
        Option(help="With --submit: the workers that may take the jobs. Default: ml, ocp or dft."),
    ] = None
    launchpad: Launchpad = None
    store: Store = None
    json: Json = False

    def __post_init__(self) -> None:
        if (self.category or self.launchpad) and not self.submit:
            raise SettingsError("--category and --launchpad need --submit")


@dataclass
class FilterOptions:
    """Which stored results a command is about."""

    HEADING: ClassVar = "Which results"

    formula: Annotated[str | None, Option(help="Only structures with this formula.")] = None
    adsorbate: Annotated[
        str | None, Option(help="Only this adsorbate, like COOH or CH3O, or SMILES in braces.")
    ] = None
    surface: Surface = None
    site: Annotated[
        str | None, Option(help="Only results that ended on this site, like fcc or 'bridge Pt-Ni'.")
    ] = None
    kind: Kind = None
    labels: Labels = None

    def given(self, **others: str | None) -> dict[str, Any]:
        """The filters that are set, with ``others``, as keywords for the store."""
        values = vars(self) | others | {"labels": parse_labels(self.labels)}
        return {name: value for name, value in values.items() if value}


@dataclass
class GibbsOptions:
    """The conditions of a Gibbs correction."""

    HEADING: ClassVar = "Conditions"

    temperature: Temperature = defaults.TEMPERATURE
    pressure: Pressure = 1.0
    rule: Rule = ModeRule.FLOOR
    isotopes: Isotopes = None
    barrier: Annotated[
        float | None, Option(help="With --rule hindered: the diffusion barrier, in eV.")
    ] = None
    site_area: Annotated[
        float | None,
        Option(help="With --rule hindered: one site's area, in Å². Default: the primitive cell's."),
    ] = None
    area: Area = None
    calibration: Calibration = None


def with_groups_spread(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap ``command`` so that each field of its groups is a parameter of its own."""
    own = inspect.signature(command).parameters
    groups = _groups_of(command)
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


def headings_of(command: Callable[..., None]) -> dict[str, str]:
    """Return the heading, in the command's help, of each option that belongs to a group."""
    return {
        name: group.HEADING
        for group in _groups_of(command).values()
        for name in inspect.signature(group).parameters
    }


def _groups_of(command: Callable[..., None]) -> dict[str, Any]:
    own = inspect.signature(command).parameters
    return {name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)}


def is_given(context: Context, option: str) -> bool:
    """Whether the user typed this option, even if with its default value."""
    source = context.get_parameter_source(option)
    return source is not None and source.name != "DEFAULT"


def refuse_together(context: Context, option: str, others: tuple[str, ...]) -> None:
    """If ``option`` was typed, refuse each of the ``others``. All are parameters' names."""
    given = [name for name in (option, *others) if is_given(context, name)]
    if option in given and given[1:]:
        first, second = (name.replace("_", "-") for name in given[:2])
        raise SettingsError(f"--{second} does not go with --{first}; leave out --{second}")


def parse_labels(labels: list[str] | None) -> dict[str, str]:
    """Turn each NAME=VALUE into an item."""
    parsed: dict[str, str] = {}
    for label in labels or ():
        name, _, value = (part.strip() for part in label.partition("="))
        if not (name and value) or name in parsed:
            raise SettingsError(f"write the label {label!r} as NAME=VALUE, with each name once")
        parsed[name] = value
    return parsed
