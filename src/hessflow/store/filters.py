"""The user's filters as a query. Every value goes in as text, so none can act as an operator."""

from collections.abc import Mapping
from typing import Any, TypedDict

from hessflow.errors import SettingsError, refuse_blanks
from hessflow.readers.ase_methods import method_named as method_named
from hessflow.schemas.document import label_pairs
from hessflow.schemas.vibration import Kind
from hessflow.structures.bonds import parse_elements
from hessflow.structures.species import formula_named, species_named

FIELDS = "formula", "adsorbate_formula", "method.name", "kind", "label_pairs"
INDEXED = [f"output.{field}" for field in FIELDS]


class Filters(TypedDict, total=False):
    formula: str | None
    adsorbate: str | None
    surface: str | None
    method: str | None
    kind: str | None
    labels: Mapping[str, str] | None


def criteria(filters: Filters) -> dict[str, Any]:
    if unknown := set(filters) - set(Filters.__annotations__):
        known = ", ".join(Filters.__annotations__)
        raise SettingsError(f"there is no filter {min(unknown)!r}; there are {known}")
    refuse_blanks(filters)
    query: dict[str, Any] = {}
    if (kind := filters.get("kind")) is not None:
        if kind not in list(Kind):
            raise SettingsError(f"there is no kind {kind!r}; there are {', '.join(Kind)}")
        query["output.kind"] = str(kind)
    if (formula := filters.get("formula")) is not None:
        query["output.formula"] = formula_named(str(formula))
    if (adsorbate := filters.get("adsorbate")) is not None:
        query["output.adsorbate_formula"] = formula_named(str(adsorbate))
        if kind != Kind.TRANSITION_STATE and (species := species_named(str(adsorbate))):
            # Half-broken bonds have no one graph, so a transition state matches by its formula.
            query["$or"] = [{"output.species": species}, {"output.kind": "transition_state"}]
    if (surface := filters.get("surface")) is not None:
        if not (elements := parse_elements(str(surface))):
            raise SettingsError(f"the surface {surface!r} names no element; write it like Pt,Ni")
        query["output.surface_elements"] = {"$all": elements}
    if (method := filters.get("method")) is not None:
        query["output.method.name"] = method_named(str(method))
    if pairs := label_pairs(filters.get("labels")):
        query["output.label_pairs"] = {"$all": pairs}
    return query
