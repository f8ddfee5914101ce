"""Check the user's INCAR tags. VASP ignores a wrong tag, and pymatgen cuts a wrong value short."""

import logging
import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from functools import cache
from typing import Any

import numpy as np
from ase.data import chemical_symbols
from pymatgen.io.vasp import Incar

from hessflow.errors import SettingsError
from hessflow.readers.vasp.settings import canonical

# These are given by element; one that is not named has this value.
BY_ELEMENT = {"MAGMOM": 1.0, "LDAUL": -1, "LDAUU": 0.0, "LDAUJ": 0.0}
BY_SPECIES = ("POMASS", "ZVAL", "RWIGS", "ROPT")  # pymatgen takes some of these for one number
FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[-+]?\d)")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
LOGICAL = re.compile(r"\.?(T|TRUE|F|FALSE)\.?", re.IGNORECASE)
# VASP ignores each of these unless another tag switches it on.
SWITCHES = {
    **dict.fromkeys(("MAGMOM", "NUPDOWN"), "ISPIN=2"),
    **dict.fromkeys(("LDAUL", "LDAUU", "LDAUJ", "LDAUTYPE"), "LDAU=T"),
    **dict.fromkeys(("AEXX", "HFSCREEN"), "LHFCALC=T"),
    **dict.fromkeys(("LDIPOL", "EFIELD"), "IDIPOL=3"),
    **dict.fromkeys(("EB_K", "LAMBDA_D_K"), "LSOL=T"),
    **dict.fromkeys(("VDW_S6", "VDW_S8", "VDW_A1", "VDW_A2"), "IVDW=12"),
    "ZAB_VDW": "LUSE_VDW=T",
    "LDAU": "LDAUU=Ni:6.2",
}
# Each names the functional, strongest first. Beside a meta-GGA, a GGA tag corrupts the energy.
FUNCTIONALS = "XC", "METAGGA", "GGA"
VDW_GGAS = "BF", "OR", "BO", "MK", "ML", "CX"  # each is half of a functional, without LUSE_VDW
VDW_TAGS = "LUSE_VDW", "ZAB_VDW", "IVDW_NL", "AGGAC", "PARAM1", "PARAM2", "BPARAM", "CPARAM"
# The tags that decide where the atoms come to rest.
PHYSICS = (
    *(*FUNCTIONALS, "ENCUT", "ISPIN", "LHFCALC", "LUSE_VDW", "IVDW", "LDAU", "LASPH", "LSORBIT"),
    *("LSOL", "LDIPOL", "EFIELD", "NELECT"),
)
COMMON = "SIGMA", "ISMEAR", "MAGMOM", "NUPDOWN", "EDIFF", "LREAL", "PREC", "HFSCREEN", "IDIPOL"
# The tags of VASPsol, VASPsol++ and the VTST tools, which pymatgen may not know.
EXTENSIONS = re.compile(r".*_K|L?SOL.*|.*SOL|TAU|LRHO\w+|C_MOLAR|R_\w+|EFERMI_REF|IOPT|ICHAIN")

logger = logging.getLogger(__name__)


def checked_tags(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The ``settings`` with tags in capitals and values of each tag's type.

    Values may be text, as in an INCAR; None removes a tag. A misspelt tag is a `SettingsError`.
    """
    checked = {}
    for tag, value in settings.items():
        if value is not None:
            _check_spelling(tag.upper())
        try:
            checked[tag.upper()] = None if value is None else value_of(tag.upper(), value)
        except ValueError as error:
            raise SettingsError(
                f"cannot read {tag}={value}: {error}; write tags like ENCUT=400 or LDAUU=Ni:6.2,O:0"
            ) from None
    return checked


@cache  # so that a campaign warns once
def _check_spelling(tag: str) -> None:
    if tag in Incar.INCAR_PARAMS or tag in PHYSICS + COMMON or EXTENSIONS.fullmatch(tag):
        return
    if meant := get_close_matches(tag, PHYSICS + COMMON, 1, 0.8):
        raise SettingsError(f"VASP would ignore the tag {tag}; did you mean {meant[0]}?")
    logger.warning("%s is not a tag that pymatgen knows; VASP ignores a misspelt one", tag)


def value_of(tag: str, value: Any) -> Any:
    """Convert ``value`` to the tag's type. Raises ValueError unless all of it is understood."""
    kind = "list" if tag in BY_SPECIES else Incar.INCAR_PARAMS.get(tag, {}).get("type")
    if isinstance(value, Mapping) or (tag in BY_ELEMENT and ":" in str(value)):
        return _by_element(tag, value)
    if kind is None or tag == "SYSTEM" or (kind == "list" and not np.isscalar(value)):
        return value
    text = str(value).strip()
    if kind == "list":
        return _list(text)
    if kind in ("int", "float"):
        return _whole(text) if kind == "int" else _number(text)
    if "bool" in kind and LOGICAL.fullmatch(text):
        return _item(text)
    if kind == "bool" or (tag == "LREAL" and text.upper() not in ("A", "AUTO", "O", "ON")):
        raise ValueError(f"{text!r} is not {'T, F, Auto or On' if tag == 'LREAL' else 'T or F'}")
    if not re.fullmatch(r"[\w+ -]+", text):
        raise ValueError(f"{text!r} is not a word")
    return text


def is_noncollinear(incar: Mapping[str, Any]) -> bool:
    """Whether each magnetic moment is a vector."""
    return bool(incar.get("LSORBIT") or incar.get("LNONCOLLINEAR"))


def drop_conflicts(
    incar: dict[str, Any], given: Collection[str], inherited: Mapping[str, Any]
) -> None:
    """Remove the default or inherited tags that contradict those which the user has ``given``."""
    named = [tag for tag in FUNCTIONALS if canonical(incar.get(tag)) not in ("F", "--")]
    if len(chosen := [tag for tag in named if tag in given]) > 1:
        raise SettingsError(f"{' and '.join(chosen)} each name a functional; give only one")
    for tag in set(named) - set(chosen or named[:1]):
        del incar[tag]
    is_another = any(canonical(incar[tag]) != canonical(inherited.get(tag)) for tag in chosen)
    if is_another and inherited.get("LUSE_VDW"):
        for tag in set(VDW_TAGS).difference(given):
            incar.pop(tag, None)
    if chosen == ["GGA"] and canonical(incar["GGA"]) in VDW_GGAS and "LUSE_VDW" not in incar:
        raise SettingsError(
            f"GGA={canonical(incar['GGA'])} is part of a van der Waals functional; add LUSE_VDW=T "
            "and that functional's other tags, or LUSE_VDW=F if you mean this part alone"
        )
    if not (chosen or inherited) and named == ["GGA"]:
        if "LUSE_VDW" in given and incar.get("LUSE_VDW"):
            raise SettingsError("LUSE_VDW needs the functional that goes with it, like GGA=BF")
        if "LHFCALC" in given and incar.get("LHFCALC"):
            del incar["GGA"]  # the recipes of HSE06 and PBE0 count on the POTCAR's PBE
    if "NUPDOWN" not in given and incar.get("ISPIN") != 2 and not is_noncollinear(incar):
        incar.pop("NUPDOWN", None)


def refuse_idle_tags(incar: Mapping[str, Any], given: Collection[str]) -> None:
    """Refuse those of the ``given`` tags that VASP would ignore in this ``incar``."""
    has_spin = incar.get("ISPIN") == 2 or is_noncollinear(incar)
    for tag, switch in SWITCHES.items():
        is_on = has_spin if switch == "ISPIN=2" else incar.get(switch.partition("=")[0])
        if tag in given and incar.get(tag, False) is not False and not is_on:
            raise SettingsError(f"{tag} has no effect by itself; add a tag like {switch}")
    shells = zip(incar.get("LDAUL", ()), incar.get("LDAUU", ()), strict=False)
    if "LDAUU" in given and any(shell < 0 and u for shell, u in shells):
        raise SettingsError("LDAUU has no effect on an element that LDAUL does not name")


def _by_element(tag: str, value: Any) -> dict[str, float]:
    if tag not in BY_ELEMENT:
        raise ValueError(f"only {', '.join(BY_ELEMENT)} go by element")
    is_text = isinstance(value, str)
    pairs = [pair.partition(":")[::2] for pair in value.split(",")] if is_text else value.items()
    values = {}
    for name, each in pairs:
        if (element := str(name).strip().capitalize()) not in chemical_symbols:
            raise ValueError(f"{name!r} is not an element")
        word = str(each).strip()
        values[element] = _whole(word) if tag == "LDAUL" else _number(word)
    return values


def _list(text: str) -> list[float | bool]:
    """With Fortran's repeats written out: 3*0 is 0 0 0."""
    items = []
    for word in text.split("," if "," in text else None):
        repeats, _, item = word.strip().rpartition("*")
        items += [_item(item)] * _whole(repeats or "1")
    return items


def _item(word: str) -> float | bool:
    if logical := LOGICAL.fullmatch(word):
        return logical[1][0] in "Tt"
    return _whole(word) if word.lstrip("+-").isdecimal() else _number(word)


def _number(word: str) -> float:
    if not NUMBER.fullmatch(plain := FORTRAN_EXPONENT.sub("e", word)):
        raise ValueError(f"{word!r} is not a number")
    return float(plain)


def _whole(word: str) -> int:
    if not (number := _number(word)).is_integer():
        raise ValueError(f"{word!r} is not a whole number")
    return int(number)
