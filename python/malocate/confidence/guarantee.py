"""The finite-sample bound, by betting against the error. docs/proofs.md has the proof."""

import math

import numpy as np

from .._types import Floats, Mask, ValueRange
from ..data.observations import Observations
from ..model import Completion
from .noise import cell_means, cells_of, find_repeats

# A bet may lose at most this share of the capital on one draw.
_STAKE = 0.99
# Looking at every prediction tightens the bound up to fourfold, and is cheap below this size.
_SCANNED_CELLS = 2**20
# Predictions that are not clipped to the range must be looked at; past this size there is no bound.
_MOST_SCANNED_CELLS = 2**26


def guaranteed_loss(
    fit: Completion,
    held_out: Observations,
    value_range: ValueRange | None,
    risk: float,
    *,
    uniform_over: Mask | bool = False,
    noise_samples: Floats | None = None,
    trust_noise: bool = True,
    by_cell: bool = False,
) -> float:
    """Exceeds the expected squared residual, less the mean of what `noise_samples` estimate,
    with probability at least 1 − `risk`.

    `uniform_over` is True, or a mask, if the held-out cells are uniform over all or those cells.
    With `by_cell`, it is cells that were drawn, and all the repeats of one count as one draw.
    """
    if value_range is None:
        return math.inf
    unit = (value_range[1] - value_range[0]) ** 2
    ceilings = _ceilings(fit, value_range, uniform_over) / unit
    trivial = float(ceilings.mean())
    rows, cols, values = held_out.asked
    if not len(values) or math.isinf(trivial):
        return unit * trivial

    predictions = fit.predict(rows, cols)
    worst = worst_losses(predictions, value_range)
    losses = np.where(np.isnan(values), worst, (values - predictions) ** 2) / unit
    if by_cell:
        losses = cell_means(cells_of(fit, rows, cols), losses)
    noise = np.empty(0) if noise_samples is None else noise_samples / unit
    centre = float(noise.mean()) if len(noise) else 0.0
    # With the centre kept, this only lowers every e-value, so the choice may depend on anything.
    noise = noise * trust_noise

    bets = _bets(len(losses), risk)
    log_capitals = np.array([_log_capital(bet, losses, ceilings, noise, centre) for bet in bets])
    return unit * min(max(_first_rejected(bets, log_capitals, risk), 0.0), trivial)


def noise_by_cell(training: Observations) -> Floats:
    """One unbiased noise estimate for each repeated cell. An unanswered pair counts as zero."""
    repeats = find_repeats([training], keep_unanswered=True)
    cells = repeats.rows * training.shape[1] + repeats.cols
    return cell_means(cells, np.nan_to_num(repeats.variances))


def worst_losses(predictions: Floats, value_range: ValueRange) -> Floats:
    return np.maximum(predictions - value_range[0], value_range[1] - predictions) ** 2


def _ceilings(fit: Completion, value_range: ValueRange, uniform_over: Mask | bool) -> Floats:
    """The largest loss that each cell can give, or a single ceiling for them all."""
    cells = math.prod(fit.shape)
    low, high = fit.value_range or (-math.inf, math.inf)
    clipped = value_range[0] <= low and high <= value_range[1]
    if cells > (_SCANNED_CELLS if clipped else _MOST_SCANNED_CELLS):
        return worst_losses(np.array([low, high]), value_range).max(keepdims=True)
    worst = worst_losses(fit.to_dense(), value_range)
    if isinstance(uniform_over, np.ndarray):
        return worst[uniform_over]
    return worst.ravel() if uniform_over else worst.max().reshape(1)


def _bets(draws: int, risk: float) -> Floats:
    """Total stakes, halving from the best for tiny losses to the best for the most variable."""
    boldest = 4 * _STAKE * draws
    meekest = min(math.sqrt(8 * draws * math.log(1 / risk)), boldest / 8)
    return boldest / 2.0 ** np.arange(math.floor(math.log2(boldest / meekest)) + 1)


def _log_capital(
    bet: float, losses: Floats, ceilings: Floats, noise: Floats, centre: float
) -> float:
    """The log of one bet's e-value for an error of zero. An error of x adds bet·x to it."""
    rate = bet / len(losses)
    cap = centre + _STAKE / rate
    # Losses are cut at what the bet can afford; the most that is cut off is known exactly.
    cut_off = float(np.maximum(ceilings - cap, 0).mean())
    from_losses = np.log1p(rate * (centre - np.minimum(losses, cap))).sum()
    return float(from_losses) - bet * (centre + cut_off) + _log_capital_from_noise(bet, noise)


def _log_capital_from_noise(bet: float, noise: Floats) -> float:
    if not len(noise):
        return 0.0
    # Where this bet is the best, a stake on a typical pair is about this large. Centring on it
    # leaves the pairs' variance to be paid for, and not their whole square.
    typical = 1 / math.sqrt(len(noise) + 3)
    return float(np.sum(np.log1p(bet / len(noise) * noise - typical) + typical))


def _first_rejected(bets: Floats, log_capitals: Floats, risk: float) -> float:
    """The error at which the mean of the e-values reaches 1/risk.

    Its log is convex and increasing, so Newton's method from above never steps below the root.
    """
    threshold = math.log(len(bets) / risk)
    error = float(np.min((threshold - log_capitals) / bets))
    for _ in range(4):
        capitals = np.exp(log_capitals + bets * error - threshold)
        error -= math.log(capitals.sum()) * float(capitals.sum() / (capitals @ bets))
    return error
