"""Small surfaces whose top layer relaxes, so that each adsorbate leaves a dimple."""

from ase.build import add_adsorbate, fcc111
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from ase.optimize import BFGS

from hessflow import MLVibrationMaker, run
from hessflow.analysis.reactions.results import reaction_energies
from hessflow.flows.references import ReferencesMaker
from hessflow.methods.system import content_key

OXYGEN = "O2(g) + 2* -> 2 O*"
HOP = "O*[site=fcc] -> TS -> O*[site=hcp]"
NITROGEN = "N2(g) + 2* -> TS -> 2 N*"
VOLMER = "H+ + e- + * -> H*"

# The top layer and two N atoms at a first-order saddle of EMT, found with Sella
SADDLE = [
    [-0.005, -0.007, 10.16],
    [2.762, 0.005, 10.166],
    [1.389, 2.407, 10.165],
    [4.169, 2.397, 10.165],
    [0.72, 1.168, 11.768],
    [2.804, 1.605, 11.703],
]


def slab(metal="Pt", size=(2, 2, 2), free_layers=1, **options):
    atoms = fcc111(metal, size, vacuum=8, **options)
    atoms.set_constraint(FixAtoms(mask=atoms.get_tags() > free_layers))
    return atoms


def covered(adatom="O", site="fcc", clean=None):
    atoms = (clean or slab()).copy()
    add_adsorbate(atoms, adatom, 1.3, site)
    return atoms


def relaxed(atoms, store, labels=None, **options):
    maker = MLVibrationMaker("emt", relax=True, fmax=1e-3, **options)
    return run(maker.make(atoms, labels=labels), store)


def balanced_on_the_bridge():
    atoms = covered("O", "bridge")
    atoms.calc = EMT()
    BFGS(atoms, logfile=None).run(1e-3)  # which, unlike hessflow's optimiser, stays on this saddle
    return atoms.copy()


def nitrogen_saddle():
    atoms = slab()
    atoms.extend(covered("N")[[-1, -1]])
    atoms.positions[4:] = SADDLE
    return atoms


def platinum_results(store):
    found = {
        f"{adatom} {site}": relaxed(covered(adatom, site), store, {"site": site})
        for adatom, site in map(str.split, ["O fcc", "O hcp", "N fcc", "H fcc"])
    }
    found["O bridge"] = relaxed(balanced_on_the_bridge(), store, {"site": "bridge"})
    saddle = MLVibrationMaker("emt", transition_state=True)
    found["hop"] = run(saddle.make(found["O bridge"].geometry), store)
    found["N N"] = run(saddle.make(nitrogen_saddle()), store)
    flow = ReferencesMaker("emt", fmax=1e-3).make([OXYGEN, NITROGEN, VOLMER], slab())
    references = run(flow, store)
    return found | references["gases"] | {"slab": references["slab"]}


def changed(document, energy=0.0, method=None, **fields):
    """A copy under a new id, with its energy shifted and other fields of its method."""
    fields["method"] = document.method.model_copy(update=method or {})
    if hasattr(document, "hessian"):
        total = document.energy_ev + energy
        fields["hessian"] = document.hessian.model_copy(update={"energy_ev": total})
    else:
        fields["energy_ev"] = document.energy_ev + energy
    id = content_key(document.geometry.to_atoms(), document.id, energy, repr(fields))
    return document.model_copy(update=fields | {"id": id})


def first_row(reactions, store, **options):
    return reaction_energies(reactions, store, **options).steps.iloc[0]
