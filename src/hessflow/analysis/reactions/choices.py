"""Each species' free energy at each temperature: the lowest among its results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hessflow.analysis.conditions import Conditions
from hessflow.analysis.reactions import references
from hessflow.analysis.reactions.candidates import Candidate
from hessflow.analysis.reactions.corrections import error_bars, harmonic_corrections, mobility
from hessflow.analysis.reactions.resolver import Resolver
from hessflow.arrays import Floats, Ints
from hessflow.errors import SettingsError
from hessflow.readers.reactions import Phase, Species
from hessflow.schemas.flags import Flag
from hessflow.schemas.vibration import VibrationDocument


@dataclass(frozen=True)
class Choice:
    """The arrays are (temperature,). Gases are at 1 bar; an adsorbate includes its slab."""

    candidates: list[Candidate]
    chosen: Ints
    energy: Floats
    gibbs: Floats
    error: Floats
    refused: list[bool]
    map_id: str | None = None
    map_flags: Sequence[Flag] = ()

    @property
    def used(self) -> list[Candidate]:
        return [self.candidates[number] for number in sorted(set(self.chosen.tolist()))]

    @property
    def ids(self) -> list[str]:
        return [self.candidates[number].id for number in self.chosen.tolist()]

    @property
    def flags(self) -> list[Flag]:
        return [*(flag for each in self.used for flag in each.flags), *self.map_flags]

    def rows(self, temperatures: Sequence[float]) -> Iterator[dict[str, Any]]:
        for number, each in enumerate(self.candidates):
            used_at = np.compress(self.chosen == number, temperatures).tolist()
            yield {
                "status": "used" if used_at else "flagged" if self.refused[number] else "higher",
                "temperatures_k": used_at,
                "id": each.id,
                "molecule": getattr(each.document, "species", None),
                "source": each.document and each.document.source,
                "labels": each.document.labels if each.document else {},
                "left_site": getattr(each.document, "left_site", False),
                "energy_ev": each.energy,
                "energy_id": each.energy_from and each.energy_from.id,
                "map_id": self.map_id,
                "flags": [*each.flags, *self.map_flags],
            }


def choose(
    species: Species, candidates: list[Candidate], resolver: Resolver, series: list[Conditions]
) -> Choice:
    options = resolver.options
    refused = [bool(each.refused_flags(options.allow)) for each in candidates]
    gibbs, errors = np.zeros((2, len(candidates), len(series)))
    for number, candidate in enumerate(candidates):
        if refused[number]:
            gibbs[number] = np.inf
        elif isinstance(candidate.document, VibrationDocument):
            gibbs[number] = harmonic_corrections(candidate.document, series)
            errors[number] = error_bars(candidate.document, series)
    shift = resolver.corrections.get(species, 0.0)
    energies = np.array([each.energy for each in candidates]) + shift
    gibbs += energies[:, None]
    best, each = gibbs.argmin(axis=0), np.arange(len(series))
    choice = Choice(
        candidates, best, energies[best], gibbs[best, each], errors[best, each], refused
    )
    if options.entropy == "cpes" and species.phase is Phase.ADSORBED:
        return _with_mobility(choice, species, resolver, series)
    return choice


def _with_mobility(
    choice: Choice, species: Species, resolver: Resolver, series: list[Conditions]
) -> Choice:
    """The map's slab is rigid, so it gives only its gain over its own harmonic well."""
    surface, graph = resolver.surface, resolver.graphs[species]
    problem = f"has no CPES map; run `hessflow cpes FILE --potential {surface.method.name}`"
    for document in references.maps(graph, surface, resolver.store):
        gain, flags = mobility(document, series)
        if not (refused := set(flags) - set(resolver.options.allow)):
            return replace(choice, gibbs=choice.gibbs + gain, map_id=document.id, map_flags=flags)
        problem = (
            f"has only flagged CPES maps at these temperatures, like {document.short_id}; map it "
            f"again, or accept it with --allow {' --allow '.join(sorted(refused))}"
        )
    raise SettingsError(f"with CPES entropy every adsorbate needs a map, but {species} {problem}")
