"""The DFT results that confirm a potential's, and the one way in which their energies mix.

Gases, clean slabs and confirmed states are DFT's. Every other state gets the one shift that keeps
the steps nearest to the potential's own. Each state has one energy, so every cycle adds up to DFT's
gas reaction.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from hessflow.analysis.reactions.candidates import Candidate, WithEnergy, state_flags
from hessflow.analysis.reactions.energies import SurfaceEnergies
from hessflow.analysis.reactions.energy_scales import difference, set_up_of
from hessflow.analysis.reactions.surfaces import Surface
from hessflow.arrays import Floats
from hessflow.readers.reactions import Phase, Species
from hessflow.readers.reactions.steps import Side
from hessflow.schemas.confirmation import CONFIRMS, SET_UP, confirmed_name, is_gas, scale_of_lattice
from hessflow.schemas.document import Document
from hessflow.schemas.flags import Flag
from hessflow.schemas.saddle import SaddleDocument
from hessflow.schemas.vibration import VibrationDocument
from hessflow.store import ResultStore

SAME_MODE = 0.5  # the least overlap of two methods' reaction modes at one saddle

Filter = Callable[[Document, SurfaceEnergies], bool]  # whether a DFT result may count on a surface


@dataclass(frozen=True)
class DFTResults:
    """What one DFT set-up, on one lattice, has calculated for the species of a surface.

    Attributes
    ----------
    potential
        The energies that it confirms.
    found
        For each species that rests on a result, DFT's results, flagged or not.
    """

    potential: SurfaceEnergies
    found: dict[Species, list[Candidate]]

    @classmethod
    def of(cls, energies: SurfaceEnergies, store: ResultStore, accepts: Filter) -> "DFTResults":
        """Find those that the filter ``accepts``, and that mix with the newest on the slab."""
        surface = energies.surface
        pairs = {
            species: [
                (own, each)
                for own in candidates
                for each in store.find(
                    Document, labels={CONFIRMS: confirmed_name_of(own, surface.host_of(species))}
                )
                if isinstance(each, WithEnergy) and accepts(each, energies)
            ]
            for species, candidates in energies.resolver.candidates.items()
            if species not in energies.barrierless  # which follows its gas
        }
        stored = [(species, each) for species, found in pairs.items() for _, each in found]
        if not stored:
            return cls(energies, {each: [] for each in pairs})
        leader, newest = max(stored, key=lambda each: (not is_gas(each[1]), each[1].created_at))

        def mixes(species: Species, result: Document) -> bool:
            if not _set_ups(result) & _set_ups(newest):
                return False
            if is_gas(result):
                return not difference(set_up_of(result), set_up_of(newest), for_gas=True)
            is_elsewhere = surface.host_of(species) is not surface.host_of(leader)
            is_apart = difference(set_up_of(result), set_up_of(newest), is_elsewhere)
            return not is_apart and scale_of_lattice(result) == scale_of_lattice(newest)

        found = {
            species: [
                Candidate(each, each.energy_ev or 0, each, _flags(each, own, species, energies))
                for own, each in pairs[species]
                if mixes(species, each)
            ]
            for species in pairs
        }
        return cls(energies, found)

    @property
    def references(self) -> list[Species]:
        """The gases and the clean slabs, without which no DFT energy can be used."""
        return [each for each in self.found if not each.has_slab]

    @property
    def documents(self) -> list[WithEnergy]:
        return [each.document for own in self.found.values() for each in own if each.document]

    @property
    def can_mix(self) -> bool:
        return bool(self.documents) and all(map(self.usable, self.references))

    def usable(self, species: Species) -> list[Candidate]:
        """Return a species' results that no flag keeps out."""
        allowed = self.potential.options.allow
        return [each for each in self.found[species] if not each.refused_flags(allowed)]

    def best(self, species: Species) -> Candidate | None:
        """Return a species' lowest usable result, or else its lowest flagged one."""
        found = species in self.found and (self.usable(species) or self.found[species])
        return min(found, key=lambda each: each.energy) if found else None

    def energies(self) -> SurfaceEnergies:
        """Return the mixed energies or, while a reference is lacking, the potential's."""
        return MixedEnergies(self.potential, self) if self.can_mix else self.potential


class MixedEnergies(SurfaceEnergies):
    """A surface's energies from ``dft`` where it has them, and else shifted from the ``potential``.

    Attributes
    ----------
    scale
        DFT's lattice, as a multiple of the potential's.
    """

    def __init__(self, potential: SurfaceEnergies, dft: DFTResults) -> None:
        self._potential, self._dft = potential, dft
        usable = {each: found for each in dft.found if (found := dft.usable(each))}
        example = max(dft.documents, key=lambda each: not is_gas(each))
        self._dft_name, self.scale = example.method.name, scale_of_lattice(example)
        resolver = copy(potential.resolver)
        resolver.candidates = potential.resolver.candidates | usable
        super().__init__(resolver, potential.grid, potential.calibration)
        self.confirmed = usable.keys()
        self._not_lowest = potential._not_lowest
        self._unconfirmed = [each for each in dft.found if each not in usable]
        for species, shift in zip(self._unconfirmed, self._shifts(), strict=True):
            self._shift(species, shift)
        self._tabulate()

    def at(self, temperatures: Sequence[float]) -> "MixedEnergies":
        return MixedEnergies(self._potential.at(temperatures), self._dft)

    def site_area(self) -> float | None:
        area = super().site_area()
        return area if self.options.site_area or area is None else area * self.scale**2

    def _sources(self) -> list[str]:
        if not self._unconfirmed:
            return [self._dft_name]
        states, name = sum(each.has_slab for each in self._dft.found), self.surface.method.name
        return [self._dft_name, f"{len(self._unconfirmed)} of {states} states shifted from {name}"]

    def _shifts(self) -> Floats:
        """Return the shifts (unconfirmed state, temperature) in eV, by least squares."""
        if not self._unconfirmed:
            return np.empty((0, 0))
        befores, afters, weights = zip(*self._legs(), strict=True)
        legs = list(zip(befores, afters, strict=True))
        first_rows = np.unique(self._temperature_index, return_index=True)[1]
        misfits = (self._potential.changes(legs).energy - self.changes(legs).energy)[:, first_rows]
        counts = [
            [float(after.get(each, 0) - before.get(each, 0)) for each in self._unconfirmed]
            for before, after in legs
        ]
        weight = np.array(weights)[:, None]
        return np.linalg.lstsq(weight * np.array(counts), weight * misfits, rcond=None)[0]

    def _legs(self) -> Iterator[tuple[Side, Side, float]]:
        """Yield each step, or its way up and its way down, weighted so that a step counts once."""
        for step in {str(step): step for step in self.resolver.steps}.values():
            if step.transition_state in self._dft.found:
                yield step.reactants, step.states[1], 2**0.5
                yield step.states[1], step.products, 2**0.5
            else:
                yield step.reactants, step.products, 1.0


def confirmed_name_of(candidate: Candidate, host: Surface) -> str:
    """Return what a DFT result's label calls this candidate."""
    return confirmed_name(candidate.document, host.first)


def _flags(
    result: WithEnergy, own: Candidate, species: Species, energies: SurfaceEnergies
) -> list[Flag]:
    """Return a DFT result's flags, with one more if it is no longer the state that it confirms."""
    if not isinstance(result, VibrationDocument):
        return result.flags
    assert isinstance(own.document, VibrationDocument)
    flags = state_flags(result, species, energies.surface.host_of(species), None)
    if species.phase is Phase.TRANSITION_STATE:
        # Its bonds are half broken, so only the mode tells which step it belongs to.
        flags = [flag for flag in flags if flag not in (Flag.DISSOCIATED, Flag.BOND_FORMED)]
        if isinstance(own.document, SaddleDocument) and own.document.search.is_entrance:
            flags = [flag for flag in flags if flag is not Flag.DESORBED]
        ours, theirs = (each.modes().displacements[0].ravel() for each in (own.document, result))
        if abs(ours @ theirs) < SAME_MODE * np.linalg.norm(ours) * np.linalg.norm(theirs):
            flags.append(Flag.OTHER_END_POINTS)
    elif species.has_slab and energies.resolver.kinds.has_left(species, own.document, result):
        flags.append(Flag.LEFT_SITE)
    return list(dict.fromkeys(flags))


def _set_ups(result: Document) -> set[str]:
    return {pair for pair in result.label_pairs if pair.startswith(f"{SET_UP}=")}
