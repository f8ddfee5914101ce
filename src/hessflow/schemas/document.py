"""What every stored result has: an id, the user's labels, its provenance, and a summary.

A kind of result is a subclass of `Stored` or `Document` with its own ``TYPE``. Defining it is all
that registers it. Its ``SUMMARY`` names the fields that tables and database queries see.
"""

import hashlib
import json
import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from importlib import import_module
from itertools import chain
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    computed_field,
)

from hessflow import schemas
from hessflow.errors import SettingsError, refuse_blanks
from hessflow.schemas.fields import Record
from hessflow.schemas.flags import Flag
from hessflow.schemas.geometry import Geometry
from hessflow.schemas.method import Method

SCHEMA_VERSION = 1
ID_LENGTH = 10  # characters that are shown

# Raise the first when a check or an adsorbate's name changes, and the second when a field of a
# summary does. Stored results are then brought up to date by themselves.
CHECKS_VERSION = 1
_SUMMARY_CHANGES = 1
SUMMARY_VERSION = CHECKS_VERSION + _SUMMARY_CHANGES

# As text everywhere: BSON would drop the time zone.
Instant = Annotated[datetime, PlainSerializer(datetime.isoformat)]
_InstantText = Annotated[str, BeforeValidator(datetime.isoformat)]

_types: dict[str, type["Stored"]] = {}


def taken_from(path: str, description: str) -> Any:
    """Declare a summary's field as the document's attribute at this dotted path, or else None."""
    return Field(None, validation_alias=AliasPath(*path.split(".")), description=description)


class Summary(BaseModel):
    """A result's plain values, kept beside it for tables and database queries.

    A field is the document's attribute of the same name, unless it is `taken_from` another.
    """

    model_config = ConfigDict(frozen=True, from_attributes=True, defer_build=True)

    version: int = Field(SUMMARY_VERSION, validation_alias="summary_version")
    id: str
    type: str = taken_from("hessflow_type", "The kind of document, such as vibration")
    created_at: _InstantText | None = Field(None, description="ISO 8601, in UTC")


class DocumentSummary(Summary):
    """What every calculation on one structure has."""

    source: str | None = Field(description="The file and frame that the structure first came from")
    formula: str = Field(description="Of the whole structure")
    method: str = taken_from("method.name", "The potential, or a DFT code and functional")
    model: str = taken_from("method.model", "Equal for results of one checkpoint or DFT set-up")
    is_dft: bool = taken_from("method.is_dft", "Or an import that names no potential")
    trained_on_surfaces: bool | None = taken_from("method.trained_on_surfaces", "None if unknown")
    flags: list[str] = taken_from("all_flags", "Reasons to doubt it, at any temperature")
    energy_ev: float | None = Field(None, description="The total energy, eV")
    max_force_ev_per_a: float | None = taken_from("max_force", "On the atoms that count, eV/Å")
    tuned: bool = taken_from("provenance.tuned", "Whether the frozen-slab path gave the forces")
    force_calls: int = taken_from("provenance.force_calls", "Geometries evaluated")
    compute_seconds: float = taken_from("provenance.compute_seconds", "Without model loading, s")


class Provenance(Record):
    """When, with what and at what cost a result was made."""

    created_at: Instant = Field(default_factory=lambda: datetime.now(UTC))
    versions: dict[str, str]
    device: str
    tuned: bool = Field(description="Whether the frozen-slab path gave the forces")
    force_calls: int = Field(description="Geometries evaluated")
    compute_seconds: float = Field(description="With the structure's set-up, without model loading")
    folder: str | None = Field(default=None, description="Where a DFT code's own files are")


class Stored(Record):
    """Anything that a store holds. Subclass it for a type of result of your own.

    Attributes
    ----------
    id
        A hash of the input, the method and the settings.
    label_pairs
        The labels, each as ``name=value``.
    """

    TYPE: ClassVar[str]  # marks its rows
    SUMMARY: ClassVar[type[Summary]] = Summary

    schema_version: Literal[1] = 1
    id: str = Field(description="Content key: a hash of the input, method and settings")
    label_pairs: list[str] = Field(default_factory=list, description="Each as name=value")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "TYPE" in vars(cls):
            _types[cls.TYPE] = cls

    @classmethod
    def types(cls) -> dict[str, type[Self]]:
        """Return this class and its subclasses, ours and the user's, by their ``TYPE``."""
        _import_schemas()
        return {name: each for name, each in _types.items() if issubclass(each, cls)}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def hessflow_type(self) -> str:
        """Its ``TYPE``. By this field a store knows a job's output for one of its results."""
        return getattr(self, "TYPE", type(self).__name__)

    @property
    def short_id(self) -> str:
        """The start of the id, as tables show it."""
        return self.id[:ID_LENGTH]

    @property
    def labels(self) -> dict[str, str]:
        """The labels by name, with several values of one joined by commas."""
        return by_name(self.label_pairs)

    @property
    def needs_checking(self) -> bool:
        """Whether its flags and names come from earlier checks than today's."""
        return False

    def summary(self) -> Summary:
        """Return its plain values, as the store keeps them."""
        return self.SUMMARY.model_validate(self)


class Document(Stored):
    """A calculation on one structure.

    Attributes
    ----------
    formula
        Of the whole structure.
    geometry
        Where the result was taken. ``geometry.to_atoms()`` gives ``ase.Atoms``.
    method
        The potential or the DFT settings.
    flags
        Each `Flag` is a reason to doubt the result.
    source
        The file and frame that the structure first came from.
    provenance
        The versions of the programs, and the cost.
    """

    SUMMARY: ClassVar[type[Summary]] = DocumentSummary

    formula: str
    geometry: Geometry = Field(description="Where the Hessian, or the single point, was taken")
    method: Method
    flags: list[Flag]
    source: str | None = Field(description="The file and frame that the structure first came from")
    provenance: Provenance

    @property
    def structure(self) -> Any:
        """The geometry as atomate2's Makers take it; see `Geometry.to_pymatgen`."""
        return self.geometry.to_pymatgen()

    @property
    def created_at(self) -> datetime:
        """When it was calculated or imported."""
        return self.provenance.created_at

    @property
    def all_flags(self) -> list[Flag]:
        """``flags``, and any that follow from its labels."""
        return self.flags


class UnknownDocument(Stored):
    """A result whose class this program has not imported. Its fields are as they were stored."""

    model_config = ConfigDict(extra="allow")

    stored_as: str = Field(exclude=True, description="The TYPE of its class")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def hessflow_type(self) -> str:
        return self.stored_as


@cache
def _import_schemas() -> None:
    for module in pkgutil.iter_modules(schemas.__path__):
        import_module(f"{schemas.__name__}.{module.name}")


def summary_fields(of: type[Stored]) -> list[str]:
    """Return the fields of the summaries of a type of document and its subtypes."""
    models = [each.SUMMARY for each in (of, *of.types().values())]
    return list(dict.fromkeys(name for model in models for name in model.model_fields))


def summary_columns(documents: Iterable[Stored]) -> dict[str, list[Any]]:
    """Return the summaries of documents in hand, as `ResultStore.summaries` gives stored ones."""
    rows = [each.summary().model_dump() | {"label_pairs": each.label_pairs} for each in documents]
    names = [*summary_fields(Stored), "label_pairs"]
    return {name: [row.get(name) for row in rows] for name in names}


def id_of(content: object) -> str:
    """Return the id of a result, which is a hash of all that it depends on, given as JSON data."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]


# A label's name may gain several values. They are kept in the order in which each was last given.


def label_pairs(labels: Mapping[str, object] | None) -> list[str]:
    """Check the user's labels, and return each as ``name=value``."""
    for name, value in (labels or {}).items():
        if not (isinstance(name, str) and name.strip()) or "=" in name:
            raise SettingsError(f"the label name {name!r} must be some text without '='")
        refuse_blanks({f"the label {name}": "" if value is None else value})
    return [f"{name}={value}" for name, value in (labels or {}).items()]


def values_by_name(pairs: Iterable[str]) -> dict[str, list[str]]:
    """Return each name's values. The last is the latest, which counts where only one can."""
    values: dict[str, list[str]] = {}
    for name, _, value in (pair.partition("=") for pair in pairs):
        values[name] = [*(other for other in values.get(name, ()) if other != value), value]
    return values


def merged(*lists: Iterable[str]) -> list[str]:
    """Return all the labels of several lists, which are given oldest first."""
    values = values_by_name(chain(*lists))
    return [f"{name}={value}" for name in values for value in values[name]]


def news_for(known: Iterable[str], copied: list[str]) -> list[str]:
    """Return the ``copied`` labels, less those of names that have since gained further values."""
    ours, theirs = values_by_name(known), values_by_name(copied)
    outdated = {name for name in theirs if set(theirs[name]) < set(ours.get(name, ()))}
    return [pair for pair in copied if pair.partition("=")[0] not in outdated]


def by_name(pairs: Sequence[str]) -> dict[str, str]:
    """Return the labels for display, with several values of one name joined by commas."""
    single = {name: value for name, _, value in (pair.partition("=") for pair in pairs)}
    if len(single) == len(pairs):
        return single
    return {name: ", ".join(values) for name, values in values_by_name(pairs).items()}
