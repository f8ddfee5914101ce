"""A result that may give a species its free energy."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

from hessflow.analysis.reactions.methods import check_one_scale
from hessflow.analysis.reactions.paired import WithEnergy
from hessflow.analysis.reactions.states import SLAB_NOT_AT_REST
from hessflow.errors import SettingsError
from hessflow.methods.verdicts import LARGE_FORCE
from hessflow.readers.reactions import Phase, Species
from hessflow.schemas.document import ID_LENGTH
from hessflow.schemas.flags import Flag
from hessflow.schemas.vibration import VibrationDocument
from hessflow.structures.constraints import is_fixed

USER = "the user"

# Where energies and Hessians are from two methods: the one under which a slab must be at rest
RestsWith = Literal["hessians", "energies", "either"]


@dataclass(frozen=True)
class Candidate:
    """An energy ``given_by`` someone has no ``energy_from``, and for a slab no ``document``."""

    document: WithEnergy | None
    energy: float
    energy_from: WithEnergy | None
    flags: list[Flag]
    given_by: str = USER

    @property
    def id(self) -> str:
        return self.document.id if self.document else ""

    def with_energy_of(self, other: WithEnergy, rests_with: RestsWith) -> "Candidate":
        """The adsorbate may be stationary for either method; ``rests_with`` is for the slab."""
        force = other.hessian.max_force if isinstance(other, VibrationDocument) else other.max_force
        is_moving = Flag.LARGE_FORCE in self.flags and (force is None or force > LARGE_FORCE)
        ours, theirs = [flag for flag in self.flags if flag in SLAB_NOT_AT_REST], _strain_of(other)
        strain = {"hessians": ours, "energies": theirs, "either": ours and theirs}[rests_with]
        judged = SLAB_NOT_AT_REST | {Flag.LARGE_FORCE}
        flags = [flag for flag in dict.fromkeys(self.flags + other.flags) if flag not in judged]
        flags += [Flag.LARGE_FORCE] * is_moving + strain
        return Candidate(self.document, other.energy_ev or 0, other, flags)

    def refused_flags(self, allowed: Collection[Flag]) -> list[Flag]:
        return [flag for flag in self.flags if flag not in allowed]


def _strain_of(result: WithEnergy) -> list[Flag]:
    """A single point that fixes no atom does not tell which ones were relaxed."""
    if isinstance(result, VibrationDocument):
        return [flag for flag in result.flags if flag in SLAB_NOT_AT_REST]
    is_strained = result.max_force > LARGE_FORCE and is_fixed(result.geometry.to_atoms()).any()
    return [Flag.STRAINED_SLAB] if is_strained else []


def usable(
    candidates: list[Candidate], allowed: Collection[Flag], remedy: Callable[[Candidate], str]
) -> list[Candidate]:
    """Return the ``candidates``, or raise an error if each has a flag that is not ``allowed``."""
    best = min(candidates, key=lambda each: len(each.refused_flags(allowed)))
    if refused := best.refused_flags(allowed):
        meanings = " ".join(f"{flag}: {flag.meaning}" for flag in refused)
        raise SettingsError(
            f"every result is flagged, like {best.id[:ID_LENGTH]} ({meanings.rstrip('.')}); "
            f"{remedy(best)}, or accept it with --allow {' --allow '.join(refused)}"
        )
    return candidates


def check_scales(found: dict[Species, list[Candidate]], are_paired: bool) -> None:
    """A surface's own results are on one scale, but those found by a method's name may not be."""
    slabs, gases = list[WithEnergy](), list[WithEnergy]()
    for species, candidates in found.items():
        sources = filter(None, (each.energy_from for each in candidates))
        (gases if species.phase is Phase.GAS else slabs).extend(sources)
    if are_paired:
        check_one_scale(slabs, gases, "choose the settings with --energy-method ID")
    else:
        check_one_scale([], gases, "choose each gas by its id, like CO(g)[id=3f2a]")
