"""Array types. Docstrings give shapes; units are eV, Å, K and amu unless a name says otherwise."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
