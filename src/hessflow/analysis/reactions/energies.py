"""The free energies of one surface's species over a grid of conditions, and sums of them."""

from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from ase import units
from pandas import DataFrame, Index

from hessflow.analysis.conditions import Conditions
from hessflow.analysis.gibbs import Motions, corrections_over, gibbs_corrections, gibbs_terms
from hessflow.analysis.reactions import experiment
from hessflow.analysis.reactions.candidates import Candidate
from hessflow.analysis.reactions.resolver import Resolver
from hessflow.analysis.reactions.sites import filled_slab
from hessflow.analysis.reactions.surfaces import is_ordinary
from hessflow.analysis.remembering import once_per_document
from hessflow.arrays import Floats, Ints
from hessflow.errors import SettingsError, action, setting
from hessflow.physics.rates import barrier_for, collisions
from hessflow.readers.reactions import Phase, Species, Step
from hessflow.readers.reactions.notation import parse_species
from hessflow.readers.reactions.steps import (
    ELECTRON,
    HYDROGEN,
    HYDROXIDE,
    LATTICE,
    PROTON,
    Side,
    atoms_in,
    solvent_of,
    sources_of,
    written_in,
)
from hessflow.schemas.calibration import Calibration
from hessflow.schemas.confirmation import confirms_another
from hessflow.schemas.flags import Flag
from hessflow.schemas.vibration import VibrationDocument

# Flags that a step earns, beside those of its results
IMPLAUSIBLE_ENERGY = "implausible_energy"
LOWER_MINIMUM = "lower_minimum"
NO_SADDLE = "no_saddle"
ROUNDING = 1e-9  # eV
LARGEST_STEP, LARGEST_PER_ATOM = 10.0, 2.0  # eV; burning propane gives 21, or 1 for each atom


@dataclass(frozen=True)
class SpeciesEnergy:
    """The free energy of one species, from its lowest usable result at each temperature.

    Attributes
    ----------
    candidates, refused
        All results that were considered, and whether a flag keeps each out.
    chosen
        (temperature,): which of the candidates is used.
    energy, gibbs, error
        (temperature,): E, G and the error bar of G, in eV. A gas is at 1 bar, and an adsorbate
        includes its slab.
    map_id, map_flags
        Of the CPES map, if one gave the entropy.
    """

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
        """The candidates that are used at some temperature."""
        return [self.candidates[number] for number in sorted(set(self.chosen.tolist()))]

    @cached_property
    def ids(self) -> list[str]:
        """The id of the result that is used at each temperature."""
        return [self.candidates[number].id for number in self.chosen.tolist()]

    @property
    def flags(self) -> list[Flag]:
        return [*(flag for each in self.used for flag in each.flags), *self.map_flags]

    def rows(self, temperatures: Sequence[float]) -> Iterator[dict[str, Any]]:
        """Yield one row of the table of species for each candidate."""
        for number, each in enumerate(self.candidates):
            used_at = np.compress(self.chosen == number, temperatures).tolist()
            why_unused = "flagged" if self.refused[number] else "higher"
            yield {
                "status": "used" if used_at else why_unused,
                "temperatures_k": used_at,
                "id": each.id,
                "molecule": getattr(each.document, "species", None),
                "source": each.document and each.document.source,
                "labels": each.document.labels if each.document else {},
                "site": getattr(each.document, "site", None),
                "left_site": getattr(each.document, "left_site", False),
                "energy_ev": each.energy,
                "energy_id": each.energy_from and each.energy_from.id,
                "given_by": None if each.energy_from else each.given_by,
                "map_id": self.map_id,
                "flags": [*each.flags, *self.map_flags],
            }


def _lowest_in_free_energy(
    species: Species, resolver: Resolver, conditions: Conditions
) -> SpeciesEnergy:
    """Choose among a species' candidates at each temperature of the resolver's options."""
    options, candidates = resolver.options, resolver.candidates[species]
    temperatures = np.array(options.temperature)
    refused = [bool(each.refused_flags(options.allow)) for each in candidates]
    gibbs, errors = np.zeros((2, len(candidates), len(temperatures)))
    for number, candidate in enumerate(candidates):
        if refused[number]:
            gibbs[number] = np.inf
        elif isinstance(candidate.document, VibrationDocument):
            gibbs[number], errors[number] = _harmonic(candidate.document, conditions, temperatures)
    shift = resolver.corrections.get(species, 0.0)
    energies = np.array([each.energy for each in candidates]) + shift
    gibbs += energies[:, None]
    best, each = gibbs.argmin(axis=0), np.arange(len(temperatures))
    lowest = SpeciesEnergy(
        candidates, best, energies[best], gibbs[best, each], errors[best, each], refused
    )
    if options.entropy == "cpes" and species.phase is Phase.ADSORBED:
        return _with_mobility(lowest, species, resolver, conditions)
    return lowest


def _harmonic(
    document: VibrationDocument, conditions: Conditions, temperatures: Floats
) -> tuple[Floats, Floats]:
    """Return the Gibbs correction without CPES, and its error bar, at each temperature.

    The error is zero where no calibration applies, and NaN where the calibration cannot tell.
    """
    if confirms_another(document):
        conditions = conditions.model_copy(update={"calibration": None})
    motions = Motions.of(document, conditions) if conditions.calibration else _motions(document)
    motions = replace(motions, over_map=None)
    repeated = [motions] * len(temperatures)
    if not motions.calibrated_as:
        return gibbs_terms(repeated, conditions, temperatures)[-1], np.zeros(len(temperatures))
    corrections = gibbs_corrections(repeated, conditions, temperatures)
    gibbs, errors = zip(*((c.gibbs_correction_ev, c.error_ev) for c in corrections), strict=True)
    return np.array(gibbs), np.array(errors, float)


@once_per_document
def _motions(document: VibrationDocument) -> Motions:
    """No rule that reactions allow changes them."""
    return Motions.of(document, Conditions())


def _with_mobility(
    harmonic: SpeciesEnergy, species: Species, resolver: Resolver, conditions: Conditions
) -> SpeciesEnergy:
    """Add what moving over the surface gains, from the adsorbate's lowest usable CPES map.

    The map's slab is rigid, so only its gain over its own harmonic well carries over.
    """
    surface, options = resolver.surface.host_of(species), resolver.options
    uncalibrated = conditions.model_copy(update={"calibration": None})
    problem = f"has no CPES map; run {action('cpes', 'FILE', potential=surface.method.name)}"
    for document in resolver.energy_maps(species):
        corrections = corrections_over(document, uncalibrated, options.temperature)
        flags = dict.fromkeys(flag for each in corrections for flag in each.flags)
        flags.pop(Flag.LEFT_SITE, None)  # a map covers all sites
        refused = sorted(map(str, set(flags) - set(options.allow)))
        if not refused:
            models = filter(None, (each.models for each in corrections))
            gibbs = harmonic.gibbs + [(each.cpes - each.harmonic).gibbs for each in models]
            return replace(harmonic, gibbs=gibbs, map_id=document.id, map_flags=list(flags))
        problem = (
            f"has only flagged CPES maps at these temperatures, like {document.short_id}; map it "
            f"again, or accept it with {setting('allow', refused)}"
        )
    raise SettingsError(f"with CPES entropy every adsorbate needs a map, but {species} {problem}")


class EnergyChanges(NamedTuple):
    """ΔE, ΔG° (all gases at 1 bar), ΔG and its error bar; each (change, condition), in eV."""

    energy: Floats
    standard: Floats
    gibbs: Floats
    error: Floats

    def row(self, number: int) -> "EnergyChanges":
        """Return one of the changes, whose fields are (condition,)."""
        return EnergyChanges(*(field[number] for field in self))


class SurfaceEnergies:
    """The energies of all species on one surface, at each row of a ``grid`` of conditions.

    Attributes
    ----------
    choices
        The `SpeciesEnergy` of each species that stored results stand for.
    temperatures
        (condition,), in K.
    barrierless
        The gas of each transition state that a search found to be no saddle.
    gas_shifts
        (temperature,), in eV: what is added to a gas so that its reactions are as measured.
    confirmed
        The species whose energies DFT has confirmed, and which so have no error bar.
    """

    confirmed: Collection[Species] = ()

    def __init__(
        self, resolver: Resolver, grid: DataFrame, calibration: Calibration | None
    ) -> None:
        steps, self.surface, self.options = resolver.steps, resolver.surface, resolver.options
        self.grid, self.calibration = grid, calibration
        self.graphs, self.corrections = resolver.graphs, resolver.corrections
        self.resolver, self._solvent = resolver, solvent_of(steps)
        columns = self.options.pressure_columns(steps)
        self._pressures = {gas: column for gas, column in columns.items() if column in grid}
        conditions = Conditions(rule=self.options.rule, calibration=calibration)
        found = resolver.candidates
        self.choices = {each: _lowest_in_free_energy(each, resolver, conditions) for each in found}
        self.barrierless = resolver.barrierless
        self._not_lowest = {
            each for each in found if resolver.on_slab_of(each).has_lower_minimum(each, found[each])
        }
        self.temperatures: Floats = grid["temperature_k"].to_numpy()
        self._temperature_index = Index(self.options.temperature).get_indexer(self.temperatures)
        self.gas_shifts = self._shifts_to_experiment() if self.options.gases == "experiment" else {}
        for gas, shift in self.gas_shifts.items():
            self._shift(gas, shift)
        for top, gas in self.barrierless.items():
            self.choices[top] = self._above_a_site(top, gas)
        species = dict.fromkeys([*written_in(steps), *found])
        self._columns = {each: number for number, each in enumerate(species)}
        self._tabulate()

    def _shift(self, species: Species, shift: Floats) -> None:
        own = self.choices[species]
        self.choices[species] = replace(own, energy=own.energy + shift, gibbs=own.gibbs + shift)

    def _tabulate(self) -> None:
        self._values = np.stack([self._values_of(each) for each in self._columns], axis=1)

    def _above_a_site(self, top: Species, gas: Species) -> SpeciesEnergy:
        """Return the ``top`` of a step without a barrier: its gas, held to the area of one site.

        Eyring's rate over that is the rate of collisions, which is also the limit of any rate. So
        it is put just below, and the limit counts.
        """
        free, temperatures = self.choices[gas], np.array(self.options.temperature)
        shift = (
            self.corrections.get(top, 0.0) + self.choices[self.surface.host_of(top).clean].energy
        )
        confinement: Floats = np.zeros(len(temperatures))
        if (area := self.site_area()) and (molecule := free.used[0].document):
            mass = molecule.geometry.to_atoms().get_masses().sum()
            confinement = barrier_for(collisions(mass, area, temperatures), temperatures) - ROUNDING
        return replace(free, energy=free.energy + shift, gibbs=free.gibbs + shift + confinement)

    def at(self, temperatures: Sequence[float]) -> "SurfaceEnergies":
        """Return the energies at other temperatures in K, without searching the store again.

        Its grid keeps the potential and the pH, but only a pressure that OH- depends on.
        """
        resolver = copy(self.resolver)
        resolver.options = self.options.model_copy(update={"temperature": tuple(temperatures)})
        kept = ["potential_v", "ph"]
        if HYDROXIDE in self._columns:
            kept.append(self._pressures.get(self._solvent, ""))
        grid = DataFrame({"temperature_k": np.array(temperatures, dtype=float)})
        if kept := [column for column in self.grid if column in kept]:
            grid = grid.merge(self.grid[kept].drop_duplicates(), how="cross")
        return SurfaceEnergies(resolver, grid, self.calibration)

    @property
    def has_clean_slab(self) -> bool:
        """Whether adsorbates count from the clean slab; if not, each includes its slab."""
        return self.surface.clean in self.choices

    @property
    def method(self) -> str:
        """The method's name, with every other source of energies or entropies."""
        parts = self._sources()
        parts += [f"{key} {shift:+} eV" for key, shift in self.options.correction.items()]
        if self.gas_shifts:
            parts.append("gases as measured")
        if self.options.entropy == "cpes":
            parts.append("CPES entropy")
        if self.calibration:
            parts.append("calibrated")
        return ", ".join(parts)

    def _sources(self) -> list[str]:
        own = self.surface.method.name
        if self.options.energy_method:
            return [f"{self.options.energy_method} energies + {own} corrections"]
        others = sorted(self.gas_sources - {own})
        return [own, f"gas energies from {' and '.join(others)}"] if others else [own]

    @property
    def gases(self) -> list[Candidate]:
        """The results that are used for gases."""
        choices = (each for gas, each in self.choices.items() if gas.phase is Phase.GAS)
        return [candidate for choice in choices for candidate in choice.used]

    @property
    def gas_sources(self) -> set[str]:
        """The methods, or the people, that the gases' energies are from."""
        return {
            each.energy_from.method.name if each.energy_from else each.given_by
            for each in self.gases
        }

    def site_area(self) -> float | None:
        """Return the area of one site in Å², or None if the slab is not periodic."""
        slab = self.resolver.clean_slab or self.surface.slab
        if self.surface.clean.site == LATTICE:  # the vacancy hides the lattice's own cell
            atoms = filter(self.resolver.kinds.is_lattice_atom, self.surface.results)
            slab = next((filled_slab(self.surface.results[each][0]) for each in atoms), slab)
        return self.options.site_area or (slab.site_area if slab else None)

    def log_pressure(self, species: Species) -> Floats:
        """Return ln(p / bar) of a gas at each condition, and 0 for any other species."""
        if column := self._pressures.get(species):
            with np.errstate(divide="ignore"):
                return np.log(self.grid[column].to_numpy())
        return np.zeros(len(self.grid))

    def standard_pressure(self, gas: Species) -> Floats:
        """Return the pressure of its standard state in bar: 1, or a liquid's vapour pressure."""
        if not gas.is_liquid:
            return np.ones(len(self.grid))
        temperatures = np.array(self.options.temperature)
        return experiment.vapour_pressure(self.graphs[gas], temperatures)[self._temperature_index]

    def deviation(self, step: Step) -> Floats:
        """Return the measured ΔG° of a gas reaction less this one, in eV; NaN if it is unknown."""
        gases = {
            PROTON: {HYDROGEN: 0.5},
            HYDROXIDE: {self._solvent: 1, HYDROGEN: -0.5},
            ELECTRON: {},
        }
        total = np.zeros(len(self.options.temperature))
        for side, sign in ((step.reactants, -1), (step.products, 1)):
            for species, count in side.items():
                for gas, share in gases.get(species, {species: 1}).items():
                    total += sign * float(count) * share * self._deviation_of(gas)
        return total[self._temperature_index]

    def _deviation_of(self, gas: Species) -> Floats:
        if not all(each.document and is_ordinary(each.document) for each in self.choices[gas].used):
            return np.full(len(self.options.temperature), np.nan)
        measured = experiment.measured_gibbs(self.graphs[gas], np.array(self.options.temperature))
        return measured - self.choices[gas].gibbs

    def _shifts_to_experiment(self) -> dict[Species, Floats]:
        """Return each gas's shift. One that was never measured needs the user's own correction."""
        anchors, deviations = {parse_species(name).name for name in self.options.anchor}, {}
        for gas in (each for each in self.choices if each.phase is Phase.GAS):
            deviation = self._deviation_of(gas)
            if not np.isnan(deviation).any():
                deviations[gas] = deviation
            elif gas not in self.corrections:
                raise SettingsError(
                    f"no measured free energy of {gas} is known at these temperatures; give it a "
                    f"{setting('correction')} of your own, even if that is 0"
                )
        shifts = experiment.shifts_to_experiment(deviations, anchors) if deviations else {}
        if undone := [gas.name for gas in shifts if self.corrections.get(gas)]:
            raise SettingsError(
                f"experiment sets the energy of {undone[0]}, which would undo your correction; "
                f"leave that out, or keep it with {setting('anchor', undone[0])}"
            )
        return shifts

    def molecules(self, step: Step) -> dict[str, str]:
        """Return the standard name of each of a step's species, by its name as written."""
        species = (each for side in (step.reactants, step.products) for each in side)
        return {str(each): self.graphs[each] for each in species if each in self.graphs}

    def changes(self, pairs: Sequence[tuple[Side, Side]]) -> EnergyChanges:
        """Return the changes from the first state of each pair to the second.

        Without a calibration, the errors are NaN. So is ΔG where one of its gases is absent.
        """
        counts = np.zeros((len(pairs), len(self._columns)))
        for row, (before, after) in zip(counts, pairs, strict=True):
            for species in before | after:
                change = after.get(species, 0) - before.get(species, Fraction())
                row[self._columns[species]] = change
        energy, standard, gibbs, error = self._values
        errors = (
            self._combined_errors(counts, error) if self.calibration else np.nan * (counts @ error)
        )
        is_absent = np.isinf(gibbs)
        changes = counts @ np.where(is_absent, 0, gibbs)
        if is_absent.any():
            changes[abs(counts) @ is_absent > 0] = np.nan
        return EnergyChanges(counts @ energy, counts @ standard, changes, errors)

    def _combined_errors(self, counts: Floats, errors: Floats) -> Floats:
        """Add errors in quadrature, by result: two species may stand for the same one."""
        combined = np.zeros((len(counts), len(self.grid)))
        stored = {column: each for each, column in self._columns.items() if each.has_slab}
        columns = np.array(list(stored), dtype=int)
        ids = np.array([self.choices[each].ids for each in stored.values()])
        for number, chosen in enumerate(ids.T):
            _, first, result = np.unique(chosen, return_index=True, return_inverse=True)
            net = np.zeros((len(counts), len(first)))
            np.add.at(net.T, result, counts.T[columns])
            at = self._temperature_index == number
            terms = np.where(net, net * errors[columns[first], at.argmax()], 0)  # some are NaN
            combined[:, at] = np.linalg.norm(terms, axis=1, keepdims=True)
        return combined

    def flags(self, step: Step) -> list[str]:
        """Return the flags of a step's results, and the step's own."""
        species = [s for each in written_in([step]) for s in sources_of(each, self._solvent)]
        slabs = dict.fromkeys(self.surface.host_of(each).clean for each in species if each.has_slab)
        if step.needs_clean_slab or len(slabs) > 1:
            species = [*slabs, *species]
        choices = filter(None, map(self.choices.get, species))
        flags: list[str] = list(dict.fromkeys(flag for choice in choices for flag in choice.flags))
        if self.options.energy and self._is_off_scale(step):
            flags.append(IMPLAUSIBLE_ENERGY)
        if not self._not_lowest.isdisjoint(species):
            flags.append(LOWER_MINIMUM)
        if step.lacks_its_barrier and all(e.phase is not Phase.ION for e in written_in([step])):
            flags.append(NO_SADDLE)
        return flags

    def _is_off_scale(self, step: Step) -> bool:
        """Whether a step's ΔE is too large for chemistry, as if two energy scales were mixed."""
        before, after = (
            sum(float(n) * self._values[0, self._columns[each], 0] for each, n in side.items())
            for side in (step.reactants, step.products)
        )
        atoms = float(sum(atoms_in(step.reactants).values()))
        return abs(after - before) > max(LARGEST_STEP, LARGEST_PER_ATOM * atoms)

    def ids(self, *states: Side) -> list[list[str]]:
        """Return the ids of the results in these ``states`` at each condition, adsorbates first."""
        stored = (
            each for state in states for each in state if each.has_slab or each.phase is Phase.GAS
        )
        ordered = sorted(stored, key=lambda each: not each.has_slab)
        columns = [self.choices[each].ids for each in ordered]
        return [
            [column[number] for column in columns] for number in self._temperature_index.tolist()
        ]

    def ids_by_name(self, species: Sequence[Species]) -> list[dict[str, str]]:
        """Return the id of the result, if any, that each species has at each condition."""
        ids = {
            "clean slab" if each.phase is Phase.SITE else str(each): self.choices[each].ids
            for each in species
            if each in self.choices
        }
        return [
            {name: own[number] for name, own in ids.items() if own[number]}
            for number in self._temperature_index.tolist()
        ]

    def _values_of(self, species: Species) -> Floats:
        """The fields of `EnergyChanges` (4, condition), counted from the clean slab."""
        values: Floats = np.zeros((4, len(self.grid)))
        thermal = units.kB * self.temperatures
        if species.phase is Phase.ION:
            return self._values_of_ion(species)
        if species.phase is not Phase.SITE:
            values = self._stored(species)
        if species.has_slab and self.has_clean_slab:
            values -= self._stored(self.surface.host_of(species).clean)
        if species.is_liquid:
            values[1:3] += thermal * np.log(self.standard_pressure(species))
        values[2] += thermal * self.log_pressure(species)
        return values

    def _values_of_ion(self, ion: Species) -> Floats:
        """By the computational hydrogen electrode; the potential and the pH are part of G°."""
        acidity = -units.kB * self.temperatures * np.log(10) * self.grid["ph"].to_numpy()
        if ion == ELECTRON:
            values = np.zeros((4, len(self.grid)))
            values[1:3] = -self.grid["potential_v"].to_numpy()
            if self.options.scale == "rhe":
                values[1:3] -= acidity
            return values
        proton = self._stored(HYDROGEN) / 2
        proton[1:3] += acidity
        if ion == PROTON:
            return proton
        water = self._values_of(self._solvent)
        if np.isinf(water).any():
            raise SettingsError("OH- needs water; write it as H2O(l), or give it a pressure")
        water[1] = water[2]
        return water - proton

    def _stored(self, species: Species) -> Floats:
        each = self.choices[species]
        return np.array([each.energy, each.gibbs, each.gibbs, each.error])[
            :, self._temperature_index
        ]
