"""Imported energies mix only if they are known to be on one scale."""

import re
from pathlib import Path

import ase.db
import numpy as np
import pytest
from ase.build import molecule
from ase.calculators.singlepoint import SinglePointCalculator

from hessflow import import_runs, open_store
from hessflow.analysis.reactions.energy_scales import difference, is_training_level, set_up_of
from hessflow.errors import HessflowError
from hessflow.readers.vasp.settings import charge_of, vasp_method
from tests.analysis.reactions.surfaces import covered, first_row
from tests.jobs.vasp.runs import finished_run

HOP = "O*[site=fcc] -> O*[site=hcp]"


def add_row(file, site, energy, name="unknown", **parameters):
    atoms = covered(site=site)
    atoms.calc = SinglePointCalculator(atoms, energy=energy)
    atoms.calc.name, atoms.calc.todict = name, lambda: parameters
    ase.db.connect(file).write(atoms, site=site, data={"hessian": np.diag([1.0, 1, 12])})


def hop_energy(*files, **options):
    with open_store("results.db") as store:
        import_runs(files, store, **options)
        return first_row(HOP, store)["delta_e_ev"]


@pytest.mark.parametrize("calculator", ["unknown", "vasp", "espresso", "macecalculator"])
def test_unknown_set_ups_do_not_mix_until_they_are_named(calculator):
    add_row("a.db", "fcc", 0.0, calculator)
    add_row("b.db", "hcp", -3.0, calculator)
    with pytest.raises(HessflowError, match=r"unknown in .*[ab]\.db and .*[ab]\.db; .*method="):
        hop_energy("a.db", "b.db")
    assert hop_energy("a.db", "b.db", method="gpaw:RPBE") == -3


def test_a_file_name_that_is_used_twice_is_two_databases():
    add_row("a.db", "fcc", 0.0)
    import_runs("a.db", "results.db")
    Path("a.db").unlink()
    add_row("a.db", "hcp", -3.0)
    with pytest.raises(HessflowError, match="database"):
        hop_energy("a.db")


def test_a_database_that_has_grown_is_still_one():
    add_row("a.db", "fcc", 0.0)
    import_runs("a.db", "results.db")
    add_row("a.db", "hcp", 0.25)
    assert hop_energy("a.db") == 0.25


def test_the_rows_of_one_database_mix():
    add_row("a.db", "fcc", 0.0)
    add_row("a.db", "hcp", 0.25)
    assert hop_energy("a.db") == 0.25


@pytest.mark.parametrize(
    ("name", "neutral", "charged"),
    [
        ("vasp", {}, {"nelect": 85}),
        ("vasp", {"nelect": 86}, {"net_charge": 1}),
        ("espresso", {"input_data": {"tot_charge": 0}}, {"input_data": {"tot_charge": 1.0}}),
        ("gpaw", {}, {"charge": 1}),
    ],
)
def test_charges_do_not_mix(name, neutral, charged):
    add_row("a.db", "fcc", 0.0, name, xc="PBE", **neutral)
    add_row("a.db", "hcp", 4.0, name, xc="PBE", **charged)
    with pytest.raises(HessflowError, match=r"the charge .* is [01] and [01]"):
        hop_energy("a.db")


def set_up(folder, atoms, electrons=None, **incar):
    outcar = finished_run(folder, atoms, free=[len(atoms) - 1], **incar) / "OUTCAR"
    if electrons:
        outcar.write_text(re.sub("(?=   NUPDOWN)", f" NELECT = {electrons}\n", outcar.read_text()))
    with open_store("results.db") as store:
        return set_up_of(store.get(import_runs(outcar, store)[0].id))


def test_vasp_runs_mix_by_their_charge_not_their_electrons():
    oxygen, hydrogen = set_up("O", covered("O"), 86), set_up("H", covered("H"), 81)
    charged = set_up("O-", covered("O", "hcp"), 86.5)
    assert difference(oxygen, hydrogen) is None
    assert difference(charged, set_up("H-", covered("H", "hcp"), 81.5)) is None
    assert "is -0.5 and 0" in difference(charged, oxygen)
    gas, ion = (
        set_up(name, molecule(name, vacuum=5), count) for name, count in (("O2", 12), ("OH", 8))
    )
    assert difference(gas, charged, for_gas=True) is None
    assert difference(ion, charged, for_gas=True) == "the molecule has a charge of -1"


@pytest.mark.parametrize(("gga", "is_flagged"), [("RP", True), ("PE", False)])
def test_a_gga_tag_beside_a_meta_gga_is_flagged(gga, is_flagged):
    outcar = finished_run("run", covered(), free=[8], GGA=gga) / "OUTCAR"
    outcar.write_text(outcar.read_text().replace("METAGGA=      F", "METAGGA= R2SCAN"))
    with open_store("results.db") as store, open_store("old.db") as old:
        document = store.get(import_runs(outcar, store)[0].id)
        old.save(document.model_copy(update={"flags": [], "checks_version": 0}))
        for each in document, old.get(document.id):
            assert ("two_functionals" in each.flags) == is_flagged


def test_only_the_plain_potentials_are_at_a_models_training_level():
    for oxygen, fits in ("O", True), ("O_s", False):
        gas = vasp_method({"GGA": "RP", "ENCUT": 350}, [f"PAW_PBE {oxygen} 08Apr2002"], [16])
        assert is_training_level(gas, "oc20") == fits


def test_real_runs_are_neutral(data):
    with open_store("results.db") as store:
        import_runs([data / "vasp" / name for name in ("O2-on-Pt", "TiO2-ibrion6")], store)
        assert [float(set_up_of(each).parameters["charge"]) for each in store.find()] == [0, 0]
    assert charge_of("O72Ti36", 793) == (-1, {"O": 6, "Ti": 10})


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({}, {"LSOL": ".TRUE."}, "LSOL is unset and T"),
        ({"LSOL": "T"}, {"LSOL": "T", "EB_K": "2.3 benzene"}, "EB_K is 78.4 and 2.3"),
        ({"LSOL": "T"}, {"LSOL": "T", "EB_K": "78.40"}, None),
        ({"IVDW": 11}, {"IVDW": 11, "VDW_S8": 0.5}, "VDW_S8 is DEFAULT and 0.5"),
        ({"EFIELD": 0.1}, {"EFIELD": 0.2}, "EFIELD is 0.1 and 0.2"),
    ],
)
def test_tags_that_only_the_incar_states(first, second, message):
    runs = set_up("a", covered(), **first), set_up("b", covered(site="hcp"), **second)
    assert "LSOL" not in Path("b/OUTCAR").read_text()
    assert difference(*runs) == message
