"""Condensed formulas, like CH3COOH: the molecules that one may mean, and how to spell a molecule.

A formula is read from left to right, in every way that the valences allow. Each departure from
chemists' habits makes a reading odder: CO between two groups is a carbonyl, COO an ester, and OO a
peroxide only as a last resort. The least odd readings are the plausible ones, but since a stable
molecule is what people tend to mean, a reading with all electrons paired is never ignored.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, product

from hessflow.structures.skeleton import VALENCE, Bond, Group, Skeleton

LONGEST = 30  # atoms other than H
MOST_TRIES = 1000  # partial readings of one formula
MOST_VARIANTS = 4  # ways to write out its abbreviations
PEROXIDE, FAR_FETCHED = 2, 3  # oddities; any other departure from habit counts 1
METAL_VALENCE = 6
MOST_BONDS = VALENCE | {"N": 4, "P": 5, "S": 6, "Se": 6}
HALOGENS = ("F", "Cl", "Br", "I")
PHENYL = "Ph"
# What each group may be, written to be followed by the rest and to follow it.
ABBREVIATIONS = {
    "C2H3": [("CH2CH", "(CHCH2)")],
    "C2H4": [("CH2CH2", "CH2CH2"), ("CH3CH", "CH(CH3)")],
    "C2H5": [("CH3CH2", "CH2CH3")],
    "C3H7": [("CH3CH2CH2", "CH2CH2CH3"), ("CH3CH(CH3)", "CH(CH3)2")],
    "C6H5": [(PHENYL, PHENYL)],
}
REPEATING_UNITS = ("CH2", "CHOH", "CF2")
TOKEN = re.compile(r"([A-Z][a-z]?|[()])(\d*)")
# Spellings that these rules read as two O on one atom, but that others might not.
LOOKS_LIKE_A_PEROXIDE = re.compile(r"(?:CH|^CH2|N|NH\d?|S|^CO)OO")
ALKYL = re.compile(r"(CH2)*CH3")


def readings(text: str) -> list[Skeleton]:
    """Return the molecules that a chemist could mean; none if the text does not tell bonds."""
    if re.search(r"^\(+CH2?\)|O\dH\d", text):  # (CH2)2O is a ring, and O2H2 hides where its H are
        return []
    text = re.sub(r"^(O|F|Cl|Br|I)(\d+)(?=[A-GI-Z])", r"(\1)\2", text)  # O2N, Cl3C
    return sorted({each for written in _unabbreviated(text) for each in _plausible(written)})


def _plausible(text: str) -> set[Skeleton]:
    """Read a formula in every way, and keep the least odd readings and the stable ones."""
    oddities: dict[Skeleton, int] = {}
    pending = [_Reading(tokens) for each in _unfolded(text) if (tokens := _tokens(each))]
    for _ in range(MOST_TRIES):
        if not pending:
            break
        reading = pending.pop()
        if reading.tokens:
            pending += reading.advanced()
        elif skeleton := reading.finished():
            oddities[skeleton] = min(reading.oddity, oddities.get(skeleton, reading.oddity))
    if pending or not oddities:
        return set()
    least = min(oddities.values())
    usual = [each for each in oddities if oddities[each] == least]
    stable = [
        each for each in oddities if oddities[each] < least + FAR_FETCHED and _is_stable(each)
    ]
    # A stable molecule breaks a tie, but N–O–C and HO–C are too common on surfaces to yield to one.
    both = set(usual) & set(stable)
    if both and not re.search("NOC|^OHC[^C]", text):
        return both
    return {*usual, *stable}


def spellings(skeleton: Skeleton) -> list[str]:
    """Return ways to write a molecule without rings, most customary first. Not all read back."""
    neighbours = skeleton.neighbours()

    def spelt(atom: int, parent: int | None, encloses_oxygen: bool) -> str:
        branches = [spelt(n, atom, encloses_oxygen) for n in neighbours[atom] if n != parent]
        *sides, last = sorted(branches, key=lambda s: (s[0] in "CNS", len(s), s)) or [""]
        text = str(skeleton.groups[atom])
        for side, repeats in groupby(sides):
            count = len(list(repeats))
            is_plain = re.fullmatch(r"(?![CNS](?![a-z]))[A-Z][a-z]?(H\d*)?", side)
            if is_plain and not (encloses_oxygen and side in ("O", "OH")):
                text += side * count
            else:
                text += f"({side}){count if count > 1 else ''}"
        return text + last

    texts = set()
    for root, near in enumerate(neighbours):
        is_oxygen = skeleton.groups[root].symbol == "O"
        chains = sum(skeleton.groups[n].symbol in "CN" or len(neighbours[n]) > 1 for n in near)
        if (len(near) if is_oxygen else chains) <= 1:  # a name starts at one end
            texts |= {_tidied(spelt(root, None, encloses)) for encloses in (is_oxygen, True)}
    fitting = (text for text in texts if not LOOKS_LIKE_A_PEROXIDE.search(text))
    return sorted(sorted(fitting, reverse=True), key=_awkwardness)


def _tidied(text: str) -> str:
    """Put HO and HCOO at the start, and use counts as in NO2, Cl3 and (OH)2."""
    text = re.sub(r"^OH(?=[A-Z])", "HO", re.sub(r"^CHOO(?!H)", "HCOO", text))
    text = re.sub(r"(?<=[NS])O{2,3}(?!H)", lambda run: f"O{len(run[0])}", text)
    text = re.sub(r"(F|Cl|Br|I)\1+(?![a-z])", lambda run: f"{run[1]}{run[0].count(run[1])}", text)
    return re.sub(r"(?:OH){2,}(?!\d)", lambda run: f"(OH){len(run[0]) // 2}", text)


def _awkwardness(text: str) -> tuple[int, int, bool, int]:
    """Rank a spelling: chemists avoid brackets, start from C or N, then less O and more H."""
    first = re.match(r"([A-Z][a-z]?)(H(\d*))?(\(?O)?", text)
    assert first is not None
    element = {"C": 0, "N": 1}.get(first[1], 3 if first[1] in HALOGENS else 2)
    return text.count("("), element, bool(first[4]), -int(first[3] or bool(first[2]))


def _is_stable(skeleton: Skeleton) -> bool:
    return not skeleton.bond_orders()[1]


def _unabbreviated(text: str) -> list[str]:
    """Write out groups like C2H5, in each way that they may be meant."""
    parts = re.split(rf"({'|'.join(ABBREVIATIONS)})(?!\d)", text)
    choices = [[part] for part in parts]
    for number in range(1, len(parts), 2):
        follows = bool("".join(parts[:number]).strip("("))
        choices[number] = [forms[follows] for forms in ABBREVIATIONS[parts[number]]]
    return _combined(choices)


def _unfolded(text: str) -> list[str]:
    """Write out each repeated unit, like (CH2)3, both as side groups and as a chain."""
    parts = re.split(rf"(\((?:{'|'.join(REPEATING_UNITS)})\)\d\d?)(?!\d)", text)
    choices = [[part] for part in parts]
    for number in range(1, len(parts), 2):
        unit, count = parts[number][1:].split(")")
        choices[number].append(unit * int(count))
    return _combined(choices)


def _combined(choices: list[list[str]]) -> list[str]:
    is_few = math.prod(map(len, choices)) <= MOST_VARIANTS
    return ["".join(each) for each in product(*choices)] if is_few else []


def _tokens(text: str) -> tuple[str, ...]:
    """Split a formula into brackets, single atoms and counts of H; none if it hides its bonds."""
    tokens, openings = list[str](), list[int]()
    for symbol, digits in TOKEN.findall(text):
        count = int(digits or 1)
        hides_bonds = count > 1 and symbol not in ("H", ")", "O", "S", *HALOGENS)
        if hides_bonds or not 0 < count <= LONGEST or len(tokens) > 4 * LONGEST:
            return ()
        if symbol == "(":
            openings.append(len(tokens))
            tokens.append(symbol)
        elif symbol == ")":
            start = openings.pop()
            tokens[start:] = [*tokens[start:], symbol] * count
        elif symbol == "H":
            tokens.append(f"H{count}")
        elif (symbol, count) == ("O", 2) and set(tokens[-1:]) & {"N", "S", *HALOGENS}:
            tokens += "(O)(O)"  # a nitro or sulfonyl group
        else:
            tokens += [symbol] * count
    # In NO2H, the H is on an O.
    return tuple(" ".join(tokens).replace("( O ) ( O ) H1", "O O H1").split())


def _hydrogens(token: str) -> int:
    return int(token[1:]) if token[1:].isdigit() else 0


@dataclass(frozen=True)
class _Reading:
    """One way to read the start of a formula, with the ``tokens`` that are still to come."""

    tokens: tuple[str, ...]
    groups: tuple[Group, ...] = ()
    bonds: tuple[Bond, ...] = ()
    oddity: int = 0
    path: tuple[int, ...] = ()  # the atoms from the start to the last one, which may take more
    branches: tuple[int, ...] = ()  # for each open bracket, the length of the path before it
    waiting: tuple[int, ...] = ()  # atoms that bond to the next one, as in (CH3)2CO and HOOC
    hydrogens_ahead: int = 0  # as in H3C
    writes_hydrogens_first: bool = False

    def advanced(self) -> Iterator["_Reading"]:
        """Yield the ways to read the next token."""
        token, rest = self.tokens[0], replace(self, tokens=self.tokens[1:])
        if token == "(":
            yield from rest._opened()
        elif token == ")":
            yield from rest._closed()
        elif hydrogens := _hydrogens(token):
            yield from rest._with_hydrogens(hydrogens)
        elif len(self.groups) < LONGEST:
            yield from rest._with_atom(token)

    def finished(self) -> Skeleton | None:
        """Return the molecule that was read, or None if something is left hanging."""
        if self.waiting or self.hydrogens_ahead or len(self.bonds) != len(self.groups) - 1:
            return None
        groups, bonds = list(self.groups), list(self.bonds)
        for atom, group in enumerate(self.groups):
            if group.symbol == PHENYL:
                ring = [atom, *range(len(groups), len(groups) + 5)]
                groups[atom] = Group("C", group.hydrogens)
                groups += [Group("C", 1)] * 5
                bonds += zip(ring, [*ring[1:], atom], strict=True)
        return Skeleton(tuple(groups), tuple(bonds)).canonical()

    def _opened(self) -> Iterator["_Reading"]:
        if not self.path:
            if not self.branches and not self.hydrogens_ahead:
                yield replace(self, branches=(0,))
            return
        first = next((each for each in self.tokens if each.isalpha()), "")
        for reading in self._hosts(first):
            yield replace(reading, branches=(*self.branches, len(reading.path)))

    def _closed(self) -> Iterator["_Reading"]:
        if start := self.branches[-1]:
            yield replace(self, path=self.path[:start], branches=self.branches[:-1])
        elif self.path:
            for each in self._hosts("C"):
                yield replace(each, path=(), branches=(), waiting=(*self.waiting, each.path[-1]))

    def _with_hydrogens(self, count: int) -> Iterator["_Reading"]:
        ahead = replace(self, hydrogens_ahead=self.hydrogens_ahead + count)
        if not self.path or self._is_at_bracket:
            yield ahead
            return
        atom, following = self.path[-1], (*self.tokens, "", "")
        symbol, hydrogens = self.groups[atom]
        may_lead = following[0] in ("C", "N") and not _hydrogens(following[1])
        is_formyl = may_lead and self.groups == (Group("O"),) and following[0] == "C"  # OHC
        if is_formyl or (may_lead and (hydrogens or self.writes_hydrogens_first)):
            yield ahead
        if self._bonds_of(atom) + count <= self._most_bonds(atom):
            groups = (
                *self.groups[:atom],
                Group(symbol, hydrogens + count),
                *self.groups[atom + 1 :],
            )
            oddity = self.oddity + (is_formyl and following[1] == "C")
            yield replace(self, groups=groups, oddity=oddity)

    def _with_atom(self, symbol: str) -> Iterator["_Reading"]:
        atom = len(self.groups)
        hosts = list(self._hosts(symbol)) if self.path else [self]
        grown = replace(
            self,
            groups=(*self.groups, Group(symbol, self.hydrogens_ahead)),
            hydrogens_ahead=0,
            writes_hydrogens_first=bool(self.hydrogens_ahead),
        )
        # What waits in a leading bracket is for the atom after the brackets.
        waiting = self.waiting if self.branches[:1] == (0,) else ()
        for each in hosts:
            partners = (*each.path[-1:], *self.waiting[len(waiting) :])
            bonds = (*self.bonds, *((partner, atom) for partner in partners))
            path = (*each.path, atom)
            reading = replace(grown, bonds=bonds, path=path, waiting=waiting, oddity=each.oddity)
            if reading._bonds_of(atom) <= reading._most_bonds(atom):
                yield reading
        is_peroxide = [self.groups[each.path[-1]].symbol for each in hosts if each.path] == ["O"]
        if symbol == "O" and is_peroxide and self.tokens[:1] == ("C",) and not waiting:
            # HOOC and CH3OOCH are an acid and an ester, backwards. HOOCH2 may well be a peroxide.
            is_carbonyl = self.tokens[1:] == ("H1",) or not _hydrogens((*self.tokens, "")[1])
            oddity = self.oddity if is_carbonyl else self.oddity + PEROXIDE
            yield replace(grown, waiting=(atom,), oddity=oddity)

    def _hosts(self, symbol: str) -> Iterator["_Reading"]:
        """Yield this reading with its path cut back to each atom that may take the next."""
        if self._is_at_bracket:
            yield self
            return
        oddity, floor = self.oddity, self.branches[-1] if self.branches else 0
        for length in range(len(self.path), floor, -1):
            atom = self.path[length - 1]
            if self._bonds_of(atom) < self._most_bonds(atom):
                extra = self._oddity_of_bonding(atom, symbol)
                yield replace(self, path=self.path[:length], oddity=oddity + extra)
            extra_to_leave = None if length == 1 else self._oddity_of_leaving(atom, symbol)
            if extra_to_leave is None:
                return
            oddity += extra_to_leave

    def _oddity_of_bonding(self, atom: int, symbol: str) -> int:
        """Rate bonding the next atom, a ``symbol``, to ``atom``."""
        own, bonds = self.groups[atom].symbol, self._bonds_of(atom)
        oxygens = self._oxygens_on(atom)
        if self._is_bare_end(atom) and (parent := self._parent(atom)) is not None:
            return self._oddity_of_bridging(own, parent, symbol)
        if own == symbol == "O":
            return PEROXIDE
        if own == "C" and symbol == "O":
            return int(oxygens == 2 and bonds == 3)  # COOO is a peracid
        if bonds < VALENCE.get(own, METAL_VALENCE):
            return 0
        return FAR_FETCHED if own == "N" else int(not (oxygens or symbol in ("O", "F")))

    def _oddity_of_bridging(self, bridge: str, parent: int, symbol: str) -> int:
        """Rate an O or S that carries the chain on, rather than ending on its ``parent``."""
        own, bonds = self.groups[parent].symbol, self._bonds_of(parent)
        oxygens = self._oxygens_on(parent)
        if bridge == symbol == "O":
            is_peracid = own == "C" and oxygens == 2 and bonds == 3
            is_carboxyl = self.groups[parent] == Group("C") and bonds == 2 and oxygens == 1
            return 0 if is_peracid else FAR_FETCHED if is_carboxyl else PEROXIDE
        if own == "C":
            return int(bonds <= 2 and oxygens <= 1)  # a carbonyl
        if own == "N":
            return int(symbol == "N")
        return int(own in ("S", "P") and bridge == "O" and oxygens <= 1)

    def _oddity_of_leaving(self, atom: int, symbol: str) -> int | None:
        """Rate reading an atom as part of a side group; None if it is too unfinished."""
        group, bonds, parent = self.groups[atom], self._bonds_of(atom), self._parent(atom)
        if parent is None:
            return None
        if self._is_bare_end(atom):
            if self.groups[parent].symbol != "C" or symbol == "O":
                return 0
            is_ester = self._oxygens_on(parent) == 2
            before_alkyl = ALKYL.fullmatch("".join((symbol, *self.tokens)).rstrip(")"))
            is_full = self._bonds_of(parent) == 3
            is_ether = before_alkyl and (is_ester or self.groups[parent].hydrogens == 2)
            return int(bool(is_ether) or (is_ester and is_full))
        if bonds >= (1 if group.symbol == PHENYL else VALENCE.get(group.symbol, METAL_VALENCE)):
            is_end = bonds == group.hydrogens + 1
            return 0 if is_end or self._oxygens_on(atom) > 1 else FAR_FETCHED  # as CH3 and NO2 are
        if self.groups[parent].symbol == "C" and bonds == group.hydrogens + 1:
            is_imine = group == Group("N", 1) and self._parent(parent) is not None
            is_nitrile = group == Group("N") and self.groups[parent] == Group("C") and symbol == "C"
            return 1 if is_imine or is_nitrile else None
        ends_in_nitrogen = self.groups[-1] == Group("N") and atom == len(self.groups) - 2
        is_whole = self._oxygens_on(atom) and bonds == VALENCE.get(group.symbol, 0) - 1
        return 1 if is_whole or ends_in_nitrogen else None  # CHO, COOH, NO and CN

    @property
    def _is_at_bracket(self) -> bool:
        return self.branches[-1:] == (len(self.path),)

    def _parent(self, atom: int) -> int | None:
        return next((first for first, second in self.bonds if second == atom), None)

    def _bonds_of(self, atom: int) -> int:
        return self.groups[atom].hydrogens + sum(atom in bond for bond in self.bonds)

    def _most_bonds(self, atom: int) -> int:
        symbol = self.groups[atom].symbol
        return 1 if symbol == PHENYL else MOST_BONDS.get(symbol, METAL_VALENCE)

    def _is_bare_end(self, atom: int) -> bool:
        return self.groups[atom] in (Group("O"), Group("S")) and self._bonds_of(atom) == 1

    def _oxygens_on(self, atom: int) -> int:
        """Count the O atoms that are written after an atom and have no other bond."""
        after = (second for first, second in self.bonds if first == atom)
        return sum(self.groups[each].symbol == "O" and self._is_bare_end(each) for each in after)
