"""Names for numpy array types. A docstring gives an array's shape."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Numbers = NDArray[np.number[Any]]
Records = NDArray[np.void]
"""A structured array, whose fields are read by name."""
