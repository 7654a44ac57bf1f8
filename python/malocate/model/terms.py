"""What ties lines together: shared labels, features, order, and the pattern of observed cells."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._types import Indices
from ..data.axis import Axis
from .field import Order
from .structure import Structure

#: A smooth trend stays correlated over this share of its axis. It is then close to a random walk,
#: whose one parameter is the gain that the sampler learns.
_TREND_REACH = 0.125


class Term(NamedTuple):
    """cpp/gibbs/sampler.hpp explains each."""

    side: int
    size: int
    nodes: list[Indices]
    links: NDArray[np.floating] = np.empty(0)
    basis: NDArray[np.floating] = np.empty((0, 0))
    variances: NDArray[np.floating] = np.empty(0)


def side_terms(
    side: int, axes: Sequence[Axis], nodes: Sequence[Indices], structure: Structure
) -> Iterator[Term]:
    """The terms of one side of a group, whose markets' lines lie at `nodes`."""
    size = max(int(x.max()) for x in nodes) + 1
    if size < sum(map(len, nodes)):
        yield Term(side, size, list(nodes))

    none = np.empty(0, np.int64)
    for axis in dict.fromkeys(axes):
        if structure.described[side] and (spectrum := axis.spectrum):
            lines = [np.arange(axis.size) if x is axis else none for x in axes]
            yield Term(side, axis.size, lines, basis=spectrum.basis, variances=spectrum.variances)

    if structure.ordered[side]:
        # Markets with the same lines have one trend. The others' chains follow it, unlinked.
        chains: dict[bytes, Indices] = {}
        links = [np.empty(0)]
        for axis, lines_at in zip(axes, nodes, strict=True):
            if (key := lines_at.tobytes()) not in chains:
                ranks, positions = Order.of(axis.size, axis.positions)
                chains[key] = ranks + sum(map(len, links))
                steps = np.diff(positions, prepend=-math.inf) / (_TREND_REACH * positions[-1] + 1)
                links.append(np.exp(-np.maximum(steps, 1e-5)))
        places = [chains[lines_at.tobytes()] for lines_at in nodes]
        yield Term(side, sum(map(len, links)), places, links=np.concatenate(links))


def pattern_term(side: int, features: NDArray[np.floating]) -> Term:
    """Which cells were observed says something of their values when people choose what to rate."""
    size, count = features.shape
    return Term(
        side, size, [np.arange(size)], basis=features, variances=np.full(count, size / count)
    )
