"""The record of a study: what was asked for. What it finds are results of their own."""

from datetime import UTC, datetime
from typing import Any

from pydantic import Field

from hessflow.schemas.document import Instant, Stored, Summary
from hessflow.schemas.fields import Record


class StudySlab(Record):
    """One surface of a study."""

    name: str = Field(description="As the user typed it; its results' label `surface`")
    job: str = Field(description="The uuid of the job that relaxes the clean slab")
    store: str = Field(description="The identity of the store that has that job's record")
    was_submitted: bool = Field(description="Whether its jobs were handed over, to run later")


class StudySummary(Summary):
    """What the filters know of a study."""

    method: str = Field(description="The potential")


class StudyRecord(Stored):
    """A study as it was last started or submitted. Unlike a result, it changes under its id."""

    TYPE = "study"
    SUMMARY = StudySummary

    name: str
    is_named: bool = Field(description="Whether the user chose the name")
    file: str | None = Field(description="The name of the file of steps, without its folder")
    steps: list[str] = Field(description="As they were written")
    options: str = Field(description="Of the analysis; JSON text, since keys are names of species")
    method: str = Field(description="The potential")
    slabs: list[StudySlab]
    adsorption: dict[str, Any] = Field(description="The fields of the `AdsorptionMaker`")
    saddle_search: dict[str, Any] = Field(description="The fields of the `SaddleSearchMaker`")
    created_at: Instant = Field(default_factory=lambda: datetime.now(UTC))
    updated_at: Instant = Field(default_factory=lambda: datetime.now(UTC))

    @property
    def is_frozen(self) -> bool:
        """Whether its slabs are held rigid."""
        return bool(self.adsorption["freeze_slab"])
