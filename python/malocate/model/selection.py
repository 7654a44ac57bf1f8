"""What the held-out cells decide: the model, its smooth field, and its calibration."""

import math
from collections.abc import Sequence
from itertools import chain, groupby
from operator import attrgetter

import numpy as np

from .._types import Floats
from .calibration import Calibration
from .sampling import Schedule, Summary
from .search import Runner
from .smoothing import Smoothing, best_smoothing, fields, share_cells
from .structure import Structure
from .table import Table
from .trials import Candidate, Law, Split, Trial, hold_trials
from .tuning import CLEAR
from .view import some_of

#: In deviations of the values.
_STEP, _TINY = 0.05, 1e-12


def select(
    tables: Sequence[Table],
    candidates: Sequence[Candidate],
    structure: Structure,
    schedules: tuple[Schedule, Schedule],
    runner: Runner,
) -> Trial:
    """The candidate with the least squared error on held-out cells; the first, if it is a tie."""
    # Levels are neither calibrated nor smoothed, so one model of them leaves nothing to decide.
    links = {view.likelihood.link for plan in candidates[0] for view in plan.views}
    is_decided = len(candidates) == 1 and links == {"probit"}
    if is_decided or not (trials := hold_trials(tables, candidates, schedules, runner)):
        return Trial(candidates[0], [], [])
    best = min(trials, key=_loss)
    differ_in_units = len({trial.splits[0].view.units.axis for trial in trials}) > 1
    if len(trials) > 1 and (len(tables) > 1 or differ_in_units):
        # A few large values decide a squared error, so it overrules the likelihood only by a lead.
        # Joint models come first, and need more than a trial's short chain to show their worth.
        likeliest = _likeliest([trial for trial in trials if len(trial.candidate) == 1])
        best = best if _lead(best, likeliest) > 1 else likeliest
    elif not _has_levels(best) and _lead(best, trials[-1]) <= 1:
        best = trials[-1]  # the plainest
    if not (structure.is_smooth or share_cells(tables)):
        return best
    # The probit link takes no field. A group's candidates differ too little for each to try one.
    takers = sorted((x for x in trials if not _has_levels(x)), key=lambda x: x is not best)
    for trial in takers[: 1 if len(tables) > 1 else None]:
        smoothed = _smoothed(trial, structure, runner.n_threads)
        if smoothed and (trial is best or _loss(smoothed) < _loss(best)):
            best = best if _has_levels(best) and _lead(smoothed, best) < CLEAR else smoothed
    return best


def calibrated(
    trial: Trial, finals: Sequence[Summary]
) -> tuple[Smoothing | None, Calibration | None]:
    """Levels have no errors on the latent scale, and keep the model's own law."""
    smoothing, laws = trial.smoothing, trial.laws
    if not smoothing:
        laws = [_with_noise_of(finals[split.market], split).law() for split in trial.splits]
    parts = [
        (split.view.scores(split.held_out).values - means, variances, means)
        for split, (means, variances) in zip(trial.splits, laws, strict=True)
        if split.view.likelihood.link != "probit"
    ]
    if not parts:
        return smoothing, None
    errors, variances, means = map(np.concatenate, zip(*parts, strict=True))
    if smoothing:
        smoothing = smoothing._replace(
            inflation=float(np.mean(errors**2) / variances.mean()) or 1.0
        )
        variances *= smoothing.inflation
    calibration = Calibration.of(errors, variances, means)
    if trial.splits[0].view.likelihood.link != "identity":  # its variance enters its mean
        calibration = calibration.matching(errors, variances, means)
    return smoothing, calibration


def _with_noise_of(final: Summary, split: Split) -> Split:
    """A short chain's noise has not settled. Only the final level is taken, since the final scale
    of each line has seen its held-out cells."""
    lines = split.held_out.rows, split.held_out.cols
    noises = [
        own * np.exp(np.log(known[at] / own[at]).mean())
        for own, known, at in zip(split.summary.noises, final.noises, lines, strict=True)
    ]
    return split._replace(summary=split.summary._replace(noises=noises))


def _smoothed(trial: Trial, structure: Structure, n_threads: int) -> Trial | None:
    folds = [list(splits) for _, splits in groupby(trial.splits, attrgetter("fold"))]
    markets = [[(split.fitted, split.held_out) for split in fold] for fold in folds]
    if not (smoothing := best_smoothing(markets, structure, n_threads)):
        return None
    smooth = chain(*(fields([x.fitted for x in fold], smoothing, n_threads) for fold in folds))
    return trial._replace(
        laws=list(map(Split.law, trial.splits, smooth, strict=True)), smoothing=smoothing
    )


def _likeliest(trials: Sequence[Trial]) -> Trial:
    """For counts the root, as the likelihood is won on the small ones, which weigh least."""
    for trial in trials:
        if all(
            (x.view.likelihood.kind, x.view.likelihood.link) == ("count", "sqrt")
            for x in trial.splits
        ):
            return trial
    return min(trials, key=lambda x: sum(map(_surprise, x.splits, x.laws, strict=True)))


def _has_levels(trial: Trial) -> bool:
    return any(split.view.likelihood.link == "probit" for split in trial.splits)


def _lead(trial: Trial, rival: Trial) -> float:
    """In standard errors."""
    gains = _squares(rival) - _squares(trial)
    return float(gains.sum() / math.sqrt(gains @ gains or 1))


def _loss(trial: Trial) -> float:
    return float(_squares(trial).sum())


def _squares(trial: Trial) -> Floats:
    return np.concatenate(list(map(_squared_errors, trial.splits, trial.laws, strict=True)))


def _squared_errors(split: Split, law: Law) -> Floats:
    """On the data's scale, in units of the market's variance."""
    held, view = split.held_out, split.view
    centres, scales = view.units.at(held.rows, held.cols)
    predictions = view.likelihood.mean(centres + scales * law[0], scales**2 * law[1], held.cols)
    unit = some_of(split.table.data).values.std() or 1
    return ((held.values - predictions) / unit) ** 2


def _surprise(split: Split, law: Law) -> float:
    """The negative log likelihood, up to a constant, comparable between links.

    Errors are taken for Laplace's, in the best scale. Levels are judged by their squared error.
    """
    held, view = split.held_out, split.view
    if len(view.likelihood.levels):
        return len(held) / 2 * math.log(_squared_errors(split, law).mean() + _TINY)
    # The slope of the link is taken over a step, since that of a root is infinite at zero.
    step = _STEP * (some_of(split.table.data).values.std() or 1)
    above = held.with_values(held.values + step)
    scores, deviations = view.scores(held).values, np.sqrt(law[1])
    slopes = np.maximum(view.scores(above).values - scores, _TINY)
    spread = np.mean(np.abs(scores - law[0]) / deviations) + _TINY
    return float(np.log(spread * deviations / slopes).sum())
