"""Reactions that EMT can describe."""

from functools import cache

from ase.build import fcc100
from ase.constraints import FixAtoms

from hessflow.jobs.saddle import SellaRefineMaker
from hessflow.methods.saddle.calculation import SaddleCalculation
from hessflow.methods.saddle.reaction import Reaction
from hessflow.potentials import load_potential
from tests.systems import emt_relaxed, gold_on_aluminium, with_adsorbate

HOP = 4.05 / 2**0.5  # Å between two hollows of Al(100)
BARRIER = 0.4007  # eV

_gold = cache(gold_on_aluminium)


def gold(site, shift=(0, 0, 0)):
    atoms = _gold(site).copy()
    atoms.positions[-1] += shift
    return atoms


def hop(length=HOP):
    return [gold("hollow"), gold("hollow", (length, 0, 0))]


def band_over(site, count=7):
    """Straight from one hollow to the next, but as high in the middle as the adatom at ``site``."""
    rise = gold(site).positions[-1, 2] - gold("hollow").positions[-1, 2]
    fractions = [number / (count - 1) for number in range(count)]
    return [gold("hollow", (HOP * f, 0, 4 * rise * f * (1 - f))) for f in fractions]


def with_free_top_layer(atoms):
    atoms.set_constraint(FixAtoms(range(8)))
    return atoms


@cache
def _dimer_ends():
    slab = with_adsorbate(fcc100("Cu", (5, 2, 1), vacuum=7), "Pt", 1.8, "hollow")
    ends = [slab + slab[-1], slab + slab[-1]]
    for sites, atoms in enumerate(ends, 1):
        atoms.positions[-1, 0] += sites * slab.cell[0, 0] / 5
    return [emt_relaxed(atoms) for atoms in ends]


def dimer_ends():
    """Pt2, atoms 10 and 11, on Cu(100): whole, and with one atom a hollow further."""
    return [atoms.copy() for atoms in _dimer_ends()]


def refine(*images, potential="emt", breaking=(), forming=(), adsorbate=None, **options):
    settings = SellaRefineMaker(potential, **options).settings()
    reaction = Reaction.of(images, adsorbate, breaking, forming, settings.freeze_slab)
    return SaddleCalculation(reaction, load_potential(potential), settings).run()
