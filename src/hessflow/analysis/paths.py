"""What lies on either side of a transition state, and the way from one side to the other."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.data import covalent_radii

from hessflow.analysis.reactions.transition_states import ends_by_mode
from hessflow.arrays import Floats, Mask
from hessflow.physics.isotopes import isotopologue
from hessflow.schemas.saddle import EndPoints, SaddleDocument
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.structures.changes import detached_pieces
from hessflow.structures.neighbours import Lattice
from hessflow.structures.site_names import name_site
from hessflow.structures.species import molecules_in

SPACING = 0.08  # Å that an atom moves from one frame to the next, at most
MOST_FRAMES = 120
BONDED = 1.3  # times the sum of two covalent radii
_CORRECTIONS = 20


class Molecule(NamedTuple):
    """One molecule's standard ``name``, and how a step would write it, with its isotopes."""

    name: str
    written: str


class Side(NamedTuple):
    """The molecules on one side of a transition state.

    Attributes
    ----------
    adsorbed, gases
        Those on the surface, and those that have left it.
    site, energy_ev
        Where the adsorbed ones are, and the total energy; None unless a search descended there.
    """

    adsorbed: list[Molecule]
    gases: list[Molecule]
    site: str | None = None
    energy_ev: float | None = None

    def __str__(self) -> str:
        return " + ".join(each.written for each in self.adsorbed + self.gases)

    @property
    def with_site(self) -> str:
        """Its molecules, with the site after the adsorbed ones, like ``N* (fcc) + H(g)``."""
        adsorbed = " + ".join(each.written for each in self.adsorbed)
        placed = f"{adsorbed} ({self.site})" if adsorbed and self.site else adsorbed
        return " + ".join(filter(None, [placed, *(each.written for each in self.gases)]))


class ReactionPath(NamedTuple):
    """Frames from one minimum over a saddle to the other, to be looked at.

    Attributes
    ----------
    positions
        (frame, moving atom, 3), in Å.
    calculated
        By frame, the name of each geometry that was calculated, and its energy above the first in
        eV. All other frames are interpolated.
    is_band
        Whether those are a band's images, and not only the saddle and its two minima.
    """

    positions: Floats
    calculated: dict[int, tuple[str, float]]
    is_band: bool


def sides_of(document: VibrationDocument) -> list[Side]:
    """Return the two sides of a transition state; none for other results, or if unclear.

    They are where a search descended to, the initial side first, or else where the reaction mode
    leads.
    """
    if isinstance(document, SaddleDocument) and (minima := document.search.minima):
        ends = zip(document.structures(minima), minima.energies_ev.tolist(), strict=True)
        return [_side(atoms, document.adsorbate_indices, energy) for atoms, energy in ends]
    if document.kind is not Kind.TRANSITION_STATE or not (document.frequencies_cm < 0).any():
        return []
    return [Side(_molecules(end, "*"), []) for end in ends_by_mode(document)[1]]


def _side(atoms: Atoms, adsorbate: list[int], energy: float) -> Side:
    gases = detached_pieces(atoms, adsorbate)
    bound = sorted(set(adsorbate).difference(*gases))
    adsorbed = _molecules(atoms[bound], "*") if bound else []
    slab = np.delete(np.arange(len(atoms)), adsorbate).tolist()
    site = name_site(atoms[bound + slab], range(len(bound))) if bound else None
    free = [each for gas in gases for each in _molecules(atoms[gas], "(g)")]
    return Side(adsorbed, free, site, energy)


def _molecules(atoms: Atoms, mark: str) -> list[Molecule]:
    return [
        Molecule(name, (isotopologue(name, own.numbers, own.get_masses()) or name) + mark)
        for name, own in molecules_in(atoms)
    ]


def path_of(document: SaddleDocument) -> ReactionPath | None:
    """Return a search's path; None if it has neither a band nor descents.

    That is its band if the saddle lies on it, or there is nothing else. Otherwise it runs through
    the saddle between the minima that the descents reached.
    """
    search, band = document.search, document.search.band
    if search.minima and search.verdict.end_points is not EndPoints.GIVEN:
        band = None
    if (frames := band or search.minima) is None:
        return None
    names = ["initial side", *(f"image {n}" for n in range(1, len(frames.positions) - 1))]
    stops = list(zip([*names, "final side"], frames.positions, frames.energies_ev, strict=True))
    if search.minima:
        top = "saddle", search.trajectory.positions[-1], search.trajectory.energies_ev[-1]
        before, after = (band.top, band.top + 1) if band else (1, 1)
        stops = [*stops[:before], top, *stops[after:]]
    atoms = document.geometry.to_atoms(constrained=False)[search.moving_indices]
    in_adsorbate = np.isin(search.moving_indices, document.adsorbate_indices)
    steps = np.diff([positions for _, positions, _ in stops], axis=0)
    lengths = np.linalg.norm(steps, axis=2).max(axis=1)
    counts = np.ceil(lengths / max(SPACING, lengths.sum() / MOST_FRAMES)).clip(1).astype(int)
    pieces = [
        _between(before[1], after[1], count, atoms, in_adsorbate)
        for (before, after), count in zip(pairwise(stops), counts, strict=True)
    ]
    calculated = {
        frame: (name, float(energy - stops[0][2]))
        for frame, (name, _, energy) in zip([0, *counts.cumsum().tolist()], stops, strict=True)
    }
    return ReactionPath(np.concatenate([*pieces, [stops[-1][1]]]), calculated, band is not None)


def _between(start: Floats, end: Floats, count: int, atoms: Atoms, is_molecule: Mask) -> Floats:
    """Return frames from ``start`` to just before ``end``, in which bonds change length evenly.

    On straight lines, a molecule that turns would shrink.
    """
    frames = np.linspace(start, end, count + 1)
    first, second = np.triu(np.outer(is_molecule, is_molecule), 1).nonzero()
    lattice, vectors = Lattice(atoms), start[second] - start[first]
    offsets = ((vectors @ lattice.inverse).round() * lattice.periodic) @ lattice.vectors
    ends = np.linalg.norm((frames[:, second] - frames[:, first] - offsets)[[0, -1]], axis=2)
    reach = BONDED * covalent_radii[atoms.numbers[[first, second]]].sum(axis=0)
    wanted = np.linspace(ends[0], ends[1], count + 1)
    for pair in np.tile(np.flatnonzero(ends.min(axis=0) < reach), _CORRECTIONS):
        bond = frames[:, second[pair]] - frames[:, first[pair]] - offsets[pair]
        excess = 1 - wanted[:, pair] / np.linalg.norm(bond, axis=1).clip(1e-6)
        frames[:, first[pair]] += bond * excess[:, None] / 2
        frames[:, second[pair]] -= bond * excess[:, None] / 2
    return frames[:-1]
