"""Importing ase.vibrations caches and ASE databases."""

import json
import pickle
from collections import Counter
from pathlib import Path

import ase.db
import numpy as np
import pytest
from ase.build import add_adsorbate, fcc111, molecule
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator
from ase.calculators.vasp import Vasp
from ase.io import write
from ase.optimize import BFGS
from ase.vibrations import Vibrations

from hessflow import open_store
from hessflow.errors import RunError
from hessflow.importing import import_runs
from hessflow.readers.ase_scripts import step_of
from tests.jobs.vasp.runs import finished_run
from tests.systems import gold_on_aluminium, methoxy_on_platinum, on_platinum, vibrate


def imported(path, **options):
    """The documents, or the reasons why there are none."""
    with open_store(".results.db") as store:
        outcomes = import_runs(path, store, **options)
        return [outcome.reason or store.get(outcome.id) for outcome in outcomes]


def cached(atoms, indices, **options):
    """The finished calculation, in ./vib, and its frequencies."""
    atoms.calc = EMT()
    vibrations = Vibrations(atoms, indices, **options)
    vibrations.run()
    with Path("run.py").open("a") as script:
        script.write(f"Vibrations(atoms, name={vibrations.name!r}, delta={vibrations.delta})\n")
    frequencies = vibrations.get_frequencies()
    atoms.get_forces()
    return vibrations, np.sort(frequencies.real - frequencies.imag)


def test_real_caches(data):
    expected = json.loads((data / "ase-vibrations/expected.json").read_text())
    assert all("give step=…" in reason for reason in imported(data / "ase-vibrations"))
    documents = imported(data / "ase-vibrations", method="QE:BEEF-vdW", step=0.01)
    for document, (name, frequencies) in zip(documents, expected.items(), strict=True):
        assert document.frequencies_cm == pytest.approx(frequencies, abs=0.1)
        relaxed = ase.io.read(data / "ase-vibrations" / name / "relaxed.traj")
        assert np.array_equal(document.geometry.positions, relaxed.positions)
        assert document.energy_ev == relaxed.get_potential_energy()
        assert document.method.name == "qe:BEEF-vdW"
    assert [document.flags for document in documents] == [[], ["imaginary_mode"]]


@pytest.mark.parametrize(("nfree", "combine"), [(2, False), (4, True)])
def test_a_cache_finds_its_structure_and_step(nfree, combine):
    atoms = methoxy_on_platinum((2, 2, 2))
    vibrations, expected = cached(atoms, [8, 9, 10, 11, -1], delta=0.02, nfree=nfree)
    write("relaxed.traj", atoms)
    start = atoms.copy()
    start.rattle(0.05)
    write("POSCAR", start)
    vibrations.write_mode(0)
    if combine:
        vibrations.combine()
    Path("run.py").write_text("vib = Vibrations(atoms,\n indices=range(8, 13), delta=0.02)")
    (document,) = imported(".")
    assert document.frequencies_cm == pytest.approx(expected, abs=1e-3)
    assert (document.method.name, document.energy_ev) == ("emt", atoms.get_potential_energy())
    moved = document.displacements
    assert len(moved.shifts) == 15 * nfree
    atoms.positions[8:] += moved.shifts[nfree]
    assert np.allclose(moved.forces[nfree], atoms.get_forces(apply_constraint=False))
    Path("run.py").write_text("Vibrations(atoms, delta=step)")
    assert "give step=…" in imported(".")[0]
    assert imported("vib", step=0.02)[0].id == document.id


def test_a_cache_is_refused_where_it_would_be_a_guess():
    atoms = on_platinum()
    _, expected = cached(atoms, [12])
    assert "no file beside it fits" in imported(".")[0]
    other = on_platinum(height=1.5)
    other.calc = EMT()
    other.get_forces()
    write("other.traj", other)
    assert "none of other.traj has its forces" in imported(".")[0]
    write("POSCAR", atoms)
    assert "structure=…" in imported(".")[0]
    (document,) = imported(".", structure="POSCAR")
    assert document.frequencies_cm == pytest.approx(expected)
    assert document.energy_ev is None
    Path("other.traj").unlink()
    assert imported("vib/cache.eq.json")[0].id == document.id
    Path("ase-sort.dat").touch()
    assert "no file beside it fits" in imported(".")[0]
    Path("vib/cache.12z+.json").write_text("")
    assert "it lacks 12z+" in imported(".")[0]
    Path("vib/cache.12z+.json").unlink()
    assert "it lacks 12z+" in imported(".")[0]


def relaxed_at(site):
    atoms = on_platinum(height=1.5, site=site)
    atoms.calc = EMT()
    BFGS(atoms, logfile=None).run(0.01)
    return atoms


def with_zeros_on_fixed_atoms(atoms):
    copy = atoms.copy()
    copy.calc = SinglePointCalculator(copy, energy=0.0, forces=atoms.get_forces())
    return copy


def test_a_cache_never_gets_another_sites_structure(caplog):
    fcc, top = relaxed_at("fcc"), relaxed_at("ontop")
    cached(top, [12], name="vib_top")
    write("fcc.traj", fcc)
    assert "as another site's might" in imported(".")[0]
    write("top.vasp", top)
    assert "between fcc.traj and top.vasp" in imported(".")[0]
    write("top.traj", top)
    (document,) = imported(".")
    assert np.array_equal(document.geometry.positions, top.positions)
    assert document.energy_ev == top.get_potential_energy()
    assert "taking top.traj, whose forces agree" in caplog.text


def test_one_file_is_not_taken_for_two_sites():
    fcc, top = relaxed_at("fcc"), relaxed_at("ontop")
    cached(top, [12], name="vib_top")
    write("sites.traj", [with_zeros_on_fixed_atoms(atoms) for atoms in (top, fcc)])
    assert "do not decide" in imported(".")[0]
    assert "do not decide" in imported(".", structure="sites.traj")[0]
    write("sites.traj", [top, fcc])
    assert imported(".")[0].energy_ev == top.get_potential_energy()
    Path("sites.traj").unlink()
    cached(fcc, [12], name="vib_fcc")
    write("POSCAR", fcc)
    assert "may belong to vib_fcc" in imported("vib_top")[0]


@pytest.mark.parametrize(
    ("scripts", "expected"),
    [
        (["#Vibrations(a, delta=0.02)\nVibrations(a).run()"], 0.01),
        (["v = Vibrations(a)\nv.run()", "Vibrations(a, name='vib2', delta=0.02)"], 0.01),
        (["opt.run()\nv = Vibrations(a)\nv.write_mode(-1)"], "no script beside it made it"),
        (["Vibrations(a, delta=0.02).run()", "Vibrations(a).summary()"], 0.02),
        (["Vibrations(a, name='vib2', delta=0.02)"], "no script beside it made it"),
        ([], "no script beside it made it"),
        (["Infrared(a, delta=0.03)\nase.vibrations.Vibrations(a, None, './vib', 0.02)"], 0.02),
        (["from ase.vibrations import Vibrations as V\nd = 0.005\nV(a, delta=d)"], 0.005),
        (["for s in sites: Vibrations(a, name=f'{s}', delta=0.02)"], 0.02),
        (["Vibrations(a).run()", "Vibrations(a, delta=0.02)"], "0.py:1 has 0.01, 1.py:1 has 0.02"),
        (["Vibrations(a, name='renamed', delta=0.02)"], "'renamed' that is gone"),
        (["d = 0.01\nd *= 2\nVibrations(a, delta=d)"], "no plain number"),
        (["Vibrations(a, **options)"], "no plain number"),
        (["v = Vibrations(a)\nv.delta = 0.02\nv.run()"], "no plain number"),
        (["print Vibrations(a, delta=0.02)"], "not Python 3"),
    ],
)
def test_the_step_is_that_of_the_call_that_made_the_cache(scripts, expected, caplog):
    for name in ("vib", "vib2"):
        Path(name).mkdir()
    for number, script in enumerate(scripts):
        Path(f"{number}.py").write_text(script)
    if isinstance(expected, str):
        with pytest.raises(RunError, match=f"{expected}.*give step=…"):
            step_of(Path("vib"))
    else:
        assert step_of(Path("vib")) == expected
        assert "from 0.py:" in caplog.text


def test_one_step_for_a_tree_does_not_override_a_script():
    Path("run.py").write_text("Vibrations(a, delta=0.02)")
    assert (step_of(Path("vib"), 0.02), step_of(Path("other"), 0.01)) == (0.02, 0.01)
    with pytest.raises(RunError, match=r"run\.py:1 has 0\.02, but the given step is 0\.01"):
        step_of(Path("vib"), 0.01)


def calculator(name, **parameters):
    made = SinglePointCalculator(on_platinum(), energy=1.0)
    made.name, made.todict = name, lambda: parameters
    return made


def methods_of(*calculators, **options):
    Path("methods.db").unlink(missing_ok=True)
    database = ase.db.connect("methods.db")
    for each in calculators:
        atoms = on_platinum()
        atoms.calc = each
        database.write(atoms, data={"hessian": np.eye(3)})
    return [document.method for document in imported("methods.db", **options)]


@pytest.mark.parametrize(
    ("keywords", "name"),
    [
        ({"xc": "PBE", "gga": "RP"}, "RPBE"),
        ({"xc": "rpbe"}, "RPBE"),
        ({"gga": "RP", "pp": "PBE"}, "RPBE"),
        ({"pp": "PBE"}, "PBE"),
        ({"xc": "PBE", "ivdw": 12}, "PBE-D3(BJ)"),
        ({"xc": "PBE", "ldau_luj": {"Pt": {"L": 2, "U": 3, "J": 0}}}, "PBE+U"),
        ({"xc": "hse06"}, "HSE06"),
        ({"xc": "beef-vdw"}, "BEEF-vdW"),
        ({"xc": "rvv10"}, "rVV10"),
        ({"xc": "blyp"}, "BLYP"),
        ({"xc": "lda"}, "LDA"),
        ({}, "unknown"),
    ],
)
def test_functionals_of_ases_vasp_calculator(keywords, name):
    assert methods_of(Vasp(**keywords))[0].name == f"vasp:{name}"


def test_one_vasp_set_up_is_one_method_from_any_file():
    (outcar,) = imported(finished_run("run", on_platinum(), ENCUT=400))
    same, finer = methods_of(Vasp(xc="rpbe", encut=400), Vasp(xc="rpbe", encut=520))
    assert outcar.method.model == same.model != finer.model


def test_methods_of_other_calculators(caplog):
    systems = [{"input_dft": "pbe", "ecutwfc": cutoff} for cutoff in (40, 60)]
    systems += [{"input_dft": "BEEF-vdW"}, {"input_dft": "PBE", "vdw_corr": "dft-d3"}, {}]
    calculators = [calculator("espresso", input_data={"system": system}) for system in systems]
    calculators += [calculator("gpaw", xc={"name": "RPBE"}), calculator("macecalculator")]
    methods = methods_of(*calculators)
    assert [method.name for method in methods] == [
        *("espresso:PBE", "espresso:PBE", "espresso:BEEF-vdW", "espresso:PBE-DFT-D3", "espresso"),
        *("gpaw:RPBE", "ase:macecalculator"),
    ]
    assert len({method.model for method in methods}) == 7
    assert caplog.text.count("the functional is unknown") == 2  # and MACE's model
    assert "1 of method 'espresso'" in caplog.text
    assert methods_of(calculators[-1], method="ase:mace-mp")[0].name == "ase:mace-mp"
    named = methods_of(*calculators[3:5], method="QE:rpbe")
    assert [method.name for method in named] == ["espresso:PBE-DFT-D3", "qe:RPBE"]


def test_an_export_comes_back_with_its_methods_apart(cli):
    write("POSCAR", on_platinum())
    finished_run("run", on_platinum())
    cli("import run --label study=a")
    cli("vib POSCAR --potential emt")
    cli("export all.db")
    assert "0 imported, 2 already stored" in cli("import all.db").err
    outcome = cli("import all.db --store other.db --method vasp:PBE --json")
    assert "--method does not rename rows of emt, vasp:RPBE" in outcome.err
    labels = {row["method"]: row["labels"] for row in outcome.rows}
    assert labels == {"vasp:RPBE": {"study": "a"}, "emt": {}}
    with open_store("other.db") as store:
        assert {d.method.name: d.summary().is_dft for d in store.find()} == {
            "vasp:RPBE": True,
            "emt": False,
        }


def test_an_exported_row_may_carry_its_whole_method():
    method = vibrate(atoms := on_platinum()).method
    data = {"hessian": np.eye(3), "hessflow": {"method": "emt"}, "method": method.model_dump()}
    ase.db.connect("set.db").write(atoms, data=data)
    assert imported("set.db")[0].method == method


def test_ases_layer_tags_do_not_name_the_vibrating_atoms():
    atoms = fcc111("Pt", (2, 2, 3), vacuum=7)
    add_adsorbate(atoms, molecule("CH3"), 2, "ontop")
    database = ase.db.connect("set.db")
    database.write(atoms, data={"hessian": np.eye(12)})
    database.write(atoms, data={"hessian": np.eye(12), "indices": [12, 13]})
    document, reason = imported("set.db")
    assert document.adsorbate_indices == [12, 13, 14, 15]
    assert "'indices' lists 2" in reason


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_pickles_are_never_opened():
    Path("vib.eq.pckl").write_bytes(pickle.dumps(Trap()))
    assert "pickle2json" in imported(".")[0]
    assert not Path("unpickled").exists()


def test_the_real_databases(data):
    documents = imported(data / "ru0001-hessians.db")
    rows = list(ase.db.connect(data / "ru0001-hessians.db").select())
    for document, row in zip(documents, rows, strict=True):
        assert (document.kind, document.labels["label"]) == (row.kind, row.label)
        assert document.energy_ev == row.energy
        if row.kind != "gas":
            assert document.frequencies_cm == pytest.approx(row.data.frequencies_cm, abs=0.1)
    assert Counter(d.kind for d in documents if not d.flags)["transition_state"] == 28
    assert {outcome.status for outcome in import_runs(data / "alloy-reactions.db")} == {"skipped"}


def test_the_key_the_sign_and_the_atoms_are_found(cli):
    """As the paper's code keeps them: negated, over the atoms that are not fixed."""
    structures = on_platinum(), methoxy_on_platinum(), gold_on_aluminium("bridge")
    expected = [vibrate(atoms) for atoms in structures]
    database = ase.db.connect("set@1.db")
    for atoms, document in zip(structures, expected, strict=True):
        data = {"VASP_Hess": (-document.hessian.matrix).tolist(), "stress": np.eye(3)}
        database.write(atoms, data=data, random_id=f"random{len(atoms)}")
    database.write(on_platinum("N"))
    outcome = cli("import set@1.db --method vasp:RPBE --json")
    assert "'VASP_Hess', with VASP's sign undone" in outcome.err
    assert "3 imported, 0 already stored, 1 skipped, 0 refused" in outcome.err
    for row, document in zip(outcome.rows, expected, strict=True):
        assert row["frequencies_cm"] == pytest.approx(document.frequencies_cm)
    assert outcome.rows[1]["labels"] == {"random_id": "random17"}
    with open_store() as store:
        keys = {document.structure_key for document in store.find(method="vasp:RPBE")}
    assert keys == {document.structure_key for document in expected}


def test_a_database_asks_where_it_is_unclear():
    atoms = methoxy_on_platinum()
    reference = vibrate(atoms)
    matrix, padded = reference.hessian.matrix, np.zeros((17, 3, 17, 3))
    padded[12:, :, 12:] = matrix.reshape(5, 3, 5, 3)
    backwards = padded[:11:-1, :, :11:-1]
    database = ase.db.connect("set.db")
    database.write(atoms, data={"dft": padded, "ml": matrix})
    database.write(atoms, data={"dft": backwards, "indices": [16, 15, 14, 13, 12], "ml": -matrix})
    database.write(atoms, data={"dft": matrix[:6, :6]})
    database.write(atoms, data={"dft": matrix * np.nan})
    assert imported("set.db") == ["choose the Hessians' key among dft, ml with hessian_key=…"]
    assert "give negated=True or negated=False" in imported("set.db", hessian_key="ml")[0]
    assert imported("set.db", hessian_key="ml", negated=True)[0].hessian.matrix == pytest.approx(
        -matrix
    )
    whole, reordered, short, nan = imported("set.db", hessian_key="dft")
    assert whole.id == reordered.id
    assert whole.frequencies_cm == pytest.approx(reference.frequencies_cm)
    assert "covers 2 atoms" in short
    assert "NaN" in nan
    Path("cut.db").write_bytes(Path("set.db").read_bytes()[:20000])
    assert import_runs("cut.db")[0].status == "refused"
