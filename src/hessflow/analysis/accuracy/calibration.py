"""Calibrate a potential on a store's DFT Hessians, and say which to calculate next."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
from ase.data import atomic_masses

from hessflow import defaults
from hessflow.analysis.accuracy.pairing import (
    MODEL_ERRORS,
    Pairing,
    pair,
    read_hessian_frame,
    spectra_of,
)
from hessflow.analysis.conditions import Conditions, error_bar
from hessflow.arrays import Floats, Ints, Mask
from hessflow.errors import SettingsError, action, setting
from hessflow.physics.modes import frequencies_of
from hessflow.physics.thermo import ModeRule, Spectra
from hessflow.schemas.calibration import Adjustment, Calibration, HeldOut
from hessflow.schemas.document import id_of
from hessflow.schemas.vibration import Kind
from hessflow.store import ResultStore, StoreArgument, accepts_location
from hessflow.structures.species import formula_named

# Which of the scale and the offset are fitted, simplest first.
_FORMS = {"none": (0, 0), "offset": (0, 1), "scale": (1, 0), "scale and offset": (1, 1)}
_FOLDS = 8
_FEWEST_FOR_RESIDUALS = 3  # systems of one adsorbate
_FEWEST_FOR_ERROR_BARS = 9  # the largest of 9 errors bounds a tenth with 90% confidence
_SHRINKAGE = 1  # imaginary systems with no residual, which temper the mean of a few
_FEWEST_ADSORBATES = 3


@dataclass(frozen=True)
class _TrainingSet:
    """The systems that have both a potential's Hessian and a reference's.

    Attributes
    ----------
    hessians, masses
        The potential's Hessian of each system (eV/Å²), and its atoms' standard masses (amu).
    groups, families
        Each one's `group_name` and sum formula. A family is held out together.
    truth
        The reference's spectra.
    """

    hessians: list[Floats]
    masses: list[Floats]
    groups: np.ndarray
    families: np.ndarray
    truth: Spectra

    @cached_property
    def eigenvalues(self) -> Floats:
        return np.concatenate([np.linalg.eigvalsh(hessian) for hessian in self.hessians])

    def take(self, chosen: Mask) -> "_TrainingSet":
        at = np.flatnonzero(chosen)
        hessians, masses = ([values[n] for n in at] for values in (self.hessians, self.masses))
        taken = _TrainingSet(
            hessians, masses, self.groups[at], self.families[at], self.truth.take(at)
        )
        vars(taken)["eigenvalues"] = self.eigenvalues[self.truth.modes_of(at)]
        return taken

    def folds(self) -> Iterator[Mask]:
        """Whole families, dealt out from the largest so that the folds are alike in size."""
        _, family, sizes = np.unique(self.families, return_inverse=True, return_counts=True)
        fold = np.argsort(np.argsort(-sizes, kind="stable"))[family] % _FOLDS
        return (fold == number for number in np.unique(fold))

    def predicted(self, adjustments: list[Adjustment], eigenvalues: bool = False) -> Spectra:
        """Adjust each system's Hessian by its own adjustment, and return the spectra."""
        hessians = list(map(Adjustment.applied, adjustments, self.hessians, self.groups))
        frequencies = np.concatenate(list(map(frequencies_of, hessians, self.masses)))
        values = (
            np.concatenate(list(map(np.linalg.eigvalsh, hessians))) if eigenvalues else frequencies
        )
        return replace(self.truth, eigenvalues=values, frequencies=frequencies)

    def score(self, predicted: Spectra) -> float:
        """The mean absolute error of the Gibbs corrections at 300 K, in eV."""
        own, true = (each.terms(300, ModeRule.FLOOR)[3] for each in (predicted, self.truth))
        return float(abs(own - true).mean())

    def held_out(self, predicted: Spectra) -> HeldOut:
        return HeldOut(
            sizes=self.truth.sizes.tolist(),
            is_saddle=self.truth.is_saddle.tolist(),
            predicted=predicted.frequencies,
            reference=self.truth.frequencies,
        )


class _Fit(NamedTuple):
    """The fields of a `Calibration` that cross-validation gives."""

    form: str
    adjustment: Adjustment
    scores: dict[str, float]
    unseen: HeldOut
    seen: HeldOut | None


def _best_fit(examples: _TrainingSet, residuals: bool = True) -> _Fit:
    """Choose the form by held-out errors, and add residuals by adsorbate if those help."""
    by_form = {form: _without_own_family(examples, form) for form in _FORMS}
    spectra = {form: examples.predicted(each) for form, each in by_form.items()}
    scores = {form: examples.score(predicted) for form, predicted in spectra.items()}
    form = min(scores, key=lambda name: round(scores[name], 4))  # a tie goes to the simpler
    fit = _Fit(form, _fitted(examples, form), scores, examples.held_out(spectra[form]), None)
    _, group, sizes = np.unique(examples.groups, return_inverse=True, return_counts=True)
    common = sizes[group] >= _FEWEST_FOR_RESIDUALS
    if not residuals or common.sum() < _FEWEST_FOR_ERROR_BARS:
        return fit
    some, systems = examples.take(common), np.flatnonzero(common)
    seen = some.predicted(_with_residuals_of_others(some, [by_form[form][n] for n in systems]))
    with_them, without = some.score(seen), some.score(spectra[form].take(systems))
    scores |= {"common adsorbates": without, "common adsorbates with residuals": with_them}
    if round(with_them, 4) >= round(without, 4):
        return fit
    errors = _errors(some, [fit.adjustment] * len(systems))
    means = [(name, _shrunk([errors[n] for n in at])) for name, at in _members(some)]
    adjustment = fit.adjustment.model_copy(update={"residuals": means})
    return fit._replace(
        form=f"{form}, with residuals", adjustment=adjustment, seen=some.held_out(seen)
    )


def _fitted(examples: _TrainingSet, form: str) -> Adjustment:
    """Minimise the absolute errors of the eigenvalues' roots, which go as the frequencies do.

    Least squares on the eigenvalues would fit the stiff bonds and spoil the entropy.
    """

    def roots(values: Floats) -> Floats:
        return np.copysign(np.sqrt(abs(values)), values)

    free, wanted = np.array(_FORMS[form], dtype=bool), roots(examples.truth.eigenvalues)
    parameters = np.array([1.0, 0.0])

    def loss(values: Floats) -> float:
        parameters[free] = values
        return abs(roots(parameters[0] * examples.eigenvalues + parameters[1]) - wanted).mean()

    if free.any():
        simplex = parameters[free] + 0.2 * np.eye(free.sum() + 1, free.sum(), -1)
        options = {"initial_simplex": simplex, "xatol": 1e-3}
        loss(scipy.optimize.minimize(loss, simplex[0], method="Nelder-Mead", options=options).x)
    return Adjustment(scale=parameters[0], offset=parameters[1])


def _without_own_family(examples: _TrainingSet, form: str) -> list[Adjustment]:
    """For each system, an adjustment that was fitted without its family."""
    adjustments = np.empty(len(examples.groups), dtype=object)
    for fold in examples.folds():
        adjustments[fold] = [_fitted(examples.take(~fold), form)]
    return adjustments.tolist()


def _with_residuals_of_others(
    examples: _TrainingSet, adjustments: list[Adjustment]
) -> list[Adjustment]:
    """Add to each system's adjustment the mean residual of the others with its adsorbate."""
    errors, extended = _errors(examples, adjustments), list(adjustments)
    for name, at in _members(examples):
        total = np.sum([errors[n] for n in at], axis=0)
        for n in at:
            residual = (total - errors[n]) / (len(at) - 1 + _SHRINKAGE)
            extended[n] = adjustments[n].model_copy(update={"residuals": [(name, residual)]})
    return extended


def _errors(examples: _TrainingSet, adjustments: list[Adjustment]) -> list[Floats]:
    scale, offset = np.repeat([(a.scale, a.offset) for a in adjustments], examples.truth.sizes, 0).T
    errors = examples.truth.eigenvalues - scale * examples.eigenvalues - offset
    return np.split(errors, examples.truth.starts[1:])


def _shrunk(errors: list[Floats]) -> Floats:
    return np.sum(errors, axis=0) / (len(errors) + _SHRINKAGE)


def _members(examples: _TrainingSet) -> Iterator[tuple[str, Ints]]:
    return (
        (str(name), np.flatnonzero(examples.groups == name)) for name in np.unique(examples.groups)
    )


def fit_calibration(
    store: ResultStore, method: str | None = None, reference: str | None = None, **filters: Any
) -> Calibration:
    """Fit the calibration that `calibrate` stores."""
    pairing = pair(store, reference, [method] if method else [], **filters)
    paired = [name for name, own in pairing.pairs.items() if len(own) or name in pairing.trained]
    if not paired:
        raise SettingsError(
            f"no potential has Hessians at the geometries of {pairing.reference}; "
            f"{action('predict')} calculates them"
        )
    paired = [name for name in paired if not pairing.pairs[name]["is_dft"].any()] or paired
    if paired[1:]:
        raise SettingsError(f"choose {setting('method')} among {', '.join(map(repr, paired))}")
    (name,) = paired
    own = pairing.pairs[name]
    form, adjustment, scores, unseen, seen = _best_fit(_examples(store, pairing, name))
    training = pairing.truths["id"].iloc[own["truth"]].tolist()
    return Calibration(
        id=id_of([Calibration.TYPE, own["id"].tolist(), training]),
        method=name,
        model=own["model"].iloc[0],
        reference=pairing.reference,
        form=form,
        adjustment=adjustment,
        scores_ev=scores,
        training_ids=training,
        unseen=unseen,
        seen=seen,
    )


def cross_validated(store: ResultStore, pairing: Pairing, method: str) -> Spectra:
    """Predict each system by a calibration that was chosen and fitted without its adsorbate."""
    examples = _examples(store, pairing, method)
    adjustments = np.empty(len(examples.groups), dtype=object)
    for fold in examples.folds():
        adjustments[fold] = [_best_fit(examples.take(~fold), residuals=False).adjustment]
    return examples.predicted(adjustments.tolist(), eigenvalues=True)


@accepts_location
def next_hessians(
    store: StoreArgument,
    calibration: Calibration,
    temperature: float = defaults.TEMPERATURE,
    **filters: Any,
) -> pd.DataFrame:
    """Rank the potential's results by how much one more DFT Hessian there would help.

    Parameters
    ----------
    store
        An open store, a file or a URI.
    calibration
        The potential's `Calibration`, which gives the error bars.
    temperature
        Of the error bars, in K.
    **filters
        Which results to use; see `Filters`.

    Returns
    -------
    pandas.DataFrame
        Each adsorbate's most typical result, best first. ``gain_ev`` is its own error bar, plus
        the share of the bars of the adsorbate's other results that one more example should remove.
    """
    conditions = Conditions.checked(temperature=temperature)
    pairing = pair(store, calibration.reference, flagged=True)
    known = pairing.truths[pairing.truths["flags"] == ""]
    done = {id for own in (*pairing.pairs.values(), *pairing.trained.values()) for id in own["id"]}
    results = read_hessian_frame(store, **filters)
    is_sound = results["flags"].map(lambda flags: set(flags.split()) <= MODEL_ERRORS)
    results = results[
        is_sound & (results["model"] == calibration.model) & (results["kind"] != Kind.GAS)
    ]
    results = results[~results["key"].isin(results["key"][results["id"].isin(done)])]
    results = results.drop_duplicates("key")
    examples, rows = known.groupby("group").size(), []
    for group, own in results.groupby("group"):
        spectra, seen = spectra_of(own), examples.get(group, 0)
        bar = error_bar(calibration, group, spectra.sizes[0], temperature, conditions.rule)
        gibbs = spectra.terms(temperature, conditions.rule)[3]
        typical = own.iloc[abs(gibbs - np.median(gibbs)).argmin()]
        # With n examples, the error of a group's mean goes as 1 / √(n + 1).
        gain = bar * (1 + (len(own) - 1) * ((seen + 1) ** -0.5 - (seen + 2) ** -0.5))
        rows.append([*typical[["id", "formula", "species", "kind"]], len(own), seen, bar, gain])
    columns = ["id", "formula", "adsorbate", "kind", "results", "references", "error_ev", "gain_ev"]
    return pd.DataFrame(rows, columns=columns).sort_values(
        "gain_ev", ascending=False, ignore_index=True
    )


def _examples(store: ResultStore, pairing: Pairing, method: str) -> _TrainingSet:
    own = pairing.pairs[method]
    truths = pairing.truths.iloc[own["truth"]]
    # Isomers, and a transition state with its reactant, are too alike to test each other.
    families = truths["species"].map(
        {name: formula_named(name) for name in truths["species"].unique()}
    )
    if len(own) < _FEWEST_FOR_ERROR_BARS or families.nunique() < _FEWEST_ADSORBATES:
        besides = ", besides its training set" if method in pairing.trained else ""
        raise SettingsError(
            f"calibrating {method} needs {_FEWEST_FOR_ERROR_BARS} systems with "
            f"{_FEWEST_ADSORBATES} adsorbates, but it has {len(own)} systems with "
            f"{families.nunique()} in common with {pairing.reference}{besides}"
        )
    hessians = {
        each.id: (
            each.hessian.matrix,
            atomic_masses[np.take(each.geometry.numbers, each.adsorbate_indices)],
        )
        for each in store.get_all(own["id"].tolist())
    }
    matrices, masses = zip(*map(hessians.__getitem__, own["id"]), strict=True)
    groups = truths["group"].to_numpy(str)
    return _TrainingSet(
        list(matrices), list(masses), groups, families.to_numpy(str), spectra_of(truths)
    )
