"""Barriers that a gas meets on its way down, against ASE's climbing band."""

import pytest
from ase.mep import NEB
from ase.optimize import BFGS

from hessflow import Flag, SaddleSearchMaker, load_potential, run
from hessflow.analysis.reactions.transition_states import ends_of
from hessflow.methods.rechecks import rechecked_fields
from hessflow.methods.relax import BoundAsCalculator
from hessflow.methods.saddle.from_gas import FromGas

SEVENNET = "sevennet:7net-0"
STEP = "H2(g) + 2* -> TS -> 2 H*"


def lowest_saddle(step, slab):
    found = run(SaddleSearchMaker(SEVENNET, starts=6, freeze_slab=True).make(step, slab))
    (saddle,) = found["saddles"]
    return saddle


def top_of_a_band(saddle):
    """Through the saddle's place, from 1 Å above it to 0.8 Å below."""
    atoms, indices = saddle.geometry.to_atoms(), saddle.adsorbate_indices
    bound, images = load_potential(SEVENNET).bind(atoms, indices), []
    for lift in 1.0, 0.55, 0.15, -0.3, -0.8:
        images.append(image := atoms.copy())
        image.positions[indices, 2] += lift
        image.calc = BoundAsCalculator(bound)
    assert BFGS(NEB(images, climb=True, method="improvedtangent"), logfile=None).run(0.03, 80)
    return max(image.get_potential_energy() for image in images[1:-1])


@pytest.mark.parametrize(
    ("step", "slab"), [(STEP, "Ni(111) 2x2x2"), ("2 H* -> TS -> H2(g) + 2*", "W(100) 2x2x3")]
)
def test_the_top_of_the_way_down_is_the_step_s_saddle(step, slab):
    saddle = lowest_saddle(step, slab)
    assert (saddle.search.is_entrance, saddle.flags, ends_of(saddle)) == (True, [], ["H+H", "H2"])
    assert not rechecked_fields(saddle)["flags"]
    assert saddle.geometry.to_atoms().get_distance(*saddle.adsorbate_indices) < 0.85
    from_gas, from_pieces = saddle.barriers_ev[:: 1 if step == STEP else -1]
    assert 0.1 < from_gas < 0.5 < from_pieces
    assert saddle.energy_ev == pytest.approx(top_of_a_band(saddle), abs=0.005)


def test_a_saddle_is_flagged_if_the_higher_one_before_it_is_not_reached(monkeypatch):
    monkeypatch.setattr(FromGas, "_lowest_saddle", lambda *_: None)
    assert lowest_saddle(STEP, "W(100) 2x2x3").flags == [Flag.ENTRANCE_BARRIER]
