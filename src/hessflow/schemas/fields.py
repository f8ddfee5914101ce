"""Field types that are NumPy arrays in memory and plain lists in a store or on a launchpad."""

from functools import partial
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from hessflow.arrays import Floats

FloatArray = Annotated[
    Floats, PlainValidator(partial(np.array, dtype=float)), PlainSerializer(np.ndarray.tolist)
]


class Record(BaseModel):
    """An immutable part of a document."""

    model_config = ConfigDict(frozen=True)

    def __eq__(self, other: object) -> bool:
        # Arrays do not compare as one truth value; their lists do.
        return isinstance(other, type(self)) and self.model_dump() == other.model_dump()
