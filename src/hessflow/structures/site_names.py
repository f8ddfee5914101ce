"""The name of the site on which an adsorbate sits, such as ``fcc`` or ``bridge Pt–Ni``."""

import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols, covalent_radii

from hessflow.arrays import Floats, Ints, Mask
from hessflow.errors import SettingsError
from hessflow.structures.bonds import is_metal, parse_elements
from hessflow.structures.neighbours import Lattice, Pairs

# In the order in which a name lists them
SHAPES = ("top", "bridge", "long-bridge", "fcc", "hcp", "hollow", "subsurface", "physisorbed")
_SPELLINGS = {shape.replace("-", ""): shape for shape in SHAPES}
_SPELLINGS |= {"atop": "top", "ontop": "top", "shortbridge": "bridge"}
_SIZES = {"top": 1, "bridge": 2, "long-bridge": 2, "fcc": 3, "hcp": 3}  # in atoms

# Of a distance, over the sum of the two covalent radii
SURELY_BINDS, MAY_BIND = 1.1, 1.25
LONG_BOND = 1.2  # between two non-metals, which is 1.58 Å for O–O
ALSO_BINDS = 1.16  # between those, within this many times the same atom's shortest
TO_H = 1.3  # Å; the longest bond of C, N or O to H

NEIGHBOURS = 1.2  # times the slab's usual bond; the next shell of a close packing is at 1.41
TERRACE = 9  # neighbours of an atom in a close-packed surface; those below it have more
ENCLOSED = 0.2  # the mean of the unit vectors to its neighbours is shorter for a buried atom


class Bonding(NamedTuple):
    """How one atom binds: the site's shape, the slab's elements in it, and if it is at an edge."""

    shape: str
    elements: tuple[str, ...] = ()
    at_edge: bool = False

    def __str__(self) -> str:
        return " ".join(filter(None, [self.shape, "–".join(self.elements), "edge" * self.at_edge]))


def name_site(atoms: Atoms, adsorbate: Sequence[int]) -> str | None:
    """Name the site of the atoms with the indices ``adsorbate``; None if there is no slab."""
    in_slab = ~np.isin(np.arange(len(atoms)), adsorbate)
    if not in_slab.any():
        return None
    contacts = binding_contacts(atoms, adsorbate)
    if not len(contacts.first):
        return "physisorbed"
    slab = _Slab(atoms, in_slab)
    own = (contacts.select(contacts.first == atom) for atom in np.unique(contacts.first))
    bondings = sorted(map(slab.bonding, own), key=lambda each: (SHAPES.index(each.shape), each))
    if np.ptp(atoms.numbers[in_slab]) == 0:
        bondings = [each._replace(elements=()) for each in bondings]
    return " + ".join(map(str, bondings))


def site_key(description: str) -> str:
    """Return the standard form of a site as the user describes it, like ``Bridge Ni-Pt``.

    Raises
    ------
    SettingsError
        If it describes no site.
    """
    return _key(bondings_in(description))


def site_keys(name: str, slab_elements: Sequence[str]) -> list[str]:
    """Return the `site_key` of each description that fits the site with this ``name``.

    A description may leave out the elements or the edge, and call fcc and hcp hollow.
    """
    bondings = bondings_in(name)
    if len(slab_elements) == 1:  # which the name does not repeat
        only = tuple(slab_elements)
        bondings = [each._replace(elements=only * _SIZES.get(each.shape, 0)) for each in bondings]
    omissions = product((False, True), repeat=3)
    return sorted({_key([_vaguer(each, *omitted) for each in bondings]) for omitted in omissions})


def bondings_in(description: str) -> list[Bonding]:
    """Return how each atom binds, from a site's name or the user's description of it."""
    bondings = []
    for part in re.split(r"[+&]", description):
        part = re.sub(r"(?i)\b(long|short|on)[\s_-]+", r"\1", part)
        words = re.findall(r"[^\s_–—−-]+", part)
        shapes = [_SPELLINGS[word.lower()] for word in words if word.lower() in _SPELLINGS]
        if len(shapes) != 1:
            raise SettingsError(
                f"{description[:80]!r} is not a site; write one of {', '.join(SHAPES)}, "
                "alone or like 'bridge Pt-Ni', 'fcc edge' or 'top + top'"
            )
        others = [word for word in words if word.lower() not in (*_SPELLINGS, "edge")]
        elements = tuple(parse_elements(" ".join(others)))
        bondings.append(Bonding(shapes[0], elements, len(others) + 1 < len(words)))
    return bondings


def binding_contacts(atoms: Atoms, adsorbate: Sequence[int]) -> Pairs:
    """Return the bonds from the adsorbate's atoms (``first``) to the slab's (``second``)."""
    inside, slab = np.array(adsorbate), np.delete(np.arange(len(atoms)), adsorbate)
    radii, lattice = covalent_radii[atoms.numbers], Lattice(atoms)
    reach = MAY_BIND * (radii[inside].max() + radii[slab].max())
    found = lattice.pairs_between(atoms.positions[inside], atoms.positions[slab], reach)
    pairs = Pairs(inside[found.first], slab[found.second], found.vectors)
    stretch = pairs.distances / (radii[pairs.first] + radii[pairs.second])
    shortest = np.full(len(atoms), np.inf)
    np.minimum.at(shortest, pairs.first, stretch)
    binds = stretch < (ALSO_BINDS * shortest[pairs.first]).clip(SURELY_BINDS, MAY_BIND)
    is_hydrogen, is_nonmetal = atoms.numbers[pairs.first] == 1, ~is_metal(atoms)
    # By covalent radii a bond to a cation is short, and would hide a peroxide's O–O beside it.
    covalent = is_nonmetal[pairs.first] & is_nonmetal[pairs.second]
    binds |= covalent & ~is_hydrogen & (atoms.numbers[pairs.second] > 1) & (stretch < LONG_BOND)
    on_nonmetal = binds & is_hydrogen & is_nonmetal[pairs.second]
    binds &= on_nonmetal | ~np.isin(pairs.first, pairs.first[on_nonmetal])  # an OH is no bridge
    if (binds & ~is_hydrogen).any() and (binds & is_hydrogen).any():
        # The H of a C–H bond may lean on the surface, but it is the C that holds the molecule.
        heavy = atoms.positions[inside[atoms.numbers[inside] > 1]]
        in_molecule = inside[lattice.pairs_between(atoms.positions[inside], heavy, TO_H).first]
        binds &= ~(is_hydrogen & np.isin(pairs.first, in_molecule))
    return pairs.select(binds)


def _vaguer(bonding: Bonding, no_stacking: bool, no_elements: bool, no_edge: bool) -> Bonding:
    shape = "hollow" if no_stacking and bonding.shape in ("fcc", "hcp") else bonding.shape
    return Bonding(shape, () if no_elements else bonding.elements, bonding.at_edge and not no_edge)


def _key(bondings: list[Bonding]) -> str:
    parts = (each._replace(elements=tuple(sorted(each.elements))) for each in bondings)
    return " + ".join(sorted(map(str, parts)))


class _Slab:
    """What the names need to know of the atoms under an adsorbate."""

    def __init__(self, atoms: Atoms, in_slab: Mask) -> None:
        self._atoms, self._lattice = atoms, Lattice(atoms)
        self._positions = atoms.positions[in_slab]
        self._abundance = np.bincount(atoms.numbers[in_slab])
        self._bond = np.inf  # the usual one, of a metal
        self._at_edge = np.zeros(len(atoms), dtype=bool)
        self._long_bridge = np.inf  # from this length on
        self._is_bcc_110 = False
        if is_metal(atoms)[in_slab].all():
            self._measure_packing(in_slab)

    def _measure_packing(self, in_slab: Mask) -> None:
        """Find a metal's usual bond and, if it is packed regularly, its edges and long bridges."""
        radius = covalent_radii[self._atoms.numbers[in_slab]].mean()
        pairs = self._lattice.pairs_among(self._positions, 3 * radius)
        if not len(distances := pairs.distances):
            return
        self._bond = float(np.percentile(distances, 25))
        ends = pairs.ends[distances < NEIGHBOURS * self._bond]
        counts = np.bincount(ends.ravel(), minlength=len(self._positions))
        between_shells = abs(distances / self._bond - NEIGHBOURS) < 0.08
        if counts.max() <= 12 and between_shells.sum() < 0.08 * len(ends):
            self._at_edge[in_slab] = counts < counts[counts <= TERRACE].max(initial=0)
            self._long_bridge = 1.3 * self._bond  # fcc(110) has 1.41
        elif counts.max() == 14 and np.count_nonzero(self._abundance) == 1:
            # Both bridges of bcc(110) are among its 10 neighbours; bcc(100) has 9, and one bridge.
            self._is_bcc_110 = (counts == 10).sum() > (counts < 10).sum()

    def bonding(self, contacts: Pairs) -> Bonding:
        """Describe one atom's bonds to the slab. The commonest element comes first."""
        numbers: Ints = self._atoms.numbers[contacts.second]
        numbers = numbers[np.lexsort([-numbers, -self._abundance[numbers]])]
        elements = tuple(chemical_symbols[number] for number in numbers)
        at_edge = self._at_edge[contacts.second].mean() > 0.5
        return Bonding(self._shape(contacts), elements, bool(at_edge))

    def _shape(self, contacts: Pairs) -> str:
        arms, count = contacts.vectors, len(contacts.first)
        sides = np.linalg.norm(arms - np.roll(arms, 1, axis=0), axis=1)
        if count < 3:
            return "top" if count == 1 else "long-bridge" if self._is_long(contacts) else "bridge"
        if count == 3 and np.isfinite(self._bond) and sides.max() < NEIGHBOURS * self._bond:
            return self._stacking(self._atoms.positions[contacts.first[0]], arms, sides.mean())
        directions = arms / contacts.distances[:, None]
        is_flat = np.linalg.svd(directions, compute_uv=False)[-1] < 0.6
        is_enclosed = np.linalg.norm(directions.mean(axis=0)) < ENCLOSED and count != 5
        return "subsurface" if is_enclosed and not is_flat else "hollow"

    def _is_long(self, bridge: Pairs) -> bool:
        if not self._is_bcc_110:
            return bool(np.linalg.norm(bridge.vectors[0] - bridge.vectors[1]) > self._long_bridge)
        # An adsorbate may pull its long bridge as short as the other. But the next atoms are 0.82
        # bonds from the middle of the long one, and 0.96 from that of the short one.
        middle = self._atoms.positions[bridge.first[:1]] + bridge.vectors.mean(axis=0)
        return (
            len(self._lattice.pairs_between(middle, self._positions, 0.88 * self._bond).first) > 2
        )

    def _stacking(self, centre: Floats, arms: Floats, side: float) -> str:
        """Tell by the next layer: it has an atom under an hcp site, and three around an fcc one."""
        middle = arms.mean(axis=0)
        down = np.cross(arms[1] - arms[0], arms[2] - arms[0])
        down *= np.copysign(1 / np.linalg.norm(down), down @ middle)
        below = centre + middle + 0.8 * side * down
        vectors = self._lattice.pairs_between(below[None], self._positions, side).vectors / side
        # Depth is judged apart: under a widened site, the third layer is as near as the second.
        offsets = np.linalg.norm(np.cross(vectors[abs(vectors @ down) < 0.3], down), axis=1)
        if (offsets < 0.2).any():
            return "hcp"
        return "fcc" if (abs(offsets - 0.56) < 0.15).sum() == 3 else "hollow"
