"""The part of a long list that one page shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import Field

from hessflow.dashboard.urls import asked
from hessflow.schemas.fields import Record

Item = TypeVar("Item")


class _Asked(Record):
    page: int = Field(default=1, ge=1, le=10**9)


@dataclass(frozen=True)
class Paged(Generic[Item]):
    """The items ``shown`` on the page with this ``number``, how many come before, and in all."""

    shown: Sequence[Item]
    number: int
    before: int
    total: int


def paged(items: Sequence[Item], size: int) -> Paged[Item]:
    """Return the page that the request asks for."""
    number = asked(_Asked).page
    before = (number - 1) * size
    return Paged(items[before : before + size], number, before, len(items))
