"""A state is what its name says, or it is flagged."""

import ase.db
import numpy as np
import pytest
from ase import Atoms
from ase.build import add_adsorbate, bulk, fcc111, graphene, molecule
from ase.calculators.emt import EMT
from ase.collections import g2
from ase.constraints import FixAtoms, FixCartesian
from ase.io import read, write

from hessflow import open_store
from hessflow.analysis.lookup import lookup_table
from hessflow.methods.verdicts import geometry_flags, model_flags, path_flags
from hessflow.schemas.flags import Flag
from hessflow.schemas.method import Method
from hessflow.schemas.vibration import Kind, RelaxSettings
from hessflow.structures.adsorbate import cuts_molecule, find_adsorbate
from hessflow.structures.changes import (
    has_free_radical,
    has_left_site,
    has_reconstructed,
    is_stable_molecule,
    names_a_site,
)
from tests import states
from tests.states import covered, upright
from tests.systems import emt_relaxed, vibrate

RELAX = RelaxSettings(fmax=0.01, max_steps=500, freeze_slab=False)


def strained_under_a_relaxed_adsorbate():
    atoms = states.strained()
    atoms.set_constraint(FixAtoms(range(8)))
    atoms = emt_relaxed(atoms)
    atoms.set_constraint(FixAtoms(range(4)))
    return atoms


def emt_force(atoms, indices):
    atoms = atoms.copy()
    atoms.calc = EMT()
    return np.linalg.norm(atoms.get_forces()[indices], axis=1).max()


def test_a_strained_slab_is_flagged_for_one_more_force_call():
    atoms = strained_under_a_relaxed_adsorbate()
    found = vibrate(atoms)
    assert found.flags == [Flag.STRAINED_SLAB]
    assert found.slab_force == pytest.approx(emt_force(atoms, range(4, 8)))
    atoms.set_constraint(FixAtoms(range(8)))
    rigid = vibrate(atoms)
    assert (rigid.flags, rigid.slab_force) == ([], None)
    assert (found.provenance.force_calls, rigid.provenance.force_calls) == (8, 7)


def test_a_relaxation_tells_the_slabs_force():
    relaxed = vibrate(states.strained(), relax=RELAX)
    assert relaxed.flags == []
    assert relaxed.slab_force == pytest.approx(emt_force(relaxed.geometry.to_atoms(), range(4, 8)))
    loose = RelaxSettings(fmax=5, max_steps=500, freeze_slab=False)
    assert Flag.STRAINED_SLAB in vibrate(states.strained(), relax=loose).flags
    frozen = RelaxSettings(fmax=0.01, max_steps=500, freeze_slab=True)
    assert vibrate(states.strained(), relax=frozen).flags == []


def test_forces_that_constraints_bear_are_no_strain():
    atoms = covered(layers=3)
    atoms.positions[:4, 2] -= 0.2
    atoms.set_constraint([FixAtoms(range(4)), FixCartesian(range(4, 8), (False, False, True))])
    atoms = emt_relaxed(atoms)
    assert vibrate(atoms).flags == []
    atoms.set_constraint()  # as after a format that keeps none
    assert emt_force(atoms, range(8)) > 0.3
    assert vibrate(atoms).flags == []


def test_statistics_keep_a_strained_slabs_modes_but_no_cut_molecule():
    strained = vibrate(strained_under_a_relaxed_adsorbate())
    cut = vibrate(states.carbon_monoxide(), relax=RELAX, adsorbate=[8])
    assert cut.flags == [Flag.CUT_MOLECULE]
    with open_store("results.db") as store:
        store.save(strained, cut)
        table = lookup_table(store, "emt")
    assert list(table) == ["O"]
    assert table["O"] == pytest.approx(strained.frequencies_cm)


def test_the_output_tells_that_an_adsorbate_left_its_labelled_site(cli):
    write("top.traj", states.oxygen_on_top())
    write("fcc.traj", covered(height=2.2))
    moved, sunk = cli("vib top.traj fcc.traj -p emt --relax --label study=a --json").rows
    assert [(row["left_site"], row["flags"]) for row in (moved, sunk)] == [(True, []), (False, [])]
    printed = cli("vib top.traj -p emt --relax --label site=top").out
    assert f"moved {moved['adsorbate_shift_a']:.1f} Å" in printed
    assert [row["flags"] for row in cli("list --json").rows] == [["left_site"], []]


def test_the_output_tells_how_many_atoms_were_held(cli):
    write("held.traj", covered())
    write("loose.cif", covered())
    outcome = cli("vib held.traj loose.cif -p emt --relax")
    assert "No atom is held in 1 of 2" in outcome.out
    assert [row["held_atoms"] for row in cli("list --json").rows] == [4, 0]


def test_a_molecule_that_tilts_or_drifts_with_its_slab_keeps_its_site():
    before = covered(upright("CO", 1.15), 1.9, "ontop")
    tilted, drifted, slid = before.copy(), before.copy(), before.copy()
    tilted.positions[9] += (0.9, 0, -0.4)
    drifted.positions += (1.5, 0, 0)
    slid.positions[8:] += (1.39, 0, -0.4)
    moves = [has_left_site(before, after, [8, 9]) for after in (tilted, drifted, slid)]
    assert moves == [False, False, True]
    assert not has_reconstructed(before, drifted, [8, 9])


def test_labels_that_name_a_site():
    assert all(map(names_a_site, ["site=3", "Site=top", "name=O_top", "ads_site=b5", "at=fcc"]))
    assert not any(map(names_a_site, ["study=sites", "start=top", "lattice=fcc", "host=laptop"]))


def test_a_slab_atom_that_goes_elsewhere_is_a_reconstruction():
    found = vibrate(states.with_perched_slab_atom(), relax=RELAX, adsorbate=[8])
    assert found.flags == [Flag.RECONSTRUCTED]
    given, reached = found.relaxation.initial_geometry.to_atoms(), found.geometry.to_atoms()
    assert path_flags([given], [reached], [8]) == [Flag.RECONSTRUCTED]
    assert path_flags([given, reached], [reached], [8]) == []  # the end points ask for it


def test_a_bond_to_the_lattice_cuts_no_molecule():
    oxide = bulk("NiO", "rocksalt", a=4.17, cubic=True).repeat((2, 2, 1))
    oxide.center(vacuum=8, axis=2)
    top = oxide.positions[:, 2] > oxide.positions[:, 2].mean()
    oxygen, nickel = (oxide.positions[top & (oxide.numbers == z)][0] for z in (8, 28))
    assert not cuts_molecule(oxide + Atoms("H", [np.add(oxygen, (0, 0, 0.97))]), [32])
    hydroxyl = oxide + Atoms("OH", np.add(nickel, [(0, 0, 1.85), (0, 0.5, 2.68)]))
    assert [cuts_molecule(hydroxyl, part) for part in ([32], [33], [32, 33])] == [True, True, False]
    sheet = graphene(size=(2, 2, 1), vacuum=8)
    assert not cuts_molecule(sheet + Atoms("H", [sheet.positions[0] + (0, 0, 1.1)]), [8])


def test_stable_molecules_are_the_closed_shells_of_g2():
    odd_ones = {"O2", "NO", "NO2", "CH2_s1A1d"}
    for name in g2.names:
        if set(g2[name].symbols) <= set("CHNO"):
            is_singlet = not g2[name].get_initial_magnetic_moments().any()
            assert is_stable_molecule(g2[name]) == (is_singlet != (name in odd_ones)), name


@pytest.mark.parametrize(("name", "is_radical"), [("H", True), ("CH3", True), ("CO", False)])
def test_only_a_stable_molecule_may_be_off_the_surface_at_a_saddle(name, is_radical):
    atoms, above = covered(), molecule(name)
    above.positions += atoms.positions[8] + (0, 0, 4)
    atoms += above
    flags = geometry_flags(Kind.TRANSITION_STATE, atoms, list(range(8, len(atoms))), None)
    assert flags == [Flag.DESORBED] * is_radical


def test_an_atom_on_its_way_into_the_vacuum_is_off_the_surface():
    assert has_free_radical(covered(upright("NH", 1.8), 1.1), [8, 9])
    assert not has_free_radical(covered(upright("NH", 1.02), 1.1), [8, 9])


def test_real_dft_states_pass(data):
    for row in ase.db.connect(data / "alloy-reactions.db").select("id<100"):
        assert not has_free_radical(row.toatoms(), row.data.indices_ads), row.name
    for atoms in read(data / "oc20-relaxed.traj", ":"):
        assert not cuts_molecule(atoms, find_adsorbate(atoms).indices), atoms
    first, last = read(data / "oc20-relaxation.traj", 0), read(data / "oc20-relaxation.traj")
    assert not has_reconstructed(first, last, find_adsorbate(first).indices)


@pytest.mark.parametrize(
    ("metal", "adsorbed", "model", "is_flagged"),
    [
        ("Ni", "O", {}, True),
        ("Ni", "CO", {"task": "omat", "backend": "fairchem"}, True),
        ("Ni", "NH", {}, False),
        ("Cu", "O", {}, False),
        ("Ni", "O", {"task": "matpes_pbe"}, False),
        ("Ni", "O", {"task": "oc20", "trained_on_surfaces": True}, False),
        ("Ni", "O", {"trained_on_surfaces": None}, False),  # fine-tuned, or DFT
        ("Ni", "O", {"backend": "emt"}, False),
    ],
)
def test_oxygen_on_a_metal_that_the_model_learnt_with_mixed_u(metal, adsorbed, model, is_flagged):
    atoms = fcc111(metal, (2, 2, 2), vacuum=8)
    add_adsorbate(atoms, Atoms(adsorbed, [(0, 0, 1.2 * n) for n in range(len(adsorbed))]), 1.9)
    fields = {"name": "", "backend": "sevennet", "fingerprint": "", "trained_on_surfaces": False}
    method, indices = Method(**fields | model), list(range(8, len(atoms)))
    expected = [Flag.MIXED_HUBBARD_U] if is_flagged else []
    assert model_flags(method, Kind.MINIMUM, atoms, indices) == expected
    atoms.symbols[:4] = "O4"  # an oxide has its U with or without the adsorbate
    assert model_flags(method, Kind.MINIMUM, atoms, indices) == []


def test_sevennet_0_on_oxygen_and_nickel_is_flagged():
    atoms = fcc111("Ni", (2, 2, 2), vacuum=8)
    add_adsorbate(atoms, "O", 1.2, "fcc")
    assert Flag.MIXED_HUBBARD_U in vibrate(atoms, potential="sevennet:7net-0").flags
