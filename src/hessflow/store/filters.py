"""The filters by which every interface selects results, and the query that they stand for."""

from collections.abc import Mapping
from typing import Any, TypedDict

from hessflow.errors import SettingsError, refuse_blanks
from hessflow.schemas.document import label_pairs
from hessflow.schemas.vibration import Kind, group_name
from hessflow.store.rows import LABELS
from hessflow.structures.site_names import site_key

_IN_SUMMARY = ("formula", "group", "adsorbate_formula", "surface_elements", "method", "kind")
FILTERED_FIELDS = (LABELS, *(f"summary.{name}" for name in _IN_SUMMARY))  # all are indexed


class Filters(TypedDict, total=False):
    """The keywords that select results. A result must match all that are given.

    Attributes
    ----------
    formula
        Of the whole structure, such as "Pt12O".
    adsorbate
        A name such as "OCH3", or a sum formula, which matches all its isomers.
    surface
        Elements that the slab must have, such as "Pt,Ni".
    site
        Where the adsorbate ended, such as "fcc", "bridge" or "bridge Pt-Ni".
    method
        As results name it, such as "emt" or "vasp:RPBE".
    kind
        "minimum", "transition_state" or "gas".
    labels
        Values by name.
    """

    formula: str | None
    adsorbate: str | None
    surface: str | None
    site: str | None
    method: str | None
    kind: str | None
    labels: Mapping[str, str] | None


def criteria(filters: Filters) -> dict[str, Any]:
    """Return the filters as a MongoDB query, with the most selective first.

    Every value goes in as text, so none can act as an operator.
    """
    if unknown := set(filters) - set(Filters.__annotations__):
        known = ", ".join(Filters.__annotations__)
        raise SettingsError(f"there is no filter {min(unknown)!r}; there are {known}")
    refuse_blanks(filters)
    query: dict[str, Any] = {}
    if (formula := filters.get("formula")) is not None:
        from hessflow.structures.species import formula_named

        query["summary.formula"] = formula_named(str(formula))
    if (adsorbate := filters.get("adsorbate")) is not None:
        query |= _adsorbate(str(adsorbate), filters.get("kind"))
    if pairs := label_pairs(filters.get("labels")):
        query[LABELS] = {"$all": pairs}
    if (surface := filters.get("surface")) is not None:
        from hessflow.structures.bonds import parse_elements

        if not (elements := parse_elements(str(surface))):
            raise SettingsError(f"the surface {surface!r} names no element; write it like Pt,Ni")
        query["summary.surface_elements"] = {"$all": elements}
    if (site := filters.get("site")) is not None:
        query["summary.site_keys"] = site_key(str(site))
    if (kind := filters.get("kind")) is not None:
        if kind not in list(Kind):
            raise SettingsError(f"there is no kind {kind!r}; there are {', '.join(Kind)}")
        query["summary.kind"] = str(kind)
    if (method := filters.get("method")) is not None:
        from hessflow.readers.method_names import method_named

        query["summary.method"] = method_named(str(method))
    return query


def _adsorbate(name: str, kind: str | None) -> dict[str, Any]:
    """Half-broken bonds have no one graph, so a transition state matches by its formula."""
    from hessflow.structures.species import formula_named, species_named

    formula = formula_named(name)
    if kind != Kind.TRANSITION_STATE and (species := species_named(name)):
        return {"summary.group": {"$in": [species, group_name(species, Kind.TRANSITION_STATE)]}}
    return {"summary.adsorbate_formula": formula}
