"""Completes a connected group of markets, from arguments that have been checked."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from .._types import ValueRange
from ..data.axis import Axis
from ..data.observations import Observations
from .completion import Completion
from .fit import Fit, fit_group
from .lasso import sqrt_lasso
from .low_rank import LowRank
from .replicates import own_estimates
from .search import Runner, Start
from .symmetry import mirrored
from .table import Table, prepare


class Described(Protocol):
    """What the model reads of a `Market`."""

    @property
    def axes(self) -> tuple[Axis, Axis]: ...
    @property
    def kind(self) -> str: ...
    @property
    def value_range(self) -> ValueRange | None: ...
    @property
    def symmetric(self) -> bool: ...


class Description(NamedTuple):
    axes: tuple[Axis, Axis]
    kind: str = "auto"
    value_range: ValueRange | None = None
    symmetric: bool = False


def complete_group(
    markets: Sequence[Described],
    data: Sequence[Observations],
    method: str,
    warm_starts: Sequence[Completion | None],
    seed: int,
    n_threads: int,
    report: Callable[[float], object] = lambda done: None,
) -> list[Completion]:
    """Fits the markets together. At least one must hold an observation.

    `method` is one of `complete`'s, or "steering": "auto" with shorter chains. A warm start may
    have fewer rows than its market has now. Nothing is warned of.
    """
    runner = Runner(seed, n_threads, report)
    if method == "sqrt_lasso":
        fits = [_centred_lasso(*x, runner) for x in zip(markets, data, warm_starts, strict=True)]
    else:
        tables = [
            prepare(seen, x.axes, x.kind, x.value_range, x.symmetric, is_alone=len(markets) == 1)
            for x, seen in zip(markets, data, strict=True)
        ]
        starts = [_start(*pair) for pair in zip(warm_starts, tables, strict=True)]
        fits = list(
            map(_completion, fit_group(tables, method, starts, runner), tables, strict=True)
        )
    return [
        replace(
            fit,
            value_range=market.value_range,
            symmetric=market.symmetric,
            row_labels=seen.row_labels or market.axes[0].labels,
            col_labels=seen.col_labels or market.axes[1].labels,
            axis_names=seen.axis_names,
            library=seen.library,
        )
        for fit, market, seen in zip(fits, markets, data, strict=True)
    ]


def _start(earlier: Completion | None, table: Table) -> Start | None:
    """Only factors on the data's scale are of use."""
    posterior = earlier and earlier.posterior
    if earlier is None or table.occupied:
        return None
    if posterior and (posterior.likelihood.link != "identity" or posterior.occupied):
        return None
    left = earlier.left
    if added := table.data.shape[0] - len(left):
        left = np.vstack([left, np.tile(left.mean(axis=0), (added, 1))])
    return Start(left, earlier.right, earlier.offset, earlier.noise_variance or np.inf)


def _completion(fit: Fit, table: Table) -> Completion:
    posterior, found = fit.posterior, fit.view.found
    own_cells, data = None, table.given
    if restored := own_estimates(posterior, data, table.symmetric, found):
        own_cells, misfit = restored
        posterior = replace(posterior, misfit=misfit)
    return Completion(
        *posterior.mean,
        converged=found.converged,
        noise_variance=fit.noise_variance,
        degrees_of_freedom=found.freedom / (1 + table.symmetric) if len(data) else 0.0,
        posterior=posterior,
        own_cells=own_cells,
        wild=table.wild,
    )


def _centred_lasso(
    market: Described, data: Observations, start: Completion | None, runner: Runner
) -> Completion:
    if not len(data):
        left, right = (np.zeros((side, 0)) for side in data.shape)
        return Completion(left, right, sum(market.value_range or (0.0, 0.0)) / 2)
    seen = mirrored(data) if market.symmetric else data
    centre = float(seen.values.mean())
    fit = sqrt_lasso(
        Observations(seen.rows, seen.cols, seen.values - centre, seen.shape),
        warm_start=start if start and start.shape == data.shape else None,
        random_state=runner.seed,
        n_threads=runner.n_threads,
        progress=lambda done: runner.report(min(done, 0.99)),
    )
    mean = LowRank(fit.left, fit.right, centre)
    left, right, offset = mean.symmetrised() if market.symmetric else mean
    return replace(fit, left=left, right=right, offset=offset)
