"""Arrow arrays to and from NumPy's. Arrow's own ways import pandas, which outlasts a small fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow
from numpy.typing import NDArray

from .._types import Floats

_PLAIN_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def number_array(numbers: NDArray[Any]) -> Any:
    """With a null for each NaN."""
    given = np.packbits(~np.isnan(numbers), bitorder="little")
    buffers = [pyarrow.py_buffer(part) for part in (given, np.ascontiguousarray(numbers))]
    return pyarrow.Array.from_buffers(
        pyarrow.from_numpy_dtype(numbers.dtype), len(numbers), buffers
    )


def numbers_of(array: Any) -> NDArray[Any]:
    """Of an array without nulls."""
    if pyarrow.types.is_boolean(array.type):
        return numbers_of(array.cast("uint8")).view(bool)
    return np.from_dlpack(array)


def text_array(texts: Sequence[str]) -> Any:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pyarrow.py_buffer(offsets), pyarrow.py_buffer(b"".join(encoded))]
    return pyarrow.Array.from_buffers(pyarrow.large_string(), len(texts), buffers)


def plain_numbers(texts: Any) -> Floats:
    """The texts that are numbers as programs write them, and NaN for the others."""
    import pyarrow.compute

    texts = pyarrow.compute.ascii_trim_whitespace(texts)
    is_plain = pyarrow.compute.match_substring_regex(texts, _PLAIN_NUMBER)
    numbers = np.full(len(texts), np.nan)
    numbers[numbers_of(is_plain)] = numbers_of(texts.filter(is_plain).cast("float64"))
    return numbers
