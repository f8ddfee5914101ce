"""What produced the forces."""

from pydantic import BaseModel, ConfigDict, Field


class Method(BaseModel):
    """A source of forces. Equal ``fingerprint`` and ``task`` mean equal forces."""

    model_config = ConfigDict(frozen=True)

    name: str = Field(description="As given to --potential")
    backend: str
    task: str | None = Field(default=None, description="The head of a multi-task model")
    fingerprint: str = Field(description="SHA-256 of the checkpoint, or of a calculator's set-up")
    trained_on_surfaces: bool | None = Field(description="None where hessflow cannot know")
