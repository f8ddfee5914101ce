"""Species, and the balanced steps between them, like ``CO* + O* -> TS -> CO2(g) + 2*``."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from fractions import Fraction
from functools import cache

from ase.formula import Formula

from hessflow.errors import SettingsError
from hessflow.structures.species import formula_named, has_metal, isomers_error, species_named

ARROW = re.compile(r"<?[-=]+>|<>|[→⟶⇌⇄⇋⇆↔⟷⇔⇒]")
KEYBOARD_SIGNS = str.maketrans("−–—∗⁄", "---*/")
COUNT = r"(\d{1,3}/[1-9]\d{0,2}|\d{0,3}\.\d{1,6}|\d{1,3})?"
# One term of a side, like 2CO*[0], once its brackets are numbered.
TERM = re.compile(
    COUNT + r" ?(?P<before>\**)(?P<name>[A-Z({][A-Za-z\d()+#{}]*?)?"
    r" ?(?i:(?P<gas>\((?:g|gas)\)|_g|_gas)|(?P<adsorbed>\((?:a|ad|ads)\)|_ads|_s))?"
    r" ?(?P<after>\**)(?:_s)? ?(?:\[(?P<selectors>\d+)\])?"
)
BRACKETS = re.compile(r"\{[^{}]*\}|\[[^\[\]]*\]")
MOST_ATOMS = 1000
LONGEST_LINE = 500


class Phase(StrEnum):
    """Where a species is. The first three have the values of a result's kind."""

    GAS = "gas"
    ADSORBED = "minimum"
    TRANSITION_STATE = "transition_state"
    SITE = "site"
    ION = "ion"


@dataclass(frozen=True)
class Species:
    """A gas, adsorbate, transition state, site or ion; equal for any spelling of it.

    Attributes
    ----------
    name
        The molecule's standard name, or a transition state's formula.
    selectors
        The labels, or the id, that its result must have.
    joins
        The two sides of a transition state's step, which tell it from its isomers.
    written
        As the user spelt it.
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
        """The two sides that a transition state joins, as text."""
        sides = (sorted(side, key=lambda item: str(item[0])) for side in self.joins)
        return " ⇌ ".join(sorted(format_side(dict(side)) for side in sides))

    @property
    def has_slab(self) -> bool:
        """Whether its result includes a slab."""
        return self.phase in (Phase.ADSORBED, Phase.TRANSITION_STATE)


SITE = Species(Phase.SITE, "", written="*")
PROTON = Species(Phase.ION, "H", written="H+")
ELECTRON = Species(Phase.ION, "", written="e-")
HYDROGEN = Species(Phase.GAS, "H2", written="H2(g)")

Side = dict[Species, Fraction]  # one side of a step, with the coefficients


@dataclass(frozen=True)
class Step:
    """One balanced reaction, named by the user or by its number."""

    name: str
    reactants: Side
    products: Side
    transition_state: Species | None
    transition_state_name: str = field(default="", compare=False)  # as between the arrows

    def __str__(self) -> str:
        middle = [str(self.transition_state)] if self.transition_state else []
        return " -> ".join([format_side(self.reactants), *middle, format_side(self.products)])

    @property
    def states(self) -> list[Side]:
        """The reactants, the transition state if there is one, and the products."""
        middle = [{self.transition_state: Fraction(1)}] if self.transition_state else []
        return [self.reactants, *middle, self.products]

    @property
    def needs_clean_slab(self) -> bool:
        """Each result has a slab of its own, and the clean slab makes up any difference."""
        slabs = {sum(n for each, n in state.items() if each.has_slab) for state in self.states}
        return len(slabs) > 1


def format_side(side: Side) -> str:
    """Write it like ``2 CO(g) + 2*``."""
    terms = []
    for species, count in side.items():
        gap = "" if species == SITE else " "
        terms.append(str(species) if count == 1 else f"{count}{gap}{species}")
    return " + ".join(terms)


def format_selectors(selectors: Sequence[tuple[str, str]]) -> str:
    """Write them like ``[site=top, id=3f2a]``, or as nothing if there are none."""
    return f"[{', '.join(map('='.join, selectors))}]" if selectors else ""


def standard_name(text: str) -> str:
    """The name of the one molecule that ``text`` means. Only metal clusters go by formula."""
    if (name := species_named(text)) is None and not has_metal(text):
        raise isomers_error(text)
    return name or formula_named(text)


def species_in(steps: Iterable[Step]) -> list[Species]:
    """The species that need a stored result, with transition states last. H+ needs H2."""
    found = (each for step in steps for state in step.states for each in state)
    stored = (HYDROGEN if each == PROTON else each for each in found)
    distinct = dict.fromkeys(each for each in stored if each not in (SITE, ELECTRON))
    return sorted(distinct, key=lambda each: each.phase is Phase.TRANSITION_STATE)


def atoms_in(side: Side) -> dict[str, Fraction]:
    """The number of atoms of each element."""
    atoms: dict[str, Fraction] = {}
    for species, count in side.items():
        for symbol, number in _composition(species.name).items():
            atoms[symbol] = atoms.get(symbol, 0) + number * count
    return atoms


def _check_balance(reactants: Side, products: Side) -> None:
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


def parse_step(text: str, default_name: str) -> Step:
    """Read a step like ``oxidation: CO* + O* -> TS -> CO2(g) + 2*``, and check its balance."""
    name = re.match(r"(?:[^:\[{]|\{[^{}]*\})*:|", text)[0]  # type: ignore[index]
    text, brackets = _number_brackets(text.removeprefix(name))
    parts = re.split(f"{ARROW.pattern}|=", text)
    if len(parts) not in (2, 3):
        raise SettingsError("write a step like CO* + O* -> CO2(g) + 2*, or with -> TS -> in it")
    reactants, products = _side(parts[0], brackets), _side(parts[-1], brackets)
    _check_balance(reactants, products)
    name = name.removesuffix(":").strip() or default_name
    if len(parts) == 2:
        return Step(name, reactants, products, None)
    saddle = _transition_state(parts[1].strip(), reactants, products, brackets)
    return Step(name, reactants, products, saddle, _transition_state_name(parts[1], brackets))


def parse_species(text: str) -> Species:
    """One species without a coefficient, like ``OH*[site=top]``."""
    side = _side(*_number_brackets(text))
    if len(side) > 1 or set(side.values()) != {1}:
        raise SettingsError(f"{text!r} is not one species; write it like CO, CO* or (CO+O)*")
    return next(iter(side))


def parse_transition_state(text: str) -> Species | None:
    """Read the name of one, like ``TS1``, ``O-CO*`` or ``TS(oxidation)``; None for other text."""
    if step := re.fullmatch(r"(?i)ts ?\((.+)\)", text):
        return Species(Phase.TRANSITION_STATE, f"TS({step[1].strip()})")
    text, brackets = _number_brackets(text)
    if not re.search(r"(?i)^ts|‡|-.", text):
        return None
    bracket = re.search(r"\[(\d+)\]", text)
    selectors = _selectors(bracket and bracket[1], brackets)[0]
    return Species(Phase.TRANSITION_STATE, _transition_state_name(text, brackets), selectors)


def looks_like_a_step(text: str) -> bool:
    """Whether the text is a reaction or a setting, as opposed to the name of a file."""
    return bool(re.search(r"[-=<]>|[→⟶⇌⇄⇋⇆↔⟷⇔⇒]|\*|\(g\)| = ", text))


def as_on_keyboard(text: str) -> str:
    """The text with plain signs in place of subscripts, ½, typographic dashes and odd spaces."""
    spaced = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)  # so that 1½ never reads as 11/2
    return " ".join(unicodedata.normalize("NFKC", spaced).translate(KEYBOARD_SIGNS).split())


def _number_brackets(text: str) -> tuple[str, list[str]]:
    """Replace each [label] and {SMILES} by its number in a list, since they may hold any sign."""
    brackets = list[str]()

    def numbered(match: re.Match[str]) -> str:
        brackets.append(match[0][1:-1])
        return f"{match[0][0]}{len(brackets) - 1}{match[0][-1]}"

    return as_on_keyboard(BRACKETS.sub(numbered, text)), brackets


def _with_smiles(text: str, brackets: list[str]) -> str:
    return re.sub(r"\{(\d+)\}", lambda number: f"{{{brackets[int(number[1])].strip()}}}", text)


def _side(text: str, brackets: list[str], naming: Callable[[str], str] = standard_name) -> Side:
    text = re.sub(COUNT + r" ?\( ?H\+ ?\+ ?e-? ?\)", r"\1H+ + \1e-", text.strip())
    text = re.sub(r"(?<![A-Za-z*)])H\^?\+(?: ?\(aq\))?(?= ?(\+|$))", "proton", text)
    side: Side = {}
    for term in re.split(r"\+(?![^()]*\))", text):
        count, species = _term(term.strip(), brackets, naming)
        if not count:
            raise SettingsError(f"{species} has the coefficient 0; leave it out")
        side[species] = side.get(species, 0) + count
    return side


def _term(text: str, brackets: list[str], naming: Callable[[str], str]) -> tuple[Fraction, Species]:
    if ion := re.fullmatch(COUNT + r" ?(proton|e\^?-?)", text):
        return Fraction(ion[1] or 1), PROTON if ion[2] == "proton" else ELECTRON
    if re.search(r"(?i)\((l|aq)\)|-$", text):
        raise SettingsError(
            f"cannot use {text!r}: the only ions are H+ and e-, and a liquid is written as its "
            "gas at the vapour pressure, like H2O(g) with `pressure H2O = 0.035`"
        )
    unreadable = SettingsError(
        f"cannot read {_with_smiles(text, brackets)!r}; write species like CO*, CO(g), 2*, "
        "(CO+O)** or CO*[site=top], and SMILES in braces, like {CC=O}(g)"
        if text
        else "a species is missing beside a + or an arrow"
    )
    if not (term := TERM.fullmatch(re.sub(r" ?\+ ?", "+", text))):
        raise unreadable
    count, stars = Fraction(term[1] or 1), term["before"] + term["after"]
    if not term["name"]:
        if not stars or term["selectors"] or term["gas"]:
            raise unreadable
        return count * len(stars), SITE
    if (term["before"] and term["after"]) or (stars and term["gas"]):
        raise unreadable
    name = _with_smiles(re.sub(r"^\((.*\+.*)\)$", r"\1", term["name"]), brackets)
    if sum(Formula(formula_named(name)).count().values()) > MOST_ATOMS:
        raise SettingsError(f"{name} is over the limit of {MOST_ATOMS} atoms")
    if term["adsorbed"] and not stars:
        stars = "*"
    selectors, suffix = _selectors(term["selectors"], brackets)
    if "*" in name and not stars:
        raise SettingsError(f"{name} is bound to the surface; write it as {name}*")
    try:
        name = naming(name)
    except SettingsError:
        if "id" not in dict(selectors):  # which settles what it is
            raise
        name = formula_named(name)
    return count, Species(
        Phase.ADSORBED if stars else Phase.GAS,
        name,
        selectors,
        written=f"{_with_smiles(term['name'], brackets)}{stars or '(g)'}{suffix}",
    )


def _selectors(number: str | None, brackets: list[str]) -> tuple[tuple[tuple[str, str], ...], str]:
    """The pairs in the brackets with this number, and how they are printed."""
    if number is None:
        return (), ""
    pairs = []
    for text in re.split(r",(?=[^,]*=)", brackets[int(number)]):
        name, _, value = (part.strip() for part in text.partition("="))
        if not (name and value):
            raise SettingsError(f"write [{text}] as a label or an id, like [site=top] or [id=3f2a]")
        pairs.append(("id", value.lower()) if name.lower() == "id" else (name, value))
    return tuple(sorted(pairs)), format_selectors(pairs)


def _transition_state_name(text: str, brackets: list[str]) -> str:
    """TS1 or O-CO, without the sites and labels beside it."""
    text = re.sub(r"\[\d+\]|\+ ?\d* ?\*|[* ]", "", text)
    return _with_smiles(re.sub(r"(?i)^ts|^‡$", "TS", text), brackets)


def _transition_state(text: str, reactants: Side, products: Side, brackets: list[str]) -> Species:
    bracket = re.search(r"\[(\d+)\]", text)
    text = re.sub(r"\[\d+\]|\+ ?\d* ?\*", "", text).strip()
    atoms, both = atoms_in(reactants), [*reactants.items(), *products.items()]
    if not re.fullmatch(r"(?i)(ts[\w-]*|‡) ?\**", text):
        if not re.search("[-‡]", text):
            raise SettingsError("between two arrows, write TS or a transition state like O-CO*")
        if atoms_in(_side(re.sub("[-‡]", "", text), brackets, formula_named)) != atoms:
            raise SettingsError(f"the transition state {text} has other atoms than the reactants")
    if any(species.phase is Phase.ION for species, _ in both):
        raise SettingsError(
            "the hydrogen electrode gives no barrier for H+ + e-; leave out the transition state, "
            "or adsorb H in a step of its own"
        )
    if any(count.denominator > 1 for _, count in both):
        raise SettingsError("a step with a transition state needs whole numbers of molecules")
    selectors, suffix = _selectors(bracket and bracket[1], brackets)
    formula = Formula.from_dict({symbol: int(count) for symbol, count in atoms.items()})
    joins = frozenset(
        frozenset(item for item in side.items() if item[0] != SITE)
        for side in (reactants, products)
    )
    return Species(Phase.TRANSITION_STATE, formula.format("hill"), selectors, joins, f"TS{suffix}")
