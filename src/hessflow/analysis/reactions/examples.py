"""Steps that a store can probably draw, for a form that has none yet."""

from collections import Counter
from collections.abc import Iterator

from hessflow.analysis.catalogue import Catalogue
from hessflow.analysis.reactions.transition_states import ends_of
from hessflow.schemas.vibration import Kind
from hessflow.store import ResultStore

SADDLES_TRIED = 3
CO_OXIDATION = """\
surface = Pt
method = {method}
O2(g) + 2* -> 2 O*
CO(g) + * -> CO*
CO* + O* -> TS -> CO2(g) + 2*
CO(g) + * -> CO*
CO* + O* -> TS -> CO2(g) + 2*"""


def examples(store: ResultStore, catalogue: Catalogue) -> Iterator[str]:
    """The demo's cycle if it is there, the steps of the newest saddles, and last a template."""
    frame = catalogue.frame
    saddles = frame[(frame["kind"] == Kind.TRANSITION_STATE) & (frame["flags"] == "")]
    oxidising = saddles[saddles["species"].isin(["CO+O", "CO2"])]
    methods = {each.method for each in oxidising.itertuples() if each.surface_elements == {"Pt"}}
    for method in [each for each in catalogue.methods if each in methods][:SADDLES_TRIED]:
        yield CO_OXIDATION.format(method=method)
    for saddle in map(store.get, saddles["id"][::-1][:SADDLES_TRIED]):
        if not (ends := ends_of(saddle)):
            continue
        whole, broken = sorted(ends, key=lambda end: end.count("+"))
        heading = f"surface = {saddle.short_id}\nmethod = {saddle.method.name}\n"
        free = broken.count("+") - whole.count("+")
        sites = f" + {free if free > 1 else ''}*" * bool(free)
        yield f"{heading}{_apart(whole)}{sites} -> TS -> {_apart(broken)}"
        if "+" in broken:
            yield f"{heading}{_together(whole)} -> TS -> {_together(broken)}"
    yield "CO(g) + * -> CO*"


def _apart(end: str) -> str:
    counts = Counter(end.split("+"))
    return " + ".join(f"{count} " * (count > 1) + f"{name}*" for name, count in counts.items())


def _together(end: str) -> str:
    return f"({end})*" if "+" in end else f"{end}*"
