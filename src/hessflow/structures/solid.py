"""Find a catalyst's solid: its metal atoms, a compound's anions, and networks such as graphene."""

from bisect import bisect
from fractions import Fraction
from functools import cached_property

import numpy as np
from ase import Atoms
from ase.symbols import symbols2numbers

from hessflow.arrays import Floats, Ints, Mask
from hessflow.structures.bonds import (
    BONDED,
    ORGANIC,
    SMALLEST_SUBSTRATE,
    covalent_bonds,
    dimensions,
    fragments,
    is_metal,
    is_transition_metal,
    loops,
    slack,
)
from hessflow.structures.neighbours import Pairs
from hessflow.structures.surface import find_surface

MANY = 3  # so many groups of one kind are a termination, or a shell of ligands
FULL_LAYER = 0.08  # atoms/Å²; the sulfur of MoS2 has 0.11
LOOSE_BOND = 0.15  # Å beyond two covalent radii; an ether's bonds are shorter
SAME_LAYER = 0.5  # Å
HOST_REACH = (0.3, 0.8)  # Å beyond a lattice's anions, within which its own metals are
METALS_FOR_A_RATIO = (1, 4, 6, 16, 20, 24)  # to believe a ratio to 1, 2, ... 6 of them
ZEOLITE_FORMERS = symbols2numbers(["Si", "Ge"])
TRIVALENT = symbols2numbers(["B", "Al", "Ga", "Fe"])  # each gives a zeolite one acid site


class Solid:
    """The solid in a structure without solvent.

    Parameters
    ----------
    atoms, contacts
        The structure, and its pairs that touch.

    Attributes
    ----------
    dimensions
        In how many directions it goes on: 0 for a particle, 2 for a slab, 3 for a porous solid.
    plane
        A slab's, else None.
    metal_bonds
        For each atom, how many metal atoms it is bonded to.
    covalent, piece
        The bonds that hold molecules and networks together, and the number of each atom's piece.
    is_bare, heavy
        For each atom: whether it is alone in its piece, and how many atoms other than H that has.
    """

    def __init__(self, atoms: Atoms, contacts: Pairs) -> None:
        self.atoms, self.numbers, self.metal = atoms, atoms.numbers, is_metal(atoms)
        self.contacts, self.bonds = contacts, contacts.select(slack(atoms, contacts) < BONDED)
        self.dimensions = dimensions(atoms, contacts)
        self.plane = find_surface(atoms) if self.dimensions == 2 else None
        self.metal_bonds = self.count_partners(self.bonds, self.metal)
        covalent = covalent_bonds(atoms, self.bonds)
        whole = self._sublattices = self._whole_sublattices(covalent)
        self.covalent = covalent.select(~(whole[covalent.first] | whole[covalent.second]))
        self.piece = fragments(len(atoms), self.covalent)
        self.is_bare = np.bincount(self.piece)[self.piece] == 1
        self.heavy = np.bincount(self.piece, self.numbers > 1)[self.piece]

    @property
    def is_complex(self) -> bool:
        """Whether it is a molecule with too few metal atoms to be a particle."""
        if self.dimensions:
            return False
        metals = self.metal.sum()
        if (self.numbers == 6).sum() > 3 * metals:  # the Si or B of its ligands does not count
            metals = is_transition_metal(self.atoms).sum()
        return bool(metals < SMALLEST_SUBSTRATE)

    @property
    def is_metallic(self) -> bool:
        """Whether the solid is metal alone, so that every non-metal atom is a guest on it."""
        return not (self.is_complex or self.anions.any() or self.network.any())

    def formula(self, atoms: list[int]) -> str:
        """Return the Hill formula of some atoms."""
        return self.atoms.symbols[atoms].get_chemical_formula()

    def neighbours(self, atoms: list[int] | Ints, pairs: Pairs | None = None) -> Ints:
        """Return the other atoms that these are bonded to, or that ``pairs`` join them to."""
        one, other = (self.bonds if pairs is None else pairs).both_ways
        inside = np.zeros(len(self.numbers), dtype=bool)
        inside[atoms] = True
        return np.unique(other[inside[one] & ~inside[other]])

    def count_partners(self, pairs: Pairs, among: Mask) -> Ints:
        """Return each atom's number of partners ``among`` some atoms."""
        one, other = pairs.both_ways
        return np.bincount(one[among[other]], minlength=len(among))

    def metals_of(self, atoms: list[int]) -> int:
        """Return how many metal atoms these are bonded to."""
        return int(self.metal[self.neighbours(atoms)].sum())

    @cached_property
    def heights(self) -> Floats:
        """Of a slab's atoms in Å, from the middle of its network, or else of its metal."""
        assert self.plane is not None
        heights = self.plane.heights
        if self.network.any():
            return heights - np.median(heights[self.network])
        metal = heights[self.metal] if self.metal.any() else heights
        return heights - (metal.min() + metal.max()) / 2

    @cached_property
    def outside(self) -> float:
        """The height in Å beyond which an atom is on one side of a slab."""
        return max(0.3, float(np.ptp(self.heights[self.metal])) / 8 if self.metal.any() else 0)

    def is_on_one_side(self, atoms: Mask | list[int]) -> bool:
        """Whether these atoms are all above the middle of a slab, or all below it."""
        heights = self.heights[atoms]
        return bool(heights.min() >= self.outside or heights.max() <= -self.outside)

    # Networks: graphene, carbon nitride, covalent frameworks

    @cached_property
    def network(self) -> Mask:
        """The rings of the covalent pieces that are periodic, without what hangs on them."""
        bonds, numbers, size = self.covalent, self.numbers, len(self.numbers)
        has_ring = len(bonds.first) > size - self.piece.max() - 1
        if not (has_ring and self.dimensions):
            return np.zeros(size, dtype=bool)
        periodic = self.piece[bonds.first[abs(loops(self.atoms, bonds)).max(axis=1) > 0.1]]
        core = self._pruned(np.isin(self.piece, periodic) & (numbers > 1))
        core &= ~((numbers == 8) & (self.count_partners(bonds, numbers == 8) > 0))
        core = self._pruned(core)
        edge = np.flatnonzero(core & (self.count_partners(bonds, core) == 2))
        for atom in np.union1d(edge, np.flatnonzero(core & (numbers == 8))):
            core[atom] = not self._is_guest(atom, core, edge)
        return self._pruned(core)

    def _pruned(self, core: Mask) -> Mask:
        while (ends := core & (self.count_partners(self.covalent, core) < 2)).any():
            core = core & ~ends
        return core

    def _is_guest(self, atom: int, core: Mask, edge: Ints) -> bool:
        """Whether an atom only bridges some of the network's, as an epoxide's O does."""
        bonded = self.neighbours([atom], self.covalent)
        feet = bonded[core[bonded]]
        if len(feet) == 2 and feet[1] in self.neighbours(feet[:1], self.covalent):
            return True
        is_lifted = self.rise([atom], feet) > SAME_LAYER
        closes_vacancy = len(edge) == 3  # of the four atoms around a double one, two are left
        if self.numbers[atom] == 8:
            own = self.covalent.select((self.covalent.ends == atom).any(axis=1))
            is_loose = slack(self.atoms, own).max() > LOOSE_BOND
            is_alone = (self.numbers[core] == 8).sum() == 1
            return (
                is_lifted or is_loose or (is_alone and (closes_vacancy or len(bonded) > len(feet)))
            )
        return is_lifted and closes_vacancy and (self.numbers[bonded[~core[bonded]]] > 1).any()

    def rise(self, atoms: list[int], feet: Ints) -> float:
        """Return how far some atoms stand out of a sheet where they are bonded to it, in Å."""
        if self.plane is None or not len(feet):
            return 0.0
        return float(abs(self.plane.heights[atoms].mean() - self.plane.heights[feet].mean()))

    # Lattices: oxides, carbides, sulfides, zeolites

    def _whole_sublattices(self, covalent: Pairs) -> Mask:
        """Return the heavier non-metals of a slab whose formula needs them all, like S in MoS2.

        They are the lattice's however they are bonded: to each other, or to one metal atom only.
        """
        whole = np.zeros(len(self.numbers), dtype=bool)
        heavier = set(self.numbers[~self.metal].tolist()).difference(ORGANIC)
        if self.plane is None or not (heavier and self.metal.any()):
            return whole
        heights = self.plane.heights - np.median(self.plane.heights[self.metal])
        carbons = self.count_partners(covalent, self.numbers == 6)
        in_molecules = self.count_partners(covalent, np.isin(self.numbers, ORGANIC)) > 0
        for number in heavier:
            alike = self.numbers == number
            is_throughout = heights[alike].min() < SAME_LAYER and heights[alike].max() > -SAME_LAYER
            is_inorganic = in_molecules[alike].mean() < 0.5 and carbons[alike].max() < 2
            if alike.sum() >= MANY and is_throughout and is_inorganic:
                whole |= alike & self.fits_formula(alike.sum(), alike)
        return whole

    @cached_property
    def _simple(self) -> Mask:
        """The atoms that bridge metal atoms, and are bare or have one hydrogen."""
        count = np.bincount(self.piece)[self.piece]
        is_simple = self.is_bare | ((count == 2) & (self.heavy == 1) & (self.numbers > 1))
        return is_simple & ~self.metal & (self.metal_bonds >= 2)

    @cached_property
    def anions(self) -> Mask:
        """The atoms in the lattice sites of a compound, whatever is bonded to them."""
        anions = self._sublattices.copy()
        for number in np.unique(self.numbers[self._simple & ~anions]):
            alike = self.numbers == number
            if not self._forms_lattice(self._simple & alike):
                continue
            sites = self._in_sites(self._simple & alike, alike & (self.metal_bonds >= 2))
            # A cut can leave lattice atoms with a single bond, and then the formula needs them.
            with_ends = sites | (alike & self.is_bare & (self.metal_bonds == 1))
            is_cut = self.fits_formula(with_ends.sum(), sites) and not self.fits_formula(
                sites.sum(), sites
            )
            anions |= with_ends if is_cut and with_ends.sum() > sites.sum() + 1 else sites
        return anions

    def _forms_lattice(self, alike: Mask) -> bool:
        count, metals = alike.sum(), self.metal.sum()
        if self.is_complex or count < 2:
            return False
        if self.dimensions == 3:
            return True
        if self.plane is None:
            return count >= max(MANY, metals / 2)
        if self.is_on_one_side(alike):
            return count >= MANY and self._is_film(alike)
        return count >= min(MANY, metals / 4)

    def _is_film(self, alike: Mask) -> bool:
        """Whether atoms on one side of a slab are a compound's, like FeO on platinum."""
        assert self.plane is not None
        if self.numbers[alike][0] == 1:
            return False
        inside = self.heights * np.sign(self.heights[alike][0]) < self.outside
        overlayer = (self.metal & ~np.isin(self.numbers, self.numbers[inside])).sum()
        is_dense = (
            alike.sum() / self.plane.area > FULL_LAYER
            and (~self.metal & ~alike & (self.numbers > 1)).any()
        )
        return bool(is_dense or MANY <= overlayer <= alike.sum() / 0.75)

    def _in_sites(self, simple: Mask, bridging: Mask) -> Mask:
        """Return the ``bridging`` atoms of an element, but for those that stand over its layers."""
        if self.plane is None:
            return bridging
        sites = bridging.copy()
        for heights in (self.heights, -self.heights):
            second, top = np.sort(heights[simple])[-2:]
            if top > second + SAME_LAYER and not self.fits_formula(simple.sum(), simple):
                top = second
            sites &= heights <= top + SAME_LAYER
        return sites

    def fits_formula(self, count: int, lattice: Mask) -> bool:
        """Whether so many atoms are in a simple ratio to a ``lattice``'s metal, as in TiO2."""
        hosts = [self.metal]
        if self.plane is not None:  # without a supported cluster, which may have sunk in a little
            heights = self.plane.heights
            low, high = np.percentile(heights[lattice], [10, 90])
            beyond = np.where(self.metal, np.maximum(low - heights, heights - high), np.inf)
            hosts = [np.isin(self.numbers, self.numbers[beyond < reach]) for reach in HOST_REACH]
        # Among few metal atoms, any count would pass for a ratio like 7 : 6.
        return any(
            Fraction(int(count), metals).denominator <= bisect(METALS_FOR_A_RATIO, metals)
            for metals in {int(each.sum()) for each in hosts} - {0}
        )

    @cached_property
    def surplus(self) -> set[int]:
        """The elements of which the lattice has just one atom too many for a simple formula."""
        if self.is_zeolite:  # which has two O for each tetrahedron, whatever metal is in its pores
            return {8} if (self.corners > 0).sum() == 2 * self._tetrahedra.sum() + 1 else set()
        found: set[int] = set()
        if self._is_flat:  # an extra atom would stand out of it
            return found
        for number in np.unique(self.numbers[self.anions]):
            alike = self.anions & (self.numbers == number)
            if not self.fits_formula(alike.sum(), alike) and self.fits_formula(
                alike.sum() - 1, alike
            ):
                found.add(int(number))
        return found

    @property
    def _is_flat(self) -> bool:
        """Whether the lattice is one atom thick, as boron nitride is."""
        if self.plane is None or not self.anions.any():
            return False
        heights = self.plane.heights[self.anions] - np.median(self.plane.heights[self.metal])
        return bool(
            abs(np.median(heights)) < SAME_LAYER / 2 and abs(heights).max() < 2 * SAME_LAYER
        )

    @cached_property
    def framework_oxygens(self) -> Mask:
        """A zeolite's or silica's, which no adsorbate takes the place of."""
        on_silicon = self.count_partners(self.bonds, np.isin(self.numbers, ZEOLITE_FORMERS)) > 0
        return self.anions & (self.numbers == 8) & on_silicon

    @property
    def is_zeolite(self) -> bool:
        """Whether it is a porous silicate."""
        return self.dimensions == 3 and bool(self.framework_oxygens.any())

    @cached_property
    def _tetrahedra(self) -> Mask:
        """A zeolite's silicon, and the trivalent atoms in its place."""
        is_held = (
            self.count_partners(self.bonds, self.framework_oxygens) >= 3
        )  # boron has only three
        is_trivalent = np.isin(self.numbers, TRIVALENT) & is_held
        return is_trivalent | np.isin(self.numbers, ZEOLITE_FORMERS)

    @cached_property
    def corners(self) -> Ints:
        """For each O of a zeolite's framework, how many tetrahedra share it."""
        return self.count_partners(self.bonds, self._tetrahedra) * self.framework_oxygens

    def is_on_silica(self, atoms: list[int]) -> bool:
        """Whether these atoms are bonded to the silicon of a zeolite or of silica."""
        hosts = self.numbers[self.neighbours(atoms)]
        return bool(self.framework_oxygens.any() and np.isin(hosts, ZEOLITE_FORMERS).any())
