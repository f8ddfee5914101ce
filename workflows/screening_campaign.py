"""Screen O and H on six fcc(111) surfaces through the launchpad, after `hessflow setup`.

python workflows/screening_campaign.py submit sevennet:7net-omni:oc20
hessflow worker
python workflows/screening_campaign.py report
"""

import sys
from itertools import product

from ase.build import add_adsorbate, fcc111
from ase.constraints import FixAtoms

from hessflow import MLVibrationMaker, gibbs_correction, open_store, submit


def jobs(potential):
    maker = MLVibrationMaker(potential, relax=True)
    for metal, adatom, site in product(["Ni", "Cu", "Pd", "Ag", "Pt", "Au"], "OH", ["fcc", "hcp"]):
        slab = fcc111(metal, (2, 2, 4), vacuum=10)
        slab.set_constraint(FixAtoms(mask=slab.get_tags() > 2))
        add_adsorbate(slab, adatom, 1.2, site)
        yield maker.make(slab, labels={"study": "screening", "metal": metal, "site": site})


def report():
    with open_store(create=False) as store:
        for result in sorted(store.find(labels={"study": "screening"}), key=lambda r: r.formula):
            metal, site = result.labels["metal"], result.labels["site"]
            correction = gibbs_correction(result, temperature=500).gibbs_correction_ev
            print(f"{result.adsorbate_formula} {metal} {site} {correction:7.3f} eV", *result.flags)


if sys.argv[1] == "submit":
    print(sum(entry.new for entry in submit(jobs(sys.argv[2]))), "submitted")
else:
    report()
