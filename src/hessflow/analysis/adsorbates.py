"""The surfaces in a store, and the adsorbates on one of them in order of free energy.

Slabs, gases and flags are judged by the same code as for reactions, so the numbers are theirs.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from ase.formula import Formula
from pandas import DataFrame

from hessflow import defaults
from hessflow.analysis.conditions import Conditions
from hessflow.analysis.gibbs import Motions, gibbs_terms
from hessflow.analysis.reactions.adsorption_scale import REFERENCE_GASES
from hessflow.analysis.reactions.candidates import Candidate, check_scales
from hessflow.analysis.reactions.experiment import composition_of, independent_rows
from hessflow.analysis.reactions.options import ReactionOptions
from hessflow.analysis.reactions.resolver import Resolver
from hessflow.analysis.reactions.surfaces import Surface, grouped_by_surface, is_ordinary
from hessflow.errors import SettingsError, action, setting
from hessflow.readers.reactions import Phase, Species, Step
from hessflow.readers.reactions.steps import SITE, atoms_in, format_side, standard_name
from hessflow.schemas.document import ID_LENGTH, values_by_name
from hessflow.schemas.flags import Flag
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.store import ResultStore, StoreArgument, accepts_location

Summaries = dict[str, list[Any]]

FIELDS = (
    *("id", "kind", "formula", "adsorbate", "adsorbate_formula", "method"),
    *("energy_ev", "flags", "label_pairs", "site"),
)
COLUMNS = (
    *("rank", "id", "adsorbate", "site", "reaction", "delta_e_ev", "delta_g_ev"),
    *("relative_gibbs_ev", "flags"),
)
ONE = Fraction(1)


class Minimum(NamedTuple):
    """What a summary tells of an adsorbate's result. ``label`` is that of its surface."""

    id: str
    adsorbate: str
    site: str
    energy_ev: float | None
    is_flagged: bool
    label: str


class SlabIndex:
    """A store's minima by their slab's formula and their method, from ``summaries`` alone."""

    def __init__(self, summaries: Summaries) -> None:
        self._minima: dict[tuple[str, str], list[Minimum]] = defaultdict(list)
        self.gases: set[str] = set()
        for id, kind, formula, name, own, method, energy, flags, labels, site in zip(
            *map(summaries.__getitem__, FIELDS), strict=True
        ):
            if kind == "minimum":
                label = values_by_name(labels).get("surface", [""])[-1] if labels else ""
                found = Minimum(id, name, site, energy, bool(flags), label)
                self._minima[_slab_formula(formula, own), method].append(found)
            elif kind == "gas":
                self.gases.add(name)

    @classmethod
    def of(cls, store: ResultStore, **filters: Any) -> "SlabIndex":
        return cls(store.summaries(fields=FIELDS, **filters))

    def beside(self, document: VibrationDocument) -> list[Minimum]:
        """Return the minima that may be on this result's surface."""
        slab = _slab_formula(document.formula, document.adsorbate_formula)
        return self._minima.get((slab, document.method.name), [])

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of `list_surfaces`."""
        rows = []
        for (formula, method), minima in self._minima.items():
            by_label = defaultdict(list)
            for each in sorted(minima, key=lambda each: (each.is_flagged, each.id)):
                by_label[each.label].append(each)
            if len(by_label) == 2 and "" in by_label:  # most likely all are on the labelled one
                by_label[max(by_label)] += by_label.pop("")
            rows += [
                {
                    "id": own[0].id,
                    "surface": label or formula,
                    "formula": formula,
                    "method": method,
                    "results": len(own),
                    "flagged": sum(each.is_flagged for each in own),
                    "adsorbates": sorted({each.adsorbate for each in own}, key=_by_size),
                }
                for label, own in by_label.items()
            ]
        return sorted(rows, key=lambda row: (row["surface"], row["flagged"], row["method"]))


def _by_size(name: str) -> tuple[int, str]:
    return len(name), name


@lru_cache(100_000)
def _slab_formula(formula: str, adsorbate: str) -> str:
    whole, own = (
        Counter({symbol: int(n or 1) for symbol, n in re.findall(r"([A-Z][a-z]?)(\d*)", each)})
        for each in (formula, adsorbate)
    )
    return Formula.from_dict(whole - own).format("metal")


@accepts_location
def list_surfaces(store: StoreArgument, **filters: Any) -> DataFrame:
    """List the surfaces that have adsorbates, once for each method.

    They are told apart by their formula and their ``surface`` label. `rank_adsorbates` also
    compares the atoms' places, and names any other slab that has the same formula.

    Parameters
    ----------
    store
        An open store, a file or a URI.
    **filters
        Those of ``store.find``.

    Returns
    -------
    pandas.DataFrame
        The ``id`` of a result on each, its ``surface``, ``formula`` and ``method``, how many
        ``results`` it has and how many are ``flagged``, and its ``adsorbates``.
    """
    return DataFrame(SlabIndex.of(store, **filters).rows)


@dataclass(frozen=True)
class AdsorbateRanking:
    """The adsorbates on one slab, by one method.

    Attributes
    ----------
    table
        One row for each result. ``delta_e_ev`` and ``delta_g_ev`` are those of its ``reaction``,
        which forms it from gases at 1 bar and the clean slab, and give its ``rank``. Where those
        are lacking there is only ``relative_gibbs_ev``, above the same adsorbate's lowest result.
        A flagged result has no numbers unless they were asked for.
    references
        The results of the clean slab and the gases that were used, by name.
    notes
        Why some rows have no rank, and what was left out.
    lookalikes
        The other surfaces with this formula and method, whose energies do not mix with these.
    unread
        How many results that may be on this surface were past the limit.
    """

    surface: Surface
    conditions: Conditions
    table: DataFrame
    references: dict[str, str]
    notes: list[str]
    lookalikes: list[Surface]
    unread: int

    @property
    def caption(self) -> str:
        """The surface, the method and the conditions."""
        thermal = f"{self.conditions.temperature:g} K, {self.conditions.rule} rule"
        return f"{self.surface.name}, {self.surface.method.name}, {thermal}"


@accepts_location
def rank_adsorbates(
    store: StoreArgument,
    surface: str,
    *,
    temperature: float = defaults.TEMPERATURE,
    rule: str = "floor",
    reference_gases: Sequence[str] | str = (),
    flagged: bool = False,
) -> AdsorbateRanking:
    """Rank the adsorbates on one surface by the free energy of forming them from gases.

    Parameters
    ----------
    store
        An open store, a file or a URI.
    surface
        Its name or formula in `list_surfaces`, or the id of any result on it.
    temperature, rule
        Of the Gibbs corrections; in K.
    reference_gases
        To count from first. The rest are stored gases: H2, H2O, CO and N2, then the smallest.
    flagged
        Rank flagged results too.

    Returns
    -------
    AdsorbateRanking
        Its ``table`` has a row for each result.
    """
    index = SlabIndex.of(store)
    named = [row for row in index.rows if surface in (row["surface"], row["formula"])]
    if named[1:]:
        listed = "".join(f"\n  {r['id'][:ID_LENGTH]}  {r['surface']}; {r['method']}" for r in named)
        raise SettingsError(f"{surface} is several surfaces or methods; give an id:{listed}")
    if not named and not re.fullmatch(r"[0-9a-fA-F]+", surface):
        raise SettingsError(f"no surface is called {surface!r}; {action('surfaces')} lists them")
    conditions = Conditions.checked(temperature=temperature, rule=rule)
    id = named[0]["id"] if named else surface
    return ranking_of(id, store, index, conditions, reference_gases, flagged)


def ranking_of(
    id: str,
    store: ResultStore,
    index: SlabIndex,
    conditions: Conditions,
    gases: Sequence[str] | str = (),
    flagged: bool = False,
    most: int | None = None,
) -> AdsorbateRanking:
    """As `rank_adsorbates`, reading only the ``most`` results that are likeliest to lead."""
    example = store.get(id)
    if not isinstance(example, VibrationDocument) or example.kind is Kind.GAS:
        raise SettingsError(f"{id} is no adsorbate on a surface; {action('surfaces')} lists them")
    minima = _likeliest_first(index.beside(example), example)
    documents = sorted(store.get_all([each.id for each in minima[:most]]), key=lambda d: d.id)
    ordinary = list(filter(is_ordinary, documents))
    own = [] if any(each.id == example.id for each in ordinary) else [example]
    surfaces = grouped_by_surface([(_adsorbed(each.species), each) for each in ordinary + own])
    surface = next(s for s in surfaces if any(each.id == example.id for each in s.documents))
    for stranger in own:  # which only told the surface
        surface.results[_adsorbed(stranger.species)].remove(stranger)
    surface.results = {species: found for species, found in surface.results.items() if found}

    options = ReactionOptions.checked(rule=conditions.rule, allow=list(Flag) if flagged else ())
    energies = _Energies(surface, store, options, conditions)
    wanted = re.split(r"[\s,;]+", gases.strip()) if isinstance(gases, str) else gases
    energies.choose_gases([standard_name(g.removesuffix("(g)")) for g in wanted if g], index.gases)
    table = DataFrame(list(energies.rows()), columns=COLUMNS)
    table = table.astype(dict.fromkeys(COLUMNS[5:8], float))
    table["site"] = table["id"].map({each.id: each.site for each in minima})  # slow to work out
    order = table.assign(is_out=table["relative_gibbs_ev"].isna())
    keys = ["is_out", "delta_g_ev", "adsorbate", "relative_gibbs_ev", "id"]
    table = table.loc[order.sort_values(keys).index].reset_index(drop=True)
    table["rank"] = table["delta_g_ev"].rank(method="first").astype("Int64")
    notes = list(energies.notes(table))
    if left_out := len(documents) - len(ordinary):
        notes.append(f"Results with an isotope or a charge are left out: {left_out}.")
    references = {str(name): each.id for name, (each, _) in energies.references.items()}
    lookalikes = [each for each in surfaces if each is not surface]
    unread = len(minima) - len(minima[:most])
    return AdsorbateRanking(surface, conditions, table, references, notes, lookalikes, unread)


def _adsorbed(name: str) -> Species:
    return Species(Phase.ADSORBED, name, written=f"({name})*" if "+" in name else f"{name}*")


def _gas(name: str) -> Species:
    return Species(Phase.GAS, name, written=f"{name}(g)")


def _likeliest_first(minima: list[Minimum], example: VibrationDocument) -> list[Minimum]:
    """Each adsorbate's lowest unflagged result with the example's label, then its second, …"""
    label = values_by_name(example.label_pairs).get("surface", [""])[-1]
    seen, places = Counter[tuple[bool, str]](), {}
    for each in sorted(minima, key=lambda each: (each.is_flagged, each.energy_ev or 0)):
        is_elsewhere = each.label != label
        seen[is_elsewhere, each.adsorbate] += 1
        places[each.id] = each.id != example.id, is_elsewhere, seen[is_elsewhere, each.adsorbate]
    return sorted(minima, key=lambda each: places[each.id])


class _Energies:
    """The free energies of a surface's adsorbates, and of what they are formed from."""

    def __init__(
        self, surface: Surface, store: ResultStore, options: ReactionOptions, conditions: Conditions
    ) -> None:
        self._surface, self._store, self._options = surface, store, options
        self._conditions = conditions
        steps = [Step("", {SITE: ONE}, {each: ONE}) for each in surface.results]
        self._found, self._lacking = Resolver(steps, surface, store, options).resolved
        self.references: dict[Species, tuple[Candidate, float]] = {}
        if usable := self._usable(self._found.get(SITE, [])):
            self.references[SITE] = min(usable, key=lambda each: each[1])

    @property
    def _remedy(self) -> str:
        if self._surface.is_from_a_potential:
            return f"{action('references')} calculates the slab and the gases of a step"
        return f"{action('dft')} and {action('import')} add slabs and gases"

    def _usable(self, candidates: list[Candidate]) -> list[tuple[Candidate, float]]:
        """Return those that no flag keeps out, each with its G."""
        usable = [each for each in candidates if not each.refused_flags(self._options.allow)]
        documents = (each.document for each in usable)
        vibrating = [each for each in documents if isinstance(each, VibrationDocument)]  # or slabs
        motions = [replace(Motions.of(each, self._conditions), over_map=None) for each in vibrating]
        corrections = gibbs_terms(motions, self._conditions)[-1] if motions else [0] * len(usable)
        return [(each, each.energy + g) for each, g in zip(usable, corrections, strict=True)]

    def choose_gases(self, wanted: list[str], stored: set[str]) -> None:
        """Take each gas that cannot be made from those before it, and that this method has."""
        elements = {*atoms_in(dict.fromkeys(self._surface.results, ONE)), "H"}  # O* is H2O less H2

        def precedence(name: str) -> tuple[int, int, int, str]:
            atoms = atoms_in({_gas(name): ONE})
            size = int(sum(atoms.values()))  # a lone atom is nobody's reference
            usual = (*REFERENCE_GASES, name).index(name)
            return usual, size if size > 1 else 1000, len(atoms), name  # O2 before NO

        fitting = [name for name in stored if elements.issuperset(atoms_in({_gas(name): ONE}))]
        chosen: dict[Species, tuple[Candidate, float]] = {}
        for name in dict.fromkeys([*wanted, *sorted(fitting, key=precedence)]):
            gas = _gas(name)
            if len(independent_rows(composition_of([*chosen, gas]))) == len(chosen):
                continue
            steps = [Step("", {gas: ONE}, {gas: ONE})]
            found, lacking = Resolver(steps, self._surface, self._store, self._options).resolved
            if gas not in lacking:
                chosen[gas] = min(self._usable(found[gas]), key=lambda each: each[1])
            elif name in wanted:
                raise SettingsError(
                    f"{self._surface.method.name} has no usable result for {gas}; {self._remedy}"
                )
        check_scales({gas: [each] for gas, (each, _) in chosen.items()}, are_paired=False)
        if SITE in self.references:
            self.references |= chosen
        used = {each for name in self._surface.results for each in self._reactants(name) or ()}
        self.references = {s: each for s, each in self.references.items() if s in {*used, SITE}}

    def _reactants(self, adsorbate: Species) -> dict[Species, Fraction] | None:
        """Return the gases and the site that form it, with negative counts for by-products."""
        if not (gases := [each for each in self.references if each != SITE]):
            return None
        *basis, atoms = composition_of([*gases, adsorbate])
        counts = np.linalg.lstsq(np.transpose(basis), atoms)[0]
        if not np.allclose(counts @ np.array(basis), atoms):
            return None
        exact = (Fraction(each).limit_denominator(1000) for each in counts)
        return {gas: n for gas, n in zip(gases, exact, strict=True) if n} | {SITE: ONE}

    def rows(self) -> Iterator[dict[str, Any]]:
        for species, documents in self._surface.results.items():
            candidates = {each.id: each for each in self._found.get(species, [])}
            gibbs = {each.id: g for each, g in self._usable(list(candidates.values()))}
            reactants = self._reactants(species) or {}
            used = [(float(n), *self.references[each]) for each, n in reactants.items()]
            for document in documents:
                own = candidates.get(document.id)
                flags = [*(own or document).flags, *(f for _, each, _ in used for f in each.flags)]
                row: dict[str, Any] = {"id": document.id, "adsorbate": str(species)}
                row["flags"] = list(dict.fromkeys(map(str, flags)))
                if own and own.id in gibbs:
                    row["relative_gibbs_ev"] = gibbs[own.id] - min(gibbs.values())
                if own and own.id in gibbs and used:
                    row["reaction"] = _equation(reactants, species)
                    row["delta_e_ev"] = own.energy - sum(n * each.energy for n, each, _ in used)
                    row["delta_g_ev"] = gibbs[own.id] - sum(n * g for n, _, g in used)
                yield row

    def notes(self, table: DataFrame) -> Iterator[str]:
        """Say why rows have no rank."""
        is_out = table["relative_gibbs_ev"].isna()
        apart = table["adsorbate"][table["rank"].isna() & ~is_out].unique()
        if len(apart) and SITE not in self.references:
            yield (
                "Only the sites of one adsorbate are compared, because the clean slab has no "
                f"usable energy from this method; {self._remedy}."
            )
        elif len(apart):
            yield (
                f"The gases that this method has cannot form {', '.join(apart)}, so only the "
                f"sites of each are compared; {self._remedy}."
            )
        has_no_energy = [each.id for each in self._surface.documents if each.energy_ev is None]
        if has_no_energy:
            yield f"Results that were imported without an energy have no G: {len(has_no_energy)}."
        if is_out.sum() > len(has_no_energy):
            yield f"Flagged results have no numbers; {setting('flagged', True)} ranks them too."


def _equation(reactants: dict[Species, Fraction], adsorbate: Species) -> str:
    left = {each: n for each, n in reactants.items() if n > 0}
    right = {adsorbate: ONE} | {each: -n for each, n in reactants.items() if n < 0}
    return f"{format_side(left)} -> {format_side(right)}"
