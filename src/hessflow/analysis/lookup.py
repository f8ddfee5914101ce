"""A Gibbs correction with no calculation, from an adsorbate's mean frequencies."""

import csv
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from hessflow import defaults
from hessflow.analysis.accuracy.pairing import pair, spectra_of
from hessflow.analysis.conditions import Conditions
from hessflow.arrays import Floats
from hessflow.errors import SettingsError, action
from hessflow.methods.system import AdsorbateChoice, System, on_slab
from hessflow.physics import thermo
from hessflow.physics.isotopes import is_isotope
from hessflow.schemas.geometry import as_atoms
from hessflow.store import StoreArgument, accepts_location
from hessflow.structures.adsorbate import cuts_molecule
from hessflow.structures.indices import Selection
from hessflow.structures.species import formula_named, species_named, species_of

CREDIT = "RPBE means over OC20, from Wander, Musielewicz, Cheula and Kitchin, arXiv:2410.01650"

MeanFrequencies = Mapping[str, Floats]


@cache
def published_table() -> MeanFrequencies:
    """Return the mean frequencies (cm⁻¹) by adsorbate of the source in `CREDIT`."""
    lines = files(__package__).joinpath("mean_frequencies.csv").read_text("utf-8").splitlines()
    rows = csv.reader(line for line in lines if not line.startswith("#"))
    return {name: np.array(frequencies, dtype=float) for name, *frequencies in rows}


@accepts_location
def lookup_table(
    store: StoreArgument, method: str | None = None, **filters: Any
) -> MeanFrequencies:
    """Make a table for `look_up` from your own results.

    Parameters
    ----------
    store
        An open store, a file or a URI.
    method
        Whose unflagged minima to average; by default the store's one DFT method.
    **filters
        Which results to use; see `Filters`.

    Returns
    -------
    Mapping
        Each adsorbate's mean frequencies, ascending, in cm⁻¹.
    """
    minima = pair(store, method, kind="minimum", **filters).truths
    return {
        species: spectra_of(own).frequencies.reshape(len(own), -1).mean(axis=0)
        for species, own in minima.groupby("species")
    }


def look_up(
    what: Any,
    table: MeanFrequencies | None = None,
    *,
    adsorbate: Selection | None = None,
    slab: Any = None,
    temperature: float = defaults.TEMPERATURE,
    rule: str = "floor",
) -> dict[str, Any]:
    """Return an adsorbate's Gibbs correction from mean frequencies, with no calculation.

    Parameters
    ----------
    what
        A name, like ``"OCH3"`` or ``"{C[O]}"``, or a structure. Coadsorbates' modes are added up.
    table
        From `lookup_table`; by default the published one.
    adsorbate, slab
        A structure's adsorbate atoms or its clean surface, as for `MLVibrationMaker.make`.
    temperature, rule
        As for `gibbs_correction`; in K.

    Returns
    -------
    dict
        The adsorbate, its frequencies, and G with its terms. Key names end in their unit.
    """
    if rule == thermo.ModeRule.HINDERED:
        raise SettingsError("the hindered rule needs a Hessian; choose another rule")
    conditions = Conditions.checked(temperature=temperature, rule=rule)
    table = published_table() if table is None else table
    name = what if isinstance(what, str) else _species_in(what, on_slab(adsorbate, slab))
    names = _entries(name, table)
    frequencies = np.sort(np.concatenate([table[name] for name in names]))
    terms = thermo.vibrations(frequencies, conditions.temperature, conditions.rule)
    return {
        "adsorbate": "+".join(names),
        "frequencies_cm": frequencies.tolist(),
        "gibbs_correction_ev": terms.gibbs,
        "zpe_ev": terms.zpe,
        "cp_integral_ev": terms.cp,
        "ts_ev": terms.ts,
        "temperature_k": conditions.temperature,
        "mode_rule": conditions.rule,
    }


def _species_in(structure: Any, adsorbate: AdsorbateChoice) -> str:
    system = System.of(as_atoms(structure), adsorbate)
    if system.adsorbate.is_gas:
        raise SettingsError("the table is for adsorbates, but this is a gas molecule")
    if system.adsorbate.evidence != "slab" and cuts_molecule(system.atoms, system.indices):
        raise SettingsError(
            "the chosen atoms are only part of a molecule, and the table is for whole adsorbates; "
            "choose all its atoms"
        )
    molecule = system.atoms[system.indices]
    if is_isotope(molecule.numbers, molecule.get_masses()).any():
        raise SettingsError(
            f"the table is for ordinary isotopes; calculate this with {action('vib')}"
        )
    return species_of(molecule)


def _entries(name: str, table: MeanFrequencies) -> list[str]:
    """The standard name of each of its molecules, all of which the table must have."""
    species = species_named(name)
    names = species.split("+") if species else []
    if names and all(each in table for each in names):
        return names
    lacking = next((each for each in names if each not in table), name)
    isomers = [entry for entry in table if formula_named(entry) == formula_named(lacking)]
    if not isomers:
        raise SettingsError(f"the table has no {lacking}; {action('lookup')} lists what it has")
    problem = lacking if species else f"one entry for the sum formula {name}"
    raise SettingsError(
        f"the table has no {problem}; with that formula it has {', '.join(isomers)}"
    )
