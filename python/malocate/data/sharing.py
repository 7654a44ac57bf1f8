"""Which lines of several markets are the same, and which markets that ties together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._types import Indices
from .axis import Axis
from .labels import is_default


def shared_nodes(axes: Sequence[Axis]) -> list[Indices]:
    """For one side of several markets, each line's node: a number that equal lines share.

    Lines are equal if they have the same label, or the same place on the same `Axis` object.
    Nodes are numbered from 0 in order of first appearance.
    """
    by_label: dict[Any, int] = {}
    by_axis: dict[Axis, Indices] = {}
    unlabelled = 0
    for axis in dict.fromkeys(axes):
        if labels := _own_labels(axis):
            nodes = [by_label.setdefault(label, unlabelled + len(by_label)) for label in labels]
            by_axis[axis] = np.array(nodes, np.int64)
        else:
            by_axis[axis] = unlabelled + len(by_label) + np.arange(axis.size)
            unlabelled += axis.size
    return [by_axis[axis] for axis in axes]


def is_shared(nodes: Sequence[Indices]) -> bool:
    """Whether any two markets have a line at the same node."""
    return max(int(x.max()) for x in nodes) + 1 < sum(map(len, nodes))


def connected_groups(axes: Sequence[tuple[Axis, Axis]]) -> list[list[int]]:
    """The markets that shared rows or columns link, directly or through others, in order."""
    leaders = list(range(len(axes)))

    def leader(market: int) -> int:
        while leaders[market] != market:
            leaders[market] = leaders[leaders[market]]
            market = leaders[market]
        return market

    for side in zip(*axes, strict=True):
        first_holder: dict[Any, int] = {}
        for market, axis in enumerate(side):
            keys = (axis,) if axis in first_holder else (axis, *_own_labels(axis))
            for other in {first_holder.setdefault(key, market) for key in keys}:
                leaders[leader(market)] = leader(other)

    groups: dict[int, list[int]] = {}
    for market in range(len(axes)):
        groups.setdefault(leader(market), []).append(market)
    return list(groups.values())


def _own_labels(axis: Axis) -> Sequence[Any]:
    return () if axis.labels is None or is_default(axis.labels) else axis.labels
