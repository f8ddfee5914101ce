import numpy as np
import pytest
from ase import Atoms
from ase.neighborlist import neighbor_list
from hypothesis import given
from hypothesis import strategies as st

from hessflow.structures.neighbours import Lattice, padded_to_periodic


@st.composite
def structures(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    cell = np.diag(rng.uniform(2.5, 9, 3)) + np.tril(rng.uniform(-3, 3, (3, 3)), -1)
    pbc = draw(st.tuples(st.booleans(), st.booleans(), st.booleans()))
    return Atoms("H6", rng.uniform(-6, 6, (6, 3)), cell=cell, pbc=pbc)


def canonical(first, second, vectors):
    table = np.column_stack([first, second, vectors])
    return table[np.lexsort(np.round(table, 6).T)]


@given(structures())
def test_each_of_ases_pairs_is_found_once(atoms):
    first, second, vectors = Lattice(atoms).pairs_among(atoms.positions, 5.0)
    found = canonical(np.r_[first, second], np.r_[second, first], np.r_[vectors, -vectors])
    assert found == pytest.approx(canonical(*neighbor_list("ijD", atoms, 5.0)))


@given(structures())
def test_geometries_of_a_batch_do_not_see_each_other(atoms):
    single = Lattice(atoms).pairs_among(atoms.positions, 5.0)
    batch = Lattice(atoms).pairs_among(np.stack([atoms.positions] * 3), 5.0)
    last = batch.select(batch.first >= 12)
    assert len(batch.first) == 3 * len(single.first)
    assert canonical(last.first - 12, last.second - 12, last.vectors) == pytest.approx(
        canonical(*single)
    )


@given(structures())
def test_padding_adds_no_neighbours(atoms):
    padded = canonical(*neighbor_list("ijD", padded_to_periodic(atoms), 6.0))
    assert padded == pytest.approx(canonical(*neighbor_list("ijD", atoms, 6.0)))
