"""The input of a saddle search: a guess, two end points or a band, and the bonds that change."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal

import numpy as np
from ase import Atoms
from ase.geometry import find_mic, get_distances

from hessflow.arrays import Floats, Ints, Mask
from hessflow.errors import SettingsError, StructureError, setting
from hessflow.methods.saddle.space import SAME_PLACE, held_coordinates, largest_norm
from hessflow.methods.system import AdsorbateChoice, System
from hessflow.schemas.saddle import Bond
from hessflow.structures.bonds import find_bonds, fragments, joined_positions
from hessflow.structures.changes import laid_on, lost_bonds
from hessflow.structures.checks import check_structure
from hessflow.structures.indices import format_indices, holding, is_fixed
from hessflow.structures.neighbours import Pairs
from hessflow.structures.slab import DIMPLE

FILE_PRECISION = 0.01  # Å

BondChanges = dict[Bond, int]  # +1 for a bond that breaks, −1 for one that forms


@dataclass(frozen=True)
class Reaction:
    """The checked input of a saddle search.

    Attributes
    ----------
    system
        The first image, with its adsorbate and the constraints of all images.
    moving
        The indices of the atoms that the search may move.
    images
        Positions (image, moving atom, 3) in Å. No atom jumps across the cell between two images.
    changes
        The bonds that the user named.
    """

    system: System
    moving: Ints
    images: Floats
    changes: BondChanges

    @classmethod
    def of(
        cls,
        images: Sequence[Atoms],
        adsorbate: AdsorbateChoice = None,
        breaking: Sequence[Bond] = (),
        forming: Sequence[Bond] = (),
        freeze_slab: bool = False,
    ) -> "Reaction":
        """Check one image (a guess), two (end points) or more (a band)."""
        system = System.of(images[0], adsorbate, transition_state=True)
        if joining := _spectators_that_react(system, images[1:], [*breaking, *forming]):
            system = System.of(images[0], system.indices + joining, transition_state=True)
        path, held = [system.atoms], held_coordinates(system.atoms)
        for number, image in enumerate(images[1:], 1):
            _check_image(image, system.atoms, number)
            if not (image.pbc.any() or image.constraints) and len(image) > len(system.indices) + 2:
                image = image.copy()  # a free particle may have drifted and turned
                image.positions = laid_on(path[-1].positions, image.positions, system.indices)
            order = _slab_order(image, path[-1], system.indices)
            held |= held_coordinates(image)[order]
            path.append(_unwrapped_after(path[-1], image.positions[order], system.indices))
        system = replace(system, atoms=holding(system.atoms, held))
        moving = moving_atoms(system, freeze_slab)
        if np.isin(moving, system.indices).all():
            system.notice_rigid_slab()
        positions = np.array([image.positions for image in path])
        _check_drift(positions, held, moving if freeze_slab else np.arange(len(held)))
        if (
            len(path) > 1
            and largest_norm(positions[-1, moving] - positions[0, moving]) < SAME_PLACE
        ):
            raise StructureError("the two end points are the same structure")
        if len(path) > 1 and (breaking or forming):
            raise SettingsError(
                f"{setting('breaking')} and {setting('forming')} are for a guess; end points show "
                "the bonds"
            )
        changes = {_checked_bond(pair, path[0], moving): 1 for pair in breaking}
        changes |= {_checked_bond(pair, path[0], moving): -1 for pair in forming}
        if len(changes) < len(breaking) + len(forming):
            raise SettingsError("name each bond once, as breaking or as forming")
        return cls(system, moving, positions[:, moving], changes)

    @property
    def start(self) -> Literal["guess", "end_points", "band"]:
        """Which kind of input this is."""
        if len(self.images) > 2:
            return "band"
        return "guess" if len(self.images) == 1 else "end_points"

    @property
    def is_scission(self) -> bool:
        """Whether the guess is a whole molecule, with one of its bonds named to break."""
        indices = np.array(self.system.indices)
        whole = indices[find_bonds(self.system.atoms[indices]).ends].tolist()
        if list(self.changes.values()) != [1]:
            return False
        (breaking,) = self.changes
        return list(breaking) in whole


def as_bonds(pairs: Iterable[Bond]) -> list[Bond]:
    """Check that the user's ``pairs`` are pairs of integers."""
    try:
        return [(operator.index(first), operator.index(second)) for first, second in pairs]
    except (TypeError, ValueError):
        raise SettingsError(f"give bonds as a list like [(36, 37)], not {pairs!r}") from None


def _spectators_that_react(system: System, others: Sequence[Atoms], named: list[Bond]) -> list[int]:
    """Return the atoms of those spectators that have a ``named`` bond, or that move or react."""
    first, spectators = system.atoms, system.adsorbate.spectators
    active = {atom for bond in named for atom in bond}
    everything = sorted(chain(system.indices, *spectators))
    for number, image in enumerate(others if spectators else (), 1):
        _check_image(image, first, number)
        active.update(*lost_bonds(first, image, everything), *lost_bonds(image, first, everything))
        moves = find_mic(image.positions - first.positions, first.cell, first.pbc)[1]
        active.update(np.flatnonzero(moves > DIMPLE).tolist())
    return [atom for group in spectators if active.intersection(group) for atom in group]


def _check_drift(positions: Floats, held: Mask, atoms: Ints) -> None:
    """Refuse images in which a held coordinate of one of these ``atoms`` differs."""
    drift = np.linalg.norm(np.ptp(positions, axis=0) * held, axis=1)
    atom = atoms[drift[atoms].argmax()]
    if drift[atom] > FILE_PRECISION:
        remedy = "use one slab for all" if held[atom].all() else "free it"
        raise StructureError(
            f"the fixed atoms differ between the images: atom {atom} is held, yet moves by "
            f"{drift[atom]:.2f} Å; {remedy}"
        )


def moving_atoms(system: System, freeze_slab: bool) -> Ints:
    """Return the indices of the atoms that a search may move."""
    atoms, fixed = system.atoms, is_fixed(system.atoms)
    if stuck := [index for index in system.indices if fixed[index]]:
        raise StructureError(
            f"the adsorbate's atoms {format_indices(stuck)} are fixed; "
            f"free them, or name the others with {setting('adsorbate')}"
        )
    if freeze_slab:
        return np.array(system.indices)
    slab = np.delete(np.arange(len(atoms)), system.indices)
    if slab.size and not fixed.any():
        # One anchor changes no stationary point, and keeps a drift from passing for a reaction.
        fixed[slab[atoms.get_distances(system.indices[0], slab, mic=True).argmax()]] = True
    return np.flatnonzero(~fixed)


def _check_image(image: Atoms, first: Atoms, number: int) -> None:
    check_structure(image)
    if not np.array_equal(image.numbers, first.numbers):
        raise StructureError(
            f"image {number} is {image.symbols} but image 0 is {first.symbols}; "
            "all need the same atoms in the same order"
        )
    if abs(image.cell.array - first.cell.array)[first.pbc].max(initial=0) > FILE_PRECISION:
        raise StructureError(f"image {number} has another cell than image 0; use one slab for all")


def _slab_order(image: Atoms, previous: Atoms, adsorbate: list[int]) -> Ints:
    """Return the order of ``image``'s atoms that matches the ``previous`` image.

    Slab atoms of one element that only trade places were merely numbered differently.
    """
    order, cell, pbc = np.arange(len(image)), previous.cell, previous.pbc
    moves = find_mic(image.positions - previous.positions, cell, pbc)[1]
    if len(far := np.setdiff1d(np.flatnonzero(moves > DIMPLE), adsorbate)):
        distances = get_distances(previous.positions[far], image.positions[far], cell, pbc)[1]
        fits = (distances < DIMPLE) & (image.numbers[far, None] == image.numbers[far])
        if (fits.sum(axis=0) == 1).all() and (fits.sum(axis=1) == 1).all():
            order[far] = far[fits.argmax(axis=1)]
    return order


def _unwrapped_after(previous: Atoms, positions: Floats, adsorbate: list[int]) -> Atoms:
    """Return an image at ``positions``, each atom in the cell nearest its ``previous`` place.

    Atoms that are bonded in either image travel together, so that none goes round the other side.
    """

    def shortest(vectors: Floats) -> Floats:
        nearest, lengths = find_mic(vectors, previous.cell, previous.pbc)
        # Halfway across the cell both ways are as short, and the file's own is the one meant.
        jumped = np.linalg.norm(vectors, axis=1) > lengths + SAME_PLACE
        return np.where(jumped[:, None], nearest, vectors)

    image, shifts = previous.copy(), positions - previous.positions
    image.positions = positions
    own = Atoms(positions=shifts[adsorbate])
    pairs = np.vstack([find_bonds(atoms[adsorbate]).ends for atoms in (previous, image)])
    first, second = np.unique(pairs, axis=0).T
    bonds = Pairs(first, second, shortest(own.positions[second] - own.positions[first]))
    together, molecules = joined_positions(own, bonds), fragments(len(own), bonds)
    centres = np.array([together[molecules == molecule].mean(axis=0) for molecule in molecules])
    shifts = shortest(shifts)
    shifts[adsorbate] = together - centres + shortest(centres)
    image.positions = previous.positions + shifts
    return image


def _checked_bond(pair: Bond, atoms: Atoms, moving: Ints) -> Bond:
    first, second = sorted(pair)
    if not 0 <= first < second < len(atoms):
        raise SettingsError(
            f"a bond is two of the atoms 0 to {len(atoms) - 1}, not {first}-{second}"
        )
    if not np.isin(pair, moving).any():
        raise SettingsError(f"the bond {first}-{second} cannot change: both atoms are fixed")
    return first, second
