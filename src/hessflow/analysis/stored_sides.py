"""The stored results of the molecules on each side of a transition state."""

from collections.abc import Iterator

import numpy as np
from ase.formula import Formula

from hessflow.analysis.paths import Side
from hessflow.analysis.reactions.energy_scales import difference, set_up_of
from hessflow.analysis.reactions.surfaces import is_ordinary
from hessflow.analysis.reactions.transition_states import SAME_MINIMUM
from hessflow.analysis.slabs import bare_slab, slab_given
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.store import ResultStore
from hessflow.structures.species import formula_named

MOST_TRIED = 10  # results, in search of one on the saddle's slab


def results_on_side(
    side: Side, saddle: VibrationDocument, store: ResultStore
) -> list[tuple[str, VibrationDocument | None]]:
    """Return the name of each molecule on one side of a saddle, and its result if one is stored.

    That is the very minimum that the search descended to, or else the molecule's lowest alone.
    """
    if side.energy_ev is not None and not side.gases:
        name = "+".join(each.name for each in side.adsorbed)
        whole = _stored(name, Kind.MINIMUM, saddle, store, side.energy_ev)
        if same := next((each for each in whole if each.site == side.site), None):
            return [(str(side), same)]
    return [
        (each.written, next(_stored(each.name, kind, saddle, store), None))
        for kind, molecules in ((Kind.MINIMUM, side.adsorbed), (Kind.GAS, side.gases))
        for each in molecules
    ]


def _stored(
    name: str, kind: Kind, saddle: VibrationDocument, store: ResultStore, near: float | None = None
) -> Iterator[VibrationDocument]:
    """Yield a molecule's results that go with a saddle: the lowest first, or those ``near``."""
    is_gas = kind is Kind.GAS
    slab = "" if is_gas else bare_slab(saddle).get_chemical_formula()
    found = store.summaries(
        fields=["flags", "energy_ev", "id", "adsorbate"],
        formula=Formula(slab + formula_named(name)).format("hill"),
        method=saddle.method.name,
        kind=kind,
    )
    order = sorted(
        (bool(flags), (energy or 0) if near is None else abs((energy or np.inf) - near), id)
        for flags, energy, id, species in zip(*found.values(), strict=True)
        if species == name
    )
    ids = [id for _, gap, id in order if near is None or gap < SAME_MINIMUM][:MOST_TRIED]
    for each in (store.get(id, VibrationDocument) for id in ids):
        mixes = not difference(set_up_of(each), set_up_of(saddle), is_gas)
        if mixes and is_ordinary(each) and (is_gas or slab_given(each).matches(slab_given(saddle))):
            yield each
