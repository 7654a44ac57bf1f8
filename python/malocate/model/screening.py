"""Wild values: failure codes such as −999, and gross typing errors."""

import numpy as np

from .._types import Floats, Indices, Mask
from ..data.observations import Observations

#: Wild values lie this many times further from the median than any other value does. The top of
#: even a heavy tail has no such gap.
_GAP = 4
#: The gap is sought beyond this many median deviations, which is 3.4 standard ones.
_BULK = 5
#: With fewer values, a gap means nothing.
_FEWEST = 20
#: A line needs this many values to show what is usual in it.
_FEWEST_IN_LINE = 3


def find_wild(data: Observations, scores: Floats, low: float, high: float) -> Mask | None:
    """The observations whose `scores`, from `low` to `high`, stand far from the rest, and alone."""
    if len(data) < _FEWEST:
        return None
    some = np.sort(scores[:: 1 + len(scores) // 512])
    centre = some[len(some) // 2]
    gaps = np.sort(np.abs(some[some != centre] - centre))
    bulk = _BULK * gaps[len(gaps) // 2] if len(gaps) else np.inf
    if max(high - centre, centre - low) <= _GAP * bulk:
        return None
    distances = np.abs(scores - centre)
    far = np.append(bulk, np.sort(distances[distances > bulk]))
    if not len(leaps := np.flatnonzero(far[1:] > _GAP * far[:-1])):
        return None
    apart = np.flatnonzero(distances > far[leaps[0]])
    wild = apart[~_keep_company(data, apart)]
    # A negative code is wild wherever it stands, even in a line whose own values come near it.
    codes = data.values[wild][_copies(data.values[wild]) >= _FEWEST_IN_LINE]
    is_wild = np.isin(data.values, np.unique(codes[codes < 0]))
    is_wild[wild] = True
    return is_wild if len(wild) else None


def _keep_company(data: Observations, apart: Indices) -> Mask:
    """Large values are signal if they fill a line, form a block, or are confirmed by a repeat."""
    # A code is the same number again and again, which measurements are not.
    kinds = np.unique(data.values[apart], return_inverse=True)[1]
    is_code = _copies(kinds) >= _FEWEST_IN_LINE
    fills_line, in_block = np.zeros(len(apart), dtype=bool), np.ones(len(apart), dtype=bool)
    for lines in (data.rows, data.cols):
        company, size = _copies(lines[apart]), np.bincount(lines)[lines[apart]]
        fills_line |= (company >= np.clip(size, 2, _FEWEST_IN_LINE)) & (2 * company > size)
        in_block &= (company >= _FEWEST_IN_LINE) & (company / size > _GAP * len(apart) / len(data))
        # Round values recur too, but then there are others like them in their line.
        is_code &= (2 * company <= size) | (_copies(lines[apart] * len(apart) + kinds) == company)
    is_confirmed = _copies(data.rows[apart] * data.shape[1] + data.cols[apart]) > 1
    return (fills_line | in_block | is_confirmed) & ~is_code


def _copies(values: Floats | Indices) -> Indices:
    _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[groups]
