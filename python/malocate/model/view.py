"""One way to look at a market: a link and standard units, with the quick fit under them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._types import Floats
from ..data.observations import Observations
from .likelihood import TELLING, Likelihood, curved_links, with_link
from .low_rank import LowRank
from .search import Found, Runner, Start, quick_fit
from .table import MAYBE_OWN_UNITS, OWN_UNITS, Table
from .units import Units

#: Enough errors to place a 90% quantile within half a percent.
CALIBRATION_SIZE = 4000
#: Leave-one-out errors break down where a few huge values fit themselves. It shows as one link
#: having less than this share of another's squared error.
_INCREDIBLE = 0.5
#: The share of the values that make a heap.
_HEAP = 0.25
#: A line's mean in its deviations. Below this, values that cannot be negative are plainly skewed.
_VARIES_BY_SIZE = 1.5


class View(NamedTuple):
    likelihood: Likelihood
    units: Units
    #: Of the standard scores.
    found: Found

    def scores(self, data: Observations) -> Observations:
        return standard_scores(data, self.likelihood, self.units)


def standard_scores(data: Observations, likelihood: Likelihood, units: Units) -> Observations:
    return data.with_values(units.scores(data, likelihood.latent(data)))


def some_of(data: Observations) -> Observations:
    return data if len(data) < CALIBRATION_SIZE else data[:: 1 + len(data) // CALIBRATION_SIZE]


def is_heaped(data: Observations) -> bool:
    """Whether many of the values are equal, at one end of their range."""
    values = some_of(data).values
    ends = (values.min(), values.max()) if len(values) >= TELLING else ()
    return any(np.count_nonzero(values == end) > _HEAP * len(values) for end in ends)


def plain_view(table: Table, start: Start | None, runner: Runner) -> View:
    """The identity link, in common units or in each line's own."""
    if table.unevenness <= OWN_UNITS:
        common = common_view(table, start, runner)
        # A fit that absorbs most of each cell looks right in any units.
        is_right = common.found.textbook and 2 * common.found.freedom < common.found.cells
        if table.unevenness <= MAYBE_OWN_UNITS or is_right:
            return common
    return _own_units(table, runner)


def common_view(table: Table, start: Start | None, runner: Runner) -> View:
    return _view(table, table.likelihood, None, start, runner)


def best_views(table: Table, plain: View, runner: Runner) -> list[View]:
    """Takes the links in order of curvature, while the leave-one-out error falls.

    If it falls by more than a link could explain, the identity follows, for a real trial.
    """
    links = curved_links(table.likelihood, table.survey)
    if plain.units.axis is not None:
        # Lines that each vary by about their size may differ by a factor rather than in units.
        is_skewed = np.median(plain.units.centres / plain.units.scales) < _VARIES_BY_SIZE
        if not (links and is_skewed) or is_heaped(table.data):
            return [plain]
        likelihood = with_link(table.likelihood, "log", table.data, table.symmetric)
        return [plain, _view(table, likelihood, None, None, runner)]
    if links == ("probit",):
        # The cuts are standard already, and the levels' scores are near enough to start from.
        likelihood = with_link(table.likelihood, "probit", table.data, table.symmetric)
        return [View(likelihood, Units.standard(), plain.found)]
    if not links:
        return [plain]
    best, least = plain, (first := _left_out_errors(plain, table.data))
    for link in links[: 1 if is_heaped(table.data) else None]:  # a heap is far from log-normal
        likelihood = with_link(table.likelihood, link, table.data, table.symmetric)
        view = _view(table, likelihood, None, None, runner)
        # One or two cells would decide a squared error.
        if (errors := _left_out_errors(view, table.data)).sum() >= least.sum():
            break
        best, least = view, errors
    return [best, plain] if least @ least < _INCREDIBLE * (first @ first) else [best]


def _left_out_errors(view: View, data: Observations) -> Floats:
    """Absolute, and on the data's scale."""
    data = data[:: 1 + len(data) // (10 * CALIBRATION_SIZE)]  # a few large values decide it
    scores = view.scores(data)
    errors, variances = view.found.errors(scores)
    centres, scales = view.units.at(data.rows, data.cols)
    latent = centres + scales * (scores.values - errors)
    predictions = view.likelihood.mean(latent, scales**2 * variances, data.cols)
    return np.abs(predictions - data.values)


def _own_units(table: Table, runner: Runner) -> View:
    likelihood, data = table.likelihood, table.data
    if table.uneven_axis == 1:
        low = np.where(np.bincount(data.cols, data.values < 0, data.shape[1]) > 0, -np.inf, 0.0)
        beyond = np.bincount(data.cols, (data.values != 0) & (data.values != 1), data.shape[1])
        is_binary = (beyond == 0) & (np.bincount(data.cols, data.values, data.shape[1]) > 0)
        likelihood = replace(likelihood, limits=np.array([low, np.where(is_binary, 1, np.inf)]))
    return _view(table, likelihood, table.uneven_axis, None, runner)


def _view(
    table: Table, likelihood: Likelihood, axis: int | None, start: Start | None, runner: Runner
) -> View:
    units = Units.of(table.data, likelihood.latent(table.data), axis)
    if start:
        noise = start.noise_variance / units.scales[0] ** 2
        start = Start(*units.inverse().restore(LowRank(*start[:3])), noise)
    scores = standard_scores(table.data, likelihood, units)
    return View(likelihood, units, quick_fit(scores, start, runner))
