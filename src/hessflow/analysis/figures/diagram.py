"""The free-energy diagram: its layout, for any plotting library, and its drawing."""

import re
import textwrap
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from pandas import DataFrame, concat

from hessflow.analysis.reactions.results import ReactionEnergies
from hessflow.arrays import Floats
from hessflow.errors import SettingsError

# Okabe and Ito's colours, which stay apart for colour-blind readers
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
HALF_WIDTH = 0.22  # of a level, in steps
MOST_STEPS = 30
LINE_LENGTH = 15  # characters under a level
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
CONDITIONS = {"temperature_k": "{:g} K", "potential_v": "U = {:g} V vs SHE", "ph": "pH {:g}"}
DASHES = ("-", "--", "-.", ":")
CHARACTER = 0.07  # inches


@dataclass(frozen=True)
class Layout:
    """What a free-energy diagram shows.

    Attributes
    ----------
    title
        What all curves have in common.
    curves
        Each curve's name, and its rows of `ReactionEnergies.levels`.
    labels
        The species under each position.
    """

    title: str
    curves: list[tuple[str, DataFrame]]
    labels: dict[float, str]

    @classmethod
    def of(cls, *results: ReactionEnergies) -> "Layout":
        """Lay out one curve for each surface, method and condition of the ``results``."""
        check_size(steps=max((each.levels["position"].max() for each in results), default=0))
        curves = []
        for result in results:
            keys = ["surface", "method", *result.conditions]
            for _, curve in result.levels.groupby(keys, sort=False):
                curves.append((_description(curve, keys), curve))
        check_size(curves=len(curves))
        minima = concat(curve for _, curve in curves).query("not is_transition_state")
        states = minima.drop_duplicates(["position", "adsorbates", "gases"])
        if not states["position"].is_unique:
            raise SettingsError("only results for the same steps can share a diagram")
        shared = [part for part in curves[0][0] if all(part in parts for parts, _ in curves)]
        return cls(
            ", ".join(shared),
            [(", ".join(p for p in parts if p not in shared), curve) for parts, curve in curves],
            {each.position: _label(each.adsorbates, each.gases) for each in states.itertuples()},
        )


def check_size(steps: float = 1, curves: int = 1) -> None:
    """Refuse more steps or curves than a diagram can show."""
    if steps > MOST_STEPS:
        raise SettingsError(f"a diagram holds up to {MOST_STEPS} steps; draw one pathway at a time")
    if not 0 < curves <= len(COLOURS):
        raise SettingsError(
            f"a diagram holds 1 to {len(COLOURS)} curves, and these surfaces, methods and "
            f"conditions make {curves}; give fewer"
        )


def links(curve: DataFrame) -> Floats:
    """Return the line (2, point) from level to level, with an arc over each barrier."""
    x, y = curve["position"].to_numpy(), curve["gibbs_ev"].to_numpy()
    is_top = curve["is_transition_state"].to_numpy()
    half, along = np.where(is_top, 0, HALF_WIDTH), np.linspace(0, 1, 30)
    pieces = []
    for n in range(len(x) - 1):
        rise = (1 - np.cos(np.pi * along)) / 2 if is_top[n : n + 2].any() else along
        across = np.linspace(x[n] + half[n], x[n + 1] - half[n + 1], len(along))
        pieces.append((across, y[n] + (y[n + 1] - y[n]) * rise))
    return np.hstack(pieces)


def annotations(curve: DataFrame) -> list[str]:
    """Return each level's height in eV as text; for a barrier, above the level before it."""
    heights, rises = curve["gibbs_ev"], curve["gibbs_ev"].diff()
    return [
        (f"‡ {rise:+.2f}" if is_top else f"{height:.2f}").replace("-", "−")
        for height, rise, is_top in zip(heights, rises, curve["is_transition_state"], strict=True)
    ]


def _description(curve: DataFrame, keys: list[str]) -> list[str]:
    """List what names a curve: its surface, method, conditions and flags."""
    first, parts = curve.iloc[0], []
    for key in keys:
        gas = _typeset(key.removeprefix("pressure_").removesuffix("_bar"))
        form = (
            f"p({gas}) = {{:g}} bar" if key.startswith("pressure_") else CONDITIONS.get(key, "{}")
        )
        text = form.format(first[key])
        parts.append(text.replace("-", "−") if key in CONDITIONS else text)
    flags = dict.fromkeys(flag for flags in curve["flags"] for flag in flags)
    if flags:
        parts.append(f"flagged: {' '.join(flags)}")
    return parts


def _label(adsorbates: str, gases: str) -> str:
    """Write the adsorbates, and the gases below them, in lines that break between species."""
    lines: list[str] = []
    for text, sign in ((adsorbates, ""), (gases, "+ ")):
        for number, term in enumerate(filter(None, _typeset(text).split(" + "))):
            if number and len(f"{lines[-1]} + {term}") <= LINE_LENGTH:
                lines[-1] += f" + {term}"
            else:
                lines.append(f"{'+ ' if number else sign}{term}")
    return "\n".join(lines)


def _typeset(text: str) -> str:
    """Set subscripts and charges, outside SMILES and the user's labels."""

    def replaced(found: re.Match[str]) -> str:
        charged = {"H+": "H⁺", "e-": "e⁻"}
        return found[1] or charged.get(found[0]) or found[0].translate(SUBSCRIPTS)

    return re.sub(
        r"(\{[^}]*\}|\[[^\]]*\]|#\w+)|(?<=[A-Za-z)])\d+|\bH\+(?![A-Z])|\be-", replaced, text
    )


def free_energy_diagram(*results: ReactionEnergies) -> Figure:
    """Draw the free energy along a pathway.

    Parameters
    ----------
    *results
        From `reaction_energies`, all for the same steps. Each surface, method and condition is one
        curve.

    Returns
    -------
    matplotlib.figure.Figure
        With free energies in eV, at the partial pressures.
    """
    layout = Layout.of(*results)
    labels, (names, curves) = list(layout.labels.values()), zip(*layout.curves, strict=True)
    longest = max(LINE_LENGTH, *(len(line) for label in labels for line in label.splitlines()))
    width = max(4.5, CHARACTER * longest * len(labels) + 0.8)
    figure = Figure(figsize=(width, 4.2), layout="constrained")
    axes = figure.subplots()
    lines = [_draw(axes, *each) for each in zip(curves, COLOURS, cycle(DASHES), strict=False)]
    if len(curves) == 1:
        _annotate(axes, curves[0])
    else:
        for text in axes.legend(lines, names, frameon=False, fontsize=8).get_texts():
            text.set_parse_math(False)
    title = textwrap.fill(layout.title, int((width - 0.8) / CHARACTER))
    axes.set_title(title, fontsize=9, loc="left", parse_math=False)
    axes.set_xticks(list(layout.labels), labels, fontsize=8, parse_math=False)
    axes.axhline(0, color="0.8", linewidth=0.6, zorder=0)
    axes.set_ylabel("free energy / eV")
    axes.margins(x=0.03, y=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def _draw(axes: Axes, curve: DataFrame, colour: str, dash: str) -> Line2D:
    x, y = curve["position"].to_numpy(), curve["gibbs_ev"].to_numpy()
    is_top = curve["is_transition_state"].to_numpy()
    (line,) = axes.plot(*links(curve), dash, color=colour, linewidth=1)
    axes.hlines(y[~is_top], x[~is_top] - HALF_WIDTH, x[~is_top] + HALF_WIDTH, colour, linewidth=2.8)
    axes.plot(x[is_top], y[is_top], "o", color=colour, markersize=3.5)
    if (errors := curve["error_ev"]).notna().any():
        axes.errorbar(x, y, errors, fmt="none", color=colour, linewidth=0.8, capsize=2)
    return line


def _annotate(axes: Axes, curve: DataFrame) -> None:
    for level, text in zip(curve.itertuples(), annotations(curve), strict=True):
        axes.annotate(
            text,
            (level.position, level.gibbs_ev + np.nan_to_num(level.error_ev)),
            xytext=(0, 4),
            textcoords="offset points",
            ha="center",
            fontsize=8,
        )
