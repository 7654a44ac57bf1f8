"""Whether a group's lines show their order or their features. What they do not show is left out."""

import math
from collections.abc import Mapping, Sequence
from itertools import starmap
from typing import NamedTuple

import numpy as np

from .._native import core
from .._types import Floats, Indices
from ..data.axis import Axis
from ..data.spectrum import Spectrum
from .field import Order
from .low_rank import LowRank
from .table import OWN_UNITS, SHORT_LINE, Table
from .view import View

#: A sign counts if it is this many standard errors above chance. Where cells are to be held out
#: anyway, a hint is enough for a field, and for the features and positions that the user gave.
_DEVIATIONS, _HINT = 3.0, 2.0
#: A weaker correlation between neighbours is of no use, however certain it is.
_LEAST_CORRELATION = 0.1
#: Components whose neighbours agree less than this are no reason to expect a field.
_SMOOTH_CORRELATION = 0.3
#: Enough to tell that correlation from none with ease.
_MOST_CELLS = 30_000
#: Residuals are summed into this many columns, to be set against features.
_BUCKETS = 32
#: Tables seldom have more variables than this.
_MANY_LINES = 50


class Structure(NamedTuple):
    #: For rows and for columns.
    ordered: tuple[bool, bool] = False, False
    described: tuple[bool, bool] = False, False
    #: Whether nearby cells resemble each other, along either axis or both.
    is_smooth: bool = False

    def __bool__(self) -> bool:
        return any((self.is_smooth, *self.ordered, *self.described))

    def needs_own_units(self, table: Table) -> bool:
        """Many lines in order are times or places, not variables, however their scales differ."""
        side = table.uneven_axis
        is_series = self.ordered[side] and table.data.shape[side] >= _MANY_LINES
        return table.unevenness > OWN_UNITS and not is_series


def find_structure(
    tables: Sequence[Table], views: Mapping[int, View], are_settled: bool
) -> Structure:
    """The bar is highest if the quick fits `are_settled`, since structure then costs a chain."""
    seen = [(tables[at], view) for at, view in views.items()]
    in_rows, in_cols, in_both = _residual_scores(seen)
    hint = _DEVIATIONS if are_settled else _HINT
    ordered, described, is_smooth = [], [], _is_sign(*in_both, hint)
    for side, in_residuals in enumerate((in_rows, in_cols)):
        axes = [table.axes[side] for table in tables]
        fits = [(table.axes[side], *_factors(view.found.mean, side)) for table, view in seen]
        in_factors = [
            sum(x) / len(fits) for x in zip(*starmap(_neighbour_score, fits), strict=True)
        ]
        is_given = any(x.positions is not None and x.positions.ndim == 1 for x in axes)
        spectra = [x.spectrum for x in axes]
        # Lines never seen have nothing else to go by, and each market of a group shows too little.
        is_trusted = not are_settled and (is_given or any(spectra))
        is_trusted = is_trusted and (len(tables) > 1 or has_empty_lines(tables[0], side))
        least = hint if is_given else _DEVIATIONS
        is_shown = _is_sign(*in_residuals, least) or _is_sign(in_factors[0], in_factors[1], least)
        ordered.append(is_shown or (is_given and is_trusted))
        is_evident = (
            is_given or in_factors[0] > _SMOOTH_CORRELATION or _is_sign(*in_residuals, _HINT)
        )
        is_smooth |= bool(ordered[-1] and is_evident)
        scores = [_feature_score(*pair, side) for pair in seen if pair[0].axes[side].spectrum]
        described.append(any(spectra) and bool(is_trusted or not scores or np.mean(scores) > hint))
    return Structure((ordered[0], ordered[1]), (described[0], described[1]), is_smooth)


def shows_order(axis: Axis, lines: Indices, fit: LowRank, side: int) -> bool:
    """In a fit of several markets, of which these `lines` are those of the `axis`."""
    own = LowRank(fit.factors[side][lines], fit.factors[1 - side])
    return _is_sign(*_neighbour_score(axis, *_factors(own, 0)), _HINT)


def has_empty_lines(table: Table, side: int) -> bool:
    lines = (table.data.rows, table.data.cols)[side]
    return not np.bincount(lines, minlength=table.data.shape[side]).all()


def _is_sign(correlation: float, deviations: float, least: float) -> bool:
    return bool(correlation > _LEAST_CORRELATION and deviations > least)


def _factors(fit: LowRank, side: int) -> tuple[Floats, Floats]:
    """One side's centred components, of unit length, and their weights, of unit length too."""
    own, other = fit.factors[side], fit.factors[1 - side]
    own = own - np.ones(len(own)) @ own / len(own)
    lengths = np.sqrt(np.vecdot(own.T, own.T))
    weights = lengths * np.sqrt(np.vecdot(other.T, other.T))
    return own / (lengths + (lengths == 0)), weights / (math.sqrt(weights @ weights) or 1)


def _neighbour_score(axis: Axis, factors: Floats, weights: Floats) -> tuple[float, float]:
    """The correlation of successive lines, and the same in standard errors."""
    if axis.positions is not None:
        factors = factors[Order.of(axis.size, axis.positions).ranks.argsort()]
    # Lines without observations are copies of each other, and often stand together.
    profile = factors @ weights
    if not (differs := profile[1:] != profile[:-1]).all():
        factors = factors[np.append(True, differs)]
    score = float((np.vecdot(factors[1:].T, factors[:-1].T) + 1 / len(factors)) @ weights)
    return score / (weights.sum() or 1), score * math.sqrt(len(factors))


def _feature_score(table: Table, view: View, side: int) -> float:
    """In the components or, since thin data may have shown none, in what they leave."""
    data, spectrum = table.data[:: 1 + len(table.data) // _MOST_CELLS], table.axes[side].spectrum
    assert spectrum
    residuals = view.scores(data).values - view.found.mean.at(data.rows, data.cols)
    residuals = np.tanh(residuals / (np.abs(residuals).mean() or 1))
    lines, others = (data.rows, data.cols)[:: 1 - 2 * side]
    sums = np.bincount(lines * _BUCKETS + others % _BUCKETS, residuals, data.shape[side] * _BUCKETS)
    left_over = _factors(LowRank(sums.reshape(-1, _BUCKETS), np.eye(_BUCKETS)), 0)
    return max(_kernel_score(spectrum, *x) for x in (_factors(view.found.mean, side), left_over))


def _kernel_score(spectrum: Spectrum, factors: Floats, weights: Floats) -> float:
    """How far distinct lines agree as the kernel has it, in standard errors."""
    basis, variances = spectrum
    diagonal = np.einsum("id,id,d->i", basis, basis, variances.astype(np.float32))
    agreement = variances @ (basis.T @ factors.astype(np.float32)) ** 2 - diagonal @ factors**2
    spread = math.sqrt(2 * max(variances @ variances - diagonal @ diagonal, 1))
    return float((len(basis) * agreement - 1) @ weights / spread)


def _residual_scores(seen: Sequence[tuple[Table, View]]) -> list[tuple[float, float]]:
    """How residuals resemble those below, beside and diagonal to them, as in `_neighbour_score`.

    This finds fields that are seen too thinly for the quick fit to find a component.
    """
    sums, budget = np.zeros((3, 3)), _MOST_CELLS
    for table, view in seen:
        data, (height, width) = table.data, table.data.shape
        rows, cols = (
            lines if axis.positions is None else Order.of(axis.size, axis.positions).ranks[lines]
            for axis, lines in zip(table.axes, (data.rows, data.cols), strict=True)
        )
        if len(data) > _MOST_CELLS:  # a window in the middle
            share = math.sqrt(_MOST_CELLS / len(data))
            top, left = (int(size * (1 - share) / 2) for size in data.shape)
            height, width = height - 2 * top, width - 2 * left
            inside = (rows >= top) & (rows < top + height) & (cols >= left) & (cols < left + width)
            data, rows, cols = data[inside], rows[inside] - top, cols[inside] - left
        if len(data) and view.found.noise:
            scores = view.scores(data).values
            residuals = scores - view.found.mean.at(data.rows, data.cols)
            # Fitted to short lines, offsets soak up a field and leave no sign of it.
            is_thin = len(table.data) < SHORT_LINE * max(table.data.shape)
            values = residuals, scores if is_thin else residuals
            copies = [1, 1 + table.symmetric, 1]  # a mirror image is no more evidence
            sums += copies * core.adjacent_sums(rows, cols, *values, height, width)
        if (budget := budget - len(data)) < 0:
            break
    return [
        (total / (most or 1), total / math.sqrt(square or 1))
        for total, square, most in sums.tolist()
    ]
