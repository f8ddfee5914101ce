"""What every stored result has: an id, the user's labels, and its provenance.

A name may gain several values. They are kept in the order in which each was last given.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from itertools import chain
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PlainSerializer

from hessflow.errors import SettingsError, refuse_blanks
from hessflow.schemas.fields import Record
from hessflow.schemas.flags import Flag
from hessflow.schemas.geometry import Geometry
from hessflow.schemas.method import Method

SCHEMA_VERSION = 1
ID_LENGTH = 10  # characters that are shown

# As text everywhere: BSON would drop the time zone.
Instant = Annotated[datetime, PlainSerializer(datetime.isoformat)]


def label_pairs(labels: Mapping[str, object] | None) -> list[str]:
    for name, value in (labels or {}).items():
        if not (isinstance(name, str) and name.strip()) or "=" in name:
            raise SettingsError(f"the label name {name!r} must be some text without '='")
        refuse_blanks({f"the label {name}": "" if value is None else value})
    return [f"{name}={value}" for name, value in (labels or {}).items()]


def values_by_name(pairs: Iterable[str]) -> dict[str, list[str]]:
    """Each name's values. The last is the latest, which counts where only one can."""
    values: dict[str, list[str]] = {}
    for name, _, value in (pair.partition("=") for pair in pairs):
        values[name] = [*(other for other in values.get(name, ()) if other != value), value]
    return values


def merged(*lists: Iterable[str]) -> list[str]:
    """All the labels, from lists that are in order of time."""
    values = values_by_name(chain(*lists))
    return [f"{name}={value}" for name in values for value in values[name]]


def news_for(known: Iterable[str], copied: list[str]) -> list[str]:
    """The ``copied`` labels, less those of names that have since gained further values."""
    ours, theirs = values_by_name(known), values_by_name(copied)
    outdated = {name for name in theirs if set(theirs[name]) < set(ours.get(name, ()))}
    return [pair for pair in copied if pair.partition("=")[0] not in outdated]


def by_name(pairs: Iterable[str]) -> dict[str, str]:
    """For display: several values of one name are joined by commas."""
    return {name: ", ".join(values) for name, values in values_by_name(pairs).items()}


def id_of(content: object) -> str:
    """For any JSON."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]


class Provenance(Record):
    created_at: Instant = Field(default_factory=lambda: datetime.now(UTC))
    versions: dict[str, str]
    device: str
    tuned: bool = Field(description="Whether the frozen-slab path gave the forces")
    force_calls: int = Field(description="Geometries evaluated")
    compute_seconds: float = Field(description="With the structure's set-up, without model loading")
    folder: str | None = Field(default=None, description="Where a DFT code's own files are")


class Stored(Record):
    """Anything that has a row in a store."""

    TYPE: ClassVar[str]  # marks its rows

    schema_version: Literal[1] = 1
    id: str = Field(description="Content key: a hash of the input, method and settings")
    label_pairs: list[str] = Field(default_factory=list, description="Each as name=value")

    @property
    def short_id(self) -> str:
        return self.id[:ID_LENGTH]

    @property
    def labels(self) -> dict[str, str]:
        return by_name(self.label_pairs)


class Document(Stored):
    """A calculation on one structure."""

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
