"""Fits a group's fields to what the components leave: first the common layer, then each own."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._types import Floats, Indices
from ..data.axis import Axis
from ..data.observations import Observations
from ..data.sharing import is_shared, shared_nodes
from .field import Cells, Field, Kernel, Layer, Order
from .sampling import Summary, sampled_mean
from .structure import Structure
from .table import Table
from .tuning import Trial, picture_kernel, tune
from .view import View

#: The field is tuned on about this many held-out cells.
_TUNING_CELLS = 1500
#: Enough to average the field's variance over.
_TYPICAL_CELLS = 500
#: Holding out one cell in so many leaves a field about as good.
_FEWEST_PER_HELD = 7


class Fitted(NamedTuple):
    """One market, and the fit of its `data`."""

    table: Table
    view: View
    data: Observations
    summary: Summary

    def values(self, data: Observations) -> Floats:
        """Of shape (cells, 2): the standard scores, and their fit."""
        fit = sampled_mean(self.summary)[0].at(data.rows, data.cols)
        return np.column_stack([self.view.scores(data).values, fit])

    @property
    def typical_noise(self) -> float:
        return math.prod(float(np.median(x)) for x in self.summary.noises)

    @property
    def weights(self) -> Floats:
        """What a line has beyond the typical noise is mostly field, so its nugget counts less."""
        rows, cols = self.summary.noises
        return rows[self.data.rows] * cols[self.data.cols] / self.typical_noise


class Smoothing(NamedTuple):
    transposed: bool
    common: Kernel | None = None
    own: Kernel | None = None
    trust: float = 1.0
    inflation: float = 1.0


def share_cells(tables: Sequence[Table]) -> bool:
    return len(tables) > 1 and all(map(is_shared, _nodes(tables)))


def error_as_picture(table: Table, view: View) -> float:
    """That of an untuned field with no components, over the quick fit's, on a few cells."""
    scores = view.scores(table.data)
    is_held = np.arange(len(scores)) % max(len(scores) // _TYPICAL_CELLS, _FEWEST_PER_HELD) == 0
    known, held = scores[~is_held], scores[is_held]
    cells, _ = Cells.of(
        (known.rows, known.cols), known.values[None], np.ones(len(known)), _orders(table), False
    )
    field = cells.krige(picture_kernel(cells), held.rows, held.cols, 1)[0][:, 0]
    quick = view.found.errors(held)[0]
    return float(np.mean((held.values - field) ** 2) / (np.mean(quick**2) or 1e-300))


def fields(markets: Sequence[Fitted], how: Smoothing, n_threads: int) -> list[Field | None]:
    residuals = [x.values(x.data) @ [[1], [-how.trust]] for x in markets]
    commons: Sequence[Layer | None] = [None] * len(markets)
    if how.common:
        pooled = _Pooled.of(markets, residuals, how.transposed)
        commons = [
            Layer(pooled.cells_of(at), how.common, x**2) for at, x in enumerate(pooled.scales)
        ]
        residuals = pooled.remainders(residuals, how.common, n_threads) if how.own else residuals
    found: list[Field | None] = []
    for market, values, common in zip(markets, residuals, commons, strict=True):
        own, some = None, market.data[:: 1 + len(market.data) // _TYPICAL_CELLS]
        typical = market.typical_noise
        if how.own and len(some):
            cells = _own_cells(market, values, how.transposed)
            energy = cells.krige(how.own, some.rows, some.cols, 1)[2].mean()
            own = Layer(cells, how.own, max(float(energy), 1e-12))
            rows, cols = market.summary.noises
            typical = float(np.mean(rows[some.rows] * cols[some.cols]))
        field = Field(common, own, how.trust, typical, how.inflation if len(some) else 1.0)
        found.append(field if common or own else None)
    return found


def best_smoothing(
    folds: Sequence[Sequence[tuple[Fitted, Observations]]], structure: Structure, n_threads: int
) -> Smoothing | None:
    """For each fold, each market's fit and held-out cells. None, if no layer lowers their error."""
    how = Smoothing(transposed=structure.ordered == (True, False))
    markets = [market for fold in folds for market, _ in fold]
    held = [cells for fold in folds for _, cells in fold]
    # Many small markets are thinned, and then the cells of each.
    step = math.ceil(sum(map(len, held)) / _TUNING_CELLS)
    market_step = min(step, len(markets) // 16 + 1)
    held = [cells[:: step // market_step] for cells in held]
    tried = range(0, len(markets), market_step)
    known = [x.values(x.data) for x in markets]
    wanted = {at: markets[at].values(held[at]) for at in tried}
    slopes = {at: _slopes(markets[at], held[at], wanted[at][:, 1]) for at in tried}

    def trial(at: int, cells: Cells, scale: float = 1.0) -> Trial:
        return Trial(cells, held[at].rows, held[at].cols, wanted[at] / scale, slopes[at] * scale)

    if share_cells([market.table for market, _ in folds[0]]):
        ends = np.cumsum([0, *map(len, folds)])
        spans = list(map(slice, ends[:-1], ends[1:], strict=True))
        pools = [_Pooled.of(markets[x], known[x], how.transposed) for x in spans]
        places = [(pool, at) for pool in pools for at in range(len(pool.scales))]
        scales = [pool.scales[at] for pool, at in places]
        trials = [trial(at, _Pooled.cells_of(*places[at]), scales[at]) for at in tried]
        if tuning := tune(trials, 1.0, structure.is_smooth, True, n_threads):
            how = how._replace(common=tuning.kernel, trust=tuning.trust)
            for pool, span in zip(pools, spans, strict=True):
                known[span] = pool.remainders(known[span], tuning.kernel, n_threads)
            for at, (cells, rows, cols, *_) in zip(tried, trials, strict=True):
                wanted[at] -= scales[at] * cells.krige(tuning.kernel, rows, cols, n_threads)[0]
    if structure.is_smooth:
        trials = [trial(at, _own_cells(markets[at], known[at], how.transposed)) for at in tried]
        if tuning := tune(trials, how.trust, True, False, n_threads):
            how = how._replace(own=tuning.kernel, trust=tuning.trust)
    return how if how.common or how.own else None


class _Pooled(NamedTuple):
    """The values of several markets at the nodes of their lines, each in its noise's deviations."""

    cells: Cells
    #: For each market: that deviation, the nodes, and the cell that each value went into.
    scales: list[float]
    nodes: list[tuple[Indices, Indices]]
    places: list[Indices]

    @classmethod
    def of(cls, markets: Sequence[Fitted], values: Sequence[Floats], transposed: bool) -> _Pooled:
        rows, cols = _nodes([x.table for x in markets])
        orders = [
            _common_order([x.table.axes[side] for x in markets], nodes)
            for side, nodes in enumerate((rows, cols))
        ]
        lines = (
            np.concatenate([at[x.data.rows] for x, at in zip(markets, rows, strict=True)]),
            np.concatenate([at[x.data.cols] for x, at in zip(markets, cols, strict=True)]),
        )
        scales = [math.sqrt(x.typical_noise) for x in markets]
        scaled = np.concatenate(list(map(np.divide, values, scales, strict=True)))
        # The own layers are noise to this one, and take back about half of a weight's log.
        weights = np.sqrt(np.concatenate([x.weights for x in markets]))
        cells, places = Cells.of(lines, scaled.T, weights, orders, transposed)
        parts = np.split(places, np.cumsum([len(x) for x in values[:-1]]))
        return cls(cells, scales, list(zip(rows, cols, strict=True)), parts)

    def cells_of(self, market: int) -> Cells:
        return self.cells.seen_from(*self.nodes[market])

    def remainders(self, values: Sequence[Floats], kernel: Kernel, n_threads: int) -> list[Floats]:
        field = self.cells.smoothed(kernel, n_threads)
        parts = zip(values, self.scales, self.places, strict=True)
        return [own - scale * field[places] for own, scale, places in parts]


def _nodes(tables: Sequence[Table]) -> list[list[Indices]]:
    return [shared_nodes([x.axes[side] for x in tables]) for side in (0, 1)]


def _common_order(axes: Sequence[Axis], nodes: Sequence[Indices]) -> Order:
    """By position if every axis has them, and else as the lines first appear."""
    positions = np.zeros(size := max(int(x.max()) for x in nodes) + 1)
    for axis, at in zip(axes, nodes, strict=True):
        if axis.positions is None or axis.positions.ndim > 1:
            return Order.of(size, None)
        positions[at] = axis.positions
    return Order.of(size, positions)


def _orders(table: Table) -> list[Order]:
    return [Order.of(axis.size, axis.positions) for axis in table.axes]


def _own_cells(market: Fitted, values: Floats, transposed: bool) -> Cells:
    lines = market.data.rows, market.data.cols
    return Cells.of(lines, values.T, market.weights, _orders(market.table), transposed)[0]


def _slopes(market: Fitted, cells: Observations, fit: Floats) -> Floats:
    centres, scales = market.view.units.at(cells.rows, cells.cols)
    variances = np.full(len(cells), market.typical_noise) * scales**2
    slopes = market.view.likelihood.slopes(centres + scales * fit, variances, cells.cols)
    return slopes / slopes.mean()
