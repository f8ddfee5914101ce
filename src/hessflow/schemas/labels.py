"""The user's own names for results, stored as ``name=value``. A name may gain several values."""

from collections.abc import Iterable, Mapping

from hessflow.errors import SettingsError


def label_pairs(labels: Mapping[str, object] | None) -> list[str]:
    for name in labels or {}:
        if not (isinstance(name, str) and name.strip()) or "=" in name:
            raise SettingsError(f"the label name {name!r} must be some text without '='")
    return [f"{name}={value}" for name, value in (labels or {}).items()]


def merged(*lists: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(pair for pairs in lists for pair in pairs))


def by_name(pairs: Iterable[str]) -> dict[str, str]:
    """Several values of one name are joined by commas."""
    labels: dict[str, str] = {}
    for name, _, value in (pair.partition("=") for pair in pairs):
        labels[name] = f"{labels[name]}, {value}" if name in labels else value
    return labels
