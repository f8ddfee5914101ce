"""Find results by what the tables call them: ``CO*``, ``H2O(g)``, ``OCH3``, ``O Pt``, ``CPES``.

A word that names a molecule or an element means that, in any spelling. Any other word may be part
of whatever is written about a result.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, NamedTuple

from hessflow.errors import SettingsError
from hessflow.schemas.vibration import Kind

_SHORTEST_ID = 4
_MARKED = re.compile(r"\*(?P<starred>.+)|(?P<name>.+?)(?P<mark>\*|‡|\(g\)|_g)", re.IGNORECASE)
_KINDS = {"*": Kind.MINIMUM, "‡": Kind.TRANSITION_STATE, "(g)": Kind.GAS, "_g": Kind.GAS}
_WORDS_FOR = {
    Kind.MINIMUM: "minimum minima *",
    Kind.TRANSITION_STATE: "transition_state saddle ‡",
    Kind.GAS: "gas (g)",
}


class _Name(NamedTuple):
    """What a word reads as: a sum ``formula``, a ``species`` if it tells, and a slab's elements."""

    formula: str | None
    species: str | None
    elements: frozenset[str]


class Search:
    """Searches the results with these summaries, which are given as columns."""

    def __init__(self, summaries: dict[str, list[Any]]) -> None:
        self._summaries = summaries

    def narrowed(self, positions: list[int], words: str) -> list[int]:
        """Return those of the positions whose results match every word."""
        ids = self._summaries["id"]
        for word in words.split():
            matches = self._test_for(word)
            start = word.casefold() if len(word) >= _SHORTEST_ID else " "
            positions = [n for n in positions if matches(n) or ids[n].startswith(start)]
        return positions

    def _test_for(self, word: str) -> Callable[[int], bool]:
        folded, lowercase = word.casefold(), self._lowercase
        kind, text = None, word
        if marked := _MARKED.fullmatch(word):
            kind, text = (
                _KINDS[(marked["mark"] or "*").lower()],
                marked["starred"] or marked["name"],
            )
        if not (names := self._names(text)):
            return lambda n: folded in lowercase[n]
        adsorbates, formulas, kinds, slabs, wholes = (
            self._summaries[name]
            for name in ("adsorbate", "adsorbate_formula", "kind", "surface_elements", "formula")
        )

        @cache
        def is_adsorbate(adsorbate: str, formula: str, own_kind: str) -> bool:
            # Half-broken bonds have no one graph, so a saddle goes by its formula.
            return kind in (None, own_kind) and any(
                name.species == adsorbate
                if name.species and own_kind != Kind.TRANSITION_STATE
                else name.formula == formula
                for name in names
            )

        if kind:
            return lambda n: is_adsorbate(adsorbates[n], formulas[n], kinds[n])
        # It may stand alone in a file's name or a label, as in O_fcc.traj, but not in CO_top.traj.
        written, any_case = self._written, re.IGNORECASE if word == folded else re.NOFLAG
        alone = re.compile(rf"(?<![A-Za-z0-9]){re.escape(word)}(?![A-Za-z0-9])", any_case).search
        has_count = re.compile(rf"{re.escape(word)}(?![a-z0-9])", re.IGNORECASE).search
        in_slab = [name.elements for name in names if name.elements]
        is_counted = bool(in_slab) and any(map(str.isdigit, word))
        as_whole = {name.formula for name in names}

        def matches(n: int) -> bool:
            return bool(
                is_adsorbate(adsorbates[n], formulas[n], kinds[n])
                or wholes[n] in as_whole
                or (is_counted and has_count(wholes[n]))
                or (
                    not is_counted
                    and in_slab
                    and any(each.issubset(slabs[n] or ()) for each in in_slab)
                )
                or (folded in lowercase[n] and alone(written[n]))
            )

        return matches

    def _names(self, text: str) -> list[_Name]:
        """Without capitals it may mean several, such as CO and Co, so it means those at hand."""
        if name := _read(text):
            return [name]
        spellings = (each for each in self._vocabulary if each.casefold() == text.casefold())
        return list(filter(None, map(_read, spellings)))

    @cached_property
    def _vocabulary(self) -> set[str]:
        names = {*self._summaries["adsorbate"], *self._summaries["adsorbate_formula"]}
        return names.union(*filter(None, self._summaries["surface_elements"])) - {None}

    @cached_property
    def _written(self) -> list[str]:
        """What the user has called each result."""
        return [
            " ".join([source or "", method, *labels])
            for source, method, labels in self._columns("source", "method", "label_pairs")
        ]

    @cached_property
    def _lowercase(self) -> list[str]:
        others = self._columns("adsorbate", "formula", "site", "type", "kind", "flags")
        return [
            f"{written} {adsorbate or ''} {formula} {site or ''} {type} "
            f"{_WORDS_FOR.get(kind, '')} {' '.join(flags)}".casefold()
            for written, (adsorbate, formula, site, type, kind, flags) in zip(
                self._written, others, strict=True
            )
        ]

    def _columns(self, *names: str) -> "zip[tuple[Any, ...]]":
        return zip(*(self._summaries[name] for name in names), strict=True)


def _read(text: str) -> _Name | None:
    from ase.formula import Formula

    from hessflow.structures.species import formula_named, has_metal, species_named

    try:
        formula, species = formula_named(text), None
    except SettingsError:
        return None
    with suppress(SettingsError):  # it may be either of two isomers
        species = species_named(text)
    elements = frozenset(Formula(formula).count())
    is_slab = has_metal(text) or (len(elements) == 1 and text.isalpha())
    return _Name(formula, species, elements if is_slab else frozenset())
