"""Turns training samples into completions, with any estimator."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .. import _checks
from ..data.market import Market
from ..data.observations import Observations
from ..model import Completion
from ..model.group import complete_group
from ..model.symmetry import mirrored
from .policy import Estimator


def fit_group(
    markets: Sequence[Market],
    training: Sequence[Observations],
    method: str | Estimator,
    warm_starts: Sequence[Completion | None],
    seed: int,
    n_threads: int,
) -> list[Completion]:
    if not any(map(len, training)):
        return [blank_completion(market) for market in markets]
    if not callable(method):
        return complete_group(markets, training, method, warm_starts, seed, n_threads)
    (market,), (data,) = markets, training
    fit = method(mirrored(data) if market.symmetric else data)
    return [for_market(market, _as_completion(fit, market))]


def blank_completion(market: Market) -> Completion:
    """The middle of the range, for a market with nothing to learn from."""
    middle = sum(market.value_range or (0.0, 0.0)) / 2
    left, right = (np.zeros((side, 0)) for side in market.shape)
    return for_market(market, Completion(left, right, offset=middle))


def for_market(market: Market, fit: Completion) -> Completion:
    return replace(
        fit,
        value_range=market.value_range or fit.value_range,
        symmetric=market.symmetric,
        row_labels=market.row_labels,
        col_labels=market.col_labels,
    )


def _as_completion(fit: object, market: Market) -> Completion:
    name = f"method's result for market {market.name!r}"
    if not isinstance(fit, Completion):
        table = _checks.measurements(name, fit)  # type: ignore[arg-type]
        if table.ndim != 2 or np.isnan(table).any():
            raise ValueError(f"{name} must be a Completion or a matrix without NaN")
        fit = _exact_factors(table)
    if fit.shape != market.shape:
        raise ValueError(f"{name} has shape {fit.shape}, not {market.shape}")
    return fit


def _exact_factors(table: np.ndarray) -> Completion:
    n_rows, n_cols = table.shape
    if n_cols <= n_rows:
        return Completion(table.copy(), np.eye(n_cols))
    return Completion(np.eye(n_rows), table.T.copy())
