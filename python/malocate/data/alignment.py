"""Matching the rows and columns of data to those of a fit or a market."""

from typing import Protocol

import numpy as np

from .._types import Indices, Labels, Shape
from .observations import Observations


class Labelled(Protocol):
    @property
    def shape(self) -> Shape: ...
    @property
    def row_labels(self) -> Labels | None: ...
    @property
    def col_labels(self) -> Labels | None: ...


def aligned(name: str, data: Observations, target: Labelled, owner: str) -> Observations:
    """`data` in the positions of `target`, which errors call `owner`."""
    rows, cols = (positions(name, data, target, owner, axis) for axis in (0, 1))
    if rows is data.asked[0] and cols is data.asked[1] and data.shape == target.shape:
        return data
    return Observations(rows, cols, data.asked[2], target.shape)


def positions(name: str, data: Observations, target: Labelled, owner: str, axis: int) -> Indices:
    """Where the cells asked lie on one axis: by label if both have labels, else as they are."""
    line, size = ("row", "column")[axis], data.shape[axis]
    given: Indices = data.asked[axis]  # type: ignore[assignment]
    labels, wanted = ((x.row_labels, x.col_labels)[axis] for x in (data, target))
    if labels is not None and wanted is not None and labels != wanted:
        places = {label: place for place, label in enumerate(wanted)}
        unknown = [label for label in labels if label not in places]
        if not unknown and len(places) < len(wanted):
            raise ValueError(f"{name} must list the {line}s in {owner}'s order: labels repeat")
        if not unknown:
            return np.array([places[label] for label in labels], np.int64)[given]
        # A frame's default index is no label.
        if tuple(range(size)) not in (labels, wanted):
            raise ValueError(f"{name} has the {line} {unknown[0]!r}, which {owner} lacks")
    if size != target.shape[axis]:
        raise ValueError(
            f"{name} has shape {data.shape}: {size} {line}s, but {owner} has {target.shape[axis]}"
        )
    return given
