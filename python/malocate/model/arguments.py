"""Checks what users give to `complete`, and lines the data up with its axes."""

from typing import Any

from .. import _checks
from .._types import ValueRange
from ..data.alignment import positions
from ..data.axis import Axis
from ..data.labels import is_default
from ..data.observations import Observations

#: Variances are reported in the data's units, so their squares must fit in float64.
_MOST_SPREAD = 1e140


def check_values(name: str, data: Observations, value_range: ValueRange | None) -> None:
    _checks.factorable(name, data.shape)
    _checks.within_range(name, data.values, value_range)
    low, high = (float(data.values.min()), float(data.values.max())) if len(data) else (0, 0)
    if low < high and not 1 / _MOST_SPREAD < high - low < _MOST_SPREAD:
        raise ValueError(
            f"{name} spans {low:g} to {high:g}; rescale it so that the span lies between "
            f"{1 / _MOST_SPREAD:g} and {_MOST_SPREAD:g}"
        )


def on_axes(
    name: str, data: Observations, rows: Axis | None, cols: Axis | None, symmetric: bool
) -> tuple[Observations, tuple[Axis, Axis]]:
    """The data with a line for each of the axes' lines, and the axes, made up where none is given.

    Labelled data keep their order, and the lines that they lack follow.
    """
    if symmetric:
        if data.shape[0] != data.shape[1]:
            raise ValueError(f"symmetric data must be square, not of shape {data.shape}")
        data, rows, cols = _columns_in_row_order(data), rows or cols, cols or rows
    axes = (
        _axis_for(name, "rows", rows, data.row_labels, data.shape[0]),
        _axis_for(name, "cols", cols, data.col_labels, data.shape[1]),
    )
    if rows is None and cols is None:
        return data, axes
    row_labels, col_labels = axes[0].labels or data.row_labels, axes[1].labels or data.col_labels
    return _relabelled(data, data.asked, (axes[0].size, axes[1].size), row_labels, col_labels), axes


def _axis_for(name: str, side: str, axis: Axis | None, labels: Any, size: int) -> Axis:
    if axis is None:
        return Axis(size)
    if not isinstance(axis, Axis):
        raise TypeError(f"{side} must be an Axis, not {type(axis).__name__}")
    if labels and axis.labels and not (is_default(labels) and set(labels) - set(axis.labels)):
        listed = set(labels)
        try:
            return axis.reordered([*labels, *(x for x in axis.labels if x not in listed)])
        except ValueError as error:
            raise ValueError(f"{name} does not match {side}: {error}") from None
    if axis.size != size:
        raise ValueError(f"{name} has {size:,} {side}, but the Axis for them has {axis.size:,}")
    return axis


def _columns_in_row_order(data: Observations) -> Observations:
    """A symmetric table may list its columns in another order than its rows."""
    labels = data.row_labels
    if not labels or set(labels) != set(data.col_labels or ()):
        return data
    target = Observations([], [], [], data.shape, row_labels=labels, col_labels=labels)
    cols = positions("data", data, target, "its index", 1)
    return _relabelled(data, (data.asked[0], cols, data.asked[2]), data.shape, labels, labels)


def _relabelled(data: Observations, asked: Any, shape: Any, rows: Any, cols: Any) -> Observations:
    return Observations(
        asked[0],
        asked[1],
        asked[2],
        shape,
        row_labels=rows,
        col_labels=cols,
        axis_names=data.axis_names,
        library=data.library,
    )
