"""The contract of the force interface. Every back end is held to its package's own calculator."""

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.calculators.emt import EMT
from ase.calculators.morse import MorsePotential

from hessflow.potentials import load_potential
from hessflow.structures.neighbours import padded_to_periodic
from tests import fairchem_checkpoints, sevennet_checkpoints
from tests.systems import methoxy_on_platinum, on_platinum, scrambled


def sevennet(model, task=None, tuned=True):
    name = ":".join(filter(None, ["sevennet", str(model), task]))
    potential = load_potential(name, tuned)
    assert potential.tuned == tuned
    return potential, sevennet_checkpoints.stock_calculator(model, task)


def fairchem(folder, tuned):
    from fairchem.core import FAIRChemCalculator
    from fairchem.core.units.mlip_unit import load_predict_unit

    path = fairchem_checkpoints.tiny_checkpoint(folder / "tiny.pt")
    potential = load_potential(f"fairchem:{path}:oc20", tuned)
    assert potential.tuned == tuned
    return potential, FAIRChemCalculator(load_predict_unit(str(path), "batch"), "oc20")


def omni_like(folder):
    return sevennet_checkpoints.checkpoint(folder / "omni.pth", **sevennet_checkpoints.OMNI_LIKE)


BACK_ENDS = {
    "emt": lambda _: (load_potential("emt"), EMT()),
    "ase": lambda _: (load_potential("ase:ase.calculators.morse.MorsePotential"), MorsePotential()),
    "7net-0": lambda _: sevennet("7net-0"),
    "7net-0 stock": lambda _: sevennet("7net-0", tuned=False),
    "7net-l3i5": lambda _: sevennet("7net-l3i5"),
    "7net-mf-0": lambda _: sevennet("7net-mf-0", "R2SCAN"),
    "omni-like": lambda folder: sevennet(omni_like(folder), "oc20"),
    "fairchem": lambda folder: fairchem(folder, tuned=True),
    "fairchem stock": lambda folder: fairchem(folder, tuned=False),
}


@pytest.fixture(scope="module", params=BACK_ENDS)
def back_end(request, tmp_path_factory):
    return BACK_ENDS[request.param](tmp_path_factory.mktemp("model"))


def assert_matches(back_end, atoms, moving, geometries, bound=None):
    potential, calculator = back_end
    energies, forces = (bound or potential.bind(atoms, moving)).evaluate(geometries)
    assert energies.dtype == forces.dtype == np.float64
    assert (energies.shape, forces.shape) == ((len(geometries),), geometries.shape)
    for positions, energy, force in zip(geometries, energies, forces, strict=True):
        reference = padded_to_periodic(atoms)
        reference.positions[moving] = positions
        reference.calc = calculator
        expected = reference.get_forces()[moving]
        assert force == pytest.approx(expected, abs=6e-5 * max(1, float(abs(expected).max())))
        assert energy == pytest.approx(reference.get_potential_energy(), rel=1e-5, abs=1e-4)


def shaken(atoms, moving, count=2):
    noise = np.random.default_rng(0).normal(0, 0.05, (count, len(moving), 3))
    return atoms.positions[moving] + noise


def test_a_batch_on_a_cell_smaller_than_the_cutoff(back_end):
    atoms, moving = on_platinum(molecule("CO"), 3.0, size=(1, 1, 3)), [3, 4]
    assert_matches(back_end, atoms, moving, shaken(atoms, moving, 5))


def test_a_scrambled_slab_with_moving_atoms_in_any_order(back_end):
    atoms, order = scrambled(methoxy_on_platinum(), seed=3)
    moving = np.flatnonzero(order >= 11)[::-1]
    assert_matches(back_end, atoms, moving, shaken(atoms, moving))


def test_atoms_may_go_anywhere_after_binding(back_end):
    atoms, moving = on_platinum("O", size=(6, 1, 3)), [18]
    bound = back_end[0].bind(atoms, moving)
    for shifts in ([[0, 0, 0]], [[8.1, 0.2, 0.4], [0, 0, 9]], [[-40.5, 11, 0.5]], [[0, 0, 8]]):
        assert_matches(back_end, atoms, moving, bound.positions + np.array(shifts)[:, None], bound)
    assert bound.force_calls == 5


def test_energies_alone_are_those_that_come_with_forces(back_end):
    atoms, moving = on_platinum("O", size=(2, 1, 3)), [6]
    bound, geometries = back_end[0].bind(atoms, moving), shaken(atoms, moving)
    expected = bound.evaluate(geometries).energies
    assert bound.energies(geometries)[0] == pytest.approx(expected, abs=1e-4)
    assert bound.force_calls == 4


def test_all_atoms_moving(back_end):
    atoms = on_platinum("O", size=(2, 1, 2))
    assert_matches(back_end, atoms, range(5), shaken(atoms, range(5)))


def test_a_molecule_without_a_cell(back_end):
    atoms = molecule("CH3OH")
    assert_matches(back_end, atoms, range(6), shaken(atoms, range(6)))


def test_a_lone_atom_feels_no_force(back_end):
    bound = back_end[0].bind(Atoms("O", cell=[20] * 3, pbc=True), [0])
    assert not bound.evaluate(bound.positions[None]).forces.any()


def test_constraints_are_ignored_and_the_input_is_untouched(back_end):
    atoms = on_platinum("O", size=(2, 1, 2))
    before, info = atoms.copy(), set(atoms.info)
    assert_matches(back_end, atoms, [3, 4], shaken(atoms, [3, 4]))
    assert (atoms, set(atoms.info), atoms.calc, len(atoms.constraints)) == (before, info, None, 1)


def test_a_wrong_shape_is_refused(back_end):
    bound = back_end[0].bind(on_platinum(), [12])
    with pytest.raises(ValueError, match="shape"):
        bound.evaluate(bound.positions)
