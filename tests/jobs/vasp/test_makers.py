"""The VASP Makers, through atomate2 and custodian, on the stand-in executable."""

import gzip
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pymatgen.core
import pytest
from ase.build import bulk, fcc111, molecule
from ase.calculators.emt import EMT
from ase.io import read, write
from atomate2 import SETTINGS
from atomate2.vasp.powerups import update_user_incar_settings, update_user_potcar_settings
from custodian.vasp.handlers import PotimErrorHandler
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jobflow import Flow
from pymatgen.io.vasp import Incar, Kpoints, Poscar

from hessflow import MLVibrationMaker, PairedVibrationMaker, open_store, run, submit
from hessflow.errors import RunError, SettingsError
from hessflow.importing import import_runs
from hessflow.jobs.calculator import single_point_maker
from hessflow.jobs.vasp import DFTSinglePointMaker, DFTVibrationMaker, OC20SetGenerator
from tests.campaigns import finish, kill, start, states, wait_until
from tests.jobs.vasp import stand_in
from tests.jobs.vasp.runs import finished_run, install_stand_in
from tests.systems import (
    ase_frequencies,
    gold_on_aluminium,
    methoxy_on_platinum,
    on_platinum,
    scrambled,
    vibrate,
    with_adsorbate,
)

VARYING = {"provenance": {"created_at", "folder"}}


@pytest.fixture
def vasp(tmp_path, monkeypatch):
    install_stand_in(tmp_path, monkeypatch)


def maker(cls=DFTVibrationMaker, incar=None, **options):
    generator = OC20SetGenerator(user_incar_settings=incar or {})
    return cls(
        input_set_generator=generator, write_input_set_kwargs={"potcar_spec": True}, **options
    )


def written(atoms, **options):
    folder = maker(**options).write_inputs(atoms)
    return Incar.from_file(folder / "INCAR"), Kpoints.from_file(folder / "KPOINTS"), folder


def oxygen_on_nickel():
    return with_adsorbate(fcc111("Ni", (2, 2, 2), vacuum=8, periodic=True), "O", 1.2, "fcc")


def test_the_inputs_are_the_papers_and_nothing_else():
    atoms = oxygen_on_nickel()
    atoms.symbols[0] = "Zr"
    incar, kpoints, folder = written(atoms)
    assert incar == Incar(
        {"GGA": "RP", "ENCUT": 350, "ISPIN": 1, "ISMEAR": 1, "SIGMA": 0.2, "LREAL": "Auto"}
        | {"IBRION": 5, "NSW": 1, "NFREE": 2, "POTIM": 0.0075, "EDIFF": 1e-6, "ISIF": 0}
        | {"ISYM": 0, "SYMPREC": 1e-10, "NELM": 200, "LMAXMIX": 2, "LWAVE": False, "LCHARG": False}
    )
    assert (kpoints.style.name, tuple(kpoints.kpts[0])) == ("Monkhorst", (8, 9, 1))
    assert (folder / "POTCAR.spec").read_text().split() == ["Zr_sv", "Ni", "O"]
    flags = Poscar.from_file(folder / "POSCAR", check_for_potcar=False).selective_dynamics
    assert np.array_equal(flags, [[False] * 3] * 8 + [[True] * 3])


def test_a_metals_moments_turn_spin_on_but_a_radicals_do_not():
    atoms = oxygen_on_nickel()
    atoms.set_initial_magnetic_moments([0] * 8 + [2])
    assert written(atoms)[0]["ISPIN"] == 1
    atoms.set_initial_magnetic_moments([0.6] * 8 + [0])
    incar = written(atoms)[0]
    assert (incar["ISPIN"], incar["MAGMOM"]) == (2, [0.6] * 8 + [0])
    assert "MAGMOM" not in written(atoms, incar={"ISPIN": 1})[0]


def test_a_relaxation_with_other_settings_needs_a_choice(cli):
    write("CONTCAR", oxygen_on_nickel())
    line = "dft CONTCAR --write-only --potcar-spec"
    Path("INCAR").write_text("GGA = Rp\nENCUT = 350 eV\nIBRION = 2\nLDAU = .FALSE.")
    assert cli(line).status == 0
    Path("INCAR").write_text("ENCUT = 520; ISPIN = 2")
    outcome = cli(f"{line} --incar ISPIN=1")
    assert (outcome.status, "in GGA, ENCUT; give --inherit" in outcome.err) == (1, True)
    assert cli(f"{line} --no-inherit").status == 0


@pytest.mark.parametrize(
    ("given", "inherited", "expected"),
    [
        ({"METAGGA": "R2SCAN"}, None, {"METAGGA": "R2SCAN"}),
        ({"METAGGA": "None"}, None, {"GGA": "RP", "METAGGA": "NONE"}),
        ({"XC": "SCAN"}, None, {"XC": "SCAN"}),
        ({"LHFCALC": "T", "HFSCREEN": 0.2}, None, {}),
        ({"METAGGA": "SCAN"}, {}, {"METAGGA": "SCAN"}),
        ({}, {"METAGGA": "SCAN"}, {"METAGGA": "SCAN"}),
        ({"GGA": "PE"}, {"METAGGA": "SCAN"}, {"GGA": "PE"}),
    ],
)
@pytest.mark.filterwarnings("ignore:LASPH")
def test_one_tag_names_the_functional(given, inherited, expected):
    atoms = oxygen_on_nickel()
    source = None if inherited is None else finished_run("old", atoms, IBRION=-1, **inherited)
    incar = written(atoms, incar=given, inherit=source)[0]
    assert {tag: incar[tag].upper() for tag in ("GGA", "METAGGA", "XC") if tag in incar} == expected


@pytest.mark.filterwarnings("ignore:LASPH")
def test_other_defaults_give_way(monkeypatch):
    assert written(oxygen_on_nickel(), incar={"METAGGA": "SCAN"})[0]["LASPH"]
    assert "NUPDOWN" not in written(molecule("O2"), incar={"ISPIN": 1})[0]
    assert "NUPDOWN" not in written(molecule("OH"), incar={"NELECT": 8})[0]
    folder = maker(incar={"KSPACING": 0.3}).write_inputs(oxygen_on_nickel())
    assert "KSPACING" in (folder / "INCAR").read_text()
    assert not (folder / "KPOINTS").exists()
    monkeypatch.setattr(SETTINGS, "VASP_INCAR_UPDATES", {"METAGGA": "SCAN"})
    assert "GGA" not in written(oxygen_on_nickel(), incar={"GGA": "PE"})[0]


def test_a_gas_runs_with_the_users_command(vasp):
    gamma = Path("bin/vasp_gam")
    gamma.write_text("#!/bin/sh\nexit 1")
    gamma.chmod(0o755)
    assert run(maker(DFTSinglePointMaker).make(molecule("H2"))).formula == "H2"
    chosen = maker(DFTSinglePointMaker, run_vasp_kwargs={"vasp_gamma_cmd": "vasp_gam"})
    with pytest.raises(RunError, match="VASP failed"):
        run(chosen.make(molecule("N2")))


def test_cells_that_oc20_never_had():
    incar, kpoints, folder = written(molecule("O2"))
    assert (incar["ISPIN"], incar["NUPDOWN"], incar["ISMEAR"]) == (2, 2, 0)
    assert tuple(kpoints.kpts[0]) == (1, 1, 1)
    assert read(folder / "POSCAR").cell.lengths().min() >= 15
    sideways = oxygen_on_nickel()
    sideways.cell = sideways.cell[[2, 1, 0]]
    assert tuple(written(sideways)[1].kpts[0]) == (1, 9, 8)
    assert tuple(written(bulk("Cu", cubic=True), cls=DFTSinglePointMaker)[1].kpts[0]) == (11,) * 3
    charged = molecule("OH")
    charged.info["charge"] = -1
    with pytest.raises(SettingsError, match="NELECT"):
        written(charged)


def test_a_run_agrees_with_ase_and_is_neither_repeated_nor_imported_anew(vasp, tmp_path):
    atoms, order = scrambled(methoxy_on_platinum((2, 2, 2)), seed=3)
    indices = np.flatnonzero(order >= 8)
    document = run(maker().make(atoms, labels={"study": "a"}), "a.db")
    expected = ase_frequencies(atoms, EMT(), indices, tmp_path)
    assert document.frequencies_cm == pytest.approx(expected, abs=0.02)
    assert (document.method.name, document.settings.step) == ("vasp:RPBE", 0.0075)
    assert np.array_equal(document.geometry.positions, atoms.positions)
    moved = document.displacements
    assert len(moved.shifts) == 30
    atoms.positions[indices] += moved.shifts[17]
    atoms.calc = EMT()
    assert np.allclose(moved.forces[17], atoms.get_forces(apply_constraint=False), atol=1e-6)
    assert moved.energies_ev[17] == pytest.approx(atoms.get_potential_energy())

    again = run(maker(incar={"NCORE": 4}).make(document.geometry), "a.db")
    assert again.provenance == document.provenance
    (folder,) = Path("vasp-runs").iterdir()
    assert document.provenance.folder == str(folder.absolute())
    assert (folder / "OUTCAR.gz").exists()
    assert [outcome.status for outcome in import_runs("vasp-runs", "a.db")] == ["reused"]
    import_runs("vasp-runs", "b.db")
    with open_store("b.db") as store:
        assert store.get(document.id).model_dump(exclude=VARYING) == document.model_dump(
            exclude=VARYING
        )


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 1000), st.booleans(), st.sampled_from(["OUTCAR", "vasprun.xml"]))
def test_the_hessian_returns_in_the_users_order_and_frame(seed, left_handed, name):
    atoms, _ = scrambled(on_platinum(molecule("CO"), 2.9, size=(2, 2, 2)), seed)
    atoms.cell[0] *= -1 if left_handed else 1
    folder = maker().write_inputs(atoms)
    stand_in.run(folder)
    with open_store(folder / "results.db") as store:
        (outcome,) = import_runs(folder / name, store)
        document, expected = store.get(outcome.id), vibrate(atoms)
    assert np.allclose(document.hessian.matrix, expected.hessian.matrix, atol=1e-5)
    assert np.allclose(document.hessian.forces, expected.hessian.forces, atol=1e-5)
    assert document.structure_key == expected.structure_key


def test_powerups_and_the_users_atomate2_settings_apply(vasp, monkeypatch):
    monkeypatch.setattr(SETTINGS, "VASP_INCAR_UPDATES", {"KPAR": 2})
    paired = PairedVibrationMaker([MLVibrationMaker("emt")], maker())
    flow = update_user_incar_settings(paired.make(on_platinum()), {"GGA": "PE", "IVDW": 12})
    output = run(update_user_potcar_settings(flow, {"Pt": "Pt_pv"}))
    dft, (ml,) = output["dft"], output["ml"]
    assert dft.method.name == "vasp:PBE-D3(BJ)"
    assert "Pt_pv" in dft.method.parameters["POTCAR"]
    assert Incar.from_file(Path(dft.provenance.folder, "INCAR.gz"))["KPAR"] == 2
    assert dft.structure_key == ml.structure_key
    assert dft.frequencies_cm == pytest.approx(ml.frequencies_cm, abs=0.01)


def test_settings_by_element_and_by_atom():
    atoms = oxygen_on_nickel()[[0, 8, *range(1, 8)]]
    hubbard = {"LDAU": True, "LDAUL": {"Ni": 2}, "LDAUU": {"Ni": 6.2}, "LASPH": True}
    incar = written(atoms, incar={"ISPIN": 2, "MAGMOM": {"O": 0.1}} | hubbard)[0]
    assert incar["MAGMOM"] == [1] * 8 + [0.1]
    assert (incar["LDAUL"], incar["LDAUU"]) == ([2, -1], [6.2, 0])
    incar = written(atoms, incar={"ISPIN": 2, "MAGMOM": list(range(9))})[0]
    assert incar["MAGMOM"] == [0, *range(2, 9), 1]
    folder = written(atoms, incar={"LSORBIT": True, "MAGMOM": "3*0 1 2 3 21*0"})[2]
    assert f"MAGMOM = {'0 ' * 24}1 2 3\n" in (folder / "INCAR").read_text()
    with pytest.raises(SettingsError, match="by element"):
        written(atoms, incar={"LDAUU": [6.2, 0]})
    with pytest.raises(SettingsError, match="IBRION=5"):
        written(atoms, incar={"IBRION": 6})
    with pytest.raises(SettingsError, match="handlers"):
        maker(run_vasp_kwargs={"handlers": [PotimErrorHandler()]})


def test_a_relaxations_settings_are_inherited():
    relaxed = oxygen_on_nickel()[[8, *range(8)]]
    own = {"IBRION": 2, "NSW": 99, "POTIM": 0.3, "EDIFF": 1e-4, "GGA": "PE", "ENCUT": 520}
    own |= {"ISPIN": 2, "MAGMOM": "0 4*2 4*-2", "LORBIT": 11, "ICHARG": 1, "ISYM": 2}
    own |= {"LDAU": ".TRUE.", "LDAUU": "0 6.2", "LDAUL": "-1 2"}
    source = finished_run("relaxation", relaxed, **own)
    potcar = "   TITEL  = PAW_PBE O_s 01Jan2000\n   TITEL  = PAW_PBE Ni_pv 01Jan2000\n"
    (source / "POTCAR.gz").write_bytes(gzip.compress(potcar.encode()))
    atoms = relaxed[[5, 1, 6, 2, 7, 3, 8, 4, 0]]
    generator = OC20SetGenerator(user_incar_settings={"ENCUT": 600})
    folder = DFTVibrationMaker(input_set_generator=generator, inherit=source).write_inputs(atoms)
    incar = Incar.from_file(folder / "INCAR")
    assert np.allclose(
        read(folder / "POSCAR").get_all_distances(True), relaxed.get_all_distances(True)
    )
    assert incar["MAGMOM"] == [0] + [1] * 4 + [-1] * 4  # the final moments
    tags = ("GGA", "ENCUT", "LDAUU", "IBRION", "NSW", "POTIM", "EDIFF", "ISYM", "ICHARG", "LREAL")
    assert [*map(incar.get, tags)] == ["Pe", 600, [0, 6.2], 5, 1, 0.0075, 1e-6, 0, None, None]
    assert (folder / "POTCAR").read_text() == potcar
    assert Kpoints.from_file(folder / "KPOINTS").kpts == [(3, 3, 1)]
    (source / "POTCAR.gz").unlink()
    (source / "POTCAR.spec").unlink()
    assert (written(atoms, inherit=source)[2] / "POTCAR.spec").read_text() == "O\nNi"
    atoms.translate([1.25, 0.7, 0])
    for structure, where, message in [
        (atoms, source, "moments cannot be matched"),
        (on_platinum(), source, "it relaxed Ni8O, not OPt12"),
        (atoms, "absent", "it has no INCAR"),
    ]:
        with pytest.raises(SettingsError, match=message):
            written(structure, inherit=where)


def test_edited_inputs_do_not_pass_for_the_planned_run(caplog):
    atoms = on_platinum()[::-1]
    _, _, folder = written(atoms)
    stand_in.run(folder)
    (planned,) = import_runs(folder)
    with (folder / "INCAR").open("a") as incar:
        incar.write("IVDW = 11\n")
    (folder / "POTCAR.spec").write_text("O_s Pt")
    assert written(atoms)[0]["IVDW"] == 11  # a folder with output is not written again
    stand_in.run(folder)
    (edited,) = import_runs(folder)
    assert (edited.status, "IVDW, POTCAR changed" in caplog.text) == ("imported", True)
    poscar = read(folder / "POSCAR")
    poscar.positions[0, 2] += 0.1
    poscar.write(folder / "POSCAR")
    stand_in.run(folder)
    (moved,) = import_runs(folder)
    with open_store() as store:
        assert store.get(planned.id).method.name == "vasp:RPBE"
        assert store.get(edited.id).method.name == "vasp:RPBE-D3"
        height = store.get(moved.id).geometry.positions[0, 2]
    assert height == pytest.approx(atoms.positions[0, 2] + 0.1)


class Stiffer(EMT):
    def calculate(self, *arguments):
        super().calculate(*arguments)
        self.results["forces"] = 1.21 * self.results["forces"]
        self.results["energy"] -= 0.3


@pytest.mark.parametrize("keeps_incar", [True, False])
@pytest.mark.parametrize("together", [True, False])
def test_a_rerun_with_other_numbers_is_a_new_result(monkeypatch, keeps_incar, together):
    folder = written(on_platinum())[2]
    stand_in.run(folder)
    copy = Path(shutil.copytree(folder, "copy"))
    with (copy / "INCAR").open("a") as incar:
        incar.write("PREC = Accurate\n")
    monkeypatch.setattr(stand_in, "EMT", Stiffer)
    stand_in.run(copy)
    if not keeps_incar:
        (copy / "INCAR").unlink()
    batches = [[folder, copy]] if together else [folder, copy]
    first, second = (outcome for paths in batches for outcome in import_runs(paths))
    with open_store() as store:
        old, new = (store.get(outcome.id).frequencies_cm for outcome in (first, second))
    assert new == pytest.approx(1.1 * old, abs=0.01)
    again = import_runs([copy / "vasprun.xml", folder / "vasprun.xml"])
    assert [(o.id, o.status) for o in again] == [(second.id, "reused"), (first.id, "reused")]


@pytest.mark.parametrize(("line", "is_planned"), [("NCORE = 8", True), ("MAGMOM = 13*2", False)])
def test_only_the_planned_run_gets_the_planned_id(line, is_planned):
    folder = written(on_platinum())[2]
    with (folder / "INCAR").open("a") as incar:
        incar.write(f"{line}\n")
    stand_in.run(folder)
    (outcome,) = import_runs(folder)
    assert folder.name.endswith(outcome.id[:10]) == is_planned
    with (folder / "INCAR").open("a") as incar:
        incar.write("PREC = Accurate\n")  # after the run
    assert [(o.id, o.status) for o in import_runs(folder)] == [(outcome.id, "reused")]


def test_import_options_apply_to_a_planned_run():
    folder = maker().write_inputs(on_platinum()[::-1], "0-1")
    stand_in.run(folder)
    choices = {}, {"transition_state": True}, {"adsorbate": "0"}, {"freeze_slab": True}
    with open_store() as store:
        documents = [store.get(import_runs(folder, store, **each)[0].id) for each in choices]
    assert [(d.kind, d.adsorbate_indices) for d in documents] == [
        *(("minimum", [0, 1]), ("transition_state", [0, 1])),
        *(("minimum", [0]), ("minimum", [0])),
    ]


def test_inputs_are_written_again_unless_there_is_output(cli):
    write("POSCAR", on_platinum())

    def write_only(options):
        (row,) = cli(f"dft POSCAR --write-only --json {options}").rows
        return row

    folder = Path(write_only("--potcar-spec")["folder"])
    assert write_only("--potcar-spec --incar NELM=3")["folder"] == str(folder)
    assert Incar.from_file(folder / "INCAR")["NELM"] == 3
    assert "PMG_VASP_PSP_DIR" in write_only("")["error"]
    stand_in.run(folder)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    row = write_only("--potcar-spec --incar NELM=3")
    assert (row["folder"], row["written"]) == (str(folder), False)
    assert write_only("--potcar-spec --incar NELM=500")["folder"] == f"{folder}-2"
    assert Incar.from_file(f"{folder}-2/INCAR")["NELM"] == 500
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_values_are_read_whole():
    given = {"EDIFF": "1d-7", "NELM": "1e3", "LREAL": ".false.", "POMASS": "58.7 18"}
    given |= {"IDIPOL": 3, "LDIPOL": "T", "DIPOL": "2*.5, 4d-1", "ISPIN": "2", "MAGMOM": "8*2 0"}
    folder = written(oxygen_on_nickel(), incar=given)[2]
    lines = {"EDIFF = 1e-07", "NELM = 1000", "LREAL = False", "POMASS = 58.7 18"}
    lines |= {"DIPOL = 0.5 0.5 0.4"}
    assert Incar.from_file(folder / "INCAR")["MAGMOM"] == [2] * 8 + [0]
    assert lines <= {*(folder / "INCAR").read_text().split("\n")}
    source = finished_run("relaxation", oxygen_on_nickel(), POMASS="58.7 18")
    with (source / "INCAR").open("a") as incar:
        incar.write("SIGMA = 5d-2\n")
    incar, _, folder = written(oxygen_on_nickel(), inherit=source)
    assert incar["SIGMA"] == 0.05
    assert "POMASS = 58.7 18" in (folder / "INCAR").read_text()


@pytest.mark.parametrize(
    ("incar", "cause"), [({"NELM": 3}, "did not converge"), ({"SYSTEM": "crash"}, "VERY BAD NEWS")]
)
def test_a_failed_run_names_the_cause_and_its_folder(vasp, incar, cause):
    with pytest.raises(RunError, match=f"{cause}.*its files are in .*vasp-runs"):
        run(maker(incar=incar).make(on_platinum()))
    (folder,) = Path("vasp-runs").iterdir()
    assert (folder / "INCAR").read_text() == (folder / "INCAR.orig").read_text()
    with open_store() as store:
        assert store.count() == 0


def test_what_is_missing_is_named_before_anything_is_written(vasp):
    absent = {"vasp_cmd": "no_such_mpirun -n 4 vasp_std"}
    with pytest.raises(SettingsError, match="ATOMATE2_VASP_CMD"):
        run(maker(run_vasp_kwargs=absent).make(on_platinum()))
    with pytest.raises(SettingsError, match="PMG_VASP_PSP_DIR"):
        run(single_point_maker("vasp").make(on_platinum()))
    assert not Path("vasp-runs").exists()


@pytest.mark.filterwarnings("ignore:POTCAR data")
def test_the_potcar_comes_from_pymatgens_library(vasp, monkeypatch, tmp_path):
    monkeypatch.setitem(pymatgen.core.SETTINGS, "PMG_VASP_PSP_DIR", str(tmp_path))
    Path("POT_GGA_PAW_PBE_54").mkdir()
    for name in ("Pt", "O"):
        Path("POT_GGA_PAW_PBE_54", f"POTCAR.{name}").write_text(
            f"PAW_PBE {name} 01Jan2000\n 1.0\n parameters from PSCTR are:\n   VRHFIN ={name}: s1\n"
            f"   LEXCH  = PE\n   TITEL  = PAW_PBE {name} 01Jan2000\n"
            "   ZVAL   =    1.000\n END of PSCTR-controll parameters\n 1.0 2.0\n End of Dataset\n"
        )
    generator = OC20SetGenerator()
    document = run(DFTVibrationMaker(input_set_generator=generator).make(on_platinum()))
    assert Path(document.provenance.folder, "POTCAR.gz").exists()
    assert document.method.parameters["POTCAR"] == "PAW_PBE Pt 01Jan2000, PAW_PBE O 01Jan2000"


def test_an_interrupt_stops_vasp(vasp):
    write("POSCAR", on_platinum())
    process = start("hessflow", "dft", "POSCAR", "--potcar-spec", "--incar", "SYSTEM=hang")
    try:
        wait_until(lambda: any(file.read_text() for file in Path().glob("vasp-runs/*/pid")))
        program = psutil.Process(int(next(Path().glob("vasp-runs/*/pid")).read_text()))
        process.send_signal(signal.SIGINT)
        assert "interrupted" in process.communicate(timeout=30)[0]
    finally:
        kill(process)
    wait_until(lambda: not program.is_running() or program.status() == "zombie", timeout=10)


def test_the_command(cli, vasp):
    write("bridge.traj", gold_on_aluminium("bridge"))
    options = "--potcar-spec --transition-state --incar encut=420 --kpoints G3x3x1 --label a=b"
    (ready,) = cli(f"dft bridge.traj {options} --write-only --json").rows
    assert "has left no output here" in cli("import vasp-runs").err
    stand_in.run(Path(ready["folder"]))
    (row,) = cli("import vasp-runs --json").rows
    assert (row["kind"], row["labels"], row["flags"]) == ("transition_state", {"a": "b"}, [])
    assert row["frequencies_cm"] == pytest.approx([-26.6, 48.5, 99.7], abs=0.1)
    (again,) = cli(f"dft bridge.traj {options} --json").rows
    assert (again["id"], again["reused"]) == (row["id"], True)
    (point,) = cli(
        f"dft {ready['folder']}/POSCAR --inherit --single-point --potcar-spec --json"
    ).rows
    assert point["energy_ev"] == pytest.approx(row["energy_ev"])
    with open_store() as store:
        assert store.get(point["id"]).method.parameters["ENCUT"] == "420"
    assert cli("import vasp-runs").err.count("0 imported, 2 already stored") == 1
    (other,) = cli("dft bridge.traj --calculator ase:ase.calculators.emt.EMT --json").rows
    assert other["frequencies_cm"] == pytest.approx(row["frequencies_cm"], abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--incar ENCUT", "like ENCUT=400"),
        ("--incar ENCUT=high", "like ENCUT=400"),
        ("--incar SIGMA=0,05", "'0,05' is not a number"),
        ("--incar ENCUT=4OO", "'4OO' is not a number"),
        ("--incar ENCUT=Pt:3", "'Pt:3' is not a number"),
        ("--incar NELM=2.5", "not a whole number"),
        ("--incar LASPH=fine", "not T or F"),
        ("--incar 'DIPOL=0,5 0,5 0,5'", "not a number"),
        ("--incar 'GGA=PE; IVDW=12'", "give one tag"),
        ("--incar MAGMOM=Xx:1", "not an element"),
        ("--write-only --incar MAGMOM=Pt:1", "add a tag like ISPIN=2"),
        ("--write-only --incar LDAUU=Pt:3", "add a tag like LDAU=T"),
        ("--write-only --incar LDAU=T", "add a tag like LDAUU"),
        ("--write-only --incar LDAU=T --incar LDAUU=Pt:3 --incar LDAUL=O:1", "does not name"),
        ("--write-only --incar POMASS=2", "this run needs 2"),
        ("--write-only --incar GGA=PE --incar METAGGA=SCAN", "give only one"),
        ("--write-only --incar LUSE_VDW=T", "like GGA=BF"),
        ("--write-only --incar EB_K=80", "add a tag like LSOL=T"),
        ("--incar ENCUTT=400", "did you mean ENCUT"),
        ("--kpoints 4x4", "like 4x4x1"),
        ("--potcar Xy_pv", "like Ni_pv"),
        ("--jobs 3", "needs --calculator"),
        ("--calculator ase:a.b --incar ENCUT=400", "--incar does not go with --calculator"),
        ("--single-point --transition-state", "does not go with"),
        ("--step 3", "step is 3"),
    ],
)
@pytest.mark.filterwarnings("ignore:LASPH")
def test_wrong_options(cli, options, message):
    write("POSCAR", on_platinum())
    outcome = cli(f"dft POSCAR {options}")
    assert (outcome.status, message in outcome.err) == (1, True)


def test_without_the_extra_vasp_is_explained_and_import_works():
    finished_run("run", on_platinum())
    script = (
        "import sys; sys.modules.update(atomate2=None, pymatgen=None, custodian=None)\n"
        "from hessflow.cli import main; main()"
    )

    def hessflow(*arguments):
        return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)

    assert b'pip install ".[vasp]"' in hessflow("dft", "run/POSCAR").stderr
    assert b"1 imported" in hessflow("import", "run").stderr


def test_a_worker_gives_the_same_documents(cli, vasp, mongod):
    def jobs():
        atoms = scrambled(on_platinum(), seed=1)[0]
        relaxed = MLVibrationMaker("emt", relax=True).make(atoms)
        vibrations = maker(incar={"ENCUT": 400}).make(relaxed.output.geometry, labels={"a": 1})
        flow = Flow([relaxed, vibrations], vibrations.output)
        return [flow, maker(DFTSinglePointMaker).make(atoms, source="slab")]

    uri = mongod.uri()
    submit(jobs(), uri)
    write("clean.traj", on_platinum()[:-1])
    line = f"dft clean.traj --potcar-spec --kpoints 2x2x1 --submit --store '{uri}'"
    assert cli(line).status == 1
    assert cli(f"{line} --single-point").status == 0
    finish(start("hessflow", "worker", HESSFLOW_STORE=uri))
    assert states(uri) == {"done": 4}
    with open_store(uri) as store:
        for local in map(run, jobs()):
            remote = store.get(local.id)
            assert remote.model_dump(exclude=VARYING) == local.model_dump(exclude=VARYING)
            assert Path(remote.provenance.folder, "OUTCAR.gz").exists()
    atoms = local.geometry.to_atoms(constrained=False)
    atoms.calc = EMT()
    assert np.allclose(local.forces, atoms.get_forces(), atol=1e-6)
