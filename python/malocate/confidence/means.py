"""The means of rows or columns: the model's, checked against what the random draws show alone.

The draws' residuals, weighted by their chances, give each line a second estimate that is about
unbiased whatever the model. As far as the two disagree beyond chance, in one line or over all of
them, the second takes over.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._types import Floats, Mask
from ..model.means import Means
from ..model.posterior import Posterior
from .draws import Draws
from .lines import LineBeliefs, line_beliefs, posterior_for

# Towards the scatter of one line's residuals, that of all lines counts as so many answers.
_POOLED_ANSWERS = 8
# One line is taken to contradict the model beyond this many standard errors.
_CONTRADICTION = 2.0


class LineMeans(NamedTuple):
    estimate: Floats
    #: Each line's own standard error, and that of what all lines share, which cancels from gaps.
    own_errors: Floats
    common_errors: Floats
    #: The degrees of freedom of the errors.
    freedom: Floats
    #: The least and the most that each mean can be.
    limits: tuple[Floats, Floats]

    def reach(self, confidence: float) -> Floats:
        """The standard errors on either side of an estimate that cover with this confidence."""
        from scipy.special import stdtrit

        return stdtrit(self.freedom, (1 + confidence) / 2)

    def allowing_for(self, wild: Draws) -> LineMeans:
        """Widens the lines whose wild answers were left out, in case those are true after all."""
        shifts = wild.totals(wild.values - self.estimate[wild.lines]) / wild.sizes.clip(1)
        return self._replace(own_errors=np.hypot(self.own_errors, shifts / _CONTRADICTION))

    def intervals(self, confidence: float) -> Means:
        margins = self.reach(confidence) * np.hypot(self.own_errors, self.common_errors)
        ends = (np.clip(self.estimate + sign * margins, *self.limits) for sign in (-1, 1))
        return Means(self.estimate, *ends)


def line_means(posterior: Posterior | None, draws: Draws) -> LineMeans:
    answers = draws.answers
    limits = _limits(posterior, answers)
    if posterior is None or not len(answers):
        guess = answers.values.mean() if len(answers) else sum(draws.market.value_range or (0,)) / 2
        estimate, own, common, freedom = np.outer(
            [guess, math.inf, 0, 1], np.ones(len(draws.sizes))
        )
    else:
        beliefs = _with_second_opinion(line_beliefs(posterior, draws), draws)
        scatter, freedom = _scatter(beliefs, answers)
        estimate, own, common = _checked(beliefs, answers, scatter)
        estimate = estimate.clip(answers.averages.min(), answers.averages.max())
    estimate = np.where(draws.sizes > 0, np.clip(estimate, *limits), math.nan)
    return LineMeans(estimate, np.sqrt(own), np.sqrt(common), freedom, limits)


def _with_second_opinion(beliefs: LineBeliefs, draws: Draws) -> LineBeliefs:
    """Judges the rows that were asked against the history alone, if that is most of the data.

    A fit that has seen strangers takes them for members, and trusts its columns too far.
    """
    is_asked = np.isin(draws.rows, draws.rows[draws.fitted & ~np.isnan(draws.chances)])
    history = replace(draws, fitted=draws.fitted & ~is_asked)
    if draws.side or not is_asked.any() or 2 * history.fitted.sum() <= draws.fitted.sum():
        return beliefs
    if (posterior := posterior_for(None, history)) is None:
        return beliefs
    second = line_beliefs(posterior, history)
    gaps, weight = second.estimate - beliefs.estimate, (1 + second.strangeness) / 2
    return second._replace(
        estimate=beliefs.estimate + weight * gaps,
        doubt=weight * second.doubt + (1 - weight) * (beliefs.doubt + weight * gaps**2),
    )


def _scatter(beliefs: LineBeliefs, answers: Draws) -> tuple[Floats, Floats]:
    """By what factor each line's residuals vary more than expected, and how surely."""
    counts = answers.totals(beliefs.variances > 0)
    ratios = _ratio(answers.totals(beliefs.residuals**2), answers.totals(beliefs.variances))
    # Less than expected may only mean that the fit has absorbed its answers.
    pooled = max(float(counts @ ratios) / max(counts.sum(), 1), 1)
    freedom = min(_POOLED_ANSWERS, max(len(answers) - 1, 1)) + counts
    return (_POOLED_ANSWERS * pooled + counts * ratios) / (_POOLED_ANSWERS + counts), freedom


def _checked(
    beliefs: LineBeliefs, answers: Draws, scatter: Floats
) -> tuple[Floats, Floats, Floats]:
    """Each line's estimate, and its own and its common variance."""
    doubt = scatter * beliefs.doubt
    second, variance, has_draws = _by_design(beliefs, answers, scatter)
    has_draws &= variance > 0
    # The second estimate's error holds the first's, and is independent of it otherwise.
    gaps, chance = second - beliefs.estimate, np.maximum(variance - doubt, variance / 2)
    level, spread = _bias(gaps[has_draws], chance[has_draws], doubt[has_draws])
    bias = np.maximum(spread * doubt, has_draws * (gaps**2 - _CONTRADICTION**2 * variance))
    trust = has_draws * _ratio(bias, bias + chance)
    own = doubt + np.where(has_draws, trust * chance, bias)
    return beliefs.estimate + trust * gaps, own, beliefs.common + (1 - trust) ** 2 * level * doubt


def _by_design(
    beliefs: LineBeliefs, answers: Draws, scatter: Floats
) -> tuple[Floats, Floats, Mask]:
    """The second estimate, its variance, and whether the line has the draws for one."""
    weights, sizes, others = answers.weights(), answers.sizes.clip(1), answers.others
    correction = answers.totals(weights * beliefs.residuals)
    estimate = (
        answers.totals(answers.averages) + others * (beliefs.predicted + correction)
    ) / sizes
    # What the model did not expect may lie in any cell, and not just where it expected most.
    usual = answers.totals(beliefs.variances) / answers.counts.clip(1)
    expected = np.minimum(scatter, 1) * answers.totals(weights**2 * beliefs.variances)
    expected += np.maximum(scatter - 1, 0) * usual * answers.totals(weights**2)
    # The jackknife's variance, which one heavy draw cannot shrink by pulling the mean to itself.
    moves = weights * _ratio(beliefs.residuals - correction[answers.lines], 1 - weights - 1e-9)
    seen = answers.totals(moves**2)
    total = others**2 * np.maximum(expected, seen) + others * scatter * beliefs.variance
    if answers.market.repeatable:
        total += scatter * answers.totals(beliefs.noises / answers.repeats)
    return estimate, total / sizes**2, (answers.totals(weights) > 0) | (others == 0)


def _bias(gaps: Floats, chance: Floats, doubt: Floats) -> tuple[float, float]:
    """The squared mean and the variance of the model's bias over lines, as shares of their doubt.

    Each is lowered by what chance would explain.
    """
    scores, loads = gaps / np.sqrt(chance), np.sqrt(doubt / chance)
    precision = float(loads @ loads) or math.inf
    mean = float(loads @ scores) / precision
    excess = float(loads**2 @ ((scores - mean * loads) ** 2 - 1))
    information = float(np.sum(loads**4)) or math.inf
    spread = excess / information - math.sqrt(2 / information)
    return max(mean**2 - _CONTRADICTION**2 / precision, 0), max(spread, 0)


def _limits(posterior: Posterior | None, answers: Draws) -> tuple[Floats, Floats]:
    market, sizes = answers.market, answers.sizes.clip(1)
    low, high = market.value_range or (-math.inf, math.inf)
    if (
        posterior is not None
        and len(levels := posterior.likelihood.levels)
        and not market.value_range
    ):
        low, high = answers.values.min(initial=levels[0]), answers.values.max(initial=levels[-1])
    if market.repeatable:
        return np.full(len(sizes), low), np.full(len(sizes), high)
    known, others = answers.totals(answers.values), answers.others
    least, most = ((known + others * np.where(others > 0, end, 0)) / sizes for end in (low, high))
    return least, most


def _ratio(above: Floats, below: Floats) -> Floats:
    return above / np.where(below > 0, below, math.inf)
