"""Which of the frozen slab's saddles get a free surface."""

from types import SimpleNamespace

import numpy as np

from hessflow.methods.saddle import paths

# HCO splitting on Rh(211) with SevenNet-0: frozen, after the first free steps, and converged
ENERGIES = [
    (-141.428, -141.744, -141.760),
    (-141.266, -141.775, -141.873),
    (-140.930, -141.116, -141.186),
]


class RecordedClimb:
    is_lost = False

    def __init__(self, space, positions, energies):
        self.stages = iter(zip(energies[1:], (0.3, 0), strict=True))

    def run(self, *limits):
        self.energy, self.max_force = next(self.stages)


def test_a_saddle_that_gains_twice_as_much_from_a_soft_edge_is_not_passed_over(monkeypatch):
    monkeypatch.setattr(paths, "Climb", RecordedClimb)
    place = np.zeros((1, 3))
    search = SimpleNamespace(space=SimpleNamespace(in_adsorbate=[0]), _positions=place, climbs=[])
    tops = [SimpleNamespace(energy=each[0], positions=place, coordinate=each) for each in ENERGIES]
    assert next(paths.Paths._freed(search, tops, 0.01)).energy == -141.873
    assert len(search.climbs) == 2  # the hopeless one costs nothing
