"""What the model believes of each row's or column's mean."""

from typing import NamedTuple

import numpy as np

from .._types import Floats
from ..data.observations import Observations
from ..model import Completion
from ..model.group import complete_group
from ..model.posterior import Posterior
from .blocks import Folded, blocks
from .draws import Draws

# Looking at so many columns for each answer, and not at all, adds 3% to a standard error.
_COLUMNS_PER_ANSWER = 16


class LineBeliefs(NamedTuple):
    #: For each line: its mean, the variance of that, and what one more answer would remove of it.
    estimate: Floats
    doubt: Floats
    gain: Floats
    #: For each row: a further variance that all rows share, and the probability of a stranger.
    common: Floats
    strangeness: Floats
    #: For each line's unknown cells: their mean prediction by the folded rows, and its variance.
    predicted: Floats
    variance: Floats
    #: For each answer, as in `Folded.left_out`. Zero in rows that were supplied whole.
    residuals: Floats
    variances: Floats
    noises: Floats

    @property
    def scatter(self) -> float:
        """By what factor the residuals vary more than expected. Less may only mean that the fit has
        absorbed its answers."""
        return max(float(self.residuals @ self.residuals / (self.variances.sum() or np.inf)), 1)


def posterior_for(fit: Completion | None, draws: Draws) -> Posterior | None:
    """The fit's own, or one made now if its estimator gives none. None without an answer."""
    if fit is not None and fit.posterior is not None:
        return fit.posterior
    market, answers = draws.market, draws.answers[draws.answers.fitted]
    if market.symmetric:
        answers = answers[answers.rows <= answers.cols]
    if not len(answers):
        return None
    data = Observations(answers.rows, answers.cols, answers.averages, market.shape)
    return complete_group([market], [data], "steering", [None], seed=0, n_threads=1)[0].posterior


def line_beliefs(
    posterior: Posterior,
    draws: Draws,
    columns_per_answer: float = _COLUMNS_PER_ANSWER,
    *,
    borrow: bool = True,
) -> LineBeliefs:
    """Unless they `borrow`, estimates come from each row's own answers and the population."""
    market, answers, side = draws.market, draws.answers, draws.side
    counts = np.bincount(answers.rows, minlength=market.shape[0])
    is_open = (counts < market.cells.line_sizes[0]) | market.repeatable
    if side:
        is_open[answers.rows[answers.chances < 1]] = True
    rows = np.flatnonzero(is_open)
    least = columns_per_answer * (1 + counts[rows].sum() / max(len(rows), 1))
    rank, rng = posterior.population.loadings.shape[1], np.random.default_rng(0)

    sums, left_out = np.zeros((5, len(answers.sizes))), np.zeros((3, len(answers)))
    doubt, gain, common, strangeness = np.zeros((4, len(answers.sizes)))
    for block in blocks(draws, rows, least, rank, rng):
        folded = Folded(posterior, block)
        (mean, *variances), unknown, uncertain = folded.moments, block.unknown, block.uncertain
        best = mean + folded.lent() if borrow else mean
        parts = uncertain, uncertain * best, unknown, unknown * mean, unknown * sum(variances)
        sums[:, block.cols if side else block.rows] += [x.sum(axis=1 - side) for x in parts]
        at, left_out[:, at] = folded.left_out()
        if not side:
            doubt[block.rows], common[block.rows], strangeness[block.rows], gains = folded.doubts()
            gain[block.rows] = _typical_choice(gains * uncertain)

    estimate, (predicted, variance) = sums[1] / sums[0].clip(1), sums[3:] / sums[2].clip(1)
    sizes, others = answers.sizes.clip(1), answers.others
    if not market.repeatable:
        estimate = (answers.totals(answers.values) + others * estimate) / sizes
    if side:
        # A column's answers are a sample of what the rows leave unexplained in it.
        doubt = variance * others / sizes / (answers.counts + 1)
        doubt += market.repeatable * answers.totals(left_out[2] / answers.repeats) / sizes**2
        gain = doubt / (answers.totals(answers.repeats) + 1)
        gain += (not market.repeatable) * doubt / others.clip(1)
    # The level of little-known columns is learnt from those that have been seen.
    common /= np.count_nonzero(np.bincount(answers.cols)) or 1
    return LineBeliefs(estimate, doubt, gain, common, strangeness, predicted, variance, *left_out)


def _typical_choice(gains: Floats) -> Floats:
    """Each row's mean gain, if its cells are drawn in proportion to theirs."""
    shares = gains / np.maximum(gains.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    return np.vecdot(shares, gains)
