"""Second opinions, for the data on which the default fit is known to go wrong."""

from collections.abc import Callable

import numpy as np

from ..data.observations import Observations
from .bayes import Assumptions, Fit, Fitter, self_calibrated
from .completion import Completion
from .folds import calibrated, folds
from .tails import is_wild

_EAGER = Assumptions(caution=0.5, unevenness=0.0, max_rounds=30)
_STUDENT = Assumptions(tail=0.25)
#: Up to this many cells a second start costs too little to withhold from the quick setting.
FEW_CELLS = 1000
#: Past this many it costs more than it has been seen to gain.
_MANY_CELLS = 50_000
#: Leave-one-out errors are approximate, and too small in lines with fewer observations than this.
_SHORT_LINE = 16


def may_be_stuck(fit: Fit, data: Observations) -> bool:
    """Where the rank is not small beside the shape, the signal not yet found looks like noise.

    The fit then settles on too few components and too much noise.
    """
    if (fit.completion.noise_variance or 0) <= 1e-4 * data.values.var():
        return False
    shorter, longer = sorted(data.shape)
    crowded = 10 * fit.completion.rank + 30 > shorter and longer <= 10 * shorter
    return fit.cells <= FEW_CELLS or (crowded and not fit.textbook and fit.cells <= _MANY_CELLS)


def restarted(fitter: Fitter, data: Observations, fit: Fit, report: Callable[[], object]) -> Fit:
    """The better of `fit` and one that approaches from too many components."""
    eager = fitter.fit(data, _EAGER, None, lambda _: report())
    rival = fitter.fit(data, Assumptions(), eager.completion, lambda _: report())
    rank = rival.completion.rank
    # With as many parameters as cells, a small error is no evidence.
    is_determined = rank * (sum(data.shape) - rank) < fit.cells
    is_better = rival.variances(data).mean() < 0.8 * fit.variances(data).mean()
    return rival if is_determined and is_better and rival.completion.converged else fit


def without_outliers(
    fitter: Fitter, data: Observations, report: Callable[[], object]
) -> Completion | None:
    """A Student-t fit, if wild values are unpredictable and ruin the default's other cells."""
    if not is_wild(data.values - data.values.mean()):
        return None
    plain, robust, variances = np.empty(0), np.empty(0), np.empty(0)
    for held in folds(data, fitter.symmetric, np.random.default_rng(fitter.seed)):
        training, test = data[~held], data[held]
        fits = [
            fitter.fit(training, x, None, lambda _: report()) for x in (Assumptions(), _STUDENT)
        ]
        plain, robust = (
            np.append(plain, fits[0].errors(test)),
            np.append(robust, fits[1].errors(test)),
        )
        variances = np.append(variances, fits[1].variances(test))
        ordinary = np.minimum(np.abs(plain), np.abs(robust)) <= 10 * np.median(np.abs(robust))
        if np.sum(robust[ordinary] ** 2) > np.sum(plain[ordinary] ** 2) / 2:
            return None
    # The outliers are in both sums of squares. Where the default predicts them, they are signal.
    if not len(robust) or np.sum(robust**2) > 1.05 * np.sum(plain**2):
        return None
    fit = fitter.fit(data, _STUDENT, None, lambda _: report())
    return calibrated(self_calibrated(fit, data), robust, variances)


def calibrated_with_care(
    fitter: Fitter, data: Observations, fit: Fit, report: Callable[[], object]
) -> Completion:
    """`self_calibrated`, but on held-out observations where rows or columns are short."""
    completion = self_calibrated(fit, data)
    if fit.cells >= _SHORT_LINE * max(data.shape):
        return completion
    errors, variances = np.empty(0), np.empty(0)
    for held in folds(data, fitter.symmetric, np.random.default_rng(fitter.seed)):
        part, test = fitter.fit(data[~held], Assumptions(), None, lambda _: report()), data[held]
        errors = np.append(errors, part.errors(test))
        variances = np.append(variances, part.variances(test))
    return calibrated(completion, errors, variances) if len(errors) else completion
