"""Field types that are NumPy arrays in memory and plain lists in a store or on a launchpad."""

import base64
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from hessflow.arrays import Floats


def packed(array: Floats, part_length: int) -> dict[str, Any]:
    """A large array as pieces of text, which a `FloatArray` field accepts."""
    text = base64.b64encode(array.astype("<f8").tobytes()).decode()
    parts = [text[start : start + part_length] for start in range(0, len(text), part_length)]
    return {"shape": list(array.shape), "parts": parts}


def _as_array(value: Any) -> Floats:
    if isinstance(value, dict):
        value = np.frombuffer(base64.b64decode("".join(value["parts"])), "<f8").reshape(
            value["shape"]
        )
    return np.array(value, dtype=float)


FloatArray = Annotated[Floats, PlainValidator(_as_array), PlainSerializer(np.ndarray.tolist)]


class Record(BaseModel):
    """An immutable part of a document."""

    model_config = ConfigDict(frozen=True)

    def __eq__(self, other: object) -> bool:
        # Arrays do not compare as one truth value; their lists do.
        return isinstance(other, type(self)) and self.model_dump() == other.model_dump()
