"""The one held-out loop. It chooses between models, tunes the smooth field, and calibrates."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from .._types import Floats, Mask
from ..data.observations import Observations
from .calibration import Calibration
from .field import Field
from .low_rank import LowRank
from .plans import plan_alone
from .sampling import Plan, Schedule, Summary, sample, sampled_mean
from .search import Runner
from .smoothing import Fitted, Smoothing, best_smoothing, fields, share_cells
from .structure import Structure
from .symmetry import cell_keys
from .table import Table
from .tuning import CLEAR
from .view import View, some_of

#: A fold holds this share of the cells, or enough to place a 90% quantile within half a percent.
_FOLD_SHARE, _MOST_HELD_OUT = 1 / 6, 4000
#: Folds are added until this many cells have been held out, or half of them.
_LEAST_HELD_OUT = 750
#: The mean and variance of the quick fit's share, before any evidence: those of a uniform one.
_EVEN_SHARE, _SHARE_VARIANCE = 1 / 2, 1 / 12
_FEWEST_CELLS = 50
#: In deviations of the values.
_STEP, _TINY = 0.05, 1e-12

#: The models that together cover a group's markets, in order: one for all, or one for each.
type Candidate = Sequence[Plan]


class Split(NamedTuple):
    """One market in one fold, and its fit to the training cells."""

    table: Table
    view: View
    training: Observations
    held_out: Observations
    summary: Summary
    #: The quick fit of the training cells, where the plan is plain.
    quick: LowRank | None
    fold: int

    @property
    def fitted(self) -> Fitted:
        return Fitted(self.table, self.view, self.training, self.summary)


class Choice(NamedTuple):
    candidate: Candidate
    smoothing: Smoothing | None
    calibration: Calibration
    #: The share of the mean that plain plans take from the quick fit.
    quick_share: float


def select(
    tables: Sequence[Table],
    candidates: Sequence[Candidate],
    structure: Structure,
    schedules: tuple[Schedule, Schedule],
    runner: Runner,
) -> Choice:
    """The candidate with the least squared error on held-out cells; the first, if it is a tie."""
    folds = list(_folds(tables, candidates[0], np.random.default_rng(runner.seed)))
    # Levels are neither calibrated nor smoothed, so one model of them leaves nothing to decide.
    links = {view.likelihood.link for plan in candidates[0] for view in plan.views}
    if not folds or (len(candidates) == 1 and links == {"probit"}):
        return Choice(candidates[0], None, Calibration(), _EVEN_SHARE)
    parts = [
        [(table.data[~held], table.data[held]) for table, held in zip(tables, fold, strict=True)]
        for fold in folds
    ]
    trials, shares, (schedule, final) = [], [], schedules
    for number, candidate in enumerate(candidates):
        runner_here = runner.within(number / len(candidates), (number + 1) / len(candidates))
        splits = [
            x
            for at, fold in enumerate(parts)
            for x in _splits(tables, candidate, fold, at, schedule, runner_here)
        ]
        shares.append(share := _quick_share(splits, 1 / schedule.sweeps - 1 / final.sweeps))
        splits = [
            x._replace(summary=x.summary.averaged(x.quick, share)) if x.quick else x for x in splits
        ]
        trials.append((candidate, splits, [_latent(split, None) for split in splits]))

    def loss(splits: list[Split], laws: list[tuple[Floats, Floats]]) -> float:
        return sum(x.sum() for x in map(_squared_errors, splits, laws, strict=True))

    squares = [np.concatenate(list(map(_squared_errors, *x[1:], strict=True))) for x in trials]
    losses = [float(x.sum()) for x in squares]
    best = int(np.argmin(losses))
    if len(tables) > 1 and len(trials) > 1:
        # A few large values decide a squared error, so it overrules the likelihood only if clear.
        # Joint models come first, and need more than a trial's short chain to show their worth.
        joint = [sum(map(_surprise, *x[1:], strict=True)) for x in trials if len(x[0]) == 1]
        likeliest = int(np.argmin(joint))
        gains = squares[likeliest] - squares[best]
        if gains.sum() < CLEAR * math.sqrt(gains @ gains):
            best = likeliest
    (_, splits, laws), least, smoothing = trials[best], losses[best], None
    # The probit link takes no field. A group's candidates differ too little for each to try one.
    takers = [
        at
        for at in dict.fromkeys([best, *range(len(trials))])
        if (structure.is_smooth or share_cells(tables))
        and all(x.view.likelihood.link != "probit" for x in trials[at][1])
    ]
    for at in takers[: 1 if len(tables) > 1 else None]:
        rivals = trials[at][1]
        by_fold = [list(x) for _, x in groupby(rivals, attrgetter("fold"))]
        markets = [[(x.fitted, x.held_out) for x in fold] for fold in by_fold]
        if markets and (found := best_smoothing(markets, structure, runner.n_threads)):
            smooth = [fields([x.fitted for x in fold], found, runner.n_threads) for fold in by_fold]
            smooth_laws = list(map(_latent, rivals, chain(*smooth), strict=True))
            if (error := loss(rivals, smooth_laws)) < least or at == best:
                best, splits, laws, least, smoothing = at, rivals, smooth_laws, error, found
    return Choice(candidates[best], *_calibrated(smoothing, splits, laws), shares[best])


def run(
    candidate: Candidate, data: Sequence[Observations], schedule: Schedule, runner: Runner
) -> list[Summary]:
    summaries: list[Summary] = []
    for plan in candidate:
        begin, end = len(summaries), len(summaries) + len(plan.views)
        part = runner.within(begin / len(data), end / len(data))
        summaries += sample(plan, data[begin:end], schedule, part)
    return summaries


def _folds(
    tables: Sequence[Table], candidate: Candidate, random: np.random.Generator
) -> Iterator[list[Mask]]:
    """Disjoint held-out sets. A cell's repeats and its mirror image stay with it."""
    views = (view for plan in candidate for view in plan.views)
    total = sum(
        min(view.found.cells, len(table.data)) / (1 + table.symmetric)
        for table, view in zip(tables, views, strict=True)
    )
    if total < _FEWEST_CELLS:
        return
    share = min(_FOLD_SHARE, _MOST_HELD_OUT / total)
    # A random odd multiplier, and the high bits of the product, hash the cells without sorting.
    salts = random.integers(2**63, size=(len(tables), 2), dtype=np.uint64) * 2 + 1
    places = []
    for table, (first, second) in zip(tables, salts, strict=True):
        bits = (cell_keys(table.data, table.symmetric) + 1).view(np.uint64) * first
        places.append((bits ^ bits >> 32) * second / 2.0**64 // share)
    for fold in range(min(math.ceil(_LEAST_HELD_OUT / (share * total)), int(0.5 / share))):
        yield [place == fold for place in places]


def _splits(
    tables: Sequence[Table],
    candidate: Candidate,
    fold: Sequence[tuple[Observations, Observations]],
    number: int,
    schedule: Schedule,
    runner: Runner,
) -> Iterator[Split]:
    plans, quick_fits = list(candidate), {}
    for at, (view, *_) in enumerate(plan.views for plan in candidate):
        if plans[at].is_plain and len(training := fold[at][0]):
            # From the full fit's factors it would remember the held-out cells.
            quick_fits[at] = runner.within(0, 0).search(view.scores(training), None)
            plans[at] = plan_alone(tables[at], view._replace(found=quick_fits[at]), Structure())
    summaries = run(plans, [training for training, _ in fold], schedule, runner)
    for at, view in enumerate(view for plan in plans for view in plan.views):
        if all(map(len, fold[at])):
            quick = quick_fits[at].mean if at in quick_fits else None
            yield Split(tables[at], view, *fold[at], summaries[at], quick, number)


def _quick_share(splits: Sequence[Split], haste: float) -> float:
    """The regression of the chain's errors on its gap to the quick fit, shrunk towards a guess.

    The mean of a trial's few draws strays by the share `haste` of the doubt more than the final
    chain's will, and that much is discounted.
    """
    parts = []
    for split in splits:
        if split.quick:
            held = split.view.scores(split.held_out)
            mean, doubt = (x.at(held.rows, held.cols) for x in sampled_mean(split.summary))
            parts.append((held.values - mean, split.quick.at(held.rows, held.cols) - mean, doubt))
    if not parts:
        return 0.0
    errors, gaps, doubts = map(np.concatenate, zip(*parts, strict=True))
    strayed = min(haste * doubts.sum(), gaps @ gaps / 2)
    length = gaps @ gaps - strayed or 1
    share = (errors @ gaps - strayed) / length
    guess = (
        1.0 if all(split.view.found.is_right for split in splits if split.quick) else _EVEN_SHARE
    )
    doubt = np.sum((gaps * (errors - guess * gaps)) ** 2) / length**2
    trust = _SHARE_VARIANCE / (_SHARE_VARIANCE + doubt)
    return float(np.clip(guess + trust * (share - guess), 0, 1))


def _latent(split: Split, field: Field | None) -> tuple[Floats, Floats]:
    """The mean and variance of the held-out cells, in standard units."""
    rows, cols, noises = split.held_out.rows, split.held_out.cols, split.summary.noises
    mean, doubt = sampled_mean(split.summary)
    means, doubts, noise = (
        mean.at(rows, cols),
        doubt.at(rows, cols),
        noises[0][rows] * noises[1][cols],
    )
    if field:
        smooth, doubts, noise = field.at(rows, cols, doubts, noise)
        means = field.trust * means + smooth
    return means, doubts + noise


def _squared_errors(split: Split, law: tuple[Floats, Floats]) -> Floats:
    """On the data's scale, in units of the market's variance."""
    held, view = split.held_out, split.view
    centres, scales = view.units.at(held.rows, held.cols)
    predictions = view.likelihood.mean(centres + scales * law[0], scales**2 * law[1], held.cols)
    unit = some_of(split.table.data).values.std() or 1
    return ((held.values - predictions) / unit) ** 2


def _surprise(split: Split, law: tuple[Floats, Floats]) -> float:
    """The negative log likelihood, up to a constant, comparable between links.

    Errors are taken for Laplace's, in the best scale. Levels are judged by their squared error.
    """
    held, view = split.held_out, split.view
    if len(view.likelihood.levels):
        return len(held) / 2 * math.log(_squared_errors(split, law).mean() + _TINY)
    # The slope of the link is taken over a step, since that of a root is infinite at zero.
    step = _STEP * (some_of(split.table.data).values.std() or 1)
    above = Observations(held.rows, held.cols, held.values + step, held.shape)
    scores, deviations = view.scores(held).values, np.sqrt(law[1])
    slopes = np.maximum(view.scores(above).values - scores, _TINY)
    spread = np.mean(np.abs(scores - law[0]) / deviations) + _TINY
    return float(np.log(spread * deviations / slopes).sum())


def _calibrated(
    smoothing: Smoothing | None,
    splits: Sequence[Split],
    laws: Sequence[tuple[Floats, Floats]],
) -> tuple[Smoothing | None, Calibration]:
    """Discrete values have no errors on the latent scale, and keep the model's own law."""
    parts = [
        (split.view.scores(split.held_out).values - means, variances, means)
        for split, (means, variances) in zip(splits, laws, strict=True)
        if split.view.likelihood.link != "probit"
    ]
    if not parts:
        return smoothing, Calibration()
    errors, variances, means = map(np.concatenate, zip(*parts, strict=True))
    if smoothing:
        smoothing = smoothing._replace(inflation=float(np.mean(errors**2) / variances.mean()))
        variances *= smoothing.inflation
    return smoothing, Calibration.of(errors, variances, means)
