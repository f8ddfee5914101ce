"""Figures of a potential's errors against DFT: a comparison, and a fine-tuning run."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hessflow.analysis.accuracy.comparison import Comparison, Prediction
from hessflow.arrays import Floats, Ints
from hessflow.errors import SettingsError
from hessflow.schemas.finetuning import FineTuning
from hessflow.schemas.vibration import Kind

MOST_ADSORBATES = 80
PANELS = {
    "frequency MAE / cm⁻¹": {"frequency_mae_cm": "all modes"},
    "LI/SR MAE / cm⁻¹": {
        "lowest_frequency_mae_cm": "minima",
        "reaction_mode_mae_cm": "transition states",
    },
    "G(300 K) MAE / eV": {"gibbs_mae_ev": "Gibbs correction"},
    "force MAE / (eV/Å)": {"force_mae_ev_per_a": "vibrating atoms"},
}


class Parity(NamedTuple):
    """Values on which two methods should agree, each with its row of ``pairs`` and its mode.

    Modes count from 1. A value that is of no one mode has 0.
    """

    true: Floats
    own: Floats
    rows: Ints
    modes: Ints

    @property
    def errors(self) -> Floats:
        return self.own - self.true

    def thinned(self, most: int) -> "Parity":
        """The worst errors, which one wants to open, and an even sample of the rest."""
        if len(self.rows) <= most:
            return self
        order, worst = np.argsort(-abs(self.errors)), most // 10
        kept = [*order[:worst], *order[np.linspace(worst, len(order) - 1, most - worst, dtype=int)]]
        return Parity._make(field[kept] for field in self)


class Parities(NamedTuple):
    frequencies: Parity
    lowest: Parity
    gibbs: Parity


def parities(comparison: Comparison, kind: str) -> Iterator[tuple[str, Parities]]:
    """Yield each method's values beside the reference's, on the systems of this kind."""
    start = 0  # the pairs are in the order of the predictions
    for method, prediction in comparison.predictions.items():
        chosen = np.flatnonzero(prediction.spectra.is_saddle == (kind == Kind.TRANSITION_STATE))
        yield method, _of(prediction, comparison.truth, chosen, start + chosen)
        start += len(prediction.systems)


def _of(prediction: Prediction, truth: Prediction, chosen: Ints, rows: Ints) -> Parities:
    systems = prediction.systems[chosen]
    own, true = prediction.spectra.take(chosen), truth.spectra.take(systems)
    modes = np.arange(own.sizes.sum()) - own.starts.repeat(own.sizes) + 1
    return Parities(
        Parity(true.frequencies, own.frequencies, rows.repeat(own.sizes), modes),
        Parity(true.frequencies[true.starts], own.frequencies[own.starts], rows, modes[own.starts]),
        Parity(truth.terms[3, systems], prediction.terms[3, chosen], rows, 0 * rows),
    )


def comparison_figure(comparison: Comparison) -> Figure:
    """Draw parities and errors for each kind, and the reference's corrections by adsorbate.

    Parameters
    ----------
    comparison
        From `compare`.

    Returns
    -------
    matplotlib.figure.Figure
        Its ``savefig`` writes it to a file.
    """
    if not comparison.predictions:
        raise SettingsError("nothing is paired with the reference, so there is nothing to draw")
    kinds = sorted(comparison.pairs["kind"].unique())
    figure = Figure(figsize=(15, 3.7 * (len(kinds) + 1)), layout="constrained")
    grid = figure.add_gridspec(len(kinds) + 1, 4)
    for row, kind in enumerate(kinds):
        axes = [figure.add_subplot(grid[row, column]) for column in range(4)]
        _draw_kind(axes, comparison, kind)
    _draw_adsorbates(figure.add_subplot(grid[-1, :]), comparison)
    legend = figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="outside upper center",
        ncols=4,
        frameon=False,
        markerscale=3,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _draw_kind(axes: list[Axes], comparison: Comparison, kind: str) -> None:
    everything, lowest, residuals, gibbs = axes
    errors: list[list[np.ndarray]] = [[], []]
    for method, found in parities(comparison, kind):
        style = {"marker": ".", "linestyle": "", "markersize": 4, "alpha": 0.6, "rasterized": True}
        everything.plot(found.frequencies.true, found.frequencies.own, label=method, **style)  # type: ignore[arg-type]
        lowest.plot(found.lowest.true, found.lowest.own, **style)  # type: ignore[arg-type]
        errors[0].append(found.frequencies.errors)
        errors[1].append(found.gibbs.errors)
    name = "minima" if kind == Kind.MINIMUM else "transition states"
    for panel, title in (everything, "all frequencies"), (lowest, "lowest frequency (LI/SR)"):
        panel.axline((0, 0), slope=1, color="grey", linewidth=0.8)
        panel.set(title=f"{name}: {title}", ylabel="predicted / cm⁻¹")
        panel.set_xlabel(f"{comparison.reference} / cm⁻¹", parse_math=False)
    labels = "frequency error / cm⁻¹", f"error of G({comparison.conditions.temperature:g} K) / eV"
    for panel, values, label in zip((residuals, gibbs), errors, labels, strict=True):
        reach = np.percentile(abs(np.concatenate(values)), 98) + 1e-3
        bins = np.linspace(-reach, reach, min(41, 2 * int(max(map(len, values)) ** 0.5) + 2))
        for each in values:
            panel.stairs(np.histogram(each.clip(-reach, reach), bins)[0], bins, linewidth=1.5)
        panel.axvline(0, color="grey", linewidth=0.8)
        panel.set(xlabel=label, ylabel="count")


def _draw_adsorbates(axes: Axes, comparison: Comparison) -> None:
    references = comparison.references
    names = references["species"] + np.where(references["kind"] == Kind.MINIMUM, "", "‡")
    values = references.assign(name=names).groupby("name")["gibbs_correction_ev"]
    shown = values.median()[values.size().nlargest(MOST_ADSORBATES).index].sort_values().index
    axes.boxplot([values.get_group(name) for name in shown], flierprops={"markersize": 3})
    axes.set_xticks(range(1, len(shown) + 1), shown, rotation=90, fontsize=8)
    axes.set_ylabel(f"G({comparison.conditions.temperature:g} K) / eV")
    axes.set_title(f"{comparison.reference}, by adsorbate", parse_math=False)


def finetuning_figure(run: FineTuning) -> Figure:
    """Draw the errors on the held-out systems after each epoch.

    Parameters
    ----------
    run
        The document of a `FineTuneMaker`'s job.

    Returns
    -------
    matplotlib.figure.Figure
        Its ``savefig`` writes it to a file.
    """
    figure = Figure(figsize=(14, 3.6), layout="constrained")
    for axes, (title, curves) in zip(figure.subplots(1, len(PANELS)), PANELS.items(), strict=True):
        for field, label in curves.items():
            if None not in (errors := [getattr(each, field) for each in run.epochs]):
                axes.plot(errors, marker=".", label=label)
        axes.axvline(run.best_epoch, color="grey", linewidth=0.8, label="kept")
        axes.set(xlabel="epoch", ylabel=title, ylim=(0, None))
        axes.locator_params(axis="x", integer=True)
        axes.legend(frameon=False)
    held_out = f"{len(run.held_out_ids)} held-out systems"
    figure.suptitle(f"{run.base.name} against {run.reference}, on {held_out}", parse_math=False)
    return figure
