"""The one held-out loop: each candidate model is fitted to folds, by a short chain."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._types import Floats, Mask
from ..data.observations import Observations
from .calibration import FEWEST_CELLS
from .field import Field
from .low_rank import LowRank
from .plans import plan_alone
from .sampling import Plan, Schedule, Summary, sample, sampled_mean
from .search import Runner
from .smoothing import Fitted, Smoothing
from .structure import Structure
from .symmetry import cell_keys
from .table import Table
from .view import View

#: A fold holds this share of the cells, or enough to place a 90% quantile within half a percent.
_FOLD_SHARE, _MOST_HELD_OUT = 1 / 6, 4000
#: Folds are added until this many cells have been held out, or half of them.
_LEAST_HELD_OUT = 750
#: The mean and variance of the quick fit's share, before any evidence: those of a uniform one.
_EVEN_SHARE, _SHARE_VARIANCE = 1 / 2, 1 / 12

#: The models that together cover a group's markets, in order: one for all, or one for each.
type Candidate = Sequence[Plan]
#: The mean and variance of a split's held-out cells, in standard units.
type Law = tuple[Floats, Floats]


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
    market: int

    @property
    def fitted(self) -> Fitted:
        return Fitted(self.table, self.view, self.training, self.summary)

    def law(self, field: Field | None = None) -> Law:
        rows, cols, noises = self.held_out.rows, self.held_out.cols, self.summary.noises
        mean, doubt = sampled_mean(self.summary)
        means, doubts, noise = (
            mean.at(rows, cols),
            doubt.at(rows, cols),
            noises[0][rows] * noises[1][cols],
        )
        if field:
            smooth, doubts, noise = field.at(rows, cols, doubts, noise)
            means = field.trust * means + smooth
        return means, doubts + noise


class Trial(NamedTuple):
    candidate: Candidate
    splits: Sequence[Split]
    laws: Sequence[Law]
    #: The share of the mean that plain plans take from the quick fit.
    quick_share: float = _EVEN_SHARE
    smoothing: Smoothing | None = None


def hold_trials(
    tables: Sequence[Table],
    candidates: Sequence[Candidate],
    schedules: tuple[Schedule, Schedule],
    runner: Runner,
) -> list[Trial]:
    """One for each candidate, on the same folds; none if there are too few cells to hold out."""
    folds = [
        [(table.data[~held], table.data[held]) for table, held in zip(tables, fold, strict=True)]
        for fold in _folds(tables, candidates[0], np.random.default_rng(runner.seed))
    ]
    trials, (short, final) = [], schedules
    for number, candidate in enumerate(candidates):
        part = runner.within(number / len(candidates), (number + 1) / len(candidates))
        splits = [
            x
            for at, fold in enumerate(folds)
            for x in _splits(tables, candidate, fold, at, short, part)
        ]
        share = _quick_share(splits, 1 / short.sweeps - 1 / final.sweeps)
        splits = [
            x._replace(summary=x.summary.averaged(x.quick, share)) if x.quick else x for x in splits
        ]
        if splits:
            trials.append(Trial(candidate, splits, [split.law() for split in splits], share))
    return trials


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
    if total < FEWEST_CELLS:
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
            anew = plan_alone(tables[at], view._replace(found=quick_fits[at]), Structure())
            plans[at] = anew._replace(terms=plans[at].terms)
    summaries = run(plans, [training for training, _ in fold], schedule, runner)
    for at, view in enumerate(view for plan in plans for view in plan.views):
        if all(map(len, fold[at])):
            quick = quick_fits[at].mean if at in quick_fits else None
            yield Split(tables[at], view, *fold[at], summaries[at], quick, number, at)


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
