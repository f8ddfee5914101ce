"""Tell the adsorbate from the slab, or refuse where that would be a guess."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from ase import Atoms
from ase.data import covalent_radii

from hessflow.arrays import Ints, Mask
from hessflow.errors import AdsorbateError, setting
from hessflow.notices import notice, subject
from hessflow.structures.bonds import (
    BONDED,
    ORGANIC,
    SMALLEST_FLAKE,
    SMALLEST_SUBSTRATE,
    TOUCHING,
    WHOLE_BOND,
    find_bonds,
    fragments,
    is_extended,
    is_metal,
    is_transition_metal,
)
from hessflow.structures.choosing import by_bonds, by_formula, check_formula
from hessflow.structures.indices import Selection, is_fixed, is_formula, parse_indices
from hessflow.structures.slab import SAME_PLACE, have_same_cell
from hessflow.structures.species import species_of
from hessflow.structures.superposition import superpose
from hessflow.structures.surface import find_surface

OC20_TAGS = "oc20_tags"  # an array beside the user's own tags; it follows copies and slices
TOP_LAYER = 2.0  # Å below the slab's highest atom, as in OC20
Evidence = Literal["user", "tags", "geometry", "file", "slab"]

EMBEDDED = 6  # bonds to metal; an adatom has at most 5


class Adsorbate(NamedTuple):
    """The atoms that vibrate, which in a gas are all, and the ``evidence`` that chose them.

    ``spectators`` are the atoms of each group in an adlayer that their bonds left to the surface.
    """

    indices: list[int]
    evidence: Evidence
    is_gas: bool
    spectators: Sequence[list[int]] = ()


def find_adsorbate(atoms: Atoms, selection: Selection | None = None) -> Adsorbate:
    """Find the atoms that vibrate: by the user's ``selection``, OC20's tags, or their bonds.

    A selection is indices, or a formula like ``OH`` that fits only one group of atoms.

    Raises
    ------
    AdsorbateError
        If the answer would be a guess, as for OH on each side of a sheet.
    """
    if isinstance(selection, str) and is_formula(selection):
        return _selected(atoms, by_formula(atoms, selection))
    if selection is not None:
        return _selected(atoms, parse_indices(selection, len(atoms)))
    if _follows_oc20(atoms):
        return Adsorbate(np.flatnonzero(atoms.get_tags() == 2).tolist(), "tags", False)
    indices, spectators = by_bonds(atoms)
    if not indices:
        return _gas(atoms, "geometry")
    return Adsorbate(indices, "geometry", False, tuple(spectators))


def notice_company(atoms: Atoms, found: Adsorbate, is_saddle: bool) -> None:
    """Tell the user what was made of several molecules, if only their bonds could decide."""
    if found.evidence != "geometry" or found.is_gas:
        return
    remedy = f"give the surface with its spectators as {setting('slab', 'FILE')}"
    if found.spectators:
        kind = f"{len(found.spectators)} {species_of(atoms[found.spectators[0]])}"
        text = f"the {kind} are taken for spectators, and do not vibrate; to choose otherwise, "
        topic = "spectators"
    elif not is_saddle and "+" in (name := species_of(atoms[found.indices])):
        text = f"{name} vibrate as one state, so G has the modes of all; if some only look on, "
        topic = "coadsorbates"
    else:
        return
    notice(subject() or atoms.symbols.formula.format("hill"), text + remedy, topic)


def adsorbate_on(
    slab: Atoms, atoms: Atoms, selection: Selection | None = None
) -> tuple[Adsorbate, Atoms | None]:
    """Find the atoms that a clean ``slab`` lacks. A ``selection`` must leave the slab's formula.

    Returns
    -------
    Adsorbate
        Its evidence is ``slab``, unless other atoms were selected.
    Atoms or None
        The slab as the structure's clean surface, holding the same atoms. None if its cell or its
        fixed atoms are not quite the structure's, so that their energies cannot be compared; a
        notice then says so.
    """
    from ase.constraints import FixAtoms

    if len(atoms) < len(slab) and is_gas(atoms):  # a batch has its gases too
        return find_adsorbate(atoms, selection), None
    partners, shifts = superpose(slab, atoms)
    indices = np.delete(np.arange(len(atoms)), partners).tolist()
    if not indices:
        raise AdsorbateError("this is the clean slab itself: it has no adsorbate")
    found = Adsorbate(indices, "slab", False)
    if isinstance(selection, str) and is_formula(selection):
        check_formula(atoms[indices], selection)
    elif selection is not None and (named := find_adsorbate(atoms, selection)).indices != indices:
        if sorted(atoms.numbers[named.indices]) != sorted(atoms.numbers[indices]):
            raise AdsorbateError(
                f"the clean slab is {slab.symbols.formula:hill}, but the adsorbate stands on "
                f"{Atoms(np.delete(atoms.numbers, named.indices)).symbols.formula:hill}"
            )
        found = named
    fixed = is_fixed(atoms)[partners]
    if fixed.any() == fixed.all():  # as in a frequency run, however its slab was relaxed
        fixed = is_fixed(slab)
    if not have_same_cell(slab, atoms):
        disown_slab(atoms, "its cell is not quite the structure's")
        return found, None
    if fixed.any() and np.ptp(shifts[fixed], axis=0).max() > 2 * SAME_PLACE:
        disown_slab(atoms, "the fixed atoms lie in other places in it")
        return found, None
    if (own := is_fixed(slab)).any() != own.all() and (fixed != own).any():
        notice(
            subject() or atoms.symbols.formula.format("hill"),
            "the clean slab fixes other atoms than the structure; reactions will count from it "
            "with the structure's fixed, which is another energy",
        )
    clean = slab.copy()
    clean.set_constraint(FixAtoms(mask=fixed) if fixed.any() else None)
    return found, clean


def disown_slab(atoms: Atoms, reason: str) -> None:
    """Tell the user that the clean slab which they gave for these ``atoms`` is no reference."""
    notice(
        subject() or atoms.symbols.formula.format("hill"),
        f"the clean slab only names the adsorbate, since {reason}; reactions will not count "
        "from it, but from the structure's own slab",
    )


def is_gas(atoms: Atoms) -> bool:
    """Whether the atoms are one molecule, with no surface."""
    try:
        return find_adsorbate(atoms).is_gas
    except AdsorbateError:
        return False


def includes_slab(atoms: Atoms, indices: list[int]) -> bool:
    """Whether some of the atoms with these ``indices`` are surely the slab's."""
    metal, chosen = is_metal(atoms), np.isin(np.arange(len(atoms)), indices)
    if not (metal & chosen).any():
        return bool(chosen.all()) and is_extended(atoms)
    ends = find_bonds(atoms).ends
    metal_bonds = np.bincount(ends[metal[ends].all(axis=1)].ravel(), minlength=len(atoms))
    in_a_compound = (~metal & ~chosen).sum() >= (metal & ~chosen).sum() / 2
    of_the_slab = metal & np.isin(atoms.numbers, atoms.numbers[~chosen])
    embedded = (metal_bonds >= EMBEDDED) | (of_the_slab & in_a_compound)
    return bool((embedded & chosen).any()) or is_extended(atoms[chosen])


def cuts_molecule(atoms: Atoms, indices: list[int]) -> bool:
    """Whether these atoms are only part of a molecule, like the C of CO."""
    metal, chosen = is_metal(atoms), np.isin(np.arange(len(atoms)), indices)
    rest = ~metal & ~chosen
    if not rest.any():
        return False
    bonds = find_bonds(atoms)
    one, other = np.r_[bonds.first, bonds.second], np.r_[bonds.second, bonds.first]
    radii = covalent_radii[atoms.numbers]
    is_short = np.tile(bonds.distances, 2) < radii[one] + radii[other] + WHOLE_BOND
    partners = other[(chosen & ~metal)[one] & rest[other] & is_short]
    if not len(partners):
        return False
    # Which of the other non-metal atoms are an oxide's, or the like, rather than a molecule's
    metal_bonds = np.bincount(one[metal[other]], minlength=len(atoms))
    is_bare = ~np.isin(np.arange(len(atoms)), one[~metal[other]])
    in_lattice = np.zeros(len(atoms), dtype=bool)
    for number in np.unique(atoms.numbers[rest]):
        alike = rest & (atoms.numbers == number)
        bound = alike & (metal_bonds > 0)
        if (bound & is_bare).sum() > 2 or bound.sum() > max(2, metal.sum() / 2):
            # An O on a single metal atom is an adsorbate's, unless the lattice has such atoms.
            fewest = metal_bonds[bound & is_bare].min(initial=2) if number in ORGANIC else 0
            in_lattice |= alike & (metal_bonds >= fewest)
    piece = fragments(len(atoms), bonds.select(rest[bonds.first] & rest[bonds.second]))
    return not all(
        in_lattice[group].any()
        or (atoms.numbers[group] > 1).sum() >= SMALLEST_FLAKE
        or is_extended(atoms[group])
        for group in piece == np.unique(piece[partners])[:, None]
    )


def with_oc20_tags(atoms: Atoms, adsorbate: list[int]) -> Atoms:
    """Return a copy with OC20's tags, for the models that read them, beside the user's own.

    They are 2 for the ``adsorbate``, 1 for the top layer and 0 below it.
    """
    tagged = atoms.copy()
    tagged.arrays[OC20_TAGS] = _oc20_tags(atoms, np.isin(range(len(atoms)), adsorbate))
    return tagged


def _oc20_tags(atoms: Atoms, adsorbate: Mask) -> Ints:
    own, top = atoms.get_tags(), ~is_fixed(atoms) & ~adsorbate  # OC20 fixes all below the surface
    if np.array_equal(own == 2, adsorbate) and 1 in own and set(own) <= {0, 1, 2}:
        return own
    if len(set(top[~adsorbate])) == 1:
        top = np.ones_like(top)
        if surface := find_surface(atoms):
            heights = surface.heights - surface.heights[~adsorbate].mean()
            up = heights[adsorbate].sum() if adsorbate.any() else surface.normal[2]
            heights = heights if up >= 0 else -heights
            top = heights > heights[~adsorbate].max() - TOP_LAYER
    return np.where(adsorbate, 2, top)


def _follows_oc20(atoms: Atoms) -> bool:
    """Whether the atoms' own tags are OC20's.

    ASE's builders use the same numbers for layers, and tag whatever is added later 0.
    """
    tags, metal = atoms.get_tags(), is_metal(atoms)
    bulk, top, adsorbate = tags == 0, tags == 1, tags == 2
    if not ((bulk | top | adsorbate).all() and top.any() and adsorbate.any()):
        return False
    surface = find_surface(atoms)
    if surface is None or not is_extended(atoms[~adsorbate], TOUCHING):
        return False
    in_bulk, in_top = (np.isin(atoms.numbers, atoms.numbers[part]) for part in (bulk, top))
    if metal.any() and not (metal | in_bulk)[top].any():
        return False  # the tags number the pieces of an adsorbate
    heights = surface.heights - surface.heights[top].mean()
    heights *= np.sign(heights[adsorbate].mean())
    perched = heights > heights[top].max() + 0.3
    foreign = ~metal & ~in_top & ~is_fixed(atoms) & (heights > heights[top].min())
    if (bulk & (perched | foreign)).any():
        return False  # a coadsorbate was added afterwards
    if not metal[adsorbate].any():
        return not is_extended(atoms[adsorbate])
    return adsorbate.sum() < top.sum() and not is_extended(atoms[adsorbate], TOUCHING)


def _selected(atoms: Atoms, indices: list[int]) -> Adsorbate:
    others = np.delete(is_metal(atoms), indices)
    is_support = others.sum() >= SMALLEST_SUBSTRATE or len(others) >= SMALLEST_FLAKE
    is_complex = np.delete(is_transition_metal(atoms), indices).any()
    if is_support or is_complex or is_extended(atoms, TOUCHING if len(others) else BONDED):
        return Adsorbate(indices, "user", False)
    if len(others):
        raise AdsorbateError(
            f"this is a gas, so all its atoms vibrate; leave out {setting('adsorbate')}"
        )
    return _gas(atoms, "user")


def _gas(atoms: Atoms, evidence: Evidence) -> Adsorbate:
    molecules = fragments(len(atoms), find_bonds(atoms, TOUCHING)).max() + 1
    if molecules > 1:
        raise AdsorbateError(f"this gas is {molecules} separate molecules; give each its own file")
    return Adsorbate(list(range(len(atoms))), evidence, True)
