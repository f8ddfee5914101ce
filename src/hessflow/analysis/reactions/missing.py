"""Flows for what a store still lacks: clean slabs, gases, end states, and states at rest."""

from typing import Any

from ase import Atoms
from ase.constraints import FixAtoms
from jobflow import Flow, Job

from hessflow.analysis.reactions import references
from hessflow.analysis.reactions.mending import Mending, clean_slab_jobs
from hessflow.analysis.reactions.options import ReactionOptions
from hessflow.analysis.reactions.surfaces import Surface, find_surfaces
from hessflow.analysis.reactions.transition_states import lowest_end
from hessflow.analysis.slabs import bare_slab, slab_given
from hessflow.errors import SettingsError
from hessflow.flows.references import ReferencesMaker
from hessflow.jobs.vibration import MLVibrationMaker
from hessflow.potentials.names import SURFACE_TASKS, is_potential_name
from hessflow.readers.reactions import Phase, Reactions, Species, read_reactions
from hessflow.readers.reactions.settings import CLEAN_SLAB
from hessflow.readers.reactions.steps import species_in
from hessflow.schemas.single_point import SinglePointDocument
from hessflow.store import ResultStore, accepts_location
from hessflow.structures.constraints import is_fixed
from hessflow.structures.slab import Slab


@accepts_location
def missing_references(
    reactions: Reactions, store: ResultStore, slab: Atoms | None = None, **options: Any
) -> list[Flow]:
    """By default the clean ``slab`` is a stored structure without its adsorbate.

    Keywords are those of `reaction_energies`. No flow runs DFT.
    """
    mechanism = read_reactions(reactions)
    settings, species = ReactionOptions.of(mechanism, options), species_in(mechanism.steps)
    needs_slab = any(step.needs_clean_slab for step in mechanism.steps)
    needs_slab, flows = needs_slab and CLEAN_SLAB not in settings.energy, []
    for surface in find_surfaces(species, store, settings):
        if not surface.is_from_a_potential:
            continue
        stored = references.clean_slabs(surface, store, None) if surface.slab else []
        uses_own_slab = needs_slab and (surface.has_own_geometries or not settings.energy_method)
        gases = {
            each: references.gases(each, surface, store, settings)
            for each in species
            if each.phase is Phase.GAS
        }
        lacking = [each.name for each, found in gases.items() if not found]
        gas_potential = settings.gas_method if surface.method.task in SURFACE_TASKS else None
        if gas_potential and not is_potential_name(gas_potential.lower()):
            lacking, gas_potential = [], None  # they are for DFT to calculate
        start = _clean(surface, slab) if uses_own_slab and not stored else None
        flow = ReferencesMaker(surface.method.name, gas_potential).make_for(lacking, start)
        flow.add_jobs(_end_states(surface, species))
        if not settings.energy_method:  # whose energies are for the geometries as they are
            clean = _slab_to_rest_on(surface, stored, slab)
            flow.add_jobs(Mending(surface, clean, settings.allow).jobs(species, gases))
            flow.add_jobs(clean_slab_jobs(stored, surface) if uses_own_slab else [])
        flows += [flow] * bool(flow.jobs)
    return flows


def _slab_to_rest_on(
    surface: Surface, stored: list[SinglePointDocument], given: Atoms | None
) -> Slab | None:
    """The clean slab, which tells the atoms to relax where the results do not."""
    if stored:
        return references.slab_of(stored[0], surface)
    if given is None or surface.slab is None or surface.slab.fixed is not None:
        return None
    atoms = _clean(surface, given)
    return Slab.of(atoms, is_fixed(atoms))


def _end_states(surface: Surface, species: list[Species]) -> list[Job]:
    """A search finds the minima beside its saddle, but takes no Hessians there."""
    jobs = []
    for each in species:
        is_missing = each.phase is Phase.ADSORBED and each not in surface.results
        if is_missing and (found := lowest_end(each, surface.documents)):
            saddle, atoms = found
            frozen = saddle.search.settings.freeze_slab
            maker = MLVibrationMaker(surface.method.name, relax=True, freeze_slab=frozen)
            source = f"{each} beside {saddle.source or saddle.short_id}"
            jobs.append(maker.make(atoms, saddle.adsorbate_indices, source=source))
    return jobs


def _clean(surface: Surface, given: Atoms | None) -> Atoms:
    assert surface.slab is not None
    atoms, fixed = bare_slab(surface.first), surface.slab.fixed
    if given is not None and fixed is None:
        atoms, fixed = given.copy(), is_fixed(given)
        if not all(Slab.of(atoms, fixed).matches(slab_given(each)) for each in surface.documents):
            raise SettingsError(
                f"the slab is not the one under {surface.first.short_id}: its atoms, its cell or "
                "the positions of its fixed atoms differ"
            )
    if fixed is None:
        raise SettingsError(
            f"the results on {surface.name} do not tell which slab atoms were relaxed; give the "
            "clean slab, with the same atoms fixed, as --slab FILE"
        )
    atoms.set_constraint(FixAtoms(mask=fixed))
    return atoms
