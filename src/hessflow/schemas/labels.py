"""The user's own names for results."""

import re
from collections.abc import Mapping

from hessflow.errors import SettingsError


def checked_labels(labels: Mapping[str, object] | None) -> dict[str, str]:
    """Labels as text. Names become field names, where ``.``, ``$`` and ``@`` have meanings."""
    for name in labels or {}:
        if not (isinstance(name, str) and re.fullmatch(r"\w[\w -]*", name)):
            raise SettingsError(
                f"the label name {name!r} may hold only letters, digits, spaces, _ and -"
            )
    return {name: str(value) for name, value in (labels or {}).items()}
