"""A slab from above with its adsorbates' sites, laid out for any plotting library."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from ase import Atoms

from hessflow.arrays import Floats, Ints
from hessflow.schemas.vibration import VibrationDocument
from hessflow.structures.site_names import binding_contacts
from hessflow.structures.slab import Slab
from hessflow.structures.surface import symmetrised

DEPTH = 3.2  # Å; the second layer tells fcc from hcp
BORDER = 1.2  # Å around the cell
MARK = 0.056  # its width, as a share of the view's
_PUSHES = 60


@dataclass(frozen=True)
class SitePicture:
    """The top of a slab, and where results bind to it. Lengths are in Å.

    Attributes
    ----------
    numbers, positions
        Of the atoms in view, deepest first; heights count from the top.
    cell, view
        The cell's corners (4, 2), and the lowest and the highest corner of the view.
    sites, marks
        By id: where a result binds, or a place that is the same by symmetry; and there or close
        by, a mark that covers no other. A result whose slab has reconstructed has neither.
    """

    numbers: Ints
    positions: Floats
    cell: Floats
    view: Floats
    sites: dict[str, Floats]
    marks: dict[str, Floats]

    @classmethod
    def of(cls, slab: Slab, documents: Sequence[VibrationDocument]) -> "SitePicture | None":
        """Return None for a particle or a porous solid, which has no top, or without any site."""
        if not slab.cell.any():
            return None
        found = {each.id: site for each in documents if (site := _site(each, slab)) is not None}
        if not found:
            return None
        heights = slab.positions[:, 2]
        side = np.sign(next(iter(found.values()))[2] - heights.mean()) or 1
        heights = side * heights - (side * heights).max()
        cell = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) @ slab.cell
        view = np.array([cell.min(axis=0) - BORDER, cell.max(axis=0) + BORDER])
        shifts = np.array(list(itertools.product(range(-3, 4), repeat=2))) @ slab.cell
        top = np.flatnonzero(heights > -DEPTH)
        top = top[heights[top].argsort()]
        tiled = _in_cell(slab.positions[top, :2], slab)[:, None] + shifts
        atom, image = ((tiled > view[0] - 2) & (tiled < view[1] + 2)).all(axis=2).nonzero()
        room = MARK * np.ptp(view, axis=0).max()
        sites = _spread(np.array(list(found.values()))[:, :2], slab, view, room)
        return cls(
            numbers=slab.numbers[top[atom]],
            positions=np.column_stack([tiled[atom, image], heights[top[atom]]]),
            cell=cell,
            view=view,
            sites=dict(zip(found, sites, strict=True)),
            marks=dict(zip(found, _apart(sites, room), strict=True)),
        )


def _site(document: VibrationDocument, slab: Slab) -> Floats | None:
    """Return the middle (3,) of the atoms that it is bound to, in the frame of ``slab``.

    Its height is the adsorbate's. A molecule that leans is marked where its site's name says.
    """
    atoms, inside = document.geometry.to_atoms(constrained=False), document.adsorbate_indices
    whole, under = Slab.of(atoms, None), np.delete(np.arange(len(atoms)), inside)
    own = replace(whole, numbers=whole.numbers[under], positions=whole.positions[under])
    if (partners := own.partners_in(slab)) is None:
        return None
    bonds = binding_contacts(atoms, inside)
    binding = whole.positions[bonds.first.tolist() or inside]
    places = binding[0] + _shortest(binding - binding[0], slab)
    if len(bonds.first):
        places += _shortest(whole.positions[bonds.second] - binding, slab) * (1, 1, 0)
    middle = places.mean(axis=0)
    vectors = _shortest(middle - own.positions, slab)
    nearest = np.linalg.norm(vectors, axis=1).argmin()
    return slab.positions[partners[nearest]] + vectors[nearest] * (1, 1, 0)


def _shortest(vectors: Floats, slab: Slab) -> Floats:
    whole_cells = (vectors[:, :2] @ np.linalg.inv(slab.cell)).round() @ slab.cell
    return vectors - np.pad(whole_cells, [(0, 0), (0, 1)])


def _in_cell(points: Floats, slab: Slab) -> Floats:
    return points @ np.linalg.inv(slab.cell) % 1 @ slab.cell


def _spread(sites: Floats, slab: Slab, view: Floats, room: float) -> Floats:
    """Move each site to its equal by symmetry that has room and is nearest to the middle."""
    _, group = symmetrised(Atoms(slab.numbers, slab.positions), slab.cell)
    reach = np.ceil(np.ptp(view, axis=0).max() / np.linalg.norm(group.lattice, axis=1).min())
    cells = np.array(list(itertools.product(np.arange(-reach, reach + 1), repeat=2)))
    middle, half = view.mean(axis=0), np.ptp(view, axis=0) / 2 - BORDER / 2
    chosen = np.full((1, 2), np.inf)
    for images in group.images(sites):
        offsets = (group.wrapped(images - middle) + (cells @ group.lattice)[:, None]).reshape(-1, 2)
        offsets = offsets[(abs(offsets) < half).all(axis=1)]
        crowding = (room - np.linalg.norm(offsets[:, None] - chosen, axis=2)).clip(0).sum(axis=1)
        best = np.lexsort([np.linalg.norm(offsets, axis=1), crowding])[0]
        chosen = np.vstack([chosen, offsets[best]])
    return middle + chosen[1:]


def _apart(points: Floats, distance: float) -> Floats:
    """Push points away from each other until they are this far apart."""
    turns = np.arange(len(points)) * 2.4  # by the golden angle, so equal points part evenly
    points = points + 1e-3 * np.column_stack([np.cos(turns), np.sin(turns)])
    for _ in range(_PUSHES):
        vectors = points[:, None] - points
        lengths = np.linalg.norm(vectors, axis=2, keepdims=True).clip(1e-9)
        points = points + 0.4 * (vectors / lengths * (distance - lengths).clip(0)).sum(axis=1)
    return points
