import csv
import json
from pathlib import Path

import ase.db
import numpy as np
import pytest
from ase import units
from ase.build import molecule
from ase.formula import Formula
from ase.io import write
from ase.thermochemistry import HarmonicThermo

from hessflow import (
    CalculatorVibrationMaker,
    MLVibrationMaker,
    export,
    gibbs_correction,
    import_runs,
    look_up,
    lookup_table,
    open_store,
    results_table,
    run,
)
from hessflow.analysis.lookup import published_table
from hessflow.errors import HessflowError
from hessflow.schemas.flags import Flag
from hessflow.structures.species import species_named
from tests.accuracy import REFERENCE, result, template
from tests.systems import methoxy_on_platinum, on_platinum

AWKWARD = {"sum": "=1+1", "call": " @SUM(A1)", "tex": r"50% \input{x} a|b <i>"}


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


@pytest.fixture
def methoxy(store):
    run(MLVibrationMaker("emt").make(molecule("H2")), store)
    return run(MLVibrationMaker("emt").make(methoxy_on_platinum(), labels=AWKWARD), store)


def test_csv_and_json_are_exact_and_formulas_stay_text(store, methoxy):
    expected = gibbs_correction(methoxy, temperature=500).gibbs_correction_ev
    assert (
        export(store, "all.csv", temperature=500) == export(store, "all.json", temperature=500) == 2
    )
    cells = list(csv.DictReader(Path("all.csv").read_text().splitlines()))[1]
    values = json.loads(Path("all.json").read_text())[1]
    assert float(cells["gibbs_correction_ev"]) == values["gibbs_correction_ev"] == expected
    assert (cells["label:sum"], cells["label:call"]) == ("'=1+1", "' @SUM(A1)")
    assert (values["label:sum"], values["method"]) == ("=1+1", "emt")
    assert results_table(store, kind="gas")["adsorbate"].tolist() == ["H2"]


def test_tables_for_a_paper_have_method_and_units(store, methoxy):
    for name in ("si.md", "si.tex"):
        export(store, name, adsorbate="OCH3")
    markdown, latex = (Path(name).read_text() for name in ("si.md", "si.tex"))
    for text in (markdown, latex):
        assert f"{gibbs_correction(methoxy).gibbs_correction_ev:.3f}" in text
        assert "at 300 K from emt" in text
        assert "ZPE (eV)" in text
    assert r"a\|b \<i\>" in markdown
    assert latex.isascii()
    assert r"50\% \textbackslash{}input\{x\}" in latex


def test_an_ase_database_holds_the_structure_and_hessian(store, methoxy):
    export(store, "out.db")
    row = ase.db.connect("out.db").get(adsorbate="CH3O")
    assert row.toatoms() == methoxy.geometry.to_atoms()
    assert (row.energy, row.data.hessian.tolist()) == (
        methoxy.energy_ev,
        methoxy.hessian.matrix.tolist(),
    )
    assert row.data.hessflow["labels"] == AWKWARD


def test_exported_results_come_back_with_their_method(store):
    makers = MLVibrationMaker("emt"), CalculatorVibrationMaker("ase:ase.calculators.emt.EMT")
    methods = [run(maker.make(on_platinum()), store).method for maker in makers]
    assert [method.is_dft for method in methods] == [False, True]
    export(store, "out.db")
    with open_store("other.db") as other:
        import_runs("out.db", other)
        back = [document.method for document in other.find()]
    assert sorted(back, key=lambda method: method.is_dft) == methods


def test_export_overwrites_nothing_unasked(cli):
    run(MLVibrationMaker("emt").make(on_platinum()))
    Path("mine.csv").write_text("mine")
    assert "exists" in cli("export mine.csv").err
    assert "nothing was written" in cli("export mine.csv --overwrite --adsorbate N").err
    assert Path("mine.csv").read_text() == "mine"
    assert "the store itself" in cli("export hessflow.db --overwrite").err
    assert "must end in" in cli("export out.xlsx").err
    assert cli("export mine.csv --overwrite").status == 0
