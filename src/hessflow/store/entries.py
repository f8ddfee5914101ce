"""What a list of all Hessians needs of each row, so that it need not read whole documents."""

from hessflow.schemas.flags import Flag
from hessflow.store.digests import DIGEST, Digest
from hessflow.store.rows import MARKER, Row
from hessflow.structures.changes import names_a_site

# A row changes only by gaining labels, or by being removed and calculated again.
Stamp = tuple[str, ...]

STAMP_FIELDS = ["_id", "output.provenance.created_at", "output.label_pairs"]
ENTRY_FIELDS = [
    *(MARKER, DIGEST, "output.source", "output.label_pairs", "output.surface_elements"),
    *("output.hessian.energy_ev", "output.hessian.held", "output.geometry.arrays.masses"),
    *("output.method.trained_on_surfaces", "output.left_site"),
]


def stamp_of(row: Row) -> tuple[str, Stamp]:
    output = row["output"]
    return row["_id"], (output["provenance"]["created_at"], *output["label_pairs"])


def entry_of(row: Row) -> Row:
    """``has_own_modes`` where the digest's frequencies may not be the result's."""
    output = row["output"]
    masses = output.get("geometry", {}).get("arrays", {}).get("masses")
    entry = dict(zip(Digest._fields, row[DIGEST], strict=True))
    if output.get("left_site") and any(map(names_a_site, output["label_pairs"])):
        entry["flags"] = f"{entry['flags']} {Flag.LEFT_SITE}".lstrip()
    return entry | {
        "type": row[MARKER],
        "source": output["source"] or "",
        "label_pairs": output["label_pairs"],
        "surface_elements": frozenset(output["surface_elements"]),
        "energy_ev": output["hessian"]["energy_ev"],
        "trained_on_surfaces": output["method"]["trained_on_surfaces"],
        "has_own_modes": bool(masses or output["hessian"].get("held")),
    }
