"""The free energies of one surface's species over a grid of conditions, and sums of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from ase import units
from pandas import DataFrame, Index

from hessflow.analysis.conditions import Conditions
from hessflow.analysis.gibbs import Motions, corrections_over, gibbs_corrections
from hessflow.analysis.reactions import references
from hessflow.analysis.reactions.candidates import Candidate
from hessflow.analysis.reactions.resolver import Resolver
from hessflow.arrays import Floats, Ints
from hessflow.errors import SettingsError
from hessflow.readers.reactions import Phase, Species, Step
from hessflow.readers.reactions.steps import ELECTRON, HYDROGEN, PROTON, SITE, Side, atoms_in
from hessflow.schemas.calibration import Calibration
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.flags import Flag
from hessflow.schemas.vibration import VibrationDocument

IMPLAUSIBLE_ENERGY = "implausible_energy"
LARGEST_STEP, LARGEST_PER_ATOM = 10.0, 2.0  # eV; burning propane gives 21, or 1 for each atom


def harmonic_corrections(
    document: VibrationDocument, series: Sequence[Conditions]
) -> tuple[Floats, Floats]:
    """G without CPES and its error bar, under conditions that differ only in temperature.

    The error is zero where no calibration applies, and NaN where the calibration cannot tell.
    """
    motions = replace(Motions.of(document, series[0]), over_map=None)
    temperatures = [each.temperature for each in series]
    corrections = gibbs_corrections([motions] * len(series), series[0], temperatures)
    errors = [each.error_ev if each.calibration else 0.0 for each in corrections]
    return np.array([each.gibbs_correction_ev for each in corrections]), np.array(errors, float)


def mobility(document: CPESDocument, series: Sequence[Conditions]) -> tuple[Floats, list[Flag]]:
    """What moving over the surface adds to the harmonic free energy, and the map's flags."""
    uncalibrated = series[0].model_copy(update={"calibration": None})
    corrections = corrections_over(document, uncalibrated, [each.temperature for each in series])
    gains = [(each.models.cpes - each.models.harmonic).gibbs for each in corrections if each.models]
    flags = dict.fromkeys(flag for each in corrections for flag in each.flags)
    flags.pop(Flag.LEFT_SITE, None)  # a map covers all sites
    return np.array(gains), list(flags)


@dataclass(frozen=True)
class SpeciesEnergy:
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
) -> SpeciesEnergy:
    options = resolver.options
    refused = [bool(each.refused_flags(options.allow)) for each in candidates]
    gibbs, errors = np.zeros((2, len(candidates), len(series)))
    for number, candidate in enumerate(candidates):
        if refused[number]:
            gibbs[number] = np.inf
        elif isinstance(candidate.document, VibrationDocument):
            gibbs[number], errors[number] = harmonic_corrections(candidate.document, series)
    shift = resolver.corrections.get(species, 0.0)
    energies = np.array([each.energy for each in candidates]) + shift
    gibbs += energies[:, None]
    best, each = gibbs.argmin(axis=0), np.arange(len(series))
    choice = SpeciesEnergy(
        candidates, best, energies[best], gibbs[best, each], errors[best, each], refused
    )
    if options.entropy == "cpes" and species.phase is Phase.ADSORBED:
        return _with_mobility(choice, species, resolver, series)
    return choice


def _with_mobility(
    choice: SpeciesEnergy, species: Species, resolver: Resolver, series: list[Conditions]
) -> SpeciesEnergy:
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


class EnergyChanges(NamedTuple):
    """Each is (change, condition), in eV. ``standard`` has all gases at 1 bar."""

    energy: Floats
    standard: Floats
    gibbs: Floats
    error: Floats


class SurfaceEnergies:
    def __init__(
        self, resolver: Resolver, grid: DataFrame, calibration: Calibration | None
    ) -> None:
        steps, self.surface, self.options = resolver.steps, resolver.surface, resolver.options
        self.grid, self.calibration = grid, calibration
        self.graphs, self.corrections = resolver.graphs, resolver.corrections
        self._pressures = self.options.pressure_columns(steps)
        series = [
            Conditions(temperature=each, rule=self.options.rule, calibration=calibration)
            for each in self.options.temperature
        ]
        self.choices = {
            species: choose(species, candidates, resolver, series)
            for species, candidates in resolver.resolve().items()
        }
        self._slab = resolver.clean_slab or self.surface.slab
        self.temperatures: Floats = grid["temperature_k"].to_numpy()
        self._in_series = Index(self.options.temperature).get_indexer(self.temperatures)
        species = dict.fromkeys(each for step in steps for state in step.states for each in state)
        self._columns = {each: number for number, each in enumerate(species)}
        self._values = np.stack([self._of(each) for each in species], axis=1)

    @property
    def method(self) -> str:
        """With every other source of energies named."""
        own, parts = self.surface.method.name, []
        if self.options.energy_method:
            own = f"{self.options.energy_method} energies + {own} corrections"
        elif others := sorted(self.gas_sources - {own}):
            parts.append(f"gas energies from {' and '.join(others)}")
        parts += [f"{key} {shift:+} eV" for key, shift in self.options.correction.items()]
        parts += ["CPES entropy"] * (self.options.entropy == "cpes")
        return ", ".join([own, *parts, *["calibrated"] * bool(self.calibration)])

    @property
    def gases(self) -> list[Candidate]:
        choices = (each for gas, each in self.choices.items() if gas.phase is Phase.GAS)
        return [candidate for choice in choices for candidate in choice.used]

    @property
    def gas_sources(self) -> set[str]:
        return {
            each.energy_from.method.name if each.energy_from else each.given_by
            for each in self.gases
        }

    def site_area(self) -> float | None:
        return self.options.site_area or (self._slab.site_area if self._slab else None)

    def molecules(self, step: Step) -> dict[str, str]:
        """The bond graph that each of its species, as written, stands for."""
        species = (each for side in (step.reactants, step.products) for each in side)
        return {str(each): self.graphs[each] for each in species if each in self.graphs}

    def changes(self, pairs: Sequence[tuple[Side, Side]]) -> EnergyChanges:
        """From the first of each pair to the second. Without a calibration, errors are NaN."""
        counts = np.zeros((len(pairs), len(self._columns)))
        for row, (before, after) in zip(counts, pairs, strict=True):
            for species in before | after:
                change = after.get(species, 0) - before.get(species, Fraction())
                row[self._columns[species]] = change
        energy, standard, gibbs, error = self._values
        errors = self._combined(counts, error) if self.calibration else np.nan * (counts @ error)
        return EnergyChanges(counts @ energy, counts @ standard, counts @ gibbs, errors)

    def _combined(self, counts: Floats, errors: Floats) -> Floats:
        """Different results' errors are independent, but two names may stand for one result."""
        combined = np.zeros((len(counts), len(self.grid)))
        stored = {column: each for each, column in self._columns.items() if each.has_slab}
        columns = np.array(list(stored), dtype=int)
        ids = np.array([self.choices[each].ids for each in stored.values()])
        for number, chosen in enumerate(ids.T):
            _, first, result = np.unique(chosen, return_index=True, return_inverse=True)
            net = np.zeros((len(counts), len(first)))
            np.add.at(net.T, result, counts.T[columns])
            at = self._in_series == number
            terms = np.where(net, net * errors[columns[first], at.argmax()], 0)  # some are NaN
            combined[:, at] = np.linalg.norm(terms, axis=1, keepdims=True)
        return combined

    def flags(self, step: Step) -> list[str]:
        species = [HYDROGEN if each == PROTON else each for state in step.states for each in state]
        choices = filter(None, map(self.choices.get, [SITE] * step.needs_clean_slab + species))
        flags: list[str] = list(dict.fromkeys(flag for choice in choices for flag in choice.flags))
        return flags + [IMPLAUSIBLE_ENERGY] * bool(self.options.energy and self._is_off_scale(step))

    def _is_off_scale(self, step: Step) -> bool:
        before, after = (
            sum(float(n) * self._values[0, self._columns[each], 0] for each, n in side.items())
            for side in (step.reactants, step.products)
        )
        atoms = float(sum(atoms_in(step.reactants).values()))
        return abs(after - before) > max(LARGEST_STEP, LARGEST_PER_ATOM * atoms)

    def ids(self, *states: Side) -> list[list[str]]:
        """At each condition, those of the results that stand for the species, adsorbates first."""
        stored = (
            each for state in states for each in state if each.has_slab or each.phase is Phase.GAS
        )
        ordered = sorted(stored, key=lambda each: not each.has_slab)
        columns = [self.choices[each].ids for each in ordered]
        return [[column[number] for column in columns] for number in self._in_series.tolist()]

    def _of(self, species: Species) -> Floats:
        """The fields of `EnergyChanges` (4, condition), counted from the clean slab."""
        values: Floats = np.zeros((4, len(self.grid)))
        thermal = units.kB * self.temperatures
        if species == ELECTRON:
            values[1:3] = -self.grid["potential_v"].to_numpy()
        elif species == PROTON:
            values = self._stored(HYDROGEN) / 2
            values[1:3] -= thermal * np.log(10) * self.grid["ph"].to_numpy()
        elif species != SITE:
            values = self._stored(species)
        if species.has_slab and SITE in self.choices:
            values -= self._stored(SITE)
        if column := self._pressures.get(species):
            values[2] += thermal * np.log(self.grid[column].to_numpy())
        return values

    def _stored(self, species: Species) -> Floats:
        each = self.choices[species]
        return np.array([each.energy, each.gibbs, each.gibbs, each.error])[:, self._in_series]
