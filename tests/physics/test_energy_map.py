import numpy as np
import pytest
from ase import Atoms, units
from ase.build import bcc110, fcc100, fcc110, fcc111, fcc211
from hypothesis import given
from hypothesis import strategies as st

from hessflow.methods.cpes.molecule import BodyCoordinates
from hessflow.physics.energy_map import EnergyMap
from hessflow.physics.translation import Separation
from hessflow.structures.surface import PlaneGroup, symmetrised

SQUARE = PlaneGroup(3 * np.eye(2), np.eye(2)[None], np.zeros((1, 2)))
seeds = st.integers(0, 10**6)


def egg_box(points, barrier=0.1):
    phases = 2 * np.pi * points / 3
    return barrier / 2 * (1 - np.cos(phases)).sum(axis=-1), barrier * np.pi / 3 * np.sin(phases)


def test_an_egg_box_has_the_bessel_integral_and_its_barrier():
    points = SQUARE.grid(0.3).reshape(-1, 2)
    energy_map, half = EnergyMap(SQUARE, points, *egg_box(points)), 0.05 / (units.kB * 300)
    assert energy_map.occupation(300).area == pytest.approx(
        9 * (np.i0(half) / np.exp(half)) ** 2, rel=2e-3
    )
    assert energy_map.barrier() == pytest.approx(0.1, abs=1e-3)
    anywhere = np.random.default_rng(0).uniform(-20, 20, (200, 2))
    assert energy_map.at(anywhere) == pytest.approx(egg_box(anywhere)[0], abs=2e-4)


@given(seeds, st.integers(1, 80))
def test_any_points_cover_the_cell_once_and_are_passed_through(seed, count):
    rng = np.random.default_rng(seed)
    lattice = np.array([[3, 0], [rng.uniform(-1.5, 1.5), rng.uniform(3, 12)]])
    group = PlaneGroup(lattice, SQUARE.rotations, SQUARE.shifts)
    points, energies = rng.uniform(-9, 9, (count, 2)), rng.random(count)
    energy_map = EnergyMap(group, points, energies, rng.normal(size=(count, 2)))
    assert energy_map.areas.sum() == pytest.approx(group.area)
    assert energy_map.at(points) == pytest.approx(energies - energies.min(), abs=5e-3)


def test_a_steep_wall_makes_no_well_beside_it():
    points = SQUARE.grid(0.75).reshape(-1, 2)
    energies, gradients = np.ones(16), np.zeros((16, 2))
    energies[0] = 0
    energies[10], gradients[10] = 1.5, (20, 0)
    beside = points[10] + np.random.default_rng(0).uniform(-0.75, 0.75, (2000, 2))
    assert EnergyMap(SQUARE, points, energies, gradients).at(beside).min() >= 1 - 1e-9


@pytest.mark.parametrize(
    ("slab", "cells", "operations"),
    [
        (fcc111("Pt", (3, 3, 3), vacuum=5), 9, 6),
        (fcc111("Pt", (2, 3, 3), vacuum=5), 6, 1),  # the cell itself has no threefold axis
        (fcc100("Pt", (2, 2, 3), vacuum=5), 4, 8),
        (fcc110("Pt", (2, 2, 4), vacuum=5), 4, 4),
        (bcc110("W", (2, 2, 3), vacuum=5), 4, 4),
        (fcc211("Pt", (3, 3, 3), vacuum=5), 3, 2),
    ],
)
def test_the_plane_group_of_a_loosely_relaxed_slab(slab, cells, operations):
    rattled = slab.copy()
    rattled.rattle(0.003, seed=1)
    positions, group = symmetrised(rattled, slab.cell[:2, :2])
    assert (len(group.rotations), group.area) == pytest.approx(
        (operations, slab.cell.area(2) / cells)
    )
    top = positions[positions[:, 2] > positions[:, 2].max() - 0.1]
    assert np.ptp(top[:, 2]) < 1e-9
    assert group.lengths(group.images(top[:1, :2])[0] - top[0, :2]).max() < 1e-6


def test_a_glide_is_used():
    positions = [(0.5, 0.4, 0), (2.5, -0.4, 0), (1.2, 1.5, 1), (3.2, -1.5, 1)]
    group = symmetrised(Atoms("Pt2Cu2", positions), np.diag([4.0, 5.0]))[1]
    glided, mirrored = group.distances(np.array([(3.0, -1), (1, -1)]), np.ones((1, 2)))[:, 0]
    assert glided < 1e-9 < 1 < mirrored


@given(seeds, st.integers(1, 6))
def test_the_charts_gradient_is_the_derivative_of_its_geometry(seed, atoms):
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.ones(atoms))
    chart = BodyCoordinates.around(rng.normal(size=(1, atoms, 3)), weights)
    at, along, field = rng.normal(0, 0.4, (3, 1, 3 * atoms))
    change = (chart.geometries(at + 1e-6 * along) - chart.geometries(at - 1e-6 * along)) / 2e-6
    gradient = chart.gradients(at, chart.geometries(at), field.reshape(1, -1, 3))
    assert (gradient * along).sum() == pytest.approx(change.ravel() @ field.ravel(), abs=1e-6)


def test_a_soft_torsion_stays_and_two_stiffer_translations_go():
    x, y, z = np.eye(3)
    motions = np.array([[x, x], [y, y], [y, -y], [z, z], [z, -z], [x, -x]]).reshape(6, 6) / 2**0.5
    frequencies = np.array([80, 80, 15, 300, 400, 1500])
    hessian = 14 * motions.T * (frequencies / 521.47) ** 2 @ motions
    motion = Separation.of(hessian, np.full(2, 14.0), np.eye(3)[:2])
    assert motion.others_cm == pytest.approx([15, 300, 400, 1500], rel=1e-4)
    assert motion.mass == pytest.approx(28)
