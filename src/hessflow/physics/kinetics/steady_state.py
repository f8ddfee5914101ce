"""The steady state that a clean surface reaches, its net rates, and what controls them."""

from typing import NamedTuple

import numpy as np
from scipy.special import exprel

from hessflow.arrays import Floats, Ints, Mask
from hessflow.physics.kinetics.balances import Balances, Linearised, snapped, solved
from hessflow.physics.kinetics.network import LOG_ZERO, Energies, Network
from hessflow.physics.kinetics.transient import LOG_FOREVER, Transient

# The stride in coverage and the most sweeps: for every condition, then for the close calls
PASSES = ((0.1, 400), (0.01, 3000))
TOLERANCE = 1e-9  # of ln(amount), before a last Newton step squares it
MOST_REFINEMENTS = 30
TABLE_SIZE = 2_000_000  # coefficients in memory at once


class SteadyStates(NamedTuple):
    """Steady states, with one row for each condition. A row that did not converge is NaN.

    Attributes
    ----------
    converged
        (condition,).
    amounts
        (condition, species), per site.
    one_way_rates
        (condition, direction, step), per site and second.
    net_rates, affinities
        (condition, step): forward less reverse, and ln(forward / reverse). Both keep their
        relative accuracy however near to equilibrium the step is.
    turnovers
        (condition, gas): the net rate at which each is made.
    step_control, species_control
        (condition, gas, step) and (condition, gas, species): the degrees of rate control of each
        turnover, −∂ln(turnover)/∂(G/kT), with all other energies fixed. NaN if it is zero.
    orders
        (condition, gas, gas): ∂ln(turnover)/∂ln(pressure).
    """

    converged: Mask
    amounts: Floats
    one_way_rates: Floats
    net_rates: Floats
    affinities: Floats
    turnovers: Floats
    step_control: Floats
    species_control: Floats
    orders: Floats


def steady_states(network: Network, energies: Energies) -> SteadyStates:
    """Find the steady state that a clean surface reaches at each condition.

    Parameters
    ----------
    network
        The steps.
    energies
        One row for each condition. No row's result depends on the others.

    Returns
    -------
    SteadyStates
        Amounts, rates and their sensitivities.
    """
    parts = [_from_clean(network, energies.at(s)) for s in batches(network, len(energies.tops))]
    return SteadyStates(*map(np.concatenate, zip(*parts, strict=True)))


def batches(network: Network, conditions: int) -> list[slice]:
    """Split so many conditions into batches whose balances fit in memory."""
    species, steps = network.surface_change.shape
    size = max(1, TABLE_SIZE // (species * (species + steps)))
    return [slice(start, start + size) for start in range(0, conditions, size)]


def settled(network: Network, energies: Energies, state: Floats) -> SteadyStates:
    """Return the steady states that these ln(amount) are close to, where they are stable."""
    balances = Balances(network, energies.log_rate_constants(network))
    everywhere, converged = np.arange(len(state)), np.zeros(len(state), dtype=bool)
    balances.leave_out(everywhere, state < LOG_ZERO / 2)
    converged[_refine(balances, everywhere, state)] = True
    return _described(balances, energies, state, converged)


def _from_clean(network: Network, energies: Energies) -> SteadyStates:
    balances = Balances(network, energies.log_rate_constants(network))
    pending = np.arange(len(energies.tops))
    state, converged = np.zeros_like(energies.surface), np.zeros(len(pending), dtype=bool)
    for stride, sweeps in PASSES:
        transient = Transient(balances, pending, stride)
        transient.run(sweeps)
        state[pending], converged[pending] = transient.state, False
        converged[_refine(balances, pending[transient.arrived], state)] = True
        pending = pending[transient.is_close_call | ~converged[pending]]
    return _described(balances, energies, state, converged)


def _described(
    balances: Balances, energies: Energies, state: Floats, converged: Mask
) -> SteadyStates:
    """Add the rates and their control to some solutions of the balances."""
    everywhere = np.arange(len(state))
    final = balances.linearised(everywhere, state, state, np.full(len(state), LOG_FOREVER), True)
    converged &= balances.orientation(everywhere, final.jacobian) > 0
    with np.errstate(all="ignore"):  # a turnover may be zero, and a failed row anything
        cycles = _gas_cycles(balances)
        rates = np.exp(final.log_rates[..., : balances.steps])
        net, affinities = _net_rates(balances, final, cycles, energies)
        turnovers = (cycles @ net[..., None])[..., 0]
        control = _control(balances, final, cycles, affinities, turnovers)
    results = [np.exp(state), rates, net, affinities, turnovers, *control]
    for each in results:
        each[~converged] = np.nan
    return SteadyStates(converged, *results)


def _refine(balances: Balances, at: Ints, state: Floats) -> Ints:
    """Converge the rows ``at`` of ``state`` in place, and return those that end stable."""
    # Where steps have stopped, no balance sheds the errors of the time steps.
    stopped = at[(state[at] < LOG_ZERO / 2).any(axis=1)]
    state[stopped] = balances.network.rescaled(state[stopped])
    pending, old, stable = at, state.copy(), [at[:0]]
    for _ in range(MOST_REFINEMENTS):
        if not len(pending):
            break
        forever = np.full(len(pending), LOG_FOREVER)
        linearised = balances.linearised(pending, state[pending], old[pending], forever, True)
        correction = linearised.newton_step()
        state[pending] = balances.corrected(state[pending], correction)
        is_steady = abs(correction).max(axis=1) < TOLERANCE
        done, pending = pending[is_steady], pending[~is_steady]
        steady = Linearised(*(each[is_steady] for each in linearised))
        stable.append(done[balances.is_stable(done, state[done], steady)])
    return np.concatenate(stable)


def _gas_cycles(balances: Balances) -> Floats:
    """Return the gases made (condition, gas, step) when leading steps close a step's cycle."""
    change = balances.network.gas_change
    by_column = np.pad(change, [(0, 0), (0, balances.table.shape[1])])
    of_leaders = by_column[:, balances.leading].swapaxes(0, 1)
    return snapped(change - of_leaders @ balances.table[..., : balances.steps])


def _net_rates(
    balances: Balances, final: Linearised, cycles: Floats, energies: Energies
) -> tuple[Floats, Floats]:
    """Return the net rates and the affinities, without subtracting one rate from another.

    A net rate is the affinity times the logarithmic mean of the two rates, and that mean is known
    precisely. So the network is an electric circuit, driven around each cycle by its gas reaction,
    and Kirchhoff's laws give the affinities of the leading steps, however small.
    """
    log_rates, table = final.log_rates[..., : balances.steps], balances.table[..., : balances.steps]
    plain = log_rates[:, 0] - log_rates[:, 1]
    conductances = np.exp(log_rates.max(axis=1)) * exprel(-abs(plain))
    # The coarse parts add up without rounding, which matters if the gases are near equilibrium.
    parts = np.stack([energies.gases, energies.log_pressures.clip(LOG_ZERO)], axis=1)
    coarse = np.round(parts * 2**20) / 2**20
    drive = -((coarse @ cycles).sum(axis=1) + ((parts - coarse) @ cycles).sum(axis=1))

    padded = np.pad(conductances, [(0, 0), (0, table.shape[1])])
    scale = np.sqrt(np.take_along_axis(padded, balances.leading, axis=1))[..., None]
    scaled = np.where(scale > 0, table * np.sqrt(conductances)[:, None] / scale, 0)
    circuit = scaled @ scaled.swapaxes(1, 2) + (scale == 0) * np.eye(table.shape[1])
    affinities = drive
    for _ in range(2):  # the second round corrects the rounding of the first
        currents = scaled @ (np.sqrt(conductances) * affinities)[..., None]
        drops = np.where(scale > 0, solved(circuit, currents) / scale, 0)
        affinities = affinities - (drops * table).sum(axis=1)
    return conductances * affinities + 0.0, np.where(conductances > 0, affinities, plain)


def _control(
    balances: Balances, final: Linearised, cycles: Floats, affinities: Floats, turnovers: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the control by steps and by species, and the orders, from one adjoint solution."""
    network, steps = balances.network, balances.steps
    speeds = final.log_rates.max(axis=1)
    shares = np.exp(final.log_rates - speeds[:, None])[:, :, None, :steps]
    forward, reverse = shares.swapaxes(0, 1)
    direct = cycles * np.exp(speeds[:, None, :steps]) / turnovers[..., None]
    is_made = np.isfinite(direct).all(axis=2, keepdims=True)
    direct = np.where(is_made, direct, 0)
    gradient = (direct * forward) @ network.surface[0] - (direct * reverse) @ network.surface[1]
    adjoint = solved(final.jacobian.swapaxes(1, 2), gradient.swapaxes(1, 2))
    weights = balances.table * np.exp((speeds[:, None] - final.log_gains[..., None]).clip(-700, 50))
    # How each ln(turnover) responds if a column gains a net rate as large as its faster direction
    response = np.where(is_made, adjoint.swapaxes(1, 2) @ weights, np.nan)
    by_step = direct + response[..., :steps]
    net_shares = -np.sign(affinities) * np.expm1(-abs(affinities))
    orders = (by_step * forward) @ network.gases[0] - (by_step * reverse) @ network.gases[1]
    return by_step * net_shares[:, None], -response[..., steps:], orders
