import itertools
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms, units
from ase.build import add_adsorbate, fcc111, fcc211, make_supercell, molecule
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from ase.io import write
from ase.optimize import BFGS
from ase.thermochemistry import HarmonicThermo

from hessflow import CPESMaker, HessflowError, gibbs_correction, open_store, run, submit
from hessflow.methods.cpes import relaxations
from hessflow.store.results import PART_OF
from tests import surfaces
from tests.campaigns import finish, start, states
from tests.surfaces import AREA, CARBON_MONOXIDE, MASS, NITROGEN, FixCentreInPlane, adatom
from tests.systems import emt_relaxed, methoxy_on_platinum, on_platinum, scrambled, with_adsorbate

KT = units.kB * 300


def mapped(potential, atoms, **options):
    name = potential if potential == "emt" else f"ase:tests.surfaces.{potential}"
    return run(CPESMaker(name, **options).make(atoms))


def models(document, **conditions):
    return gibbs_correction(document, **conditions).models


def test_a_flat_surface_is_a_free_translator():
    result = models(mapped("Flat", adatom()))
    assert result.area == pytest.approx(AREA)
    assert result.translation == pytest.approx((183.2, KT, 0.1606), rel=4e-4)
    assert result.cpes.gibbs == pytest.approx(result.free.gibbs, abs=1e-6)
    assert result.hindered.gibbs == pytest.approx(result.free.gibbs, abs=1e-3)


@pytest.mark.parametrize(
    ("frequency", "classical", "quantum"), [(60, 4.491, 4.498), (1000, -1.14, 0.097)]
)
def test_the_entropy_of_a_harmonic_well(monkeypatch, frequency, classical, quantum):
    monkeypatch.setenv("WELL_CM", str(frequency))
    document = mapped("Well", adatom())
    result = models(document)
    assert result.translation.ts / KT == pytest.approx(classical, abs=0.006)
    height_mode = HarmonicThermo([(8 / MASS) ** 0.5 * 521.47 * units.invcm])
    in_plane = result.cpes.ts - 300 * height_mode.get_entropy(300, verbose=False)
    assert in_plane / KT == pytest.approx(quantum, abs=0.01)  # 0.3 meV
    if frequency == 60:
        assert result.translation.partition_function == pytest.approx(12.077, rel=2e-3)


@pytest.mark.parametrize("frequency", [60, 150, 400, 1000, 2000])
@pytest.mark.parametrize("is_molecule", [False, True])
def test_one_well_gives_the_harmonic_correction(monkeypatch, frequency, is_molecule):
    monkeypatch.setenv("WELL_CM", str(frequency + 40 * is_molecule))
    atoms = adatom(2, molecule=CARBON_MONOXIDE if is_molecule else None)
    document = mapped("TiltingMolecule" if is_molecule else "Well", atoms)
    for temperature, isotopes in (300, []), (100, []), (300, ["18O" if is_molecule else "15N"]):
        correction = gibbs_correction(document, temperature=temperature, isotopes=isotopes)
        harmonic = HarmonicThermo(np.array(correction.frequencies_cm) * units.invcm)
        expected = harmonic.get_helmholtz_energy(temperature, verbose=False)
        assert correction.gibbs_correction_ev == pytest.approx(expected, abs=1e-3)
        assert correction.models.harmonic.gibbs == pytest.approx(expected)


def skewed():
    slab = adatom()[:-1]
    atoms = make_supercell(slab, [[2, 1, 0], [3, 3, 0], [0, 0, 1]]) + adatom()[-1]
    atoms.set_constraint(FixAtoms(range(len(atoms) - 1)))
    return atoms


@pytest.mark.parametrize(
    "atoms",
    [adatom(), adatom(3), skewed(), *(scrambled(adatom(2), seed)[0] for seed in range(3))],
)
def test_any_cell_gives_the_integral_over_one_primitive_cell(atoms):
    document = mapped("Dimple", atoms)
    for temperature in (300, 800):
        area, mean = surfaces.radial_integrals(surfaces.Dimple(), temperature)
        z = 183.2 * area / AREA * temperature / 300
        result = models(document, temperature=temperature)
        assert result.area == pytest.approx(AREA)
        expected = units.kB * temperature * (np.log(z) + 1) + mean
        assert abs(result.translation.ts - expected) < min(1e-3, 3 * result.error)
    assert document.sampling.barrier_ev == pytest.approx(0.2, abs=0.01)


def test_a_stated_area_shifts_all_four_models_alike():
    document = mapped("Dimple", adatom())
    one, four = models(document), models(document, area=4 * AREA)
    for name in ("cpes", "harmonic", "hindered", "free"):
        shift = getattr(four, name).gibbs - getattr(one, name).gibbs
        assert shift == pytest.approx(-KT * np.log(4))


@pytest.mark.parametrize("grid", [False, True])
def test_a_spuriously_deep_point_is_rechecked_and_left_out(grid):
    document = mapped("Pinhole", adatom(), grid=grid)
    assert "spurious" in document.sampling.outcomes
    assert document.energy_ev > -0.21
    expected = models(mapped("Dimple", adatom())).translation.ts
    assert models(document).translation.ts == pytest.approx(expected, abs=3e-3)


def test_desorbed_points_are_counted_and_flagged(cli):
    document = mapped("Repelling", adatom(), grid=True)
    (row,) = cli("list --json").rows
    assert row["samples"]["desorbed"] > 10
    assert row["flags"] == ["lost_samples"]
    kept = document.sampling.positions[document.sampling.relaxed]
    assert np.ptp(kept[:, 0, 2]) < 2


def bond_lengths(sampling):
    return np.linalg.norm(np.diff(sampling.positions, axis=1)[:, 0], axis=1)


def test_springs_hold_a_stretched_bond_and_add_no_energy(monkeypatch):
    monkeypatch.setenv("PULL", "2.5")  # alone, it would stretch the bond by 0.62 Å
    document = mapped("Splitting", adatom(2, molecule=NITROGEN), grid=True, spacing=0.7)
    atoms, sampling = document.geometry.to_atoms(), document.sampling
    assert bond_lengths(sampling).max() == pytest.approx(1.15 + (2.5 + 3.45) / 14, abs=0.03)
    atoms.calc = surfaces.Splitting()
    for positions, energy in zip(sampling.positions, sampling.energies_ev, strict=True):
        atoms.positions[-2:] = positions
        assert atoms.get_potential_energy() == pytest.approx(energy)


def test_points_that_dissociate_are_left_out(monkeypatch):
    monkeypatch.setenv("PULL", "12")
    document = mapped("Splitting", adatom(2, molecule=NITROGEN), grid=True, spacing=0.7)
    broken = np.array(document.sampling.outcomes) == "dissociated"
    assert broken.tolist() == (bond_lengths(document.sampling) > 2.02).tolist()
    assert "lost_samples" in document.flags


def test_a_molecule_that_only_its_spring_holds_is_flagged():
    document = mapped("emt", on_platinum(Atoms("H2", [(0, 0, 0), (0.74, 0, 0)]), 1.2))
    assert "dissociated" in document.flags
    assert bond_lengths(document.sampling)[document.sampling.relaxed].max() < 1.23


def test_points_that_do_not_converge_are_left_out(monkeypatch):
    monkeypatch.setattr(relaxations, "MOST_STEPS", 1)
    with pytest.raises(HessflowError, match="unconverged"):
        mapped("emt", methoxy_on_platinum())


@pytest.mark.parametrize("orientations", [1, 4])
def test_each_point_finds_its_lower_conformer(orientations):
    document = mapped("TwoTilts", adatom(2, molecule=NITROGEN), orientations=orientations)
    area, mean = surfaces.radial_integrals(surfaces.TwoTilts(), 300)
    expected = KT * (np.log(183.2 * area / AREA) + 1) + mean
    assert models(document).translation.ts == pytest.approx(expected, abs=2e-3)


def test_more_orientations_find_more_lower_conformers_on_a_plain_grid():
    def share_wrong(orientations):
        atoms = adatom(2, molecule=NITROGEN)
        sampling = mapped(
            "TwoConformers", atoms, grid=True, spacing=0.7, orientations=orientations
        ).sampling
        group = sampling.energy_map().group
        lowest = surfaces.TwoConformers().lateral(
            group.distances(sampling.points, atoms.positions[:1, :2])[:, 0]
        )
        return np.mean(sampling.energies_ev > lowest + 0.02)

    assert share_wrong(1) > 0.2
    assert share_wrong(4) == 0


def test_a_physisorbed_atom_may_be_placed_too_close_but_must_stay(monkeypatch, cli):
    expected = models(mapped("Dimple", adatom())).translation.ts
    monkeypatch.setenv("HEIGHT", "3.6")
    assert models(mapped("Weak", adatom())).translation.ts == pytest.approx(expected, abs=1e-3)
    monkeypatch.setenv("HEIGHT", "6")
    with pytest.raises(HessflowError, match="does not stay on this surface"):
        mapped("Weak", adatom())
    assert len(cli("list --json").rows) == 2


def test_noise_in_the_slab_keeps_the_standard_state():
    atoms = on_platinum(size=(3, 3, 3))
    slab = atoms[:-1]
    slab.set_constraint()
    slab.rattle(0.01, seed=1)
    exact, noisy = (run(CPESMaker("emt").make(atoms, slab=each)) for each in (None, slab))
    assert models(noisy).cpes.gibbs == pytest.approx(models(exact).cpes.gibbs, abs=2e-3)


def plain_sum(atoms, lattice, counts):
    """Energies on a dense grid, with ASE's optimiser and no interpolation."""
    atoms, energies = atoms.copy(), []
    atoms.calc = EMT()
    atoms.set_constraint([FixAtoms(range(len(atoms) - 1)), FixCentreInPlane([-1])])
    for point in itertools.product(*map(range, counts)):
        atoms.positions[-1, :2] = np.divide(point, counts) @ lattice
        atoms.positions[-1, 2] += 0.3
        BFGS(atoms, logfile=None).run(fmax=0.01)
        energies.append(atoms.get_potential_energy())
    return np.array(energies) - min(energies)


def test_a_stepped_surface_agrees_with_a_dense_grid_in_ase():
    atoms = with_adsorbate(fcc211("Al", (3, 1, 2), vacuum=6), "O", 1.6, (1, 1))
    document = mapped("emt", atoms)
    energies = plain_sum(atoms, document.sampling.lattice, (13, 30))
    result, thermal = models(document, temperature=800), units.kB * 800
    weights = np.exp(-energies / thermal)
    z = 183.2 * 15.999 / MASS * 800 / 300 * result.area / AREA * weights.mean()
    expected = thermal * (np.log(z) + 1) + np.average(energies, weights=weights)
    assert result.translation.ts == pytest.approx(expected, abs=2e-3)


def test_the_slab_loses_its_dimple():
    slab = fcc111("Pt", (2, 2, 3), vacuum=8)
    slab.set_constraint(FixAtoms(mask=slab.get_tags() > 1))
    atoms = slab.copy()
    add_adsorbate(atoms, "O", 1.3, "fcc")
    atoms = emt_relaxed(atoms)
    atoms.positions[11, 2] += 0.1
    own = mapped("emt", atoms)
    clean = emt_relaxed(slab)[::-1]
    clean.pbc = True
    clean.translate((0, 0, -9))
    clean.wrap()
    given = run(CPESMaker("emt").make(atoms, slab=clean))
    for document in (own, given):
        assert len(document.sampling.rotations) == 6
        assert models(document).area == pytest.approx(slab.cell.area(2) / 4)
    assert own.energy_ev == pytest.approx(given.energy_ev, abs=2e-3)
    atoms.set_constraint(FixAtoms(range(12)))
    dimpled = mapped("emt", atoms)
    assert "distorted_slab" in dimpled.flags
    assert models(dimpled).area == pytest.approx(models(own).area)


def test_a_coarse_map_is_flagged_where_it_does_not_serve():
    document = mapped("emt", on_platinum("H"), grid=True, spacing=3)
    assert "undersampled" in gibbs_correction(document).flags


def test_a_killed_job_keeps_its_finished_points(store, monkeypatch):
    monkeypatch.setenv("CALLS", str(log := Path("calls").absolute()))
    monkeypatch.setattr(relaxations, "TRIALS_AT_ONCE", 10)
    maker = CPESMaker("ase:tests.surfaces.Dimple", grid=True)
    whole = run(maker.make(adatom()), "other.db")
    calls, batches, relax = len(log.read_text()), itertools.count(), relaxations._relax_together

    def dying(*arguments):
        if next(batches) == 4:
            raise KeyboardInterrupt
        return relax(*arguments)

    monkeypatch.setattr(relaxations, "_relax_together", dying)
    with pytest.raises(KeyboardInterrupt):
        run(maker.make(adatom()), store)
    resumed = run(maker.make(adatom()), store)
    assert len(log.read_text()) == 2 * calls + 1  # the one that identifies the calculator
    assert resumed.sampling == whole.sampling
    assert resumed.provenance.force_calls == whole.provenance.force_calls
    assert not store.job_store.docs_store.count({PART_OF: resumed.id})


def test_a_grid_and_its_dft_energies_spread_over_workers(mongod):
    uri, code = mongod.uri(), "ase:ase.calculators.emt.EMT"
    submit(CPESMaker("emt", grid=True, spacing=1, jobs=3, dft=code).make(on_platinum()), uri)
    finish(start("hessflow", "worker", "--category", "ml", "--store", uri))
    assert states(uri) == {"done": 4, "waiting": 1}
    finish(start("hessflow", "worker", "--category", "dft", "--store", uri))
    assert set(states(uri)) == {"done"}
    with open_store(uri) as store:
        plain, checked = sorted(store.find(), key=lambda document: bool(document.dft))
    assert checked.dft.of == plain.id
    assert checked.dft.energies_ev == pytest.approx(plain.sampling.energies_ev)
    alone = models(mapped("emt", on_platinum(), grid=True, spacing=1))
    assert models(checked).dft.cpes.gibbs == pytest.approx(alone.cpes.gibbs, abs=2e-4)


def test_dft_energies_correct_the_entropy(cli):
    write("N.traj", adatom())
    command = "cpes N.traj -p ase:tests.surfaces.Flat --grid --spacing 0.3 -T 800"
    (row,) = cli(f"{command} --dft ase:tests.surfaces.Dimple --json").rows
    expected = models(mapped("Dimple", adatom()), temperature=800).translation.ts
    assert row["dft_ts_translation_ev"] == pytest.approx(expected, abs=7e-3)
    assert row["ts_translation_ev"] > expected + 0.015
    assert len(cli("list --json").rows) == 3
    (coarse,) = cli(
        "cpes N.traj -p ase:tests.surfaces.Flat --dft ase:tests.surfaces.Dimple --json"
    ).rows
    assert "undersampled" in coarse["flags"]
    assert "with DFT" in cli(f"show {row['id']}").out
    assert cli(f"plot {row['id']} map.svg").status == 0
    assert "DFT energy above its lowest" in Path("map.svg").read_text()


def test_the_command_line(cli):
    write("POSCAR", methoxy_on_platinum())
    write("O.traj", on_platinum())
    write("H2.xyz", molecule("H2"))
    outcome = cli("cpes O.traj H2.xyz -p emt -T 1000 --json")
    row, failure = outcome.rows
    assert (outcome.status, "gas molecule" in failure["error"]) == (1, True)
    assert row["free_gibbs_correction_ev"] < row["gibbs_correction_ev"]
    assert row["sampling_error_ev"] <= 0.002
    assert cli("gibbs -T 1000 --json").rows[0]["gibbs_correction_ev"] == row["gibbs_correction_ev"]
    assert "1 reused" in (again := cli("cpes O.traj -p emt -T 1000")).err
    assert "harmonic" in again.out
    assert "must end in" in cli(f"plot {row['id']} map.doc").err
    assert "clean slab is CH3OPt12" in cli("cpes O.traj -p emt --slab POSCAR").err


def two_adsorbates():
    atoms = on_platinum(size=(3, 3, 3))
    add_adsorbate(atoms, "H", 1.0, "fcc", offset=(1, 1))
    return atoms


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: CPESMaker("emt").make(two_adsorbates()), "has 2 pieces"),
        (lambda: CPESMaker("emt").make(on_platinum(), "11-12"), "slab atoms"),
        (lambda: CPESMaker("emt", orientations=0), "orientations is 0"),
        (lambda: CPESMaker("emt", temperatures=300), "as a range"),
        (
            lambda: run(CPESMaker("emt", spacing=0.05).make(two_adsorbates(), [-1])),
            "over the limit",
        ),
    ],
)
def test_what_cannot_be_mapped_is_refused(attempt, message):
    with pytest.raises(HessflowError, match=message):
        attempt()


def test_a_point_that_sinks_into_the_slab_is_left_out():
    atoms = adatom()
    atoms.positions[-1, :2] = atoms.positions[0, :2] + atoms.cell[0, :2] / 2
    document = mapped("Sinkhole", atoms, grid=True, spacing=atoms.cell.lengths()[0] / 4)
    assert "spurious" in document.sampling.outcomes
    assert document.energy_ev == pytest.approx(0, abs=1e-3)


def test_the_map_goes_on_under_an_overhang():
    atoms = adatom()
    atoms.positions[-1] = atoms.positions[0] + atoms.cell[:2].sum(axis=0) / 3 + (0, 0, 3.8)
    document = mapped("Overhang", atoms)
    assert document.energy_ev == pytest.approx(-0.5, abs=1e-3)
    # The free translator's value, within the default tolerance of the sampling.
    assert models(document).translation.ts == pytest.approx(0.1606, abs=2e-3)
