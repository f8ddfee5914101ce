"""A pathway's free-energy diagram and rates, from the steps typed into a form."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, Self, Unpack

import numpy as np
from pandas import DataFrame
from pydantic import Field

from hessflow.analysis.figures.diagram import (
    COLOURS,
    HALF_WIDTH,
    Layout,
    annotations,
    check_size,
    links,
)
from hessflow.analysis.reactions.options import ReactionOptions
from hessflow.analysis.reactions.results import ReactionEnergies, reaction_energies
from hessflow.analysis.reactions.surfaces import surface_label
from hessflow.analysis.reactions.transition_states import ends_of
from hessflow.dashboard.catalogue import Catalogue
from hessflow.dashboard.pages import Page
from hessflow.dashboard.plots import Figure, Trace, axis, figure, guide, text
from hessflow.dashboard.source import NoResultsError, Source
from hessflow.dashboard.urls import Rule, asked, system_url
from hessflow.errors import SettingsError
from hessflow.readers.reactions import read_reactions
from hessflow.readers.reactions.settings import add_settings
from hessflow.schemas.document import Stored
from hessflow.schemas.fields import Record
from hessflow.schemas.flags import Flag
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.store import ResultStore
from hessflow.store.filters import Filters
from hessflow.structures.bonds import parse_elements

SADDLES_TRIED = 3
CO_OXIDATION = """\
surface = Pt
method = {method}
O2(g) + 2* -> 2 O*
CO(g) + * -> CO*
CO* + O* -> TS -> CO2(g) + 2*
CO(g) + * -> CO*
CO* + O* -> TS -> CO2(g) + 2*"""


def examples(store: ResultStore, catalogue: Catalogue) -> Iterator[str]:
    """The demo's cycle if it is there, the steps of the newest saddles, and last a template."""
    found = catalogue.table.summaries
    is_saddle = catalogue.frame["kind"] == Kind.TRANSITION_STATE
    oldest_first = catalogue.frame["created"][is_saddle].sort_values().index
    saddles = [n for n in oldest_first if not found["flags"][n]]
    methods = {
        found["method"][n]
        for n in saddles
        if found["adsorbate"][n] in ("CO+O", "CO2") and found["surface_elements"][n] == ["Pt"]
    }
    for method in [each for each in catalogue.methods if each in methods][:SADDLES_TRIED]:
        yield CO_OXIDATION.format(method=method)
    for saddle in (
        store.get(found["id"][n], VibrationDocument) for n in saddles[::-1][:SADDLES_TRIED]
    ):
        if not (ends := ends_of(saddle)):
            continue
        whole, broken = sorted(ends, key=lambda end: end.count("+"))
        heading = f"surface = {saddle.short_id}\nmethod = {saddle.method.name}\n"
        free = broken.count("+") - whole.count("+")
        sites = {0: "", 1: " + *"}.get(free, f" + {free}*")
        yield f"{heading}{_apart(whole)}{sites} -> TS -> {_apart(broken)}"
        if "+" in broken:
            yield f"{heading}{_together(whole)} -> TS -> {_together(broken)}"
    yield "CO(g) + * -> CO*"


def _apart(end: str) -> str:
    counts = Counter(end.split("+"))
    return " + ".join(f"{n} {name}*" if n > 1 else f"{name}*" for name, n in counts.items())


def _together(end: str) -> str:
    return f"({end})*" if "+" in end else f"{end}*"


class TypedReactions(Record):
    """The form's fields, as settings of `reaction_energies`. Semicolons part several values."""

    steps: str = Field(max_length=10_000)
    temperature: str = ""
    pressure: str = ""
    surface: str = ""
    method: str = ""
    energy_method: str | None = None
    gas_method: str | None = None
    rule: Rule = "floor"
    entropy: Literal["harmonic", "cpes"] = "harmonic"
    flagged: bool = False

    def evaluated(self, store: ResultStore, catalogue: Catalogue) -> ReactionEnergies:
        settings = self.model_dump(include={"energy_method", "gas_method", "rule", "entropy"})
        settings["allow"] = list(Flag) if self.flagged else None
        for keyword in ("temperature", "pressure", "surface", "method"):
            add_settings(settings, keyword, filter(str.strip, getattr(self, keyword).split(";")))
        mechanism = read_reactions(self.steps)
        options = ReactionOptions.of(mechanism, settings)
        check_size(len(mechanism.steps), len(options.grid(mechanism)))
        named = [_elements_of(name, catalogue) for name in options.surface]
        elements = set.intersection(*named) if named else set()
        return reaction_energies(self.steps, _OnElements.of(store, elements), **settings)


class _OnElements(ResultStore):
    """Finds adsorbates only on slabs with these elements: reading the rest takes seconds."""

    _surface: str | None

    @classmethod
    def of(cls, store: ResultStore, elements: set[str]) -> Self:
        narrowed = cls(lambda: store.job_store, store.location, store.collection)
        narrowed._surface = ",".join(elements) or None
        return narrowed

    def find(self, of: type[Stored] = VibrationDocument, **filters: Unpack[Filters]) -> Any:
        if filters.get("kind") in (Kind.MINIMUM, Kind.TRANSITION_STATE):
            filters.setdefault("surface", self._surface)
        return super().find(of, **filters)


def _elements_of(surface: str, catalogue: Catalogue) -> set[str]:
    """The elements common to all slabs that this label, id, formula or list may stand for."""
    found, pair = catalogue.table.summaries, surface_label(surface)
    start = surface.lower() if len(surface) >= 4 else "?"  # of an id
    results = zip(found["id"], found["label_pairs"], found["surface_elements"], strict=True)
    meanings = [set(slab) for id, pairs, slab in results if pair in pairs or id.startswith(start)]
    with suppress(SettingsError):
        meanings.append(set(parse_elements("".join(c for c in surface if not c.isdigit()))))
    return set.intersection(*meanings) if meanings else set()


def fill(page: Page, source: Source) -> None:
    catalogue = source.catalogue()
    page |= {"methods": catalogue.methods, "example": ""}
    typed = asked(TypedReactions, steps="")
    with source.store() as store:
        if typed.steps:
            result = typed.evaluated(store, catalogue)
        else:
            result = _first_example(page, typed, store, catalogue)
    page |= {"result": result, "diagram": _diagram_figure(result, typed.rule)}


def _first_example(
    page: Page, typed: TypedReactions, store: ResultStore, catalogue: Catalogue
) -> ReactionEnergies:
    """If none can be drawn, the box gets the first, and the message says what that one lacks."""
    failures = []
    for steps in examples(store, catalogue):
        page["example"] = steps
        try:
            return typed.model_copy(update={"steps": steps}).evaluated(store, catalogue)
        except SettingsError as error:
            failures.append((steps, error))
    page["example"], reason = failures[0]
    raise NoResultsError(f"Write your own steps in the box. The example cannot be drawn: {reason}")


def _diagram_figure(result: ReactionEnergies, rule: str) -> Figure:
    layout, traces = Layout.of(result), list[Trace]()
    is_alone = len(layout.curves) == 1
    for (name, curve), colour in zip(layout.curves, COLOURS, strict=False):
        group = {"legendgroup": colour, "name": text(name)}
        line = guide(*links(curve).round(4).tolist(), line={"color": colour, "width": 1.2})
        traces += [line | group, _bars(curve, colour, rule) | group | {"showlegend": not is_alone}]
    if is_alone:
        traces.append(
            guide(
                curve["position"].tolist(),
                curve["gibbs_ev"].tolist(),
                mode="markers+text",
                marker={"size": 10, "opacity": 0},
                text=annotations(curve),
                textposition="top center",
                cliponaxis=False,
            )
        )
    ticks = {"tickvals": list(layout.labels), "ticktext": list(map(text, layout.labels.values()))}
    return figure(
        traces, axis("", showgrid=False, **ticks), axis("free energy / eV", zeroline=True)
    ) | {"title": layout.title}


def _bars(curve: DataFrame, colour: str, rule: str) -> Trace:
    """Plotly's clicks find points, not lines, so each bar is a row of them."""
    points = []
    for level, note in zip(curve.itertuples(), annotations(curve), strict=True):
        half = HALF_WIDTH / 4 if level.is_transition_state else HALF_WIDTH
        conditions = {"temperature": f"{level.temperature_k:g}", "rule": rule}
        url = system_url(level.ids[0], **conditions) if level.ids else None
        name = text(f"{level.adsorbates}: {note} eV")
        points += [
            (level.position + x, level.gibbs_ev, name, url) for x in np.linspace(-half, half, 9)
        ]
        points.append((None, None, "", None))
    columns = map(list, zip(*points, strict=True))
    return dict(zip(("x", "y", "hovertext", "customdata"), columns, strict=True)) | {
        "mode": "lines",
        "line": {"color": colour, "width": 5},
        "hoverinfo": "text",
    }
