"""The centre and scale of a matrix's values: one pair, or one for each row or each column."""

import math
from typing import NamedTuple

import numpy as np

from .._types import Floats, Indices
from ..data.observations import Observations
from .low_rank import LowRank

#: A scale below this share of its centre is the rounding of equal values.
_ROUNDING = 1e-14
#: Fewer values than this say little of their scale.
_FEW = 4


class Units(NamedTuple):
    """value = centre + scale·score."""

    #: 0 or 1 if each row or each column has its own entry, and None if there is one for all.
    axis: int | None
    centres: Floats
    scales: Floats

    @classmethod
    def standard(cls) -> Units:
        return cls(None, np.zeros(1), np.ones(1))

    @classmethod
    def of(cls, data: Observations, values: Floats, axis: int | None) -> Units:
        if axis is None:
            centre = values.mean()
            # Not by BLAS, whose threads would go on spinning while the core needs the processors.
            scale = math.sqrt(np.einsum("i,i", gaps := values - centre, gaps) / len(values))
            is_constant = scale <= _ROUNDING * abs(centre)
            return cls(
                None, np.array([centre]), np.array([abs(centre) or 1.0 if is_constant else scale])
            )
        counts, centres, scales = _line_moments((data.rows, data.cols)[axis], values, data, axis)
        # A few values can be alike by chance. Their scale is at least the usual share of their
        # centre, a guess that fades quickly as they grow in number.
        sizes, varies = np.abs(centres), scales > 0
        usual = np.median(scales[varies] / np.maximum(sizes, scales)[varies]) if varies.any() else 1
        scales = np.maximum(scales, usual * sizes / (1 + (counts / _FEW) ** 4))
        centres[counts == 0] = np.median(centres[counts > 0])
        return cls(
            axis,
            centres,
            np.where(scales > 0, scales, np.median(scales[scales > 0]) if scales.any() else 1.0),
        )

    def at(self, rows: Indices, cols: Indices) -> tuple[Floats, Floats]:
        lines = slice(None) if self.axis is None else (rows, cols)[self.axis]
        return self.centres[lines], self.scales[lines]

    def scores(self, data: Observations, values: Floats) -> Floats:
        centres, scales = self.at(data.rows, data.cols)
        return (values - centres) / scales

    def inverse(self) -> Units:
        return Units(self.axis, -self.centres / self.scales, 1 / self.scales)

    def factors(self) -> tuple[Floats, Floats]:
        """The scale as a product of one factor for the rows and one for the columns."""
        if self.axis is None:
            return np.sqrt(self.scales), np.sqrt(self.scales)
        return (self.scales, np.ones(1)) if self.axis == 0 else (np.ones(1), self.scales)

    def restore(self, scores: LowRank) -> LowRank:
        factors = [
            x * scale[:, None] for x, scale in zip(scores.factors, self.factors(), strict=True)
        ]
        centres = self.centres + self.scales * scores.offset
        if self.axis is None:
            return LowRank(factors[0], factors[1], float(centres[0]))
        left, right = (
            np.column_stack([factor, centres if side == self.axis else np.ones(len(factor))])
            for side, factor in enumerate(factors)
        )
        return LowRank(left, right)


def robust_units(data: Observations, axis: int) -> Units:
    """Each line's median, and its median deviation, which is infinite if it has none."""
    lines = (data.rows, data.cols)[axis]

    def medians(values: Floats, lines: Indices) -> Floats:
        counts = np.bincount(lines, minlength=data.shape[axis])
        order = values.argsort()
        ordered = np.append(values[order[lines[order].argsort(kind="stable")]], np.inf)
        return np.where(counts > 0, ordered[counts.cumsum() - (counts + 1) // 2], np.inf)

    centres = medians(data.values, lines)
    gaps = data.values - centres[lines]
    return Units(axis, centres, medians(np.abs(gaps[gaps != 0]), lines[gaps != 0]))


def _line_moments(
    lines: Indices, values: Floats, data: Observations, axis: int
) -> tuple[Indices, Floats, Floats]:
    size = data.shape[axis]
    counts = np.bincount(lines, minlength=size)
    centres = np.bincount(lines, values, size) / np.maximum(counts, 1)
    gaps = values - centres[lines]
    scales = np.sqrt(np.bincount(lines, gaps * gaps, size) / np.maximum(counts - 1, 1))
    return counts, centres, np.where(scales > _ROUNDING * np.abs(centres), scales, 0)
