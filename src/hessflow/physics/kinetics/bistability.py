"""Look for a second steady state, in which a surface stays if it starts covered."""

import numpy as np

from hessflow.arrays import Floats, Ints, Mask
from hessflow.physics.kinetics.balances import Balances
from hessflow.physics.kinetics.network import LOG_ZERO, Energies, Network
from hessflow.physics.kinetics.steady_state import SteadyStates, batches, settled
from hessflow.physics.kinetics.transient import LOG_FOREVER

# ln(amount) of the free sites and of the other adsorbates at a covered start. Newton's method
# then meets the most covered steady state first; from milder starts it misses half of them.
LOG_FREE, LOG_TRACE = -100.0, -200.0
LOG_CLEARED = -7.0  # of the covering adsorbate, below which a start is given up
RETURNED = 0.5  # in ln(amount): from so near to the known state, a search would end there
MOST_ITERATIONS = 12
SAME_TURNOVER = 0.01  # relative


def other_turnovers(network: Network, energies: Energies, known: SteadyStates) -> Floats:
    """Return the turnovers (condition, gas) of a stable steady state besides the ``known`` one.

    Each adsorbate in turn covers its sites, and Newton's method goes on from there. What it finds
    is a true steady state, but it can miss one. A row is NaN if it finds none.
    """
    with np.errstate(divide="ignore"):
        logs = np.log(known.amounts).clip(LOG_ZERO)
    is_minor = (known.amounts > 0) & (known.amounts < network.full / 2)
    conditions, covering = np.nonzero(is_minor & (network.clean == 0))
    turnovers = np.full_like(known.turnovers, np.nan)
    for some in batches(network, len(conditions)):
        at = conditions[some]
        state, has_arrived = _from_covered(network, energies.at(at), covering[some], logs[at])
        if len(at := at[has_arrived]):
            found = settled(network, energies.at(at), state[has_arrived])
            is_same = np.isclose(found.turnovers, known.turnovers[at], SAME_TURNOVER, atol=0)
            is_other = found.converged & ~is_same.all(axis=1)
            turnovers[at[is_other]] = found.turnovers[is_other]
    return turnovers


def _from_covered(
    network: Network, energies: Energies, covering: Ints, known: Floats
) -> tuple[Floats, Mask]:
    """Return the ln(amount) that each start reaches, and whether that is a new solution."""
    balances = Balances(network, energies.log_rate_constants(network))
    pending, has_arrived = np.arange(len(covering)), np.zeros(len(covering), dtype=bool)
    is_absent = balances.leave_out(pending, known == LOG_ZERO)
    state = np.where(is_absent, LOG_ZERO, np.where(network.clean > 0, LOG_FREE, LOG_TRACE))
    state[pending, covering] = np.log(network.full[covering])
    for _ in range(MOST_ITERATIONS):
        now, forever = state[pending], np.full(len(pending), LOG_FOREVER)
        correction = balances.linearised(pending, now, now, forever, True).newton_step()
        state[pending] = balances.corrected(now, correction)
        is_new = abs(state[pending] - known[pending]).max(axis=1) > RETURNED
        is_new &= state[pending, covering[pending]] > LOG_CLEARED
        has_arrived[pending] = is_new & (abs(correction).max(axis=1) < 1e-2)
        if not len(pending := pending[is_new & ~has_arrived[pending]]):
            break
    return state, has_arrived
