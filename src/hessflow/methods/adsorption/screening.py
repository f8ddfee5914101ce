"""From many starts to the few lowest minima, in rounds that drop the hopeless and the copies.

Most steps are taken on the frozen slab, whose forces cost half as much or less. Only the best
starts go on with the surface free.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from ase import Atoms

from hessflow.arrays import Floats, Ints
from hessflow.methods.relax import Descent, advance
from hessflow.methods.together import Gathered
from hessflow.potentials import BoundPotential, Potential
from hessflow.schemas.flags import Flag
from hessflow.schemas.vibration import RelaxSettings
from hessflow.structures.adsorbate import with_oc20_tags
from hessflow.structures.changes import has_left_surface, has_reconstructed
from hessflow.structures.indices import is_fixed
from hessflow.structures.placement import poses
from hessflow.structures.site_names import binding_contacts, name_site
from hessflow.structures.sites import Substrate, classes
from hessflow.structures.species import species_of


class Round(NamedTuple):
    """Descents take so many ``steps``, or reach ``fmax`` (eV/Å). Then the best go further.

    Those are a ``share`` of the starts, but at least ``fewest``, and within ``margin`` eV of the
    window that is wanted.
    """

    steps: int
    fmax: float
    share: float
    fewest: int
    margin: float


ON_FROZEN_SLAB = (
    Round(7, 0.15, 0.7, 24, 2.0),
    Round(5, 0.15, 0.5, 24, 1.2),
    Round(6, 0.1, 0.33, 20, 0.8),
)
ON_FREE_SLAB = (
    Round(6, 0.05, 0.2, 12, 0.4),
    Round(10, 0.04, 0.08, 8, 0.15),
    Round(40, 0.03, 0, 0, 0.05),
)
LONGEST_STEP = 0.35  # Å; a start has far to slide and turn
YET_TO_FALL = 0.25  # Å; times its largest force, this is what a descent may still gain

SAME_POSE = 0.2  # Å, in any distance of `poses`
SAME_SITE = 0.3  # Å, likewise, for the atoms that bind
SAME_ENERGY = 0.05  # eV; minima on one site that differ by less are rotations of one state


class Screening:
    """Relaxes many placements of one adsorbate on one surface.

    Parameters
    ----------
    substrate, potential, settings
        The clean surface, what gives the forces, and how far the last minima are relaxed.
    numbers
        The adsorbate's atoms. They follow the slab's.

    Attributes
    ----------
    indices
        Of the adsorbate's atoms.
    dropped
        How many starts earned each flag.
    products
        How many starts reacted to each set of molecules.
    """

    def __init__(
        self, substrate: Substrate, numbers: Ints, potential: Potential, settings: RelaxSettings
    ) -> None:
        self.substrate, self.numbers = substrate, numbers
        self.potential, self.settings = potential, settings
        self.indices = list(range(len(substrate.atoms), len(substrate.atoms) + len(numbers)))
        self.dropped, self.products = Counter[Flag](), Counter[str]()
        self._bound: list[BoundPotential] = []
        self._species = ""

    @property
    def force_calls(self) -> int:
        return sum(each.force_calls for each in self._bound)

    def structure(self, positions: Floats) -> Atoms:
        """Return the clean surface, with the adsorbate at ``positions`` (atom, 3)."""
        atoms = self.substrate.atoms + Atoms(self.numbers, positions)
        if atoms.has("tags"):  # the slab's own would make the adsorbate part of its bulk
            del atoms.arrays["tags"]
        return with_oc20_tags(atoms, self.indices)

    def minima(self, starts: Floats, keep: int, window: float) -> list[Descent]:
        """Relax ``starts`` (start, atom, 3), and return the distinct minima, lowest first.

        They are at most ``keep``, within ``window`` eV of the lowest. Any that desorb or rebuild
        the surface count only if all do. The list is empty if all react.
        """
        structures = [self.structure(each) for each in starts]
        self._species = species_of(structures[0][self.indices])
        descents = self._descents(structures, self.indices)
        free = np.flatnonzero(~is_fixed(structures[0])).tolist()
        for each in ON_FROZEN_SLAB:
            descents = self._round(descents, each, len(starts), keep, window)
        if descents and free != self.indices and not self.settings.freeze_slab:
            descents = self._descents([each.atoms for each in descents], free)
        for each in ON_FREE_SLAB:
            descents = self._round(descents, each, len(starts), keep, window)
        return self.finished(self.distinct(descents)[: keep + 1], window)[:keep]

    def finished(self, descents: list[Descent], window: float) -> list[Descent]:
        """Relax descents to the end, and return the distinct ones within ``window`` eV."""
        descents = self._advanced(descents, self.settings.fmax, self.settings.max_steps)
        descents = self.distinct(self._soundest(descents))
        return [each for each in descents if each.energy <= descents[0].energy + window]

    def pushed(self, descent: Descent, shift: Floats) -> Descent:
        """Return a new descent, with the adsorbate of this one moved by ``shift`` (atom, 3)."""
        start = self.structure(descent.atoms.positions[self.indices] + shift)
        return Descent(self._bound[-1], start)

    def distinct(self, descents: list[Descent]) -> list[Descent]:
        """Return, lowest first, those that are no near copy of a lower one.

        A near copy binds by the same atoms to an equivalent site, at about the same energy.
        """
        kept: list[tuple[Descent, tuple, Floats]] = []
        for each in self._without_copies(sorted(descents, key=lambda each: each.energy)):
            binding = np.unique(binding_contacts(each.atoms, self.indices).first)
            numbers = each.atoms.numbers[binding]
            kind = name_site(each.atoms, self.indices), sorted(numbers)
            pose = np.zeros(1)  # physisorbed molecules have no site to differ by
            if len(binding):
                pose = poses(self.substrate, numbers, each.atoms.positions[None, binding])[0]
            if not any(
                kind == other_kind
                and abs(pose - other_pose).max() < SAME_SITE
                and each.energy < other.energy + SAME_ENERGY
                for other, other_kind, other_pose in kept
            ):
                kept.append((each, kind, pose))
        return [each for each, *_ in kept]

    def _descents(self, structures: Sequence[Atoms], moving: list[int]) -> list[Descent]:
        self._bound.append(Gathered(self.potential.bind(structures[0], moving)))
        return [Descent(self._bound[-1], each, LONGEST_STEP) for each in structures]

    def _advanced(self, descents: list[Descent], fmax: float, steps: int) -> list[Descent]:
        fmax, steps = max(fmax, self.settings.fmax), min(steps, self.settings.max_steps)
        going = advance(descents, fmax, steps)
        if descents and not going:
            raise descents[0].error or AssertionError
        return going

    def _round(
        self, descents: list[Descent], round: Round, starts: int, keep: int, window: float
    ) -> list[Descent]:
        steps = round.steps + max((each.steps for each in descents), default=0)
        descents = self._soundest(self._advanced(descents, round.fmax, steps))
        if not descents:
            return []
        highest = min(each.energy for each in descents) + window + round.margin
        hopeful = [each for each in sorted(descents, key=_hope) if _hope(each) < highest]
        count = max(int(round.share * starts), round.fewest, 2 * keep)
        return self._without_copies(hopeful)[:count]

    def _without_copies(self, descents: list[Descent]) -> list[Descent]:
        if not descents:
            return []
        positions = np.array([each.atoms.positions[self.indices] for each in descents])
        kinds = classes(poses(self.substrate, self.numbers, positions), SAME_POSE)
        # High above them, fcc and hcp look much alike.
        firsts: dict[tuple, Descent] = {}
        for kind, each in zip(kinds, descents, strict=True):
            firsts.setdefault((kind, name_site(each.atoms, self.indices)), each)
        return list(firsts.values())

    def _soundest(self, descents: list[Descent]) -> list[Descent]:
        """Drop what has reacted and, unless nothing would be left, what has any other fault."""
        faults = [self._fault(each) for each in descents]
        allowed = next((f for f in (None, Flag.RECONSTRUCTED, Flag.DESORBED) if f in faults), None)
        self.dropped.update(fault for fault in faults if fault and fault != allowed)
        return [each for each, fault in zip(descents, faults, strict=True) if fault == allowed]

    def _fault(self, descent: Descent) -> Flag | None:
        species = species_of(descent.atoms[self.indices])
        if species != self._species:
            self.products[species] += 1
            is_broken = species.count("+") > self._species.count("+")
            return Flag.DISSOCIATED if is_broken else Flag.BOND_FORMED
        if has_left_surface(descent.atoms, self.indices, any_piece=True):
            return Flag.DESORBED
        if has_reconstructed(descent.start, descent.atoms, self.indices):
            return Flag.RECONSTRUCTED
        return None


def _hope(descent: Descent) -> float:
    """The lowest energy that it may plausibly reach, in eV."""
    return descent.energy - YET_TO_FALL * min(descent.max_force, 1.5)
