"""The means of rows or columns, with intervals."""

from typing import NamedTuple

import numpy as np

from .._types import Floats
from .draws import Draws


class Means(NamedTuple):
    """An estimate for each line, and the ends of its interval."""

    estimate: Floats
    low: Floats
    high: Floats


def line_means(draws: Draws, confidence: float) -> tuple[Means, Floats]:
    """Each line's plain mean with its interval, and its standard error."""
    from scipy.special import stdtrit

    answers = draws.answers()
    counts, typical = answers.counts, answers.values.mean() if len(answers.values) else 0.0
    estimate = np.where(counts > 0, answers.totals(answers.values) / counts.clip(1), typical)
    freedom = max(int((counts - 1).clip(0).sum()), 1)
    variance = np.sum((answers.values - estimate[answers.lines]) ** 2) / freedom
    unknown = answers.unknown / answers.sizes.clip(1)
    errors = np.where(counts > 0, np.sqrt(variance * unknown / counts.clip(1)), np.inf)
    estimate[answers.sizes == 0] = np.nan
    reach = stdtrit(freedom, (1 + confidence) / 2) * errors
    return Means(estimate, estimate - reach, estimate + reach), errors
