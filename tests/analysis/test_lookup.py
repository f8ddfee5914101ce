import numpy as np
import pytest
from ase import units
from ase.formula import Formula
from ase.io import write
from ase.thermochemistry import HarmonicThermo

from hessflow import (
    look_up,
    lookup_table,
)
from hessflow.analysis.lookup import published_table
from hessflow.errors import HessflowError
from hessflow.schemas.flags import Flag
from hessflow.structures.species import species_named
from tests.accuracy import REFERENCE, result, template
from tests.systems import methoxy_on_platinum


def test_the_published_table_is_whole():
    table = published_table()
    assert len(table) == 71
    for name, frequencies in table.items():
        assert (species_named(name), len(frequencies)) == (name, 3 * len(Formula(name)))


def test_a_lookup_by_name_or_structure(cli):
    hydroxyl = HarmonicThermo(np.array([108, 180, 276, 447, 718, 3623]) * units.invcm)
    expected = hydroxyl.get_helmholtz_energy(500, verbose=False)
    assert look_up("*OH", temperature=500)["gibbs_correction_ev"] == pytest.approx(expected)
    write("POSCAR", methoxy_on_platinum())
    outcome = cli("lookup POSCAR H3CO CH2OH C2H4O COOH ch3 --json")
    from_file, by_name, isomer, *failures = outcome.rows
    assert from_file["frequencies_cm"] == by_name["frequencies_cm"] != isomer["frequencies_cm"]
    for failure, reason in zip(failures, ("it has CH2CHOH", "no COOH", "capitals"), strict=True):
        assert reason in failure["error"]
    assert outcome.status == 1


def test_a_lookup_takes_no_isomer_for_granted(cli):
    atoms = methoxy_on_platinum()
    smiles, name, *failures = cli("lookup {[O]C.[H]} H+OCH3 CH2OCH3 C2H2O2 CHNO --json").rows
    assert smiles["frequencies_cm"] == name["frequencies_cm"]
    reasons = ("no CH3OCH2", "sum formula", "no CHNO")
    assert all(reason in each["error"] for each, reason in zip(failures, reasons, strict=True))
    with pytest.raises(HessflowError, match="part of a molecule"):
        look_up(atoms, adsorbate=[atoms.symbols.index("O")])
    atoms.set_masses(np.where(atoms.numbers == 1, 2.014, atoms.get_masses()))
    with pytest.raises(HessflowError, match="ordinary isotopes"):
        look_up(atoms)


def test_a_table_from_ones_own_results(store):
    oxygen = template("O")
    results = [result(oxygen, n, REFERENCE, k * np.eye(3)) for n, k in enumerate([4, 9, 100])]
    store.save(*results[:2], results[2].model_copy(update={"flags": [Flag.LARGE_FORCE]}))
    expected = np.mean([each.frequencies_cm for each in results[:2]], axis=0)
    assert look_up("O", lookup_table(store))["frequencies_cm"] == pytest.approx(expected)
