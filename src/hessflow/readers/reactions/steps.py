"""Species and the balanced steps between them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from fractions import Fraction
from functools import cache

from ase.formula import Formula

from hessflow.errors import SettingsError
from hessflow.structures.species import formula_named, has_metal, isomers_error, species_named


class Phase(StrEnum):
    GAS = "gas"
    ADSORBED = "minimum"
    TRANSITION_STATE = "transition_state"
    SITE = "site"
    ION = "ion"


@dataclass(frozen=True)
class Species:
    """Equal for any spelling. ``selectors`` are the labels, or the id, that a result must have.

    A transition state is named by its formula, and told apart by the two sides that it ``joins``.
    """

    phase: Phase
    name: str
    selectors: tuple[tuple[str, str], ...] = ()
    joins: frozenset[frozenset[tuple["Species", Fraction]]] = frozenset()
    written: str = field(default="", compare=False)

    def __str__(self) -> str:
        return self.written

    @property
    def query(self) -> "Species":
        """What a store can be asked for: it does not know a transition state's two sides."""
        return replace(self, joins=frozenset())

    @property
    def between(self) -> str:
        sides = (sorted(side, key=lambda item: str(item[0])) for side in self.joins)
        return " ⇌ ".join(sorted(spelt(dict(side)) for side in sides))

    @property
    def has_slab(self) -> bool:
        return self.phase in (Phase.ADSORBED, Phase.TRANSITION_STATE)


SITE = Species(Phase.SITE, "", written="*")
PROTON = Species(Phase.ION, "H", written="H+")
ELECTRON = Species(Phase.ION, "", written="e-")
HYDROGEN = Species(Phase.GAS, "H2", written="H2(g)")

Side = dict[Species, Fraction]


@dataclass(frozen=True)
class Step:
    name: str
    reactants: Side
    products: Side
    transition_state: Species | None
    transition_state_name: str = field(default="", compare=False)  # as between the arrows

    def __str__(self) -> str:
        middle = [str(self.transition_state)] if self.transition_state else []
        return " -> ".join([spelt(self.reactants), *middle, spelt(self.products)])

    @property
    def states(self) -> list[Side]:
        """In order, with the transition state if there is one."""
        middle = [{self.transition_state: Fraction(1)}] if self.transition_state else []
        return [self.reactants, *middle, self.products]

    @property
    def needs_clean_slab(self) -> bool:
        """Each result has a slab of its own, and the clean slab makes up any difference."""
        slabs = {sum(n for each, n in state.items() if each.has_slab) for state in self.states}
        return len(slabs) > 1


def spelt(side: Side) -> str:
    return " + ".join(
        f"{'' if count == 1 else count}{' ' * (count != 1 and each != SITE)}{each}"
        for each, count in side.items()
    )


def standard_name(text: str) -> str:
    """That of the one molecule that it means. Only a cluster of metal may go by its formula."""
    if (name := species_named(text)) is None and not has_metal(text):
        raise isomers_error(text)
    return name or formula_named(text)


def species_in(steps: Iterable[Step]) -> list[Species]:
    """Those that need a stored result, with transition states last. H+ needs H2."""
    found = (each for step in steps for state in step.states for each in state)
    stored = (HYDROGEN if each == PROTON else each for each in found)
    distinct = dict.fromkeys(each for each in stored if each not in (SITE, ELECTRON))
    return sorted(distinct, key=lambda each: each.phase is Phase.TRANSITION_STATE)


def atoms_in(side: Side) -> dict[str, Fraction]:
    atoms: dict[str, Fraction] = {}
    for species, count in side.items():
        for symbol, number in _composition(species.name).items():
            atoms[symbol] = atoms.get(symbol, 0) + number * count
    return atoms


def check_balance(reactants: Side, products: Side) -> None:
    if not atoms_in(reactants | products):
        raise SettingsError("the step has no atoms")
    left, right = (
        atoms_in(side) | {"sites": _sites(side), "charge": _charge(side)}
        for side in (reactants, products)
    )
    remedies = {"sites": "; write each free site as *", "charge": "; pair each H+ with an e-"}
    for name in left | right:
        if (before := left.get(name, 0)) != (after := right.get(name, 0)):
            raise SettingsError(
                f"the step is not balanced in {name}: {before} on the left and {after} on the "
                f"right{remedies.get(name, '')}"
            )


@cache
def _composition(name: str) -> dict[str, int]:
    return Formula(formula_named(name)).count() if name else {}


def _sites(side: Side) -> Fraction:
    outside = {each: re.sub(r"\{[^}]*\}|\[.*", "", each.written) for each in side}
    return sum((outside[each].count("*") * count for each, count in side.items()), Fraction())


def _charge(side: Side) -> Fraction:
    return side.get(PROTON, Fraction()) - side.get(ELECTRON, 0)
