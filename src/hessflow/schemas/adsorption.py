"""The record of a search for an adsorbate's minima. The minima are results of their own."""

from datetime import datetime

from pydantic import Field

from hessflow.errors import setting
from hessflow.schemas.document import Provenance, Stored
from hessflow.schemas.fields import Record
from hessflow.schemas.vibration import VibrationSettings

MOST_STARTS = 5000
MOST_KEPT = 100


class AdsorptionSettings(Record):
    """How widely a search looks, and what it keeps."""

    starts: int | None = Field(ge=1, le=MOST_STARTS, description="None suits them to the system")
    keep: int = Field(ge=1, le=MOST_KEPT, description="The most minima that are stored")
    window: float = Field(ge=0, allow_inf_nan=False, description="eV above the lowest")
    vibrations: VibrationSettings


class AdsorptionSearch(Stored):
    """What a search tried, and which results it gave. By it, a search is never repeated."""

    TYPE = "adsorption_search"

    species: str = Field(description="The adsorbate's standard name")
    slab_id: str = Field(description="Of the clean slab's result")
    settings: AdsorptionSettings
    minimum_ids: list[str] = Field(description="Lowest first")
    starts: int
    dropped: dict[str, int] = Field(description="How many starts earned each flag, by its name")
    products: dict[str, int] = Field({}, description="How many starts reacted to each of these")
    provenance: Provenance

    @property
    def why_empty(self) -> str:
        """What to tell the user if it found no minimum."""
        products = sorted(self.products.items(), key=lambda each: -each[1])
        became = " and ".join(name for name, _ in products[:3])
        return (
            f"{self.species} reacted from all {self.starts} starts, to {became}, so "
            "this potential may have no such state on this surface; try another potential, or "
            f"search further with {setting('starts')}"
        )

    @property
    def created_at(self) -> datetime:
        """When it ended."""
        return self.provenance.created_at
