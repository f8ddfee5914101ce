"""Reaction free energies, rates and the levels of a pathway, from a store."""

import logging
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from pandas import DataFrame, concat

from hessflow.analysis.columns import Row
from hessflow.analysis.conditions import load_calibration
from hessflow.analysis.reactions.energies import (
    IMPLAUSIBLE_ENERGY,
    LOWER_MINIMUM,
    NO_SADDLE,
    SurfaceEnergies,
)
from hessflow.analysis.reactions.energy_scales import suits_a_gas
from hessflow.analysis.reactions.experiment import SOURCE
from hessflow.analysis.reactions.holds import unusual_holds
from hessflow.analysis.reactions.levels import level_table
from hessflow.analysis.reactions.options import ReactionOptions
from hessflow.analysis.reactions.overall import disagreements, overall_table
from hessflow.analysis.reactions.rates import (
    GIVEN,
    NEGATIVE_BARRIER,
    NO_BARRIER,
    UPPER_LIMIT,
    check_sticking,
    step_table,
)
from hessflow.analysis.reactions.resolver import Resolver
from hessflow.analysis.reactions.routes import Route, is_closed, routes
from hessflow.analysis.reactions.states import formation_references, state_table
from hessflow.analysis.reactions.surfaces import find_surfaces
from hessflow.errors import SettingsError, setting
from hessflow.readers.reactions import Phase, Reactions, Step, read_reactions
from hessflow.readers.reactions.settings import CLEAN_SLAB
from hessflow.readers.reactions.steps import STEAM, written_in
from hessflow.schemas.flags import MEANINGS
from hessflow.store import StoreArgument, accepts_location

ABOUT_THE_COLUMNS = "ΔG is at the partial pressures; ΔG°, ΔG‡, K and k are for the standard states."
EXPLAINED = {str(flag): meaning for flag, meaning in MEANINGS.items()} | {
    NEGATIVE_BARRIER: "The transition state lies below one side in G°, so it sets no rate.",
    IMPLAUSIBLE_ENERGY: "ΔE is too large for chemistry: a given energy is on another scale.",
    NO_SADDLE: "The step's saddle is not known, so it has no barrier and no rate.",
    LOWER_MINIMUM: "A saddle search found an adsorbate over 0.05 eV below its results, and that "
    "minimum is yet to be computed.",
}
LIMITS = {
    UPPER_LIMIT: "every molecule that strikes a site is taken to react, so both rate constants "
    "are upper limits.",
    NO_BARRIER: "the downhill direction goes at kT/h, so both rate constants are upper limits.",
    GIVEN: "the barrier or the prefactor is as written in the step.",
}
MOST_ROUTES = 12
CONDITIONS = {"temperature_k": "T/K", "potential_v": "U/V", "ph": "pH"}
logger = logging.getLogger(__name__)


class ReactionEnergies:
    """The free energies and rates of some steps, on each surface and at each condition.

    Attributes
    ----------
    conditions : list of str
        The columns that hold the conditions, such as ``temperature_k``.
    distinct_steps : list of Step
        The steps, each once: one that a pathway takes twice is still one reaction.
    surfaces : list of SurfaceEnergies
        The energies behind the tables, for each surface and method.
    lacks_steps : bool
        Whether these are only some of a study's steps. Unless they make a cycle, they then have no
        limiting potential, since a step that is lacking may set it.
    """

    lacks_steps = False

    def __init__(self, steps: list[Step], surfaces: list[SurfaceEnergies]) -> None:
        self._steps, self.surfaces, self._options = steps, surfaces, surfaces[0].options
        distinct: dict[str, Step] = {}
        for step in steps:
            distinct.setdefault(str(step), step)
        self.distinct_steps = list(distinct.values())
        self.conditions: list[str] = list(surfaces[0].grid)
        check_sticking(self.distinct_steps, self._options)
        if (route := self._options.route) and route > len(self.routes):
            raise SettingsError(f"there is no route {route}; these steps make {len(self.routes)}")

    @cached_property
    def steps(self) -> DataFrame:
        """ΔE, ΔG and barriers in eV, K, and rate constants in 1/s, by surface, step and condition.

        docs/reactions.md lists the columns.
        """
        return self._joined([step_table(self.distinct_steps, each) for each in self.surfaces])

    @cached_property
    def routes(self) -> list[Route]:
        """The catalytic cycles. Their multiplicities are by place in ``distinct_steps``."""
        found = islice(routes(self.distinct_steps), MOST_ROUTES)
        return sorted(found, key=lambda route: max(route.multiplicities))

    @cached_property
    def overall(self) -> DataFrame:
        """Each route's overall reaction beside experiment, and its limiting potential in V."""
        steps = self.distinct_steps
        if self.lacks_steps and not self.routes:
            return DataFrame()
        return self._joined([overall_table(steps, self.routes, each) for each in self.surfaces])

    @cached_property
    def states(self) -> DataFrame:
        """Each species' site, formation energy, G and frequencies, at each temperature."""
        return self._joined([state_table(self._steps, each) for each in self.surfaces])

    @cached_property
    def drawn_route(self) -> int | None:
        """The number of the route that ``levels`` follow; None for the steps as written."""
        is_spelt_out = len(self._steps) > len(self.distinct_steps) or is_closed(self._steps)
        if self._options.route is not None:
            return self._options.route or None
        return None if is_spelt_out or not self.routes else 1

    @cached_property
    def pathway(self) -> list[Step]:
        """The steps of the diagram, each as often as it runs."""
        if self.drawn_route is None:
            return self._steps
        return self.routes[self.drawn_route - 1].in_order(self.distinct_steps)

    @cached_property
    def names(self) -> list[tuple[str, str]]:
        """The ``surface`` and ``method`` by which the tables know each of the ``surfaces``."""
        names = [(each.surface.name, each.method) for each in self.surfaces]
        return [
            (
                f"{name} {each.surface.first.id[:6]}" if names.count((name, method)) > 1 else name,
                method,
            )
            for (name, method), each in zip(names, self.surfaces, strict=True)
        ]

    def steps_with_overall(self) -> DataFrame:
        """Return ``steps``, with the columns of ``overall`` for the first or the chosen route."""
        if self.overall.empty:
            return self.steps
        route = self.overall[self.overall["route"] <= (self._options.route or 1)]
        route = route[route["route"] == route["route"].max()].dropna(axis=1, how="all")
        table = self.steps.merge(route, "left", ["surface", "method", *self.conditions])
        if "multiplicities" in table:
            counts = table.pop("multiplicities")[0]
            table["multiplicity"] = [counts.get(name, 0) for name in table["step"]]
        return table

    @cached_property
    def species(self) -> DataFrame:
        """Every result that was considered, and whether it was used."""
        return self._joined([DataFrame(_species_rows(each)) for each in self.surfaces])

    @cached_property
    def levels(self) -> DataFrame:
        """The levels of the free-energy diagram in eV, one row for each level and condition."""
        return self._joined([level_table(self.pathway, each) for each in self.surfaces])

    @property
    def notes(self) -> list[str]:
        """The `caption_notes`, and then the `advice`."""
        return self.caption_notes + self.advice

    @property
    def advice(self) -> list[str]:
        """What to do about the doubts in `caption_notes`. It has no place in a paper."""
        advice = []
        if any(disagreements(self.overall)):
            advice.append(f"{setting('gases', 'experiment')} corrects the gases.")
        if "potential_v" in self.conditions and any(
            step.lacks_its_barrier for step in self.distinct_steps
        ):
            advice.append("Write a barrier of your own between the arrows, like -> ^0.26eV ->.")
        if holds := [hold for each in self.surfaces for hold in unusual_holds(each)]:
            example = f"{holds[0].species}[site={holds[0].usual_site}]"
            advice.append(f"To use another state than the lowest, name its site, like {example}.")
        return advice

    @property
    def site_notes(self) -> list[str]:
        """The adsorbates on a compound that are not on the others' site, or are on its anions."""
        return [
            f"On {name}, {hold.how}"
            for each, (name, _) in zip(self.surfaces, self.names, strict=True)
            for hold in unusual_holds(each)
        ]

    @property
    def caption_notes(self) -> list[str]:
        """The standard states and settings."""
        options, calibrations = self._options, [each.calibration for each in self.surfaces]
        notes = [
            "Energies are in eV and rates per site. Standard states: ideal gases at 1 bar, and one "
            f"adsorbate on one site. Mode rule: {options.rule}.",
            ABOUT_THE_COLUMNS,
        ]
        if "potential_v" in self.conditions:
            notes += self._notes_on_the_electrode()
        notes += self._notes_on_slabs_and_gases() + self.site_notes
        models = set(self.steps["rate_model"])
        notes += [f"{model}: {meaning}" for model, meaning in LIMITS.items() if model in models]
        if read := self._names_read():
            notes.append(f"Molecules: {', '.join(read)}.")
        for name, unit in {"energy": " eV", "correction": " eV", "sticking": ""}.items():
            values = [f"{key} {value}{unit}" for key, value in getattr(options, name).items()]
            if values:
                notes.append(f"Given {name}: {', '.join(values)}.")
        notes += {
            f"Error bars: 90%, of adsorbates' Gibbs corrections only; calibration {each.short_id}."
            for each in filter(None, calibrations)
        }
        methods = (each.surface.method for each in self.surfaces if each.surface.slab)
        untrained = {each.name for each in methods if each.trained_on_surfaces is False}
        notes += [f"{name} is not trained on surfaces." for name in sorted(untrained)]
        return [*notes, *disagreements(self.overall)]

    @property
    def formation_note(self) -> str:
        """What the formation energies of ``states`` count from, for a caption."""
        first = self.surfaces[0]
        references = [str(each) for each in formation_references(self._steps, first)]
        slab = ["the clean slab"] if first.has_clean_slab else []
        return f"Formation energies count from {', '.join(references + slab)}."

    def _notes_on_the_electrode(self) -> Iterator[str]:
        scale = self._options.scale.upper()
        yield f"H+ + e- is the computational hydrogen electrode; U is against the {scale}."
        if unknown := [step.name for step in self.distinct_steps if step.lacks_its_barrier]:
            yield f"That gives no barriers, so none is taken for step {', '.join(unknown)}."
        if STEAM in written_in(self._steps) and not self.surfaces[0].log_pressure(STEAM).any():
            yield "H2O(g) is vapour at 1 bar; the liquid is H2O(l)."

    def _notes_on_slabs_and_gases(self) -> list[str]:
        notes = []
        for each, (name, _) in zip(self.surfaces, self.names, strict=True):
            hosts = each.surface.hosts.values()
            notes += [
                f"Beside {name}, {host.clean} stands for the slab {host.name}." for host in hosts
            ]
            tied = (gas.document for gas in each.gases if not gas.energy_from)
            if sources := {gas.method.name for gas in tied if gas} - {each.surface.method.name}:
                notes.append(f"The gases' Hessians are from {' and '.join(sorted(sources))}.")
            notes += [
                f"On {name}, step {step.name} has no barrier: its transition state is the free "
                f"{each.barrierless[step.transition_state].name} above a site."
                for step in self.distinct_steps
                if step.transition_state in each.barrierless
            ]
            if each.gas_shifts:
                shifts = {f"{gas.name} by {by[0]:+.3f} eV" for gas, by in each.gas_shifts.items()}
                source = ", ".join(sorted(each.gas_sources))
                notes.append(
                    f"At {self._options.temperature[0]:g} K, experiment shifts "
                    f"{', '.join(sorted(shifts))} ({source}; {SOURCE})."
                )
        return list(dict.fromkeys(notes))

    def _names_read(self) -> list[str]:
        """List the species whose molecule goes by another spelling than the one written."""
        graphs = {str(s): graph for each in self.surfaces for s, graph in each.graphs.items()}
        return [
            f"{written} is {graph}"
            for written, graph in graphs.items()
            if not re.match(rf"\(?{re.escape(graph)}\)?([*_]|\([gl]\))", written)
        ]

    def _joined(self, tables: list[DataFrame]) -> DataFrame:
        """Stack one table for each surface, with columns that name the surface and the method."""
        for table, (name, method) in zip(tables, self.names, strict=True):
            table.insert(0, "method", method)
            table.insert(0, "surface", name)
        return concat(tables, ignore_index=True)


@accepts_location
def reaction_energies(
    reactions: Reactions, store: StoreArgument, **options: Any
) -> ReactionEnergies:
    """Evaluate the free energies, barriers and rates of reactions from stored results.

    Parameters
    ----------
    reactions
        Steps as text, the `Path` of a file of steps, or a list of these.
    store
        An open store, or its location.
    **options
        The fields of `ReactionOptions`, such as ``temperature`` in K and ``pressure`` in bar. They
        override the settings among the steps.

    Returns
    -------
    ReactionEnergies
        The tables of steps, species and levels.

    Raises
    ------
    SettingsError
        If a species has no usable result. One error names them all.
    """
    mechanism = read_reactions(reactions)
    settings, steps = ReactionOptions.of(mechanism, options), mechanism.steps
    grid = settings.grid(mechanism)
    calibration = load_calibration(store, settings.calibration) if settings.calibration else None
    surfaces = []
    for surface in find_surfaces(steps, store, settings):
        own = calibration if calibration and calibration.applies_to(surface.first) else None
        surfaces.append(SurfaceEnergies(Resolver(steps, surface, store, settings), grid, own))
    if calibration and not any(each.calibration for each in surfaces):
        raise SettingsError(
            f"calibration {calibration.short_id} is for adsorbates from {calibration.method}, and "
            "none are used; choose that method, or leave it out"
        )
    _check_combinations(surfaces, settings)
    return ReactionEnergies(steps, surfaces)


def condition_title(column: str) -> str:
    """Return the heading, with its unit, of a column of conditions."""
    if column.startswith("pressure_"):
        return f"p({column.removeprefix('pressure_').removesuffix('_bar')})/bar"
    return CONDITIONS.get(column, column)


def reaction_name(row: Row) -> str:
    """Return a row's equation, after its step's name if the user gave one."""
    return row["reaction"] if row["step"].isdigit() else f"{row['step']}: {row['reaction']}"


def _check_combinations(surfaces: list[SurfaceEnergies], options: ReactionOptions) -> None:
    """Refuse a calibration, or the user's energies, for a method that they do not suit."""
    for each in surfaces:
        if not each.calibration:
            continue
        fitting = each.calibration.reference, each.surface.method.name
        others = {each.options.energy_method} - {None, *fitting}
        for gas in filter(None, (gas.energy_from for gas in each.gases)):
            if not any(suits_a_gas(gas.method, name) for name in fitting):
                others.add(gas.method.name)
        if others:
            raise SettingsError(
                f"the calibration is fitted to {each.calibration.reference}, so it does not go "
                f"with energies from {others.pop()}"
            )
    hessians = [gas.document.method for each in surfaces for gas in each.gases if gas.document]
    if options.gas_method and not any(suits_a_gas(each, options.gas_method) for each in hessians):
        logger.warning("%s is unused: no gas is lacking", setting("gas_method"))
    if any(key.startswith(CLEAN_SLAB) for key in options.energy) and len(surfaces) > 1:
        raise SettingsError("the energy of * is that of one slab; evaluate each surface on its own")
    scales = {each.options.energy_method or each.surface.method.model for each in surfaces}
    shared_gases = len({frozenset(each.gas_sources) for each in surfaces}) == 1
    corrects_a_gas = any(each.phase is Phase.GAS for each in surfaces[0].corrections)
    if len(scales) > 1 and (options.energy or (corrects_a_gas and not shared_gases)):
        raise SettingsError(
            "your gas energies and corrections hold for one method; evaluate each on its own, and "
            "overlay them with free_energy_diagram(first, second) in Python"
        )


def _species_rows(energies: SurfaceEnergies) -> Iterator[dict[str, Any]]:
    for species, choice in energies.choices.items():
        name = f"{species} of {species.between}" if species.joins else str(species)
        for row in choice.rows(energies.options.temperature):
            yield {"species": name} | row
