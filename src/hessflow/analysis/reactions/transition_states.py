"""The two sides of a stored transition state, which tell the step that it belongs to."""

from collections import Counter
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from ase import Atoms

from hessflow.readers.reactions import Phase, Species
from hessflow.schemas.flags import Flag
from hessflow.schemas.saddle import SaddleDocument
from hessflow.schemas.vibration import VibrationDocument
from hessflow.structures.changes import detached_pieces
from hessflow.structures.species import formula_named, species_named, species_of

# Å, the largest change of any distance. Either one closes and opens a half-broken bond.
PUSHES = 0.6, 0.8
SAME_MINIMUM = 0.02  # eV
CLEARLY_LOWER = 0.05  # eV; a loose relaxation may stop nearly this far above its minimum

_Side = Iterable[tuple[Species, Fraction]]


class SaddleEnd(NamedTuple):
    """A minimum that a saddle search started from or descended to, with its energy in eV."""

    energy: float
    saddle: SaddleDocument
    atoms: Atoms


def has_descents(document: VibrationDocument) -> bool:
    """Whether it is a search that followed the path down on both sides of its saddle."""
    return isinstance(document, SaddleDocument) and document.search.minima is not None


def descents_of(document: VibrationDocument) -> list[Atoms]:
    """Return the two minima that a search descended to; for any other result, none."""
    if isinstance(document, SaddleDocument) and document.search.minima:
        return document.structures(document.search.minima)
    return []


def ends_of(document: VibrationDocument) -> list[str]:
    """Name the molecules on the two sides of a transition state, in sorted order.

    They are where a search descended to, or else where the reaction mode leads. The list is empty
    if that depends on how far the mode is followed.
    """
    indices = document.adsorbate_indices
    if sides := descents_of(document):
        return sorted(species_of(atoms[indices]) for atoms in sides)
    return ends_by_mode(document)[0]


def ends_by_mode(document: VibrationDocument) -> tuple[list[str], list[Atoms]]:
    """Return the names, as `ends_of` does, and the adsorbate where the reaction mode leads."""
    molecule = document.geometry.to_atoms(constrained=False)[document.adsorbate_indices]
    mode = document.modes().displacements[0]
    stretch = np.linalg.norm(mode[:, None] - mode, axis=2).max()

    def reached(push: float) -> tuple[list[str], list[Atoms]]:
        ends = [molecule.copy(), molecule.copy()]
        for end, sign in zip(ends, (1, -1), strict=True):
            end.positions += sign * push * mode / (stretch or 1)
        names = list(map(species_of, ends))
        return (names, ends) if names[0] <= names[1] else (names[::-1], ends[::-1])

    near, far = map(reached, PUSHES)
    return far if near[0] == far[0] else ([], [])


def leaves_the_surface(
    document: VibrationDocument, transition_state: Species, graphs: Mapping[Species, str]
) -> bool:
    """Whether the saddle, or one of its ends, has a piece in the gas that the step calls adsorbed.

    The reverse is no fault: a gas may pass through a weakly bound state on its way.
    """
    indices = document.adsorbate_indices
    sides = [  # each with all its molecules, and with those that are gases
        (_molecules(side, graphs), _molecules(_gases(side), graphs))
        for side in transition_state.joins
    ]
    has_gas = any(free for _, free in sides)
    if not has_gas and detached_pieces(document.geometry.to_atoms(constrained=False), indices):
        return True
    for atoms in descents_of(document):
        detached = Counter(species_of(atoms[piece]) for piece in detached_pieces(atoms, indices))
        pieces = Counter(species_of(atoms[indices]).split("+"))
        # A saddle that is named by its id need not have the step's molecules.
        allowed = [free for every, free in sides if every == pieces] or [free for _, free in sides]
        if not any(detached <= free for free in allowed):
            return True
    return False


def joins_the_sites(
    document: VibrationDocument,
    transition_state: Species,
    results: Mapping[Species, list[VibrationDocument]],
) -> bool:
    """Whether a search descended to each state that a hop names, as told by their energies."""
    if not isinstance(document, SaddleDocument) or document.search.minima is None:
        return True
    ends = document.search.minima.energies_ev
    sides = [each for side in transition_state.joins for each, _ in side]
    if len(sides) != len(transition_state.joins):
        return True

    def is_reached(species: Species, energy: float) -> bool:
        energies = (each.energy_ev for each in results.get(species, []))
        fits = (each is not None and abs(each - energy) < SAME_MINIMUM for each in energies)
        return not (species.selectors or species.site) or species.phase is Phase.GAS or any(fits)

    first, last = sides[0], sides[-1]  # a hop between like sites names only one
    return any(is_reached(first, a) and is_reached(last, b) for a, b in (ends, ends[::-1]))


def lower_end(
    species: Species, saddles: Iterable[SaddleDocument], known_energy: float = np.inf
) -> SaddleEnd | None:
    """Return this adsorbate's lowest minimum at an end of one of these searches.

    None unless it is clearly below the ``known_energy``, in eV.
    """
    if species.selectors or species.site:  # they name a result that the user has in mind
        return None
    graph, formula, found = species_named(species.name), formula_named(species.name), []
    for saddle in saddles:
        is_sound = saddle.verified and Flag.RECONSTRUCTED not in saddle.flags
        if not is_sound or saddle.adsorbate_formula != formula:
            continue
        indices = saddle.adsorbate_indices
        for path in filter(None, (saddle.search.minima, saddle.search.band)):
            if path.ends.energies_ev.min() > known_energy - CLEARLY_LOWER:
                continue
            for energy, atoms in zip(
                path.ends.energies_ev, saddle.structures(path.ends), strict=True
            ):
                is_named = graph in (None, species_of(atoms[indices]))
                is_lower = energy <= known_energy - CLEARLY_LOWER
                if is_named and is_lower and not detached_pieces(atoms, indices):
                    found.append(SaddleEnd(energy, saddle, atoms))
    return min(found, key=lambda end: end.energy, default=None)


def ends_wanted(transition_state: Species, graphs: Mapping[Species, str]) -> list[str]:
    """Name the molecules on the two sides of a step, as `ends_of` does for a result.

    ``graphs`` has the standard name of the molecule that each species stands for.
    """
    ends = ["+".join(sorted(_molecules(s, graphs).elements())) for s in transition_state.joins]
    return sorted([ends[0], ends[-1]])  # a step with like sides names only one


def lone_gases(transition_state: Species) -> list[Species]:
    """Return the gases that are the only molecule on their side of a step."""
    sides = (
        [(s, n) for s, n in side if s.phase is not Phase.SITE] for side in transition_state.joins
    )
    lone = (side[0] for side in sides if len(side) == 1)
    return [each for each, count in lone if each.phase is Phase.GAS and count == 1]


def _molecules(side: _Side, graphs: Mapping[Species, str]) -> Counter[str]:
    return Counter(piece for each, n in side for piece in graphs[each].split("+") * int(n))


def _gases(side: _Side) -> _Side:
    return [(each, count) for each, count in side if each.phase is Phase.GAS]
