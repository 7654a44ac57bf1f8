"""The error of one completion, from observations that it has not seen."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from .. import _checks
from .._types import Data, ValueRange
from ..data.alignment import aligned
from ..data.observations import Observations, as_observations
from ..model import Completion
from .bound import ErrorBound
from .calibrated import calibrated_bound
from .guarantee import guaranteed_loss, noise_by_cell
from .noise import Repeats, cells_of, find_repeats, repeats_by_chance, same_spread, spread_like
from .tolerance import tolerance


def estimate_error(
    fit: Completion,
    held_out: Data,
    training: Data | None = None,
    value_range: ValueRange | None = None,
    noise_variance: float | None = None,
    uniform: bool = False,
    confidence: float = 0.95,
) -> ErrorBound:
    """Estimates and bounds the mean squared error per entry of `fit`.

    Parameters
    ----------
    fit
        The completion to judge.
    held_out
        Observations that played no part in `fit`, of cells chosen at random. The repeats of a
        cell count as one draw. In `Observations`, a NaN value is a cell that went unanswered;
        `guaranteed` and `tolerance` count it at its worst.
    training
        What `fit` was fitted on. Its repeated cells help to separate noise from error, unless
        they are spread unlike the held-out cells.
    value_range
        The limits of every possible observation, which `guaranteed` needs.
    noise_variance
        The noise variance averaged over cells, if known.
    uniform
        True if cells were drawn uniformly from the whole matrix, in `training` as in `held_out`.
        Otherwise the result speaks only of cells like those observed.
    confidence
        The level of the upper bounds.
    """
    if not isinstance(fit, Completion):
        raise TypeError(f"fit must be a Completion, not {type(fit).__name__}")
    value_range = _checks.value_range(value_range)
    confidence = _checks.probability("confidence", confidence)
    if noise_variance is not None:
        noise_variance = _checks.positive("noise_variance", noise_variance, or_zero=True)
    held_out = _sample_of(fit, "held_out", held_out, value_range)
    if training is not None:
        training = _sample_of(fit, "training", training, value_range)
        if all(map(np.array_equal, held_out.asked, training.asked, strict=False)):
            raise ValueError("held_out is the same as training, but must play no part in the fit")

    noise: Repeats | float | None = noise_variance
    noise_samples, even = None, False
    if noise_variance is None:
        noise = find_repeats([held_out])
        if training is not None:
            pooled = find_repeats([held_out, training])
            even = spread_like(pooled, held_out) and (not uniform or repeats_by_chance(training))
            noise = pooled if even else noise
            noise_samples = noise_by_cell(training) if uniform else None
        if not uniform and not spread_like(noise, held_out):
            noise = None

    guarantee = partial(
        guaranteed_loss,
        fit,
        held_out,
        value_range,
        1 - confidence,
        uniform_over=bool(uniform),
        noise_samples=noise_samples,
        trust_noise=even,
    )
    loss = guarantee() if uniform else 0.0
    reach = tolerance(fit, held_out, 1 - confidence) if uniform else 0.0
    on_purpose = not repeats_by_chance(held_out)
    if on_purpose or not uniform:
        # Repeats that were made on purpose are no further draws of cells.
        loss = max(loss, guarantee(by_cell=True))
        reach = max(reach, tolerance(fit, _first_of_each_cell(fit, held_out), 1 - confidence))
    bound = replace(
        calibrated_bound(fit, held_out, training, noise, confidence, by_cell=on_purpose),
        scope=scope_of(held_out) if uniform else "observed",
        tolerance=reach,
    )
    return with_guarantee(bound, loss - (noise_variance or 0.0))


def scope_of(drawn: Observations) -> Literal["matrix", "observed"]:
    """Even draws speak for the matrix, unless some rows or columns answer less than others."""
    rows, cols, values = drawn.asked
    silent = np.isnan(values)
    alike = same_spread(rows[silent], drawn.rows) and same_spread(cols[silent], drawn.cols)
    return "matrix" if alike else "observed"


def with_guarantee(bound: ErrorBound, guaranteed: float) -> ErrorBound:
    """Raising a guarantee keeps it true, so it is never reported below the calibrated bound."""
    if bound.upper == float("inf"):
        return replace(bound, guaranteed=max(guaranteed, 0.0))
    return replace(bound, guaranteed=max(guaranteed, bound.upper, 0.0))


def _first_of_each_cell(fit: Completion, data: Observations) -> Observations:
    rows, cols, values = data.asked
    _, first = np.unique(cells_of(fit, rows, cols), return_index=True)
    return Observations(rows[first], cols[first], values[first], data.shape)


def _sample_of(
    fit: Completion, name: str, data: Data, value_range: ValueRange | None
) -> Observations:
    sample = aligned(name, as_observations(data, name), fit, "the fit")
    _checks.within_range(name, sample.asked[2], value_range)
    return sample
