"""Several groups on one metal: an adsorbate in an adlayer, a co-adsorbed state, or a question."""

import pytest
from ase import Atoms
from ase.build import add_adsorbate, fcc111
from ase.constraints import FixAtoms

from hessflow import MLVibrationMaker, run
from hessflow.errors import AdsorbateError
from hessflow.methods.saddle.reaction import Reaction
from hessflow.structures.adsorbate import find_adsorbate
from tests.systems import scrambled

SLAB = 32
PLACES = (0, 0), (2, 0), (0, 2), (2, 2), (1, 1), (3, 3)
GROUPS = {
    "O": Atoms("O"),
    "H": Atoms("H"),
    "OH": Atoms("OH", [(0, 0, 0), (0, 0, 1)]),
    "CO": Atoms("CO", [(0, 0, 0), (0, 0, 1.2)]),
}


def covered(names):
    atoms = fcc111("Pt", (4, 4, 2), vacuum=7)
    for name, place in zip(names.split(), PLACES, strict=False):
        add_adsorbate(atoms, GROUPS[name], 1.25, "fcc", offset=place)
    return atoms


@pytest.mark.parametrize(
    ("names", "vibrating"),
    [
        ("OH O O O O", 2),
        ("O CO CO CO", 1),
        ("CO OH O O O", 4),
        ("CO O", 3),
        ("CO OH H", 5),
        ("O O O O", 4),
    ],
)
def test_an_adlayer_belongs_to_the_surface_but_a_state_or_a_coverage_does_not(names, vibrating):
    atoms, order = scrambled(covered(names), 1)
    assert sorted(order[find_adsorbate(atoms).indices]) == list(range(SLAB, SLAB + vibrating))


@pytest.mark.parametrize("names", ["OH O O", "CO H H H H", "O O O OH OH OH", "CO H H O O O"])
def test_where_they_may_be_spectators_or_fragments_it_asks(names):
    with pytest.raises(AdsorbateError, match="may be spectators"):
        find_adsorbate(covered(names))


def test_an_atom_that_is_half_bonded_is_not_lost_in_the_adlayer():
    atoms = covered("CO O O O O")
    atoms.positions[-1] = atoms.positions[SLAB] + (1.9, 0, 0)
    with pytest.raises(AdsorbateError, match="may be spectators"):
        find_adsorbate(atoms)


def test_a_fixed_adlayer_is_no_obstacle():
    atoms = covered("OH O O O")
    atoms.set_constraint(FixAtoms(mask=atoms.numbers == 78))
    atoms.constraints.append(FixAtoms([34, 35, 36]))
    assert find_adsorbate(atoms).indices == [32, 33]


def test_a_spectator_that_reacts_joins_the_saddle():
    initial = covered("CO O O O O")
    final = initial.copy()
    final.positions[-1] = final.positions[SLAB] + (1.25, 0, 0.2)
    assert Reaction.of([initial, final]).system.indices == [32, 33, 37]
    assert Reaction.of([initial], forming=[(32, 35)]).system.indices == [32, 33, 35]


def test_the_correction_is_the_one_that_the_covered_slab_gives(caplog):
    atoms, maker = covered("OH O O O O"), MLVibrationMaker("emt")
    unaided = run(maker.make(atoms))
    assert "the 4 O are taken for spectators" in caplog.text
    told = run(maker.make(atoms, slab=atoms[[*range(SLAB), *range(SLAB + 2, len(atoms))]]))
    assert (unaided.species, len(unaided.frequencies_cm), unaided.id) == ("OH", 6, told.id)
    assert run(maker.make(covered("OH O"))).species == "O+OH"
    assert "O+OH vibrate as one state" in caplog.text
