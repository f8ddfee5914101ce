"""A set of steps as a mean-field model: its species, its cycles, and its energies on a surface."""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property

import numpy as np
from ase import units
from scipy.linalg import null_space

from hessflow.analysis.reactions.energies import SurfaceEnergies
from hessflow.analysis.reactions.rates import Rates
from hessflow.analysis.reactions.sites import SiteKinds
from hessflow.arrays import Floats, Mask
from hessflow.errors import SettingsError, setting
from hessflow.physics.kinetics.network import Energies, Network
from hessflow.readers.reactions import Phase, Species, Step
from hessflow.readers.reactions.steps import (
    Side,
    atoms_in,
    free_site,
    kinds_of_site,
    sites_in,
    written_in,
)


class KineticModel:
    """The steps that make up a catalytic network.

    Parameters
    ----------
    steps
        One that is repeated, in any spelling or backwards, counts once.
    abundance
        The number of sites of each kind for one plain site; 1 unless given.

    Attributes
    ----------
    species
        Free sites and adsorbates.
    gases
        All that the surface exchanges with its surroundings: also liquids and ions.
    network
        The same for the solver.
    """

    def __init__(self, steps: Sequence[Step], abundance: Mapping[str, float]) -> None:
        distinct: dict[object, Step] = {}
        for step in steps:
            distinct.setdefault(_identity(step), step)
        self.steps = list(distinct.values())
        written = written_in(self.steps)
        self.species = [each for each in written if each.phase in (Phase.SITE, Phase.ADSORBED)]
        self.gases = [each for each in written if each.phase in (Phase.GAS, Phase.ION)]
        self._check_steps()
        self.abundance = {kind: abundance.get(kind, 1.0) for kind in kinds_of_site(self.species)}
        self._sites = np.array([self.abundance[each.site] for each in self.species])
        bare = [self._bare(kind) for kind in self.abundance]
        self.network = Network(
            self._coefficients(self.species),
            self._coefficients(self.gases),
            clean=self._sites * [each in bare for each in self.species],
            full=self._sites / [each.size for each in self.species],
        )
        self._check_closure()

    @cached_property
    def _cycles(self) -> Floats:
        """(step, cycle): a basis of the net rates that leave the surface unchanged."""
        return null_space(self.network.surface_change)

    @property
    def is_converted(self) -> Mask:
        """(gas,): whether some cycle makes or uses it."""
        return np.linalg.norm(self.network.gas_change @ self._cycles, axis=1) > 1e-9

    @property
    def given_barriers(self) -> list[int]:
        """The places of the steps whose barrier is the user's."""
        return [number for number, step in enumerate(self.steps) if step.barrier is not None]

    @property
    def dead_ends(self) -> list[Step]:
        """The steps that are in no cycle, and so can only come to equilibrium."""
        shares = np.linalg.norm(self._cycles, axis=1)
        return [step for step, share in zip(self.steps, shares, strict=True) if share < 1e-9]

    def energies(self, surface: SurfaceEnergies, rates: Sequence[Rates]) -> Energies:
        """Return the solver's energies at each of a surface's conditions.

        Raises
        ------
        SettingsError
            If steps have no rate constants. It names them.
        """
        self._check_rates(rates, surface)
        thermal = units.kB * surface.temperatures[:, None]
        standard = surface.changes(
            [({}, alone(each)) for each in self.species + self.gases]
        ).standard
        adsorbed, gases = np.split(standard.T / thermal, [len(self.species)], axis=1)
        sides = adsorbed @ self.network.surface.swapaxes(1, 2)
        sides += gases @ self.network.gases.swapaxes(1, 2)
        constants = np.array([each.constants for each in rates]).transpose(1, 2, 0)
        # Either direction gives the top, but in the cold a constant may be beyond a double.
        is_usable = np.isfinite(constants) & (constants > 1e-300)
        if not (is_known := is_usable.any(axis=0).all(axis=0)).all():
            raise SettingsError(
                f"the rate constants of {self.steps[is_known.argmin()]} are too small for a "
                f"number at {surface.temperatures.min():g} K; start from a higher temperature"
            )
        tops = sides - np.log(np.where(is_usable, constants, 1))
        # Mass action is in fractions of each kind of site, and a step runs on its rarest kind.
        rarest = [min(self.abundance[kind] for kind in sites_in(s.reactants)) for s in self.steps]
        return Energies(
            np.where(is_usable[0], *tops) - np.log(rarest),
            adsorbed - np.log(self._sites),
            gases,
            np.array([surface.log_pressure(each) for each in self.gases]).T,
        )

    def _coefficients(self, species: list[Species]) -> Floats:
        columns = {each: number for number, each in enumerate(species)}
        counts = np.zeros((2, len(self.steps), len(species)))
        for number, step in enumerate(self.steps):
            for row, side in zip(counts[:, number], (step.reactants, step.products), strict=True):
                for each in side.keys() & columns.keys():
                    row[columns[each]] = side[each]
        return counts

    def _bare(self, kind: str) -> Species:
        """Return what stands on this kind of site on the clean surface."""
        own = [each for each in self.species if each.site == kind]
        if atoms := list(filter(SiteKinds(self.steps, {}).is_lattice_atom, own)):
            return atoms[0]
        if free_site(kind) not in own:
            raise SettingsError(
                f"no step has a free site {free_site(kind)}, so a clean surface never gets "
                f"{own[0]}; add the step that forms it"
            )
        return free_site(kind)

    def _check_steps(self) -> None:
        sizes = {each: each for each in self.species}
        for step in self.steps:
            if not sites_in(step.reactants):
                raise SettingsError(
                    f"{_named(step)} does not touch the surface; kinetics takes elementary steps, "
                    "and finds the overall reaction itself"
                )
            for each, count in [*step.reactants.items(), *step.products.items()]:
                if count.denominator > 1:
                    raise SettingsError(
                        f"{_named(step)} has no rate constant: an elementary step takes whole "
                        "numbers of molecules"
                    )
                if (first := sizes.get(each, each)).size != each.size:
                    raise SettingsError(
                        f"{first} and {each} take different numbers of sites; write it one way, "
                        "or tell the two apart by a label"
                    )

    def _check_closure(self) -> None:
        if self.is_converted.any():
            return
        steps_with = np.count_nonzero(self.network.surface_change, axis=1)
        stuck = [
            f"{each} is only in {_named(self.steps[abs(change).argmax()])}"
            for each, change, count in zip(
                self.species, self.network.surface_change, steps_with, strict=True
            )
            if count == 1 and each.phase is Phase.ADSORBED
        ]
        adsorbates = ", ".join(str(each) for each in self.species if each.phase is Phase.ADSORBED)
        cause = "; ".join(stuck) or f"no sum of the steps converts a gas and restores {adsorbates}"
        raise SettingsError(
            f"the catalytic cycle cannot close: {cause}. Add the steps that are missing"
        )

    def _check_rates(self, rates: Sequence[Rates], surface: SurfaceEnergies) -> None:
        lacking = [s for s, own in zip(self.steps, rates, strict=True) if None in own.models]
        if not lacking:
            return
        remedies = []
        if not all(step.electrons for step in lacking):
            remedy = (
                "Only the adsorption of one molecule needs no transition state; write -> TS -> "
                "in it, or a barrier like -> ^0.3eV ->"
            )
            if surface.site_area() is None:
                remedy += f"; on a cluster, a step with a gas needs {setting('site_area')}"
            remedies.append(remedy)
        if any(step.electrons for step in lacking):  # no stored saddle is used for these
            remedies.append("A transfer of charge needs a barrier of your own, like -> ^0.3eV ->")
        raise SettingsError(
            f"no rate constant for {', nor for '.join(map(_named, lacking))}. {'. '.join(remedies)}"
        )


def _identity(step: Step) -> object:
    sides: tuple[Side, Side] = step.reactants, step.products
    joined = frozenset(frozenset(side.items()) for side in sides)
    return joined, step.transition_state, step.barrier, step.prefactor


def _named(step: Step) -> str:
    return f"step {step.name} ({step})"


def alone(species: Species) -> Side:
    """Return the side that is one of this species."""
    return {species: Fraction(1)}


def element_counts(side: Side) -> dict[str, int]:
    """Return the number of atoms of each element, for a file."""
    return {symbol: int(count) for symbol, count in atoms_in(side).items()}


def unique_names(names: Iterable[str]) -> list[str]:
    """Return the names, with an x added to any that has come before."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "x"
        taken[name] = None
    return list(taken)
