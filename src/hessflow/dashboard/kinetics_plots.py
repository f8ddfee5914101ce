"""A steady state's plots: along one scanned condition, or at a single condition as bars."""

from itertools import cycle
from math import ceil, log10
from typing import Any

from pandas import DataFrame, Series

from hessflow.analysis.figures.diagram import COLOURS, MOST_WITH_VALUES
from hessflow.analysis.figures.kinetics import LEAST_COVERAGE, Curves, short_step
from hessflow.analysis.kinetics.model import alone
from hessflow.analysis.kinetics.results import ReactionKinetics, gas_name
from hessflow.analysis.reactions.levels import results_in
from hessflow.analysis.reactions.results import condition_title
from hessflow.analysis.typesetting import typeset
from hessflow.dashboard.diagram import DASHES, target
from hessflow.dashboard.plots import Figure, Trace, axis, figure, text
from hessflow.readers.reactions.steps import Side

BAR_HEIGHT = 13  # pixels
FEWEST_ROWS = 4  # of bars, so that a lone one is not as high as the plot
MOST_TICKS = 6


class KineticsPlots:
    """The plots of some ``kinetics`` along the ``condition``, a column of their tables.

    A click opens a result with the ``settings`` of `system_url`.
    """

    def __init__(self, kinetics: ReactionKinetics, condition: str, **settings: object) -> None:
        self.kinetics, self._settings = kinetics, settings
        self._curves = Curves(condition, ["surface"])
        self._summaries = self._curves.split(kinetics.summary)
        self._energies = dict(zip(self._summaries, kinetics.energies.surfaces, strict=True))
        model = kinetics.model
        self._sides: dict[str, Side] = {str(each): alone(each) for each in model.species}
        self._sides |= {gas_name(each): alone(each) for each in model.gases}
        for step in model.steps:
            top = alone(step.transition_state) if step.transition_state else {}
            self._sides[short_step(str(step))] = step.reactants | top | step.products

    def flags(self, surface: str | None = None) -> list[str]:
        """Return the flags that any condition has, on one surface or on all."""
        rows = self._summaries[surface] if surface else self.kinetics.summary
        return list(dict.fromkeys(flag for flags in rows["flags"] for flag in flags))

    def turnovers(self) -> Figure:
        """Draw each surface's turnover. A point opens the result that it depends on most."""
        states = self.kinetics.states.dropna(subset=["id", "effect"])
        ranked = states.sort_values("effect", key=abs, kind="stable")
        columns = ["surface", self._curves.axis, "state", "id"]
        leaders = {(own, x): {state: id} for own, x, state, id in ranked[columns].to_numpy()}
        traces = []
        for (name, rows), colour in zip(self._summaries.items(), cycle(COLOURS)):
            turnovers = rows["turnover_per_s"]
            results = [leaders.get((name, x), {}) for x in rows[self._curves.axis]]
            notes = ["".join(f"\ndepends most on {typeset(s)}" for s in own) for own in results]
            symbols = ["circle-open" if each < 0 else "circle" for each in turnovers]
            targets = [target(each, **self._settings) for each in results]
            traces.append(
                self._line(name, name, turnovers.tolist(), colour, notes)
                | {
                    "y": turnovers.abs().where(turnovers != 0).tolist(),
                    "marker": {"size": 6, "symbol": symbols},
                    "customdata": targets,
                }
            )
            if (others := rows["other_turnover_per_s"].abs()).any():
                title = f"{name}, if covered first"
                line = self._line(name, title, others.tolist(), colour, [""] * len(rows))
                line["line"]["dash"], line["marker"] = "dot", {"size": 6, "symbol": "x"}
                traces.append(line | {"customdata": targets, "showlegend": False})
        title = f"turnover of {typeset(self.kinetics.product)} / s⁻¹"
        drawn = self.kinetics.summary[["turnover_per_s", "other_turnover_per_s"]].stack()
        up = axis(title, **_powers_of_ten(drawn.abs()))
        return figure(traces, self._along(), up, showlegend=True)

    def coverages(self, surface: str) -> Figure:
        """Draw one surface's largest coverages."""
        values = self._curves.coverages(_on(surface, self.kinetics.states))[surface]
        lowest = max(LEAST_COVERAGE, values.min().min() / 3)
        up = axis("coverage", range=[log10(lowest), 0.3], **_powers_of_ten(Series([lowest, 1])))
        return figure(self._lines(surface, values), self._along(), up, showlegend=True)

    def rate_control(self, surface: str) -> Figure:
        """Draw the steps that control one surface's turnover."""
        values = self._curves.rate_control(_on(surface, self.kinetics.steps))[surface]
        return figure(self._lines(surface, values), self._along(), _control_axis(), showlegend=True)

    def orders(self, surface: str) -> Figure:
        """Draw the order of one surface's turnover in each gas."""
        values = self._curves.orders(_on(surface, self.kinetics.gases))[surface]
        up = axis("reaction order", zeroline=True)
        return figure(self._lines(surface, values), self._along(), up, showlegend=True)

    def coverage_bars(self) -> Figure:
        """Draw the largest coverages of all surfaces at the first condition."""
        return self._bars(
            self._curves.coverages(self.kinetics.states), axis("coverage", range=[0, 1])
        )

    def control_bars(self) -> Figure:
        """Draw the rate control of all surfaces at the first condition."""
        steps = self.kinetics.steps
        ends = [0, 1, *steps["rate_control"].dropna()]
        room = 0.2 * (max(ends) - min(ends))  # for the value beside a negative bar
        across = _control_axis() | {"range": [min(ends) - room, max(ends)]}
        return self._bars(self._curves.rate_control(steps), across)

    def _along(self) -> dict[str, Any]:
        column = self._curves.axis
        scale = _powers_of_ten(self.kinetics.summary[column]) if "pressure" in column else {}
        return axis(typeset(condition_title(column).replace("/", " / ")), **scale)

    def _line(
        self, surface: str, name: str, values: list[float], colour: str, notes: list[str]
    ) -> Trace:
        rows = self._summaries[surface]
        along, title = rows[self._curves.axis].tolist(), condition_title(self._curves.axis)
        hovers = [
            f"{typeset(name)}: {value:.3g}\n{typeset(title)} = {x:.4g}{note}{_flagged(flags)}"
            for x, value, note, flags in zip(along, values, notes, rows["flags"], strict=True)
        ]
        return {
            "x": along,
            "y": values,
            "name": text(typeset(name)),
            "mode": "lines+markers",
            "line": {"color": colour, "width": 2},
            "marker": {"size": 4},
            "hovertext": list(map(text, hovers)),
            "hoverinfo": "text",
        }

    def _lines(self, surface: str, values: DataFrame) -> list[Trace]:
        traces = []
        for name, colour, dash in zip(values, cycle(COLOURS), cycle(DASHES)):
            trace = self._line(surface, name, values[name].tolist(), colour, [""] * len(values))
            trace["line"]["dash"] = dash
            traces.append(trace | {"customdata": self._targets(surface, name)})
        return traces

    def _bars(self, tables: dict[str, DataFrame], across: dict[str, Any]) -> Figure:
        traces = []
        for (surface, table), colour in zip(tables.items(), cycle(COLOURS)):
            values, flags = table.iloc[0], _flagged(self.flags(surface))
            traces.append(
                {
                    "type": "bar",
                    "orientation": "h",
                    "x": values.tolist(),
                    "y": [text(typeset(name)) for name in table],
                    "text": [f"{each:z.2g}".replace("-", "−") for each in values],
                    "textposition": "outside" if len(tables) <= MOST_WITH_VALUES else "none",
                    "textfont": {"size": 10},
                    "constraintext": "none",
                    "cliponaxis": False,
                    "name": text(typeset(surface)),
                    "marker": {"color": colour},
                    "hovertext": [text(f"{surface}: {each:.3g}{flags}") for each in values],
                    "hoverinfo": "text",
                    "customdata": [self._targets(surface, name)[0] for name in table],
                }
            )
        rows = max(table.shape[1], FEWEST_ROWS // len(tables), 1)
        height = max(200, 70 + rows * (BAR_HEIGHT * len(tables) + 10))
        up = axis("", type="category", range=[rows - 0.5, -0.5], ticklabelstandoff=6)
        margin = {"l": 10, "r": 40, "t": 8, "b": 10}
        return figure(traces, across, up, height=height, showlegend=True, margin=margin)

    def _targets(self, surface: str, name: str) -> list[Any]:
        """Return what a click on a state or a step opens, at each condition."""
        results = results_in(self._sides[name], self._energies[surface])
        return [target(each, **self._settings) for each in results]


def _powers_of_ten(values: Series) -> dict[str, Any]:
    """Return a logarithmic axis's options. Over a few decades, Plotly would write bare digits."""
    shown = values[values > 0]
    decades = log10(shown.max()) - log10(shown.min()) if len(shown) else 0
    ticks: dict[str, Any] = {"minorloglabels": "complete"}
    if decades > 0.75:  # Two decades may hold only one power of ten, so they get 2 and 5 as well.
        ticks["dtick"] = ceil(decades / MOST_TICKS) if decades > 2 else "D2"
    return {"type": "log", "exponentformat": "power", "minexponent": 2} | ticks


def _on(surface: str, table: DataFrame) -> DataFrame:
    return table[table["surface"] == surface]


def _control_axis() -> dict[str, Any]:
    return axis("degree of rate control", zeroline=True)


def _flagged(flags: list[str]) -> str:
    return f"\nflagged: {' '.join(flags)}" if flags else ""
