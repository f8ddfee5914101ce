"""How values read on a page: the templates' filters."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

from markupsafe import Markup, escape
from plotly.io.json import to_json_plotly

from hessflow.analysis.columns import method_label, wavenumber
from hessflow.analysis.export import records
from hessflow.analysis.reactions.results import EXPLAINED, condition_title, reaction_name
from hessflow.analysis.typesetting import typeset
from hessflow.dashboard.mechanism_tables import filled, limits, varying
from hessflow.errors import StoreUnreachableError, without_password
from hessflow.schemas.vibration import Kind

PLURALS = {Kind.MINIMUM: "minima", Kind.TRANSITION_STATE: "transition states", Kind.GAS: "gases"}
MARKS = {Kind.MINIMUM: "*", Kind.TRANSITION_STATE: "‡", Kind.GAS: "(g)"}
IF_UNREACHABLE = "\nCheck that the database is running and that this machine can reach it."


def number(value: float | None, form: str = ".3f") -> str:
    return "" if value is None or value != value else f"{value:z{form}}".replace("-", "−")


def message(error: object) -> Markup:
    """Escape an error's message, and set the commands that it quotes as code."""
    text = without_password(str(error))
    if isinstance(error, StoreUnreachableError):
        text += IF_UNREACHABLE
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def file_names(source: str) -> str:
    """Paths cut to a folder and a file, since every VASP run's file has one name."""
    return re.sub(r"(?<!\S)/?(?:[^/\s]+/){2,}(?=[^/\s]+/[^/\s]+(?!\S))", "…/", source)


def moment(value: str | datetime) -> str:
    instant = datetime.fromisoformat(value) if isinstance(value, str) else value
    return f"{instant:%Y-%m-%d %H:%M}"


FILTERS: dict[str, Callable[..., Any]] = {
    "number": number,
    "message": message,
    "condition": condition_title,
    "reaction_name": reaction_name,
    "study_title": lambda own: own.name if own.is_named or own.file else typeset(own.name),
    "records": records,
    "varying": varying,
    "filled": filled,
    "limits": limits,
    "file_names": file_names,
    "moment": moment,
    "wavenumber": wavenumber,
    "method_label": method_label,
    "without_password": without_password,
    "typeset": lambda formulas: typeset(str(formulas)),
    "words": lambda name: str(name).replace("_", " "),
    "meaning": lambda flag: EXPLAINED.get(flag, ""),
    "plural": PLURALS.get,
    "mark": MARKS.get,
    "arrays_to_json": to_json_plotly,
}
