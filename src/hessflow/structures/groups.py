"""The groups of non-metal atoms on a catalyst's solid, each with the `Role` that its bonds show."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np
from ase.formula import Formula
from ase.symbols import symbols2numbers

from hessflow.arrays import Ints, Mask
from hessflow.structures.bonds import (
    ALKALI,
    HALOGENS,
    ORGANIC,
    SMALLEST_FLAKE,
    fragments,
)
from hessflow.structures.solid import MANY, SAME_LAYER, TRIVALENT, ZEOLITE_FORMERS, Solid

SMALLEST_LIGAND = 5  # heavy atoms, as in cyclopentadienyl or imidazole
MONOVALENT = ALKALI + symbols2numbers(["Cu", "Ag"])


class Role(Enum):
    """What the bonds say of a group."""

    ADSORBATE = auto()
    SURFACE = auto()  # a ligand, a linker, a termination or an acid site
    EITHER = auto()  # the adsorbate, if there is nothing else
    UNCLEAR = auto()  # some of its atoms may be the lattice's


@dataclass(eq=False)
class Group:
    """Covalently bonded ``atoms`` on a solid.

    ``roots`` are the solid's non-metal atoms that it is bonded to, like the O under a proton.
    """

    atoms: list[int]
    formula: str
    role: Role
    roots: list[int]


class Catalyst(Solid):
    """A `Solid`, and the groups on it."""

    @cached_property
    def groups(self) -> list[Group]:
        """All that is neither metal, lattice nor network."""
        groups = list(self._on_network())
        is_loose = ~self.metal & ~np.isin(self.piece, self.piece[self.network])
        pieces = _split(self.piece, is_loose & ~(self.anions & self.is_bare))
        formulas = [self.formula(piece) for piece in pieces]
        units = self._units(pieces, formulas)
        for piece, formula in zip(pieces, formulas, strict=True):
            if formula in units:
                groups.append(Group(piece, formula, Role.SURFACE, []))
            elif self._is_ligand(piece):
                groups += self._on_ligand(piece, formula)
            else:
                groups += self._on_lattice(piece, formula, units)
        self._mark_acid_sites(groups)
        if units or not self.is_metallic:
            self._mark_terminations(groups)
            self._mark_borrowers(groups)
        return groups

    # What hangs on a network

    def _on_network(self) -> Iterator[Group]:
        """Yield the groups that are covalently bonded to the network."""
        core, bonds = self.network, self.covalent
        if not core.any():
            return
        hanging = np.isin(self.piece, self.piece[core]) & ~core
        piece = fragments(len(core), bonds.select(hanging[bonds.first] & hanging[bonds.second]))
        is_edge, borne = self.count_partners(bonds, core) == 2, self.count_partners(bonds, hanging)
        at_metal = self.count_partners(self.contacts, self.metal) > 0
        for atoms in _split(piece, hanging):
            roots, formula = self.neighbours(atoms, bonds), self.formula(atoms)
            is_at_site, on_carbon = at_metal[roots].any(), (self.numbers[roots] == 6).all()
            ends_an_edge = len(roots) == 1 and is_edge[roots[0]] and on_carbon
            joints = np.intersect1d(self.neighbours(roots, bonds), atoms)
            is_native = np.isin(self.numbers[joints], self.numbers[core]) & (
                self.numbers[joints] != 8
            )
            if is_edge[roots].any() and self.metal_bonds[joints[is_native]].any():
                role = Role.UNCLEAR  # a ring of the sheet may have opened
            elif ends_an_edge and not self.metal_bonds[roots].any():
                is_own = borne[roots[0]] == 1 or (formula == "H" and self._is_first(atoms, roots))
                role = Role.SURFACE if is_own else Role.EITHER
            elif is_at_site and on_carbon and len(roots) == 1 and self._stands_out(atoms, roots):
                role = Role.ADSORBATE
            else:
                role = Role.EITHER
            yield Group(atoms, formula, role, roots.tolist())

    def _is_first(self, hydrogen: list[int], roots: Ints) -> bool:
        """Whether of the hydrogens on an edge atom, this one lies best in the sheet."""
        bonded = self.neighbours(roots, self.covalent)
        rivals = bonded[self.numbers[bonded] == 1]
        return min(rivals, key=lambda atom: self.rise([atom], roots)) == hydrogen[0]

    def _stands_out(self, atoms: list[int], roots: Ints) -> bool:
        is_foreign = not np.isin(self.numbers[atoms], self.numbers[self.network]).all()
        return is_foreign and self.rise(atoms, roots) > SAME_LAYER

    # What stands on a lattice, or on a metal

    def _on_lattice(self, piece: list[int], formula: str, units: set[str]) -> Iterator[Group]:
        """Yield a piece as a group, or what is left of it without its lattice atom."""
        roots = [atom for atom in piece if self.anions[atom]]
        if not roots or formula == "H2O":
            yield Group(piece, formula, self._role_of_whole(piece, formula, units), [])
            return
        root, rest = roots[0], [atom for atom in piece if atom != roots[0]]
        is_framework, number = self.framework_oxygens[root], self.numbers[root]
        if self.is_zeolite and self.surplus:
            is_framework = self.corners[root] > 1
        is_proton = len(rest) == 1 and self.numbers[rest[0]] == 1
        if len(roots) > 1 or len(self.neighbours([root], self.covalent)) > 1:
            role = Role.ADSORBATE if len(roots) == 1 and number in self.surplus else Role.UNCLEAR
            yield Group(piece, formula, role, [])
        elif number in self.surplus and not (is_framework or is_proton):
            yield Group(piece, formula, Role.ADSORBATE, [])
        elif is_proton:
            yield Group(rest, "H", Role.EITHER, roots)
        elif is_framework or number not in ORGANIC or (formula, number) == ("CO3", 8):
            yield Group(rest, self.formula(rest), Role.ADSORBATE, roots)
        else:  # CH3 on a lattice O is also methoxy in a vacancy
            yield Group(piece, formula, Role.UNCLEAR, [])

    def _role_of_whole(self, piece: list[int], formula: str, units: set[str]) -> Role:
        if self.is_metallic and not units:
            return Role.ADSORBATE
        if any(unit in Formula(formula) for unit in units):
            return Role.UNCLEAR  # such as a proton on a phosphate
        if len(piece) > 1 and formula != "HO":
            return Role.ADSORBATE
        atom = max(piece, key=self.numbers.__getitem__)
        number = self.numbers[atom]
        if formula == "HO" and self.is_on_silica(piece):
            return Role.SURFACE  # a silanol
        is_native = number in self.numbers[self.anions] or (number == 8 and "O" in "".join(units))
        if is_native or number in HALOGENS or self.is_complex or self._may_be_dopant(atom):
            return Role.EITHER
        return Role.ADSORBATE

    def _may_be_dopant(self, atom: int) -> bool:
        if self.numbers[atom] == 1 or self.metal_bonds[atom] < 2 or not self.anions.any():
            return False
        lattices = (self.anions & (self.numbers == n) for n in np.unique(self.numbers[self.anions]))
        if all(self.fits_formula(each.sum(), each) for each in lattices):
            return False  # there is no vacancy for it to fill
        if self.plane is None:
            return True
        layers = self.heights[self.anions]
        return bool(layers.min() - SAME_LAYER < self.heights[atom] < layers.max() + SAME_LAYER)

    # Molecules that belong to the catalyst

    def _units(self, pieces: list[list[int]], formulas: list[str]) -> set[str]:
        """Return the formulas of the catalyst's own molecules: sulfate, a linker or a solvent."""
        units = set()
        for formula, count in Counter(formulas).items():
            alike = [piece for piece, own in zip(pieces, formulas, strict=True) if own == formula]
            if count < 2 or formula == "CO" or self.heavy[alike[0][0]] < 2:
                continue
            if self.plane is not None:
                is_inside = not self.is_on_one_side([atom for piece in alike for atom in piece])
                free = sum(
                    not self.metal[self.neighbours(each, self.contacts)].any() for each in alike
                )
                is_unit = (is_inside and self.metals_of(alike[0]) > 0) or free >= MANY
            else:
                bridges = self.dimensions > 0 and all(self.metals_of(each) > 1 for each in alike)
                is_unit = bridges or count >= MANY
            if is_unit:
                units.add(formula)
        return units

    def _is_ligand(self, piece: list[int]) -> bool:
        """Whether a molecule holds the catalyst's metal: a macrocycle, a linker or a phosphine."""
        heavy = self.heavy[piece[0]]
        if heavy < SMALLEST_LIGAND - 1 or not self.metal_bonds[piece].any():
            return False
        if self.is_complex:
            grips = self.metal_bonds[piece].sum()
            return heavy >= SMALLEST_LIGAND or grips > 1 or 15 in self.numbers[piece]
        if self.dimensions == 3:
            return heavy > SMALLEST_LIGAND and self.metals_of(piece) > 1
        donors = np.isin(np.arange(len(self.numbers)), piece) & (self.numbers != 6)
        held = self.count_partners(self.bonds, donors)[self.metal].max()
        return heavy >= SMALLEST_FLAKE and held >= MANY

    def _on_ligand(self, piece: list[int], formula: str) -> list[Group]:
        """Return a ligand, and apart from it the one H on a nitrogen of a fourfold macrocycle."""
        numbers = self.numbers[piece]
        left_over = np.bincount(numbers) % 4
        if left_over.sum() == left_over[1] == 1 and (numbers == 7).any():
            on_nitrogen = self.neighbours(np.array(piece)[numbers == 7], self.covalent)
            if len(proton := on_nitrogen[self.numbers[on_nitrogen] == 1].tolist()) == 1:
                rest = [atom for atom in piece if atom not in proton]
                roots = self.neighbours(proton, self.covalent).tolist()
                return [
                    Group(rest, self.formula(rest), Role.SURFACE, []),
                    Group(proton, "H", Role.EITHER, roots),
                ]
        return [Group(piece, formula, Role.SURFACE, [])]

    def _mark_acid_sites(self, groups: list[Group]) -> None:
        """A zeolite has as many protons of its own as its framework's charge asks for."""
        if not self.anions.any():
            return
        framework = self.framework_oxygens
        protons = [g for g in groups if g.formula == "H" and framework[g.roots].any()]
        in_framework = np.isin(self.numbers, TRIVALENT) & (
            self.count_partners(self.bonds, self.anions) > 3
        )
        cations = self.numbers[self.metal & ~in_framework & ~np.isin(self.numbers, ZEOLITE_FORMERS)]
        charge = np.where(np.isin(cations, MONOVALENT), 1, 2).sum()
        if len(protons) + charge <= in_framework.sum():
            for proton in protons:
                proton.role = Role.SURFACE

    def _mark_borrowers(self, groups: list[Group]) -> None:
        """A molecule may hold a lattice atom if, with that, a slab would have a simple formula."""
        guests = [each for each in groups if each.role is not Role.SURFACE]
        own = ~self.metal & ~self.network
        own[[atom for each in guests for atom in each.atoms]] = False
        molecules = [each for each in guests if len(each.atoms) > 1 and each.formula != "H2O"]
        for number in np.unique(self.numbers[own]) if self.plane is not None else ():
            lattice = own & (self.numbers == number)
            is_bound = (self.numbers == number) & (self.metal_bonds > 0)
            ends = sum(is_bound[each.atoms[0]] for each in guests if len(each.atoms) == 1)
            counts = {int(lattice.sum()), int(lattice.sum() + ends)}
            if lattice.sum() < MANY or any(self.fits_formula(count, lattice) for count in counts):
                continue
            for each in molecules:
                held = range(1, is_bound[each.atoms].sum() + 1)
                if any(
                    self.fits_formula(count + more, lattice) for count in counts for more in held
                ):
                    each.role = Role.UNCLEAR

    def _mark_terminations(self, groups: list[Group]) -> None:
        """Many atoms or small groups of one kind, bound alike, are how the surface ends."""
        kinds: dict[tuple[str, bool], list[Group]] = {}
        for group in groups:
            is_small = len(group.atoms) == 1 or group.formula == "HO"
            is_carbonyl = self.is_complex and group.formula == "CO"
            if is_small or is_carbonyl or (group.roots and self.network[group.roots].all()):
                kinds.setdefault((group.formula, bool(group.roots)), []).append(group)
        for alike in kinds.values():
            if len(alike) >= MANY:
                for group in alike:
                    group.role = Role.SURFACE


def _split(piece: Ints, among: Mask) -> list[list[int]]:
    """Return the atoms ``among`` some, as one list for each ``piece``."""
    pieces: dict[int, list[int]] = {}
    for atom in np.flatnonzero(among).tolist():
        pieces.setdefault(piece[atom], []).append(atom)
    return list(pieces.values())
