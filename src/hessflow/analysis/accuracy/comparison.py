"""How far each method's Hessians, and simple baselines, lie from a reference's."""

import logging
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hessflow import defaults
from hessflow.analysis.accuracy.calibration import cross_validated
from hessflow.analysis.accuracy.pairing import Pairing, pair, spectra_of
from hessflow.analysis.conditions import Conditions
from hessflow.analysis.lookup import published_table
from hessflow.arrays import Floats, Ints, Mask
from hessflow.errors import SettingsError, setting
from hessflow.physics.thermo import ModeRule, Spectra
from hessflow.schemas.vibration import Kind
from hessflow.store import ResultStore, StoreArgument, accepts_location

METRICS = (
    "eigenvalue_mae_ev_per_a2",
    "frequency_mae_cm",
    "lowest_frequency_mae_cm",
    "zpe_mae_ev",
    "cp_integral_mae_ev",
    "ts_mae_ev",
    "gibbs_mae_ev",
)
_COLUMNS = [
    "kind",
    "method",
    "n",
    *(name + end for name in METRICS for end in ("", "_low", "_high")),
    "ranked",
]
FEWEST = 5  # systems; with fewer, neither a ranking nor a bootstrap means much
ON_TRAINING_SET = " on its training set"
_RESAMPLES = (10, 100)  # a thousand, in blocks that bound the memory
_MOST_KEPT = 50_000  # systems whose weights, 200 MB, are kept for the next method

logger = logging.getLogger(__name__)


class Prediction(NamedTuple):
    """What a method or a baseline predicts for some of the reference's systems.

    Attributes
    ----------
    systems
        Their rows among the references.
    spectra, terms
        The predicted modes, and ZPE, ∫Cp dT, TS and G as (4, system) in eV.
    """

    systems: Ints
    spectra: Spectra
    terms: Floats

    @classmethod
    def of(cls, systems: Ints, spectra: Spectra, conditions: Conditions) -> "Prediction":
        return cls(systems, spectra, spectra.terms(conditions.temperature, conditions.rule))

    def on(self, is_wanted: Mask) -> "Prediction":
        """Return the part for some of the references, which a mask over all of them gives."""
        kept = np.flatnonzero(is_wanted[self.systems])
        return Prediction(self.systems[kept], self.spectra.take(kept), self.terms[:, kept])


def _baselines(
    truths: pd.DataFrame, truth: Prediction, conditions: Conditions
) -> Iterator[tuple[str, Prediction]]:
    """What one would predict with no potential, from other references or the published table."""
    groups = truths.groupby("group").ngroup().to_numpy()
    others = np.bincount(groups)[groups] - 1
    if len(systems := np.flatnonzero(others)):
        yield "mean per adsorbate", _mean_of_others(truth, groups, systems)
        # Structure keys are hashes, so the next of a group in their order is a random one.
        order = systems[np.argsort(groups[systems], kind="stable")]
        first = np.searchsorted(groups[order], groups[order])
        adopted = order[first + (np.arange(len(order)) - first + 1) % (others[order] + 1)]
        yield (
            "adopt a value",
            Prediction(order, truth.spectra.take(adopted), truth.terms[:, adopted]),
        )
    table = published_table()
    listed = truths["species"].isin(table) & (truths["kind"] == Kind.MINIMUM)
    if len(systems := np.flatnonzero(listed)):
        frequencies = np.concatenate([table[name] for name in truths["species"][listed]])
        shape = truth.spectra.take(systems)
        spectra = Spectra(shape.sizes, shape.is_saddle, np.nan * frequencies, frequencies)
        yield "published lookup", Prediction.of(systems, spectra, conditions)


def _mean_of_others(truth: Prediction, groups: Ints, systems: Ints) -> Prediction:
    """The terms are averaged themselves, as in the paper, not taken from the mean frequencies."""

    def others(values: Floats, bins: Ints) -> Floats:
        return (np.bincount(bins, values)[bins] - values) / (np.bincount(bins)[bins] - 1)

    own, groups = truth.spectra.take(systems), groups[systems]
    rank = np.arange(own.sizes.sum()) - np.repeat(own.starts, own.sizes)
    bins = np.repeat(groups, own.sizes) * own.sizes.max() + rank
    spectra = Spectra(
        own.sizes, own.is_saddle, others(own.eigenvalues, bins), others(own.frequencies, bins)
    )
    return Prediction(
        systems, spectra, np.array([others(term, groups) for term in truth.terms[:, systems]])
    )


@dataclass(frozen=True)
class Comparison:
    """The errors of each method against a reference.

    Attributes
    ----------
    table
        One row per kind and method: ``n``, and each error, such as ``gibbs_mae_ev``, with the
        ``_low`` and ``_high`` ends of its 95% interval. The rows of one kind that are ``ranked``
        rest on the same systems.
    notes
        Which systems were set aside for that, and which rows were left out for having too few.
    counts
        By method, how many results were paired, unpaired and excluded, and why.
    references
        One row per reference result that was used.
    pairs
        One row per method and system, with both ids, Gibbs corrections and lowest frequencies.
    """

    reference: str
    conditions: Conditions
    table: pd.DataFrame
    notes: list[str]
    counts: dict[str, dict[str, int]]
    references: pd.DataFrame
    pairs: pd.DataFrame
    truth: Prediction
    predictions: dict[str, Prediction]


@accepts_location
def compare(
    store: StoreArgument,
    reference: str | None = None,
    methods: Sequence[str] | str = (),
    *,
    temperature: float = defaults.TEMPERATURE,
    rule: str = "floor",
    calibrated: bool = False,
    flagged: bool = False,
    trained: bool = False,
    **filters: Any,
) -> Comparison:
    """Measure the errors of each method's Hessians, and of simple baselines, against a reference.

    Parameters
    ----------
    store
        An open store, a file or a URI.
    reference
        The method that counts as the truth. The default is the store's one DFT method.
    methods
        The methods to score. The default is all others.
    temperature, rule
        The temperature in K and the `ModeRule` of the Gibbs corrections.
    calibrated
        Add each method as calibrated without the adsorbate in question.
    flagged
        Keep flagged results.
    trained
        Add a fine-tuned model's training systems, on which it is not scored, as rows of their own.
    **filters
        Which results to use; see `Filters`.

    Returns
    -------
    Comparison
        The errors as a table, and the pairs of results behind them.
    """
    if rule == ModeRule.HINDERED:
        raise SettingsError("the hindered rule needs each system's barrier; choose another rule")
    conditions = Conditions.checked(temperature=temperature, rule=rule)
    methods = filters.pop("method", None) or methods
    methods = [methods] if isinstance(methods, str) else methods
    pairing = pair(store, reference, methods, flagged, **filters)
    return compare_pairs(store, pairing, conditions, calibrated, trained)


def compare_pairs(
    store: ResultStore,
    pairing: Pairing,
    conditions: Conditions,
    calibrated: bool = False,
    trained: bool = False,
) -> Comparison:
    """As `compare`, for results that are paired already."""
    truths = pairing.truths
    if truths.empty:
        raise SettingsError(
            f"all those results of {pairing.reference} are flagged; try {setting('flagged', True)}"
        )
    truth = Prediction.of(np.arange(len(truths)), spectra_of(truths), conditions)
    systems = truths[["kind", "formula", "species"]]
    known = {"id": truths["id"]} | _headline(truth)
    both = systems.assign(**{f"reference_{name}": values for name, values in known.items()})
    predictions, pairs = {}, []
    for name, own, spectra in _predicted(store, pairing, calibrated, trained):
        predictions[name] = found = Prediction.of(own["truth"].to_numpy(), spectra, conditions)
        columns = {"method": name, "id": own["id"].to_numpy()} | _headline(found)
        pairs.append(both.iloc[found.systems].assign(**columns))
    table, notes = _ranking(predictions, dict(_baselines(truths, truth, conditions)), truth)
    return Comparison(
        reference=pairing.reference,
        conditions=conditions,
        table=table,
        notes=notes,
        counts=pairing.counts,
        references=systems.assign(**known),
        pairs=pd.concat(pairs, ignore_index=True) if pairs else pd.DataFrame(),
        truth=truth,
        predictions=predictions,
    )


def _predicted(
    store: ResultStore, pairing: Pairing, calibrated: bool, trained: bool
) -> Iterator[tuple[str, pd.DataFrame, Spectra]]:
    seen = {method + ON_TRAINING_SET: own for method, own in pairing.trained.items()}
    for method, own in (pairing.pairs | (seen if trained else {})).items():
        if own.empty:
            continue
        yield method, own, spectra_of(own, pairing.truths["kind"].iloc[own["truth"]])
        if calibrated and method not in seen:
            try:
                yield f"{method} calibrated", own, cross_validated(store, pairing, method)
            except SettingsError as too_few:
                logger.warning("%s", too_few)


def _headline(prediction: Prediction) -> dict[str, Floats]:
    lowest = prediction.spectra.frequencies[prediction.spectra.starts]
    return {"gibbs_correction_ev": prediction.terms[3], "lowest_frequency_cm": lowest}


def _ranking(
    methods: dict[str, Prediction], baselines: dict[str, Prediction], truth: Prediction
) -> tuple[pd.DataFrame, list[str]]:
    """Score each kind's rows on the systems that they share; also say what that left out."""
    everything, is_saddle = methods | baselines, truth.spectra.is_saddle
    kinds = (Kind.MINIMUM, "minima", ~is_saddle), (Kind.TRANSITION_STATE, "saddles", is_saddle)
    rows, notes = [], []
    for kind, plural, is_of_kind in kinds:
        covers = {}
        for name, each in everything.items():
            if (own := is_of_kind & np.isin(truth.systems, each.systems, kind="table")).any():
                covers[name] = own
        apart = {name: covers.pop(name) for name in [*covers] if name.endswith(ON_TRAINING_SET)}
        common, too_few = _common_systems(covers, methods, is_of_kind)
        ranked = {name: common for name in covers if name not in too_few}
        for name, systems in (ranked | apart).items():
            scores = _scores(everything[name].on(systems), truth)
            rows.append([kind.value, name, int(systems.sum()), *scores, name in ranked])
        if any(covers[name].sum() > common.sum() for name in ranked):
            notes.append(
                f"The rows are ranked on the {common.sum()} of {is_of_kind.sum()} {plural} that "
                "all of them cover."
            )
        if len(ranked) > 1 and common.sum() < FEWEST:
            notes.append(
                f"With fewer than {FEWEST} {plural} there is no interval, and the order of their "
                "rows may be chance."
            )
        if too_few:
            counted = ", ".join(f"{name} ({count})" for name, count in too_few.items())
            notes.append(f"Left out for too few {plural} in common with the rest: {counted}.")
    order, ascending = ["kind", "ranked", "gibbs_mae_ev"], [True, False, True]
    table = pd.DataFrame(rows, columns=_COLUMNS)
    return table.sort_values(order, ascending=ascending, ignore_index=True), notes


def _common_systems(
    covers: dict[str, Mask], methods: Collection[str], among: Mask
) -> tuple[Mask, dict[str, int]]:
    """Return the systems to rank on, and the rows that share too few of them, with how many.

    Methods come first, the widest leading. A baseline may not cost them most of their systems.
    """
    common, too_few, of_methods = among, {}, 0
    for name in sorted(covers, key=lambda name: (name not in methods, -covers[name].sum())):
        shared = common & covers[name]
        fewest = min(FEWEST, of_methods) if name in methods else max(FEWEST, of_methods / 2)
        if shared.sum() < fewest:
            too_few[name] = int(shared.sum())
            continue
        common = shared
        if name in methods:
            of_methods = int(common.sum())
    return common, too_few


def _scores(prediction: Prediction, truth: Prediction) -> Floats:
    """Return each of `METRICS`, followed by the ends of its interval."""
    own, true = prediction.spectra, truth.spectra.take(prediction.systems)
    frequency_errors = abs(own.frequencies - true.frequencies)
    errors = np.vstack(
        [
            own.sums(abs(own.eigenvalues - true.eigenvalues)),
            own.sums(frequency_errors),
            frequency_errors[own.starts],
            abs(prediction.terms - truth.terms[:, prediction.systems]),
        ]
    )
    counts = np.ones_like(errors)
    counts[:2] = own.sizes  # those two are means over all modes
    return _with_intervals(errors, counts).ravel()


def interval_text(low: float | None, high: float | None) -> str:
    """Write an interval in eV with enough digits to tell its ends apart; blank if it is unknown."""
    if low is None or high is None or not low < high:
        return ""
    digits = max(3, math.ceil(-math.log10(high - low)))
    return f"{low:.{digits}f}–{high:.{digits}f}"


def _weights(systems: int) -> Iterator[np.ndarray]:
    rng, (blocks, size) = np.random.default_rng(0), _RESAMPLES
    return (rng.standard_exponential((systems, size), np.float32) for _ in range(blocks))


@lru_cache(4)
def _kept_weights(systems: int) -> list[np.ndarray]:
    return list(_weights(systems))


def _with_intervals(errors: Floats, counts: Floats) -> Floats:
    """(metric, 3): each mean and its 95% interval, by Rubin's bootstrap over systems."""
    both, systems = np.stack([errors, counts]).astype(np.float32), errors.shape[1]
    blocks = _kept_weights(systems) if systems <= _MOST_KEPT else _weights(systems)
    sums = [both @ block for block in blocks]
    low, high = np.percentile(np.divide(*np.concatenate(sums, axis=2)), [2.5, 97.5], axis=1)
    # Equal errors, as of copies of one system, say nothing about the spread either.
    is_unknown = (systems < FEWEST) | np.isclose(low, high, rtol=1e-4, atol=0)
    low[is_unknown] = high[is_unknown] = np.nan
    return np.column_stack([errors.sum(axis=1) / counts.sum(axis=1), low, high])
