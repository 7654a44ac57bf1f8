"""Whole tables drawn from the posterior, for multiple imputation."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from .._types import Floats
from ..data.axis import Axis
from ..data.observations import Observations
from .likelihood import Likelihood, with_link
from .low_rank import LowRank
from .plans import plan_alone
from .posterior import Posterior
from .sampling import Plan, Schedule, Summary, sample, sampled_mean
from .search import Runner, quick_fit
from .structure import Structure
from .survey import Survey
from .symmetry import cell_keys, mirrored
from .table import Table
from .units import Units
from .view import View, standard_scores

#: Sweeps before the first draw and between draws. Rubin's rules need nearly independent ones.
_WARM_UP, _SPACING = 60, 20
#: What a variable needs to pin a component down without a prior.
_ANSWERS_PER_COMPONENT = 10
#: With fewer answers, a column's own shares are rougher than the model's.
_ANSWERS_FOR_CUTS = 100


def draw_tables(
    posterior: Posterior, data: Observations, symmetric: bool, count: int, runner: Runner
) -> Iterator[Floats]:
    """A new observation of every cell, `count` times, given the `data` that were fitted."""
    random = np.random.default_rng(runner.seed)
    data = mirrored(data) if symmetric else data
    likelihood, units = posterior.likelihood, posterior.units
    # A chain on these cells alone knows less than such a fit, and only lends it its deviations.
    knows_more = posterior.has_borrowed or posterior.blocks or posterior.occupied or not len(data)
    if len(likelihood.levels) and not knows_more:
        likelihood, units = with_link(likelihood, "probit", data, symmetric), Units.standard()
    rows, cols = np.indices(data.shape).reshape(2, -1)
    stored_cols = posterior.stored(cols, 1)

    if knows_more:
        mean, doubt, noise = posterior.latent(rows, cols)
        latents = (
            mean + np.sqrt(doubt) * x + np.sqrt(noise) * random.standard_normal(len(x))
            for x in _deviations(posterior, data, count, runner, random)
        )
    else:
        signals = draw_signals(
            replace(posterior, likelihood=likelihood, units=units), data, count, runner
        )
        latents = (random.normal(mean, deviation).ravel() for mean, deviation in signals)
        if likelihood.link == "probit":
            drawn = list(latents)
            likelihood, latents = _with_matching_cuts(likelihood, data, drawn), (x for x in drawn)
    for latent in latents:
        yield likelihood.value(latent, stored_cols).reshape(data.shape)


def _with_matching_cuts(
    likelihood: Likelihood, data: Observations, latents: Sequence[Floats]
) -> Likelihood:
    """Moves each column's cuts until the draws at its observed cells have the observed shares.

    The fit's cuts take the latent values for normal, and the gap would bias a skewed item's mean.
    """
    cuts = np.broadcast_to(likelihood.cuts, (data.shape[1], len(likelihood.levels) - 1)).copy()
    order, counts = data.cols.argsort(), np.bincount(data.cols, minlength=data.shape[1])
    cells, levels = (
        cell_keys(data, False)[order],
        likelihood.levels.searchsorted(data.values[order]),
    )
    for col, end in enumerate(counts.cumsum()):
        if counts[col] >= _ANSWERS_FOR_CUTS:
            own = slice(end - counts[col], end)
            below = np.bincount(levels[own], minlength=cuts.shape[1]).cumsum()[: cuts.shape[1]]
            shares = (below + 0.5) / (counts[col] + 1)
            cuts[col] = np.quantile([latent[cells[own]] for latent in latents], shares)
    return replace(likelihood, cuts=cuts)


def draw_signals(
    posterior: Posterior, data: Observations, count: int, runner: Runner
) -> Iterator[tuple[Floats, Floats]]:
    """Noise-free latent matrices from a chain on `data`, each with the deviation of its noise."""
    summary = _chain(posterior, data, count, runner)
    rows, cols = (
        factor * np.sqrt(x)
        for factor, x in zip(posterior.units.factors(), summary.noises, strict=True)
    )
    deviations = np.outer(rows, cols)
    for left, right in summary.draws:
        yield posterior.units.restore(LowRank(left, right)).dense(), deviations


def _chain(posterior: Posterior, data: Observations, count: int, runner: Runner) -> Summary:
    likelihood, units = posterior.likelihood, posterior.units
    view = View(
        likelihood, units, quick_fit(standard_scores(data, likelihood, units), None, runner)
    )
    table = Table(data, (Axis(data.shape[0]), Axis(data.shape[1])), likelihood, Survey.of(data))
    schedule = Schedule(_WARM_UP, _SPACING * count, count)
    plan = _unshrunk(plan_alone(table, view, Structure()), data)
    return sample(plan, [data], schedule, runner)[0]


def _unshrunk(plan: Plan, data: Observations) -> Plan:
    """Priors that predict best pull correlations towards zero, which would bias their analysis.

    So they are made vague, if every variable has the answers to do without them.
    """
    side = int(data.shape[1] <= data.shape[0])
    fewest = np.bincount((data.rows, data.cols)[side], minlength=data.shape[side]).min()
    is_pinned = fewest >= _ANSWERS_PER_COMPONENT * plan.starts[0][0].shape[1]
    return plan._replace(least_variance=1.0) if is_pinned else plan


def _deviations(
    posterior: Posterior,
    data: Observations,
    count: int,
    runner: Runner,
    random: np.random.Generator,
) -> Iterator[Floats]:
    """Of unit variance, and correlated between cells as the posterior is."""
    if posterior.occupied or not len(data):
        n_rows, n_cols = data.shape
        for _ in range(count):
            effects = random.standard_normal((n_rows, 1)) + random.standard_normal(n_cols)
            yield effects.ravel() / np.sqrt(2)
        return
    summary = _chain(posterior, data, count, runner)
    mean, doubt = (part.dense() for part in sampled_mean(summary))
    deviations = np.sqrt(doubt + np.finfo(float).tiny)

    def scores() -> Iterator[Floats]:
        return (((left @ right.T - mean) / deviations).ravel() for left, right in summary.draws)

    # Only the cells that were not observed are drawn, and they are the more doubtful.
    is_drawn = np.isin(np.arange(mean.size), cell_keys(data, False), invert=True)
    square = sum(float(x**2 @ is_drawn) for x in scores()) / (count * int(is_drawn.sum()) or 1)
    yield from (x / np.sqrt(square or 1) for x in scores())
