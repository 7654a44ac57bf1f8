"""What neighbouring cells share beyond the components: a Gaussian process on ordered axes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._native import core
from .._runtime import thread_count
from .._types import Floats, Indices
from ..data.observations import Observations

#: The kernel's logs are searched by steps of these sizes, each until it stops paying.
_STEPS = (1.2, 0.5)
#: The steps scale the field, stretch it, and change its nugget and its smoothness.
_MOVES = np.array([[1, 1, 0, 0], [0.5, -0.5, 0, 0], [0, 0, 1.5, 0], [0, 0, 0, 0.75]])
#: On photographs 2 gains half as much, and 5 no more.
_ELONGATION = 3.0
#: A step must lower the error by this share, and by its standard error.
_GAIN = 0.001
#: The field must remove this share of the error, as it makes each prediction slower.
_WORTHWHILE = 0.01
#: Errors count by this power. Squared, the few largest would decide.
_POWER = 1.5
#: Less would leave float32 no digits for the solve.
_LEAST_NUGGET = 1e-4
#: The most that the neighbours' own variance counts against the model's.
_LOCAL_TRUST = 0.85


class Kernel(NamedTuple):
    """cpp/field/kriging.hpp explains each. Reaches are in typical steps between lines."""

    row_reach: float
    col_reach: float
    smoothness: float
    nugget: float
    elongation: float = 1.0


class Order(NamedTuple):
    """An axis's lines in order."""

    #: Each line's place in the order.
    ranks: Indices
    #: Ascending, in typical steps.
    positions: Floats

    @classmethod
    def of(cls, size: int, positions: Floats | None) -> Order:
        if positions is None or positions.ndim > 1 or not np.ptp(positions):
            return cls(np.arange(size), np.arange(size, dtype=float))
        order = positions.argsort(kind="stable")
        steps = np.diff(positions[order])
        return cls(
            order.argsort(), (positions[order] - positions.min()) / np.median(steps[steps > 0])
        )


class Cells(NamedTuple):
    """Values at distinct cells, in compressed rows of the ordered and perhaps transposed matrix."""

    starts: Indices
    cols: Indices
    values: NDArray[np.float32]
    row_ranks: Indices
    col_ranks: Indices
    row_positions: Floats
    col_positions: Floats
    #: The core walks along rows, so it sees the transpose if the columns are not in order.
    transposed: bool

    @classmethod
    def of(
        cls, data: Observations, values: Floats, orders: Sequence[Order], transposed: bool
    ) -> Cells:
        step = -1 if transposed else 1
        (down, across), (rows, cols) = orders[::step], (data.rows, data.cols)[::step]
        width = len(across.ranks)
        keys, cells = np.unique(down.ranks[rows] * width + across.ranks[cols], return_inverse=True)
        means = np.column_stack([np.bincount(cells, x) / np.bincount(cells) for x in values])
        starts = np.searchsorted(keys, np.arange(len(down.ranks) + 1) * width)
        lines = down.ranks, across.ranks, down.positions, across.positions
        return cls(starts, keys % width, means.astype(np.float32), *lines, transposed)

    def krige(
        self, kernel: Kernel, rows: Indices, cols: Indices, n_threads: int
    ) -> tuple[Floats, Floats, Floats]:
        rows, cols = (cols, rows) if self.transposed else (rows, cols)
        return core.krige(self, kernel, self.row_ranks[rows], self.col_ranks[cols], n_threads)


class Field(NamedTuple):
    """In standard units. It is added to the components, of which the share `trust` is kept."""

    cells: Cells
    kernel: Kernel
    trust: float
    #: The field's variance, and the model's noise, in a typical cell.
    energy: float
    typical_noise: float
    #: Brings the variances into line with the held-out errors.
    inflation: float

    def at(
        self, rows: Indices, cols: Indices, doubt: Floats, noise: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The field, and the doubt and noise that it leaves of the components' own."""
        means, shares, energies = self.cells.krige(self.kernel, rows, cols, thread_count(None))
        expected = self.energy * (1 + self.trust * (noise / self.typical_noise - 1))
        energies = expected + _LOCAL_TRUST * (1 - shares) * (energies - expected)
        doubt = shares * (energies + self.trust**2 * doubt)
        return means[:, 0], self.inflation * doubt, self.inflation * self.kernel.nugget * energies

    @property
    def reach(self) -> tuple[float, float]:
        reaches = self.kernel.row_reach, self.kernel.col_reach
        return reaches[::-1] if self.cells.transposed else reaches


class Trial(NamedTuple):
    """One market's held-out cells. The scores and their fit are given for `cells` and for these."""

    cells: Cells
    rows: Indices
    cols: Indices
    scores: Floats
    fitted: Floats


class Tuning(NamedTuple):
    kernel: Kernel
    trust: float


class _Attempt(NamedTuple):
    #: On each held-out cell.
    losses: Floats
    logs: Floats
    tuning: Tuning

    def unless(self, rival: _Attempt) -> _Attempt:
        """The `rival`, if it is better by more than chance."""
        gains = self.losses - rival.losses
        chance = gains.std() / math.sqrt(len(gains))
        return rival if gains.mean() > max(chance, _GAIN * self.losses.mean()) else self


def tune(trials: Sequence[Trial], n_threads: int) -> Tuning | None:
    """The kernel and trust with the least held-out error, unless the fit alone does as well."""
    wanted = np.concatenate([np.column_stack([x.scores, x.fitted]) for x in trials])

    def attempt(logs: Floats, elongation: float = 1.0) -> _Attempt:
        rows, cols, nugget, smoothness = logs
        nugget, smoothness = max(math.exp(nugget), _LEAST_NUGGET), min(max(smoothness, 0), 1)
        kernel = Kernel(math.exp(rows), math.exp(cols), smoothness, nugget, elongation)
        kriged = [x.cells.krige(kernel, x.rows, x.cols, n_threads)[0] for x in trials]
        # Kriging is linear, so the best trust is a regression of what it misses of each.
        scores, fitted = (wanted - np.concatenate(kriged)).T
        trust = float(np.clip(scores @ fitted / (fitted @ fitted or 1), 0, 1))
        return _Attempt(np.abs(scores - trust * fitted) ** _POWER, logs, Tuning(kernel, trust))

    cells = trials[0].cells
    area = math.log(len(cells.row_ranks) * len(cells.col_ranks) / len(cells.cols))
    near, far = area / 2 + math.log(3), area / 2 + math.log(8)
    starts = [
        [far, far, -3.5, 0],  # smooth and clear, as pictures are
        [near, near, 0.5, 0],  # rough and faint, as residuals are
        [-math.inf, area + 1, 0, 0],  # along the rows alone
        [area + 1, -1, 0, 0],  # down the columns alone
    ]
    best = attempt(np.array(starts[0]))
    for start in starts[1:]:
        best = best.unless(attempt(np.array(start)))
    is_flat = bool(best.tuning.kernel.row_reach)
    moves = _MOVES if is_flat else np.delete(_MOVES, 1, axis=0)
    for move in (step * move for step in _STEPS for move in moves):
        for sign in (1, -1):
            before = best
            while (rival := best.unless(attempt(best.logs + sign * move))) is not best:
                best = rival
            if best is not before:
                break
    if is_flat:
        best = attempt(best.logs, _ELONGATION).unless(best)
    alone = np.mean(np.abs(wanted[:, 0] - wanted[:, 1]) ** _POWER)
    return best.tuning if best.losses.mean() < (1 - _WORTHWHILE) * alone else None
