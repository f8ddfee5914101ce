"""Geometries and animations as files, read back by ASE."""

from pathlib import Path

import numpy as np
import pytest
from ase.build import molecule
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms, FixCartesian, FixScaled
from ase.io import read, write
from ase.units import _amu, _c, _e

from hessflow import SellaRefineMaker, SettingsError, open_store, run, write_geometry
from tests.methods.saddle.systems import hop
from tests.systems import on_platinum, vibrate


@pytest.fixture(scope="module")
def oxygen():
    atoms = on_platinum()
    atoms.set_constraint([FixAtoms(range(8)), FixCartesian(8, (False, False, True))])
    return vibrate(atoms)


def energy(atoms):
    atoms.calc = EMT()
    return atoms.get_potential_energy()


@pytest.mark.parametrize("name", ["POSCAR", "out.traj", "out.xyz", "a@b.json", "mysql.db"])
def test_the_geometry_arrives_with_its_constraints(oxygen, name, caplog):
    write_geometry(oxygen, name)
    atoms = read(Path(name).absolute(), do_not_split_by_at_sign=True)
    assert energy(atoms) == pytest.approx(oxygen.energy_ev, abs=1e-6)
    assert atoms.get_number_of_degrees_of_freedom() == 3 * 5 - 1
    assert "constraints" not in caplog.text
    assert [each.name for each in Path().iterdir()] == [name]


@pytest.mark.parametrize(
    ("constraint", "name", "is_kept"),
    [
        (FixScaled(12, (True, True, False)), "out.xyz", True),
        (FixCartesian(12, (True, True, False)), "POSCAR", True),
        (FixCartesian(12, (True, False, False)), "POSCAR", False),  # the cell is hexagonal
    ],
)
def test_a_constraint_is_translated_only_if_it_means_the_same(constraint, name, is_kept, caplog):
    atoms = on_platinum()
    atoms.constraints.append(constraint)
    write_geometry(vibrate(atoms), name)
    pushed = read(name)
    pushed.set_positions(atoms.positions + 0.1)
    shift = pushed.positions[12] - atoms.positions[12]
    assert shift == pytest.approx([0, 0, 0.1] if is_kept else [0.1] * 3, abs=1e-6)
    assert ("lacks some of the constraints" in caplog.text) != is_kept


def test_lost_constraints_and_flags_are_told(caplog):
    write_geometry(vibrate(on_platinum(height=1.0)), "out.cif")
    assert "out.cif lacks some of the constraints" in caplog.text
    assert "large_force: Not a stationary point" in caplog.text


@pytest.mark.parametrize(("name", "is_lost"), [("POSCAR", True), ("out.xyz", False)])
def test_lost_isotopes_are_told(name, is_lost, caplog):
    atoms = on_platinum()
    atoms.set_masses([*atoms.get_masses()[:-1], 17.999])
    write_geometry(vibrate(atoms), name)
    assert ("lacks the isotopes' masses" in caplog.text) == is_lost


@pytest.mark.parametrize("mode", [1, 3])
def test_an_animation_moves_along_its_mode(oxygen, mode):
    write_geometry(oxygen, "mode.traj", mode=mode)
    frames = read("mode.traj", ":")
    shifts = np.array([each.positions - frames[0].positions for each in frames])
    assert (len(frames), abs(shifts[:, :-1]).max()) == (30, 0)
    assert np.linalg.norm(shifts[:, -1], axis=1).max() == pytest.approx(0.35, abs=0.005)
    # EMT's own curvature along that motion gives the mode's frequency.
    step = 0.005 * shifts[1] / np.linalg.norm(shifts[1])
    energies = []
    for sign in (-1, 0, 1):
        atoms = frames[0].copy()
        atoms.positions += sign * step
        energies.append(energy(atoms))
    curvature = np.diff(energies, 2)[0] / 0.005**2 * _e * 1e20
    wavenumber = np.sqrt(curvature / (15.999 * _amu)) / (2 * np.pi * _c * 100)
    assert wavenumber == pytest.approx(oxygen.frequencies_cm[mode - 1], rel=0.01)


def test_a_saddle_gives_the_minimum_on_each_side(cli):
    initial, final = hop()
    with open_store() as store:
        saddle = run(SellaRefineMaker("emt").make(initial, to=final), store)
    for side, given in ("initial", initial), ("final", final):
        assert cli(f"geometry {saddle.short_id} {side}.vasp --side {side}").status == 0
        assert read(f"{side}.vasp").positions == pytest.approx(given.positions, abs=0.03)
    assert "wrote 3 frames" in cli(f"geometry {saddle.short_id} path.xyz --side both").err
    first, top, last = map(energy, read("path.xyz", ":"))
    assert (top - first, top - last) == pytest.approx(saddle.barriers_ev, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("out.traj", {"mode": 0}, "has 3 modes, counted from 1"),
        ("out.traj", {"mode": 4}, "so no mode 4"),
        ("out.traj", {"side": "final"}, "has no sides"),
        ("out.traj", {"side": "final", "mode": 1}, "either mode=… or side=…"),
        ("POSCAR", {"mode": 1}, "holds one structure"),
        ("out.nonsense", {}, "ASE writes no such files"),
        ("out", {}, "ASE writes no such files"),
        ("OUTCAR", {}, "ASE writes no such files"),
        ("out.pwi", {}, "ASE cannot write out.pwi as espresso-in"),
        ("absent/out.xyz", {}, "its folder does not exist"),
    ],
)
def test_a_refusal_leaves_no_file(oxygen, name, settings, cause):
    with pytest.raises(SettingsError, match=cause):
        write_geometry(oxygen, name, **settings)
    assert not list(Path().iterdir())


def test_a_formats_second_file_arrives_and_replaces_nothing(oxygen):
    Path("out.ini").write_text("mine")
    with pytest.raises(SettingsError, match=r"out\.ini exists"):
        write_geometry(oxygen, "out.pov")
    write_geometry(oxygen, "other.pov")
    assert sorted(each.name for each in Path().iterdir()) == ["other.ini", "other.pov", "out.ini"]


def test_the_command_replaces_a_file_only_if_asked_and_never_the_store(cli):
    write("N2.xyz", molecule("N2"))
    given = Path("N2.xyz").read_text()
    (row,) = cli("vib N2.xyz -p emt --relax --json").rows
    assert "or give --overwrite" in cli(f"geometry {row['id']} N2.xyz").err
    assert Path("N2.xyz").read_text() == given
    assert cli(f"geometry {row['id']} N2.xyz --overwrite").status == 0
    assert energy(read("N2.xyz")) == pytest.approx(row["energy_ev"], abs=1e-6)
    assert "the store itself" in cli(f"geometry {row['id']} hessflow.db --overwrite").err
    assert len(cli("list --json").rows) == 1
