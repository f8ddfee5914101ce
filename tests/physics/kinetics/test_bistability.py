import numpy as np
from numpy.polynomial import Polynomial
from numpy.testing import assert_allclose

from hessflow.physics.kinetics.bistability import other_turnovers
from hessflow.physics.kinetics.steady_state import steady_states
from tests.physics.kinetics.mechanisms import OXIDATION, from_constants


def exact_turnovers(co, desorption, reaction):
    """Of CO oxidation with no O2 desorption: a cubic in the free sites, besides their root of 0."""
    free = Polynomial([0, 1])
    by_co_over_free = (co - 2 * free) / desorption
    by_o = 1 - free - free * by_co_over_free
    roots = (reaction * by_co_over_free * by_o - 2 * free).roots()
    real = roots[abs(roots.imag) < 1e-12].real
    return np.sort(2 * real[(real > 0) & (by_co_over_free(real) > 0) & (by_o(real) > 0)] ** 2)


def test_co_oxidation_has_a_second_state_exactly_where_its_cubic_has_three_roots():
    rng = np.random.default_rng(7)
    co, desorption, reaction = 10 ** rng.uniform([-1.5, -5, 0], [0.5, -0.5, 4], (200, 3)).T
    model = from_constants(OXIDATION, [1, 1, reaction], [desorption, 1e-40, 1], CO=co, O2=1, CO2=0)
    known = steady_states(*model)
    others = other_turnovers(*model, known)[:, 2]
    exact = list(map(exact_turnovers, co, desorption, reaction))
    is_bistable = np.array([len(each) == 3 for each in exact])
    assert 30 < is_bistable.sum() < 170
    assert np.isfinite(others).tolist() == is_bistable.tolist()
    both = np.sort([others, known.turnovers[:, 2]], axis=0).T[is_bistable]
    assert_allclose(both, [each[::2] for each in exact if len(each) == 3], rtol=1e-6)


def test_steps_of_first_order_have_one_state_only():
    steps = ["A_g + * > A", "A > B", "B > B_g + *", "A > C"]
    rng = np.random.default_rng(0)
    model = from_constants(steps, *10 ** rng.uniform(-8, 8, (2, 4, 50)), A=1, B=0)
    assert np.isnan(other_turnovers(*model, steady_states(*model))).all()
