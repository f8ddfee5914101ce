"""The user's own names for results, stored as ``name=value``.

A name may gain several values. They are kept in the order in which each was last given.
"""

from collections.abc import Iterable, Mapping
from itertools import chain

from hessflow.errors import SettingsError, refuse_blanks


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
