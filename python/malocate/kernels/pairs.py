"""Cells that were measured more than once."""

from dataclasses import dataclass

from .._native import core
from .._runtime import thread_count
from .._types import Data, Floats, Indices
from ..data.observations import as_observations


@dataclass(frozen=True, eq=False)
class DoubleSamples:
    """Pairs of measurements: cell `(rows[i], cols[i])` gave `first[i]`, and later `second[i]`."""

    rows: Indices
    cols: Indices
    first: Floats
    second: Floats

    def __len__(self) -> int:
        return len(self.rows)


def double_samples(data: Data, *, n_threads: int | None = None) -> DoubleSamples:
    """Pair up repeated measurements of the same cell.

    The noise in the two halves of a pair is independent, so the product of their residuals
    estimates a fit's squared error at that cell whatever the noise variance.

    Parameters
    ----------
    data : Observations, array, data frame or sparse matrix
        Up to 2³¹ − 1 measurements. Time and memory are linear in their number, whatever the shape.
    n_threads : int, optional
        By default, every available core. The result does not depend on it.

    Returns
    -------
    DoubleSamples
        A cell seen m times gives ⌊m/2⌋ disjoint pairs: its first measurement with its second,
        its third with its fourth. Pairs are listed in the order in which they were completed.
    """
    observations = as_observations(data, allow_empty=True)
    return DoubleSamples(*core.double_samples(observations, thread_count(n_threads)))
