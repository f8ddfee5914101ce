import numpy as np
import pytest
from ase import Atoms
from ase.build import fcc111, fcc211
from ase.cluster import Icosahedron

from hessflow import SettingsError
from hessflow.structures.changes import has_left_surface
from hessflow.structures.placement import adsorbate_name, molecules_named, placements, poses
from hessflow.structures.site_names import binding_contacts
from hessflow.structures.sites import Substrate
from hessflow.structures.species import species_named, species_of
from tests.substrates import iron_in_graphene, nickel_in_platinum, rutile_110

NAMES = "H H2 O2 CO CO2 OH H2O NH2 NNH NO3 CH4 CH3O COOH HCOO CHCH C6H6 {C1CO1} {CC(O)C} SO4 Cl Au"
SURFACES = {
    "step": lambda: fcc211("Pt", (3, 3, 3), vacuum=8),
    "oxide": rutile_110,
    "sheet": iron_in_graphene,
    "particle": lambda: Icosahedron("Cu", 3),
}


def placed(slab, name, count):
    molecules = molecules_named(name)
    numbers = np.concatenate([each.numbers for each in molecules])
    found = placements(Substrate(slab), molecules, count)
    return [slab + Atoms(numbers, each) for each in found], len(slab) + np.arange(len(numbers))


@pytest.mark.parametrize("name", [*NAMES.split(), "CO+O"])
def test_each_placement_is_the_molecule_and_touches_the_surface(name):
    structures, indices = placed(fcc111("Pt", (3, 3, 2), vacuum=8), name, 4)
    assert len(structures) >= 3
    for atoms in structures:
        assert species_of(atoms[indices]) == species_named(name)
        assert not has_left_surface(atoms, indices, any_piece=True)


@pytest.mark.parametrize("surface", SURFACES)
def test_a_molecule_is_tried_by_each_end_on_each_element(surface):
    slab = SURFACES[surface]()
    structures, indices = placed(slab, "CO", 60)
    bonds = {
        "".join(atoms.symbols[list(pair)])
        for atoms in structures
        for pair in binding_contacts(atoms, indices).ends
    }
    assert bonds == {end + element for end in "CO" for element in set(slab.symbols)}


def test_copies_by_symmetry_have_one_pose():
    substrate, (methoxy,) = Substrate(nickel_in_platinum()), molecules_named("CH3O")
    one, other = placements(substrate, [methoxy], 2)
    swapped = substrate.images(one)[:, [0, 1, 3, 2, 4]]
    *copies, different = poses(substrate, methoxy.numbers, np.array([one, *swapped, other]))
    assert np.ptp(copies, axis=0).max() < 1e-6
    assert abs(different - copies[0]).max() > 0.3


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("C2H4O", "sum formula"),
        ("wood spirit", "not a chemical formula"),
        ("{%s}" % ("C" * 40), ""),
    ],
)
def test_names_that_cannot_be_built(name, cause):
    with pytest.raises(SettingsError, match=cause or "limit|cannot build"):
        adsorbate_name(name)
