"""Argument checks. Each returns the value in its working form, or names what is wrong with it."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._types import Floats, Indices, Labels, Shape, ValueRange

#: The most rows or columns that anything storing a value per row or column accepts.
MAX_SIDE = 10**8
#: The most cells that are ever laid out as one dense array (16 GB in float64).
MAX_DENSE_CELLS = 2 * 10**9


def integer(name: str, value: object, minimum: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    return int(value)


def number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    return float(value)


def positive(name: str, value: object, *, or_zero: bool = False) -> float:
    checked = number(name, value)
    if not (0 < checked < math.inf or (or_zero and checked == 0)):
        kind = "zero or positive" if or_zero else "positive"
        raise ValueError(f"{name} must be {kind} and finite, not {value}")
    return checked


def probability(name: str, value: object) -> float:
    checked = number(name, value)
    if not 0 < checked < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, not {value}")
    return checked


def choice[Choice](name: str, value: Choice, options: Collection[Choice]) -> Choice:
    if value not in tuple(options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value


def _pair(name: str, value: Any, meaning: str) -> tuple[Any, Any]:
    try:
        first, second = value
    except TypeError, ValueError:
        raise TypeError(f"{name} must be a pair {meaning}, not {value!r}") from None
    return first, second


def shape(value: object) -> Shape:
    n_rows, n_cols = (integer("shape", side, 1) for side in _pair("shape", value, "(rows, cols)"))
    if n_rows * n_cols >= 2**63:
        raise ValueError(f"shape {n_rows}×{n_cols} has more cells than a 64-bit key can number")
    return n_rows, n_cols


def factorable(name: str, value: Shape) -> Shape:
    if max(value) > MAX_SIDE:
        raise ValueError(
            f"{name} is {value[0]:,}×{value[1]:,}, past the limit of {MAX_SIDE:,} rows or columns; "
            "if its indices are identifiers, number them from 0"
        )
    return value


def dense_size(name: str, value: Shape) -> Shape:
    if value[0] * value[1] > MAX_DENSE_CELLS:
        raise ValueError(
            f"{name} needs a dense {value[0]:,}×{value[1]:,} array, "
            f"past the limit of {MAX_DENSE_CELLS:,} cells"
        )
    return value


def value_range(value: object, *, open_ended: bool = False) -> ValueRange | None:
    if value is None:
        return None
    low, high = (number("value_range", end) for end in _pair("value_range", value, "(low, high)"))
    if open_ended and low < high and math.inf in (-low, high):
        return low, high
    if not -math.inf < low < high < math.inf:
        raise ValueError(f"value_range must be finite with low < high, not {value!r}")
    if not 1e-150 < high - low < 1e150:
        raise ValueError(f"value_range {value!r} is too wide or narrow to square; rescale the data")
    return low, high


def within_range(name: str, values: Floats, limits: ValueRange | None) -> None:
    if limits is None:
        return
    outside = np.flatnonzero((values < limits[0]) | (values > limits[1]))
    if outside.size:
        raise ValueError(
            f"{name} holds {values[outside[0]]} at position {outside[0]}, "
            f"outside value_range ({limits[0]:g}, {limits[1]:g})"
        )


def real_array(name: str, values: ArrayLike) -> NDArray[Any]:
    """An array of real numbers, uncopied where possible. Masked entries and None become NaN."""
    try:
        array = np.asanyarray(values)
        if array.dtype == object:
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an array of real numbers: {error}") from None
    if array.dtype.kind == "c":
        raise ValueError(f"{name} holds complex values; only real numbers are supported")
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if hasattr(array, "mask"):
        return np.ma.filled(array.astype(np.result_type(array.dtype, np.float32)), np.nan)
    return np.asarray(array)


def measurements(name: str, values: ArrayLike) -> Floats:
    """Values as float64, in which NaN stands for no answer."""
    array = np.asarray(real_array(name, values), dtype=np.float64)
    if np.isinf(array).any():
        position = ", ".join(map(str, np.argwhere(np.isinf(np.atleast_1d(array)))[0]))
        raise ValueError(f"{name} holds an infinite value at position {position}")
    return array


def indices(name: str, values: ArrayLike, size: int) -> Indices:
    array = np.asarray(values)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {array.dtype}")
    array = array.astype(np.int64, copy=False)
    # Read as unsigned, a negative index is huge, so one pass checks both ends.
    if array.size and array.view(np.uint64).max() >= size:
        culprit = array[(array < 0) | (array >= size)].flat[0]
        raise ValueError(f"{name} holds the index {culprit}, out of range 0 to {size - 1}")
    return array


def labels(name: str, values: Any, size: int) -> Labels | None:
    if values is None:
        return None
    checked = tuple(values.tolist() if isinstance(values, np.ndarray) else values)
    if len(checked) != size:
        raise ValueError(f"{name} has {len(checked)} labels, but the shape needs {size}")
    return checked
