"""The table of species: formation energies, free energies and frequencies."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from ase import units
from pandas import DataFrame

from hessflow.analysis.reactions.adsorption_scale import REFERENCE_GASES
from hessflow.analysis.reactions.energies import SurfaceEnergies
from hessflow.analysis.reactions.experiment import composition_of, independent_rows
from hessflow.arrays import Floats
from hessflow.readers.reactions.steps import Phase, Species, Step, species_in
from hessflow.schemas.vibration import VibrationDocument


def formation_references(steps: Sequence[Step], energies: SurfaceEnergies) -> list[Species]:
    """Return the species whose formation energies are zero: gases, as far as they suffice."""

    def precedence(each: Species) -> tuple[bool, int]:
        names = (*REFERENCE_GASES, each.name)
        return each.has_slab, 0 if each.has_slab else names.index(each.name)

    species = sorted(species_in(steps), key=precedence)
    return [species[row] for row in independent_rows(_contents(species, energies))]


def state_table(steps: Sequence[Step], energies: SurfaceEnergies) -> DataFrame:
    """Return one row for each species and temperature, from the result that is used there."""
    species, references = species_in(steps), formation_references(steps, energies)
    contents, rows = _contents(species, energies), [species.index(each) for each in references]
    weights = contents @ np.linalg.pinv(contents[rows])
    totals = energies.changes([({}, {each: Fraction(1)}) for each in species])
    temperatures = energies.options.temperature
    first = [int((energies.temperatures == each).argmax()) for each in temperatures]
    formation, gibbs = (
        (values - weights @ values[rows])[:, first].round(10) + 0.0  # a reference is exactly 0
        for values in (totals.energy, totals.standard)
    )
    table = []
    for row, each in enumerate(species):
        choice = energies.choices[each]
        own_gibbs = choice.gibbs
        if each.is_liquid:  # whose result is that of its vapour at 1 bar
            pressures = energies.standard_pressure(each)[first]
            own_gibbs = own_gibbs + units.kB * np.array(temperatures) * np.log(pressures)
        for column, number in enumerate(choice.chosen.tolist()):
            used = choice.candidates[number]
            assert isinstance(used.document, VibrationDocument)
            if not column or number != choice.chosen[column - 1]:
                site, frequencies = used.document.site, used.document.frequencies_cm.tolist()
            table.append(
                {
                    "species": species_name(each, steps),
                    "site": site if each.phase is Phase.ADSORBED else None,
                    "id": used.id,
                    "temperature_k": temperatures[column],
                    "energy_ev": choice.energy[column],
                    "gibbs_correction_ev": own_gibbs[column] - choice.energy[column],
                    "gibbs_ev": own_gibbs[column],
                    "formation_energy_ev": formation[row, column],
                    "formation_gibbs_ev": gibbs[row, column],
                    "frequencies_cm": frequencies,
                    "flags": [*used.flags, *choice.map_flags],
                }
            )
    return DataFrame(table)


def species_name(species: Species, steps: Sequence[Step]) -> str:
    """Return it as written; a transition state goes by its step, like TS(3)."""
    if not species.joins:
        return str(species)
    return f"TS({next(step.name for step in steps if step.transition_state == species)})"


def _contents(species: Sequence[Species], energies: SurfaceEnergies) -> Floats:
    """Return the atoms of each, and its slab as one more element if no clean slab is known."""
    slabs = [each.has_slab and not energies.has_clean_slab for each in species]
    return np.column_stack([composition_of(species), slabs])
