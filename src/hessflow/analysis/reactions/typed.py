"""Reactions as typed into a form: one diagram's worth, read from no file."""

from contextlib import suppress
from typing import Any, Literal, Unpack

from pydantic import Field

from hessflow.analysis.catalogue import Catalogue
from hessflow.analysis.reactions.layout import check_size
from hessflow.analysis.reactions.options import ReactionOptions
from hessflow.analysis.reactions.results import ReactionEnergies, reaction_energies
from hessflow.errors import SettingsError
from hessflow.readers.reactions import read_reactions
from hessflow.readers.reactions.settings import add_settings
from hessflow.schemas.document import Stored
from hessflow.schemas.fields import Record
from hessflow.schemas.flags import Flag
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.store import ResultStore
from hessflow.store.filters import Filters
from hessflow.structures.elements import parse_elements


class TypedReactions(Record):
    """The fields are the options of `hessflow reactions`; semicolons part repeated ones."""

    steps: str = Field(max_length=10_000)
    temperature: str = ""
    pressure: str = ""
    surface: str = ""
    method: str = ""
    energy_method: str | None = None
    gas_method: str | None = None
    rule: Literal["floor", "paper", "quasi-rrho"] = "floor"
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
        return reaction_energies(self.steps, _OnElements(store, elements), **settings)


class _OnElements(ResultStore):
    """Finds adsorbates only on slabs with these elements: reading the rest takes seconds."""

    def __init__(self, store: ResultStore, elements: set[str]) -> None:
        super().__init__(store.job_store)
        self._surface = ",".join(elements) or None

    def find(self, of: type[Stored] = VibrationDocument, **filters: Unpack[Filters]) -> Any:
        if filters.get("kind") in (Kind.MINIMUM, Kind.TRANSITION_STATE):
            filters.setdefault("surface", self._surface)
        return super().find(of, **filters)


def _elements_of(surface: str, catalogue: Catalogue) -> set[str]:
    """Those that every slab has which this label, id, formula or list of elements may name."""
    frame, pair = catalogue.frame, surface if "=" in surface else f"surface={surface}"
    pair = "=".join(map(str.strip, pair.split("=", 1)))
    is_named = frame["label_pairs"].map(lambda pairs: pair in pairs)
    is_named |= len(surface) >= 4 and frame["id"].str.startswith(surface.lower())
    meanings = [set(each) for each in frame["surface_elements"][is_named].unique()]
    with suppress(SettingsError):
        meanings.append(set(parse_elements("".join(c for c in surface if not c.isdigit()))))
    return set.intersection(*meanings) if meanings else set()
