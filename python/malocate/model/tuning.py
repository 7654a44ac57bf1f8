"""The search for the field's kernel with the least held-out error."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._types import Floats, Indices
from .field import Cells, Kernel

#: A kernel is searched as the logs of its reaches, nugget and spike, and its smoothness. These
#: moves scale the field, stretch it, and change each of the other three.
_SCALE, _STRETCH, _NUGGET, _SMOOTHNESS, _SPIKE = np.array(
    [
        [1, 1, 0, 0, 0],
        [0.5, -0.5, 0, 0, 0],
        [0, 0, 1.5, 0, 0],
        [0, 0, 0, 0, 0.75],
        [0, 0, 0, 1.5, 0],
    ]
)
#: Each move is taken in steps of these sizes, until it stops paying.
_STEPS = (1.2, 0.5)
#: On photographs 2 gains half as much, and 5 no more.
_ELONGATION = 3.0
#: A gain is clear if it is this many standard errors. A step must also gain this share.
CLEAR, _GAIN = 1.5, 0.001
#: A layer must remove this share of the error, as it makes each prediction slower.
_WORTHWHILE = 0.005
#: Errors count by this power. Squared, the few largest would decide.
_POWER = 1.5
#: Less would leave float32 no digits for the solve.
_LEAST_NUGGET = 1e-4
#: The log of a reach that stops short of any neighbour.
_NO_REACH = -7.0
#: Kriged residuals that agree with held-out ones by fewer standard errors are not worth a search.
_PROMISING = 3.0
#: Where what is kept of the fit explains less than this share of the scores, the field is the
#: picture and not a residue, and is kept unless it clearly does harm.
_PICTURE_SHARE = 0.4


class Trial(NamedTuple):
    """Held-out cells, and the `cells` to krige them from, which hold the scores and their fit."""

    cells: Cells
    rows: Indices
    cols: Indices
    #: Of shape (cells, 2): the scores and their fit.
    values: Floats
    #: What an error in each score is worth on the data's scale.
    slopes: Floats


class Tuning(NamedTuple):
    kernel: Kernel
    #: The share of the fit that is kept.
    trust: float


class _Attempt(NamedTuple):
    #: On each held-out cell.
    losses: Floats
    logs: Floats
    kernel: Kernel | None
    trust: float
    #: How far the kriged residuals agree with the held-out ones, in standard errors.
    promise: float

    def unless(self, rival: _Attempt) -> _Attempt:
        """The `rival`, if it is better by more than chance."""
        gains = self.losses - rival.losses
        chance = CLEAR * gains.std() / math.sqrt(len(gains))
        return rival if gains.mean() > max(chance, _GAIN * self.losses.mean()) else self


def tune(
    trials: Sequence[Trial], trust: float, is_smooth: bool, is_common: bool, n_threads: int
) -> Tuning | None:
    """None, if the fit does as well alone, with the share `trust` of it."""
    wanted = np.concatenate([x.values for x in trials])
    slopes = np.concatenate([x.slopes for x in trials])
    residuals = wanted @ [1, -trust]

    def attempt(logs: Floats, elongation: float = 1.0) -> _Attempt:
        kernel = _kernel(logs, elongation)
        kriged = np.concatenate(
            [x.cells.krige(kernel, x.rows, x.cols, n_threads)[0] for x in trials]
        )
        # Kriging is linear, so the best trust is a regression of what it misses of each.
        scores, fitted = (wanted - kriged).T
        best = float(np.clip(scores @ fitted / (fitted @ fitted or 1), 0, 1))
        products = residuals * (kriged @ [1, -trust])
        promise = products.sum() / math.sqrt(products @ products or 1)
        losses = np.abs(slopes * (scores - best * fitted)) ** _POWER
        return _Attempt(losses, logs, kernel, best, promise)

    starts = list(map(attempt, _starts(trials[0].cells, is_smooth, is_common)))
    alone = _Attempt(np.abs(slopes * residuals) ** _POWER, np.empty(0), None, trust, 0.0)
    enough = (1 - _WORTHWHILE) * alone.losses.mean()
    explained = 1 - (residuals @ residuals) / (np.square(wanted[:, 0]).sum() or 1)
    is_picture = is_smooth and starts[-1].trust * explained < _PICTURE_SHARE
    is_picture = is_picture and starts[-1].unless(alone) is not alone
    if not is_picture and all(x.losses.mean() > enough and x.promise < _PROMISING for x in starts):
        return None
    # A start is left only for a clear gain, since few cells often decide the error.
    best = starts[-1 if is_picture else 0]
    for start in starts:
        best = best.unless(start)

    is_flat = math.isfinite(best.logs[0])
    moves = [_NUGGET]
    if is_smooth:
        moves = [_SCALE, *[_STRETCH] * is_flat, _NUGGET, _SPIKE if is_common else _SMOOTHNESS]
    for move in (step * move for step in _STEPS for move in moves):
        for sign in (1, -1):
            before = best
            while (rival := best.unless(attempt(best.logs + sign * move))) is not best:
                best = rival
            if best is not before:
                break
    if is_flat:
        edged = attempt(best.logs, _ELONGATION)
        best = edged.unless(best) if is_picture else best.unless(edged)
    if is_picture and not is_common:
        best = best.unless(alone)
    elif best.losses.mean() > enough:
        best = alone
    return best.kernel and Tuning(best.kernel, best.trust)


def picture_kernel(cells: Cells) -> Kernel:
    return _kernel(_starts(cells, True, False)[-1])


def _kernel(logs: Floats, elongation: float = 1.0) -> Kernel:
    rows, cols, nugget, spike = np.exp(logs[:4]).tolist()
    smoothness = min(max(float(logs[4]), 0), 1)
    return Kernel(rows, cols, smoothness, max(nugget, _LEAST_NUGGET), elongation, spike)


def _starts(cells: Cells, is_smooth: bool, is_common: bool) -> Floats:
    """The first is the likeliest for residuals, and the last for pictures."""
    if not is_smooth:
        return np.array([[-math.inf, _NO_REACH, 1, -math.inf, 0]])
    area = math.log(len(cells.row_positions) * len(cells.col_positions) / len(cells.cols))
    near, far = area / 2 + math.log(3), area / 2 + math.log(8)
    if is_common:
        return np.array(
            [[-math.inf, area + 1, 1.5, 0, 0], [near, near, 1.5, 0, 0], [far, far, -2, -3, 0]]
        )
    return np.array(
        [
            [-math.inf, area + 1, 0.5, -math.inf, 0],  # along the rows alone
            [-math.inf, area + 2, -3, -math.inf, 0],  # the same, and clear
            [area + 1, -1, 0.5, -math.inf, 0],  # down the columns alone
            [near, near, 0.5, -math.inf, 0],  # rough and faint, as residuals are
            [far, far, -3.5, -math.inf, 0],  # smooth and clear, as pictures are
        ]
    )
