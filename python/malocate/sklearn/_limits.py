"""The range that each column's filled values must keep to."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._types import Floats
from ..data.labels import listed

#: Fewer values than this show no range.
_TELLING = 16
#: The longest rating scale in common use runs over this many steps.
_LONGEST_SCALE = 10


def column_limits(table: Floats, names: Sequence[Any], min_value: Any, max_value: Any) -> Floats:
    """The low and high ends: as given, or else as the values make evident."""
    limits = _evident(table)
    if min_value is None and max_value is None:
        return limits
    low, high = _given("min_value", min_value, names), _given("max_value", max_value, names)
    if crossed := [names[at] for at in np.flatnonzero(low > high).tolist()]:
        raise ValueError(f"min_value exceeds max_value for the columns {listed(crossed)}")
    limits = np.fmin(np.fmax(limits, low), high)
    given = np.stack([low, high])
    return np.where(np.isnan(given), limits, given)


def _evident(table: Floats) -> Floats:
    """A column may be on a short scale of whole numbers, hold shares, or never be negative."""
    low, high = np.fmin.reduce(table), np.fmax.reduce(table)
    tells = (table == table).sum(axis=0) >= _TELLING
    is_scale = tells & (high <= low + _LONGEST_SCALE) & ~(table > np.floor(table)).any(axis=0)
    is_positive = tells & (low >= 0)
    are_shares = is_positive & (high <= 1) & (high > 0.9)
    ends = np.where(is_positive, 0, -np.inf), np.where(are_shares, 1, np.inf)
    return np.where(is_scale, [low, high], ends)


def _given(option: str, ends: Any, names: Sequence[Any]) -> Floats:
    """One end for each column, which is NaN where none is given."""
    if isinstance(ends, Mapping) or hasattr(ends, "iloc"):
        if unknown := [name for name in dict(ends) if name not in names]:
            raise ValueError(f"{option} names {listed(unknown)}, but X has {listed(names)}")
        ends = [ends.get(name) for name in names]
    try:
        return np.broadcast_to(np.array(ends, float), len(names))
    except TypeError, ValueError:
        raise ValueError(
            f"{option} must be a number, a mapping from columns to numbers, or {len(names)} numbers"
        ) from None
