"""A table tells its rows apart, and ends with advice that can be followed."""

from pathlib import Path

import ase.db
import numpy as np
from ase.build import bulk

from hessflow.analysis.typesetting import Table, markdown
from tests.systems import on_platinum


def test_gibbs_corrections_of_one_adsorbate_are_told_apart_by_their_sites(cli):
    on_platinum().write("O.traj")
    cli("vib O.traj -p emt")
    assert "fcc" in cli("gibbs").out.split()


def test_a_map_is_shown_with_the_energy_that_its_correction_is_for(cli):
    on_platinum().write("O.traj")
    shown = cli("cpes O.traj -p emt").out
    (row,) = cli("list --json").rows
    assert {f"{row['energy_ev']:.4f}", row["site"]} <= set(shown.split())
    assert "are G corr by simpler models" in shown


def test_predictions_point_to_the_comparison(cli):
    atoms = on_platinum()
    ase.db.connect("dft.db").write(atoms, data={"hessian": 5 * np.eye(3)})
    cli("import dft.db --method vasp:RPBE")
    outcome = cli("predict -p emt")
    assert not outcome.out
    assert "Next: hessflow compare" in outcome.err
    assert len(cli("predict -p emt --json").rows) == 1


def test_a_crystal_that_vibrates_as_a_whole_has_no_site(cli):
    salt = bulk("MgO", "rocksalt", a=4.2, cubic=True)
    ase.db.connect("bulk.db").write(salt, data={"hessian": 5 * np.eye(24)})
    assert cli("import bulk.db --json").rows[0]["site"] is None


def test_nobody_is_told_to_run_inputs_that_were_not_written(cli):
    Path("empty.traj").touch()
    assert "run VASP" not in cli("dft empty.traj --write-only --potcar-spec").err


def test_each_part_of_a_wide_comparison_says_which_kind_a_row_is_of():
    errors = {f"energy_{letter}_ev": -1234.5678 for letter in "abcdefghijkl"}
    rows = [
        {"kind": kind, "method": method} | errors
        for kind in ("minimum", "transition_state")
        for method in ("a", "b")
    ]
    parts = markdown(Table(rows, "")).split("\n\n")
    assert len(parts) > 1
    assert all("transition state" in part for part in parts)
