"""Type aliases shared by the whole package."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Shape: TypeAlias = tuple[int, int]
ValueRange: TypeAlias = tuple[float, float]
Labels: TypeAlias = tuple[Any, ...]

# Quoted, because touching np.random imports it.
Seed: TypeAlias = "int | np.random.Generator | np.random.RandomState | None"

#: True draws a bar on standard error; a callable receives the share done, from 0 to 1.
Progress: TypeAlias = bool | Callable[[float], object] | None

#: Observations, a NaN-holed or masked array, a data frame, or a SciPy sparse matrix.
Data: TypeAlias = Any
