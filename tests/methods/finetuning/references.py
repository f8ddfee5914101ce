"""EMT as the DFT of adatoms on a Pt monolayer, and models small enough to learn it in seconds."""

from ase.build import add_adsorbate

from hessflow import CalculatorVibrationMaker, open_store, run
from tests.sevennet_checkpoints import checkpoint
from tests.systems import emt_relaxed, on_platinum

DFT = "ase:ase.calculators.emt.EMT"
SMALL = {"cutoff": 3.5, "lmax": 1, "is_parity": False, "num_convolution_layer": 2}


def small_sevennet(path, **changes):
    return f"sevennet:{checkpoint(path, **SMALL | {'scale': 2.0} | changes)}"


def small_fairchem(path, **changes):
    from tests.fairchem_checkpoints import tiny_checkpoint

    return f"fairchem:{tiny_checkpoint(path, **{'cutoff': 3.5, 'num_layers': 1} | changes)}:oc20"


def adatoms(symbols, site):
    atoms = on_platinum(symbols[0], 1.2, site, size=(2, 2, 1))
    for symbol in symbols[1:]:
        add_adsorbate(atoms, symbol, 1.2, site, offset=(1, 1))
    return emt_relaxed(atoms)


def calculate(folder):
    """H and O in a hollow and on a bridge, which is a saddle; and both together in hollows."""
    systems = [(symbol, site) for symbol in "HO" for site in ("fcc", "bridge")] + [("HO", "fcc")]
    with open_store(folder / "references.db") as store:
        for symbols, site in systems:
            maker = CalculatorVibrationMaker(DFT, transition_state=site == "bridge")
            atoms = adatoms(symbols, site)
            yield run(maker.make(atoms, range(4, len(atoms)), labels={"site": site}), store)


def changed(document, name="other", **fields):
    """With an id of its own."""
    return document.model_copy(update={"id": name.encode().hex() + document.id} | fields)


def hessian_only(document, **missing):
    hessian = document.hessian.model_copy(update=missing)
    return document.model_copy(update={"displacements": None, "hessian": hessian})
