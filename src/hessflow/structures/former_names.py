"""Names from before SMILES, which calibrations of that time store without the structures."""

import re
from contextlib import suppress

from hessflow.errors import SettingsError
from hessflow.structures.species import name_of_bonds, species_named

BACKBONE_VALENCE = {"C": 4, "N": 3, "S": 4}


def renamed(former: str) -> str:
    """The standard name of what was so named. A hash that tells no molecule stays as it is."""
    return "+".join(sorted(map(_renamed_molecule, former.split("+"))))


def _renamed_molecule(former: str) -> str:
    if "#" in former or re.match(r"H(?![a-z])|.*[A-GI-Za-z]\d", former):  # no spelt-out formula
        with suppress(SettingsError):
            return species_named(former) or former
        return former
    # H was on the atom before it, and any other atom on the last C, N or S with a bond to spare.
    symbols, bonds, anchors = list[str](), list[tuple[int, int]](), list[int]()
    backbone = previous = -1
    text = re.sub(r"(\([^()]*\))(\d+)", lambda group: group[1] * int(group[2]), former)
    for symbol, count in re.findall(r"([A-Z][a-z]?|[()])(\d*)", text):
        if symbol == "(":
            anchors.append(backbone)
        elif symbol == ")":
            backbone = previous = anchors.pop()
        elif symbol == "H":
            bonds += [(previous, len(symbols) + n) for n in range(int(count or 1))]
            symbols += ["H"] * int(count or 1)
        else:
            taken = sum(backbone in bond for bond in bonds)
            has_room = backbone >= 0 and taken < BACKBONE_VALENCE[symbols[backbone]]
            bonds += [(backbone if has_room else previous, len(symbols))] * bool(symbols)
            previous = len(symbols)
            backbone = previous if symbol in BACKBONE_VALENCE else backbone
            symbols.append(symbol)
    return name_of_bonds(tuple(symbols), frozenset(bonds))
