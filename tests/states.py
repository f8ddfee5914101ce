"""States that are not what their names say.

`write_store` gave tests/store/released.db its results that lack the checks.
"""

from ase import Atoms
from ase.build import add_adsorbate, fcc111, molecule
from ase.constraints import FixAtoms

from hessflow import MLVibrationMaker, SellaRefineMaker, open_store, run
from hessflow.jobs.calculator import CalculatorVibrationMaker

EMT = "ase:ase.calculators.emt.EMT"
SEVENNET = "sevennet:7net-0"


def covered(adsorbate="O", height=1.3, site="fcc", metal="Pt", layers=2, **options):
    """A 2×2 (111) slab with its top layer free."""
    slab = fcc111(metal, (2, 2, layers), vacuum=8, periodic=True)
    slab.set_constraint(FixAtoms(mask=slab.get_tags() > 1))
    add_adsorbate(slab, adsorbate, height, site, **options)
    slab.set_tags(0)
    return slab


def upright(formula, length):
    return Atoms(formula, [(0, 0, 0), (0, 0, length)])


def oxygen_on_top():
    """It slides into a hollow."""
    return covered(height=1.8, site="ontop", offset=(0.02, 0.01))


def carbon_monoxide():
    return covered(upright("CO", 1.15))


def strained():
    atoms = covered(height=1.45)
    atoms.positions[4:, 2] += 0.15
    return atoms


def with_perched_slab_atom():
    """Atom 9 is the slab's, and falls off a top site; the adsorbate is atom 8."""
    atoms = covered()
    return atoms + Atoms("Pt", [atoms.positions[7] + (0.15, 0.1, 2.4)])


def imide():
    """NH, atoms 12 and 13, pointing away from Ni(111)."""
    return covered(upright("NH", 1.02), 1.08, metal="Ni", layers=3)


def write_store(path):
    plain, relaxing = MLVibrationMaker("emt"), MLVibrationMaker("emt", relax=True)
    ring = covered(molecule("CH2OCH2"), 3.0)
    jobs = [
        relaxing.make(covered(), source="sound", labels={"site": "fcc"}),
        relaxing.make(oxygen_on_top(), source="moved", labels={"site": "top"}),
        relaxing.make(carbon_monoxide(), [8], source="cut"),
        relaxing.make(with_perched_slab_atom(), [8], source="reconstructed"),
        plain.make(ring, source="ring"),
        CalculatorVibrationMaker(EMT).make(strained(), source="strained"),
        SellaRefineMaker(SEVENNET).make(imide(), breaking=[(12, 13)], source="ejected"),
    ]
    with open_store(path) as store:
        for job in jobs:
            run(job, store)
