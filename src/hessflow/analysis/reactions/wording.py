"""What the tables of reactions call things."""

from hessflow.analysis.reactions.energies import IMPLAUSIBLE_ENERGY
from hessflow.analysis.reactions.kinetics import NEGATIVE_BARRIER, NO_BARRIER, UPPER_LIMIT
from hessflow.analysis.summary import Row
from hessflow.schemas.flags import MEANINGS

EXPLAINED = {str(flag): meaning for flag, meaning in MEANINGS.items()} | {
    NEGATIVE_BARRIER: "The transition state lies below one side in G°, so it sets no rate.",
    IMPLAUSIBLE_ENERGY: "ΔE is too large for chemistry: a given energy is on another scale.",
}
LIMITS = {
    UPPER_LIMIT: "every molecule that strikes a site is taken to react, so both rate constants "
    "are upper limits.",
    NO_BARRIER: "the downhill direction goes at kT/h, so both rate constants are upper limits.",
}
CONDITIONS = {"temperature_k": "T/K", "potential_v": "U/V", "ph": "pH"}


def condition_title(column: str) -> str:
    if column.startswith("pressure_"):
        return f"p({column.removeprefix('pressure_').removesuffix('_bar')})/bar"
    return CONDITIONS.get(column, column)


def reaction_name(row: Row) -> str:
    return row["reaction"] if row["step"].isdigit() else f"{row['step']}: {row['reaction']}"
