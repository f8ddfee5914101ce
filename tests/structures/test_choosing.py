import numpy as np
import pytest
from ase import Atoms
from ase.build import fcc111, graphene, graphene_nanoribbon, molecule
from ase.constraints import FixAtoms

from hessflow.errors import AdsorbateError
from hessflow.methods.verdicts import geometry_flags
from hessflow.schemas.flags import Flag
from hessflow.schemas.vibration import Kind
from hessflow.structures.adsorbate import find_adsorbate
from hessflow.structures.changes import has_reconstructed
from tests.catalysts import (
    ADSORBATES,
    SURFACES,
    cluster_on_ceria,
    half_sandwich,
    highest,
    mxene,
    particle,
    porphyrazine,
    put,
    rocksalt,
    rutile,
    sheet,
    sodalite,
    wet_copper,
)
from tests.systems import scrambled


def added(atoms, surface):
    return list(range(len(surface), len(atoms)))


def in_cage(name, acid):
    zeolite, centre = sodalite(acid)
    guest = molecule(name)
    guest.translate(centre - guest.positions.mean(axis=0))
    return zeolite + guest, zeolite


@pytest.mark.parametrize("kind", SURFACES)
def test_each_adsorbate_is_found_on_each_catalyst_however_it_is_written(kind):
    surface, site = SURFACES[kind]()
    for seed, name in enumerate(ADSORBATES):
        atoms = put(surface, name, site)
        assert geometry_flags(Kind.MINIMUM, atoms, added(atoms, surface), None) == []
        atoms.rattle(0.02, seed=seed)
        atoms, order = scrambled(atoms, seed) if atoms.pbc.any() else (atoms, np.arange(len(atoms)))
        expected = np.flatnonzero(order >= len(surface)).tolist()
        assert find_adsorbate(atoms) == (expected, "geometry", False, ()), name


@pytest.mark.parametrize("kind", [kind for kind in SURFACES if kind != "complex"])
def test_a_clean_catalyst_has_no_adsorbate(kind):
    with pytest.raises(AdsorbateError, match=r"slab=.*adsorbate="):
        find_adsorbate(SURFACES[kind]()[0])


@pytest.mark.parametrize("acid", [True, False])
@pytest.mark.parametrize("name", ["CH4", "H2O", "CH3OH", "CO2"])
def test_a_molecule_in_a_pore_leaves_the_acid_proton_to_the_zeolite(name, acid):
    atoms, zeolite = in_cage(name, acid)
    assert find_adsorbate(atoms).indices == added(atoms, zeolite)
    assert geometry_flags(Kind.MINIMUM, atoms, added(atoms, zeolite), None) == []


def plain_cases():
    """Each is a surface, and then what is put on it: (adsorbate, atom, height)."""
    flat, iron = sheet("Fe", 0)
    carbon, _ = sheet("Ti", 0.9, "C4")
    donor = int(carbon.get_distances(iron, range(iron)).argmin())
    outwards = (carbon.positions[donor] - carbon.positions[iron]) * (0.05, 0.05, 0)
    tilted = Atoms("OH", ADSORBATES["OH"].positions + outwards)
    lifted = carbon.copy()
    lifted.positions[donor, 2] += 0.6
    pyridine = molecule("C5H5N")
    pyridine.translate(-pyridine.positions[0])
    pyridine.positions[:, 2] *= -1
    solvated = wet_copper()[0][:27]
    for atom in (18, 20, 22):
        solvated = put(solvated, Atoms("CO2", [(0, 0, 0), (0, 0, 1.17), (0, 0, -1.17)]), atom, 5)
    rods = [(0, 0, 0), (1.9, 0, 0), (0, 1.9, 0), (3.05, 0, 0), (0, 3.05, 0)]
    framework = Atoms("NiC2N2", rods, cell=[4.95, 4.95, 14], pbc=True) * (2, 2, 1)
    oxide, ruthenium = rutile()
    ceria, apex = cluster_on_ceria()
    terminated, oxygen = mxene()
    hydroxylated, nickel = rocksalt()
    for nth in range(4):
        hydroxylated = put(hydroxylated, "H", highest(hydroxylated, "O", nth), 1.28)
    ribbon = graphene_nanoribbon(3, 4, "zigzag", saturated=True, vacuum=7)
    ribbon.rotate(90, "x", rotate_cell=True)
    middle = int(np.linalg.norm(ribbon.positions - ribbon.positions.mean(axis=0), axis=1).argmin())
    nitride = graphene("BN", a=2.5, size=(4, 4, 1), vacuum=8)
    nitride.symbols[10] = "Cu"
    nitride.positions[10, 2] += 1.2
    return {
        "a metal in boron nitride": (nitride, ("CO", 10, 1.85)),
        "axial chloride": (put(flat, Atoms("Cl"), iron, -2.2), ("OOH", iron, 1.8)),
        "axial pyridine": (put(flat, pyridine, iron, -2.1), ("OH", iron, 1.8)),
        "another solvent": (solvated, ("CO", 26, 1.85)),
        "a framework": (framework, ("OH", 0, 1.9)),
        "O on a lifted carbon": (lifted, ("O", donor, 1.3)),
        "H on the sheet": (flat, ("H", 0, 1.4)),
        "H on a donor atom": (carbon, ("H", donor, 1.4)),
        "OOH split over metal and carbon": (carbon, ("O", iron, 1.7), (tilted, donor, 1.35)),
        "OH on a ribbon": (ribbon, ("OH", middle, 1.48)),
        "split water": (oxide, ("OH", ruthenium, 1.9), ("H", highest(oxide, "O"), 1.28)),
        "a covered cluster": (ceria, ("CO", apex, 1.85), *[("CO", apex - n, 3.4) for n in (1, 2)]),
        "H on a macrocycle's donor": (porphyrazine()[0], ("H", 0, 1.33)),
        "H on a macrocycle's bridge": (porphyrazine()[0], ("H", 1, 1.33)),
        "H on a MXene": (terminated, ("H", oxygen, 1.28)),
        "a hydroxylated oxide": (hydroxylated, ("CO", nickel, 1.9)),
    }


@pytest.mark.parametrize("name", plain_cases())
def test_what_a_chemist_sees_at_once(name):
    atoms, *adsorbates = plain_cases()[name]
    surface = atoms.copy()
    for each in adsorbates:
        atoms = put(atoms, *each)
    assert find_adsorbate(atoms).indices == added(atoms, surface)
    assert Flag.CUT_MOLECULE not in geometry_flags(Kind.MINIMUM, atoms, added(atoms, surface), None)


def doubtful_cases():
    flat, iron = sheet("Fe", 0)
    oxide, nickel = rocksalt()
    sandwich, metal = half_sandwich()
    methyl = molecule("CH3")
    methyl.positions[1:, 2] += 0.35
    doped = oxide.copy()
    doped.symbols[highest(oxide, "O")] = "N"
    reduced = oxide.copy()
    del reduced[highest(oxide, "O", 7)]
    covered = oxide
    for nth in range(1, 5):
        covered = put(covered, "O", highest(oxide, "Ni", nth))
    zirconia = Atoms("ZrO2", [(0, 0, 0), (1.8, 0, -0.4), (-1.8, 0, -0.4)])
    inverse = put(fcc111("Cu", (4, 4, 3), vacuum=8), zirconia, 32, 2.4)
    return {
        "CO beside an oxide cluster on a metal": put(inverse, "CO", 42),
        "axial OH": put(put(flat, "OH", iron, -1.85), "OOH", iron),
        "an O beside OOH": put(put(oxide, "O", highest(oxide, "Ni", 5)), "OOH", nickel),
        "methyl or methoxy": put(oxide, methyl, highest(oxide, "O"), 1.42),
        "OOH, or OH on the O that the lattice lacks": put(reduced, "OOH", nickel),
        "a dopant or an N": put(doped, "CO", nickel),
        "OH or H among oxo groups": put(covered, "OH", nickel),
        "two small ligands": put(put(sandwich, "CO", metal), Atoms("H", [(1.5, 0, 0)]), metal, 0.1),
        "CO on a protonated macrocycle": put(put(porphyrazine()[0], "H", 1, 1.33), "CO", 32),
        "lithium sulfide": put(
            flat, Atoms("SLi2", [(0, 0, 0), (1.9, 0, 1), (-1.9, 0, 1)]), iron, 2.2
        ),
    }


@pytest.mark.parametrize("name", doubtful_cases())
def test_where_a_chemist_would_ask(name):
    with pytest.raises(AdsorbateError, match="cannot tell"):
        find_adsorbate(doubtful_cases()[name])


def test_a_hydroxyl_between_two_carbons_of_the_vacancy_is_not_taken_for_the_sheets_oxygen():
    carbon, metal = sheet("Ti", 1.2, "C4")
    donors = np.argsort(carbon.get_distances(metal, range(metal)))[:4]
    partner = donors[np.argsort(carbon.get_distances(donors[0], donors))[1]]
    between = (carbon.positions[partner] - carbon.positions[donors[0]]) / 2
    atoms = put(carbon, Atoms("OH", between + np.array([(0, 0, 0), (0, 0, 1)])), donors[0], -0.4)
    atoms.positions[-2:] += 0.6 * (carbon.positions[metal] - atoms.positions[-2]) * (1, 1, 0)
    assert find_adsorbate(atoms).indices == [31, 32]


def test_an_oxygen_between_a_metal_and_the_wall_of_its_pore_is_not_the_zeolites():
    zeolite, centre = sodalite(acid=False)
    inwards = centre - zeolite.positions[0]
    inwards /= np.linalg.norm(inwards)
    oxygen, metal, carbon, end = zeolite.positions[0] + np.outer([1.8, 3.55, 5.6, 6.75], inwards)
    atoms = zeolite + Atoms("TiOCO", [metal, oxygen, carbon, end])
    with pytest.raises(AdsorbateError, match="one O too many"):
        find_adsorbate(atoms)
    # With that O in a molecule, the whole molecule is the adsorbate.
    across = np.cross(inwards, (0, 1, 0))
    zeolite += Atoms("La", [oxygen + 0.7 * inwards - 2.1 * across])
    atoms = zeolite + Atoms("O2", [oxygen, oxygen + 0.6 * inwards + 1.3 * across])
    assert find_adsorbate(atoms).indices == [37, 38]


def test_a_fixed_oxygen_is_a_spectator():
    atoms = doubtful_cases()["an O beside OOH"]
    atoms.set_constraint(FixAtoms([64]))
    assert find_adsorbate(atoms).indices == [65, 66, 67]


def test_ions_in_the_water_are_solvent():
    wet, site = wet_copper()
    wet = put(wet, Atoms("K"), 22, 5.9)
    atoms = put(wet, "CO", site)
    assert find_adsorbate(atoms).indices == added(atoms, wet)


@pytest.mark.parametrize(
    ("case", "text", "count"),
    [
        ("axial OH", "OOH", 3),
        ("axial OH", "*ooh", 3),
        ("axial OH", "OH+OOH", 5),
        ("an O beside OOH", "HOO*", 3),
        ("methyl or methoxy", "CH3", 4),
        ("a dopant or an N", "co", 2),
        ("OH or H among oxo groups", "OH", 2),
        ("lithium sulfide", "Li2S", 3),
    ],
)
def test_a_formula_settles_it_where_one_group_fits(case, text, count):
    atoms = doubtful_cases()[case]
    assert find_adsorbate(atoms, text) == (list(range(len(atoms)))[-count:], "user", False, ())


def test_a_formula_may_take_in_a_lattice_atom():
    atoms = doubtful_cases()["methyl or methoxy"]
    assert find_adsorbate(atoms, "OCH3").indices == [highest(atoms[:64], "O"), 64, 65, 66, 67]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("OH", r"2 groups are \w+ \(atoms 31-32; 33-34\)"),
        ("OOH", "no group"),
        ("Pt", "has no 'Pt'"),
    ],
)
def test_a_formula_that_fits_none_or_several_is_refused(text, message):
    flat, iron = sheet("Fe", 0)
    with pytest.raises(AdsorbateError, match=message):
        find_adsorbate(put(put(flat, "OH", iron, -1.85), "OH", iron), text)


def test_a_hydrogen_bond_holds_ammonia_but_not_an_atom():
    surface, oxygen = mxene()
    ammonia = molecule("NH3")
    ammonia.translate(-ammonia.positions[1])

    def is_desorbed(adsorbate, height):
        atoms = put(surface, adsorbate, oxygen, height)
        return Flag.DESORBED in geometry_flags(Kind.MINIMUM, atoms, added(atoms, surface), None)

    assert not is_desorbed(ammonia, 2.22)
    assert is_desorbed(ammonia, 4.5)
    assert is_desorbed(Atoms("H"), 2.22)


def test_a_particle_that_turns_and_water_that_flows_have_not_reconstructed():
    surface, site = particle()
    before = put(surface, "O", site)
    after = before.copy()
    after.rotate(40, (1, 2, 3))
    assert not has_reconstructed(before, after, [38])
    after.positions[0] += 1
    assert has_reconstructed(before, after, [38])
    wet, _ = wet_copper()
    stirred = wet.copy()
    stirred.positions[27:] += 1
    assert not has_reconstructed(wet, stirred)
