"""The two kinds of array that most code passes around. Importing them does not load Numba."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
