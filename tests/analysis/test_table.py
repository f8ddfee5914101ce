import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from ase import units
from ase.build import bulk, molecule

from hessflow import gibbs_correction, open_store, results_table
from hessflow.analysis import columns
from hessflow.errors import SettingsError
from hessflow.schemas.flags import Flag
from hessflow.schemas.geometry import Geometry
from tests.accuracy import result, template
from tests.analysis import released_rows
from tests.systems import emt_relaxed, gold_on_aluminium, vibrate

ENERGIES = [-2.0, None, -3.0, -1.0]


@pytest.fixture(scope="module")
def oxygens():
    """Oldest first, and ever stiffer."""
    oxygen, found = template("O"), []
    for n, (energy, site) in enumerate(zip(ENERGIES, ["10", "9", None, "top"], strict=True)):
        changes = {"matrix": (n + 1) * np.eye(3), "energy_ev": energy}
        created = {"created_at": oxygen.provenance.created_at.replace(microsecond=n)}
        found.append(
            result(
                oxygen,
                n,
                "emt",
                None,
                hessian=oxygen.hessian.model_copy(update=changes),
                provenance=oxygen.provenance.model_copy(update=created),
                label_pairs=[f"site={site}"] if site else [],
                flags=[Flag.LARGE_FORCE] if n == 2 else [],
            )
        )
    return found


@pytest.mark.parametrize(
    ("options", "order"),
    [
        ({}, [0, 1, 2, 3]),
        ({"sort": "-created"}, [3, 2, 1, 0]),
        ({"sort": "energy"}, [2, 0, 3, 1]),
        ({"sort": "-E/eV"}, [3, 0, 2, 1]),
        ({"sort": "gibbs_energy_ev"}, [2, 0, 3, 1]),
        ({"sort": "-correction"}, [3, 2, 1, 0]),
        ({"sort": "ts"}, [3, 2, 1, 0]),
        ({"sort": "-frequencies"}, [3, 2, 1, 0]),
        ({"sort": "label:site"}, [1, 0, 3, 2]),
        ({"flag": "large_force"}, [2]),
        ({"flag": "none", "sort": "energy"}, [0, 3, 1]),
        ({"search": "EMT site=top"}, [3]),
    ],
)
def test_python_commands_and_exports_select_and_sort_alike(cli, oxygens, options, order):
    expected = [oxygens[n].id for n in order]
    with open_store() as store:
        store.save(*oxygens[::-1])
        assert results_table(store, **options)["id"].tolist() == expected
    typed = " ".join(f"--{name} '{value}'" for name, value in options.items())
    cli(f"export all.json {typed}")
    exported = json.loads(Path("all.json").read_text())
    for rows in cli(f"list {typed} --json").rows, cli(f"gibbs {typed} --json").rows, exported:
        assert [row["id"] for row in rows] == expected


def test_any_key_sorts_and_no_other_word(store, oxygens):
    store.save(*oxygens, vibrate(molecule("H2")))
    for key in results_table(store):
        assert len(results_table(store, sort=f"-{key}")) == 5
    with pytest.raises(SettingsError, match=r"no column 'enrgy'.*energy_ev"):
        results_table(store, sort="enrgy")
    with pytest.raises(SettingsError, match="flag is 'large'"):
        results_table(store, flag="large")


def test_list_shows_the_energy_beside_its_correction(cli, oxygens):
    with open_store() as store:
        store.save(oxygens[0])
    titles, _, cells, *notes = cli("list").out.splitlines()
    assert titles.split()[-3:] == ["E/eV", "G", "corr/eV"]
    correction = gibbs_correction(oxygens[0]).gibbs_correction_ev
    assert cells.split()[-2:] == ["-2.0000", f"{correction:.4f}"]
    assert "the correction to add to E: 300 K" in notes[1]
    assert cli("list --json").rows[0]["gibbs_energy_ev"] == pytest.approx(correction - 2)
    assert {columns.ENERGY, columns.CORRECTION} <= set(columns.VIB)


@pytest.fixture(scope="module")
def of_each_kind():
    saddle = vibrate(gold_on_aluminium("bridge"), transition_state=True)
    gases = [vibrate(emt_relaxed(molecule(name))) for name in ("H", "NO", "H2")]
    return [saddle, template("OH"), *gases]


@pytest.mark.parametrize(
    "conditions",
    [
        {"temperature": 650, "pressure": 0.01, "rule": "quasi-rrho"},
        {"isotopes": ["D"], "rule": "paper"},
        {"rule": "hindered", "barrier": 0.2},
    ],
)
def test_a_table_has_each_results_own_correction(store, of_each_kind, conditions):
    store.save(*of_each_kind)
    table = results_table(store, **conditions).set_index("id")
    for document in of_each_kind:
        row, alone = table.loc[document.id], gibbs_correction(document, **conditions)
        assert row["gibbs_correction_ev"] == pytest.approx(alone.gibbs_correction_ev, abs=1e-12)
        assert row["frequencies_cm"] == pytest.approx(alone.frequencies_cm)
        assert row["mode_rule"] == alone.mode_rule


def test_a_symmetry_number_is_for_one_gas(store, of_each_kind):
    store.save(*of_each_kind)
    with pytest.raises(SettingsError, match="for one gas; select it with adsorbate="):
        results_table(store, symmetry_number=1)
    usual, given = (results_table(store, adsorbate="H2", symmetry_number=n) for n in (None, 1))
    assert given["ts_ev"][0] - usual["ts_ev"][0] == pytest.approx(units.kB * 300 * np.log(2))


@pytest.mark.parametrize("selection", [{"search": "OH"}, {"flag": "none"}])
def test_conditions_need_suit_only_the_selected_results(store, selection):
    hydroxyl = template("OH").model_copy(update={"flags": []})
    crystal = {"geometry": Geometry.from_atoms(bulk("Cu")), "formula": "Cu"}
    crystal |= {"adsorbate_indices": [0], "flags": [Flag.SLAB_VIBRATES]}
    store.save(hydroxyl, template("O").model_copy(update=crystal))
    heavy = {"isotopes": f"{hydroxyl.geometry.numbers.index(1)}=D"}
    for conditions in heavy, {"rule": "hindered", "barrier": 0.2}:
        assert results_table(store, **selection, **conditions)["id"].tolist() == [hydroxyl.id]
        with pytest.raises(SettingsError, match="Cu"):
            results_table(store, **conditions)


def test_a_correction_refuses_what_it_cannot_use(oxygens):
    with pytest.raises(SettingsError, match=r"load_calibration\(store, 'abc'\)"):
        gibbs_correction(oxygens[0], calibration="abc")
    with pytest.raises(SettingsError, match="has no Hessian"):
        gibbs_correction(oxygens[0].geometry)


def test_rows_have_the_keys_and_numbers_of_the_first_release(cli):
    shutil.copy(released_rows.STORE, "hessflow.db")
    for command, expected in json.loads(gzip.decompress(released_rows.FILE.read_bytes())).items():
        rows = cli(f"{command} --json").rows
        assert [row["id"] for row in rows] == [row["id"] for row in expected] != []
        for row, before in zip(rows, expected, strict=True):
            assert set(before.pop("flags")) <= set(row["flags"])  # there are more checks
            for key, value in before.items():
                is_number = isinstance(value, float) or key.endswith(("_cm", "_ev"))
                assert row[key] == (pytest.approx(value, abs=1e-9) if is_number else value), key
