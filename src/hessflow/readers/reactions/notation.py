"""Read a step as chemists, electrochemists, CatMAP and Catalysis-Hub write it."""

import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

from ase.data import atomic_numbers
from ase.formula import Formula

from hessflow.errors import SettingsError
from hessflow.readers.reactions.steps import (
    CHARGES,
    ELECTRON,
    HYDROXIDE,
    LATTICE,
    PROTON,
    WATER,
    Phase,
    Side,
    Species,
    Step,
    atoms_in,
    format_selectors,
    free_site,
    kinds_of_site,
    sites_in,
    standard_name,
)
from hessflow.structures.common_names import with_formulas
from hessflow.structures.species import formula_named

MOST_ATOMS = 1000
LONGEST_LINE = 500

ARROW = re.compile(r"<?[-=]+>|<>|[→⟶⇌⇄⇋⇆↔⟷⇔⇒]")
KEYBOARD_SIGNS = str.maketrans("−–—‐∗⁄", "----*/")
BRACKETS = re.compile(r"\{[^{}]*\}|\[[^\[\]]*\]")
STEP_NAME = re.compile(r"(?P<named>(?:[^:\[{]|\{[^{}]*\})*):|\(?(?P<numbered>\d+)[.)]\s|")
COUNT = r"(\d{1,3}/[1-9]\d{0,2}|\d{0,3}\.\d{1,6}|\d{1,3})?"
# One term of a side, like 2CO*_t[0], once its brackets are numbered. The tag is a phase or a site.
TERM = re.compile(
    COUNT + r" ?(?P<before>\**)(?P<name>[A-Z({][A-Za-z\d()+#{}]*?)? ?(?P<between>\**)"
    r"(?:(?i:\((?P<bracketed>g|gas|l|liq|aq|a|ad|ads|lat|latt|lattice|vac)\))"
    r"|[_@](?P<suffixed>[A-Za-z\d]+)|(?P<joined>gas|star|ads|lat|vac))?"
    r" ?(?P<after>\**) ?(?:\[(?P<selectors>\d+)\])?"
)
GAS_TAGS, LIQUID_TAGS = {"g", "gas"}, {"l", "liq", "aq"}
PLAIN_SITE_TAGS = {"", "s", "ad", "ads", "star"}
LATTICE_TAGS = {"l", "lat", "latt", "lattice"}
VACANCY = re.compile(COUNT + r" ?(?:V_([A-Z][a-z]?)|V(o)|(O)v|([A-Z][a-z]?)_?vac|vac|□)\*?")
GIVEN_BARRIER = re.compile(r"\^? ?(\d*\.?\d+) ?(?i:eV)(?:_\w+)?")

# Ions have signs of their own, so they become words before a step is cut at its signs.
IONS = {
    "proton": {PROTON: 1},
    "electron": {ELECTRON: 1},
    "hydroxide": {HYDROXIDE: 1},
    "pair": {PROTON: 1, ELECTRON: 1},
    "hydronium": {PROTON: 1, WATER: 1},
}
_START = r"(?<![A-Za-z*)_])"
_END = rf"(?: ?\(aq\)|_aq)?(?= ?(?:$|[+=]|-(?![A-Z])|{ARROW.pattern}))"
ION_SPELLINGS = {
    rf"\( ?H\^?\+ ?[+/] ?e\^?-? ?\)|{_START}pe(?:_g)?{_END}": "pair",
    rf"{_START}(?:e\^?-(?!>)|e|ele(?:_g)?){_END}": "electron",
    rf"{_START}H3O\^?\+{_END}": "hydronium",
    rf"{_START}H\^?\+{_END}": "proton",
    # Without an electron in the step, OH--> is the radical before a long arrow.
    rf"{_START}(?:OH|HO)\^?-(?!-?>){_END}": "hydroxide",
}
OTHER_ION = re.compile(r"[^ +]*[A-Za-z\d)]\^?[-+](?: ?\(aq\))?(?= ?(?:[-+]|$))")


def parse_step(text: str, default_name: str, has_catmap_ions: bool = False) -> Step:
    """Read a step like ``oxidation: CO* + O* -> TS -> CO2(g) + 2*``, and check its balance.

    With ``has_catmap_ions``, H_g and OH_g are H+ and OH-, as in a CatMAP model that has ele_g.
    """
    heading = STEP_NAME.match(text)
    assert heading is not None
    name = (heading["named"] or heading["numbered"] or "").strip() or default_name
    text, brackets = _number_brackets(text[heading.end() :])
    equation, _, given = text.partition(";")
    equation = re.sub(r" \(\d+\)$", "", equation.strip())  # its number in a paper
    parts = re.split(f"{ARROW.pattern}|=", _with_ions_as_words(equation, has_catmap_ions))
    if len(parts) not in (2, 3):
        raise SettingsError("write a step like CO* + O* -> CO2(g) + 2*, or with -> TS -> in it")
    reactants, moved_right = _signed_terms(parts[0], brackets)
    products, moved_left = _signed_terms(parts[-1], brackets)
    reactants, products = _joined(reactants, moved_left), _joined(products, moved_right)
    _check_balance(reactants, products)
    step = Step(name, reactants, products, **_rate_settings(given))
    return _with_barrier(step, parts[1].strip(), brackets) if len(parts) == 3 else step


def parse_species(text: str) -> Species:
    """Read one species without a coefficient, like ``OH*[site=top]``."""
    numbered, brackets = _number_brackets(text)
    side, subtracted = _signed_terms(_with_ions_as_words(numbered), brackets)
    if subtracted or len(side) > 1 or set(side.values()) != {1}:
        raise SettingsError(f"{text!r} is not one species; write it like CO, CO* or (CO+O)*")
    return next(iter(side))


def parse_transition_state(text: str) -> Species | None:
    """Read the name of one, like ``TS1``, ``O-CO*`` or ``TS(oxidation)``; None for other text."""
    if step := re.fullmatch(r"(?i)ts ?\((.+)\)", text):
        return Species(Phase.TRANSITION_STATE, f"TS({step[1].strip()})")
    text, brackets = _number_brackets(text)
    if not re.search(r"(?i)^ts|‡|-[^(]", text):
        return None
    bracket = re.search(r"\[(\d+)\]", text)
    selectors = _selectors(bracket and bracket[1], brackets)[0]
    return Species(Phase.TRANSITION_STATE, _transition_state_name(text, brackets), selectors)


def kind_of_site(tag: str) -> str:
    """Return the standard name of a kind of site: "" for ``s`` and ``*``, "lat" for ``L``."""
    tag = tag.lstrip("*_")
    if tag.lower() in PLAIN_SITE_TAGS:
        return ""
    return LATTICE if tag.lower() in LATTICE_TAGS else tag


def looks_like_a_step(text: str) -> bool:
    """Whether the text is a reaction or a setting, as opposed to the name of a file."""
    return bool(re.search(r"[-=<]>|[→⟶⇌⇄⇋⇆↔⟷⇔⇒]|\*|\(g\)| = ", text))


def as_on_keyboard(text: str) -> str:
    """Return it with plain signs in place of subscripts, ½, typographic dashes and odd spaces."""
    spaced = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)  # so that 1½ never reads as 11/2
    return " ".join(unicodedata.normalize("NFKC", spaced).translate(KEYBOARD_SIGNS).split())


def _check_balance(reactants: Side, products: Side) -> None:
    if not atoms_in(reactants | products):
        raise SettingsError("the step has no atoms")

    def conserved(side: Side) -> dict[tuple[str, str], Fraction]:
        """The amounts by name and remedy."""
        amounts = {(symbol, ""): count for symbol, count in atoms_in(side).items()}
        for kind, count in sites_in(side).items():
            name = f"sites {kind}".strip()
            amounts[name, f"; write each free site as {free_site(kind)}"] = count
        charge = sum((CHARGES.get(each, 0) * n for each, n in side.items()), Fraction())
        return amounts | {("charge", "; each H+ or OH- needs an e-"): charge}

    left, right = conserved(reactants), conserved(products)
    for key in left | right:
        if (before := left.get(key, 0)) != (after := right.get(key, 0)):
            name, remedy = key
            raise SettingsError(
                f"the step is not balanced in {name}: {before} on the left and {after} on the "
                f"right{remedy}"
            )


def _rate_settings(text: str) -> dict:
    """Read CatMAP's ``prefactor=1e9, beta=0.4``, which follow a step after a semicolon."""
    values = {}
    for pair in filter(None, text.lower().replace(" ", "").split(",")):
        found = re.fullmatch(r"(prefactor|beta)=(none|\d*\.?\d+\.?(?:e[-+]?\d+)?)", pair)
        if found and found[2] == "none":
            continue
        value = float(found[2]) if found else math.nan
        if not found or not (0 <= value <= 1 if found[1] == "beta" else 0 < value < math.inf):
            raise SettingsError(
                f"cannot read {pair!r}; put each step on a line of its own, and after a semicolon "
                "only a prefactor in 1/s or a beta from 0 to 1, like prefactor=1e9, beta=0.5"
            )
        values[found[1]] = value
    return values


def _number_brackets(text: str) -> tuple[str, list[str]]:
    """Replace each [label] and {SMILES} by its number in a list, since they may hold any sign."""
    brackets = list[str]()

    def numbered(match: re.Match[str]) -> str:
        brackets.append(match[0][1:-1])
        return f"{match[0][0]}{len(brackets) - 1}{match[0][-1]}"

    return as_on_keyboard(BRACKETS.sub(numbered, text)), brackets


def _with_smiles(text: str, brackets: list[str]) -> str:
    return re.sub(r"\{(\d+)\}", lambda number: f"{{{brackets[int(number[1])].strip()}}}", text)


def _with_ions_as_words(text: str, has_catmap_ions: bool = False) -> str:
    if has_catmap_ions:
        text = re.sub(rf"{_START}(O?H)_g", lambda ion: "H+" if ion[1] == "H" else "OH-", text)
    for spelling, word in ION_SPELLINGS.items():
        text = re.sub(spelling, word, text)
    if "electron" in text:
        text = re.sub(rf"{_START}(?:OH|HO)-(?=->)", "hydroxide", text)
    return text


def _joined(side: Side, more: Side) -> Side:
    return {each: side.get(each, Fraction()) + more.get(each, 0) for each in side | more}


def _signed_terms(
    text: str, brackets: list[str], naming: Callable[[str], str] = standard_name
) -> tuple[Side, Side]:
    """Return the terms that are added on one side of the arrow, and those that are subtracted."""
    text = re.sub(r"\+ ?-(?= ?[\d.A-Z])", " - ", text).strip()
    text = re.sub(rf"{_START}M\b(?:-([A-Z][A-Za-z\d]*))?", r"\1*", text)  # M-OH, for OH*
    if ion := OTHER_ION.search(text):
        raise SettingsError(
            f"cannot use {ion[0]!r}: the ions are H+, H3O+, OH- and e-; write any other as its "
            "neutral acid or base, like HNO3(g) - H+ for nitrate, with a `correction`"
        )
    # A dash inside a name, as in CH3-CH3, is no minus sign.
    first, *rest = re.split(r"(\+|(?<![A-Z\d])-|-(?![A-Z]))(?![^()]*\))", text)
    signed = list(zip(rest[::2], rest[1::2], strict=True))
    if first or rest[:1] != ["-"]:
        signed.insert(0, ("+", first))
    sides: dict[str, Side] = {"+": {}, "-": {}}
    for sign, term in signed:
        for species, count in _term(term.strip(), brackets, naming).items():
            if not count:
                raise SettingsError(f"{species} has the coefficient 0; leave it out")
            sides[sign][species] = sides[sign].get(species, 0) + count
    return sides["+"], sides["-"]


def _term(text: str, brackets: list[str], naming: Callable[[str], str]) -> Side:
    if ion := re.fullmatch(rf"{COUNT} ?({'|'.join(IONS)})", text):
        return {each: Fraction(ion[1] or 1) * n for each, n in IONS[ion[2]].items()}
    if vacancy := VACANCY.fullmatch(text):
        number, *elements = vacancy.groups("")
        element = "".join(elements).capitalize()
        if element in atomic_numbers:
            named = replace(free_site(LATTICE), written=f"V_{element}", lacks=element)
            return {named: Fraction(number or 1)}
        if not element:
            return {free_site(LATTICE): Fraction(number or 1)}
    unreadable = SettingsError(
        f"cannot read {_with_smiles(text, brackets)!r}; write species like CO*, CO(g), 2*, CO_t, "
        "(CO+O)** or CO*[site=top], and SMILES in braces, like {CC=O}(g)"
        if text
        else "a species is missing beside a + or an arrow"
    )
    if not (term := TERM.fullmatch(re.sub(r" ?\+ ?", "+", with_formulas(text)))):
        raise unreadable
    count = Fraction(term[1] or 1)
    stars, *other_stars = [*filter(None, term.group("before", "between", "after"))] or [""]
    tag = term["bracketed"] or term["suffixed"] or term["joined"] or ""
    if (term["bracketed"] or "").lower() == "a":
        tag = "ads"
    is_fluid = _is_fluid(term["name"] or "", tag.lower(), stars)
    if other_stars or (is_fluid and stars) or tag == "vac":
        raise unreadable
    if not term["name"]:
        if not (stars or tag == "star") or term["selectors"]:
            raise unreadable
        return {free_site(kind_of_site(tag)): count * (len(stars) or 1)}
    selectors, suffix = _selectors(term["selectors"], brackets)
    name = _molecule(term["name"], is_fluid, "id" in dict(selectors), brackets, naming)
    spelt = _with_smiles(term["name"], brackets)
    if is_fluid:
        is_liquid = _is_liquid(name, tag.lower())
        written = f"{spelt}({'l' if is_liquid else 'g'}){suffix}"
        return {Species(Phase.GAS, name, selectors, written=written, is_liquid=is_liquid): count}
    kind, size = kind_of_site(tag), len(stars) or 1
    written = f"{spelt}{'*' * size if size > 1 or not kind else ''}{kind and '_'}{kind}{suffix}"
    return {Species(Phase.ADSORBED, name, selectors, written=written, site=kind, size=size): count}


def _is_fluid(name: str, tag: str, stars: str) -> bool:
    if tag == "l":  # H2O(l) is a liquid, but O_L a lattice atom
        return not stars and name not in atomic_numbers
    return tag in GAS_TAGS | LIQUID_TAGS or not (tag or stars)


def _is_liquid(name: str, tag: str) -> bool:
    if tag == "aq" and name != WATER.name:
        raise SettingsError(
            f"write {name}(aq) as the gas that it is in equilibrium with, {name}(g), and give that "
            "its `pressure` by Henry's law"
        )
    return tag in LIQUID_TAGS


def _molecule(
    text: str, is_fluid: bool, has_id: bool, brackets: list[str], naming: Callable[[str], str]
) -> str:
    """Return the standard name of a term's molecule. An id settles what a name leaves open."""
    name = _with_smiles(re.sub(r"^\((.*\+.*)\)$", r"\1", text), brackets)
    if sum(Formula(formula_named(name)).count().values()) > MOST_ATOMS:
        raise SettingsError(f"{name} is over the limit of {MOST_ATOMS} atoms")
    if "*" in name and is_fluid:
        raise SettingsError(f"{name} is bound to the surface; write it as {name}*")
    try:
        return naming(name)
    except SettingsError:
        if not has_id:
            raise
        return formula_named(name)


def _selectors(number: str | None, brackets: list[str]) -> tuple[tuple[tuple[str, str], ...], str]:
    """Return the pairs in the brackets with this number, and how they are printed."""
    if number is None:
        return (), ""
    pairs = []
    for text in re.split(r",(?=[^,]*=)", brackets[int(number)]):
        name, _, value = (part.strip() for part in text.partition("="))
        if not (name and value):
            raise SettingsError(f"write [{text}] as a label or an id, like [site=top] or [id=3f2a]")
        pairs.append(("id", value.lower()) if name.lower() == "id" else (name, value))
    return tuple(sorted(pairs)), format_selectors(pairs)


def _without_free_sites(text: str) -> str:
    terms = re.split(r"\+(?![^()]*\))", re.sub(r"\[\d+\]", "", text))
    is_site = re.compile(rf"\d* ?\*+(?:_\w+)?|{VACANCY.pattern}").fullmatch
    return "+".join(each.strip() for each in terms if not is_site(each.strip()))


def _transition_state_name(text: str, brackets: list[str]) -> str:
    """Return TS1, O-CO or O-O_t, without the free sites and labels beside it."""
    text = re.sub(r"[* ]|_s\b", "", _without_free_sites(text))
    return _with_smiles(re.sub(r"(?i)^ts|^‡$", "TS", text), brackets)


def _with_barrier(step: Step, text: str, brackets: list[str]) -> Step:
    """Add what stands between a step's two arrows: a barrier in eV, or a transition state."""
    both = [*step.reactants.items(), *step.products.items()]
    if any(count.denominator > 1 for _, count in both):
        raise SettingsError("a step with a transition state needs whole numbers of molecules")
    if given := GIVEN_BARRIER.fullmatch(text):
        return replace(step, barrier=float(given[1]))
    core, atoms = _without_free_sites(text), atoms_in(step.reactants)
    if not re.fullmatch(r"(?i)(ts[\w-]*|‡) ?\**(_\w+)?", core):
        if not re.search("[-‡]", core):
            raise SettingsError(
                "between two arrows, write TS, a transition state like O-CO*, or a barrier like "
                "^0.26eV"
            )
        pieces = re.sub("[-‡]|ele(?:ctron)?", "", re.sub("pe|pair|proton", "H", core))
        if atoms_in(_signed_terms(pieces, brackets, formula_named)[0]) != atoms:
            raise SettingsError(f"the transition state {core} has other atoms than the reactants")
    named = replace(step, transition_state_name=_transition_state_name(text, brackets))
    if any(species.phase is Phase.ION for species, _ in both):
        return named  # no saddle at a fixed charge gives this barrier
    bracket = re.search(r"\[(\d+)\]", text)
    selectors, suffix = _selectors(bracket and bracket[1], brackets)
    formula = Formula.from_dict({symbol: int(count) for symbol, count in atoms.items()})
    joins = frozenset(
        frozenset(item for item in side.items() if item[0].phase is not Phase.SITE)
        for side in (step.reactants, step.products)
    )
    kind = _site_of_saddle(core, step)
    written = f"TS{kind and '_'}{kind}{suffix}"
    saddle = Species(
        Phase.TRANSITION_STATE, formula.format("hill"), selectors, joins, written, site=kind
    )
    return replace(named, transition_state=saddle)


def _site_of_saddle(text: str, step: Step) -> str:
    """Return the kind of site that a transition state names, or else its step's first.

    A lattice atom that takes part is among the saddle's vibrating atoms, over its vacancy.
    """
    kinds, tag = kinds_of_site(step.reactants), re.search(r"_(\w+)|(\*)$", text)
    if LATTICE in kinds:
        return LATTICE
    named = tag and kind_of_site(tag[1] or tag[2])
    return named if named in kinds else min(kinds, key=bool, default="")
