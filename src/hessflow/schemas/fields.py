"""Field types that are NumPy arrays in memory, and lists or text in a store or on a launchpad."""

import base64
from collections.abc import Iterable
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationError,
    ValidationInfo,
)

from hessflow.arrays import Floats
from hessflow.errors import SettingsError

LARGEST_LIST = 2000  # numbers; a store holds longer arrays as text, which decodes far faster


def _dump(array: Floats, info: SerializationInfo) -> Any:
    """A store passes ``split``, which cuts the text into parts that it may keep elsewhere."""
    if not info.context or array.size <= LARGEST_LIST:
        return array.tolist()
    text = base64.b64encode(array.astype("<f8").tobytes()).decode()
    return {"shape": list(array.shape), "parts": info.context["split"](text)}


def _load(value: Any, info: ValidationInfo) -> Floats:
    if isinstance(value, dict):
        parts = map(info.context["fetch"], value["parts"]) if info.context else value["parts"]
        value = np.frombuffer(base64.b64decode("".join(parts)), "<f8").reshape(value["shape"])
    return np.array(value, dtype=float)


FloatArray = Annotated[Floats, PlainValidator(_load), PlainSerializer(_dump)]

# In summaries. Packed doubles are for what only our own statistics read, by the ten thousand.
FloatList = Annotated[list[float], BeforeValidator(np.ndarray.tolist)]
Packed = Annotated[bytes, BeforeValidator(lambda array: array.astype("<f8").tobytes())]


def unpacked(column: Iterable[bytes]) -> Floats:
    """Return the numbers in a `Packed` field of several summaries, end to end."""
    return np.frombuffer(b"".join(column), "<f8")


class Record(BaseModel):
    """An immutable part of a document."""

    # A command that reads only summaries never needs the validators, which take long to build.
    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def checked(cls, **values: Any) -> Self:
        """Build it from the user's settings, and refuse a bad one with a `SettingsError`."""
        try:
            return cls(**values)
        except ValidationError as error:
            raise SettingsError.from_validation(error) from None

    def __eq__(self, other: object) -> bool:
        # Arrays do not compare as one truth value; their lists do.
        return isinstance(other, type(self)) and self.model_dump() == other.model_dump()
