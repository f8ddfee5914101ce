import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest
from ase.build import fcc100, molecule
from ase.calculators.emt import EMT
from ase.calculators.espresso import EspressoTemplate

from hessflow import (
    CalculatorSinglePointMaker,
    CalculatorVibrationMaker,
    HessflowError,
    MLVibrationMaker,
    PairedVibrationMaker,
    open_store,
    run,
    submit,
)
from hessflow.analysis.reactions.energy_scales import difference
from hessflow.potentials.dft import DFTCalculator
from hessflow.store.results import PART_OF
from tests import dft_codes
from tests.campaigns import finish, kill, start, states, wait_until
from tests.needs import missing
from tests.systems import (
    ase_frequencies,
    gold_on_aluminium,
    methoxy_on_platinum,
    on_platinum,
    with_adsorbate,
)

PLAIN = "ase:ase.calculators.emt.EMT"
LOGGED = "ase:tests.dft_codes.Logged"


@pytest.fixture
def calls(monkeypatch, tmp_path):
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
    return lambda: len((tmp_path / "calls").read_text())


@pytest.fixture
def each_input_once(monkeypatch):
    """pw.x takes seconds, and gives the same output for the same input."""
    execute, outputs = EspressoTemplate.execute, {}

    def once(self, folder, profile):
        given, output = Path(folder, self.inputname).read_text(), Path(folder, self.outputname)
        if given not in outputs:
            execute(self, folder, profile)
            outputs[given] = output.read_text()
        output.write_text(outputs[given])

    monkeypatch.setattr(EspressoTemplate, "execute", once)


def test_quantum_espresso_agrees_with_ase_vibrations(tmp_path, each_input_once):
    if not dft_codes.QE.is_dir():
        missing("Quantum ESPRESSO; `make test` installs it")
    atoms = with_adsorbate(fcc100("Al", (1, 1, 1), vacuum=3.5), "H", 1.1, "bridge")
    result = run(CalculatorVibrationMaker("ase:tests.dft_codes.espresso", jobs=2).make(atoms))
    expected = ase_frequencies(atoms, dft_codes.espresso(atoms), [1], tmp_path)
    assert result.frequencies_cm == pytest.approx(expected, abs=1)
    assert expected[-1] > 500
    assert result.method.parameters["input_data.ecutwfc"] == "12"
    assert len(list(Path().glob("dft_*/espresso.pwo"))) == 2


def test_the_displaced_forces_are_those_of_the_displaced_geometries(store):
    atoms = methoxy_on_platinum()
    id = run(CalculatorVibrationMaker(PLAIN).make(atoms), store).id
    stored = store.get(id)
    assert stored.displacements.forces.shape == (30, 17, 3)
    displaced = stored.geometry.to_atoms(constrained=False)
    displaced.positions[stored.adsorbate_indices] += stored.displacements.shifts[17]
    displaced.calc = EMT()
    assert stored.displacements.forces[17] == pytest.approx(displaced.get_forces())
    assert stored.displacements.energies_ev[17] == pytest.approx(displaced.get_potential_energy())
    assert not store.job_store.docs_store.count({PART_OF: id})
    assert not list(Path().glob("dft_*"))


def test_any_number_of_jobs_gives_one_result_for_one_cost(calls):
    first = run(CalculatorVibrationMaker(LOGGED, jobs=3).make(on_platinum()))
    assert calls() == first.provenance.force_calls == 7
    for jobs in (1, 9):
        assert run(CalculatorVibrationMaker(LOGGED, jobs=jobs).make(on_platinum())).id == first.id
    assert calls() == 7


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_finished_displacements_survive_the_end_of_a_worker(mongod, calls, number):
    uri = mongod.uri()
    submit(CalculatorVibrationMaker(LOGGED, jobs=2).make(on_platinum()), uri)
    options = "worker", "--category", "dft", "--store", uri
    doomed = start("hessflow", *options, HANG_AT="5", HESSFLOW_LOST_AFTER="2")
    wait_until(Path("hanging").exists)
    os.killpg(doomed.pid, number)
    doomed.communicate()
    kill(doomed)
    assert "failed" not in states(uri)
    finish(start("hessflow", *options, HESSFLOW_LOST_AFTER="2"))
    assert (states(uri), calls()) == ({"done": 3}, 7)
    with open_store(uri) as store:
        (result,) = store.find()
    expected = run(MLVibrationMaker("emt").make(on_platinum()))
    assert result.hessian.matrix == pytest.approx(expected.hessian.matrix)


def test_other_parameters_are_another_method(monkeypatch):
    maker = CalculatorSinglePointMaker("ase:tests.dft_codes.tunable")
    first = run(maker.make(on_platinum()))
    monkeypatch.setenv("ASAP_CUTOFF", "yes")
    second = run(maker.make(on_platinum()))
    assert first.method.fingerprint != second.method.fingerprint
    assert first.energy_ev != second.energy_ev


def test_a_gas_may_have_its_own_spin_and_smearing_but_a_slab_may_not():
    maker = CalculatorSinglePointMaker("ase:tests.dft_codes.spin_for_gases")
    slab, gas = (run(maker.make(atoms)).method for atoms in (on_platinum(), molecule("O2")))
    assert difference(gas, slab, for_gas=True) is None
    assert "degauss" in difference(gas, slab)


def test_a_charge_that_the_calculator_is_not_told_is_refused():
    ion = molecule("OH")
    ion.info["charge"] = -1
    with pytest.raises(HessflowError, match="gives its calculator no charge"):
        run(CalculatorSinglePointMaker(PLAIN).make(ion))


def test_pseudopotentials_of_one_name_are_told_apart(monkeypatch):
    monkeypatch.setattr("tests.dft_codes.QE", Path.cwd())
    (library := Path("share/sssp/efficiency")).mkdir(parents=True)
    methods = []
    for content in ("one", "another"):
        (library / "H.pbe-rrkjus_psl.1.0.0.UPF").write_text(content)
        methods.append(DFTCalculator("ase:tests.dft_codes.espresso", molecule("H2")).method)
    assert "checksum of the pseudopotential of H" in difference(*methods)


def test_a_single_point_is_listed_shown_and_copied(cli):
    atoms = on_platinum()
    result = run(CalculatorSinglePointMaker(PLAIN).make(atoms))
    atoms.calc = EMT()
    assert result.forces == pytest.approx(atoms.get_forces(apply_constraint=False))
    assert result.max_force == pytest.approx(np.linalg.norm(atoms.get_forces()[-1]))
    run(MLVibrationMaker("emt").make(atoms))
    for command in ("list", f"show {result.id}"):
        assert f"{atoms.get_potential_energy():.4f}" in cli(command).out
    assert len(cli("gibbs --json").rows) == 1
    assert "no Hessian" in cli(f"gibbs {result.id}").err
    assert "2 copied" in cli("copy hessflow.db other.db").err


def test_unconverged_electrons_fail_and_name_the_kept_folder():
    with pytest.raises(HessflowError, match="did not converge") as raised:
        run(CalculatorVibrationMaker("ase:tests.dft_codes.Unconverged").make(on_platinum()))
    assert Path(re.search(r"files are in (.*)", str(raised.value))[1], "log").exists()


@pytest.mark.parametrize(
    ("site", "saddle", "flags"),
    [
        ("hollow", False, []),
        ("bridge", False, ["imaginary_mode"]),
        ("bridge", True, []),
        ("ontop", True, ["extra_imaginary_mode"]),
    ],
)
def test_a_paired_flow_gives_one_structure_key_and_the_same_verdict(site, saddle, flags):
    maker = PairedVibrationMaker(
        [MLVibrationMaker("emt", transition_state=saddle)],
        CalculatorVibrationMaker(PLAIN, transition_state=saddle),
    )
    output = run(maker.make(gold_on_aluminium(site)))
    (ml,), dft = output["ml"], output["dft"]
    assert (dft.structure_key, dft.flags) == (ml.structure_key, ml.flags)
    assert dft.flags == flags
    assert dft.frequencies_cm == pytest.approx(ml.frequencies_cm)


def test_vibrating_slab_atoms_are_flagged_and_pair_with_nothing_else():
    alone, with_slab = (
        run(CalculatorVibrationMaker(PLAIN).make(on_platinum(), atoms)) for atoms in ("12", "11-12")
    )
    assert "slab_vibrates" in set(with_slab.flags) - set(alone.flags)
    assert alone.structure_key != with_slab.structure_key
    assert alone.site == with_slab.site


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: CalculatorVibrationMaker(EMT()), "name a function"),
        (lambda: CalculatorVibrationMaker(PLAIN, jobs=0), "jobs is 0"),
        (lambda: CalculatorVibrationMaker(PLAIN, step=0), "step is 0"),
        (
            lambda: PairedVibrationMaker(
                [MLVibrationMaker("emt", relax=True)], CalculatorVibrationMaker(PLAIN)
            ),
            "would not pair",
        ),
    ],
)
def test_wrong_settings_are_refused(make, message):
    with pytest.raises(HessflowError, match=message):
        make()
