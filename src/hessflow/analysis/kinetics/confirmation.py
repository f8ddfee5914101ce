"""A study's kinetics before and after DFT has confirmed some of its states."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from pandas import DataFrame

from hessflow.analysis.columns import Row
from hessflow.analysis.export import records
from hessflow.analysis.kinetics.results import ReactionKinetics, reaction_kinetics
from hessflow.analysis.reactions.confirmed import DFTResults, Filter, MixedEnergies
from hessflow.analysis.reactions.energy_scales import suits_a_gas
from hessflow.analysis.reactions.results import ReactionEnergies
from hessflow.analysis.reactions.states import species_name, state_table
from hessflow.errors import SettingsError, action, setting
from hessflow.readers.reactions import Reactions, Species
from hessflow.schemas.confirmation import CONFIRMS, SET_UP, has_set_up, scale_of_lattice
from hessflow.schemas.document import Document, values_by_name
from hessflow.store import ResultStore, StoreArgument, accepts_location

CONFIRMED, FLAGGED, UNCONFIRMED = "confirmed", "flagged", "unconfirmed"  # a state's status
COMPARED = "turnover_per_s", "apparent_activation_ev", "controlling_step", "most_abundant", "flags"
MIXING = (
    "Gases, clean slabs and confirmed states have DFT's energies and frequencies. Each other state "
    "is the potential's, shifted so that the steps' energies and barriers change least, by least "
    "squares. Every cycle therefore adds up to DFT's gas reaction."
)


class Confirmation:
    """A steady state by a potential, and again with the states that DFT has confirmed.

    Attributes
    ----------
    before, after : ReactionKinetics
        By the potential alone, and with DFT. A surface whose gases or clean slab DFT still lacks
        is the same in both.
    dft : list of DFTResults
        What DFT has calculated for each surface.
    errors : dict
        Why a DFT calculation failed, by the id of the result that it was to confirm. Only
        `run_confirmation` fills it.
    """

    def __init__(self, before: ReactionKinetics, store: ResultStore, accepts: Filter) -> None:
        check_confirmable(before)
        self.before, self.errors = before, dict[str, str]()
        self.dft = [DFTResults.of(each, store, accepts) for each in before.energies.surfaces]

    @cached_property
    def after(self) -> ReactionKinetics:
        before = self.before
        if not any(each.can_mix for each in self.dft):
            return before
        steps = before.energies.surfaces[0].resolver.steps
        energies = ReactionEnergies(steps, [each.energies() for each in self.dft])
        return ReactionKinetics(before.model, energies, before.product, before.energy_error)

    @cached_property
    def effects(self) -> list[dict[Species, float]]:
        """For each surface, each state's largest effect at any condition, before or after."""
        found = []
        for dft, *both in zip(self.dft, self.before.surfaces, self.after.surfaces, strict=True):
            effects = np.nan_to_num(np.vstack([e.effects(self.before.product_index) for e in both]))
            largest = (max(column, key=abs) for column in effects.T.tolist())
            by_state = zip(both[0].states, largest, strict=True)
            found.append({s: effect for s, effect in by_state if s.has_slab and s in dft.found})
        return found

    @cached_property
    def summary(self) -> DataFrame:
        """One row for each surface and condition, with ``before_`` and ``after_`` columns."""
        before, after = self.before.summary, self.after.summary
        table = before[["surface", "method", *self.before.conditions, "product"]].copy()
        table.insert(2, "after_method", after["method"])
        for name in COMPARED:
            table[f"before_{name}"], table[f"after_{name}"] = before[name], after[name]
        return table

    @cached_property
    def states(self) -> DataFrame:
        """One row for each surface and gas, clean slab or state: whether DFT has confirmed it.

        docs/confirm.md lists the columns.
        """
        return DataFrame([row for number in range(len(self.dft)) for row in self._rows(number)])

    def records(self) -> list[Row]:
        """Return the rows of `summary`, each with its surface's `states` and both steady states."""
        states, both = records(self.states), (self.before.records(), self.after.records())
        return [
            {key: row[key] for key in row if key.partition("_")[0] not in ("before", "after")}
            | {"before": before, "after": after}
            | {"states": [s for s in states if all(s[k] == row[k] for k in ("surface", "method"))]}
            for row, before, after in zip(records(self.summary), *both, strict=True)
        ]

    @property
    def notes(self) -> list[str]:
        """How the two methods were mixed and on which lattice, for a caption."""
        notes, options = [], self.before.energies.surfaces[0].options
        surfaces = self.before.energies.names, self.dft, self.after.energies.surfaces
        for (name, _), dft, after in zip(*surfaces, strict=True):
            if isinstance(after, MixedEnergies):
                notes += [MIXING, f"On {name}, DFT's lattice is {_lattice(after.scale)}."]
                notes += [
                    f"On {name}, DFT has not checked that step {step.name} has no barrier."
                    for step in self.before.model.steps
                    if step.transition_state in after.barrierless
                ]
            elif dft.documents:
                lacking = (_name(each, dft) for each in dft.references if not dft.usable(each))
                notes.append(f"On {name} no DFT energy is used until it has {', '.join(lacking)}.")
        if notes and options.correction:
            notes.append("Your corrections are added to DFT's energies too.")
        if notes and options.energy:
            notes.append("The energies that you gave are on the potential's scale, and not DFT's.")
        return list(dict.fromkeys(notes))

    def _rows(self, number: int) -> Iterator[Row]:
        dft, effects = self.dft[number], self.effects[number]
        surface, method = self.before.energies.names[number]
        before, after = (_formation(each.energies, number) for each in (self.before, self.after))
        for species in [*dft.references, *sorted(effects, key=lambda each: -abs(effects[each]))]:
            name, usable = _name(species, dft), dft.usable(species)
            best = dft.best(species)
            result, id = best and best.document, dft.potential.choices[species].ids[0]
            yield {
                "surface": surface,
                "method": method,
                "state": name,
                "id": id or None,
                "effect": effects.get(species, np.nan),
                "status": CONFIRMED if usable else FLAGGED if best else UNCONFIRMED,
                "dft_id": result and result.id,
                "dft_method": result and result.method.name,
                "dft_calls": result.provenance.force_calls if result else 0,
                "flags": best.flags if best else [],
                "before_formation_gibbs_ev": before.get(name, np.nan),
                "after_formation_gibbs_ev": after.get(name, np.nan),
                "error": self.errors.get(id),
            }


@accepts_location
def confirmed_kinetics(
    reactions: Reactions, store: StoreArgument, dft: str | None = None, **options: Any
) -> Confirmation:
    """Compare a potential's steady state with the one that DFT's stored confirmations give.

    Parameters
    ----------
    reactions, store, **options
        As for `reaction_kinetics`.
    dft
        The DFT method's name, or the id of one of its results, which also fixes its settings and
        its lattice. The default is whichever was used last on each surface.

    Returns
    -------
    Confirmation
        The kinetics before and after, and which states are confirmed. Nothing is calculated.
    """
    before = reaction_kinetics(reactions, store, **options)
    confirmation = Confirmation(before, store, _filter_for(dft, store))
    if dft and not any(each.documents for each in confirmation.dft):
        raise SettingsError(f"{dft} has confirmed none of these states; run {action('confirm')}")
    return confirmation


@accepts_location
def confirmations(store: StoreArgument) -> DataFrame:
    """List the results of potentials that DFT has calculated again to confirm a study.

    Parameters
    ----------
    store
        An open store, or its location. Only its summaries are read.

    Returns
    -------
    pandas.DataFrame
        The potential's ``short_id``, and DFT's ``dft_id``, ``dft_method``, ``dft_calls`` and
        ``flags``. Whether a result counts in a mechanism is told by `confirmed_kinetics`.
    """
    fields = ["label_pairs", "is_dft", "id", "method", "force_calls", "flags"]
    found = store.summaries(Document, fields=fields)
    rows = [
        (confirmed, *rest)
        for pairs, is_dft, *rest in zip(*map(found.get, fields), strict=True)
        if is_dft
        for confirmed in values_by_name(pairs).get(CONFIRMS, ())
    ]
    return DataFrame(
        sorted(rows), columns=["short_id", "dft_id", "dft_method", "dft_calls", "flags"]
    )


def _filter_for(dft: str | None, store: ResultStore) -> Filter:
    if dft is None:
        return lambda *_: True
    if not (len(dft) >= 4 and set(dft) <= set("0123456789abcdef")):
        return lambda each, _: suits_a_gas(each.method, dft)
    example = store.get(dft)
    if not (isinstance(example, Document) and SET_UP in example.labels):
        raise SettingsError(
            f"{dft} confirms no result; give {setting('dft')} the id of one that does"
        )
    set_up = values_by_name(example.label_pairs)[SET_UP][-1]
    return lambda each, _: has_set_up(each, set_up, scale_of_lattice(example))


def check_confirmable(kinetics: ReactionKinetics) -> None:
    """Refuse kinetics that are not a potential's own."""
    for energies in kinetics.energies.surfaces:
        if energies.options.energy_method:
            raise SettingsError(
                f"DFT relaxes each state that it confirms; leave out {setting('energy_method')}"
            )
        if not energies.surface.is_from_a_potential:
            raise SettingsError(
                f"the results of {energies.surface.method.name} are DFT's already; name the "
                f"potential with {setting('method')}"
            )


def _formation(energies: ReactionEnergies, number: int) -> dict[str, float]:
    """Return each species' free energy of formation on one surface, at the first temperature."""
    table = state_table(energies.distinct_steps, energies.surfaces[number])
    first = table.drop_duplicates("species")
    return dict(zip(first["species"], first["formation_gibbs_ev"], strict=True))


def _name(species: Species, dft: DFTResults) -> str:
    return species_name(species, dft.potential.resolver.steps)


def _lattice(scale: float) -> str:
    return "the potential's" if scale == 1 else f"{scale:.4f} times the potential's"
