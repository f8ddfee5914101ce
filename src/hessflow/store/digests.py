"""Summaries under the names that the comparison and the dashboard read."""

from datetime import datetime
from typing import Any, NamedTuple

from hessflow.schemas.document import summary_columns
from hessflow.schemas.fields import unpacked as numbers  # noqa: F401

Stamp = tuple[str, ...]
FIELDS = [
    "id",
    "structure_key",
    "kind",
    "formula",
    "adsorbate",
    "group",
    "method",
    "is_dft",
    "model",
    "flags",
    "created_at",
    "eigenvalues",
    "standard_frequencies",
    "surroundings",
]


class Digest(NamedTuple):
    id: str
    key: str
    kind: str
    formula: str
    species: str
    group: str
    method: str
    is_dft: bool
    model: str
    flags: str
    created: float
    eigenvalues: bytes
    frequencies: bytes
    surroundings: bytes

    @classmethod
    def of(cls, document: Any) -> "Digest":
        return cls(*digests(summary_columns([document]))[0])


def digests(columns: Any) -> list[Any]:
    columns = columns | {
        "flags": [" ".join(flags) for flags in columns["flags"]],
        "created_at": [datetime.fromisoformat(at).timestamp() for at in columns["created_at"]],
    }
    return list(zip(*(columns[name] for name in FIELDS), strict=True))


def entries(columns: Any) -> list[Any]:
    return [
        Digest(*digest)._asdict()
        | {
            name: columns[name][n]
            for name in ("type", "label_pairs", "energy_ev", "trained_on_surfaces")
        }
        | {"source": columns["source"][n] or "", "has_own_modes": True}
        | {"surface_elements": frozenset(columns["surface_elements"][n])}
        for n, digest in enumerate(digests(columns))
    ]
