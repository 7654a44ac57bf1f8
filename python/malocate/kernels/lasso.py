"""Least squares, or its square root, with a nuclear-norm penalty."""

import math
from typing import NamedTuple

import numpy as np

from .. import _checks, _runtime
from .._native import core
from .._types import Floats, Indices, Mask, Progress, Seed
from ..data.observations import Observations


class Solution(NamedTuple):
    """The matrix `left @ right.T`. Both factors have orthogonal columns of the same lengths."""

    left: Floats
    right: Floats
    objective: float
    gap: float
    iterations: int
    converged: bool


def solve_nuclear(
    data: Observations,
    penalty: float,
    *,
    square_root: bool,
    tol: float,
    max_iter: int,
    max_abs: float = math.inf,
    start: tuple[Floats, Floats] | None = None,
    random_state: Seed = 0,
    n_threads: int | None = None,
    progress: Progress = None,
) -> Solution:
    """Minimises ‖residuals‖ if `square_root`, or else ½‖residuals‖², plus penalty·‖M‖_*."""
    n_rows, n_cols = _checks.factorable("data", data.shape)
    # A row or column with no observation is zero at the optimum, so it is left out.
    seen_rows, rows = _renumber(data.rows, n_rows)
    seen_cols, cols = _renumber(data.cols, n_cols)
    shape = int(seen_rows.sum()), int(seen_cols.sum())
    if shape != data.shape:
        data = Observations(rows, cols, data.values, shape)
    if start is None:
        left, right = np.empty((shape[0], 0)), np.empty((shape[1], 0))
    else:
        left, right = start[0][seen_rows], start[1][seen_cols]

    with _runtime.reporter(progress, "lasso") as report:
        left, right, objective, gap, iterations, converged = core.solve_nuclear(
            data,
            square_root=square_root,
            penalty=penalty,
            max_abs=max_abs,
            tol=tol,
            max_iter=max_iter,
            left=left,
            right=right,
            seed=_runtime.seed(random_state),
            n_threads=_runtime.thread_count(n_threads),
            progress=report,
        )
    left, right = _spread(left, seen_rows), _spread(right, seen_cols)
    return Solution(left, right, objective, gap, iterations, converged)


def _renumber(indices: Indices, size: int) -> tuple[Mask, Indices]:
    """Which of the `size` indices occur, and the position of each among those that do."""
    seen = np.zeros(size, dtype=bool)
    seen[indices] = True
    return seen, indices if seen.all() else (np.cumsum(seen) - 1)[indices]


def _spread(factor: Floats, seen: Mask) -> Floats:
    if len(factor) == len(seen):
        return factor
    full = np.zeros(_checks.dense_size("the solution", (len(seen), factor.shape[1])))
    full[seen] = factor
    return full
