"""A pathway's free-energy diagram and rates, from the steps typed into a form."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

from pydantic import Field

from hessflow.analysis.figures.diagram import check_size
from hessflow.analysis.reactions.options import ReactionOptions
from hessflow.analysis.reactions.results import ReactionEnergies, reaction_energies
from hessflow.analysis.reactions.surfaces import surface_label
from hessflow.analysis.reactions.transition_states import ends_of
from hessflow.dashboard import advice
from hessflow.dashboard.catalogue import Catalogue
from hessflow.dashboard.diagram import Diagram
from hessflow.dashboard.narrowing import NarrowedStore
from hessflow.dashboard.pages import Page
from hessflow.dashboard.source import NoResultsError, Source
from hessflow.dashboard.study_form import as_typed
from hessflow.dashboard.urls import Rule, asked
from hessflow.errors import HessflowError, SettingsError, worded_for
from hessflow.potentials.names import has_arguments, is_potential_name
from hessflow.readers.reactions import read_reactions
from hessflow.readers.reactions.settings import add_settings
from hessflow.schemas.fields import Record
from hessflow.schemas.flags import Flag
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.store import ResultStore
from hessflow.structures.bonds import parse_elements
from hessflow.structures.facets import is_facet_name

CONTROLS = {
    "temperature": "Temperature",
    "pressure": "Pressure",
    "surface": "Surface",
    "method": "Method",
    "rule": "Mode rule",
    "entropy": "Entropy",
    "energy_method": "Energies from",
    "gas_method": "Gases from",
    "allow": "Use flagged results",
}
LISTS = ("temperature", "pressure", "surface", "method")  # the fields that take several values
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

    def values(self, keyword: str) -> list[str]:
        return list(filter(None, map(str.strip, getattr(self, keyword).split(";"))))

    def evaluated(self, store: ResultStore, catalogue: Catalogue) -> ReactionEnergies:
        settings = self.model_dump(include={"energy_method", "gas_method", "rule", "entropy"})
        settings["allow"] = list(Flag) if self.flagged else None
        for keyword in LISTS:
            add_settings(settings, keyword, self.values(keyword))
        mechanism = read_reactions(self.steps)
        options = ReactionOptions.of(mechanism, settings)
        check_size(len(mechanism.steps), len(options.grid(mechanism)))
        narrowed = NarrowedStore.of(store)
        narrowed.keep_to([_elements_of(name, catalogue) for name in options.surface] or [()])
        return reaction_energies(mechanism, narrowed, **settings)

    def commands(self, message: str, catalogue: Catalogue, store: str) -> Iterator[str]:
        """Yield each command that a message refers to, with these steps and settings."""
        given: dict[str, Any] = self.model_dump(exclude={"steps", "flagged"}, exclude_defaults=True)
        given |= {keyword: self.values(keyword) for keyword in LISTS} | {"store": store}
        if advice.COMPUTE in message:
            yield advice.command("reactions", self.steps, given | {"compute": True})
        if advice.COMPUTE_WITH_SLAB in message:
            yield advice.command("reactions", self.steps, given | {"compute": True, "slab": "FILE"})
        if advice.STUDY in message:
            written = read_reactions(self.steps).settings
            surfaces = given.pop("surface") or written.get("surface", [])
            methods = given.pop("method") or written.get("method") or catalogue.methods
            # A call with arguments could run anything, and a store may be someone else's.
            usable = (m for m in methods if is_potential_name(m) and not has_arguments(m))
            own = {"slab": _facets(surfaces, catalogue), "potential": next(usable, "POTENTIAL")}
            yield advice.command("study", self.steps, own | given)


def _facets(surfaces: list[str], catalogue: Catalogue) -> list[str]:
    """Return the facets that are named, or else the commonest that results on them have."""
    if named := list(filter(is_facet_name, surfaces)):
        return named
    elements = _elements_of(surfaces[0], catalogue) if surfaces else set()
    found = catalogue.table.summaries
    labels = Counter(
        pair.removeprefix("surface=")
        for pairs, slab in zip(found["label_pairs"], found["surface_elements"], strict=True)
        for pair in pairs
        if pair.startswith("surface=") and elements.issubset(slab)
    )
    return [next(filter(is_facet_name, (name for name, _ in labels.most_common())), "FILE")]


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
    wording = advice.ReactionsWording("reactions", CONTROLS, source.name)
    with source.store() as store, worded_for(wording):
        try:
            if typed.steps:
                result = typed.evaluated(store, catalogue)
            else:
                result = _first_example(page, typed, store, catalogue)
            page |= {"result": result, "diagram": Diagram.of(result), "notes": result.notes}
            page["in_force"] = as_typed(result.surfaces[0].options)
        except HessflowError as error:
            shown = typed.model_copy(update={"steps": typed.steps or page["example"]})
            page["commands"] = list(shown.commands(str(error), catalogue, source.name))
            raise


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
