"""Type aliases shared by the whole package."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Indices = NDArray[np.int64]
type Mask = NDArray[np.bool_]
type Shape = tuple[int, int]
type ValueRange = tuple[float, float]
type Labels = tuple[Any, ...]

type Seed = int | np.random.Generator | np.random.RandomState | None

#: True draws a bar on standard error; a callable receives the share done, from 0 to 1.
type Progress = bool | Callable[[float], object] | None

#: Observations, a NaN-holed or masked array, a data frame, or a SciPy sparse matrix.
type Data = Any
