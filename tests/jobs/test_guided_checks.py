"""Guided DFT with noisy forces, and searches that wander."""

import numpy as np
import pytest
from ase import Atoms
from ase.build import add_adsorbate, fcc100
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms

from hessflow import Flag, GuidedDFTMaker, MLVibrationMaker, run
from hessflow.methods.guided.relaxation import GuidedRelaxation
from hessflow.methods.guided.same_step import has_other_bonds
from tests.jobs.test_guided import DFT, GOOD
from tests.systems import on_platinum


class Loose(EMT):
    """With random errors of ``size`` eV/Å in its forces."""

    size, rng = 0.0, None

    def calculate(self, *args):
        super().calculate(*args)
        self.results["forces"] += self.rng.normal(0, self.size, (len(self.atoms), 3))


def with_noise(monkeypatch, size, seed):
    atoms = on_platinum(size=(2, 2, 2))
    exact = run(MLVibrationMaker("emt", relax=True, freeze_slab=True).make(atoms))
    monkeypatch.setattr(Loose, "size", size)
    monkeypatch.setattr(Loose, "rng", np.random.default_rng(seed))
    maker = GuidedDFTMaker(f"ase:{__name__}.Loose", GOOD)
    return run(maker.make(exact.geometry), f"{size}-{seed}.db"), exact


@pytest.mark.parametrize("seed", range(5))
def test_noise_does_not_spoil_a_lone_symmetric_atom(monkeypatch, seed):
    result, exact = with_noise(monkeypatch, 1e-3, seed)
    assert exact.frequencies_cm[0] < 100
    assert result.frequencies_cm == pytest.approx(exact.frequencies_cm, abs=5)
    assert (result.provenance.force_calls, result.guidance.second_sides) == (4, 1)


def test_sound_forces_cost_no_more_and_hopeless_ones_are_flagged(monkeypatch):
    assert with_noise(monkeypatch, 0, 0)[0].provenance.force_calls == 2
    assert Flag.ASYMMETRIC_HESSIAN in with_noise(monkeypatch, 0.012, 0)[0].flags


def test_a_true_response_of_distant_atoms_does_not_change_the_hessian(monkeypatch):
    atoms = on_platinum(size=(2, 2, 2))
    minimum = run(MLVibrationMaker("emt", relax=True, freeze_slab=True).make(atoms)).geometry
    plain = run(GuidedDFTMaker(DFT, GOOD).make(minimum), "plain.db")
    monkeypatch.setattr("hessflow.methods.guided.hessian.FAR_RESPONSE", 0)
    monkeypatch.setattr("hessflow.methods.guided.hessian.NOISE_TOLERANCE", 3e-4)
    suspected = run(GuidedDFTMaker(DFT, GOOD).make(minimum), "suspected.db")
    assert suspected.provenance.force_calls == plain.provenance.force_calls + 2
    assert suspected.frequencies_cm == pytest.approx(plain.frequencies_cm, abs=1e-3)


def test_a_search_that_ends_on_the_next_hop_is_flagged(monkeypatch):
    atoms = fcc100("Al", (2, 2, 2), vacuum=6)
    add_adsorbate(atoms, "Au", 2.1, "bridge")
    atoms.positions[-1] += 0.08, 0.1, 0
    atoms.set_constraint(FixAtoms(range(8)))
    climb, jumps = GuidedRelaxation._climb, [np.r_[np.diag(atoms.cell)[:2] / 4, 0]]
    monkeypatch.setattr("hessflow.methods.guided.relaxation.MISLEADING", np.inf)
    monkeypatch.setattr(
        GuidedRelaxation, "_climb", lambda *given: climb(*given) + (jumps.pop() if jumps else 0)
    )
    result = run(GuidedDFTMaker(DFT, GOOD, relax=True, transition_state=True).make(atoms, [8]))
    assert (result.site, result.flags) == ("bridge", [Flag.OTHER_STEP])


def water(first, second):
    """With its two O–H at these lengths, along x and y."""
    return on_platinum(Atoms("OHH", [(0, 0, 0), (first, 0, 0), (0, second, 0)]), 2.0)


@pytest.mark.parametrize(
    ("start", "saddle", "moving", "is_other"),
    [
        ((1.3, 1.0), (1.7, 1.0), (1, 0), False),
        ((1.15, 1.0), (1.5, 1.0), (1, 0), False),  # an early guess
        ((2.1, 1.0), (1.5, 1.0), (1, 0), False),  # and a late one
        ((1.5, 1.0), (1.0, 1.5), (2, 1), True),  # the other bond breaks
        ((1.5, 1.0), (1.0, 1.0), (1, 2), True),  # the molecule heals, and turns
        ((1.5, 1.0), (2.2, 1.0), (1, 0), True),  # the H has left, and hops
        ((1.5, 1.0), (1.5, 1.5), (2, 1), True),
    ],
)
def test_the_reaction_mode_tells_whether_the_same_bonds_react(start, saddle, moving, is_other):
    mode = np.zeros((3, 3))
    mode[moving] = 1
    assert has_other_bonds(water(*start), water(*saddle), [12, 13, 14], mode) == is_other
