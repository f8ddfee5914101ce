"""Settings of reactions, like ``pressure CO = 0.01 bar``, and the species that they apply to."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from hessflow.errors import SettingsError
from hessflow.readers.reactions.notation import (
    BRACKETS,
    LONGEST_LINE,
    as_on_keyboard,
    kind_of_site,
    parse_species,
    parse_transition_state,
)
from hessflow.readers.reactions.steps import (
    LATTICE,
    Phase,
    Species,
    Step,
    format_selectors,
    free_site,
    species_in,
)
from hessflow.structures.common_names import with_formulas
from hessflow.structures.species import formula_named

UNITS = {
    "temperature": "K",
    "pressure": "bar",
    "potential": "V",
    "ph": "",
    "energy": "eV",
    "correction": "eV",
    "sticking": "",
}
NAMES = ("surface", "method", "anchor")
WORDS = ("scale", "gases", "route")  # each has one value
PER_SITE = ("site", "abundance")
KEYWORDS = (*UNITS, *NAMES, *WORDS, *PER_SITE)
SCALE = re.compile(r"(?i)(?:\(? ?(?:vs\.?|versus|against) ?|_|(?<=[ V]))([RSN]HE)\)?\s*$")
PER_SPECIES = ("pressure", "energy", "correction", "sticking")
OTHER_GASES = "other"
CLEAN_SLAB = "*"
LONGEST_RANGE = 10_000  # values of one condition
LONGEST_SETTING = 100_000  # characters
# The species at the start of a value, as in "CO = 0.01".
KEY = re.compile(
    rf"(?:(?P<key>(?=[^\d\s.+−–-])(?:{BRACKETS.pattern}|\([^()]*\)|[^=:\s]|\s(?=[(*\[]))+))?[\s=:]*"
)
IN_BAR = {
    **{"bar": 1, "mbar": 1e-3, "atm": 1.01325, "torr": 1.01325 / 760},
    **{"pa": 1e-5, "hpa": 1e-3, "kpa": 1e-2, "mpa": 10},
}
_UNIT = rf"(?<![A-Za-z])(?!mPa)(?i:{'|'.join(IN_BAR)})\b"
PRESSURE_UNIT = re.compile(f"({_UNIT})")
# Between one gas's pressure and the next one's name, as in "CO = 0.1, O2 = 1"; not within brackets
NEXT_GAS = re.compile(
    rf"(?<=[\w.])[,;\s]+(?!{_UNIT}|\([gl]\))"
    r"(?=[A-Z{(]|p[A-Z(_]|other)(?![^\[\]{}]{0,200}[\]}])"
)
PRESSURE_OF = re.compile(r"^(?:[pP]\((\S+)\)(?=[\s=:])|[pP]_|p(?=[A-Z]))")  # p(CO), p_CO or pCO


def add_settings(settings: dict[str, Any], keyword: str, texts: Iterable[str]) -> None:
    """Add each text's values to ``settings``. Lists grow; a single value may be given once."""
    for text in texts:
        if len(text) > LONGEST_SETTING:
            raise SettingsError(f"the {keyword} is over the limit of {LONGEST_SETTING} characters")
        if keyword in NAMES:
            settings.setdefault(keyword, []).append(text.strip())
        elif keyword in WORDS:
            _set_once(settings, keyword, text.strip().lower())
        elif keyword in PER_SITE:
            _add_for_site(settings.setdefault(keyword, {}), keyword, text)
        elif keyword == "pressure":
            for each in NEXT_GAS.split(text.strip(" ,;")):
                named = PRESSURE_OF.sub(r"\1", each.strip())
                _add_for_species(settings.setdefault(keyword, {}), keyword, named)
        elif keyword in PER_SPECIES:
            _add_for_species(settings.setdefault(keyword, {}), keyword, text.strip())
        else:
            text = as_on_keyboard(text)
            if scale := keyword == "potential" and SCALE.search(text):
                _set_once(settings, "scale", scale[1].lower().replace("nhe", "she"))
                text = text[: scale.start()]
            values = settings.setdefault(keyword, [])
            values += _numbers(text, keyword, LONGEST_RANGE - len(values))


def _set_once(settings: dict[str, Any], keyword: str, value: str) -> None:
    if settings.setdefault(keyword, value) != value:
        raise SettingsError(f"the {keyword} is given as {settings[keyword]} and as {value}")


def _add_for_site(values: dict[str, Any], keyword: str, text: str) -> None:
    found = re.fullmatch(r"\s*([*\w]+)\s*[=:\s]\s*(\S.*)", text)
    if not found or (kind := kind_of_site(found[1])) in values:
        example = "site t = top" if keyword == "site" else "abundance t = 0.05"
        raise SettingsError(f"give each kind of site one {keyword}, like `{example}`")
    is_number = keyword == "abundance"
    values[kind] = _numbers(as_on_keyboard(found[2]), keyword, 1)[0] if is_number else found[2]


def _add_for_species(values: dict[str, Any], keyword: str, text: str) -> None:
    named = KEY.match(text := with_formulas(text))
    assert named is not None
    key, rest = setting_key(named["key"] or ""), as_on_keyboard(text[named.end() :])
    if keyword == "pressure":
        # Several long scans pass the limit on rows anyway, so they may share this one.
        room = 2 * LONGEST_RANGE - sum(map(len, values.values()))
        own = values.setdefault(_existing_key(key, values), [])
        own += _in_bar(rest, min(room, LONGEST_RANGE - len(own)))
        return
    numbers = _numbers(rest, keyword, LONGEST_RANGE)
    if key == OTHER_GASES or _existing_key(key, values) in values or len(numbers) > 1:
        raise SettingsError(f"give each species one {keyword}, like `{keyword} O2 = 0.4`")
    values[key] = numbers[0]


def _existing_key(key: str, values: dict[str, Any]) -> str:
    """The key under which ``values`` already has this gas, as C2H4 or CH2CH2; else ``key``."""
    if key in values or not (key.isalnum() and key != OTHER_GASES) or parse_transition_state(key):
        return key
    name = parse_species(key).name
    others = (each for each in (name, formula_named(name)) if each in values)
    return next((each for each in others if parse_species(each).name == name), key)


def _in_bar(text: str, room: int) -> list[float]:
    """The pressures in ``text``. A unit holds for the numbers between it and the one before."""
    *parts, last = PRESSURE_UNIT.split(text)
    if last.strip(" ,") or not parts:
        parts += [last, "bar"]
    values: list[float] = []
    for numbers, unit in zip(parts[::2], parts[1::2], strict=True):
        read, factor = _numbers(numbers, "pressure", room - len(values)), IN_BAR[unit.lower()]
        values += read if factor == 1 else [float(f"{factor * each:.12g}") for each in read]
    return values


def _numbers(text: str, keyword: str, room: int) -> list[float]:
    """The numbers and ranges in ``text``; there may be at most ``room`` values."""
    if re.search(r"\d,\d", text):
        raise SettingsError(
            f"the comma in the {keyword} {text[:80]!r} is ambiguous; write decimals with a point, "
            "and put spaces between values"
        )
    unit, numbers = UNITS.get(keyword, ""), list[float]()
    without_unit = re.sub(rf"(?i) ?{unit}\b", "", text) if unit else text
    try:
        for word in re.findall(r"[^ ,]+", without_unit):
            numbers += _range(word) if ":" in word else [float(word)]
            if len(numbers) > room:
                raise SettingsError(f"the {keyword} may have up to {LONGEST_RANGE} values in all")
    except ValueError:
        numbers = []
    if not numbers:
        in_unit = f" in {unit}" if unit else ""
        like = ", like CO = 0.1, O2 = 1" if keyword == "pressure" else ""
        raise SettingsError(
            f"cannot read the {keyword} {text[:80]!r}; write numbers{in_unit}{like}"
        )
    return numbers


def _range(word: str) -> list[float]:
    start, stop, step = map(float, word.split(":"))
    steps = (stop - start) / step if step else np.inf
    if not 0 <= steps < LONGEST_RANGE:
        raise SettingsError(f"write {word} as FROM:TO:STEP, with up to {LONGEST_RANGE} values")
    return (start + step * np.arange(int(steps + 1e-9) + 1)).round(12).tolist()


@lru_cache(maxsize=4096)
def setting_key(text: str) -> str:
    """The standard spelling of what a setting is for: CO (a gas), CO*, CO_t, TS1, * or "other"."""
    if len(text) > LONGEST_LINE:
        raise SettingsError(f"{text[:20]}… is over the limit of {LONGEST_LINE} characters")
    text = text.strip() or OTHER_GASES
    if text == OTHER_GASES or parse_transition_state(text):
        return text
    if (species := parse_species(text)).phase is Phase.SITE:
        return str(free_site(species.site))
    if species.phase is Phase.ION:
        raise SettingsError(f"{species} is set by the potential, the pH and the energy of H2")
    name = species.name
    if species.phase is Phase.ADSORBED:
        name = f"({name})" if "+" in name else name
        name += f"_{species.site}" if species.site else "*"
    elif species.is_liquid:
        name += "(l)"
    elif species.written.startswith(f"{formula_named(name)}("):
        name = formula_named(name)  # so C2H4 heads its column as typed
    return name + format_selectors(species.selectors)


def keys_by_species(keyword: str, keys: Iterable[str], steps: Sequence[Step]) -> dict[Species, str]:
    """For each species of the steps that a setting applies to, the key that holds its value.

    The most specific key wins, and of equals the last. A key that applies to nothing is an error.
    """
    species, assigned = species_in(steps), dict[Species, str]()
    for key in sorted(keys, key=_specificity):
        if key.startswith(CLEAN_SLAB) and keyword == "energy":
            matches = [parse_species(key)]
        elif key == OTHER_GASES and keyword == "pressure":
            matches = [each for each in species if each.phase is Phase.GAS and not each.is_liquid]
        elif key.startswith(CLEAN_SLAB) or key == OTHER_GASES:
            raise SettingsError(f"the {keyword} needs a species, like `{keyword} O2 = 0.4`")
        else:
            matches = _matches(keyword, key, species, steps)
        assigned |= dict.fromkeys(matches, key)
    _check_coadsorbates(species, assigned)
    return assigned


def _specificity(key: str) -> int:
    if key in (OTHER_GASES, CLEAN_SLAB):
        return -1
    named = parse_transition_state(key) or parse_species(key)
    return len(named.selectors) + bool(named.site) + named.is_liquid


def _matches(
    keyword: str, key: str, species: list[Species], steps: Sequence[Step]
) -> list[Species]:
    wanted = parse_transition_state(key) or parse_species(key)
    if wanted.has_slab and keyword != "correction":
        raise SettingsError(
            f"the {keyword} is for gases, but {key} is on the surface; write the gas without a *, "
            "or shift this state's energy with a `correction`"
        )
    if wanted.phase is Phase.TRANSITION_STATE:
        return [_transition_state(key, wanted, steps)]
    matches = [
        each
        for each in species
        if (each.phase, each.name) == (wanted.phase, wanted.name)
        and set(wanted.selectors) <= set(each.selectors)
        and (wanted.site == each.site or not (wanted.site or each.site == LATTICE))
        and (each.is_liquid or not wanted.is_liquid)
    ]
    if keyword == "pressure" and matches:
        matches = [each for each in matches if not each.is_liquid]
        if not matches:
            raise SettingsError(
                f"{wanted.name}(l) is at its vapour pressure; leave out its pressure"
            )
    if not matches:
        alike = [str(each) for each in species if each.phase is wanted.phase]
        namesakes = [each for each in species if each.name == wanted.name]
        hint = f"; for {namesakes[0]}, write it so" if namesakes and keyword == "correction" else ""
        raise SettingsError(
            f"the {keyword} for {key!r} names no {'adsorbate' if wanted.has_slab else 'gas'} of "
            f"these reactions; they have {', '.join(alike) or 'none'}{hint}"
        )
    return matches


def _transition_state(key: str, wanted: Species, steps: Sequence[Step]) -> Species:
    """The one that ``key`` names: TS is any, TS1 and O-CO* are as written, TS(2) is step 2's."""
    tops = [(step, step.transition_state) for step in steps if step.transition_state]
    matches = {
        top: step
        for step, top in tops
        if wanted.name in ("TS", step.transition_state_name, f"TS({step.name})")
        and set(wanted.selectors) <= set(top.selectors)
    }
    if len(matches) == 1:
        return next(iter(matches))
    fitting = matches.values() or [step for step, _ in tops]
    choices = ", ".join(f"TS({step.name})" for step in fitting)
    remedy = f"; name one by its step: {choices}" if choices else ""
    raise SettingsError(
        f"the correction for {key!r} names {'several' if matches else 'no'} transition states of "
        f"these reactions{remedy}"
    )


def _check_coadsorbates(species: list[Species], assigned: dict[Species, str]) -> None:
    """OH* corrected alone, but not in (OH+H)*, would shift every step between the two."""
    corrected = {each.name for each in assigned if each.phase is Phase.ADSORBED}
    for each in species:
        is_left_out = each.phase is Phase.ADSORBED and "+" in each.name and each not in assigned
        if is_left_out and (shared := corrected & set(each.name.split("+"))):
            raise SettingsError(
                f"{min(shared)}* has a correction, but {each}, which holds it, has none; give "
                f"that one too, even if it is 0: `correction {each} = 0`"
            )
