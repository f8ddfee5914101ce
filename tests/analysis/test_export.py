import codecs
import csv
import io
import json
from pathlib import Path

import ase.db
import pandas as pd
import pytest
from ase.build import molecule
from hypothesis import given
from hypothesis import strategies as st

from hessflow import (
    CalculatorVibrationMaker,
    MLVibrationMaker,
    export,
    gibbs_correction,
    import_runs,
    open_store,
    results_table,
    run,
)
from hessflow.analysis.export import csv_text, write_table
from tests.systems import methoxy_on_platinum, on_platinum

AWKWARD = {"sum": "=1+1", "call": " @SUM(A1)", "tex": r"50% \input{x} a|b <i>"}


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
        assert methoxy.short_id in text
    assert "CH₃O" in markdown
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


CELLS = (
    st.none()
    | st.booleans()
    | st.integers(-9, 9)
    | st.floats(allow_nan=False, allow_infinity=False)
)
CELLS |= st.text('ab ,"\n\rÅ', min_size=1).filter(lambda text: text[0] != "\r") | st.just(
    ["a,b", 1.5]
)


@given(st.lists(st.fixed_dictionaries({"a,b": CELLS, "c": CELLS}), min_size=1, max_size=4))
def test_pythons_csv_reader_gets_back_every_cell(rows):
    read = list(csv.DictReader(io.StringIO("".join(csv_text(rows)), newline="")))
    for row, cells in zip(rows, read, strict=True):
        for key, value in row.items():
            if type(value) in (int, float, list):
                assert json.loads(cells[key]) == value
            else:
                assert cells[key] == ("" if value is None else str(value))


def test_excel_is_told_of_any_letter_beyond_ascii():
    rows = [{"id": "a", "note": "plain"}] * 600
    write_table(rows, "plain.csv")
    assert Path("plain.csv").read_bytes().startswith(b"id,")
    write_table([*rows, {"id": "b", "note": "2 Å, 40 cm⁻¹"}], "units.csv")
    assert Path("units.csv").read_bytes().startswith(codecs.BOM_UTF8 + b"id,")
    assert pd.read_csv("units.csv").set_index("id")["note"]["b"] == "2 Å, 40 cm⁻¹"
