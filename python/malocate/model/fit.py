"""From observations to posteriors, for one market or a connected group of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .assembly import normal_posterior, sampled_posterior
from .blocks import Blocks
from .candidates import candidates_for
from .posterior import Posterior
from .sampling import MOST_RANK, POPULATION_DRAWS, Schedule
from .search import Runner, Start
from .selection import calibrated, select
from .smoothing import Fitted, fields
from .structure import Structure, find_structure, has_empty_lines
from .table import SHORT_LINE, Table
from .trials import Candidate, run
from .view import View, plain_view

#: For each method, the chain that judges a model on a fold, and the chain that fits it.
SCHEDULES = {
    "auto": (Schedule(4, 10, 0), Schedule(10, 60, POPULATION_DRAWS)),
    "steering": (Schedule(4, 8, 0), Schedule(6, 20, POPULATION_DRAWS)),
}
#: The share of each cell beyond which a fit has barely enough of them.
_TIGHT = 0.65
#: Where markets have fewer observations than this, the strengths of sharing and of features are
#: slow to settle and sweeps are cheap, so the chain is so many times longer. With features and
#: fewer observations still, it is up to so many times longer again.
_SMALL_MARKET, _PATIENCE = 8000, 3
#: Latent values behind 0 and 1 move slowly too. Below this many, their chain is lengthened.
_LARGE_BINARY = 200_000
#: Enough to average the noise over.
_TYPICAL_CELLS = 500


class Fit(NamedTuple):
    posterior: Posterior
    view: View
    #: In a typical observed cell, on the data's scale.
    noise_variance: float


def fit_group(
    tables: Sequence[Table], method: str, starts: Sequence[Start | None], runner: Runner
) -> list[Fit]:
    """At least one of the `tables` holds an observation."""
    is_fast = method == "fast"
    searcher = runner.within(0, 0.95 if is_fast else 0.15)
    seen = {
        at: plain_view(table, start, searcher)
        for at, (table, start) in enumerate(zip(tables, starts, strict=True))
        if len(table.data)
    }
    is_described = any(x.spectrum or x.positions is not None for t in tables for x in t.axes)
    are_settled = all(_is_settled(tables[at], view) for at, view in seen.items())
    structure = Structure()
    is_hasty = is_fast or (method == "steering" and are_settled)
    has_enough = (is_hasty and not is_described) or (are_settled and _is_solved(tables[0], seen))
    if not ((len(tables) == 1 and has_enough) or tables[0].occupied):
        structure = find_structure(tables, seen, are_settled)
    are_settled &= not structure
    is_alone = len(tables) == 1 and not structure
    if is_alone and method == "steering":  # a plan needs no more than the quick fit's doubt
        are_settled |= not len(tables[0].likelihood.levels)
    if is_alone and (is_fast or are_settled):
        return [_finished(tables[0], seen[0], normal_posterior(tables[0], seen[0]))]

    candidates, quick, has_borrowed = candidates_for(tables, seen, structure, are_settled, searcher)
    if not candidates:
        return [
            _finished(x, view, replace(normal_posterior(x, view), has_borrowed=has_borrowed))
            for x, view in zip(tables, quick, strict=True)
        ]
    if len(tables) > 1 and any(len(term.links) for term in candidates[0][0].terms):
        structure = structure._replace(is_smooth=True)
    schedules = SCHEDULES["steering" if is_fast else method]
    trial = select(tables, candidates, structure, schedules, runner.within(0.15, 0.4))
    candidate, smoothing, quick_share = trial.candidate, trial.smoothing, trial.quick_share
    final = _lengthened(schedules[1], tables, candidate, structure, method)
    if smoothing and len(tables) == 1:  # the chain's own error counts only as far as it is trusted
        warm_up, sweeps = (max(round(smoothing.trust**2 * x), final.draws) for x in final[:2])
        final = Schedule(warm_up, sweeps, final.draws)
    summaries = run(candidate, [table.data for table in tables], final, runner.within(0.4, 0.99))
    smoothing, calibration = calibrated(trial, summaries)
    views = [(view, plan.is_plain) for plan in candidate for view in plan.views]
    has_borrowed = bool(structure) or len(candidate) < len(tables)
    fitted = [
        Fitted(table, view, table.data, summary.averaged(view.found.mean, is_plain * quick_share))
        for table, (view, is_plain), summary in zip(tables, views, summaries, strict=True)
    ]
    smooths = fields(fitted, smoothing, runner.n_threads) if smoothing else [None] * len(tables)
    results = []
    for (table, view, _, summary), smooth in zip(fitted, smooths, strict=True):
        posterior = sampled_posterior(view, summary, smooth.trust if smooth else 1.0)
        posterior = replace(posterior, smooth=smooth, has_borrowed=has_borrowed)
        if calibration and view.likelihood.link != "probit" and len(table.data):
            posterior = replace(posterior, calibration=calibration)
        results.append(_finished(table, view, posterior))
    return results


def _lengthened(
    schedule: Schedule,
    tables: Sequence[Table],
    candidate: Candidate,
    structure: Structure,
    method: str,
) -> Schedule:
    size = sum(len(table.data) for table in tables) / len(tables)
    is_joint = len(candidate) < len(tables) or any(structure.described)
    patience = _PATIENCE if is_joint and size < _SMALL_MARKET else 1.0
    if method == "auto" and any(structure.described):
        patience = min(
            max(patience, _PATIENCE * _SMALL_MARKET / (size * len(tables))), _PATIENCE**2
        )
    if method == "auto" and any(len(table.likelihood.levels) == 2 for table in tables):
        patience = min(max(patience, (_LARGE_BINARY / size) ** 0.5), _PATIENCE + 1)
    return Schedule(
        int(patience * schedule.warm_up), int(patience * schedule.sweeps), schedule.draws
    )


def _is_solved(table: Table, seen: Mapping[int, View]) -> bool:
    """Whether the first market is fitted exactly, and has no empty line for structure to fill."""
    is_exact = 0 in seen and seen[0].found.is_exact
    return is_exact and not any(has_empty_lines(table, side) for side in (0, 1))


def _is_settled(table: Table, view: View) -> bool:
    """Whether the sampler could add nothing to the quick fit."""
    found = view.found
    if len(table.likelihood.levels) == 2:  # exact by chance, if some are unseen or one is rare
        rarer = min(table.survey.highest_count, table.survey.size - table.survey.highest_count)
        return (
            found.is_exact
            and 2 * found.freedom < rarer
            and found.cells == math.prod(table.data.shape)
        )
    if found.is_exact:
        return True
    if found.factors[0].shape[1] > MOST_RANK and found.textbook:
        return True
    has_long_lines = found.cells >= SHORT_LINE * max(table.data.shape)
    # Holding cells out of a fit that absorbs most of each would lose it its rank.
    is_tight = found.freedom > _TIGHT * found.cells
    return (found.textbook or is_tight) and has_long_lines and not len(table.likelihood.levels)


def _finished(table: Table, view: View, posterior: Posterior) -> Fit:
    if len(view.found.blocks[0]) and not posterior.has_borrowed and not table.symmetric:
        posterior = replace(posterior, blocks=Blocks.of(view.found.blocks, view.scores(table.data)))
    if table.symmetric:
        posterior = replace(posterior, mean=posterior.mean.symmetrised())
    step = 1 + len(table.data) // _TYPICAL_CELLS
    rows, cols = table.data.rows[::step], table.data.cols[::step]
    if not len(rows):
        rows = cols = np.zeros(1, np.int64)
    if posterior.is_linear:
        noise = posterior.noises[0][rows] @ posterior.noises[1][cols] / len(rows)
    else:
        noise = posterior.moments(rows, cols).noise.mean()
    if table.occupied:
        posterior = replace(posterior, occupied=table.occupied)
    return Fit(posterior, view, float(noise) if view.found.noise else 0.0)
