from itertools import combinations, pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from pandas import DataFrame

from hessflow import free_energy_diagram
from hessflow.analysis.reactions.energies import EnergyChanges
from hessflow.analysis.reactions.options import ReactionOptions
from hessflow.analysis.reactions.results import ReactionEnergies
from hessflow.readers.reactions import read_reactions
from hessflow.readers.reactions.steps import written_in

AMMONIA = [
    "N2 + * -> N2*",
    "N2* + * -> TS -> 2 N*",
    "H2 + 2* -> 2 H*",
    "N* + H* -> TS -> NH* + *",
    "NH* + H* -> TS -> NH2* + *",
    "NH2* + H* -> TS -> NH3* + *",
    "NH3* -> NH3 + *",
]
CHAINS = [
    "CO* CHO* CHOH*",
    "CH* CH2* CH3*",
    "CH2CO* CH3CO* CH3CHO* CH3CHOH* CH3CH2OH*",
]
ETHANOL = [
    "H2 + 2* -> 2 H*",
    "CO + * -> CO*",
    *(
        f"{before} + H* -> TS -> {after} + *"
        for chain in map(str.split, CHAINS)
        for before, after in pairwise(chain)
    ),
    "CHOH* + * -> TS -> CH* + OH*",
    "OH* + H* -> TS -> H2O* + *",
    "H2O* -> H2O + *",
    "CH2* + CO* -> TS -> CH2CO* + *",
    "CH3CH2OH* -> CH3CH2OH + *",
    "CH3* + H* -> TS -> CH4 + 2*",
    "CH3CHO* -> CH3CHO + *",
    "OH* + * -> TS -> O* + H*",
    "CO* + O* -> TS -> CO2* + *",
    "CO2* -> CO2 + *",
]


class MadeUpEnergies:
    """Stands in for a surface's results, with random energies for any steps."""

    def __init__(self, steps, seed):
        self.options, self.method, self.has_clean_slab = ReactionOptions(), "a model", False
        self.surface = SimpleNamespace(name=f"surface {seed}")
        self.grid = DataFrame({"temperature_k": [500.0]})
        random = np.random.default_rng(seed)
        self.values = {each: random.uniform(-0.6, 0) * each.has_slab for each in written_in(steps)}
        for step in (step for step in steps if step.transition_state):
            top = max(self.total(step.reactants), self.total(step.products))
            self.values[step.transition_state] = top + random.uniform(0.1, 1)

    def total(self, side):
        return sum(self.values[each] * float(count) for each, count in side.items())

    def changes(self, pairs):
        change = np.array([[self.total(after) - self.total(before)] for before, after in pairs])
        return EnergyChanges(change, change, change, np.nan * change)

    def flags(self, step):
        return []

    def ids(self, side):
        return [[]]

    def ids_by_name(self, species):
        return [{str(each): "f" * 20 for each in species}]


def drawn(lines, surfaces):
    steps = read_reactions(lines).steps
    energies = [MadeUpEnergies(steps, seed) for seed in range(surfaces)]
    return free_energy_diagram(ReactionEnergies(steps, energies))


@pytest.mark.parametrize(("lines", "surfaces", "turn"), [(AMMONIA, 3, 13), (ETHANOL, 1, 18)])
def test_a_long_cycle_is_legible(lines, surfaces, turn):
    figure = drawn(lines, surfaces)
    figure.draw_without_rendering()
    assert figure.axes[-1].get_xticks()[-1] == turn
    assert figure.get_figwidth() < 10
    for axes in figure.axes:
        assert len(axes.texts) >= len(axes.get_xticks())
        boxes = [each.get_window_extent() for each in [*axes.texts, *axes.get_xticklabels()]]
        assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
