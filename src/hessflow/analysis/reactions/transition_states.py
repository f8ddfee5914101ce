"""The two sides of a stored transition state, which tell the step that it belongs to."""

from collections import Counter
from collections.abc import Iterable, Mapping
from fractions import Fraction

import numpy as np
from ase import Atoms

from hessflow.readers.reactions import Phase, Species
from hessflow.schemas.saddle import SaddleDocument
from hessflow.schemas.vibration import VibrationDocument
from hessflow.structures.changes import detached_pieces
from hessflow.structures.species import formula_named, species_named, species_of

# Å, the largest change of any distance. Either one closes and opens a half-broken bond.
PUSHES = 0.6, 0.8
SAME_MINIMUM = 0.02  # eV

Terms = Iterable[tuple[Species, Fraction]]


def has_descents(document: VibrationDocument) -> bool:
    return isinstance(document, SaddleDocument) and document.search.minima is not None


def descents_of(document: VibrationDocument) -> list[Atoms]:
    """The two minima that a search descended to, or none."""
    if isinstance(document, SaddleDocument) and document.search.minima:
        return document.structures(document.search.minima)
    return []


def ends_of(document: VibrationDocument) -> list[str]:
    """The molecules on its two sides: where a search descended, or else along its reaction mode.

    The list is empty if that depends on how far the mode is followed.
    """
    indices = document.adsorbate_indices
    if sides := descents_of(document):
        return sorted(species_of(atoms[indices]) for atoms in sides)
    molecule = document.geometry.to_atoms(constrained=False)[indices]
    mode, start = document.modes().displacements[0], molecule.get_positions()
    stretch = np.linalg.norm(mode[:, None] - mode, axis=2).max()

    def reached(push: float) -> str:
        molecule.positions = start + push * mode / (stretch or 1)
        return species_of(molecule)

    near, far = (sorted([reached(push), reached(-push)]) for push in PUSHES)
    return near if near == far else []


def leaves_the_surface(
    document: VibrationDocument, transition_state: Species, graphs: Mapping[Species, str]
) -> bool:
    """Whether the saddle, or one of its ends, has a piece in the gas that the step calls adsorbed.

    The reverse is no fault: a gas may pass through a weakly bound state on its way.
    """
    indices = document.adsorbate_indices
    gases = [
        (_molecules(side, graphs), _molecules(_gases(side), graphs))
        for side in transition_state.joins
    ]
    has_gas = any(free for _, free in gases)
    if not has_gas and detached_pieces(document.geometry.to_atoms(constrained=False), indices):
        return True
    for atoms in descents_of(document):
        detached = Counter(species_of(atoms[piece]) for piece in detached_pieces(atoms, indices))
        pieces = Counter(species_of(atoms[indices]).split("+"))
        # A saddle that is named by its id need not have the step's molecules.
        allowed = [free for every, free in gases if every == pieces] or [free for _, free in gases]
        if not any(detached <= free for free in allowed):
            return True
    return False


def joins_the_sites(
    document: VibrationDocument,
    transition_state: Species,
    results: Mapping[Species, list[VibrationDocument]],
) -> bool:
    """Whether a search descended to each state that a hop names, as told by their energies."""
    if not (isinstance(document, SaddleDocument) and (minima := document.search.minima)):
        return True
    sides = [each for side in transition_state.joins for each, _ in side]
    if len(sides) != len(transition_state.joins):
        return True

    def is_reached(species: Species, energy: float) -> bool:
        energies = (each.energy_ev for each in results.get(species, []))
        fits = (each is not None and abs(each - energy) < SAME_MINIMUM for each in energies)
        return not species.selectors or species.phase is Phase.GAS or any(fits)

    orders = minima.energies_ev, minima.energies_ev[::-1]
    return any(all(map(is_reached, (sides * 2)[:2], order)) for order in orders)


def lowest_end(
    species: Species, documents: Iterable[VibrationDocument]
) -> tuple[SaddleDocument, Atoms] | None:
    """The lowest minimum of this adsorbate that a verified search started from or descended to."""
    if species.selectors:  # they name a result that the user has in mind
        return None
    graph, formula, found = species_named(species.name), formula_named(species.name), []
    for each in documents:
        if isinstance(each, SaddleDocument) and each.verified and each.adsorbate_formula == formula:
            for path in filter(None, (each.search.minima, each.search.band)):
                structures = each.structures(path)
                for side in (0, -1):
                    atoms, indices = structures[side], each.adsorbate_indices
                    is_named = graph in (None, species_of(atoms[indices]))
                    if is_named and not detached_pieces(atoms, indices):
                        found.append((path.energies_ev[side], each, atoms))
    return min(found, key=lambda end: end[0])[1:] if found else None


def ends_wanted(transition_state: Species, graphs: Mapping[Species, str]) -> list[str]:
    """As `ends_of`, from the bond graph that each species resolved to."""
    ends = ["+".join(sorted(_molecules(s, graphs).elements())) for s in transition_state.joins]
    return sorted(ends if ends[1:] else ends * 2)


def _molecules(side: Terms, graphs: Mapping[Species, str]) -> Counter[str]:
    return Counter(piece for each, n in side for piece in graphs[each].split("+") * int(n))


def _gases(side: Terms) -> Terms:
    return [(each, count) for each, count in side if each.phase is Phase.GAS]
